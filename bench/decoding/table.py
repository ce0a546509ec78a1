"""Times each row in alternating rounds, and prints a table for each number of threads."""

import contextlib
import fnmatch
import statistics
from collections import defaultdict
from typing import Any

from bench import agreement, catalogue, measure, report
from bench.decoding import llama_cpp_peer
from bench.decoding.cases import CASES, MOST_COST_OF_SLOTS, SLOTS
from bench.runtimes import JUDGE

LLAMA_CPP = llama_cpp_peer.NAME
ROUNDS = 3

# Relative L2, over the logits of a whole round. Both runtimes round their activations to 8 bits.
TOLERANCE = 0.05

# The names of the cases to time, by model.
Selection = dict[str, list[str]]


def row_name(model: str, case: str) -> str:
    return f"{model.removesuffix('-int4')}-{case}"


def select(patterns: list[str]) -> Selection:
    known = {
        row_name(model, case): (model, case)
        for model in catalogue.LANGUAGE_MODELS
        for case in CASES
    }
    for pattern in patterns:
        if not fnmatch.filter(known, pattern):
            raise ValueError(f"no row matches {pattern}; choose from {', '.join(known)}")
    selection: Selection = {}
    for name, (model, case) in known.items():
        if any(fnmatch.fnmatch(name, pattern) for pattern in patterns):
            selection.setdefault(model, []).append(case)
    return selection


def median_ratio(times: list[float], others: list[float]) -> float:
    return statistics.median(time / other for time, other in zip(times, others, strict=True))


def compare(
    model: str, cases: list[str], runtimes: list[str], threads: int, rounds: int
) -> list[dict[str, Any]]:
    seconds: dict[str, dict[str, list[float]]] = {case: defaultdict(list) for case in cases}
    logits = {}
    with contextlib.ExitStack() as stack:
        workers = {}
        for name in runtimes:
            place = "llama" if name == LLAMA_CPP else "dev"
            workers[name] = stack.enter_context(
                measure.Process(place, "bench.decoding.worker", name, model, threads)
            )
            if failure := workers[name].facts.get("failure"):
                raise SystemExit(f"{model}: {name}: {failure}")
        for index in range(rounds):
            for case in cases:
                for name in runtimes[:: -1 if index % 2 else 1]:
                    if name != LLAMA_CPP or CASES[case].slots == SLOTS:
                        taken, logits[case, name] = workers[name].ask(case)
                        seconds[case][name].append(taken)

    results = []
    for case, times in seconds.items():
        result = {
            "row": row_name(model, case),
            "threads": threads,
            "seconds": times,
            "tokens_per_second": {
                name: CASES[case].length / statistics.median(own) for name, own in times.items()
            },
            "ratios": {name: median_ratio(own, times["sard"]) for name, own in times.items()},
            "targets": dict(zip((JUDGE, LLAMA_CPP), CASES[case].targets, strict=True)),
            "difference": agreement.difference(logits[case, "sard"], logits[case, JUDGE]),
        }
        if twin := seconds.get(CASES[case].small_twin):
            result["cost_of_slots"] = median_ratio(times["sard"], twin["sard"])
        results.append(result)
    return results


def cells(result: dict[str, Any], peers: list[str]) -> dict[str, str]:
    speeds, ratios = result["tokens_per_second"], result["ratios"]
    row = {"Row": result["row"].ljust(29), "Sard tokens/s": f"{speeds['sard']:.0f}"}
    for name in peers:
        target = result["targets"][name]
        mark = " miss" if ratios.get(name, target) < target else ""
        row[name] = report.figure(speeds, name, ".0f")
        row[f"{name} ratio"] = report.figure(ratios, name, ".2f")
        row[f"{name} target"] = f"{target:g}{mark}" if name in ratios else "-"
    mark = " miss" if result.get("cost_of_slots", 1) > MOST_COST_OF_SLOTS else ""
    return row | {
        "Time over 512 slots'": report.figure(result, "cost_of_slots", ".2f") + mark,
        "Difference": f"{result['difference']:.1e}",
    }


def run_tables(
    selection: Selection, thread_counts: list[int], rounds: int, with_llama_cpp: bool
) -> list[dict[str, Any]]:
    catalogue.export_missing(list(selection))
    for model in selection if with_llama_cpp else ():
        llama_cpp_peer.ensure_files(model)
    peers = [JUDGE, LLAMA_CPP] if with_llama_cpp else [JUDGE]
    results: list[dict[str, Any]] = []
    for threads in thread_counts:
        print(f"\nLanguage models in int4. Threads: {threads}.\n")
        first = len(results)
        for model, cases in selection.items():
            for result in compare(model, cases, ["sard", *peers], threads, rounds):
                if len(results) == first:
                    print(report.head_of(cells(result, peers)))
                print(report.line_of(cells(result, peers)), flush=True)
                results.append(result)
    return results


def problems(results: list[dict[str, Any]]) -> list[str]:
    return [
        f"{result['row']}: Sard's logits differ from {JUDGE}'s by {result['difference']:.2g}"
        for result in results
        if result["difference"] > TOLERANCE
    ]
