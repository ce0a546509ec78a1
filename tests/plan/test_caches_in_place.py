"""A present that is bound to its past is written in place, and a token needs no plan of its own."""

import json
from pathlib import Path

import numpy as np
import pytest

from sard import OrtValue
from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import (
    assert_close,
    assert_same_bits,
    make_session,
    parse_model,
    random_array,
    run_sard,
)

PORTS = """g (T[B,S,32] x, int64[B,L] mask, T[B,2,P,8] past_key, T[B,2,P,8] past_value)
    => (T[B,S,32] y, T[B,2,?,8] present_key, T[B,2,?,8] present_value)"""
PARTS = "k, v = Split<axis=2, num_outputs=2>(x) sum = ReduceSum<keepdims=0>(mask, one)"
# As onnxruntime-genai's builder writes it.
GROUPED = f"""{PARTS} last = Sub(sum, one) lasts = Cast<to=6>(last)
    shape = Shape(mask) width = Gather(shape, second) total = Cast<to=6>(width)
    y, present_key, present_value = com.microsoft.GroupQueryAttention
        <num_heads=4, kv_num_heads=2, do_rotary=1>
        (x, k, v, past_key, past_value, lasts, total, cos, sin)"""
SCATTERED = f"""{PARTS} tokens = Shape<start=1, end=2>(x) starts = Sub(sum, tokens)
    k4 = Reshape(k, heads) kt = Transpose<perm=[0,2,1,3]>(k4)
    v4 = Reshape(v, heads) vt = Transpose<perm=[0,2,1,3]>(v4)
    present_key = TensorScatter(past_key, kt, starts)
    present_value = TensorScatter(past_value, vt, starts)
    q4 = Reshape(x, heads) q = Transpose<perm=[0,2,1,3]>(q4)
    o = Attention<is_causal=1>(q, present_key, present_value, , , , sum)
    ot = Transpose<perm=[0,2,1,3]>(o) y = Reshape(ot, flat)"""
BODIES = {
    "grouped": GROUPED,
    "evicting": GROUPED.replace(
        "do_rotary", "sliding_window_cache=1, local_window_size=5, do_rotary"
    ),
    "scattered": SCATTERED,
    "circular": SCATTERED.replace("TensorScatter", 'TensorScatter<mode="circular">'),
    "standard": f"""{PARTS} y, present_key, present_value =
        Attention<is_causal=1, q_num_heads=4, kv_num_heads=2>(x, k, v, , past_key, past_value)""",
    "multi-head": f"""{PARTS} o, present_key, present_value = com.microsoft.MultiHeadAttention
        <num_heads=2, unidirectional=1>(k, k, v, , , , past_key, past_value)
        y = Concat<axis=2>(o, o)""",
}
CACHES = {"past_key": "present_key", "past_value": "present_value"}


def make_model(body, dtype=np.float32):
    angles = random_array([9000, 4])
    constants = {"one": [1], "second": np.int64(1), "heads": [0, 0, -1, 8], "flat": [0, 0, 32]}
    constants |= {"cos": np.cos(angles).astype(dtype), "sin": np.sin(angles).astype(dtype)}
    ports = PORTS.replace("T[", "float[" if dtype == np.float32 else "float16[")
    return parse_model(f"{ports} {{ {body} }}", constants, opset=24)


