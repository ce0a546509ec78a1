"""IOBinding: inputs and outputs that are attached once and used by many runs."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

from . import _core
from ._devices import HOST, parse_device
from ._errors import InvalidArgument
from ._feeds import feed_to_tensor
from ._options import RunOptions
from ._ports import Port
from ._values import OrtValue, tensor_at

if TYPE_CHECKING:
    from ._session import InferenceSession


def _find(ports: dict[str, Port], name: str, role: str) -> Port:
    if name not in ports:
        raise InvalidArgument(f"the model has no {role} '{name}'; its {role}s are {list(ports)}")
    return ports[name]


def _checked(ortvalue: object) -> OrtValue:
    if not isinstance(ortvalue, OrtValue):
        raise TypeError(f"expected an OrtValue, not {type(ortvalue).__name__}")
    return ortvalue


class IOBinding:
    """The values for `InferenceSession.run_with_iobinding`. One thread at a time may use it."""

    def __init__(self, session: "InferenceSession") -> None:
        self._input_ports = {port.name: port for port in session._model.inputs}
        self._output_ports = {port.name: port for port in session._model.outputs}
        self._device = session._device
        self._inputs: dict[str, _core.Tensor | None] = {}
        self.clear_binding_inputs()
        # For an output that each run allocates: whether it stays on the device.
        self._targets: dict[str, _core.Tensor | bool] = {}
        self._results: dict[str, _core.Tensor] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: object) -> None:
        """Binds an array without copying it: later runs see changes to its elements."""
        self._inputs[name] = feed_to_tensor(arr_on_cpu, _find(self._input_ports, name, "input"))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, _checked(ortvalue))

    def bind_input(
        self,
        name: str,
        device_type: object,
        device_id: int | None,
        element_type: int | npt.DTypeLike,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        """Binds dense memory, which the caller keeps alive for as long as it is bound."""
        _find(self._input_ports, name, "input")
        device = parse_device(device_type, device_id)
        self._inputs[name] = tensor_at(device, buffer_ptr, element_type, shape)

    def bind_output(
        self,
        name: str,
        device_type: object = "cpu",
        device_id: int | None = 0,
        element_type: int | npt.DTypeLike | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Asks for an output: in the caller's memory with `buffer_ptr`, else in new memory."""
        device = parse_device(device_type, device_id)
        if buffer_ptr is None:
            if device not in (HOST, self._device):
                place = "the CPU" if self._device == HOST else self._device
                warnings.warn(
                    f"output '{name}' stays in host memory, not {device.name}: "
                    f"the session runs on {place}",
                    stacklevel=2,
                )
            self._bind_target(name, device == self._device != HOST)
            return
        if element_type is None or shape is None:
            raise ValueError("`element_type` and `shape` must be given with `buffer_ptr`")
        self._bind_target(name, tensor_at(device, buffer_ptr, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        target = _checked(ortvalue)._checked_tensor()
        if target.read_only:
            raise InvalidArgument(f"output '{name}' cannot be bound to read-only memory")
        self._bind_target(name, target)

    def get_outputs(self) -> list[OrtValue]:
        """The results of the last run, in the order in which the outputs were bound."""
        for name in self._targets:
            if name not in self._results:
                raise InvalidArgument(f"output '{name}' has no value before run_with_iobinding")
        return [
            OrtValue(self._results[name], self._output_ports[name].type_text)
            for name in self._targets
        ]

    def copy_outputs_to_cpu(self) -> list[Any]:
        """As `get_outputs`, but as arrays that later runs do not change."""
        results = [output._tensor.to_python() for output in self.get_outputs()]
        return [result.copy() if isinstance(result, np.ndarray) else result for result in results]

    def clear_binding_inputs(self) -> None:
        self._inputs = {name: None for name, port in self._input_ports.items() if port.is_unused}

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """Waits for all work on the session's device, such as that which makes the inputs."""
        _core.wait_for_device(*self._device)

    def synchronize_outputs(self) -> None:
        """Does nothing, because a run returns only when its results are ready."""

    def _bind_target(self, name: str, target: _core.Tensor | bool) -> None:
        _find(self._output_ports, name, "output")
        self._targets[name] = target
        if isinstance(target, bool):
            self._results.pop(name, None)
        else:
            self._results[name] = target

    def _run(self, model: _core.Model, run_options: RunOptions | None) -> None:
        if not self._targets:
            raise InvalidArgument("no output is bound; call bind_output first")
        try:
            results = model.run_tensors(self._targets, self._inputs, run_options, self._targets)
        except ValueError as unbound_input:
            raise InvalidArgument(str(unbound_input)) from None
        self._results = dict(zip(self._targets, results, strict=True))
