"""What differs between Windows and the other systems."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

if sys.platform == "win32":
    PROGRAM_SUFFIX = ".exe"
    # Each library's file, and its folder in NVIDIA's wheels.
    CUBLASLT = {
        "cublasLt64_13.dll": "nvidia/cu13/bin/x86_64",
        "cublasLt64_12.dll": "nvidia/cublas/bin",
    }
    CUDNN = {"cudnn64_9.dll": "nvidia/cudnn/bin"}

    def is_loaded(name: str) -> bool:
        find = ctypes.WinDLL("kernel32").GetModuleHandleW
        find.restype = ctypes.c_void_p
        return find(name) is not None

    def after_fork(function: Callable[[], None]) -> None:
        """Windows has no fork."""

    def become(program: str, arguments: list[str]) -> NoReturn:
        """A process cannot be replaced, so this one waits. It leaves Ctrl-C to the other."""
        import subprocess  # It is slow to import.

        for number in (signal.SIGINT, signal.SIGBREAK):
            signal.signal(number, signal.SIG_IGN)
        status = subprocess.call(arguments, executable=program)
        os._exit(ctypes.c_int32(status).value)

else:
    PROGRAM_SUFFIX = ""
    CUBLASLT = {"libcublasLt.so.13": "nvidia/cu13/lib", "libcublasLt.so.12": "nvidia/cublas/lib"}
    CUDNN = {"libcudnn.so.9": "nvidia/cudnn/lib"}

    def is_loaded(name: str) -> bool:
        try:
            ctypes.CDLL(name, mode=os.RTLD_NOLOAD)
        except OSError:
            return False
        return True

    def after_fork(function: Callable[[], None]) -> None:
        os.register_at_fork(after_in_child=function)

    def become(program: str, arguments: list[str]) -> NoReturn:
        # Python ignores these, and the program would inherit that.
        for number in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
        os.execv(program, arguments)
