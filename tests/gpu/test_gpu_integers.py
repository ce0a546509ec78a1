"""Integer products and the conversions around them. On CUDA, each also runs on tensor cores."""

import ml_dtypes
import numpy as np
import pytest

from cpu.test_integers import BYTES, CONVOLUTIONS, random_bytes, residual_block, scales
from support import node_model, parse_model, random_array, run_sard
from support.gpu import PROVIDER, check_tactics, kernels_by_place

# OpenCL lets a division be slightly wrong, which PoCL's is not.
EXACT = 0


def check_integers(model, feeds, others=(), tolerance=EXACT):
    """One product, in integers, beside the `others` that are named."""
    for tactic, launched in check_tactics(model, feeds, tolerance).items():
        product = "integer_gemm" if tactic == "tiled" else "integer_mma"
        assert any(name.startswith(product) for name in launched), launched
        assert [name for name in launched if "integer_" not in name] == list(others)


@pytest.mark.parametrize("seed", range(16))
def test_mat_mul_integer(seed):
    draw = np.random.default_rng(seed).integers
    a_type, b_type = BYTES[seed % 2], BYTES[seed // 2 % 2]
    rows, columns = draw(1, 80, 2)
    depth, columns = (16 * draw(1, 9), 8 * draw(1, 11)) if seed % 3 else (draw(1, 140), columns)
    left, right = [((), ()), ((2,), ()), ((2, 1), (3,))][seed // 4 % 3]
    feeds = {"a": random_bytes([*left, rows, depth], a_type, seed)}
    feeds["b"] = random_bytes([*right, depth, columns], b_type, 1)
    if seed % 5:
        zero_shape = [columns] * (seed % 5 > 2)
        feeds |= {"za": random_bytes((), a_type, 2), "zb": random_bytes(zero_shape, b_type, 3)}
    constants = [name for name in ("b", "zb", "za")[: seed % 7 * 2] if name in feeds]
    model = node_model("MatMulInteger", feeds, constants=constants, dynamic=not constants)
    check_integers(model, feeds, ["pack_integers"] * (not constants))


@pytest.mark.parametrize("a_type", BYTES)
def test_long_sums_of_extreme_bytes_are_exact(a_type):
    a = np.array([np.iinfo(a_type).min, np.iinfo(a_type).max], a_type)
    feeds = {"a": a[:, None].repeat(4112, 1), "b": np.uint8([[0, 255, 1]]).repeat(4112, 0)}
    feeds |= {"za": a[0], "zb": np.uint8([255, 0, 254])}
    model = node_model("MatMulInteger", feeds, constants=["b", "za", "zb"])
    check_integers(model, feeds)
    assert "add_integer_parts" in kernels_by_place(model, feeds)[0]


def quantized_convolution(x_shape, w_shape, settings, seed):
    x_type, w_type, channels = BYTES[seed % 2], BYTES[seed // 2 % 2], w_shape[:1]
    feeds = {
        "x": random_bytes(x_shape, x_type),
        "x_scale": scales((), 0.1),
        "x_zero": random_bytes((), x_type, 1),
        "w": random_bytes(w_shape, w_type, 2),
        "w_scale": scales(channels, 0.1),
        "w_zero": random_bytes(channels, w_type, 3) * (seed % 3 > 0),
        "y_scale": scales((), 3 * np.sqrt(np.prod(w_shape[1:]))),
        "y_zero": random_bytes((), x_type, 4),
        "bias": random_array(channels, np.int32) * 999,
    }
    return node_model("QLinearConv", feeds, constants=list(feeds)[1:], **settings), feeds


IN_VECTORS = [
    ((2, 32, 7, 6), (72, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
    ((1, 32, 5, 9), (16, 16, 2, 3), {"group": 2, "strides": [1, 2], "pads": [0, 2, 1, 0]}),
    ((1, 48, 9, 8), (24, 48, 1, 1), {}),
]


@pytest.mark.parametrize(("seed", "case"), list(enumerate(CONVOLUTIONS + IN_VECTORS)))
def test_convolutions(seed, case):
    """ConvInteger is fed its weights and zero points, so its padding is known only at run time."""
    model, feeds = quantized_convolution(*case, seed)
    sums = {name: feeds[name] for name in ("x", "w", "x_zero", "w_zero")}
    is_depthwise = case[2].get("group") == case[1][0]
    for each in (model, feeds), (node_model("ConvInteger", sums, **case[2]), sums):
        for tactic, launched in check_tactics(*each, EXACT).items():
            wanted = "depthwise" if is_depthwise else "gemm" if tactic == "tiled" else "mma"
            assert any(name.startswith(f"integer_{wanted}") for name in launched), launched
            assert "convert" not in launched


def test_an_empty_image_leaves_the_bias():
    model, feeds = quantized_convolution((1, 4, 0, 3), (5, 4, 1, 1), {"pads": [1, 0, 1, 0]}, 1)
    check_tactics(model, feeds, EXACT)


def test_no_rows():
    feeds = {"a": random_bytes([0, 90], np.uint8), "b": random_bytes([90, 9], np.int8)}
    model = node_model("MatMulInteger", feeds, constants=["b"], dynamic=True)
    assert run_sard(model, feeds, provider=PROVIDER)[0].shape == (0, 9)


def test_a_zero_point_for_each_row_runs_on_the_host():
    feeds = {"a": random_bytes([9, 8], np.uint8), "b": random_bytes([8, 9], np.int8)}
    feeds["za"] = random_bytes([9], np.uint8)
    model = node_model("MatMulInteger", feeds, constants=["b"])
    assert kernels_by_place(model, feeds) == ([], ["plain"])
    np.testing.assert_array_equal(run_sard(model, feeds, provider=PROVIDER), run_sard(model, feeds))


def names_of(launched):
    """Without layout changes and parts, and with one name for every integer product."""
    kept = [name for name in launched if name not in ("copy", "transpose", "add_integer_parts")]
    return ["product" if name.startswith("integer_") else name for name in kept]


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, 32), (np.int8, 21)])
def test_qdq_layers_pass_bytes_to_each_other(dtype, channels):
    model, feeds = residual_block(dtype, channels), {"x": random_array([2, channels, 8, 8])}
    wanted = ["convert", "pool", "product", "convert", "reduce", "convert", "product"]
    for launched in check_tactics(model, feeds, EXACT).values():
        assert names_of(launched) == wanted


SYMMETRIC = """g ({0}[2,16,6,5] x) => ({0}[2,16,6,5] y) {{
    xq = QuantizeLinear(x, s, z) xd = DequantizeLinear(xq, s, z)
    rq = QuantizeLinear(x, t, z) rd = DequantizeLinear(rq, t, z)
    wq = QuantizeLinear<axis=0>(w, ws, wz) wd = DequantizeLinear<axis=0>(wq, ws, wz)
    c = Conv<pads=[1,1,1,1]>(xd, wd, b) a = Add(c, rd) r = Relu(a)
    yq = QuantizeLinear(r, t, z) y = DequantizeLinear(yq, t, z) }}"""


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_symmetric_qdq_with_float_weights_and_bias(dtype):
    """As TensorRT's tools write it. With scales of 2**n, the CPU's sums are exact too."""
    floats = {"s": 1 / 32, "t": 1 / 16, "ws": np.full(16, 1 / 512), "b": np.arange(16) / 8}
    floats["w"] = random_array([16, 16, 3, 3]) / 16
    constants = {name: np.asarray(x, dtype) for name, x in floats.items()}
    constants |= {"z": np.int8(0), "wz": np.zeros(16, np.int8)}
    model = parse_model(SYMMETRIC.format("float" if dtype == np.float32 else "float16"), constants)
    feeds = {"x": random_array([2, 16, 6, 5], dtype)}
    for launched in check_tactics(model, feeds, EXACT, level="all").values():
        assert names_of(launched).count("product") == 1
        if dtype == np.float32:
            assert names_of(launched) == ["convert", "convert", "product", "convert"]


@pytest.mark.parametrize("w_type", BYTES)
def test_dynamic_quantization(w_type):
    model = parse_model(
        """g (float[B,T,48] x, float[B,T,77] r) => (float[B,T,77] y) {
            q, s, z = DynamicQuantizeLinear(x) sums = MatMulInteger(q, w, z, wz) both = Mul(s, ws)
            f = Cast<to=1>(sums) p = Mul(f, both) b = Add(bias, p) g = Gelu(b) y = Add(g, r) }""",
        {
            "w": random_bytes([48, 77], w_type),
            "wz": random_bytes([77], w_type),
            "ws": scales([77], 0.01),
            "bias": random_array([77]),
        },
    )
    feeds = {"x": random_array([3, 23, 48]), "r": random_array([3, 23, 77])}
    check_integers(model, feeds, ["dynamic_quantize"] * 2 + ["elementwise"], 2e-6)


@pytest.mark.parametrize("last", ["Identity(m)", "QuantizeLinear(m, hundredth, zy)"])
def test_a_bias_that_needs_64_bits(last):
    constants = {
        "w": random_bytes([40, 70], np.int8),
        "bias": np.resize(np.int64([2**31 - 1, -(2**31), -77, 12345]), 70),
        "scale": np.resize(np.float32([2**-31, 2**-32, 2**-18, 2**-18]), 70),
        "hundredth": np.float32(0.01),
        "zy": np.uint8(128),
    }
    text = f"""g (uint8[N,40] x) => (y) {{ s = MatMulInteger(x, w)  l = Cast<to=7>(s)
        a = Add(l, bias)  f = Cast<to=1>(a)  m = Mul(f, scale)  y = {last} }}"""
    check_integers(parse_model(text, constants), {"x": random_bytes([9, 40], np.uint8)})


@pytest.mark.parametrize("other", [(2, 6, 8), (8,), (2, 1, 8), (3, 2, 6, 8)])
def test_a_residual_of_any_shape(other):
    text = f"""g (uint8[2,6,16] x, int8{list(other)} r) => (y) {{
        sums = MatMulInteger(x, w) f = Cast<to=1>(sums) m = Mul(f, small)
        q = QuantizeLinear(m, s, z) d = DequantizeLinear(q, s, z) o = DequantizeLinear(r, t)
        a = Add(d, o) c = Clip(a, low, high) y = QuantizeLinear(c, t, z) }}"""
    numbers = {"small": 1e-4, "s": 0.07, "t": 0.05, "low": -1, "high": 3}
    constants = {name: np.float32(x) for name, x in numbers.items()}
    constants |= {"w": random_bytes([16, 8], np.int8), "z": np.uint8(99)}
    feeds = {"x": random_bytes([2, 6, 16], np.uint8), "r": random_bytes(other, np.int8, 1)}
    is_fused = other in [(2, 6, 8), (8,)]
    unfused = ["convert", "convert", "elementwise", "elementwise", "convert"]
    check_integers(parse_model(text, constants), feeds, [] if is_fused else unfused)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("form", ["constant", "fed", "per axis", "float16"])
def test_conversions_have_the_plain_bits(form, dtype):
    real, shape = np.float16 if form == "float16" else np.float32, [3] * (form == "per axis")
    x = np.concatenate([np.arange(-301, 301) / 4, [np.nan, np.inf, -np.inf, 6e4]]).astype(real)
    scale = np.asarray(0.5 if form == "constant" else scales(shape, 0.3), real)
    rest = {"scale": scale, "zero": random_bytes(shape, dtype)}
    for operator, given in ("Quantize", x), ("Dequantize", random_bytes([606], dtype)):
        feeds = {"x": given.reshape(2, 3, 101)} | rest
        constants = list(rest) if form == "constant" else []
        model = node_model(f"{operator}Linear", feeds, constants=constants)
        assert check_tactics(model, feeds, EXACT)["tiled"] == ["convert"]


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2])
def test_every_float8_is_widened(dtype):
    feeds = {"x": np.arange(256, dtype=np.uint8).view(dtype)}
    model = node_model("Cast", feeds, to=1)
    assert kernels_by_place(model, feeds) == (["convert"], [])
    (y,) = run_sard(model, feeds, provider=PROVIDER)
    np.testing.assert_array_equal(y, feeds["x"].astype(np.float32))


@pytest.mark.parametrize("x", [random_array([41, 999]) + 1, -np.ones(70, "f"), np.zeros(67, "f")])
def test_dynamic_quantize_linear(x):
    model = node_model("DynamicQuantizeLinear", {"x": x}, outputs=3, dynamic=True)
    assert check_tactics(model, {"x": x}, EXACT)["tiled"] == ["dynamic_quantize"] * 2


@pytest.mark.parametrize("operator", ["QLinearAdd", "QLinearMul"])
def test_arithmetic_on_bytes_is_one_pass(operator):
    feeds = {"a": random_bytes([5, 37], np.uint8), "as": np.float32(0.03), "az": np.uint8(7)}
    feeds |= {"b": random_bytes([37], np.uint8, 1), "bs": np.float32(0.01), "bz": np.uint8(140)}
    feeds |= {"ys": np.float32(0.05), "yz": np.uint8(90)}
    constants = [name for name in feeds if len(name) == 2]
    model = node_model(operator, feeds, constants=constants, domain="com.microsoft")
    assert check_tactics(model, feeds, EXACT)["tiled"] == ["convert"]
