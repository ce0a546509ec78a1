"""A gRPC client that sends exactly the HTTP/2 frames that a test gives it."""

import socket
import struct
import urllib.parse
from dataclasses import dataclass, field

import hpack

from .server import PATIENCE

DATA, HEADERS, RST_STREAM, SETTINGS, PING, GOAWAY, WINDOW_UPDATE, CONTINUATION = (
    0,
    1,
    3,
    4,
    6,
    7,
    8,
    9,
)
END_STREAM, ACK, END_HEADERS = 1, 1, 4
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
REFLECTION = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
FIRST_WINDOW, LARGEST_FRAME = 65535, 16384


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


def headers(stream, method, extra=None, flags=END_HEADERS):
    """The headers of a call, which depend on no earlier ones. A method needs no service."""
    path = method if "/" in method else f"/inference.GRPCInferenceService/{method}"
    fields = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "a"}
    fields |= {"content-type": "application/grpc"} | (extra or {})
    unindexed = [hpack.NeverIndexedHeaderTuple(*pair) for pair in fields.items()]
    return frame(HEADERS, flags, stream, hpack.Encoder().encode(unindexed, huffman=False))


def message(data, is_compressed=False):
    return struct.pack(">BI", is_compressed, len(data)) + data


def reset(stream):
    return frame(RST_STREAM, 0, stream, (8).to_bytes(4))


@dataclass
class Stream:
    window: int = FIRST_WINDOW
    headers: dict = field(default_factory=dict)
    data: bytearray = field(default_factory=bytearray)
    reset_code: int | None = None
    is_over: bool = False


class RawConnection:
    """It opens no window unless the test sends a WINDOW_UPDATE."""

    def __init__(self, server):
        host, port = server.grpc_address.split(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.file = self.socket.makefile("rb")
        self.decoder = hpack.Decoder()
        self.streams = {0: Stream()}
        self.last_accepted = None  # from the server's GOAWAY
        self.send(PREFACE + frame(SETTINGS, 0, 0))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.file.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def open(self, method, extra=None):
        number = 2 * len(self.streams) - 1
        self.streams[number] = Stream()
        self.send(headers(number, method, extra))
        return number

    def receive(self):
        """Takes in one frame and gives its kind, or None if the server has closed."""
        if not (head := self.file.read(9)):
            return None
        kind, flags, number = struct.unpack(">BBI", head[3:])
        payload = self.file.read(int.from_bytes(head[:3]))
        stream = self.streams.get(number, Stream())
        if kind == HEADERS:
            stream.headers |= dict(self.decoder.decode(payload))
            stream.is_over = bool(flags & END_STREAM)
        elif kind == DATA:
            stream.data += payload
        elif kind == WINDOW_UPDATE:
            stream.window += int.from_bytes(payload)
        elif kind == RST_STREAM:
            stream.reset_code, stream.is_over = int.from_bytes(payload), True
        elif kind == GOAWAY:
            self.last_accepted = int.from_bytes(payload[:4])
        elif kind == SETTINGS and not flags & ACK:
            self.send(frame(SETTINGS, ACK, 0))
        return kind

    def synchronise(self):
        """Waits until the server has read all that was sent, and takes in its answers to that."""
        for _ in range(2):  # An answer to a ping overtakes other frames.
            self.send(frame(PING, 0, 0, bytes(8)))
            while (kind := self.receive()) != PING:
                assert kind is not None, "the server closed the connection"

    def upload(self, number, data, ends=True, waits=True):
        """Sends as the server's windows allow. Gives what is left if it may not wait for them."""
        stream, whole, data = self.streams[number], self.streams[0], memoryview(data)
        while data and not stream.is_over:
            if size := min(len(data), LARGEST_FRAME, stream.window, whole.window):
                self.send(frame(DATA, 0, number, bytes(data[:size])))
                data, stream.window, whole.window = (
                    data[size:],
                    stream.window - size,
                    whole.window - size,
                )
            elif waits:
                assert self.receive() is not None, "the server closed the connection"
            else:
                self.synchronise()
                if not stream.window:
                    return bytes(data)
        if ends:
            self.send(frame(DATA, END_STREAM, number))
        return b""

    def call(self, method, data, extra=None):
        number = self.open(method, extra)
        self.upload(number, data)
        return number

    def allow(self, number, size):
        self.send(b"".join(frame(WINDOW_UPDATE, 0, n, size.to_bytes(4)) for n in (0, number)))

    def outcome(self, number):
        """Waits for the end of a call, and gives its code and its message."""
        stream = self.streams[number]
        while not stream.is_over:
            assert self.receive() is not None, "the server closed the connection"
        text = urllib.parse.unquote(stream.headers.get("grpc-message", ""), errors="strict")
        return int(stream.headers.get("grpc-status", -1)), text
