"""An execution context: the shapes and addresses that the script has set, and the runs on them."""

import contextlib
import math
import threading
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import _core
from .._devices import HOST
from .._element_types import Array, dtype_of
from .._errors import InvalidArgument
from . import _device
from ._basics import ONNX_TYPES, Dims, ILogger, LoggedFailure, Scoped, Shape, shape_of
from ._conversion import Conversion
from ._interface import fits
from ._model import LoadedModel

if TYPE_CHECKING:
    from ._engine import ICudaEngine

_ALIGNMENT = 256


class IOutputAllocator:
    """A subclass defines `notify_shape`, and one of the two functions that return an address."""

    def reallocate_output(
        self, tensor_name: str, memory: int, size: int, alignment: int
    ) -> int | None:
        raise NotImplementedError(f"{type(self).__name__} must define reallocate_output")

    def reallocate_output_async(
        self, tensor_name: str, memory: int, size: int, alignment: int, stream: int
    ) -> int | None:
        return self.reallocate_output(tensor_name, memory, size, alignment)

    def notify_shape(self, tensor_name: str, shape: Dims) -> None:
        pass


def _address(memory: Any) -> int:
    """PyCUDA's and cuda-python's objects for memory, streams and events convert to int."""
    if isinstance(memory, str | bytes | float | np.ndarray):
        raise TypeError(f"expected an address, not a {type(memory).__name__}")
    address = 0 if memory is None else int(memory)
    if not 0 <= address < 1 << 64:
        raise TypeError(f"{address} is not an address")
    return address


