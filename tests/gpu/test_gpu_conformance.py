"""The official suite on the GPU provider. The nine light models are in tests/models."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from conformance.test_onnx_backend import CASES, KINDS, Suite, parameter
from support.gpu import GpuBackend

# Where these results are exactly 0, the stored ones hold the rounding error of numpy's float32 FFT,
# which is above their tolerance. So they fail, and its float64 FFT judges them too.
NOISY = [case for case in CASES["node"] if case.name.startswith("test_dft_inverse")]


@pytest.fixture(scope="module")
def suite(seeded):
    return Suite(GpuBackend).tests


def gpu_parameter(case):
    if case not in NOISY:
        return parameter(case.name, "all")
    reason = "the case stores numpy's rounding error in place of 0"
    mark = pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True)
    return pytest.param(case.name, "all", marks=mark, id=f"{case.name}-all")


@pytest.mark.parametrize(
    ("name", "level"),
    [gpu_parameter(case) for kind in KINDS if kind != "real" for case in CASES[kind]],
)
def test_case(suite, name, level):
    getattr(suite, f"{name}_cpu")(None, level=level)


@pytest.mark.parametrize("case", NOISY, ids=lambda case: case.name)
def test_inverse_dft_against_float64(case):
    folder = Path(case.model_dir)
    files = sorted(folder.glob("test_data_set_0/*.pb"))
    *inputs, stored = (onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in files)
    exact = np.fft.ifft(inputs[0].astype(np.float64) @ [1, 1j], axis=1)
    exact = np.stack([exact.real, exact.imag], -1)
    assert case.atol < abs(stored[abs(exact) < 1e-12]).max() < 1e-6
    (actual,) = GpuBackend.prepare(onnx.load(folder / "model.onnx")).run(inputs)
    np.testing.assert_allclose(actual, exact, rtol=1e-6, atol=case.atol)
