"""Uploads that are under way: the token, memory, shutdown and the connection limit."""

import contextlib
import itertools
import json
import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.raw_http import RawClient, chunks, head, prompt_client
from support.server import PATIENCE, serving

MIB = 2**20
TOKEN = {"SARD_TOKEN": "secret"}
BEARER = "Authorization: Bearer secret"
BODY = b'{"trips": 1, "x": [1]}'
ANSWER = (200, {"y": [-1]})
STALL_SECONDS = 2
LIVE = b"GET /v2/health/live HTTP/1.1\r\n\r\n"


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


def begin_upload(server, size=100, sent=5):
    """Returns a client whose headers the server has read, and the bytes that it has yet to send."""
    client = RawClient(server, head("/predict", size, "Expect: 100-continue"))
    assert client.receive() == (100, None)
    body = BODY.ljust(size)
    client.send(body[:sent])
    return client, body[sent:]


def occupy_worker(server):
    endless = json.dumps({"trips": 2**62, "x": [1]}).encode()
    client = RawClient(server, head("/predict", len(endless)) + endless)
    server.await_metric("sard_batch_rows_count", 1)
    return client


def attempts():
    """The time at which each attempt starts. One in which the test itself paused does not count."""
    end = time.monotonic() + PATIENCE
    while (start := time.monotonic()) < end:
        yield start
    raise AssertionError("every attempt took so long that a client could count as stalled")


def assert_told_to_retry(client, cause):
    status, answer = client.receive()
    assert (status, client.headers["Retry-After"], cause in answer["error"]) == (503, "1", True)


@pytest.mark.parametrize(
    ("path", "method", "is_chunked", "status"),
    [
        ("/predict", "POST", False, 401),
        ("/predict", "POST", True, 401),
        ("/v2/health/live", "GET", False, 200),
        ("/health", "POST", True, 405),
    ],
)
def test_uploads_without_a_token_take_no_memory(models, stack, path, method, is_chunked, status):
    body = bytes(8 * MIB)
    data = head(path, None if is_chunked else len(body), method=method)
    data += chunks(body) if is_chunked else body
    with serving(models["slow"], env=TOKEN) as server, stack:
        before = server.resident_bytes()
        clients = [stack.enter_context(RawClient(server)) for _ in range(16)]
        for client in clients:
            # An earlier request's token counts for nothing.
            client.send(head("/predict", len(BODY), BEARER) + BODY + data[:-1])
        assert server.resident_bytes() - before < 16 * MIB
        for client in clients:
            client.send(data[-1:])
            assert client.receive() == ANSWER
            assert client.receive()[0] == status


@pytest.mark.parametrize("lines", [(), ("Expect: 100-continue",)])
@pytest.mark.parametrize("length", [10, 10 * MIB, 2**40, None])
def test_401_comes_before_any_of_the_body(models, lines, length):
    with (
        serving(models["slow"], "--idle-timeout", 5, env=TOKEN) as server,
        RawClient(server, head("/predict", length, *lines)) as client,
    ):
        assert client.receive() == (401, {"error": "the bearer token is missing or wrong"})


def test_the_body_of_a_refused_request_is_not_taken_for_a_request(models):
    inner = LIVE * 3000
    data = head("/predict", len(inner)) + inner + head("/predict", len(BODY), BEARER) + BODY
    with serving(models["slow"], env=TOKEN) as server, RawClient(server, data) as client:
        assert client.receive()[0] == 401
        assert client.receive() == ANSWER


def test_requests_behind_a_running_one_are_left_in_the_socket(models):
    with serving(models["slow"]) as server, occupy_worker(server) as client:
        before = server.resident_bytes()
        client.socket.settimeout(1)
        with pytest.raises(TimeoutError):
            client.send(bytes(100 * MIB))
        assert server.resident_bytes() - before < 16 * MIB
        # A reset overtakes the unsent bytes, and so cancels the run.
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def test_the_default_flags_bound_the_total_of_bodies(models):
    """Only the first byte of each body is JSON, and it is wrong, so the worker is soon done."""
    data = head("/predict", 60 * MIB, "Inference-Header-Content-Length: 1") + bytes(60 * MIB)

    def upload(_):
        with RawClient(server, data) as client:
            return client.receive()[0]

    with serving(models["slow"]) as server, ThreadPoolExecutor(16) as pool:
        assert list(pool.map(upload, range(16))) == [400] * 16
        # The worker makes a copy of the one body that it reads.
        assert server.peak_resident_bytes() < (256 + 60 + 64) * MIB


