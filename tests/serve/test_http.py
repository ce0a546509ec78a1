"""How requests are framed: pieces, chunks, pipelining, and text that is not HTTP."""

import socket

import pytest

from support.raw_http import RawClient, chunks, head
from support.server import serving

BODY = b'{"x": [[1, 2]]}'
ANSWER = (200, {"y": [[-1, -2]]})
PLAIN = head("/predict", len(BODY)) + BODY
CHUNKED = head() + chunks(BODY[:3], BODY[3:])
LIVE = b"GET /v2/health/live HTTP/1.1\r\n\r\n"


@pytest.fixture(scope="module")
def server(models):
    with serving(models["fixed"], "--max-body-mb", 1) as running:
        yield running


FORMS = {
    "plain": PLAIN,
    "chunked": CHUNKED,
    "extensions and trailers": head() + b"00F ;a=b\r\n" + BODY + b"\r\n0\r\nExpect: c\r\n\r\n",
    "line feeds": PLAIN.replace(b"\r\n", b"\n"),
    "empty lines around": b"\r\n" + PLAIN + b"\r\n",
    "lower case": b"POST /predict HTTP/1.1\r\ncontent-length:\t15 \r\n\r\n" + BODY,
    "absolute target": head("http://a:1/predict?b=c", len(BODY)) + BODY,
    "repeated length": head("/predict", 15, "Content-Length: 15") + BODY,
    "1.0": head("/predict", 15, "Connection: Keep-Alive").replace(b"1.1", b"1.0") + BODY,
}


@pytest.mark.parametrize("data", FORMS.values(), ids=FORMS)
def test_each_form_works_pipelined_and_byte_by_byte(server, data):
    with RawClient(server, data * 3) as client:
        assert [client.receive() for _ in range(3)] == [ANSWER] * 3
        client.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in data:
            client.send(bytes([byte]))
        assert client.receive() == ANSWER


def test_a_long_pipeline_is_answered_in_order(server):
    bodies = [b'{"x": [[%d, 0]]}' % i + b" " * (i * 37 % 900) for i in range(200)]
    requests = [head("/predict", len(body)) + body + LIVE for body in bodies]
    with RawClient(server, b"".join(requests)) as client:
        for i in range(200):
            assert client.receive() == (200, {"y": [[-i, 0]]})
            assert client.receive() == (200, {"live": True})


@pytest.mark.parametrize(
    "data", [head("/predict", 15, "Connection: TE, close") + BODY, PLAIN.replace(b"1.1", b"1.0")]
)
def test_a_client_may_ask_to_close(server, data):
    with RawClient(server, data) as client:
        assert client.receive() == ANSWER
        assert client.is_closed()


def test_a_client_that_expects_100_gets_it_or_a_refusal(server):
    with RawClient(server, head("/predict", 15, "Expect: 100-continue")) as client:
        assert client.receive() == (100, None)
        client.send(BODY)
        assert client.receive() == ANSWER
        client.send(head("/predict", 2**21, "Expect: 100-continue"))
        assert client.receive()[0] == 413


REFUSALS = [
    (b"hello\r\n", 400, "not plain HTTP"),
    (b"\x16\x03\x01\x02\x00", 400, "TLS"),
    (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", 400, "gRPC"),
    (head("/predict", 0, "Name : value"), 400, "Name: value"),
    (head("/predict", 0, " folded"), 400, "Name: value"),
    (head("/predict", 0, "Name: a\0b"), 400, "NUL"),
    (head("/predict", 0, "Name: " + "a" * 40_000), 431, "32 KiB"),
    (head("/predict", 0, *["Name: value"] * 4000), 431, "32 KiB"),
    (head("/predict", -1), 400, "one number"),
    (head("/predict", 1, "Content-Length: 2"), 400, "one number"),
    (head("/predict", None, "Content-Length: 2"), 400, "not both"),
    (head().replace(b"chunked", b"gzip, chunked"), 400, "Transfer-Encoding"),
    (head("/predict", 1, "Expect: miracle"), 417, "100-continue"),
    (head("/predict", 2**64 + 15) + BODY, 413, "1 MiB"),
    (head() + b"1000000000000000f\r\n", 413, "1 MiB"),
    (head() + chunks(*[b" " * 2**16] * 100), 413, "1 MiB"),
    (head() + b"xyz\r\n", 400, "hexadecimal"),
    (head() + b"1\r\nab\r\n", 400, "longer than"),
    (head() + b"1\na\n", 400, "CRLF"),
    (head() + b"0" * 40_000, 400, "no end"),
]


@pytest.mark.parametrize(("data", "status", "cause"), REFUSALS, ids=range(len(REFUSALS)))
def test_broken_framing_gets_its_cause_as_json_and_ends_the_stream(server, data, status, cause):
    with RawClient(server, data + LIVE) as client:
        got, answer = client.receive()
        assert (got, cause in answer["error"]) == (status, True), answer
        assert client.is_closed()


@pytest.mark.parametrize("cut", [10, -1])
def test_a_request_that_is_cut_short_is_told_so(server, cut):
    with RawClient(server, PLAIN[:cut]) as client:
        client.socket.shutdown(socket.SHUT_WR)
        status, answer = client.receive()
        assert (status, "before the end" in answer["error"]) == (400, True)
