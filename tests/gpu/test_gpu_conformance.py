"""The official suite on the GPU provider. The nine light models are in tests/models."""

import pytest

from conformance.test_onnx_backend import CASES, KINDS, Suite, parameter
from support.gpu import GpuBackend


@pytest.fixture(scope="module")
def suite(seeded):
    return Suite(GpuBackend).tests


@pytest.mark.parametrize(
    ("name", "level"),
    [parameter(case.name, "all") for kind in KINDS if kind != "real" for case in CASES[kind]],
)
def test_case(suite, name, level):
    getattr(suite, f"{name}_cpu")(None, level=level)
