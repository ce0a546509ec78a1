"""Where Sard's time goes on a row of the benchmark, by kernel and by step.

Example: python -m bench.steps minilm-128 detr:one
"""

import argparse
import json
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import onnxruntime

import sard
from bench import agreement, catalogue, rows


def trace(row: rows.Row, threads: int) -> tuple[list[dict[str, Any]], int]:
    """The steps of about a second of runs, and the number of runs."""
    model = catalogue.fetch(row.model)
    inputs = model.inputs(row.sample)
    expected = onnxruntime.InferenceSession(model.path).run(None, inputs)
    with tempfile.TemporaryDirectory() as folder:
        options = sard.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_profiling = True
        options.profile_file_prefix = f"{folder}/trace"
        session = sard.InferenceSession(model.path, options, ["CPUExecutionProvider"])
        runs, end = 0, time.perf_counter() + 1
        while runs < 3 or (runs < 200 and time.perf_counter() < end):
            actual = session.run(None, inputs)
            runs += 1
        events = json.loads(Path(session.end_profiling()).read_text())
    print(f"{row.name} differs from onnxruntime by {agreement.difference(actual, expected):.1e}")
    return [event for event in events if event["cat"] == "Node"], runs


def print_table(title: str, totals: dict[str, list[float]], limit: int) -> None:
    whole = sum(microseconds for microseconds, _, _ in totals.values())
    print(f"\n{'ms':>9} {'share':>6} {'GFLOP/s':>8} {'calls':>6}  {title}; {whole / 1e3:.4g} ms")
    ranked = sorted(totals.items(), key=lambda item: -item[1][0])
    for name, (microseconds, flops, calls) in ranked[:limit]:
        speed = f"{flops / microseconds / 1e3:.1f}" if flops and microseconds else ""
        print(
            f"{microseconds / 1e3:9.3f} {microseconds / whole:6.1%} {speed:>8} {calls:6g}  {name}"
        )


def main() -> None:
    parser = argparse.ArgumentParser("bench.steps", description=__doc__)
    parser.add_argument("rows", nargs="+", help="a row's name, or MODEL:SAMPLE")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--top", type=int, default=15)
    arguments = parser.parse_args()
    for row in rows.select(arguments.rows):
        events, runs = trace(row, arguments.threads)
        steps = defaultdict(list)
        for event in events:
            facts = event["args"]
            steps[f"{facts['kernel']} ({facts['op_name']})", event["name"]].append(event)
        by_step: dict[str, list[float]] = {}
        by_kernel: dict[str, list[float]] = defaultdict(lambda: [0, 0, 0])
        for (kernel, name), calls in steps.items():
            microseconds = statistics.median(call["dur"] / call["args"]["lanes"] for call in calls)
            one = [microseconds, calls[0]["args"]["flops"], 1]
            total = by_step[f"{kernel} {name}"] = [part * len(calls) / runs for part in one]
            by_kernel[kernel] = [a + b for a, b in zip(by_kernel[kernel], total, strict=True)]
        print_table("by kernel", by_kernel, arguments.top)
        print_table("by step", by_step, arguments.top)


if __name__ == "__main__":
    main()
