"""Whenever a random graph's rows are proved independent, a joined run equals the separate ones.

The patterns choose their axes at random, so many graphs just miss. SARD_RANDOM_GRAPHS=START:END
chooses the seeds.
"""

import os

import numpy as np
import pytest
from onnx import helper

from random_graphs.generate import FLAT_PATTERNS, first_input, grow
from random_graphs.graph import Graph, Value, is_fixed, shape_of, size
from support import make_session
from support.rows import (
    PARTS,
    ROWS,
    assert_fixed_rows_independent,
    assert_rows_independent,
    verdict,
)

SEEDS = range(*map(int, os.environ.get("SARD_RANDOM_GRAPHS", "0:1000").split(":")))


class NoSuchInputError(Exception):
    pass


class BatchedGraph(Graph):
    """Its samples differ only in the batch size, which is the first axis of every input."""

    def __init__(self, seed, batch):
        super().__init__(seed)
        self.batch = size(batch)

    def varying(self, least=1, most=6):
        return size(self.random.randint(max(least, 1), most))

    def fed(self, shape, make, dtype=np.float32):
        shape = shape_of(shape)
        contents = np.asarray(make(tuple(shape[:, -1])), dtype)
        axes = [axis for axis, row in enumerate(shape) if (row == self.batch).all()][:1]
        others = [axis for axis in range(len(shape)) if axis not in axes]
        if not is_fixed(shape[others]):
            raise NoSuchInputError
        if not axes:
            return self.array(contents)
        name, is_open = next(self.names), self.chance(0.3)
        declared = [ROWS if is_fixed(self.batch) else "batch"]
        declared += [None if is_open else int(shape[axis, 0]) for axis in others]
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, kind, declared))
        self.feeds[-1][name] = np.ascontiguousarray(contents.transpose(axes + others))
        back = np.argsort(axes + others).tolist()
        return Value(self.emit("Transpose", [name], perm=back)[0], shape)


def generate(seed, batch):
    """A model whose output has the batch as its first axis if any axis looks like it."""
    g = BatchedGraph(seed, batch)
    x = g.input(g.batch, *first_input(Graph(seed)).shape[1:, 0])
    y = grow(g, x, g.pick(1, 2, 3, 4), FLAT_PATTERNS)
    order = sorted(range(y.rank), key=lambda axis: not (y.shape[axis] == g.batch).all())
    g.output(g.node("Transpose", y, perm=order).name if order else y.name)
    return g.model(), g.feeds[-1]


@pytest.mark.parametrize(
    ("batch", "check"),
    [([*PARTS, ROWS], assert_rows_independent), (ROWS, assert_fixed_rows_independent)],
    ids=["free", "fixed"],
)
def test_proved_rows_are_independent(batch, check):
    proved, refused, failures = 0, 0, []
    for seed in SEEDS:
        try:
            model, feed = generate(seed, batch)
        except NoSuchInputError:
            continue
        session = make_session(model, "none" if seed % 2 else "all", 1)
        if not verdict(session)[0]:
            refused += 1
            continue
        proved += 1
        try:
            check(session, feed)
        except Exception as error:
            failures.append(f"seed {seed}: {error}")
    print(f"{proved} proved, {refused} not")
    assert failures == []
    assert proved > 0.4 * len(SEEDS)
    assert refused > 0.15 * len(SEEDS)
