"""Checks that hold for every model that was converted to a lower precision."""

import numpy as np

from support.gpu import PROVIDER, TRANSFERS
from support.runtimes import run_sard, steps_run

PRECISIONS = ("fp16", "bf16", "fp8", "int8", "int4")
PRODUCTS = ("Conv", "MatMul", "Gemm", "Attention")


def least_cosine(a, b):
    """Over the first axis."""
    a, b = (np.asarray(x, np.float64).reshape(len(x), -1) for x in (a, b))
    return np.min(np.sum(a * b, 1) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1))


def check_on_device(path, feeds, cosine, level="all"):
    """Every product runs on the device, and the first output agrees with the CPU's at that
    optimisation level. Returns the operators that ran on the host."""
    steps = [s for s in steps_run(path, feeds, provider=PROVIDER) if s["kernel"] not in TRANSFERS]
    products = [step for step in steps if any(name in step["op_name"] for name in PRODUCTS)]
    assert {step["provider"] for step in products} == {PROVIDER}
    on_device = run_sard(path, feeds, provider=PROVIDER)[0]
    assert least_cosine(on_device, run_sard(path, feeds, level)[0]) >= cosine
    return [step["op_name"] for step in steps if step["provider"] != PROVIDER]
