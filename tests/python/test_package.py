"""The package's other faces: its stub, its command and its onnx backend."""

import ast
from pathlib import Path

import numpy as np
import onnx
import pytest

import sard
import sard.backend
from sard import _command
from support import assert_close, run_python
from support.command import DEMO


def test_the_stub_names_what_the_extension_has():

    stub = ast.parse(Path(sard.__file__).with_name("_core.pyi").read_text())

    def declared(node):
        members = [getattr(item, "target", item) for item in node.body]
        return {getattr(item, "name", None) or getattr(item, "id", "_") for item in members}

    def public(names):
        return {name for name in names if not name.startswith("_")}

    assert public(declared(stub)) == public(vars(sard._core))
    for node in stub.body:
        if isinstance(node, ast.ClassDef):
            assert public(declared(node)) == public(vars(getattr(sard._core, node.name)))


def test_the_command_starts_the_program():
    done = run_python("-m", "sard", "--version")
    assert (done.returncode, sard.__version__ in done.stdout) == (0, True)
    assert run_python("-m", "sard", "no-such-command").returncode == 2


def test_without_the_program_the_command_says_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setattr(_command, "PROGRAM", tmp_path / "absent")
    with pytest.raises(SystemExit, match=r"apt install .*libjansson-dev"):
        _command.main()


def test_backend_takes_inputs_in_every_form(linear):
    prepared = sard.backend.prepare(onnx.load(linear.path))
    for inputs in (linear.x, [linear.x], {"x": linear.x}):
        outputs = prepared.run(inputs)
        assert_close([outputs[0], outputs["y"]], [linear.answer(linear.x)] * 2)
    assert_close(sard.backend.run_model(linear.path, linear.x), [linear.answer(linear.x)])
    with pytest.raises(ValueError, match="2 values"):
        prepared.run([linear.x, linear.x])


def test_backend_runs_a_node():
    x = np.array([-2, 0, 2], np.float32)
    node = onnx.helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert_close(sard.backend.run_node(node, [x, np.float32(1)]), [np.minimum(x, 1)])
    old = onnx.helper.make_node("Clip", ["x"], ["y"], min=0.0)
    assert_close(sard.backend.run_node(old, [x], opset_version=6), [np.maximum(x, 0)])


def test_backend_refuses_a_device_that_it_lacks(linear):
    assert not sard.backend.supports_device("TPU")
    with pytest.raises(RuntimeError, match="TPU"):
        sard.backend.prepare(linear.path, "TPU")


def test_a_build_from_a_folder_takes_every_option(tmp_path):
    out = tmp_path / "converted"
    model, pictures = DEMO / "digits.onnx", DEMO / "pictures"
    sard.build(model, out, precision="int8", calibrate=pictures, format="onnx", tactics="-cudnn")
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(out).graph.node}


def test_build_takes_options_as_python_writes_them(linear, tmp_path):
    out = tmp_path / "out.sard"
    with pytest.raises(FileNotFoundError, match=r"plugin '[ab]\.so'"):
        sard.build(linear.path, out, plugin=["a.so", Path("b.so")])
    with pytest.raises(FileNotFoundError, match="absent"):
        sard.build(tmp_path / "absent", out, precision="int8", calibrate=tmp_path)
    with pytest.raises(RuntimeError, match=r"\[1, 5\]: the model fixes it as \[\?, 4\]"):
        sard.build(linear.path, out, shapes={"x": (1, 5)})
    assert not out.exists()
    sard.build(linear.path, out, tf32=True, precision=None, plugin=[])
    assert_close(sard.InferenceSession(out).run(None, {"x": linear.x}), [linear.answer(linear.x)])


def test_wrong_objects_are_named(linear):
    session = sard.InferenceSession(linear.path)
    with pytest.raises(TypeError, match="IOBinding"):
        session.run_with_iobinding(None)
    with pytest.raises(TypeError, match="must be a list"):
        session.run_with_ort_values("y", {"x": linear.x})


def test_ml_dtypes_is_imported_only_for_its_types(linear):
    program = """
import sys, sard
sard.InferenceSession(sys.argv[1]).run(None, {"x": [[1, 2, 3, 4]]})
sard.OrtValue.ortvalue_from_shape_and_type([1], "float16").numpy()
print("ml_dtypes" in sys.modules)
print(sard.OrtValue.ortvalue_from_shape_and_type([1], "bfloat16").numpy().dtype)
"""
    assert run_python("-c", program, linear.path).stdout.split() == ["False", "bfloat16"]
