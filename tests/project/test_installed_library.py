"""`make install` gives a library that other projects build against in the usual ways."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import onnx
import pytest

ROOT = Path(__file__).resolve().parents[2]
CONSUMER = Path(__file__).parent / "consumer"


def run(*command, **variables):
    result = subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def needed_libraries(binary):
    return set(re.findall(r"\(NEEDED\).*\[([^.]+)", run("readelf", "--dynamic", binary)))


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed under one folder and then moved to another."""
    folder = tmp_path_factory.mktemp("install")
    run("make", "-C", ROOT, "--assume-old=all", "install", f"PREFIX={folder / 'first place'}")
    return (folder / "first place").rename(folder / "moved")


@pytest.fixture(scope="module")
def libdir(prefix):
    return next(prefix.rglob("libsard.a")).parent


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "relu.onnx"
    text = """<ir_version: 9, opset_import: ["": 17]>
              relu (float[3] x) => (float[3] y) { y = Relu(x) }"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


def check_consumer(program, model, linkage, **variables):
    assert run(program, model, **variables) == "0 2 0\n"
    assert ("libsard" in needed_libraries(program)) == (linkage == "shared")


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_pkg_config(libdir, model, tmp_path, linkage):
    static = ["--static"] if linkage == "static" else []
    path = str(libdir / "pkgconfig")
    flags = run("pkg-config", *static, "--cflags", "--libs", "sard", PKG_CONFIG_PATH=path)
    program = tmp_path / "consumer"
    strict = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]
    run("cc", *strict, *static, CONSUMER / "main.c", "-o", program, *shlex.split(flags))
    check_consumer(program, model, linkage, LD_LIBRARY_PATH=str(libdir))


def test_find_package(prefix, model, tmp_path):
    run("cmake", "-S", CONSUMER, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    for linkage in ("shared", "static"):
        check_consumer(tmp_path / f"consumer_{linkage}", model, linkage)


def test_the_example_builds_outside_the_tree(prefix, tmp_path):
    copy = shutil.copytree(ROOT / "examples/c", tmp_path / "example")
    strict = "-DCMAKE_C_FLAGS=-Wall -Wextra -Werror"
    run("cmake", "-S", copy, "-B", copy / "build", f"-DCMAKE_PREFIX_PATH={prefix}", strict)
    run("cmake", "--build", copy / "build")
    program = copy / "build/classify_digit"
    assert run(program, ROOT / "examples/demo/digits.onnx") == "class 1 of 10\n"
    failed = subprocess.run([program, "absent.onnx"], capture_output=True, text=True, check=False)
    assert failed.returncode == 1
    assert "absent.onnx" in failed.stderr


def test_the_headers_compile_as_cpp(prefix):
    for header in (prefix / "include").glob("*.h"):
        run("c++", "-fsyntax-only", "-Wall", "-Wpedantic", "-Werror", "-x", "c++", header)


@pytest.mark.parametrize(("library", "table"), [("libsard.so", "-D"), ("libsard.a", "-g")])
def test_exactly_the_declared_symbols_are_exported(prefix, libdir, library, table):
    headers = "".join(header.read_text() for header in (prefix / "include").glob("*.h"))
    declared = set(re.findall(r"^SARD_API [^(;]*?(\w+)\(", headers, re.MULTILINE))
    listing = run("nm", table, "--defined-only", libdir / library)
    assert "sard_run" in declared
    assert set(re.findall(r"^[0-9a-f]+ \w (\S+)", listing, re.MULTILINE)) == declared


def test_the_library_needs_only_the_c_library(libdir):
    needed = {name for name in needed_libraries(libdir / "libsard.so") if "ld-linux" not in name}
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libpthread", "libdl"}


@pytest.mark.parametrize(
    ("name", "release"), [("libonnxruntime.so.1", "1.32.0"), ("libonnxruntime.so", "1.16.3")]
)
def test_a_program_linked_with_onnx_runtime_loads_sards(prefix, tmp_path, name, release):
    """The program is linked with a stand-in that has a release's soname and symbol version."""
    (tmp_path / "other.c").write_text("void OrtGetApiBase(void) {}")
    (tmp_path / "other.map").write_text(f"VERS_{release} {{ OrtGetApiBase; }};")
    linker = f"-Wl,-soname,{name},--version-script={tmp_path}/other.map"
    run("cc", "-shared", "-fPIC", linker, tmp_path / "other.c", "-o", tmp_path / "other.so")
    (tmp_path / "main.c").write_text(
        '#include "onnxruntime/api.h"\n#include <stdio.h>\n'
        "int main(void) { puts(OrtGetApiBase()->GetApi(16)->GetBuildInfoString()); }"
    )
    program, includes = tmp_path / "program", [f"-I{ROOT}/src", f"-I{ROOT}/include"]
    run("cc", *includes, tmp_path / "main.c", tmp_path / "other.so", "-o", program)
    assert f"VERS_{release}" in run("nm", "-D", program)
    folder = prefix / "lib/sard"
    done = subprocess.run([program], env={"LD_LIBRARY_PATH": folder}, capture_output=True)
    assert (done.stdout[:5], done.stderr) == (b"Sard ", b"")
    assert "libsard" not in needed_libraries(folder / name)


def test_the_command_runs_from_the_prefix(prefix, model):
    assert "Relu" in run(prefix / "bin/sard", "inspect", model, "--plan")
