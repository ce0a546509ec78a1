"""The fast paths of the benchmark's models give the plain kernels' answers, and steady bits."""

import numpy as np
import pytest

from bench import rows
from support import assert_same_bits, make_session

ROWS = [(row.model, row.sample) for row in rows.MAIN if row.gflop and "light" not in row.model]


def run(model, inputs, level="all", threads=0):
    return make_session(model.path, level, threads=threads).run(None, inputs)


@pytest.mark.parametrize(("model", "sample"), ROWS, indirect=["model"])
def test_within_rounding_of_the_plain_path(model, sample):
    inputs = model.inputs(sample)
    for fast, plain in zip(run(model, inputs), run(model, inputs, "none"), strict=True):
        assert np.linalg.norm(fast - plain) <= 1e-4 * np.linalg.norm(plain)


@pytest.mark.parametrize(("model", "sample"), ROWS, indirect=["model"])
def test_bits_depend_on_neither_threads_nor_batch(model, sample):
    inputs = model.inputs(sample)
    alone = run(model, inputs, threads=1)
    for threads in (2, 5):
        assert_same_bits(run(model, inputs, threads=threads), alone)
    batch = {name: np.concatenate([x[..., ::-1], x, x]) for name, x in inputs.items()}
    assert_same_bits([y[1:2] for y in run(model, batch, threads=3)], alone)
