"""Times Sard and one peer on a network in alternating rounds, and judges the goals."""

import statistics
from typing import NamedTuple

import numpy as np

from bench.agreement import difference
from bench.gpu.contenders import PEERS, Calls, Loader, sard_loader
from bench.gpu.networks import Network
from bench.gpu.report import print_result
from bench.worker import median_seconds
from support import run_sard

ROUNDS, ROUND_SECONDS = 3, 0.1
LEVEL = 0.95
# The relative L2 error allowed from the CPU's float32 answer. Rounding alone stays below it.
SAME_ANSWER = {"float32": 1e-3, "float16": 1e-1}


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


def _judge(row: str, network: Network, batch: int, peer: str, ours: Times, theirs: Times) -> None:
    if (network.name, batch, peer) == ("resnet18", 1, "eager"):
        goal, ratio, least = "with copies, faster than", theirs.with_copies / ours.with_copies, 1.0
    elif (network.name, network.precision, peer) == ("bert-base", "float16", "graphs"):
        goal, ratio, least = "on the device, level with", theirs.on_device / ours.on_device, LEVEL
    else:
        return
    verdict = "met" if ratio >= least else "MISS"
    print_result(verdict, f"{row}, {goal} {PEERS[peer][0]}", f"its time over Sard's is {ratio:.2f}")


def _time_row(provider: str, peer: str, network: Network, batch: int, expected: object) -> None:
    """If Sard fails, the check fails. If the peer fails, only its time is left out."""
    row = f"{network.name}, {network.precision}, batch {batch}"
    ready = {}
    for title, load in (("Sard", sard_loader(provider)), PEERS[peer]):
        try:
            ready[title] = _load_checked(load, network, batch, expected)
        except Exception as failure:
            print_result("FAIL" if title == "Sard" else "skip", f"{row}, {title}", repr(failure))
    times = _measure(list(ready.values()))
    for title, own in zip(ready, times, strict=True):
        print_result("time", f"{row}, {title}", own)
    if len(times) == 2:
        _judge(row, network, batch, peer, *times)


def time_network(provider: str, peer: str, single: Network, half: Network) -> None:
    for batch in single.sizes.batches:
        (expected,) = run_sard(single.path, single.inputs(batch))
        for network in (single, half):
            _time_row(provider, peer, network, batch, expected)
