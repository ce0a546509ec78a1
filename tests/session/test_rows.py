"""The proof that rows are independent: a case for each rule, and near misses that mix rows."""

import re
from pathlib import Path

import numpy as np
import pytest

import sard
from support import LEVELS, make_session, parse_model, random_array
from support.engines import preparing_again, read_sections, write_engine
from support.gpu import PROVIDER
from support.rows import ROWS, assert_fixed_rows_independent, assert_rows_independent, verdict

# A case takes those of these inputs that it names. L is 6, as the number of joined rows is.
INPUTS = {
    "v": ("float", []),
    "x": ("float", [6]),
    "z": ("float", [6]),
    "tokens": ("float", ["L", 4]),
    "image": ("float", [4, "H", "W"]),
    "grid": ("float", [3, 3, 2]),
    "heads": ("float", [2, "L", 4]),
    "ids": ("int64", ["L"]),
    "mask": ("int64", ["L"]),
}
# B is the batch size as a list, and `batch` is the same as a scalar.
BATCH = "B = Shape<end=1>({0})  batch = Squeeze(B) "
NUMBERS = "numbers = Range(i(0), batch, i(1))  column = Unsqueeze(numbers, i([1])) "
LENGTH = "L = Shape<start=1, end=2>(mask)  length = Squeeze(L) "
PLACES = NUMBERS + LENGTH + "places = Range(i(0), length, i(1)) "
PAIRS = PLACES + (
    "shape = Shape(mask)  a = Expand(column, shape)  b = Expand(places, shape) "
    "own = Unsqueeze(a, i([2]))  place = Unsqueeze(b, i([2])) "
)
FLAT = PLACES + "flat = Reshape(mask, i([-1])) "
FLAT_X = NUMBERS + "flat = Reshape(x, i([-1]))  a = Mul(column, i(6)) "
LSTM = "hidden_size=2>(steps, w(1, 8, 4), w(1, 8, 2)"

