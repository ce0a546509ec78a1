"""sard.tensorrt: parsing, configuring, building and loading."""

import json
import random

import numpy as np
import onnx
import pytest

import sard
import sard.tensorrt as trt
from sard import _core
from sard.tensorrt import _calibration
from support import assert_same_bits, kernels_run, parse_model, random_array, run_sard
from support.tensorrt import CLASSIFIER, RANGE, Build, Calibrator, Log

PICTURES = random_array(RANGE[1])


def build():
    return Build(CLASSIFIER, {"image": RANGE})


def parser_and_log():
    log = Log()
    return trt.OnnxParser(trt.Builder(log).create_network(), log), log


def test_the_small_types_behave_as_tensorrts(capsys):
    assert (str(trt.float16), f"{trt.float32}", int(trt.int64)) == (
        "DataType.HALF",
        "DataType.FLOAT",
        8,
    )
    assert trt.float32 and (trt.bfloat16.itemsize, trt.int4.itemsize) == (2, 0.5)
    assert [trt.nptype(t) for t in (trt.float32, trt.bool, trt.int64)] == [
        np.float32,
        np.bool_,
        np.int64,
    ]
    with pytest.raises(TypeError):
        trt.nptype(trt.int4)
    dims = trt.Dims4(1, 3, 8, 8)
    dims[0] = np.int64(2)
    assert dims == (2, 3, 8, 8) and dims == [2, 3, 8, 8] and dims[1:] == (3, 8, 8)
    assert (str(dims), trt.volume(dims), np.empty(dims).shape) == (
        "(2, 3, 8, 8)",
        384,
        (2, 3, 8, 8),
    )
    logger = trt.Logger(trt.Logger.Severity.ERROR)
    logger.log(trt.Logger.WARNING, "hidden")
    logger.log(trt.Logger.ERROR, "shown")
    assert capsys.readouterr().err == "[Sard] [E] shown\n"
    assert trt.init_libnvinfer_plugins(logger, "") and int(trt.__version__.split(".")[0]) == 10


def test_a_network_shows_its_tensors_and_layers():
    network = build().network
    image, scores = network.get_input(0), network.get_output(0)
    assert (image.name, image.shape, image.dtype) == ("image", (-1, 3, -1, -1), trt.float32)
    assert (scores.name, scores.shape, network.get_input(1)) == ("scores", (-1, 32), None)
    assert [layer.type for layer in network][:2] == [
        trt.LayerType.CONVOLUTION,
        trt.LayerType.ACTIVATION,
    ]
    network.mark_output(network.get_layer(network.num_layers - 1).get_output(0))
    assert network.num_outputs == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda network: network.add_input("x", trt.float32, (1,)),
        lambda network: network.add_convolution_nd(input=network.get_input(0)),
        lambda network: network.mark_output(network.get_layer(0).get_output(0)),
        lambda network: network.unmark_output(network.get_output(0)),
        lambda network: trt.Weights,
        lambda network: trt.ElementWiseOperation,
    ],
)
def test_building_layer_by_layer_is_out_of_scope(change):
    with pytest.raises((NotImplementedError, AttributeError), match=r"layer by layer is out of"):
        change(build().network)


@pytest.mark.parametrize(
    ("model", "code", "message"),
    [
        (b"", "MODEL_DESERIALIZE_FAILED", "empty"),
        (CLASSIFIER.SerializeToString()[:200], "MODEL_DESERIALIZE_FAILED", "truncated"),
        ("(float[2] y) { a = Neg(x) y = EfficientNMS_TRT(a) }", "UNSUPPORTED_NODE", "NMS_TRT"),
        ("(string[2] y) { y = Cast<to = 8>(x) }", "UNSUPPORTED_GRAPH", "tensor(string)"),
    ],
)
def test_the_parser_lists_and_logs_its_errors(model, code, message):
    if isinstance(model, str):
        model = parse_model(f"m (float[2] x) => {model}").SerializeToString()
    parser, log = parser_and_log()
    assert parser.parse(model) is False
    assert (parser.num_errors, parser.get_error(0).code().name) == (1, code)
    assert message in str(parser.get_error(0)) and message in log.take()
    assert parser.parse(bytearray(CLASSIFIER.SerializeToString()))


