"""Times `sard serve` on loopback: against Sard in process, FastAPI, and Python's json module.

Inference has one thread, which leaves a core for the client and the event loop. Each figure is the
median of rounds that alternate with those of its rival.
"""

import contextlib
import json
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import urllib.request
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import tritonclient.grpc as triton

import sard
from bench import catalogue

ROUNDS, SECONDS = 5, 1
PROGRAM = Path(__file__).parents[1] / "build/bin/sard"
Figures = dict[str, float]

os.environ.update(no_grpc_proxy="127.0.0.1")


@dataclass
class Server:
    url: str
    pid: int
    grpc_address: str = ""

    def peak_memory(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) << 10


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


@contextlib.contextmanager
def server(command: list[str], model: Path) -> Iterator[Server]:
    """Starts a command that takes --port."""
    port, environment = free_port(), os.environ | {"MODEL": str(model)}
    with subprocess.Popen([*command, "--port", str(port)], env=environment) as process:
        try:
            yield Server(f"http://127.0.0.1:{port}", process.pid)
        finally:
            process.terminate()


def post(url: str, body: bytes | None, headers: Mapping[str, str]) -> bytes:
    """Waits for a server that is still starting. Without a body, it is a GET."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(600):
        with contextlib.suppress(OSError):
            return bytes(opener.open(urllib.request.Request(url, body, dict(headers))).read())
        time.sleep(0.1)
    sys.exit(f"{url} does not answer")


def requests_per_second(url: str, body: bytes, headers: Mapping[str, str], clients: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "body").write_bytes(body)
        script = Path(folder, "post.lua")
        script.write_text(f'wrk.method = "POST"\nwrk.body = io.open("{folder}/body"):read("*a")')
        flags = [f"--header={name}: {text}" for name, text in headers.items()]
        command = ["wrk", "-t1", f"-c{clients}", f"-d{SECONDS}s", f"-s{script}", *flags, url]
        report = subprocess.check_output(command, text=True)
    if "Non-2xx" in report or "Socket errors" in report:
        sys.exit(report)
    return float(re.findall(r"Requests/sec:\s*(\S+)", report)[0])


def alternate(ours: Callable[[], float], rival: Callable[[], float]) -> Figures:
    rounds = [(ours(), rival()) for _ in range(ROUNDS)]
    return {
        "sard_serve": statistics.median(a for a, _ in rounds),
        "rival": statistics.median(b for _, b in rounds),
        "ratio": statistics.median(a / b for a, b in rounds),
    }


@contextlib.contextmanager
def sard_serve(model: Path) -> Iterator[Server]:
    port = free_port()
    flags = ["--threads", "1", "--provider", "cpu", "--grpc-port", str(port)]
    with server([str(PROGRAM), "serve", str(model), *flags], model) as started:
        post(f"{started.url}/v2/health/ready", None, {})
        yield Server(started.url, started.pid, f"127.0.0.1:{port}")


def calls_per_second(call: Callable[[], object], threads: int) -> float:
    def repeat(_: int) -> int:
        count = 0
        while time.perf_counter() - start < SECONDS:
            call()
            count += 1
        return count

    start = time.perf_counter()
    with ThreadPoolExecutor(threads) as pool:
        return sum(pool.map(repeat, range(threads))) / (time.perf_counter() - start)


def against_in_process() -> tuple[Figures, Figures]:
    """Over HTTP with wrk, and over gRPC with Triton's client. Each has four requests under way."""
    model = catalogue.fetch("resnet18")
    feed = model.inputs("random")
    options = sard.SessionOptions()
    options.intra_op_num_threads = 1
    session = sard.InferenceSession(model.path, options, ["CPUExecutionProvider"])
    inputs = [
        {
            "name": n,
            "datatype": "FP32",
            "shape": x.shape,
            "parameters": {"binary_data_size": x.nbytes},
        }
        for n, x in feed.items()
    ]
    head = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    body = head + b"".join(x.tobytes() for x in feed.values())
    headers = {"Inference-Header-Content-Length": str(len(head))}

    tensors = [
        triton.InferInput(n, x.shape, "FP32").set_data_from_numpy(x) for n, x in feed.items()
    ]
    expected = session.run(None, feed)[0].tobytes()

    def in_process() -> float:
        return calls_per_second(lambda: session.run(None, feed), 1)

    with sard_serve(model.path) as ours, triton.InferenceServerClient(ours.grpc_address) as client:
        url = f"{ours.url}/v2/models/model/infer"
        over_grpc = client.infer("model", tensors).get_response().raw_output_contents[0]
        if not post(url, body, headers).endswith(expected) or over_grpc != expected:
            sys.exit("The server's answer differs from a direct run.")
        return (
            alternate(lambda: requests_per_second(url, body, headers, 4), in_process),
            alternate(
                lambda: calls_per_second(lambda: client.infer("model", tensors), 4), in_process
            ),
        )


