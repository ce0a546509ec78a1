"""One runtime with one model, in a process of its own.

Arguments: RUNTIME MODEL SAMPLE THREADS [FILE]. It writes pickles to standard output. The first
has the results of loading and of the first run. After that, each line of input gives a duration,
and the worker times calls for that long and writes their median in seconds.
"""

import importlib
import os
import pickle
import re
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from bench import catalogue
from bench.runtimes import RUNTIMES, Call, load_session, open_session
from bench.scenarios import SCENARIOS
from scripts import environment

# Shorter calls are timed in groups, or reading the clock would be a large part of them.
SHORTEST_TIMING = 2e-4
FEWEST_TIMINGS = 3
# A call of so many seconds is not repeated, since cold caches and sleeping threads hardly slow it.
LONG_CALL = 0.5


def megabytes(field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024e-6


def seconds_per_call(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def median_seconds(call: Callable[[], object], duration: float) -> float:
    """The first calls are not counted: they refill the caches and wake the threads."""
    if (first := seconds_per_call(call, 1)) > LONG_CALL:
        return first
    count = 1
    while seconds_per_call(call, count) * count < SHORTEST_TIMING:
        count *= 2
    timings: list[float] = []
    end = time.perf_counter() + duration
    while time.perf_counter() < end or len(timings) < FEWEST_TIMINGS:
        timings.append(seconds_per_call(call, count))
    return statistics.median(timings)


def warm_page_cache(model: Path) -> None:
    for path in model.parent.glob(f"{model.stem}.*"):
        with path.open("rb") as file:
            while file.read(1 << 16):
                pass


def converted_path(name: str, model: catalogue.Model, sample: str) -> Path:
    """The model in the runtime's own format, converted once. The converter has a process of its
    own, so that its memory does not count."""
    convert = RUNTIMES[name].convert
    if not convert:
        return model.path
    folder = model.folder / f"{name}-{sample}"
    result, done = folder / "converted.model", folder / "done"
    with environment.locked(folder):
        if not done.exists():
            folder.mkdir(exist_ok=True)
            with ProcessPoolExecutor(1) as process:
                process.submit(convert, model.path, model.inputs(sample), result).result()
            done.touch()
    return result


def load_and_run(
    name: str, model_name: str, sample: str, threads: str, file: str = ""
) -> tuple[Call, Any]:
    runtime, scenario = RUNTIMES[name], SCENARIOS.get(sample)
    if scenario:
        sample = scenario.sample
        if runtime.load is not load_session:
            raise ValueError("it is only timed with fixed shapes")
    model = catalogue.fetch(model_name)
    path = Path(file) if file else converted_path(name, model, sample)
    warm_page_cache(path)
    module = importlib.import_module(runtime.module)
    inputs = model.inputs(sample)

    before = megabytes("VmRSS")
    start = time.perf_counter()
    if scenario:
        call = scenario.start(module, open_session(module, path, int(threads)), inputs)
    else:
        call = runtime.load(module, path, inputs, int(threads))
    loaded = time.perf_counter()
    outputs = call()
    ran = time.perf_counter()
    if scenario or ran - loaded < LONG_CALL:
        del outputs
        outputs = call()
    facts = {
        "version": module.__version__,
        "load_ms": (loaded - start) * 1e3,
        "first_run_ms": (ran - loaded) * 1e3,
        "peak_mb": megabytes("VmHWM") - before,
        "outputs": outputs,
    }
    if scenario and name == "sard":
        facts["binding_share"] = scenario.binding_share(module, path, inputs, int(threads))
    return call, facts


def serve(start: Callable[[], tuple[Callable[[str], Any], dict[str, Any]]]) -> None:
    """Writes the facts that `start` gives, and then its function's answer to each line of input."""
    # Whatever a runtime prints must not land among the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)

    def answer(value: Any) -> None:
        pickle.dump(value, answers)
        answers.flush()

    try:
        respond, facts = start()
    except Exception as failure:
        answer({"failure": f"{type(failure).__name__}: {failure}"})
        return
    answer(facts)
    for line in sys.stdin:
        answer(respond(line.strip()))


def start_timing() -> tuple[Callable[[str], float], dict[str, Any]]:
    call, facts = load_and_run(*sys.argv[1:])
    return lambda duration: median_seconds(call, float(duration)), facts


if __name__ == "__main__":
    serve(start_timing)
