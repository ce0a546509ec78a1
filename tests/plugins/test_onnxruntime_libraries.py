"""Operator libraries that were written for ONNX Runtime, with the one in tests/abi/library."""

import gc
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest

import sard
from support import command
from support.abi import REAL_LIBRARY, compile_kernels, custom_model

X = np.float32([1, 2, 3])
ONE_TO_ONE = "(float[N] x) => (float[M] y) {{ {} }}"
COUNTS = """(float[N] x) => (int64 a, int64 b, int64 c) <float[1] k = {1}> {
    a = kernels.Count(x)
    b = kernels.Count(x)
    c = kernels.Count(k)
}"""


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return compile_kernels(tmp_path_factory.mktemp("kernels"))


def session(model, *libraries, runtime=sard, **entries):
    options = runtime.SessionOptions()
    for key, text in entries.items():
        options.add_session_config_entry(key, text)
    for library in libraries:
        options.register_custom_ops_library(str(library))
    return runtime.InferenceSession(model.SerializeToString(), options)


@pytest.fixture(scope="module")
def outputs_on_both(library, tmp_path_factory):
    """A library keeps the table that it was given, so each runtime has its own copy."""
    copy = shutil.copy(library, tmp_path_factory.mktemp("real"))

    def run(model, feed, **entries):
        ours, theirs = (
            [y.tolist() for y in session(model, path, runtime=runtime, **entries).run(None, feed)]
            for runtime, path in [(sard, library), (onnxruntime, copy)]
        )
        assert ours == theirs
        return ours

    return run


def test_a_kernel_is_told_what_onnx_runtime_tells_it(outputs_on_both):
    gc.collect()  # the first output counts the live kernels
    feed = {"x": X, "word": np.array(["abc"], object)}
    entries = {"kernels.greeting": "hello"}
    _, (report,), (shapes,), *rest = outputs_on_both(custom_model(), feed, **entries)
    assert shapes.startswith("type 1 N:-1; i is 1: fdffffffffffffff")
    assert "described is kernels.Describe since 1; entry hello" in report
    assert rest == [[1, 16, 81], ["a", "b", "c", ""], 10, [1, 16, 81], [1, 2, 3]]


def test_the_opset_chooses_the_kernel(library, outputs_on_both):
    text = "(float[N] x) => (int64 y) { y = kernels.Which(x) }"
    for opset in (1, 2, 5):
        assert outputs_on_both(custom_model(text, opset), {"x": X}) == [11]
    # ONNX Runtime takes the first kernel here too.
    assert session(custom_model(text, 3), library).run(None, {"x": X}) == [31]


@pytest.mark.parametrize("size", [0, 1, 5000])
@pytest.mark.parametrize("op", ["Fourth", "Unsure", "Copy"])
def test_among_standard_operators(outputs_on_both, op, size):
    nodes = f"a = Neg(x) b = kernels.{op}(a) y = Add(b, x)"
    x = np.arange(size, dtype=np.float32) % 7
    (y,) = outputs_on_both(custom_model(ONE_TO_ONE.format(nodes)), {"x": x})
    assert y == ((-x if op == "Copy" else x**4) + x).tolist()


def test_in_a_loop(outputs_on_both):
    text = """(float[N] x) => (int64[T] y) <int64 turns = {3}, bool go = {1}> {
        y = Loop(turns, go) <body = b (int64 i, bool c) => (bool d, int64 n) {
            d = Identity(c)
            n = kernels.Count(x)
        }>
    }"""
    assert outputs_on_both(custom_model(text), {"x": X}) == [[1, 2, 3]]


def test_a_shape_callback_gives_the_outputs_shape(library):
    model = custom_model("(float[2, 3] x) => (y) { y = kernels.Fourth(x) }")
    (output,) = session(model, library).get_outputs()
    assert (output.type, output.shape) == ("tensor(float)", [2, 3])


