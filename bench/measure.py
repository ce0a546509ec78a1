"""Times several runtimes on one model: each in its own process, in alternating rounds."""

import contextlib
import os
import pickle
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from bench import agreement, catalogue
from bench.runtimes import EXACT_JUDGE, JUDGE, RUNTIMES
from scripts import environment

# A runtime's threads spin for some milliseconds after its last call, and would slow the next one.
PAUSE = 0.1

# This name stands for Sard on the float32 model that a lower-precision one was converted from.
FLOAT32 = "float32"


@dataclass(frozen=True)
class Effort:
    rounds: int
    seconds: float


FULL = Effort(rounds=7, seconds=0.5)
QUICK = Effort(rounds=3, seconds=0.15)


class Process:
    """A module that calls bench.worker.serve, once it has loaded its model."""

    def __init__(self, place: str, module: str, *arguments: object) -> None:
        self.process = subprocess.Popen(
            [environment.ensure(place) / "bin/python", "-m", module, *map(str, arguments)],
            cwd=environment.ROOT,
            # numpy would start threads of its own, which spin.
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        try:
            self.facts: dict[str, Any] = self.receive()
        except EOFError:
            self.facts = {"failure": f"its process ended with status {self.process.wait()}"}
        time.sleep(PAUSE)

    def receive(self) -> Any:
        assert self.process.stdout
        return pickle.load(self.process.stdout)

    def ask(self, question: object) -> Any:
        assert self.process.stdin
        self.process.stdin.write(f"{question}\n".encode())
        self.process.stdin.flush()
        answer = self.receive()
        time.sleep(PAUSE)
        return answer

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()


class Worker(Process):
    """A bench.worker process."""

    def __init__(
        self, runtime: str, model: str, sample: str, threads: int, path: Path | None = None
    ) -> None:
        arguments = (runtime, model, sample, threads, path or "")
        super().__init__(RUNTIMES[runtime].environment, "bench.worker", *arguments)
        self.rounds: list[float] = []

    def time_round(self, seconds: float) -> None:
        self.rounds.append(self.ask(seconds) * 1e3)


def compare(
    model: str, sample: str, runtimes: list[str], threads: int, effort: Effort
) -> dict[str, dict[str, Any]]:
    """For each runtime, either "failure" or its measurements.

    "ratio" is the median, over the rounds, of a runtime's time over Sard's in the same round.
    """
    catalogue.fetch(model)
    with contextlib.ExitStack() as stack:
        workers = {
            name: stack.enter_context(Worker(name, model, sample, threads)) for name in runtimes
        }
        if model in catalogue.LOWER_PRECISION:
            source = catalogue.RECIPES[model].arguments["source"]
            workers[FLOAT32] = stack.enter_context(Worker("sard", source, sample, threads))
        ready = {name: worker for name, worker in workers.items() if "failure" not in worker.facts}
        for index in range(effort.rounds):
            for worker in list(ready.values())[:: -1 if index % 2 else 1]:
                worker.time_round(effort.seconds)

    outputs = {name: worker.facts.pop("outputs") for name, worker in ready.items()}
    expected = outputs.get(JUDGE)
    if JUDGE in ready and model in catalogue.INT8:
        with Worker(EXACT_JUDGE, model, sample, threads) as judge:
            expected = judge.facts.get("outputs")
        if expected is None:
            workers[JUDGE].facts["failure"] = f"in its exact mode, {judge.facts['failure']}"
    for name, worker in ready.items():
        worker.facts |= {"ms": statistics.median(worker.rounds), "rounds_ms": worker.rounds}
        if expected is not None:
            worker.facts["difference"] = agreement.difference(outputs[name], expected)
        if "sard" in ready:
            pairs = zip(worker.rounds, ready["sard"].rounds, strict=True)
            worker.facts["ratio"] = statistics.median(theirs / ours for theirs, ours in pairs)
    return {name: worker.facts for name, worker in workers.items()}