PROVED = [
    "y = Add(x, z)",
    "y = Mul(x, w(1, 6))",
    "y = Clip(x, f(0), f(1))",
    "y = Softmax(x)",
    "y = CumSum(x, i(1))",
    "y, k = TopK(x, i([2]))",
    "t = Transpose(x)  y = ArgMax<axis=0, keepdims=0>(t)",
    "t = Transpose<perm=[1, 0, 2]>(tokens)  y = ReduceSum<keepdims=0>(t, i([0]))",
    "y = LayerNormalization(tokens, w(4))",
    "y = Trilu(tokens)",
    "y = Gemm(x, w(6, 2), w(2))",
    "t = Transpose(x)  y = Gemm<transA=1>(t, w(6, 6), z)",
    "y = MatMul(x, w(6))",
    "t = Transpose(x)  p = MatMul(w(2, 6), t)  y = Transpose(p)",
    "t = Transpose<perm=[0, 2, 1]>(tokens)  y = MatMul(tokens, t)",
    'y = Einsum<equation="bld,bmd->blm">(tokens, tokens)',
    "c = Conv(image, w(2, 4, 1, 1))  y, k = MaxPool<kernel_shape=[2, 2]>(c)",
    "y = BatchNormalization(image, w(4), w(4), w(4), f([1, 1, 1, 1]))",
    "y = GridSample(image, grid)",
    'y = Resize<mode="linear">(image, , f([1, 1, 2, 2]))',
    "sizes = Concat<axis=0>(B, i([4, 3, 3]))  y = Resize(image, , , sizes)",
    "y = Resize<axes=[2, 3]>(image, , , i([3, 3]))",
    "q = QuantizeLinear(x, f(0.1))  y = DequantizeLinear(q, f(0.1))",
    "y = QuantizeLinear(x, f([1, 2, 3, 4, 5, 6]), u([0, 0, 0, 0, 0, 0]))",
    "q = Cast<to=2>(ids)  y = MatMulInteger(q, u([[1], [2], [3], [4], [5], [6]]), u(1), u([2]))",
    "q = Cast<to=2>(ids)  y = QLinearMatMul(q, f(1), u(0), u([[1]] * 6), f(1), u(0), f(1), u(0))",
    "q, s, k = DynamicQuantizeLinear(w(6))  y = Mul(x, s)",
    "y = Attention<is_causal=1>(heads, heads, heads)",
    "m = Unsqueeze(x, i([1, 2]))  y = Attention(heads, heads, heads, m)",
    "y = RotaryEmbedding(heads, w(6, 2), w(6, 2), ids)",
    f"steps = Transpose<perm=[1, 0, 2]>(tokens)  a = LSTM<{LSTM})  "
    "y = Transpose<perm=[2, 0, 1, 3]>(a)",
    f"steps = Transpose<perm=[1, 0, 2]>(tokens)  s = Concat<axis=0>(i([1]), B, i([2]))  "
    f"h = ConstantOfShape(s)  a, b = LSTM<{LSTM}, , , h, h)  y = Squeeze(b, i([0]))",
    "a = Reshape(tokens, i([-1, 4]))  s = Shape(tokens)  y = Reshape(a, s)",
    "a = Reshape(x, i([0, 2, -1]))  y = Flatten(a)",
    "t = Transpose(x)  a = Reshape(t, i([-1]))  b = Reshape(a, i([6, -1]))  y = Transpose(b)",
    "n = Mul(B, i([2]))  s = Concat<axis=0>(n, i([3]))  a = Reshape(x, s)  b = Softmax(a)  "
    "y = Reshape(b, i([-1, 6]))",
    "n = Size(x)  m = Div(n, B)  s = Concat<axis=0>(i([-1]), m)  y = Reshape(x, s)",
    "n = Cast<to=6>(B)  m = Concat<axis=0>(n, n)  k = Slice(m, i([1]), i([2]))  "
    "s = Cast<to=7>(k)  y = Expand(f(2), s)  unused = Neg(x)",
    "s = Concat<axis=0>(B, i([-1, 4]))  e = Equal(s, i(-1))  t = Where(e, i(1), s)  "
    "c = Expand(w(1, 1, 4), t)  y = Concat<axis=1>(c, tokens)",
    "s = Concat<axis=0>(B, i([1]))  t = Tile(w(1, 6), s)  y = Add(x, t)",
    "ends = ReduceMax<keepdims=0>(ids, i([1]))  m = Cast<to=6>(ends)  "
    "y = com.microsoft.MultiHeadAttention<num_heads=2>(tokens, tokens, tokens, , m)",
    "y = Slice(x, i([0]), B)",
    "y = Slice(x, i([0, 1]), i([2**62, 3]))",
    "y = Pad(x, i([0, 1, 0, 2]))",
    "y = Gather(w(6, 2), ids)",
    "y = Gather<axis=1>(x, i(0))",
    "y = GatherElements<axis=1>(x, ids)",
    "y = ScatterElements<axis=1>(x, ids, z)",
    "k = Unsqueeze(ids, i([2]))  y = GatherND<batch_dims=1>(x, k)",
    "y = OneHot(ids, i(6), f([0, 1]))",
    PAIRS + "k = Concat<axis=2>(own, place)  y = GatherND(mask, k)",
    FLAT + "a = Mul(column, L)  k = Add(places, a)  y = Gather(flat, k)",
    FLAT_X + "k = Add(a, i([4, 0] * 40))  m = Add(k, i(1))  y = Gather(flat, m)",
    "k = ArgMax<axis=1>(x)  a = ai.onnx.ml.ArrayFeatureExtractor(w(6), k)  y = Reshape(a, i([-1]))",
    "y = ai.onnx.ml.LinearRegressor<coefficients=[1., 2., 3., 4., 5., 6.]>(x)",
]

