"""Workloads whose shapes change on every call. A row names one in place of a sample."""

import itertools
import json
import statistics
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bench.catalogue import Arrays, tokens
from bench.runtimes import Call, open_session

# There are more lengths than a context keeps plans for. They lie between MiniLM's other two rows.
LENGTHS = range(16, 129, 8)
POSITIONS = range(850, 950)


@dataclass(frozen=True)
class Scenario:
    # The catalogue's sample that shows the inputs.
    sample: str
    # Makes the call to time from the runtime's module, a session and that sample.
    start: Callable[[Any, Any, Arrays], Call]
    # Measures the share of a call that Sard spends on new shapes. It takes a loader's arguments.
    binding_share: Callable[[Any, Path, Arrays, int], float]


def start_new_lengths(module: Any, session: Any, sample: Arrays) -> Call:
    """Each call runs every length once."""
    every = [tokens.random(length) for length in LENGTHS]
    return lambda: [session.run(None, feeds)[0] for feeds in every]


def new_length_cost(module: Any, path: Path, sample: Arrays, threads: int) -> float:
    """Runs each length twice in a row, so that only the first run has to make a plan."""
    session = open_session(module, path, threads)
    ratios = []
    for feeds in [tokens.random(length) for length in LENGTHS] * 6:
        start = time.perf_counter()
        session.run(None, feeds)
        middle = time.perf_counter()
        session.run(None, feeds)
        ratios.append((middle - start) / (time.perf_counter() - middle))
    return statistics.median(ratios) - 1


def start_decoding(module: Any, session: Any, sample: Arrays) -> Call:
    """Each call is one token, whose past is the present of the call before."""
    wrap, rng = module.OrtValue.ortvalue_from_numpy, np.random.default_rng(0)
    first_past = {
        name: wrap(rng.standard_normal((1, x.shape[1], POSITIONS[0], x.shape[3]), np.float32))
        for name, x in sample.items()
        if name.startswith("past_key_values")
    }
    names = ["logits", *(name.replace("past_key_values", "present") for name in first_past)]
    positions, past = itertools.cycle(POSITIONS), {}

    def call() -> list[Any]:
        position = next(positions)
        if position == POSITIONS[0]:
            past.update(first_past)
        feeds = {
            "input_ids": wrap(np.array([[1000 + position]])),
            "attention_mask": wrap(np.ones((1, position + 1), np.int64)),
            "position_ids": wrap(np.array([[position]])),
        }
        logits, *presents = session.run_with_ort_values(names, feeds | past)
        past.update(zip(first_past, presents, strict=True))
        return [logits.numpy()]

    return call


def decoding_binding_share(module: Any, path: Path, sample: Arrays, threads: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        prefix = f"{folder}/trace"
        session = open_session(
            module, path, threads, enable_profiling=True, profile_file_prefix=prefix
        )
        call = start_decoding(module, session, sample)
        for _ in range(20):
            call()
        events = json.loads(Path(session.end_profiling()).read_text())
    binding, running = (
        float(sum(event["dur"] for event in events if event["cat"] == category))
        for category in ("Planner", "Session")
    )
    return binding / running


SCENARIOS = {
    "new-lengths": Scenario("tokens16", start_new_lengths, new_length_cost),
    "decoding": Scenario("short", start_decoding, decoding_binding_share),
}
