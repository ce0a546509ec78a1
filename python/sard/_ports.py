"""What a model says about itself: its inputs, its outputs and its metadata."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

# The values of sard_kind.
TENSOR, SEQUENCE, MAP, NONE = range(4)


class Port(NamedTuple):
    """A sard_port. The extension fills the fields by position."""

    name: str
    type_text: str
    kind: int
    element_type: int
    shape: tuple[int | str | None, ...] | None
    is_optional: bool
    has_default: bool
    is_unused: bool


class NodeArg:
    """An input or output. A size that may vary is its name, or None when it has none."""

    __slots__ = ("_shape", "name", "type")

    def __init__(self, port: Port) -> None:
        self.name = port.name
        self.type = port.type_text
        self._shape = list(port.shape if port.shape and port.kind == TENSOR else ())

    @property
    def shape(self) -> list[Any]:
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self._shape})"


@dataclass
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]

    @classmethod
    def _from_description(cls, description: Mapping[str, Any]) -> "ModelMetadata":
        return cls(
            producer_name=description["producer_name"],
            graph_name=description["graph_name"],
            domain=description["domain"],
            description=description["description"],
            graph_description=description["graph_description"],
            version=description["model_version"],
            custom_metadata_map=description["metadata"],
        )
