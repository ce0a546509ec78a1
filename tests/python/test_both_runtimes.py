"""Every test here runs on onnxruntime and on Sard, so it shows that the two behave alike."""

import collections
import importlib
import json
import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime.datasets
import pytest

import sard.datasets
from support import assert_close, parse_model, random_array, run_python

CPU = ["CPUExecutionProvider"]
FOREVER = {"trips": np.array(2**62)}


@pytest.fixture(params=["onnxruntime", "sard"])
def ort(request):
    return importlib.import_module(request.param)


@pytest.fixture
def errors(ort):
    return importlib.import_module(f"{ort.__name__}.capi.onnxruntime_pybind11_state")


@pytest.fixture
def session(ort, linear):
    return ort.InferenceSession(linear.path, providers=CPU)


def load(ort, text, initializers=None, options=None):
    model = parse_model(text, initializers, opset=18)
    return ort.InferenceSession(model.SerializeToString(), options, CPU)


def described(ports):
    return [(port.name, port.type, port.shape) for port in ports]


@pytest.mark.parametrize("source", [str, Path, Path.read_bytes])
def test_sources(ort, linear, source):
    session = ort.InferenceSession(source(linear.path))
    assert_close(session.run(None, {"x": linear.x}), [linear.answer(linear.x)])
    assert session._model_path == (None if source is Path.read_bytes else str(linear.path))


def test_output_selection(ort):
    session = load(ort, "g (float[2] x) => (float[2] a, float[2] b) { a = Neg(x) b = Relu(x) }")
    x = np.array([1, -2], np.float32)
    a, b = -x, np.maximum(x, 0)
    assert_close(session.run([], {"x": x}), [a, b])
    assert_close(session.run(("b", "a", "b"), {"x": x}), [b, a, b])
    assert_close(session.run(output_names=["b"], input_feed={"x": x}, run_options=None), [b])


def test_feeds(ort, session, linear):
    wide = np.arange(24, dtype=np.float32).reshape(3, 8)
    frozen = wide[:, :4].copy()
    frozen.flags.writeable = False
    value = ort.OrtValue.ortvalue_from_numpy(linear.x)
    for x in (
        wide[::-1, ::2],
        np.asfortranarray(frozen),
        frozen,
        frozen[:0],
        [[1, 2, 3, 4]],
        value,
    ):
        expected = linear.answer(np.asarray(x, np.float32))
        assert_close(session.run(None, {"x": x}), [expected])


def test_outputs_belong_to_the_caller(ort):
    text = "g (float[2] x) => (float[2] same, float[2] k) { same = Identity(x) k = Identity(w) }"
    ones = np.ones(2, np.float32)
    session = load(ort, text, {"w": ones})
    x = np.array([3, 4], np.float32)
    same, constant = session.run(None, {"x": x})
    same[:] = constant[:] = 9
    assert x.tolist() == [3, 4]
    assert_close(session.run(None, {"x": x}), [x, ones])
    del session
    assert same.tolist() == constant.tolist() == [9, 9]


def test_strings(ort):
    session = load(ort, "g (string[N] x) => (string[N] y) { y = Identity(x) }")
    words = ["", "café", "日本語"]
    for x in (words, np.array(words), np.array(words, object)):
        assert_close(session.run(None, {"x": x}), [np.array(words, object)])
    assert session.run(None, {"x": np.array([np.nan, 1], object)})[0].tolist() == ["nan", "1"]


def test_sequences_and_optionals(ort):
    session = load(
        ort,
        """g (seq(float[N]) s, optional(float[2]) o) => (seq(float[N]) t, optional(float[2]) p) {
            t = Identity(s)
            p = Identity(o)
        }""",
    )
    assert described(session.get_inputs()) == [
        ("s", "seq(tensor(float))", []),
        ("o", "optional(tensor(float))", [2]),
    ]
    pair, triple = np.ones(2, np.float32), np.zeros(3, np.float32)
    assert_close(session.run(None, {"s": [pair, triple], "o": pair}), [[pair, triple], pair])
    assert session.run(None, {"s": [], "o": None}) == [[], None]
    assert session.run(None, {"s": []}) == [[], None]


