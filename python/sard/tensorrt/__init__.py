"""TensorRT's Python API for building an engine from ONNX and running it.

`import sard.tensorrt as trt` runs scripts for TensorRT 8, 10 and 11. docs/tensorrt.md has more."""

import builtins

from ._basics import Dims, Dims2, Dims3, Dims4, IHostMemory, ILogger, Logger, nptype, volume
from ._builder import Builder
from ._calibration import (
    IInt8Calibrator,
    IInt8EntropyCalibrator,
    IInt8EntropyCalibrator2,
    IInt8LegacyCalibrator,
    IInt8MinMaxCalibrator,
)
from ._config import IBuilderConfig, IOptimizationProfile, ITimingCache
from ._context import IExecutionContext, IOutputAllocator
from ._engine import ICudaEngine, Runtime
from ._enums import (
    BuilderFlag,
    CalibrationAlgoType,
    DataType,
    DeviceType,
    EngineCapability,
    ErrorCode,
    ExecutionContextAllocationStrategy,
    HardwareCompatibilityLevel,
    LayerType,
    MemoryPoolType,
    NetworkDefinitionCreationFlag,
    OnnxParserFlag,
    PreviewFeature,
    ProfilingVerbosity,
    QuantizationFlag,
    TacticSource,
    TensorFormat,
    TensorIOMode,
    TensorLocation,
)
from ._network import OUT_OF_SCOPE, ILayer, INetworkDefinition, ITensor, OnnxParser, ParserError

# Scripts branch on this. For version 10 they name their tensors, and still ask for a precision with
# flags, where for 11 they would first convert the model with NVIDIA's tools.
__version__ = "10.13.0"

float32, float16, int8, int32, bool, uint8, fp8, bfloat16, int64, int4, fp4 = DataType

__all__ = [
    "Builder",
    "BuilderFlag",
    "CalibrationAlgoType",
    "DataType",
    "DeviceType",
    "Dims",
    "Dims2",
    "Dims3",
    "Dims4",
    "EngineCapability",
    "ErrorCode",
    "ExecutionContextAllocationStrategy",
    "HardwareCompatibilityLevel",
    "IBuilderConfig",
    "ICudaEngine",
    "IExecutionContext",
    "IHostMemory",
    "IInt8Calibrator",
    "IInt8EntropyCalibrator",
    "IInt8EntropyCalibrator2",
    "IInt8LegacyCalibrator",
    "IInt8MinMaxCalibrator",
    "ILayer",
    "ILogger",
    "INetworkDefinition",
    "IOptimizationProfile",
    "IOutputAllocator",
    "ITensor",
    "ITimingCache",
    "LayerType",
    "Logger",
    "MemoryPoolType",
    "NetworkDefinitionCreationFlag",
    "OnnxParser",
    "OnnxParserFlag",
    "ParserError",
    "PreviewFeature",
    "ProfilingVerbosity",
    "QuantizationFlag",
    "Runtime",
    "TacticSource",
    "TensorFormat",
    "TensorIOMode",
    "TensorLocation",
    "bfloat16",
    "float16",
    "float32",
    "fp4",
    "fp8",
    "init_libnvinfer_plugins",
    "int4",
    "int8",
    "int32",
    "int64",
    "nptype",
    "uint8",
    "volume",
]

# What scripts use only to describe layers.
_LAYER_NAMES = ("Weights", "Permutation", "DimsHW", "ActivationType", "PoolingType", "PaddingMode")


def init_libnvinfer_plugins(logger: ILogger | None, namespace: str) -> builtins.bool:
    """There are none to register. The parser names a node that needs one of NVIDIA's plugins."""
    return True


def __getattr__(name: str) -> object:
    if name in _LAYER_NAMES or name.endswith(("Operation", "Layer")):
        raise AttributeError(f"tensorrt.{name}: {OUT_OF_SCOPE}")
    raise AttributeError(f"Sard, which stands in for tensorrt, has no '{name}'")
