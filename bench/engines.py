"""How quickly a model starts: from its engine, copied or mapped, from ONNX, and in onnxruntime.

Each load has a new process and a warm page cache. The figures are medians over the rounds.
"""

import contextlib
import re
import statistics
import tempfile
from pathlib import Path
from typing import Any

from bench import catalogue, measure, report
from bench.rows import SLOW_TO_LOAD, Row
from bench.runtimes import JUDGE

LEAST_OPEN_RATIO = 5
LEAST_MAPPED_RATIO = 8
MOST_FIRST_RUN_RATIO = 1.5
SHARING_PROCESSES = 4


def start_once(runtime: str, row: Row, threads: int, path: Path | None = None) -> dict[str, Any]:
    with measure.Worker(runtime, row.model, row.sample, threads, path) as worker:
        if "failure" in worker.facts:
            raise RuntimeError(f"{runtime} on {row.name}: {worker.facts['failure']}")
        if path:
            worker.time_round(0)
            worker.facts["first_run_ratio"] = worker.facts["first_run_ms"] / worker.rounds[0]
        return worker.facts


def mapped_megabytes(process: int, path: Path, field: str) -> float:
    mapping = Path(f"/proc/{process}/smaps").read_text().partition(str(path))[2]
    return int(re.findall(rf"^{field}: +(\d+)", mapping, re.MULTILINE)[0]) * 1024e-6


def sharing(row: Row, engine: Path) -> dict[str, float]:
    """Measures shared memory by Pss, in which a page that N processes share counts 1/N."""
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(measure.Worker("sard-mapped", row.model, row.sample, 1, engine))
            for _ in range(SHARING_PROCESSES)
        ]
        processes = [worker.process.pid for worker in workers]
        return {
            "weights_mb": mapped_megabytes(processes[0], engine, "Rss"),
            "shared_weights_mb": sum(mapped_megabytes(pid, engine, "Pss") for pid in processes),
        }


def measure_onnx_alone(row: Row, threads: int, effort: measure.Effort) -> dict[str, Any]:
    catalogue.fetch(row.model)
    rounds = [
        [start_once(runtime, row, threads)["load_ms"] for runtime in ("sard", JUDGE)]
        for _ in range(effort.rounds)
    ]
    ours, theirs = map(statistics.median, zip(*rounds, strict=True))
    return {"row": row.name, "onnx_ms": ours, "judge_ms": theirs}


def measure_row(row: Row, threads: int, effort: measure.Effort) -> dict[str, Any]:
    import sard

    model = catalogue.fetch(row.model)
    with tempfile.TemporaryDirectory(dir=model.folder.parent, prefix=".engine") as folder:
        engine = Path(folder).resolve() / "model.sard"
        sard.build(model.path, engine, provider="cpu")
        rounds = [
            (
                start_once("sard", row, threads, engine),
                start_once("sard", row, threads),
                start_once("sard-mapped", row, threads, engine),
                start_once(JUDGE, row, threads),
            )
            for _ in range(effort.rounds)
        ]
        result: dict[str, Any] = {"row": row.name, **sharing(row, engine)}
    for index, name in enumerate(("engine_ms", "onnx_ms", "mapped_ms", "judge_ms")):
        result[name] = statistics.median(starts[index]["load_ms"] for starts in rounds)
    result["first_run_ratio"] = statistics.median(starts[0]["first_run_ratio"] for starts in rounds)
    result["same_bits"] = all(
        ours.tobytes() == theirs.tobytes()
        for start in (rounds[0][0], rounds[0][2])
        for ours, theirs in zip(start["outputs"], rounds[0][1]["outputs"], strict=True)
    )
    return result


def cells(result: dict[str, Any]) -> dict[str, str]:
    def marked(ratio: float, is_met: bool) -> str:
        return f"{ratio:.2f}" + ("" if is_met else " miss")

    onnx = result["judge_ms"] / result["onnx_ms"]
    shown = {
        "Starting".rjust(20): result["row"],
        f"{JUDGE} ms": f"{result['judge_ms']:.0f}",
        "ONNX ms": f"{result['onnx_ms']:.0f}",
        "ONNX ratio": marked(onnx, onnx >= 1),
    }
    if "engine_ms" not in result:
        return shown
    engine, mapped = (result["judge_ms"] / result[name] for name in ("engine_ms", "mapped_ms"))
    first = result["first_run_ratio"]
    return shown | {
        "Engine ms": f"{result['engine_ms']:.1f}",
        "Engine ratio": marked(engine, engine >= LEAST_OPEN_RATIO),
        "Mapped ms": f"{result['mapped_ms']:.1f}",
        "Mapped ratio": marked(mapped, mapped >= LEAST_MAPPED_RATIO),
        "First run / later": marked(first, first <= MOST_FIRST_RUN_RATIO),
        f"Mapped MB, 1 / {SHARING_PROCESSES} processes": (
            f"{result['weights_mb']:.0f} / {result['shared_weights_mb']:.0f}"
        ),
    }


def run_table(rows: list[Row], threads: int, effort: measure.Effort) -> list[dict[str, Any]]:
    results: list[dict[str, Any]] = []
    # Those without an engine come last, so that the first row has every column.
    for row in sorted(rows, key=SLOW_TO_LOAD.__contains__):
        measured = measure_onnx_alone if row in SLOW_TO_LOAD else measure_row
        results.append(measured(row, threads, effort))
        shown = dict.fromkeys(cells(results[0]), "-") | cells(results[-1])
        if len(results) == 1:
            print("\n" + report.head_of(shown))
        print(report.line_of(shown), flush=True)
    return results
