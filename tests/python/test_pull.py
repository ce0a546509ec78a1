"""`sard pull` and `sard.pull`, with the real huggingface_hub and a mock hub on loopback."""

import contextlib
import os
import pty
import re
import subprocess
import sys
import termios

import huggingface_hub
import numpy as np
import onnx
import pytest
from huggingface_hub import constants
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import sard
from sard._hub import command
from sard._hub.external_data import locations_in
from sard.capi.onnxruntime_pybind11_state import (
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
)
from support import command as program
from support import parse_model
from support.mock_hub import commit_of, mock_hub

ADDITION = "g (float[2] x) => (float[2] y) { partial = Add(x, a)  y = Add(partial, b) }"


def external(name, location):
    tensor = numpy_helper.from_array(np.zeros(2, np.float32), name)
    onnx.external_data_helper.set_external_data(tensor, location)
    tensor.ClearField("raw_data")
    return tensor


def model_bytes(first=None, second=None):
    """Adds two weights to its input. Those with a location are external, and the others are 1."""
    model = parse_model(ADDITION, dict.fromkeys("ab", np.ones(2, np.float32)))
    for weight, location in zip(model.graph.initializer, (first, second), strict=True):
        if location:
            weight.CopyFrom(external(weight.name, location))
    return model.SerializeToString()


def data(number):
    return np.full(2, number, np.float32).tobytes()


def answer_of(path):
    session = sard.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {"x": np.zeros(2, np.float32)})[0][0]


