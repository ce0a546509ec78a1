"""Operators that create, view, move, pick or overwrite elements."""

import functools
from collections.abc import Sequence
from typing import Any

import sympy
import torch

from .elementwise import apply, where
from .graph import Graph, Operand, Result, Size, UnsupportedError, Value, size_of, translates

_END = 2**63 - 1


def _broadcast(values: Sequence[Value]) -> list[Size]:
    rank = max(value.rank for value in values)
    padded = [(1,) * (rank - value.rank) + value.shape for value in values]
    return [next((s for s in sizes if s != 1), 1) for sizes in zip(*padded, strict=True)]


def _transposed(g: Graph, x: Result, order: Sequence[int]) -> Result:
    return x if list(order) == sorted(order) else g.op("Transpose", x, perm=list(order))


def _inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


# Creating


@translates("zeros", "zeros_like", "new_zeros", "zero")
@translates("empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided")
def zeros(g: Graph, *_: Any) -> Result:
    return g.expand(0, g.shape)


@translates("ones", "ones_like", "new_ones")
def ones(g: Graph, *_: Any) -> Result:
    return g.expand(1, g.shape)


@translates("full", "full_like", "new_full", "fill", "scalar_tensor")
def full(g: Graph, *arguments: Any) -> Result:
    return g.expand(arguments[-1], g.shape)


@translates("arange")
def arange(g: Graph, *limits: Size | float) -> Result:
    start, step = limits[0] if len(limits) > 1 else 0, limits[2] if len(limits) > 2 else 1
    are_whole = all(sympy.sympify(x).is_integer for x in (start, step))
    if not are_whole and not g.dtype.is_floating_point:
        raise UnsupportedError("it makes integers from floats")
    dtype = torch.int64 if are_whole else torch.float64
    counted = g.op("Range", *(g.tensor(x, torch.int64) for x in (0, g.shape[0], 1)))
    result = g.cast(counted, torch.int64, dtype)
    result = result if step == 1 else g.op("Mul", result, g.tensor(step, dtype))
    return g.cast(result if start == 0 else g.op("Add", result, g.tensor(start, dtype)), dtype)


# Views and copies. Strides are not part of ONNX: Sard writes each output with those that it needs.


@translates("view", "_unsafe_view", "squeeze", "unsqueeze", "alias", "detach")
@translates("clone", "lift_fresh_copy")
def reshape(g: Graph, x: Value, *_: Any) -> Result:
    if x.dtype != g.dtype:
        raise UnsupportedError("it reads the bits as another type")
    return g.reshape(x, g.shape)


@translates("as_strided")
def as_strided(g: Graph, x: Value, *_: Any) -> Result:
    """PyTorch uses it to change the strides of axes of size 1, as after a channels-last pool."""

    def places(node: Any) -> list[Size]:
        tensor = node.meta["val"]
        strides = [s for s, size in zip(tensor.stride(), x.shape, strict=True) if size != 1]
        return [size_of(number) for number in (tensor.storage_offset(), *strides)]

    if x.shape != g.shape or places(g.source) != places(g.source.args[0]):
        raise UnsupportedError("it depends on the layout of memory")
    return x


@translates("_to_copy", "prims::convert_element_type", "expand")
def convert(g: Graph, x: Value, *_: Any, implicit: bool = False) -> Result:
    return g.expand(x, g.shape)


@translates("copy")
def copy(g: Graph, _: Value, source: Value, non_blocking: bool = False) -> Result:
    return g.expand(source, g.shape)


@translates("permute")
def permute(g: Graph, x: Value, order: list[int]) -> Result:
    return _transposed(g, x, [axis % x.rank for axis in order])


@translates("transpose", "t")
def transpose(g: Graph, x: Value, first: int = 0, second: int = -1) -> Result:
    order = list(range(x.rank))
    if order:
        order[first], order[second] = order[second], order[first]
    return _transposed(g, x, order)


def _sliced(
    g: Graph, x: Result, axis: int, start: Size | None, end: Size | None, step: Size
) -> str:
    limits = (0 if start is None else start, _END if end is None else end, axis, step)
    return g.op("Slice", x, *map(g.integers, limits))


@translates("slice")
def slice_axis(
    g: Graph, x: Value, axis: int = 0, start: Size = 0, end: Size = _END, step: Size = 1
) -> Result:
    return x if x.shape == g.shape else _sliced(g, x, axis, start, end, step)


@translates("select")
def select(g: Graph, x: Value, axis: int, index: Size) -> Result:
    return g.op("Gather", x, g.tensor(index, torch.int64), axis=axis)


@translates("split", "split_with_sizes", "unsafe_split", "unsafe_split_with_sizes")
def split(g: Graph, x: Value, _: Any, axis: int = 0) -> list[str]:
    sizes = [size_of(part.shape[axis]) for part in g.source.meta["val"]]
    return g.ops("Split", len(sizes), x, g.integers(*sizes), axis=axis)


