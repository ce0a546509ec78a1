import json
import pickle
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import sard
from sard.capi import onnxruntime_pybind11_state as errors
from support import assert_close, check, command, parse_model, run_python, run_sard
from support.command import ROOT
from support.engines import preparing_again

EXAMPLE = ROOT / "examples/plugin"
AWKWARD = Path(__file__).with_name("awkward.c")
X = np.float32([2, -4, 6])
REPEAT = "y = com.example.RepeatScaled<times = 2, scale = 0.5>(x)"


def compile_library(source, folder, *flags):
    library = folder / f"{source.stem}.so"
    strict = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-fvisibility=hidden"]
    usual = ["-shared", "-fPIC", f"-I{ROOT}/include"]
    subprocess.run(["cc", *strict, *usual, *flags, source, "-o", library], check=True)
    return library


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    return compile_library(EXAMPLE / "repeat_scaled.c", tmp_path_factory.mktemp("example"))


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    return compile_library(AWKWARD, tmp_path_factory.mktemp("awkward"))


def model(nodes, ports="(float[N] x) => (float[M] y)", constants=None):
    header = '<ir_version: 10, opset_import: ["": 21, "com.example": 1, "test": 3]>'
    return parse_model(f"{header} g {ports} {{ {nodes} }}", constants)


def session(nodes, *libraries):
    options = sard.SessionOptions()
    for library in libraries:
        options.register_custom_ops_library(library)
    return sard.InferenceSession(model(nodes).SerializeToString(), options)


def test_the_example(example, tmp_path):
    path = tmp_path / "repeat.onnx"
    result = run_python(EXAMPLE / "run.py", example.name, path, cwd=example.parent)
    assert result.stdout == "[1. 1. 0. 0. 3. 3.]\n", result.stderr
    words = ["run", path, "--plugin", example.name, "--input", "-"]
    result = command.sard(*words, input="[2, -4, 6]", cwd=example.parent)
    assert json.loads(result.stdout) == {"y": [1, 1, 0, 0, 3, 3]}
    assert command.sard_json("verify", path, "--plugin", example)["agrees"]
    assert command.sard_json("inspect", path, "--plugin", example)["unsupported"] == []


def test_one_session_takes_many_shapes_and_pickles(example):
    loaded = pickle.loads(pickle.dumps(session(REPEAT, example)))
    for length in (3, 0, 1, 100, 3):
        x = np.arange(length, dtype=np.float32)
        assert_close(loaded.run(None, {"x": x}), [x.repeat(2) / 2])


def test_between_views_on_constants_and_in_a_subgraph(example):
    nodes = """t = Transpose(x)
               w = com.example.RepeatScaled<times = 2>(c)
               r = If(yes) <
                 then_branch = a () => (float[] u) { u = com.example.RepeatScaled<times = 2>(t) },
                 else_branch = b () => (float[] v) { v = Identity(t) }>
               y = Add(r, w)"""
    x, c = np.arange(6, dtype=np.float32).reshape(2, 3), np.float32([10, 20])
    graph = model(nodes, "(float[N, 3] x, bool yes) => (float[A, B] y)", {"c": c})
    check(graph, {"x": x, "yes": np.array(True)}, [(x.T + c).repeat(2, 1)], plugin=example)


def test_attributes_left_out_inputs_and_a_shape_from_data(awkward):
    nodes = """y, report = test.Report<sizes = [4, 5, 6], words = ["a", "four"],
                                       table = int32[1, 2] {8, 9}>("", length)"""
    graph = model(nodes, "(int64 length) => (float[M] y, int64[8] report)")
    for length in (2, 5):
        expected = [np.full(length, 7, np.float32), np.int64([3, 2, 1, 1, 3, 4, 2, 9])]
        check(graph, {"length": np.array(length)}, expected, plugin=awkward)


