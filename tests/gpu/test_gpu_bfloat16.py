"""Every step that takes floats runs a bfloat16 model on the device."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from gpu.simulated import every_kernel
from support.compare import assert_same_bits
from support.gpu import PROVIDER, assert_agrees, check_gpu, kernels_by_place
from support.models import node_model, random_array
from support.runtimes import run_sard

CASES = list(every_kernel(bfloat16))


@pytest.mark.parametrize(("model", "feeds"), CASES, ids=[model.graph.name for model, _ in CASES])
def test_each_kernel(model, feeds):
    launched, on_host = kernels_by_place(model, feeds)
    assert launched
    assert not on_host
    actual = run_sard(model, feeds, provider=PROVIDER, tactics="tiled")
    assert_agrees(actual, run_sard(model, feeds, "none"))


@pytest.mark.parametrize(("operator", "kernel"), [("ArgMax", "reduce_wide"), ("TopK", "merge")])
def test_numbers_beyond_float16_keep_their_order(operator, kernel):
    """As float16, the bits of the largest three would be NaN."""
    feeds = {"x": np.array([1e37, -2, 3e38, 1e38, 5], bfloat16)}
    if operator == "TopK":
        model = node_model(operator, feeds | {"k": [4]}, constants=["k"], outputs=2, opset=24)
    else:
        model = node_model(operator, feeds)
    check_gpu(model, feeds, kernel)


@pytest.mark.parametrize(("source", "to"), [(np.float32, 16), (np.float16, 16), (bfloat16, 10)])
def test_casts_round_as_on_the_cpu(source, to):
    feeds = {"x": (100 * random_array(300)).astype(source)}
    model = node_model("Cast", feeds, to=to)
    check_gpu(model, feeds, ["map"])
    assert_same_bits(run_sard(model, feeds, provider=PROVIDER), run_sard(model, feeds, "none"))


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_conv_transpose_adds_its_taps_before_it_rounds(dtype):
    """The two taps of the middle pixel are 2049 and -2048, and 16 bits cannot hold the first."""
    feeds = {"x": np.array([[[2048, -2048], [1, 0]]], dtype), "w": np.ones((2, 1, 2), dtype)}
    model = node_model("ConvTranspose", feeds, opset=23)
    assert run_sard(model, feeds, provider=PROVIDER, tactics="tiled")[0][0, 0, 1] == 1
