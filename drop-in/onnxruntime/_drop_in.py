"""Starts Sard as the package `onnxruntime`, unless the real one's files are in the same folder."""

import os
import sys
from types import ModuleType

_FOLDER = os.path.dirname(os.path.abspath(__file__))
_LIBRARIES = {
    "win32": {"onnxruntime.dll"},
    "darwin": {"libonnxruntime.dylib", "libonnxruntime.1.dylib"},
}.get(sys.platform, {"libonnxruntime.so", "libonnxruntime.so.1"})


def _foreign_files() -> list[str]:
    """pip leaves the bytecode that it did not write itself, which does no harm."""
    capi = set(os.listdir(os.path.join(_FOLDER, "capi"))) - _LIBRARIES - {"__pycache__"}
    found = [f"capi/{name}" for name in sorted(capi)]
    return ["__init__.py"] * os.path.exists(os.path.join(_FOLDER, "__init__.py")) + found


def _advice(foreign_file: str) -> str:
    from importlib.metadata import distributions  # It is slow to import.

    owners = {
        each.name
        for each in distributions(path=[os.path.dirname(_FOLDER)])
        if f"onnxruntime/{foreign_file}" in map(str, each.files or ())
    }
    if not owners or "onnxruntime" in owners:
        return (
            "Run `pip uninstall onnxruntime` until it finds nothing, delete that folder, and then "
            "install the one that you want"
        )
    return (
        f"To keep Sard, run `pip uninstall {' '.join(sorted(owners))}`. "
        "To keep ONNX Runtime, run `pip uninstall onnxruntime`"
    )


def start(package: ModuleType) -> None:
    if foreign := _foreign_files():
        raise ImportError(
            f"{_FOLDER} holds a mixture of Sard and the real ONNX Runtime, whose {foreign[0]} is "
            f"there. {_advice(foreign[0])}",
            name=package.__name__,
        )
    # If the package sard is installed too, it comes earlier, and both names are then one runtime.
    sys.path.append(os.path.join(_FOLDER, "_bundled"))
    from sard._alias import finder

    sys.meta_path.insert(0, finder.Finder(()))
    finder.fill(package)
