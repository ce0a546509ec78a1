"""Exceptions, under ONNX Runtime's names. All are RuntimeErrors, as in its I/O binding."""


class Fail(RuntimeError):
    """A failure that no other class describes, such as a terminated run."""


class InvalidArgument(RuntimeError):
    """A wrong input, output name or option."""


class NoSuchFile(FileNotFoundError, RuntimeError):
    """The model, or a file that it refers to, does not exist."""


class InvalidProtobuf(RuntimeError):
    """The bytes are not a model."""


class InvalidGraph(RuntimeError):
    """The model breaks the ONNX specification."""


class NotImplemented(RuntimeError):
    """The model or request is valid, but Sard does not implement it."""


class EPFail(RuntimeError):
    """The provider is unavailable, or its device failed."""


class TimeoutExceeded(TimeoutError, Fail):
    """A run took longer than its `timeout`."""


class MemoryExceeded(Fail, MemoryError):
    """The model needs more than its `memory_limit`, or than the machine has."""


# Indexed by sard_status. Later libraries may add statuses.
_CLASSES: dict[int, type[Exception]] = {
    1: InvalidArgument,
    2: NoSuchFile,
    4: InvalidProtobuf,
    5: InvalidGraph,
    6: NotImplemented,
    7: MemoryExceeded,
    8: MemoryExceeded,
    9: TimeoutExceeded,
    11: EPFail,
}


def error_for_status(status: int, message: str) -> Exception:
    return _CLASSES.get(status, Fail)(message)
