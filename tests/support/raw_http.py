"""An HTTP client that sends exactly the bytes that a test gives it, whenever the test says."""

import contextlib
import http.client
import json
import select
import socket
import time

from .server import PATIENCE


def head(path="/predict", length=None, *lines, method="POST"):
    """A request up to its body. A length of None announces a chunked body."""
    framing = "Transfer-Encoding: chunked" if length is None else f"Content-Length: {length}"
    return "\r\n".join([f"{method} {path} HTTP/1.1", "Host: a", framing, *lines, "", ""]).encode()


def chunks(*parts):
    return b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])


class RawClient:
    def __init__(self, server, data=b""):
        self.socket = server.open_socket()
        self.stream = self.socket.makefile("rb")
        self.headers = {}
        if data:
            self.send(data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.stream.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def receive(self):
        """The status and the JSON of the next reply. Its headers are left in `headers`."""
        line = self.stream.readline()
        assert line, "the server closed the connection without a reply"
        assert line.startswith(b"HTTP/1."), line
        self.headers = http.client.parse_headers(self.stream)
        body = self.stream.read(int(self.headers.get("Content-Length", 0)))
        return int(line.split()[1]), json.loads(body) if body else None

    def has_news(self):
        """Whether the server has sent something or closed the connection."""
        return bool(select.select([self.socket], [], [], 0)[0])

    def is_closed(self):
        """Waits for the server's next move, and tells whether that was to close."""
        return self.stream.read(1) == b""


def prompt_client(server, data):
    """A client that sent its first 128 KiB within the shortest time that the server allows for
    that. If this thread was held up for longer, it connects again."""
    end = time.monotonic() + PATIENCE
    while (start := time.monotonic()) < end:
        client = RawClient(server)
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**18)
        with contextlib.suppress(ConnectionError):
            client.send(data[: 2**17])
        if time.monotonic() - start < 0.1:
            if rest := data[2**17 :]:
                client.send(rest)
            return client
        client.close()
    raise AssertionError("no client could send in time")
