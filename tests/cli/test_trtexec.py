import json
import re
import subprocess

import numpy as np
import pytest

from support import assert_close, random_array, run_onnxruntime
from support.command import DEMO, PROGRAM, sard

MODEL = DEMO / "digits.onnx"
SIZES = {"min": 1, "opt": 4, "max": 8}
QUICK = ["--warmUp=0", "--duration=0", "--iterations=1", "--provider=cpu"]


def trtexec(*words, status=0, **options):
    result = sard("trtexec", *QUICK, *words, status=status, **options)
    assert result.stdout.splitlines()[-1].startswith("&&&& FAILED" if status else "&&&& PASSED")
    return result


def test_build_then_load_with_the_engines_own_shapes(tmp_path):
    engine = tmp_path / "digits.engine"
    shapes = [f"--{kind}Shapes=picture:{n}x1x8x8" for kind, n in SIZES.items()]
    built = trtexec(f"--onnx={MODEL}", f"--saveEngine={engine}", *shapes, "--skipInference")
    assert "Performance summary" not in built.stdout
    loaded = trtexec(f"--loadEngine={engine}")
    assert "dimensions 4x1x8x8" in loaded.stdout
    assert loaded.stderr == ""
    assert "50x1x8x8" in trtexec(f"--loadEngine={engine}", "--shapes=picture:50x1x8x8").stdout


def test_the_summary_agrees_with_the_exported_times(tmp_path):
    words = ["--iterations=7", "--infStreams=3", "--percentile=50,99.5", "--exportTimes=times.json"]
    result = trtexec(f"--onnx={MODEL}", *words, cwd=tmp_path)
    assert "picture  float32  1x1x8x8  random" in result.stderr
    runs = json.loads((tmp_path / "times.json").read_text())
    times = [run["latencyMs"] for run in runs]
    assert len(times) == 21
    summary = result.stdout.partition("=== Performance summary ===")[2]
    expected = {"min": min(times), "max": max(times), "mean": np.mean(times)}
    expected |= {"median": np.median(times), "percentile(50%)": np.median(times)}
    expected |= {"percentile(99.5%)": np.percentile(times, 99.5)}
    found = {name: float(ms) for name, ms in re.findall(r"(\S+) = (\S+) ms", summary)}
    assert found == pytest.approx(expected, rel=1e-3)
    rate = 21e3 / max(run["endComputeMs"] for run in runs)
    assert float(re.search(r"Throughput: (\S+) qps", summary)[1]) == pytest.approx(rate, rel=1e-3)
    assert "no copies to time" in summary


def test_the_duration_is_a_minimum_too():
    text = trtexec(f"--onnx={MODEL}", "--duration=0.05", "--warmUp=5").stdout
    assert float(re.search(r"queries over (\S+) s", text)[1]) >= 0.05
    assert "Warmup completed 0" not in text


def test_raw_inputs_and_exported_outputs(save_model, tmp_path):
    model = save_model("""g (float[N, 3] "in:0", int64[N, 3] "a,b") => (float[N, 3] y) {
        c = Cast<to = 1>("a,b")
        y = Add("in:0", c) }""")
    feeds = {"in:0": random_array((2, 3)), "a,b": random_array((2, 3), np.int64)}
    for name, array in zip("xk", feeds.values(), strict=True):
        array.tofile(tmp_path / name)
    words = [f"--onnx={model}", "--loadInputs=in:0:x,'a,b':k", "--exportOutput=out.json"]
    result = trtexec(*words, "--shapes='in:0':2x3", "--dumpOutput", cwd=tmp_path)
    (output,) = json.loads((tmp_path / "out.json").read_text())
    assert (output["name"], output["dimensions"]) == ("y", "2x3")
    assert_close([np.float32(output["values"]).reshape(2, 3)], run_onnxruntime(model, feeds))
    assert json.loads(result.stdout.partition("y: (2x3)\n")[2].splitlines()[0]) == output["values"]
    refused = trtexec(*words, status=1, cwd=tmp_path)
    assert "it has 24 bytes, but float32 of shape 1x3 takes 12" in refused.stderr


def test_layers_and_profile(tmp_path):
    words = ["--dumpLayerInfo", "--exportLayerInfo=l", "--dumpProfile", "--exportProfile=p"]
    text = trtexec(f"--onnx={MODEL}", "--iterations=3", *words, cwd=tmp_path).stdout
    assert "Name: conv1, LayerType: conv" in text
    assert "GFLOP/s" in text
    assert json.loads((tmp_path / "l").read_text())["Layers"][0]["name"] == "conv1"
    count, *steps = json.loads((tmp_path / "p").read_text())
    assert count == {"count": 3}
    assert sum(step["percentage"] for step in steps) == pytest.approx(100)


def test_flags_without_effect_warn():
    words = ["--useSpinWait", "--memPoolSize=workspace:64", "--timingCacheFile=c", "--fp16"]
    warnings = trtexec(f"--onnx={MODEL}", "--stronglyTyped", *words).stderr
    assert all(f"warning: {word.partition('=')[0]} has no effect" in warnings for word in words)


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("", 2, "--onnx or --loadEngine is missing"),
        ("--onnx=m --calibrateOnInputs", 2, "--calibrateOnInputs needs --onnx and --int8"),
        ("--onnx=m --loadEngine=e", 2, "cannot be used together"),
        ("--onnx=m --fast", 2, "unknown option '--fast'"),
        ("--onnx=m --shapes=1x3", 2, "--shapes takes NAME:SIZES"),
        ("--onnx=m --shapes=x:1x,y:2", 2, "--shapes takes NAME:SIZES"),
        ("--onnx=m --shapes='x:1", 2, "--shapes takes NAME:SIZES"),
        ("--onnx=m --percentile=101", 2, "from 0 to 100"),
        ("--onnx=m --duration=nan", 2, "--duration takes"),
        ("--onnx=m --infStreams=0", 2, "from 1 to 256"),
        ("--onnx=missing.onnx", 1, "does not exist"),
        ("--loadEngine=tensorrt.engine", 1, "TensorRT engine"),
        ("--onnx=m --maxShapes=image:1", 1, "no input named 'image'"),
        ("--onnx=m --shapes=picture:1x3x8x8", 1, "fixes it as [?, 1, 8, 8]"),
        ("--onnx=m --loadInputs=picture:none", 1, "--loadInputs=picture:none"),
        ("--onnx=m --exportTimes=m", 1, "m"),
        ("--onnx=m --saveEngine=m", 1, "a file of the model itself"),
    ],
)
def test_failures(tmp_path, words, status, message):
    (tmp_path / "m").write_bytes(MODEL.read_bytes())
    (tmp_path / "tensorrt.engine").write_bytes(b"ftrt" + bytes(60))
    assert message in trtexec(*words.split(), status=status, cwd=tmp_path).stderr
    assert (tmp_path / "m").read_bytes() == MODEL.read_bytes()


@pytest.mark.posix
def test_a_link_named_trtexec(tmp_path):
    (tmp_path / "trtexec").symlink_to(PROGRAM)
    words = [tmp_path / "trtexec", f"--onnx={MODEL}", *QUICK]
    assert "&&&& PASSED" in subprocess.run(words, capture_output=True, text=True, check=True).stdout


def test_threads_is_tensorrts_switch_or_a_number():
    for words in (["--threads", "--infStreams=2"], ["--threads", "1"], ["--threads"]):
        assert "Throughput" in trtexec(f"--onnx={MODEL}", *words).stdout
