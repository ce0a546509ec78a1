"""GEMM, convolution, pooling and attention on the GPU provider."""

import numpy as np
import pytest

from support.fast import transposed_first
from support.gpu import check_gpu
from support.models import node_model, parse_model, random_array

pytestmark = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def arrays(dtype, **shapes):
    return {name: random_array(s, dtype, seed) for seed, (name, s) in enumerate(shapes.items())}


def typed(text, dtype):
    return text.replace("REAL", "float16" if dtype == np.float16 else "float")


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 1), (1, 1)),
        ((65, 17), (17, 67)),
        ((255, 40), (40, 250)),
        ((3, 1001), (1001, 7)),
        ((2, 3, 700), (2, 700, 5)),
        ((2, 3, 5, 8), (8, 12)),
        ((2, 1, 5, 8), (3, 8, 4)),
        ((4, 1, 8), (4, 8, 3)),
        ((9,), (2, 9, 5)),
        ((2, 5, 9), (9,)),
        ((9,), (9,)),
        ((4, 0), (0, 5)),
    ],
)
@pytest.mark.parametrize("constants", [(), ("b",)])
def test_mat_mul(dtype, left, right, constants):
    feeds = arrays(dtype, a=left, b=right)
    check_gpu(node_model("MatMul", feeds, constants=constants, dynamic=True), feeds, "gemm")