def test_maps(ort):
    session = load(
        ort,
        """g (map(string, float) x) => (seq(map(int64, float)) y) {
            row = ai.onnx.ml.DictVectorizer<string_vocabulary=["a", "b"]>(x)
            y = ai.onnx.ml.ZipMap<classlabels_int64s=[10, 20]>(row)
        }""",
    )
    assert session.get_inputs()[0].type == "map(string,tensor(float))"
    assert session.get_outputs()[0].type == "seq(map(int64,tensor(float)))"
    assert session.run(None, {"x": {"b": 2.5, "c": 1.0}}) == [[{10: 0.0, 20: 2.5}]]


def test_ports_and_overridable_initializers(ort):
    text = "g (float[N, ?, 2] x, float[2] w) => (float[N, ?, 2] y) { y = Add(x, w) }"
    session = load(ort, text, {"w": np.array([1, 2], np.float32)})
    assert described(session.get_inputs()) == [("x", "tensor(float)", ["N", None, 2])]
    assert described(session.get_outputs()) == [("y", "tensor(float)", ["N", None, 2])]
    (w,) = session.get_overridable_initializers()
    assert isinstance(w, ort.NodeArg)
    assert str(w) == "NodeArg(name='w', type='tensor(float)', shape=[2])"
    x = np.zeros((1, 1, 2), np.float32)
    assert session.run(None, {"x": x, "w": np.array([5, 6], "f")})[0].tolist() == [[[5, 6]]]
    assert session.run(None, {"x": x})[0].tolist() == [[[1, 2]]]


def test_metadata(ort, linear):
    model = onnx.load(linear.path)
    model.producer_name, model.domain = "maker", "org.example"
    model.doc_string, model.graph.doc_string = 'a "model"\nof ü', "a graph"
    metadata = ort.InferenceSession(model.SerializeToString()).get_modelmeta()
    assert isinstance(metadata, ort.ModelMetadata)
    assert (metadata.producer_name, metadata.domain) == ("maker", "org.example")
    assert (metadata.description, metadata.graph_description) == (model.doc_string, "a graph")
    assert (metadata.graph_name, metadata.version) == ("g", 7)
    assert metadata.custom_metadata_map == {"author": "tests"}


def test_session_options_round_trip(ort, linear):
    levels = ort.GraphOptimizationLevel
    defaults_and_changes = {
        "enable_cpu_mem_arena": (True, False),
        "enable_mem_pattern": (True, False),
        "enable_mem_reuse": (True, False),
        "execution_mode": (ort.ExecutionMode.ORT_SEQUENTIAL, ort.ExecutionMode.ORT_PARALLEL),
        "execution_order": (ort.ExecutionOrder.DEFAULT, ort.ExecutionOrder.PRIORITY_BASED),
        "graph_optimization_level": (levels.ORT_ENABLE_ALL, levels.ORT_ENABLE_BASIC),
        "inter_op_num_threads": (0, 2),
        "intra_op_num_threads": (0, 1),
        "log_severity_level": (-1, 3),
        "log_verbosity_level": (0, 1),
        "logid": ("", "mine"),
        "profile_file_prefix": ("onnxruntime_profile_", "trace"),
        "use_deterministic_compute": (False, True),
    }
    options = ort.SessionOptions()
    for name, (default, change) in defaults_and_changes.items():
        assert getattr(options, name) == default
        setattr(options, name, change)
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_free_dimension_override_by_name("N", 5)
    session = ort.InferenceSession(linear.path, options)
    options.logid = "changed later"
    kept = session.get_session_options()
    for name, (_, change) in defaults_and_changes.items():
        assert getattr(kept, name) == change
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    assert session.get_inputs()[0].shape == [5, 4]


