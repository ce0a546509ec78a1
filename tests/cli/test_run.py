"""`sard run`: how files reach inputs, and how outputs reach files."""

import json

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.command import sard, sard_error, sard_json

SUBTRACT = "g (float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }"
RELU = "g (float[n] x) => (float[n] y) { y = Relu(x) }"


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.float32([5, -7]))
    (tmp_path / "b.json").write_text("[1, 2]")


def fan_out(input_name, output_names):
    def port(name):
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, [2])

    nodes = [
        helper.make_node("Add", [input_name, f"constant{i}"], [name])
        for i, name in enumerate(output_names)
    ]
    constants = [numpy_helper.from_array(np.float32(i), f"constant{i}") for i in range(len(nodes))]
    outputs = [port(name) for name in output_names]
    return helper.make_model(helper.make_graph(nodes, "g", [port(input_name)], outputs, constants))


def test_inputs_go_by_name(save_model, tmp_path):
    model = save_model(SUBTRACT)
    expected = {"y": [4, -9]}
    assert sard_json("run", model, "--input", "b=b.json", "--input=a=a.npy") == expected
    assert sard_json("run", model, "--input", "-", input='{"b": [1, 2], "a": [5, -7]}') == expected
    proto = numpy_helper.from_array(np.float32([1, 2]), "b")
    (tmp_path / "input_1.pb").write_bytes(proto.SerializeToString())
    assert sard_json("run", model, "--input", "input_1.pb", "--input", "a=a.npy") == expected


def test_an_input_with_a_default_may_be_left_out(save_model):
    model = save_model(SUBTRACT, {"b": np.float32([1, 1])})
    assert sard_json("run", model, "--input", "a.npy") == {"y": [4, -8]}
    assert sard_json("run", model, "--input", "a.npy", "--input", "b=b.json") == {"y": [4, -9]}


def test_names_and_paths_may_hold_anything(save_model, tmp_path):
    model = save_model(fan_out("in=put:0", ['say "y"']))
    (tmp_path / "a.npy").rename("rate=0.1 é.dat")
    for argument in ("rate=0.1 é.dat", "in=put:0=rate=0.1 é.dat"):
        assert sard_json("run", model, "--input", argument) == {'say "y"': [5, -7]}


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["a=a.npy"], "input 'b', a tensor(float), is missing"),
        (["a.npy"], "2 inputs, so name this one"),
        (["a=a.npy", "a=b.json"], "input 'a' is given twice"),
        (["a=absent.npy"], "absent.npy: No such file"),
        (["a=."], "Is a directory"),
    ],
)
def test_inputs_that_do_not_add_up(save_model, inputs, message):
    assert message in sard_error("run", save_model(SUBTRACT), *(f"--input={i}" for i in inputs))


def test_output_names_that_are_unsafe_as_file_names(save_model, tmp_path):
    files = {
        "a/b": "a_b-2.npy",
        "a_b": "a_b.npy",
        "A_B": "A_B-3.npy",
        "../up": "_._up.npy",
        "/root": "_root.npy",
        "-rf\n": "_rf_.npy",
        "größe.1": "größe.1.npy",
        "é" * 300: "é" * 100 + ".npy",
    }
    model = save_model(fan_out("x", list(files)))
    report = sard_json("run", model, "--input", "a.npy", "--output", "new/folder")
    assert report["outputs"] == [{"name": n, "path": f"new/folder/{f}"} for n, f in files.items()]
    assert {path.name for path in (tmp_path / "new").rglob("*")} == {"folder", *files.values()}
    for index, name in enumerate(files.values()):
        assert np.load(f"new/folder/{name}").tolist() == [5 + index, -7 + index]


def limiting(name, most):
    """Gives a function that lowers the process's soft limit."""
    import resource  # Windows has none.

    kind = getattr(resource, name)
    return lambda: resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))


@pytest.mark.posix
def test_a_failed_write_keeps_the_old_file(save_model, tmp_path):
    model = save_model(RELU)
    assert sard("run", model, "--input=a.npy", "-o", "out").stdout == "y: float32 2 -> out/y.npy\n"
    np.save("large.npy", np.ones(100_000, np.float32))

    limit = limiting("RLIMIT_FSIZE", 1000)
    message = sard_error("run", model, "--input=large.npy", "-o", "out", preexec_fn=limit)
    assert "y.npy: File too large" in message
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["y.npy"]
    assert np.load("out/y.npy").tolist() == [5, 0]


@pytest.mark.posix
@pytest.mark.parametrize("is_too_large", [True, False])
def test_a_failed_write_replaces_no_output(save_model, tmp_path, is_too_large):
    model = save_model("""g (float[n] x) => (float first, float[n] second) {
        first = ReduceSum<keepdims=0>(x)  second = Relu(x) }""")
    sard("run", model, "--input=a.npy", "-o", "out")
    np.save("large.npy", np.ones(100_000, np.float32))
    if not is_too_large:
        (tmp_path / "out/second.npy").unlink()
        (tmp_path / "out/second.npy").mkdir()

    limit = limiting("RLIMIT_FSIZE", 1000)
    message = sard_error("run", model, "--input=large.npy", "-o", "out", preexec_fn=limit)
    assert f"second.npy: {'File too large' if is_too_large else 'Is a directory'}" in message
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"first.npy", "second.npy"}
    assert np.load("out/first.npy") == -2


@pytest.mark.posix
def test_more_outputs_than_the_soft_limit_on_open_files(save_model, tmp_path):
    limit = limiting("RLIMIT_NOFILE", 20)
    model = save_model(fan_out("x", [f"y{i}" for i in range(40)]))
    sard("run", model, "--input=a.npy", "-o", "out", preexec_fn=limit)
    assert len(list((tmp_path / "out").iterdir())) == 40


def test_a_sequence_of_strings_that_are_not_text(save_model, tmp_path):
    model = save_model("g (string[n] x) => (seq(string[n]) y) { y = SequenceConstruct(x) }")
    np.save("x.npy", np.array([b"a", b"\xff"]))
    for flags in ([], ["-o", "out"]):
        assert "output 'y': string 1 is not UTF-8" in sard_error(
            "run", model, "--input=x.npy", *flags
        )
    assert list((tmp_path / "out").iterdir()) == []


def test_the_output_folder_is_a_file(save_model):
    message = sard_error("run", save_model(RELU), "--input", "a.npy", "--output", "b.json")
    assert "cannot create the folder b.json" in message


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("seq(float)", [1.5, 2.5]),
        ("seq(int64[n])", [[1, 2], [], [2**63 - 1]]),
        ("seq(map(int64, float))", [{"-3": 0.5, "7": 1.0}, {}]),
        ("map(string, int64)", {"a": 1, 'b"': 2}),
        ("optional(float[n])", None),
        ("optional(float[n])", [1.0]),
    ],
)
def test_values_other_than_tensors(save_model, tmp_path, kind, value):
    model = save_model(f"g ({kind} x) => ({kind} x) {{}}")
    assert sard_json("run", model, "--input", "-", input=json.dumps(value)) == {"x": value}
    if value != [1.0]:
        sard("run", model, "--input", "-", "--output", "out", input=json.dumps(value))
        assert json.loads((tmp_path / "out/x.json").read_text()) == value