class IExecutionContext(Scoped):
    name = ""
    debug_sync = False
    device_memory = None  # It may be set, and is not used.

    def __init__(self, engine: "ICudaEngine", model: LoadedModel, logger: ILogger) -> None:
        self.engine, self._model, self._logger = engine, model, logger
        self._core = _core.Context(model.core)
        self._addresses = [0] * len(model.bindings)
        self._allocators: dict[int, IOutputAllocator] = {}
        self._conversions: dict[int, Conversion] = {}
        self._empty: dict[tuple[int, Shape], _core.Tensor] = {}
        self._event = 0
        self._last_queue: tuple[int | None, int] | None = None
        self._select_profile(0)

    def _failure(self, call: str) -> LoggedFailure:
        return LoggedFailure(self._logger, f"IExecutionContext.{call}")

    # Profiles and shapes.

    def _select_profile(self, index: int) -> None:
        self._profile, self._profile_index = self._model.profile(index), index
        self._shapes = self._model.shapes[: self._model.input_count]
        self._given_values: dict[int, Array] = {}  # by version 8's set_shape_input
        self._found_shapes: dict[int, Shape] = {}  # by the last run, where they depend on data

    @property
    def active_optimization_profile(self) -> int:
        return self._profile_index

    @active_optimization_profile.setter
    def active_optimization_profile(self, index: int) -> None:
        if index != self._profile_index:
            self._select_profile(index)

    def set_optimization_profile_async(self, profile_index: int, stream_handle: Any) -> bool:
        """As in TensorRT, this raises if it fails, and the dynamic shapes must be set again."""
        self.active_optimization_profile = profile_index
        return True

    def _input_place(self, name: str) -> int:
        place = self._model.place_of(name)
        if place >= self._model.input_count:
            raise InvalidArgument(f"'{name}' is an output")
        return place

    def _refuse_range(self, name: str, given: str, least: Shape, most: Shape) -> InvalidArgument:
        return InvalidArgument(
            f"input '{name}' has {given}, but optimization profile {self._profile_index} allows "
            f"only {least} to {most}"
        )

    def set_input_shape(self, name: str, shape: Iterable[int]) -> bool:
        sizes = shape_of(shape)
        with self._failure("set_input_shape"):
            place = self._input_place(name)
            binding, interface = self._model.bindings[place], self._model.interface
            # A script may go on after a refusal, with memory of the size that was refused.
            self._shapes[place] = self._model.shapes[place]
            self._found_shapes = {}
            if not fits(sizes, binding.shape) or min(sizes, default=0) < 0:
                raise InvalidArgument(f"input '{name}' has the shape {binding.shape}, not {sizes}")
            limits = interface.range_of(binding, self._profile)
            if interface.limits_shapes and not limits.holds(sizes):
                raise self._refuse_range(name, f"the shape {sizes}", limits.min, limits.max)
            self._shapes[place] = sizes
            return True
        return False

    def _has_values(self, place: int, addresses: list[int]) -> bool:
        shape = self._shapes[place]
        is_given = place in self._given_values or addresses[place] != 0 or 0 in shape
        return is_given and -1 not in shape

    def _values_at(self, place: int, address: int) -> Array:
        model, shape = self._model, self._shapes[place]
        name, array = model.bindings[place].name, self._given_values.get(place)
        if array is None:
            array = _device.read(model.device, ONNX_TYPES[model.dtype_at(place)], shape, address)
        if array.size != math.prod(shape):
            raise InvalidArgument(f"input '{name}' has the shape {shape}, but {array.size} values")
        numbers, limits = tuple(array.ravel().tolist()), self._profile.values.get(name)
        if limits and not limits.holds(numbers):
            raise self._refuse_range(name, f"the values {numbers}", limits.min, limits.max)
        return array.reshape(shape).astype(dtype_of(model.model_types[place]))

    def _read_values(self, addresses: list[int]) -> dict[int, Array]:
        """The elements of those shape inputs that have been given."""
        places = (place for place in self._model.shape_inputs if self._has_values(place, addresses))
        return {place: self._values_at(place, addresses[place]) for place in places}

    def _shape_at(self, place: int) -> Shape:
        if place < self._model.input_count:
            return self._shapes[place]
        shapes = self._model.output_shapes(self._shapes, self._read_values(self._addresses))
        shape = shapes[place - self._model.input_count]
        return self._found_shapes.get(place, shape) if -1 in shape else shape

    def get_tensor_shape(self, name: str) -> Dims:
        """A size that depends on data is -1 until a run has found it."""
        with self._failure("get_tensor_shape"):
            return Dims(self._shape_at(self._model.place_of(name)))
        return Dims()

    def get_tensor_strides(self, name: str) -> Dims:
        shape = self.get_tensor_shape(name)
        following = (shape[axis + 1 :] for axis in range(len(shape)))
        return Dims(-1 if -1 in sizes else math.prod(sizes) for sizes in following)

    def _size_of(self, place: int, shape: Shape) -> int:
        return math.ceil(math.prod(shape) * self._model.dtype_at(place).itemsize)

    def get_max_output_size(self, name: str) -> int:
        with self._failure("get_max_output_size"):
            place, model = self._model.place_of(name), self._model
            outputs = model.output_shapes(self._shapes, self._read_values(self._addresses))
            shape = (self._shapes + outputs)[place]
            if -1 in shape:
                raise InvalidArgument(
                    f"the size of '{name}' is not known before the run. Set the inputs' shapes, or "
                    "if it depends on data, use an IOutputAllocator"
                )
            return self._size_of(place, shape)
        return -1

    def _unspecified(self, addresses: list[int]) -> list[str]:
        return [
            self._model.bindings[place].name
            for place, shape in enumerate(self._shapes)
            if -1 in shape
            or (place in self._model.shape_inputs and not self._has_values(place, addresses))
        ]

    def infer_shapes(self) -> list[str]:
        """The inputs that still lack a shape or values. It raises if those given contradict."""
        self._model.output_shapes(self._shapes, self._read_values(self._addresses))
        return self._unspecified(self._addresses)

    @property
    def all_binding_shapes_specified(self) -> bool:
        return not any(-1 in shape for shape in self._shapes)

    @property
    def all_shape_inputs_specified(self) -> bool:
        return all(self._has_values(place, self._addresses) for place in self._model.shape_inputs)

    def update_device_memory_size_for_shapes(self) -> int:
        return 0

    def set_device_memory(self, memory: Any, size: int) -> None:
        """A context allocates its own memory."""

    # Addresses.

    def set_tensor_address(self, name: str, memory: Any) -> bool:
        address = _address(memory)
        with self._failure("set_tensor_address"):
            place = self._model.place_of(name)
            self._addresses[place] = address
            self._given_values.pop(place, None)
            return True
        return False

    def get_tensor_address(self, name: str) -> int:
        return self._addresses[self._model.places[name]] if name in self._model.places else 0

    def set_output_allocator(self, name: str, output_allocator: IOutputAllocator | None) -> bool:
        with self._failure("set_output_allocator"):
            place = self._model.place_of(name)
            if place < self._model.input_count:
                raise InvalidArgument(f"'{name}' is an input")
            self._allocators.pop(place, None)
            if output_allocator is not None:
                self._allocators[place] = output_allocator
            return True
        return False

    def get_output_allocator(self, name: str) -> IOutputAllocator | None:
        return self._allocators.get(self._model.places.get(name, -1))

    def set_input_consumed_event(self, event: Any) -> bool:
        self._event = _address(event)
        return True

    def get_input_consumed_event(self) -> int:
        return self._event

    # Runs.

    def _view(self, place: int, shape: Shape, address: int) -> _core.Tensor:
        """The library checks that a device's address is one."""
        device, element_type = self._model.device, ONNX_TYPES[self._model.dtype_at(place)]
        name = self._model.bindings[place].name
        if 0 in shape:  # On a device even this allocates, so it is done once.
            if (element_type, shape) not in self._empty:
                self._empty[element_type, shape] = _core.tensor_create(device, element_type, shape)
            return self._empty[element_type, shape]
        if address == 0:
            raise InvalidArgument(f"'{name}' has no address")
        try:
            return _core.tensor_from_address(device, element_type, shape, address)
        except InvalidArgument as failure:
            raise InvalidArgument(f"'{name}', of shape {shape} on {device}: {failure}") from failure

    def _output_view(self, place: int, shape: Shape, address: int, stream: int) -> _core.Tensor:
        if (allocator := self._allocators.get(place)) is not None:
            name, size = self._model.bindings[place].name, self._size_of(place, shape)
            memory = allocator.reallocate_output_async(name, address, size, _ALIGNMENT, stream)
            address = _address(memory)
            allocator.notify_shape(name, Dims(shape))
        return self._view(place, shape, address)

    def _conversion(self, place: int) -> Conversion | None:
        model_type = self._model.model_types[place]
        if ONNX_TYPES[self._model.dtype_at(place)] == model_type:
            return None
        if place not in self._conversions:
            self._conversions[place] = Conversion(self._model.device, model_type)
        return self._conversions[place]

    def _feed(self, place: int, view: _core.Tensor, stream: int | None) -> _core.Tensor:
        if not (conversion := self._conversion(place)):
            return view
        converted = conversion.buffer(self._shapes[place])
        conversion.run(view, converted, stream)
        return converted

    def _deliver_late(self, place: int, result: _core.Tensor, address: int, stream: int) -> None:
        """For an output whose shape only the run has shown. That run has ended."""
        shape = self._found_shapes[place] = tuple(result.shape)
        view = self._output_view(place, shape, address, stream)
        if place in self._allocators:  # It may have queued work on the memory.
            _core.wait_for_device(*self._model.device)
        if conversion := self._conversion(place):
            conversion.run(result, view, None)
        else:
            view.copy_from(result)

    def _follow_last_run(self, stream: int | None) -> None:
        """Only the stream orders the conversions with the model's run, and they share buffers. One
        handle may mean another stream on another thread."""
        device, queue = self._model.device, (stream, threading.get_ident())
        if self._conversions and queue != self._last_queue and device != HOST:
            if stream and _device.is_capturing(device, stream):
                return
            with contextlib.suppress(InvalidArgument):  # The library logs why a run gave NaN.
                self._core.wait()
            for conversion in self._conversions.values():
                conversion.wait()
        self._last_queue = queue

    def _run(self, addresses: list[int], stream: int | None, event: int = 0) -> None:
        """With None for the stream, the run has ended when this returns."""
        model = self._model
        if missing := self._unspecified(addresses):
            raise InvalidArgument(f"the inputs {missing} have no valid shape, or no values")
        values = self._read_values(addresses)
        shapes = self._shapes + model.output_shapes(self._shapes, values)
        inputs, outputs = range(model.input_count), range(model.input_count, len(shapes))
        views = {p: self._view(p, shapes[p], addresses[p]) for p in inputs if p not in values}
        for place in outputs:
            if -1 not in shapes[place]:
                views[place] = self._output_view(
                    place, shapes[place], addresses[place], stream or 0
                )
        self._follow_last_run(stream)
        feeds = tuple(
            _core.tensor_from_array(values[p]) if p in values else self._feed(p, views[p], stream)
            for p in inputs
        )
        conversions = {p: found for p in outputs if p in views and (found := self._conversion(p))}
        targets = tuple(
            conversions[p].buffer(shapes[p]) if p in conversions else views.get(p) for p in outputs
        )
        for place, result in zip(outputs, self._core.run(feeds, targets, stream), strict=True):
            if place in conversions:
                conversions[place].run(result, views[place], stream)
            elif place not in views:
                self._deliver_late(place, result, addresses[place], stream or 0)
        if event and stream is not None and model.device != HOST:
            _device.record_event(model.device, event, stream)

    def execute_async_v3(self, stream_handle: Any) -> bool:
        stream = _address(stream_handle)
        with self._failure("execute_async_v3"):
            self._run(self._addresses, stream, self._event)
            return True
        return False

    def _execute(self, call: str, bindings: Sequence[Any], stream: int | None, event: int) -> bool:
        """Version 8 lists the bindings of every profile, and later versions only the tensors."""
        addresses, count = list(map(_address, bindings)), len(self._model.bindings)
        first = self._profile_index * count if len(addresses) > count else 0
        with self._failure(call):
            if len(addresses) < first + count:
                raise InvalidArgument(f"there are {len(addresses)} bindings, not {first + count}")
            self._run(addresses[first : first + count], stream, event)
            return True
        return False

    def execute_v2(self, bindings: Sequence[Any]) -> bool:
        return self._execute("execute_v2", bindings, None, 0)

    # Only version 8 has the rest.

    def execute_async_v2(
        self, bindings: Sequence[Any], stream_handle: Any, input_consumed: Any = None
    ) -> bool:
        self._model.note_version_8()
        stream, event = _address(stream_handle), _address(input_consumed)
        return self._execute("execute_async_v2", bindings, stream, event)

    def _takes_batch(self, batch_size: int) -> bool:
        self._model.note_version_8()
        with self._failure("execute"):
            if batch_size != 1:
                raise InvalidArgument("batch_size must be 1, since the shapes include the batch")
            return True
        return False

    def execute(self, batch_size: int = 1, bindings: Sequence[Any] = ()) -> bool:
        return self._takes_batch(batch_size) and self.execute_v2(bindings)

    def execute_async(
        self,
        batch_size: int = 1,
        bindings: Sequence[Any] = (),
        stream_handle: Any = 0,
        input_consumed: Any = None,
    ) -> bool:
        return self._takes_batch(batch_size) and self.execute_async_v2(
            bindings, stream_handle, input_consumed
        )

    def set_binding_shape(self, binding: int, shape: Iterable[int]) -> bool:
        return self.set_input_shape(self.engine._tensor_of(binding), shape)

    def get_binding_shape(self, binding: int) -> Dims:
        return self.get_tensor_shape(self.engine._tensor_of(binding))

    def get_strides(self, binding: int) -> Dims:
        return self.get_tensor_strides(self.engine._tensor_of(binding))

    def set_shape_input(self, binding: int, shape: Iterable[int]) -> bool:
        name, numbers = self.engine._tensor_of(binding), np.array(shape_of(shape), np.int64)
        with self._failure("set_shape_input"):
            place = self._input_place(name)
            if place not in self._model.shape_inputs:
                raise InvalidArgument(f"'{name}' is not a shape input")
            self._given_values[place] = numbers
            self._values_at(place, 0)
            return True
        return False

    def get_shape(self, binding: int) -> list[int]:
        place = self._input_place(self.engine._tensor_of(binding))
        return list(self._values_at(place, self._addresses[place]).ravel().tolist())
