"""The real onnxruntime, from which the alias borrows the tools that rewrite models.

Those tools let the runtime optimise and calibrate, and then match patterns in what it wrote. So
that they write the same files as without the alias, their code gets the real runtime when it looks
into `onnxruntime`. That is loaded under another name, when a tool first needs it."""

import functools
import importlib
import importlib.util
import os
import sys
from importlib.machinery import PathFinder
from types import ModuleType
from typing import Any

from .._options import Choice

_PRIVATE_NAME = "_real_onnxruntime"
# These only run the user's models, which is Sard's job.
_NO_TOOLS = ("io_binding_helper.py", "onnxruntime_test.py")


@functools.cache
def _origin() -> str:
    spec = PathFinder.find_spec("onnxruntime")
    return (spec and spec.origin) or ""


def is_drop_in() -> bool:
    """Whether the installed onnxruntime is Sard's own, which starts with an extension module."""
    return bool(_origin()) and not _origin().endswith((".py", ".pyc"))


def folder() -> str:
    """The package's folder, or "" if it is not installed."""
    return "" if is_drop_in() else os.path.dirname(_origin())


def answers(name: str, caller: str) -> bool:
    """Whether code in the file `caller` gets the real package's member `name`."""
    if not folder() or name.startswith("__"):
        return False
    is_tool = caller.startswith(folder() + os.sep) and not caller.endswith(_NO_TOOLS)
    return is_tool or name.startswith("quantize_")


def _package() -> ModuleType:
    if _PRIVATE_NAME not in sys.modules:
        spec = importlib.util.spec_from_file_location(_PRIVATE_NAME, _origin())
        assert spec and spec.loader
        sys.modules[_PRIVATE_NAME] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[_PRIVATE_NAME])
        except BaseException:
            del sys.modules[_PRIVATE_NAME]
            raise
    return sys.modules[_PRIVATE_NAME]


@functools.cache
def _taking_sards_choices(session_options: Any) -> type:
    """A program hands a tool Sard's GraphOptimizationLevel, and the tool sets it in its options."""

    class SessionOptions(session_options):
        def __setattr__(self, name: str, given: object) -> None:
            if isinstance(given, Choice):
                given = getattr(type(getattr(self, name)), given.name)
            super().__setattr__(name, given)

    return SessionOptions


def member(suffix: str, name: str) -> object:
    """A member or submodule of the real module that has `suffix` after the package's name."""
    module = importlib.import_module(_package().__name__ + suffix)
    if suffix == ".capi" and not hasattr(module, name):
        return importlib.import_module(f"{module.__name__}.{name}")
    found = getattr(module, name)
    return _taking_sards_choices(found) if (suffix, name) == ("", "SessionOptions") else found