def test_a_model_with_external_data_parses_from_a_file_that_then_goes(tmp_path):
    model, path = onnx.ModelProto(), tmp_path / "model.onnx"
    model.CopyFrom(CLASSIFIER)
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    made = build()
    made.network = made.builder.create_network()
    parser = trt.OnnxParser(made.network, made.log)
    assert not parser.parse_from_file(str(tmp_path / "absent.onnx"))
    assert "absent.onnx" in made.log.take()
    assert parser.parse_from_file(str(path))
    path.unlink()
    feeds = {"image": PICTURES}
    assert_same_bits(run_sard(made.serialize(), feeds), run_sard(build().serialize(), feeds))


def set_attribute(tensor, name, setting):
    return lambda made: setattr(getattr(made.network, f"get_{tensor}")(0), name, setting)


@pytest.mark.parametrize(
    ("profiles", "change", "message"),
    [
        ([], None, "there is no optimization profile"),
        ([{"image": RANGE}, {"picture": RANGE}], None, "profile 1 has no range for it"),
        ([{"image": [(1, 4, 8, 8)] * 3}], None, "(1, 4, 8, 8) of optimization profile 0"),
        ([{"image": [(1, 3, 8)] * 3}], None, "(1, 3, 8) of optimization profile 0"),
        ([{"image": RANGE}], set_attribute("input", "shape", (-1,) * 4), "axes that must vary"),
        ([{"image": RANGE}], set_attribute("output", "dtype", trt.int32), "cannot become"),
        ([{"image": RANGE}], set_attribute("output", "name", "image"), "the same name"),
        ([{"image": RANGE}], set_attribute("output", "allowed_formats", 4), "format LINEAR"),
        ([{"image": RANGE}], lambda made: setattr(made.config, "default_device_type", 1), "DLA"),
        ([], lambda made: setattr(made, "network", made.builder.create_network()), "is empty"),
    ],
)
def test_a_build_that_fails_logs_why_and_gives_none(profiles, change, message):
    made = Build(CLASSIFIER, *profiles)
    if change:
        change(made)
    assert made.serialize() is None
    assert message in made.log.take()
    assert made.builder.build_engine(made.network, made.config) is None


def test_a_profile_that_is_out_of_order_is_refused():
    made = Build(CLASSIFIER)
    profile = made.builder.create_optimization_profile()
    with pytest.raises(RuntimeError, match="differ in length"):
        profile.set_shape("image", (1,), (1, 3), (1, 3))
    profile.set_shape("image", min=RANGE[2], opt=RANGE[1], max=RANGE[0])
    assert made.config.add_optimization_profile(profile) == -1
    assert "min <= opt <= max" in made.log.take()


def test_the_engine_is_sards_own_and_is_tuned_for_the_profiles():
    made = Build(CLASSIFIER, {"image": RANGE}, {"image": [(8, 3, 6, 6)] * 3})
    with made.serialize() as serialized:
        assert memoryview(serialized).nbytes == serialized.nbytes
    options = _core.engine_options(serialized)
    hints = [options[f"{name}:image"] for name in ("min_shape", "shape", "max_shape")]
    assert hints == ["1x3x4x4", "2x3x8x8", "8x3x8x8"]
    assert sard.InferenceSession(serialized).run(None, {"image": PICTURES})[0].shape == (2, 32)
    assert made.engine().serialize() == serialized
    assert "runs on the CPU" in made.log.take(trt.Logger.WARNING)


@pytest.mark.parametrize("flag", ["FP16", "BF16"])
def test_a_flag_converts_the_precision(flag, tmp_path):
    made = build()
    made.config.set_flag(trt.BuilderFlag[flag])
    shapes = {"image": RANGE[1]}
    sard.build(
        CLASSIFIER.SerializeToString(), tmp_path / "e", shapes=shapes, precision=flag.lower()
    )
    scores = run_sard(made.serialize(), {"image": PICTURES})
    assert_same_bits(scores, run_sard(tmp_path / "e", {"image": PICTURES}))
    assert not np.array_equal(scores, run_sard(CLASSIFIER, {"image": PICTURES}))


def calibrated(batches, cache=None):
    buffer, made = np.empty_like(PICTURES), build()

    def place(batch):
        buffer[:] = batch
        return buffer.ctypes.data

    made.config.set_flag(trt.BuilderFlag.INT8)
    made.config.int8_calibrator = Calibrator(batches, place, cache)
    return made


