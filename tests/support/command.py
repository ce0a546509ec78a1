"""Runs the `sard` program."""

import json
import os
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SARD_BUILD", ROOT / "build")).resolve()
PROGRAM = BUILD / ("bin/sard.exe" if os.name == "nt" else "bin/sard")
DEMO = ROOT / "examples/demo"


def sard(*arguments, status=0, timeout=120, **options):
    """The finished process, whose exit status must be `status`."""
    result = subprocess.run(
        [PROGRAM, *map(str, arguments)],
        capture_output=True,
        encoding="utf-8",
        timeout=timeout,
        check=False,
        **options,
    )
    assert result.returncode == status, f"exit status {result.returncode}\n{result.stderr}"
    # A sanitizer's exit status is 1 too.
    assert "Sanitizer" not in result.stderr, result.stderr
    assert "runtime error:" not in result.stderr, result.stderr
    return result


def sard_json(*arguments, **options):
    """The report of --json, which must be strict JSON."""

    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    return json.loads(sard(*arguments, "--json", **options).stdout, parse_constant=refuse)


def sard_error(*arguments, **options):
    """The message of a command that fails before it has any result."""
    result = sard(*arguments, status=1, **options)
    assert result.stdout == ""
    return result.stderr
