"""Real models' plans for more threads than this machine may have: their balance and their bits."""

import numpy as np
import pytest

from support import assert_same_bits, make_session, run_sard
from support.balance import measure_loops, unbalanced_shares

# SmolLM2's products have only 60 or 100 panels of weights, which do not divide among 32 threads.
# tests/reliability holds a wider decoder to 5%.
CASES = [
    ("resnet50", "random", 0.05),
    ("bert-base", "tokens128", 0.05),
    ("smollm2-360m-int4", "token", 0.10),
]


def feeds_of(model, sample):
    """In the model's order. A token comes after 256 others, in a cache of 512 slots."""
    feeds = model.inputs("short" if sample == "token" else sample)
    if sample == "token":
        rng = np.random.default_rng(0)
        feeds = {
            name: rng.standard_normal((1, x.shape[1], 512, x.shape[3]), np.float32)
            if x.ndim == 4
            else np.ones((1, 257 if name == "attention_mask" else 1), x.dtype)
            for name, x in feeds.items()
        }
    return {port.name: feeds[port.name] for port in make_session(model.path).get_inputs()}


@pytest.mark.parametrize(("model", "sample", "most"), CASES, indirect=["model"])
def test_32_threads_have_even_shares_and_give_the_same_bits(model, sample, most, tmp_path):
    feeds = feeds_of(model, sample)
    measured = measure_loops(model.path, feeds, tmp_path)
    shares = unbalanced_shares(*measured, counts_only=True)
    print(f"by counts {shares.total():.1%}, by times {unbalanced_shares(*measured).total():.1%}")
    assert shares.total() < most, shares
    alone = run_sard(model.path, feeds, threads=1)
    for threads in (2, 3, 32, 64):
        assert_same_bits(run_sard(model.path, feeds, threads=threads), alone, f"{threads} threads")
