"""The source folders form layers, and programs reach a model only through the public headers."""

import re
from collections import Counter
from fnmatch import fnmatch
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# A folder of src/ includes only itself and those before it.
LAYERS = [
    "base",
    "graph",
    "ops",
    "onnx",
    "optimize",
    "plan",
    "fuse",
    "cpu",
    "gpu",
    "engine",
    "quantize",
    "session",
    "api",
    "onnxruntime",
]
WIRE_CODE = {"onnx/wire.h", "onnx/wire_writer.h", "onnx/fields.h"}
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)
PRODUCT_FOLDERS = ["src", "cli", "server", "frontend", "python"]
SOURCE_SUFFIXES = {".c", ".h", ".inc", ".cu", ".cl"}
MOST_FILES = 30

ISO_C = (
    "assert ctype errno float inttypes limits math setjmp signal stdalign stdarg stdatomic stdbool "
    "stddef stdint stdio stdlib string time"
)
COMPILERS = "arm_neon cuda_fp16 immintrin sanitizer/asan_interface"
# The headers of the libraries that each folder depends on, as patterns.
LIBRARIES = {
    "cli": "jansson jerror jpeglib png tiffio webp/* zlib",
    "frontend": "iconv jansson",
    "server": "event2/* jansson nghttp2/*",
    "python": "Python numpy/* structmember",
}


def source_files(folder):
    return [file for file in sorted(folder.rglob("*")) if file.suffix in SOURCE_SUFFIXES]


def files_outside_os():
    """Yields (path from the root, text) for the product's C files outside src/base/os."""
    for folder in [*PRODUCT_FOLDERS, "include"]:
        for file in source_files(ROOT / folder):
            if not file.is_relative_to(ROOT / "src/base/os"):
                yield file.relative_to(ROOT), file.read_text()


def included_layers(folder):
    """Yields (file, included name, layer) for each header of src/ that the folder includes."""
    source = ROOT / "src"
    for file in source_files(folder):
        for name in INCLUDE.findall(file.read_text()):
            places = [(base / name).resolve() for base in (file.parent, source)]
            header = next((place for place in places if place.exists()), None)
            if header and header.is_relative_to(source):
                yield file.relative_to(ROOT), name, header.relative_to(source).parts[0]


def test_every_source_folder_has_a_place():
    folders = {path.name for path in (ROOT / "src").iterdir() if path.is_dir()}
    assert folders
    assert folders <= set(LAYERS)


def test_a_folder_includes_only_lower_layers():
    includes = [
        (file, name, LAYERS.index(included) - level)
        for level, layer in enumerate(LAYERS)
        for file, name, included in included_layers(ROOT / "src" / layer)
    ]
    assert includes
    assert [f"{file} includes {name}" for file, name, rise in includes if rise > 0] == []


def test_cpu_kernels_include_nothing_of_the_planner():
    pending = list((ROOT / "src/cpu").rglob("*_kernels.c"))
    assert pending
    reached = set(pending)
    while pending:
        headers = {ROOT / "src" / name for name in INCLUDE.findall(pending.pop().read_text())}
        pending += [header for header in headers - reached if header.exists()]
        reached |= headers
    assert [file for file in reached if file.is_relative_to(ROOT / "src/plan")] == []


def test_programs_use_only_the_public_headers():
    offences = [
        f"{file} includes {name}"
        for folder in ("include", "python", "examples")
        for file, name, _ in included_layers(ROOT / folder)
        if not (folder == "python" and name.startswith(("base/os/", "base/thread_pool.h")))
    ]
    assert offences == []


def test_the_command_and_the_server_use_only_the_base_and_the_wire_code():
    includes = [
        (file, name)
        for folder in ("frontend", "server", "cli")
        for file, name, layer in included_layers(ROOT / folder)
        if layer != "base"
    ]
    assert [f"{file} includes {name}" for file, name in includes if name not in WIRE_CODE] == []


def test_no_lower_layer_calls_into_the_api():
    """Every folder sees sard.h, so the includes alone cannot show this."""
    face = ROOT / "src/api"
    text = "".join(file.read_text() for file in face.glob("*.c"))
    defined = set(re.findall(r"^\w.*?\b(sard_\w+)\(", text, re.MULTILINE))
    assert "sard_run" in defined
    calls = [
        f"{file.relative_to(ROOT)} calls {name}"
        for file in (ROOT / "src").rglob("*.[ch]")
        if not file.is_relative_to(face) and not file.is_relative_to(ROOT / "src/onnxruntime")
        for name in defined.intersection(re.findall(r"\b(sard_\w+)\(", file.read_text()))
    ]
    assert calls == []


def test_only_the_os_folder_includes_system_headers():
    includes = [
        (file, name)
        for file, text in files_outside_os()
        for name in re.findall(r"^\s*#\s*include\s*<([^>]+)\.h>", text, re.MULTILINE)
    ]
    assert includes
    offences = []
    for file, name in includes:
        allowed = " ".join([ISO_C, COMPILERS, LIBRARIES.get(file.parts[0], "")]).split()
        if not any(fnmatch(name, pattern) for pattern in allowed):
            offences.append(f"{file} includes <{name}.h>")
    assert offences == []


def test_nothing_bypasses_the_portable_headers():
    """These names come in through os/lock.h and the C headers, so no include shows them."""
    bypass = re.compile(
        r"\b(?:pthread_\w+|PTHREAD_\w+|clock_gettime|nanosleep|sigaction|realpath|mkstemp|fileno"
        r"|flockfile|json_dumpf|jpeg_stdio_dest|png_init_io|fopencookie|PATH_MAX|__linux__|__APPLE__|_WIN32)\b|base/os/\w+/"
    )
    uses = [
        f"{file} uses {name}" for file, text in files_outside_os() for name in bypass.findall(text)
    ]
    assert uses == ["include/sard_plugin.h uses _WIN32"]


def test_the_server_and_the_shared_code_include_nothing_of_their_users():
    """The command's own folder is on its include path, so a name may be relative to that."""
    for folder, users in {"server": ["cli"], "frontend": ["cli", "server"]}.items():
        includes = [
            (file.relative_to(ROOT), name, (base / name).resolve())
            for file in source_files(ROOT / folder)
            for name in INCLUDE.findall(file.read_text())
            for base in (file.parent, ROOT, ROOT / "cli")
        ]
        assert includes
        offences = [
            f"{file} includes {name}"
            for file, name, header in includes
            if header.exists() and any(header.is_relative_to(ROOT / user) for user in users)
        ]
        assert offences == []


def test_no_source_folder_is_crowded():
    counts = Counter(
        file.parent.relative_to(ROOT).as_posix()
        for folder in PRODUCT_FOLDERS
        for file in (ROOT / folder).rglob("*")
        if file.is_file() and "__pycache__" not in file.parts
    )
    assert counts
    assert {folder: count for folder, count in counts.items() if count > MOST_FILES} == {}
