"""The routes, through Triton's own client, curl and hand-made requests."""

import json
import re
import subprocess

import numpy as np
import pytest
import tritonclient.http as triton
from onnx import TensorProto, helper
from tritonclient.utils import InferenceServerException

from support import assert_same_bits, random_array, run_sard
from support.command import DEMO, ROOT, sard, sard_error
from support.server import serving
from support.triton import triton_inputs

FEEDS = {
    "half": np.array([[0.1, -65504 / 2], [6e-8, np.inf]], np.float16),
    "whole": np.array([2**62 + 1, -7]),
    "flag": np.array([True, False]),
    "word": np.array(['é"\n', ""], object),
}


@pytest.fixture(scope="module")
def server(models, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    for name in ("types", "dense", "lookup", "zipped"):
        (repository / name / "1").mkdir(parents=True)
        (repository / name / "1/model.onnx").symlink_to(models[name])
    with serving(repository, "--max-body-mb", 1) as running:
        yield running


@pytest.fixture
def client(server):
    with triton.InferenceServerClient(server.address) as connected:
        yield connected


@pytest.mark.parametrize("binary_inputs", [True, False])
@pytest.mark.parametrize("binary_outputs", [True, False])
def test_every_kind_of_type(client, models, binary_inputs, binary_outputs):
    feeds = FEEDS | {"half": FEEDS["half"] if binary_inputs else FEEDS["half"].clip(max=9)}
    names = ["halves", "wholes", "flags", "words"]
    wanted = [triton.InferRequestedOutput(name, binary_outputs) for name in reversed(names)]
    result = client.infer(
        "types", triton_inputs(triton, feeds, binary_inputs), outputs=wanted, request_id="<7>"
    )
    got = [result.as_numpy(name) for name in names]
    got[3] = np.array([word.decode() if binary_outputs else word for word in got[3]], object)
    assert_same_bits(got, run_sard(models["types"], feeds))
    assert result.get_response()["id"] == "<7>"


@pytest.mark.parametrize("binary", [True, False])
def test_floats_keep_their_bits(client, models, binary):
    feeds = {"x": random_array([3, 5, 24])}
    wanted = None if binary else [triton.InferRequestedOutput("y", False)]
    result = client.infer("dense", triton_inputs(triton, feeds, binary), "1", outputs=wanted)
    assert_same_bits([result.as_numpy("y")], run_sard(models["dense"], feeds))


def test_strings_that_are_not_text_need_a_binary_output(client):
    inputs = triton_inputs(triton, FEEDS | {"word": np.array([b"a", b"\xff"], object)}, True)
    result = client.infer("types", inputs, outputs=[triton.InferRequestedOutput("words", True)])
    assert result.as_numpy("words").tolist() == [b"aa", b"\xff\xff"]
    with pytest.raises(InferenceServerException, match=r"'words': string 1 is not UTF-8.*binary"):
        client.infer("types", inputs, outputs=[triton.InferRequestedOutput("words", False)])


def test_predict_refuses_strings_that_are_not_text(tmp_path):
    text = helper.make_node(
        "Constant", [], ["y"], value=helper.make_tensor("y", TensorProto.STRING, [1], [b"\xff"])
    )
    port = helper.make_tensor_value_info("y", TensorProto.STRING, [1])
    model = helper.make_model(helper.make_graph([text], "g", [], [port]))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    with serving(tmp_path / "model.onnx") as running:
        status, answer = running.call("/predict", {})
    assert status == 400
    assert re.match("output 'y': string 0 is not UTF-8.*binary tensor", answer["error"])


def test_maps_travel_as_json_texts(client):
    result = client.infer("zipped", triton_inputs(triton, {"x": np.eye(2, dtype=np.float32)}, True))
    assert [json.loads(row) for row in result.as_numpy("y")] == [{"3": 1, "7": 0}, {"3": 0, "7": 1}]


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("dense", "1")
    assert not client.is_model_ready("dense", "2")
    assert "binary_tensor_data" in client.get_server_metadata()["extensions"]
    metadata = client.get_model_metadata("dense")
    assert metadata["versions"] == ["1"]
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1, -1, 24]}]
    config = client.get_model_config("types")
    assert config["max_batch_size"] == 0
    assert config["output"][3] == {"name": "words", "data_type": "TYPE_STRING", "dims": [-1]}
    assert {entry["state"] for entry in client.get_model_repository_index()} == {"READY"}
    with pytest.raises(InferenceServerException, match="unknown model 'absent'"):
        client.get_model_metadata("absent")


