"""Runs blocks of the manual in a folder of stand-ins."""

import ast
import contextlib
import functools
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from unittest import mock

from bench import catalogue, rows
from bench.__main__ import parse_arguments
from sard._hub.command import parser as pull_parser
from support.command import BUILD, PROGRAM, ROOT
from support.server import serving

from . import stand_ins
from .pages import NEEDS_DOWNLOADS

# The CPU stands in for a GPU, and timing is cut short.
REPLACEMENTS = {
    r"--provider (cuda|opencl)": "--provider cpu",
    r"--device \d+": "--device 0",
    r'"(cuda|opencl)"': '"cpu"',
    r"^sard bench ": "sard bench --runs 2 ",
    r"^sard trtexec ": "sard trtexec --duration=0 --warmUp=0 ",
}


def adapt(text):
    for pattern, replacement in REPLACEMENTS.items():
        text = re.sub(pattern, replacement, text)
    return text


def execute(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


def make(*arguments):
    """Free of the flags and variables of the make that runs the tests."""
    clean = {name: text for name, text in os.environ.items() if not name.startswith("MAKE")}
    return execute("make", "-C", ROOT, *arguments, env=clean)


@functools.cache
def check_make(*arguments):
    """The target exists, and takes those arguments."""
    make("--dry-run", *arguments)
    given = [word for item in arguments if item.startswith("ARGS=") for word in item[5:].split()]
    if arguments[:1] == ("bench",):
        with mock.patch.object(sys, "argv", ["bench", *given]):
            parse_arguments()
    assert all((ROOT / word).exists() for word in given if word.startswith("tests/"))


class Runner(contextlib.ExitStack):
    """A method runs the blocks of the language that it is named after."""

    LANGUAGES = ("sh", "python", "c", "cmake", "json", "text")

    def __init__(self, folder):
        super().__init__()
        stand_ins.fill(folder)
        self._address = None
        self._python = []
        self._folder = folder
        self._environment = os.environ | {
            "PATH": f"{PROGRAM.parent}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "PYTHONPATH": str(BUILD / "python"),
            "CUDA_VISIBLE_DEVICES": "",
            "HOME": str(folder),
        }

    def _execute(self, *command):
        return execute(*command, cwd=self._folder, env=self._environment)

    def sh(self, block):
        for line in block.replace("\\\n", "").splitlines():
            words = shlex.split(adapt(line), comments=True)
            while words and re.match(r"[A-Z_]+=", words[0]):
                del words[0]
            match words:
                case ["make", "demo"]:
                    assert "Accuracy" in make("--assume-old=all", "demo")
                case ["make", "install", "PREFIX=$HOME/.local"]:
                    # The manual's commands assume lib, where some systems have lib64.
                    make("--assume-old=all", "install", f"PREFIX={self._folder}/.local")
                    if not (self._folder / ".local/lib").exists():
                        (self._folder / ".local/lib").symlink_to("lib64")
                case ["export", *settings]:
                    for setting in settings:
                        name, _, text = setting.partition("=")
                        self._environment[name] = text.replace("$HOME", str(self._folder))
                case ["make", *arguments]:
                    check_make(*arguments)
                case ["pip", "install", "." | ".[hub]" | ".[torch]" | "./drop-in", *_]:
                    pass  # `make test-install` does.
                case ["python", "-m", "bench.catalogue", *names]:
                    assert set(names) <= set(catalogue.RECIPES)
                case ["python", "-m", "bench.steps", *names]:
                    assert rows.select(names)
                case ["sard", "pull", *arguments]:
                    pull_parser().parse_intermixed_args(arguments)  # tests/models fetches.
                case ["sard", *_] if "$(sard pull " in line:
                    self.sh(re.search(r"\$\((.*)\)", line)[1])
                    self.sh(re.sub(r"\$\(.*\)", "minilm.onnx", line))
                case ["sard", "serve", model, *flags]:
                    server = serving(self._folder / model, *(f for f in flags if f != "&"))
                    self._address = self.enter_context(server).address
                case ["curl", *arguments]:
                    assert self._address, f"no server was started before: {line}"
                    (url,) = (word for word in arguments if "localhost:8000" in word)
                    arguments[arguments.index(url)] = url.replace("localhost:8000", self._address)
                    assert self._execute("curl", "--fail", "--noproxy", "*", *arguments)
                case ["sard" | "python" | "python3" | "cc" | "cmake" | "echo", *_] | []:
                    self._execute("bash", "-o", "pipefail", "-ec", adapt(line))
                case [program] if program.startswith("./"):
                    assert self._execute(program)
                case _:
                    raise AssertionError(f"{__file__} does not know how to run: {line}")

    def python(self, block):
        """A page's blocks are one program, which `finish` runs."""
        if NEEDS_DOWNLOADS.search(block):
            ast.parse(block)
        else:
            self._python.append(adapt(block))

    def c(self, block):
        whole = block if " main(" in block else stand_ins.C_PROGRAM.replace("BLOCK", block)
        (self._folder / "main.c").write_text(adapt(whole))
        library = [f"-L{BUILD}/src", f"-Wl,-rpath,{BUILD}/src", "-lsard", "-lpthread"]
        self._execute("cc", "-std=c11", "-Werror", "-Iinclude", "main.c", "-o", "block", *library)
        self._execute("./block")

    def cmake(self, block):
        (self._folder / "CMakeLists.txt").write_text(block)

    def json(self, block):
        json.loads(block)

    def text(self, block):
        """Not a program."""

    def finish(self):
        if self._python:
            imports = "" if self._python[0].startswith("import ") else stand_ins.PYTHON_IMPORTS
            program = "\n".join([imports, stand_ins.PYTHON_NAMES, *self._python])
            self._execute(sys.executable, "-c", program)
