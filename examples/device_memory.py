"""Three ways for tensorrt_api.py to own its memory and its stream."""

import ctypes
from collections.abc import Callable
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


class Memory:
    """The host's memory, for a machine without a GPU. In the subclasses, `upload` and `fill` only
    queue their copies, and `download` waits for the stream."""

    stream = 0

    def __init__(self) -> None:
        self._owners: dict[int, Any] = {}

    def allocate(self, size: int) -> int:
        array = np.empty(size, np.uint8)
        self._owners[array.ctypes.data] = array
        return int(array.ctypes.data)

    def fill(self, address: int, array: Array) -> None:
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, address: int, array: Array) -> None:
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def capture_and_replay(self, enqueue: Callable[[], bool]) -> bool:
        raise SystemExit("a CUDA graph needs a GPU")

    def upload(self, array: Array) -> int:
        address = self.allocate(array.nbytes)
        self.fill(address, array)
        return address


class TorchMemory(Memory):
    def __init__(self) -> None:
        import torch

        super().__init__()
        self._torch, self._stream = torch, torch.cuda.Stream()
        torch.cuda.set_stream(self._stream)
        self.stream = self._stream.cuda_stream

    def allocate(self, size: int) -> int:
        tensor = self._torch.empty(size, dtype=self._torch.uint8, device="cuda")
        self._owners[tensor.data_ptr()] = tensor
        return int(tensor.data_ptr())

    def fill(self, address: int, array: Array) -> None:
        pinned = self._torch.from_numpy(array.reshape(-1).view(np.uint8)).pin_memory()
        self._owners[address].copy_(pinned, non_blocking=True)

    def download(self, address: int, array: Array) -> None:
        array.reshape(-1).view(np.uint8)[:] = self._owners[address].cpu().numpy()

    def capture_and_replay(self, enqueue: Callable[[], bool]) -> bool:
        graph = self._torch.cuda.CUDAGraph()
        with self._torch.cuda.graph(graph, stream=self._stream):
            is_captured = enqueue()
        graph.replay()
        self._stream.synchronize()
        return is_captured


class DriverMemory(Memory):
    """Calls NVIDIA's driver as PyCUDA or cuda-python would. The process's end frees everything."""

    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._call("cuInit", 0)
        self._call("cuCtxPushCurrent_v2", self._create("cuDevicePrimaryCtxRetain", 0))
        self.stream = self._create("cuStreamCreate", 1)  # It ignores the default stream.

    def _call(self, function: str, *arguments: Any) -> None:
        wide = [ctypes.c_uint64(x) if isinstance(x, int) else x for x in arguments]
        if result := getattr(self._driver, function)(*wide):
            raise RuntimeError(f"{function} failed with CUDA's error {result}")

    def _create(self, function: str, *arguments: int) -> int:
        made = ctypes.c_uint64()
        self._call(function, ctypes.byref(made), *arguments)
        return made.value

    def allocate(self, size: int) -> int:
        return self._create("cuMemAlloc_v2", size)

    def fill(self, address: int, array: Array) -> None:
        pinned = self._create("cuMemHostAlloc", array.nbytes, 0)
        super().fill(pinned, array)
        self._call("cuMemcpyHtoDAsync_v2", address, pinned, array.nbytes, self.stream)

    def download(self, address: int, array: Array) -> None:
        pinned = self._create("cuMemHostAlloc", array.nbytes, 0)
        self._call("cuMemcpyDtoHAsync_v2", pinned, address, array.nbytes, self.stream)
        self._call("cuStreamSynchronize", self.stream)
        super().download(pinned, array)

    def capture_and_replay(self, enqueue: Callable[[], bool]) -> bool:
        graph = ctypes.c_uint64()
        self._call("cuStreamBeginCapture_v2", self.stream, 1)
        is_captured = enqueue()
        self._call("cuStreamEndCapture", self.stream, ctypes.byref(graph))
        ready = self._create("cuGraphInstantiateWithFlags", graph.value, 0)
        self._call("cuGraphLaunch", ready, self.stream)
        return is_captured


MEMORIES = {"host": Memory, "torch": TorchMemory, "driver": DriverMemory}
