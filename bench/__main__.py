"""Times Sard beside other runtimes, and checks its outputs in the same run.

A ratio is a peer's time over Sard's. Load time and peak memory read Sard / onnxruntime. The exit
status is 1 when Sard fails or gives other answers; a missed target is only marked.

Example: make bench ARGS="resnet18 minilm-128 --threads 1 --quick"
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from bench import (
    catalogue,
    chart,
    compiled,
    engines,
    machine,
    measure,
    neighbours,
    report,
    rows,
    scaling,
    serving,
)
from bench.decoding import chat
from bench.decoding import table as decoding
from bench.runtimes import EXACT_JUDGE, JUDGE, RUNTIMES
from bench.sweep import table as sweep


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "bench", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    peers = [name for name in RUNTIMES if name not in {"sard", "sard-mapped", JUDGE, EXACT_JUDGE}]
    peers.append(decoding.LLAMA_CPP)
    parser.add_argument(
        "rows",
        nargs="*",
        default=["main"],
        help=f"{', '.join(rows.GROUPS)}, a row's name, or MODEL:SAMPLE",
    )
    parser.add_argument("--threads", nargs="+", type=int, help="default: 1 and 2")
    parser.add_argument(
        "--peers", nargs="*", choices=peers, help=f"beside {JUDGE}; default: all, or none if quick"
    )
    parser.add_argument("--rounds", type=int, help="in place of the usual number")
    parser.add_argument(
        "--batch", type=int, metavar="SIZE", help="repeat each row's sample to make such a batch"
    )
    parser.add_argument("--serving", action="store_true", help="only the table for sard serve")
    parser.add_argument("--starting", action="store_true", help="only the table of starting times")
    parser.add_argument(
        "--scaling", action="store_true", help="only the speed-up from one thread to all the CPUs"
    )
    parser.add_argument(
        "--decoding",
        nargs="*",
        metavar="PATTERN",
        help="only the table of language models, or its rows that match, such as '*135m*token'",
    )
    parser.add_argument(
        "--chat", action="store_true", help="only onnxruntime-genai's chat, on both C libraries"
    )
    parser.add_argument(
        "--compiled",
        nargs="*",
        choices=compiled.NETWORKS,
        help="only the table of torch.compile beside eager PyTorch, or these of its rows",
    )
    parser.add_argument(
        "--sweep",
        nargs="*",
        metavar="PATTERN",
        help="only the table of single operators, or its cases that match, such as 'Reduce*'",
    )
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="time the sweep at one thread by that thread's CPU clock, for a busy machine",
    )
    parser.add_argument("--quick", action="store_true", help="fewer and shorter rounds")
    parser.add_argument("--json", type=Path, default=Path("build/bench.json"), metavar="FILE")
    arguments = parser.parse_args()
    arguments.is_whole = arguments.rows == ["main"] and not (
        arguments.quick or arguments.starting or arguments.batch
    )
    arguments.threads = arguments.threads or (
        scaling.thread_counts() if arguments.scaling else [1, 2]
    )
    if arguments.rows == ["main"] and (arguments.scaling or arguments.starting):
        arguments.rows = scaling.ROWS if arguments.scaling else ["starting"]
    if arguments.peers is None:
        arguments.peers = [] if arguments.quick else peers
    if any(
        n is not None and n < 1 for n in (*arguments.threads, arguments.rounds, arguments.batch)
    ):
        parser.error("--threads, --rounds and --batch take positive numbers")
    try:
        arguments.rows = rows.select(arguments.rows)
        arguments.decoding_rows = decoding.select(arguments.decoding or ["*"])
        arguments.sweep_cases = sweep.select(arguments.sweep or ["*"])
    except ValueError as failure:
        parser.error(str(failure))
    if arguments.batch:
        arguments.rows = rows.at_batch(arguments.rows, arguments.batch)
        if not arguments.rows:
            parser.error("none of these rows can take a batch of another size")
    return arguments


def effort_of(arguments: argparse.Namespace) -> measure.Effort:
    effort = measure.QUICK if arguments.quick else measure.FULL
    return measure.Effort(arguments.rounds or effort.rounds, effort.seconds)


def run_table(arguments: argparse.Namespace, threads: int) -> dict[str, Any]:
    ceilings = machine.ceilings(threads)
    print(
        f"\nThreads: {threads}. Ceilings: {ceilings['gflops']} GFLOP/s with "
        f"{ceilings['vector_bits']}-bit vectors, {ceilings['memory_gb_per_s']} GB/s from memory.\n"
    )
    effort = effort_of(arguments)
    names = ["sard", JUDGE, *(peer for peer in arguments.peers if peer in RUNTIMES)]
    results: list[dict[str, Any]] = []
    for row in [] if arguments.starting else arguments.rows:
        runtimes = measure.compare(row.model, row.sample, names, threads, effort)
        result = {"row": row.name, "target": row.target_for(threads), "runtimes": runtimes}
        result |= {"tolerance": row.tolerance, "float32": runtimes.pop(measure.FLOAT32, {})}
        if row.gflop and "ms" in runtimes["sard"]:
            gflops = row.gflop / runtimes["sard"]["ms"] * 1e3
            result |= {"gflop": row.gflop, "share_of_ceiling": gflops / ceilings["gflops"]}
        if row.gigabytes and "ms" in runtimes["sard"]:
            rate = row.gigabytes / runtimes["sard"]["ms"] * 1e3
            result["share_of_ceiling"] = rate / ceilings["memory_gb_per_s"]
        if not results:
            print(report.head_of(report.cells(result)))
        print(report.line_of(report.cells(result)), flush=True)
        results.append(result)
    for note in report.notes(results):
        print(f"\n{note}")
    usual = [
        row for row in arguments.rows if row in rows.GROUPS["starting"] and not arguments.quick
    ]
    usual += rows.SLOW_TO_LOAD if arguments.is_whole else []
    starts = engines.run_table(arguments.rows if arguments.starting else usual, threads, effort)
    table = {"threads": threads, "ceilings": ceilings, "results": results, "starts": starts}
    if {row.name for row in arguments.rows} >= set(neighbours.ROWS) and not arguments.starting:
        table |= neighbours.run_table(threads, effort)
    return table


def run_decoding(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    rounds = arguments.rounds or (1 if arguments.quick else decoding.ROUNDS)
    with_llama_cpp = decoding.LLAMA_CPP in arguments.peers
    return decoding.run_tables(arguments.decoding_rows, arguments.threads, rounds, with_llama_cpp)


def run_chat(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    rounds = arguments.rounds or (1 if arguments.quick else decoding.ROUNDS)
    return [chat.run_row(threads, rounds) for threads in arguments.threads]


def run_compiled(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    names = arguments.compiled or list(compiled.NETWORKS)
    return compiled.run_table(names, arguments.threads, effort_of(arguments))


def write_results(document: dict[str, Any], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(document, indent=1))
    print(f"\nWrote {path}")


def main() -> None:
    arguments = parse_arguments()
    if arguments.decoding is not None:
        print(machine.processor())
        results = run_decoding(arguments)
        write_results({"processor": machine.processor(), "decoding": results}, arguments.json)
        sys.exit("\n".join(decoding.problems(results)) or None)
    if arguments.sweep is not None:
        print(machine.processor())
        threads = [1] if arguments.cpu_time else arguments.threads
        rounds = arguments.rounds or (1 if arguments.quick else sweep.ROUNDS)
        results = sweep.run_table(arguments.sweep_cases, threads, rounds, arguments.cpu_time)
        write_results({"processor": machine.processor(), "sweep": results}, arguments.json)
        sys.exit("\n".join(sweep.problems(results)) or None)
    if arguments.compiled is not None:
        print(machine.processor())
        results = run_compiled(arguments)
        write_results({"processor": machine.processor(), "compiled": results}, arguments.json)
        sys.exit("\n".join(compiled.problems(results)) or None)
    if arguments.chat:
        print(machine.processor())
        write_results(
            {"processor": machine.processor(), "chat": run_chat(arguments)}, arguments.json
        )
        return
    if arguments.serving:
        serving.run_table()
        return
    catalogue.export_missing([row.model for row in arguments.rows])
    print(machine.processor())
    if arguments.scaling:
        results = scaling.run_table(arguments.rows, arguments.threads, effort_of(arguments))
        write_results({"processor": machine.processor(), "scaling": results}, arguments.json)
        sys.exit("\n".join(fault for row in results for fault in report.problems(row)) or None)
    tables = [run_table(arguments, threads) for threads in arguments.threads]

    document: dict[str, Any] = {
        "processor": machine.processor(),
        "quick": arguments.quick,
        "tables": tables,
    }
    if arguments.is_whole:
        document["serving"] = serving.run_table()
        document["decoding"] = run_decoding(arguments)
        document["chat"] = run_chat(arguments)
        document["compiled"] = run_compiled(arguments)
    write_results(document, arguments.json)
    if not arguments.starting:
        chart.draw(document, arguments.json.with_suffix(".svg"))
    results = [result for table in tables for result in table["results"]]
    problems = [problem for result in results for problem in report.problems(result)]
    starts = [start for table in tables for start in table["starts"]]
    problems += [
        f"{s['row']}: the engine gives other bits" for s in starts if s.get("same_bits") is False
    ]
    problems += decoding.problems(document.get("decoding", []))
    problems += compiled.problems(document.get("compiled", []))
    if problems:
        sys.exit("\n".join(problems))


if __name__ == "__main__":
    main()
