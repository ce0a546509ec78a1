"""Each translation from ATen to ONNX agrees with PyTorch, or is declined.

Compiling takes far longer than running, so each case is a function that returns many results.
"""

import math

import pytest
import torch
import torch.nn.functional as F

from models.compiled import assert_agrees, compile_afresh, watching

NAN, INF = math.nan, math.inf


def floats(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(math.prod(shape)))


def integers(limit, *shape):
    return torch.randint(limit, shape, generator=torch.Generator().manual_seed(limit))


SPECIAL = torch.tensor([NAN, INF, -INF, 0, 0.5, -0.5, 1.5, 2.5, -2.5, 1e-10, 30, -1])


def unary(x):
    names = """abs acos acosh asin asinh atan atanh ceil cos cosh erf exp exp2 expm1 floor isinf
        isnan isneginf log log1p logical_not nan_to_num neg reciprocal relu round rsqrt sigmoid sign
        sin sinh sqrt tan tanh trunc"""
    results = {name: getattr(torch, name)(x) for name in names.split()}
    return results, x.clamp(min=0), x.clamp_max(1), x.clamp(2, 1), x.float().frac(), x**0.5, x**-0.5


def activations(x, slope):
    names = """celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid
        mish relu6 selu silu softplus softshrink"""
    results = {name: getattr(F, name)(x) for name in names.split()}
    return results, F.gelu(x, approximate="tanh"), F.softplus(x, 2, 3), F.prelu(x, slope)


def binary(a, b):
    names = """add div eq fmod ge gt le logical_and logical_or logical_xor lt maximum minimum mul ne
        remainder sub"""
    results = {name: getattr(torch, name)(a, b) for name in names.split()}
    scalars = a + 2, 1.5 - a, a * 0.25, a / 4, a > 0.5, a % -3, a**2, 2 ** b.abs()
    choices = torch.where(a > b, a, b), a.masked_fill(b < 0, 7), a.clamp(min=b)
    return results, scalars, choices, a.add(b, alpha=3), a.div(b, rounding_mode="trunc")


def whole_numbers(a, b):
    return (
        a**3,
        a // b,
        a // -2,
        a & b,
        a | 5,
        a ^ b,
        ~a,
        -a,
        a.abs(),
        a.relu(),
        a.clamp(-1, 2),
        a.sum(),
    )


def truth_values(a, b):
    logic = a + b, a * b, a & b, ~a, a > b, torch.where(a, b, a), a.tril()
    return logic, a.any(), a.all(0), a.sum(1), a.cumsum(1), a.max(1), a * 2.5


def unsigned(x):
    return x.relu(), -x, x - 200, x * x, x // 7, x.sign(), x / 2, F.max_pool2d(x[None], 2)


def half_precision(x):
    normal = F.layer_norm(x, [6], eps=2**-16)
    return x * 1000 / 1e5, x.softmax(-1), x @ x.mT, x.var(-1), x.mean(), normal


def rounded_scalars(x, scalar):
    return x % 0.1, x.fmod(3.3), x % scalar, x.abs() ** 3.1, 1.1**x


