"""The runtime, and a loaded engine with the calls by name and version 8's calls by binding."""

import functools
import json
from typing import Any

from .._devices import Device
from .._errors import InvalidArgument
from ._basics import (
    Dims,
    IHostMemory,
    ILogger,
    LoggedFailure,
    Scoped,
    Shape,
    bytes_of,
    require_logger,
)
from ._context import IExecutionContext
from ._device import choose_device
from ._enums import (
    DataType,
    EngineCapability,
    ExecutionContextAllocationStrategy,
    ProfilingVerbosity,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)
from ._model import LoadedModel

_PROFILE_SUFFIX = " [profile {}]"


class ICudaEngine(Scoped):
    """A query for a tensor that does not exist logs an error, as in TensorRT."""

    has_implicit_batch_dimension = refittable = False
    max_batch_size = 1
    # A context allocates its own memory, so a script need not give it any.
    device_memory_size = device_memory_size_v2 = num_aux_streams = 0
    engine_capability = EngineCapability.STANDARD
    profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY

    def __init__(self, contents: bytes, device: Device, logger: ILogger) -> None:
        self._contents, self._logger = contents, logger
        self._model = LoadedModel(contents, device, logger)
        self.name = self._model.interface.name
        self.num_io_tensors = len(self._model.bindings)
        self.num_optimization_profiles = len(self._model.interface.profiles)
        self.num_bindings = self.num_io_tensors * self.num_optimization_profiles

    def _failure(self, call: str) -> LoggedFailure:
        return LoggedFailure(self._logger, f"ICudaEngine.{call}")

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._contents)

    @functools.cached_property
    def num_layers(self) -> int:
        return len(json.loads(self._model.core.describe())["steps"])

    def create_execution_context(
        self, strategy: ExecutionContextAllocationStrategy | None = None
    ) -> IExecutionContext | None:
        with self._failure("create_execution_context"):
            return IExecutionContext(self, self._model, self._logger)
        return None

    create_execution_context_without_device_memory = create_execution_context

    def get_tensor_name(self, index: int) -> str | None:
        with self._failure("get_tensor_name"):
            if not 0 <= index < self.num_io_tensors:
                raise InvalidArgument(f"there is no tensor {index} among {self.num_io_tensors}")
            return self._model.bindings[index].name
        return None

    def get_tensor_mode(self, name: str) -> TensorIOMode:
        if name not in self._model.places:
            return TensorIOMode.NONE
        is_input = self._model.places[name] < self._model.input_count
        return TensorIOMode.INPUT if is_input else TensorIOMode.OUTPUT

    def get_tensor_shape(self, name: str) -> Dims:
        with self._failure("get_tensor_shape"):
            return Dims(self._model.shapes[self._model.place_of(name)])
        return Dims()

    def get_tensor_dtype(self, name: str) -> DataType:
        with self._failure("get_tensor_dtype"):
            return self._model.dtype_at(self._model.place_of(name))
        return DataType.FLOAT

    def is_shape_inference_io(self, name: str) -> bool:
        return self._model.places.get(name) in self._model.shape_inputs

    def get_tensor_location(self, name: str) -> TensorLocation:
        """On the CPU too, since scripts use this to pick out the shape inputs."""
        return TensorLocation.HOST if self.is_shape_inference_io(name) else TensorLocation.DEVICE

    def get_tensor_format(self, name: str, profile_index: int = 0) -> TensorFormat:
        return TensorFormat.LINEAR

    def get_tensor_format_desc(self, name: str, profile_index: int = 0) -> str:
        return f"Row major linear {self.get_tensor_dtype(name).name} format"

    def get_tensor_vectorized_dim(self, name: str, profile_index: int = 0) -> int:
        return -1

    def get_tensor_profile_shape(self, name: str, profile_index: int) -> list[Dims]:
        """An output has the shapes that follow from the inputs' min, opt and max."""
        with self._failure("get_tensor_profile_shape"):
            place = self._model.place_of(name)
            return [Dims(shape) for shape in self._model.range_at(place, profile_index)]
        return []

    def get_tensor_profile_values(self, name: Any, profile_index: Any) -> list[list[int]]:
        """TensorRT's releases differ in the order of these arguments."""
        if isinstance(profile_index, str):
            name, profile_index = profile_index, name
        with self._failure("get_tensor_profile_values"):
            values: tuple[Shape, ...] = self._model.profile(profile_index).values.get(name, ())
            return [list(numbers) for numbers in values]
        return []

    def __len__(self) -> int:
        return self.num_bindings if self._model.speaks_version_8 else self.num_io_tensors

    def __getitem__(self, key: int | str) -> Any:
        if isinstance(key, str):
            return self._find_binding(key)
        return self._binding_name(range(len(self))[key])

    # Version 8 repeats the tensors for each profile, and numbers these bindings.

    def _binding_name(self, index: int) -> str:
        profile, place = divmod(index, self.num_io_tensors)
        suffix = _PROFILE_SUFFIX.format(profile) if profile else ""
        return self._model.bindings[place].name + suffix

    def _find_binding(self, name: str) -> int:
        names = map(self._binding_name, range(self.num_bindings))
        return next((index for index, found in enumerate(names) if found == name), -1)

    def _tensor_of(self, binding: int | str) -> str:
        """The name of a binding's tensor, or else a text that names no tensor."""
        self._model.note_version_8()
        index = self._find_binding(binding) if isinstance(binding, str) else binding
        if not 0 <= index < self.num_bindings:
            return f"binding {binding}"
        return self._model.bindings[index % self.num_io_tensors].name

    def get_binding_index(self, name: str) -> int:
        self._model.note_version_8()
        return self._find_binding(name)

    def get_binding_name(self, index: int) -> str | None:
        self._model.note_version_8()
        return self._binding_name(index) if 0 <= index < self.num_bindings else None

    def binding_is_input(self, index: int | str = -1, *, name: str = "") -> bool:
        return self.get_tensor_mode(self._tensor_of(name or index)) == TensorIOMode.INPUT

    def get_binding_shape(self, index: int | str = -1, *, name: str = "") -> Dims:
        return self.get_tensor_shape(self._tensor_of(name or index))

    def get_binding_dtype(self, index: int | str = -1, *, name: str = "") -> DataType:
        return self.get_tensor_dtype(self._tensor_of(name or index))

    def get_location(self, index: int | str = -1, *, name: str = "") -> TensorLocation:
        return self.get_tensor_location(self._tensor_of(name or index))

    def get_binding_format(self, index: int) -> TensorFormat:
        return self.get_tensor_format(self._tensor_of(index))

    def is_shape_binding(self, binding: int) -> bool:
        return self.is_shape_inference_io(self._tensor_of(binding))

    def is_execution_binding(self, binding: int) -> bool:
        return not self.is_shape_binding(binding)

    def get_profile_shape(self, profile_index: int, binding: int | str) -> list[Dims]:
        return self.get_tensor_profile_shape(self._tensor_of(binding), profile_index)

    def get_profile_shape_input(self, profile_index: int, binding: int | str) -> list[list[int]]:
        return self.get_tensor_profile_values(self._tensor_of(binding), profile_index)


def _without_metadata(contents: bytes) -> bytes:
    """Ultralytics writes the length of a JSON object, and that object, before the engine."""
    end = 4 + int.from_bytes(contents[:4], "little")
    has_metadata = contents[4:5] == b"{" and contents[end - 1 : end] == b"}"
    return contents[end:] if has_metadata else contents


class Runtime(Scoped):
    DLA_core = -1
    num_DLA_cores = 0
    max_threads = 1
    engine_host_code_allowed = False

    def __init__(self, logger: ILogger) -> None:
        self.logger = require_logger(logger)

    def deserialize_cuda_engine(self, serialized_engine: Any) -> ICudaEngine | None:
        contents = _without_metadata(bytes_of(serialized_engine))
        with LoggedFailure(self.logger, "Runtime.deserialize_cuda_engine"):
            return ICudaEngine(contents, choose_device(self.logger), self.logger)
        return None
