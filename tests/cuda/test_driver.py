"""Opening a device, streams, staging, graphs, and every way that they fail."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sard
from sard.capi.onnxruntime_pybind11_state import EPFail, InvalidArgument
from support import assert_close, assert_same_bits, make_session, parse_model, run_python

CUDA = "CUDAExecutionProvider"
RANDOM = np.random.default_rng(0)
WEIGHTS = RANDOM.standard_normal((24, 8), np.float32)
MODEL = parse_model(
    "m (float[n, 24] x) => (float[n, 8] y) { h = MatMul(x, w) y = Softmax(h) }", {"w": WEIGHTS}
).SerializeToString()
ONE_BUCKET = {"shape:x": "3x24", "min_shape:x": "3x24"}


def sample(rows=3):
    x = RANDOM.standard_normal((rows, 24), np.float32)
    powers = np.exp(x @ WEIGHTS)
    return x, powers / powers.sum(1, keepdims=True)


def run_and_check(session, rows=3):
    x, y = sample(rows)
    assert_close(session.run(None, {"x": x}), [y])


def cuda_session(**options):
    session = sard.InferenceSession(MODEL, providers=[(CUDA, {"tactics": "tiled"} | options)])
    assert session.get_providers()[0] == CUDA
    return session


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"version": 11080}, r"supports CUDA 11\.8.*update the driver to release 5\d\d"),
        ({"devices": 0}, "no NVIDIA GPU is visible.*CUDA_VISIBLE_DEVICES"),
        ({"capability": 61}, r"compute capability 6\.1.*need 7\.5.*use the opencl provider"),
        ({"fail:cuInit": 1, "failure": 803}, "kernel module differ: restart"),
        ({"fail:cuInit": 1, "failure": 34}, "the toolkit's stub"),
    ],
)
def test_an_unusable_driver_says_why_and_python_falls_back(driver, settings, message):
    program = f"""
import ctypes, pytest, sard
for name, number in {settings}.items():
    ctypes.CDLL("libcuda.so.1").stand_in_set(name.encode(), ctypes.c_longlong(number))
assert "{CUDA}" not in sard.get_available_providers()
with pytest.warns(UserWarning, match={message!r}):
    assert "{CUDA}" not in sard.InferenceSession({MODEL}, providers=["{CUDA}"]).get_providers()
"""
    result = run_python("-c", program)
    assert result.returncode == 0, result.stderr


def test_no_driver_says_what_to_install(driver, tmp_path):
    # The loader stops at a file that is no library, so a real driver is not found either.
    (tmp_path / "libcuda.so.1").touch()
    program = "import sard; sard.OrtValue.ortvalue_from_shape_and_type([1], 'float32', 'cuda')"
    result = run_python("-c", program, env={"LD_LIBRARY_PATH": str(tmp_path)})
    assert "no NVIDIA driver was found" in result.stderr
    assert "install release 5" in result.stderr


def test_the_stand_in_is_not_reported_as_a_gpu(driver):
    assert "not a GPU" in sard._providers.status_of(CUDA).description


def test_devices_are_chosen_by_number(driver):
    run_and_check(cuda_session(device_id=1))
    with pytest.raises(EPFail, match="no CUDA device 2: 2 are visible"):
        cuda_session(device_id=2)


def test_listing_providers_creates_no_context(fresh_process):
    program = "result = [sard.get_available_providers()[0], sard.get_device()]"
    result, counts, _ = fresh_process(program, counts=["cuDevicePrimaryCtxRetain"])
    assert (result, counts) == ([CUDA, "GPU"], {"cuDevicePrimaryCtxRetain": 0})


@pytest.mark.parametrize(
    "session",
    [
        f"sard.InferenceSession(model, providers=[('{CUDA}', dict(device_id=1))])",
        "make_session(model, provider='cuda', device=1)",
        "make_session(model, provider='auto', device=1)",
    ],
)
def test_device_1_takes_no_context_on_device_0(fresh_process, session):
    program = f"""
