"""`make test-musl` runs this."""

import subprocess

from support import command

PROGRAM = command.ROOT / "build-musl/bin/sard"


def test_the_program_needs_no_loader_and_no_library():
    headers = subprocess.check_output(["readelf", "--program-headers", PROGRAM], text=True)
    assert "LOAD" in headers
    assert "INTERP" not in headers
    assert "DYNAMIC" not in headers


def test_results_and_engines_are_those_of_glibc(agrees_with_linux, model):
    agrees_with_linux([PROGRAM], model)


def test_pictures_are_classified_alike():
    words = ["classify", command.DEMO / "digits.onnx", command.DEMO / "pictures"]
    assert subprocess.check_output([PROGRAM, *words], text=True) == command.sard(*words).stdout
