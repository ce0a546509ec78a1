"""Weights that a program hands to SessionOptions in place of those in a model's files."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from . import _core
from ._devices import HOST
from ._errors import InvalidArgument
from ._values import OrtValue


class Weights:
    """The caller's memory, which is read whenever a model loads. Copies of the options share it."""

    def tensor(self) -> _core.Tensor:
        raise NotImplementedError

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Initializer(Weights):
    def __init__(self, name: str, value: OrtValue) -> None:
        if not isinstance(value, OrtValue) or not value.is_tensor():
            raise InvalidArgument(f"the initializer '{name}' must be an OrtValue with a tensor")
        self._name = name
        self._value = value

    @classmethod
    def from_array(cls, name: str, array: Any) -> Self:
        return cls(name, OrtValue.ortvalue_from_numpy(array))

    def tensor(self) -> _core.Tensor:
        if self._value._device == HOST:
            return self._value._tensor
        return _core.tensor_from_array(self._value.numpy())

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return self.from_array, (self._name, self._value.numpy())


class DataFile(Weights):
    """It holds no view of the buffer between loads, so that the caller can close an mmap."""

    def __init__(self, name: str, buffer: Any, length: int) -> None:
        with memoryview(buffer) as view:
            if not view.c_contiguous or not 0 <= length <= view.nbytes:
                raise InvalidArgument(
                    f"the data file '{name}' needs {length} contiguous bytes, "
                    f"but its buffer has {view.nbytes if view.c_contiguous else 'gaps'}"
                )
        self._name = name
        self._buffer = buffer
        self._length = length

    def tensor(self) -> _core.Tensor:
        return _core.tensor_from_array(np.frombuffer(self._buffer, np.uint8, self._length))

    def __reduce__(self) -> tuple[Callable[..., Self], tuple[object, ...]]:
        return type(self), (self._name, self.tensor().to_python(), self._length)
