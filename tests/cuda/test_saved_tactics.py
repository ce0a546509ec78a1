"""Tactics by bucket of rows, and their verdicts in the user's cache and in engines."""

import shutil
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sard
from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import (
    assert_close,
    assert_same_bits,
    make_session,
    parse_model,
    random_array,
    run_sard,
)
from support.engines import read_sections, write_engine
from support.tactics import no_warnings

TIMED = "cuEventElapsedTime"
LIBRARY_WINS = {"cost:gemm_64": 100, "cost:cublaslt:0": 9, "cost:cublaslt:1": 9}


def layer(dtype=np.float32, shape="?, 24"):
    name = "float16" if dtype == np.float16 else "float"
    text = f"m ({name}[{shape}] x) => ({name}[] y) {{ y = MatMul(x, w) }}"
    return parse_model(text, {"w": random_array((24, 16), dtype)}).SerializeToString()


def set_all(driver, settings):
    for name, number in settings.items():
        driver[name] = number


def timings_of(driver, model, **options):
    driver.count(TIMED)
    session = make_session(model, provider="cuda", **options)
    return driver[TIMED], session


def algorithm_of(driver, session, rows):
    """Which of cuBLASLt's suggestions runs, or None."""
    names = [f"ran:cublaslt:{number}" for number in range(3)]
    driver.count(*names)
    x = random_array((rows, 24))
    assert_close(session.run(None, {"x": x}), run_sard(layer(), {"x": x}, "none"), 1e-5, 1e-5)
    return next((number for number, name in enumerate(names) if driver[name]), None)


def entries(cache):
    return sorted((cache / "sard").glob("tactics-*"))


@pytest.mark.parametrize(
    ("options", "tuned"),
    [
        ({}, [1, 8, 32]),
        ({"shape:x": "12x24"}, [1, 8, 12]),
        ({"shape:x": "12x24", "min_shape:x": "2x24", "max_shape:x": "40x24"}, [2, 12, 40]),
    ],
)
def test_each_bucket_gets_the_best_suggestion_and_other_sizes_the_first(driver, options, tuned):
    set_all(driver, LIBRARY_WINS)
    _, session = timings_of(driver, layer(), **options)
    driver.count(TIMED)
    sizes = [1, 2, 8, 12, 32, 40, 300]
    assert [algorithm_of(driver, session, rows) for rows in sizes] == [
        2 if rows in tuned else 0 for rows in sizes
    ]
    assert driver[TIMED] == 0


@pytest.mark.parametrize("kind", ["min_shape", "max_shape"])
def test_a_bound_must_fit_the_input(driver, kind):
    with pytest.raises(InvalidArgument, match="the model fixes it as"):
        make_session(layer(), provider="cuda", **{f"{kind}:x": "2x25"})


def test_a_library_that_barely_wins_is_not_worth_a_call_outside_the_graph(driver):
    driver["cost:gemm_64"] = 3
    _, session = timings_of(driver, layer())
    assert [algorithm_of(driver, session, rows) for rows in (8, 9)] == [0, None]


def test_far_from_every_bucket_the_tiled_kernel_gives_way_to_tensor_cores(driver):
    for tile in ("128x128", "128x64", "64x64", "32x32"):
        driver[f"cost:mma_async_{tile}"] = 50
    _, session = timings_of(driver, layer(np.float16), tactics="tiled,mma")
    for rows, is_tiled in ((32, True), (40, True), (200, False)):
        driver.count("ran:gemm_64")
        session.run(None, {"x": random_array((rows, 24), np.float16)})
        assert driver["ran:gemm_64"] == is_tiled


def test_the_layers_of_subgraphs_and_of_later_stages_are_tuned(driver):
    text = """m (float[4, 24] x, bool c) => (float[] y) {
        y = If(c) <then_branch = a () => (float[] p) { p = MatMul(x, w) },
                   else_branch = b () => (float[] q) { q = Neg(x) }> }"""
    set_all(driver, LIBRARY_WINS)
    _, session = timings_of(driver, parse_model(text, {"w": random_array((24, 16))}))
    driver.count("ran:cublaslt:2")
    session.run(None, {"x": random_array((4, 24)), "c": np.array(True)})
    assert driver["ran:cublaslt:2"] == 1


def test_a_decoder_is_tuned_for_one_token(driver):
    """Its mask covers the cache and the new tokens, which the nominal sizes do not."""
    text = """m (float[?, 1, ?, 24] past, float[?, ?, 24] x, float[?, ?, 1] mask) => (float[] y) {
        one = Constant<value_ints = [1]>() p = Squeeze(past, one)
        both = Concat<axis = 1>(p, x) seen = Mul(both, mask)
        last = ReduceSum(seen, one) h = Add(x, last) y = MatMul(h, w) }"""
    set_all(driver, LIBRARY_WINS)
    _, session = timings_of(driver, parse_model(text, {"w": random_array((24, 16))}))
    driver.count("ran:cublaslt:2")
    shapes = {"past": (1, 1, 5, 24), "x": (1, 1, 24), "mask": (1, 6, 1)}
    session.run(None, {name: random_array(shape) for name, shape in shapes.items()})
    assert driver["ran:cublaslt:2"] == 1


def test_a_second_load_times_nothing_and_gives_the_same_bits(driver, tmp_path):
    """In between, the timings change, so that only the cache can keep the choice."""
    feeds = {"x": random_array((8, 24))}
    set_all(driver, LIBRARY_WINS)
    timings, first = timings_of(driver, layer())
    assert timings > 0
    set_all(driver, {"cost:gemm_64": 0, "cost:cublaslt": 100})
    timings, second = timings_of(driver, layer())
    assert timings == 0
    assert_same_bits(second.run(None, feeds), first.run(None, feeds))
    shutil.rmtree(tmp_path / "sard")
    _, third = timings_of(driver, layer())
    assert not np.array_equal(third.run(None, feeds), first.run(None, feeds))


