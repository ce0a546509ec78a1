"""Holds a run on joined rows against runs on each part."""

import numpy as np

from .compare import assert_close

PARTS = (1, 2, 3)
ROWS = sum(PARTS)


def verdict(session):
    """Whether the rows are proved independent, and if not, why."""
    return session._model.rows()


def assert_rows_independent(session, feed):
    """`feed` has ROWS rows."""
    ends = np.cumsum(PARTS)
    runs = [
        session.run(None, {name: x[end - count : end] for name, x in feed.items()})
        for count, end in zip(PARTS, ends, strict=True)
    ]
    for joined, *parts in zip(session.run(None, feed), *runs, strict=True):
        assert tuple(map(len, parts)) == PARTS
        assert_close(joined, np.concatenate(parts), allow_nan=True)


def assert_fixed_rows_independent(session, feed):
    """For a fixed batch: a row's result depends on neither its place nor its neighbours."""
    whole = session.run(None, feed)
    for order in ([3, 0, 5, 1, 2, 4], [2] * ROWS):
        shuffled = session.run(None, {name: x[order] for name, x in feed.items()})
        assert_close(shuffled, [y[order] for y in whole], allow_nan=True)
