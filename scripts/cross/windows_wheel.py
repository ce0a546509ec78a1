"""Gives the command for Windows the DLLs that it needs, and packs a wheel."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from scripts import environment
from scripts.cross import libraries, toolchain
from scripts.cross.toolchain import WINDOWS
from scripts.cross.wine import CONDA

TAG = "cp311-abi3-win_amd64"
PROGRAM = WINDOWS.build / "bin/sard.exe"


def imports_of(file: Path) -> list[str]:
    listing = subprocess.run(["objdump", "-p", file], capture_output=True, text=True, check=True)
    return [name.lower() for name in re.findall(r"DLL Name: (\S+)", listing.stdout)]


def needed_dlls() -> set[Path]:
    """Those of conda-forge. The Universal CRT is part of Windows."""
    offered = {
        file.name.lower(): file
        for file in CONDA.glob("Library/bin/*.dll")
        if not file.name.startswith(("api-ms-", "ucrtbase"))
    }
    found: set[Path] = set()
    pending = [PROGRAM]
    while pending:
        fresh = {offered[name] for name in imports_of(pending.pop()) if name in offered} - found
        found |= fresh
        pending += fresh
    return found


def copy_licences(dlls: set[Path], folder: Path) -> None:
    names = {dll.relative_to(CONDA).as_posix() for dll in dlls}
    for record in CONDA.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if names.intersection(package["files"]):
            source = Path(package["extracted_package_dir"], "info/licenses")
            shutil.copytree(source, folder / package["name"])
    linked = {each.package: libraries.licence(each) for each in libraries.FOR_WINDOWS}
    linked["mingw-w64"] = toolchain.zig().parent / "lib/libc/mingw/COPYING"
    for name, licence in linked.items():
        (folder / name).mkdir(parents=True)
        shutil.copy(licence, folder / name)


def write_metadata(root: Path) -> Path:
    """The package's build backend writes it from pyproject.toml, though for this machine."""
    call = (
        "import sys, scikit_build_core.build as b; b.prepare_metadata_for_build_wheel(sys.argv[1])"
    )
    python = toolchain.tools() / "bin/python"
    subprocess.run([python, "-c", call, root], cwd=environment.ROOT, check=True)
    (information,) = root.glob("*.dist-info")
    description = information / "WHEEL"
    description.write_text(re.sub(r"(?m)^Tag: .*", f"Tag: {TAG}", description.read_text()))
    return information


def pack() -> Path:
    dlls = needed_dlls()
    for old in WINDOWS.build.glob("*.whl"):
        old.unlink()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        environment.run(
            "cmake", "--install", WINDOWS.build, "--component", "wheel", "--prefix", root
        )
        for dll in dlls:
            shutil.copy(dll, PROGRAM.parent)
            shutil.copy(dll, root / "sard/bin")
        copy_licences(dlls, write_metadata(root) / "licenses")
        environment.run(toolchain.tools() / "bin/wheel", "pack", "--dest-dir", WINDOWS.build, root)
    (wheel,) = WINDOWS.build.glob("*.whl")
    return wheel