PLAIN = model_bytes()


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Both this process and its children are pointed at the mock, and have an empty cache."""
    with mock_hub() as server:
        for name in list(os.environ):
            if name.startswith("HF_") or name.lower().endswith("_proxy"):
                monkeypatch.delenv(name)
        monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        monkeypatch.setenv("HF_ENDPOINT", server.address)
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        monkeypatch.setenv("PYTHONPATH", str(program.BUILD / "python"))
        # huggingface_hub has read the variables already.
        template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", server.address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(huggingface_hub, "model_info", huggingface_hub.HfApi().model_info)
        huggingface_hub.close_session()
        yield server


def test_the_data_that_the_model_names_is_fetched_and_loads_from_the_cache(hub):
    wanted = {
        "onnx/model.onnx": model_bytes("./first.bin", "parts/a b"),
        "onnx/first.bin": data(3),
        "onnx/parts/a b": data(4),
    }
    hub.publish("ann/net", wanted | {"onnx/model.onnx_data": b"x", "onnx/model_int8.onnx": PLAIN})
    path = sard.pull("ann/net")
    assert path.is_symlink()
    assert answer_of(path) == 7
    assert sard.pull("ann/net") == path
    assert hub.downloads == list(wanted)


def test_revisions(hub):
    first, second = ({"m.onnx": model_bytes("w"), "w": data(number)} for number in (10, 20))
    hub.publish("ann/net", first)
    hub.publish("ann/net", second, "refs/pr/1")
    assert answer_of(sard.pull("ann/net")) == 11
    assert answer_of(sard.pull("ann/net", revision="refs/pr/1")) == 21
    assert answer_of(sard.pull("ann/net", revision=commit_of(first))) == 11


def test_the_data_is_of_the_models_commit_when_the_branch_moves(hub):
    first, second = ({"a/m.onnx": model_bytes("w"), "a/w": data(number)} for number in (10, 20))
    hub.publish("ann/net", first)
    hub.after_download = lambda: hub.publish("ann/net", second)
    assert answer_of(sard.pull("ann/net")) == 11


@pytest.mark.parametrize(
    ("models", "file", "chosen"),
    [
        ("deep/ONLY.ONNX", None, "deep/ONLY.ONNX"),
        ("onnx/decoder.onnx onnx/model.onnx onnx/model_q4.onnx", None, "onnx/model.onnx"),
        ("net.int8.onnx net.onnx net_fp16.onnx", None, "net.onnx"),
        ("onnx/model.onnx onnx/model_q4.onnx", "model_q4", "onnx/model_q4.onnx"),
        ("a/m.onnx m.onnx", "m.onnx", "m.onnx"),
        ("a/m.onnx ba/m.onnx", "a/m", "a/m.onnx"),
    ],
)
def test_the_choice(hub, models, file, chosen):
    hub.publish("ann/net", dict.fromkeys(models.split(), PLAIN))
    assert sard.pull("ann/net", file).as_posix().endswith(chosen)
    assert hub.downloads == [chosen]


@pytest.mark.parametrize(
    ("files", "arguments", "error", "message"),
    [
        ({"model.safetensors": b"x"}, {}, NoSuchFile, "has no ONNX model"),
        ({"decoder.onnx": PLAIN, "encoder.onnx": PLAIN}, {}, InvalidArgument, "\n  encoder.onnx"),
        ({"net.onnx": PLAIN, "network.onnx": PLAIN}, {}, InvalidArgument, "several models"),
        ({"a/m.onnx": PLAIN, "b/m.onnx": PLAIN}, {"file": "m"}, InvalidArgument, "several"),
        ({"\x1b[2J.onnx": PLAIN}, {"file": "m"}, NoSuchFile, "It has:\n  \\x1b[2J.onnx"),
        ({"m.onnx": PLAIN}, {"revision": "v9"}, NoSuchFile, "has no revision 'v9'"),
        ({}, {"repository": "ann/other"}, NoSuchFile, "there is no repository ann/other"),
        ({}, {"repository": "a/b/c d"}, InvalidArgument, "which is OWNER/NAME"),
        ({"m.onnx": b"version https://git-lfs"}, {}, InvalidProtobuf, "is not an ONNX model"),
        ({"m.onnx": b""}, {}, InvalidProtobuf, "is not an ONNX model"),
        ({"m.onnx": model_bytes("w")}, {}, NoSuchFile, "'w', which is not in the repository"),
        ({"a/m.onnx": model_bytes("../w"), "w": data(1)}, {}, InvalidGraph, "outside its folder"),
        ({"m.onnx": model_bytes("/w"), "w": data(1)}, {}, InvalidGraph, "outside its folder"),
    ],
)
def test_failures(hub, files, arguments, error, message):
    hub.publish("ann/net", files)
    with pytest.raises(error, match=re.escape(message)):
        sard.pull(**{"repository": "ann/net"} | arguments)
    assert "w" not in hub.downloads


@pytest.mark.parametrize("name", ["../m.onnx", "..\\m.onnx", "/m.onnx", "./m.onnx", "a//m.onnx"])
def test_a_listed_path_that_git_could_not_hold_is_passed_over(hub, name):
    hub.publish("ann/net", {name: PLAIN})
    with pytest.raises(NoSuchFile, match="has no ONNX model"):
        sard.pull("ann/net")
    assert hub.downloads == []


def test_a_gated_repository(hub):
    hub.publish("ann/net", {"m.onnx": PLAIN})
    hub.gated.add("ann/net")
    with pytest.raises(PermissionError, match=r"is gated.*HF_TOKEN"):
        sard.pull("ann/net")


@pytest.mark.parametrize("cause", ["unreachable", "switched off"])
def test_offline_only_the_cache_is_used(hub, monkeypatch, cause):
    switch = (hub, "is_down") if cause == "unreachable" else (constants, "HF_HUB_OFFLINE")
    hub.publish("ann/net", {"onnx/m.onnx": model_bytes("w"), "onnx/w": data(5)})
    monkeypatch.setattr(*switch, True)
    with pytest.raises(ConnectionError, match=r"cannot fetch ann/net .* the cache has no model"):
        sard.pull("ann/net")
    monkeypatch.setattr(*switch, False)
    path = sard.pull("ann/net")
    monkeypatch.setattr(*switch, True)
    with pytest.warns(UserWarning, match="in the cache"):
        assert sard.pull("ann/net") == path


def pull_command(*words, **options):
    options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.PIPE} | options
    line = [sys.executable, "-m", "sard", "pull", *words]
    return subprocess.run(line, stdout=subprocess.PIPE, text=True, timeout=120, **options)


def test_the_command_prints_only_the_path(hub):
    hub.publish("ann/net", {"model.onnx": model_bytes("w"), "w": data(5), "model_q4.onnx": PLAIN})
    done = pull_command("ann/net")
    assert done.returncode == 0, done.stderr
    assert "\n  model_q4.onnx" in done.stderr
    assert "Latency" in program.sard("bench", done.stdout.removesuffix("\n"), "--runs", 2).stdout


def test_the_command_asks_only_on_a_terminal(hub, capsys):
    hub.publish("ann/net", {"decoder.onnx": PLAIN, "encoder.onnx": PLAIN})
    command.main(["--list", "ann/net"])
    assert capsys.readouterr().out == "decoder.onnx\nencoder.onnx\n"

    refused = pull_command("ann/net")
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.startswith("sard pull: ann/net has several models")

    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    os.write(controller, b"3\n2\n")
    done = pull_command("ann/net", stdin=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(controller, "rb", buffering=0) as screen:
        while part := screen.read(4096):
            shown += part
    assert done.stdout.endswith("/encoder.onnx\n"), shown
    assert shown.count(b"Which model") == 2
    assert b"100%" in shown


def test_without_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "sard._hub.repository", raising=False)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(ModuleNotFoundError, match="pip install huggingface_hub"):
        sard.pull("ann/net")


def test_the_native_command_says_where_pull_is():
    assert "python -m sard pull" in program.sard_error("pull", "a/b", "m.onnx", "--revision", "v1")
    texts = program.sard("pull", "--help").stdout, command.parser().format_help()
    ours, theirs = (set(re.findall(r"--\w+", text)) for text in texts)
    assert theirs <= ours | {"--help"}


def model_with_data_everywhere():
    def graph(name, nodes=()):
        return helper.make_graph(nodes, name, [], [], [external(name, name)])

    sparse = helper.make_sparse_tensor(external("s", "values"), external("i", "indices"), [4])
    branch = helper.make_node("If", [], [], then_branch=graph("nested"))
    main = graph("top", [helper.make_node("Loop", [], [], body=graph("body", [branch]))])
    main.sparse_initializer.append(sparse)
    inside = main.initializer.add()
    inside.CopyFrom(external("inside", "a leftover entry"))
    inside.data_location = onnx.TensorProto.DEFAULT
    constant = helper.make_node("Constant", [], [], value=external("c", "function"), alpha=0.5)
    function = helper.make_function("local", "f", [], [], [constant], [])
    return helper.make_model(main, functions=[function]).SerializeToString()


EVERYWHERE = model_with_data_everywhere()


def test_every_reference_to_data_is_found():
    assert locations_in(EVERYWHERE) == ["body", "function", "indices", "nested", "top", "values"]


@given(st.lists(st.tuples(st.integers(0, len(EVERYWHERE) - 1), st.binary(max_size=12)), max_size=4))
def test_damaged_models_give_names_or_a_value_error(changes):
    damaged = EVERYWHERE
    for at, replacement in changes:
        damaged = damaged[:at] + replacement + damaged[at + max(len(replacement), 1) :]
    with contextlib.suppress(ValueError):
        assert all(isinstance(location, str) for location in locations_in(damaged))
