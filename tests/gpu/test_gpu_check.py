"""The parts of `make gpu-check`, and its log. PyTorch is not needed."""

import sys
from pathlib import Path

import pytest

from bench.gpu import parts
from bench.gpu.report import Report
from support import run_python
from support.command import BUILD

ROOT = Path(__file__).parents[2]


def gpu_check(folder, *arguments, **env):
    """In a process that cannot import PyTorch."""
    (folder / "torch.py").write_text("raise ImportError('there is no PyTorch here')")
    command = ["-m", "bench.gpu", "opencl", "--log", folder / "log", *arguments]
    return run_python(*command, cwd=ROOT, env={"PYTHONPATH": str(folder)} | env)


def test_parts_are_chosen_by_name_or_pattern():
    assert parts.select(["gpt2", "resnet18:[eg]*", "gpt2"]) == [
        "gpt2",
        "resnet18:eager",
        "resnet18:graphs",
    ]
    with pytest.raises(ValueError, match=r"no part matches 'bert'.* bert-base "):
        parts.select(["bert"])


def test_a_part_that_cannot_start_fails_and_the_next_still_runs(tmp_path):
    done = gpu_check(tmp_path, "--build", BUILD, "--no-build", "resnet18", "kernels")
    assert done.returncode == 1
    assert done.stdout == (tmp_path / "log").read_text()
    assert "there is no PyTorch here" in done.stdout
    assert "ok   coverage, float16" in done.stdout
    assert done.stdout.splitlines()[-2].startswith("FAIL resnet18")
    assert done.stdout.endswith(" passed, 1 failed, 0 skipped\n")


def test_a_skipped_part_is_no_failure(tmp_path):
    done = gpu_check(
        tmp_path,
        "--build",
        BUILD,
        "--no-build",
        "self-check",
        OCL_ICD_VENDORS="/etc/OpenCL/vendors/pocl.icd",
    )
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "0 passed, 0 failed, 1 skipped")


def test_without_cmake_it_says_so(tmp_path):
    done = gpu_check(tmp_path, "--build", tmp_path / "build", PATH=str(tmp_path))
    assert done.returncode == 1
    assert "FAIL configure: [Errno 2] No such file or directory: 'cmake'" in done.stdout
    assert "== kernels" not in done.stdout


@pytest.mark.parametrize(
    ("ending", "seconds", "failure"),
    [
        ("os.kill(os.getpid(), 9)", None, "its process ended with status -9"),
        ("time.sleep(600)", 3, "it was stopped after 3 s"),
    ],
)
def test_a_result_is_saved_before_its_part_ends_badly(tmp_path, ending, seconds, failure):
    log = tmp_path / "log"
    program = f"""
import os, time
print("ok   first", flush=True)
while "first" not in open({str(log)!r}).read():
    time.sleep(0.01)
{ending}"""
    with log.open("w") as file:
        report = Report(file)
        assert not report.run("part", [sys.executable, "-c", program], seconds)
    assert log.read_text().splitlines() == ["== part", "ok   first", f"FAIL part: {failure}"]
