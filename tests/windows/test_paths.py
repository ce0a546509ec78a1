"""Paths and files on Windows, through the installed wheel. `make test-windows` runs this folder."""

import os
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import onnx
import pytest

import sard
from sard.capi import onnxruntime_pybind11_state as errors
from support import command, parse_model

X = {"x": np.ones(512, np.float32)}
NAME = "модель 模型 😀"


def adding(number):
    text = "g (float[512] x) => (float[512] y) { y = Add(x, w) }"
    return parse_model(text, {"w": np.full(512, number, np.float32)})


def save_with_location(path, location, data_path=None):
    model = adding(1)
    (weights,) = model.graph.initializer
    (data_path or path.with_name("weights.bin")).write_bytes(weights.raw_data)
    onnx.external_data_helper.set_external_data(weights, location)
    weights.ClearField("raw_data")
    path.write_bytes(model.SerializeToString())
    return path


def first_output(session):
    return session.run(None, X)[0][0]


def test_a_long_path_in_other_scripts(tmp_path):
    plain = tmp_path.joinpath(*[f"{NAME} {'long ' * 8}folder"] * 6)
    assert len(str(plain)) > 300
    prefixed = Path(f"\\\\?\\{plain}")  # which Python needs, and Sard does not
    prefixed.mkdir(parents=True)
    save_with_location(prefixed / f"{NAME}.onnx", f"{NAME}.bin", prefixed / f"{NAME}.bin")
    (prefixed / "x.json").write_text(str([1] * 512))
    for folder in (plain, prefixed, plain.as_posix()):
        source, engine = f"{folder}/{NAME}.onnx", f"{folder}\\{NAME}.sard"
        sard.build(source, engine)
        assert first_output(sard.InferenceSession(engine)) == 2
        command.sard("build", source, "-o", engine)
        command.sard("run", engine, "--input", f"{folder}/x.json", "--output", f"{folder}/{NAME}")
        assert np.load(prefixed / NAME / "y.npy")[0] == 2
    shutil.rmtree(f"\\\\?\\{tmp_path}")


def test_a_message_names_the_path_in_utf_8(tmp_path):
    assert f"{NAME}.onnx' does not exist" in command.sard_error("run", tmp_path / f"{NAME}.onnx")


@pytest.mark.parametrize(
    "location", ["data/weights.bin", "data\\weights.bin", ".\\data/weights.bin"]
)
def test_external_data_in_a_subfolder(tmp_path, monkeypatch, location):
    (tmp_path / "data").mkdir()
    path = save_with_location(tmp_path / "model.onnx", location, tmp_path / "data/weights.bin")
    monkeypatch.chdir(tmp_path)
    for spelling in (str(path), str(path).upper(), "model.onnx", f"{path.drive}model.onnx"):
        assert first_output(sard.InferenceSession(spelling)) == 2


@pytest.mark.parametrize(
    ("location", "rule"),
    [
        ("..\\weights.bin", "relative path"),
        ("data\\..\\..\\weights.bin", "relative path"),
        ("\\weights.bin", "relative path"),
        ("\\\\?\\{outside}", "relative path"),
        ("\\\\.\\NUL", "relative path"),
        ("{outside}", "no drive"),
        ("C:weights.bin", "no drive"),
        ("weights.bin:stream", "no drive"),
        ("NUL", "no drive"),
        ("data/nul.bin", "no drive"),
        (".. \\weights.bin", "no drive"),
        ("weights.bin.", "no drive"),
    ],
)
def test_external_data_stays_in_the_models_folder(tmp_path, location, rule):
    (tmp_path / "model/data").mkdir(parents=True)
    outside = tmp_path / "weights.bin"
    path = save_with_location(tmp_path / "model/model.onnx", location.format(outside=outside))
    shutil.copy(path.with_name("weights.bin"), outside)
    with pytest.raises(errors.InvalidGraph, match=rule):
        sard.InferenceSession(path)


@pytest.mark.parametrize("is_mapped", [False, True])
def test_another_process_replaces_an_engine_that_is_loaded(tmp_path, is_mapped):
    engine, source = tmp_path / "model.sard", tmp_path / "model.onnx"
    options = sard.SessionOptions()
    options.add_session_config_entry("sard.map_weights", str(int(is_mapped)))
    sessions = []
    for number in range(3):
        onnx.save(adding(number), source)
        command.sard("build", source, "-o", engine)
        sessions.append(sard.InferenceSession(engine, options))
    assert [first_output(session) for session in sessions] == [1, 2, 3]
    sessions.clear()
    command.sard("build", source, "-o", engine)
    assert sorted(os.listdir(tmp_path)) == ["model.onnx", "model.sard"]


def test_outputs_that_are_named_like_devices_get_files(tmp_path):
    text = "g (float[1] x) => (float[1] aux, float[1] NUL) { aux = Neg(x) NUL = Abs(x) }"
    model, given, folder = tmp_path / "model.onnx", tmp_path / "x.json", tmp_path / "outputs"
    onnx.save(parse_model(text), model)
    given.write_text("[3]")
    command.sard("run", model, "--input", given, "--output", folder)
    saved = {path.name: np.load(path)[0] for path in folder.iterdir()}
    assert saved == {"_aux.npy": -3, "_NUL.npy": 3}


def test_the_command_expands_wildcards():
    pictures = command.DEMO / "pictures/five"
    model = command.DEMO / "digits.onnx"
    listed = command.sard("classify", model, *sorted(pictures.iterdir())).stdout
    assert command.sard("classify", model, pictures / "*.png").stdout == listed


def test_a_copy_named_trtexec(tmp_path):
    for file in command.PROGRAM.parent.glob("*.dll"):
        shutil.copy(file, tmp_path)
    program = shutil.copy(command.PROGRAM, tmp_path / "trtexec.exe")
    words = [
        program,
        f"--onnx={command.DEMO / 'digits.onnx'}",
        "--duration=0",
        "--warmUp=0",
        "--fp16",
    ]
    assert b"&&&& PASSED" in subprocess.check_output(words)


def test_output_has_no_carriage_returns():
    assert subprocess.check_output([command.PROGRAM, "--version"]) == (
        f"sard {sard.__version__}\n".encode()
    )


def test_the_wheels_command_finds_its_libraries_and_passes_on_its_status(tmp_path):
    program = Path(sysconfig.get_path("scripts", "nt_user"), "sard.exe")
    words = [program, "classify", command.DEMO / "digits.onnx"]
    done = subprocess.run([*words, command.DEMO / "pictures/five"], capture_output=True, check=True)
    assert b"five" in done.stdout
    done = subprocess.run([*words, tmp_path / NAME], capture_output=True, check=False)
    assert done.returncode == 1
    assert NAME.encode() in done.stderr
