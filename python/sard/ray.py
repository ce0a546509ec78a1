"""Batch inference with Ray Data. It needs the extra `sard[ray]`.

dataset.map_batches(
    sard.ray.Predictor,
    fn_constructor_args=["model.onnx"],
    compute=ray.data.ActorPoolStrategy(size=8),
)
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import ray

from ._batching import fixed_batch, may_join, row_alone
from ._errors import InvalidArgument
from ._feeds import convert_keeping_meaning
from ._options import SessionOptions
from ._session import InferenceSession

__all__ = ["Predictor"]


def _assigned_cpus() -> int:
    """0, which means every CPU, outside a Ray worker."""
    if not ray.is_initialized() or ray.get_runtime_context().get_actor_id() is None:
        return 0
    return max(1, int(ray.get_runtime_context().get_assigned_resources().get("CPU", 1)))


def _as_column(values: Any) -> Any:
    """In a table, the keys of a map must be text."""
    if not isinstance(values, list):
        return values
    return [
        {str(key): number for key, number in row.items()} if isinstance(row, dict) else row
        for row in values
    ]


def _first_rows(parts: Sequence[Any]) -> Any:
    """One column from an output of several runs. Rows that differ in shape stay a list."""
    rows = [part[0] for part in parts]
    is_regular = isinstance(parts[0], np.ndarray) and len({part.shape for part in parts}) == 1
    return np.concatenate([part[:1] for part in parts]) if is_regular else rows


class Predictor:
    """Loads a model once for each worker, and runs it on batches of numpy columns.

    `model` is a path that every node can read, or the model's bytes. `input_columns` maps the names
    of inputs to those of columns, where they differ. A batch's result has the columns that were not
    inputs, and one for each output. Rows run one by one unless the model's rows are proved
    independent, or `independent_rows` says that they are.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | bytes,
        *,
        input_columns: Mapping[str, str] | None = None,
        providers: Sequence[str] | None = None,
        independent_rows: bool = False,
    ) -> None:
        options = SessionOptions()
        options.intra_op_num_threads = _assigned_cpus()
        self.session = InferenceSession(model, options, providers)
        self._may_join = may_join(self.session._model, independent_rows)
        self._ports = [port for port in self.session._model.inputs if not port.has_default]
        self._columns = {port.name: port.name for port in self._ports}
        if unknown := set(input_columns or {}) - set(self._columns):
            raise InvalidArgument(
                f"the model has no input named {min(unknown)!r}; it has {[*self._columns]}"
            )
        self._columns |= input_columns or {}

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, Any]:
        feed = {}
        for port in self._ports:
            column = self._columns[port.name]
            if column not in batch:
                raise InvalidArgument(
                    f"input '{port.name}' needs the column '{column}'; the data has {[*batch]}"
                )
            values = convert_keeping_meaning(batch[column], port.element_type, port.name)
            # A table's column is flat, where a model may want one feature in each row.
            is_one_feature = values.ndim == 1 and port.shape is not None and len(port.shape) == 2
            feed[port.name] = values[:, np.newaxis] if is_one_feature else values

        result = {name: batch[name] for name in batch if name not in self._columns.values()}
        rows = len(next(iter(batch.values())))
        if self._may_join or rows == 0 or not self._ports:
            columns = self._run(feed, rows)
        else:
            runs = [self._run_row(feed, row) for row in range(rows)]
            columns = [_first_rows(parts) for parts in zip(*runs, strict=True)]
        for output, values in zip(self.session.get_outputs(), columns, strict=True):
            result[output.name] = _as_column(values)
        return result

    def _run_row(self, feed: Mapping[str, Any], row: int) -> list[Any]:
        alone = {port.name: row_alone(feed[port.name], row, port) for port in self._ports}
        return self._run(alone, fixed_batch(self._ports[0]) or 1)

    def _run(self, feed: Mapping[str, Any], rows: int) -> list[Any]:
        columns = self.session.run(None, feed)
        for output, values in zip(self.session.get_outputs(), columns, strict=True):
            if np.shape(values)[:1] != (rows,):
                raise InvalidArgument(
                    f"output '{output.name}' has shape {np.shape(values)}, not one row for each "
                    f"of the batch's {rows}"
                )
        return columns
