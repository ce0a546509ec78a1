"""Comparisons, logic, arithmetic on integers and float64, Where and Cast."""

import ml_dtypes
import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype

from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import node_model, random_array, run_sard
from support.fast import channels_last, check_fast

COMPARISONS = ["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"]
ORDERED = [np.float64, np.int32, np.int64, np.int8, np.uint8]
SIZES = [np.uint8, np.int16, np.int32, np.int64]
CASES = [
    *((name, dtype) for name in COMPARISONS for dtype in (np.float32, *ORDERED)),
    *((name, dtype) for name in ("Add", "Sub", "Mul") for dtype in (np.float64, *SIZES)),
    *((f"Bitwise{name}", dtype) for name in ("And", "Or", "Xor") for dtype in SIZES),
    *((name, dtype) for name in ("Min", "Max") for dtype in ORDERED),
    *((name, bool) for name in ("And", "Or", "Xor", "Equal")),
    ("Div", np.float64),
]


def awkward_array(shape, dtype, seed=0):
    """Small numbers that often tie, among NaN or the type's extremes."""
    x = random_array(shape, dtype, seed)
    if x.dtype.kind == "f":
        return np.where(x > 1.5, np.nan, np.round(x))
    if dtype is not bool:
        x.flat[::5], x.flat[1::7] = np.iinfo(dtype).min, np.iinfo(dtype).max
    return x


@pytest.mark.parametrize(("operator", "dtype"), CASES)
def test_binary(operator, dtype):
    feeds = {"x": awkward_array([3, 21, 67], dtype), "z": awkward_array([21, 1], dtype, seed=1)}
    check_fast(node_model(operator, feeds), feeds, ["typed"], tolerance=0, allow_nan=True)


