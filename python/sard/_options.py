"""The options of a session and of a run, and how they map to the library's."""

import enum
import operator
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from . import _core
from ._errors import InvalidArgument
from ._values import OrtValue
from ._weights import DataFile, Initializer, Weights


class Choice(enum.IntEnum):
    """Compares as its number and prints as its name, like ONNX Runtime's enumerations."""

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"


class GraphOptimizationLevel(Choice):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(Choice):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(Choice):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


# The values of the library's option "optimize".
OPTIMIZATION_LEVELS = {
    "none": GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "all": GraphOptimizationLevel.ORT_ENABLE_ALL,
}
_LEVEL_NAMES = {level: name for name, level in OPTIMIZATION_LEVELS.items()}


def _coerce(name: str, kind: Any, given: Any) -> object:
    try:
        if kind is str:
            return os.fsdecode(given)
        if kind is bool:
            return bool(given if isinstance(given, np.bool_ | None) else operator.index(given))
        return kind(operator.index(given)) if isinstance(kind, type) else given
    except (TypeError, ValueError):
        raise TypeError(f"{name} takes {kind.__name__}, not {given!r}") from None


def _entry(entries: dict[str, str], key: str, owner: str) -> str:
    if key not in entries:
        raise RuntimeError(f"{owner} does not have configuration with key: {key}")
    return entries[key]


def _add_entry(entries: dict[str, str], key: str, value: str) -> None:
    if not isinstance(key, str) or not isinstance(value, str):
        raise TypeError(f"a configuration entry's key and value must be str: {key!r}, {value!r}")
    entries[key] = value


def _check_lengths(**lists: Sequence[object]) -> None:
    lengths = {name: len(items) for name, items in lists.items()}
    if len(set(lengths.values())) > 1:
        raise InvalidArgument(f"the lists must be equally long, but their lengths are {lengths}")


@dataclass(slots=True, eq=False, kw_only=True)
class SessionOptions:
    """How a session loads and runs its model. A session keeps a copy."""

    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    intra_op_num_threads: int = 0
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""

    # Sard accepts the attributes below, and they have no effect. None would change a result.
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    inter_op_num_threads: int = 0
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, init=False, repr=False)
    _fixed_sizes: dict[str, int] = field(default_factory=dict, init=False, repr=False)
    _weights: dict[str, Weights] = field(default_factory=dict, init=False, repr=False)
    _plugins: list[str] = field(default_factory=list, init=False, repr=False)

    def __setattr__(self, name: str, given: object) -> None:
        kind = SessionOptions.__annotations__.get(name)
        object.__setattr__(self, name, _coerce(name, kind, given))

    def add_session_config_entry(self, key: str, value: str) -> None:
        """A key `sard.NAME` sets the library's option NAME, such as `sard.timeout`."""
        _add_entry(self._entries, key, value)

    def get_session_config_entry(self, key: str) -> str:
        return _entry(self._entries, key, "SessionOptions")

    def add_free_dimension_override_by_name(self, name: str, value: int) -> None:
        """The inputs' axes called `name` must have this size, and the model is optimised for it."""
        self._fix_size(f"fix_axis:{name}", value)

    def add_free_dimension_override_by_denotation(self, denotation: str, value: int) -> None:
        """Fixes the size of the inputs' axes that have this denotation, such as DATA_BATCH."""
        self._fix_size(f"fix_denotation:{denotation}", value)

    def has_providers(self) -> bool:
        return False

    def register_custom_ops_library(self, path: str | os.PathLike[str]) -> None:
        """Sessions with these options get the operators of a library for Sard or ONNX Runtime."""
        self._plugins.append(str(Path(os.fsdecode(path)).resolve()))

    def add_initializer(self, name: str, value: OrtValue) -> None:
        """Replaces the initializer `name`, if the model has one. A session copies the value."""
        self._add_weights("initializer", [name], [Initializer(name, value)])

    def add_external_initializers(self, names: Sequence[str], values: Sequence[OrtValue]) -> None:
        """Replaces initializers that the model must have. Their data files need not exist."""
        _check_lengths(names=names, values=values)
        self._add_weights("external_initializer", names, list(map(Initializer, names, values)))

    def add_external_initializers_from_files_in_memory(
        self, names: Sequence[str], buffers: Sequence[object], lengths: Sequence[int]
    ) -> None:
        """Gives the contents of the external data files that the model calls `names`."""
        _check_lengths(names=names, buffers=buffers, lengths=lengths)
        self._add_weights("data_file", names, list(map(DataFile, names, buffers, lengths)))

    def _fix_size(self, option: str, size: int) -> None:
        """As in ONNX Runtime, the first size for an axis counts, and a negative one leaves it."""
        self._fixed_sizes.setdefault(option, operator.index(size))

    def _add_weights(self, kind: str, names: Sequence[str], weights: list[Weights]) -> None:
        added: dict[str, Weights] = {}
        for name, contents in zip(names, weights, strict=True):
            key = f"{kind}:{name}"
            if key in self._weights or key in added:
                raise InvalidArgument(f"'{name}' has already been added to these options")
            added[key] = contents
        self._weights |= added

    def _library_options(self) -> dict[str, str | _core.Tensor]:
        """A key with a prefix is not an option: extension/load.c says where each one goes."""
        options: dict[str, str | _core.Tensor] = {
            "optimize": _LEVEL_NAMES.get(self.graph_optimization_level, "all"),
            "threads": str(max(self.intra_op_num_threads, 0)),
        }
        options |= {name: str(size) for name, size in self._fixed_sizes.items() if size >= 0}
        options |= {f"session_entry:{key}": text for key, text in self._entries.items()}
        options |= {key: weights.tensor() for key, weights in self._weights.items()}
        if self._plugins:
            options["plugin"] = "\0".join(self._plugins)
        return options


class RunOptions(_core.CancelFlag):
    """Set `terminate`, from any thread, to stop every run that was given these options."""

    __slots__ = (
        "_entries",
        "log_severity_level",
        "log_verbosity_level",
        "logid",
        "only_execute_path_to_fetches",
    )

    def __init__(self) -> None:
        self._entries: dict[str, str] = {}
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False

    def add_run_config_entry(self, key: str, value: str) -> None:
        _add_entry(self._entries, key, value)

    def get_run_config_entry(self, key: str) -> str:
        return _entry(self._entries, key, "RunOptions")
