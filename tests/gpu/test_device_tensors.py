"""Tensors that stay on the device: OrtValue and IO binding, on OpenCL or on CUDA's stand-in."""

import ctypes
import json
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import sard
from sard import OrtValue, _core
from sard._element_types import number_of
from sard._values import tensor_at
from sard.capi.onnxruntime_pybind11_state import EPFail, InvalidArgument
from support import assert_close, assert_same_bits, make_session, parse_model
from support.gpu import PROVIDER as DEVICE

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
TEXT = "m (float[n, 4] x) => (float[n, 4] y) { h = MatMul(x, w) y = Relu(h) }"
WEIGHTS = np.arange(16, dtype=np.float32).reshape(4, 4) / 8 - 1
MODEL = parse_model(TEXT, {"w": WEIGHTS})
Y = np.maximum(X @ WEIGHTS, 0)


def on_device(array):
    return OrtValue.ortvalue_from_numpy(array, DEVICE)


@pytest.mark.parametrize(
    "array",
    [X, X.T, X[:0], np.array(7), X > 0, X.astype(ml_dtypes.int4), X.astype(np.complex128)],
    ids=["dense", "strided", "empty", "scalar", "bool", "int4", "complex"],
)
def test_a_value_goes_there_and_back(array):
    value = on_device(array)
    assert (value.device_name(), value.shape()) == (DEVICE, list(array.shape))
    assert_same_bits(value.numpy(), array)
    zeros = OrtValue.ortvalue_from_shape_and_type(array.shape, value.element_type(), DEVICE)
    assert_same_bits(zeros.numpy(), np.zeros_like(array))
    zeros.update_inplace(value)
    assert_same_bits(zeros.numpy(), array)


@pytest.mark.parametrize(("is_bound", "transfers"), [(True, []), (False, ["upload", "download"])])
def test_with_both_ends_bound_a_run_copies_nothing(tmp_path, is_bound, transfers):
    session = make_session(MODEL, provider=DEVICE, profile_prefix=str(tmp_path / "trace"))
    x, y = (OrtValue.ortvalue_from_numpy(X.copy(), DEVICE if is_bound else "cpu") for _ in "xy")
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    session.run_with_iobinding(binding)
    assert_close(y.numpy(), Y)
    events = json.loads(Path(session.end_profiling()).read_text())
    kernels = [event["args"]["kernel"] for event in events if event["cat"] == "Node"]
    assert [name for name in kernels if name in ("upload", "download", "copy")] == transfers


def test_an_output_stays_on_the_device_and_feeds_the_next_run():
    session = make_session(MODEL, provider=DEVICE)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    binding.bind_output("y", DEVICE)
    expected, kept = X, []
    for _ in range(4):
        session.run_with_iobinding(binding)
        (y,) = binding.get_outputs()
        assert y.device_name() == DEVICE
        expected = np.maximum(expected @ WEIGHTS, 0)
        kept.append((y, expected))
        binding.bind_ortvalue_input("x", y)
    assert session.run_with_ort_values(None, {"x": y})[0].device_name() == "cpu"
    del session, binding
    assert_close([y.numpy() for y, _ in kept], [expected for _, expected in kept])


def test_an_output_may_overwrite_the_input():
    session, state = make_session(MODEL, provider=DEVICE), on_device(X)
    binding = session.io_binding()
    binding.bind_input("x", DEVICE, 0, np.float32, X.shape, state.data_ptr())
    binding.bind_ortvalue_output("y", state)
    session.run_with_iobinding(binding)
    assert_close(state.numpy(), Y)


@pytest.mark.parametrize("rows", [3, 0])
@pytest.mark.parametrize("source", ["cpu", DEVICE])
@pytest.mark.parametrize("target", ["cpu", DEVICE])
def test_outputs_of_every_origin_arrive_where_they_are_asked_for(rows, source, target):
    model = parse_model(
        """m (float[n, 4] x) => (float[n, 4] x, float[4, 4] w, int64[2] shape, float[4, n] turned,
                                 int64[2, k] found) {
            shape = Shape(x)  turned = Transpose(x)  found = NonZero(x)
        }""",
        {"w": WEIGHTS},
    )
    session, x = make_session(model, provider=DEVICE), X[:rows]
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", OrtValue.ortvalue_from_numpy(x, source))
    for output in session.get_outputs():
        binding.bind_output(output.name, target)
    session.run_with_iobinding(binding)
    assert {value.device_name() for value in binding.get_outputs()} == {target}
    expected = [x, WEIGHTS, np.array(x.shape), x.T, np.array(np.nonzero(x))]
    assert_same_bits(binding.copy_outputs_to_cpu(), expected)