# Each with the words that the reason must have.
MIXING = [
    ("Softmax", "y = Softmax<axis=0>(x)"),
    ("CumSum", "y = CumSum(x, i(0))"),
    ("ReduceMax", "m = ReduceMax(x)  y = Div(x, m)"),
    ("TopK", "y, k = TopK<axis=0>(x, B)"),
    ("LayerNormalization", "y = LayerNormalization<axis=0>(x, w(6))"),
    ("Trilu", "y = Trilu(x)"),
    ("Add", "y = Add(x, v)"),
    ("Add", "t = Transpose(x)  y = Add(x, t)"),
    ("Mul", "y = Mul(x, w(6, 1))"),
    ("MatMul", "t = Transpose(x)  g = MatMul(t, x)  y = MatMul(x, g)"),
    ("MatMul", "t = Transpose(x)  y = MatMul(x, t)"),
    ("MatMul", "y = MatMul(w(6, 6), x)"),
    ("Gemm", "y = Gemm<transB=1>(x, z)"),
    ("Gemm", "y = Gemm(x, w(6, 6), v)"),
    ("MaxPool", "p, y = MaxPool<kernel_shape=[2, 2]>(image)"),
    ("Conv", "t = Transpose<perm=[1, 0, 2, 3]>(image)  y = Conv(t, t)"),
    (
        "BatchNormalization",
        "y, m, s = BatchNormalization<training_mode=1>(image, w(4), w(4), w(4), w(4))",
    ),
    ("Resize", 'a = Resize<mode="linear">(x, , f([2, 1]))  y = Reshape(a, i([-1, 12]))'),
    ("Resize", "y = Resize(x, , , i([6, 6]))"),
    ("QuantizeLinear", "y = QuantizeLinear<axis=0>(x, f([1, 2, 3, 4, 5, 6]))"),
    ("DynamicQuantizeLinear", "q, s, k = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, s, k)"),
    ("RandomNormalLike", "r = RandomNormalLike(w(6))  y = Add(x, r)"),
    ("Attention", "y = Attention(heads, heads, heads, x)"),
    ("LSTM", f"steps = Neg(tokens)  y = LSTM<{LSTM})"),
    ("Cast", "n = Cast<to=1>(B)  y = Div(x, n)"),
    ("Add", "y = Add(ids, B)"),
    ("Equal", "e = Equal(B, i(1))  y = Where(e, x, z)"),
    ("Equal", "n = Mul(B, i(2))  m = Add(B, i(1))  e = Equal(n, m)  y = Where(e, x, z)"),
    ("Expand", "n = Add(B, i(1))  y = Expand(f(1), n)  unused = Neg(x)"),
    ("Range", NUMBERS + "y = Add(ids, column)"),
    ("Reshape", "a = Reshape(x, i([6, -1]))  y = Transpose(a)"),
    ("Reshape", "a = Reshape(x, i([-1, 4]))  b = Softmax(a)  y = Reshape(b, i([-1, 6]))"),
    ("Reshape", "t = Transpose(x)  y = Reshape(t, i([-1, 6]))  unused = Neg(x)"),
    ("Add", "t = Transpose(x)  a = Reshape(t, i([-1]))  b = Reshape(x, i([-1]))  y = Add(a, b)"),
    ("Mul", "n = Mul(B, i([-1]))  s = Concat<axis=0>(n, i([6]))  y = Reshape(x, s)"),
    ("Squeeze", "a = Unsqueeze(x, i([1]))  y = Squeeze(a)"),
    ("Concat", "a = Concat<axis=0>(x, z)  y = Reshape(a, i([-1, 12]))"),
    ("Reshape", "a = Tile(x, i([2, 1]))  y = Reshape(a, i([-1, 12]))"),
    ("Slice", "y = Slice(x, i([-1]), i([-(2**62)]), i([0]), i([-1]))"),
    ("Slice", "y = Slice(x, i([0]), i([4]))"),
    ("Slice", "y = Slice(x, i([0]), B, i([1]))"),
    ("Slice", "p = Slice(w(6, 6), i([0]), B)  y = Add(x, p)"),
    ("Pad", "y = Pad(x, i([1, 0, -1, 0]))"),
    ("ConstantOfShape", "s = Concat<axis=0>(B, B)  y = ConstantOfShape(s)  unused = Neg(x)"),
    ("Gather", "first = Gather(x, i(0))  y = Sub(x, first)"),
    ("Gather", "y = Gather(v, ids)"),
    ("GatherElements", "y = GatherElements(x, ids)"),
    ("Range", PAIRS + "k = Concat<axis=2>(place, own)  y = GatherND(mask, k)"),
    ("Range", PAIRS + "k = Concat<axis=2>(own, own)  y = GatherND(mask, k)"),
    ("Range", FLAT + "k = Add(places, column)  y = Gather(flat, k)"),
    ("Range", FLAT + "a = Mul(column, L)  k = Add(a, i(-1))  y = Gather(flat, k)"),
    ("Range", FLAT_X + "k = Add(a, i([4, 0] * 40))  m = Add(k, i(2))  y = Gather(flat, m)"),
    (
        "If",
        "c = Cast<to=9>(i(1))  y = If(c) <then_branch = t () => (a) { a = Softmax<axis=0>(x) }, "
        "else_branch = e () => (b) { b = Neg(x) }>",
    ),
    ("output 'y'", "y = Transpose(x)"),
    ("output 'y'", "y = Reshape(x, i([-1, 3]))"),
    ("output 'y'", "y = Shape(x)"),
]

# An exporter writes a fixed batch size as a constant.
FIXED = [
    "a = Reshape(x, i([12, 3]))  b = Softmax(a)  y = Reshape(b, i([6, 6]))",
    "c = Expand(w(1, 1, 4), i([6, 1, 4]))  y = Concat<axis=1>(c, tokens)",
    "y = Resize(image, , , i([6, 4, 3, 3]))",
]
FIXED_MIXING = [
    "a = Reshape(x, i([3, 12]))  b = Softmax(a)  y = Reshape(b, i([6, 6]))",
    "y = Mul(x, w(6, 1))",
    "y = Transpose(x)",
]


