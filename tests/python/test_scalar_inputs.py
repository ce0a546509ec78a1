"""An input that is declared a scalar takes any tensor of one element."""

import json

import numpy as np
import onnx
import pytest

import sard
from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import check, parse_model, run_sard
from support.command import sard as run_command
from support.server import serving

MODEL = parse_model(
    """g (float[2] x, int64 rate) => (float[2] y, int64 same) {
        is_wide = Equal(rate, wide)  same = Identity(rate)
        y = If(is_wide) <then_branch = t () => (float[2] a) { a = Neg(x) },
                         else_branch = e () => (float[2] b) { b = Abs(x) }> }""",
    {"wide": np.int64(16000)},
)
X = np.float32([1, 2])


@pytest.mark.parametrize("shape", [(), (1,), (1, 1)])
def test_python(shape):
    check(MODEL, {"x": X, "rate": np.full(shape, 16000)}, [-X, np.int64(16000)])
    check(MODEL, {"x": X, "rate": np.full(shape, 8000).tolist()}, [X, np.int64(8000)])


@pytest.mark.parametrize("size", [0, 2])
def test_other_sizes_are_refused(size):
    with pytest.raises(InvalidArgument, match=rf"'rate' has shape \[{size}\]"):
        run_sard(MODEL, {"x": X, "rate": np.full(size, 16000)})


def test_an_engine_the_command_and_the_server(tmp_path):
    onnx.save(MODEL, tmp_path / "vad.onnx")
    sard.build(tmp_path / "vad.onnx", tmp_path / "vad.sard")
    feeds = {"x": [1, 2], "rate": [16000]}
    assert run_sard(tmp_path / "vad.sard", feeds)[0].tolist() == [-1, -2]
    for name, given in feeds.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(given))
    inputs = ["--input", "x=x.json", "--input", "rate=rate.json"]
    assert "16000" in run_command("run", "vad.onnx", *inputs, cwd=tmp_path).stdout
    with serving(tmp_path / "vad.onnx") as server:
        assert server.call("/predict", feeds) == (200, {"y": [-1, -2], "same": 16000})
