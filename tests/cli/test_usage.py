"""Help, wrong usage, and what goes to which stream."""

import contextlib
import os
import pty
import re
import subprocess

import pytest

from support.command import DEMO, PROGRAM, ROOT, sard, sard_error, sard_json

MODEL = DEMO / "digits.onnx"


def test_every_command_has_help():
    overview = sard("--help").stdout
    commands = re.findall(r"^  (\w+)  +[A-Z]", overview, re.MULTILINE)
    assert {"run", "classify", "bench", "inspect", "providers"} <= set(commands)
    for command in commands:
        text = sard(command, "--help").stdout
        assert text == sard("help", command).stdout
        assert f"Example:\n  sard {command}" in text


def test_version():
    version = re.search(r'SARD_VERSION "(.+)"', (ROOT / "include/sard.h").read_text())[1]
    assert sard("--version").stdout == f"sard {version}\n"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Usage: sard COMMAND"),
        ("walk", "unknown command 'walk'"),
        ("run", "MODEL is missing"),
        ("classify m", "PATH is missing"),
        ("run m x.npy", "unexpected argument 'x.npy'"),
        ("run m --inp x", "unknown option '--inp'"),
        ("run m --input", "--input needs a value"),
        ("run m --output --json", "--output needs a value"),
        ("run m --json=1", "--json takes no value"),
        ("providers --threads 1", "unknown option"),
        ("bench m --runs 0", "--runs takes a positive"),
        ("bench m --warmup=-1", "--warmup takes a whole"),
        ("bench m --runs 99999999999999999999", "--runs takes"),
        ("bench m --shape 1x3", "--shape takes NAME=SIZES"),
        ("bench m --shape x=1x", "--shape takes NAME=SIZES"),
        ("bench m --threads many", "--threads"),
        ("bench m --provider abacus", "--provider"),
        ("bench m --memory-limit lots", "--memory-limit"),
        ("bench m --option tf32", "--option takes NAME=VALUE"),
        ("bench m --option tf32=2", "the option 'tf32' is '2'"),
        ("bench m --option speed=1", "no option 'speed'"),
        ("classify m p --preset vivid", "imagenet or unit"),
        ("classify m p --std 0", "--std takes one positive"),
        ("classify m p --mean 1,2", "--mean takes one number or three"),
        ("classify m --sheet a.jpg b.jpg", "ends in .html"),
        ("build m -o out --calibrate d", "--calibrate needs a precision"),
        ("build m -o out --mean 0.5", "not built into the model"),
        ("inspect m --dot --json", "cannot be used together"),
    ],
)
def test_wrong_usage(line, message):
    result = sard(*line.split(), status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_any_option_of_the_library_can_be_set(tmp_path):
    sard("build", MODEL, "-o", tmp_path / "engine.onnx", "--option", "format=engine")
    assert "engine" in sard_json("inspect", tmp_path / "engine.onnx")


def test_a_double_dash_ends_the_flags(tmp_path):
    (tmp_path / "--help").symlink_to(MODEL)
    assert "picture" in sard("inspect", "--", "--help", cwd=tmp_path).stdout


def test_a_full_disk_is_a_failure():
    with open("/dev/full", "w") as full:
        result = subprocess.run([PROGRAM, "providers"], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1
    assert b"cannot write to standard output" in result.stderr


def test_progress_is_drawn_only_on_a_terminal():
    arguments = ["classify", MODEL, DEMO / "pictures"]
    piped = sard(*arguments)
    assert piped.stderr == ""
    controller, terminal = pty.openpty()
    output = subprocess.check_output([PROGRAM, *arguments], stderr=terminal, text=True)
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(controller, "rb", buffering=0) as screen:
        while part := screen.read(4096):
            shown += part
    assert output == piped.stdout
    assert b"Provider: " in shown
    assert b"\rClassifying [" in shown
    assert shown.endswith(b"\r\x1b[K")


def test_providers(tmp_path, monkeypatch):
    # Hides PoCL, which is never listed as available, but runs when OpenCL is named.
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    providers = sard_json("providers")
    lines = sard("providers").stdout.splitlines()
    assert (providers[-1]["name"], providers[-1]["available"]) == ("cpu", True)
    for provider, line in zip(providers, lines, strict=True):
        assert line.split()[:2] == [
            provider["name"],
            "un" * (not provider["available"]) + "available",
        ]
        assert provider["description"] in line
        if not provider["available"]:
            message = sard_error("bench", MODEL, "--provider", provider["name"])
            assert provider["name"] in message.lower()
