"""Convolutions whose groups are narrower than a vector, or about as wide."""

import numpy as np
import pytest

from support import node_model, parse_model, random_array
from support.fast import channels_last, check_fast


def convolution(operator, x, w, attributes):
    outputs = w[0] if operator == "Conv" else w[1] * attributes["group"]
    feeds = {"x": random_array(x), "w": random_array(w, seed=1), "b": random_array([outputs])}
    feeds["x"][0, 3].flat[9] = np.inf  # must stay in its group
    model = node_model(operator, feeds, constants=["w"], dynamic=True, **attributes)
    return channels_last(model, feeds)


@pytest.mark.parametrize(
    ("operator", "x", "w", "attributes"),
    [
        ("Conv", (2, 38, 9, 21), (38, 2, 3, 3), {"group": 19, "pads": [1, 1, 1, 1]}),
        ("Conv", (2, 7, 9, 21), (21, 1, 2, 5), {"group": 7, "strides": [2, 3], "pads": [9] * 4}),
        ("Conv", (2, 5, 700), (100, 1, 4), {"group": 5, "dilations": [7], "pads": [30, 2]}),
        ("Conv", (2, 18, 4, 5, 19), (18, 1, 3, 3, 3), {"group": 18, "auto_pad": "SAME_UPPER"}),
        ("ConvTranspose", (2, 21, 5, 19), (21, 1, 4, 4), {"group": 21, "strides": [2, 2]}),
        ("ConvTranspose", (2, 6, 99), (6, 2, 3), {"group": 3, "strides": [7], "pads": [2, 1]}),
        ("ConvTranspose", (2, 4, 3, 9), (4, 3, 2, 3), {"group": 4, "dilations": [2, 3]}),
    ],
)
def test_narrow_groups(operator, x, w, attributes):
    model, feeds = convolution(operator, x, w, attributes)
    check_fast(model, feeds, ["conv_grouped"], batched=["x"], allow_nan=True)


@pytest.mark.parametrize("width", [3, 4, 6, 8])
def test_the_vector_width_decides_for_wider_groups(width):
    attributes = {"group": 7, "pads": [1] * 4}
    model, feeds = convolution("Conv", (2, 7 * width, 6, 17), (7 * width, width, 3, 3), attributes)
    kernels = {"conv_grouped", "conv_grouped_sliding", "conv_indirect"}
    check_fast(model, feeds, kernels, batched=["x"], allow_nan=True)


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 48, 9, 28), (48, 16, 3, 3), {"group": 3, "pads": [1, 1, 1, 1]}),
        ((2, 48, 9, 30), (48, 24, 3, 3), {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 2]}),
        ((2, 42, 7, 3), (42, 21, 2, 3), {"group": 2, "pads": [3, 12, 2, 9], "dilations": [2, 1]}),
        ((2, 27, 500), (27, 9, 3), {"group": 3, "strides": [2]}),
    ],
)
def test_windows_slide_over_groups_of_about_a_vector(x, w, attributes):
    model, feeds = convolution("Conv", x, w, attributes)
    check_fast(model, feeds, ["conv_grouped_sliding"], batched=["x"], allow_nan=True)


def test_a_bottleneck_with_groups_runs_over_bands():
    shapes = {"we": [32, 20, 1, 1], "wg": [32, 16, 3, 3], "wp": [20, 32, 1, 1]}
    model = parse_model(
        """g (float[N, 20, H, W] x) => (float[N, 20, H, W] y) {
            e = Conv(x, we)  r = Relu(e)  m = Conv<group = 2, pads = [1, 1, 1, 1]>(r, wg)
            p = Conv(m, wp)  y = Add(p, x)
        }""",
        {name: random_array(shape, seed=i) for i, (name, shape) in enumerate(shapes.items())},
    )
    check_fast(model, {"x": random_array([2, 20, 45, 9])}, "conv_block", batched=["x"])


def test_the_epilogue_is_fused():
    model = parse_model(
        """g (float[N, C, H, W] x) => (float[N, C, H, W] y) {
            sums = Conv<group = 9, pads = [1, 1, 1, 1]>(x, w)
            residual = Add(sums, x)
            positive = Relu(residual)
            y = Tanh(positive)
        }""",
        {"w": random_array([18, 2, 3, 3])},
    )
    check_fast(*channels_last(model, {"x": random_array([2, 18, 5, 250])}), ["conv_grouped"])