class Decoder:
    def __init__(self, body, folder, slots, dtype=np.float32, level="all", batch=2, **options):
        self.model, self.dtype = make_model(body, dtype), dtype
        self.session = make_session(self.model, level, 2, profile_prefix=f"{folder}/t", **options)
        self.caches = {
            name: random_array([batch, 2, slots, 8], dtype, seed=len(name)) for name in CACHES
        }

    def feeds(self, tokens, lengths, width=None):
        mask = np.arange(width or max(lengths)) < np.array(lengths)[:, None]
        x = random_array([len(lengths), tokens, 32], self.dtype, seed=max(lengths))
        return {"x": x, "mask": mask.astype(np.int64)}

    def step_in_place(self, feeds, y=None):
        binding = self.session.io_binding()
        for name, array in feeds.items():
            binding.bind_cpu_input(name, array)
        if y is None:
            binding.bind_output("y")
        else:
            binding.bind_ortvalue_output("y", OrtValue.ortvalue_from_numpy(y))
        for past, present in CACHES.items():
            cache = OrtValue.ortvalue_from_numpy(self.caches[past])
            binding.bind_ortvalue_input(past, cache)
            binding.bind_ortvalue_output(present, cache)
        self.session.run_with_iobinding(binding)
        return binding.get_outputs()[0].numpy()

    def runs(self):
        """The planner's events and the kernels of each run."""
        runs = [[]]
        for event in json.loads(Path(self.session.end_profiling()).read_text()):
            if event["cat"] == "Session":
                runs.append([])
            else:
                runs[-1].append(event["args"].get("kernel") or event["name"])
        return [run for run in runs if run]

    def binding_runs(self):
        return [i for i, run in enumerate(self.runs()) if {"bind", "bind_again"} & set(run)]


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("form", ["grouped", "scattered", "circular"])
def test_a_token_writes_one_slot_and_binds_nothing(tmp_path, form, dtype):
    decoder = Decoder(BODIES[form], tmp_path, 300, dtype)
    steps = [(250, [250, 250])] + [(1, [length, length - 9]) for length in range(251, 262)]
    for tokens, lengths in steps:
        feeds = decoder.feeds(tokens, lengths)
        before = {name: cache.copy() for name, cache in decoder.caches.items()}
        y, *presents = run_sard(decoder.model, feeds | before)
        assert_same_bits([decoder.step_in_place(feeds)], [y])
        for (name, expected), present in zip(before.items(), presents, strict=True):
            for sample, length in enumerate(lengths):
                expected[sample, :, :length] = present[sample, :, :length]
            np.testing.assert_array_equal(decoder.caches[name], expected)
    runs = decoder.runs()
    assert not [run for run in runs[2:] if {"bind", "bind_again"} & set(run)]
    assert "attention" in runs[-1]
    if form != "circular":  # whose TensorScatters are not fused, and want dense updates
        assert set(runs[-1]) <= {"shape", "cast", "attention"}


def test_a_cache_that_evicts_may_be_bound_to_its_past(tmp_path):
    decoder, whole = Decoder(BODIES["evicting"], tmp_path, 7), Decoder(GROUPED, tmp_path, 40)
    whole.model = make_model(GROUPED.replace("do_rotary", "local_window_size=5, do_rotary"))
    caches = whole.caches
    for tokens, length in [(9, 9), *((1, n) for n in range(10, 20)), (4, 23), (1, 24)]:
        feeds = decoder.feeds(tokens, [length, length])
        y, *presents = run_sard(whole.model, feeds | caches, "none")
        caches = dict(zip(CACHES, presents, strict=True))
        assert_close(decoder.step_in_place(feeds), y, atol=1e-5)
    assert decoder.binding_runs() == [0, 1, 11]


@pytest.mark.parametrize("tokens", [1, 3])
def test_a_run_that_fails_evicts_nothing(tmp_path, tokens):
    decoder = Decoder(BODIES["evicting"], tmp_path, 7)
    feeds = decoder.feeds(tokens, [8, 8])
    before = {name: cache.copy() for name, cache in decoder.caches.items()}
    with pytest.raises(InvalidArgument, match="is bound to"):
        decoder.step_in_place(feeds, y=np.zeros((2, tokens + 1, 32), np.float32))
    assert_same_bits(list(decoder.caches.values()), list(before.values()))
    y = decoder.step_in_place(feeds)
    assert_same_bits([y, *decoder.caches.values()], run_sard(decoder.model, feeds | before))


READS_THE_PAST = GROUPED.replace("y, present_key", "o, present_key") + (
    " most = ReduceMax<keepdims=0>(past_key) y = Add(o, most)"
)


@pytest.mark.parametrize(
    ("level", "body"), [("none", GROUPED), ("all", READS_THE_PAST)], ids=["plain", "read again"]
)
def test_a_past_that_is_still_needed_is_not_overwritten_early(tmp_path, level, body):
    decoder = Decoder(body, tmp_path, 9, level=level)
    decoder.caches["past_key"][:, :, 4] = 99
    feeds = decoder.feeds(1, [5, 5])
    expected = run_sard(decoder.model, feeds | decoder.caches, "none")
    y = decoder.step_in_place(feeds)
    for cache, present in zip(decoder.caches.values(), expected[1:], strict=True):
        assert_close(cache[:, :, :5], present[:, :, :5], atol=1e-5)
    assert_close(y, expected[0], atol=1e-4)


