"""Repositories that were made for Triton: config.pbtxt, and loading models by name."""

import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
from google.protobuf import text_format
from tritonclient.grpc import model_config_pb2
from tritonclient.utils import InferenceServerException

from support import parse_model
from support.command import sard, sard_error
from support.server import serving
from support.triton import connect, triton_inputs

SCORES = """g (float[N,3] x) => (float[N,3] y, float[N] top) <float k = {%d}> {
    y = Add(x, k)  top = ReduceMax<keepdims=0>(x, axes) }"""
USUAL = """
name: "usual"
platform: "onnxruntime_onnx"
max_batch_size: 2
input [
  { name: "x" data_type: TYPE_FP32 dims: [ 3 ] }
]
output [
  { name: "top" data_type: TYPE_FP32 dims: [ 1 ] reshape: { shape: [ ] } },
  { name: "y" data_type: TYPE_FP32 dims: [ 3 ] label_filename: "labels.txt" }
]
version_policy: { specific: { versions: [1, 3] } }
parameters { key: "note" value: { string_value: "é\\n" } }
instance_group [ { count: 2 } ]
"""
# The same, in every other spelling that the format has.
ODD = (
    '# Made by hand: {["\r\nname:\'us\' "\\x75\\141l";platform:"onnxruntime" # why\r\n\'_onnx\','
    "max_batch_size:0x2 input<name:'x',data_type:11;dims:03>"
    "output:{name:'top' data_type:TYPE_FP32 dims:1 reshape{}}"
    "output[<label_filename:'labels.txt' dims:[3] name:'y' data_type:TYPE_FP32>]"
    "version_policy{specific{versions:1 versions:[3]}} instance_group{count:2}\t"
    "parameters:[{value{string_value:'\\u00e9\\012'} key:'note'}] batch_input[]"
)
X = np.float32([[1, 5, 2], [7, -1, 7]])


def add(repository, name, config=None, versions=(1,), file="model.onnx"):
    """Each version adds its own number."""
    (repository / name).mkdir(parents=True, exist_ok=True)
    for version in versions:
        path = repository / name / str(version) / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(parse_model(SCORES % version, {"axes": [1]}).SerializeToString())
    if config is not None:
        data = config if isinstance(config, bytes) else config.encode()
        (repository / name / "config.pbtxt").write_bytes(data)
    (repository / name / "labels.txt").write_bytes("\ufeffcat\r\nhot dog\r\n".encode())


def index(server, **options):
    entries = server.call("/v2/repository/index", options)[1]
    return {(e["name"], e["version"]): e["reason"] for e in entries}


def ask(server, route, x=((0, 0, 0),)):
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": np.shape(x), "data": x}]}
    status, answer = server.call(f"/v2/models/{route}/infer", request)
    if status != 200:
        return answer["error"]
    return next(output["data"][0] for output in answer["outputs"] if output["name"] == "y")


def reload(server):
    server.process.send_signal(signal.SIGHUP)
    return server.await_log("reloaded")


@pytest.mark.parametrize("protocol", [tritonclient.http, tritonclient.grpc])
def test_a_usual_configuration(tmp_path, protocol):
    add(tmp_path, "usual", USUAL, versions=(1, 2, 3, 4))
    with serving(tmp_path, "--grpc-port", 0) as server, connect(server, protocol) as client:
        assert list(index(server)) == [("usual", "1"), ("usual", "3")]
        result = client.infer("usual", triton_inputs(protocol, {"x": X}))
        assert result.as_numpy("y").tolist() == (X + 3).tolist()
        assert result.as_numpy("top").tolist() == [[5], [7]]
        wanted = [protocol.InferRequestedOutput("y", class_count=2)]
        classes = client.infer("usual", triton_inputs(protocol, {"x": X}), "1", wanted)
        assert classes.as_numpy("y").tolist() == [
            [b"6.000000:1:hot dog", b"3.000000:2"],
            [b"8.000000:0:cat", b"8.000000:2"],
        ]
        outputs = server.call("/v2/models/usual")[1]["outputs"]
        assert [(o["name"], o["shape"]) for o in outputs] == [("top", [-1, 1]), ("y", [-1, 3])]