def test_options_refuse_mistakes(ort):
    options = ort.SessionOptions()
    with pytest.raises(AttributeError):
        options.intra_op_threads = 1
    with pytest.raises(TypeError):
        options.intra_op_num_threads = "1"
    with pytest.raises(RuntimeError, match="does not have configuration with key: a"):
        options.get_session_config_entry("a")
    with pytest.raises(RuntimeError, match="does not have configuration with key: a"):
        ort.RunOptions().get_run_config_entry("a")


def test_optimization_levels(ort, linear):
    levels = ort.GraphOptimizationLevel.__members__.values()
    assert [int(level) for level in levels] == [0, 1, 2, 3, 99]
    for level in levels:
        assert str(level) == f"GraphOptimizationLevel.{level.name}"
        options = ort.SessionOptions()
        options.graph_optimization_level = level
        session = ort.InferenceSession(linear.path, options)
        assert_close(session.run(None, {"x": linear.x}), [linear.answer(linear.x)])


def test_optimized_model_is_saved(ort, linear, tmp_path):
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    ort.InferenceSession(linear.path, options)
    session = ort.InferenceSession(options.optimized_model_filepath)
    assert_close(session.run(None, {"x": linear.x}), [linear.answer(linear.x)])


def test_providers(ort, session, linear):
    assert ort.get_available_providers()[-1] == CPU[0]
    assert set(ort.get_available_providers()) <= set(ort.get_all_providers())
    assert ort.get_device() in ("CPU", "GPU")
    assert session.get_providers() == CPU
    assert session.get_provider_options() == {CPU[0]: {}}
    with pytest.warns(UserWarning, match="CoreMLExecutionProvider"):
        session.set_providers(["CoreMLExecutionProvider", *CPU])
    assert session.get_providers()[-1] == CPU[0]
    assert_close(session.run(None, {"x": linear.x}), [linear.answer(linear.x)])
    for providers, options in [([1], None), (CPU, [{}, {}]), (CPU, [1]), ([(CPU[0], {})], [{}])]:
        with pytest.raises(ValueError, match="provider"):
            session.set_providers(providers, options)


@pytest.mark.filterwarnings("ignore:Specified provider", "ignore:Duplicate provider")
@pytest.mark.parametrize(
    ("providers", "options"), [(CPU, []), (CPU, {}), (CPU, [None]), ({*CPU}, None), (*CPU, None)]
)
def test_loosely_written_providers(ort, linear, providers, options):
    assert ort.InferenceSession(linear.path, None, providers, options).get_providers() == CPU


def test_a_switch_takes_numpys_bool(ort):
    options = ort.SessionOptions()
    options.enable_profiling = np.True_
    assert options.enable_profiling is True


def test_errors_of_a_run(session, errors, linear):
    x = linear.x
    for names, feed in [
        (None, {"x": np.zeros((1, 5), np.float32)}),
        (None, {"x": x[0]}),
        (None, {"x": x.astype(np.float64)}),
        (None, {"x": x, "extra": x}),
        (["nothing"], {"x": x}),
    ]:
        with pytest.raises(errors.InvalidArgument):
            session.run(names, feed)
    with pytest.raises(ValueError, match=r"Required inputs \(\['x'\]\) are missing .*'input'"):
        session.run(None, {"input": x})
    with pytest.raises(TypeError):
        session.run("y", {"x": x})
    assert_close(session.run(None, {"x": x}), [linear.answer(x)])


def test_index_out_of_range(ort, errors):
    session = load(ort, "g (float[2] x, int64[1] i) => (float[1] y) { y = Gather(x, i) }")
    with pytest.raises(errors.InvalidArgument):
        session.run(None, {"x": np.zeros(2, np.float32), "i": np.array([9])})


def test_errors_of_loading(ort, errors, linear, tmp_path):
    with pytest.raises(errors.NoSuchFile, match="absent"):
        ort.InferenceSession(tmp_path / "absent.onnx")
    for data in (b"<html></html>", linear.path.read_bytes()[:60]):
        with pytest.raises(errors.InvalidProtobuf):
            ort.InferenceSession(data)
    with pytest.raises(errors.InvalidGraph):
        load(ort, "g (float x) => (float y) { y = Relu(x, x) }")
    with pytest.raises(TypeError, match="Unable to load from type"):
        ort.InferenceSession(onnx.load(linear.path))


