"""Quantised layers whose sums, with their bias, do not fit an int32."""

import numpy as np
import pytest

from support import check, kernels_run, parse_model
from support.fast import check_fast

CHANNELS, DEPTH = 19, 40
LOW, HIGH = -(2**31), 2**31 - 1
OPERANDS = "a = DequantizeLinear(x, one, zx)  k = DequantizeLinear(w, one, zw)"
QDQ = OPERANDS + "  c = DequantizeLinear(bias, one)  t = {}  y = QuantizeLinear(t, step, zy)"
LAYERS = {
    "QDQ Conv": QDQ.format("Conv(a, k, c)"),
    "QDQ Gemm": QDQ.format("Gemm<transB=1>(a, k, c)"),
    "QLinearConv": "y = QLinearConv(x, one, zx, w, one, zw, step, zy, bias)",
    "QGemm": "y = com.microsoft.QGemm<transB=1>(x, one, zx, w, one, zw, bias, step, zy)",
}
SCALES = {"one": np.float32(1), "step": np.float32(2**25), "zy": np.uint8(128)}


def quantized(sums):
    return np.uint8(np.clip(np.rint(sums / 2**25) + 128, 0, 255))


@pytest.mark.parametrize("is_fed", [False, True], ids=["constant", "fed"])
@pytest.mark.parametrize("zero", [0, 131, 255])
@pytest.mark.parametrize("layer", LAYERS)
def test_a_bias_at_the_ends_of_int32(layer, zero, is_fed):
    generator = np.random.default_rng(zero)
    x = generator.integers(0, 256, (7, DEPTH), np.uint8)
    w = generator.integers(-128, 128, (CHANNELS, DEPTH), np.int8)
    bias = np.resize(np.int32([HIGH, LOW, HIGH - 999, LOW + 999, 12345]), CHANNELS)
    exact = (x.astype(int) - zero) @ (w.astype(int) - 3).T + bias
    assert exact.max() > HIGH
    assert exact.min() < LOW
    expected = quantized(exact)
    if "Conv" in layer:
        x, w, expected = (array[..., None, None] for array in (x, w, expected))
    fed = f", int32[{CHANNELS}] bias" * is_fed
    text = f"g (uint8{list(x.shape)} x{fed}) => (y) {{ {LAYERS[layer]} }}"
    constants = SCALES | {"w": w, "zx": np.uint8(zero), "zw": np.int8(3)}
    model = parse_model(text, constants if is_fed else constants | {"bias": bias})
    feeds = {"x": x, "bias": bias}
    check(model, feeds, [expected])
    check_fast(model, feeds, {"integer_conv", "integer_gemm"}, tolerance=0)


@pytest.mark.parametrize(("weight", "fits"), [(-128, False), (100, True)])
@pytest.mark.parametrize(
    "body",
    [
        OPERANDS + "  t = MatMul(a, k)  y = QuantizeLinear(t, step, zy)",
        "y = QLinearMatMul(x, one, zx, w, one, zw, step, zy)",
    ],
)
def test_long_sums_use_the_integer_kernels_only_if_they_fit(body, weight, fits):
    depth = 40_000
    feeds = {"x": np.full((2, depth), 255, np.uint8)}
    constants = {"w": np.full((depth, 3), weight, np.int8), "zx": np.uint8(0), "zw": np.int8(127)}
    model = parse_model(f"g (uint8[2,{depth}] x) => (y) {{ {body} }}", SCALES | constants)
    check(model, feeds, [quantized(np.full((2, 3), depth * 255 * (weight - 127)))])
    assert ("integer_gemm" in kernels_run(model, feeds)) == fits


@pytest.mark.parametrize("activation", ["Identity", "Tanh"])
@pytest.mark.parametrize("last", ["Identity(t)", "QuantizeLinear(t, hundredth, zy)"])
def test_a_bias_that_needs_64_bits_stays_in_the_epilogue(activation, last):
    """Quantisers clip the biases of dead channels, so real models have these in many layers."""
    generator = np.random.default_rng(0)
    constants = {
        "w": generator.integers(-128, 128, (DEPTH, 70), np.int8),
        "bias": np.resize(np.int64([HIGH, LOW, HIGH - 999, -77, 12345]), 70),
        "scale": np.resize(np.float32([2**-31, 2**-32, 2**-31, 2**-18, 2**-18]), 70),
        "hundredth": np.float32(0.01),
        "zy": np.uint8(128),
    }
    text = f"""g (uint8[N,{DEPTH}] x) => (y) {{
        s = MatMulInteger(x, w)  l = Cast<to=7>(s)  a = Add(l, bias)  f = Cast<to=1>(a)
        m = Mul(f, scale)  t = {activation}(m)  y = {last} }}"""
    feeds = {"x": generator.integers(0, 256, (9, DEPTH), np.uint8)}
    tolerance = 1e-6 if activation == "Tanh" else 0
    check_fast(parse_model(text, constants), feeds, ["integer_gemm"], tolerance, batched=["x"])