def test_every_spelling_is_read_as_protobuf_reads_it(tmp_path):
    expected = text_format.Parse(USUAL, model_config_pb2.ModelConfig())
    assert text_format.Parse(ODD, model_config_pb2.ModelConfig()) == expected
    expected.backend = "sard"
    spellings = {
        "plain": USUAL.encode(),
        "odd": b"\xef\xbb\xbf# caf\xe9\n" + ODD.encode(),
        "wide": USUAL.encode("utf-16"),
        "loose": USUAL.replace(":", " ").replace(",", "").replace("\n", "\r").encode(),
    }
    add(tmp_path, "usual", versions=(1, 3))
    with (
        serving(tmp_path, "--grpc-port", 0) as server,
        connect(server, tritonclient.grpc) as client,
    ):
        for name, data in spellings.items():
            (tmp_path / "usual/config.pbtxt").write_bytes(data)
            assert "0 failed" in reload(server), name
            assert client.get_model_config("usual").config == expected, name


REFUSALS = [
    ("sequence_batching { oldest { } }", "sequence_batching is not supported"),
    ('platform: "ensemble"', "the platform 'ensemble' is not supported"),
    ('ensemble_scheduling { step [ { model_name: "a" } ] }', "does not run ensembles"),
    ('backend: "python"', "the backend 'python' is not supported"),
    ("batch_input [ { kind: BATCH_ELEMENT_COUNT } ]", "batch_input"),
    ('input { name: "x" allow_ragged_batch: true }', "allow_ragged_batch"),
    ('cc_model_filenames { key: "7.5" value: "a" }', "cc_model_filenames"),
    ("model_transaction_policy { decoupled: True }", "decoupled"),
    ('model_operations { op_library_filename: "a.so" }', "model_operations"),
    ('name: "other"', "the name is 'other', but the model's folder is"),
    ('default_model_filename: "../../a/1/model.onnx"', "within the model's folder"),
    ('default_model_filename: "/model.onnx"', "within the model's folder"),
    ('default_model_filename: "absent.onnx"', "absent.onnx"),
    ('output { name: "y" label_filename: "absent" }', "the labels in 'absent'"),
    ('input { name: "z" }', "no input named 'z'"),
    ('input { name: "x" } input { name: "x" }', "listed twice"),
    ('input { name: "x" data_type: TYPE_FP16 }', "but the model's is TYPE_FP32"),
    ('input { name: "x" dims: [3] }', "input 'x': it has the shape 3, but the model's is ?x3"),
    ('max_batch_size: 1 input { name: "x" dims: [-1, 3] }', "that max_batch_size adds"),
    ('input { name: "x" dims: [-1, 4] reshape { shape: [-1, 3] } }', "cannot be reshaped"),
    ('output { name: "top" reshape { shape: [] } }', "output 'top': reshape needs"),
    ("version_policy { latest { } }", "allows no version"),
    ("version_policy { all { } latest { num_versions: 1 } }", "only one of"),
    ("max_batch_size: -1", "max_batch_size"),
    ("\nmax_batch_size: 1.5", "line 2: max_batch_size must be a whole number"),
    ("max_batch_size: 1\r\nmax_batch_size: 2", "line 2: max_batch_size is given twice"),
    ("name: usual", "name needs a string in straight quotes"),
    ("name: “usual”", "name needs a string in straight quotes"),
    ('name: "a\n"', "line 1: a string is not closed"),
    ('input [ { name: "x" ]', "'}' is expected, not ']'"),
    ("input { data_type: FP32 }", "'FP32' is no value of data_type"),
    ("// a comment", "a key is expected, not '/'"),
    ("a {" * 200, "nested more than 100 deep"),
]


def test_what_would_change_an_answer_leaves_the_model_not_ready(tmp_path):
    for number, (config, _) in enumerate(REFUSALS):
        add(tmp_path, str(number), config)
    add(tmp_path, "a", "")
    with serving(tmp_path) as server:
        reasons = index(server)
        for number, (config, cause) in enumerate(REFUSALS):
            assert cause in reasons[str(number), "1"], config
        assert index(server, ready=True) == {("a", "1"): ""}


