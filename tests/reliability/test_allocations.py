"""Each allocation fails in turn, under AddressSanitizer. host/allocations.c has the checks."""

import pytest

from support.command import sard
from support.converted import PRECISIONS
from support.host import ENDURES, SANITIZED, host
from support.small_models import SMALL_MODELS, save_small_model

LEVELS = ["all", "basic", "none"] if ENDURES else ["all"]


def fail_each(action, model, written="model.sard", **options):
    folder = model.parent / "written"
    folder.mkdir()
    counts = host(SANITIZED, "allocations", action, model, folder / written, threads=2, **options)
    assert counts["errors"] > max(20, counts["allocations"] / 2)


@pytest.fixture(params=SMALL_MODELS)
def model(request, tmp_path):
    return save_small_model(request.param, tmp_path)


@pytest.mark.parametrize("level", LEVELS)
def test_loading(model, level):
    fail_each("load", model, optimize=level)


@pytest.mark.parametrize("level", ["all", "none"])
def test_binding_and_running(model, level):
    fail_each("run", model, optimize=level, profile=1, grow_caches=1)


@pytest.mark.parametrize("written", ["model.sard", "model.onnx"])
def test_saving(model, written):
    fail_each("build", model, written)


@pytest.mark.parametrize("level", LEVELS)
def test_opening_an_engine(model, level):
    engine = model.with_suffix(".sard")
    sard("build", model, "-o", engine, "--provider", "cpu")
    fail_each("load", engine, optimize=level)


@pytest.mark.parametrize("name", SMALL_MODELS if ENDURES else ["external_data"])
@pytest.mark.parametrize("precision", [*PRECISIONS, "calibrated"])
def test_converting(tmp_path, name, precision):
    model = save_small_model(name, tmp_path)
    if precision == "calibrated":
        fail_each("calibrate", model, precision="int8")
    else:
        fail_each("build", model, "model.onnx", precision=precision)


@pytest.mark.parametrize("name", SMALL_MODELS if ENDURES else ["control_flow"])
def test_describing_and_verifying(tmp_path, name):
    fail_each("report", save_small_model(name, tmp_path))
