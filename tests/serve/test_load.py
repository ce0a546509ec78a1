"""Batching, overload, bad clients and signals. Nothing here depends on how fast the machine is."""

import contextlib
import json
import signal
import socket
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support import assert_same_bits, make_session, parse_model, random_array
from support.command import sard
from support.server import receive, send, serving

ENDLESS = {"trips": 2**62, "x": [1]}
BRIEF = {"trips": 1, "x": [1]}


def start(server, body, path="/predict"):
    connection = server.connect()
    send(connection, path, body)
    return connection


def finish(connection):
    with contextlib.closing(connection):
        return receive(connection)


def occupy(server):
    """Gives the worker a run that never ends."""
    runs = server.metric("sard_batch_rows_count")
    connection = start(server, ENDLESS)
    server.await_metric("sard_batch_rows_count", runs + 1)
    return connection


@pytest.mark.parametrize(
    "flags", [(), ("--max-batch", 16, "--max-wait", 0.002), ("--max-batch", 5, "--workers", 3)]
)
def test_64_clients_each_get_their_own_answers(models, flags):
    session = make_session(models["dense"])

    def client(number):
        with contextlib.closing(server.connect()) as connection:
            for turn in range(6):
                x = random_array([1 + turn % 2, 1 + number % 2, 24], seed=number * 6 + turn)
                send(connection, "/predict", {"x": x.tolist()})
                status, answer = receive(connection)
                assert status == 200, answer
                assert_same_bits([np.array(answer["y"], np.float32)], session.run(None, {"x": x}))

    with serving(models["dense"], *flags) as server, ThreadPoolExecutor(64) as pool:
        list(pool.map(client, range(64)))
        assert server.metric("sard_requests_total") == 64 * 6
        assert server.metric("sard_batch_rows_sum") == 64 * 9


def test_only_equal_trailing_shapes_are_joined(models):
    inputs = [random_array([1, 2 + i % 2, 24], seed=i) for i in range(6)]
    session = make_session(models["dense"])
    with serving(models["dense"], "--max-batch", 3, "--max-wait", 100) as server:
        for x, connection in [(x, start(server, {"x": x.tolist()})) for x in inputs]:
            y = np.array(finish(connection)[1]["y"], np.float32)
            assert_same_bits([y], session.run(None, {"x": x}))
        assert server.metric("sard_batch_rows_count") == 2
        assert server.call("/v2/models/dense/config")[1]["input"][0]["dims"] == [-1, 24]


def test_strings_and_maps_are_batched_too(models):
    with serving(models["types"], "--max-batch", 2, "--max-wait", 100) as server:
        feeds = [{"half": [[1, 2]], "whole": [3], "flag": [True], "word": [w]} for w in ("a", "bc")]
        answers = [finish(c)[1]["words"] for c in [start(server, feed) for feed in feeds]]
        assert (answers, server.metric("sard_batch_rows_count")) == ([["aa"], ["bcbc"]], 1)
    with serving(models["zipped"], "--max-batch", 2, "--max-wait", 100) as server:
        answers = [finish(c)[1]["y"] for c in [start(server, {"x": [[i, 0]]}) for i in (1, 2)]]
        assert answers == [[{"3": 1, "7": 0}], [{"3": 2, "7": 0}]]
        assert server.metric("sard_batch_rows_count") == 1


def test_a_strided_output_is_split_by_its_rows(tmp_path):
    """A cache that grows in place has spare room after each row."""
    text = """g (float[N,2,L,2] past, float[N,2,K,2] new) => (float[N,2,M,2] present) {
        present = Concat<axis=2>(past, new) }"""
    (tmp_path / "m.onnx").write_bytes(parse_model(text).SerializeToString())
    x = np.arange(16).reshape(2, 1, 2, 2, 2)
    feeds = [{"past": own[:, :, :1].tolist(), "new": own[:, :, 1:].tolist()} for own in x]
    flags = ("--max-batch", 2, "--max-wait", 100, "--option", "grow_caches=1")
    with serving(tmp_path / "m.onnx", *flags) as server:
        answers = [finish(c)[1]["present"] for c in [start(server, feed) for feed in feeds]]
        assert (answers, server.metric("sard_batch_rows_count")) == (x.tolist(), 1)


def test_a_bad_request_does_not_fail_its_batch(models):
    with serving(models["lookup"], "--max-batch", 3, "--max-wait", 100) as server:
        connections = [start(server, {"index": [i]}) for i in (1, "x", 99, 2)]
        assert [finish(connection)[0] for connection in connections] == [200, 400, 400, 200]


def test_overload_is_refused_while_health_answers_and_memory_stays_flat(models):
    with serving(models["slow"], "--max-queue", 2) as server:
        running = occupy(server)
        waiting = [start(server, BRIEF) for _ in range(2)]
        server.await_metric("sard_queue_depth", 2)
        body = json.dumps(BRIEF).encode() + b" " * 100_000
        sizes = []
        for _ in range(2):
            for _ in range(300):
                assert server.call("/predict", body) == (
                    503,
                    {"error": "the model's queue is full"},
                )
            sizes.append(server.resident_bytes())
        assert sizes[1] - sizes[0] < 3_000_000  # a tenth of what was sent
        assert server.call("/v2/health/ready") == (200, {"ready": True})
        running.close()  # which cancels its run
        assert [finish(connection) for connection in waiting] == [(200, {"y": [-1]})] * 2
        assert server.metric("sard_errors_total", code="499") == 1


