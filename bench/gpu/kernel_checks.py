"""Compares each GPU kernel and tactic with the CPU's plain kernels."""

import functools
import itertools
import logging.handlers
import os
import re
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnx

import sard
from bench.gpu.report import Check, SkippedError
from scripts.environment import ROOT
from support import kernels_run, make_session, parse_model, run_sard
from support import mixed_precision as mixed
from support.decoder import cache_cases
from support.gpu import assert_agrees
from support.quantized import integer_cases, narrow_weight_cases
from support.tactics import CASES, check_case, tactics_for

Case = tuple[str, dict[str, tuple[int, ...]]]
Feeds = dict[str, np.ndarray]
PRECISIONS = ("float32", "float16")
LIBRARIES = ("cublaslt", "cudnn")

# On a large card, only these have enough work for the large tiles.
LARGE_CASES: dict[str, Case] = {
    "gemm_128": ("y = MatMul(x, w)", {"x": (2040, 40), "w": (40, 2040)}),
    "conv_128": ("y = Conv(x, w)", {"x": (1, 8, 129, 129), "w": (250, 8, 2, 2)}),
}

# Every variant of the tactic `mma` takes these. They reach both layouts of B, in vectors and not.
MMA_VARIANTS = range(1, 9)
VARIANT_CASES: dict[str, Case] = {
    "deep product": ("y = MatMul(x, r)", {"x": (40, 264), "r": (264, 72)}),
    "deep ragged product": ("y = MatMul(x, r)", {"x": (33, 261), "r": (261, 35)}),
    "deep window": (
        "y = Conv<pads = [1, 1, 1, 1]>(x, w)",
        {"x": (1, 32, 6, 7), "w": (40, 32, 3, 3)},
    ),
    "deep ragged window": (
        "y = Conv<pads = [3, 3, 3, 3]>(x, w)",
        {"x": (1, 3, 6, 7), "w": (9, 3, 7, 7)},
    ),
}

