"""Loads NVIDIA's libraries from places where Sard does not look by itself."""

import ctypes
import os
import sys
from pathlib import Path

from ._providers import warn
from ._system import CUBLASLT, CUDNN, is_loaded

_PACKAGE = Path(__file__).absolute().parent


def _site_folders() -> list[Path]:
    """Where pip installs. The rest of `sys.path` may include the working directory."""
    folders = [Path(entry) for entry in sys.path if os.path.isabs(entry)]
    sites = [folder for folder in folders if folder.name in ("site-packages", "dist-packages")]
    return [_PACKAGE.parent, *sites]


def _load_first(paths: list[Path]) -> None:
    for path in filter(os.path.isfile, paths):
        try:
            ctypes.CDLL(str(path))
            return
        except OSError as error:
            warn(f"{path.name} could not be loaded: {error}")


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Loads cuBLASLt (`cuda`) and cuDNN from `directory`, or else from pip's packages. Call it
    before the first session. A relative `directory` starts at Sard's package, and `msvc` has no
    effect. A library that is missing, or already loaded, is skipped."""
    if directory and not (_PACKAGE / directory).is_dir():
        warn(f"no library is preloaded, because {_PACKAGE / directory} is not a directory")
        return
    for name, folder in ((CUBLASLT if cuda else {}) | (CUDNN if cudnn else {})).items():
        folders = [_PACKAGE / directory] if directory else [s / folder for s in _site_folders()]
        if not is_loaded(name):
            _load_first([place / name for place in folders])
