"""Shapes, element types, host memory and loggers."""

import math
import operator
import sys
from collections.abc import Iterable, Iterator
from types import TracebackType
from typing import Any, Self

import numpy as np

from .._element_types import dtype_of
from ._enums import DataType, Severity

Shape = tuple[int, ...]

# By DataType, the number of that type in ONNX.
ONNX_TYPES = dict(zip(DataType, (1, 10, 3, 6, 9, 2, 17, 16, 7, 22, 23), strict=True))


class Scoped:
    """TensorRT's objects work in `with`, which frees nothing."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        pass


def shape_of(sizes: Iterable[int]) -> Shape:
    return tuple(map(operator.index, sizes))


class Dims:
    """A shape. It prints as a tuple does, and equals a tuple or a list of the same sizes."""

    MAX_DIMS = 8

    def __init__(self, shape: Iterable[int] = ()) -> None:
        self._sizes = list(shape_of(shape))

    def __len__(self) -> int:
        return len(self._sizes)

    def __iter__(self) -> Iterator[int]:
        return iter(self._sizes)

    def __getitem__(self, index: int | slice) -> Any:
        return tuple(self._sizes)[index]

    def __setitem__(self, index: Any, sizes: Any) -> None:
        self._sizes[index] = shape_of(sizes) if isinstance(index, slice) else operator.index(sizes)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Dims | tuple | list) and self._sizes == list(other)

    def __repr__(self) -> str:
        return repr(tuple(self._sizes))


class _FixedRank(Dims):
    _RANK: int

    def __init__(self, *sizes: Any) -> None:
        super().__init__(sizes[0] if len(sizes) == 1 else sizes or (0,) * self._RANK)
        if len(self) != self._RANK:
            raise ValueError(f"{type(self).__name__} takes {self._RANK} sizes, not {self}")


class Dims2(_FixedRank):
    _RANK = 2


class Dims3(_FixedRank):
    _RANK = 3


class Dims4(_FixedRank):
    _RANK = 4


def volume(iterable: Iterable[int]) -> int:
    return math.prod(iterable)


def nptype(trt_type: DataType) -> Any:
    """The types that numpy lacks are those of ml_dtypes."""
    if not isinstance(trt_type, DataType) or trt_type.itemsize < 1:
        raise TypeError(f"numpy has no type for {trt_type}")
    return np.dtype(dtype_of(ONNX_TYPES[trt_type])).type


class IHostMemory(Scoped, bytes):
    dtype = DataType.INT8

    @property
    def nbytes(self) -> int:
        return len(self)

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<IHostMemory of {len(self)} bytes>"

    __str__ = __repr__


def bytes_of(buffer: Any) -> bytes:
    return buffer if isinstance(buffer, bytes) else memoryview(buffer).tobytes()


class ILogger(Scoped):
    """A subclass defines `log`, which gets the messages of every severity."""

    INTERNAL_ERROR, ERROR, WARNING, INFO, VERBOSE = Severity.__members__.values()

    def log(self, severity: Severity, msg: str) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define log(severity, msg)")


ILogger.Severity = Severity  # type: ignore[attr-defined]


class Logger(ILogger):
    """Writes to standard error."""

    min_severity = Severity.WARNING

    def __init__(self, min_severity: Severity = Severity.WARNING) -> None:
        self.min_severity = min_severity

    def log(self, severity: Severity, msg: str) -> None:
        if severity <= self.min_severity:
            print(f"[Sard] [{'FEWIV'[severity]}] {msg}", file=sys.stderr)


def require_logger(logger: object) -> ILogger:
    if not isinstance(logger, ILogger):
        raise TypeError(f"expected a Logger or an ILogger, not {type(logger).__name__}")
    return logger


class LoggedFailure:
    """TensorRT's convention: a call that fails logs an error, and returns False or None. This logs
    and suppresses a failure in its block, and the code that follows the block returns that."""

    def __init__(self, logger: ILogger, call: str) -> None:
        self._logger, self._call = logger, call

    def __enter__(self) -> None:
        pass

    def __exit__(
        self, kind: type | None, failure: BaseException | None, trace: TracebackType | None
    ) -> bool:
        if not isinstance(failure, RuntimeError | OSError | OverflowError):
            return False
        self._logger.log(Severity.ERROR, f"{self._call}: {failure}")
        return True
