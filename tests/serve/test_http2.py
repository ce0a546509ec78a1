"""gRPC frame by frame: flow control, floods, the limits that it shares with HTTP, and SIGTERM."""

import contextlib
import http.client
import time

import numpy as np
import pytest
from tritonclient.grpc import service_pb2

from support import parse_model, raw_grpc
from support.raw_grpc import FIRST_WINDOW, RawConnection, frame, message
from support.server import PATIENCE, receive, send, serving

OK, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, UNIMPLEMENTED, INTERNAL, UNAVAILABLE = (
    0,
    4,
    8,
    12,
    13,
    14,
)
ENDLESS = 2**62


def request(trips=1, count=1):
    inputs = [
        {"name": "trips", "datatype": "INT64"},
        {"name": "x", "datatype": "FP32", "shape": [count]},
    ]
    raw = [np.int64(trips).tobytes(), np.ones(count, np.float32).tobytes()]
    built = service_pb2.ModelInferRequest(model_name="slow", inputs=inputs, raw_input_contents=raw)
    return message(built.SerializeToString())


def assert_answered(client, number, count=1):
    client.allow(number, 4 * count)
    assert client.outcome(number) == (OK, "")
    response = service_pb2.ModelInferResponse.FromString(bytes(client.streams[number].data[5:]))
    assert response.raw_output_contents == [np.full(count, -1, np.float32).tobytes()]


@pytest.fixture
def start(models):
    with contextlib.ExitStack() as stack:

        def start_with(*flags, **options):
            server = stack.enter_context(
                serving(models["slow"], "--grpc-port", 0, *flags, **options)
            )
            return server, stack.enter_context(RawConnection(server))

        yield start_with


def test_calls_that_break_the_protocol(start):
    server, client = start()
    for data, extra, code, cause in [
        (b"", None, INTERNAL, "before the end of a message"),
        (request()[:-1], None, INTERNAL, "before the end of a message"),
        (request() * 2, None, INTERNAL, "only one message"),
        (message(b"x", True), None, INTERNAL, "without a grpc-encoding"),
        (message(b"x", True), {"grpc-encoding": "snappy"}, UNIMPLEMENTED, "compressed"),
        (request(), {"grpc-timeout": "1s"}, INTERNAL, "grpc-timeout"),
        (request(), {"content-type": "text/plain"}, INTERNAL, "only gRPC"),
        (request(ENDLESS), {"grpc-timeout": "1m"}, DEADLINE_EXCEEDED, "deadline"),
    ]:
        number = client.call("ModelInfer", data, extra)
        got, text = client.outcome(number)
        assert (got, cause in text) == (code, True), text
        headers = client.streams[number].headers
        assert headers["grpc-accept-encoding"] == "identity"
        assert headers[":status"] == ("415" if cause == "only gRPC" else "200")
    # An encoding matters only for the messages that use it.
    assert_answered(client, client.call("ModelInfer", request(), {"grpc-encoding": "gzip"}))
    silent = client.open("ModelInfer", {"grpc-timeout": "1000u"})
    assert client.outcome(silent)[0] == DEADLINE_EXCEEDED
    server.await_metric("sard_body_bytes", 0)


def test_a_message_may_be_cut_anywhere(start):
    _, client = start()
    number = client.open("ModelStreamInfer")
    data = request() * 2
    client.send(b"".join(frame(raw_grpc.DATA, 0, number, bytes([byte])) for byte in data))
    client.upload(number, b"")
    assert client.outcome(number) == (OK, "")
    assert client.streams[number].data.count(np.float32(-1).tobytes()) == 2


def test_each_port_names_the_other_protocol(start):
    server, _ = start()
    with contextlib.closing(http.client.HTTPConnection(server.grpc_address, timeout=PATIENCE)) as c:
        send(c, "/v2")
        assert receive(c) == (400, {"error": "this port is for gRPC, without TLS"})
    with server.open_socket() as wrong:
        wrong.sendall(raw_grpc.PREFACE)
        assert b"--grpc-port" in wrong.makefile("rb").read()


