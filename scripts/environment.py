#!/usr/bin/env python3
"""Creates the pinned Python environments that the tests and benchmarks run in.

    scripts/environment.py NAME     prints the environment's folder, creating it first if needed
    scripts/environment.py --cache  prints the folder that holds environments and models

Environment NAME holds requirements/NAME.txt. It lives outside the checkout, in SARD_CACHE, else in
XDG_CACHE_HOME/sard, else in ~/.cache/sard.
"""

import contextlib
import fcntl
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
REQUIREMENTS = ROOT / "requirements"


@dataclass(frozen=True)
class Environment:
    folder: str
    conda: tuple[str, ...] = ()
    # Takes the place of `conda` without micromamba. Empty when nothing can.
    pip_instead: tuple[str, ...] = ()


# PyPI's PyTorch brings gigabytes of CUDA libraries, so conda-forge's CPU build comes first.
TORCH_CONDA = ("python=3.11", "pip", "pytorch=2.13.0=cpu*", "torchvision=0.28.0=cpu*")
TORCH_PIP = ("torch==2.13.0", "torchvision==0.28.0")

# A compiler and libraries that ask no more of glibc than manylinux_2_28 allows.
MANYLINUX_CONDA = (
    "python=3.11",
    "pip",
    "gcc=14",
    f"sysroot_linux-{platform.machine().removeprefix('x86_')}=2.28",
    "pkg-config",
    "patchelf=0.17.2",
    "jansson=2.15.0",
    "libevent=2.1.12",
    "libjpeg-turbo=3.2.0",
    "libnghttp2=1.68.1",
    "libpng=1.6.58",
    "libtiff=4.7.1",
    "lerc=4.0.0=*_0",  # for libtiff; later builds need a newer libstdc++ than manylinux_2_28 has
    "libwebp-base=1.6.0",
    "zlib",
)

# No wheel has ONNX Runtime's headers.
ABI_CONDA = ("python=3.11", "pip", "onnxruntime-cpp=1.24.2=*cpu")

# Debian's nginx would start a public web server when it is installed.
CLIENTS_CONDA = ("python=3.11", "pip", "grpcurl=1.9.3", "nginx=1.31.1")

ENVIRONMENTS = {
    "dev": Environment("venv"),
    "torch": Environment("torch", TORCH_CONDA, TORCH_PIP),
    "optimum": Environment("optimum", TORCH_CONDA, TORCH_PIP),
    "tensorflow": Environment("tensorflow"),
    "peers": Environment("peers", TORCH_CONDA, TORCH_PIP),
    "llama": Environment("llama"),
    "abi": Environment("abi", ABI_CONDA),
    "clients": Environment("clients", CLIENTS_CONDA),
    "extensions": Environment("extensions"),
    "manylinux": Environment("manylinux", MANYLINUX_CONDA),
    "cross": Environment("cross"),
}


def cache_folder() -> Path:
    if chosen := os.environ.get("SARD_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sard"


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Keeps other processes that lock `path` waiting."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.with_name(f".{path.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def read_requirements(name: str) -> str:
    """The file's pins, with those of the files that it includes."""
    lines = (REQUIREMENTS / name).read_text().splitlines()
    return "\n".join(
        read_requirements(line.split()[1]) if line.startswith("-r ") else line
        for line in lines
        if line and not line.startswith("#")
    )


def stamp_holds(stamp: Path, text: str) -> bool:
    return stamp.exists() and stamp.read_text() == text


def run(*command: str | Path) -> None:
    """Standard output is kept free for the answer."""
    subprocess.run(command, check=True, stdout=sys.stderr)


def pip_install(folder: Path, *arguments: str | Path) -> None:
    install = ("-m", "pip", "install", "--quiet", "--root-user-action=ignore")
    run(folder / "bin/python", *install, *arguments)


def create_base(environment: Environment, folder: Path) -> None:
    """Makes a Python with pip, and with the packages that do not come from the pins."""
    if environment.conda and shutil.which("micromamba"):
        shutil.rmtree(folder, ignore_errors=True)
        channel = ("--override-channels", "--channel", "conda-forge")
        run("micromamba", "create", "--yes", "--quiet", "-p", folder, *channel, *environment.conda)
        return
    if environment.conda and not environment.pip_instead:
        sys.exit(f"The environment '{environment.folder}' needs micromamba on PATH.")
    run(sys.executable, "-m", "venv", folder)
    if environment.pip_instead:
        pip_install(folder, *environment.pip_instead)


def ensure(name: str) -> Path:
    """The folder of an environment that is complete and up to date."""
    environment = ENVIRONMENTS[name]
    folder = cache_folder() / environment.folder
    python = folder / "bin/python"
    base, pins = " ".join(environment.conda), read_requirements(f"{name}.txt")
    with locked(folder):
        if not (python.exists() and stamp_holds(folder / ".sard-base", base)):
            print(f"Creating the environment {folder}", file=sys.stderr)
            (folder / ".sard-pins").unlink(missing_ok=True)
            create_base(environment, folder)
            (folder / ".sard-base").write_text(base)
        if not stamp_holds(folder / ".sard-pins", pins):
            print(f"Installing requirements/{name}.txt into {folder}", file=sys.stderr)
            pip_install(folder, "-r", REQUIREMENTS / f"{name}.txt")
            (folder / ".sard-pins").write_text(pins)
    return folder


def main() -> None:
    if sys.argv[1:] == ["--cache"]:
        print(cache_folder())
        return
    if len(sys.argv) != 2 or sys.argv[1] not in ENVIRONMENTS:
        sys.exit(f"{__doc__}\nNames: {', '.join(ENVIRONMENTS)}")
    if sys.version_info < (3, 11):  # noqa: UP036 (this runs on whatever python3 is)
        sys.exit("Python 3.11 or later is needed. Name one with: make PYTHON=python3.11")
    try:
        print(ensure(sys.argv[1]))
    except subprocess.CalledProcessError as failure:
        sys.exit(f"Failed: {' '.join(map(str, failure.cmd))}")


if __name__ == "__main__":
    main()
