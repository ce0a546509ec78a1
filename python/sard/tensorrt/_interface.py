"""What an engine shows to a script: its tensors and its optimisation profiles.

The builder keeps this in the engine's note, as JSON. For an engine from `sard build` or
`sard trtexec`, it follows from the model and the shapes that the engine was tuned for."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from .. import _core, _errors
from .._errors import InvalidArgument
from .._ports import TENSOR, Port
from ._basics import ONNX_TYPES, Shape, shape_of
from ._enums import DataType

_KEY = "tensorrt"
# TensorRT has no float64, and gives such a tensor as float32.
_DATA_TYPES = {number: dtype for dtype, number in ONNX_TYPES.items()} | {11: DataType.FLOAT}
_FAMILIES = ({DataType.FLOAT, DataType.HALF, DataType.BF16}, {DataType.INT32, DataType.INT64})


class Range(NamedTuple):
    """Of an input's shape, or of a shape input's elements."""

    min: Shape
    opt: Shape
    max: Shape

    def is_ordered(self) -> bool:
        return len(self.min) == len(self.max) and self.holds(self.opt)

    def holds(self, numbers: Shape) -> bool:
        return len(numbers) == len(self.min) and all(
            least <= number <= most
            for least, number, most in zip(self.min, numbers, self.max, strict=True)
        )


@dataclass
class Profile:
    shapes: dict[str, Range] = field(default_factory=dict)
    values: dict[str, Range] = field(default_factory=dict)


@dataclass
class Binding:
    """An input or output, as the script names and stores it."""

    name: str
    dtype: DataType
    shape: Shape = ()  # of an input, with -1 for a size that varies


def fits(shape: Shape, declared: Shape) -> bool:
    return len(shape) == len(declared) and all(
        wanted in (-1, size) for size, wanted in zip(shape, declared, strict=True)
    )


def required_inputs(model: _core.Model) -> list[Port]:
    """An input that has a default is a constant, as in TensorRT."""
    return [port for port in model.inputs if not port.has_default]


def _binding_of(port: Port, is_input: bool) -> Binding:
    if port.kind != TENSOR or port.element_type not in _DATA_TYPES:
        raise _errors.NotImplemented(
            f"'{port.name}' is a {port.type_text}, for which TensorRT's API has no type; run the "
            "model with sard.InferenceSession"
        )
    if is_input and port.shape is None:
        raise _errors.NotImplemented(f"the model does not declare the rank of input '{port.name}'")
    sizes = (port.shape or ()) if is_input else ()
    shape = tuple(size if isinstance(size, int) else -1 for size in sizes)
    return Binding(port.name, _DATA_TYPES[port.element_type], shape)


def _check_binding(binding: Binding, own: Binding) -> None:
    types = {binding.dtype, own.dtype}
    if len(types) > 1 and not any(types <= family for family in _FAMILIES):
        raise InvalidArgument(
            f"'{binding.name}' is {own.dtype} in the model, and cannot become {binding.dtype}"
        )
    if not fits(binding.shape, own.shape) or min(binding.shape, default=0) < -1:
        raise InvalidArgument(
            f"input '{binding.name}' has the shape {own.shape} in the model, and cannot have "
            f"{binding.shape}; export the model with the axes that must vary"
        )


def _check_profile(profile: Profile, number: int, inputs: list[Binding]) -> None:
    for name, limits in (*profile.shapes.items(), *profile.values.items()):
        if not limits.is_ordered():
            raise InvalidArgument(f"profile {number} does not have min <= opt <= max for '{name}'")
    for binding in inputs:
        if binding.name not in profile.shapes and -1 in binding.shape:
            raise InvalidArgument(
                f"input '{binding.name}' has the dynamic shape {binding.shape}, but optimization "
                f"profile {number} has no range for it"
            )
        for shape in profile.shapes.get(binding.name, ()):
            if not fits(shape, binding.shape) or min(shape, default=0) < 0:
                raise InvalidArgument(
                    f"input '{binding.name}' has the shape {binding.shape}, which {shape} of "
                    f"optimization profile {number} does not fit"
                )


def _read_bindings(entries: Any) -> list[Binding]:
    return [Binding(str(e["name"]), DataType(e["dtype"]), shape_of(e["shape"])) for e in entries]


def _read_ranges(entries: Any) -> dict[str, Range]:
    return {name: Range(*map(shape_of, limits)) for name, limits in entries.items()}


def _read_hint(options: Mapping[str, str], name: str, binding: Binding) -> Shape | None:
    sizes = options.get(f"{name}:{binding.name}", "").split("x")
    shape = tuple(map(int, sizes)) if all(size.isdecimal() for size in sizes) else None
    return shape if shape and fits(shape, binding.shape) else None


@dataclass
class Interface:
    """The tensors are in the model's order."""

    inputs: list[Binding]
    outputs: list[Binding]
    profiles: list[Profile] = field(default_factory=lambda: [Profile()])
    name: str = "Unnamed Network 0"
    allows_tf32: bool = False
    limits_shapes: bool = True

    @classmethod
    def of_model(cls, model: _core.Model) -> Self:
        inputs = [_binding_of(port, True) for port in required_inputs(model)]
        outputs = [_binding_of(port, False) for port in model.outputs]
        taken = {binding.name for binding in inputs}
        for binding in outputs:  # In ONNX, an input may be an output too.
            while binding.name in taken:
                binding.name += "_output"
            taken.add(binding.name)
        return cls(inputs, outputs)

    @classmethod
    def of_hints(cls, model: _core.Model, options: Mapping[str, str]) -> Self:
        """Those shapes limit nothing, as the manual says of them."""
        result = cls.of_model(model)
        result.limits_shapes = False
        for binding in result.inputs:
            least, usual, most = (
                _read_hint(options, name, binding) for name in ("min_shape", "shape", "max_shape")
            )
            if usual := usual or most or least:
                result.profiles[0].shapes[binding.name] = Range(
                    least or usual, usual, most or usual
                )
        return result

    def to_note(self) -> str:
        return json.dumps({_KEY: dataclasses.asdict(self)})

    @classmethod
    def of_note(cls, note: str) -> Self | None:
        """None if the note is someone else's. The caller checks the result against the model."""
        if not note.startswith(f'{{"{_KEY}"'):
            return None
        try:
            stored = json.loads(note)[_KEY]
            profiles = [
                Profile(_read_ranges(entry["shapes"]), _read_ranges(entry["values"]))
                for entry in stored["profiles"]
            ]
            inputs, outputs = _read_bindings(stored["inputs"]), _read_bindings(stored["outputs"])
            return cls(inputs, outputs, profiles, str(stored["name"]), bool(stored["allows_tf32"]))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as failure:
            raise InvalidArgument(f"the engine's profiles are damaged: {failure!r}") from failure

    def check(self, own: "Interface") -> None:
        """Fails unless this can stand for the model whose own interface is `own`."""
        if (len(self.inputs), len(self.outputs)) != (len(own.inputs), len(own.outputs)):
            raise InvalidArgument("the engine's list of tensors is not that of its model")
        bindings = self.inputs + self.outputs
        names = [binding.name for binding in bindings]
        if len(set(names)) < len(names):
            raise InvalidArgument(f"two inputs or outputs have the same name: {names}")
        for binding, models in zip(bindings, own.inputs + own.outputs, strict=True):
            _check_binding(binding, models)
        if not self.profiles:
            raise InvalidArgument("the engine has no optimization profile")
        for number, profile in enumerate(self.profiles):
            _check_profile(profile, number, self.inputs)

    def range_of(self, binding: Binding, profile: Profile) -> Range:
        return profile.shapes.get(binding.name) or Range(*[binding.shape] * 3)

    def settled_shape(self, binding: Binding) -> Shape:
        """An input's shape, in which a size is fixed if every profile allows only that one."""
        shapes = [shape for profile in self.profiles for shape in self.range_of(binding, profile)]
        return tuple(
            sizes[0] if len(set(sizes)) == 1 else -1 for sizes in zip(*shapes, strict=True)
        )

    def hints(self, own: "Interface") -> dict[str, str]:
        """The library's options for the shapes to tune for, under the model's own names."""
        options = {}
        for binding, models in zip(self.inputs, own.inputs, strict=True):
            least, usual, most = zip(
                *(self.range_of(binding, p) for p in self.profiles), strict=True
            )
            shapes = {
                "shape": usual[0],
                "min_shape": tuple(map(min, zip(*least, strict=True))),
                "max_shape": tuple(map(max, zip(*most, strict=True))),
            }
            for name, shape in shapes.items() if -1 in models.shape else ():
                options[f"{name}:{models.name}"] = "x".join(map(str, shape))
        return options
