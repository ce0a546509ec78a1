"""Starts `sard serve` on a free port of the loopback address, and talks to it."""

import contextlib
import ctypes
import http.client
import json
import os
import queue
import shlex
import signal
import socket
import subprocess
import threading
import time

from prometheus_client.parser import text_string_to_metric_families

from .command import PROGRAM

# gRPC would send even a call for the loopback address to a proxy that the environment names.
os.environ.update(no_grpc_proxy="127.0.0.1")

# Only ever reached when something hangs.
PATIENCE = 60
# The words that start another system's build of the command, such as wine and its program.
OTHER_BUILD = shlex.split(os.environ.get("SARD_TEST_SERVER", ""))


def press_ctrl_c(process):
    """The signal goes to the main thread, because wine crashes if it reaches one that is ending."""
    ctypes.CDLL(None).tgkill(process.pid, process.pid, signal.SIGINT)


class Server:
    def __init__(self, arguments, env):
        command = [*(OTHER_BUILD or [PROGRAM]), "serve", *map(str, arguments), "--port", "0"]
        self.process = subprocess.Popen(
            command, stderr=subprocess.PIPE, encoding="utf-8", env=os.environ | env
        )
        self.log = []
        self.address = self.grpc_address = None
        self._lines = queue.Queue()
        self._reader = threading.Thread(target=self._read_log)
        self._reader.start()

    def _read_log(self):
        with self.process.stderr as stream:
            for line in stream:
                self.log.append(line)
                self._lines.put(line)
        self._lines.put(None)

    def await_log(self, text):
        while (line := self._lines.get(timeout=PATIENCE)) is not None:
            if text in line:
                return line.strip()
        raise AssertionError(f"the server ended without logging {text!r}: {self.log}")

    def connect(self):
        return http.client.HTTPConnection(self.address, timeout=PATIENCE)

    def open_socket(self):
        host, port = self.address.split(":")
        return socket.create_connection((host, int(port)), PATIENCE)

    def call(self, path, body=None, headers=None, method=None):
        """The status and the parsed answer. A body that is not bytes is sent as JSON."""
        with contextlib.closing(self.connect()) as connection:
            send(connection, path, body, headers, method)
            return receive(connection)

    def metric(self, name, **labels):
        """The sum of the samples that have these labels."""
        families = text_string_to_metric_families(self.call("/metrics")[1])
        samples = [sample for family in families for sample in family.samples]
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )

    def await_metric(self, name, value, **labels):
        end = time.monotonic() + PATIENCE
        while (seen := self.metric(name, **labels)) != value:
            assert time.monotonic() < end, f"{name} is {seen}, not {value}"
            time.sleep(0.005)

    def resident_bytes(self):
        with open(f"/proc/{self.process.pid}/statm") as facts:
            return int(facts.read().split()[1]) * os.sysconf("SC_PAGESIZE")

    def peak_resident_bytes(self):
        with open(f"/proc/{self.process.pid}/status") as facts:
            return next(int(line.split()[1]) << 10 for line in facts if line.startswith("VmHWM:"))

    def finish(self):
        try:
            return self.process.wait(PATIENCE)
        finally:
            self.process.kill()
            self._reader.join()


def send(connection, path, body=None, headers=None, method=None):
    data = body if body is None or isinstance(body, bytes) else json.dumps(body)
    connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})


def receive(connection):
    response = connection.getresponse()
    text = response.read().decode()
    is_json = response.getheader("Content-Type") == "application/json" and text
    return response.status, json.loads(text) if is_json else text


@contextlib.contextmanager
def serving(*arguments, env=None, stops=True):
    """A server that is ready. At the end it must stop cleanly, on SIGTERM if `stops`."""
    server = Server(arguments, env or {})
    try:
        if "--grpc-port" in arguments:
            server.grpc_address = server.await_log("serving gRPC on").split()[-1]
        server.address = server.await_log("serving on").split("http://")[1]
        yield server
    except BaseException:
        server.process.kill()
        server.finish()
        raise
    if stops and OTHER_BUILD:
        press_ctrl_c(server.process)
    elif stops:
        server.process.terminate()
    assert server.finish() == 0, (server.process.returncode, server.log)
