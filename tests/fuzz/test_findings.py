"""What the fuzzers found, each reduced to the few nodes that matter."""

import numpy as np
import pytest

from support import LEVELS, check, node_model, parse_model, random_array, run_sard
from support.runtimes import make_session


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("operator", ["QuantizeLinear", "DequantizeLinear"])
def test_an_empty_zero_point_is_not_read_while_loading(operator, level):
    x = np.ones(3, np.float32 if operator == "QuantizeLinear" else np.uint8)
    inputs = {"x": x, "scale": np.float32(2), "zero": np.zeros(0, np.uint8)}
    with pytest.raises(RuntimeError, match=r"input 2 has shape \[0\], but must be a single"):
        run_sard(node_model(operator, inputs, constants=inputs), {}, level)


def test_a_convolution_has_no_ceil_mode():
    """Its last window would run past the input."""
    inputs = {"x": random_array((2, 2, 25)), "w": random_array((5, 2, 2))}
    expected = run_sard(node_model("Conv", inputs, constants="w", strides=[3]), inputs)
    model = node_model("Conv", inputs, constants="w", strides=[3], ceil_mode=1)
    assert expected[0].shape == (2, 5, 8)
    check(model, inputs, expected)


def test_any_byte_becomes_a_proper_bool():
    x = np.uint8([0, 1, 2, 255])
    (y,) = run_sard(node_model("BitCast", {"x": x}, to=9, opset=26), {"x": x})
    assert y.view(np.uint8).tolist() == [0, 1, 1, 1]


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("bound", [np.complex128(1), np.int64(1)])
def test_a_wrong_type_in_a_branch_is_refused_while_loading(bound, level):
    """Rewrites and fast paths would otherwise read the bound as a real number."""
    text = """g (bool c, float[3] x) => (y) {
        y = If<then_branch = a () => (t) { t = Clip(x, low) },
               else_branch = b () => (e) { e = Neg(x) }>(c) }"""
    with pytest.raises(RuntimeError, match=f"Clip .*input 1 is {bound.dtype}, but must be float32"):
        make_session(parse_model(text, {"low": bound}), level)