@translates("unbind")
def unbind(g: Graph, x: Value, axis: int = 0) -> list[Result]:
    return [select(g, x, axis, index) for index in range(len(g.source.meta["val"]))]


@translates("cat")
def cat(g: Graph, parts: list[Value], axis: int = 0) -> Result:
    filled = [g.tensor(part) for part in parts if 0 not in part.shape]
    return filled[0] if len(filled) == 1 else g.op("Concat", *filled, axis=axis)


@translates("repeat")
def repeat(g: Graph, x: Value, counts: list[Size]) -> Result:
    return g.op("Tile", g.reshape(x, (1,) * (len(counts) - x.rank) + x.shape), g.integers(*counts))


@translates("flip")
def flip(g: Graph, x: Value, axes: list[int]) -> Result:
    result: Result = x
    for axis in axes if x.rank else []:
        result = _sliced(g, result, axis, -1, -_END, -1)
    return result


@translates("tril")
def tril(g: Graph, x: Value, diagonal: Size = 0, *, upper: int = 0) -> Result:
    return g.op("Trilu", x, g.tensor(diagonal, torch.int64), upper=upper)


def _pad(mode: str, g: Graph, x: Value, pads: list[Size], filler: Operand = 0) -> Result:
    """PyTorch lists both ends of each axis, from the last axis."""
    if mode != "constant" and not all(isinstance(pad, int) and pad >= 0 for pad in pads):
        raise UnsupportedError("its padding varies or is negative")
    others = [0] * (x.rank - len(pads) // 2)
    ends = g.integers(*others, *pads[-2::-2], *others, *pads[::-2])
    return g.op("Pad", x, ends, g.tensor(filler), mode=mode)


translates("triu")(functools.partial(tril, upper=1))
translates("constant_pad_nd")(functools.partial(_pad, "constant"))
translates(*(f"reflection_pad{rank}d" for rank in (1, 2, 3)))(functools.partial(_pad, "reflect"))
translates(*(f"replication_pad{rank}d" for rank in (1, 2, 3)))(functools.partial(_pad, "edge"))


# Indices


def _not_negative(g: Graph, indices: Value) -> Value:
    """Where PyTorch refuses a negative index, ONNX would count from the end. It is put out of
    range instead."""
    wide = g.tensor(indices, torch.int64)
    is_negative = g.op("Less", wide, g.tensor(0, torch.int64))
    checked = g.op("Where", is_negative, g.tensor(2**31 - 1, torch.int64), wide)
    return Value(checked, torch.int64, indices.shape)


@translates("embedding")
def embedding(g: Graph, table: Value, indices: Value, *_: Any) -> Result:
    """The other arguments concern gradients."""
    return g.op("Gather", table, _not_negative(g, indices))


@translates("index_select")
def index_select(g: Graph, x: Value, axis: int, indices: Value) -> Result:
    if not x.rank:
        raise UnsupportedError("it indexes a scalar")
    return g.op("Gather", x, g.reshape(_not_negative(g, indices), [g.shape[axis]]), axis=axis)


def _cut_to(g: Graph, x: Value, shape: Sequence[Size], but: int | None = None) -> Result:
    """PyTorch's gather and scatter read only the corner of a tensor that the indices cover."""
    if not 0 < x.rank == len(shape):
        raise UnsupportedError("it indexes a scalar")
    result: Result = x
    for axis, size in enumerate(shape):
        if axis != but and size != x.shape[axis]:
            result = _sliced(g, result, axis, 0, size, 1)
    return result


@translates("gather")
def gather(g: Graph, x: Value, axis: int, indices: Value, sparse_grad: bool = False) -> Result:
    corner = _cut_to(g, x, indices.shape, but=axis % max(x.rank, 1))
    return g.op("GatherElements", corner, _not_negative(g, indices), axis=axis)


def _scatter(
    reduction: str, g: Graph, x: Value, axis: int, indices: Value, source: Operand
) -> Result:
    if isinstance(source, Value):
        updates = _cut_to(g, source, indices.shape)
    else:
        updates = g.expand(source, indices.shape)
    checked = _not_negative(g, indices)
    return g.op("ScatterElements", x, checked, updates, axis=axis, reduction=reduction)


translates("scatter")(functools.partial(_scatter, "none"))
translates("scatter_add")(functools.partial(_scatter, "add"))


@translates("slice_scatter")
def slice_scatter(
    g: Graph,
    x: Value,
    source: Value,
    axis: int = 0,
    start: Size | None = None,
    end: Size | None = None,
    step: Size = 1,
) -> Result:
    if source.shape == x.shape:
        return g.tensor(source)
    axis %= x.rank
    every = g.op("Range", *(g.tensor(limit, torch.int64) for limit in (0, x.shape[axis], 1)))
    rows = g.op("Unsqueeze", _sliced(g, every, 0, start, end, step), g.integers(1))
    order = [axis, *(other for other in range(x.rank) if other != axis)]
    updates = _transposed(g, g.tensor(source), order)
    scattered = g.op("ScatterND", _transposed(g, x, order), rows, updates)
    return _transposed(g, scattered, _inverse(order))


class _AdvancedIndex:
    """Tensors that index some axes together. ONNX wants those axes first."""

    def __init__(self, x: Value, indices: list[Value | None]) -> None:
        self.axes = [axis for axis, index in enumerate(indices) if index]
        self.tensors = [index for index in indices if index]
        if any(index.dtype in (torch.bool, torch.uint8) for index in self.tensors):
            raise UnsupportedError("it indexes with a mask")
        self.shape = _broadcast(self.tensors)
        others = [axis for axis in range(x.rank) if axis not in self.axes]
        self.order = self.axes + others
        self.are_adjacent = self.axes[-1] - self.axes[0] == len(self.axes) - 1
        # In PyTorch's result, the indices' own axes stay where adjacent ones were.
        count, before = len(self.shape), self.axes[0] if self.are_adjacent else 0
        sizes = [*self.shape, *(x.shape[axis] for axis in others)]
        self.result_order = [*range(count, count + before), *range(count)]
        self.result_order += range(count + before, len(sizes))
        self.result_shape = [sizes[axis] for axis in self.result_order]

    def is_outer_product(self) -> bool:
        """Whether each tensor varies along its own axis only, as those of an interpolation do."""
        count = len(self.tensors)
        padded = [(1,) * (count - index.rank) + index.shape for index in self.tensors]
        return (
            self.are_adjacent
            and len(self.shape) == count
            and all(s == 1 for i, sizes in enumerate(padded) for s in sizes[:i] + sizes[i + 1 :])
        )

    def stacked(self, g: Graph) -> str:
        columns = [
            g.op("Unsqueeze", g.expand(index, self.shape, torch.int64), g.integers(-1))
            for index in self.tensors
        ]
        return g.op("Concat", *columns, axis=-1)


@translates("index", "_unsafe_index")
def index(g: Graph, x: Value, indices: list[Value | None]) -> Result:
    given = _AdvancedIndex(x, indices)
    if len(given.axes) == 1:
        return g.op("Gather", x, given.tensors[0], axis=given.axes[0])
    if not given.is_outer_product():
        picked = g.op("GatherND", _transposed(g, x, given.order), given.stacked(g))
        return _transposed(g, picked, given.result_order)
    result: Result = x
    for axis, tensor, size in zip(given.axes, given.tensors, given.shape, strict=True):
        result = g.op("Gather", result, g.reshape(tensor, [size]), axis=axis)
    return result


@translates("index_put", "_unsafe_index_put")
def index_put(
    g: Graph, x: Value, indices: list[Value | None], source: Value, accumulate: bool = False
) -> Result:
    mask = indices[0] if len(indices) == 1 else None
    if mask and mask.dtype == torch.bool and not source.rank and not accumulate:
        return where(g, g.reshape(mask, mask.shape + (1,) * (x.rank - mask.rank)), source, x)
    given = _AdvancedIndex(x, indices)
    source = g.reshape(source, source.shape[max(source.rank - len(given.result_shape), 0) :])
    updates = _transposed(g, g.expand(source, given.result_shape), _inverse(given.result_order))
    target, reduction = _transposed(g, x, given.order), "add" if accumulate else "none"
    scattered = g.op("ScatterND", target, given.stacked(g), updates, reduction=reduction)
    return _transposed(g, scattered, _inverse(given.order))


def _put_along(
    accumulate: bool,
    g: Graph,
    x: Value,
    axis: int,
    indices: Value,
    source: Value,
    alpha: Operand = 1,
) -> Result:
    """PyTorch's own decompositions would accept negative indices."""
    if not 0 < x.rank == source.rank:
        raise UnsupportedError("it indexes a scalar")
    if alpha != 1:
        source = Value(apply("Mul", g, source, alpha).name, source.dtype, source.shape)
    checked = g.reshape(_not_negative(g, indices), [source.shape[axis]])
    return index_put(g, x, [*[None] * (axis % x.rank), checked], source, accumulate)


translates("index_copy")(functools.partial(_put_along, False))
translates("index_add")(functools.partial(_put_along, True))


@translates("index_fill")
def index_fill(g: Graph, x: Value, axis: int, indices: Value, filler: Operand) -> Result:
    """Unlike index_copy, it takes negative indices."""
    if not x.rank:
        raise UnsupportedError("it indexes a scalar")
    source = Value(g.op("Identity", g.tensor(filler)), g.dtype, ())
    return index_put(g, x, [*[None] * (axis % x.rank), indices], source)
