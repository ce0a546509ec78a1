"""Execution providers under ONNX Runtime's names, and the library's options for a list of them."""

import functools
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from . import _core
from ._errors import EPFail
from ._source import Source

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"
OPENCL = "OpenCLExecutionProvider"
TENSORRT = "TensorrtExecutionProvider"

LONG_NAMES = {"cuda": CUDA, "opencl": OPENCL, "cpu": CPU}
SHORT_NAMES = {long: short for short, long in LONG_NAMES.items()}

Providers = Sequence[str | tuple[str, Mapping[Any, Any]]]
ProviderOptions = Sequence[Mapping[Any, Any]]
Request = dict[str, dict[str, str]]  # the options of each provider asked for, in order

_NO_LIMIT = 2**64 - 1
# A minimal ONNX model (IR 8, opset 13): one float input, which is also its output.
_PORT = b"\x09\x0a\x01x\x12\x04\x0a\x02\x08\x01"
_LEAST_MODEL = b"\x08\x08\x3a\x16\x5a" + _PORT + b"\x62" + _PORT + b"\x42\x02\x10\x0d"

# ONNX Runtime's keys and defaults, except that TF32 is off unless it is asked for.
_DEFAULTS = {
    CUDA: {
        "device_id": "0",
        "gpu_mem_limit": str(_NO_LIMIT),
        "arena_extend_strategy": "kNextPowerOfTwo",
        "cudnn_conv_algo_search": "EXHAUSTIVE",
        "cudnn_conv_use_max_workspace": "1",
        "cudnn_conv1d_pad_to_nc1d": "0",
        "do_copy_in_default_stream": "1",
        "enable_cuda_graph": "0",
        "enable_skip_layer_norm_strict_mode": "0",
        "gpu_external_alloc": "0",
        "gpu_external_empty_cache": "0",
        "gpu_external_free": "0",
        "has_user_compute_stream": "0",
        "prefer_nhwc": "0",
        "use_ep_level_unified_stream": "0",
        "use_tf32": "0",
        "user_compute_stream": "0",
    },
    OPENCL: {"device_id": "0"},
}


class Status(NamedTuple):
    available: bool
    description: str  # the device, or why there is none


@functools.cache
def status_of(name: str) -> Status:
    """The first call for a GPU's provider opens that provider's driver, and no other."""
    return Status(*_core.provider_status(SHORT_NAMES.get(name, "")))


def status_when_named(name: str) -> Status:
    """If OpenCL is named, it may use devices that are not GPUs. A trial load finds those."""
    status = status_of(name)
    if status.available or name != OPENCL:
        return status
    try:
        Source(_LEAST_MODEL).load({"provider": "opencl"})
    except EPFail as error:
        return Status(False, str(error))
    return Status(True, "a device that is no GPU")


def get_all_providers() -> list[str]:
    return list(SHORT_NAMES)


def get_available_providers() -> list[str]:
    """The providers that work on this machine, with the CPU last."""
    return [name for name in SHORT_NAMES if status_of(name).available]


def best_provider() -> str:
    return next((name for name in SHORT_NAMES if status_of(name).available), CPU)


def get_device() -> str:
    return "CPU" if best_provider() == CPU else "GPU"


def warn(message: str) -> None:
    """Warns at the line that called into this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(os.path.dirname(__file__) + os.sep):
        level, frame = level + 1, frame.f_back
    warnings.warn(message, stacklevel=level)


def read_request(providers: Providers | None, options: ProviderOptions | None) -> Request:
    """Checks the arguments `providers` and `provider_options`, and joins them."""
    if providers is None:
        return {}
    if not isinstance(providers, Iterable):
        raise ValueError(f"'providers' should be a sequence of names, not {providers!r}")
    entries: list[object] = [providers] if isinstance(providers, str) else list(providers)
    if options:
        if not isinstance(options, Sequence) or len(options) != len(entries):
            raise ValueError("'provider_options' should be a sequence as long as 'providers'")
        entries = [(entry, given or {}) for entry, given in zip(entries, options, strict=True)]
    request: Request = {}
    for entry in entries:
        match (entry, {}) if isinstance(entry, str) else entry:
            case (str(name), _) if name in request:
                warn(f"Duplicate provider '{name}' encountered, ignoring.")
            case (str(name), Mapping() as given):
                request[name] = {str(key): str(text) for key, text in given.items()}
            case _:
                raise ValueError(f"a provider is a name with an optional dict, not {entry!r}")
    return request


def library_options(request: Request) -> dict[str, str]:
    """The library tries the providers in order. A list without the CPU ends with the best one."""
    listed: list[str] = []
    options: dict[str, str] = {}
    for asked, given in request.items():
        if asked == CPU:
            return options | {"provider": ",".join([*listed, "cpu"])}
        if asked == TENSORRT:
            warn(f"Sard does not use TensorRT: {TENSORRT} stands for its {CUDA}")
        elif asked not in SHORT_NAMES:
            warn_of_fallback(asked, status_of(asked).description)
            continue
        entry = SHORT_NAMES.get(asked, "cuda")
        entry += f":{given['device_id']}" if "device_id" in given else ""
        listed += [] if entry in listed else [entry]
        for key, text in given.items():
            options.setdefault(f"provider_entry:{key}", text)
    return options | {"provider": ",".join([*listed, "auto"])}


def warn_of_fallback(name: str, reason: str) -> None:
    warn(f"{name} is not available ({reason}); using the next provider that is")


def without_streams(request: Request) -> Request:
    """Drops the addresses of streams, since a copy of the session may be in another process."""
    return {
        name: {key: text for key, text in given.items() if "user_compute_stream" not in key}
        for name, given in request.items()
    }


def reported_options(request: Request, active: Sequence[str]) -> Request:
    """The options of each provider that runs or was asked for, with the defaults filled in."""
    return {
        name: {} if name == CPU else _DEFAULTS.get(name, {}) | request.get(name, {})
        for name in [*request, *active]
    }