@pytest.mark.parametrize(
    ("operator", "dtype"),
    [
        *((name, dtype) for name in ("Neg", "Abs", "Relu") for dtype in ORDERED[:4]),
        *((name, dtype) for name in ("Sign", "BitwiseNot") for dtype in SIZES[1:]),
        ("Sqrt", np.float64),
        ("ThresholdedRelu", np.float32),
    ],
)
def test_unary(operator, dtype):
    feeds = {"x": awkward_array([1100], dtype)}
    check_fast(node_model(operator, feeds), feeds, ["typed"], tolerance=0, allow_nan=True)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        *(("IsInf", {"detect_negative": i % 2, "detect_positive": i // 2}) for i in range(4)),
        ("Shrink", {"lambd": 1.0, "bias": 0.3}),
    ],
)
def test_attributes(operator, attributes):
    feeds = {"x": np.append(awkward_array([99], np.float32), np.float32([np.inf, -np.inf]))}
    check_fast(node_model(operator, feeds, **attributes), feeds, ["typed"], tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
@pytest.mark.parametrize("direction", ["LEFT", "RIGHT"])
def test_shift(dtype, direction):
    feeds = {"x": awkward_array([30, 1], dtype), "by": np.array([*range(66), 256, 1 << 31], dtype)}
    check_fast(node_model("BitShift", feeds, direction=direction), feeds, ["typed"], tolerance=0)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
@pytest.mark.parametrize(
    ("operator", "attributes"), [("Div", {}), ("Mod", {}), ("Mod", {"fmod": 1})]
)
def test_integer_division(dtype, operator, attributes):
    """The first tiles hold numbers that the vector code takes, and the last ones do not."""
    small = np.random.default_rng(0).integers(-(1 << 30), 1 << 30, 600, dtype)
    x = np.concatenate([small, small >> 24, awkward_array([200], dtype)])[:, None]
    feeds = {"x": x, "z": np.array([1, -1, 3, -7, 80, (1 << 30) - 1, -(1 << 30)], dtype)}
    model = node_model(operator, feeds, dynamic=True, **attributes)
    check_fast(model, feeds, ["typed"], tolerance=0)
    feeds["z"][4] = 0
    with pytest.raises(InvalidArgument, match=f"{operator} .*an integer is divided by zero"):
        run_sard(model, feeds | {"x": x[:9]})


@pytest.mark.parametrize("dtype", ORDERED)
@pytest.mark.parametrize(("low", "high"), [(1, 5), (5, 1), (None, 2), (2, None)])
def test_clip(dtype, low, high):
    bounds = {"low": low, "high": high}
    feeds = {name: bound and np.array(bound, dtype) for name, bound in bounds.items()}
    feeds = {"x": awkward_array([1100], dtype)} | feeds
    check_fast(node_model("Clip", feeds), feeds, ["typed"], tolerance=0, allow_nan=True)


@pytest.mark.parametrize(("operator", "dtype"), [("Not", bool), ("IsNaN", np.float32)])
def test_unary_keeps_channels_last(operator, dtype):
    x = random_array([2, 5, 301], dtype)
    x[:, :, :3] = np.nan, np.inf, -np.nan
    model = node_model(operator, {"x": x}, dynamic=True)
    check_fast(*channels_last(model, {"x": x}), ["typed"], tolerance=0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize(
    "shapes", [((2, 1, 90), (2, 300, 90), ()), ((7, 1), (), (1, 2050)), ((2048,),) * 3]
)
def test_where(dtype, shapes):
    feeds = {
        name: random_array(shape, dtype if seed else bool, seed)
        for seed, (name, shape) in enumerate(zip("cxz", shapes, strict=True))
    }
    check_fast(node_model("Where", feeds), feeds, ["typed"], tolerance=0)


def edge_values(dtype):
    size = np.dtype(dtype).itemsize
    if dtype is bool:
        return random_array([300], bool)
    if size <= 2:
        return np.arange(1 << 8 * size).astype(f"u{size}").view(dtype)
    bits = np.random.default_rng(0).integers(0, 256, 20000 * size).astype(np.uint8).view(dtype)
    if bits.dtype.kind != "f":
        return np.concatenate(
            [bits, bits >> 11, bits >> 12, bits >> 24, np.array([0, 1 << 30, -1, 256], dtype)]
        )
    # Tiles in which every number fits int32, and then int64, but for one just beyond.
    fitting = np.random.default_rng(0).normal(size=4096) * 2.0 ** (np.arange(4096) % 29)
    beyond = [np.append(fitting, 2.0**power) * scale for power, scale in [(31, 1), (31, 2.0**32)]]
    # Every number that lies halfway between two of float16 or bfloat16 ends in these zeros.
    ties = (np.arange(1 << 20, dtype=np.uint32) << 12)[::3].view(np.float32)
    rare = [2.0**63, -(2.0**63), np.inf, -np.inf, 65520]
    return np.concatenate([*beyond, bits, ties, rare], dtype=dtype)


OTHERS = [bool, np.uint8, np.int8, np.int16, np.uint16, np.int32]
PAIRS = [
    *((np.float32, other) for other in [*OTHERS, np.int64, np.float16, ml_dtypes.bfloat16]),
    *((np.int64, other) for other in [bool, np.uint8, np.int32, np.float16]),
    *((np.int32, other) for other in [bool, np.int8, np.float16]),
    *((np.float64, other) for other in [np.float32, np.int32, np.int64]),
    (np.float16, ml_dtypes.bfloat16),
    (np.float16, bool),
    (np.int8, np.uint16),
]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(("source", "target"), PAIRS + [pair[::-1] for pair in PAIRS])
def test_cast(source, target):
    feeds = {"x": edge_values(source)}
    model = node_model("Cast", feeds, to=np_dtype_to_tensor_dtype(np.dtype(target)))
    check_fast(model, feeds, ["cast"], tolerance=0, allow_nan=True)


@pytest.mark.parametrize(("low", "high"), [(-0.5, 1), (1, -1)])
def test_clip_with_bounds_that_are_inputs(low, high):
    feeds = {"x": random_array([9, 21]), "low": np.array(low, "f"), "high": np.array(high, "f")}
    feeds["x"][0, 0] = np.nan
    check_fast(node_model("Clip", feeds), feeds, ["elementwise"], tolerance=0, allow_nan=True)
