"""InferenceSession: a loaded model that any number of threads may run."""

import copy
import json
import os
import time
import weakref
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from . import _core, _errors, _process, _providers
from ._binding import IOBinding
from ._devices import Device
from ._options import RunOptions, SessionOptions
from ._ports import ModelMetadata, NodeArg
from ._profile import Profile
from ._providers import ProviderOptions, Providers
from ._source import Source, check_fingerprints, check_unchanged, take_fingerprints
from ._values import OrtValue

# What a pickle leaves out, because loading the model again restores it.
_NOT_PICKLED = ("_model", "_profile", "_profile_at_exit")


class InferenceSession:
    """Loads a model from a path or from bytes, for the first of `providers` that works."""

    _model: _core.Model
    _profile: Profile | None
    _profile_at_exit: "weakref.finalize[[], InferenceSession]"

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: ProviderOptions | None = None,
        **kwargs: object,
    ) -> None:
        if not isinstance(sess_options, SessionOptions | None):
            raise TypeError(f"sess_options must be a SessionOptions, not {sess_options!r}")
        self._source = Source(path_or_bytes)
        # Libraries such as optimum read the attributes that have ONNX Runtime's private names.
        self._model_path = self._source.path
        self._model_bytes = self._source.data
        self._sess_options = copy.deepcopy(sess_options) if sess_options else SessionOptions()
        self._seed_options = _process.seed_options()
        self._start(_providers.read_request(providers, provider_options))
        if self._sess_options.optimized_model_filepath:
            self._save_optimized(self._sess_options.optimized_model_filepath)

    def run(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """Returns the outputs named, or all for None: arrays, or lists and dicts of them."""
        return self._model.run(output_names, input_feed, run_options)

    def run_async(
        self,
        output_names: Iterable[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on another thread, then calls `callback(outputs, user_data, error_message)`."""
        feed = dict(input_feed)
        names = copy.copy(output_names)
        missing = [
            port.name
            for port in self._model.inputs
            if not (port.name in feed or port.is_optional or port.has_default)
        ]
        if missing:
            raise ValueError(
                f"Required inputs ({missing}) are missing from input feed ({list(feed)})."
            )

        def run_and_report() -> None:
            try:
                outputs, message = self._model.run(names, feed, run_options), ""
            except Exception as error:
                outputs, message = [], str(error)
            try:
                callback(outputs, user_data, message)
            except BaseException:
                _process.logger.exception("the callback of run_async failed")

        _process.workers.submit(run_and_report)

    def run_with_ort_values(
        self,
        output_names: Iterable[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        types = {port.name: port.type_text for port in self._model.outputs}
        if output_names and isinstance(output_names, str):
            raise TypeError(f"output_names must be a list, such as [{output_names!r}]")
        names = list(output_names or types)
        results = self._model.run_tensors(names, input_dict_ort_values, run_options, {})
        return [OrtValue(result, types[name]) for name, result in zip(names, results, strict=True)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        """Returns when the results are ready."""
        if not isinstance(iobinding, IOBinding):
            raise TypeError(f"expected an IOBinding, not {type(iobinding).__name__}")
        iobinding._run(self._model, run_options)

    def get_inputs(self) -> list[NodeArg]:
        return self._inputs_meta

    def get_outputs(self) -> list[NodeArg]:
        return self._outputs_meta

    def get_overridable_initializers(self) -> list[NodeArg]:
        return self._overridable_initializers

    def get_modelmeta(self) -> ModelMetadata:
        return self._model_meta

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def set_providers(
        self, providers: Providers | None = None, provider_options: ProviderOptions | None = None
    ) -> None:
        """Loads the model again. If that fails, the session stays as it was."""
        request = _providers.read_request(providers, provider_options)
        check_unchanged(self._model)
        self._load(request, self._model)

    def enable_fallback(self) -> None:
        """Has no effect: a run never moves to another provider."""

    def disable_fallback(self) -> None:
        """Has no effect: a run never moves to another provider."""

    def end_profiling(self) -> str:
        """Writes the Chrome trace and returns its path, or "" when nothing is being recorded."""
        if self._profile is None:
            return ""
        path = self._profile.write()
        self._profile_at_exit.detach()
        self._profile = None
        return path

    def get_profiling_start_time_ns(self) -> int:
        return self._profiling_start_time_ns

    def __getstate__(self) -> dict[str, Any]:
        state = {name: held for name, held in vars(self).items() if name not in _NOT_PICKLED}
        return state | {"_fingerprints": take_fingerprints(self._model)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        fingerprints = vars(self).pop("_fingerprints", {})
        check_fingerprints(fingerprints)
        self._start(_providers.without_streams(self._request))
        check_fingerprints(fingerprints)

    def _start(self, request: _providers.Request) -> None:
        options = self._sess_options
        self._profiling_start_time_ns = time.time_ns() if options.enable_profiling else 0
        self._profile = Profile(options.profile_file_prefix) if options.enable_profiling else None
        self._load(request)
        if self._profile:
            self._profile_at_exit = weakref.finalize(self, self._profile.write)

    def _load(self, request: _providers.Request, previous: _core.Model | None = None) -> None:
        model = self._source.load(
            self._seed_options
            | _providers.library_options(request)
            | self._sess_options._library_options()
            | {"profile": "1" if self._profile else "0"}
        )
        if previous:
            check_unchanged(previous)
        for name, reason in model.fallbacks:
            _providers.warn_of_fallback(_providers.LONG_NAMES[name], reason)
        description = json.loads(model.describe())
        self._model = model
        self._device = Device(*model.device())
        active = _providers.LONG_NAMES[self._device.name]
        self._request: _providers.Request = request
        self._providers = list(dict.fromkeys([active, _providers.CPU]))
        self._provider_options = _providers.reported_options(request, self._providers)
        self._model_meta = ModelMetadata._from_description(description)
        self._inputs_meta = [NodeArg(port) for port in model.inputs if not port.has_default]
        self._overridable_initializers = [
            NodeArg(port) for port in model.inputs if port.has_default
        ]
        self._outputs_meta = [NodeArg(port) for port in model.outputs]
        if self._profile:
            self._profile.follow(model)

    def _save_optimized(self, target: str) -> None:
        """As in ONNX Runtime, the file is ONNX unless it ends in .ort. The model's own is kept."""
        entries = self._sess_options._entries
        if target.lower().endswith(".ort") and not entries.get("session.save_model_format"):
            raise _errors.NotImplemented(
                f"cannot save {target}: Sard does not write the .ort format; "
                "save an ONNX file, or build an engine with sard.build"
            )
        if not (
            self._model_path and Path(target).exists() and Path(target).samefile(self._model_path)
        ):
            self._source.build(self._sess_options._library_options() | {"format": "onnx"}, target)
