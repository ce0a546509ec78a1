"""The usual mistakes each get an error that names them."""

import re

import numpy as np
import pytest

from support.command import DEMO, sard_error

MODEL = DEMO / "digits.onnx"
COMMANDS = {"run": [], "bench": [], "inspect": [], "classify": [DEMO / "pictures"]}
LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 25093\n"


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("contents", "pattern"),
    [
        pytest.param(None, "No such file|not exist|not found", id="missing"),
        pytest.param(b"", "empty", id="empty"),
        pytest.param(MODEL.read_bytes()[:9000], "truncated|cut short", id="truncated"),
        pytest.param(LFS_POINTER.encode(), "Git LFS pointer", id="lfs"),
        pytest.param(b"\n<!DOCTYPE html>\n<html><title>Sign in</title>", "HTML", id="html"),
    ],
)
def test_a_file_that_is_not_a_model(tmp_path, command, contents, pattern):
    if contents is not None:
        (tmp_path / "net.onnx").write_bytes(contents)
    message = sard_error(command, "net.onnx", *COMMANDS[command], cwd=tmp_path)
    assert "net.onnx" in message
    assert re.search(pattern, message)


@pytest.mark.parametrize("command", ["run", "bench", "classify"])
def test_an_unsupported_operator(save_model, command):
    model = save_model("""<ir_version: 9, opset_import: ["": 17, "acme": 1]>
                          g (float[1] x) => (float[1] y) { y = acme.Frobnicate(x) }""")
    message = sard_error(command, model.name, *COMMANDS[command], cwd=model.parent)
    assert "Frobnicate" in message
    assert re.search("unsupported|not support|not implement", message, re.IGNORECASE)


@pytest.mark.parametrize(
    ("name", "array", "words"),
    [
        ("image", np.zeros((1, 1, 8, 8), np.float32), ["image", "picture"]),
        ("picture", np.zeros((1, 1, 8, 8), np.int64), ["picture", "int64", "float32"]),
        ("picture", np.zeros((1, 1, 8, 9), np.float32), ["picture", "axis 3", "9", "8"]),
        ("picture", np.zeros((8, 8), np.float32), ["picture", "2", "4"]),
    ],
    ids=["name", "type", "size", "rank"],
)
def test_a_wrong_input(tmp_path, name, array, words):
    np.save(tmp_path / "x.npy", array)
    message = sard_error("run", MODEL, "--input", f"{name}=x.npy", "-o", "out", cwd=tmp_path)
    assert [word for word in words if word not in message] == [], message
    assert not (tmp_path / "out").exists()


def test_a_shape_that_the_model_does_not_allow():
    assert "picture" in sard_error("bench", MODEL, "--shape", "image=1x1x8x8")
    assert "[1, 3, 8, 8]" in sard_error("bench", MODEL, "--shape", "picture=1x3x8x8")


def test_limits_take_effect():
    assert "limit" in sard_error("bench", MODEL, "--memory-limit", "1KB")
    slow = ("--shape", "picture=20000x1x8x8", "--optimize", "none")
    assert "time" in sard_error("bench", MODEL, *slow, "--timeout", "0.000001")