# These reach the kernels that have no tactics.
OTHER_CASES: dict[str, Case] = {
    "depthwise": ("y = Conv<group = 12>(x, w)", {"x": (2, 12, 9, 9), "w": (12, 1, 3, 3)}),
    "pooling": ("y = MaxPool<kernel_shape = [3, 3]>(x)", {"x": (2, 40, 33, 35)}),
    "padding": (
        'p = Constant<value_ints = [1, 2, 3, 0]>() y = Pad<mode = "reflect">(x, p)',
        {"x": (7, 33)},
    ),
    "resizing": (
        's = Constant<value_floats = [1.5, 2.0]>() y = Resize<mode = "cubic">(x, "", s)',
        {"x": (7, 33)},
    ),
    "grid sampling": ("y = GridSample(x, r)", {"x": (2, 6, 9, 7), "r": (2, 3, 5, 2)}),
    "regions": (
        "i = Constant<value_ints = [1, 0]>() y = RoiAlign<sampling_ratio = 2>(x, r, i)",
        {"x": (2, 6, 9, 7), "r": (2, 4)},
    ),
    "reduction": ("y = GlobalAveragePool(x)", {"x": (2, 40, 7, 7)}),
    "softmax": ("y = Softmax(x)", {"x": (5, 300)}),
    "residual and layer norm": (
        "s = Add(x, r) y = LayerNormalization(s, w, b)",
        {"x": (5, 768), "r": (5, 768), "w": (768,), "b": (768,)},
    ),
    "normalisation": (
        "y = InstanceNormalization(x, w, b)",
        {"x": (2, 3, 96), "w": (3,), "b": (3,)},
    ),
    "LRN": ("y = LRN<size = 3, alpha = 2.0>(x)", {"x": (2, 7, 33)}),
    "ArgMax": ("i = ArgMax<axis = 1>(x) y = GatherElements<axis = 1>(x, i)", {"x": (5, 3000)}),
    "CumSum": ("i = Constant<value_int = 1>() y = CumSum(x, i)", {"x": (5, 300)}),
    "TopK": ("k = Constant<value_ints = [50]>() y, i = TopK(x, k)", {"x": (2, 3000)}),
    "scatter": (
        'i = Constant<value_ints = [4, 0, -3]>() y = ScatterElements<reduction = "add">(x, i, r)',
        {"x": (7,), "r": (3,)},
    ),
    "Trilu": ("y = Trilu(x)", {"x": (7, 33)}),
    "DeformConv": (
        "y = DeformConv(x, w, r)",
        {"x": (2, 6, 5, 4), "w": (5, 6, 2, 2), "r": (2, 8, 4, 3)},
    ),
    "STFT": ("s = Constant<value_int = 160>() y = STFT(x, s, w)", {"x": (2, 900), "w": (400,)}),
    "ReverseSequence": (
        "n = Constant<value_ints = [5, 0, 2]>() y = ReverseSequence(x, n)",
        {"x": (5, 3, 7)},
    ),
    "LinearAttention": (
        """y, s = LinearAttention<q_num_heads = 2, kv_num_heads = 1, update_rule = "gated">
            (x, k, v, "", r)""",
        {"x": (2, 5, 80), "k": (2, 5, 40), "v": (2, 5, 21), "r": (2, 5, 1)},
    ),
    "LSTM": ("y = LSTM(x, w, r)", {"x": (3, 2, 5), "w": (1, 72, 5), "r": (1, 72, 18)}),
    "elementwise": ("h = Mul(x, r) y = Tanh(h)", {"x": (7, 33), "r": (33,)}),
    "selection": ("h = Less(x, r) y = Where(h, x, r)", {"x": (7, 33), "r": (33,)}),
    "concatenation": ("y = Concat<axis = 1>(x, r)", {"x": (7, 33), "r": (7, 5)}),
    "gather": ("i = Constant<value_ints = [4, 0, -1]>() y = Gather(x, i)", {"x": (7, 33)}),
    "attention": (
        "k = Transpose<perm = [0, 1, 3, 2]>(r) s = MatMul(x, k) p = Softmax(s) y = MatMul(p, r)",
        {"x": (2, 3, 70, 32), "r": (2, 3, 70, 32)},
    ),
}


def checks(provider: str, tactics: list[str]) -> Iterator[Check]:
    """Run each check before asking for the next, since later ones depend on what has run."""
    launched: dict[str, set[str]] = {precision: set() for precision in PRECISIONS}

    def check(case: Case, precision: str, tactic: str, **options: int) -> str:
        kernels = check_case(case, precision, provider, tactic, **options)
        launched[precision].update(kernels)
        if tactic in LIBRARIES and tactic not in kernels:
            raise SkippedError("the library is missing, or declined these sizes")
        assert tactic == "tiled" or tactic in kernels, f"{tactic} never ran"
        return f"ran {', '.join(dict.fromkeys(kernels))}"

    def listed(name: str, case: Case, precision: str, others: list[str]) -> Iterator[Check]:
        for tactic in ("tiled", *(other for other in others if other in tactics)):
            yield (
                f"{name}, {precision}, {tactic}",
                functools.partial(check, case, precision, tactic),
            )

    def check_model(model: onnx.ModelProto, feeds: Feeds, precision: str, tactic: str) -> str:
        options = {"provider": provider, "tactics": tactic}
        assert_agrees(run_sard(model, feeds, **options), run_sard(model, feeds, "none"))
        kernels = kernels_run(model, feeds, **options)
        launched[precision].update(kernels)
        return f"ran {', '.join(dict.fromkeys(kernels))}"

    def whole_models(precision: str) -> Iterator[Check]:
        dtype = np.dtype(precision)
        cases = integer_cases() | narrow_weight_cases(dtype) | cache_cases(dtype)
        for name, (model, feeds) in cases.items():
            for tactic in ("tiled", *({"mma"} & set(tactics))):
                yield (
                    f"{name}, {precision}, {tactic}",
                    functools.partial(check_model, model, feeds, precision, tactic),
                )

    def check_coverage(precision: str) -> str:
        listing = (ROOT / "src/gpu/kernels/list.h").read_text().split("only CUDA")[0]
        wanted = set(re.findall(r"^GPU_KERNEL\((\w+)", listing, re.M))
        wanted |= set(tactics) - ({"tiled"} if precision == "float16" else {"tiled", "mma"})
        missed = wanted - launched[precision]
        assert not missed, f"these never ran: {', '.join(sorted(missed))}"
        return f"{len(wanted)} kernels and tactics ran"

    for precision in PRECISIONS:
        for name, case in CASES.items():
            yield from listed(name, case, precision, tactics_for(name, precision))
        for name, case in OTHER_CASES.items():
            is_fused = name == "attention" and precision == "float16"
            yield from listed(name, case, precision, ["cudnn"] * is_fused)
        yield from whole_models(precision)
        for kernel, case in LARGE_CASES.items():
            if kernel not in launched[precision]:
                yield from listed(kernel, case, precision, ["mma"] * (precision == "float16"))
        if precision == "float16" and "mma" in tactics:
            for (name, case), variant in itertools.product(VARIANT_CASES.items(), MMA_VARIANTS):
                run = functools.partial(check, case, precision, "mma", tactic_variant=variant)
                yield f"{name}, {precision}, mma's variant {variant}", run
        yield f"coverage, {precision}", functools.partial(check_coverage, precision)
    yield from mixed_precision_checks(provider, tactics)
    for library, name in zip(LIBRARIES, ("fused Relu", "fused convolution"), strict=True):
        if library in tactics and name in CASES:
            yield f"recording, {library}", functools.partial(check_recording, name, library)