@pytest.mark.parametrize("is_chunked", [False, True])
def test_queued_bodies_count_and_uploads_wait_their_turn(models, is_chunked):
    body = BODY.ljust(3 * MIB)
    data = head() + chunks(body) if is_chunked else head("/predict", len(body)) + body

    def upload(_):
        with RawClient(server, data) as client:
            return client.receive()

    flags = ("--max-body-mb", 4, "--max-total-body-mb", 8)
    with serving(models["slow"], *flags) as server, ThreadPoolExecutor(16) as pool:
        with occupy_worker(server):
            before = server.resident_bytes()
            answers = pool.map(upload, range(16))
            while server.metric("sard_queue_depth") == 0:
                time.sleep(0.01)
            for _ in range(20):
                assert server.metric("sard_body_bytes") <= 8 * MIB
                assert server.resident_bytes() - before < 20 * MIB
                time.sleep(0.01)
        assert list(answers) == [ANSWER] * 16
        server.await_metric("sard_body_bytes", 0)


def test_an_upload_that_waits_too_long_for_memory_is_told_to_retry(models):
    with serving(models["slow"], "--max-total-body-mb", 1, "--deadline", 0.1) as server:
        for start in attempts():
            with begin_upload(server, MIB, MIB - 1)[0]:
                server.await_metric("sard_body_bytes", MIB - 1)
                with RawClient(server, head("/predict", len(BODY)) + BODY) as client:
                    status, answer = client.receive()
            could_stall = time.monotonic() - start >= STALL_SECONDS
            server.await_metric("sard_body_bytes", 0)
            if not could_stall:
                break
        assert (status, client.headers["Retry-After"]) == (503, "1")
        assert "--max-total-body-mb" in answer["error"]
        assert "(--max-total-body-mb)" in server.call("/predict", bytes(MIB + 1))[1]["error"]


