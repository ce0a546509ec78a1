"""Real models built with `--fp16`, on the GPU provider and on the stand-in for CUDA."""

from pathlib import Path

import numpy as np
import pytest

import sard
from support.converted import least_cosine
from support.gpu import PROVIDER
from support.runtimes import run_python, run_sard

STAND_IN = Path(sard.__file__).parents[2] / "tests/cuda/stand_in"
COUNT = """
import ctypes, sys
import numpy as np
from support.architectures import check_counts
stand_in = ctypes.CDLL("libcuda.so.1")
for name, number in ((b"processors", 132), (b"memory", 8 << 30)):
    stand_in.stand_in_set(name, ctypes.c_longlong(number))
name, path, sample = sys.argv[1:]
for batch in (1, 32):
    feeds = {key: array.repeat(batch, 0) for key, array in np.load(sample).items()}
    print(name, "at batch", batch, check_counts(name, path, feeds, stand_in))
"""


@pytest.fixture
def converted(model, tmp_path):
    sard.build(model.path, path := tmp_path / "fp16.onnx", precision="fp16")
    yield path
    path.unlink()


@pytest.mark.skipif(not (STAND_IN / "libcuda.so.1").exists(), reason="make test-cuda builds it")
@pytest.mark.parametrize(
    ("model", "sample"), [("resnet50", "one"), ("bert-base", "tokens128")], indirect=["model"]
)
def test_counts(model, sample, converted):
    inputs = model.folder / f"{sample}.inputs.npz"
    env = {"LD_LIBRARY_PATH": str(STAND_IN)}
    done = run_python("-c", COUNT, model.folder.name, converted, inputs, env=env, timeout=1800)
    assert (done.returncode, done.stderr) == (0, "")
    print(done.stdout)


@pytest.mark.parametrize(
    ("model", "sample"),
    [
        ("resnet50", "one"),
        ("bert-base", "sentences"),
        ("flan-t5-encoder", "prompts"),
        ("flan-t5-decoder", "prompts"),
    ],
    indirect=["model"],
)
def test_results_agree_with_float32_in_one_pass(model, sample, converted, caplog):
    (actual,) = run_sard(converted, model.inputs(sample), provider=PROVIDER, tactics="mma")
    (expected,) = model.expected(sample).values()
    rows = [array.reshape(-1, array.shape[-1]) for array in (actual, expected)]
    print("least cosine:", least_cosine(*rows))
    assert np.isfinite(actual).all()
    assert least_cosine(*rows) >= 0.999
    assert caplog.messages == []
    if "logits" in model.expected(sample):
        np.testing.assert_array_equal(actual.argmax(-1), expected.argmax(-1))
