"""A compiler for each system, made of Zig's clang, linkers, headers and C libraries."""

import os
import shlex
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from scripts import environment


@cache
def tools() -> Path:
    """The folder of the environment that has Zig and ninja."""
    return environment.ensure("cross")


def zig() -> Path:
    (program,) = tools().glob("lib/python*/site-packages/ziglang/zig")
    return program


@dataclass(frozen=True)
class System:
    name: str
    cmake_name: str
    processor: str
    clang_target: str
    zig_target: str
    header_folders: tuple[str, ...]
    defines: tuple[str, ...] = ()

    @property
    def folder(self) -> Path:
        """Its compiler, and the libraries that are built for it."""
        return environment.cache_folder() / f"cross-{self.name}"

    @property
    def build(self) -> Path:
        return environment.ROOT / f"build-{self.name}"

    def flags(self) -> list[str]:
        """What makes any clang compile for it."""
        headers = zig().parent / "lib/libc/include"
        return [
            f"--target={self.clang_target}",
            "-nostdlibinc",
            *(f"-idirafter{headers / name}" for name in self.header_folders),
            *(f"-D{define}" for define in self.defines),
        ]


WINDOWS = System(
    name="windows",
    cmake_name="Windows",
    processor="AMD64",
    clang_target="x86_64-w64-windows-gnu",
    zig_target="x86_64-windows-gnu",
    header_folders=("any-windows-any",),
    defines=("__MSVCRT_VERSION__=0xE00", "_WIN32_WINNT=0x0A00"),  # the Universal CRT, Windows 10
)
MACOS = System(
    name="macos",
    cmake_name="Darwin",
    processor="arm64",
    clang_target="arm64-apple-macos13",
    zig_target="aarch64-macos.13.0",
    header_folders=("any-macos-any",),
)
MUSL = System(
    name="musl",
    cmake_name="Linux",
    processor="x86_64",
    clang_target="x86_64-linux-musl",
    zig_target="x86_64-linux-musl",
    header_folders=("x86_64-linux-musl", "generic-musl", "x86-linux-any", "any-linux-any"),
)


def write_if_changed(path: Path, text: str) -> None:
    """A newer date would make CMake start again."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not environment.stamp_holds(path, text):
        path.write_text(text)


def write_programs(system: System) -> None:
    """`zig cc` changes flags and keeps a copy of each object, so it only links C."""
    program = shlex.quote(str(zig()))
    own_headers = ["-isystem", str(zig().parent / "lib/include")]
    clang = f'exec {program} clang {shlex.join(own_headers + system.flags())} "$@"'
    store = shlex.quote(str(environment.cache_folder() / "cross-zig"))
    stores = f"export ZIG_GLOBAL_CACHE_DIR={store} ZIG_LOCAL_CACHE_DIR={store}"
    options = f"-target {system.zig_target} -O2 -g0 -s"
    programs = {
        "cc": f"""case " $* " in
*" -c "* | *" -E "* | *" -fsyntax-only "*) ;;
*" -o "*) {stores}; exec {program} cc {options} "$@" ;;
esac
{clang}""",
        "c++": f'{stores}\nexec {program} c++ {options} -Qunused-arguments "$@"',
        "ar": f'exec {program} ar "$@"',
        "ranlib": f'exec {program} ranlib "$@"',
    }
    for name, text in programs.items():
        path = system.folder / "bin" / name
        write_if_changed(path, f"#!/bin/sh\n{text}\n")
        path.chmod(0o755)


def toolchain_file(system: System) -> Path:
    write_programs(system)
    programs = system.folder / "bin"
    settings = {
        "SYSTEM_NAME": system.cmake_name,
        "SYSTEM_PROCESSOR": system.processor,
        "C_COMPILER": programs / "cc",
        "CXX_COMPILER": programs / "c++",
        "AR": programs / "ar",
        "RANLIB": programs / "ranlib",
        # Nothing has resources, and nothing is edited after it is linked.
        "RC_COMPILER": "false",
        "INSTALL_NAME_TOOL": "false",
        "PREFIX_PATH": "/",
        "FIND_ROOT_PATH_MODE_INCLUDE": "ONLY",
        "FIND_ROOT_PATH_MODE_LIBRARY": "ONLY",
        "FIND_ROOT_PATH_MODE_PACKAGE": "ONLY",
        "FIND_ROOT_PATH_MODE_PROGRAM": "NEVER",
    }
    lines = [f'set(CMAKE_{name} "{value}")' for name, value in settings.items()]
    lines.append(f'list(PREPEND CMAKE_FIND_ROOT_PATH "{system.folder}")')
    lines.append(f'set(ENV{{PKG_CONFIG_LIBDIR}} "{system.folder}/lib/pkgconfig")')
    path = system.folder / "toolchain.cmake"
    write_if_changed(path, "\n".join(lines) + "\n")
    return path


def configure(system: System, source: Path, build: Path, **options: str | Path) -> None:
    environment.run(
        "cmake",
        *("-S", source, "-B", build, "-G", "Ninja", "--log-level=WARNING"),
        *("-Wno-dev", "-Wno-deprecated", "--no-warn-unused-cli"),
        f"-DCMAKE_MAKE_PROGRAM={tools() / 'bin/ninja'}",
        f"-DCMAKE_TOOLCHAIN_FILE={toolchain_file(system)}",
        *(f"-D{name}={value}" for name, value in options.items()),
    )


def configure_sard(system: System, build: Path, **options: str | Path) -> None:
    """Its checks link nothing, since the first link builds the system's C library."""
    only_compiles = {"CMAKE_TRY_COMPILE_TARGET_TYPE": "STATIC_LIBRARY"}
    configure(system, environment.ROOT, build, **(only_compiles | options))


def jobs() -> int:
    return int(os.environ.get("CMAKE_BUILD_PARALLEL_LEVEL", len(os.sched_getaffinity(0))))


def build(folder: Path, *targets: str) -> None:
    environment.run("cmake", "--build", folder, "--parallel", str(jobs()), "--target", *targets)