def test_terminate(ort, errors, counter):
    session = ort.InferenceSession(counter)
    options = ort.RunOptions()
    assert options.terminate is False
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    for feed in (FOREVER, {"trips": np.array(1)}):
        with pytest.raises(errors.Fail, match="terminate flag"):
            session.run(None, feed, options)
    options.terminate = False
    assert session.run(None, {"trips": np.array(3)}, options) == [3]


def test_run_async(ort, linear):
    options = ort.SessionOptions()
    options.intra_op_num_threads = 2
    session = ort.InferenceSession(linear.path, options)
    calls = queue.Queue()
    good, bad = {"x": linear.x}, {"x": linear.x[0]}
    session.run_async(None, good, lambda *call: calls.put(call), "first")
    outputs, user_data, message = calls.get(timeout=60)
    assert_close(outputs, [linear.answer(linear.x)])
    assert (user_data, message) == ("first", "")
    session.run_async(["y"], bad, lambda *call: calls.put(call), "second")
    outputs, user_data, message = calls.get(timeout=60)
    assert (outputs, user_data) == ([], "second")
    assert "x" in message
    with pytest.raises(ValueError, match="Required inputs"):
        session.run_async(None, {}, print, None)


def test_profiling(ort, session, linear, tmp_path):
    assert session.end_profiling() == ""
    options = ort.SessionOptions()
    options.enable_profiling = True
    options.profile_file_prefix = str(tmp_path / "trace")
    session = ort.InferenceSession(linear.path, options)
    for _ in range(3):
        session.run(None, {"x": linear.x})
    assert session.get_profiling_start_time_ns() > 0
    path = Path(session.end_profiling())
    assert path.match(f"{tmp_path}/trace_*.json")
    events = json.loads(path.read_text())
    assert all(event["ph"] == "X" and event["dur"] >= 0 for event in events)
    steps = collections.Counter(e["args"]["op_name"] for e in events if e["cat"] == "Node")
    assert set(steps.values()) == {3}
    assert session.end_profiling() == ""


def test_ortvalue(ort):
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    value = ort.OrtValue.ortvalue_from_numpy(x, "cpu", 0)
    assert (value.shape(), value.data_type(), value.element_type()) == ([2, 3], "tensor(float)", 1)
    assert (value.device_name(), value.tensor_size_in_bytes()) == ("cpu", 24)
    assert (value.is_tensor(), value.has_value()) == (True, True)
    assert (value.is_sparse_tensor(), value.is_tensor_sequence()) == (False, False)
    assert value.data_ptr() == x.ctypes.data
    value.update_inplace(np.ones((3, 2), np.float32).T)
    assert x.tolist() == value.numpy().tolist() == [[1] * 3] * 2
    with pytest.raises(RuntimeError):
        value.update_inplace(np.ones(5, np.float32))
    for element_type in (np.int64, onnx.TensorProto.INT64):
        empty = ort.OrtValue.ortvalue_from_shape_and_type([2, 1], element_type)
        assert (empty.shape(), empty.data_type()) == ([2, 1], "tensor(int64)")
    raw = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(np.ones(2, np.uint16), 16)
    assert raw.data_type() == "tensor(bfloat16)"


def test_dlpack(ort):
    x = np.arange(6, dtype=np.int32).reshape(2, 3)
    for source in (x, x.__dlpack__(), ort.OrtValue.ortvalue_from_numpy(x)):
        value = ort.OrtValue.from_dlpack(source)
        assert value.__dlpack_device__() == (1, 0)
        back = np.from_dlpack(value)
        assert_close(back, x)
        assert np.shares_memory(back, x)


def test_run_with_ort_values(ort, session, linear):
    (y,) = session.run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(linear.x)})
    assert isinstance(y, ort.OrtValue)
    assert_close(y.numpy(), linear.answer(linear.x))


