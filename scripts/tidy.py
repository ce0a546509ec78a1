#!/usr/bin/env python3
"""Runs clang-tidy on the named C files, in parallel, with the flags that build/ uses.

Usage: scripts/tidy.py FILE...
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


def choose_commands(files: list[Path]) -> list[dict[str, str]]:
    """One compile command for each file.

    A kernel has one for each instruction set. Taking them in turn checks every kernel once and
    still reaches every instruction set's vector header.
    """
    known = defaultdict(list)
    for entry in json.loads((ROOT / "build/compile_commands.json").read_text()):
        known[Path(entry["file"]).resolve()].append(entry)
    chosen = []
    for index, file in enumerate(files):
        plain = f"cc -std=c11 -D_GNU_SOURCE -Wall -Wextra -Iinclude -Isrc -c '{file}'"
        entries = known[file] or [{"directory": str(ROOT), "file": str(file), "command": plain}]
        chosen.append(entries[index % len(entries)])
    return chosen


def findings(database: str, file: Path) -> list[str]:
    command = ["clang-tidy", "--quiet", "-p", database, str(file)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode == 0:
        return []
    report = result.stdout or f"{file}: clang-tidy failed\n{result.stderr}"
    return [part for part in re.split(r"(?m)^(?=\S+: error: )", report) if part]


def main() -> None:
    files = [Path(name).resolve() for name in sys.argv[1:]]
    # The stand-in for libcuda is C++, and is built only where there are CUDA's headers.
    built = (ROOT / "build/compile_commands.json").read_text()
    files = [file for file in files if file.suffix != ".cpp" or str(file) in built]
    # scripts/cross/check.py has the headers for these.
    files = [file for file in files if not {"windows", "macos"} & {*file.relative_to(ROOT).parts}]
    with tempfile.TemporaryDirectory() as database:
        Path(database, "compile_commands.json").write_text(json.dumps(choose_commands(files)))
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            reports = list(pool.map(lambda file: findings(database, file), files))
    # A finding in a header comes once from each file that includes it.
    distinct = sorted({finding.rstrip() for report in reports for finding in report})
    print(*distinct, f"clang-tidy: {len(files)} files, {len(distinct)} findings", sep="\n")
    sys.exit(bool(distinct))


if __name__ == "__main__":
    main()
