"""What a model costs its process: CPU while it is idle, and time beside other models."""

import statistics
import time
from typing import Any

from bench import catalogue, measure, rows
from bench.runtimes import Call, load_session
from bench.worker import seconds_per_call

ROWS = ("resnet18", "mobilenet_v2", "minilm-128")
MOST_IN_TURN = 1.15
CALLS = 5


def idle_milliseconds() -> float:
    """The CPU time of the whole process in the second after a run."""
    before = time.process_time()
    time.sleep(1)
    return (time.process_time() - before) * 1e3


def in_turn_ratio(calls: list[Call]) -> float:
    """The time to run the models in turn, divided by the sum of their times when run alone."""
    alone = 0.0
    for call in calls:
        call()
        alone += seconds_per_call(call, CALLS)
    return seconds_per_call(lambda: [call() for call in calls], CALLS) / alone


def run_table(threads: int, effort: measure.Effort) -> dict[str, Any]:
    import sard

    models = [(catalogue.fetch(row.model), row.sample) for row in rows.select(list(ROWS))]
    calls = [load_session(sard, model.path, model.inputs(name), threads) for model, name in models]
    ratio = statistics.median(in_turn_ratio(calls) for _ in range(3 * effort.rounds))
    idle = idle_milliseconds()
    print(
        f"\n{', '.join(ROWS)} in turn take {ratio:.2f} of the sum of their times"
        f"{'' if ratio <= MOST_IN_TURN else ' (miss)'}, and {idle:.2f} ms of CPU in an idle second."
    )
    return {"in_turn_ratio": ratio, "idle_cpu_ms": idle}
