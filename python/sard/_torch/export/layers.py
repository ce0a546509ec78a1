"""Matrix products, convolutions, pools, normalisations and attention."""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from .elementwise import add, apply
from .graph import Graph, Operand, Result, Size, UnsupportedError, Value, translates


def _unflattened(x: Value, kept: int) -> Value:
    """PyTorch flattens the batch axes of a product. Sard fuses more if that is undone."""
    base = x.base or x
    return base if base.rank > x.rank and base.shape[-kept:] == x.shape[-kept:] else x


def _product(g: Graph, a: Value, b: Value) -> Value:
    return Value(g.op("MatMul", a, b), a.dtype, (*a.shape[:-1], b.shape[-1]))


@translates("mm")
def mm(g: Graph, a: Value, b: Value) -> Result:
    return g.reshape(_product(g, _unflattened(a, 1), b), g.shape)


@translates("bmm")
def bmm(g: Graph, a: Value, b: Value) -> Result:
    left, right = _unflattened(a, 2), _unflattened(b, 2)
    factors = (left, right) if left.shape[:-2] == right.shape[:-2] else (a, b)
    return g.reshape(_product(g, *factors), g.shape)


@translates("addmm")
def addmm(
    g: Graph, bias: Value, a: Value, b: Value, beta: Operand = 1, alpha: Operand = 1
) -> Result:
    product = _product(g, _unflattened(a, 1) if bias.rank < 2 else a, b)
    total = product if alpha == 1 else apply("Mul", g, product, alpha)
    total = total if beta == 0 else add(g, total, bias, beta)
    return g.reshape(Value(total.name, g.dtype, product.shape), g.shape)


def _each_axis(given: int | Sequence[int], rank: int) -> list[int]:
    sizes = [given] if isinstance(given, int) else list(given)
    return sizes * rank if len(sizes) == 1 else sizes