def test_other_keys_warn(tmp_path):
    config = """optimization { graph { level: -1 } }  model_warmup [ { name: "w" } ]  future: 1.5f
        instance_group { kind: KIND_GPU }  dynamic_batching { preferred_batch_size: [ 4, 8 ] }
        model_transaction_policy { decoupled: false }"""
    add(tmp_path, "m", config)
    with serving(tmp_path) as server:
        assert ask(server, "m") == 1
        assert server.call("/v2/models/m/config")[1]["max_batch_size"] == 4
    warned = {line.split('"')[1] for line in server.log if "has no effect" in line}
    assert warned == {"optimization", "model_warmup", "future", "kind", "preferred_batch_size"}


def test_version_policies_and_file_names(tmp_path):
    versions = (1, 2, 10)
    add(tmp_path, "none", None, versions)
    add(tmp_path, "default", "", versions)
    add(tmp_path, "all", "version_policy { all { } }", versions)
    add(tmp_path, "two", "version_policy { latest { num_versions: 2 } }", versions)
    add(tmp_path, "missing", "version_policy { specific { versions: [7, 2, 2] } }", versions)
    add(tmp_path, "named", 'default_model_filename: "best.onnx"', (4,), "best.onnx")
    add(tmp_path, "folder", "", (5,), "model.onnx/model.onnx")
    add(tmp_path, "plan", 'platform: "tensorrt_plan"', ())
    (tmp_path / "plan/1").mkdir()
    sard(
        "trtexec",
        f"--onnx={tmp_path}/all/2/model.onnx",
        f"--saveEngine={tmp_path}/plan/1/model.plan",
        "--skipInference",
    )
    with serving(tmp_path) as server:
        ready = index(server, ready=True)
        served = {name: [int(v) for n, v in ready if n == name] for name, _ in ready}
        assert [served[name] for name in ("none", "default", "all", "two", "missing")] == [
            [1, 2, 10],
            [10],
            [1, 2, 10],
            [2, 10],
            [2],
        ]
        assert "does not exist" in index(server)["missing", "7"]
        assert "unknown model" in ask(server, "default/versions/1")
        assert [ask(server, name) for name in ("named", "folder", "plan")] == [4, 5, 2]


def test_a_version_with_a_leading_zero_is_skipped_as_in_triton(tmp_path):
    for name, config in {"m": "version_policy { all { } }", "plain": None}.items():
        add(tmp_path, name, config, (0, 1, 2))
        (tmp_path / name / "2").rename(tmp_path / name / "02")
    with serving(tmp_path) as server:
        assert [ask(server, route) for route in ("m", "m/versions/0", "plain")] == [1, 0, 2]
    assert sum("02 is skipped" in line for line in server.log) == 1


def test_dynamic_batching_without_room_warns(tmp_path):
    add(tmp_path, "zero", "max_batch_size: 0 dynamic_batching { }")
    add(tmp_path, "default", "dynamic_batching { }")
    add(tmp_path, "json")
    (tmp_path / "json/config.json").write_text('{"dynamic_batching": {}}')
    with serving(tmp_path) as server:
        assert len(index(server, ready=True)) == 3
    warned = [line.split(": ")[1] for line in server.log if '"max_batch_size" above 1' in line]
    assert warned == [f"{tmp_path}/json/config.json", f"{tmp_path}/zero/config.pbtxt"]


def test_the_latest_version_is_replaced_only_by_one_that_loads(tmp_path):
    add(tmp_path, "m", "")
    with serving(tmp_path) as server:
        (tmp_path / "m/2").mkdir()
        reload(server)
        assert ask(server, "m") == 1
        add(tmp_path, "m", "{", (2,))
        reload(server)
        assert ask(server, "m") == 1
        add(tmp_path, "m", "", ())
        reload(server)
        assert (ask(server, "m"), list(index(server))) == (2, [("m", "2")])


