"""Makes imports of `onnxruntime` resolve to Sard."""

import importlib
import importlib.abc
import importlib.util
import os
import sys
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import Distribution, DistributionFinder
from pathlib import Path
from types import ModuleType
from typing import Any

# The release of ONNX Runtime whose interface Sard is tested against.
MATCHED_VERSION = "1.32.0"

_ROOT = "onnxruntime"
_STATE = "onnxruntime_pybind11_state"
_OWN_MODULES = (
    "",
    ".backend",
    ".capi",
    ".capi._pybind_state",
    ".capi.onnxruntime_inference_collection",
    f".capi.{_STATE}",
)
# Tools that rewrite model files. They come from the real package, and run models on Sard.
_BORROWED_PACKAGES = ("datasets", "quantization", "tools", "transformers")


def _real_folders() -> list[str]:
    spec = PathFinder.find_spec(_ROOT)
    return list(spec.submodule_search_locations or ()) if spec else []


def _real_quantizer(name: str) -> object:
    """onnxruntime.quantization packs weights with functions of the real extension."""
    if name.startswith("quantize_"):
        spec = PathFinder.find_spec(_STATE, [f"{folder}/capi" for folder in _real_folders()])
        if spec and spec.loader:
            if _STATE not in sys.modules:
                extension = importlib.util.module_from_spec(spec)
                spec.loader.exec_module(extension)
                sys.modules[_STATE] = extension
            return getattr(sys.modules[_STATE], name)
    raise AttributeError(f"Sard, which stands in for onnxruntime, has no '{name}'")


class _Metadata(Distribution):
    """Libraries ask importlib.metadata whether onnxruntime is installed, and which version."""

    def read_text(self, filename: str) -> str | None:
        text = f"Metadata-Version: 2.1\nName: {_ROOT}\nVersion: {MATCHED_VERSION}\n"
        return text if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Any:
        return Path(__file__).parent / path


class _Finder(importlib.abc.Loader, DistributionFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        root, _, rest = name.partition(".")
        if root != _ROOT:
            return None
        suffix = name.removeprefix(_ROOT)
        if suffix in _OWN_MODULES:
            is_package = suffix in ("", ".capi")
            return ModuleSpec(name, self, origin=__file__, is_package=is_package)
        return PathFinder.find_spec(name, _real_folders()) if rest in _BORROWED_PACKAGES else None

    def exec_module(self, module: ModuleType) -> None:
        """Fills a separate module, so that `sard` keeps its name and its version."""
        suffix = module.__name__.removeprefix(_ROOT)
        original = importlib.import_module("sard" + suffix)
        for name, member in vars(original).items():
            if not name.startswith("_") and not isinstance(member, ModuleType):
                setattr(module, name, member)
        vars(module).update(__file__=original.__file__, __getattr__=_real_quantizer)
        if not suffix:
            vars(module).update(
                __version__=MATCHED_VERSION, get_version_string=lambda: MATCHED_VERSION
            )
            for each in _OWN_MODULES:
                if each.startswith(".capi"):
                    importlib.import_module(_ROOT + each)

    def find_distributions(self, context: Any = None) -> Iterator[Distribution]:
        if getattr(context, "name", None) == _ROOT:
            yield _Metadata()


def install() -> None:
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == _ROOT]:
        del sys.modules[name]
    sys.meta_path.insert(0, _Finder())
