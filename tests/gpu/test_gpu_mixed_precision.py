"""A float32 graph with 16-bit weights: what is rounded, what is not, and what overflow does."""

import numpy as np
import pytest

import sard
from sard import OrtValue
from support.compare import assert_same_bits
from support.gpu import PROVIDER, assert_agrees, kernels_by_place
from support.mixed_precision import (
    CASES,
    NARROW_TYPES,
    OVERFLOWS,
    check_mixed,
    check_overflow,
    make_case,
    with_narrow_weights,
)
from support.models import parse_model, random_array
from support.runtimes import make_session, run_sard

WARNING = "does not fit float16"
# A copy is the conversion of the input.
KERNELS = {
    "mlp": "copy gemm gemm",
    "convolutions": "copy conv pool depthwise gemm reduce gemm",
    "decoder": "transpose gemm remap gemm col2im copy copy remap elementwise conv copy",
    "attention": "copy gemm attention gemm",
    "normalised": "layer_norm gemm",
}


def on_gpu(model, feeds, level="all"):
    return run_sard(model, feeds, level, provider=PROVIDER, tactics="tiled")


def launches(model, feeds):
    launched, on_host = kernels_by_place(model, feeds)
    assert not on_host
    return [name.rstrip("_0123456789") for name in launched if name != "add_parts"]


@pytest.mark.parametrize("precision", NARROW_TYPES)
@pytest.mark.parametrize("name", CASES)
def test_activations_travel_in_16_bits_with_no_casts(name, precision, caplog):
    check_mixed(name, precision, PROVIDER, tactics="tiled")
    model, feeds = make_case(CASES[name], precision)
    assert launches(model, feeds) == KERNELS[name].split()
    with pytest.raises(AssertionError):
        assert_agrees(on_gpu(model, feeds), run_sard(model, feeds, "none"))
    assert caplog.messages == []


@pytest.mark.parametrize("name", CASES)
def test_nothing_is_rounded_in_a_float32_model_or_at_the_basic_level(name):
    for precision, level in ((None, "all"), ("fp16", "basic")):
        model, feeds = make_case(CASES[name], precision)
        assert_agrees(on_gpu(model, feeds, level), run_sard(model, feeds, "none"))


@pytest.mark.parametrize("name", OVERFLOWS)
def test_an_overflow_gives_the_float32_answer_and_one_warning(name, caplog):
    check_overflow(name, PROVIDER, tactics="tiled")
    assert [WARNING in message for message in caplog.messages] == [True]


def test_bfloat16_needs_no_second_run(caplog):
    model, feeds = make_case(CASES["convolutions"], "bf16", x=1e6)
    assert_agrees(on_gpu(model, feeds), run_sard(model, feeds, "none"), 3e-2)
    assert caplog.messages == []


def test_a_result_does_not_depend_on_the_runs_before_it():
    model, small = make_case(CASES["mlp"])
    large = {"x": small["x"] * 1e6}
    alone = [on_gpu(model, feeds) for feeds in (small, large)]
    session = make_session(model, provider=PROVIDER, tactics="tiled")
    for which in (0, 1, 0, 0, 0, 1, 1, 1, 0):
        assert_same_bits(session.run(None, (small, large)[which]), alone[which])


@pytest.mark.parametrize("target", ["host", "device", "fresh"])
def test_a_second_run_writes_bound_outputs(target):
    model, feeds = make_case(CASES["convolutions"], x=1000, w=1000)
    (expected,), session = run_sard(model, feeds, "none"), make_session(model, provider=PROVIDER)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(feeds["x"], PROVIDER))
    place = "cpu" if target == "host" else PROVIDER
    given = OrtValue.ortvalue_from_numpy(np.full_like(expected, np.nan), place)
    for _ in range(4):
        if target == "fresh":
            binding.bind_output("y", PROVIDER)
        else:
            binding.bind_ortvalue_output("y", given)
        session.run_with_iobinding(binding)
        y = binding.get_outputs()[0] if target == "fresh" else given
        assert_agrees([y.numpy()], [expected])