def build(text, batch="N"):
    """A model and a feed. In the text, i(), u() and f() are int64, uint8 and float32 constants, and
    w() is a random one of that shape."""
    makers = {"i": np.int64, "u": np.uint8, "f": np.float32, "w": lambda *s: random_array(s)}
    constants = {}

    def constant(call):
        name = f"c{len(constants)}"
        constants[name] = eval(call[0], makers)
        return name

    text = re.sub(r"\b[iufw]\((?:[^()]|\([^()]*\))*\)", constant, text)
    used = {name: kind for name, kind in INPUTS.items() if re.search(rf"\b{name}\b", text)}
    ports, feed = [], {}
    for seed, (name, (kind, sizes)) in enumerate(used.items()):
        ports.append(f"{kind}[{', '.join(map(str, [batch, *sizes]))}] {name}")
        shape = [ROWS, *(6 if isinstance(size, str) else size for size in sizes)]
        feed[name] = (
            random_array(shape, seed=seed)
            if kind == "float"
            else random_array(shape, np.int64, seed) % 6
        )
    body = BATCH.format(next(iter(used))) + text
    return parse_model(f"g ({', '.join(ports)}) => (y) {{ {body} }}", constants, 23), feed


@pytest.mark.parametrize("text", PROVED)
def test_independent_rows_are_proved(text):
    model, feed = build(text)
    session = make_session(model)
    assert verdict(session) == (True, "")
    assert_rows_independent(session, feed)


@pytest.mark.parametrize(("culprit", "text"), MIXING)
def test_a_near_miss_is_not_proved(culprit, text):
    model, feed = build(text)
    session = make_session(model)
    is_proved, reason = verdict(session)
    assert not is_proved
    assert re.search(rf"\b{culprit} ", reason)
    with pytest.raises((AssertionError, ValueError, sard._errors.InvalidArgument)):
        assert_rows_independent(session, feed)


@pytest.mark.parametrize("text", FIXED)
def test_a_fixed_batch_is_proved(text):
    model, feed = build(text, ROWS)
    session = make_session(model)
    assert verdict(session) == (True, "")
    assert_fixed_rows_independent(session, feed)


@pytest.mark.parametrize("text", FIXED_MIXING)
def test_a_near_miss_with_a_fixed_batch_is_not_proved(text):
    model, feed = build(text, ROWS)
    session = make_session(model)
    assert not verdict(session)[0]
    with pytest.raises(AssertionError):
        assert_fixed_rows_independent(session, feed)


@pytest.mark.parametrize("ports", ["float[N] x, float s", "float[N] x, float[1] s", "float[] x"])
def test_every_input_must_have_the_batch_as_its_first_axis(ports):
    session = make_session(parse_model(f"g ({ports}) => (y) {{ y = Neg(x) }}"))
    assert f"input '{ports[-1]}'" in verdict(session)[1]


@pytest.mark.parametrize("text", [PROVED[0], "y = Softmax<axis=0>(x)"])
def test_the_verdict_is_the_same_everywhere(tmp_path, text):
    (tmp_path / "model.onnx").write_bytes(build(text)[0].SerializeToString())
    sard.build(tmp_path / "model.onnx", tmp_path / "model.sard", provider="cpu")
    expected = verdict(make_session(tmp_path / "model.onnx"))
    with preparing_again() as messages:
        assert verdict(make_session(tmp_path / "model.sard")) == expected
    assert messages == []
    for name in ("model.onnx", "model.sard"):
        for level in LEVELS:
            for provider in ("cpu", PROVIDER):
                assert verdict(make_session(tmp_path / name, level, provider=provider)) == expected

    sections = read_sections((tmp_path / "model.sard").read_bytes())
    for damaged in (b"", b"7"):
        engine = write_engine([(k, damaged if k == "ROWS" else data) for k, data in sections])
        assert verdict(make_session(engine)) == expected


def test_an_engine_of_the_first_release_gets_its_models_verdict(tmp_path):
    engine = Path(__file__).parents[1] / "engine/version1.sard"
    sard.build(engine, tmp_path / "new.sard", provider="cpu")
    is_proved, reason = verdict(make_session(engine))
    assert is_proved != bool(reason)
    assert verdict(make_session(tmp_path / "new.sard")) == (is_proved, reason)


def test_a_long_chain_is_proved():
    chain = "".join(f"v{i + 1} = Neg(v{i}) " for i in range(50_000))
    model = parse_model(f"g (float[N] v0) => (v50000) {{ {chain} }}")
    assert verdict(make_session(model, "none")) == (True, "")
