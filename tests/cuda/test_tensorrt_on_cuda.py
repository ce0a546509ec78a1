"""sard.tensorrt with device addresses and a stream of the caller's."""

import ctypes

import numpy as np
import onnx
import pytest

import sard.tensorrt as trt
from bench.gpu import tensorrt_checks
from support import assert_close, assert_same_bits, kernels_run, parse_model, random_array, run_sard
from support.gpu import assert_agrees
from support.tensorrt import (
    CLASSIFIER,
    LOOKUP,
    NON_ZERO,
    RANGE,
    RESHAPE,
    Allocator,
    Build,
    Calibrator,
)

PICTURES = random_array(RANGE[1])
SCORES = run_sard(CLASSIFIER, {"image": PICTURES})


def test_the_gpu_check_passes_on_a_small_classifier(driver, tmp_path):
    onnx.save(CLASSIFIER, tmp_path / "model.onnx")
    for _, check in tensorrt_checks.checks(tmp_path / "model.onnx", (1, 2), 8, "driver"):
        check()


@pytest.mark.parametrize("precision", ["FP32", "FP16"])
@pytest.mark.parametrize("version", [8, 10])
def test_a_run_is_queued_and_nothing_waits(driver, caller, version, precision):
    made = Build(CLASSIFIER, {"image": RANGE})
    if precision == "FP16":
        made.config.set_flag(trt.BuilderFlag.FP16)
    context = made.context()
    bindings = [caller.upload(PICTURES), caller.allocate(SCORES[0].nbytes)]
    driver.count("ran:upload", "ran:guard")
    with caller.never_waiting():
        for _ in range(3):
            if version == 8:
                assert context.set_binding_shape(0, PICTURES.shape)
                assert context.execute_async_v2(bindings, caller.stream)
            else:
                assert context.set_input_shape("image", PICTURES.shape)
                assert all(map(context.set_tensor_address, context.engine, bindings))
                assert context.execute_async_v3(caller.stream)
    assert driver["ran:upload"] == 0
    assert_agrees(
        [caller.download(bindings[1], (2, 32))], SCORES, 5e-3 if precision == "FP16" else 1e-4
    )
    assert driver["ran:guard"] == (3 if precision == "FP16" else 0)
    assert made.log.take() == made.log.take(trt.Logger.WARNING) == ""


def test_execute_v2_follows_the_default_stream_and_waits(driver, caller):
    context = Build(CLASSIFIER, {"image": [RANGE[1]] * 3}).context()
    bindings = [caller.allocate(PICTURES.nbytes), caller.allocate(SCORES[0].nbytes)]
    driver.queue_upload(bindings[0], PICTURES, 0)
    assert context.execute_v2(bindings)
    assert_close([caller.download(bindings[1], (2, 32))], SCORES)


def test_an_address_of_the_host_is_refused(caller):
    made = Build(CLASSIFIER, {"image": [RANGE[1]] * 3})
    context = made.context()
    assert not context.execute_v2([PICTURES.ctypes.data, caller.allocate(SCORES[0].nbytes)])
    assert "'image', of shape (2, 3, 8, 8) on cuda:0" in made.log.take()
    assert not context.execute_v2([caller.upload(PICTURES), caller.allocate(16)])
    assert "not CUDA memory" in made.log.take()


def test_conversions_are_queued_and_captured_with_the_run(caller):
    made = Build(CLASSIFIER, {"image": [RANGE[1]] * 3})
    made.network.get_input(0).dtype = made.network.get_output(0).dtype = trt.float16
    context = made.context()
    bindings = [caller.upload(PICTURES.astype(np.float16) * 0), caller.allocate(128)]
    assert context.execute_async_v2(bindings, caller.stream)
    with caller.never_waiting():
        assert context.execute_async_v2(bindings, caller.stream)
    assert context.execute_async_v2(bindings, 0)  # PyTorch captures on a stream of its own.
    with caller.capturing() as replay:
        assert context.execute_async_v2(bindings, caller.stream)
    caller.upload(PICTURES.astype(np.float16), bindings[0])
    replay()
    assert_agrees([caller.download(bindings[1], (2, 32), np.float16).astype("f")], SCORES, 5e-3)


def test_version_8_has_int32_on_the_card(caller):
    context, ids = Build(LOOKUP, {"ids": [(2,)] * 3}).context(), np.int32([4, 1])
    bindings = [caller.upload(ids), caller.allocate(16), caller.allocate(8)]
    assert context.execute_async_v2(bindings, caller.stream)
    assert caller.download(bindings[1], (2, 2)).tolist() == [[8, 9], [2, 3]]
    assert_same_bits(caller.download(bindings[2], 2, np.int32), ids * 2)


@pytest.mark.parametrize("place", ["host", "pinned", "card"])
def test_a_shape_input_may_lie_anywhere(driver, caller, place):
    context = Build(RESHAPE, {"x": [(6,)] * 3}).context()
    x, size = random_array((6,)), np.array([3, 2])
    pinned = driver.create("cuMemHostAlloc", size.nbytes, 0)
    ctypes.memmove(pinned, size.ctypes.data, size.nbytes)
    places = {"host": size.ctypes.data, "pinned": pinned, "card": caller.upload(size)}
    bindings = [caller.upload(x), places[place], caller.allocate(x.nbytes)]
    assert all(map(context.set_tensor_address, context.engine, bindings))
    driver.count("cuCtxSynchronize")
    assert context.get_tensor_shape("y") == (3, 2) and context.execute_async_v3(caller.stream)
    assert (driver["cuCtxSynchronize"] > 0) == (place == "card")
    assert_same_bits(caller.download(bindings[2], 6), x)