def test_a_calibrators_batches_are_the_samples(tmp_path):
    batches, feeds = [PICTURES * 3, PICTURES], {"image": PICTURES}
    serialized = calibrated(batches).serialize()
    samples = [{"image": batch} for batch in batches]
    options = {"precision": "int8", "calibrate": samples, "shapes": {"image": RANGE[1]}}
    sard.build(CLASSIFIER.SerializeToString(), tmp_path / "e", **options)
    assert_same_bits(run_sard(serialized, feeds), run_sard(tmp_path / "e", feeds))
    assert any("integer" in kernel for kernel in kernels_run(serialized, feeds))


def test_a_calibrator_that_fails_or_never_ends(monkeypatch):
    made = calibrated(["no array"])
    assert made.serialize() is None and "get_batch raised ValueError" in made.log.take()
    made = calibrated(["no array"], cache=b"TRT-8601-EntropyCalibration2\n")
    assert made.serialize() and "reads no calibration cache" in made.log.take(trt.Logger.WARNING)
    monkeypatch.setattr(_calibration, "MOST_BYTES", 1 << 18)
    made = calibrated(PICTURES for _ in iter(int, 1))
    assert made.serialize() and "first 4 batches" in made.log.take(trt.Logger.WARNING)


def test_a_layers_precision_is_ignored_with_a_warning():
    made = build()
    made.network.get_layer(1).precision = trt.float32
    made.config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)
    assert made.serialize() and "precision itself" in made.log.take(trt.Logger.WARNING)


def test_a_timing_cache_is_written_back_as_it_was():
    made = build()
    assert made.config.set_timing_cache(made.config.create_timing_cache(b"theirs"), False)
    assert made.serialize()
    assert bytes(made.config.get_timing_cache().serialize()) == b"theirs"


def with_metadata(contents):
    metadata = json.dumps({"names": {0: "person"}}).encode()
    return len(metadata).to_bytes(4, "little") + metadata + contents


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"ftrt" + bytes(100), "a TensorRT engine, which only TensorRT can run"),
        (with_metadata(b"ptrt" + bytes(100)), "a TensorRT engine"),
        (CLASSIFIER.SerializeToString(), "an ONNX model, not an engine"),
        (b"", "empty"),
        (None, "truncated"),
    ],
    ids=["TensorRT's", "with metadata", "ONNX", "empty", "cut short"],
)
def test_what_is_no_engine_is_named(contents, message):
    log = Log()
    contents = build().serialize()[:-100] if contents is None else contents
    assert trt.Runtime(log).deserialize_cuda_engine(contents) is None
    assert message in log.take()


def test_an_engine_loads_behind_its_metadata():
    contents = np.frombuffer(with_metadata(build().serialize()), np.uint8)
    assert trt.Runtime(Log()).deserialize_cuda_engine(contents).get_tensor_name(0) == "image"


def mutate(entry, generator):
    """Replaces or drops one part of a JSON value."""
    keys = list(entry) if isinstance(entry, dict) else range(len(entry))
    key = generator.choice(keys)
    if isinstance(entry[key], dict | list) and entry[key] and generator.random() < 0.8:
        mutate(entry[key], generator)
    elif generator.random() < 0.2:
        del entry[key]
    else:
        entry[key] = generator.choice([None, -2, -1, 0, 9, 1 << 70, 1.5, "image", [], {}, [[]]])


def test_any_note_loads_or_is_refused(tmp_path):
    note, outcomes = _core.engine_options(build().serialize())["note"], set()
    generator, model = random.Random(0), CLASSIFIER.SerializeToString()
    for _ in range(60):
        stored, log = json.loads(note), Log()
        mutate(stored["tensorrt"], generator)
        sard.build(model, tmp_path / "e", note=json.dumps(stored), optimize="none")
        engine = trt.Runtime(log).deserialize_cuda_engine((tmp_path / "e").read_bytes())
        assert (engine is None) == bool(log.take())
        if engine:
            engine.get_tensor_profile_shape(engine[1], 0)
            assert not engine.create_execution_context().execute_async_v3(0)
        outcomes.add(engine is None)
    assert outcomes == {False, True}
