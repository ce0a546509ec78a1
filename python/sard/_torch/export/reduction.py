"""Operators that work along axes."""

import math

import torch

from .elementwise import HALF
from .graph import Graph, Result, Size, UnsupportedError, Value, translates, translates_each

Axes = int | list[int] | None


def _axes(x: Value, given: Axes) -> list[int]:
    """Both None and an empty list mean all the axes. A scalar may be said to have axis 0."""
    listed = [given] if isinstance(given, int) else given
    return [axis % x.rank for axis in listed] if listed and x.rank else list(range(x.rank))


def _reduce(op_type: str, g: Graph, x: Value, axes: Axes = None, keepdim: bool = False) -> Result:
    dtype = torch.uint8 if g.dtype == torch.bool else g.dtype
    wide = g.cast(g.tensor(x), g.dtype, dtype)
    return g.cast(g.op(op_type, wide, g.integers(*_axes(x, axes)), keepdims=int(keepdim)), dtype)


def _truth(op_type: str, g: Graph, x: Value, axes: Axes = None, keepdim: bool = False) -> Result:
    if axes == [] or g.dtype != torch.bool:
        raise UnsupportedError("it has no axes, or gives bytes")
    return _reduce(op_type, g, x, axes, keepdim)


def _position(op_type: str, g: Graph, x: Value, axis: Axes = None, keepdim: bool = False) -> Result:
    if axis is None or not x.rank:
        x, axis = g.reshape(x, [math.prod(x.shape)]), 0
        keepdim = False
    numbers = g.tensor(x, torch.uint8 if x.dtype == torch.bool else x.dtype)
    found = g.op(op_type, numbers, axis=axis, keepdims=int(keepdim))
    return found if x.rank > 1 else g.op("Reshape", found, g.integers(*g.shape))


def _extreme(
    kind: str, g: Graph, x: Value, axis: Axes = None, keepdim: bool = False
) -> list[Result]:
    values = _reduce(f"Reduce{kind}", g, x, axis, keepdim)
    return [values] if axis is None else [values, _position(f"Arg{kind}", g, x, axis, keepdim)]


translates_each(_reduce, {"sum": "ReduceSum", "mean": "ReduceMean", "prod": "ReduceProd"})
translates_each(_reduce, {"amax": "ReduceMax", "amin": "ReduceMin"})
translates_each(_truth, {"any": "ReduceMax", "all": "ReduceMin"})
translates_each(_position, {"argmax": "ArgMax", "argmin": "ArgMin"})
translates_each(_extreme, {"max": "Max", "min": "Min"})


@translates("var", "var_mean")
def variance(
    g: Graph, x: Value, axes: Axes = None, *, correction: float | None = 1, keepdim: bool = False
) -> list[Result]:
    dtype = torch.float32 if g.dtype in HALF else g.dtype
    wide, listed = g.tensor(x, dtype), _axes(x, axes)
    mean = g.op("ReduceMean", wide, g.integers(*listed))
    centred = g.op("Sub", wide, mean)
    total = g.op("ReduceSum", g.op("Mul", centred, centred), g.integers(*listed))
    count = math.prod(x.shape[axis] for axis in listed) - (1 if correction is None else correction)
    spread = g.op("Div", total, g.op("Relu", g.tensor(count, dtype)))
    shape = g.integers(*g.shape)
    return [g.cast(g.op("Reshape", result, shape), dtype) for result in (spread, mean)]


def _along(x: Value, axis: int) -> int:
    if not x.rank:
        raise UnsupportedError("its input is a scalar")
    return axis % x.rank


@translates("_softmax")
def softmax(g: Graph, x: Value, axis: int, half_to_float: bool) -> Result:
    return g.op("Softmax", g.tensor(x), axis=_along(x, axis))


@translates("_log_softmax")
def log_softmax(g: Graph, x: Value, axis: int, half_to_float: bool) -> Result:
    return g.op("LogSoftmax", g.tensor(x), axis=_along(x, axis))


@translates("cumsum")
def cumsum(g: Graph, x: Value, axis: int) -> Result:
    return g.op("CumSum", g.tensor(x), g.tensor(_along(x, axis), torch.int64))


@translates("topk")
def topk(
    g: Graph, x: Value, count: Size, axis: int = -1, largest: bool = True, is_sorted: bool = True
) -> list[str]:
    if x.dtype == torch.bool:
        raise UnsupportedError("it orders truth values")
    return g.ops("TopK", 2, x, g.integers(count), axis=_along(x, axis), largest=int(largest))


@translates("sort")
def sort(
    g: Graph, x: Value, dim: int = -1, descending: bool = False, stable: bool | None = None
) -> list[str]:
    """TopK is always stable."""
    return topk(g, x, x.shape[_along(x, dim)], dim, descending)
