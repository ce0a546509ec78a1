"""`sard bench` reports figures that agree with each other. None is held to a speed."""

import json
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

from support.command import DEMO, PROGRAM, sard, sard_error, sard_json

MODEL = DEMO / "digits.onnx"


def test_report():
    options = ("--runs=7", "--warmup=0", "--threads=1", "--provider=cpu")
    report = sard_json("bench", MODEL, *options, "--shape=picture=4x1x8x8")
    assert [report[key] for key in ("runs", "warmup", "threads", "provider")] == [7, 0, 1, "cpu"]
    assert report["inputs"] == [{"name": "picture", "type": "float32", "shape": [4, 1, 8, 8]}]
    latency = report["latency_ms"]
    ordered = [latency[key] for key in ("min", "median", "p90", "p95", "p99", "max")]
    assert ordered == sorted(ordered)
    assert min(latency["min"], report["load_ms"], report["first_run_ms"]) > 0
    assert report["samples_per_second"] == pytest.approx(4000 / latency["mean"], rel=1e-5)
    assert 20_000 < report["peak_memory_bytes"]["model"] < report["peak_memory_bytes"]["process"]


def test_a_size_that_varies_is_chosen_aloud():
    result = sard("bench", MODEL, "--runs", 3)
    assert result.stderr.splitlines()[-1].split() == ["picture", "float32", "1x1x8x8", "random"]
    assert "the median of 3 runs" in result.stdout


def test_a_named_axis_has_one_size_in_every_input(save_model):
    model = save_model("g (int64[n, t] a, int64[n, t] b) => (int64[n, t] y) { y = Add(a, b) }")
    report = sard_json("bench", model, "--runs", 1, "--shape", "b=2x5")
    assert [port["shape"] for port in report["inputs"]] == [[2, 5], [2, 5]]
    report = sard_json(
        "bench", model, "--runs", 1, "--input", "-", input='{"a": [[1]], "b": [[2]]}'
    )
    assert [port["shape"] for port in report["inputs"]] == [[1, 1], [1, 1]]


def test_profile(tmp_path):
    trace = tmp_path / "trace.json"
    arguments = ("bench", MODEL, "--runs", 4, "--shape=picture=64x1x8x8", "--profile", trace)
    steps = sard_json(*arguments)["steps"]
    events = json.loads(trace.read_text())
    assert sum(event["cat"] == "Session" for event in events) == 4
    convolution = next(step for step in steps if step["name"] == "conv2" and step["gflops"])
    runs = [event for event in events if event["name"] == "conv2" and event["args"]["flops"]]
    assert convolution["ms"] == pytest.approx(sum(run["dur"] for run in runs) / 4000, rel=1e-5)
    flops = 2 * 64 * 4 * 4 * 32 * 16 * 9
    assert convolution["gflops"] == pytest.approx(flops / convolution["ms"] / 1e6, rel=1e-5)
    assert sum(step["percent"] for step in steps) == pytest.approx(100, rel=1e-5)
    _, totals, table = sard(*arguments).stdout.split("GFLOP/s")
    assert convolution["kernel"] in table
    assert totals.count(f" {convolution['operator']}\n") == 1


def test_slices_that_run_side_by_side_share_the_time(save_model, tmp_path):
    text = """g (float[n, 16, 32, 64] x) => (y) {
        wide = Conv(x, w) y = MaxPool<kernel_shape = [8, 8], strides = [8, 8]>(wide) }"""
    model, trace = save_model(text, {"w": np.ones((160, 16, 1, 1), "f")}), tmp_path / "trace.json"
    flags = ("--axis=n=25", "--threads=2", "--provider=cpu", "--runs=1", "--warmup=0")
    steps = sard_json("bench", model, *flags, "--profile", trace)["steps"]
    tasks = [event for event in json.loads(trace.read_text()) if event["cat"] == "Node"]
    assert {task["args"]["lanes"] for task in tasks} == {1, 2}  # The last row is left over.
    shares = sum(task["dur"] / task["args"]["lanes"] for task in tasks)
    assert sum(step["ms"] for step in steps) == pytest.approx(shares / 1000, rel=1e-4)


def test_totals_by_operator(tmp_path):
    report = sard_json("bench", MODEL, "--runs", 2, "--profile", tmp_path / "trace.json")
    times = [total["ms"] for total in report["operators"]]
    assert times == sorted(times, reverse=True)
    assert sum(total["steps"] for total in report["operators"]) == len(report["steps"]) > len(times)
    for total in report["operators"]:
        own = [step for step in report["steps"] if step["operator"] == total["operator"]]
        assert total["ms"] == pytest.approx(sum(step["ms"] for step in own), rel=1e-4)


def test_the_trace_cannot_replace_the_model(tmp_path):
    model = shutil.copy(MODEL, tmp_path / "model.onnx")
    assert "will not be overwritten" in sard_error("bench", model, "--profile", model)
    assert model.read_bytes() == MODEL.read_bytes()


def test_a_signal_leaves_no_partial_file(tmp_path):
    command = [PROGRAM, "bench", MODEL, "--runs=999999999", "--profile", tmp_path / "trace.json"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        process.stderr.readline()  # the table of inputs comes after the file is opened
        unfinished = [
            link
            for link in Path(f"/proc/{process.pid}/fd").iterdir()
            if link.resolve().parent == tmp_path.resolve()
        ]
        process.terminate()
    assert len(unfinished) == 1
    assert process.returncode == -signal.SIGTERM
    assert list(tmp_path.iterdir()) == []


def test_a_profile_never_replaces_an_input(tmp_path):
    given = tmp_path / "picture.json"
    given.write_text(text := str([[[[0] * 8] * 8]]))
    flags = ("--input", f"picture={given}", "--profile", given)
    assert "will not be overwritten" in sard_error("bench", DEMO / "digits.onnx", *flags)
    assert given.read_text() == text
