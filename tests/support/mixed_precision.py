"""Models for mixed precision on a GPU. `make gpu-check` runs them too, so this needs no pytest."""

import numpy as np
import onnx
from ml_dtypes import bfloat16
from onnx import helper, numpy_helper

from .gpu import assert_agrees
from .models import parse_model, random_array
from .runtimes import make_session, run_sard

NARROW_TYPES = {"fp16": np.float16, "bf16": bfloat16}
TOLERANCES = {"fp16": 4e-3, "bf16": 3e-2}

PADDED = "pads = [1, 1, 1, 1]"
HEADS = """
    q0 = MatMul(x, wq)  q1 = Add(q0, bq)  q2 = Reshape(q1, split)
    k0 = MatMul(x, wk)  k2 = Reshape(k0, split)
    v0 = MatMul(x, wv)  v1 = Add(bv, v0)  v2 = Reshape(v1, split)
    q = Transpose<perm = [0, 2, 1, 3]>(q2)  k = Transpose<perm = [0, 2, 3, 1]>(k2)
    v = Transpose<perm = [0, 2, 1, 3]>(v2)
    s = MatMul(q, k)  p = Softmax(s)  o = MatMul(p, v)
    t = Transpose<perm = [0, 2, 1, 3]>(o)  u = Reshape(t, join)  y = MatMul(u, wo)"""

# The graph, the shape of its input `x`, and its constants, of which a shape means random weights.
CASES = {
    "mlp": (
        "a = Gemm(x, w, b)  c = Relu(a)  d = MatMul(c, v)  y = Tanh(d)",
        (5, 24),
        {"w": (24, 40), "b": (40,), "v": (40, 9)},
    ),
    "convolutions": (
        f"""a = Conv<{PADDED}>(x, w, b)  c = Relu(a)  d = MaxPool<kernel_shape = [2, 2]>(c)
            e = Conv<{PADDED}, group = 16>(d, each)  f = Conv(e, point)  g = Add(f, d)  h = Relu(g)
            i = GlobalAveragePool(h)  j = Flatten(i)  y = Gemm<transB = 1>(j, v)""",
        (2, 3, 7, 6),
        {
            "w": (16, 3, 3, 3),
            "b": (16,),
            "each": (16, 1, 3, 3),
            "point": (16, 16, 1, 1),
            "v": (10, 16),
        },
    ),
    "decoder": (
        """a = Conv(x, w)  c = Resize(a, , twice)  d = ConvTranspose<strides = [2, 2]>(a, up)
           e = Concat<axis = 1>(c, d)  f = Pad(e, pads, zero)  g = Relu(f)  y = Conv(g, v)""",
        (1, 16, 4, 5),
        {
            "w": (8, 16, 1, 1),
            "up": (8, 8, 2, 2),
            "v": (4, 16, 3, 3),
            "twice": np.float32([1, 1, 2, 2]),
            "pads": np.int64([0, 0, 1, 1] * 2),
            "zero": np.float32(0),
        },
    ),
    "attention": (
        HEADS,
        (2, 9, 32),
        dict.fromkeys(("wq", "wk", "wv", "wo"), (32, 32))
        | {
            "bq": (32,),
            "bv": (32,),
            "split": np.int64([0, 0, 2, 16]),
            "join": np.int64([0, 0, 32]),
        },
    ),
    "normalised": (
        """a = Add(x, b)  c = Add(a, x)  d = LayerNormalization(c, scale, b)  e = MatMul(d, w)
           y = Add(e, c)""",
        (3, 37),
        {"b": (37,), "scale": (37,), "w": (37, 37)},
    ),
}


def with_narrow_weights(model, precision):
    """Puts each matrix behind a Cast, as `sard build` does."""
    for weight in model.graph.initializer:
        if weight.data_type == onnx.TensorProto.FLOAT and len(weight.dims) > 1:
            name, narrow = (
                weight.name,
                numpy_helper.to_array(weight).astype(NARROW_TYPES[precision]),
            )
            weight.CopyFrom(numpy_helper.from_array(narrow, f"{name}_narrow"))
            model.graph.node.insert(0, helper.make_node("Cast", [weight.name], [name], to=1))
    return model


def make_case(case, precision="fp16", outputs="float[] y", **factors):
    """Returns the model and its feeds. `factors` multiply the input or the constants they name."""
    text, shape, given = case
    values = {"x": random_array(shape)}
    for seed, (name, value) in enumerate(given.items(), 1):
        if isinstance(value, tuple):
            depth = np.prod(value[1:]) if len(value) > 2 else value[0] if len(value) == 2 else 1
            value = random_array(value, seed=seed) / np.float32(depth**0.5)
        values[name] = value
    values |= {name: values[name] * np.float32(factor) for name, factor in factors.items()}
    feeds = {"x": values.pop("x")}
    model = parse_model(f"m (float{list(shape)} x) => ({outputs}) {{ {text} }}", values)
    return with_narrow_weights(model, precision) if precision else model, feeds


# For each of these, a value passes 65,504 on the way, but the answer is ordinary.
OVERFLOWS = {
    "input": ("mlp", {"x": 1e6, "v": 1e-3, "w": 1e-3}),
    "hidden by Tanh": ("mlp", {"x": 300, "w": 1000, "v": 1e-5}),
    "image": ("convolutions", {"x": 1e5}),
    "convolution": ("convolutions", {"x": 1000, "w": 1000}),
    "depthwise": ("convolutions", {"x": 1000, "each": 1000}),
    "residual": ("convolutions", {"x": 1000, "point": 1000}),
    "transposed convolution": ("decoder", {"x": 1000, "up": 1000}),
    "transposed image": ("decoder", {"x": 1e5}),
    "keys": ("attention", {"x": 30, "wk": 1e4, "wq": 1e-7, "bq": 0}),
    "values": ("attention", {"wv": 5e4}),
    "normalisation": ("normalised", {"scale": 1e5}),
}


def make_overflow(name):
    case, factors = OVERFLOWS[name]
    return make_case(CASES[case], **factors)


def check_mixed(name, precision, provider, **options):
    """Runs the case three times, so that the last is a CUDA graph. Returns its model and feeds."""
    model, feeds = make_case(CASES[name], precision)
    session = make_session(model, provider=provider, **options)
    expected = run_sard(model, feeds, "none")
    for _ in range(3):
        assert_agrees(session.run(None, feeds), expected, TOLERANCES[precision])
    return model, feeds


def check_overflow(name, provider, **options):
    """The answer is as exact as float32's, which no run in float16 could give."""
    model, feeds = make_overflow(name)
    session = make_session(model, provider=provider, **options)
    expected = run_sard(model, feeds, "none")
    for _ in range(3):
        assert_agrees(session.run(None, feeds), expected)
    return model, feeds
