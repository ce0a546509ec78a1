"""Many clients at once, and rude ones. Each test prints its figures, which `ARGS=-s` shows."""

import asyncio
import collections
import contextlib
import json
import resource
import signal

import grpc
import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from support import parse_model, raw_grpc
from support.raw_grpc import RawConnection, frame, message
from support.raw_http import RawClient, head
from support.server import serving

CLIENTS = 1000
TOTAL_BODY_MB = 32
MEGABYTE = 2**20
INFER = "/inference.GRPCInferenceService/ModelInfer"


def bound(connections, calls):
    """The manual's bound on what clients can add to the server's memory."""
    return 2 * TOTAL_BODY_MB * MEGABYTE + (connections + calls) * 96 * 1024


def add_version(repository, version):
    text = f"g (float[N] x) => (float[N] y) <float k = {{{version}}}> {{ y = Add(x, k) }}"
    (repository / f"m/{version}").mkdir(parents=True)
    (repository / f"m/{version}/model.onnx").write_bytes(parse_model(text).SerializeToString())
    (repository / "m/config.pbtxt").write_text("version_policy { latest { num_versions: 1 } }")


@pytest.fixture
def server(tmp_path):
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    add_version(tmp_path, 1)
    limits = ("--max-body-mb", 8, "--max-total-body-mb", TOTAL_BODY_MB, "--max-queue", 256)
    with serving(tmp_path, "--grpc-port", 0, *limits) as running:
        running.baseline = running.resident_bytes()
        yield running


def grpc_request(x):
    inputs = [{"name": "x", "datatype": "FP32", "shape": x.shape}]
    request = service_pb2.ModelInferRequest(
        model_name="m", inputs=inputs, raw_input_contents=[x.tobytes()]
    )
    return request.SerializeToString()


def http_request(x):
    size = {"binary_data_size": x.nbytes}
    inputs = [{"name": "x", "datatype": "FP32", "shape": x.shape, "parameters": size}]
    text = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    header = f"Inference-Header-Content-Length: {len(text)}"
    return head("/v2/models/m/infer", len(text) + x.nbytes, header) + text + x.tobytes()


class Crowd:
    """Each client has a connection of its own, and sends its next request as soon as it can."""

    def __init__(self, server):
        self.server = server
        self.outcomes = collections.Counter()
        self.answered_clients = set()
        self.newest_version = 0
        self.is_stopping = False

    def inputs(self, number):
        """One client in ten sends a megabyte, so that uploads have to wait for memory."""
        for turn in range(10**9):
            yield np.arange(MEGABYTE // 4 if number % 20 < 2 else 50, dtype=np.float32) + (
                1000 * turn + number
            )

    def check(self, number, x, version, y):
        assert y == (x + int(version)).tobytes()
        self.outcomes["right answer"] += 1
        self.answered_clients.add(number)
        self.newest_version = max(self.newest_version, int(version))

    async def http_client(self, number):
        reader, writer = await asyncio.open_connection(*self.server.address.split(":"))
        with contextlib.closing(writer):
            for x in self.inputs(number):
                writer.write(http_request(x))
                try:
                    lines = (await reader.readuntil(b"\r\n\r\n")).decode().splitlines()[:-1]
                except (ConnectionError, asyncio.IncompleteReadError) as failure:
                    assert self.is_stopping
                    assert not getattr(failure, "partial", b"")
                    self.outcomes["closed before the request"] += 1
                    return
                headers = dict(line.split(": ") for line in lines[1:])
                body = await reader.readexactly(int(headers["Content-Length"]))
                if size := int(headers.get("Inference-Header-Content-Length", 0)):
                    self.check(number, x, json.loads(body[:size])["model_version"], body[size:])
                else:
                    assert lines[0].split()[1] == "503", body
                    await self.refused(json.loads(body)["error"])
                if headers.get("Connection") == "close":
                    assert self.is_stopping
                    return

    async def grpc_client(self, number):
        options = [
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.min_reconnect_backoff_ms", 600_000),
        ]
        async with grpc.aio.insecure_channel(self.server.grpc_address, options) as channel:
            for x in self.inputs(number):
                try:
                    reply = await channel.unary_unary(INFER)(grpc_request(x))
                except grpc.RpcError as failure:
                    assert failure.code() == grpc.StatusCode.UNAVAILABLE
                    if "queue is full" in failure.details() or "upload" in failure.details():
                        await self.refused(failure.details())
                        continue
                    assert self.is_stopping, failure
                    self.outcomes["closed before the request"] += 1
                    return
                response = service_pb2.ModelInferResponse.FromString(reply)
                self.check(number, x, response.model_version, response.raw_output_contents[0])

    async def refused(self, cause):
        self.outcomes[cause] += 1
        await asyncio.sleep(0.2)

    async def until(self, condition):
        while not condition():
            await asyncio.sleep(0.05)

    async def direct(self, repository):
        await self.until(lambda: len(self.answered_clients) == CLIENTS)
        self.connections = await asyncio.to_thread(self.server.metric, "sard_connections")
        for version in range(2, 7):
            add_version(repository, version)
            self.server.process.send_signal(signal.SIGHUP)
            goal = self.outcomes["right answer"] + CLIENTS
            await self.until(
                lambda v=version, g=goal: (
                    self.newest_version == v and self.outcomes["right answer"] > g
                )
            )
        self.growth = self.server.peak_resident_bytes() - self.server.baseline
        self.is_stopping = True
        self.server.process.terminate()

    async def run(self, repository):
        async with asyncio.timeout(900), asyncio.TaskGroup() as group:
            group.create_task(self.direct(repository))
            for number in range(CLIENTS):
                group.create_task((self.http_client if number % 2 else self.grpc_client)(number))


def test_a_thousand_clients_through_reloads_and_sigterm(server, tmp_path):
    crowd = Crowd(server)
    asyncio.run(crowd.run(tmp_path))
    print(f"{dict(crowd.outcomes)}; memory grew by {crowd.growth / MEGABYTE:.0f} MiB")
    assert server.finish() == 0
    assert crowd.connections > CLIENTS
    assert crowd.growth < bound(CLIENTS, CLIENTS // 2)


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
    data, request = message(grpc_request(x)), http_request(x)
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
