"""Where a session goes beyond ONNX Runtime: pickling, errors, and the care of profiles."""

import copy
import json
import logging
import pickle
import queue

import numpy as np
import onnx
import pytest

import sard
from sard._providers import CPU
from sard.capi import onnxruntime_pybind11_state as errors
from support import assert_close, make_session, parse_model


def events_in(path, category):
    with open(path) as file:
        return [event for event in json.load(file) if event["cat"] == category]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("as_bytes", [False, True])
def test_pickle(linear, clone, as_bytes, monkeypatch):
    monkeypatch.chdir(linear.path.parent)
    session = make_session(linear.path.read_bytes() if as_bytes else "linear.onnx", "basic", 1)
    session.note = "kept"
    monkeypatch.chdir("/")
    other = clone(session)
    assert other.note == "kept"
    assert other.get_session_options().intra_op_num_threads == 1
    assert other.get_inputs()[0].shape == ["N", 4]
    assert_close(other.run(None, {"x": linear.x}), [linear.answer(linear.x)])


def test_a_changed_file_is_noticed_and_the_session_is_unharmed(linear):
    session = sard.InferenceSession(linear.path)
    pickled = pickle.dumps(session)
    linear.save(-linear.weights)
    for reload in (session.set_providers, session.__getstate__, lambda: pickle.loads(pickled)):
        with pytest.raises(errors.Fail, match=r"linear\.onnx has changed"):
            reload()
    linear.path.unlink()
    assert_close(session.run(None, {"x": linear.x}), [linear.answer(linear.x)])


def test_external_data_of_a_model_given_as_bytes(linear):
    model = onnx.load(linear.path)
    onnx.save(model, linear.path, save_as_external_data=True, size_threshold=0, location="w.bin")
    options = sard.SessionOptions()
    options.add_session_config_entry(
        "session.model_external_initializers_file_folder_path", str(linear.path.parent)
    )
    session = sard.InferenceSession(linear.path.read_bytes(), options)
    assert_close(session.run(None, {"x": linear.x}), [linear.answer(linear.x)])


def test_a_path_that_is_not_utf8(linear):
    path = linear.path.rename(linear.path.with_name("caf\udce9 ü.onnx"))
    assert sard.InferenceSession(path).get_outputs()[0].name == "y"
    with pytest.raises(errors.NoSuchFile, match="caf"):
        sard.InferenceSession(path.with_suffix(".absent"))


def test_an_unsupported_operator_is_named():
    with pytest.raises(errors.NotImplemented, match="Nonsense"):
        make_session(parse_model("g (float x) => (float y) { y = com.microsoft.Nonsense(x) }"))


def test_errors_that_differ_from_onnxruntime():
    with pytest.raises(errors.InvalidProtobuf, match="empty"):
        sard.InferenceSession(b"")
    with pytest.raises(errors.InvalidGraph, match="'q'"):
        make_session(parse_model("g (float x) => (float y) { y = Neg(q) }"))
    session = make_session(parse_model("g (float[N] a, float[M] b) => (float[] y) {y = Add(a, b)}"))
    assert (session.get_modelmeta().version, session.get_outputs()[0].shape) == (0, [None])
    with pytest.raises(errors.InvalidArgument, match="Add"):
        session.run(None, {"a": [1, 2], "b": [1, 2, 3]})


def test_a_profile_spans_a_change_of_provider(linear, tmp_path):
    session = make_session(linear.path, profile_prefix=str(tmp_path / "trace"))
    session.run(None, {"x": linear.x})
    session.set_providers([CPU])
    session.run(None, {"x": linear.x})
    assert len(events_in(session.end_profiling(), "Session")) == 2
    session.run(None, {"x": linear.x})
    assert json.loads(session._model.take_profile()) == []


def test_profiles_are_written_at_the_end_and_never_overwritten(linear, tmp_path):
    sessions = [make_session(linear.path, profile_prefix=f"{tmp_path}/trace") for _ in range(5)]
    while sessions:
        sessions.pop().run(None, {"x": linear.x})
    assert [len(events_in(path, "Session")) for path in tmp_path.glob("trace*")] == [1] * 5


def test_the_library_logs_through_logging(caplog):
    from_the_future = parse_model("g (float x) => (float y) { y = Neg(x) }", opset=999)
    sard.set_default_logger_severity(3)
    try:
        make_session(from_the_future)
    finally:
        sard.set_default_logger_severity(2)
    assert not caplog.records
    make_session(from_the_future)
    assert [(record.name, record.levelname) for record in caplog.records] == [("sard", "WARNING")]
    assert "opset 999" in caplog.text


def test_a_failing_callback_is_logged(linear, monkeypatch):
    records = queue.Queue()
    handler = logging.Handler()
    handler.emit = records.put
    monkeypatch.setattr(logging.getLogger("sard"), "handlers", [handler])
    make_session(linear.path).run_async(None, {"x": np.zeros(1)}, lambda *_: 1 / 0, None)
    assert records.get(timeout=60).exc_info[0] is ZeroDivisionError
