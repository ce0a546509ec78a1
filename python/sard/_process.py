"""Settings of the whole process: logs, the seed, signals, and the threads behind `run_async`."""

import functools
import logging
import operator
import os
import sys
import threading
from typing import TYPE_CHECKING

from . import _core
from ._errors import InvalidArgument

if TYPE_CHECKING:
    from concurrent.futures import Executor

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


@functools.cache
def background() -> "Executor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(max_workers=os.cpu_count(), thread_name_prefix="sard")


def _after_fork() -> None:
    _core.set_main_thread(threading.get_ident())
    background.cache_clear()


_core.set_log(_log, _WARNING)
_core.set_main_thread(threading.main_thread().ident or 0)
os.register_at_fork(after_in_child=_after_fork)
