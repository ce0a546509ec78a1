"""A write that fails is reported with its cause, and leaves the earlier file as it was."""

import os
import resource
import subprocess

import numpy as np
import pytest

from support.command import DEMO, PROGRAM, sard

MODEL = DEMO / "digits.onnx"
TRTEXEC = ["trtexec", f"--onnx={MODEL}", "--duration=0", "--warmUp=0"]
EXPORTS = ["--exportOutput", "--exportTimes", "--exportProfile", "--exportLayerInfo"]

# The last argument of each is the file to write.
WRITERS = {
    "bench": ["bench", MODEL, "--runs=20", "--profile", "out.json"],
    "classify": ["classify", MODEL, DEMO / "pictures", "--sheet", "out.html"],
    **{flag: [*TRTEXEC, flag, "out.json"] for flag in EXPORTS},
}
BUILDERS = {
    "engine": ["build", MODEL, "-o", "out.sard"],
    "onnx": ["build", MODEL, "-o", "out.onnx"],
    "--saveEngine": [*TRTEXEC, "--saveEngine", "out.sard"],
}
PRINTERS = {
    "help": ["--help"],
    "run": ["run", MODEL, "--input=x.npy"],
    "inspect": ["inspect", MODEL, "--json"],
    "dot": ["inspect", MODEL, "--dot"],
    "classify": ["classify", MODEL, DEMO / "pictures", "--json"],
    "classify with an error": ["classify", MODEL, DEMO / "pictures", "absent.png"],
    "trtexec": TRTEXEC,
}


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk(tmp_path, name):
    (tmp_path / WRITERS[name][-1]).symlink_to("/dev/full")
    message = sard(*WRITERS[name], status=1, cwd=tmp_path).stderr
    assert f"cannot write {WRITERS[name][-1]}: No space left on device" in message


@pytest.mark.parametrize("name", WRITERS | BUILDERS)
def test_the_earlier_file_survives(tmp_path, name):
    arguments = (WRITERS | BUILDERS)[name]
    (tmp_path / arguments[-1]).write_text("old")
    result = sard(*arguments, status=1, cwd=tmp_path, preexec_fn=limit_file_size)
    assert "File too large" in result.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("name", PRINTERS)
@pytest.mark.parametrize("is_full", [True, False])
def test_standard_output(tmp_path, name, is_full):
    np.save(tmp_path / "x.npy", np.zeros((200, 1, 8, 8), np.float32))
    with open("/dev/full" if is_full else tmp_path / "out", "w") as target:
        result = subprocess.run(
            [PROGRAM, *PRINTERS[name]],
            stdout=target,
            stderr=subprocess.PIPE,
            text=True,
            cwd=tmp_path,
            preexec_fn=None if is_full else limit_file_size,
            timeout=120,
            check=False,
        )
    cause = "No space left on device" if is_full else "File too large"
    assert result.returncode == 1
    assert f"cannot write to standard output: {cause}" in result.stderr


def test_a_closed_standard_output_does_not_write_into_another_file(tmp_path):
    arguments = [*WRITERS["classify"], "absent.png"]
    result = sard(*arguments, status=1, cwd=tmp_path, preexec_fn=lambda: os.close(1))
    assert "cannot write to standard output: Bad file descriptor" in result.stderr
    assert "%  " not in (tmp_path / "out.html").read_text()