def index(**changes):
    return {"name": "index", "datatype": "INT64", "shape": [1], "data": [0]} | changes


def binary(size, data, name="lookup", **changes):
    tensor = index(parameters={"binary_data_size": size}, **changes)
    del tensor["data"]
    head = json.dumps({"inputs": [tensor]}).encode()
    return f"/v2/models/{name}/infer", head + data, {"Inference-Header-Content-Length": len(head)}


INFER = "/v2/models/lookup/infer"
WORD = {"name": "word", "datatype": "BYTES"}
CLASSES = {"name": "y", "parameters": {"classification": "2"}}
REFUSALS = [
    ((INFER, b'{"inputs": ['), 400, "invalid JSON on line 1"),
    ((INFER, b'{"id": "\xff"}'), 400, "line 1 is not UTF-8 text (byte 0xFF at offset 8)"),
    ((INFER, b""), 400, "no body"),
    ((INFER, b"[" * 100_000), 400, "depth"),
    ((INFER, [1]), 400, '"inputs"'),
    ((INFER, {"inputs": []}), 400, "'index' is missing"),
    ((INFER, {"inputs": [index(name="x")]}), 400, "no input named 'x'"),
    ((INFER, {"inputs": [index(), index()]}), 400, "twice"),
    ((INFER, {"inputs": [index(datatype="FP32")]}), 400, "expects INT64"),
    ((INFER, {"inputs": [index(shape=[2])]}), 400, "the shape is 2, but the data is 1"),
    ((INFER, {"inputs": [index(shape=[1, 1])]}), 400, "rank 2"),
    ((INFER, {"inputs": [index(shape=[-1])]}), 400, "input 'index'"),
    ((INFER, {"inputs": [index(data=[0.5])]}), 400, "does not fit int64"),
    ((INFER, {"inputs": [index(data=[99])]}), 400, "Gather"),
    ((INFER, {"inputs": [index()], "outputs": [{"name": "z"}]}), 400, "no output named 'z'"),
    ((INFER, {"inputs": [index()], "outputs": [{"name": "y"}] * 2}), 400, "twice"),
    ((INFER, {"inputs": [index()], "outputs": [CLASSES]}), 400, "a number of classes"),
    (binary(8, bytes(7)), 400, "only 7 are left"),
    (binary(8, bytes(9)), 400, "1 bytes of binary data belong to no input"),
    (binary(4, bytes(4)), 400, "needs 8 bytes"),
    (binary(8, bytes(8), shape=[2**40, 2**40]), 400, "input 'index'"),
    ((INFER, b"{}", {"Inference-Header-Content-Length": "3"}), 400, "the body has 2 bytes"),
    ((INFER, b"{}", {"Inference-Header-Content-Length": "-1"}), 400, "not a number"),
    ((INFER, b"{}", {"Content-Encoding": "gzip"}), 415, "compressed"),
    ((INFER,), 405, "takes POST"),
    (("/v2/models/absent/infer", {}), 404, "unknown model 'absent'"),
    (("/v2/models/lookup/versions/9/infer", {}), 404, "version 9"),
    (("/v2/models/..%2Flookup/infer", {}), 404, "unknown model '../lookup'"),
    (("/v2/models/lookup%00x/ready",), 404, "unknown model"),
    (("/v2/repository/models/lookup/load", {}), 403, "--model-control explicit"),
    (("/v2/repository/models/lookup/unload", b""), 403, "--model-control explicit"),
    (("/v2/repository/index", {"ready": 1}), 400, "true or false"),
    (("/v2/repository/index", b"{"), 400, "invalid JSON"),
    (("/v2/models/absent/stats",), 404, "unknown model"),
    (("/v2/systemsharedmemory/status",), 404, "no route"),
    (("/predict", {}), 404, "one model"),
]


@pytest.mark.parametrize(("call", "status", "cause"), REFUSALS, ids=range(len(REFUSALS)))
def test_a_bad_request_gets_its_cause(server, call, status, cause):
    got, answer = server.call(*call)
    assert (got, cause in answer["error"]) == (status, True), answer


