"""The official `onnx.backend.test` suite, at its own tolerances, with the optimiser off and on,
through an engine, and through an export to ONNX.

A test is named like `test_node[test_relu-none]`. The "real" cases are the nine light models.
"""

import onnx
import pytest
from onnx.backend.test import BackendTest
from onnx.backend.test.loader import load_model_tests

import sard.backend
from conformance.expected_failures import EXPECTED_FAILURES
from sard._options import OPTIMIZATION_LEVELS
from support.engines import preparing_again

KINDS = ("node", "simple", "pytorch-converted", "pytorch-operator", "real")
CASES = {kind: sorted(load_model_tests(kind=kind), key=lambda case: case.name) for kind in KINDS}
SAVED_AS = {"engine": "model.sard", "export": "model.onnx"}


class Suite(BackendTest):
    @classmethod
    def assert_similar_outputs(cls, ref_outputs, outputs, *tolerances, **keywords):
        """The official check lets a sequence be too short, and cannot take items of rank 0."""
        assert len(outputs) == len(ref_outputs)
        for expected, actual in zip(ref_outputs, outputs, strict=True):
            assert isinstance(actual, list) == isinstance(expected, list)
            if isinstance(expected, list):
                cls.assert_similar_outputs(expected, actual, *tolerances, **keywords)
            else:
                super().assert_similar_outputs([expected], [actual], *tolerances, **keywords)

    @classmethod
    def prepare_model_data(cls, model_test):
        raise AssertionError(f"{model_test.name} would download {model_test.url}")


class Backend(sard.backend.SardBackend):
    @classmethod
    def prepare(cls, model, device, way, folder, **keywords):
        level = OPTIMIZATION_LEVELS.get(way, OPTIMIZATION_LEVELS["all"])
        if way in SAVED_AS:
            sard.build(model.SerializeToString(), folder / SAVED_AS[way], provider="cpu")
            model = folder / SAVED_AS[way]
        if way == "export":
            onnx.checker.check_model(model)
        with preparing_again() as messages:
            prepared = super().prepare(model, device, graph_optimization_level=level)
        assert messages == []
        return prepared


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved")


@pytest.fixture(scope="module")
def suite(tmp_path_factory, seeded):
    """Unseeded, Bernoulli's ten draws would equal numpy's about once in 160 runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ONNX_MODELS", str(tmp_path_factory.mktemp("light")))
        yield Suite(Backend).tests


def parameter(name, way):
    marks = []
    if name in EXPECTED_FAILURES:
        reason, error = EXPECTED_FAILURES[name]
        marks.append(pytest.mark.xfail(reason=reason, raises=error, strict=True))
    return pytest.param(name, way, marks=marks, id=f"{name}-{way}")


def make_test(kind):
    ways = ("none", "all", "engine") if kind == "real" else ("none", "all", *SAVED_AS)
    cases = [parameter(case.name, way) for case in CASES[kind] for way in ways]

    @pytest.mark.parametrize(("name", "way"), cases)
    def test(suite, folder, name, way):
        getattr(suite, f"{name}_cpu")(None, way=way, folder=folder)

    return test


test_node, test_simple, test_pytorch_converted, test_pytorch_operator, test_light = map(
    make_test, KINDS
)


def test_every_expected_failure_is_a_case():
    assert EXPECTED_FAILURES.keys() <= {case.name for cases in CASES.values() for case in cases}


def test_the_cpu_cases_are_not_skipped():
    assert sard.backend.supports_device("CPU")
