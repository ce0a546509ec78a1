"""The operators that are expressed by other ATen operators before they are translated."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch.nn import functional

_BY_PYTORCH = """
    _fused_rms_norm _native_batch_norm_legit _native_batch_norm_legit_functional _safe_softmax
    _weight_norm_interface addcdiv addcmul addmv baddbmm celu channel_shuffle dot eye frac glu
    hardshrink im2col isneginf isposinf lerp linalg_vector_norm linspace log_sigmoid_forward logit
    logsumexp mv nan_to_num pixel_shuffle pixel_unshuffle roll rsub select_scatter softshrink stack
    std std_mean threshold xlogy
"""
_MASK_OF_KEYS = 1  # the mask_type of a mask whose shape is [batch, keys]


def _encoder_layer(
    x: Tensor,
    width: int,
    heads: int,
    qkv_weight: Tensor,
    qkv_bias: Tensor,
    output_weight: Tensor,
    output_bias: Tensor,
    uses_gelu: bool,
    normalizes_first: bool,
    epsilon: float,
    first_scale: Tensor,
    first_shift: Tensor,
    second_scale: Tensor,
    second_shift: Tensor,
    up_weight: Tensor,
    up_bias: Tensor,
    down_weight: Tensor,
    down_bias: Tensor,
    mask: Tensor | None = None,
    mask_type: int | None = None,
) -> Tensor:
    """In inference, nn.TransformerEncoderLayer is this one operator."""

    def attend(x: Tensor) -> Tensor:
        query, key, value = (
            part.unflatten(-1, (heads, -1)).transpose(1, 2)
            for part in functional.linear(x, qkv_weight, qkv_bias).split(width, -1)
        )
        scores = query @ key.mT * (width // heads) ** -0.5
        if mask is not None:
            hidden = mask[:, None, None] if mask_type == _MASK_OF_KEYS else mask
            scores = scores.masked_fill(hidden.bool(), -torch.inf)
        joined = (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)
        return functional.linear(joined, output_weight, output_bias)

    def feed_forward(x: Tensor) -> Tensor:
        activation = functional.gelu if uses_gelu else functional.relu
        wide = activation(functional.linear(x, up_weight, up_bias))
        return functional.linear(wide, down_weight, down_bias)

    for block, *parameters in [
        (attend, first_scale, first_shift),
        (feed_forward, second_scale, second_shift),
    ]:
        if normalizes_first:
            x = block(functional.layer_norm(x, [width], *parameters, epsilon)) + x
        else:
            x = functional.layer_norm(block(x) + x, [width], *parameters, epsilon)
    return x


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    aten = torch.ops.aten
    table = get_decompositions([getattr(aten, name) for name in _BY_PYTORCH.split()])
    return {**table, aten._transformer_encoder_layer_fwd.default: _encoder_layer}
