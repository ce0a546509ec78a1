"""How Sard and onnxruntime speed up with more threads."""

import os
from typing import Any

from bench import measure, report
from bench.rows import Row
from bench.runtimes import JUDGE

ROWS = ["resnet50", "bert-base-128", "gpt2-int4"]


def thread_counts() -> list[int]:
    """The powers of two below the number of this process's CPUs, and that number."""
    cpus = len(os.sched_getaffinity(0))
    return [*(1 << power for power in range((cpus - 1).bit_length())), cpus]


def cells(result: dict[str, Any], first: dict[str, Any]) -> dict[str, str]:
    shown = {"Scaling".rjust(20): result["row"], "Threads": str(result["threads"])}
    for name, facts in result["runtimes"].items():
        before = first["runtimes"][name]
        shown[f"{name} ms"] = report.figure(facts, "ms", ".4g")
        shown[f"{name} speed-up"] = (
            f"{before['ms'] / facts['ms']:.2f}" if "ms" in before and "ms" in facts else "-"
        )
    return shown | {"Ratio": report.figure(result["runtimes"][JUDGE], "ratio", ".2f")}


def run_table(rows: list[Row], counts: list[int], effort: measure.Effort) -> list[dict[str, Any]]:
    """A speed-up is over the first of the counts."""
    results: list[dict[str, Any]] = []
    for row in rows:
        first = len(results)
        for threads in counts:
            timed = measure.compare(row.model, row.sample, ["sard", JUDGE], threads, effort)
            result = {"row": row.name, "threads": threads, "tolerance": row.tolerance}
            results.append(result | {"runtimes": {name: timed[name] for name in ("sard", JUDGE)}})
            shown = cells(results[-1], results[first])
            if len(results) == 1:
                print("\n" + report.head_of(shown))
            print(report.line_of(shown), flush=True)
    return results
