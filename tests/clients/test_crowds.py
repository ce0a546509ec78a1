"""Many clients at once, and rude ones. Each test prints its figures, which `ARGS=-s` shows."""

import collections
import contextlib
import json
import resource
import signal
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from support import parse_model, raw_grpc
from support.raw_grpc import RawConnection, frame, message
from support.raw_http import RawClient, head
from support.server import serving
from support.triton import grpc_channel

CLIENTS, WAVES = 1000, 6
SMALL = np.zeros(50, np.float32)
TOTAL_BODY_MB = 32
MEGABYTE = 2**20
INFER = "/inference.GRPCInferenceService/ModelInfer"


def bound(connections, calls):
    """The manual's bound on what clients can add to the server's memory."""
    return 2 * TOTAL_BODY_MB * MEGABYTE + (connections + calls) * 96 * 1024


def add_version(repository, version, name="m", microseconds=200_000):
    """Batching makes requests wait in the server, where reloads and SIGTERM then find them."""
    text = f"g (float[N] x) => (float[N] y) <float k = {{{version}}}> {{ y = Add(x, k) }}"
    folder = repository / name / str(version)
    folder.mkdir(parents=True)
    (folder / "model.onnx").write_bytes(parse_model(text).SerializeToString())
    batching = f"dynamic_batching {{ max_queue_delay_microseconds: {microseconds} }}"
    (folder.parent / "config.pbtxt").write_text(f"max_batch_size: 100000 {batching}")


@pytest.fixture
def server(tmp_path):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    add_version(tmp_path, 1)
    add_version(tmp_path, 9, "held", 10**9)  # Its batch waits until SIGTERM.
    sizes = ("--max-body-mb", 8, "--max-total-body-mb", TOTAL_BODY_MB, "--max-queue", CLIENTS)
    times = ("--deadline", 600, "--idle-timeout", 600)
    with serving(tmp_path, "--grpc-port", 0, *sizes, *times) as running:
        running.baseline = running.resident_bytes()
        yield running


def grpc_request(x, name="m"):
    inputs = [{"name": "x", "datatype": "FP32", "shape": x.shape}]
    request = service_pb2.ModelInferRequest(
        model_name=name, inputs=inputs, raw_input_contents=[x.tobytes()]
    )
    return request.SerializeToString()


def http_request(x):
    size = {"binary_data_size": x.nbytes}
    inputs = [{"name": "x", "datatype": "FP32", "shape": x.shape, "parameters": size}]
    text = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    return text + x.tobytes(), {"Inference-Header-Content-Length": len(text)}


class Crowd:
    """Each client is a thread with a connection of its own, and all of them send at once."""

    def __init__(self, server):
        self.server = server
        self.wave = threading.Barrier(CLIENTS + 1)

    @contextlib.contextmanager
    def http_client(self):
        """Its function gives the version and the bytes of an answer, or a refusal and None."""

        def ask(name, x):
            connection.request("POST", f"/v2/models/{name}/infer", *http_request(x))
            response = connection.getresponse()
            body = response.read()
            if size := int(response.getheader("Inference-Header-Content-Length", 0)):
                return int(json.loads(body[:size])["model_version"]), body[size:]
            assert response.status == 503, body
            return json.loads(body)["error"], None

        with contextlib.closing(self.server.connect()) as connection:
            connection.timeout = 600
            yield ask

    @contextlib.contextmanager
    def grpc_client(self):
        def ask(name, x):
            try:
                reply = channel.unary_unary(INFER)(grpc_request(x, name), timeout=600)
            except grpc.RpcError as failure:
                assert failure.code() == grpc.StatusCode.UNAVAILABLE, failure
                assert "upload" in failure.details(), failure
                return failure.details(), None
            response = service_pb2.ModelInferResponse.FromString(reply)
            return int(response.model_version), response.raw_output_contents[0]

        with grpc_channel(self.server) as channel:
            yield ask

    def client(self, number):
        """One client in ten sends megabytes, so that uploads have to wait for memory."""
        outcomes = collections.Counter()
        with (self.http_client if number % 2 else self.grpc_client)() as ask:
            for turn, name in enumerate(["m"] * WAVES + ["held"]):
                count = MEGABYTE // 4 if number % 20 < 2 and name == "m" else len(SMALL)
                x = np.arange(count, dtype=np.float32) + (100 * number + turn)
                self.wave.wait()
                outcome, y = ask(name, x)
                assert y is None or y == (x + outcome).tobytes()
                outcomes[outcome] += 1
        return outcomes

    def on_done(self, client):
        """A client that fails says why, and lets the others go."""
        if (failure := client.exception()) and not self.wave.broken:
            traceback.print_exception(failure)
        self.wave.abort()


