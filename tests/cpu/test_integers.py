"""Products and convolutions of bytes, and the quantised forms that the optimiser brings to them."""

import itertools
import os
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

from support import kernels_run, node_model, parse_model, random_array, run_onnxruntime, run_sard
from support.fast import check_fast

BYTES = [np.uint8, np.int8]
SIGNS = list(itertools.product(BYTES, BYTES))
DEPTHWISE = {"integer_depthwise", "integer_depthwise_sliding"}


def random_bytes(shape, dtype, seed=0):
    return np.asarray(np.random.default_rng(seed).integers(0, 256, shape), np.uint8).view(dtype)


def scales(shape, size, seed=0):
    return np.asarray(np.random.default_rng(seed).uniform(size / 2, size, shape), np.float32)


def check_exact(model, feeds, kernels, batched=()):
    check_fast(model, feeds, kernels, tolerance=0, batched=batched)


def check_on_avx2(model, feeds, kernel):
    if "avx2" in Path("/proc/cpuinfo").read_text():
        with mock.patch.dict(os.environ, SARD_ISA="avx2"):
            assert kernel in kernels_run(model, feeds, threads=1)


@pytest.mark.parametrize(("a_type", "b_type"), SIGNS)
@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("left", "right", "zero_shape"),
    [
        ((1, 1), (1, 1), None),
        ((31, 67), (67, 83), ()),
        ((2, 200, 130), (130, 21), (21,)),
        ((2, 1, 7, 18), (3, 18, 70), (70,)),
    ],
)
def test_mat_mul_integer(left, right, zero_shape, is_constant, a_type, b_type):
    feeds = {"a": random_bytes(left, a_type), "b": random_bytes(right, b_type, 1)}
    if zero_shape is not None:
        feeds |= {"za": random_bytes((), a_type, 2), "zb": random_bytes(zero_shape, b_type, 3)}
    constants = [name for name in feeds if is_constant and name.endswith("b")]
    model = node_model("MatMulInteger", feeds, constants=constants, dynamic=not is_constant)
    check_exact(model, feeds, ["integer_gemm"])


@pytest.mark.parametrize(("a_type", "b_type"), SIGNS)
def test_extreme_bytes_do_not_saturate(a_type, b_type):
    a, b = (np.array([np.iinfo(t).min, np.iinfo(t).max], t) for t in (a_type, b_type))
    feeds = {"a": a[:, None].repeat(4099, 1), "b": b[None].repeat(4099, 0)}
    model = node_model("MatMulInteger", feeds, constants=["b"])
    check_exact(model, feeds, ["integer_gemm"])
    assert run_sard(model, feeds)[0].tolist() == (4099 * np.outer(a.astype(int), b)).tolist()


