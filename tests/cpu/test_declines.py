"""A step that nearly fuses a node logs why it did not."""

import logging

import numpy as np
import pytest

import sard
from support import parse_model, random_array, run_sard
from support.command import sard as command

CONSTANTS = {
    "w": random_array([8, 8]),
    "row": random_array([8], seed=1),
    "square": random_array([8, 8, 3, 3]),
    "pointwise": random_array([8, 8, 1, 1]),
    "depthwise": random_array([8, 1, 3, 3]),
    "codes": np.ones([8, 8], np.int8),
    "table": random_array([1024, 256]),
    "other": random_array([256, 1024], seed=1),
}
ATTENTION = "s = MatMul(q, k) p = Softmax(s) y = MatMul(p, v)"
BLOCK = "e = Conv(x, pointwise) y = Conv<group=8>(e, depthwise)"
IMAGE = {"x": [1, 8, 6, 6]}


@pytest.fixture
def declines(caplog):
    """Gives the messages of the steps, without those of the rewrites, for one run of a graph."""
    steps = ("mat_mul", "conv", "attention", "integer", "layer_norm", "tied", "elementwise")

    def run(text, feeds):
        feeds = {name: random_array(x) if isinstance(x, list) else x for name, x in feeds.items()}
        with caplog.at_level(logging.DEBUG, "sard"):
            run_sard(parse_model(text, CONSTANTS), feeds)
        return [line for line in caplog.messages if line.startswith(steps) and "declined" in line]

    sard.set_default_logger_severity(0)
    yield run
    sard.set_default_logger_severity(2)


@pytest.mark.parametrize(
    ("text", "feeds", "message"),
    [
        (
            "g (float[N,8] x) => (y, z) { p = MatMul(x, w) y = Relu(p) z = Softmax(p) }",
            {"x": [3, 8]},
            "mat_mul declined Relu 'y': its input has another reader",
        ),
        (
            "g (float[N,8] x) => (y, p) { p = MatMul(x, w) y = Relu(p) }",
            {"x": [3, 8]},
            "mat_mul declined Relu 'y': its input is an output of the graph",
        ),
        (
            "g (float[N,8] x) => (t9) { t0 = MatMul(x, w) "
            + " ".join(f"t{i + 1} = Sin(t{i})" for i in range(9))
            + "}",
            {"x": [3, 8]},
            "mat_mul declined Sin 't9': the epilogue is full",
        ),
        (
            "g (float[N,8] x, int64[8] e) => (y) { p = MatMul(x, w) y = Pow(p, e) }",
            {"x": [3, 8], "e": np.arange(8)},
            "mat_mul declined Pow 'y': no epilogue operation takes these inputs",
        ),
        (
            "g (float[1,8] x, float[5,8] r) => (y) { p = MatMul(x, w) y = Add(p, r) }",
            {"x": [1, 8], "r": [5, 8]},
            "mat_mul declined Add 'y': it broadcasts the result to a larger shape",
        ),
        (
            "g (float[A,B,8] x, float[C,D,8] r) => (y) { p = MatMul(x, w) y = Mul(p, r) }",
            {"x": [2, 3, 8], "r": [2, 1, 8]},
            "mat_mul declined Mul 'y': "
            "its operand is not a scalar, a row, a column or a whole result",
        ),
        (
            f"g (float[2,3,4] q, float[2,4,5] k, float[2,5,4] v) => (y, s) {{ {ATTENTION} }}",
            {"q": [2, 3, 4], "k": [2, 4, 5], "v": [2, 5, 4]},
            "attention declined Softmax 'p': its input is an output of the graph",
        ),
        (
            f"g (float[A,3,4] q, float[A,4,5] k, float[B,5,4] v) => (y) {{ {ATTENTION} }}",
            {"q": [1, 3, 4], "k": [1, 4, 5], "v": [2, 5, 4]},
            "attention declined MatMul 's': the values have more batches than the scores",
        ),
        (
            f"g (float[1,8,6,6] x) => (y) {{ {BLOCK} }}",
            IMAGE,
            "conv_block declined Conv 'y': "
            "bands of rows do not pay for this image, window and thread count",
        ),
        (
            "g (float[1,8,6,6] x) => (y) { y = Conv<dilations=[2,2]>(x, square) }",
            IMAGE,
            "conv_winograd declined Conv 'y': its kernel is dilated or not square",
        ),
        (
            "g (uint8[N,8] x, int32[M,8] b) => (y) { p = MatMulInteger(x, codes) y = Add(p, b) }",
            {"x": np.ones([3, 8], np.uint8), "b": np.ones([3, 8], np.int32)},
            "integer_gemm declined Add 'y': the bias is not a scalar or a row",
        ),
        (
            "g (float[N,8] x) => (y, mean) { y, mean = LayerNormalization(x, row) }",
            {"x": [3, 8]},
            "layer_norm declined LayerNormalization 'y': its mean or deviation is read",
        ),
        (
            "g (int64[N] ids) => (y) { x = Gather(table, ids) y = MatMul(x, other) }",
            {"ids": np.int64([5])},
            "tied_embedding declined Gather 'x': "
            "its table differs from the matmul's weights of the same size",
        ),
    ],
)
def test_a_near_miss_is_logged_once(declines, text, feeds, message):
    assert declines(text, feeds) == [message]


def test_fused_nodes_and_nodes_of_other_kinds_are_not_logged(declines):
    body = "c = Conv(x, pointwise) r = Relu(c) t = Softmax(r) m = MatMul(t, t) y = Hardmax(m)"
    assert declines(f"g (float[1,8,6,6] x) => (y) {{ {body} }}", IMAGE) == []


def test_the_command_shows_declines_only_when_debugging(tmp_path):
    text = "g (float[2,8] x) => (y, p) { p = MatMul(x, w) y = Relu(p) }"
    path = tmp_path / "model.onnx"
    path.write_bytes(parse_model(text, {"w": CONSTANTS["w"]}).SerializeToString())
    arguments = ("inspect", path, "--plan", "--provider", "cpu")
    assert "mat_mul declined Relu" in command(*arguments, "--debug").stderr
    assert "declined" not in command(*arguments, "--verbose").stderr
