"""trtexec on a GPU: the copies are timed apart from the computation."""

import json
import re

import numpy as np
import pytest

from support import assert_close, parse_model, random_array, run_sard
from support.command import sard
from support.gpu import PROVIDER, assert_agrees

PARTS = {"H2D Latency": "h2dMs", "GPU Compute Time": "computeMs", "D2H Latency": "d2hMs"}
TEXT = """m (float[3, 4] x) => (float[3, 4] y, int64[2, k] found, string[2] words) {
    h = Neg(x)  y = Softmax(h)  found = NonZero(y)  shape = Shape(x)  words = Cast<to = 8>(shape)
}"""


@pytest.mark.parametrize("has_transfers", [True, False])
def test_the_summary_splits_the_latency_and_the_outputs_are_right(tmp_path, has_transfers):
    x = random_array((3, 4))
    x.tofile(tmp_path / "x.bin")
    (tmp_path / "m.onnx").write_bytes(parse_model(TEXT).SerializeToString())
    words = f"""--onnx=m.onnx --provider={PROVIDER} --loadInputs=x:x.bin --warmUp=0 --duration=0
        --iterations=5 --infStreams=2 --exportTimes=times.json --exportOutput=outputs.json
        --dumpProfile {"" if has_transfers else "--noDataTransfers"}"""
    result = sard("trtexec", *words.split(), cwd=tmp_path)
    assert "no effect" not in result.stderr
    runs = json.loads((tmp_path / "times.json").read_text())
    assert len(runs) == 10
    for name, key in (PARTS | {"Latency": "latencyMs"}).items():
        mean = re.search(rf"\[I\] {name}: min = .*? mean = (\S+) ms", result.stdout)[1]
        assert float(mean) == pytest.approx(np.mean([run[key] for run in runs]), 1e-3, 1e-5)
    total = re.search(r"Total GPU Compute Time: (\S+) s", result.stdout)[1]
    assert 1e3 * float(total) == pytest.approx(sum(run["computeMs"] for run in runs), 1e-3)
    for run in runs:
        assert [run[key] > 0 for key in PARTS.values()] == [has_transfers, True, has_transfers]
        assert sum(run[key] for key in PARTS.values()) == pytest.approx(run["latencyMs"], abs=1e-5)
        assert run["endD2hMs"] - run["startH2dMs"] >= run["h2dMs"] + run["d2hMs"]
    y, found, shape = json.loads((tmp_path / "outputs.json").read_text())
    assert_close(np.float32(y["values"]), (np.exp(-x) / np.exp(-x).sum(1, keepdims=True)).ravel())
    assert (found["dimensions"], shape["values"]) == ("2x12", ["3", "4"])


@pytest.mark.parametrize("provider", [PROVIDER, "cpu"])
def test_int8_says_what_ran_and_how_to_get_integer_products(tmp_path, provider):
    text = "m (float[n, 8, 6, 6] x) => (y) { a = Conv(x, v)  b = Relu(a)  y = Conv(b, w) }"
    weights = {"v": random_array((16, 8, 3, 3)), "w": random_array((16, 16, 3, 3), seed=1)}
    model, x = parse_model(text, weights), random_array((2, 8, 6, 6), seed=2)
    x.tofile(tmp_path / "x.bin")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())

    def run(flags):
        words = f"""--provider={provider} --loadInputs=x:x.bin --shapes=x:2x8x6x6 --warmUp=0 --int8
            --duration=0 --iterations=1 --exportOutput=y.json --dumpLayerInfo {flags}"""
        result = sard("trtexec", *words.split(), cwd=tmp_path)
        (y,) = json.loads((tmp_path / "y.json").read_text())
        assert_agrees([np.float32(y["values"])], [run_sard(model, {"x": x})[0].ravel()], 0.04)
        count = int(re.search(r"int8 activations and weights: (\d+)", result.stdout)[1])
        assert count == result.stdout.count("LayerType: integer_")
        return count, result.stderr

    count, warnings = run("--onnx=m.onnx")
    assert count == 0
    assert re.search("computed in floats\n.*add --calibrateOnInputs", warnings)
    count, warnings = run("--onnx=m.onnx --calibrateOnInputs --optShapes=x:1x8x6x6")
    assert count == 2
    assert "this engine is for timing" in warnings
    assert "in floats" not in warnings