def creation(x):
    rows, columns = x.shape
    ranges = torch.arange(rows), torch.arange(rows, -3, -2), torch.arange(0.5, columns, 0.75)
    filled = torch.full((rows, 2), columns), torch.ones_like(x), x.new_zeros(rows // 2, 3)
    sizes = x * rows, x / columns, x + -(-rows // 4), x + (1 - rows) % 3
    return ranges, filled, sizes, torch.eye(3), torch.linspace(0, 1, 5), x + torch.tensor([2.0])


def views(x):
    viewed = [
        *(x.view(-1, 6), x.permute(2, 0, -2), x.mT, x[0].t(), x[:, None], x[:1].squeeze()),
        *(x[:, -3:], x[..., 1:100:2], x[-1], x[:, :1].expand(-1, 3, -1), x.mT.reshape(-1)),
        *(*x.split(4, 2), *x.split([1, 3], 1), *x.unbind(2)[:2]),
    ]
    return [view + 1 for view in viewed]


def copies(x):
    joined = torch.cat([x, x.long(), torch.empty(0)], -2), torch.stack([x, -x], 1)
    moved = x.repeat(2, 1, 2, 1), x.flip(0, -1), x.roll(2, 1), x.triu(1), x.tril(-1)
    padded = F.pad(x, (1, -2, 0, 3), value=2), F.pad(x, (2, 1), "reflect")
    return joined, moved, padded, F.pad(x, (1, 0, 2, 1), "replicate"), F.pixel_shuffle(x.mT.mT, 1)


def indices(x, i):
    plain = x[i], x[:, -i], x[i, :, i], x[:, i, i], x[i[:, None], i], x[:, i[:, None], i]
    picked = x.index_select(1, i), x.gather(2, i.view(1, 1, -1)), F.embedding(i, x[0])
    return plain, picked


def writes(x, i):
    a, b, c, d, e, f = (x.clone() for _ in range(6))
    a[:, 1:3] = 5
    a[..., -3::2] += x[..., :2]
    b[1] = x[0] * 2
    c[:, i, i] = x[:, 0, :1]
    d[i, :, i] = x[0, :, 0]
    e[x > 0] = 0
    f.index_put_([i // 2], x[:1], accumulate=True)
    spread = i.view(1, 1, -1)
    scattered = x.scatter(2, spread, 9), x.scatter_add(2, spread // 2, x)
    added = x.index_add(-2, i // 2, x[:, :3], alpha=2), x.index_add(0, i[0], x[:1])
    filled = x.index_fill(-1, i - 2, 3), x.index_fill(1, -i[0], x[0, 0, 0])
    return a, b, c, d, e, f, scattered, added, filled, x.index_copy(2, i, -x[..., :3])


def reductions(x):
    sums = x.sum(), x.sum((0, -1), keepdim=True), x.mean(1), x.prod(0), x.cumsum(1), x.norm(dim=1)
    extremes = x.amax(1), x.min(), x.max(1), x.min(-1, True), x.argmax(), x.argmin(keepdim=True)
    spreads = x.var(), x.std(1, correction=0), torch.var_mean(x, (0, 2), keepdim=True)
    others = x.softmax(1), x.log_softmax(0), x.logsumexp(-1), x.topk(2, 1), x.sort(descending=True)
    return sums, extremes, spreads, others, x[0, 0].argmax(0, True), x[0, 0, 0].sum(0)


def with_nan(x):
    return x.amax(), x.argmax(), x.min(0), x.maximum(-x), F.max_pool1d(x[None], 2), x.sort()


def products(x, w):
    linear = F.linear(x, w), F.linear(x, w, w[:, 0]), F.linear(x.transpose(0, 1), w, w[:, 1])
    scaled = torch.addmm(x[0, :, :5], x[1], w.t(), beta=2, alpha=0.5), w @ w[0], w[0] @ w[1]
    batched = x @ x.mT, x[:, None] @ x.mT, torch.baddbmm(x[..., :4], x, x.mT)
    return linear, scaled, batched, torch.einsum("bij,kj->kbi", x, w)


def convolutions(x, w):
    return (
        F.conv2d(x, w, w[:, 0, 0, 0], 2, (1, 2), 2),
        F.conv2d(x, w[:, :2], groups=2, padding="same"),
        F.conv2d(x[0], w),
        F.conv1d(x[:, :, 0], w[:, :, 0]),
        F.conv3d(x[:, None], w[:, None, :2], padding=1),
        F.conv_transpose2d(x, w, None, 2, 1, 1, 2),
    )


def pools(x):
    return (
        F.max_pool2d(x, 3, 2, 1),
        F.max_pool2d(x[0], 2, 2, 1, ceil_mode=True),
        F.max_pool3d(x, 2, dilation=(1, 2, 2)),
        F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(x, (2, 4), 3, 1, ceil_mode=True, count_include_pad=False),
        F.adaptive_avg_pool2d(x, 1),
        F.adaptive_avg_pool2d(x.contiguous(memory_format=torch.channels_last), 1) + 1,
    )


def resampling(x, grid):
    return (
        F.adaptive_avg_pool2d(x, (3, 4)),
        F.interpolate(x, scale_factor=2),
        F.interpolate(x, (5, 13), mode="bilinear"),
        F.interpolate(x, scale_factor=1.5, mode="bilinear", align_corners=True),
        F.grid_sample(x, grid, align_corners=False),
        F.grid_sample(x, grid, "bilinear", "reflection", align_corners=True),
        F.grid_sample(x, grid, "nearest", "border", align_corners=True),
        F.unfold(x, 2),
    )


def normalisations(x, w):
    return (
        F.batch_norm(x, w, w.abs(), -w, w * 2),
        F.batch_norm(x, w, w.abs()),
        F.batch_norm(x, None, None, training=True),
        F.instance_norm(x, weight=w),
        F.group_norm(x, 2, w, -w),
        F.layer_norm(x.transpose(1, 3), [4], w, -w),
        F.rms_norm(x.transpose(1, 3), [4], w),
        F.normalize(x),
    )


def attention(q, k, bias):
    attend = F.scaled_dot_product_attention
    nothing_for_one_query = (bias > -1) & (torch.arange(q.shape[2]) != 1)[:, None]
    return (
        attend(q, k, -k),
        attend(q, k, k, is_causal=True, scale=0.5),
        attend(q, k, k, bias),
        attend(q, k, k, nothing_for_one_query),
        attend(q, k[:, :2], k[:, 2:], enable_gqa=True),
        attend(q[0], k[0], k[0], nothing_for_one_query),
    )


BLOCK, IMAGES = floats(3, 4, 6), floats(2, 4, 9, 8)
DIVISORS = torch.tensor([3, -3, 2, -1, 5, 7])
CASES = {
    "unary": (unary, SPECIAL),
    "unary_integers": (unary, DIVISORS.int()),
    "activations": (activations, floats(3, 4) * 4, floats(4)),
    "binary": (binary, BLOCK * 3, floats(6)),
    "binary_integers": (binary, integers(19, 4, 6) - 9, DIVISORS.int()),
    "binary_mixed": (binary, integers(19, 4, 6) - 9, torch.tensor(1.5, dtype=torch.float64)),
    "whole_numbers": (whole_numbers, integers(19, 4, 6) - 9, DIVISORS),
    "bytes": (whole_numbers, (integers(19, 4, 6) - 9).char(), DIVISORS.char()),
    "unsigned": (unsigned, integers(256, 4, 6).byte()),
    "truth_values": (truth_values, floats(4, 6) > 0, floats(6) > 0),
    "float16": (half_precision, BLOCK.half()),
    "bfloat16": (half_precision, BLOCK.bfloat16()),
    "float64": (half_precision, BLOCK.double()),
    "rounded_scalars": (rounded_scalars, (BLOCK * 20).bfloat16(), torch.tensor(0.123)),
    "creation": (creation, floats(7, 5)),
    "views": (views, BLOCK),
    "copies": (copies, BLOCK),
    "indices": (indices, BLOCK, torch.tensor([2, 0, 1])),
    "writes": (writes, BLOCK, torch.tensor([2, 0, 1])),
    "reductions": (reductions, BLOCK),
    "with_nan": (with_nan, SPECIAL[1:].roll(3).index_fill(0, torch.tensor(5), NAN)),
    "products": (products, BLOCK, floats(5, 6)),
    "convolutions": (convolutions, IMAGES, floats(4, 4, 3, 3)),
    "pools": (pools, IMAGES),
    "resampling": (resampling, IMAGES, floats(2, 3, 5, 2)),
    "normalisations": (normalisations, IMAGES, floats(4)),
    "attention": (attention, floats(2, 4, 3, 8), floats(2, 4, 5, 8), floats(3, 5)),
}
WITH_SYMBOLS = "creation views copies indices writes reductions products pools attention"
TOLERANCES = {"float16": 2e-3, "bfloat16": 2e-2, "rounded_scalars": 1e-2, "float64": 1e-12}


@pytest.mark.parametrize(
    ("name", "dynamic"),
    [*((name, False) for name in CASES), *((name, True) for name in WITH_SYMBOLS.split())],
)
def test_the_translations_agree(name, dynamic):
    function, *inputs = CASES[name]
    with watching() as finished:
        results = compile_afresh(function, fullgraph=True, dynamic=dynamic)(*inputs)
    assert len(finished) == 1
    tolerance = TOLERANCES.get(name, 1e-5)
    torch.testing.assert_close(
        results, function(*inputs), rtol=tolerance, atol=tolerance, equal_nan=True
    )


@pytest.mark.parametrize(("activation", "norm_first"), [("relu", False), ("gelu", True)])
def test_pytorchs_fused_encoder_layer(activation, norm_first):
    torch.manual_seed(0)
    layer = torch.nn.TransformerEncoderLayer(
        8, 2, 12, activation=activation, norm_first=norm_first, batch_first=True
    )
    for parameter in layer.eval().parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    later, padding = torch.ones(5, 5).triu(1).bool(), torch.arange(5) > torch.tensor([[4], [2]])

    def function(x):
        return layer(x), layer(x, later), layer(x, None, padding), layer(x, later, padding)

    assert_agrees(compile_afresh(function, dynamic=norm_first), function, floats(2, 5, 8))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: F.avg_pool2d(x, 2, divisor_override=3), "divisor of its own"),
        (lambda x: F.max_pool2d(x, 2, return_indices=True)[1], "further results"),
        (lambda x: x.as_strided((3, 3), (1, 2), 5), "layout of memory"),
        (lambda x: x.view(torch.int32), "another type"),
        (lambda x: x.round(decimals=1), "unusual arguments"),
        (lambda x: x // 0.1, "divides floats"),
        (lambda x: x.half().div(0.1, rounding_mode="trunc"), "divides floats"),
        (lambda x: F.leaky_relu(x.double()), "round a parameter"),
        (lambda x: F.layer_norm(x.double(), [9]), "round a parameter"),
        (lambda x: F.max_pool2d(x.long(), 2), "pools wide integers"),
        (
            lambda x: F.grid_sample(x, x[..., :2], "nearest", "reflection", True),
            "after it reflects",
        ),
        (lambda x: torch.fft.rfft(x).abs(), "no translation"),
    ],
)
def test_what_has_no_exact_translation_is_declined(function, reason):
    def surrounded(x):
        return function(x.mT * 2) + 1

    with watching() as finished, pytest.warns(UserWarning, match=reason):
        result = compile_afresh(surrounded, fullgraph=True)(IMAGES)
    assert len(finished) == 2
    torch.testing.assert_close(result, surrounded(IMAGES))


@pytest.mark.parametrize("write", [torch.index_add, torch.index_copy])
def test_a_negative_index_is_refused_where_pytorch_refuses_it(write):
    def function(x, i):
        return write(x, 0, i, x[:1])

    compiled = compile_afresh(function)
    assert_agrees(compiled, function, BLOCK, torch.tensor([2]))
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        compiled(BLOCK, torch.tensor([-1]))
