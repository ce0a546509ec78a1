"""Small models that between them reach most kinds of step. N and L may be any size from 1."""

import numpy as np
import onnx

from .models import parse_model, random_array


def _weights(**shapes):
    return {
        name: random_array(shape, seed=seed) / np.float32(4)
        for seed, (name, shape) in enumerate(shapes.items())
    }


def _integers(**lists):
    return {name: np.array(items, np.int64) for name, items in lists.items()}


def convolutions():
    text = """g (float[N, 16, 6, L] x) => (float[N, 16] y, float[N, 2, H, W] z) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w)
        b = BatchNormalization(a, c, c, c, variance)
        r = Relu(b)
        d = Conv<pads = [1, 1, 1, 1], group = 16>(r, each)
        s = Add(d, r)
        p = GlobalAveragePool(s)
        y = Flatten(p)
        up = Resize<mode = "linear">(r, , scales)
        z = ConvTranspose(up, back)
    }"""
    weights = _weights(w=(16, 16, 3, 3), c=16, each=(16, 1, 3, 3), back=(16, 2, 2, 2))
    return parse_model(
        text, weights | {"variance": np.ones(16, np.float32), "scales": np.float32([1, 1, 1, 2])}
    )


def attention():
    text = """g (int64[N, L] words, float[N, 2, 1, 32] past)
        => (float[N, L, 64] y, float[N, 2, T, 32] keys) {
        e = Gather(table, words)
        x = LayerNormalization(e, gain)
        p = MatMul(x, w)
        sizes = Shape<end = 2>(p)
        target = Concat<axis = 0>(sizes, heads)
        split = Reshape(p, target)
        q = Transpose<perm = [0, 2, 1, 3]>(split)
        keys = Concat<axis = 2>(past, q)
        k = Transpose<perm = [0, 1, 3, 2]>(keys)
        scores = MatMul(q, k)
        shares = Softmax(scores)
        mixed = MatMul(shares, keys)
        joined = Transpose<perm = [0, 2, 1, 3]>(mixed)
        y = Reshape(joined, flat)
    }"""
    return parse_model(
        text,
        _weights(table=(3, 64), gain=64, w=(64, 64)) | _integers(heads=[2, 32], flat=[0, 0, 64]),
    )


def decoder():
    """Only the past's length varies, so with `grow_caches` a plan is bound again in part."""
    text = """g (float[1, 2, 1, 8] x, float[1, 2, L, 8] past)
        => (float[1, 2, 1, 8] y, float[1, 2, T, 8] keys) {
        p = MatMul(x, w)
        s = Softmax(p)
        q = MatMul(s, w)
        keys = Concat<axis = 2>(past, q)
        a = Attention(q, keys, keys)
        y = Gelu(a)
    }"""
    return parse_model(text, _weights(w=(8, 8)), opset=23)


def quantised():
    text = """g (float[N, 4, 3, L] x, float16[N, 128] h)
        => (float[N, 8, 3, L] y, float16[N, 128] z) {
        q = QuantizeLinear(x, scale, zero)
        d = DequantizeLinear(q, scale, zero)
        w = DequantizeLinear(codes, scale)
        y = Conv(d, w)
        p = MatMul(h, halves)
        z = Tanh(p)
    }"""
    return parse_model(
        text,
        {
            "scale": np.float32(0.05),
            "zero": np.uint8(3),
            "codes": random_array((8, 4, 1, 1), np.int8),
            "halves": random_array((128, 128), np.float16) / np.float16(16),
        },
    )


def control_flow():
    text = """g (float[N, L] x, bool flag) => (float[N, L] y, float[T, N, L] all, int64[2, K] at) {
        y, all = Loop(trips, , x) <body = b (int64 i, bool on, float[N, L] v)
            => (bool still, float[N, L] next, float[N, L] kept) {
            still = Identity(on)
            next = If(flag) <then_branch = t () => (float[N, L] a) { a = Mul(v, x) },
                             else_branch = e () => (float[N, L] s) { s = Neg(v) }>
            kept = Sigmoid(next)
        }>
        at = NonZero(y)
    }"""
    return parse_model(text, _integers(trips=3))


def sequences_and_strings():
    text = """g (string[N, L] digits) => (string[N, L] joined, seq(float[A]) rows, string[K] kinds,
                                          seq(map(int64, float)) maps) {
        numbers = Cast<to = 1>(digits)
        again = Cast<to = 8>(numbers)
        joined = StringConcat(digits, again)
        parts = SplitToSequence<keepdims = 0>(numbers)
        first = SequenceAt(parts, start)
        rows = SequenceInsert(parts, first)
        kinds = Unique(again)
        best = ReduceMax(numbers, last)
        maps = ai.onnx.ml.ZipMap<classlabels_int64s = [7]>(best)
    }"""
    return parse_model(text, _integers(start=0, last=[1]))


def functions_and_defaults():
    text = """<ir_version: 10, opset_import: ["": 21, "own": 1]>
    g (float[L, N, 4] x, float[4] shift) => (float[L, 1, N, 3] y) {
        a = own.twice<slope = 0.2>(x, shift)
        y = LSTM<hidden_size = 3>(a, w, r)
    }
    <domain: "own", opset_import: ["": 21, "own": 1]>
    twice <slope> (v, s) => (out) {
        half = own.once<slope: float = @slope>(v, s)
        out = own.once<slope: float = @slope>(half, s)
    }
    <domain: "own", opset_import: ["": 21]>
    once <slope> (v, s) => (out) {
        moved = Sub(v, s)
        out = LeakyRelu<alpha: float = @slope>(moved)
    }"""
    return parse_model(text, _weights(shift=4, w=(1, 12, 4), r=(1, 12, 3)))


def external_data():
    text = """g (float[N, 4, 4, L] x) => (float[N, 32] y) {
        a = Conv<pads = [1, 1, 1, 1]>(x, w)
        p = GlobalMaxPool(a)
        f = Flatten(p)
        t = Transpose(m)
        y = Gemm(f, t, bias)
    }"""
    return parse_model(text, _weights(w=(128, 4, 3, 3), m=(32, 128), bias=32))


_RECIPES = (
    convolutions,
    attention,
    decoder,
    quantised,
    control_flow,
    sequences_and_strings,
    functions_and_defaults,
    external_data,
)
SMALL_MODELS = {recipe.__name__: recipe for recipe in _RECIPES}


def save_small_model(name, folder):
    path = folder / f"{name}.onnx"
    onnx.save(
        SMALL_MODELS[name](),
        path,
        save_as_external_data=name == "external_data",
        location=f"{name}.data",
    )
    return path


# One layer of attention with a cache. The names of its ids, mask and cache do not tell their roles.
TINY_DECODER = """
g (int64[n, new] a, int64[n, total] b, int64[n, new] position_ids, float[n, past, width] d)
  => (float[n, new, 8] y, float[n, total, 8] present) {
    words = Gather(vocabulary, a) places = Gather(table, position_ids) x = Add(words, places)
    present = Concat<axis = 1>(d, x) keys = Transpose<perm = [0, 2, 1]>(present)
    scores = MatMul(x, keys) open = Cast<to = 9>(b) rows = Unsqueeze(open, second)
    masked = Where(rows, scores, low) weights = Softmax(masked) y = MatMul(weights, present)
}"""
TINY_DECODER_WEIGHTS = {
    "vocabulary": random_array((50, 8)),
    "table": random_array((40, 8)),
    "second": np.int64([1]),
    "low": np.float32(-1e9),
}
