"""GPUXRuntime: GPUX's interface, over an InferenceSession."""

import math
import os
import platform
import time
from collections.abc import Iterable, Mapping
from numbers import Real
from pathlib import Path
from typing import Any, Self

import numpy as np

from . import _providers
from ._batching import Batcher, Values
from ._errors import InvalidArgument
from ._feeds import convert_keeping_meaning
from ._model_info import ModelInfo, read_model_info
from ._options import SessionOptions
from ._ports import TENSOR
from ._providers import LONG_NAMES, OPENCL, TENSORRT
from ._session import InferenceSession


class BadRequest(ValueError, InvalidArgument):
    """No model is loaded, or an input or setting is wrong."""


class _Default(str):
    """Marks a default value, to distinguish it from the same text passed by the caller."""


_DEFAULT_MEMORY_LIMIT = _Default("2GB")
_PROVIDERS = LONG_NAMES | {"trt": TENSORRT, "tensorrt": TENSORRT}
_OTHER_GPUS = ("rocm", "coreml")


def _requested_providers(provider: str | None) -> list[str]:
    short = str(provider or "auto").lower().removesuffix("executionprovider")
    if short == "auto":
        return []
    if short not in _OTHER_GPUS:
        return [_PROVIDERS.get(short, str(provider))]
    if _providers.status_of(OPENCL).available:
        return [OPENCL]
    _providers.warn(f"'{provider}' means an OpenCL GPU, and there is none; using the best provider")
    return []


def _count(name: str, given: object, least: int) -> int:
    if not isinstance(given, int | np.integer) or given < least:
        raise BadRequest(f"{name} must be a whole number from {least}, not {given!r}")
    return int(given)


def _given_inputs(inputs: object, input_data: object) -> object:
    if (inputs is None) == (input_data is None):
        raise BadRequest("give the inputs once, as `inputs` or as `input_data`")
    return input_data if inputs is None else inputs


