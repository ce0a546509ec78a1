"""For Oclgrind to watch: `simulated.py CASE...` runs small models on OpenCL and checks them."""

import logging
import sys

import numpy as np

import sard
from support import mixed_precision
from support.decoder import cache_cases
from support.gpu import assert_agrees
from support.models import node_model, parse_model, random_array
from support.quantized import integer_cases, narrow_weight_cases
from support.runtimes import make_session, run_sard


def node(operator, shapes, dtype, **settings):
    feeds = {f"x{i}": random_array(shape, dtype, i) for i, shape in enumerate(shapes)}
    return node_model(operator, feeds, opset=23, **settings), feeds


def with_constant(operator, shape, constant, dtype, **settings):
    feeds = {"x": random_array(shape, dtype)}
    return node_model(
        operator, feeds | {"c": constant}, constants=["c"], opset=24, **settings
    ), feeds


def every_kernel(dtype):
    """Sizes leave a part of each tile, and of each four, unused."""
    yield node("Gemm", [(9, 5), (9, 7), (7,)], dtype, transA=1)
    yield node("Gemm", [(3, 258), (5, 258), (3, 5)], dtype, transB=1)
    yield node("MatMul", [(67, 3), (3, 69)], dtype)
    yield node("Conv", [(1, 3, 4, 5), (5, 3, 2, 2), (5,)], dtype, pads=[1] * 4)
    yield node("Conv", [(1, 4, 9, 8), (66, 4, 1, 2)], dtype, pads=[0, 1, 0, 0])
    yield node("Conv", [(1, 9, 3, 5), (9, 1, 3, 3), (9,)], dtype, group=9, pads=[1] * 4)
    yield node("MaxPool", [(2, 5, 4, 4)], dtype, kernel_shape=[3, 3], pads=[1] * 4)
    yield node("ConvTranspose", [(1, 2, 2, 3), (2, 3, 3, 2), (6,)], dtype, group=2, strides=[2, 1])
    yield node("GridSample", [(2, 5, 3, 4), (2, 2, 3, 2)], dtype, padding_mode="reflection")
    x = random_array((2, 5, 3, 4), dtype)
    feeds = {"x": x, "regions": 3 * random_array((3, 4), dtype), "indices": np.array([1, 0, 1])}
    yield node_model("RoiAlign", feeds, opset=23, output_width=2, sampling_ratio=2), feeds
    feeds = {"x": x[0], "pads": np.array([1, -1, 0, 0, 2, 0]), "fill": np.array(3, dtype)}
    yield node_model("Pad", feeds), feeds
    feeds = {"x": x[0], "roi": None, "scales": np.float32([0.5, 2, 1])}
    yield node_model("Resize", feeds, mode="linear"), {"x": x[0], "scales": feeds["scales"]}
    yield node("Attention", [(1, 1, 5, 6), (1, 1, 67, 6), (1, 1, 67, 7), (5, 67)], dtype)
    yield node("GlobalAveragePool", [(1, 3, 23, 25)], dtype)
    yield node("Softmax", [(3, 601)], dtype)
    yield node("LayerNormalization", [(3, 37), (37,), (37,)], dtype)
    yield node("InstanceNormalization", [(2, 3, 37), (3,), (3,)], dtype)
    yield node("LRN", [(2, 5, 3)], dtype, size=4)
    yield node("ArgMin", [(3, 70)], dtype, axis=1)
    yield node("Trilu", [(2, 3, 5)], dtype)
    yield node("GRU", [(2, 1, 3), (1, 51, 3), (1, 51, 17)], dtype, hidden_size=17)
    yield with_constant("CumSum", (3, 70), np.array(1), dtype)
    yield with_constant("TopK", (2, 70), np.array([9]), dtype, outputs=2)
    feeds = {"x": random_array((5, 3), dtype), "indices": random_array((11, 1), np.int64) // 2}
    feeds["updates"] = random_array((11, 3), dtype)
    yield node_model("ScatterND", feeds, reduction="add"), feeds
    shapes = [(1, 5, 2, 3), (2, 5, 2, 2), (1, 8, 1, 2), (2,), (1, 4, 1, 2)]
    yield node("DeformConv", shapes, dtype)
    yield node("MaxPool", [(1, 5, 3)], dtype, kernel_shape=[2], outputs=2)
    yield node("DFT", [(1, 22, 1)], dtype, onesided=1)
    yield with_constant("ReverseSequence", (3, 2), np.array([3, 2]), dtype)
    feeds = {name: random_array((1, 1, 3), dtype) for name in "qkv"}
    heads = {"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"}
    yield node_model("LinearAttention", feeds, outputs=2, opset=27, **heads), feeds
    yield node("Mul", [(3, 7), (3, 1)], dtype)
    yield node("Less", [(3, 7), (7,)], dtype)
    feeds = {"x": random_array((5, 3), dtype), "indices": np.array([4, -5, 2])}
    yield node_model("Gather", feeds), feeds
    yield from narrow_weight_cases(dtype).values()
    yield from cache_cases(dtype).values()
    if dtype == np.float32:
        yield from integer_cases().values()


# Together these convert in both kinds of copy, add in a normalisation, and set the range flag.
MIXED = ("image", "transposed image", "normalisation")
CASES = {
    "float32": lambda: every_kernel(np.float32),
    "float16": lambda: every_kernel(np.float16),
    "mixed": lambda: (mixed_precision.make_overflow(name) for name in MIXED),
    "gemm": lambda: [node("MatMul", [(256, 256), (256, 256)], np.float32)],
    "conv": lambda: [node("Conv", [(1, 16, 8, 8), (64, 16, 3, 3)], np.float32, pads=[1] * 4)],
    "tiny": lambda: [(parse_model("g (float[2] x) => (float[2] y) { y = Neg(x) }"), TINY)],
}
TINY = {"x": random_array(2)}

if __name__ == "__main__":
    logging.basicConfig(level=logging.INFO, stream=sys.stdout)
    sard.set_default_logger_severity(1)
    for case in sys.argv[1:]:
        for model, feeds in CASES[case]():
            actual = make_session(model, provider="opencl").run(None, feeds)
            assert_agrees(actual, run_sard(model, feeds, "none"))
