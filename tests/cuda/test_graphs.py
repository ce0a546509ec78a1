"""One graph launch for each run, without a capture that could trouble another thread."""

import ctypes
import gc
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sard import OrtValue
from support import assert_close, make_session, parse_model, random_array, run_sard
from support.command import sard
from support.tactics import no_warnings

CAPTURES = "cuStreamBeginCapture_v2"
CALLS = ("cuGraphLaunch", "cuLaunchKernel", "cublasLtMatmul", "cudnnBackendExecute")
LIBRARIES = {"provider": "cuda", "tactics": "cublaslt,cudnn", "shape:x": "1x8x6x6"}

# The second input is first read in mid-model, and both outputs need a copy before they leave.
MODEL = parse_model(
    """m (float[n, 8, 6, 6] x, float[8, 1, 1] r) => (float[] y, float[] z) {
        c = Conv(x, w, b) z = Sin(c) t = Mul(z, r) p = Conv(t, v, b) y = Relu(p) }""",
    {"w": random_array((8, 8, 3, 3)), "v": random_array((8, 8, 1, 1)), "b": random_array((8,))},
)


def run_and_check(session, batch=1, seed=0, on_device=False):
    feeds = {"x": random_array((batch, 8, 6, 6), seed=seed), "r": random_array((8, 1, 1))}
    if on_device:
        binding = session.io_binding()
        for name, array in feeds.items():
            binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array, "cuda"))
        for name in "yz":
            binding.bind_output(name, "cuda")
        session.run_with_iobinding(binding)
    results = binding.copy_outputs_to_cpu() if on_device else session.run(None, feeds)
    assert_close(results, run_sard(MODEL, feeds, "none"), 1e-4, 1e-4)


def calls_of_third_run(driver, session, **how):
    """In the order of CALLS."""
    for seed in range(3):
        driver.count(*CALLS)
        run_and_check(session, seed=seed, **how)
    return [driver[name] for name in CALLS]


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("habit", ["", "packs", "scatters"])
def test_libraries_join_the_graph_and_no_run_captures(driver, on_device, habit):
    driver[f"{habit}:cublaslt"] = driver[f"{habit}:cudnn"] = 1
    driver["cost:cublaslt:0"] = driver["cost:cublaslt:2"] = 9  # the other one has a memset too
    for _ in ("tuned", "from the cache"):
        session = make_session(MODEL, **LIBRARIES)
        driver.count(CAPTURES, "ran:memset", "ran:cudnn")
        with no_warnings():
            assert calls_of_third_run(driver, session, on_device=on_device) == [1, 0, 0, 0]
        assert [driver[name] for name in (CAPTURES, "ran:memset", "ran:cudnn")] == [0, 3, 3]


def test_own_kernels_are_never_captured(driver):
    driver.count(CAPTURES)
    session = make_session(MODEL, provider="cuda", tactics="tiled,mma")
    assert calls_of_third_run(driver, session, batch=3) == [1, 0, 0, 0]
    assert driver[CAPTURES] == 0


def test_threads_share_the_recordings(driver):
    session = make_session(MODEL, **LIBRARIES)
    driver.count(CAPTURES)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(lambda seed: run_and_check(session, seed=seed), range(12)))
    assert driver[CAPTURES] == 0


@pytest.mark.parametrize(("hides", "batch"), [(1, 1), (0, 3)], ids=["opaque", "new shape"])
@pytest.mark.parametrize("is_asked", [False, True])
def test_what_was_not_recorded_is_captured_only_on_request(driver, hides, batch, is_asked):
    driver["hides:cublaslt"] = driver["hides:cudnn"] = hides
    session = make_session(MODEL, **LIBRARIES, cuda_graph_capture=int(is_asked))
    driver.count(CAPTURES)
    calls = calls_of_third_run(driver, session, batch=batch)
    assert calls == [1, 0, 0, 0] if is_asked else calls[2:] == [1, 1]
    assert driver[CAPTURES] == 2 * is_asked


def test_a_library_that_cannot_be_recorded_has_to_pay_for_its_call(driver):
    driver["hides:cublaslt"] = driver["hides:cudnn"] = 1
    driver["cost:gemm_64"] = driver["cost:conv_64"] = 5
    session = make_session(MODEL, **LIBRARIES | {"tactics": "all"})
    assert calls_of_third_run(driver, session) == [1, 0, 0, 0]


def test_sards_second_pass_does_not_make_a_library_seem_movable(driver):
    driver["keeps:cudnn"] = 1
    driver.count("ran:epilogue_in_place")
    calls = calls_of_third_run(driver, make_session(MODEL, **LIBRARIES))
    assert calls[3] == 1
    assert driver["ran:epilogue_in_place"] > 0


