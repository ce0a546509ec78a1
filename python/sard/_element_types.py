"""ONNX's element types: their numbers, their names in ONNX, and numpy's types for them."""

import functools
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt

from ._errors import InvalidArgument

Array = npt.NDArray[Any]


class ElementType(NamedTuple):
    name: str
    scalar: type | str  # numpy's type, or the name of one in ml_dtypes
    packed_bits: int = 0  # for a type narrower than a byte


STRING = 8

_TYPES = {
    1: ElementType("float", np.float32),
    2: ElementType("uint8", np.uint8),
    3: ElementType("int8", np.int8),
    4: ElementType("uint16", np.uint16),
    5: ElementType("int16", np.int16),
    6: ElementType("int32", np.int32),
    7: ElementType("int64", np.int64),
    STRING: ElementType("string", np.object_),
    9: ElementType("bool", np.bool_),
    10: ElementType("float16", np.float16),
    11: ElementType("double", np.float64),
    12: ElementType("uint32", np.uint32),
    13: ElementType("uint64", np.uint64),
    14: ElementType("complex64", np.complex64),
    15: ElementType("complex128", np.complex128),
    16: ElementType("bfloat16", "bfloat16"),
    17: ElementType("float8e4m3fn", "float8_e4m3fn"),
    18: ElementType("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ElementType("float8e5m2", "float8_e5m2"),
    20: ElementType("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ElementType("uint4", "uint4", 4),
    22: ElementType("int4", "int4", 4),
    23: ElementType("float4e2m1", "float4_e2m1fn", 4),
    24: ElementType("float8e8m0", "float8_e8m0fnu"),
    25: ElementType("uint2", "uint2", 2),
    26: ElementType("int2", "int2", 2),
}
_NUMBERS_IN_ML_DTYPES = {
    entry.scalar: number for number, entry in _TYPES.items() if isinstance(entry.scalar, str)
}
NUMBERS_BY_TEXT = {f"tensor({entry.name})": number for number, entry in _TYPES.items()}


def dtype_of(number: int) -> np.dtype[Any]:
    scalar = _TYPES[number].scalar
    if isinstance(scalar, str):
        import ml_dtypes  # It is slow to import, and few models need it.

        scalar = getattr(ml_dtypes, scalar)
    return np.dtype(scalar)


@functools.cache
def _number_of_dtype(dtype: np.dtype[Any]) -> int | None:
    return next((number for number in _TYPES if dtype_of(number) == dtype), None)


def name_of(number: int) -> str:
    return _TYPES[number].name if number in _TYPES else "undefined"


def bits_of(number: int) -> int:
    return _TYPES[number].packed_bits or 8 * dtype_of(number).itemsize


def number_of(element_type: int | npt.DTypeLike) -> int:
    """The ONNX number of a type that is given as that number or in any way that numpy takes."""
    if isinstance(element_type, int):
        number = element_type if element_type in _TYPES else None
    elif isinstance(element_type, str) and element_type in _NUMBERS_IN_ML_DTYPES:
        number = _NUMBERS_IN_ML_DTYPES[element_type]
    else:
        number = None if element_type is None else _number_of_dtype(np.dtype(element_type))
    if number is None:
        raise InvalidArgument(f"{element_type!r} is not an ONNX element type")
    return number