def test_a_state_that_is_bound_as_input_and_output_survives_a_second_run():
    text = "a = MatMul(x, w)  c = MatMul(a, v)  y = Add(x, c)"
    model, feeds = make_case((text, (4, 16), {"w": (16, 16), "v": (16, 16)}), x=1000, w=1000)
    session, state = make_session(model, provider=PROVIDER), feeds["x"]
    value, binding = OrtValue.ortvalue_from_numpy(state, PROVIDER), session.io_binding()
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", value)
    for _ in range(3):
        session.run_with_iobinding(binding)
        (state,) = run_sard(model, {"x": state}, "none")
        assert_agrees([value.numpy()], [state], 1e-4)


@pytest.mark.parametrize("place", ["cpu", PROVIDER])
def test_a_cache_in_place_gets_only_the_second_runs_row(place, caplog):
    text = """m (float[1, 1, 16] x, float[1, 4, 16] past, int64[1] at) => (float[] present) {
        a = MatMul(x, w)  row = MatMul(a, v)  present = TensorScatter(past, row, at) }"""
    weights = {"w": 1000 * random_array((16, 16)), "v": random_array((16, 16), seed=1)}
    model = with_narrow_weights(parse_model(text, weights, opset=24), "fp16")
    session, expected = make_session(model, provider=PROVIDER), np.zeros((1, 4, 16), np.float32)
    cache, binding = OrtValue.ortvalue_from_numpy(expected.copy(), place), session.io_binding()
    binding.bind_ortvalue_input("past", cache)
    binding.bind_ortvalue_output("present", cache)
    for at in range(4):
        feeds = {"x": 1000 * random_array((1, 1, 16), seed=at), "at": np.int64([at])}
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        session.run_with_iobinding(binding)
        (expected,) = run_sard(model, feeds | {"past": expected}, "none")
        assert_agrees([cache.numpy()], [expected])
    assert WARNING in caplog.text


def test_a_layer_whose_weights_overflow_stays_float32(tmp_path):
    model, feeds = make_case(CASES["convolutions"], None, point=1e6)
    sard.build(model.SerializeToString(), path := tmp_path / "fp16.onnx", precision="fp16")
    assert_agrees(on_gpu(path, feeds), run_sard(model, feeds, "none"), 4e-3)


@pytest.mark.parametrize("table", [np.arange(8.0), np.array(list("abcdefgh"))], ids=["gpu", "host"])
def test_an_index_that_an_overflow_spoiled_is_no_error(table):
    text = """m (float[1, 16] x) => (y) {
        a = MatMul(x, w)  c = MatMul(a, v)  i = Cast<to = 7>(c)  y = Gather(table, i) }"""
    weights = {"w": np.full((16, 16), 64, np.float32), "v": np.full((16, 8), 2**-22, np.float32)}
    model = with_narrow_weights(parse_model(text, weights | {"table": table}), "fp16")
    session = make_session(model, provider=PROVIDER, tactics="tiled")
    assert (session.run(None, {"x": np.full((1, 16), 768, np.float32)})[0] == table[3]).all()
    with pytest.raises(Exception, match="index 12 is out of range"):
        session.run(None, {"x": np.full((1, 16), 3072, np.float32)})


def test_only_the_stage_that_overflowed_runs_again():
    text = """y = Loop(trips, "", x) <body = b (int64 i, bool go, float[4, 16] s) => (bool on, u) {
        on = Identity(go)  a = MatMul(s, w)  u = MatMul(a, v) }>"""
    constants = {"w": (16, 16), "v": (16, 16), "trips": np.int64(5)}
    model, feeds = make_case((text, (4, 16), constants), w=30)
    (y,) = on_gpu(model, feeds)
    assert np.abs(y).max() > 1e6
    assert_agrees([y], run_sard(model, feeds, "none"), 4e-3)


WIDE = {
    "a residual stream": (
        "a = LayerNormalization(x, b)  c = MatMul(a, w)  d = Add(x, c)"
        " e = LayerNormalization(d, b)  f = MatMul(e, v)  y = Add(d, f)",
        {"x": 1e6},
    ),
    "a gate with Gelu": (
        "a = MatMul(x, w)  c = Gelu(a)  d = MatMul(x, u)  e = Mul(c, d)  y = MatMul(e, v)",
        {"x": 1000},
    ),
    "an output": ("a = MatMul(x, w)  y = Reshape(a, flat)", {"x": 1000, "w": 1000}),
    "a mask": (
        "a = MatMul(x, w)  c = Add(a, mask)  d = Softmax(c)  y = MatMul(d, v)",
        {},
    ),
    "an angle": ("a = Mul(x, far)  c = Sin(a)  y = MatMul(c, w)", {}),
}