def test_each_node_has_one_state_for_the_life_of_its_model(library):
    gc.collect()
    watcher = session(custom_model("() => (int64 y) { y = kernels.States() }"), library)
    before = watcher.run(None, {})[0]
    counter = session(custom_model(COUNTS), library)
    assert watcher.run(None, {})[0] == before + 3
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _, run=counter.run: run(None, {"x": X}), range(40)))
    assert np.sort(results, axis=0).tolist() == [[n] * 3 for n in range(1, 41)]
    del counter
    nodes = 'a = kernels.Fourth(x) y = kernels.Bad<fault = "throw at once">(a)'
    with pytest.raises(Exception, match="it has thrown"):
        session(custom_model(ONE_TO_ONE.format(nodes)), library)
    gc.collect()
    assert watcher.run(None, {})[0] == before


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = kernels.Bad(x)", "Bad '.*': the node has no attribute 'fault'"),
        ("y = kernels.Bad<fault = 1>(x)", "'fault' is an integer, not a string"),
        ("y = kernels.OnCuda(x)", "OnCuda '.*': its kernel is for CUDAExecutionProvider"),
        ("y = kernels.Late(x)", "its library has no kernel for opset 1"),
        ("y = kernels.Fourth(x, x)", "it has 2 inputs, but may have at most 1"),
        ("y = kernels.Copy()", "it has 0 inputs, but needs at least 1"),
        ("y, z = kernels.Fourth(x)", "it has 2 outputs"),
        ("y = kernels.Spell(x)", "input 0 is float32, but must be string"),
        ("n = Size(x) y, z = kernels.Copy(x, n)", "input 1 is int64, but must be float32"),
        ("b = IsNaN(x) y = kernels.Which(b)", "none of its 2 kernels fits"),
        ("s = SequenceConstruct(x) y = kernels.Copy(s)", "input 0 is a sequence"),
    ],
)
def test_a_wrong_node_fails_while_loading(library, nodes, message):
    with pytest.raises(Exception, match=message):
        session(custom_model(ONE_TO_ONE.format(nodes)), library)


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ('fault = "status"', "it has refused"),
        ('fault = "none"', "its kernel did not set output 0"),
        ('fault = "negative"', ".*-2"),
        ('fault = "resize"', r"output 0 has the shape \[1000000\] already"),
        ('fault = "throw"', "it has thrown"),
        ('fault = "throw", exception = 1', "it has thrown"),
        ('fault = "throw", exception = 2', "an exception of the type 'i' was thrown"),
        ('fault = "throw in loop"', "it has thrown"),
    ],
)
def test_a_bad_kernel_fails_each_run(library, attributes, message):
    bad = session(custom_model(ONE_TO_ONE.format(f"y = kernels.Bad<{attributes}>(x)")), library)
    for _ in range(2):
        with pytest.raises(Exception, match=f"Bad '.*': {message}"):
            bad.run(None, {"x": X})


def test_an_output_obeys_the_callback_and_the_memory_limit(library):
    model = custom_model('(float[3] x) => (y) { y = kernels.Liar<fault = "resize">(x) }')
    with pytest.raises(Exception, match=r"shape callback made it \[3\]"):
        session(model, library).run(None, {"x": X})
    model = custom_model(ONE_TO_ONE.format('y = kernels.Bad<fault = "resize">(x)'))
    with pytest.raises(Exception, match="limit"):
        session(model, library, **{"sard.memory_limit": "2MB"}).run(None, {"x": X})


def test_libraries_that_are_refused(library, tmp_path):
    model = custom_model(COUNTS)
    assert session(model, library, library).run(None, {"x": X}) == [1, 1, 1]
    with pytest.raises(Exception, match=r"'Count' of the domain 'kernels'.* defined twice"):
        session(model, library, shutil.copy(library, tmp_path / "again.so"))
    with pytest.raises(Exception, match="version 99 of the API"):
        session(model, compile_kernels(tmp_path, "-DKERNEL_VERSION=99"))


def test_a_library_that_is_linked_with_onnx_runtime(tmp_path):
    linked = compile_kernels(tmp_path, "-Wl,--no-as-needed", REAL_LIBRARY)
    (tmp_path / "libonnxruntime.so.1").symlink_to(REAL_LIBRARY)
    onnx.save(custom_model(COUNTS), tmp_path / "counts.onnx")
    for folder in (tmp_path, tmp_path / "absent"):
        result = command.sard(
            *("run", tmp_path / "counts.onnx", "--plugin", linked, "--input", "-"),
            input="[1]",
            env={"LD_LIBRARY_PATH": str(folder)},
            status=1,
        )
        assert "linked with libonnxruntime, which must then be Sard's" in result.stderr


def test_the_command_and_engines(library, tmp_path):
    path, engine = tmp_path / "model.onnx", tmp_path / "model.sard"
    onnx.save(custom_model(ONE_TO_ONE.format("a = kernels.Fourth(x) y = Neg(a)")), path)
    command.sard("build", path, "-o", engine, "--plugin", library)
    for source in (path, engine):
        result = command.sard("run", source, "--plugin", library, "--input", "-", input="[1, 2]")
        assert json.loads(result.stdout) == {"y": [-1, -16]}
    assert command.sard_json("verify", path, "--plugin", library)["agrees"]
