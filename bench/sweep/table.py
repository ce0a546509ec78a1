"""Runs the cases in this process, on both runtimes in alternating rounds, and prints a table."""

import fnmatch
import math
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from bench import agreement, report
from bench.runtimes import JUDGE, Call
from bench.sweep import arithmetic, layers, tabular, tensors
from bench.sweep.case import Case

CASES = [*arithmetic.CASES, *tensors.CASES, *layers.CASES, *tabular.CASES]
ROUNDS = 3
ROUND_SECONDS = 0.01
# Sard's threads spin for less than this after a call, and onnxruntime's are told to stop at once.
PAUSE = 0.001
# The least ratio that is not marked as a miss.
TARGET = 1 / 1.5


def select(patterns: list[str]) -> list[Case]:
    """A pattern is a glob for a case's name or its operator."""

    def matches(case: Case, pattern: str) -> bool:
        return any(fnmatch.fnmatchcase(name, pattern) for name in (case.name, case.operator))

    for pattern in patterns:
        if not any(matches(case, pattern) for case in CASES):
            raise ValueError(f"no case of the sweep matches '{pattern}'")
    return [case for case in CASES if any(matches(case, pattern) for pattern in patterns)]


def load(module: Any, model: bytes, feeds: dict[str, Any], threads: int) -> Call:
    options = module.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    if module.__name__ == JUDGE:
        options.add_session_config_entry("session.force_spinning_stop", "1")
    session = module.InferenceSession(model, options, ["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def difference(case: Case, actual: list[Any], expected: list[Any]) -> float:
    if case.tolerance == agreement.TOLERANCE:
        return agreement.difference(actual, expected)
    if [(y.dtype, y.shape) for y in actual] != [(y.dtype, y.shape) for y in expected]:
        return math.inf
    if case.tolerance is None:
        return 0.0
    return agreement.difference(*([np.float64(y) for y in ys] for ys in (actual, expected)))


def time_round(call: Call, clock: Callable[[], float]) -> float:
    """The median milliseconds of a call."""
    times: list[float] = []
    while len(times) < 3 or sum(times) < ROUND_SECONDS:
        start = clock()
        call()
        times.append(clock() - start)
    time.sleep(PAUSE)
    return statistics.median(times) * 1e3


def measure(case: Case, threads: int, rounds: int, clock: Callable[[], float]) -> dict[str, Any]:
    import onnxruntime

    import sard

    result: dict[str, Any] = {"case": case.name, "threads": threads}
    model, feeds = case.build()
    calls, outputs = [], []
    for module in (sard, onnxruntime):
        try:
            calls.append(load(module, model, feeds, threads))
            outputs.append(calls[-1]())
        except Exception as failure:  # each runtime has exception classes of its own
            return result | {"failure": f"{module.__name__}: {failure}"}
    result["difference"] = difference(case, *outputs)
    if result["difference"] > (case.tolerance or 0):
        result["failure"] = f"the outputs differ from {JUDGE}'s by {result['difference']:.2g}"
    del outputs
    pairs = [[time_round(call, clock) for call in calls] for _ in range(rounds)]
    return result | {
        "sard_ms": statistics.median(ours for ours, _ in pairs),
        "judge_ms": statistics.median(theirs for _, theirs in pairs),
        "ratio": statistics.median(theirs / ours for ours, theirs in pairs),
    }


def cells(result: dict[str, Any]) -> dict[str, str]:
    return {
        "Case": result["case"].ljust(40),
        "Threads": str(result["threads"]),
        "  Sard ms": report.figure(result, "sard_ms", ".3g"),
        f"{JUDGE} ms": report.figure(result, "judge_ms", ".3g"),
        "     Ratio": report.figure(result, "ratio", ".2f")
        + (" miss" if result.get("ratio", 1) < TARGET else ""),
        "Difference": report.figure(result, "difference", ".1e"),
    }


def run_table(
    cases: list[Case], thread_counts: list[int], rounds: int, by_cpu_time: bool
) -> list[dict[str, Any]]:
    clock = time.thread_time if by_cpu_time else time.perf_counter
    results: list[dict[str, Any]] = []
    for threads in thread_counts:
        for case in cases:
            results.append(measure(case, threads, rounds, clock))
            if len(results) == 1:
                print(report.head_of(cells(results[0])))
            print(report.line_of(cells(results[-1])), flush=True)
    return results


def problems(results: list[dict[str, Any]]) -> list[str]:
    return [f"{result['case']}: {result['failure']}" for result in results if "failure" in result]