@pytest.mark.parametrize("name", WIDE)
def test_values_that_stay_wide_need_no_second_run(name, caplog):
    text, factors = WIDE[name]
    constants = dict.fromkeys("wuv", (16, 16)) | {"b": (16,), "flat": np.int64([-1])}
    constants |= {"mask": np.float32([0, -3e38] * 8), "far": np.float32(1e4)}
    model, feeds = make_case((text, (4, 16), constants), **factors)
    assert_agrees(on_gpu(model, feeds), run_sard(model, feeds, "none"), 4e-3)
    assert caplog.messages == []


@pytest.mark.parametrize(
    "reader",
    [
        "y = Identity(a)",
        "t = Transpose(a)  y = CumSum(t, one)",
        "s = Slice(a, end, start, ones, back)  e = Expand(s, larger)  y = Trilu(e)",
        "t = Slice(a, ones, end, ones)  y = Hardmax(t)",
        "i = NonZero(a)  j = GatherND(a, corner)  k = Cast<to = 1>(i)  y = Mul(k, j)",
        "m = ArgMax<axis = 1>(a)  y = Cast<to = 1>(m)",
        'p = Pad(a, pads, large)  y = Resize<mode = "cubic">(p, , scales)',
        "c = Concat<axis = 0>(a, w)  y = Where(yes, c, large)",
        "s = Gather(w, one)  y = LayerNormalization(a, s, s)",
    ],
)
def test_any_reader_gets_the_rows_of_a_narrow_table_exactly(reader):
    constants = {"w": random_array((12, 10)), "large": np.float32(1e6), "yes": np.array(True)}
    constants |= {"scales": np.float32([1, 2]), "one": np.int64(1)}
    lists = {"ones": [1], "start": [0], "end": [9], "back": [-2], "larger": [2, 1, 1]}
    lists |= {"pads": [1, 0, 0, 1], "corner": [0, 0]}
    constants |= {name: np.int64(items) for name, items in lists.items()}
    text = f"m (int64[3] ids) => (float[] y) {{ a = Gather(w, ids)  {reader} }}"
    model, feeds = (
        with_narrow_weights(parse_model(text, constants), "fp16"),
        {"ids": np.int64([7, 0, 3])},
    )
    assert_agrees(on_gpu(model, feeds), run_sard(model, feeds, "none"))


@pytest.mark.parametrize(
    ("text", "shape", "constants"),
    [
        ("y = LSTM<hidden_size = 8>(x, w, r)", (3, 2, 6), {"w": (1, 32, 6), "r": (1, 32, 8)}),
        ("y = MatMul(w, x)", (16, 3), {"w": (9, 16)}),
        ("y = Add(x, w)", (9, 16), {"w": (9, 16)}),
        ("t = Transpose(w)  y = Sub(x, t)", (160, 120), {"w": (120, 160)}),
        ("y = Mod<fmod = 1>(w, x)", (9, 16), {"w": (9, 16)}),
    ],
)
def test_narrow_weights_of_other_operators_are_exact(text, shape, constants):
    model, feeds = make_case((text, shape, constants))
    assert_agrees(on_gpu(model, feeds), run_sard(model, feeds, "none"))


@pytest.mark.parametrize("precision", NARROW_TYPES)
def test_weights_take_two_bytes_on_the_device(precision):
    size = 1024
    case = (
        "a = MatMul(x, w)  y = Gemm<transB = 1>(a, v)",
        (1, size),
        dict.fromkeys("wv", (size, size)),
    )
    limit = int(7.5 * size * size)  # both matrices in 16 bits, and one on its way to the device
    model, feeds = make_case(case, precision)
    actual = run_sard(model, feeds, provider=PROVIDER, tactics="tiled", memory_limit=limit)
    assert_agrees(actual, run_sard(model, feeds), 3e-2)