def test_declared_shapes_and_outputs_bind_requests(tmp_path):
    add(tmp_path, "narrow", 'input { name: "x" dims: [2, 3] } output { name: "y" }')
    add(tmp_path, "flat", 'input { name: "x" dims: [6] reshape { shape: [2, 3] } }')
    with serving(tmp_path) as server:
        assert "has the shape 1x3, but config.pbtxt says 2x3" in ask(server, "narrow")
        assert ask(server, "flat", [4] * 6) == 5
        inputs = [{"name": "x", "datatype": "FP32", "shape": [2, 3], "data": [0] * 6}]
        answer = server.call("/v2/models/narrow/infer", {"inputs": inputs})[1]
        assert [output["name"] for output in answer["outputs"]] == ["y"]
        request = {"inputs": inputs, "outputs": [{"name": "top"}]}
        assert "not among" in server.call("/v2/models/narrow/infer", request)[1]["error"]


def test_requests_are_joined_only_with_dynamic_batching(tmp_path, models):
    batching = "max_batch_size: 2 dynamic_batching { max_queue_delay_microseconds: 100000000 }"
    add(tmp_path, "joined", batching)
    add(tmp_path, "apart", "max_batch_size: 2")
    add(tmp_path, "quantising", batching)
    shutil.copy(models["quantising"], tmp_path / "quantising/1/model.onnx")
    with (
        serving(tmp_path, "--grpc-port", 0, "--max-wait", 100) as server,
        connect(server, tritonclient.grpc) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        assert ask(server, "apart") == 1
        over_http = pool.submit(ask, server, "joined")
        result = client.infer("joined", triton_inputs(tritonclient.grpc, {"x": X[:1]}))
        assert (over_http.result(), result.as_numpy("y").tolist()) == (1, [[2, 6, 3]])
        (counts,) = client.get_inference_statistics("joined").model_stats
        assert (counts.inference_count, counts.execution_count) == (2, 1)
        assert ask(server, "quantising", [[0, 0]]) == 0
        assert client.get_model_config("apart").config.max_batch_size == 2
    assert any("without batching" in line and "DynamicQuantize" in line for line in server.log)


@pytest.mark.parametrize("protocol", [tritonclient.http, tritonclient.grpc])
def test_loading_and_unloading_by_name(tmp_path, protocol):
    repository = tmp_path / "repository"
    add(tmp_path, "outside")
    for name in ("a", "b", ".hidden"):
        add(repository, name)
    flags = ("--grpc-port", 0, "--model-control", "explicit", "--load-model", "b")
    with serving(repository, *flags) as server, connect(server, protocol) as client:
        assert index(server) == {("b", "1"): "", ("a", ""): "unloaded"}
        assert "not loaded" in ask(server, "a")
        client.load_model("a")
        client.unload_model("b")
        client.unload_model("b")
        assert (ask(server, "a"), client.is_model_ready("b")) == (1, False)
        add(repository, "a", versions=(2,))
        add(repository, "new")
        reload(server)
        assert list(index(server, ready=True)) == [("a", "1"), ("a", "2")]
        client.load_model("new")
        add(repository, "new", "sequence_batching { }")
        with pytest.raises(InferenceServerException, match=r"stays as it was.*sequence_batching"):
            client.load_model("new")
        assert ask(server, "new") == 1
        for name in ("absent", "..", "../outside", str(tmp_path / "outside"), ".hidden", "a/1"):
            with pytest.raises(InferenceServerException, match=r"has no model|no route"):
                client.load_model(name)
        assert server.call("/v2/repository/models/..%2Foutside/load", b"")[0] == 404
        with pytest.raises(InferenceServerException, match="takes no parameters"):
            client.load_model("b", config="{}")
        shutil.rmtree(repository / "a")
        for name in ("a", "new"):
            client.unload_model(name)
        assert index(server, ready=True) == {}
        assert client.is_server_ready()


def test_flags_for_model_control(tmp_path):
    add(tmp_path, "a")
    explicit = ("--port", 0, "--model-control", "explicit")
    assert "needs a repository" in sard_error("serve", tmp_path / "a/1/model.onnx", *explicit)
    assert "no model 'b'" in sard_error("serve", tmp_path, *explicit, "--load-model", "b")
    assert "needs --model-control" in sard_error("serve", tmp_path, "--load-model", "a")
    with serving(tmp_path, *explicit[2:], "--load-model", "*") as server:
        assert ask(server, "a") == 1