from support import make_session, random_array
model = {MODEL}
session = {session}
x = sard.OrtValue.ortvalue_from_numpy(random_array((3, 24)), "cuda", 1)
result = session.run(None, dict(x=x))[0].shape"""
    result, counts, _ = fresh_process(program, counts=["retained:0", "retained:1"])
    assert (result, counts) == ([3, 8], {"retained:0": 0, "retained:1": 1})


def test_a_context_that_cannot_be_made_is_an_error_and_is_tried_again(fresh_process):
    program = f"""
import pytest, support
with pytest.raises(Exception, match="cuDevicePrimaryCtxRetain failed"):
    support.make_session({MODEL}, provider="cuda")
result = support.make_session({MODEL}, provider="cuda").get_providers()[0]"""
    assert fresh_process(program, {"fail:cuDevicePrimaryCtxRetain": 1})[0] == CUDA


def test_a_list_that_goes_on_to_the_cpu_leaves_a_working_gpu_alone(fresh_process):
    program = f"""
asked = ["OpenCLExecutionProvider", "CPUExecutionProvider"]
result = sard.InferenceSession({MODEL}, providers=asked).get_providers()"""
    result, counts, warnings = fresh_process(program, counts=["cuInit"])
    assert (result, counts) == (["CPUExecutionProvider"], {"cuInit": 0})
    assert "OpenCLExecutionProvider is not available" in warnings


@pytest.mark.parametrize("as_engine", [False, True])
def test_a_gpu_without_room_for_the_weights_gives_way_to_the_cpu(driver, tmp_path, as_engine):
    if as_engine:
        sard.build(MODEL, tmp_path / "m.sard", provider="cpu")
    driver["memory"] = driver["live:bytes"] + 100
    with pytest.warns(UserWarning, match=f"{CUDA}.*device 0 is out of memory"):
        session = sard.InferenceSession(
            tmp_path / "m.sard" if as_engine else MODEL, providers=[CUDA, "CPUExecutionProvider"]
        )
    assert session.get_providers() == ["CPUExecutionProvider"]
    run_and_check(session)


def test_too_little_memory_says_how_much_and_the_session_lives_on(driver):
    session = cuda_session()
    driver["memory"] = driver["live:bytes"] + 100_000
    with pytest.raises(
        Exception, match=r"device 0 is out of memory: 1\.\d MiB more.*smaller batch"
    ):
        run_and_check(session, 10_000)
    run_and_check(session)


def test_an_option_that_would_lower_the_precision_is_refused():
    with pytest.raises(RuntimeError, match="trt_fp16_enable is not supported"):
        cuda_session(trt_fp16_enable=True)
    run_and_check(cuda_session(trt_fp16_enable=False))


def test_the_memory_limit_counts_device_memory(driver):
    session = cuda_session(gpu_mem_limit=1_000_000)
    with pytest.raises(Exception, match="limit"):
        run_and_check(session, 10_000)
    assert driver["live:bytes"] < 1_000_000
    run_and_check(session)


@pytest.mark.parametrize("size", [1, 2**20 - 1, 2**20, 2**20 + 1, 5 * 2**20 + 3])
def test_copies_of_any_size_pass_through_the_staging(driver, size):
    data = RANDOM.integers(256, size=size, dtype=np.uint8)
    assert_same_bits(sard.OrtValue.ortvalue_from_numpy(data, "cuda").numpy(), data)


def test_a_repeated_shape_is_one_graph_launch(driver):
    session = cuda_session()
    for rows in (3, 5) * 3:
        run_and_check(session, rows)
    driver.count("cuLaunchKernel", "cuGraphLaunch", "cuMemAlloc_v2", "cuMemHostAlloc")
    for rows in (3, 5) * 2:
        run_and_check(session, rows)
    assert driver["cuGraphLaunch"] == 4
    assert driver["cuLaunchKernel"] == driver["cuMemAlloc_v2"] == driver["cuMemHostAlloc"] == 0


def test_a_graph_is_not_replayed_over_memory_that_has_moved(driver):
    session = cuda_session()
    for rows in (3, 3, 3, 3000, 3, 3, 3):
        run_and_check(session, rows)


@pytest.mark.parametrize(
    "function", ["cuGraphCreate", "cuGraphAddKernelNode_v2", "cuGraphInstantiateWithFlags"]
)
def test_a_failed_recording_is_logged_and_costs_no_run(driver, function, caplog):
    session = cuda_session()
    driver[f"fail:{function}"] = 1
    with caplog.at_level("INFO", "sard"):
        sard.set_default_logger_severity(1)
        for _ in range(4):
            run_and_check(session)
        sard.set_default_logger_severity(2)
    assert function in caplog.text


@pytest.mark.parametrize("is_default", [False, True])
def test_a_run_follows_the_work_on_the_users_stream(driver, is_default):
    stream = 0 if is_default else driver.create("cuStreamCreate", 1)
    session = cuda_session(user_compute_stream=stream)
    value = sard.OrtValue.ortvalue_from_shape_and_type([3, 24], np.float32, "cuda")
    for _ in range(4):
        x, y = sample()
        driver.queue_upload(value.data_ptr(), x, stream)
        assert_close(session.run(None, {"x": value}), [y])
    copy = pickle.loads(pickle.dumps(session))
    assert is_default or driver.call("cuStreamDestroy_v2", stream) == 0
    run_and_check(copy)


def test_synchronize_inputs_waits_for_any_stream(driver):
    session, stream = cuda_session(), driver.create("cuStreamCreate", 1)
    value = sard.OrtValue.ortvalue_from_shape_and_type([3, 24], np.float32, "cuda")
    x, y = sample()
    driver.queue_upload(value.data_ptr(), x, stream)
    session.io_binding().synchronize_inputs()
    assert_close(session.run(None, {"x": value}), [y])


def test_a_stream_of_another_device_is_refused(driver):
    stream = driver.create("cuStreamCreate", 1, device=1)
    with pytest.raises(InvalidArgument, match=r"does not belong.*device 0"):
        run_and_check(cuda_session(user_compute_stream=stream))
    with pytest.raises(InvalidArgument, match="address of a CUDA stream"):
        cuda_session(user_compute_stream="mine")


def test_threads_share_a_session(driver):
    session, samples = cuda_session(), [sample() for _ in range(40)]
    with ThreadPoolExecutor(8) as threads:
        results = threads.map(lambda pair: session.run(None, {"x": pair[0]})[0], samples)
        assert_close(list(results), [y for _, y in samples])


@pytest.mark.parametrize("tactics", ["tiled", "tiled,cublaslt"])
def test_every_call_may_fail(driver, tactics):
    """A failure is an error or is worked around. It never gives a wrong answer or a leak."""
    driver["cost:gemm_64"] = 9
    make_session(MODEL, provider="cuda", tactics=tactics, **ONE_BUCKET)  # fills the cache
    errors = 0
    for call in range(1, 10_000):
        driver["fail:any"] = call
        session = None
        try:
            session = make_session(MODEL, provider="cuda", tactics=tactics, **ONE_BUCKET)
            for _ in range(3):
                run_and_check(session)
        except EPFail as error:
            assert "failed with" in str(error)
            errors += 1
        if driver["fail:any"] > 0:
            break
        if session:
            run_and_check(session)
        assert driver.take_violations() == "", f"after call {call} failed"
    assert errors > 10


def test_a_failure_while_tuning_costs_no_load(driver, monkeypatch):
    """How many calls tuning makes depends on the clock, so this takes a sample of them."""
    monkeypatch.setenv("XDG_CACHE_HOME", os.devnull)
    driver["withholds:cublaslt"] = 2
    for call in range(10, 150, 4):
        driver["fail:any"] = call
        session = make_session(MODEL, provider="cuda", tactics="cublaslt", **ONE_BUCKET)
        assert driver["fail:any"] == 0
        run_and_check(session)
