"""CUDA memory that another library owns: raw pointers and DLPack."""

import ctypes

import numpy as np
import pytest

from sard import OrtValue
from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import assert_close, assert_same_bits, make_session, parse_model

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
MODEL = parse_model("m (float[n, 4] x) => (float[n, 4] y) { h = Relu(x) y = Softmax(h) }")


def test_with_both_ends_bound_the_driver_copies_and_allocates_nothing(driver):
    session = make_session(MODEL, provider="cuda")
    memory = driver.create("cuMemAlloc_v2", 2 * X.nbytes + 4)
    driver.queue_upload(memory + 4, X, 0)
    binding = session.io_binding()
    binding.bind_input("x", "cuda:0", None, np.float32, X.shape, memory + 4)
    binding.bind_output("y", "cuda", 0, np.float32, X.shape, memory + 4 + X.nbytes)
    copies = ("cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2")
    driver.count(*copies)
    session.run_with_iobinding(binding)
    driver.count("cuMemAlloc_v2", "cuGraphLaunch")
    for _ in range(3):
        session.run_with_iobinding(binding)
    assert [driver[name] for name in (*copies, "cuMemAlloc_v2")] == [0, 0, 0]
    assert driver["cuGraphLaunch"] >= 2
    assert_close(binding.copy_outputs_to_cpu(), make_session(MODEL).run(None, {"x": X}))
    driver.call("cuMemFree_v2", memory)


def test_memory_of_another_device_is_refused(driver):
    session = make_session(MODEL, provider="cuda")
    elsewhere = OrtValue.ortvalue_from_numpy(X, "cuda", 1)
    with pytest.raises(InvalidArgument, match="memory of CUDA device 1, not of 0"):
        session.io_binding().bind_input("x", "cuda", 0, np.float32, X.shape, elsewhere.data_ptr())
    with pytest.raises(InvalidArgument, match="'x' is on cuda:1, but the model runs on cuda:0"):
        session.run(None, {"x": elsewhere})
    here = OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, "cuda")
    here._tensor.copy_from(elsewhere._tensor)
    assert_same_bits(here.numpy(), X)


def test_dlpack_shares_cuda_memory_and_keeps_it_alive(driver):
    value = OrtValue.ortvalue_from_numpy(X, "cuda", 1)
    assert value.__dlpack_device__() == (2, 1)
    shared, copied = OrtValue.from_dlpack(value), OrtValue.from_dlpack(value.__dlpack__(copy=True))
    assert shared.data_ptr() == value.data_ptr() != copied.data_ptr()
    assert shared.__dlpack_device__() == copied.__dlpack_device__() == (2, 1)
    del value
    assert_same_bits([shared.numpy(), copied.numpy()], [X, X])
    with pytest.raises((RuntimeError, BufferError), match="device"):
        np.from_dlpack(shared)


class Producer:
    """A tensor whose filling is still queued on a stream of its own. Like PyTorch's, it orders that
    before the consumer's stream only if it is given one."""

    def __init__(self, driver):
        self.driver, self.stream = driver, driver.create("cuStreamCreate", 1)
        value = OrtValue.ortvalue_from_shape_and_type(X.shape, np.float32, "cuda")
        driver.queue_upload(value.data_ptr(), X, self.stream)
        self.capsule = value.__dlpack__()

    def __dlpack_device__(self):
        return (2, 0)

    def __dlpack__(self, *, stream=None):
        assert stream != 0, "the protocol forbids 0"
        if stream not in (None, -1):
            filled = self.driver.create("cuEventCreate", 2)
            assert self.driver.call("cuEventRecord", filled, self.stream) == 0
            assert self.driver.call("cuStreamWaitEvent", stream, filled, 0) == 0
        return self.capsule


@pytest.mark.parametrize("is_capsule", [False, True])
@pytest.mark.parametrize("has_own_stream", [False, True])
def test_a_run_follows_the_work_of_a_dlpack_producer(driver, is_capsule, has_own_stream):
    options = {"stream": driver.create("cuStreamCreate", 1)} if has_own_stream else {}
    session, producer = make_session(MODEL, provider="cuda", **options), Producer(driver)
    value = OrtValue.from_dlpack(producer.capsule if is_capsule else producer)
    assert_close(session.run(None, {"x": value}), make_session(MODEL).run(None, {"x": X}))


def test_dlpack_waits_for_no_stream_but_the_producers(driver):
    producer, other = Producer(driver), Producer(driver)
    driver.count("ran:upload")
    OrtValue.from_dlpack(producer)
    assert driver["ran:upload"] == 1
    assert driver.call("cuStreamSynchronize", other.stream) == 0


def test_dlpack_takes_an_empty_cuda_tensor(driver):
    empty = OrtValue.ortvalue_from_shape_and_type([0, 4], np.float32, "cuda")
    assert OrtValue.from_dlpack(empty).shape() == [0, 4]


@pytest.mark.parametrize("source", ["upload", "producer", "run"])
def test_a_dlpack_consumer_finds_a_value_ready_on_its_own_stream(driver, source):
    value, expected = OrtValue.ortvalue_from_numpy(X, "cuda"), X
    if source == "producer":
        value = OrtValue.from_dlpack(Producer(driver))
    elif source == "run":
        session = make_session(MODEL, provider="cuda")
        binding = session.io_binding()
        binding.bind_ortvalue_input("x", value)
        binding.bind_output("y", "cuda")
        session.run_with_iobinding(binding)
        (value,), (expected,) = binding.get_outputs(), make_session(MODEL).run(None, {"x": X})
    stream, host = driver.create("cuStreamCreate", 1), driver.create("cuMemHostAlloc", X.nbytes, 0)
    value.__dlpack__(stream=stream)
    assert driver.call("cuMemcpyDtoHAsync_v2", host, value.data_ptr(), X.nbytes, stream) == 0
    assert driver.call("cuStreamSynchronize", stream) == 0
    assert_close(
        np.frombuffer(ctypes.string_at(host, X.nbytes), X.dtype).reshape(X.shape), expected
    )
