"""A file appears whole or not at all."""

import os
import resource
import signal

import pytest

import sard
from sard.capi import onnxruntime_pybind11_state as errors
from support import assert_same_bits, make_session, parse_model, run_sard
from support.command import DEMO, sard_error, sard_json
from support.command import sard as run_command
from support.runtimes import run_python

KILLABLE_BUILD = """import signal, sys, sard
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
sard.build(*sys.argv[1:], provider="cpu")"""


def limited_to(size):
    """Past this size a write fails as on a full disk, or if SIGXFSZ may, kills the process."""

    def prepare_child():
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    return {"preexec_fn": prepare_child}


@pytest.mark.parametrize("name", ["out.sard", "out.onnx"])
def test_a_failed_or_killed_build_leaves_the_earlier_file(source, tmp_path, name):
    path = tmp_path / "folder" / name
    path.parent.mkdir()
    words = ["build", source, "-o", path, "--provider", "cpu"]
    size = sard_json(*words)["bytes"]
    path.write_text("earlier")
    for limit in (0, 100, size // 2, size - 1):
        assert f"cannot write '{path}'" in sard_error(*words, **limited_to(limit))
        assert [*path.parent.iterdir()] == [path]
    for limit in (0, 100, size // 2, size - 1):
        killed = run_python("-B", "-c", KILLABLE_BUILD, source, path, **limited_to(limit))
        assert killed.returncode == -signal.SIGXFSZ
    assert path.read_text() == "earlier"


def test_building_over_an_open_engine_does_not_disturb_it(source, engine, feeds):
    session = make_session(engine)
    run_command("build", DEMO / "digits.onnx", "-o", engine, "--provider", "cpu")
    assert_same_bits(session.run(None, feeds), run_sard(source, feeds))
    assert make_session(engine).get_inputs()[0].name == "picture"


def test_a_link_and_its_file_keep_their_place_and_mode(source, engine):
    link = engine.with_name("latest.sard")
    link.symlink_to(engine.name)
    engine.chmod(0o600)
    sard.build(DEMO / "digits.onnx", link, provider="cpu")
    assert link.is_symlink()
    assert engine.stat().st_mode & 0o777 == 0o600
    assert make_session(engine).get_inputs()[0].name == "picture"


@pytest.mark.parametrize("form", ["engine", "onnx"])
def test_the_models_own_files_are_never_replaced(source, form):
    before = {path: path.read_bytes() for path in source.parent.iterdir()}
    for path in before:
        with pytest.raises(errors.InvalidArgument, match="a file of the model itself"):
            sard.build(source, path, format=form)
    assert {path: path.read_bytes() for path in source.parent.iterdir()} == before


def test_wrong_targets_and_sources(source, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for target, cause in [("pipe", "a pipe"), ("source", "a folder"), ("no/out", "No such file")]:
        assert cause in sard_error("build", source, "-o", tmp_path / target)
    assert "--output is missing" in run_command("build", source, status=2).stderr
    unknown = parse_model("g (float[1] x) => (y) { y = Frobnicate(x) }").SerializeToString()
    for name in ("out.sard", "out.onnx"):
        with pytest.raises(errors.NotImplemented, match="Frobnicate"):
            sard.build(unknown, tmp_path / name)
        with pytest.raises(errors.InvalidProtobuf, match="TensorRT engine"):
            sard.build(b"ftrt" + bytes(100), tmp_path / name)
    with pytest.raises(errors.InvalidArgument, match="no input named 'z'"):
        sard.build(source, tmp_path / "out.sard", shapes={"z": [1]})
    assert sorted(path.name for path in tmp_path.iterdir()) == ["pipe", "source"]