@pytest.mark.parametrize("drips", [False, True])
def test_a_stalled_upload_gives_up_its_memory(models, stack, drips):
    with serving(models["slow"], "--max-total-body-mb", 1) as server, stack:
        announced = stack.enter_context(begin_upload(server, MIB, 0)[0])
        holder = stack.enter_context(begin_upload(server, MIB, MIB // 2)[0])
        server.await_metric("sard_body_bytes", MIB // 2)
        client = stack.enter_context(
            RawClient(server, head("/predict", MIB, "Expect: 100-continue"))
        )
        end = time.monotonic() + PATIENCE
        while drips and not holder.has_news() and time.monotonic() < end:
            holder.send(b" ")
            time.sleep(0.05)
        assert_told_to_retry(holder, "stalled")
        assert client.receive() == (100, None)
        client.send(BODY.ljust(MIB))
        assert client.receive() == ANSWER
        announced.send(BODY.ljust(MIB))
        assert announced.receive() == ANSWER


def test_a_slow_but_steady_upload_keeps_its_place_and_its_memory(models):
    request = head("/predict", MIB, "Expect: 100-continue")
    for _ in attempts():
        with serving(models["slow"], "--max-connections", 2, "--max-total-body-mb", 1) as server:
            times = [time.monotonic()]
            steady, rest = begin_upload(server, MIB)
            with steady, prompt_client(server, request), RawClient(server, LIVE):
                for first in range(0, len(rest), 2**14):
                    steady.send(rest[first : first + 2**14])
                    times.append(time.monotonic())
                    time.sleep(0.04)
                answer = steady.receive()
        # Each piece earns the upload one second.
        if all(after - before < 1 for before, after in itertools.pairwise(times)):
            break
    assert answer == ANSWER


def test_a_silent_upload_gets_408(models):
    with (
        serving(models["slow"], "--idle-timeout", 0.5) as server,
        prompt_client(server, head("/predict", 10) + b"{") as client,
    ):
        status, answer = client.receive()
        assert (status, "--idle-timeout" in answer["error"]) == (408, True)


def test_a_client_that_closes_only_its_sending_side_gets_its_replies(models):
    request = head("/predict", len(BODY)) + BODY
    with (
        serving(models["slow"]) as server,
        occupy_worker(server) as running,
        RawClient(server, request * 2) as client,
    ):
        client.socket.shutdown(socket.SHUT_WR)
        client.socket.recv(1, socket.MSG_PEEK)  # The server has noticed.
        running.close()
        assert [client.receive(), client.receive()] == [ANSWER] * 2
        assert server.metric("sard_errors_total", code="499") == 1


def await_shutdown(server):
    with pytest.raises((ConnectionRefusedError, ConnectionResetError)):
        for _ in range(PATIENCE * 100):
            server.open_socket().close()
            time.sleep(0.01)


def test_sigterm_lets_uploads_finish(models, stack):
    with serving(models["slow"], stops=False) as server, stack:
        uploads = [begin_upload(server, size) for size in (100, 8 * MIB)]
        request = head("/predict", len(BODY)) + BODY
        uploads.append((RawClient(server, request[:9]), request[9:]))
        idle = stack.enter_context(RawClient(server))
        server.process.terminate()
        await_shutdown(server)
        for client, rest in uploads:
            with client:
                client.send(rest)
                assert client.receive() == ANSWER
                assert client.headers["Connection"] == "close"
        assert idle.is_closed()


def test_sigterm_refuses_an_upload_that_does_not_finish_in_time(models):
    with (
        serving(models["slow"], "--shutdown-timeout", 0.2, stops=False) as server,
        begin_upload(server)[0] as client,
    ):
        server.process.terminate()
        assert_told_to_retry(client, "shutting down")
        assert server.process.wait(PATIENCE) == 0


def test_sigterm_answers_clients_that_were_waiting_for_a_place(models):
    with serving(models["slow"], "--max-connections", 1, stops=False) as server:
        first, rest = begin_upload(server)
        with first, RawClient(server, (head("/predict", len(BODY)) + BODY) * 2) as second:
            server.process.terminate()
            first.send(rest)
            assert [first.receive(), second.receive(), second.receive()] == [ANSWER] * 3


def test_idle_connections_make_room_before_an_upload_does(models, stack):
    with serving(models["slow"], "--max-connections", 3) as server, stack:
        upload, rest = begin_upload(server)
        stack.enter_context(upload)
        others = []
        for _ in range(6):
            others.append(stack.enter_context(RawClient(server, LIVE)))
            assert others[-1].receive()[0] == 200
        assert all(client.is_closed() for client in others[:4])
        upload.send(rest)
        assert upload.receive() == ANSWER


def test_a_stalled_upload_gets_a_reply_when_it_must_make_room(models):
    with serving(models["slow"], "--max-connections", 1) as server:
        stalled, rest = begin_upload(server, 16 * MIB)
        with stalled:
            assert server.call("/predict", BODY) == ANSWER
            stalled.send(rest)
            assert_told_to_retry(stalled, "out of connections")


def test_more_clients_than_connections_are_all_answered(models):
    def client(_):
        with prompt_client(server, head("/predict", 100_000) + BODY.ljust(100_000)) as connection:
            return connection.receive()

    with serving(models["slow"], "--max-connections", 4) as server, ThreadPoolExecutor(16) as pool:
        assert list(pool.map(client, range(80))) == [ANSWER] * 80


def test_a_new_client_has_time_to_begin_its_request(models):
    with serving(models["slow"], "--max-connections", 1) as server:
        start = time.monotonic()
        with RawClient(server) as silent, RawClient(server, LIVE) as waiting:
            assert silent.is_closed()
            assert time.monotonic() - start >= STALL_SECONDS
            assert waiting.receive()[0] == 200
