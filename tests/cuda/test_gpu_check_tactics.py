"""`make gpu-check` passes no tactic that did not run, and no kernel that is wrong."""

import re

import pytest

from bench.gpu import kernel_checks
from bench.gpu.report import run_checks


@pytest.fixture
def lines(driver, capsys, monkeypatch):
    """Runs the checks of the kernels on a few of their cases."""
    monkeypatch.setattr(kernel_checks, "LARGE_CASES", {})
    monkeypatch.setattr(kernel_checks, "VARIANT_CASES", {})
    monkeypatch.setattr(kernel_checks, "CASES", {"bias": kernel_checks.CASES["bias"]})

    def run(*tactics):
        run_checks(kernel_checks.checks("cuda", ["tiled", *tactics]))
        return capsys.readouterr().out

    return run


def test_a_tactic_that_ran_is_reported(lines):
    report = lines("mma", "cublaslt")
    assert re.findall(r"^ok   bias, (.*): ran .*(?:mma|cublaslt)", report, re.M) == [
        "float32, cublaslt",
        "float16, cublaslt",
        "float16, mma",
    ]
    assert not re.search("never ran.*(mma|cublaslt)", report)


def test_a_library_that_declines_everything_fails_the_check(driver, lines):
    driver["declines:cublaslt"] = 1
    report = lines("cublaslt")
    assert not re.search("^ok .*cublaslt", report, re.M)
    assert re.search("^FAIL coverage, float32: these never ran: .*cublaslt", report, re.M)


def test_a_wrong_kernel_fails_and_the_other_checks_go_on(driver, lines):
    driver["flip:softmax"] = 0x40004000
    report = lines()
    assert "FAIL softmax, float32" in report
    assert "ok   attention, float16" in report


def test_a_library_that_cannot_be_recorded_fails_the_check(driver):
    assert "replayed" in kernel_checks.check_recording("fused convolution", "cudnn")
    driver["hides:cudnn"] = 1
    with pytest.raises(AssertionError, match="addresses in an unknown form"):
        kernel_checks.check_recording("fused convolution", "cudnn")
