"""The kinds of model behind exported_models.jsonl, across operators, types and fast paths."""

import itertools

import numpy as np
import pytest
from onnx import numpy_helper

from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import check, node_model, parse_model, random_array, run_onnxruntime, run_sard
from support.fast import check_fast
from support.nodes import check_node, check_refused, ints

REDUCTIONS = ["Sum", "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare"]


def test_the_last_of_repeated_initializers_counts():
    model = parse_model("g (float[99] x) => (float[99] y) { y = Add(x, w) }")
    x, *versions = (random_array([99], seed=seed) for seed in range(3))
    model.graph.initializer.extend(numpy_helper.from_array(w, "w") for w in versions)
    check(model, {"x": x}, [x + versions[-1]])


@pytest.mark.parametrize("declared", ["", "K"], ids=["any rank", "rank 1"])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int32"])
@pytest.mark.parametrize(("flips_a", "flips_b"), list(itertools.product([0, 1], repeat=2)))
def test_gemm_takes_a_vector_as_a_row(flips_a, flips_b, dtype, declared):
    x = random_array([21], dtype)
    a = x[:, None] if flips_a else x[None]
    w, c = random_array([a.shape[1], 35], dtype, 1), random_array([35], dtype, 2)
    name = {"float32": "float", "float64": "double"}.get(dtype, dtype)
    text = f"""g ({name}[{declared}] x) => (y) {{
        y = Gemm<transA={flips_a}, transB={flips_b}>(x, w, c) }}"""
    model = parse_model(text, {"w": w.T if flips_b else w, "c": c})
    check(model, {"x": x}, [a @ w + c])
    if dtype == "float32":
        check_fast(model, {"x": x}, "gemm")


@pytest.mark.parametrize("declared", ["", "K"], ids=["any rank", "rank 1"])
def test_a_quantised_gemm_takes_a_vector_as_a_row(declared):
    x, w = random_array([40], np.uint8), random_array([40, 35], np.int8)
    text = f"""g (uint8[{declared}] x) => (y) {{
        a = DequantizeLinear(x, one)  b = DequantizeLinear(w, one)  y = Gemm(a, b) }}"""
    model = parse_model(text, {"w": w, "one": np.float32(1)})
    check(model, {"x": x}, [np.float32(x[None]) @ w])


@pytest.mark.parametrize(
    ("operator", "dtype", "outputs"),
    [
        ("MaxPool", np.float32, 1),
        ("MaxPool", np.uint8, 2),
        ("AveragePool", np.float32, 1),
        ("LpPool", np.float16, 1),
    ],
)
@pytest.mark.parametrize(
    ("kernel", "stride", "rounds_up"), [(5, 1, 0), (5, 2, 0), (7, 2, 0), (6, 2, 1)]
)
def test_a_pool_larger_than_its_input_is_empty(kernel, stride, rounds_up, operator, dtype, outputs):
    expected = [np.zeros((2, 3, 5, 0), kind) for kind in (dtype, np.int64)[:outputs]]
    settings = {"kernel_shape": [2, kernel], "strides": [1, stride], "ceil_mode": rounds_up}
    check_node(operator, [random_array([2, 3, 6, 4], dtype)], expected, **settings)


def test_a_pool_of_negative_size_is_refused():
    check_refused("MaxPool", [random_array([1, 1, 4])], "window spans 6", kernel_shape=[6])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scales", [(0.5, 0.6), (1.5, 2.3)])
def test_align_corners_with_scales_keeps_the_corners(mode, scales):
    x = random_array([2, 3, 7, 9])
    inputs = {"x": x, "roi": None, "scales": np.float32([1, 1, *scales])}
    settings = {"mode": mode, "coordinate_transformation_mode": "align_corners"}
    model = node_model("Resize", inputs, constants=["scales"], **settings)
    check(model, inputs, run_onnxruntime(model, inputs), atol=1e-4)
    check_fast(model, inputs, {"resize", "resize_nearest"})
    np.testing.assert_allclose(run_sard(model, inputs)[0][..., -1, -1], x[..., -1, -1], atol=1e-5)