def test_an_upload_waits_for_memory_without_blocking_other_calls(start):
    server, client = start("--max-body-mb", 1, "--max-total-body-mb", 1)
    running = client.call("ModelInfer", request(ENDLESS, 200_000))
    server.await_metric("sard_batch_rows_count", 1)
    held = server.metric("sard_body_bytes")
    waiting, data = client.open("ModelInfer"), request(1, 100_000)
    rest = client.upload(waiting, data, waits=False)
    assert len(data) - len(rest) == FIRST_WINDOW
    assert server.metric("sard_body_bytes") == held > 800_000
    assert client.outcome(client.call("ServerReady", message(b""))) == (OK, "")
    client.send(raw_grpc.reset(running))
    client.upload(waiting, rest)
    assert_answered(client, waiting, 100_000)
    server.await_metric("sard_body_bytes", 0)


def test_a_stream_is_not_read_while_its_reply_is_not(start):
    server, client = start()
    number, data = client.open("ModelStreamInfer"), request(1, 50_000)
    client.upload(number, data, ends=False)
    rest = client.upload(number, data * 3, waits=False)
    assert len(data) * 3 - len(rest) <= FIRST_WINDOW
    server.await_metric("sard_requests_total", 1)
    client.allow(number, 2**24)
    client.upload(number, rest)
    assert client.outcome(number) == (OK, "")
    assert server.metric("sard_requests_total") == 4


def test_no_run_begins_while_too_many_replies_are_unread(tmp_path):
    text = """g (int64 trips, float[N] x) => (float[M] y) <int64[1] size = {200000}> {
        z = Loop(trips, , x) <body = b (int64 i, bool c, float[N] v) => (bool d, float[N] u) {
            d = Identity(c)  u = Neg(v) }>  y = Expand(z, size) }"""
    (tmp_path / "slow.onnx").write_bytes(parse_model(text).SerializeToString())
    flags = ("--grpc-port", 0, "--max-total-body-mb", 1)
    with serving(tmp_path / "slow.onnx", *flags) as server, RawConnection(server) as client:
        # The endless runs keep the worker from getting ahead of the event loop's count.
        trips = (ENDLESS, 1, 1, ENDLESS, 1)
        first, *unread, gap, last = [client.call("ModelInfer", request(n)) for n in trips]
        client.synchronise()
        client.send(raw_grpc.reset(first))
        server.await_metric("sard_requests_total", 3)
        client.send(raw_grpc.reset(gap))
        server.await_metric("sard_requests_total", 4)
        for _ in range(20):
            assert server.metric("sard_queue_depth") == 1
        client.allow(last, 2**22)
        for number in (*unread, last):
            assert_answered(client, number, 200_000)


def test_a_stalled_upload_gives_its_memory_to_http(start):
    server, client = start("--max-body-mb", 1, "--max-total-body-mb", 1)
    stalled = client.open("ModelInfer")
    client.upload(stalled, request(1, 250_000)[:500_000], ends=False)
    client.synchronise()
    assert server.call("/predict", {"trips": 1, "x": [1] * 100_000})[0] == 200
    code, text = client.outcome(stalled)
    assert (code, "stalled" in text) == (UNAVAILABLE, True)


def test_an_idle_connection_gives_its_place_to_http(start):
    server, client = start("--max-connections", 1)
    assert_answered(client, client.call("ModelInfer", request()))
    assert server.metric("sard_connections") == 1
    while client.receive() is not None:
        pass
    assert client.last_accepted == 1