def test_operators_belong_to_the_model_that_asked(example, awkward):
    both = session("s = Softsign(x) y = com.example.RepeatScaled<times = 1>(s)", example, awkward)
    assert_close(both.run(None, {"x": X}), [np.float32([7, 7, 7])])
    assert_close(session("y = Softsign(x)").run(None, {"x": X}), [X / (1 + abs(X))])
    with pytest.raises(errors.NotImplemented, match=r"com\.example\.RepeatScaled.*--plugin"):
        session(REPEAT, awkward)


@pytest.mark.parametrize("name", ["built.onnx", "built.sard"])
def test_a_built_file_needs_the_plugin_again(example, tmp_path, name):
    source, built = tmp_path / "source.onnx", tmp_path / name
    graph = model(REPEAT)
    onnx.helper.set_model_props(graph, {"plugin": str(example), "sard.plugin": str(example)})
    onnx.save(graph, source)
    assert "com.example.RepeatScaled" in command.sard_error("build", source, "-o", built)
    command.sard("build", source, "-o", built, "--plugin", example)
    assert_close(run_sard(built, {"x": X}, plugin=example), [X.repeat(2) / 2])
    message = command.sard_error("bench", built)
    assert "com.example.RepeatScaled" in message
    assert "--plugin" in message


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = com.example.RepeatScaled<times = 0>(x)", "RepeatScaled 'y': times must be"),
        ("y = com.example.RepeatScaled<times = 2>(x, x)", "it has 2 inputs, but takes at most 1"),
        ("s = Cast<to = 8>(x) y = test.Silent(s)", "input 0 is string"),
        ("y = test.Silent(x)", "Silent 'y': the plugin failed without a message"),
        ("y = test.Shapeless(x)", "no valid type or rank"),
        ("y = test.Careless(x)", r"float32 \[5\], but made it float32 \[1\] while loading"),
    ],
)
def test_failures_name_the_node(example, awkward, nodes, message):
    with pytest.raises(Exception, match=message):
        session(nodes, example, awkward).run(None, {"x": X})


def test_a_timeout_reaches_the_plugin(awkward):
    with pytest.raises(Exception, match="time"):
        run_sard(model("y = test.Endless(x)"), {"x": X}, plugin=awkward, timeout=0.01)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("-Dsard_plugin_entry=getCreators", "operator library for TensorRT"),
        ("-Dsard_plugin_entry=other", "does not export sard_plugin_entry"),
        ("-DVERSION=2", "version 2 of the plugin interface, but this Sard has 1"),
        ("-DMIN_OUTPUTS=0", "operator 1 has no valid range of outputs"),
    ],
)
def test_other_libraries_are_refused(tmp_path, flag, message):
    with pytest.raises(Exception, match=rf"awkward\.so.*{message}"):
        session("y = Relu(x)", compile_library(AWKWARD, tmp_path, flag))


def test_wrong_paths_and_repeats(example, tmp_path):
    with pytest.raises(errors.NoSuchFile, match=r"absent\.so"):
        session(REPEAT, tmp_path / "absent.so")
    with pytest.raises(errors.InvalidArgument, match=r"awkward\.c.*cannot be loaded"):
        session(REPEAT, AWKWARD)
    with pytest.raises(errors.InvalidArgument, match=r"RepeatScaled .* defined twice"):
        session(REPEAT, example, shutil.copy(example, tmp_path))
    assert_close(session(REPEAT, example, example).run(None, {"x": X}), [X.repeat(2) / 2])


def test_an_engine_needs_the_plugin_and_names_it(example, tmp_path):
    engine = tmp_path / "repeat.sard"
    sard.build(model(REPEAT).SerializeToString(), engine, plugin=example, provider="cpu")
    assert example.name.encode() not in engine.read_bytes()
    with preparing_again() as messages:
        assert run_sard(engine, {"x": X}, plugin=example)[0].tolist() == [1, 1, -2, -2, 3, 3]
        with pytest.raises(errors.NotImplemented, match=r"com\.example\.RepeatScaled.*plugin"):
            run_sard(engine, {"x": X})
    assert messages == []