@pytest.mark.parametrize("flips", [(0, 0), (0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("added", [(), (36,), (70, 1), (70, 36)])
def test_gemm(dtype, flips, added):
    feeds = arrays(dtype, a=(70, 20)[:: 1 - 2 * flips[0]], b=(20, 36)[:: 1 - 2 * flips[1]], c=added)
    model = node_model("Gemm", feeds, transA=flips[0], transB=flips[1], alpha=0.5, beta=2.0)
    check_gpu(model, feeds, ["gemm"])


def test_mat_mul_reads_views_in_place(dtype):
    text = """g (REAL[?,?,?] a, REAL[?,?] b) => (REAL[?,?,?] y) {
        left = Slice(a, starts, ends, axes, steps)
        right = Transpose(b)
        y = MatMul(left, right) }"""
    settings = {"starts": [1, -2], "ends": [99, -99], "axes": [1, 2], "steps": [2, -3]}
    feeds = arrays(dtype, a=(2, 21, 31), b=(13, 10))
    check_gpu(parse_model(typed(text, dtype), settings), feeds, ["gemm"])


@pytest.mark.parametrize(
    ("depth", "other", "kernels"),
    [
        (24, (2, 9, 12), ["gemm"]),
        (900, (2, 9, 12), ["gemm"]),
        (24, (2, 9, 1), ["gemm"]),
        (24, (2, 1, 12), ["gemm", "elementwise", "elementwise"]),
    ],
)
def test_epilogue(dtype, depth, other, kernels):
    text = """g (REAL[?,?,?] a, REAL[?,?] b, REAL[?] c, REAL[?,?,?] r) => (REAL[?,?,?] y) {
        p = MatMul(a, b)
        q = Add(p, c)
        s = Sub(r, q)
        y = Gelu(s) }"""
    feeds = arrays(dtype, a=(2, 9, depth), b=(depth, 12), c=(12,), r=other)
    check_gpu(parse_model(typed(text, dtype)), feeds, kernels)


def test_more_operands_than_pointers(dtype):
    sums = "\n".join(f"y{i + 1} = Add(y{i}, c{i})" for i in range(7))
    inputs = ", ".join(f"REAL[?] c{i}" for i in range(7))
    feeds = arrays(dtype, a=(5, 8), b=(8, 6), **{f"c{i}": (6,) for i in range(7)})
    for first, kernel in (("MatMul(a, b)", "gemm"), ("Neg(b)", "elementwise")):
        text = f"g (REAL[?,?] a, REAL[?,?] b, {inputs}) => (REAL[?,?] y7) {{ y0 = {first} {sums} }}"
        check_gpu(parse_model(typed(text, dtype)), feeds, [kernel, "elementwise", "elementwise"])


@pytest.mark.parametrize(
    ("image", "weights", "settings", "kernel"),
    [
        ((2, 3, 17, 15), (10, 3, 7, 7), {"strides": [2, 2], "pads": [3] * 4}, "conv"),
        ((1, 8, 16, 16), (128, 8, 3, 3), {"pads": [1] * 4}, "conv"),
        ((1, 64, 5, 5), (9, 64, 3, 3), {"pads": [1, 0, 2, 1]}, "conv"),
        ((1, 128, 3, 3), (6, 64, 3, 3), {"group": 2}, "conv"),
        ((2, 12, 9, 8), (9, 4, 3, 2), {"group": 3, "dilations": [2, 3]}, "conv"),
        ((1, 4, 6, 6), (8, 1, 3, 3), {"group": 4, "auto_pad": "SAME_LOWER"}, "conv"),
        ((2, 6, 30), (5, 6, 4), {"strides": [3], "pads": [2, 1]}, "conv"),
        ((2, 8, 7, 7), (12, 8, 1, 1), {"strides": [2, 2]}, "conv"),
        ((1, 8, 4, 4), (12, 8, 1, 1), {"pads": [0, 0, 1, 1]}, "conv"),
        ((2, 10, 7, 5), (12, 10, 1, 1), {}, "gemm"),
        ((2, 16, 9, 11), (16, 1, 3, 3), {"group": 16, "pads": [1] * 4}, "depthwise"),
        ((1, 7, 12, 13), (7, 1, 5, 3), {"group": 7, "strides": [2, 3]}, "depthwise"),
        ((2, 5, 20), (5, 1, 3), {"group": 5, "dilations": [4], "pads": [8, 0]}, "depthwise"),
    ],
)
@pytest.mark.parametrize("constants", [(), ("w", "b")])
def test_conv(dtype, image, weights, settings, kernel, constants):
    feeds = arrays(dtype, x=image, w=weights, b=weights[:1])
    model = node_model("Conv", feeds, constants=constants, dynamic=True, **settings)
    check_gpu(model, feeds, kernel)


def test_a_residual_block_stays_channels_last(dtype):
    text = """g (REAL[?,?,?,?] x) => (REAL[?,?,?,?] y) {
        a = Conv<pads=[1,1,1,1]>(x, w, b)
        c = Relu(a)
        d = Conv<group=8, pads=[1,1,1,1]>(c, each)
        e = Add(d, x)
        f = HardSwish(e)
        g = MaxPool<kernel_shape=[2,2]>(f)
        y = GlobalAveragePool(g) }"""
    constants = arrays(dtype, w=(8, 8, 3, 3), b=(8,), each=(8, 1, 3, 3))
    model = parse_model(typed(text, dtype), constants)
    model, feeds = transposed_first(model, arrays(dtype, x=(2, 8, 6, 7)), (0, 2, 3, 1))
    check_gpu(model, feeds, ["conv", "depthwise", "pool", "reduce"])


@pytest.mark.parametrize(
    ("operator", "shape", "settings"),
    [
        ("MaxPool", (2, 8, 9, 9), {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}),
        ("MaxPool", (1, 5, 11), {"kernel_shape": [3], "dilations": [2], "ceil_mode": 1}),
        ("AveragePool", (1, 4, 2), {"kernel_shape": [2], "dilations": [3], "pads": [1, 2]}),
        ("AveragePool", (1, 6, 7, 8), {"kernel_shape": [3, 2], "pads": [2, 1, 0, 1]}),
        (
            "AveragePool",
            (1, 3, 8, 8),
            {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
            | {"count_include_pad": 1},
        ),
    ],
)
def test_pool(dtype, operator, shape, settings):
    feeds = arrays(dtype, x=shape)
    check_gpu(node_model(operator, feeds, **settings), feeds, "pool")


@pytest.mark.parametrize(("queries", "keys", "depth", "size"), [(1, 5, 3, 2), (70, 135, 24, 72)])
@pytest.mark.parametrize("mask_type", [None, bool, "real"])
@pytest.mark.parametrize("is_causal", [0, 1])
def test_attention(dtype, queries, keys, depth, size, mask_type, is_causal):
    feeds = arrays(dtype, q=(2, 4, queries, depth), k=(2, 2, keys, depth), v=(2, 2, keys, size))
    if mask_type:
        feeds["mask"] = random_array((2, 1, queries, keys), bool if mask_type is bool else dtype)
        feeds["mask"][0, 0, 0] = False if mask_type is bool else -np.inf
    model = node_model("Attention", feeds, opset=23, is_causal=is_causal, softcap=3.0 * is_causal)
    split = ["split_attention", "combine_attention"]
    check_gpu(model, feeds, split if queries == 1 else ["attention"])


@pytest.mark.parametrize("clears", [True, False])
def test_attention_as_exporters_spell_it(dtype, clears):
    weights = "nan = IsNaN(p) w = Where(nan, zero, p)" if clears else "w = Identity(p)"
    text = f"""g (REAL[?,?,3,8] q, REAL[?,?,3,8] k, REAL[?,?,3,8] v, bool[?,1,1,?] seen,
                  REAL[?,?] bias) => (REAL[?,?,3,8] y) {{
        queries = Transpose<perm=[0,2,1,3]>(q)
        keys = Transpose<perm=[0,2,3,1]>(k)
        values = Transpose<perm=[0,2,1,3]>(v)
        a = MatMul(queries, keys)
        b = Div(a, four)
        c = Add(b, bias)
        d = Where(seen, c, hidden)
        p = Softmax(d)
        {weights}
        heads = MatMul(w, values)
        y = Transpose<perm=[0,2,1,3]>(heads) }}"""
    constants = {"four": dtype(4), "hidden": dtype(-np.inf), "zero": dtype(0)}
    feeds = arrays(dtype, q=(2, 67, 3, 8), k=(2, 130, 3, 8), v=(2, 130, 3, 8), bias=(67, 130))
    feeds["seen"] = np.zeros((2, 1, 1, 130), bool)
    feeds["seen"][0, ..., 70:100] = True
    model = parse_model(typed(text, dtype), constants)
    check_gpu(model, feeds, ["attention"], allow_nan=not clears)


def test_attention_after_a_view_of_an_input_that_it_cannot_pass(dtype):
    text = """g (REAL[2,4,6] q, REAL[2,8,5] k, REAL[2,5,4] v) => (REAL[2,3,4] y) {
        queries = Reshape(q, shape)
        scores = MatMul(queries, k)
        weights = Softmax(scores)
        y = MatMul(weights, v) }"""
    feeds = arrays(dtype, q=(2, 4, 6), k=(2, 8, 5), v=(2, 5, 4))
    check_gpu(parse_model(typed(text, dtype), {"shape": [2, 3, 8]}), feeds, ["attention"])


@pytest.mark.parametrize("flips", [0, 1])
def test_gemm_with_a_vector_whose_rank_only_the_run_knows(dtype, flips):
    text = f"g (REAL[] x) => (y) {{ y = Gemm<transA={flips}>(x, w, c) }}"
    model = parse_model(typed(text, dtype), arrays(dtype, w=(1 if flips else 21, 35), c=(35,)))
    check_gpu(model, arrays(dtype, x=(21,)), "gemm")
