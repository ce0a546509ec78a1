"""Sard as an `onnx.backend`. This module needs the `onnx` package."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from . import _providers
from ._options import SessionOptions
from ._session import InferenceSession

__all__ = [
    "SardBackend",
    "SardRep",
    "is_compatible",
    "prepare",
    "run",
    "run_model",
    "run_node",
    "supports_device",
]

_Model = onnx.ModelProto | str | bytes | os.PathLike[str]


class SardRep(BackendRep):
    """A prepared model."""

    def __init__(self, session: InferenceSession) -> None:
        self.session = session
        ports = session.get_inputs() + session.get_overridable_initializers()
        self._input_names = [port.name for port in ports]
        self._outputs = namedtupledict("Outputs", [port.name for port in session.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a dict, a list in the order of the inputs, or the only input's array."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(values) > len(self._input_names):
                raise ValueError(f"{len(values)} values for the inputs {self._input_names}")
            inputs = dict(zip(self._input_names, values, strict=False))
        return self._outputs(*self.session.run(None, inputs))


def _provider_of(device: str) -> tuple[str, dict[str, str]]:
    name, _, number = device.lower().partition(":")
    return _providers.LONG_NAMES.get(name, name), {"device_id": number or "0"}


def _value_info(name: str, given: Any) -> onnx.ValueInfoProto:
    array = np.asarray(given)
    element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, element_type, array.shape)


class SardBackend(Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return _providers.status_when_named(_provider_of(device)[0]).available

    @classmethod
    def prepare(cls, model: _Model, device: str = "CPU", **kwargs: Any) -> SardRep:
        """Keywords that name attributes of SessionOptions set them. Others are ignored."""
        provider = _provider_of(device)
        if not cls.supports_device(device):
            reason = _providers.status_when_named(provider[0]).description
            raise RuntimeError(f"device '{device}' is not available: {reason}")
        options = SessionOptions()
        for name, setting in kwargs.items():
            if hasattr(options, name):
                setattr(options, name, setting)
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        return SardRep(InferenceSession(source, options, [provider]))

    @classmethod
    def run_model(
        cls, model: _Model, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Any, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """Runs one node on arrays, at the keyword `opset_version` or else the newest."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_value_info(name, given) for name, given in inputs.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        newest = {
            "": onnx.defs.onnx_opset_version(),
            "ai.onnx.ml": onnx.defs.onnx_ml_opset_version(),
        }
        version = kwargs.get("opset_version", newest.get(node.domain, 1))
        opsets = [helper.make_opsetid(*pair) for pair in (newest | {node.domain: version}).items()]
        model = onnx.shape_inference.infer_shapes(helper.make_model(graph, opset_imports=opsets))
        return cls.run_model(model, inputs, device, **kwargs)


is_compatible = SardBackend.is_compatible
prepare = SardBackend.prepare
run = run_model = SardBackend.run_model
run_node = SardBackend.run_node
supports_device = SardBackend.supports_device
