"""The steps that accumulate in 64 bits, and the matmul of float64."""

import numpy as np
import pytest

from support import node_model, random_array
from support.fast import channels_last, check_fast

WIDE = [np.float32, np.float64, np.int32, np.int64]
# Rows with a tail, and columns that fill two strips, some vectors and some single lanes.
SHAPE = [3, 7, 5, 43]
AXES = [[3], [1], [0, 2], [1, 2, 3]]


def wide_array(dtype, shape=SHAPE):
    """Integers are large and odd, so that their sums and products wrap and do not vanish."""
    if np.dtype(dtype).kind == "f":
        return 1 + random_array(shape, dtype) / 8
    return (
        np.random.default_rng(0).integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
        | 1
    )


def tolerance_of(dtype):
    return {np.float32: 1.2e-7, np.float64: 1e-14}.get(dtype, 0)


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [
        *((name, dtype) for name in ("Sum", "Max", "Min", "Prod") for dtype in WIDE[1:]),
        *((name, np.float64) for name in ("Mean", "L1", "L2", "SumSquare")),
        *((name, np.float32) for name in ("Prod", "LogSum")),
    ],
)
def test_reduction(operator, dtype):
    for axes in AXES:
        feeds = {"x": wide_array(dtype), "axes": np.array(axes)}
        if operator == "L1":
            feeds["x"] -= 1
        model = node_model(f"Reduce{operator}", feeds, constants=["axes"], dynamic=True, keepdims=1)
        if axes == [1]:
            model, feeds = channels_last(model, feeds)
        check_fast(model, feeds, "reduce_wide", tolerance_of(dtype), ["x"] * (0 not in axes))


@pytest.mark.parametrize("operator", ["ReduceMax", "ReduceMin"])
@pytest.mark.parametrize("axis", [0, 1])
def test_extremes_keep_nan(operator, axis):
    x = random_array([43, 43], np.float64)
    x[range(0, 43, 2), range(0, 43, 2)] = np.nan
    x[1], x[:, 3] = np.inf, -np.inf
    feeds = {"x": x, "axes": np.array([axis])}
    model = node_model(operator, feeds, constants=["axes"])
    check_fast(model, feeds, ["reduce_wide"], 0, allow_nan=True)


@pytest.mark.parametrize("dtype", WIDE)
@pytest.mark.parametrize(
    ("operator", "axis", "exclusive", "reverse"),
    [("CumSum", 1, 0, 0), ("CumSum", -1, 1, 1), ("CumSum", 2, 0, 1), ("CumProd", 1, 1, 0)],
)
def test_scan(dtype, operator, axis, exclusive, reverse):
    feeds = {"x": wide_array(dtype), "axis": np.array(axis)}
    settings = {"exclusive": exclusive, "reverse": reverse, "opset": 26, "dynamic": True}
    model = node_model(operator, feeds, constants=["axis"], **settings)
    check_fast(*channels_last(model, feeds), "scan", 0, ["x"])
    check_fast(model, feeds, "scan", 0, ["x"])


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        *(("LpNormalization", {"axis": axis, "p": p}) for axis in (1, 3) for p in (1, 2)),
        *(("MeanVarianceNormalization", {"axes": axes}) for axes in AXES),
    ],
)
def test_normalization(operator, attributes):
    # The squares of these are beyond float32, and a lane of zeros has no norm.
    feeds = {"x": random_array(SHAPE) * np.float32(1e30)}
    feeds["x"][0, :, 0, :] = 0
    model = node_model(operator, feeds, dynamic=True, **attributes)
    check_fast(model, feeds, "normalize_wide", 1.2e-7)
    check_fast(*channels_last(model, feeds), "normalize_wide", 1.2e-7)


@pytest.mark.parametrize("axis", [1, 3])
def test_hardmax(axis):
    feeds = {"x": np.round(random_array([2, 7, 9, 43]))}
    feeds["x"][0, 2, :, 5] = np.nan
    model = node_model("Hardmax", feeds, axis=axis, dynamic=True)
    check_fast(model, feeds, "arg_extreme", 0, ["x"])


@pytest.mark.parametrize(
    ("image", "block", "blocks", "attributes"),
    [
        ([9, 21], [3, 3], 9 * 21, {"pads": [1] * 4}),
        ([9, 21], [2, 3], 4 * 9, {"strides": [2, 2], "dilations": [1, 2]}),
        ([1, 360], [1, 40], 21, {"strides": [1, 16]}),
        ([4, 5, 11], [2, 2, 2], 3 * 4 * 10, {}),
    ],
)
def test_col2im(image, block, blocks, attributes):
    x = random_array([2, 3 * int(np.prod(block)), blocks])
    feeds = {"x": x, "image": np.array(image), "block": np.array(block)}
    model = node_model("Col2Im", feeds, constants=["image", "block"], dynamic=True, **attributes)
    check_fast(model, feeds, ["col2im"], 1e-7, ["x"])


def float64(*shape):
    return random_array(shape, np.float64, seed=[0, *shape])


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ([151, 131], [131, 37]),
        ([2, 1, 7, 9], [3, 9, 16]),
        ([13, 43], [43, 3]),
        ([13, 43], [43]),
        ([43], [2, 43, 5]),
    ],
)
def test_matmul(left, right):
    feeds = {"a": float64(*left), "b": float64(*right)}
    model = node_model("MatMul", feeds, dynamic=True)
    check_fast(model, feeds, "gemm_float64", 1e-14, ["a"] * (len(left) > 1))


@pytest.mark.parametrize("columns", [2, 37])
@pytest.mark.parametrize(
    ("flips_a", "flips_b", "addend"), [(0, 1, "row"), (1, 0, "column"), (1, 1, "whole")]
)
def test_gemm(columns, flips_a, flips_b, addend):
    a, b = float64(13, 21), float64(21, columns)
    c = float64(*{"row": [columns], "column": [13, 1], "whole": [13, columns]}[addend])
    feeds = {"a": a.T.copy() if flips_a else a, "b": b.T.copy() if flips_b else b, "c": c}
    model = node_model("Gemm", feeds, transA=flips_a, transB=flips_b, alpha=0.3, beta=-2.0)
    check_fast(model, feeds, "gemm_float64", 1e-14)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_distances_tell_near_neighbours_apart(metric):
    feeds = {"a": 1e6 + float64(13, 21), "b": 1e6 + float64(19, 21)}
    model = node_model("CDist", feeds, domain="com.microsoft", dynamic=True, metric=metric)
    check_fast(model, feeds, ["gemm_float64"], 1e-14, ["a"])
