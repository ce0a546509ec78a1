"""ONNXClassifierWrapper, the helper of TensorRT's quick start, over an InferenceSession."""

import math
import os

import numpy as np
import numpy.typing as npt

from ._batching import fixed_batch, may_join, row_alone
from ._element_types import Array
from ._errors import InvalidArgument
from ._feeds import convert_keeping_meaning
from ._session import InferenceSession


class ONNXClassifierWrapper:
    """Runs a classifier with one input on a batch of any size.

    Samples run one by one unless the model's rows are proved independent, or `independent_rows`
    says that they are.
    """

    def __init__(
        self,
        file: str | os.PathLike[str],
        target_dtype: npt.DTypeLike = np.float32,
        *,
        independent_rows: bool = False,
    ) -> None:
        self.target_dtype = np.dtype(target_dtype)
        self._session = InferenceSession(file)
        names = [port.name for port in self._session.get_inputs()]
        if len(names) != 1:
            raise InvalidArgument(f"a classifier has one input, but {file} has {names}")
        self._port = self._session._model.inputs[0]
        self._may_join = may_join(self._session._model, independent_rows)

    def predict(self, batch: npt.ArrayLike) -> Array:
        """A new array of `target_dtype`, with a row of the first output for each sample."""
        samples = convert_keeping_meaning(batch, self._port.element_type, self._port.name)
        if not self._may_join and samples.ndim > 0 and len(samples) > 0:
            batches = (row_alone(samples, row, self._port) for row in range(len(samples)))
            return np.stack([self._scores(batch)[0] for batch in batches]).astype(self.target_dtype)
        size = fixed_batch(self._port)
        if size is None or samples.ndim == 0:
            return self._scores(samples).astype(self.target_dtype)
        parts = []
        for start in range(0, max(len(samples), 1), size):
            part = samples[start : start + size]
            padded = np.zeros((size, *samples.shape[1:]), samples.dtype)
            padded[: len(part)] = part
            parts.append(self._scores(padded)[: len(part)])
        return np.concatenate(parts).astype(self.target_dtype)

    def _scores(self, samples: Array) -> Array:
        scores = np.asarray(self._session.run(None, {self._port.name: samples})[0])
        classes = scores.size // len(samples) if len(samples) else math.prod(scores.shape[1:])
        return scores.reshape(len(samples), classes)
