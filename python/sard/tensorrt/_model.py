"""What an engine and its contexts share. A tensor's place counts the inputs, then the outputs."""

import functools

from .. import _core
from .._devices import Device
from .._element_types import Array
from .._errors import InvalidArgument
from .._source import Source
from ._basics import ILogger, Shape
from ._enums import DataType, Severity
from ._interface import Interface, Profile, Range, required_inputs

_ENGINE_MAGIC = b"\x89SARD"
# It stands for an output of which not even the rank is known.
UNKNOWN_SHAPE = (-1,)


class LoadedModel:
    def __init__(self, contents: bytes, device: Device, logger: ILogger) -> None:
        source = Source(contents)
        if not contents.startswith(_ENGINE_MAGIC):
            source.inspect({})  # Its error names what the bytes are, such as a TensorRT engine.
            raise InvalidArgument("this is an ONNX model, not an engine; build one with Builder")
        options = _core.engine_options(contents)
        noted = Interface.of_note(options.get("note", ""))
        tf32 = "1" if noted and noted.allows_tf32 else "0"
        self.core = source.load({"provider": str(device), "tf32": tf32})
        if noted:
            noted.check(Interface.of_model(self.core))
        self.interface = noted or Interface.of_hints(self.core, options)
        self.device, self._logger = device, logger

        inputs = self.interface.inputs
        self.bindings, self.input_count = inputs + self.interface.outputs, len(inputs)
        self.places = {binding.name: place for place, binding in enumerate(self.bindings)}
        ports = [*required_inputs(self.core), *self.core.outputs]
        self.model_types = [port.element_type for port in ports]
        self.shape_inputs = {place for place, sets in enumerate(self.core.shape_inputs()) if sets}
        self._infer = functools.lru_cache(256)(self.core.output_shapes)
        settled = [self.interface.settled_shape(binding) for binding in inputs]
        self.shapes = settled + self.output_shapes(settled, {})

        self.speaks_version_8 = False
        self._int64: DataType | None = None

    def place_of(self, name: str) -> int:
        if name not in self.places:
            raise InvalidArgument(f"there is no tensor '{name}'; the engine has {[*self.places]}")
        return self.places[name]

    def profile(self, index: int) -> Profile:
        count = len(self.interface.profiles)
        if not 0 <= index < count:
            raise InvalidArgument(f"there is no optimization profile {index} among {count}")
        return self.interface.profiles[index]

    def note_version_8(self) -> None:
        self.speaks_version_8 = True

    def dtype_at(self, place: int) -> DataType:
        """TensorRT 8 stores an int64 tensor as int32, and its scripts rely on that. Sard does too
        if the script has made a call that only version 8 has. The first answer holds for good."""
        dtype = self.bindings[place].dtype
        if dtype != DataType.INT64:
            return dtype
        if self._int64 is None:
            self._int64 = DataType.INT32 if self.speaks_version_8 else DataType.INT64
            if self.speaks_version_8:
                message = "the script uses TensorRT 8's calls, so its int64 tensors are int32"
                self._logger.log(Severity.WARNING, message)
        return self._int64

    def output_shapes(self, shapes: list[Shape], values: dict[int, Array]) -> list[Shape]:
        """`values` has the elements of shape inputs by place, in the model's types."""
        if values:
            tensors = {place: _core.tensor_from_array(array) for place, array in values.items()}
            known = tuple(tensors.get(place, shape) for place, shape in enumerate(shapes))
            found = self.core.output_shapes(known)
        else:
            found = self._infer(tuple(shapes))
        return [UNKNOWN_SHAPE if shape is None else shape for shape in found]

    def range_at(self, place: int, profile_index: int) -> Range:
        profile = self.profile(profile_index)
        ranges = [self.interface.range_of(binding, profile) for binding in self.interface.inputs]
        if place < self.input_count:
            return ranges[place]
        output = place - self.input_count
        return Range(*(self.output_shapes([r[k] for r in ranges], {})[output] for k in range(3)))
