"""Compiles the library for Windows and macOS as far as warnings go, for `make lint`.

It makes no code and links nothing, which `make windows` and `make macos` do.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from scripts.cross import toolchain
from scripts.cross.toolchain import MACOS, WINDOWS, System
from scripts.environment import ROOT

Command = list[str]

# That check loses track of which file it is in where a system header has a pragma.
TIDY = ("clang-tidy", "--quiet", "--checks=-readability-duplicate-include")


def compilations(system: System, folder: Path) -> list[tuple[Path, list[str]]]:
    """Each source of the library with its flags. A kernel comes once for each instruction set."""
    left_out = dict.fromkeys(("SARD_COMMAND", "SARD_PYTHON", "SARD_CUDA"), "OFF")
    toolchain.configure_sard(system, folder, SARD_WERROR="ON", **left_out)
    found = []
    for entry in json.loads((folder / "compile_commands.json").read_text()):
        words = shlex.split(entry["command"])
        if Path(entry["file"]).is_relative_to(ROOT / "src"):
            found.append((Path(entry["file"]), words[1 : words.index("-o")]))
    return found


def commands(system: System, folder: Path) -> list[Command]:
    compiler = str(system.folder / "bin/cc")
    found = []
    for file, flags in compilations(system, folder):
        found.append([compiler, *flags, "-O0", "-fsyntax-only", str(file)])
        if file.is_relative_to(ROOT / "src/base/os" / system.name):
            found.append([*TIDY, str(file), "--", *flags, *system.flags()])
    return found


def header_commands() -> list[Command]:
    """The public headers as clang-cl sees them, in Microsoft's dialects of C and C++."""
    compiler = [str(toolchain.zig()), "clang", "--target=x86_64-pc-windows-msvc", "-ffreestanding"]
    compiler += ["-nostdinc", "-isystem", str(toolchain.zig().parent / "lib/include")]
    compiler += ["-fsyntax-only", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    return [
        [*compiler, "-x", language, f"-std={standard}", str(header)]
        for header in sorted((ROOT / "include").glob("*.h"))
        for language, standard in (("c", "c11"), ("c++", "c++14"))
    ]


def complaint(command: Command) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return (
        f"{done.stdout}{done.stderr}" or f"{shlex.join(command)} failed" if done.returncode else ""
    )


def check() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = header_commands()
        for system in (WINDOWS, MACOS):
            work += commands(system, Path(folder, system.name))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        complaints = sorted(set(pool.map(complaint, work)) - {""})
    print(*complaints, f"Windows and macOS: {len(work)} checks, {len(complaints)} failed", sep="\n")
    sys.exit(bool(complaints))