def test_binding_allocates_outputs(ort, session, linear):
    binding = ort.IOBinding(session)
    binding.bind_cpu_input("x", linear.x)
    binding.bind_output("y")
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    binding.synchronize_outputs()
    assert_close(binding.copy_outputs_to_cpu(), [linear.answer(linear.x)])
    assert_close(binding.get_outputs()[0].numpy(), linear.answer(linear.x))


def test_binding_to_pointers(session, linear):
    x, y = linear.x.copy(), np.empty((1, 3), np.float32)
    binding = session.io_binding()
    binding.bind_input("x", "cpu", 0, np.float32, x.shape, x.ctypes.data)
    binding.bind_output("y", "cpu", 0, onnx.TensorProto.FLOAT, [1, 3], y.ctypes.data)
    for _ in range(2):
        x += 1
        y[:] = np.nan
        session.run_with_iobinding(binding)
        assert_close(y, linear.answer(x))


def test_binding_to_ortvalues(ort, session, linear):
    x = ort.OrtValue.ortvalue_from_shape_and_type([1, 4], np.float32)
    y = ort.OrtValue.ortvalue_from_shape_and_type([1, 3], np.float32)
    binding = session.io_binding()
    binding.bind_ortvalue_input("x", x)
    binding.bind_ortvalue_output("y", y)
    x.update_inplace(linear.x)
    session.run_with_iobinding(binding, ort.RunOptions())
    assert_close(y.numpy(), linear.answer(linear.x))
    assert binding.get_outputs()[0].data_ptr() == y.data_ptr()


def test_errors_of_binding(ort, session, linear):
    binding = session.io_binding()
    with pytest.raises(RuntimeError, match="nothing"):
        binding.bind_cpu_input("nothing", linear.x)
    with pytest.raises(ValueError, match="element_type"):
        binding.bind_output("y", buffer_ptr=linear.x.ctypes.data)
    binding.bind_cpu_input("x", linear.x)
    binding.bind_ortvalue_output("y", ort.OrtValue.ortvalue_from_shape_and_type([2, 3], np.float32))
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.clear_binding_outputs()
    with pytest.raises(RuntimeError, match="output"):
        session.run_with_iobinding(binding)
    binding.bind_output("y")
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError, match="x"):
        session.run_with_iobinding(binding)


def test_process_switches(ort, errors):
    ort.disable_telemetry_events()
    ort.set_default_logger_verbosity(0)
    ort.set_default_logger_severity(3)
    ort.set_default_logger_severity(2)
    ort.set_seed(1)
    with pytest.raises(RuntimeError):
        ort.set_default_logger_severity(9)
    assert ort.get_version_string() == ort.__version__
    assert errors.SessionOptions is ort.SessionOptions


ADD = "g (float[N] x) => (float[N] y) { y = Add(x, w) }"
ONES = np.ones(100, np.float32)
RAMP = np.arange(100, dtype=np.float32)


def with_external_data(location="w.bin", offset=0):
    """The bytes of a model whose weight is in a file that does not exist."""
    model = parse_model(ADD, {"w": ONES}, opset=18)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], location, offset, 400)
    model.graph.initializer[0].ClearField("raw_data")
    return model.SerializeToString()


@pytest.mark.parametrize("constant", ["", f"w = Constant<value_floats = {ONES.tolist()}>()"])
def test_add_initializer(ort, constant):
    options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(RAMP)
    options.add_initializer("w", value)
    options.add_initializer("of another model", value)
    for wrong in (("w", value), ("v", RAMP)):
        with pytest.raises(RuntimeError):
            options.add_initializer(*wrong)
    session = load(ort, ADD.replace("{", "{" + constant), {} if constant else {"w": ONES}, options)
    assert_close(session.run(None, {"x": ONES}), [RAMP + 1])
    session.set_providers(CPU)
    assert_close(session.run(None, {"x": ONES}), [RAMP + 1])


