"""Runs the example of TensorRT's API in each version's spelling, and compares it with the CPU."""

import functools
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import sard
from bench.agreement import TOLERANCE, difference
from bench.gpu.report import Check
from scripts.environment import ROOT

# In float16, as for the other networks.
HALF_TOLERANCE = 1e-2
VARIANTS = {
    "version 8": ["--spelling=8"],
    "version 10": ["--spelling=10"],
    "version 11": ["--spelling=11"],
    "float16, in a CUDA graph": ["--fp16", "--graph"],
}


def check(model: Path, batches: tuple[int, ...], flags: list[str]) -> str:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "sard.alias", str(ROOT / "examples/tensorrt_api.py")]
        command += [str(model), f"--engine={folder}/engine", f"--save={folder}/arrays.npz", *flags]
        done = subprocess.run(
            [*command, "--batches", *map(str, batches)], capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr[-400:]
        with np.load(f"{folder}/arrays.npz") as archive:
            arrays = dict(archive)
    session = sard.InferenceSession(model, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    error = max(
        difference([arrays[f"scores{n}"]], session.run(None, {name: arrays[f"pictures{n}"]}))
        for n in batches
    )
    tolerance = HALF_TOLERANCE if "--fp16" in flags else TOLERANCE
    assert error <= tolerance, f"it differs by {error:.1e}, which is over {tolerance:.1e}"
    return f"differs by {error:.1e}"


def checks(model: Path, batches: tuple[int, ...], side: int, memory: str) -> Iterator[Check]:
    for name, flags in VARIANTS.items():
        flags = [*flags, f"--side={side}", f"--memory={memory}"]
        yield f"TensorRT's API, {name}", functools.partial(check, model, batches, flags)
