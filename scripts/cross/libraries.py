"""Static libraries for another system, built into the cache from Debian 12's source packages."""

import getpass
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from scripts import environment
from scripts.cross import toolchain
from scripts.cross.toolchain import WINDOWS, System

RELEASE = "bookworm"
SECURITY = f"{RELEASE}-security"


@dataclass(frozen=True)
class Library:
    """It is built by its own CMake files with `options`, unless it lists its `sources`."""

    package: str
    version: str
    options: dict[str, str] = field(default_factory=dict)
    name: str = ""
    sources: str = ""
    headers: str = ""
    flags: tuple[str, ...] = ()


def off(*names: str) -> dict[str, str]:
    return dict.fromkeys(names, "OFF")


# The CMake files of these three would also link a shared library, or need C++.
CMOCKA = Library(
    "cmocka",
    "1.1.5",
    name="cmocka",
    sources="src/cmocka.c",
    headers="include",
    flags=("-DHAVE_SIGNAL_H", "-DHAVE_STRINGS_H", "-DHAVE_INTTYPES_H", "-DHAVE_STDINT_H"),
)
NGHTTP2 = Library(
    "nghttp2",
    "1.52.0",
    name="nghttp2",
    sources="lib/*.c",
    headers="lib/includes",
    flags=("-DNGHTTP2_STATICLIB", "-DHAVE_TIME_H"),
)
ZLIB = Library("zlib", "1.2.13.dfsg", name="z", sources="[!g]*.c", headers=".")

JANSSON = Library(
    "jansson",
    "2.14",
    off("JANSSON_EXAMPLES", "JANSSON_BUILD_DOCS") | {"JANSSON_WITHOUT_TESTS": "ON"},
)
EVENT = Library(
    "libevent",
    "2.1.12-stable",
    {f"EVENT__DISABLE_{part}": "ON" for part in ("OPENSSL", "BENCHMARK", "TESTS", "SAMPLES")}
    | {"EVENT__DISABLE_GCC_WARNINGS": "ON", "EVENT__LIBRARY_TYPE": "STATIC"},
)
# It comes with a configuration for Windows. evutil.c lowers the version of Windows between two
# headers, so both are included first.
EVENT_FOR_WINDOWS = Library(
    "libevent",
    "2.1.12-stable",
    name="event",
    sources="buffer.c buffer_iocp.c bufferevent.c bufferevent_[!o]*.c event.c event_iocp.c evmap.c "
    "evthread.c evutil*.c evdns.c http.c listener.c log.c signal.c strlcpy.c win32select.c",
    headers="include WIN32-Code/nmake",
    flags=(
        "-I{source}/compat",
        "-I{source}/WIN32-Code",
        "-includews2tcpip.h",
        "-includeiphlpapi.h",
        "-includestdint.h",
        "-DEVENT__HAVE_STRTOK_R",
    ),
)
JPEG = Library("libjpeg-turbo", "2.1.5", off("ENABLE_SHARED", "WITH_TURBOJPEG"))
PNG = Library("libpng1.6", "1.6.39", off("PNG_SHARED", "PNG_EXECUTABLES", "PNG_TESTS"))
TIFF = Library(
    "tiff", "4.5.0", off("tiff-tools", "tiff-tests", "tiff-contrib", "tiff-docs", "cxx", "webp")
)
WEBP_PROGRAMS = "ANIM_UTILS CWEBP DWEBP GIF2WEBP IMG2WEBP VWEBP WEBPINFO LIBWEBPMUX WEBPMUX EXTRAS"
WEBP = Library("libwebp", "1.2.4", off(*(f"WEBP_BUILD_{each}" for each in WEBP_PROGRAMS.split())))

FOR_WINDOWS = (JANSSON, EVENT_FOR_WINDOWS, NGHTTP2)
FOR_MUSL = (JANSSON, EVENT, NGHTTP2, ZLIB, JPEG, PNG, TIFF, WEBP)


def sources_line(label: str, suite: str) -> str:
    """Names the mirror that this machine's apt uses for a part of Debian. It is empty if none."""
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", f"Label: {label}"]
    mirrors = subprocess.run(query, capture_output=True, text=True, check=True).stdout.split()
    return f"deb-src {mirrors[0]} {suite} main\n" if mirrors else ""


def source_folder(library: Library) -> Path:
    return environment.cache_folder() / "cross-sources" / f"{library.package}-{library.version}"


def stamp_of(source: Path) -> Path:
    """It exists once the source is whole, and holds the last suite that apt could use."""
    return source.with_name(f"{source.name}.unpacked")