def test_one_session_runs_in_place_and_not(tmp_path):
    decoder = Decoder(GROUPED, tmp_path, 9)
    feeds = decoder.feeds(1, [5, 3])
    y = decoder.step_in_place(feeds)
    before = {name: cache.copy() for name, cache in decoder.caches.items()}
    binding, apart = decoder.session.io_binding(), np.ones_like(before["past_key"])
    for name, array in (decoder.feeds(1, [6, 4]) | decoder.caches).items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y")
    binding.bind_ortvalue_output("present_key", OrtValue.ortvalue_from_numpy(apart))
    binding.bind_output("present_value")
    decoder.session.run_with_iobinding(binding)
    assert_same_bits(list(decoder.caches.values()), list(before.values()))
    np.testing.assert_array_equal(apart[0, :, :5], before["past_key"][0, :, :5])
    assert not apart[0, :, 6:].any()
    assert_same_bits([decoder.step_in_place(feeds)], [y])


@pytest.mark.parametrize(
    ("lengths", "width", "message"),
    [([10, 3], 10, "is bound to"), ([0, 3], 5, "seqlens_k holds -1")],
)
def test_lengths_that_do_not_fit_leave_the_cache_alone(tmp_path, lengths, width, message):
    decoder = Decoder(GROUPED, tmp_path, 9)
    decoder.step_in_place(decoder.feeds(1, [5, 3]))
    before = [cache.copy() for cache in decoder.caches.values()]
    with pytest.raises(InvalidArgument, match=message):
        decoder.step_in_place(decoder.feeds(1, lengths, width))
    assert_same_bits(list(decoder.caches.values()), before)


def grow(decoder, pasts, feeds):
    values = {name: OrtValue.ortvalue_from_numpy(x) for name, x in feeds.items()}
    y, *presents = decoder.session.run_with_ort_values(None, values | pasts)
    return y.numpy(), dict(zip(CACHES, presents, strict=True))


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("form", ["grouped", "standard", "multi-head"])
def test_a_growing_cache_binds_only_when_its_room_is_used_up(tmp_path, form, dtype):
    decoder = Decoder(BODIES[form], tmp_path, 0, dtype)
    arrays, other = decoder.caches, make_session(decoder.model)
    pasts = {name: OrtValue.ortvalue_from_numpy(x) for name, x in arrays.items()}
    for tokens, length in [(250, 250), *((1, n) for n in range(251, 270))]:
        feeds = decoder.feeds(tokens, [length, length])
        y, pasts = grow(decoder, pasts, feeds)
        wanted, *presents = other.run(None, feeds | arrays)
        arrays = dict(zip(CACHES, presents, strict=True))
        assert_same_bits([y], [wanted])
    assert_same_bits([past.numpy() for past in pasts.values()], list(arrays.values()))
    assert decoder.binding_runs() == [0, 1, 6, 7]


def test_a_short_sample_does_not_write_into_a_growing_past(tmp_path):
    decoder = Decoder(GROUPED, tmp_path, 0)
    pasts = {name: OrtValue.ortvalue_from_numpy(x) for name, x in decoder.caches.items()}
    _, pasts = grow(decoder, pasts, decoder.feeds(17, [17, 17]))
    _, pasts = grow(decoder, pasts, decoder.feeds(1, [18, 18]))
    feeds = decoder.feeds(1, [19, 6])
    y, presents = grow(decoder, pasts, feeds)
    arrays = {name: past.numpy() for name, past in pasts.items()}
    assert arrays["past_key"][1, :, 6:].all()
    assert_same_bits(
        [y, *(x.numpy() for x in presents.values())], run_sard(decoder.model, feeds | arrays)
    )


@pytest.mark.parametrize("form", ["grouped", "standard", "multi-head"])
def test_a_prompt_takes_memory_in_proportion_to_its_length(tmp_path, form):
    """Its inputs, outputs and intermediate values take about 500 bytes for each token, where a mask
    of bytes would take 4,096."""
    decoder = Decoder(BODIES[form], tmp_path, 0, batch=1, memory_limit=(1 << 20) + 4096 * 800)
    feeds = decoder.feeds(4096, [4096]) | decoder.caches
    y, *_ = decoder.session.run(None, feeds)
    feeds |= {"x": feeds["x"][:, :40], "mask": feeds["mask"][:, :40]}
    assert_close(y[:, :40], run_sard(decoder.model, feeds, "none")[0], atol=1e-5)
