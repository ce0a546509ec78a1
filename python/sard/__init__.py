"""Sard, an ONNX inference runtime. `import sard as ort` runs code written for ONNX Runtime."""

from . import _core, capi
from ._binding import IOBinding
from ._build import build
from ._classifier import ONNXClassifierWrapper
from ._devices import OrtDevice, OrtDeviceVendorId
from ._errors import MemoryExceeded, TimeoutExceeded
from ._gpux import GPUXRuntime
from ._hub import pull
from ._inert import (
    OrtAllocatorType,
    OrtArenaCfg,
    OrtMemoryInfo,
    OrtMemType,
    create_and_register_allocator,
    disable_telemetry_events,
    enable_telemetry_events,
    set_default_logger_verbosity,
    set_global_thread_pool_sizes,
)
from ._libraries import preload_dlls
from ._model_info import ModelInfo
from ._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from ._ports import ModelMetadata, NodeArg
from ._process import set_default_logger_severity, set_seed
from ._providers import get_all_providers, get_available_providers, get_device
from ._session import InferenceSession
from ._values import OrtValue

__version__ = _core.VERSION

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GPUXRuntime",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "MemoryExceeded",
    "ModelInfo",
    "ModelMetadata",
    "NodeArg",
    "ONNXClassifierWrapper",
    "OrtAllocatorType",
    "OrtArenaCfg",
    "OrtDevice",
    "OrtDeviceVendorId",
    "OrtMemType",
    "OrtMemoryInfo",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "TimeoutExceeded",
    "alias_onnxruntime",
    "build",
    "capi",
    "create_and_register_allocator",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "preload_dlls",
    "pull",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_global_thread_pool_sizes",
    "set_seed",
]


def get_version_string() -> str:
    return __version__


def get_build_info() -> str:
    return f"Sard {__version__}"


def alias_onnxruntime() -> None:
    """Makes later imports of `onnxruntime` resolve to Sard, even if the real one is installed."""
    from . import _alias  # It imports importlib.metadata, which is slow.

    _alias.install()