def test_a_recording_that_fails_at_distant_addresses_is_not_used(driver):
    driver["pages:cudnn"] = 1
    assert calls_of_third_run(driver, make_session(MODEL, **LIBRARIES))[3] == 1


def test_the_handle_of_cublaslt_outlives_its_streams(driver):
    """Destroying one waits for the device, which spoils a capture on any thread."""
    driver.count("cublasLtCreate", "cublasLtDestroy", "cuStreamDestroy_v2", "ran:cublaslt")
    sessions = [make_session(MODEL, **LIBRARIES) for _ in range(6)]
    list(map(run_and_check, sessions))
    sessions.clear()
    gc.collect()
    assert driver["cuStreamDestroy_v2"] > 0
    assert driver["ran:cublaslt"] > 0
    assert driver["cublasLtCreate"] <= 1
    assert driver["cublasLtDestroy"] == 0


def test_a_capture_on_another_thread_disturbs_neither_it_nor_sard(driver):
    """PyTorch captures in the global mode, which forbids allocating and waiting in every thread."""
    stream, graph = driver.create("cuStreamCreate", 1), ctypes.c_void_p()
    with ThreadPoolExecutor(1) as other:
        assert other.submit(driver.call, CAPTURES, stream, 0).result() == 0
        driver.take_violations()
        with no_warnings():
            assert calls_of_third_run(driver, make_session(MODEL, **LIBRARIES))[0] == 1
        ending = other.submit(driver.call, "cuStreamEndCapture", stream, ctypes.byref(graph))
        assert ending.result() == 0
    assert driver.call("cuGraphDestroy", graph) == 0
    mode = ctypes.c_int(0)
    driver.call("cuThreadExchangeStreamCaptureMode", ctypes.byref(mode))
    assert mode.value == 0


def long_chain(**options):
    """Its launches count as more work than the least budget of a graph."""
    nodes = " ".join(f"y{i + 1} = Softmax(y{i})" for i in range(450))
    model = parse_model(f"m (float[1, 2] y0) => (float[1, 2] y450) {{ {nodes} }}")
    return make_session(model, provider="cuda", **options), {"y0": np.float32([[1, 2]])}


def test_graphs_that_a_slow_first_run_cut_are_joined(driver):
    session, feeds = long_chain()
    launches = []
    for microseconds in (1000, 0, 0):
        driver["cost:softmax"] = driver["delay:softmax"] = microseconds
        driver.count("cuGraphLaunch", "cuEventElapsedTime")
        session.run(None, feeds)
        launches.append(driver["cuGraphLaunch"])
    assert (launches, driver["cuEventElapsedTime"]) == ([0, 3, 1], 0)


def test_a_long_run_stays_in_pieces(driver):
    session, feeds = long_chain()
    driver["cost:softmax"], driver["delay:softmax"] = 1000, 150
    for _ in range(3):
        driver.count("cuGraphLaunch", "cuStreamSynchronize")
        session.run(None, feeds)
    assert driver["cuGraphLaunch"] == 3
    assert driver["cuStreamSynchronize"] >= 3  # each is a chance to notice a timeout


@pytest.mark.parametrize("is_isolated", [False, True])
def test_a_copy_between_cards_is_not_staged_and_follows_the_default_stream(driver, is_isolated):
    driver["isolated"] = is_isolated
    x = random_array((1000,))
    source, target = (OrtValue.ortvalue_from_numpy(np.zeros_like(x), "cuda", n) for n in (0, 1))
    driver.queue_upload(source.data_ptr(), x, 0)
    driver.count("ran:download", "ran:peer_copy", "cuCtxEnablePeerAccess")
    target.update_inplace(source)
    assert (driver["ran:download"], driver["ran:peer_copy"]) == (0, 1)
    assert driver["cuCtxEnablePeerAccess"] == (not is_isolated)
    np.testing.assert_array_equal(target.numpy(), x)


def test_trtexec_takes_the_compute_time_from_the_device(driver, tmp_path):
    """On the stand-in's clock, a kernel and an event take a microsecond each."""
    model = parse_model("m (float[?, 9] x) => (float[?, 9] y) { y = Softmax(x) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    flags = ["--provider=cuda", "--duration=0", "--warmUp=0", "--shapes=x:3x9"]
    flags += ["--minShapes=x:1x9", "--maxShapes=x:5x9", f"--exportTimes={tmp_path}/times.json"]
    sard("trtexec", f"--onnx={tmp_path}/m.onnx", *flags)
    for run in json.loads((tmp_path / "times.json").read_text()):
        assert run["computeMs"] == 0.002
        assert run["latencyMs"] == pytest.approx(run["h2dMs"] + 0.002 + run["d2hMs"], abs=1e-5)
