"""ONNX Runtime's C ABI with values in a device's memory. tests/abi/host/cuda.c has the checks."""

from support.abi import SARDS_LIBRARY, tour, write_tour_models
from support.host import PLAIN


def test_a_session_binds_and_allocates_on_the_device(driver, tmp_path):
    lines = tour(PLAIN, write_tour_models(tmp_path), "cuda", SARDS_LIBRARY)
    assert lines[-3:] == [f"from the device[{i}] = {y}" for i, y in enumerate([12, 28, 54])]