@pytest.mark.parametrize("method", ["ServerLive", "ModelStreamInfer"])
def test_stalled_and_resting_calls_give_their_places_to_new_ones(start, method):
    server, first = start("--max-connections", 2, "--max-queue", 100)
    with RawConnection(server) as second:
        for client in (first, second):
            for _ in range(54):  # The limit is 4 for each connection, and 100.
                client.open(method)
            client.synchronise()
        # Until the others count as stalled, a new call is refused.
        end = time.monotonic() + PATIENCE
        while (outcome := second.outcome(second.call("ServerLive", message(b"")))) != (OK, ""):
            assert outcome == (UNAVAILABLE, "the server has too many calls (--max-connections)")
            assert time.monotonic() < end
            time.sleep(0.1)
        assert first.outcome(1) == (
            UNAVAILABLE,
            "the call was idle or stalled while the server had too many calls",
        )


def test_the_queue_is_shared_and_resets_leave_it(start):
    server, client = start("--max-queue", 2)
    running = client.call("ModelInfer", request(ENDLESS))
    server.await_metric("sard_batch_rows_count", 1)
    queued = [client.call("ModelInfer", request()) for _ in range(2)]
    assert client.outcome(client.call("ModelInfer", request())) == (
        UNAVAILABLE,
        "the model's queue is full",
    )
    assert server.call("/predict", {"trips": 1, "x": [1]})[0] == 503
    client.send(raw_grpc.reset(queued[0]))
    server.await_metric("sard_queue_depth", 1)
    client.send(raw_grpc.reset(running))
    assert_answered(client, queued[1])
    assert server.metric("sard_errors_total", code="499") == 2


def flood_of_resets(count):
    call = raw_grpc.headers(0, "ModelInfer")[9:], request(ENDLESS)
    for number in range(1, 2 * count, 2):
        yield frame(raw_grpc.HEADERS, raw_grpc.END_HEADERS, number, call[0])
        yield frame(raw_grpc.DATA, raw_grpc.END_STREAM, number, call[1]) + raw_grpc.reset(number)


def test_floods_leave_nothing_behind(start):
    server, client = start()
    long_header = b"\x10\1a\x7e" + b"b" * 126
    for frames in [
        flood_of_resets(5000),
        [frame(raw_grpc.PING, 0, 0, bytes(8)) * 100_000],
        [frame(raw_grpc.SETTINGS, 0, 0) * 100_000],
        [
            raw_grpc.headers(1, "ModelInfer", flags=0),
            frame(raw_grpc.CONTINUATION, 0, 1, long_header) * 50_000,
        ],
    ]:
        with RawConnection(server) as rude, contextlib.suppress(ConnectionError):
            rude.send(b"".join(frames))
    assert_answered(client, client.call("ModelInfer", request()))
    server.await_metric("sard_connections", 2)
    server.await_metric("sard_body_bytes", 0)
    server.await_metric("sard_queue_depth", 0)


def test_large_metadata_is_refused(start):
    _, client = start()
    client.streams[1] = raw_grpc.Stream()
    long_headers = (b"\x10\1a\x7e" + b"b" * 126) * 120
    client.send(raw_grpc.headers(1, "ServerLive", flags=0))
    client.send(frame(raw_grpc.CONTINUATION, 0, 1, long_headers))
    client.send(frame(raw_grpc.CONTINUATION, raw_grpc.END_HEADERS, 1, long_headers))
    assert client.outcome(1) == (RESOURCE_EXHAUSTED, "the metadata is larger than 32 KiB")


def test_sigterm_sends_goaway_and_finishes_what_was_accepted(start):
    server, client = start("--shutdown-timeout", 1000, stops=False)
    running = client.call("ModelInfer", request(ENDLESS))
    queued, resting = client.call("ModelInfer", request()), client.open("ModelStreamInfer")
    uploading, data = client.open("ModelInfer"), request()
    client.upload(uploading, data[:9], ends=False)
    client.synchronise()
    server.process.terminate()
    assert client.outcome(resting) == (UNAVAILABLE, "the server is shutting down")
    while client.last_accepted is None:
        client.receive()
    assert client.last_accepted == uploading
    client.upload(uploading, data[9:])
    client.send(raw_grpc.reset(running))
    assert_answered(client, queued)
    assert_answered(client, uploading)
    assert client.receive() is None
