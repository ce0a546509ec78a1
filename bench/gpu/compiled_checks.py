"""Compares torch.compile(model, backend="sard") with eager PyTorch, on PyTorch's own tensors."""

import functools
import warnings
from collections.abc import Iterator

import torch

from bench.agreement import TOLERANCE, difference
from bench.gpu import networks
from bench.gpu.report import Check
from bench.worker import median_seconds

TOLERANCES = {torch.float32: TOLERANCE, torch.float16: 2e-2}
TIMING_SECONDS = 0.3


def _inputs(name: str, sizes: networks.Sizes, batch: int, dtype: torch.dtype) -> torch.Tensor:
    if name == "bert-base":
        return torch.randint(networks.VOCABULARY, (batch, sizes.tokens))
    return torch.randn(batch, 3, sizes.image, sizes.image, dtype=dtype)


def _late(x: torch.Tensor) -> torch.Tensor:
    """A copy that is filled only after a delay, which work on another stream would not wait for."""
    late = torch.zeros_like(x)
    if x.is_cuda:
        torch.cuda._sleep(10**7)
    return late.copy_(x)


def check(name: str, sizes: networks.Sizes, device: str, dtype: torch.dtype, frozen: bool) -> str:
    torch.compiler.reset()
    torch.manual_seed(0)
    module = networks.create(name, sizes, "sdpa").eval().to(device, dtype)
    compiled = torch.compile(module, backend="sard", options={"freeze_weights": frozen})
    stream = torch.cuda.Stream() if device == "cuda" else None
    errors = []

    def compare(batch: int) -> None:
        x = _inputs(name, sizes, batch, dtype).to(device)
        compiled(x)  # Compiling would outlast the delay.
        torch.get_device_module(device).synchronize()
        with torch.cuda.stream(stream):
            ours, theirs = (f(_late(x)).float().cpu().numpy() for f in (compiled, module))
        errors.append(difference(ours, theirs))
        assert errors[-1] <= TOLERANCES[dtype], f"at batch {batch} it differs by {errors[-1]:.1e}"

    def milliseconds(call: torch.nn.Module, x: torch.Tensor) -> float:
        wait = torch.get_device_module(device).synchronize
        return 1e3 * median_seconds(lambda: (call(x), wait()), TIMING_SECONDS)

    with torch.no_grad(), warnings.catch_warnings():
        warnings.filterwarnings("error", "sard: ")  # Every node must run in Sard.
        compare(1)
        x = _inputs(name, sizes, 1, dtype).to(device)
        ours, theirs = milliseconds(compiled, x), milliseconds(module, x)
        compare(2)
        compare(3)
        *_, last = module.parameters()
        (last if frozen else last.data).add_(1)
        compare(3)
    return f"differs by {max(errors):.1e}; batch 1 takes {ours:.3f} ms, and {theirs:.3f} in eager"


def checks(sizes: networks.Sizes, device: str) -> Iterator[Check]:
    torch.backends.cudnn.allow_tf32 = False
    for name in ("resnet18", "bert-base"):
        for dtype in TOLERANCES:
            for frozen in (False, True):
                label = f"torch.compile, {name}, {dtype}" + ", frozen" * frozen
                yield label, functools.partial(check, name, sizes, device, dtype, frozen)
