"""Products for CUDA's tactics. `make gpu-check` runs them too, so this module needs no pytest."""

import contextlib
import logging
from unittest import mock

import numpy as np

from .compare import assert_close
from .models import parse_model
from .runtimes import kernels_run, make_session, run_sard

CONV = "y = Conv<{}>(x, w, b)"
PADDED = "pads = [1, 1, 1, 1]"

# The graph, and the shape of each value. `x` and `r` are fed, and the others are constants.
CASES = {
    "bias": ("h = MatMul(x, w) y = Add(h, b)", {"x": (2, 9, 64), "w": (64, 72), "b": (72,)}),
    "ragged": ("y = MatMul(x, w)", {"x": (67, 37), "w": (37, 69)}),
    "one row": ("y = Gemm<transB = 1>(x, w, b)", {"x": (1, 40), "w": (10, 40), "b": (10,)}),
    "one column": ("y = MatMul(x, w)", {"x": (5, 24), "w": (24,)}),
    "scaled": (
        "y = Gemm<transB = 1, alpha = 0.5, beta = 2.0>(x, w, b)",
        {"x": (7, 48), "w": (33, 48), "b": (7, 1)},
    ),
    "residual and activation": (
        "h = Gemm(x, w, b) s = Add(h, r) y = Gelu(s)",
        {"x": (18, 32), "w": (32, 40), "b": (40,), "r": (18, 40)},
    ),
    "fused Relu": ("h = Gemm(x, w, b) y = Relu(h)", {"x": (9, 32), "w": (32, 16), "b": (16,)}),
    "fused convolution": (
        f"h = Conv<{PADDED}>(x, w, b) v = Transpose<perm = [0, 3, 1, 2]>(r) s = Add(h, v) "
        "y = Relu(s)",
        {"x": (1, 8, 4, 4), "w": (8, 8, 3, 3), "b": (8,), "r": (1, 4, 4, 8)},
    ),
    "batched": ("y = MatMul(x, r)", {"x": (2, 3, 10, 16), "r": (2, 3, 16, 12)}),
    "split depth": ("h = MatMul(x, w) y = Relu(h)", {"x": (3, 520), "w": (520, 20)}),
    "large squares": ("y = MatMul(x, w)", {"x": (250, 40), "w": (40, 248)}),
    "large squares, transposed": ("y = Gemm<transB = 1>(x, w)", {"x": (256, 8), "w": (250, 8)}),
    "transposed rows": ("y = Gemm<transA = 1>(x, w)", {"x": (12, 9), "w": (12, 16)}),
    "pointwise": (CONV.format("group = 1"), {"x": (2, 16, 5, 5), "w": (24, 16, 1, 1), "b": (24,)}),
    "padded": (
        f"h = Conv<{PADDED}>(x, w, b) s = Add(h, r) y = Relu(s)",
        {"x": (2, 16, 7, 6), "w": (12, 16, 3, 3), "b": (12,), "r": (2, 12, 7, 6)},
    ),
    "three channels": (
        CONV.format("strides = [2, 2], pads = [3, 3, 3, 3]"),
        {"x": (1, 3, 18, 17), "w": (10, 3, 7, 7), "b": (10,)},
    ),
    "uneven and dilated": (
        CONV.format("strides = [2, 1], dilations = [1, 2], pads = [0, 2, 2, 0]"),
        {"x": (1, 8, 10, 9), "w": (5, 8, 3, 2), "b": (5,)},
    ),
    "groups": (CONV.format("group = 3"), {"x": (1, 24, 5, 5), "w": (18, 8, 3, 3), "b": (18,)}),
    "one axis": (CONV.format("strides = [2]"), {"x": (2, 8, 21), "w": (6, 8, 4), "b": (6,)}),
    "three axes": (
        CONV.format("strides = [2, 1, 1], pads = [1, 1, 0, 1, 0, 1]"),
        {"x": (2, 8, 5, 4, 3), "w": (6, 8, 3, 2, 2), "b": (6,)},
    ),
    "transposed": (
        "h = ConvTranspose<group = 2, strides = [2, 2]>(x, w, b) y = Relu(h)",
        {"x": (2, 16, 4, 5), "w": (16, 6, 3, 3), "b": (12,)},
    ),
    "split window": (CONV.format(PADDED), {"x": (1, 64, 4, 4), "w": (8, 64, 3, 3), "b": (8,)}),
    "large squares of a convolution": (
        CONV.format("group = 1"),
        {"x": (1, 8, 17, 17), "w": (250, 8, 2, 2), "b": (250,)},
    ),
}


def tactics_for(case, dtype):
    is_convolution = "Conv" in CASES[case][0] and case not in ("pointwise", "transposed")
    libraries = [] if case == "three axes" else ["cudnn" if is_convolution else "cublaslt"]
    return libraries + ["mma"] * (dtype == "float16")


@contextlib.contextmanager
def no_warnings():
    """A dropped tactic leaves its work to the tiled kernel, which would pass in its name."""
    handler = mock.Mock(level=logging.WARNING)
    logger = logging.getLogger("sard")
    with mock.patch.object(logger, "handlers", [*logger.handlers, handler]):
        yield
    assert not handler.handle.called, handler.handle.call_args.args[0].getMessage()


def check_case(case, dtype, provider, tactic, **options):
    """Runs it three times, so that the last is a graph launch. Returns the kernels that it runs."""
    text, shapes = case
    random = np.random.default_rng(0)
    values = {name: (random.standard_normal(s) / 3).astype(dtype) for name, s in shapes.items()}
    feeds = {name: values.pop(name) for name in ("x", "r") if name in values}
    element = {"float32": "float", "float16": "float16"}[dtype]
    inputs = ", ".join(f"{element}{list(array.shape)} {name}" for name, array in feeds.items())
    model = parse_model(f"m ({inputs}) => ({element}[] y) {{ {text} }}", values)
    expected = run_sard(model, feeds, "none")
    tolerance = 4e-3 if dtype == "float16" else 1e-5
    with no_warnings():
        session = make_session(model, provider=provider, tactics=tactic, **options)
        for _ in range(3):
            assert_close(session.run(None, feeds), expected, tolerance, tolerance)
        return kernels_run(model, feeds, provider=provider, tactics=tactic, **options)
