"""A result is a line that starts with its verdict: ok, FAIL, skip, time, met or MISS."""

import subprocess
import threading
import time
from collections.abc import Callable, Iterable
from typing import TextIO

# A name, and a function that raises if the check fails, and otherwise returns a remark.
Check = tuple[str, Callable[[], str]]


class SkippedError(Exception):
    """The check or timing does not apply here."""


def print_result(verdict: str, name: str, remark: object) -> None:
    print(f"{verdict:4} {name}: {' '.join(str(remark).split())[:400]}", flush=True)


def run_checks(checks: Iterable[Check]) -> None:
    for name, check in checks:
        try:
            print_result("ok", name, check())
        except SkippedError as reason:
            print_result("skip", name, reason)
        except Exception as failure:
            print_result("FAIL", name, str(failure) or repr(failure))


class Report:
    """Prints and saves each line as it comes."""

    def __init__(self, log: TextIO) -> None:
        self.log = log
        self.lines: list[str] = []

    def starting_with(self, *verdicts: str) -> list[str]:
        return [line for line in self.lines if line.partition(" ")[0] in verdicts]

    @property
    def failures(self) -> list[str]:
        return self.starting_with("FAIL")

    def write(self, line: str) -> None:
        print(line, file=self.log, flush=True)
        print(line, flush=True)

    def add(self, line: str) -> None:
        self.lines.append(line)
        self.write(line)

    def run(self, name: str, command: list[str], seconds: float | None = None) -> bool:
        """Copies the command's output. It fails if it ends badly or outlasts `seconds`."""
        self.write(f"== {name}")
        started = time.monotonic()
        try:
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
            )
        except OSError as failure:
            self.add(f"FAIL {name}: {failure}")
            return False
        timer = threading.Timer(seconds or threading.TIMEOUT_MAX, process.kill)
        timer.start()
        try:
            with process:
                for line in process.stdout or ():
                    self.add(line.rstrip("\n"))
        finally:
            timer.cancel()
        elapsed = time.monotonic() - started
        if process.returncode == 0:
            self.write(f"== {name} took {elapsed:.0f} s")
        elif seconds and elapsed >= seconds:
            self.add(f"FAIL {name}: it was stopped after {seconds:g} s")
        else:
            self.add(f"FAIL {name}: its process ended with status {process.returncode}")
        return process.returncode == 0

    def summarize(self) -> None:
        self.write("== summary")
        for line in self.starting_with("time") + self.starting_with("met", "MISS") + self.failures:
            self.write(line)
        passed, skipped = len(self.starting_with("ok")), len(self.starting_with("skip"))
        self.write(f"{passed} passed, {len(self.failures)} failed, {skipped} skipped")