def test_an_allocator_gets_a_shape_that_depends_on_data(caller):
    made, allocator = (
        Build(NON_ZERO),
        Allocator(lambda size: caller.upload(np.ones(size, np.uint8))),
    )
    context = made.context()
    context.set_tensor_address("x", caller.upload(np.float32([0, 5, 0, 6])))
    assert all(context.set_output_allocator(name, allocator) for name in ("found", "y"))
    assert context.execute_async_v3(caller.stream)
    assert allocator.shapes["found"] == (1, 2)
    assert caller.download(allocator.addresses["found"], 2, np.int64).tolist() == [1, 3]
    assert caller.download(allocator.addresses["y"], 4).tolist() == [0, -5, 0, -6]
    allocator.allocate = lambda size: allocator.addresses["y"]
    with caller.capturing():
        assert not context.execute_async_v3(caller.stream)
    assert "cannot be captured" in made.log.take()


def test_a_calibrator_gives_addresses_on_the_card(caller):
    made, buffer = Build(CLASSIFIER, {"image": RANGE}), caller.allocate(PICTURES.nbytes)
    made.config.set_flag(trt.BuilderFlag.INT8)
    made.config.int8_calibrator = Calibrator([PICTURES], lambda x: caller.upload(x, buffer))
    serialized = made.serialize()
    assert any("integer" in kernel for kernel in kernels_run(serialized, {"image": PICTURES}))
    assert_agrees(run_sard(serialized, {"image": PICTURES}), SCORES, 0.05)


def test_an_engine_belongs_to_the_current_card_and_records_its_event(driver):
    primary, library = ctypes.c_void_p(), driver.library
    library.cuDevicePrimaryCtxRetain(ctypes.byref(primary), 1)
    library.cuCtxPushCurrent_v2(primary)
    try:
        context = Build(RESHAPE, {"x": [(1,)] * 3}).context()
        memory, size = driver.create("cuMemAlloc_v2", 8, device=1), np.array([1, 1])
        event = driver.create("cuEventCreate", 2, device=1)
        assert all(
            map(context.set_tensor_address, context.engine, [memory, size.ctypes.data, memory + 4])
        )
        driver.count("ran:copy")
        assert context.set_input_consumed_event(event) and context.execute_async_v3(0)
        assert driver["ran:copy"] == 0
        assert driver.call("cuEventSynchronize", event, device=1) == 0 and driver["ran:copy"] == 1
        driver.call("cuMemFree_v2", memory, device=1)
    finally:
        library.cuCtxPopCurrent_v2(ctypes.byref(primary))


def test_the_event_is_recorded_from_a_thread_that_has_no_context(driver, caller):
    context = Build(CLASSIFIER, {"image": [RANGE[1]] * 3}).context()
    bindings = [caller.allocate(PICTURES.nbytes), caller.allocate(SCORES[0].nbytes)]
    driver.queue_upload(bindings[0], PICTURES, 0)
    event = driver.create("cuEventCreate", 2)
    assert context.execute_async_v2(bindings, 0, event)
    assert driver.call("cuEventSynchronize", event) == 0
    assert_close([caller.download(bindings[1], (2, 32))], SCORES)


BUILD = """
from support.tensorrt import *
made = Build(NON_ZERO)
result = [made.serialize() is not None, made.log.take(), made.log.take(trt.Logger.WARNING)]"""


def test_the_cpu_is_used_only_where_there_is_no_gpu(fresh_process):
    (is_built, error, warning), _, _ = fresh_process(BUILD, {"capability": 61})
    assert not is_built and "compute capability 6.1" in error and "CUDA_VISIBLE_DEVICES" in error
    (is_built, error, warning), _, _ = fresh_process(BUILD, {"devices": 0})
    assert is_built and not error and "runs on the CPU" in warning


@pytest.mark.parametrize("second", ["another stream", "execute_v2"])
def test_conversions_follow_the_run_before_on_any_stream(driver, caller, second):
    made = Build(parse_model("m (float[4] x) => (float[4] y) { y = Neg(x) }"))
    made.network.get_input(0).dtype = made.network.get_output(0).dtype = trt.float16
    context, inputs = made.context(), np.float16([[1, 2, 3, 4], [5, 6, 7, 8]])
    first, then = ([caller.upload(x), caller.allocate(x.nbytes)] for x in inputs)
    assert driver.call("cuStreamSynchronize", caller.stream) == 0
    assert context.execute_async_v2(first, caller.stream)
    if second == "execute_v2":
        assert context.execute_v2(then)
    else:
        stream = driver.create("cuStreamCreate", 1)
        assert context.execute_async_v2(then, stream)
        assert driver.call("cuStreamDestroy_v2", stream) == 0
    assert_same_bits([caller.download(y, 4, np.float16) for _, y in (first, then)], list(-inputs))