def test_a_thousand_clients_through_reloads_and_sigterm(server, tmp_path):
    crowd = Crowd(server)
    with ThreadPoolExecutor(CLIENTS) as pool:
        clients = [pool.submit(crowd.client, number) for number in range(CLIENTS)]
        for client in clients:
            client.add_done_callback(crowd.on_done)
        try:
            for wave in range(WAVES):
                add_version(tmp_path, wave + 2)
                crowd.wave.wait()
                while server.metric("sard_body_bytes") == 0 and not crowd.wave.n_waiting:
                    time.sleep(0.01)
                server.process.send_signal(signal.SIGHUP)
                server.await_log("reloaded")
            crowd.wave.wait()
            held = len(http_request(SMALL)[0]) + len(grpc_request(SMALL, "held"))
            server.await_metric("sard_body_bytes", held * CLIENTS // 2)
            assert server.metric("sard_connections") == CLIENTS + 1
            growth = server.peak_resident_bytes() - server.baseline
        finally:
            server.process.terminate()
            crowd.wave.abort()
        outcomes = sum((client.result() for client in clients), collections.Counter())
    print(f"answers by version, or refusals: {dict(outcomes)}")
    print(f"memory grew by {growth / MEGABYTE:.0f} MiB")
    assert server.finish() == 0
    assert outcomes[9] == CLIENTS
    assert growth < bound(CLIENTS, CLIENTS // 2)


def test_resets_do_not_grow_the_server(server):
    data = message(grpc_request(np.zeros(3000, np.float32)))
    opening = raw_grpc.headers(0, "ModelInfer")[9:]
    frames = b"".join(
        frame(raw_grpc.HEADERS, raw_grpc.END_HEADERS, stream, opening)
        + frame(raw_grpc.DATA, stream % 4 == 1, stream, data[: None if stream % 4 == 1 else 9000])
        + raw_grpc.reset(stream)
        for stream in range(1, 1000, 2)
    )
    sizes = []
    for _ in range(2):
        for _ in range(50):
            with RawConnection(server) as client:
                client.send(frames)
                client.synchronise()
        server.await_metric("sard_body_bytes", 0)
        sizes.append(server.resident_bytes() - server.baseline)
    print(f"growth after 25,000 and 50,000 resets: {[round(s / MEGABYTE, 1) for s in sizes]} MiB")
    assert server.metric("sard_errors_total", code="499") > 20_000
    assert sizes[1] < sizes[0] + 2 * MEGABYTE


def test_slow_readers_do_not_grow_the_server(server):
    """They ask for twenty times the total of bodies, and read none of it."""
    x = np.zeros(MEGABYTE // 2, np.float32)
    data, (body, headers) = message(grpc_request(x)), http_request(x)
    request = (
        head("/v2/models/m/infer", len(body), *(f"{k}: {v}" for k, v in headers.items())) + body
    )
    with contextlib.ExitStack() as stack:
        for _ in range(10):
            client = stack.enter_context(RawConnection(server))
            for _ in range(16):
                client.upload(client.open("ModelInfer"), data, waits=False)
        for _ in range(160):
            reader = stack.enter_context(RawClient(server))
            reader.socket.setblocking(False)
            reader.socket.send(request)
        # This waits until the server has cut off enough of them.
        with RawConnection(server) as polite:
            number = polite.call("ModelInfer", message(grpc_request(x[:9])))
            assert polite.outcome(number) == (0, "")
        growth = server.peak_resident_bytes() - server.baseline
    print(f"memory grew by {growth / MEGABYTE:.0f} MiB")
    assert growth < bound(170, 160)
    server.await_metric("sard_body_bytes", 0)
