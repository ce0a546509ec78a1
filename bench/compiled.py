"""torch.compile(model, backend="sard") beside eager PyTorch, through the module's own call.

`python -m bench.compiled RUNTIME NETWORK THREADS` is the worker, where RUNTIME is one of
RUNTIMES. Only the worker imports PyTorch.
"""

import contextlib
import operator
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bench import agreement, measure, report, worker

RUNTIMES = ("sard", "frozen", "eager")  # "frozen" is Sard with the option freeze_weights.


def _resnet18() -> Any:
    import torch
    import torchvision

    from bench.catalogue import pytorch

    torch.manual_seed(0)
    module = torchvision.models.resnet18()
    pytorch.calibrate(module, lambda: _images(4, 64)[0])
    return module.eval()


def _minilm() -> Any:
    import transformers

    return transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2").eval()


def _images(batch: int, size: int) -> list[Any]:
    import torch

    return [torch.randn(batch, 3, size, size, generator=torch.Generator().manual_seed(size))]


def _tokens(batch: int, size: int) -> list[Any]:
    """Each text is a token shorter than the one before, so that the mask matters."""
    import torch

    ids = torch.randint(1000, 30000, (batch, size), generator=torch.Generator().manual_seed(size))
    return [ids, (torch.arange(size) < size - torch.arange(batch)[:, None]).long()]


@dataclass(frozen=True)
class Network:
    load: Callable[[], Any]
    inputs: Callable[[int, int], list[Any]]  # for a batch and a size
    size: int
    target: float


NETWORKS = {
    "resnet18": Network(_resnet18, _images, size=224, target=1.5),
    "minilm": Network(_minilm, _tokens, size=128, target=1.2),
}


def start_worker() -> tuple[Callable[[str], float], dict[str, Any]]:
    import torch

    runtime, name, threads = sys.argv[1:]
    warnings.filterwarnings("error", "sard: ")  # Every node must run in Sard.
    torch.set_num_threads(int(threads))
    torch.set_grad_enabled(False)
    network = NETWORKS[name]
    module, inputs = network.load(), network.inputs(1, network.size)
    options = {"freeze_weights": runtime == "frozen"}
    call = module if runtime == "eager" else torch.compile(module, backend="sard", options=options)
    start = time.perf_counter()
    output = call(*inputs)[0].numpy()
    facts = {"first_call_seconds": time.perf_counter() - start, "output": output}
    return lambda seconds: worker.median_seconds(lambda: call(*inputs), float(seconds)), facts


def measure_row(name: str, threads: int, effort: measure.Effort) -> dict[str, Any]:
    with contextlib.ExitStack() as stack:
        workers = {
            runtime: stack.enter_context(measure.Process("torch", __name__, runtime, name, threads))
            for runtime in RUNTIMES
        }
        for runtime, process in workers.items():
            if "failure" in process.facts:
                raise RuntimeError(f"{name}, {runtime}: {process.facts['failure']}")
        rounds: dict[str, list[float]] = {runtime: [] for runtime in RUNTIMES}
        for index in range(effort.rounds):
            for runtime in RUNTIMES[:: -1 if index % 2 else 1]:
                rounds[runtime].append(workers[runtime].ask(effort.seconds) * 1e3)
                time.sleep(measure.PAUSE)  # OpenMP's threads spin for longer than others.
    *ours, theirs = (process.facts["output"] for process in workers.values())
    return {
        "row": name,
        "threads": threads,
        "ms": {runtime: statistics.median(times) for runtime, times in rounds.items()},
        "ratios": {
            runtime: statistics.median(map(operator.truediv, rounds["eager"], times))
            for runtime, times in rounds.items()
        },
        "target": NETWORKS[name].target,
        "difference": max(agreement.difference(output, theirs) for output in ours),
        "first_call_seconds": workers["sard"].facts["first_call_seconds"],
    }


def cells(result: dict[str, Any]) -> dict[str, str]:
    times, ratios = result["ms"], result["ratios"]
    return {
        "torch.compile": result["row"],
        "Threads": str(result["threads"]),
        "Eager ms": f"{times['eager']:.4g}",
        "Sard ms": f"{times['sard']:.4g}",
        "Ratio": f"{ratios['sard']:.2f}",
        "  Target": f"{result['target']:g}" + " miss" * (ratios["sard"] < result["target"]),
        "Frozen ms": f"{times['frozen']:.4g}",
        "Frozen ratio": f"{ratios['frozen']:.2f}",
        "Difference": f"{result['difference']:.1e}",
        "First call s": f"{result['first_call_seconds']:.1f}",
    }


def run_table(
    names: list[str], thread_counts: list[int], effort: measure.Effort
) -> list[dict[str, Any]]:
    results: list[dict[str, Any]] = []
    for threads in thread_counts:
        for name in names:
            results.append(measure_row(name, threads, effort))
            if len(results) == 1:
                print("\n" + report.head_of(cells(results[0])))
            print(report.line_of(cells(results[-1])), flush=True)
    return results


def problems(results: list[dict[str, Any]]) -> list[str]:
    return [
        f"{result['row']}: compiled, it differs from eager PyTorch by {result['difference']:.2g}"
        for result in results
        if result["difference"] > agreement.TOLERANCE
    ]


if __name__ == "__main__":
    worker.serve(start_worker)
