"""libonnxruntime.so.1 against the real library, through the C program in host/."""

import re
import subprocess

import pytest

from support.abi import REAL_LIBRARY, SARDS_LIBRARY, slots, tour, write_tour_models
from support.command import ROOT
from support.host import PLAIN, SANITIZED, THREADS


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_tour_models(tmp_path_factory.mktemp("tour"))


@pytest.fixture(scope="module")
def sards(folder):
    return tour(PLAIN, folder, "plain", SARDS_LIBRARY)


def without(prefixes, lines):
    return [line for line in lines if not line.startswith(prefixes)]


def forced_failures(lines):
    return int(next(line for line in lines if line.startswith("# forced")).split()[-1])


def test_both_libraries_answer_alike(folder, sards):
    real = tour(PLAIN, folder, "plain", REAL_LIBRARY)
    assert without("Sard: ", real) == real
    skipped = [line for line in real if line.startswith("# never called")]
    assert [line for line in skipped if not re.search("CUDA|TensorRT", line)] == []
    assert without("Sard: ", sards) != sards
    assert without(("#", "Sard: "), sards) == without("#", real)


def test_the_tour_calls_every_function(sards):
    assert [line for line in sards if line.startswith("#")] == ["# forced failures: 0"]


@pytest.mark.parametrize(("mode", "least"), [("null", 350), ("allocations", 2000)])
def test_a_failed_call_gives_a_status_and_changes_nothing(folder, sards, mode, least):
    lines = tour(SANITIZED, folder, mode)
    assert without("#", lines) == without("#", sards)
    assert forced_failures(lines) > least


def test_no_threads_race(folder, sards):
    assert tour(THREADS, folder, "plain") == sards


def test_only_onnx_runtimes_symbols_are_exported():
    listing = subprocess.check_output(["nm", "-D", "--defined-only", SARDS_LIBRARY], text=True)
    names = set(re.findall(r"^[0-9a-f]+ \w (\S+)", listing, re.MULTILINE))
    append = "OrtSessionOptionsAppendExecutionProvider_"
    functions = {"OrtGetApiBase", f"{append}CPU", f"{append}CUDA", f"{append}Tensorrt"}
    assert {name for name in names if not name.startswith("VERS_1.")} == functions


def test_the_manual_lists_the_slots_that_are_not_implemented():
    page = (ROOT / "docs/onnxruntime.md").read_text()
    section = page.partition("## Functions that are not implemented")[2]
    rows = "\n".join(line for line in section.splitlines() if line.startswith("|"))
    lacking = [name for name, macro in slots() if macro in ("ABSENT", "EMPTY")]
    assert len(slots()) == 429
    assert sorted(re.findall(r"`(\w+)`", rows)) == sorted(lacking)
