"""Batching never lets one client's request change another's answer."""

import json
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import parse_model, random_array
from support.command import sard, sard_error
from support.gpu import PROVIDER
from support.server import serving

BATCHING = ("--max-batch", 2, "--max-wait", 100)
APART, JOINED = [[[0.5, 1]], [[0.125, 1]]], [[[0.125, 0.25]], [[0.125, 1]]]


def ask_together(server):
    with ThreadPoolExecutor(2) as pool:
        replies = pool.map(lambda top: server.call("/predict", {"x": [[1, top]]}), (2, 8))
        return [answer["y"] for _, answer in replies]


def test_a_model_that_is_not_proved_is_served_without_batching(models):
    with serving(models["mixing"], *BATCHING) as server:
        assert ask_together(server) == APART
        assert server.call("/v2/models/mixing/config")[1]["max_batch_size"] == 0
    (warning,) = [line for line in server.log if "without batching" in line]
    assert "ReduceMax" in warning


def test_the_flag_joins_requests_without_proof(models):
    with serving(models["mixing"], *BATCHING, "--independent-rows") as server:
        assert ask_together(server) == JOINED


def test_the_config_overrides_the_flag_and_is_read_again(models, tmp_path):
    (tmp_path / "mixing/1").mkdir(parents=True)
    shutil.copy(models["mixing"], tmp_path / "mixing/1/model.onnx")
    config = tmp_path / "mixing/config.json"
    config.write_text(json.dumps({"independent_rows": False}))
    with serving(tmp_path, *BATCHING, "--independent-rows") as server:
        assert ask_together(server) == APART
        for setting, expected in ((True, "reloaded"), ("yes", "must be true or false")):
            config.write_text(json.dumps({"independent_rows": setting}))
            server.process.send_signal(signal.SIGHUP)
            server.await_log(expected)
            assert ask_together(server) == JOINED


@pytest.mark.parametrize("provider", ["cpu", PROVIDER])
@pytest.mark.parametrize("name", ["int8.onnx", "int8.sard"])
def test_a_dynamically_quantised_model_is_refused_on_every_provider(tmp_path, provider, name):
    text = """g (float[N,64] x) => (float[N,64] y) {
        q, s, z = DynamicQuantizeLinear(x) r = DequantizeLinear(q, s, z) y = MatMul(r, w) }"""
    model = parse_model(text, {"w": random_array([64, 64])})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    sard("build", tmp_path / "model.onnx", "--precision", "int8", "-o", tmp_path / name)
    start = ("serve", tmp_path / name, "--port", 0, "--provider", provider)
    assert "DynamicQuantizeLinear" in sard_error(*start, *BATCHING)


def test_sards_own_int8_is_batched(tmp_path):
    text = "g (float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }"
    model = parse_model(text, {"w": random_array([64, 64])})
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    sard("build", tmp_path / "model.onnx", "--precision", "int8", "-o", tmp_path / "int8.sard")
    with serving(tmp_path / "int8.sard", *BATCHING) as server:
        assert server.call("/v2/models/int8/config")[1]["max_batch_size"] == 2
