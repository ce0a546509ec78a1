"""Batches samples where that is safe, and otherwise runs them one by one."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ._core import Model
from ._element_types import Array
from ._errors import InvalidArgument, MemoryExceeded
from ._ports import TENSOR, Port

Values = dict[str, Any]


def may_join(model: Model, independent_rows: bool) -> bool:
    """Whether the library has proved the rows independent, or the user has said that they are."""
    return independent_rows or model.rows()[0]


def fixed_batch(port: Port) -> int | None:
    return port.shape[0] if port.shape and isinstance(port.shape[0], int) else None


def row_alone(values: Array, row: int, port: Port) -> Array:
    """A batch of only one row, which is repeated if the model has a fixed batch size."""
    return np.repeat(values[row : row + 1], fixed_batch(port) or 1, axis=0)


def _rows(feed: Values) -> int | None:
    """The size of the first axis, when all the values have the same one and none is empty."""
    sizes = {
        len(x) if isinstance(x, np.ndarray) and x.ndim and x.size else None for x in feed.values()
    }
    return sizes.pop() if len(sizes) == 1 else None


def _has_rows(output: Any, count: int) -> bool:
    """A classifier's probabilities are a list of dicts, one for each row."""
    if isinstance(output, list):
        return len(output) == count and all(isinstance(item, dict) for item in output)
    return isinstance(output, np.ndarray) and output.shape[:1] == (count,)


class Batcher:
    """Runs consecutive samples as one batch if their shapes differ only in the first axis."""

    def __init__(self, model: Model, independent_rows: bool) -> None:
        ports = [port for port in model.inputs if not port.has_default]
        self._names = {port.name for port in ports}
        self._allowed = may_join(model, independent_rows) and all(
            port.kind == TENSOR and fixed_batch(port) is None for port in ports
        )

    def run(
        self, run_one: Callable[[Values], Values], feeds: Sequence[Values], size: int
    ) -> list[Values]:
        results: list[Values] = []
        for group in self._groups(feeds, size if self._allowed else 1):
            together = _run_together(run_one, group) if len(group) > 1 else None
            results += together or map(run_one, group)
        return results

    def _groups(self, feeds: Sequence[Values], size: int) -> Iterator[list[Values]]:
        def layout(feed: Values) -> object:
            if feed.keys() != self._names or not _rows(feed):
                return object()
            return {name: x.shape[1:] for name, x in feed.items()}

        for _, neighbours in itertools.groupby(feeds, layout):
            while group := list(itertools.islice(neighbours, size)):
                yield group


def _run_together(run_one: Callable[[Values], Values], group: list[Values]) -> list[Values] | None:
    ends = list(itertools.accumulate(_rows(feed) or 0 for feed in group))
    joined = {name: np.concatenate([feed[name] for feed in group]) for name in group[0]}
    try:
        outputs = run_one(joined)
    except (InvalidArgument, MemoryExceeded):
        return None  # The samples then run singly, so an error names the bad one.
    if not all(_has_rows(output, ends[-1]) for output in outputs.values()):
        return None
    return [
        {name: output[start:end] for name, output in outputs.items()}
        for start, end in itertools.pairwise([0, *ends])
    ]
