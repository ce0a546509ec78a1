"""Each allocation fails in turn, under AddressSanitizer. host/allocations.c has the checks."""

import onnx
import pytest

from support import parse_model, random_array
from support.command import sard
from support.converted import PRECISIONS
from support.host import ENDURES, SANITIZED, host
from support.small_models import SMALL_MODELS, save_small_model

LEVELS = ["all", "none"] if ENDURES else ["all"]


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


@pytest.mark.parametrize("level", LEVELS)
def test_binding_and_running(model, level):
    fail_each("run", model, optimize=level, profile=1, grow_caches=1)


def test_running_one_output_in_a_pool(model):
    fail_each("pooled", model)


@pytest.mark.parametrize("written", ["model.sard", "model.onnx"])
def test_saving(model, written):
    fail_each("build", model, written)


@pytest.mark.parametrize("level", LEVELS)
def test_opening_an_engine(model, level):
    engine = model.with_suffix(".sard")
    sard("build", model, "-o", engine, "--provider", "cpu")
    fail_each("load", engine, optimize=level)


@pytest.mark.parametrize("name", ["external_data", *["convolutions", "attention"] * ENDURES])
@pytest.mark.parametrize("precision", PRECISIONS)
def test_converting(tmp_path, name, precision):
    fail_each("build", save_small_model(name, tmp_path), "model.onnx", precision=precision)


def test_calibrating(tmp_path):
    text = "g (float[N, 4, 3, L] x) => (float[N, 4, 1, M] y) { y = Conv(x, w, b) }"
    weights = {"w": random_array((4, 4, 3, 3)), "b": random_array(4)}
    onnx.save(parse_model(text, weights), tmp_path / "layer.onnx")
    fail_each("calibrate", tmp_path / "layer.onnx", "model.onnx", precision="int8")


@pytest.mark.parametrize("name", SMALL_MODELS if ENDURES else ["control_flow"])
def test_describing_and_verifying(tmp_path, name):
    fail_each("report", save_small_model(name, tmp_path))


@pytest.mark.parametrize("name", SMALL_MODELS if ENDURES else ["control_flow"])
def test_giving_graphs(tmp_path, name):
    fail_each("graphs", save_small_model(name, tmp_path))