@pytest.mark.parametrize(("a_type", "b_type"), SIGNS)
@pytest.mark.parametrize("zero", [0, 31, 32, 128, 255])
@pytest.mark.parametrize("share", [0, 0.004, 0.02, 0.1])
def test_inputs_near_their_zero_point_with_a_share_far_from_it(share, zero, a_type, b_type):
    """AVX2 adds four products in 16 bits where the inputs allow. These lie on both sides of what
    they may add up to, against the largest weights."""
    draw = np.random.default_rng(zero)
    a = zero + draw.integers(-9, 10, (70, 203))
    for row, total in enumerate([126, 127, 128, 129, -127, -128, -129, 255, 256, 257, 259] * 2):
        quarters = total // 4 + (np.arange(4) < total % 4)
        a[3 * row, 8 * row + np.array([0, 1, 4, 5]) + row // 11 * 2] = quarters + zero * (zero > 31)
    a = np.where(draw.random(a.shape) < share, draw.integers(0, 256, a.shape), a).clip(0, 255)
    b = draw.integers(0, 256, (203, 41))
    b[:, :2] = [0, 255]

    def typed(x, dtype):
        return np.asarray(x - 128 * (dtype == np.int8)).astype(dtype)

    feeds = {"a": typed(a, a_type), "b": typed(b, b_type), "za": typed(np.array(zero), a_type)}
    check_exact(node_model("MatMulInteger", feeds, constants=["b"]), feeds, ["integer_gemm"])


@pytest.mark.parametrize("chain", [8, 16, 32])
@pytest.mark.parametrize(("zero", "limit"), [(0, 256), (128, 127), (140, -127)])
def test_chains_of_each_length_at_their_limit(zero, limit, chain):
    """Each half of each chain adds up to the most that 16 bits hold, so AVX2 takes chains of just
    this length. One in 150 is larger. The depth ends within a chain."""
    draw = np.random.default_rng(chain)
    totals = abs(limit) + draw.choice(
        [0, 1, 2], (70, 320 // chain, 2), p=[148 / 150, *[1 / 150] * 2]
    )
    parts = draw.multinomial(totals, [2 / chain] * (chain // 2)).reshape(*totals.shape, -1, 2)
    a = zero + np.sign(limit) * parts.swapaxes(2, 3).reshape(70, 320)[:, :299]
    b = draw.integers(-128, 128, (299, 85))
    b[:, :2] = [-128, 127]
    feeds = {"a": a.astype(np.uint8), "b": b.astype(np.int8), "za": np.array(zero, np.uint8)}
    check_exact(node_model("MatMulInteger", feeds, constants=["b"]), feeds, ["integer_gemm"])


def test_large_inputs_in_the_rows_that_are_not_sampled():
    a = random_bytes([66, 100], np.uint8)
    a[::11] = 0
    feeds = {"a": a, "b": random_bytes([100, 24], np.int8)}
    check_exact(node_model("MatMulInteger", feeds, constants=["b"]), feeds, ["integer_gemm"])


@pytest.mark.parametrize("left", [(30, 300), (51, 300), (3, 100, 300), (901, 40)])
def test_two_threads_prepare_their_rows_once_for_many_columns(left):
    draw = np.random.default_rng(0)
    a = (128 + draw.normal(0, 25, left)).clip(0, 255).astype(np.uint8)
    b = random_bytes((*left[:-2], left[-1], 600), np.int8)
    feeds = {"a": a, "b": b, "za": np.array(128, np.uint8)}
    model = node_model("MatMulInteger", feeds, constants=["b"])
    (sums,) = run_sard(model, feeds, threads=2)
    np.testing.assert_array_equal(sums, (a - 128.0) @ b)


@pytest.mark.parametrize("largest", [0.999, 1e12, np.nan])
@pytest.mark.parametrize(("dtype", "zero"), [(np.uint8, 0), (np.uint8, 9), (np.int8, -128)])
def test_scaled_sums_saturate_to_bytes(dtype, zero, largest):
    """AVX2 lets packing saturate them where no scale of a strip reaches 1."""
    factors = scales([112], 0.004)
    factors[[3, 100]] = largest
    model = parse_model(
        f"""g (uint8[N,24] x) => ({np.dtype(dtype)}[N,112] y) {{
            sums = MatMulInteger(x, w) f = Cast<to=1>(sums) p = Mul(f, factors)
            y = QuantizeLinear(p, one, zero) }}""",
        {
            "w": random_bytes([24, 112], np.int8),
            "factors": factors,
            "one": np.float32(1),
            "zero": dtype(zero),
        },
    )
    check_exact(model, {"x": random_bytes([53, 24], np.uint8)}, ["integer_gemm"], batched=["x"])


def test_a_zero_point_for_each_row_runs_plain():
    feeds = {"a": random_bytes([9, 8], np.uint8), "b": random_bytes([8, 9], np.int8)}
    feeds["za"] = random_bytes([9], np.uint8)
    check_exact(node_model("MatMulInteger", feeds, constants=["b"]), feeds, ["plain"])


CONVOLUTIONS = [
    ((2, 3, 17, 15), (21, 3, 7, 7), {"strides": [2, 2], "pads": [3, 3, 3, 3]}),
    ((1, 70, 6, 5), (83, 70, 1, 1), {}),
    ((1, 24, 7, 7), (10, 12, 3, 2), {"group": 2, "dilations": [2, 2], "pads": [5, 1, 0, 4]}),
    ((2, 6, 40), (12, 1, 3), {"group": 6, "auto_pad": "SAME_LOWER"}),
    ((1, 5, 4, 5, 6), (9, 5, 2, 3, 2), {"pads": [1, 0, 1, 0, 2, 1]}),
    ((2, 115, 9, 8), (115, 1, 3, 3), {"group": 115, "pads": [1, 1, 1, 1]}),
    ((1, 7, 11, 12), (7, 1, 5, 3), {"group": 7, "strides": [2, 3], "dilations": [1, 2]}),
]


@pytest.mark.parametrize(("x_type", "w_type"), SIGNS)
@pytest.mark.parametrize(("x_shape", "w_shape", "settings"), CONVOLUTIONS)
def test_qlinear_conv(x_shape, w_shape, settings, x_type, w_type):
    channels = w_shape[:1]
    feeds = {
        "x": random_bytes(x_shape, x_type),
        "x_scale": scales((), 0.1),
        "x_zero": random_bytes((), x_type, 1),
        "w": random_bytes(w_shape, w_type, 2),
        "w_scale": scales(channels, 0.1),
        "w_zero": random_bytes(channels, w_type, 3),
        "y_scale": scales((), 3 * np.sqrt(np.prod(w_shape[1:]))),
        "y_zero": random_bytes((), x_type, 4),
        "bias": random_array(channels, np.int32) * 999,
    }
    model = node_model("QLinearConv", feeds, constants=list(feeds)[1:], dynamic=True, **settings)
    kernel = "integer_depthwise" if settings.get("group") == w_shape[0] else "integer_conv"
    check_exact(model, feeds, kernel, batched=["x"])
    sums = {name: feeds[name] for name in ("x", "w", "x_zero", "w_zero")}
    check_exact(node_model("ConvInteger", sums, **settings), sums, kernel)


@pytest.mark.parametrize("x_type", BYTES)
@pytest.mark.parametrize(
    ("size", "kernel", "settings"),
    [
        ((19, 30), (3, 3), {"pads": [1, 1, 1, 1]}),
        ((9, 28), (3, 3), {"pads": [1, 1, 1, 1], "strides": [2, 2]}),
        ((4, 61), (3, 3), {"pads": [5, 40, 3, 33], "dilations": [2, 1]}),
        ((7, 1), (3, 3), {"pads": [0, 4, 1, 61], "strides": [3, 2]}),
        ((5, 3), (2, 3), {"pads": [4, 20, 3, 9], "dilations": [2, 1]}),
        ((9, 16), (5, 5), {"pads": [2, 2, 2, 2]}),
        ((9, 31), (8, 5), {"pads": [2, 1, 2, 2], "strides": [3, 2]}),
        ((300,), (7,), {"pads": [3, 3]}),
    ],
)
def test_depthwise_windows_that_slide(size, kernel, settings, x_type):
    feeds = {
        "x": random_bytes([2, 72, *size], x_type),
        "w": random_bytes([72, 1, *kernel], np.uint8, 1),
        "x_zero": random_bytes((), x_type, 2),
        "w_zero": random_bytes([72], np.uint8, 3),
    }
    model = node_model("ConvInteger", feeds, constants=list(feeds)[1:], group=72, **settings)
    check_exact(model, feeds, DEPTHWISE)
    check_on_avx2(model, feeds, "integer_depthwise_sliding")


@pytest.mark.parametrize("x_type", BYTES)
@pytest.mark.parametrize(
    ("x_shape", "w_shape", "settings"),
    [
        ((2, 32, 23, 27), (80, 32, 3, 3), {"pads": [1, 1, 1, 1]}),
        ((1, 272, 14, 11), (32, 272, 3, 3), {"pads": [0, 5, 4, 0]}),
        ((3, 96, 10, 10), (64, 48, 3, 3), {"group": 2}),
    ],
)
def test_winograd_is_exact(x_shape, w_shape, settings, x_type):
    """The top lines by the first two filters give the largest sums that there are."""
    x, w = random_bytes(x_shape, x_type), random_bytes(w_shape, np.int8, 1)
    x[:, :, :3], x[:, :, 3:6], w[0], w[1] = np.iinfo(x_type).min, np.iinfo(x_type).max, -128, 127
    feeds = {"x": x, "w": w, "zero": random_bytes((), x_type, 2)}
    model = node_model("ConvInteger", feeds, constants=["w"], dynamic=True, **settings)
    check_exact(model, feeds, {"integer_conv", "integer_conv_winograd"}, batched=["x"])
    check_on_avx2(model, feeds, "integer_conv_winograd")


@pytest.mark.parametrize("w_type", BYTES)
def test_dynamic_quantization_is_two_kernels(w_type):
    model = parse_model(
        """g (float[B,T,50] x, float[B,T,77] r) => (float[B,T,77] y) {
            q, s, z = DynamicQuantizeLinear(x) sums = MatMulInteger(q, w, z, wz) both = Mul(s, ws)
            f = Cast<to=1>(sums) p = Mul(f, both) b = Add(bias, p) g = Gelu(b) y = Add(g, r) }""",
        {
            "w": random_bytes([50, 77], w_type),
            "wz": random_bytes([77], w_type),
            "ws": scales([77], 0.01),
            "bias": random_array([77]),
        },
    )
    feeds = {"x": random_array([3, 140, 50]), "r": random_array([3, 140, 77])}
    check_fast(model, feeds, ["quantize_dynamic", "elementwise", "integer_gemm"], tolerance=1e-6)


@pytest.mark.parametrize("dtype", BYTES)
def test_conversions_have_the_plain_bits(dtype):
    x = np.concatenate([np.arange(-300, 300) / 4, [np.nan, np.inf, -np.inf, 1e30]], dtype="f")
    rest = {"scale": np.array(0.5, np.float32), "zero": random_bytes((), dtype)}
    for operator, feeds, kernel in [
        ("QuantizeLinear", {"x": x} | rest, "quantize"),
        ("DequantizeLinear", {"x": random_bytes([7, 37], dtype)} | rest, "dequantize"),
        ("DynamicQuantizeLinear", {"x": random_array([41, 999]) + 1}, "quantize_dynamic"),
    ]:
        model = node_model(operator, feeds, outputs=3 if len(feeds) == 1 else 1)
        check_exact(model, feeds, [kernel])


def residual_block(dtype, channels, other="pooled"):
    """As onnxruntime's quantiser writes it. With scales of 2**n, float32 is exact too."""
    w_scale = 2.0 ** -np.random.default_rng(0).integers(9, 11, channels)
    constants = {
        "w": random_bytes([channels, channels, 3, 3], np.int8),
        "ws": w_scale.astype(np.float32),
        "b": random_array([channels], np.int32) * 99,
        "bs": (w_scale / 32).astype(np.float32),
        "m": random_bytes([19, channels], np.int8),
    }
    for index, scale in enumerate([1 / 32, 1 / 16, 1 / 8]):
        zero = (np.uint8(100 + index) ^ np.uint8(128 * (dtype == np.int8))).view(dtype)
        constants |= {f"s{index}": np.float32(scale), f"z{index}": zero}
    return parse_model(
        f"""g (float[N,{channels},8,8] x) => (float[N,19] y, float[N,{channels},4,4] block) {{
            xq = QuantizeLinear(x, s0, z0) xd = DequantizeLinear(xq, s0, z0)
            p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(xd)
            pooled = QuantizeLinear(p, s0, z0) pd = DequantizeLinear(pooled, s0, z0)
            od = DequantizeLinear({other}, s0, z0)
            wd = DequantizeLinear<axis=0>(w, ws) bd = DequantizeLinear<axis=0>(b, bs)
            c = Conv<pads=[1,1,1,1]>(pd, wd, bd)
            cq = QuantizeLinear(c, s1, z1) cd = DequantizeLinear(cq, s1, z1)
            sum = Add(od, cd) r = Relu(sum)
            rq = QuantizeLinear(r, s2, z2) block = DequantizeLinear(rq, s2, z2)
            g = GlobalAveragePool(block) gq = QuantizeLinear(g, s2, z2)
            gd = DequantizeLinear(gq, s2, z2) f = Flatten(gd)
            fq = QuantizeLinear(f, s2, z2) fd = DequantizeLinear(fq, s2, z2)
            md = DequantizeLinear(m, s0) y = Gemm<transB=1>(fd, md) }}""",
        constants,
    )


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("channels", [5, 21, 70])
def test_qdq_layers_pass_bytes_to_each_other(dtype, channels):
    model, feeds = residual_block(dtype, channels), {"x": random_array([2, channels, 8, 8])}
    check_exact(model, feeds, "integer_conv", batched=["x"])
    ran = [name for name in kernels_run(model, feeds) if name not in {"copy", "transpose"}]
    assert ran[:4] == ["quantize", "pool_max", "integer_conv", "dequantize"]
    assert ran[-2:] == ["quantize", "integer_gemm"]
    for got, wanted in zip(run_sard(model, feeds), run_onnxruntime(model, feeds), strict=True):
        np.testing.assert_array_equal(got, wanted)


def test_winograd_with_a_residual():
    model, feeds = residual_block(np.int8, 48), {"x": random_array([9, 48, 8, 8])}
    check_exact(model, feeds, {"integer_conv", "integer_conv_winograd"}, batched=["x"])
    check_on_avx2(model, feeds, "integer_conv_winograd")


def test_a_residual_that_broadcasts_runs_unfused():
    model = residual_block(np.uint8, 5, other="fed")
    model.graph.input.extend(parse_model("g (uint8[A,B,C,D] fed) => (uint8 y) {}").graph.input)
    feeds = {"x": random_array([2, 5, 8, 8]), "fed": random_bytes([1, 5, 1, 4], np.uint8)}
    check_exact(model, feeds, "elementwise")


def test_a_float_bias_and_an_activation_come_before_the_rounding():
    model = parse_model(
        """g (uint8[N,40] x) => (int8[N,33] y) {
            xd = DequantizeLinear(x, s) wq = QuantizeLinear<axis=0>(w, ws, wz)
            wd = DequantizeLinear<axis=0>(wq, ws, wz) t = Transpose(wd) p = MatMul(xd, t)
            b = Add(p, bias) a = LeakyRelu<alpha=0.25>(b) y = QuantizeLinear(a, s, z) }""",
        {
            "s": np.float32(1 / 16),
            "z": np.int8(-9),
            "w": random_array([33, 40]) / 9,
            "ws": np.full(33, 1 / 256, np.float32),
            "wz": np.zeros(33, np.int8),
            "bias": random_array([33], np.int8).astype(np.float32),
        },
    )
    check_exact(model, {"x": random_bytes([30, 40], np.uint8)}, ["integer_gemm"], batched=["x"])


@pytest.mark.parametrize("seed", range(40))
def test_random_windows(seed):
    draw = np.random.default_rng(seed).integers
    rank, groups, inputs, outputs = draw(1, 4), *draw(1, [20, 4, 4])
    kernel, strides, dilations = draw(1, 4, (3, rank))
    sizes = (kernel - 1) * dilations + draw(1, 9, rank)
    feeds = {
        "x": random_bytes([2, groups * inputs, *sizes], BYTES[seed % 2]),
        "w": random_bytes([groups * outputs, inputs, *kernel], BYTES[seed // 2 % 2], 1),
        "zero": random_bytes((), BYTES[seed % 2], seed),
    }
    window = {"strides": strides, "dilations": dilations, "pads": draw(0, 5, 2 * rank)}
    settings = {name: numbers.tolist() for name, numbers in window.items()}
    model = node_model("ConvInteger", feeds, constants=["w"], group=int(groups), **settings)
    is_depthwise = groups > 1 and inputs == outputs == 1
    check_exact(model, feeds, DEPTHWISE if is_depthwise else "integer_conv")
