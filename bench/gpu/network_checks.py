"""Compares whole networks on each tactic with the CPU provider."""

import functools
from collections.abc import Iterator

import numpy as np

from bench.agreement import TOLERANCE, difference
from bench.gpu.contenders import shape_hint
from bench.gpu.networks import Forms, Network
from bench.gpu.parts import LIBRARIES, VISION
from bench.gpu.report import Check
from support import kernels_run, make_session
from support.gpu import kernels_by_place
from support.tactics import no_warnings

BATCH = 2


def _applies(tactic: str, network: Network) -> bool:
    if tactic == "mma":
        return network.precision != "float32"
    if tactic in LIBRARIES and network.precision == "int8":
        return False
    return tactic != "cudnn" or network.name in VISION


def checks(provider: str, tactics: list[str], forms: Forms) -> Iterator[Check]:
    """A lower precision is compared with float32, and may have twice its error on the CPU."""
    single = forms.single
    hint = shape_hint(single.inputs(BATCH))

    def answer(network: Network, runs: int, **options: str) -> list[object]:
        session = make_session(network.path, **hint, **options)
        answers = [session.run(None, network.inputs(BATCH)) for _ in range(runs)]
        return [answers[-1][0].astype(np.float32)]

    expected = answer(single, 1, provider="cpu")

    @functools.cache
    def tolerance_of(network: Network) -> float:
        if network is single:
            return TOLERANCE
        return max(1e-2, 2 * difference(answer(network, 1, provider="cpu"), expected))

    def check(network: Network, tactic: str) -> str:
        options = {"provider": provider, "tactics": tactic}
        with no_warnings():
            error = difference(answer(network, 3, **options), expected)  # the third replays a graph
            kernels = kernels_run(network.path, network.inputs(BATCH), **hint, **options)
        layers = sum(
            ("gemm" in name or "conv" in name) if tactic == "tiled" else tactic in name
            for name in kernels
        )
        assert layers > 0, f"{tactic} never ran"
        tolerance = tolerance_of(network)
        assert error <= tolerance, f"it differs by {error:.1e}, which is over {tolerance:.1e}"
        return f"differs by {error:.1e}, with {layers} layers on {tactic}"

    def check_places(network: Network) -> str:
        launched, on_host = kernels_by_place(network.path, network.inputs(BATCH), provider=provider)
        assert not on_host, f"these ran on the host: {on_host}"
        return f"{len(launched)} launches"

    for network in forms:
        label = f"{network.name}, {network.precision}"
        yield f"{label}, all on the device", functools.partial(check_places, network)
        for tactic in tactics:
            if _applies(tactic, network):
                yield f"{label}, {tactic}", functools.partial(check, network, tactic)