def unpack_newest(library: Library, sources_list: str) -> bool:
    """apt keeps its lists in the cache too."""
    root = source_folder(library).parent
    shutil.rmtree(source_folder(library), ignore_errors=True)
    (root / "lists/partial").mkdir(parents=True, exist_ok=True)
    (root / "sources.list").write_text(sources_list)
    settings = {
        "Dir::Etc::SourceList": root / "sources.list",
        "Dir::Etc::SourceParts": "/dev/null",
        "Dir::State::Lists": root / "lists",
        "Dir::State::status": "/dev/null",
        "Dir::Cache": root,
        "Debug::NoLocking": 1,
        "APT::Sandbox::User": getpass.getuser(),
        "APT::Update::Error-Mode": "any",
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    return all(
        subprocess.run([*apt, *step], cwd=root, check=False).returncode == 0
        for step in (["update"], ["source", "--only-source", library.package])
    )


def fetch(library: Library) -> Path:
    """The source with Debian's patches, and with its security updates if the mirror has them."""
    source = source_folder(library)
    with environment.locked(source.parent):
        if stamp_of(source).exists():
            return source
        release = sources_line("Debian", RELEASE)
        if not release:
            sys.exit("The libraries come from Debian's mirror, which apt here does not list.")
        security = sources_line("Debian-Security", SECURITY)
        is_current = bool(security) and unpack_newest(library, release + security)
        if not is_current and not unpack_newest(library, release):
            sys.exit(f"The source of {library.package} cannot be fetched from Debian's mirror.")
        if not source.is_dir():
            sys.exit(f"Debian's {library.package} is no longer version {library.version}.")
        stamp_of(source).write_text(SECURITY if is_current else RELEASE)
    return source


def warn_of_missed_updates(*libraries: Library) -> None:
    missed = [
        library.package
        for library in libraries
        if not environment.stamp_holds(stamp_of(source_folder(library)), SECURITY)
    ]
    if missed:
        print(
            f"warning: these libraries may lack security fixes, since {SECURITY} did not supply "
            f"them: {', '.join(missed)}. To try again, delete {environment.cache_folder()}/cross-*",
            file=sys.stderr,
        )


def install_headers(system: System, library: Library, folder: Path) -> None:
    """nghttp2 has a template for the header that holds its version."""
    for header in [*folder.glob("*.h"), *folder.glob(f"{library.name}*/*.h*")]:
        text = header.read_text().replace("@PACKAGE_VERSION@", library.version)
        if "@PACKAGE_VERSION_NUM@" in text:
            number = bytes(map(int, library.version.split("."))).hex()
            text = text.replace("@PACKAGE_VERSION_NUM@", f"0x{number}")
        name = str(header.relative_to(folder)).removesuffix(".in")
        toolchain.write_if_changed(system.folder / "include" / name, text)


def compile_sources(system: System, library: Library, source: Path, scratch: Path) -> None:
    for folder in library.headers.split():
        install_headers(system, library, source / folder)
    # nghttp2 takes its byte order from one or the other.
    byte_order = "-DWIN32" if system is WINDOWS else "-DHAVE_ARPA_INET_H"
    flags = ["-O2", "-fPIC", "-w", f"-I{system.folder}/include", byte_order]
    flags += [flag.format(source=source) for flag in library.flags]
    programs = system.folder / "bin"
    files = {file for pattern in library.sources.split() for file in source.glob(pattern)}
    with ThreadPoolExecutor(toolchain.jobs()) as pool:
        for done in [
            pool.submit(
                environment.run,
                programs / "cc",
                *flags,
                "-c",
                file,
                "-o",
                scratch / f"{file.stem}.o",
            )
            for file in files
        ]:
            done.result()
    archive = system.folder / f"lib/lib{library.name}.a"
    toolchain.write_if_changed(
        system.folder / f"lib/pkgconfig/{library.name}.pc",
        f"Name: {library.name}\nDescription:\nVersion: {library.version}\n"
        f"Cflags: -I{system.folder}/include\nLibs: {archive}\n",
    )
    archive.unlink(missing_ok=True)
    environment.run(programs / "ar", "rcs", archive, *sorted(scratch.iterdir()))


def build_with_cmake(system: System, library: Library, source: Path, scratch: Path) -> None:
    options = {
        "CMAKE_INSTALL_PREFIX": str(system.folder),
        "CMAKE_INSTALL_LIBDIR": str(system.folder / "lib"),
        "CMAKE_INSTALL_MESSAGE": "NEVER",
        "CMAKE_BUILD_TYPE": "Release",
        "CMAKE_C_FLAGS_RELEASE": "-O2 -DNDEBUG -w -Wno-incompatible-function-pointer-types",
        "CMAKE_POLICY_VERSION_MINIMUM": "3.5",
        "BUILD_SHARED_LIBS": "OFF",
    }
    toolchain.configure(system, source, scratch, **(options | library.options))
    toolchain.build(scratch, "install")


def install(system: System, *libraries: Library) -> None:
    toolchain.write_programs(system)
    for library in libraries:
        stamp = system.folder / "stamps" / library.package
        with environment.locked(stamp):
            if environment.stamp_holds(stamp, repr(library)):
                continue
            print(f"Building {library.package} for {system.name}", file=sys.stderr)
            source = fetch(library)
            with tempfile.TemporaryDirectory() as scratch:
                build = compile_sources if library.sources else build_with_cmake
                build(system, library, source, Path(scratch))
            stamp.write_text(repr(library))


def licence(library: Library) -> Path:
    return fetch(library) / "debian/copyright"