def test_external_initializers(ort):
    def session_with(name, array):
        options, value = ort.SessionOptions(), ort.OrtValue.ortvalue_from_numpy(array)
        options.add_external_initializers([name], [value])
        return ort.InferenceSession(with_external_data(), options, CPU)

    assert_close(session_with("w", RAMP).run(None, {"x": ONES}), [RAMP + 1])
    for wrong in (("v", RAMP), ("w", RAMP[:50]), ("w", RAMP.astype(np.float64))):
        with pytest.raises(Exception, match=r"initializer|tensor|external"):
            session_with(*wrong)


@pytest.mark.parametrize("kind", [bytes, bytearray, memoryview])
def test_data_files_in_memory(ort, kind):
    def session_with(length):
        options = ort.SessionOptions()
        options.add_external_initializers_from_files_in_memory(["w.bin"], [data], [length])
        return ort.InferenceSession(with_external_data(offset=8), options, CPU)

    data = kind(b"12345678" + RAMP.tobytes())
    assert_close(session_with(408).run(None, {"x": ONES}), [RAMP + 1])
    with pytest.raises(Exception, match=r"bounds|truncated"):
        session_with(404)


@pytest.mark.parametrize(
    ("output", "body", "shape"),
    [
        ("float[]", "Relu(x)", ["N", 3, None]),
        ("float[a, b, c]", "Relu(x)", ["a", 3, "c"]),
        ("float[?, ?, ?]", "Add(x, z)", ["N", 3, None]),
        ("float[5, ?, ?]", "Relu(x)", [5, 3, None]),
        ("float[?, 4, ?]", "Relu(x)", ["N", None, None]),
        ("float[?, ?]", "Relu(x)", []),
        ("float[]", "Concat<axis = 1>(x, z)", ["N", 6, None]),
        ("float[]", "Concat<axis = 0>(x, x)", [None, 3, None]),
        ("", "Transpose(x)", [None, 3, "N"]),
    ],
)
def test_shapes_of_outputs_are_inferred(ort, output, body, shape):
    session = load(ort, f"g (float[N, 3, ?] x, float[N, 3, ?] z) => ({output} y) {{ y = {body} }}")
    assert described(session.get_outputs()) == [("y", "tensor(float)", shape)]


@pytest.mark.parametrize(("by", "label"), [("name", "N"), ("denotation", "data_batch")])
def test_dimension_overrides(ort, errors, tmp_path, by, label):
    model = parse_model("g (float[N, M] x) => (float[?, ?] y) { y = Relu(x) }", opset=18)
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "fixed.onnx")
    getattr(options, f"add_free_dimension_override_by_{by}")(label, 2)
    options.add_free_dimension_override_by_name("absent", 7)
    session = ort.InferenceSession(model.SerializeToString(), options, CPU)
    for fixed in (session, ort.InferenceSession(options.optimized_model_filepath, None, CPU)):
        assert fixed.get_inputs()[0].shape == fixed.get_outputs()[0].shape == [2, "M"]
        assert fixed.run(None, {"x": np.ones((2, 5), np.float32)})[0].sum() == 10
        with pytest.raises(errors.InvalidArgument, match="x"):
            fixed.run(None, {"x": np.ones((3, 5), np.float32)})
    (saved,) = onnx.load(options.optimized_model_filepath).graph.output
    assert saved.type.tensor_type.shape.dim[0].dim_value == 2
    options.add_free_dimension_override_by_name("N", 3)
    options.add_free_dimension_override_by_denotation("DATA_BATCH" if by == "name" else "other", 3)
    with pytest.raises(errors.InvalidArgument):
        ort.InferenceSession(model.SerializeToString(), options, CPU)


