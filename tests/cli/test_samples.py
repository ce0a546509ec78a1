"""`sard run` on a .npz file or a folder, which may leave out the inputs that follow."""

import io
import zipfile

import numpy as np
import onnx
import pytest

from support import random_array
from support.command import sard, sard_error, sard_json
from support.small_models import TINY_DECODER, TINY_DECODER_WEIGHTS

SUBTRACT = "g (float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }"
ARRAYS = {"a": np.float32([5, -7]), "b": np.float32([1, 2])}
DIFFERENCE = {"y": [4, -9]}


def archive(write=np.savez, **arrays):
    file = io.BytesIO()
    write(file, **arrays)
    return file.getvalue()


@pytest.fixture
def run(save_model, tmp_path):
    model = save_model(SUBTRACT)

    def call(data, command=sard_json):
        (tmp_path / "sample.npz").write_bytes(data)
        return command("run", model, "--input", tmp_path / "sample.npz")

    return call


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("is_zip64", [False, True])
def test_an_archive(run, monkeypatch, write, is_zip64):
    if is_zip64:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    data = archive(write, **ARRAYS)
    assert (b"PK\6\6" in data) == is_zip64
    assert run(data) == DIFFERENCE


def test_arrays_without_names_come_in_order(run):
    assert run(archive(arr_0=ARRAYS["a"], arr_1=ARRAYS["b"])) == DIFFERENCE


def test_an_archive_for_one_input(save_model, tmp_path):
    np.savez(tmp_path / "one.npz", anything=ARRAYS["a"])
    np.savez(tmp_path / "two.npz", other=ARRAYS["a"], b=ARRAYS["b"])
    command = ["run", save_model(SUBTRACT), "--input=b=two.npz"]
    assert sard_json(*command, "--input=a=one.npz", cwd=tmp_path) == DIFFERENCE
    assert "arrays is named 'a'" in sard_error(*command, "--input=a=two.npz", cwd=tmp_path)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": ARRAYS["a"]}, "input 'b', a tensor(float), is missing"),
        (ARRAYS | {"c": ARRAYS["a"]}, "'c'"),
        (ARRAYS | {"b": np.array([None])}, "array 'b': the array holds pickled"),
        (ARRAYS | {"b": np.float64([1, 1e39])}, "element 1 of input 'b', 1e+39, does not fit"),
    ],
)
def test_a_wrong_archive(run, arrays, message):
    assert message in run(archive(**arrays), sard_error)


@pytest.mark.parametrize("write", [np.savez, np.savez_compressed])
def test_a_damaged_archive(run, write):
    data = archive(write, **ARRAYS)
    for length in (4, 100, len(data) - 1):
        assert "damaged or cut short" in run(data[:length], sard_error)
    last = data.index(b"PK\1\2") - 4
    flipped = data[:last] + bytes([data[last] ^ 1]) + data[last + 1 :]
    assert "damaged" in run(flipped, sard_error)


def test_float64_is_rounded(run):
    assert run(archive(a=[5.0, -7.0], b=[1.0, 2.0])) == DIFFERENCE


def test_a_folder(save_model, tmp_path):
    model = save_model('g (float[2] "in/a", float[2] b) => (float[2] y) { y = Sub("in/a", b) }')
    assert "no .npy or .pb file" in sard_error("run", model, "--input", tmp_path)
    np.save(tmp_path / "in_a.npy", ARRAYS["a"])
    for name in ("input_1.pb", "output_0.pb"):
        onnx.save_tensor(onnx.numpy_helper.from_array(ARRAYS["b"]), tmp_path / name)
    assert sard_json("run", model, "--input", tmp_path) == DIFFERENCE


def test_a_sample_may_leave_out_what_follows(save_model, tmp_path):
    model = save_model(TINY_DECODER, TINY_DECODER_WEIGHTS)
    ids = np.int64([[3, 1, 4], [1, 5, 9]])
    for past in (0, 2):
        cache = random_array((2, past, 8))
        given = {"a": ids, "d": cache} if past else {"a": ids}
        whole = {"b": np.ones((2, past + 3), np.int64), "d": cache}
        whole["position_ids"] = np.int64([range(past, past + 3)] * 2)
        np.savez(tmp_path / "part.npz", **given)
        np.savez(tmp_path / "whole.npz", **whole | given)
        part, full = (
            sard("run", model, "--input", tmp_path / f"{n}.npz") for n in ("part", "whole")
        )
        assert (part.stdout, full.stderr) == (full.stdout, "")
        assert "mask of ones" in part.stderr


def test_no_past_is_made_up_for_real_inputs(save_model, tmp_path):
    model = save_model("""
        g (float[1, new, 2] x, float[1, past, 2] past_key, float[1, past, 2] past_value)
        => (float[1, all, 2] keys, float[1, all, 2] values, float[1, all, 2] y) {
            new = Neg(x) keys = Concat<axis = 1>(past_key, new)
            values = Concat<axis = 1>(past_value, new) y = Mul(keys, values) }""")
    x = random_array((1, 3, 2))
    np.savez(tmp_path / "prompt.npz", x=x)
    assert "empty cache" in sard("run", model, "--input", tmp_path / "prompt.npz").stderr
    np.savez(tmp_path / "half.npz", x=x, past_key=x)
    assert "input 'past_value'" in sard_error("run", model, "--input", tmp_path / "half.npz")
    np.save(tmp_path / "x.npy", x)
    assert "in a .npz file" in sard_error("run", model, f"--input=x={tmp_path}/x.npy")
