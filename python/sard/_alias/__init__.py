"""Makes imports of `onnxruntime` resolve to Sard, in this process and in those that it starts."""

import os
import sys
from pathlib import Path

from .finder import MATCHED_VERSION, ROOT, Finder, is_ours

__all__ = ["MATCHED_VERSION", "install"]

# startup/sitecustomize.py reads the names of the supplied modules from this variable.
_VARIABLE = "SARD_ALIAS"
_STARTUP = str(Path(__file__).with_name("startup"))


def install(*other_modules: str) -> None:
    """Supplies onnxruntime, and `other_modules` of the finder's tables."""
    present = sys.modules.get(ROOT)
    if present and not is_ours(present):
        raise RuntimeError(
            "the real onnxruntime is already imported, and the modules that hold it would go on "
            "using it. Call sard.alias_onnxruntime() before any other import, or start the "
            "program with `python -m sard.alias`"
        )
    names = {ROOT, *other_modules, *os.environ.get(_VARIABLE, "").split()}
    sys.meta_path[:] = [Finder(names), *(f for f in sys.meta_path if not isinstance(f, Finder))]
    os.environ[_VARIABLE] = " ".join(sorted(names))
    folders = os.environ["PYTHONPATH"].split(os.pathsep) if os.environ.get("PYTHONPATH") else []
    os.environ["PYTHONPATH"] = os.pathsep.join([_STARTUP, *(f for f in folders if f != _STARTUP)])
