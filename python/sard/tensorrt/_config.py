"""The builder's configuration. Settings that only steer TensorRT's search are kept and not used."""

from collections.abc import Iterable
from typing import Any

from ._basics import Dims, IHostMemory, ILogger, Scoped, bytes_of, shape_of
from ._calibration import IInt8Calibrator
from ._enums import (
    BuilderFlag,
    DeviceType,
    EngineCapability,
    HardwareCompatibilityLevel,
    MemoryPoolType,
    PreviewFeature,
    ProfilingVerbosity,
    Severity,
)
from ._interface import Profile, Range

Sizes = Iterable[int]


def _range(name: str, *limits: Sizes) -> Range:
    result = Range(*map(shape_of, limits))
    if len({len(numbers) for numbers in result}) > 1:
        raise RuntimeError(f"min, opt and max of '{name}' differ in length: {tuple(result)}")
    return result


class IOptimizationProfile:
    extra_memory_target = 1.0

    def __init__(self) -> None:
        self._profile = Profile()

    def set_shape(self, input: str, min: Sizes, opt: Sizes, max: Sizes) -> None:
        self._profile.shapes[input] = _range(input, min, opt, max)

    def get_shape(self, input: str) -> list[Dims]:
        return [Dims(shape) for shape in self._profile.shapes.get(input, ())]

    def set_shape_input(self, input: str, min: Sizes, opt: Sizes, max: Sizes) -> None:
        self._profile.values[input] = _range(input, min, opt, max)

    def get_shape_input(self, input: str) -> list[list[int]]:
        return [list(numbers) for numbers in self._profile.values.get(input, ())]

    def __bool__(self) -> bool:
        """Whether the profile is valid."""
        ranges = (*self._profile.shapes.values(), *self._profile.values.values())
        return all(limits.is_ordered() for limits in ranges)


class ITimingCache(Scoped):
    """Sard keeps its tactics in the engine and in the user's cache. So this only holds the bytes
    that it was given, and a script that writes it back leaves TensorRT's cache file as it was."""

    def __init__(self, contents: bytes) -> None:
        self._contents = contents

    def serialize(self) -> IHostMemory:
        return IHostMemory(self._contents)

    def combine(self, input_cache: "ITimingCache", ignore_mismatch: bool) -> bool:
        self._contents = self._contents or input_cache._contents
        return True

    def reset(self) -> bool:
        self._contents = b""
        return True


class IBuilderConfig(Scoped):
    def __init__(self, logger: ILogger) -> None:
        self._logger = logger
        self.reset()

    def reset(self) -> None:
        self.flags = 0  # TensorRT starts with TF32, but Sard rounds only when it is asked to.
        self.int8_calibrator: IInt8Calibrator | None = None
        self.default_device_type = DeviceType.GPU
        self.DLA_core = -1
        self.avg_timing_iterations = self.min_timing_iterations = 1
        self.builder_optimization_level = 3
        self.engine_capability = EngineCapability.STANDARD
        self.hardware_compatibility_level = HardwareCompatibilityLevel.NONE
        self.max_aux_streams = -1
        self.profile_stream = self.quantization_flags = 0
        self.profiling_verbosity = ProfilingVerbosity.LAYER_NAMES_ONLY
        self._profiles: list[IOptimizationProfile] = []
        self._calibration_profile: IOptimizationProfile | None = None
        self._limits: dict[MemoryPoolType, int] = {}
        self._features: dict[PreviewFeature, bool] = {}
        self._tactic_sources = 0
        self._timing_cache: ITimingCache | None = None

    def set_flag(self, flag: BuilderFlag) -> None:
        self.flags |= 1 << BuilderFlag(flag)

    def clear_flag(self, flag: BuilderFlag) -> None:
        self.flags &= ~(1 << BuilderFlag(flag))

    def get_flag(self, flag: BuilderFlag) -> bool:
        return bool(self.flags >> BuilderFlag(flag) & 1)

    def set_quantization_flag(self, flag: int) -> None:
        self.quantization_flags |= 1 << flag

    def add_optimization_profile(self, profile: IOptimizationProfile) -> int:
        """Returns the profile's index, or -1 if it is not valid."""
        if not profile:
            message = "each range needs min <= opt <= max"
            self._logger.log(Severity.ERROR, f"IBuilderConfig.add_optimization_profile: {message}")
            return -1
        self._profiles.append(profile)
        return len(self._profiles) - 1

    @property
    def num_optimization_profiles(self) -> int:
        return len(self._profiles)

    def set_calibration_profile(self, profile: IOptimizationProfile) -> bool:
        self._calibration_profile = profile or self._calibration_profile
        return bool(profile)

    def get_calibration_profile(self) -> IOptimizationProfile | None:
        return self._calibration_profile

    def set_memory_pool_limit(self, pool: MemoryPoolType, pool_size: int) -> None:
        self._limits[MemoryPoolType(pool)] = pool_size

    def get_memory_pool_limit(self, pool: MemoryPoolType) -> int:
        return self._limits.get(pool, 0)

    @property
    def max_workspace_size(self) -> int:
        return self.get_memory_pool_limit(MemoryPoolType.WORKSPACE)

    @max_workspace_size.setter
    def max_workspace_size(self, size: int) -> None:
        self.set_memory_pool_limit(MemoryPoolType.WORKSPACE, size)

    def set_tactic_sources(self, tactic_sources: int) -> bool:
        self._tactic_sources = tactic_sources
        return True

    def get_tactic_sources(self) -> int:
        return self._tactic_sources

    def set_preview_feature(self, feature: PreviewFeature, enable: bool) -> None:
        self._features[feature] = enable

    def get_preview_feature(self, feature: PreviewFeature) -> bool:
        return self._features.get(feature, False)

    def create_timing_cache(self, serialized_timing_cache: Any) -> ITimingCache:
        return ITimingCache(bytes_of(serialized_timing_cache))

    def set_timing_cache(self, cache: ITimingCache, ignore_mismatch: bool) -> bool:
        self._timing_cache = cache
        return True

    def get_timing_cache(self) -> ITimingCache | None:
        return self._timing_cache