def test_mistakes_are_named():
    value = on_device(X)
    with pytest.raises(InvalidArgument, match=f"'x' is on {DEVICE}:0, but the model runs on cpu"):
        make_session(MODEL).run(None, {"x": value})
    with pytest.raises(InvalidArgument, match="strings cannot be on a GPU"):
        on_device(np.array(["text"]))
    with pytest.raises(EPFail, match=f"{DEVICE}:99 is not available"):
        OrtValue.ortvalue_from_numpy(X, f"{DEVICE}:99")
    session = make_session(MODEL, provider=DEVICE)
    binding = session.io_binding()
    for address, rows in ((X.ctypes.data, 3), (value.data_ptr(), 300)):
        with pytest.raises(InvalidArgument, match="memory"):
            binding.bind_input("x", DEVICE, 0, np.float32, (rows, 4), address)
    binding.bind_ortvalue_input("x", value)
    binding.bind_ortvalue_output("y", on_device(X[:2]))
    with pytest.raises(InvalidArgument, match=r"shape \[3, 4\], but is bound to"):
        session.run_with_iobinding(binding)
    sequences = parse_model("m (seq(float[]) s) => (int64 n) { n = SequenceLength(s) }")
    with pytest.raises(InvalidArgument, match="only tensors on the host"):
        make_session(sequences, provider=DEVICE).run(None, {"s": [value]})


def test_the_c_functions_follow_strides_and_refuse_mistakes():
    library = ctypes.CDLL(str(Path(sard.__file__).parents[2] / "src/libsard.so"))
    library.sard_tensor_data.restype = ctypes.c_void_p
    error, float32 = ctypes.create_string_buffer(1024), 1

    def tensor(function, *arguments):
        made = ctypes.c_void_p()
        assert function(*arguments, ctypes.byref(made), error) == 0, error.value
        return made

    def sizes(*numbers):
        return (ctypes.c_int64 * len(numbers))(*numbers)

    create, name = library.sard_tensor_create_on, DEVICE.encode()
    whole = tensor(create, name, 0, float32, 2, sizes(3, 4), X.tobytes())
    corner = ctypes.c_void_p(library.sard_tensor_data(whole) + 9 * 4)
    column = tensor(library.sard_tensor_wrap_on, name, 0, float32, 1, sizes(3), sizes(-4), corner)
    given = tensor(create, b"cpu", 0, float32, 1, sizes(3), np.float32([7, 8, 9]).tobytes())
    assert library.sard_tensor_copy(column, given, error) == 0
    back, expected = tensor(library.sard_tensor_convert, whole, float32), X.copy()
    expected[::-1, 1] = 7, 8, 9
    assert ctypes.string_at(library.sard_tensor_data(back), X.nbytes) == expected.tobytes()
    assert library.sard_tensor_copy(whole, given, error) != 0
    assert b"[3] cannot be copied into float32 of shape [3, 4]" in error.value
    for provider, number in ((None, 0), (b"auto", 0), (b"gpu", 0), (name, -1)):
        assert library.sard_device_wait(provider, number, error) == 1
    for made in (column, whole, given, back):
        library.sard_tensor_release(made)


def test_a_copy_on_the_device_may_overlap_its_source():
    whole = on_device(X)
    whole.update_inplace(whole)
    first, middle, last = (
        OrtValue(tensor_at(whole._device, whole.data_ptr() + 4 * start, np.float32, [4]))
        for start in (0, 2, 8)
    )
    middle.update_inplace(first)
    last.update_inplace(middle)
    assert_same_bits(whole.numpy().ravel(), X.ravel()[[0, 1, 0, 1, 2, 3, 6, 7, 0, 1, 2, 3]])


def test_a_new_output_reuses_the_memory_of_one_that_was_dropped():
    session = make_session(MODEL, provider=DEVICE)
    binding, addresses, others = session.io_binding(), set(), []
    binding.bind_output("y", DEVICE)
    for scale in range(1, 7):
        binding.bind_cpu_input("x", scale * X)
        session.run_with_iobinding(binding)
        assert_close(binding.copy_outputs_to_cpu(), [scale * Y])
        addresses.add(binding.get_outputs()[0].data_ptr())
        others.append(on_device(X))  # this would take the memory if it had been freed
    assert len(addresses) == 2


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
@pytest.mark.parametrize("view", [np.s_[:3, 1:5], np.s_[5::-2, ::2], np.s_[1:4, 6:2:-1]])
def test_a_strided_output_leaves_its_gaps_alone_and_may_overlap_the_input(dtype, view):
    text = f"m (float[3, 4] x) => (y) {{ y = Cast<to = {number_of(dtype)}>(x) }}"
    context = _core.Context(make_session(parse_model(text), provider=DEVICE)._model)
    x, expected = abs(X), np.zeros((6, 8), dtype)
    expected.reshape(-1).view(np.float32)[:12] = x.ravel()
    whole, part = on_device(expected), expected[view]
    start = whole.data_ptr() + part.ctypes.data - expected.ctypes.data
    strides = tuple(stride // part.itemsize for stride in part.strides)
    layout = (number_of(dtype), part.shape, start, None, False, strides)
    source = tensor_at(whole._device, whole.data_ptr(), np.float32, x.shape)
    context.run((source,), (_core.tensor_from_address((DEVICE, 0), *layout),), None)
    part[...] = x
    assert_same_bits(whole.numpy(), expected)
