"""The int8 calibrators. Sard takes their batches as samples, and chooses the ranges itself."""

from collections.abc import Sequence
from typing import Any

from .. import _core
from .._devices import Device
from .._element_types import dtype_of
from .._errors import InvalidArgument
from . import _device
from ._basics import ONNX_TYPES, ILogger, Shape
from ._enums import CalibrationAlgoType, Severity
from ._interface import Binding

Sample = tuple[_core.Tensor | None, ...]

# TensorRT looks at one batch at a time, so a calibrator may offer more than the host could hold.
MOST_BYTES = 1 << 30


class IInt8Calibrator:
    _ALGORITHM = CalibrationAlgoType.ENTROPY_CALIBRATION_2

    def get_algorithm(self) -> CalibrationAlgoType:
        return self._ALGORITHM

    def get_batch_size(self) -> int:
        return 1

    def get_batch(self, names: list[str]) -> Sequence[int] | None:
        """The address of each named input for the next batch, or None after the last."""
        raise NotImplementedError(f"{type(self).__name__} must define get_batch(names)")

    def read_calibration_cache(self) -> Any:
        return None

    def write_calibration_cache(self, cache: bytes) -> None:
        """Sard does not call this, since its ranges are no table that TensorRT could read."""


class IInt8EntropyCalibrator2(IInt8Calibrator):
    pass


class IInt8EntropyCalibrator(IInt8Calibrator):
    _ALGORITHM = CalibrationAlgoType.ENTROPY_CALIBRATION


class IInt8MinMaxCalibrator(IInt8Calibrator):
    _ALGORITHM = CalibrationAlgoType.MINMAX_CALIBRATION


class IInt8LegacyCalibrator(IInt8Calibrator):
    _ALGORITHM = CalibrationAlgoType.LEGACY_CALIBRATION


def _next_batch(calibrator: IInt8Calibrator, names: list[str], logger: ILogger) -> list[int]:
    try:
        addresses = calibrator.get_batch(list(names))
    except Exception as failure:
        # With a cache TensorRT asks for no batch, so such a calibrator may have no data.
        if calibrator.read_calibration_cache() is None:
            raise InvalidArgument(f"the calibrator's get_batch raised {failure!r}") from failure
        logger.log(Severity.WARNING, f"the calibrator's get_batch raised {failure!r}")
        return []
    if addresses and len(addresses) < len(names):
        raise InvalidArgument(f"the calibrator gave {len(addresses)} addresses for {names}")
    return [int(address) for address in addresses or ()]


def take_samples(
    calibrator: IInt8Calibrator,
    inputs: list[Binding],
    shapes: list[Shape],
    model_types: list[int],
    device: Device,
    logger: ILogger,
) -> tuple[Sample, ...]:
    names, size = [binding.name for binding in inputs], 0
    samples: list[Sample] = []
    while addresses := _next_batch(calibrator, names, logger):
        arrays = [
            _device.read(device, ONNX_TYPES[binding.dtype], shape, address).astype(dtype_of(number))
            for binding, shape, number, address in zip(
                inputs, shapes, model_types, addresses, strict=False
            )
        ]
        samples.append(tuple(map(_core.tensor_from_array, arrays)))
        size += max(sum(array.nbytes for array in arrays), 1 << 16)
        if size >= MOST_BYTES:
            message = f"calibration uses only the first {len(samples)} batches, which fill 1 GiB"
            logger.log(Severity.WARNING, message)
            break
    return tuple(samples)