def test_ortdevice(ort, errors):
    def facts(device):
        return device.device_type(), device.device_id(), device.device_vendor_id()

    assert facts(ort.OrtDevice.make("cpu", 0)) == (errors.OrtDevice.cpu(), 0, 0)
    gpu = ort.OrtDevice.make("cuda", 2)
    assert facts(gpu) == (errors.OrtDevice.cuda(), 2, ort.OrtDeviceVendorId.NVIDIA)
    assert gpu.device_mem_type() == errors.OrtDevice.default_memory()
    host = errors.OrtDevice(errors.OrtDevice.cpu(), errors.OrtDevice.default_memory(), 0)
    assert facts(ort.OrtDevice(host)) == (0, 0, 0)
    with pytest.raises(Exception, match="tpu"):
        ort.OrtDevice.make("tpu", 0)


def test_an_empty_string_asks_for_all_outputs(session, linear):
    assert_close(session.run("", {"x": linear.x}), [linear.answer(linear.x)])


def test_unused_inputs(ort):
    session = load(ort, "g (float[2] unused, float[100] x) => (float[100] y) { y = Neg(x) }")
    assert_close(session.run(None, {"unused": None, "x": RAMP}), [-RAMP])
    with pytest.raises(ValueError, match=r"\['unused'\]"):
        session.run(None, {"x": RAMP})
    with pytest.raises(Exception, match="x"):
        session.run(None, {"unused": None, "x": None})
    binding = session.io_binding()
    binding.bind_cpu_input("x", RAMP)
    binding.bind_output("y")
    session.run_with_iobinding(binding)
    assert_close(binding.copy_outputs_to_cpu(), [-RAMP])


def test_run_async_after_the_main_thread_has_returned(ort, linear):
    program = f"""
import queue, sys, threading, {ort.__name__} as ort
options = ort.SessionOptions()
options.intra_op_num_threads = 2
session = ort.InferenceSession(sys.argv[1], options, ["CPUExecutionProvider"])
feed = dict(x=__import__("numpy").zeros((1, 4), "float32"))
def serve():
    threading.main_thread().join()
    answers = queue.Queue()
    session.run_async(None, feed, lambda outputs, *_: answers.put(outputs[0].sum()), None)
    print(answers.get(timeout=60))
threading.Thread(target=serve).start()
"""
    done = run_python("-c", program, linear.path)
    assert (done.returncode, done.stdout) == (0, "6.0\n"), done.stderr


def test_subnormal_numbers_are_flushed_on_request(ort):
    """ONNX Runtime changes the mode of the caller's thread for good, so this needs a process."""
    model = parse_model("g (float[1] x) => (float[1] y) { y = Mul(x, x) }", opset=18)
    program = f"""
import numpy as np, {ort.__name__} as ort
options = ort.SessionOptions()
options.add_session_config_entry("session.set_denormal_as_zero", "1")
session = ort.InferenceSession({model.SerializeToString()!r}, options, ["CPUExecutionProvider"])
print(session.run(None, dict(x=np.float32([1e-20])))[0].tobytes().hex())
"""
    assert run_python("-c", program).stdout == "00000000\n"


@pytest.mark.parametrize("name", ["mul_1.onnx", "sigmoid.onnx", "logreg_iris.onnx"])
def test_the_examples_of_onnxruntime(ort, name):
    reference = onnxruntime.InferenceSession(onnxruntime.datasets.get_example(name), None, CPU)
    session = ort.InferenceSession(onnxruntime.datasets.get_example(name), None, CPU)
    assert described(session.get_outputs()) == described(reference.get_outputs())
    feed = {port.name: random_array(port.shape) for port in session.get_inputs()}
    assert_close(session.run(None, feed), reference.run(None, feed))
    equivalent = ort.InferenceSession(sard.datasets.get_example(name), None, CPU)
    assert described(equivalent.get_inputs()) == described(reference.get_inputs())
    assert described(equivalent.get_outputs()) == described(reference.get_outputs())
    if name == "logreg_iris.onnx":
        setosa, virginica = [5, 3.6], [7.7, 3]
        flowers = {"float_input": np.float32([setosa, virginica, setosa])}
        assert equivalent.run(["label"], flowers)[0].tolist() == [0, 2, 0]
    else:
        assert_close(equivalent.run(None, feed), reference.run(None, feed))
