"""The names of devices, and ONNX Runtime's class for one."""

import enum
import re
from typing import NamedTuple, Self

from ._errors import InvalidArgument


class Device(NamedTuple):
    name: str
    number: int

    def __str__(self) -> str:
        return self.name if self.name == "cpu" else f"{self.name}:{self.number}"


HOST = Device("cpu", 0)


def parse_device(device: object, device_id: int | None = 0) -> Device:
    """Reads `cpu`, `cuda`, `cuda:N`, or an object that prints as one, such as a torch.device."""
    match = re.fullmatch(r"(cpu|cuda|opencl)(?::(\d+))?", str(device).lower())
    if not match:
        raise InvalidArgument(f"unknown device '{device}': expected cpu, cuda, cuda:N or opencl")
    return HOST if match[1] == "cpu" else Device(match[1], int(match[2] or device_id or 0))


class OrtDeviceVendorId(enum.IntEnum):
    NONE = 0
    AMD = 0x1002
    NVIDIA = 0x10DE
    ARM = 0x13B5
    MICROSOFT = 0x1414
    HUAWEI = 0x19E5
    QUALCOMM = 0x5143
    INTEL = 0x8086


class OrtDevice:
    """A device, which may be given wherever the name of one is taken.

    It stands both for ONNX Runtime's Python class, which `make` creates, and for the class of its
    extension, which takes a type, a kind of memory, an optional vendor and a number."""

    def __init__(self, kind: "int | OrtDevice", *numbers: int) -> None:
        self._device: Device
        if isinstance(kind, OrtDevice):
            self._device = kind._device
        elif kind not in (self.cpu(), self.gpu()) or len(numbers) not in (2, 3):
            raise InvalidArgument(
                "an OrtDevice takes cpu() or cuda(), a kind of memory and a number"
            )
        elif kind == self.cpu():
            self._device = HOST
        else:
            is_cuda = len(numbers) == 2 or numbers[1] == OrtDeviceVendorId.NVIDIA
            self._device = Device("cuda" if is_cuda else "opencl", numbers[-1])

    @classmethod
    def make(cls, ort_device_name: str, device_id: int, vendor_id: int = -1) -> Self:
        if ort_device_name == "gpu":
            ort_device_name = "cuda" if vendor_id in (-1, OrtDeviceVendorId.NVIDIA) else "opencl"
        name, number = parse_device(ort_device_name, device_id)
        vendor = OrtDeviceVendorId.NVIDIA if name == "cuda" else OrtDeviceVendorId.NONE
        return cls(cls.cpu() if name == "cpu" else cls.gpu(), cls.default_memory(), vendor, number)

    @staticmethod
    def cpu() -> int:
        return 0

    @staticmethod
    def gpu() -> int:
        return 1

    cuda = gpu

    @staticmethod
    def default_memory() -> int:
        return 0

    def device_id(self) -> int:
        return self._device.number

    def device_type(self) -> int:
        return self.cpu() if self._device == HOST else self.gpu()

    def device_vendor_id(self) -> int:
        return OrtDeviceVendorId.NVIDIA if self._device.name == "cuda" else OrtDeviceVendorId.NONE

    def device_mem_type(self) -> int:
        return self.default_memory()

    vendor_id = device_vendor_id
    mem_type = device_mem_type

    def _get_c_device(self) -> Self:
        return self

    def __str__(self) -> str:
        return str(self._device)
