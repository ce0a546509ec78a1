"""A plain kernel stops at the timeout, even where one output element would take hours."""

import numpy as np
import pytest

from support import node_model, run_sard

VECTORS = {name: np.ones(4096, np.int64) for name in "abcd"}
REGION = {
    "x": np.ones([1, 64, 2, 2], np.float32),
    "rois": np.float32([[0, 0, 1, 1]]),
    "batch_indices": np.int64([0]),
}


def ones(dtype, *shapes):
    return {f"x{i}": np.ones(shape, dtype) for i, shape in enumerate(shapes)}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(
    ("operator", "inputs", "attributes"),
    [
        ("Einsum", VECTORS, {"equation": "a,b,c,d->"}),
        ("Einsum", VECTORS, {"equation": "a,b,c,d->a"}),
        ("RoiAlign", REGION, {"sampling_ratio": 65536}),
        ("Attention", ones("d", *[(1, 1, 100_000, 4)] * 3), {"opset": 23}),
        ("LSTM", ones("d", (20_000, 1, 1), (1, 1200, 1), (1, 1200, 300)), {}),
        ("CDist", ones("d", (3000, 1000), (3000, 1000)), {"domain": "com.microsoft"}),
        ("Inverse", {"x": np.eye(2000)}, {"domain": "com.microsoft"}),
        ("MatMulInteger", ones("B", (3000, 3000), (3000, 3000)), {}),
        ("ConvInteger", ones("B", (1, 1, 2000, 2000), (1, 1, 300, 300)), {}),
    ],
)
def test_timeout(operator, inputs, attributes, threads):
    model = node_model(operator, inputs, **attributes)
    with pytest.raises(Exception, match="passed its timeout"):
        run_sard(model, inputs, "none", threads=threads, timeout=0.05)