class GPUXRuntime:
    """Loads a model and runs it on dicts of values.

    `timeout` is in seconds for each inference, and None or 0 means no limit. `memory_limit` is a
    size such as "512MB" or a number of bytes; its default applies only on a GPU. `batch_infer`
    joins samples if the model's rows are proved independent, or `independent_rows` says so.
    """

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        provider: str | None = None,
        memory_limit: str | int | None = _DEFAULT_MEMORY_LIMIT,
        batch_size: int = 1,
        timeout: float | None = 30,
        enable_profiling: bool = False,
        *,
        independent_rows: bool = False,
        **kwargs: object,
    ) -> None:
        for name in kwargs:
            _providers.warn(f"GPUXRuntime has no setting '{name}'; ignoring it")
        if timeout is not None and not (isinstance(timeout, Real) and timeout >= 0):
            raise BadRequest(f"timeout must be a number of seconds from 0, not {timeout!r}")
        self._provider = provider
        self._memory_limit = memory_limit
        self._batch_size = _count("batch_size", batch_size, 1)
        self._independent_rows = independent_rows
        self._timeout = 0.0 if timeout is None or math.isinf(timeout) else float(timeout)
        self._enable_profiling = enable_profiling
        self._session: InferenceSession | None = None
        self._info: ModelInfo | None = None
        if model_path is not None:
            self.load_model(model_path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cleanup()

    def load_model(self, model_path: str | os.PathLike[str], provider: str | None = None) -> None:
        """Replaces the model. If that fails, the present one stays."""
        requested = _requested_providers(provider or self._provider)
        options = SessionOptions(
            enable_profiling=self._enable_profiling, profile_file_prefix="sard_profile"
        )
        options.add_session_config_entry("sard.timeout", str(self._timeout))
        limit = self._memory_limit
        if limit is not None:
            name = "gpu_memory_limit" if isinstance(limit, _Default) else "memory_limit"
            options.add_session_config_entry(f"sard.{name}", f"{limit}")
        path = Path(model_path)
        session = InferenceSession(path, options, requested)
        info = read_model_info(path, session)
        self.cleanup()
        self._inputs = {port.name: port for port in session._model.inputs}
        self._batcher = Batcher(session._model, self._independent_rows)
        self._session, self._info = session, info

    def infer(
        self,
        inputs: Mapping[str, Any] | None = None,
        *,
        input_data: Mapping[str, Any] | None = None,
    ) -> dict[str, Any]:
        """Runs the model. Values are converted to its types, which may only round to floats."""
        return self._run(self._feed(_given_inputs(inputs, input_data)))

    def batch_infer(self, samples: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """What `infer` gives for each sample, computed `batch_size` samples at a time."""
        self._loaded()
        if isinstance(samples, Mapping) or not isinstance(samples, Iterable):
            raise BadRequest(f"the samples must be a list of dicts, not {type(samples).__name__}")
        feeds = [self._feed(sample) for sample in samples]
        return self._batcher.run(self._run, feeds, self._batch_size)

    def benchmark(
        self,
        inputs: Mapping[str, Any] | None = None,
        num_runs: int = 100,
        warmup_runs: int = 10,
        *,
        input_data: Mapping[str, Any] | None = None,
    ) -> dict[str, float]:
        """Times of one inference in milliseconds, and `throughput_fps`, inferences a second."""
        times = np.empty(_count("num_runs", num_runs, 1))
        feed = self._feed(_given_inputs(inputs, input_data))
        for _ in range(_count("warmup_runs", warmup_runs, 0)):
            self._run(feed)
        for index in range(num_runs):
            start = time.perf_counter()
            self._run(feed)
            times[index] = (time.perf_counter() - start) * 1000
        median, p95, p99 = np.percentile(times, [50, 95, 99])
        figures = {
            "mean_time_ms": times.mean(),
            "std_time_ms": times.std(),
            "min_time_ms": times.min(),
            "max_time_ms": times.max(),
            "median_time_ms": median,
            "p95_time_ms": p95,
            "p99_time_ms": p99,
            "mean_time": times.mean(),
            "std_dev": times.std(),
            "min_time": times.min(),
            "max_time": times.max(),
            "throughput_fps": 1000 / times.mean(),
        }
        return {name: float(figure) for name, figure in figures.items()}

    def get_model_info(self) -> ModelInfo | None:
        return self._info

    def get_provider_info(self) -> dict[str, Any]:
        """The provider that runs the model. Without a model, the best one available."""
        name = self._session.get_providers()[0] if self._session else _providers.best_provider()
        status = _providers.status_of(name)
        return {
            "name": name,
            "platform": f"{platform.system()} {platform.machine()}",
            "available": status.available,
            "config": dict(self._session.get_provider_options()[name]) if self._session else {},
            "description": status.description,
        }

    def get_available_providers(self) -> list[str]:
        return _providers.get_available_providers()

    def end_profiling(self) -> str:
        """Writes the Chrome trace and returns its path, or "" when nothing is being recorded."""
        return self._session.end_profiling() if self._session else ""

    def cleanup(self) -> None:
        """Writes the profile, if there is one, and frees the model."""
        session, self._session, self._info = self._session, None, None
        if session:
            try:
                session.end_profiling()
            finally:
                del session._model  # The traceback of a failed run may still hold the session.

    def _loaded(self) -> InferenceSession:
        if self._session is None:
            raise BadRequest("No model loaded; call load_model first")
        return self._session

    def _feed(self, inputs: object) -> Values:
        self._loaded()
        if not isinstance(inputs, Mapping):
            raise BadRequest(f"the inputs must be a dict, not {type(inputs).__name__}")
        feed = dict(inputs)
        for name, given in inputs.items():
            port = self._inputs.get(name)
            if port and port.kind == TENSOR and port.element_type and given is not None:
                try:
                    feed[name] = convert_keeping_meaning(given, port.element_type, name)
                except InvalidArgument as error:
                    raise BadRequest(str(error)) from None
        return feed

    def _run(self, feed: Values) -> Values:
        session = self._loaded()
        try:
            outputs = session.run(None, feed)
        except (InvalidArgument, ValueError, TypeError) as error:
            raise BadRequest(str(error)) from None
        return {port.name: x for port, x in zip(session.get_outputs(), outputs, strict=True)}
