"""The tests and the benchmarks run other projects with their telemetry off."""

import os
import subprocess
import sys

from scripts.telemetry import SWITCHES
from support.command import ROOT


def test_the_tests_turn_it_off():
    assert SWITCHES.items() <= os.environ.items()


def test_the_benchmarks_turn_it_off():
    without = {name: text for name, text in os.environ.items() if name not in SWITCHES}
    program = "import bench, os, sys; print(*(os.environ[name] for name in sys.argv[1:]))"
    command = [sys.executable, "-c", program, *SWITCHES]
    printed = subprocess.check_output(command, cwd=ROOT, env=without, text=True)
    assert printed.split() == list(SWITCHES.values())