@translates("convolution")
def convolution(
    g: Graph,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Result:
    if not x.dtype.is_floating_point:
        raise UnsupportedError("it convolves integers")
    rank = x.rank - 2
    attributes = {
        "strides": _each_axis(stride, rank),
        "pads": _each_axis(padding, rank) * 2,
        "dilations": _each_axis(dilation, rank),
        "group": groups,
    }
    if transposed:
        attributes["output_padding"] = _each_axis(output_padding, rank)
    return g.op("ConvTranspose" if transposed else "Conv", x, weight, bias, **attributes)


def _pool(
    op_type: str,
    rank: int,
    g: Graph,
    x: Value,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: int | Sequence[int],
    **attributes: Any,
) -> Result:
    """PyTorch's pools also take an image without a batch axis."""
    if not x.dtype.is_floating_point and x.dtype.itemsize > 1:
        raise UnsupportedError("it pools wide integers")
    batch = (1,) * (rank + 2 - x.rank)
    pooled = g.op(
        op_type,
        g.reshape(x, batch + x.shape),
        kernel_shape=_each_axis(kernel, rank),
        strides=_each_axis(stride or kernel, rank),
        pads=_each_axis(padding, rank) * 2,
        **attributes,
    )
    return g.reshape(Value(pooled, g.dtype, batch + g.shape), g.shape)


def _max_pool(
    rank: int,
    g: Graph,
    x: Value,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: int | Sequence[int] = 0,
    dilation: int | Sequence[int] = 1,
    ceil_mode: bool = False,
) -> Result:
    attributes = {"dilations": _each_axis(dilation, rank), "ceil_mode": int(ceil_mode)}
    return _pool("MaxPool", rank, g, x, kernel, stride, padding, **attributes)


def _average_pool(
    rank: int,
    g: Graph,
    x: Value,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: int | Sequence[int] = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor: int | None = None,
) -> Result:
    if divisor is not None:
        raise UnsupportedError("it has a divisor of its own")
    attributes = {"ceil_mode": int(ceil_mode), "count_include_pad": int(count_include_pad)}
    return _pool("AveragePool", rank, g, x, kernel, stride, padding, **attributes)


def _adaptive_average_pool(rank: int, g: Graph, x: Value, sizes: list[Size]) -> Result:
    pairs = list(zip(x.shape[-rank:], sizes, strict=True))
    if not all(isinstance(a, int) and isinstance(b, int) and a % b == 0 for a, b in pairs):
        raise UnsupportedError("its windows vary or differ in size")
    return _average_pool(rank, g, x, [a // b for a, b in pairs])


for _rank in (2, 3):
    translates(f"max_pool{_rank}d_with_indices")(functools.partial(_max_pool, _rank))
    translates(f"avg_pool{_rank}d")(functools.partial(_average_pool, _rank))
    translates(f"_adaptive_avg_pool{_rank}d")(functools.partial(_adaptive_average_pool, _rank))


@translates("grid_sampler_2d")
def grid_sample(g: Graph, x: Value, grid: Value, mode: int, padding: int, aligns: bool) -> Result:
    if mode == 2:
        raise UnsupportedError("it is bicubic")  # ONNX pads at another step
    if (mode, padding) == (1, 2):  # ONNX rounds first, so it breaks ties the other way.
        raise UnsupportedError("it rounds to a pixel after it reflects")
    return g.op(
        "GridSample",
        x,
        grid,
        mode=("linear", "nearest")[mode],
        padding_mode=("zeros", "border", "reflection")[padding],
        align_corners=int(aligns),
    )


def _normalize(
    op_type: str,
    g: Graph,
    x: Value,
    parameters: Sequence[Value | None],
    shape: Sequence[Size],
    **attributes: Any,
) -> Result:
    """The parameters begin with the scale and the shift, and may be wider than the input."""
    dtype = functools.reduce(torch.promote_types, [p.dtype for p in parameters if p], x.dtype)
    filled = [g.expand(p or int(i == 0), shape, dtype) for i, p in enumerate(parameters)]
    return g.cast(g.op(op_type, g.tensor(x, dtype), *filled, **attributes), dtype)


@translates("_native_batch_norm_legit_no_training")
def batch_norm(g: Graph, x: Value, *arguments: Any) -> Result:
    *parameters, _momentum, epsilon = arguments
    return _normalize("BatchNormalization", g, x, parameters, x.shape[1:2], epsilon=float(epsilon))


@translates("native_layer_norm")
def layer_norm(
    g: Graph, x: Value, shape: list[Size], scale: Value | None, shift: Value | None, epsilon: float
) -> Result:
    attributes = {"axis": -len(shape), "epsilon": float(epsilon)}
    return _normalize("LayerNormalization", g, x, [scale, shift], shape, **attributes)


@translates("native_group_norm")
def group_norm(g: Graph, x: Value, *arguments: Any) -> Result:
    scale, shift, _samples, channels, _pixels, groups, epsilon = arguments
    attributes = {"num_groups": groups, "epsilon": float(epsilon)}
    return _normalize("GroupNormalization", g, x, [scale, shift], [channels], **attributes)


@translates("_scaled_dot_product_flash_attention_for_cpu", "_scaled_dot_product_flash_attention")
def attention(
    g: Graph,
    query: Value,
    key: Value,
    value: Value,
    dropout: float = 0,
    is_causal: bool = False,
    returns_debug_mask: bool = False,
    *,
    attn_mask: Value | None = None,
    scale: float | None = None,
) -> Result:
    if dropout:
        raise UnsupportedError("it has dropout")
    if is_causal and query.shape[-2] != key.shape[-2] and g.source.meta["val"][0].is_cuda:
        raise UnsupportedError("CUDA's kernels do not all align its causal mask alike")
    if scale is not None and not float(scale) > 0:
        raise UnsupportedError("its scale is not positive")
    mask = attn_mask and g.tensor(attn_mask)
    attributes = {"is_causal": int(is_causal)} | ({"scale": float(scale)} if scale else {})
    return g.op("Attention", query, key, value, mask, **attributes)


@translates("_scaled_dot_product_efficient_attention", "_scaled_dot_product_cudnn_attention")
def attention_with_bias(
    g: Graph,
    query: Value,
    key: Value,
    value: Value,
    bias: Value | None,
    computes_log_sum: bool,
    *others: Any,
    scale: float | None = None,
) -> Result:
    return attention(g, query, key, value, *others, attn_mask=bias, scale=scale)
