"""`bench`, `verify` and `build` need no flags for any model of the catalogue."""

import numpy as np
import pytest

from bench import catalogue
from support import run_python
from support.command import sard, sard_json

ONCE = ("--runs=1", "--warmup=0")
EVERY_MODEL = pytest.mark.parametrize("model", catalogue.RECIPES, indirect=True)
# What a real sample gives. The command derives the rest, as it does for a user.
CONTENTS = ("input", "input_ids", "input_features", "encoder_hidden_states", "scales")


@EVERY_MODEL
def test_bench(model):
    result = sard("bench", model.path, *ONCE)
    assert "Latency" in result.stdout
    assert "warning" not in result.stderr
    assert len(result.stderr.splitlines()) <= 10


@EVERY_MODEL
def test_verify(model):
    assert sard_json("verify", model.path, timeout=1200)["agrees"]


@EVERY_MODEL
def test_build(model, tmp_path):
    engine = tmp_path / "model.sard"
    assert sard("build", model.path, "-o", engine).stderr == ""
    size = engine.stat().st_size
    engine.unlink()  # pytest would keep gigabytes of these
    assert size > 0


def real_sample(model, report):
    """The longest of the model's samples, cut or repeated to the sizes that `bench` chose."""
    sample = max(map(model.inputs, model.samples()), key=lambda s: sum(x.size for x in s.values()))
    return {
        port["name"]: sample[port["name"]][
            np.ix_(
                *(
                    np.arange(n) % m
                    for n, m in zip(port["shape"], sample[port["name"]].shape, strict=True)
                )
            )
        ]
        for port in report["inputs"]
        if port["name"] in CONTENTS
    }


@pytest.mark.parametrize(
    "model",
    [
        "piper",
        "whisper-encoder",
        "whisper-decoder",
        "distilgpt2",
        "small-llama",
        "smollm2-135m",
        "smollm2-135m-int4",
    ],
    indirect=True,
)
def test_made_up_inputs_take_the_work_of_real_ones(model, tmp_path):
    """Counts operations, because a test cannot rely on times."""
    command = ("bench", model.path, *ONCE, "--profile", tmp_path / "trace.json")
    made = sard_json(*command)
    np.savez(tmp_path / "real.npz", **real_sample(model, made))
    real = sard_json(*command, "--input", tmp_path / "real.npz")
    assert made["inputs"] == real["inputs"]
    work = [sum(step["ms"] * step["gflops"] for step in report["steps"]) for report in (made, real)]
    assert work[1] > 0
    assert work[0] == pytest.approx(work[1], rel=0.25)


def test_pull_and_one_more_command_give_a_benchmark(tmp_path):
    pulled = run_python("-m", "sard", "pull", "Xenova/all-MiniLM-L6-v2", cwd=tmp_path)
    assert pulled.returncode == 0, pulled.stderr
    assert "Latency" in sard("bench", pulled.stdout.strip(), "--runs", 2, cwd=tmp_path).stdout
