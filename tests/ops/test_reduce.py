"""Reductions and scans against numpy."""

import numpy as np
import pytest

from sard.capi.onnxruntime_pybind11_state import InvalidArgument, InvalidGraph
from support import check, node_model, random_array, run_sard

REDUCTIONS = {
    "ReduceL1": lambda x, **how: abs(x).sum(**how),
    "ReduceL2": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "ReduceLogSum": lambda x, **how: np.log(x.sum(**how)),
    "ReduceLogSumExp": lambda x, **how: np.log(np.exp(x).sum(**how)),
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **how: (x * x).sum(**how),
}


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("operator", REDUCTIONS)
def test_random_axes(operator, seed):
    generator = np.random.default_rng(seed)
    rank = seed % 5
    dtype = [np.float32, np.float64, np.int32][seed % 3]
    x = random_array(generator.integers(1, 4, rank), dtype, seed)
    if operator == "ReduceLogSum" or (operator == "ReduceLogSumExp" and dtype == np.int32):
        x = np.asarray(abs(x) + 1)
    axes = [int(a - rank * generator.integers(2)) for a in generator.permutation(rank)[: seed % 4]]
    keepdims = seed % 2
    expected = REDUCTIONS[operator](x, axis=tuple(axes) or None, keepdims=bool(keepdims))
    expected = [np.asarray(expected).astype(dtype)]
    inputs = {"x": x, "axes": np.int64(axes)}
    check(node_model(operator, inputs, keepdims=keepdims), inputs, expected)
    old = node_model(operator, {"x": x}, opset=11, keepdims=keepdims, axes=axes or None)
    check(old, {"x": x}, expected)


@pytest.mark.parametrize("operator", REDUCTIONS)
def test_no_axes_reduce_each_element_alone(operator):
    x = abs(random_array([2, 3])) * (1 if operator == "ReduceLogSum" else -1)
    model = node_model(operator, {"x": x}, noop_with_empty_axes=1)
    check(model, {"x": x}, [REDUCTIONS[operator](x, axis=())])


def test_long_strided_lanes():
    inputs = {"x": random_array([700, 3, 50], np.float64), "axes": np.int64([0])}
    check(node_model("ReduceSum", inputs, keepdims=0), inputs, [inputs["x"].sum(0)], 1e-10, 1e-10)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_extremes(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    full, empty = {"x": np.array([high - 1, low, high, low + 1], dtype)}, {"x": np.zeros(0, dtype)}
    for name, best, identity, place in [("Max", high, low, 2), ("Min", low, high, 1)]:
        model = node_model(f"Reduce{name}", full, dynamic=True)
        check(model, full, [np.array([best], dtype)])
        check(model, empty, [np.array([identity], dtype)])
        check(node_model(f"Arg{name}", full), full, [np.int64([place])])


@pytest.mark.parametrize(
    ("operator", "expected"),
    [("ReduceSum", 2**53 + 5), ("ReduceProd", 3 * 2**53 + 6), ("ReduceMean", 2**52 + 2)],
)
def test_integers_are_exact(operator, expected):
    inputs = {"x": np.int64([2**53 + 2, 3])}
    check(node_model(operator, inputs), inputs, [np.int64([expected])])


@pytest.mark.parametrize("name", ["Max", "Min"])
def test_nan_wins(name):
    inputs = {"x": np.float32([1, np.nan, 2, np.nan, -np.inf, np.inf])}
    check(node_model(f"Reduce{name}", inputs), inputs, [np.float32([np.nan])], allow_nan=True)
    check(node_model(f"Arg{name}", inputs), inputs, [np.int64([1])])
    check(node_model(f"Arg{name}", inputs, select_last_index=1), inputs, [np.int64([3])])


def test_log_sum_exp_does_not_overflow():
    x = np.float32([[1000, 1000], [-np.inf, -np.inf], [np.inf, 0], [-np.inf, 1]])
    inputs = {"x": x, "axes": np.int64([1])}
    model = node_model("ReduceLogSumExp", inputs, keepdims=0)
    check(model, inputs, [np.logaddexp(x[:, 0], x[:, 1])])


@pytest.mark.parametrize("dtype", [np.float32, np.int64, np.uint32])
@pytest.mark.parametrize(("operator", "scan"), [("CumSum", np.cumsum), ("CumProd", np.cumprod)])
@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
@pytest.mark.parametrize("width", [3, 150])
def test_scans(dtype, operator, scan, exclusive, reverse, width):
    x = random_array([2, 5, width], dtype)
    order = slice(None, None, -1 if reverse else 1)
    expected = scan(x[:, order], 1, dtype)
    if exclusive:
        expected = np.insert(expected[:, :-1], 0, operator == "CumProd", 1)
    inputs = {"x": x, "axis": np.array(-2, np.int32)}
    model = node_model(operator, inputs, opset=26, exclusive=exclusive, reverse=reverse)
    check(model, inputs, [expected[:, order]])


@pytest.mark.parametrize(
    ("operator", "shape", "axes", "message"),
    [
        ("ReduceSum", [2, 3], [2], "axis 2 is out of range"),
        ("ArgMax", [0, 3], None, "is empty"),
        ("CumSum", [2, 3], -3, "axis -3 is out of range"),
        ("CumSum", [2, 3], [0, 1], "single element"),
    ],
)
def test_refusals(operator, shape, axes, message):
    inputs = {"x": random_array(shape)} | ({} if axes is None else {"axes": np.array(axes)})
    with pytest.raises((InvalidArgument, InvalidGraph), match=message):
        run_sard(node_model(operator, inputs), inputs)
