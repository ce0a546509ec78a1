"""The distribution named onnxruntime, in a new environment with packages that depend on it."""

import importlib.metadata
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from bench import agreement
from scripts.environment import ROOT
from support.installation import Installation

MATCHED_VERSION = importlib.metadata.version("onnxruntime")
PROGRAM = Path(__file__).with_name("speak_and_embed.py")
RUNTIME = """
import numpy, onnxruntime
session = onnxruntime.InferenceSession("relu.onnx", providers=["CPUExecutionProvider"])
assert session.run(None, {"x": numpy.float32([-1, 2, -3])})[0].tolist() == [0, 2, 0]
print(type(session).__module__.split(".")[0])
"""
GENAI_LIBRARY = """
import onnxruntime_genai
print(*{line.split()[-1] for line in open("/proc/self/maps") if "/libonnxruntime.so" in line})
"""
GPU_PACKAGE = f"onnxruntime-gpu=={MATCHED_VERSION}"


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drop-in")
    return Installation(folder, ROOT, ROOT / "drop-in", "fastembed", "piper-tts", "joblib")


def site_packages(place):
    (folder,) = place.folder.glob("venv/lib/*/site-packages")
    return folder


def runtime(place):
    return place.output("python", "-c", RUNTIME).strip()


def test_it_says_that_it_is_sard_and_satisfies_its_dependants(place):
    place.output("pip", "install", "onnxruntime")
    place.output("pip", "check")
    shown = place.output("pip", "show", "onnxruntime")
    assert f"Version: {MATCHED_VERSION}+sard\nSummary: Sard" in shown
    assert not list(site_packages(place).rglob("onnxruntime_pybind11_state*.so"))
    place.check_package()
    place.output(
        "python", "-c", "import onnxruntime as o, sard; assert o.OrtValue is sard.OrtValue"
    )
    assert "real onnxruntime" in place.run("python", "-c", "import onnxruntime.tools").stderr


def test_fastembed_and_piper_give_the_real_results_in_every_worker(place, tmp_path):
    results = json.loads(place.output("python", PROGRAM, tmp_path / "minilm", "--workers"))
    assert results == [results[0]] * 3
    assert results[0]["runtimes"] == ["sard._session"] * 2
    assert not results[0]["has_real_runtime"]
    place.output("pip", "install", "--no-deps", "--target=real", f"onnxruntime=={MATCHED_VERSION}")
    (real,) = json.loads(
        subprocess.check_output(
            ["env", "PYTHONPATH=real", "venv/bin/python", PROGRAM, tmp_path / "minilm"],
            cwd=place.folder,
        )
    )
    assert real["has_real_runtime"]
    for key in ("embeddings", "speech"):
        difference = agreement.difference(np.array(results[0][key]), np.array(real[key]))
        assert difference <= agreement.TOLERANCE


def test_onnxruntime_genai_loads_sards_library(place):
    place.output("pip", "install", "onnxruntime-genai")
    library = Path(place.output("python", "-c", GENAI_LIBRARY).strip())
    assert library.parent == site_packages(place) / "onnxruntime/capi"
    assert library.read_bytes().count(b"Sard") > 0
    assert runtime(place) == "sard"


def test_it_needs_no_package_named_sard(place):
    package = site_packages(place) / "sard"
    hidden = package.rename(place.folder / "hidden")
    try:
        assert runtime(place) == "sard"
    finally:
        hidden.rename(package)


def test_a_mixture_is_refused_and_either_uninstall_mends_it(place):
    """This removes the drop-in, and so comes last."""
    place.output("pip", "install", "onnxruntime-genai", GPU_PACKAGE)
    message = place.run("python", "-c", RUNTIME).stderr
    assert "mixture" in message
    assert "To keep Sard, run `pip uninstall onnxruntime-gpu`" in message
    place.output("pip", "uninstall", "--yes", "onnxruntime-gpu")
    assert runtime(place) == "sard"

    place.output("pip", "install", GPU_PACKAGE)
    place.output("pip", "uninstall", "--yes", "onnxruntime")
    assert runtime(place) == "onnxruntime"
    package = site_packages(place) / "onnxruntime"
    assert not [*package.rglob("*drop_in*"), *package.glob("_bundled"), *package.glob("*.so")]

    # Beside the real package, the alias reaches even a child that ignores PYTHONPATH.
    isolated = place.output("python", "-m", "sard.alias", "python", "-I", "-c", RUNTIME)
    assert isolated.strip() == "sard"
    library = place.output("python", "-m", "sard.alias", "python", "-c", GENAI_LIBRARY).strip()
    assert Path(library).is_relative_to(site_packages(place) / "sard")
