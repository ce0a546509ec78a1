"""Runs the fuzzers in build-fuzz side by side, and fails if any of them finds something."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from support.command import ROOT

from .seeds import WRITERS, ready, served_models

# The longest input, in bytes. The readers' seeds are short, and longer ones only slow the search.
LENGTHS = {"onnx": 16384, "outline": 65536, "graph": 16384, "engine": 16384}
# A run ends at its own timeout of 0.05 s, so an input that takes this long is a finding.
HANG_SECONDS = 120
ASAN_OPTIONS = "allocator_may_return_null=1:quarantine_size_mb=32:malloc_context_size=4"


def search(target, home, seconds):
    """Whether the target found nothing."""
    corpus, findings, log = home / "corpus" / target, home / "findings", home / f"{target}.log"
    corpus.mkdir(parents=True, exist_ok=True)
    findings.mkdir(exist_ok=True)
    command = [
        ROOT / f"build-fuzz/tests/fuzz/fuzz_{target}",
        f"-max_total_time={seconds}",
        f"-max_len={LENGTHS.get(target, 2048)}",
        f"-timeout={HANG_SECONDS}",
        f"-artifact_prefix={findings}/{target}-",
        "-rss_limit_mb=3000",
        "-entropic=0",  # with this much coverage, its bookkeeping takes longer than the models
        "-print_final_stats=1",
        corpus,
        ready(home / "seeds", WRITERS[target]),
    ]
    with tempfile.TemporaryDirectory() as folder, log.open("w") as stream:
        settings = {
            "TMPDIR": folder,
            "SARD_FUZZ_MODELS": str(ready(home / "seeds", served_models)),
            "ASAN_OPTIONS": ASAN_OPTIONS,
            "UBSAN_OPTIONS": "print_stacktrace=1",
        }
        status = subprocess.run(command, env=settings | os.environ, stderr=stream).returncode
    report = log.read_text(errors="replace")
    runs = re.search(r"number_of_executed_units: (\d+)", report)
    written = re.findall(r"Test unit written to (.*)", report)
    verdict = (
        f"FOUND {written[-1] if written else 'a failure'}; see {log}" if status else "nothing found"
    )
    print(f"{target}: {runs[1] if runs else 'no'} inputs, {verdict}", flush=True)
    return status == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="the folder for seeds, corpora, logs and findings")
    parser.add_argument("seconds", type=int, help="for each target")
    parser.add_argument("targets", nargs="+", choices=WRITERS)
    parser.add_argument("--jobs", type=int, help="targets that run at once; default: all")
    parser.add_argument("--keep-seeds", action="store_true", help="use those of the last search")
    given = parser.parse_args()
    if not given.keep_seeds:
        shutil.rmtree(given.home / "seeds", ignore_errors=True)
    for writer in [served_models, *(WRITERS[target] for target in given.targets)]:
        ready(given.home / "seeds", writer)
    with ThreadPoolExecutor(given.jobs or len(given.targets)) as pool:
        results = list(pool.map(lambda t: search(t, given.home, given.seconds), given.targets))
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