@pytest.mark.parametrize("rounds_up", [0, 1])
@pytest.mark.parametrize("shape", [(2, 3, 7), (2, 3, 5, 7), (1, 2, 5, 4, 3)])
def test_max_unpool_puts_each_maximum_back(shape, rounds_up):
    twos = [2] * (len(shape) - 2)
    window = f"kernel_shape={twos}, strides={twos}"
    text = f"""g (float{list(shape)} x) => (y, at) {{
        p, at = MaxPool<{window}, ceil_mode={rounds_up}>(x)
        sizes = Shape(x)  y = MaxUnpool<{window}>(p, at, sizes) }}"""
    x = random_array(shape)
    at = run_sard(parse_model(text), {"x": x})[1]
    expected = np.zeros_like(x)
    expected.flat[at] = x.flat[at]
    check(parse_model(text), {"x": x}, [expected, at])


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("axis", [0, -1])
def test_a_joined_sequence_skips_its_empty_items(axis, place):
    full = [random_array([2, 2], seed=seed) for seed in range(2)]
    text = f"g (seq(float[]) s) => (y) {{ y = ConcatFromSequence<axis={axis}>(s) }}"
    for empty in (0, 0), (0, 5)[:: 1 if axis == 0 else -1]:
        items = [*full[:place], np.zeros(empty, np.float32), *full[place:]]
        check(parse_model(text), {"s": items}, [np.concatenate(full, axis)])
    with pytest.raises(InvalidArgument, match="does not go with"):
        run_sard(parse_model(text), {"s": [*full, np.zeros((3, 3), np.float32)]})


@pytest.mark.parametrize("keepdims", [0, 1])
@pytest.mark.parametrize("axes", [(1, 1), (2, 0, -1, -3)])
@pytest.mark.parametrize("name", REDUCTIONS)
def test_a_reduction_counts_a_repeated_axis_once(name, axes, keepdims):
    x = np.abs(random_array([2, 3, 4]))
    once = {"x": x, "axes": np.unique(ints(*axes) % 3)}
    expected = run_onnxruntime(node_model(f"Reduce{name}", once, keepdims=keepdims), once)
    check_node(f"Reduce{name}", [x, ints(*axes)], expected, rtol=1e-5, keepdims=keepdims)


@pytest.mark.parametrize("node", ["ReduceSum<keepdims=0>", "Squeeze"])
def test_axes_that_are_fed_may_repeat(node):
    text = f"g (float[2,1,1] x, int64[2] axes) => (y) {{ t = {node}(x, axes)  y = Shape(t) }}"
    for axes, shape in [((1, -2), (2, 1)), ((1, 2), (2,))]:
        feeds = {"x": random_array([2, 1, 1]), "axes": ints(*axes)}
        check(parse_model(text), feeds, [ints(*shape)])


@pytest.mark.parametrize("has_positions", [False, True])
@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("shape", [(3, 2, 5, 8), (3, 5, 16)])
def test_rotary_tables_for_one_sample_serve_a_batch(shape, interleaved, has_positions):
    x = random_array(shape)
    tables = [random_array((9, 4) if has_positions else (1, 5, 4), seed=i) for i in (1, 2)]
    one = [*tables, ints(8, 0, 3, 3, 1)[None]] if has_positions else tables
    each = [given.repeat(3, 0) if len(given) == 1 else given for given in one]
    settings = {"opset": 23, "interleaved": interleaved, "num_heads": 2}
    feeds = dict(zip("abcd", [x, *each], strict=False))
    expected = run_onnxruntime(node_model("RotaryEmbedding", feeds, **settings), feeds)
    check_node("RotaryEmbedding", [x, *one], expected, atol=1e-5, **settings)
    two = [given[:2] if len(given) == 3 else given for given in each]
    check_refused("RotaryEmbedding", [x, *two], "must have", **settings)
