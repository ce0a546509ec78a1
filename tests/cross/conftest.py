"""These tests run on Linux, and compare its command with one that was built for another system."""

import json
import subprocess

import numpy as np
import onnx
import pytest

from support import architectures, assert_same_bits, command, random_array
from support.small_models import SMALL_MODELS, save_small_model


@pytest.fixture(params=["resnet50", *SMALL_MODELS])
def model(request, tmp_path):
    if request.param in SMALL_MODELS:
        return save_small_model(request.param, tmp_path)
    onnx.save(architectures.resnet50(1, width=64, side=224)[0], tmp_path / "resnet50.onnx")
    return tmp_path / "resnet50.onnx"


def save_inputs(model, path):
    feeds = {}
    for port in onnx.load(model).graph.input:
        kind = port.type.tensor_type
        shape = [axis.dim_value or 8 for axis in kind.shape.dim]
        dtype = onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)
        ones = np.ones(shape, int).astype(str if dtype.kind == "O" else dtype)
        feeds[port.name] = random_array(shape, dtype) if dtype.kind == "f" else ones
    np.savez(path, **feeds)
    return path


class Program:
    def __init__(self, *words):
        self.words = words

    def __call__(self, *arguments):
        done = subprocess.run([*self.words, *arguments], capture_output=True, check=False)
        assert done.returncode == 0, done.stderr
        return done

    def outputs(self, model, inputs, folder):
        words = ["--provider=cpu", "--verbose", "--input", inputs, "--output", folder]
        log = self("run", model, *words).stderr
        assert b"preparing the model again" not in log
        return {
            file.name: np.load(file) if file.suffix == ".npy" else json.loads(file.read_text())
            for file in folder.iterdir()
        }


@pytest.fixture
def agrees_with_linux(tmp_path):
    """The results have the same bits, and each system opens the other's engine as it is."""

    def check(words, model):
        linux, other = Program(command.PROGRAM), Program(*words)
        inputs = save_inputs(model, tmp_path / "inputs.npz")
        expected = linux.outputs(model, inputs, tmp_path / "expected")
        assert expected
        linux("build", model, "--provider=cpu", "-o", tmp_path / "linux.sard")
        other("build", model, "--provider=cpu", "-o", tmp_path / "other.sard")
        for program, path in [
            (other, model),
            (other, tmp_path / "linux.sard"),
            (linux, tmp_path / "other.sard"),
        ]:
            actual = program.outputs(path, inputs, tmp_path / f"from {path.name}")
            assert actual.keys() == expected.keys()
            for name, wanted in expected.items():
                if isinstance(wanted, np.ndarray):
                    assert_same_bits(actual[name], wanted)
                else:
                    assert actual[name] == wanted

    return check
