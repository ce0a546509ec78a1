"""A Python and the picture libraries for Windows, from conda-forge, and wine to run them."""

import contextlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from scripts import environment
from scripts.cross import toolchain
from scripts.cross.toolchain import WINDOWS

PACKAGES = (
    "python=3.11.16",
    "libiconv=1.18",
    "libjpeg-turbo=3.2.0",
    "libpng=1.6.58",
    "libtiff=4.7.2",
    "libwebp-base=1.6.0",
    "zlib=1.3.2",
)
CONDA = WINDOWS.folder / "conda"
PREFIX = WINDOWS.folder / "wine"


def install_packages() -> None:
    wanted = " ".join(PACKAGES) + environment.read_requirements("windows.txt")
    stamp = CONDA / ".sard-pins"
    with environment.locked(CONDA):
        if environment.stamp_holds(stamp, wanted):
            return
        if not shutil.which("micromamba"):
            sys.exit("A build for Windows needs micromamba on PATH.")
        print(f"Creating the environment {CONDA}", file=sys.stderr)
        shutil.rmtree(CONDA, ignore_errors=True)
        create = ["micromamba", "create", "--yes", "--quiet", "--platform", "win-64"]
        create += ["-p", str(CONDA), "--override-channels", "--channel", "conda-forge", *PACKAGES]
        subprocess.run(create, env=os.environ | {"CONDA_OVERRIDE_WIN": "10"}, check=True)
        environment.pip_install(
            toolchain.tools(),
            *("--platform", "win_amd64", "--python-version", "3.11", "--only-binary", ":all:"),
            *("--no-compile", "--target", CONDA / "Lib/site-packages", "pip==26.2.1"),
            *("-r", environment.REQUIREMENTS / "windows.txt"),
        )
        stamp.write_text(wanted)


def windows_path(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def python(*arguments: str) -> None:
    """Its streams are pipes, because under wine it cannot start on a file."""
    command = ["wine", str(CONDA / "python.exe"), *arguments]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT) as process:
        assert process.stdout
        while output := os.read(process.stdout.fileno(), 4096):
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, command)


@contextlib.contextmanager
def running() -> Iterator[None]:
    """Within this, the command `wine` uses a prefix in the cache, whose server stays up."""
    os.environ.update(
        WINEPREFIX=str(PREFIX),
        WINEDEBUG="-all",
        # No Mono, Gecko or menu entries, and Microsoft's runtimes in place of wine's.
        WINEDLLOVERRIDES="mscoree,mshtml,winemenubuilder.exe=;ucrtbase,msvcp140=n,b",
        LC_ALL="C.UTF-8",
    )
    for screen in ("DISPLAY", "WAYLAND_DISPLAY"):
        os.environ.pop(screen, None)
    stamp = PREFIX / ".sard-ready"
    with environment.locked(PREFIX):
        if not stamp.exists():
            environment.run("wine", "wineboot", "--init")
            environment.run("wineserver", "--wait")
            system = PREFIX / "drive_c/windows/system32"
            (system / "ucrtbase.dll").unlink()
            shutil.copy(CONDA / "ucrtbase.dll", system)
            stamp.touch()
        # wine's own services start with the first program, and would keep that one's pipes open.
        environment.run("wineserver", "--persistent")
        try:
            quiet = subprocess.DEVNULL
            subprocess.run(["wine", "wineboot"], stdout=quiet, stderr=quiet, check=True)
            yield
        finally:
            subprocess.run(["wineserver", "--kill"], check=False)
            subprocess.run(["wineserver", "--wait"], check=False)
