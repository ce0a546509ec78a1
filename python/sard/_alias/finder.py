"""The modules that Sard supplies under other packages' names."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Collection, Iterator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from . import real_package

# The release of ONNX Runtime whose interface Sard is tested against.
MATCHED_VERSION = "1.32.0"

ROOT = "onnxruntime"
OTHER_MODULES = {"gpux": ("GPUXRuntime", "ModelInfo"), "onnx_helper": ("ONNXClassifierWrapper",)}
# Each of these is another module as a whole. TensorRT's scripts often start with pycuda.autoinit,
# which makes a CUDA context of its own, but Sard works in the primary one.
REPLACED_MODULES = {"tensorrt": "sard.tensorrt", "pycuda.autoinit": "pycuda.autoprimaryctx"}

# onnxruntime-genai loads the C library from capi/ in the package's folder.
_FOLDER = str(Path(__file__).parents[1] / "lib")
# These are named as within the package, and are Sard's modules of the same names.
_CAPI = (
    ".capi",
    ".capi._pybind_state",
    ".capi.onnxruntime_inference_collection",
    ".capi.onnxruntime_pybind11_state",
)
_OWN_MODULES = ("", ".backend", *_CAPI)
# These come from the real package. Without it, Sard has only the stand-ins.
_BORROWED_PACKAGES = (".datasets", ".quantization", ".tools", ".transformers")
_STAND_INS = {
    ".datasets": "sard.datasets",
    ".transformers": "sard._alias.io_binding_helper",
    ".transformers.io_binding_helper": "sard._alias.io_binding_helper",
}


def is_ours(module: ModuleType) -> bool:
    return "__sard__" in vars(module)


def _members(suffix: str) -> dict[str, object]:
    original = importlib.import_module(_STAND_INS.get(suffix, "sard" + suffix))
    members = {
        name: member
        for name, member in vars(original).items()
        if not name.startswith("_") and not isinstance(member, ModuleType)
    }
    return members if suffix else members | {"get_version_string": lambda: MATCHED_VERSION}


def fill(module: ModuleType) -> None:
    """Gives the module the members of Sard's own, which keeps its name and its version."""
    suffix = module.__name__.removeprefix(ROOT)
    members = _members(suffix)

    def find_member(name: str) -> object:
        caller = sys._getframe(1).f_code.co_filename
        if suffix in _OWN_MODULES and real_package.answers(name, caller):
            return real_package.member(suffix, name)
        if name not in members:
            raise AttributeError(f"Sard, which stands in for {module.__name__}, has no '{name}'")
        return members[name]

    vars(module).update(
        __sard__=True,
        __all__=list(members),
        __getattr__=find_member,
        __dir__=lambda: [*vars(module), *members],
    )
    if not suffix:
        vars(module).update(__version__=MATCHED_VERSION)
        for each in _CAPI:
            importlib.import_module(ROOT + each)


def _is_only_asking() -> bool:
    """Whether importlib.util.find_spec is the caller, which expects None for a missing module."""
    frame = sys._getframe(1)
    for _ in range(3):
        frame = frame.f_back or frame
        if frame.f_code is importlib.util.find_spec.__code__:
            return True
    return False


class Finder:
    """An entry of sys.meta_path for the modules `names`, and their loader."""

    def __init__(self, names: Collection[str]) -> None:
        self._names = names

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name in self._names and (name in OTHER_MODULES or name in REPLACED_MODULES):
            return self._spec(name, path, is_package=False)
        if name.partition(".")[0] != ROOT or (name == ROOT and real_package.is_drop_in()):
            return None
        suffix = name.removeprefix(ROOT)
        if suffix in _OWN_MODULES:
            return self._spec(name, path, is_package=suffix in ("", ".capi"))
        if real_package.folder():
            is_borrowed = suffix in _BORROWED_PACKAGES
            return PathFinder.find_spec(name, [real_package.folder()]) if is_borrowed else None
        if suffix in _STAND_INS:
            return self._spec(name, path, is_package=suffix == ".transformers")
        if suffix.startswith(_BORROWED_PACKAGES) and not _is_only_asking():
            raise ModuleNotFoundError(
                f"{name} is one of ONNX Runtime's tools, which Sard does not contain. Run it in "
                "an environment that has the real onnxruntime; Sard runs the models that it writes",
                name=name,
            )
        return None

    def _spec(self, name: str, path: Sequence[str] | None, is_package: bool) -> ModuleSpec:
        """The origin is where a file of that name would be, though there is none."""
        place = os.path.join(path[0], name.rpartition(".")[2]) if path else _FOLDER
        origin = os.path.join(place, "__init__.py") if is_package else f"{place}.py"
        spec = ModuleSpec(name, self, origin=origin)  # type: ignore[arg-type]
        spec.has_location = True
        spec.submodule_search_locations = [place] if is_package else None
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        """Asks for an ordinary module."""

    def exec_module(self, module: ModuleType) -> None:
        if module.__name__ in REPLACED_MODULES:
            sys.modules[module.__name__] = importlib.import_module(
                REPLACED_MODULES[module.__name__]
            )
        elif module.__name__ in OTHER_MODULES:
            members = _members("")
            vars(module).update({name: members[name] for name in OTHER_MODULES[module.__name__]})
        else:
            fill(module)

    def find_distributions(self, context: Any = None) -> Iterator[object]:
        """Libraries ask importlib.metadata whether a runtime is installed, and which version."""
        name = getattr(context, "name", None)
        if name not in self._names or name not in (ROOT, "tensorrt"):
            return
        version = MATCHED_VERSION if name == ROOT else importlib.import_module(name).__version__
        from importlib.metadata import Distribution  # It is slow to import.

        class Metadata(Distribution):
            def read_text(self, filename: str) -> str | None:
                text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
                return text if filename == "METADATA" else None

            def locate_file(self, path: str | os.PathLike[str]) -> Any:
                return Path(_FOLDER) / path

        if name != ROOT or not real_package.is_drop_in():
            yield Metadata()