def test_an_engine_holds_its_tactics(driver, tmp_path):
    set_all(driver, LIBRARY_WINS)
    path = tmp_path / "m.sard"
    sard.build(layer(), path, provider="cuda", **{"max_shape:x": "40x24"})
    feeds = {"x": random_array((40, 24))}
    expected = make_session(layer(), provider="cuda", **{"max_shape:x": "40x24"}).run(None, feeds)
    shutil.rmtree(tmp_path / "sard")
    set_all(driver, {"cost:gemm_64": 0, "cost:cublaslt": 100})
    with no_warnings():
        timings, session = timings_of(driver, path)
    assert (timings, algorithm_of(driver, session, 40)) == (0, 2)
    assert_same_bits(session.run(None, feeds), expected)
    assert_close(run_sard(path, feeds, provider="cpu"), expected, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("settings", "options"),
    [({"update:cublaslt": 1}, {}), ({}, {"tf32": 1}), ({}, {"tactics": "cublaslt"})],
)
def test_a_verdict_holds_for_one_library_and_set_of_options(driver, tmp_path, settings, options):
    sard.build(layer(), tmp_path / "m.sard", provider="cuda")
    set_all(driver, settings)
    assert timings_of(driver, tmp_path / "m.sard", **options)[0] > 0
    assert timings_of(driver, tmp_path / "m.sard", **options)[0] == 0


def test_a_verdict_holds_for_one_card_and_driver(fresh_process, tmp_path):
    sard.build(layer(), tmp_path / "m.sard", provider="cuda")
    program = f"sard.InferenceSession('{tmp_path}/m.sard', providers=['CUDAExecutionProvider'])"
    timed = [
        fresh_process(program, settings, [TIMED])[1][TIMED] > 0
        for settings in ({}, {"capability": 86}, {"version": 99000})
    ]
    assert timed == [False, True, True]


@pytest.mark.parametrize("damage", [lambda b: b[:-3], lambda b: b[:9] + b"?" + b[10:], bytes.hex])
def test_a_damaged_cache_is_tuned_again(driver, tmp_path, damage):
    timings_of(driver, layer())
    (entry,) = entries(tmp_path)
    damaged = damage(entry.read_bytes())
    entry.write_bytes(damaged.encode() if isinstance(damaged, str) else damaged)
    assert timings_of(driver, layer())[0] > 0
    assert timings_of(driver, layer())[0] == 0


@pytest.mark.parametrize(
    "choices",
    [(9, 0, 0, 0), (2, 200, 2, 0), (1, 0, 1, 0), (3, 0, 3, 0), (2, 7, 2, 7), (0, 99, 2, 200)],
)
def test_a_forged_verdict_cannot_choose_what_does_not_suit(driver, tmp_path, choices):
    path = tmp_path / "m.sard"
    sard.build(layer(), path, provider="cuda")
    shutil.rmtree(tmp_path / "sard")
    sections = dict(read_sections(path.read_bytes()))
    keys = [key for key, _ in struct.iter_unpack("<QQ", sections["TACT"])]
    assert len(keys) == 3
    sections["TACT"] = b"".join(struct.pack("<Q6B2x", key, *choices, 0, 1) for key in keys)
    path.write_bytes(write_engine(sections.items()))
    _, session = timings_of(driver, path)
    for rows in (8, 9):
        algorithm_of(driver, session, rows)


def test_an_engine_whose_tactics_are_damaged_still_opens(driver, tmp_path, caplog):
    path = tmp_path / "m.sard"
    sard.build(layer(), path, provider="cuda")
    saved = dict(read_sections(path.read_bytes()))["TACT"]
    path.write_bytes(path.read_bytes().replace(saved, saved[::-1]))
    algorithm_of(driver, timings_of(driver, path)[1], 8)
    assert "the engine's tactics are not used" in caplog.text


def test_loads_at_the_same_time_leave_a_whole_entry(driver, tmp_path):
    with ThreadPoolExecutor(4) as threads:
        sessions = list(threads.map(lambda _: make_session(layer(), provider="cuda"), range(4)))
    for session in sessions:
        algorithm_of(driver, session, 8)
    assert len(list((tmp_path / "sard").iterdir())) == 1
    assert timings_of(driver, layer())[0] == 0


def test_a_verdict_that_a_failure_may_have_spoilt_is_not_kept(driver, tmp_path):
    driver["fail:cublasLtMatmul"] = 1
    timings_of(driver, layer())
    assert entries(tmp_path) == []


def test_an_optional_bucket_that_does_not_fit_is_no_trouble(driver):
    model = layer(shape="?, 100, 24")
    with no_warnings():
        _, session = timings_of(driver, model, gpu_memory_limit=(4 << 20) + 300_000)
        assert session.run(None, {"x": random_array((1, 100, 24))})[0].shape == (1, 100, 16)
    assert timings_of(driver, model)[0] == 0


def test_without_room_for_a_workspace_no_library_is_used(driver, tmp_path, caplog):
    _, session = timings_of(driver, layer(), gpu_memory_limit=1 << 20)
    assert "its tactics could not be tried" in caplog.text
    assert [algorithm_of(driver, session, rows) for rows in (1, 8, 300)] == [None] * 3
    assert entries(tmp_path) == []
