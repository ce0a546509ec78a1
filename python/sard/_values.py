"""OrtValue, a handle on a tensor, sequence or map."""

import math
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import numpy.typing as npt

from . import _core
from ._devices import HOST, Device, parse_device
from ._element_types import STRING, Array, bits_of, name_of, number_of
from ._errors import InvalidArgument
from ._ports import MAP, NONE, SEQUENCE, TENSOR

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "opencl": 4}
_DLPACK_DEFAULT_STREAM = 1  # the protocol's number for CUDA's legacy default stream


def tensor_at(
    device: Device, address: int, element_type: int | npt.DTypeLike, shape: Sequence[int]
) -> _core.Tensor:
    """A view of memory that the caller keeps alive."""
    sizes = tuple(shape)
    if not address and 0 not in sizes:
        raise InvalidArgument(f"a tensor of shape {list(sizes)} cannot be at a null pointer")
    return _core.tensor_from_address(device, number_of(element_type), sizes, int(address or 0))


def _copy_to(device: tuple[str, int], array: Array) -> _core.Tensor:
    dense = _core.tensor_from_array(np.asarray(array, order="C"))
    return _core.tensor_create(device, dense.element_type, tuple(dense.shape), dense.address)


class OrtValue:
    """A value that can be fed, bound or returned without a copy."""

    def __init__(self, tensor: _core.Tensor, type_text: str | None = None) -> None:
        self._tensor = tensor
        self._type_text = type_text

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: Array,
        /,
        device_type: object = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """Shares a contiguous array's memory on the CPU. In any other case it makes a copy."""
        device = parse_device(device_type, device_id)
        if device != HOST:
            return cls(_copy_to(device, numpy_obj))
        return cls(_core.tensor_from_array(np.asarray(numpy_obj, order="C")))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> Self:
        """Reads the array's memory as another type, such as uint16 as bfloat16."""
        number = number_of(onnx_element_type)
        if data.dtype.hasobject or data.itemsize != math.ceil(bits_of(number) / 8):
            raise InvalidArgument(f"an array of {data.dtype} cannot be read as {name_of(number)}")
        data = np.require(data, requirements=["C", "A"])
        read_only = not data.flags.writeable
        return cls(
            _core.tensor_from_address(HOST, number, data.shape, data.ctypes.data, data, read_only)
        )

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: int | npt.DTypeLike,
        device_type: object = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> Self:
        """A tensor of zeros."""
        device = parse_device(device_type, device_id)
        return cls(_core.tensor_create(device, number_of(element_type), tuple(shape)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> Self:
        """Shares the memory of a DLPack capsule, or of an object with `__dlpack__`. On CUDA, it
        returns when the work that was queued to fill that memory is done."""
        if isinstance(data, np.ndarray):  # numpy exports neither read-only arrays nor ml_dtypes
            return cls(_core.tensor_from_array(data))
        if hasattr(data, "__dlpack_device__"):
            # The producer makes the default stream wait for its work, and Sard waits for that.
            is_cuda = data.__dlpack_device__()[0] == _DLPACK_DEVICES["cuda"]
            capsule = (
                data.__dlpack__(stream=_DLPACK_DEFAULT_STREAM) if is_cuda else data.__dlpack__()
            )
            return cls(_core.tensor_from_dlpack(capsule))
        tensor = _core.tensor_from_dlpack(
            data.__dlpack__() if hasattr(data, "__dlpack__") else data
        )
        _core.wait_for_device(*tensor.device)  # a capsule does not say which stream fills it
        return cls(tensor)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            raise BufferError(f"the value is on {self._device}, not on DLPack device {dl_device}")
        # A value is ready when Sard hands it over, so the consumer's stream need not wait.
        return (_copy_to(self._device, self.numpy()) if copy else self._tensor).to_dlpack()

    def __dlpack_device__(self) -> tuple[int, int]:
        return (_DLPACK_DEVICES[self._device.name], self._device.number)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.numpy()
        return np.array(array, dtype) if copy else np.asarray(array, dtype)

    def numpy(self) -> Array:
        """An array over the same memory. Strings, types narrower than a byte and values on a GPU
        are copied."""
        array: Array = self._checked_tensor().to_python()
        return array

    def update_inplace(self, data: "Array | OrtValue") -> None:
        """Overwrites the elements, so that every binding of this value sees the new ones."""
        if not isinstance(data, np.ndarray | OrtValue):
            raise TypeError("data must be a numpy.ndarray or an OrtValue")
        target = self._checked_tensor()
        if target.read_only or target.element_type == STRING:
            raise InvalidArgument("a read-only or string OrtValue cannot be updated")
        if isinstance(data, OrtValue) and self._is_like_on_gpu(data):
            target.copy_from(data._tensor)
            return
        source = _core.tensor_from_array(np.asarray(data, order="C"))
        same_count = math.prod(source.shape) == math.prod(target.shape)
        if source.element_type != target.element_type or not same_count:
            raise InvalidArgument(
                f"cannot update {self.data_type()} of shape {target.shape} "
                f"from tensor({name_of(source.element_type)}) of shape {source.shape}"
            )
        if self._device == HOST and bits_of(target.element_type) >= 8:
            np.copyto(self.numpy(), source.to_python().reshape(target.shape))  # they may overlap
        else:
            target.copy_from(tensor_at(HOST, source.address, source.element_type, target.shape))

    def data_ptr(self) -> int:
        return self._checked_tensor().address

    def device_name(self) -> str:
        return self._device.name

    def shape(self) -> list[int]:
        return self._checked_tensor().shape

    def data_type(self) -> str:
        """The type as ONNX writes it, such as `tensor(float)`."""
        if self._type_text and self._tensor.kind in (SEQUENCE, MAP):
            return re.sub(r"^optional\((.*)\)$", r"\1", self._type_text)
        return f"tensor({name_of(self._tensor.element_type)})"

    def element_type(self) -> int:
        return self._tensor.element_type

    def tensor_size_in_bytes(self) -> int:
        return (math.prod(self.shape()) * bits_of(self.element_type()) + 7) // 8

    def has_value(self) -> bool:
        return self._tensor.kind != NONE

    def is_tensor(self) -> bool:
        return self._tensor.kind == TENSOR

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return self._tensor.kind == SEQUENCE and "map(" not in self.data_type()

    @property
    def _device(self) -> Device:
        return Device(*self._tensor.device)

    def _is_like_on_gpu(self, other: "OrtValue") -> bool:
        """Whether both values are on GPUs, and have the same type and shape."""
        return (
            HOST not in (self._device, other._device)
            and self.element_type() == other.element_type()
            and self.shape() == other.shape()
        )

    def _checked_tensor(self) -> _core.Tensor:
        if not self.is_tensor():
            raise InvalidArgument("this OrtValue does not hold a tensor")
        return self._tensor
