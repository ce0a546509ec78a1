"""Runs the C programs that `make test-reliability` builds three times."""

import functools
import json
import os
import subprocess

from .command import BUILD

PLAIN, SANITIZED, THREADS = "", "-sanitize", "-threads"
# Set by `make test-endurance`.
ENDURES = bool(os.environ.get("SARD_ENDURANCE"))


@functools.cache
def _without_random_addresses():
    """A container's filter on system calls may forbid this."""
    prefix = ["setarch", os.uname().machine, "-R"]
    try:
        subprocess.run([*prefix, "true"], capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return prefix


def run_in_build(build, name, *words):
    """Runs a program of that build's tests folder. It must write "started" to stderr, and pass."""
    program = f"{BUILD}{build}/tests/{name}"
    assert os.path.exists(program), f"there is no {program}: run `make test-reliability`"
    command = [*(_without_random_addresses() if build != PLAIN else []), program, *map(str, words)]
    # Where addresses are random in many bits, ThreadSanitizer often dies before the program starts.
    for _ in range(1000 if build == THREADS else 1):
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=3000)
        if "started\n" in done.stderr:
            break
    assert done.returncode == 0, done.stderr
    return done


def host(build, *words, **options):
    """What the scenario measured. `options` are the library's."""
    settings = [f"{name}={setting}" for name, setting in options.items()]
    done = run_in_build(build, "reliability/host/reliability_host", *words, *settings)
    assert done.stderr.endswith("started\n"), done.stderr
    return json.loads(done.stdout)