def check_recording(name: str, library: str) -> str:
    """A run is one graph launch only if the library's launches can be moved to its addresses."""
    handler = logging.handlers.BufferingHandler(capacity=10_000)
    logger = logging.getLogger("sard")
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    sard.set_default_logger_severity(1)
    try:
        kernels = check_case(CASES[name], "float16", "cuda", library)
    finally:
        sard.set_default_logger_severity(2)
        logger.setLevel(level)
        logger.removeHandler(handler)
    if library not in kernels:
        raise SkippedError("the library is missing, or declined these sizes")
    for record in handler.buffer:
        assert "could not be recorded" not in record.getMessage(), record.getMessage()
    return "its launches were recorded, moved and replayed"


def mixed_precision_checks(provider: str, tactics: list[str]) -> Iterator[Check]:
    def check(function: Callable[..., tuple[object, ...]], *arguments: str, tactic: str) -> str:
        case = function(*arguments, provider, tactics=tactic)
        if tactic in LIBRARIES and tactic not in kernels_run(
            *case, provider=provider, tactics=tactic
        ):
            raise SkippedError("the library is missing, or takes none of these layers")
        return "agrees with the CPU"

    for tactic in tactics:
        for name, precision in itertools.product(mixed.CASES, mixed.NARROW_TYPES):
            yield (
                f"{name}, mixed {precision}, {tactic}",
                functools.partial(check, mixed.check_mixed, name, precision, tactic=tactic),
            )
        for name in mixed.OVERFLOWS:
            yield (
                f"overflow: {name}, {tactic}",
                functools.partial(check, mixed.check_overflow, name, tactic=tactic),
            )


def check_automatic_choice(provider: str, tactics: list[str]) -> str:
    """With an empty cache, the provider `auto` runs its self-check and must then take the GPU."""
    name = sard._providers.LONG_NAMES[provider]
    if sard.get_available_providers()[0] != name:
        raise SkippedError(f"{provider} is not the automatic choice here")
    model = parse_model("m (float[4] x) => (float[4] y) { y = Relu(x) }")
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        make_session(model, provider=provider)  # loading the kernels is not part of the time
        started = time.monotonic()
        session = make_session(model, provider="auto", tactics=",".join(tactics))
        elapsed = time.monotonic() - started
        assert session.get_providers()[0] == name, "the GPU was refused"
        assert any(Path(cache).glob("sard/gpu-check-*")), "the self-check left no verdict"
    return f"the GPU passed in {elapsed:.2f} s"
