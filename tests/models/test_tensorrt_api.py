"""ResNet-50 with a dynamic batch through `import tensorrt`, in each version's spelling."""

from pathlib import Path

import pytest

import sard
from bench.gpu import tensorrt_checks

STAND_IN = Path(sard.__file__).parents[2] / "tests/cuda/stand_in"

pytestmark = [
    pytest.mark.parametrize("model", ["resnet50-any-size"], indirect=True),
    pytest.mark.parametrize("spelling", ["--spelling=8", "--spelling=10", "--spelling=11"]),
]


def test_on_the_cpu(model, spelling, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    print(tensorrt_checks.check(model.path, (1, 3), [spelling]))


@pytest.mark.skipif(not (STAND_IN / "libcuda.so.1").exists(), reason="make test-cuda builds it")
def test_on_the_stand_in_for_cuda(model, spelling, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(STAND_IN))
    print(tensorrt_checks.check(model.path, (1, 2), [spelling, "--side=32", "--memory=driver"]))
