"""Which device an engine uses, and where an address lies.

A script hands over bare addresses, so the CPU is used only if the driver shows no GPU. No address
can then be a device's. If there is a GPU that Sard cannot use, that is an error."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from .. import _core
from .._devices import HOST, Device
from .._element_types import Array, dtype_of
from .._errors import EPFail, InvalidArgument
from .._providers import CUDA, status_of
from ._basics import ILogger, Shape
from ._enums import Severity

# From cuda.h.
_INVALID_VALUE = 1
_MEMORY_TYPE = 2
_HOST_MEMORY = 1


@functools.cache
def _driver() -> Any:
    """NVIDIA's driver, or None if it is missing or shows no GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None
    count = ctypes.c_int()
    has_failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return None if has_failed or count.value == 0 else driver


def _current_card() -> int:
    """As in TensorRT, an engine belongs to the card that is current when it is made."""
    driver, number = _driver(), ctypes.c_int()
    current, primary = ctypes.c_void_p(), ctypes.c_void_p()
    if driver.cuCtxGetDevice(ctypes.byref(number)):
        return 0
    driver.cuCtxGetCurrent(ctypes.byref(current))
    driver.cuDevicePrimaryCtxRetain(ctypes.byref(primary), number)
    if current.value != primary.value:
        raise EPFail(
            "the current CUDA context is not its card's primary one, in which Sard works. With "
            "PyCUDA, import pycuda.autoprimaryctx in place of pycuda.autoinit, and push "
            "device.retain_primary_context() in place of calling make_context()"
        )
    return number.value


def choose_device(logger: ILogger) -> Device:
    if not _driver():
        logger.log(
            Severity.WARNING,
            "there is no NVIDIA GPU, so the engine runs on the CPU: every address must be the "
            "host's, and streams are ignored",
        )
        return HOST
    number = _current_card()
    if number == 0 and not (status := status_of(CUDA)).available:
        raise EPFail(
            f"there is an NVIDIA GPU, but Sard cannot use it: {status.description}. To run on the "
            "CPU, with the host's addresses, set CUDA_VISIBLE_DEVICES to an empty text"
        )
    return Device("cuda", number)


def _is_on_host(address: int) -> bool:
    """The driver knows pinned memory, and refuses any other address of the host."""
    kind = ctypes.c_uint()
    result = _driver().cuPointerGetAttribute(
        ctypes.byref(kind), _MEMORY_TYPE, ctypes.c_uint64(address)
    )
    return bool(result == _INVALID_VALUE or (result == 0 and kind.value == _HOST_MEMORY))


def read(device: Device, element_type: int, shape: Shape, address: int) -> Array:
    """A copy of the elements at an address of the host or of the device."""
    if 0 in shape:
        return np.empty(shape, dtype_of(element_type))
    if address == 0:
        raise InvalidArgument("its address is 0")
    where = HOST if device == HOST or _is_on_host(address) else device
    _core.wait_for_device(*where)  # Nothing says which stream fills the memory.
    return np.array(_core.tensor_from_address(where, element_type, shape, address).to_python())


@contextlib.contextmanager
def _driver_on(device: Device) -> Iterator[Any]:
    """A default stream is that of the thread's context, and the thread may have none."""
    driver, primary = _driver(), ctypes.c_void_p()
    retained = driver.cuDevicePrimaryCtxRetain(ctypes.byref(primary), device.number)
    if result := retained or driver.cuCtxPushCurrent_v2(primary):
        raise EPFail(f"the context of {device} cannot be made current: CUDA's error {result}")
    try:
        yield driver
    finally:
        driver.cuCtxPopCurrent_v2(ctypes.byref(primary))


def is_capturing(device: Device, stream: int) -> bool:
    """False for a handle that is no stream, which the run then refuses."""
    status = ctypes.c_int()
    with _driver_on(device) as driver:
        driver.cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(status))
    return status.value != 0


def record_event(device: Device, event: int, stream: int) -> None:
    with _driver_on(device) as driver:
        result = driver.cuEventRecord(ctypes.c_void_p(event), ctypes.c_void_p(stream))
    if result:
        raise EPFail(f"the event for consumed inputs cannot be recorded: CUDA's error {result}")
