"""Replaced weights, fixed axes and ONNX Runtime's entries, where Sard goes its own way."""

import mmap
import pickle

import numpy as np
import onnx
import pytest

import sard
from sard.capi import onnxruntime_pybind11_state as errors
from support import assert_close, make_session, parse_model


def replacing(**arrays):
    options = sard.SessionOptions()
    for name, array in arrays.items():
        options.add_initializer(name, sard.OrtValue.ortvalue_from_numpy(array))
    return options


def test_replaced_weights_are_copied_saved_and_pickled(linear, tmp_path):
    weights = -linear.weights
    expected = [linear.x @ weights.T + linear.bias]
    options = replacing(w=weights)
    options.optimized_model_filepath = tmp_path / "saved.onnx"
    session = sard.InferenceSession(linear.path, options)
    pickled = pickle.dumps(session)
    weights[:] = np.nan
    for each in (session, pickle.loads(pickled), make_session(tmp_path / "saved.onnx")):
        assert_close(each.run(None, {"x": linear.x}), expected)


def test_strings_defaults_and_subgraphs_are_replaced():
    text = """g (bool c, float[2] d) => (string[2] s, float[2] y) {
        s = Identity(words)
        y = If(c) <then_branch = a () => (float[2] p) <float[2] k = {0, 0}> { p = Add(d, k) },
                   else_branch = b () => (float[2] q) { q = Neg(d) }>
    }"""
    model = parse_model(text, {"words": np.array(["a", "b"], object), "d": np.zeros(2, "f")})
    words = np.array(["new", "wörds"], object)
    options = replacing(words=words, d=np.float32([1, 2]), k=np.float32([10, 20]))
    session = sard.InferenceSession(model.SerializeToString(), options)
    assert_close(session.run(None, {"c": True}), [words, np.float32([11, 22])])
    assert_close(session.run(["y"], {"c": True, "d": [0, 0]}), [np.float32([10, 20])])


def test_weights_that_cannot_be_used_are_refused(linear, tmp_path):
    with pytest.raises(errors.InvalidArgument, match=r"'w' is given as float64 .* as float32"):
        sard.InferenceSession(linear.path, replacing(w=np.zeros((3, 4))))
    sard.build(linear.path, tmp_path / "linear.sard")
    with pytest.raises(errors.InvalidArgument, match="engine cannot be replaced"):
        sard.InferenceSession(tmp_path / "linear.sard", replacing(w=linear.weights))
    add_files = sard.SessionOptions().add_external_initializers_from_files_in_memory
    with pytest.raises(errors.InvalidArgument, match=r"needs 5 contiguous bytes, .* has 4"):
        add_files(["w.bin"], [b"1234"], [5])
    with pytest.raises(errors.InvalidArgument, match="equally long"):
        add_files(["w.bin"], [b"1234"], [])


def test_a_data_file_is_not_needed_after_loading(linear, tmp_path):
    model = parse_model(
        "g (int64[1] i) => (float[1] y) { y = Gather(w, i) }", {"w": np.ones(99, "f")}
    )
    path = tmp_path / "table.onnx"
    onnx.save(model, path, save_as_external_data=True, size_threshold=0, location="./w.bin")
    options = sard.SessionOptions()
    options.add_session_config_entry("sard.map_weights", "1")
    with mmap.mmap(-1, 396) as memory:
        memory.write(np.arange(99, dtype=np.float32).tobytes())
        options.add_external_initializers_from_files_in_memory(["w.bin"], [memory], [396])
        session = sard.InferenceSession(path, options)
        pickled = pickle.dumps(session)
    for each in (session, pickle.loads(pickled)):
        assert each.run(None, {"i": [98]})[0] == 98


def test_fixed_axes_unused_inputs_and_inferred_shapes_of_engines(tmp_path):
    model = parse_model("g (float[N] x, float u) => (float[] y) { y = Neg(x) }").SerializeToString()
    sard.build(model, tmp_path / "free.sard")
    sard.build(model, tmp_path / "fixed.sard", **{"fix_axis:N": 2})
    for session, size in [
        (make_session(tmp_path / "free.sard"), "N"),
        (make_session(tmp_path / "fixed.sard"), 2),
        (make_session(tmp_path / "free.sard", **{"fix_axis:N": 2}), 2),
    ]:
        assert session.get_inputs()[0].shape == session.get_outputs()[0].shape == [size]
        assert session.run(None, {"x": [1, 2], "u": None})[0].tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("key", "refused", "accepted"),
    [
        ("optimization.enable_gelu_approximation", "1", "0"),
        ("session.enable_quant_qdq_cleanup", "1", "0"),
        ("session.save_model_format", "ORT", "ONNX"),
        ("session.optimized_model_external_initializers_file_name", "w.bin", ""),
        ("ep.context_enable", "1", "0"),
    ],
)
def test_entries_that_would_change_a_result_are_refused(linear, key, refused, accepted):
    options = sard.SessionOptions()
    options.add_session_config_entry(key, refused)
    with pytest.raises(errors.NotImplemented, match=f"{key}={refused}"):
        sard.InferenceSession(linear.path, options)
    options.add_session_config_entry(key, accepted)
    sard.InferenceSession(linear.path, options)


@pytest.mark.filterwarnings("ignore")
def test_the_options_of_a_provider_that_is_not_used_are_not_refused(linear):
    absent = ("TensorrtExecutionProvider", {"device_id": 99, "trt_fp16_enable": True})
    session = sard.InferenceSession(linear.path, providers=[absent, "CPUExecutionProvider"])
    assert_close(session.run(None, {"x": linear.x}), [linear.answer(linear.x)])


def test_no_onnx_is_written_under_the_name_of_an_ort_file(linear, tmp_path):
    options = sard.SessionOptions()
    options.optimized_model_filepath = tmp_path / "model.ort"
    with pytest.raises(errors.NotImplemented, match=r"\.ort format"):
        sard.InferenceSession(linear.path, options)
    assert not (tmp_path / "model.ort").exists()


def test_flushing_subnormals_ends_with_the_run():
    model = parse_model("g (float[N] x) => (float[N] y) { y = Mul(x, x) }")
    x = np.full(1 << 18, 1e-20, np.float32)
    for flushes in (1, 0):
        (y,) = make_session(model, threads=2, flush_subnormals=flushes).run(None, {"x": x})
        assert np.count_nonzero(y.view(np.int32)) == (0 if flushes else x.size)
        assert (x * x).all()
