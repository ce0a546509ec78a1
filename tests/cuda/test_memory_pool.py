"""The pool of device memory, and CUDA graphs over inputs and outputs that move."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sard
from sard import OrtValue
from sard.capi.onnxruntime_pybind11_state import EPFail
from support import assert_close, assert_same_bits, make_session, parse_model

RANDOM = np.random.default_rng(0)
WIDTH = 16
ROW_BYTES = 4 * WIDTH
WEIGHTS = RANDOM.standard_normal((WIDTH, WIDTH), np.float32)
MODEL = parse_model(
    "m (float[n, 16] x) => (float[n, 16] y) { h = MatMul(x, w) y = Softmax(h) }", {"w": WEIGHTS}
)
# One kernel, and so no CUDA graph. The output is all that it allocates.
NEGATE = parse_model("m (float[n, 16] x) => (float[n, 16] y) { y = Neg(x) }")
COUNTS = ("cuGraphLaunch", "cuLaunchKernel", "cuMemAlloc_v2", "cuMemFree_v2", "cuCtxSynchronize")
ONE_GRAPH = [1, 0, 0, 0, 0]


def sample(rows=3):
    return RANDOM.standard_normal((rows, WIDTH), np.float32)


def expected(x):
    powers = np.exp(x @ WEIGHTS)
    return powers / powers.sum(1, keepdims=True)


def on_card(array):
    return OrtValue.ortvalue_from_numpy(array, "cuda")


def cuda_session(model=MODEL, **options):
    return make_session(model, provider="cuda", **{"tactics": "tiled"} | options)


def run_on_card(session, x):
    """The caller holds the only reference to the output."""
    binding = session.io_binding()
    binding.bind_cpu_input("x", x)
    binding.bind_output("y", "cuda")
    session.run_with_iobinding(binding)
    return binding.get_outputs()[0]


def counted(driver, function, *arguments):
    driver.count(*COUNTS)
    result = function(*arguments)
    return result, [driver[name] for name in COUNTS]


@pytest.mark.parametrize("tactics", ["tiled", "tiled,cublaslt"])
@pytest.mark.parametrize("source", ["host", "fixed", "fresh"])
@pytest.mark.parametrize("target", ["run", "cpu", "cuda", "fixed", "fresh"])
def test_from_the_third_run_there_is_one_graph_and_no_allocation(driver, source, target, tactics):
    session = cuda_session(tactics=tactics)
    binding, fixed_input, fixed_output = session.io_binding(), on_card(sample()), on_card(sample())
    if target in ("cpu", "cuda"):
        binding.bind_output("y", target)
    previous = None
    for number in range(1, 7):
        x = sample()
        fixed_input.update_inplace(x)
        fed = {"host": x, "fixed": fixed_input, "fresh": on_card(x)}[source]
        if target in ("fixed", "fresh"):
            binding.bind_ortvalue_output("y", fixed_output if target == "fixed" else on_card(x))
        if target == "run":
            (y,), counts = counted(driver, session.run, None, {"x": fed})
        else:
            binding.bind_cpu_input("x", fed)
            _, counts = counted(driver, session.run_with_iobinding, binding)
            (y,) = binding.get_outputs()
        assert number < 3 or counts == ONE_GRAPH
        assert_close(np.asarray(y), expected(x))
        if previous and target != "fixed":
            assert_same_bits(np.asarray(previous[0]), previous[1])
        previous = y, np.array(y)


def test_outputs_that_are_kept_stay_intact_and_outlive_the_session(driver):
    session, inputs, outputs = cuda_session(), [sample() for _ in range(20)], []
    for x in inputs:
        y, counts = counted(driver, run_on_card, session, x)
        assert len(outputs) < 2 or counts == [1, 0, 1, 0, 0]
        outputs.append(y)
    del session
    assert_close([y.numpy() for y in outputs], [expected(x) for x in inputs])


def test_shapes_that_alternate_each_keep_their_graph(driver):
    session = cuda_session()
    for number, rows in enumerate([40, 3, 7] * 5):
        x = sample(rows)
        fed = on_card(x)
        y, counts = counted(driver, run_on_card, session, fed)
        assert number < 6 or counts == ONE_GRAPH
        assert_close(y.numpy(), expected(x))


def test_outputs_of_every_origin_come_from_the_pool(driver):
    model = parse_model(
        """m (float[n, 16] x) => (float[n, 16] x, float[16, 16] w, int64[2] shape, float[n, 16] y,
                                  int64[2, k] found) {
            shape = Shape(x)  h = MatMul(x, w)  y = Softmax(h)  found = NonZero(y)
        }""",
        {"w": WEIGHTS},
    )
    session = cuda_session(model)
    binding = session.io_binding()
    for output in session.get_outputs():
        binding.bind_output(output.name, "cuda")
    for number in range(1, 7):
        x = sample()
        binding.bind_ortvalue_input("x", on_card(x))
        _, counts = counted(driver, session.run_with_iobinding, binding)
        assert number < 3 or counts[2] == 0
        assert_close(binding.copy_outputs_to_cpu(), make_session(model).run(None, {"x": x}))


def test_a_pointer_that_moves_may_have_any_alignment(driver):
    session, memory = cuda_session(tactics="tiled,cublaslt"), driver.create("cuMemAlloc_v2", 4096)
    binding = session.io_binding()
    for offset in (4, 260, 0, 8, 512, 12):
        x = sample()
        driver.queue_upload(memory + offset, x, 0)
        binding.bind_input("x", "cuda", 0, np.float32, x.shape, memory + offset)
        binding.bind_output("y", "cuda", 0, np.float32, x.shape, memory + 2048 + offset)
        _, counts = counted(driver, session.run_with_iobinding, binding)
        assert_close(binding.copy_outputs_to_cpu(), [expected(x)])
    assert counts == ONE_GRAPH
    driver.call("cuMemFree_v2", memory)


def test_an_input_that_stops_moving_is_read_in_place_again(driver):
    session, x = cuda_session(), sample()
    first, second, copies = on_card(x), on_card(x), []
    for fed in [first] + [second] * 70:
        driver.count("ran:device_copy")
        (y,), counts = counted(driver, session.run, None, {"x": fed})
        assert not copies or counts[0] == 1
        assert_close(y, expected(x))
        copies.append(driver["ran:device_copy"])
    assert copies == [0] + [1] * 64 + [0] * 6


def test_large_inputs_that_move_are_not_copied(driver):
    text = "m (float[n, 16] x) => (float[m, 16] y) { s = Slice(x, a, b) h = Neg(s) y = Softmax(h) }"
    session = cuda_session(parse_model(text, {"a": np.int64([0]), "b": np.int64([2])}))
    driver.count("ran:device_copy")
    for _ in range(3):
        fed = OrtValue.ortvalue_from_shape_and_type([2**25 // ROW_BYTES, WIDTH], np.float32, "cuda")
        assert_close(session.run(None, {"x": fed}), [np.full((2, WIDTH), 1 / WIDTH, np.float32)])
    assert driver["ran:device_copy"] == 0


@pytest.mark.parametrize("export", ["__dlpack__", "data_ptr"])
def test_memory_is_not_reused_under_a_consumers_queued_work(driver, export):
    session, x, stream = cuda_session(), sample(), driver.create("cuStreamCreate", 1)
    y, host = run_on_card(session, x), driver.create("cuMemHostAlloc", x.nbytes, 0)
    if export == "data_ptr":
        address = y.data_ptr()
    else:
        capsule = y.__dlpack__(stream=stream)
        get_pointer = ctypes.PYFUNCTYPE(
            ctypes.POINTER(ctypes.c_uint64), ctypes.py_object, ctypes.c_char_p
        )(("PyCapsule_GetPointer", ctypes.pythonapi))
        address = get_pointer(capsule, b"dltensor")[0]
        del capsule
    assert driver.call("cuMemcpyDtoHAsync_v2", host, address, x.nbytes, stream) == 0
    del y
    assert run_on_card(session, sample()).data_ptr() == address
    assert driver.call("cuStreamSynchronize", stream) == 0
    read = np.frombuffer(ctypes.string_at(host, x.nbytes), x.dtype).reshape(x.shape)
    assert_close(read, expected(x))


def test_a_pool_keeps_only_what_two_runs_take_until_its_session_goes(driver):
    before, x = driver["live:bytes"], sample()
    session, fed = cuda_session(NEGATE), on_card(x)
    outputs = [run_on_card(session, fed) for _ in range(10)]
    del outputs, fed
    assert driver["live:bytes"] - before == 2 * x.nbytes
    del session
    assert driver["live:bytes"] == before


def test_a_pool_forgets_sizes_that_are_outgrown_or_no_longer_used(driver):
    session, before = cuda_session(NEGATE), driver["live:bytes"]
    for rows in range(20, 30):
        run_on_card(session, on_card(sample(rows)))
        assert driver["live:bytes"] - before == rows * ROW_BYTES
    for _ in range(20):
        run_on_card(session, on_card(sample(1)))
    assert driver["live:bytes"] - before == ROW_BYTES


def test_a_full_card_gets_the_idle_memory_back(driver):
    session, x = cuda_session(NEGATE), sample(100)
    run_on_card(session, on_card(x))
    driver["memory"] = driver["live:bytes"]
    assert_same_bits(on_card(x).numpy(), x)


@pytest.mark.parametrize("stays", [False, True])
def test_idle_memory_counts_against_the_limit_and_gives_way(driver, stays):
    limit, before = 1_000_000, driver["live:bytes"]
    session = cuda_session(NEGATE, memory_limit=limit)
    small, large = on_card(sample(300_000 // ROW_BYTES)), on_card(sample(800_000 // ROW_BYTES))
    inputs_bytes = driver["live:bytes"] - before
    outputs = [run_on_card(session, large) for _ in range(2)]
    del outputs
    assert limit / 2 < driver["live:bytes"] - before - inputs_bytes <= limit
    for _ in range(2):
        y = run_on_card(session, small) if stays else session.run(None, {"x": small})[0]
        assert_same_bits(np.asarray(y), -small.numpy())
        del y
        assert driver["live:bytes"] - before - inputs_bytes <= limit
    with pytest.raises(sard.MemoryExceeded):
        run_on_card(session, on_card(sample(limit // ROW_BYTES)))


def test_without_room_to_copy_a_moving_input_the_run_does_without_a_graph(driver):
    session, inputs = cuda_session(), [sample() for _ in range(4)]
    fed = [on_card(x) for x in inputs]
    session.run(None, {"x": fed[-1]})
    driver["memory"] = driver["live:bytes"]
    for x, value in zip(inputs, fed, strict=True):
        results, counts = counted(driver, session.run, None, {"x": value})
        assert counts[0] == 0
        assert_close(results, [expected(x)])


def test_threads_release_each_others_outputs(driver):
    session, inputs = cuda_session(), [sample() for _ in range(60)]
    with ThreadPoolExecutor(6) as threads:
        outputs = threads.map(lambda x: run_on_card(session, on_card(x)), inputs)
        assert_close([y.numpy() for y in outputs], [expected(x) for x in inputs])


def test_every_call_of_runs_on_moving_values_may_fail(driver):
    inputs = [sample() for _ in range(4)]
    fed, errors = [on_card(x) for x in inputs], 0
    for call in range(1, 1000):
        session, results = cuda_session(), []
        driver["fail:any"] = call
        for x, value in zip(inputs, fed, strict=True):
            try:
                results.append((run_on_card(session, value), x))
                run_on_card(session, value).data_ptr()
            except EPFail:
                errors += 1
        is_over, driver["fail:any"] = driver["fail:any"] > 0, 0
        assert_close([y.numpy() for y, _ in results], [expected(x) for _, x in results])
        assert driver.take_violations() == "", f"after call {call} failed"
        if is_over:
            break
    assert is_over
    assert errors > 10


def test_values_that_cross_stages_and_loops_may_move(driver):
    text = """m (float[n, 16] x, int64 trips) => (float[n, 16] y, float[n, k] part) {
        h = MatMul(x, w)  s = Softmax(h)
        y = Loop(trips, "", x) <
            body = b (int64 i, bool go, float[n, 16] v) => (bool on, float[n, 16] u) {
            on = Identity(go)  a = MatMul(v, w)  c = Add(a, s)  u = Softmax(c)
        }>
        t = Slice(s, zero, one, one)  g = Mul(t, y)  part = Softmax(g)
    }"""
    model = parse_model(text, {"w": WEIGHTS, "zero": np.int64([0]), "one": np.int64([1])})
    session, judge = cuda_session(model), make_session(model)
    binding = session.io_binding()
    for name in ("y", "part"):
        binding.bind_output(name, "cuda")
    for number in range(1, 7):
        feed = {"x": sample(), "trips": np.array(3)}
        binding.bind_ortvalue_input("x", on_card(feed["x"]))
        binding.bind_cpu_input("trips", feed["trips"])
        _, counts = counted(driver, session.run_with_iobinding, binding)
        assert number < 4 or (counts[0] >= 3 and counts[2] == 0)
        assert_close(binding.copy_outputs_to_cpu(), judge.run(None, feed))
