"""Times Sard and one peer on a network in alternating rounds, and judges the goals."""

import statistics
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bench.agreement import difference
from bench.gpu.contenders import PEERS, READ_ONNX, Calls, Loader, sard_loader, symmetric_int8
from bench.gpu.networks import Forms, Network
from bench.gpu.parts import LIBRARIES
from bench.gpu.report import print_result
from bench.worker import median_seconds
from support import run_sard

ROUNDS, ROUND_SECONDS = 3, 0.1
# The relative L2 error allowed from the CPU's float32 answer. Rounding alone stays below it.
SAME_ANSWER = {"float32": 1e-3, "float16": 1e-1, "fp16": 1e-1, "int8": 5e-1}

# How to load a network, and how to get that network, which may fail too.
Contender = tuple[Loader, Callable[[], Network]]


class Row(NamedTuple):
    name: str
    precision: str
    batch: int

    def __str__(self) -> str:
        return f"{self.name}, {self.precision}, batch {self.batch}"


class Times(NamedTuple):
    """In milliseconds."""

    with_copies: float
    on_device: float

    def __str__(self) -> str:
        return f"{self.with_copies:.3f} ms with copies, {self.on_device:.3f} ms on the device"


def _load_checked(load: Loader, network: Network, batch: int, expected: object) -> Calls:
    calls = load(network, network.inputs(batch))
    error = difference(calls.with_copies()[0].astype(np.float32), expected)
    if not error <= SAME_ANSWER[network.precision]:
        raise ValueError(f"its answer differs from the CPU's by {error:.1e}")
    return calls


def _measure(contenders: list[Calls]) -> list[Times]:
    rounds = [
        [
            [median_seconds(call, ROUND_SECONDS) for call in (calls.with_copies, calls.on_device)]
            for calls in contenders
        ]
        for _ in range(ROUNDS)
    ]
    return [
        Times(*(1e3 * statistics.median(column) for column in zip(*own, strict=True)))
        for own in zip(*rounds, strict=True)
    ]


def _judge(row: Row, peer: str, ours: Times, theirs: Times) -> None:
    if (row.name, row.batch, peer) == ("resnet18", 1, "eager") and row.precision != "int8":
        how, ratio, least = "with copies", theirs.with_copies / ours.with_copies, 2.0
    elif row.name != "resnet18" and (row.precision, peer) == ("float16", "graphs"):
        how, ratio, least = "on the device", theirs.on_device / ours.on_device, 1.2
    else:
        return
    goal = f"{row}, {how}, {least:g} times as fast as {PEERS[peer][0]}"
    print_result("met" if ratio >= least else "MISS", goal, f"its time over Sard's is {ratio:.2f}")


def _contenders(provider: str, peer: str, forms: Forms, precision: str) -> dict[str, Contender]:
    """Sard comes first and the peer last. PyTorch has no int8 on CUDA, so it stays in float16."""
    ours = {"float32": forms.single, "float16": forms.mixed, "int8": forms.integer}[precision]
    chosen = {"Sard": (sard_loader(provider), lambda: ours)}
    if provider == "cuda":
        without = ",".join(f"-{library}" for library in LIBRARIES)
        chosen["Sard without libraries"] = (sard_loader(provider, without), lambda: ours)
    if precision == "float16":
        chosen["Sard on a float16 export"] = (sard_loader(provider), lambda: forms.half)
    title, load = PEERS[peer]
    if precision != "int8":
        chosen[title] = (load, lambda: forms.single if precision == "float32" else forms.half)
    elif peer in READ_ONNX:
        chosen[title] = (load, lambda: symmetric_int8(forms.single))
    else:
        chosen[f"{title}, in float16"] = (load, lambda: forms.half)
    return chosen


def _time_row(row: Row, peer: str, contenders: dict[str, Contender], expected: object) -> None:
    """If Sard fails, the check fails. If the peer fails, only its time is left out."""
    ready = {}
    for title, (load, form) in contenders.items():
        try:
            ready[title] = _load_checked(load, form(), row.batch, expected)
        except Exception as failure:
            verdict = "FAIL" if title.startswith("Sard") else "skip"
            print_result(verdict, f"{row}, {title}", repr(failure))
    times = _measure(list(ready.values()))
    for title, own in zip(ready, times, strict=True):
        print_result("time", f"{row}, {title}", own)
    if len(ready) == len(contenders):
        _judge(row, peer, times[0], times[-1])


def time_network(provider: str, peer: str, forms: Forms) -> None:
    single = forms.single
    for batch in single.sizes.batches:
        (expected,) = run_sard(single.path, single.inputs(batch))
        for precision in ("float32", "float16", "int8"):
            row = Row(single.name, precision, batch)
            _time_row(row, peer, _contenders(provider, peer, forms, precision), expected)
