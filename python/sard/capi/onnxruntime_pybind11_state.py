"""The exceptions, and the other names that ONNX Runtime's extension module defines."""

from .._devices import OrtDevice
from .._errors import (
    EPFail,
    Fail,
    InvalidArgument,
    InvalidGraph,
    InvalidProtobuf,
    NoSuchFile,
    NotImplemented,
)
from .._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from .._ports import ModelMetadata, NodeArg
from .._process import set_default_logger_severity
from .._providers import get_all_providers, get_available_providers, get_device
from .._values import OrtValue

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "ExecutionMode",
    "ExecutionOrder",
    "Fail",
    "GraphOptimizationLevel",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelMetadata",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NodeArg",
    "NotFound",
    "NotImplemented",
    "OrtDevice",
    "OrtValue",
    "RunOptions",
    "RuntimeException",
    "SessionOptions",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]


# Sard raises none of the following, but programs name them in `except` clauses.
class DeviceReset(RuntimeError): ...


class EngineError(RuntimeError): ...


class ModelLoadCanceled(RuntimeError): ...


class ModelLoaded(RuntimeError): ...


class ModelRequiresCompilation(RuntimeError): ...


class NoModel(RuntimeError): ...


class NotFound(RuntimeError): ...


class RuntimeException(RuntimeError): ...
