"""Keeps Sard's packed copies of weights true to PyTorch's tensors.

Nothing tells of a write through `.data` or a numpy view, so on the CPU each call takes a checksum
of the weights. On CUDA that would wait for the device, so there the weights are read in place.
"""

import dataclasses
import threading
import weakref
from collections.abc import Mapping, Sequence

import torch

from .. import _core
from .part import DeclinedError, LoadedPart, Part, alone

# Packing costs several runs, so weights that have changed are left to PyTorch for this many calls.
CALLS_BEFORE_REPACKING = 4


@dataclasses.dataclass
class _Packed:
    """The state for one instance of a module. Several instances may share a compiled graph."""

    fingerprint: object
    watchers: list[weakref.ref[torch.Tensor]]
    calls_to_wait: int = 0
    parts: list[LoadedPart] | None = None


def _extent(tensor: torch.Tensor) -> int:
    """The bytes from the first element to the end of the last."""
    if tensor.is_contiguous():
        return int(tensor.nbytes)
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return int((1 + sum((size - 1) * stride for size, stride in pairs)) * tensor.itemsize)


def _checksum(weights: Sequence[torch.Tensor]) -> int:
    addresses = tuple(weight.data_ptr() if weight.is_cpu else 0 for weight in weights)
    if 0 in addresses:
        raise DeclinedError("a weight is no longer in the host's memory")
    sizes, threads = tuple(map(_extent, weights)), torch.get_num_threads()
    return alone(lambda: _core.checksum(addresses, sizes, threads))


def _versions(weights: Sequence[torch.Tensor]) -> object:
    """Tensors that were made in inference mode count no versions."""
    return [(w.data_ptr(), 0 if w.is_inference() else w._version) for w in weights]


class Loader:
    """Loads a graph's parts for each set of weights that it is called with."""

    def __init__(
        self, parts: list[Part], names: list[str], options: Mapping[str, str], *, is_frozen: bool
    ) -> None:
        self._parts = parts
        self._names = names
        self._options = options
        self._state_of = _versions if is_frozen else _checksum
        self._packed: dict[tuple[int, ...], _Packed] = {}
        self._lock = threading.Lock()

    def parts_for(self, weights: Sequence[torch.Tensor]) -> list[LoadedPart] | None:
        """None while the weights are changing. With no weights, the parts read all in place."""
        layouts = [(weight.dtype, weight.shape, weight.stride()) for weight in weights]
        fingerprint = (self._state_of(weights), layouts) if weights else None
        with self._lock:
            entry = self._entry_for(weights, fingerprint)
            if entry.fingerprint != fingerprint:
                entry.fingerprint, entry.parts = fingerprint, None
                entry.calls_to_wait = CALLS_BEFORE_REPACKING
            if entry.calls_to_wait:
                entry.calls_to_wait -= 1
                return None
            if not entry.parts:
                named = dict(zip(self._names, weights, strict=True))
                entry.parts = [LoadedPart(part, named, self._options) for part in self._parts]
            return entry.parts

    def _entry_for(self, weights: Sequence[torch.Tensor], fingerprint: object) -> _Packed:
        """An entry lasts as long as all its weights do."""
        key, packed = tuple(map(id, weights)), self._packed
        if key not in packed:
            watchers = [weakref.ref(weight, lambda _: packed.pop(key, None)) for weight in weights]
            packed[key] = _Packed(fingerprint, watchers)
        return packed[key]
