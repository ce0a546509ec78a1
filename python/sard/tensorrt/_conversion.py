"""Converts a tensor that the script stores in another type than the model's, on the same stream."""

import math

from .. import _core
from .._devices import Device
from .._source import Source
from ._basics import Shape


def _field(number: int, *parts: bytes) -> bytes:
    """A protobuf field that is shorter than 128 bytes."""
    contents = b"".join(parts)
    return bytes([number << 3 | 2, len(contents)]) + contents


def _cast_model(source_type: int, target_type: int, rank: int) -> bytes:
    """The ONNX model `y = Cast(x)`, with IR version 8 and opset 13."""
    x_type = _field(1, bytes([8, source_type]), _field(2, _field(1) * rank))
    x, y = _field(11, _field(1, b"x"), _field(2, x_type)), _field(12, _field(1, b"y"))
    to = _field(5, _field(1, b"to"), bytes([0x18, target_type]), b"\xa0\x01\x02")
    node = _field(1, _field(1, b"x"), _field(2, b"y"), _field(4, b"Cast"), to)
    return b"\x08\x08" + _field(7, node, x, y) + _field(8, b"\x10\x0d")


class Conversion:
    def __init__(self, device: Device, model_type: int) -> None:
        self._device, self._model_type = device, model_type
        self._contexts: dict[tuple[int, int, int], _core.Context] = {}
        # Outgrown buffers stay, since a CUDA graph of the script's may hold their addresses.
        self._buffers: list[_core.Tensor] = []

    def buffer(self, shape: Shape) -> _core.Tensor:
        """Memory for the tensor in the model's type."""
        count, capacity = math.prod(shape), self._buffers[-1].shape[0] if self._buffers else 0
        if count > capacity or not self._buffers:
            size = (max(count, 2 * capacity),)
            self._buffers.append(_core.tensor_create(self._device, self._model_type, size))
        owner = self._buffers[-1]
        return _core.tensor_from_address(
            self._device, self._model_type, shape, owner.address, owner
        )

    def run(self, source: _core.Tensor, target: _core.Tensor, stream: int | None) -> None:
        key = (source.element_type, target.element_type, len(source.shape))
        if key not in self._contexts:
            model = Source(_cast_model(*key)).load({"provider": str(self._device)})
            self._contexts[key] = _core.Context(model)
        self._contexts[key].run((source,), (target,), stream)

    def wait(self) -> None:
        for context in self._contexts.values():
            context.wait()