@pytest.mark.parametrize(
    ("data", "cause"),
    [(b"\x09\0\0\0abc", "runs past"), (b"\x01\0\0\0abc", "2 bytes follow"), (b"a", "cannot fit")],
)
def test_string_lengths_must_add_up(server, data, cause):
    tensor = WORD | {"shape": [1], "parameters": {"binary_data_size": len(data)}}
    head = json.dumps({"inputs": [tensor]}).encode()
    headers = {"Inference-Header-Content-Length": len(head)}
    status, answer = server.call("/v2/models/types/infer", head + data, headers)
    assert (status, cause in answer["error"]) == (400, True), answer


def test_a_body_over_the_limit(server):
    refusal = {"error": "the body is larger than this server's limit of 1 MiB (--max-body-mb)"}
    assert server.call(INFER, b" " * (2**20 + 1)) == (413, refusal)
    assert server.call(INFER, b" " * 2**20)[0] == 400


def test_one_model_has_gpux_routes_and_its_files_name(models):
    with serving(models["fixed"]) as server:
        assert server.address.startswith("127.0.0.1:")
        assert server.call("/predict", {"x": [[1, -2.5]]}) == (200, {"y": [[-1, 2.5]]})
        assert server.call("/health") == (200, {"status": "healthy"})
        assert server.call("/health", method="HEAD") == (200, "")
        assert server.call("/info") == server.call("/v2/models/fixed")
        assert server.call("/predict", {"x": [1, 2]})[0] == 400
        assert server.metric("sard_requests_total", model="fixed") == 2
        assert server.metric("sard_errors_total", code="400") == 1
        assert server.metric("sard_request_seconds_bucket", le="+Inf") == 2
        port = server.address.split(":")[1]
        assert "in use" in sard_error("serve", models["fixed"], "--port", port)


@pytest.mark.parametrize("from_file", [True, False])
def test_a_token_guards_all_but_health(models, tmp_path, from_file):
    (tmp_path / "token").write_bytes(b"\xef\xbb\xbfsecret\r\n\r\n")
    flags = ["--token-file", tmp_path / "token"] if from_file else []
    with serving(
        models["fixed"], *flags, env={} if from_file else {"SARD_TOKEN": "secret"}
    ) as server:
        assert server.call("/v2/health/ready")[0] == 200
        for path in ("/v2", "/metrics", "/v2/models/absent", "/nowhere"):
            assert server.call(path)[0] == 401
        for token in ("Bearer secre", "Bearer secretsecret", "Bearer ", "secret"):
            assert server.call("/v2", headers={"Authorization": token})[0] == 401
        assert server.call("/v2", headers={"Authorization": "bearer secret"})[0] == 200


def test_a_server_that_cannot_start_says_why(models, tmp_path):
    (tmp_path / "token").write_text("\n")
    start = ("serve", "--port", 0)
    assert "one word" in sard_error(*start, models["fixed"], "--token-file", tmp_path / "token")
    assert "does not exist" in sard_error(*start, tmp_path / "absent.onnx")
    assert "DynamicQuantizeLinear" in sard_error(*start, models["quantising"], "--max-batch", 4)
    assert "no first axis" in sard_error(*start, models["fixed"], "--max-batch", 4)
    sard("serve", models["fixed"], "--port", 70000, status=2)


def test_the_manuals_requests_with_curl():
    commands = re.findall(r"(?m)^curl .*(?:\\\n.*)*", (ROOT / "docs/serving.md").read_text())
    assert len(commands) >= 2
    with serving(DEMO / "digits.onnx") as server:
        answers = [
            subprocess.check_output(
                command.replace("localhost:8000", server.address) + " --noproxy '*' --fail -sS",
                shell=True,
                cwd=ROOT,
            )
            for command in commands
        ]
    request = json.loads((ROOT / "examples/serve/request.json").read_text())["inputs"][0]
    picture = np.array(request["data"], np.float32).reshape(request["shape"])
    scores = np.array(json.loads(answers[-1])["outputs"][0]["data"], np.float32)
    assert_same_bits([scores[None]], run_sard(DEMO / "digits.onnx", {"picture": picture}))
