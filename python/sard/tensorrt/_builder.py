"""From a parsed network to the bytes of an engine."""

import copy
import tempfile
from pathlib import Path

from .._devices import Device
from .._errors import InvalidArgument
from ._basics import ONNX_TYPES, IHostMemory, ILogger, LoggedFailure, Scoped, require_logger
from ._calibration import Sample, take_samples
from ._config import IBuilderConfig, IOptimizationProfile
from ._device import choose_device
from ._engine import ICudaEngine
from ._enums import BuilderFlag, DeviceType, LayerType, Severity
from ._interface import Interface, Profile
from ._network import INetworkDefinition, Parsed

_CONSTRAINTS = (
    BuilderFlag.OBEY_PRECISION_CONSTRAINTS,
    BuilderFlag.PREFER_PRECISION_CONSTRAINTS,
    BuilderFlag.STRICT_TYPES,
)


def _describe(network: INetworkDefinition, config: IBuilderConfig) -> tuple[Parsed, Interface]:
    """Fails unless the network and the configuration can be built."""
    if not network._parsed:
        raise InvalidArgument("the network is empty: no OnnxParser has read a model into it")
    interface = Interface(
        [tensor._binding() for tensor in network._inputs],
        [tensor._binding() for tensor in network._outputs],
        [copy.deepcopy(profile._profile) for profile in config._profiles] or [Profile()],
        network.name,
        config.get_flag(BuilderFlag.TF32),
    )
    dynamic = [binding.name for binding in interface.inputs if -1 in binding.shape]
    if dynamic and not config._profiles:
        raise InvalidArgument(
            f"the inputs {dynamic} have dynamic shapes, but there is no optimization profile"
        )
    if config.default_device_type != DeviceType.GPU and not config.get_flag(
        BuilderFlag.GPU_FALLBACK
    ):
        raise InvalidArgument("Sard does not use DLA; set BuilderFlag.GPU_FALLBACK, or use the GPU")
    interface.check(network._parsed.interface)
    return network._parsed, interface


def _precision(network: INetworkDefinition, config: IBuilderConfig) -> str:
    """For a model that is quantised already, the flag INT8 only allows what it does anyway."""
    is_quantized = any(layer.type == LayerType.DEQUANTIZE for layer in network._layers)
    if config.get_flag(BuilderFlag.INT8) and not is_quantized:
        return "int8"
    if config.get_flag(BuilderFlag.FP16):
        return "fp16"
    return "bf16" if config.get_flag(BuilderFlag.BF16) else "fp32"


class Builder(Scoped):
    platform_has_tf32 = platform_has_fast_fp16 = platform_has_fast_int8 = True
    num_DLA_cores = max_DLA_batch_size = 0
    max_batch_size = max_threads = 1

    def __init__(self, logger: ILogger) -> None:
        self.logger = require_logger(logger)

    def create_network(self, flags: int = 0) -> INetworkDefinition:
        return INetworkDefinition(self, int(flags))

    def create_builder_config(self) -> IBuilderConfig:
        return IBuilderConfig(self.logger)

    def create_optimization_profile(self) -> IOptimizationProfile:
        return IOptimizationProfile()

    def is_network_supported(self, network: INetworkDefinition, config: IBuilderConfig) -> bool:
        with LoggedFailure(self.logger, "Builder.is_network_supported"):
            _describe(network, config)
            return True
        return False

    def build_serialized_network(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> IHostMemory | None:
        with LoggedFailure(self.logger, "Builder.build_serialized_network"):
            return self._build(network, config, choose_device(self.logger))
        return None

    def build_engine_with_config(
        self, network: INetworkDefinition, config: IBuilderConfig
    ) -> ICudaEngine | None:
        with LoggedFailure(self.logger, "Builder.build_engine"):
            device = choose_device(self.logger)
            return ICudaEngine(self._build(network, config, device), device, self.logger)
        return None

    build_engine = build_engine_with_config

    def _calibrate(
        self, parsed: Parsed, interface: Interface, config: IBuilderConfig, device: Device
    ) -> tuple[Sample, ...]:
        """A batch has the `opt` shapes of the calibration profile, or else of the first."""
        samples: tuple[Sample, ...] = ()
        if config.int8_calibrator is not None:
            chosen = copy.copy(interface)
            if config._calibration_profile:
                chosen.profiles = [config._calibration_profile._profile]
                chosen.check(parsed.interface)
            inputs = chosen.inputs
            shapes = [chosen.range_of(binding, chosen.profiles[0]).opt for binding in inputs]
            types = [ONNX_TYPES[binding.dtype] for binding in parsed.interface.inputs]
            samples = take_samples(
                config.int8_calibrator, inputs, shapes, types, device, self.logger
            )
        if not samples:
            self.logger.log(
                Severity.WARNING,
                "there are no calibration batches, and Sard reads no calibration cache, so INT8 "
                "narrows the weights but fixes no range for the activations",
            )
        return samples

    def _warn_of_ignored(self, network: INetworkDefinition, config: IBuilderConfig) -> None:
        count = sum(layer.precision_is_set for layer in network._layers)
        if count and any(map(config.get_flag, _CONSTRAINTS)):
            message = f"Sard chooses each layer's precision itself, and ignores those of {count}"
            self.logger.log(Severity.WARNING, message)
        if config.default_device_type != DeviceType.GPU:
            self.logger.log(Severity.WARNING, "Sard does not use DLA, so no layer runs there")

    def _build(
        self, network: INetworkDefinition, config: IBuilderConfig, device: Device
    ) -> IHostMemory:
        parsed, interface = _describe(network, config)
        self._warn_of_ignored(network, config)
        precision = _precision(network, config)
        samples = self._calibrate(parsed, interface, config, device) if precision == "int8" else ()
        options = parsed.options | interface.hints(parsed.interface)
        options |= {"provider": str(device), "tf32": str(int(interface.allows_tf32))}
        options |= {"precision": precision, "note": interface.to_note()}
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "engine")
            parsed.source.build(options, path, samples)
            return IHostMemory(path.read_bytes())