def test_a_deadline_ends_running_and_waiting_requests(models):
    with serving(models["slow"], "--deadline", 0.2) as server:
        late = (504, {"error": "the request passed its deadline"})
        assert [finish(c) for c in [start(server, ENDLESS) for _ in range(3)]] == [late] * 3
        server.await_metric("sard_queue_depth", 0)
    with serving(models["slow"]) as server:
        inputs = [
            {"name": "trips", "datatype": "INT64", "shape": [], "data": [2**62]},
            {"name": "x", "datatype": "FP32", "shape": [1], "data": [1]},
        ]
        request = {"inputs": inputs, "parameters": {"timeout": 1000}}
        assert server.call("/v2/models/slow/infer", request) == late
        assert server.call("/predict", BRIEF)[0] == 200


def test_clients_that_stall_or_hang_up_lock_nobody_out(models):
    with serving(models["slow"], "--max-connections", 8) as server, contextlib.ExitStack() as stack:
        for number in range(40):
            stalled = stack.enter_context(server.open_socket())
            stalled.sendall(b"POST /predict HTTP/1.1\r\nContent-Length: 99\r\n\r\n{"[: 5 + number])
        for _ in range(5):
            rude = start(server, ENDLESS)
            rude.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            rude.close()
        assert server.call("/predict", BRIEF) == (200, {"y": [-1]})
        assert server.metric("sard_connections") <= 8


def test_a_silent_connection_is_closed(models):
    with serving(models["slow"], "--idle-timeout", 0.05) as server, server.open_socket() as silent:
        assert silent.recv(1) == b""


def test_sigterm_finishes_what_was_accepted(models):
    with serving(models["slow"], stops=False) as server:
        running, idle = occupy(server), server.connect()
        send(idle, "/health")
        assert receive(idle)[0] == 200
        waiting = [start(server, BRIEF) for _ in range(3)]
        server.await_metric("sard_queue_depth", 3)
        server.process.terminate()
        while send(idle, "/health") or receive(idle)[0] == 200:
            pass
        with pytest.raises(ConnectionRefusedError):
            server.open_socket()
        running.close()
        assert [finish(connection) for connection in waiting] == [(200, {"y": [-1]})] * 3


def add_version(repository, name, version, addend, file="model.onnx"):
    text = f"g (float[N] x) => (float[N] y) <float k = {{{addend}}}> {{ y = Add(x, k) }}"
    (repository / name / str(version)).mkdir(parents=True, exist_ok=True)
    (repository / name / str(version) / file).write_bytes(parse_model(text).SerializeToString())


def ask(server, route):
    request = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [0]}]}
    status, answer = server.call(f"/v2/models/{route}/infer", request)
    return answer["outputs"][0]["data"][0] if status == 200 else answer["error"]


def test_a_repository_serves_all_that_loads(tmp_path):
    add_version(tmp_path, 'é "a"', 9, 9)
    add_version(tmp_path, 'é "a"', 10, 10, "MODEL.ONNX")
    add_version(tmp_path, "broken", 1, 0)
    (tmp_path / "broken/1/model.onnx").write_text("<html></html>")
    add_version(tmp_path, "batched", 1, 1)
    config = (
        '\ufeff{"max_batch_size": 4,\r\n"dynamic_batching": {"max_queue_delay_microseconds": 7}}'
    )
    (tmp_path / "batched/config.json").write_text(config)
    add_version(tmp_path, "misconfigured", 1, 1)
    (tmp_path / "misconfigured/config.json").write_text('{"max_batch_size": "4"}')
    (tmp_path / "engine/1").mkdir(parents=True)
    sard("build", tmp_path / "batched/1/model.onnx", "-o", tmp_path / "engine/1/model.sard")
    (tmp_path / "empty").mkdir()
    with serving(tmp_path) as server:
        name = "%C3%A9%20%22a%22"
        assert [ask(server, r) for r in (name, f"{name}/versions/9", "engine")] == [10, 9, 1]
        assert server.metric("sard_requests_total", model='é "a"') == 2
        assert "HTML" in ask(server, "broken")
        assert "max_batch_size" in ask(server, "misconfigured")
        assert "no version" in ask(server, "empty")
        assert server.call("/v2/models/broken/ready")[0] == 400
        assert server.metric("sard_model_ready") == 4
        config = server.call("/v2/models/batched/config")[1]
        assert config["max_batch_size"] == 4
        assert config["dynamic_batching"] == {"max_queue_delay_microseconds": 7}


def test_sighup_loads_new_versions_and_drops_no_request(tmp_path):
    add_version(tmp_path, "m", 1, 1)
    with serving(tmp_path) as server, ThreadPoolExecutor(4) as pool:

        def client(_):
            seen = [ask(server, "m")]
            while seen[-1] in (1, 2, 3, 4) and len(seen) < 20_000:
                seen.append(ask(server, "m"))
            return seen

        clients = pool.map(client, range(4))
        for version in range(2, 6):
            add_version(tmp_path, "m", version, version)
            (tmp_path / f"m/{version - 1}").rename(tmp_path / f"m/old-{version}")
            server.process.send_signal(signal.SIGHUP)
            server.await_log("reloaded")
        for seen in clients:
            assert seen[-1] == 5
            assert seen == sorted(seen)
        (tmp_path / "m/5/model.onnx").write_bytes(b"")
        server.process.send_signal(signal.SIGHUP)
        server.await_log("stays as it was")
        server.await_log("reloaded")
        assert ask(server, "m") == 5