def against_fastapi() -> Figures:
    model = catalogue.fetch("linear")
    body = json.dumps({name: x.tolist() for name, x in model.inputs("random").items()}).encode()
    headers = {"Content-Type": "application/json"}
    uvicorn = [sys.executable, "-m", "uvicorn", "bench.fastapi_peer:app", "--log-level", "warning"]
    with sard_serve(model.path) as ours, server(uvicorn, model.path) as theirs:
        urls = [f"{ours.url}/predict", f"{theirs.url}/predict"]
        answers = [[*json.loads(post(url, body, headers)).values()] for url in urls]
        np.testing.assert_allclose(answers[0], answers[1], atol=1e-6)
        return alternate(
            lambda: requests_per_second(urls[0], body, headers, 16),
            lambda: requests_per_second(urls[1], body, headers, 16),
        )


@contextlib.contextmanager
def echo_server(datatype: str) -> Iterator[Server]:
    kind = {"FP32": "float", "FP64": "double"}[datatype]
    header = '<ir_version: 10, opset_import: ["": 21]>'
    model = onnx.parser.parse_model(
        f"{header} g ({kind}[N] x) => ({kind}[N] y) {{ y = Identity(x) }}"
    )
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, Path(folder, "echo.onnx"))
        with sard_serve(Path(folder, "echo.onnx")) as started:
            yield started


def echo_request(datatype: str, count: int) -> bytes:
    """The numbers are normally distributed, and written as Python's clients write them."""
    x = np.random.default_rng(0).normal(size=count).astype(f"float{datatype[2:]}")
    tensor = {"name": "x", "datatype": datatype, "shape": [count], "data": x.tolist()}
    return json.dumps({"inputs": [tensor]}).encode()


def against_json_module(datatype: str) -> tuple[Figures, Figures]:
    """Reading and writing 150,000 numbers. The server's times are those in its statistics."""
    body = echo_request(datatype, 150_000)
    document = json.loads(body)

    def python(call: Callable[[], object]) -> float:
        return 1 / timeit.timeit(call, number=1)

    with echo_server(datatype) as ours:
        url = f"{ours.url}/v2/models/echo"

        def spent(phase: str) -> float:
            (counts,) = json.loads(post(f"{url}/stats", None, {}))["model_stats"]
            return float(counts["inference_stats"][phase]["ns"]) / 1e9

        def served(phase: str) -> float:
            before = spent(phase)
            post(f"{url}/infer", body, {})
            return 1 / (spent(phase) - before)

        return (
            alternate(lambda: served("compute_input"), lambda: python(lambda: json.loads(body))),
            alternate(
                lambda: served("compute_output"), lambda: python(lambda: json.dumps(document))
            ),
        )


def json_memory() -> Figures:
    """How much echoing 60 MB of JSON adds to the server's peak, for each byte of that body."""
    body = echo_request("FP32", 2_900_000)
    with echo_server("FP32") as ours:
        before = ours.peak_memory()
        post(f"{ours.url}/v2/models/echo/infer", body, {})
        growth = ours.peak_memory() - before
    return {"growth": growth, "body": len(body), "ratio": growth / len(body), "target": 3}


def run_table() -> dict[str, Figures]:
    over_http, over_grpc = against_in_process()
    results = {
        "ResNet-18, binary tensors, against in process": over_http | {"target": 0.9},
        "ResNet-18, gRPC, against in process": over_grpc | {"target": 0.9},
        "Linear(4, 3), JSON, against FastAPI": against_fastapi() | {"target": 5},
    }
    for datatype in ("FP32", "FP64"):
        for verb, figures in zip(
            ("Reading", "Writing"), against_json_module(datatype), strict=True
        ):
            results[f"{verb} 150,000 {datatype}, against Python's json"] = figures | {"target": 3}
    print("\n| Requests a second | sard serve | Rival | Ratio | Target |\n|---|---|---|---|---|")
    for name, result in results.items():
        ours, rival, ratio, target = result.values()
        miss = " miss" if ratio < target else ""
        print(f"| {name} | {ours:.0f} | {rival:.0f} | {ratio:.2f} | {target}{miss} |")
    memory = json_memory()
    print(
        f"\nA JSON body of {memory['body'] / 1e6:.0f} MB adds {memory['growth'] / 1e6:.0f} MB"
        f" to the peak, {memory['ratio']:.2f} times its size. The target is at most"
        f" {memory['target']}{': a miss' if memory['ratio'] > memory['target'] else ''}."
    )
    return results | {"Memory for a JSON body": memory}


if __name__ == "__main__":
    run_table()
