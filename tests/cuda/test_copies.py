"""Copies that need no staging: on the card, and from or to pinned memory."""

import numpy as np
import pytest

from sard import OrtValue
from support import assert_same_bits, make_session, parse_model, random_array

NEGATE = parse_model("m (float[n] x) => (float[n] y) { y = Neg(x) }")
COPIES = ("ran:upload", "ran:download", "ran:device_copy")


def test_a_copy_on_the_card_stays_there_and_follows_the_default_stream(driver):
    x = random_array((1000,))
    source, target = (OrtValue.ortvalue_from_numpy(np.zeros_like(x), "cuda") for _ in range(2))
    driver.queue_upload(source.data_ptr(), x, 0)
    driver.count(*COPIES)
    target.update_inplace(source)
    assert [driver[name] for name in COPIES] == [1, 0, 1]
    assert_same_bits(target.numpy(), x)


def test_an_output_that_overwrites_its_input_stays_on_the_card(driver):
    session, x = make_session(NEGATE, provider="cuda"), random_array((1000,))
    state, binding = OrtValue.ortvalue_from_numpy(x, "cuda"), session.io_binding()
    binding.bind_ortvalue_input("x", state)
    binding.bind_ortvalue_output("y", state)
    driver.count(*COPIES)
    session.run_with_iobinding(binding)
    assert [driver[name] for name in COPIES] == [0, 0, 1]
    assert_same_bits(state.numpy(), -x)


@pytest.mark.parametrize(("unpinned_bytes", "pieces"), [(0, 1), (4, 2)])
def test_pinned_memory_is_copied_in_one_piece_and_not_staged(driver, unpinned_bytes, pieces):
    session, x = make_session(NEGATE, provider="cuda"), random_array((2**18 + 5,))
    y, binding = np.full_like(x, np.nan), session.io_binding()
    for array in (x, y):
        size = array.nbytes - unpinned_bytes
        assert driver.call("cuMemHostRegister_v2", array.ctypes.data, size, 0) == 0
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cpu", 0, np.float32, y.shape, y.ctypes.data)
    driver.count(*COPIES)
    session.run_with_iobinding(binding)
    for array in (x, y):
        assert driver.call("cuMemHostUnregister", array.ctypes.data) == 0
    assert [driver[name] for name in COPIES] == [pieces, pieces, 0]
    assert_same_bits(y, -x)
