"""Real models run wholly on the GPU provider, and agree with the CPU provider."""

from pathlib import Path

import pytest

import sard
from bench import rows
from conformance.test_onnx_backend import CASES, Suite
from scripts.environment import ROOT
from support.catalogue_on_gpu import check
from support.gpu import PROVIDER, GpuBackend
from support.runtimes import run_python

STAND_IN = Path(sard.__file__).parents[2] / "tests/cuda/stand_in"
NOT_NETWORKS = {"random-forest", "gradient-boosting", "tfidf-logistic"}
NETWORKS = sorted({row.model for row in rows.GROUPS["all"]} - NOT_NETWORKS)
FUSED_ATTENTION = {"bert-base", "distilgpt2", "vit_b_32", "whisper-encoder"}


@pytest.mark.parametrize("model", NETWORKS, indirect=True)
def test_no_compute_node_is_on_the_host(model):
    kernels = check(PROVIDER, model.folder.name)
    assert model.folder.name not in FUSED_ATTENTION or "softmax" not in kernels


@pytest.mark.skipif(not (STAND_IN / "libcuda.so.1").exists(), reason="make test-cuda builds it")
@pytest.mark.parametrize("model", NETWORKS, indirect=True)
def test_the_same_on_the_stand_in_for_cuda(model):
    program = ["-m", "support.catalogue_on_gpu", "cuda", model.folder.name]
    done = run_python(*program, cwd=ROOT, env={"LD_LIBRARY_PATH": str(STAND_IN)}, timeout=1800)
    assert done.returncode == 0, done.stderr
    print(done.stdout)


@pytest.mark.parametrize("name", [case.name for case in CASES["real"]])
def test_light_model_of_the_official_suite(name, tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_MODELS", str(tmp_path))
    getattr(Suite(GpuBackend).tests, f"{name}_cpu")(None)
