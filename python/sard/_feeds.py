"""Turns feeds that are not plain arrays into tensors: lists, scalars, sequences and maps."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _core
from ._element_types import STRING, Array, dtype_of, name_of
from ._errors import InvalidArgument
from ._ports import MAP, NONE, SEQUENCE, TENSOR, Port
from ._values import OrtValue

_INT64 = 7
_WHOLE_TYPES = ("int", "uint", "bool")


def convert_keeping_meaning(given: object, element_type: int, name: str) -> Array:
    """An array of `element_type`. Rounding to a float type is allowed; any other change is not."""
    dtype = dtype_of(element_type)
    if element_type == STRING:
        return np.asarray(given, dtype=object)
    try:
        source = np.asarray(given)
        if source.dtype == object:
            source = np.asarray(source.tolist())
    except ValueError as error:
        raise InvalidArgument(f"input '{name}' is not a rectangular array: {error}") from None
    if source.dtype == dtype:
        return source
    refusal = f"input '{name}' takes {dtype.name}, which cannot hold"
    if source.size and not np.can_cast(source.dtype, np.complex128, "same_kind"):
        raise InvalidArgument(f"{refusal} {source.ravel()[:1].tolist()[0]!r}")
    if source.dtype.kind == "c" and dtype.kind != "c":
        raise InvalidArgument(f"{refusal} complex numbers")
    with np.errstate(all="ignore"):
        result = source.astype(dtype)
        if name_of(element_type).startswith(_WHOLE_TYPES):
            changed = (result.astype(source.dtype) != source) | ((source < 0) != (result < 0))
        else:
            changed = np.isfinite(source) & ~np.isfinite(result)
    if changed.any():
        raise InvalidArgument(f"{refusal} {source[changed].tolist()[0]!r}")
    return result


def _tensor(given: object, element_type: int, name: str) -> _core.Tensor:
    if isinstance(given, OrtValue):
        return given._tensor
    if hasattr(given, "__array__"):  # It has a type of its own, and so is never cast.
        return _core.tensor_from_array(np.asarray(given))
    if not element_type:
        raise InvalidArgument(f"input '{name}' declares no element type, so it needs an array")
    return _core.tensor_from_array(convert_keeping_meaning(given, element_type, name))


def _map(given: Mapping[Any, Any], port: Port) -> _core.Tensor:
    key_type = STRING if "map(string" in port.type_text else _INT64
    return _core.map_from_columns(
        _tensor(list(given), key_type, port.name),
        _tensor(list(given.values()), port.element_type, port.name),
    )


def _sequence(given: Iterable[object], port: Port) -> _core.Tensor:
    items = tuple(
        _map(item, port)
        if isinstance(item, Mapping)
        else _tensor(item, port.element_type, port.name)
        for item in given
    )
    return _core.sequence_from_items(items[0].element_type if items else port.element_type, items)


def feed_to_tensor(given: object, port: Port) -> _core.Tensor | None:
    """The value to give for `port`, or None to leave the input out."""
    if given is None or (isinstance(given, OrtValue) and given._tensor.kind == NONE):
        if port.is_optional or port.has_default or port.is_unused:
            return None
        raise InvalidArgument(f"input '{port.name}' is None, but it is not optional")
    if isinstance(given, OrtValue):
        return given._tensor
    if port.kind == TENSOR and not isinstance(given, Mapping):
        return _tensor(given, port.element_type, port.name)
    if port.kind == SEQUENCE and isinstance(given, list | tuple):
        return _sequence(given, port)
    if port.kind == MAP:
        if isinstance(given, list) and len(given) == 1:  # skl2onnx's way to give one map
            given = given[0]
        if isinstance(given, Mapping):
            return _map(given, port)
    raise InvalidArgument(
        f"input '{port.name}' takes {port.type_text}, but was given {type(given).__name__}"
    )
