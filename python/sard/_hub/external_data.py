"""Finds the files of external data that an ONNX file refers to, without reading its weights."""

import mmap
from collections.abc import Iterator
from pathlib import Path

# For each of ONNX's messages, the numbers of the fields that may lead to a tensor.
_CHILDREN = {
    "model": {7: "graph", 25: "function"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor", 15: "sparse"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph", 22: "sparse", 23: "sparse"},
    "sparse": {1: "tensor", 2: "tensor"},
}
_TENSOR_ENTRY, _TENSOR_IS_EXTERNAL, _ENTRY_KEY, _ENTRY_TEXT = 13, 14, 1, 2
_VARINT, _BYTES, _FIXED_SIZES = 0, 2, {1: 8, 5: 4}

Buffer = bytes | mmap.mmap


def _varint(data: Buffer, at: int, end: int) -> tuple[int, int]:
    """The number, and where it ends."""
    number = 0
    for count, byte in enumerate(data[at : min(at + 10, end)]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise ValueError("a number is cut short")


def _fields(data: Buffer, message: slice) -> Iterator[tuple[int, int | slice]]:
    """Yields each field's number, with its integer or the place of its bytes."""
    at, end = message.start, message.stop
    while at < end:
        tag, at = _varint(data, at, end)
        number, wire_type = tag >> 3, tag & 7
        if wire_type in _FIXED_SIZES:
            at += _FIXED_SIZES[wire_type]
        elif wire_type == _VARINT:
            integer, at = _varint(data, at, end)
            yield number, integer
        elif wire_type == _BYTES:
            size, start = _varint(data, at, end)
            at = start + size
            if at <= end:
                yield number, slice(start, at)
        else:
            raise ValueError("it is not in the protobuf format")
    if at > end:
        raise ValueError("a field is cut short")


def _location(data: Buffer, tensor: slice) -> bytes | None:
    location, is_external = b"", False
    for number, content in _fields(data, tensor):
        if number == _TENSOR_IS_EXTERNAL:
            is_external = content == 1
        elif number == _TENSOR_ENTRY and isinstance(content, slice):
            entry = {key: data[at] for key, at in _fields(data, content) if isinstance(at, slice)}
            if entry.get(_ENTRY_KEY) == b"location":
                location = entry.get(_ENTRY_TEXT, b"")
    return location if is_external else None


def locations_in(data: Buffer) -> list[str]:
    """The locations, sorted. Raises ValueError for bytes that are not a protobuf message."""
    locations = set()
    pending = [("model", slice(0, len(data)))]
    while pending:
        kind, message = pending.pop()
        if kind == "tensor":
            locations.add(_location(data, message))
        else:
            pending += [
                (_CHILDREN[kind][number], content)
                for number, content in _fields(data, message)
                if number in _CHILDREN[kind] and isinstance(content, slice)
            ]
    return sorted(name.decode(errors="replace") for name in locations if name is not None)


def locations_of(model: Path) -> list[str]:
    with model.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return locations_in(data)
