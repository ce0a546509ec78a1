"""The benchmark's sweep has a case for every operator that computes."""

import numpy as np
import pytest

from bench.sweep import table
from bench.sweep.case import Case, f32
from bench.sweep.left_out import LEFT_OUT
from project.test_operator_page import PAGE, records


def test_every_operator_has_a_case_or_a_reason():
    operators = {key for key in records(PAGE.read_text()) if key[0] != "com.microsoft.nchwc"}
    timed = {(case.domain or "ai.onnx", case.operator) for case in table.CASES}
    excused = {Case(name) for names in LEFT_OUT.values() for name in names.split()}
    excused = {(case.domain or "ai.onnx", case.operator) for case in excused}
    assert operators - timed == excused
    assert timed <= operators
    assert len({case.name for case in table.CASES}) == len(table.CASES)


def test_patterns_select_cases():
    assert [case.name for case in table.select(["Col2Im"])] == ["Col2Im", "Col2Im-audio"]
    assert all(case.operator == "Cast" for case in table.select(["Cast-*-int8"]))
    with pytest.raises(ValueError, match="no case of the sweep matches 'Nothing'"):
        table.select(["Abs", "Nothing"])


def test_a_case_is_timed_and_checked(capsys):
    good, bad = Case("Relu", f32(4)), Case("RandomUniformLike", f32(4), version=21)
    results = table.run_table([good, bad], [1], 1, by_cpu_time=True)
    assert results[0]["difference"] == 0
    assert np.isfinite(results[0]["ratio"])
    (problem,) = table.problems(results)
    assert problem.startswith("RandomUniformLike: the outputs differ")
    assert "Relu" in capsys.readouterr().out
