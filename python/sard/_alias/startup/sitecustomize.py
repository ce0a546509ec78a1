"""Carries the alias into the Python processes that an aliased process starts.

Python runs this file at start-up, because the parent put its folder in PYTHONPATH. Where a child
ignores that variable, sard_alias.pth adds the folder. Sard itself is imported only if the child
asks for one of the modules that SARD_ALIAS names."""

import importlib
import importlib.util
import os
import sys
from importlib.machinery import PathFinder

_HERE = os.path.dirname(os.path.abspath(__file__))
_NAMES = os.environ.get("SARD_ALIAS", "").split()


def _run(module_name: str, folders: "list[str]") -> None:
    spec = PathFinder.find_spec(module_name, folders)
    if spec and spec.loader:
        sys.modules[module_name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[module_name])
        except BaseException:
            del sys.modules[module_name]
            raise


def _finder() -> object:
    """A child in an environment without Sard takes its parent's."""
    spec = importlib.util.find_spec("sard")
    if not spec or not spec.origin:
        _run("sard", [os.path.normpath(os.path.join(_HERE, "..", "..", ".."))])
    return importlib.import_module("sard._alias.finder").Finder(_NAMES)


class _LazyFinder:
    def find_spec(self, name: str, *arguments: object) -> object:
        if name not in _NAMES and name.partition(".")[0] not in _NAMES:
            return None
        return _finder().find_spec(name, *arguments)  # type: ignore[attr-defined]

    def find_distributions(self, context: object = None) -> object:
        if getattr(context, "name", None) not in _NAMES:
            return ()
        return _finder().find_distributions(context)  # type: ignore[attr-defined]


sys.meta_path.insert(0, _LazyFinder())  # type: ignore[arg-type]

# The installation's own sitecustomize, which this one hides, must run too.
sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != _HERE]
_run("sitecustomize", sys.path)
