"""What the fuzzers found, each reduced to the few nodes that matter."""

import numpy as np
import pytest

from support import LEVELS, node_model, run_sard


@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize("operator", ["QuantizeLinear", "DequantizeLinear"])
def test_an_empty_zero_point_is_not_read_while_loading(operator, level):
    x = np.ones(3, np.float32 if operator == "QuantizeLinear" else np.uint8)
    inputs = {"x": x, "scale": np.float32(2), "zero": np.zeros(0, np.uint8)}
    with pytest.raises(RuntimeError, match=r"input 2 has shape \[0\], but must be a single"):
        run_sard(node_model(operator, inputs, constants=inputs), {}, level)


def test_any_byte_becomes_a_proper_bool():
    x = np.uint8([0, 1, 2, 255])
    (y,) = run_sard(node_model("BitCast", {"x": x}, to=9, opset=26), {"x": x})
    assert y.view(np.uint8).tolist() == [0, 1, 1, 1]
