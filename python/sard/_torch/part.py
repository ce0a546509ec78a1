"""A part of a graph that Sard runs, directly on PyTorch's memory."""

import ctypes
import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import sympy
import torch

from .. import _core
from .._source import Source
from .export import ELEMENT_TYPES, Graph, Size, hint_of, memory_order, size_of

_Result = TypeVar("_Result")

# Looking in this library also searches those that it depends on. A build without OpenMP gives 0.
_GOMP_PARALLEL = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", 0)
_GOMP_PARALLEL_ADDRESS = ctypes.cast(_GOMP_PARALLEL, ctypes.c_void_p).value or 0
_PROCESS = os.getpid()


class DeclinedError(Exception):
    """Sard cannot answer this call. No input has been changed."""


class UnloadableError(DeclinedError):
    """Sard could not load a part. Another attempt would take as long, and fail too."""


def alone(work: Callable[[], _Result]) -> _Result:
    """Calls `work` while PyTorch's threads sleep. They would otherwise spin on Sard's cores."""
    if os.getpid() != _PROCESS:  # After a fork, GNU's OpenMP would wait for the parent's threads.
        return work()
    return _core.call_with_openmp_parked(work, _GOMP_PARALLEL_ADDRESS, torch.get_num_threads())


@functools.lru_cache(4096)
def _view_at(
    device: torch.device,
    dtype: torch.dtype,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    address: int,
) -> _core.Tensor:
    """A view only describes memory, so it serves whichever tensor is there."""
    place = (device.type, device.index or 0)
    element_type = ELEMENT_TYPES.get(dtype, 0)
    return _core.tensor_from_address(place, element_type, shape, address, None, False, strides)


def view_of(tensor: torch.Tensor) -> _core.Tensor:
    return _view_at(tensor.device, tensor.dtype, tensor.shape, tensor.stride(), tensor.data_ptr())


class Sizes(NamedTuple):
    """What follows from the sizes of one call."""

    numbers: list[_core.Tensor]
    layouts: list[tuple[list[int], list[int]]]  # the shape and strides of each output


class Part:
    """What all loaded forms of a part share."""

    def __init__(self, graph: Graph, symbols: list[sympy.Symbol], device: torch.device) -> None:
        self.graph = graph
        self.device = device
        self._symbols = symbols
        examples = [node.meta["val"] for node in graph.outputs]
        self._layouts = [[list(map(size_of, s)) for s in (x.shape, x.stride())] for x in examples]
        self.orders = [memory_order(example) for example in examples]
        self.sizes = functools.lru_cache(256)(self._sizes)
        self.expected_shapes = {
            value.name: "x".join(str(hint_of(size)) for size in node.meta["val"].shape)
            for node, value in graph.inputs.items()
            if not all(isinstance(size, int) for size in value.shape)
        }

    def _sizes(self, given: tuple[int, ...]) -> Sizes:
        known = dict(zip(self._symbols, map(sympy.sympify, given), strict=True))

        def evaluate(size: Size) -> Any:
            if isinstance(size, int):
                return size
            return (int if size.is_integer else float)(size.xreplace(known))

        return Sizes(
            [_core.tensor_from_array(np.array(evaluate(size))) for size in self.graph.numbers],
            [([*map(evaluate, shape)], [*map(evaluate, steps)]) for shape, steps in self._layouts],
        )


class LoadedPart:
    """A part with copies of `weights` built in. It reads its other inputs where they are."""

    def __init__(
        self, part: Part, weights: Mapping[str, torch.Tensor], options: Mapping[str, str]
    ) -> None:
        self._part = part
        names = [value.name for value in part.graph.inputs.values()]
        self._fed = [index for index, name in enumerate(names) if name not in weights]
        self._threads = torch.get_num_threads()
        on_host = {name: weights[name].cpu() for name in names if name in weights}
        settings: dict[str, str | _core.Tensor] = {
            "provider": part.device.type,
            "device": str(part.device.index or 0),
            "threads": str(self._threads),
            **options,
            **{f"shape:{name}": shape for name, shape in part.expected_shapes.items()},
        }
        try:
            settings |= {f"external_initializer:{k}": view_of(x) for k, x in on_host.items()}
            self.model = Source(part.graph.model(weights).SerializeToString()).load(settings)
        except (RuntimeError, TypeError, ValueError) as failure:
            raise UnloadableError(failure) from failure
        self._input_names = [port.name for port in self.model.inputs]
        self._output_names = [port.name for port in self.model.outputs]
        self._lock = threading.Lock()

    def run(self, symbols: tuple[int, ...], inputs: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """The outputs are PyTorch's own tensors, with the strides that its operators give."""
        part = self._part
        sizes = part.sizes(symbols)
        outputs = [
            torch.empty_strided(*layout, dtype=value.dtype, device=part.device)
            for layout, value in zip(sizes.layouts, part.graph.outputs.values(), strict=True)
        ]
        try:
            views = [view_of(inputs[index]) for index in self._fed] + sizes.numbers
            targets = [
                view_of(x.permute(order)) for x, order in zip(outputs, part.orders, strict=True)
            ]
            if part.device.type == "cuda":
                self.enqueue(views, targets, torch.cuda.current_stream(part.device).cuda_stream)
            else:
                self._run_on_host(views, targets)
        except RuntimeError as failure:
            raise DeclinedError(failure) from failure
        return outputs

    def _run_on_host(self, inputs: list[_core.Tensor], outputs: list[_core.Tensor]) -> None:
        if (threads := torch.get_num_threads()) != self._threads:
            self._threads = threads
            self.model.configure("threads", str(threads))
        feed = dict(zip(self._input_names, inputs, strict=True))
        bound: dict[str, Any] = dict(zip(self._output_names, outputs, strict=True))
        alone(lambda: self.model.run_tensors(None, feed, None, bound))

    @functools.cached_property
    def _context(self) -> _core.Context:
        return _core.Context(self.model)

    def enqueue(self, inputs: list[_core.Tensor], outputs: list[_core.Tensor], stream: int) -> None:
        """Returns without waiting, as PyTorch's own operators do."""
        with self._lock:
            self._context.run(tuple(inputs), tuple(outputs), stream)
