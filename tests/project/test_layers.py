"""The source folders form layers, and programs reach a model only through the public headers."""

import re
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
]
WIRE_CODE = {"onnx/wire.h", "onnx/fields.h"}
INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]', re.MULTILINE)


def included_layers(folder):
    """Yields (file, included name, layer) for each header of src/ that the folder includes."""
    source = ROOT / "src"
    for file in sorted(folder.rglob("*")):
        if file.suffix not in {".c", ".h", ".inc", ".cu", ".cl"}:
            continue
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
        if not file.is_relative_to(face)
        for name in defined.intersection(re.findall(r"\b(sard_\w+)\(", file.read_text()))
    ]
    assert calls == []
