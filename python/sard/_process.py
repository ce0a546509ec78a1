"""Settings of the whole process: logs, the seed, signals, and the threads behind `run_async`."""

import collections
import logging
import operator
import os
import sys
import threading
from collections.abc import Callable

from . import _core, _system
from ._errors import InvalidArgument

logger = logging.getLogger("sard")

# Indexed by ONNX Runtime's severity. The first three are the values of sard_log_level.
_LEVELS = (logging.DEBUG, logging.INFO, logging.WARNING, logging.ERROR, logging.CRITICAL)
_WARNING = 2

_seed: int | None = None


def _log(severity: int, message: str) -> None:
    if logger.hasHandlers():
        logger.log(_LEVELS[severity], "%s", message)
    else:
        print(f"sard: {message}", file=sys.stderr)


def set_default_logger_severity(severity: int) -> None:
    """0 is verbose, 1 information, 2 warnings (the default), 3 errors and 4 fatal errors."""
    if severity not in range(len(_LEVELS)):
        raise InvalidArgument(f"the logging severity must be from 0 to 4, not {severity!r}")
    logger.setLevel(_LEVELS[severity])
    _core.set_log(_log, severity)


def set_seed(seed: int) -> None:
    """In sessions created from now on, random operators without a `seed` are repeatable."""
    global _seed
    number = operator.index(seed)
    if not -(2**63) <= number < 2**63:
        raise InvalidArgument(f"the seed must fit a signed 64-bit integer, but is {number}")
    _seed = number


def seed_options() -> dict[str, str]:
    """The library's options for a session that is created now."""
    return {} if _seed is None else {"seed": str(_seed)}


class _Workers:
    """The threads behind `run_async`. They end when there is no work, and Python waits for them
    before it exits. The standard pool refuses work once the main thread has returned."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tasks: collections.deque[Callable[[], None]] = collections.deque()
        self._count = 0

    def submit(self, task: Callable[[], None]) -> None:
        """The task must not raise."""
        with self._lock:
            if self._count < (os.cpu_count() or 1):
                threading.Thread(target=self._work, name="sard", daemon=False).start()
                self._count += 1
            self._tasks.append(task)

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self._tasks:
                    self._count -= 1
                    return
                task = self._tasks.popleft()
            task()


def _after_fork() -> None:
    global workers
    workers = _Workers()
    _core.set_main_thread(threading.get_ident())


workers = _Workers()
_core.set_log(_log, _WARNING)
_core.set_main_thread(threading.main_thread().ident or 0)
_system.after_fork(_after_fork)
