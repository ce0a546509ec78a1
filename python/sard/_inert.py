"""The parts of ONNX Runtime's interface that tune its memory, threads and logs. None of them
changes a result, so they are accepted and have no effect."""

from ._options import Choice


class OrtAllocatorType(Choice):
    INVALID = -1
    ORT_DEVICE_ALLOCATOR = 0
    ORT_ARENA_ALLOCATOR = 1


class OrtMemType(Choice):
    CPU_INPUT = -2
    CPU_OUTPUT = -1
    CPU = -1
    DEFAULT = 0


class OrtArenaCfg:
    def __init__(self, *settings: object) -> None:
        """Sard plans its memory, and has no arena to tune."""


class OrtMemoryInfo:
    def __init__(
        self, name: str, allocator_type: OrtAllocatorType, device_id: int, mem_type: OrtMemType
    ) -> None:
        self.name = name
        self.allocator_type = allocator_type
        self.device_id = device_id
        self.mem_type = mem_type


def create_and_register_allocator(info: OrtMemoryInfo, arena: OrtArenaCfg | None) -> None:
    """Sessions already share one allocator."""


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Sessions already share one pool. `intra_op_num_threads` of SessionOptions caps a run."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """The verbose severity has one level of detail."""


def enable_telemetry_events() -> None:
    """Sard sends no telemetry."""


def disable_telemetry_events() -> None:
    """Sard sends no telemetry."""
