"""Triton's clients and grpcurl get the bits of a direct run, with and without nginx in front."""

import base64
import contextlib
import json
import socket
import ssl
import subprocess
import time

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.http
import tritonclient.utils

from support.command import ROOT
from support.server import PATIENCE
from support.triton import connect, triton_inputs

SERVICE = "inference.GRPCInferenceService"


def check_triton(client, protocol, case, *binary):
    wanted = [protocol.InferRequestedOutput(name, *binary) for name in ("y", "words")]
    result = client.infer("m", triton_inputs(protocol, case.feeds, *binary), outputs=wanted)
    case.check(result.as_numpy("y"), result.as_numpy("words"))


@pytest.mark.parametrize("is_binary", [True, False], ids=["binary", "JSON"])
def test_triton_over_http(server, case, is_binary):
    with tritonclient.http.InferenceServerClient(server.address, network_timeout=600) as client:
        check_triton(client, tritonclient.http, case, is_binary)


def test_triton_over_grpc(server, case):
    with connect(server, tritonclient.grpc) as client:
        check_triton(client, tritonclient.grpc, case)


def grpcurl(server, *words, request=None):
    command = ["grpcurl", "-plaintext", "-max-msg-sz", str(2**30)]
    command += [] if request is None else ["-d", "@"]
    return subprocess.run(
        [*command, server.grpc_address, *words],
        input=json.dumps(request),
        capture_output=True,
        text=True,
    )


def test_grpcurl_needs_no_proto_file(server):
    assert SERVICE in grpcurl(server, "list").stdout.split()
    assert "rpc ModelStreamInfer ( stream" in grpcurl(server, "describe").stdout
    described = grpcurl(server, "describe", "inference.ModelInferRequest").stdout
    assert "map<string, .inference.InferParameter> parameters = 4;" in described
    for method, request, member in [
        ("grpc.health.v1.Health/Check", {}, '"status": "SERVING"'),
        (f"{SERVICE}/ModelMetadata", {"name": "m"}, '"datatype": "BYTES"'),
        (f"{SERVICE}/ModelConfig", {"name": "m"}, '"dataType": "TYPE_FP32"'),
        (f"{SERVICE}/ModelStatistics", {}, '"inferenceStats"'),
        (f"{SERVICE}/RepositoryIndex", {"ready": True}, '"state": "READY"'),
    ]:
        assert member in grpcurl(server, method, request=request).stdout
    refused = grpcurl(server, f"{SERVICE}/ModelInfer", request={"model_name": "100% é"})
    assert "Code: NotFound\n  Message: unknown model '100% é'" in refused.stderr


def test_grpcurl_runs_a_model(server, case):
    def encoded(data):
        return base64.b64encode(data).decode()

    x, words = case.feeds["x"], [word.encode() for word in case.feeds["word"]]
    inputs = [
        {"name": "x", "datatype": "FP32", "shape": x.shape},
        {"name": "word", "datatype": "BYTES", "shape": [len(words)]},
    ]
    request = {"model_name": "m", "inputs": inputs}
    if len(x) < 100:
        inputs[0]["contents"] = {"fp32_contents": x.ravel().tolist()}
        inputs[1]["contents"] = {"bytes_contents": [*map(encoded, words)]}
    else:
        strings = b"".join(len(word).to_bytes(4, "little") + word for word in words)
        request["raw_input_contents"] = [encoded(x.tobytes()), encoded(strings)]
    reply = json.loads(grpcurl(server, f"{SERVICE}/ModelInfer", request=request).stdout)
    y, strings = map(base64.b64decode, reply["rawOutputContents"])
    words = tritonclient.utils.deserialize_bytes_tensor(strings)
    case.check(np.frombuffer(y, np.float32).reshape(x.shape), words)


@pytest.fixture(scope="module")
def nginx(server, tmp_path_factory):
    """Runs the example on loopback. Gives its address and its certificate."""
    folder = tmp_path_factory.mktemp("nginx")
    certify = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out chain.pem -subj /CN=a"
    names = ("-addext", "subjectAltName=IP:127.0.0.1")
    subprocess.run([*certify.split(), *names], cwd=folder, check=True, capture_output=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host, port = probe.getsockname()
    example = (ROOT / "examples/serve/nginx.conf").read_text()
    for old, new in {
        "127.0.0.1:8000;": f"{server.address};",
        "127.0.0.1:8001;": f"{server.grpc_address};",
        "listen 443": f"listen {host}:{port}",
        "/etc/ssl/sard": str(folder),
    }.items():
        assert old in example
        example = example.replace(old, new)
    user, group = folder.owner(), folder.group()
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {folder};" for kind in kinds)
    (folder / "nginx.conf").write_text(
        f"user {user} {group}; daemon off; master_process off; pid {folder}/pid; events {{}}"
        f" http {{ access_log off; {paths} {example} }}"
    )
    with subprocess.Popen(["nginx", "-e", "stderr", "-c", folder / "nginx.conf"]) as process:
        end = time.monotonic() + PATIENCE
        while not (folder / "pid").exists():  # It is written once nginx is listening.
            assert process.poll() is None
            assert time.monotonic() < end
            time.sleep(0.01)
        yield f"{host}:{port}", str(folder / "chain.pem")
        process.terminate()


def test_both_protocols_through_nginx(nginx, case):
    address, certificate = nginx
    with tritonclient.grpc.InferenceServerClient(
        address, ssl=True, root_certificates=certificate
    ) as client:
        assert client.is_server_ready()
        check_triton(client, tritonclient.grpc, case)
        with pytest.raises(tritonclient.utils.InferenceServerException, match="unknown model"):
            client.get_model_metadata("absent")
        results = []
        client.start_stream(lambda result, error: results.append(result or error))
        for _ in range(2):
            client.async_stream_infer("m", triton_inputs(tritonclient.grpc, case.feeds))
        client.stop_stream()
    assert len(results) == 2
    for result in results:
        case.check(result.as_numpy("y"), result.as_numpy("words"))
    trusting = {"ssl_context_factory": lambda: ssl.create_default_context(cafile=certificate)}
    with contextlib.closing(
        tritonclient.http.InferenceServerClient(address, ssl=True, **trusting)
    ) as client:
        check_triton(client, tritonclient.http, case, True)
