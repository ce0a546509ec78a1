"""ConvTranspose, and Conv with very few output channels."""

import numpy as np
import pytest

from support import assert_same_bits, kernels_run, node_model, random_array, run_sard
from support.fast import channels_last, check_fast, transposed_first


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 9, 700), (9, 37, 16), {"strides": [8], "pads": [4, 4]}),
        ((2, 3, 1), (3, 1, 1), {}),
        ((2, 27, 900), (27, 2, 3), {"strides": [5], "dilations": [7], "group": 3}),
        ((2, 8, 45, 13), (8, 19, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((2, 20, 3, 5), (20, 70, 2, 2), {"strides": [2, 2], "group": 2}),
        ((2, 35, 6, 7), (35, 1, 3, 2), {"strides": [2, 3], "output_padding": [1, 2], "group": 5}),
        ((2, 4, 6, 7), (4, 9, 3, 3), {"strides": [2, 2], "output_shape": [14, 11]}),
        ((2, 4, 3, 4, 5), (4, 6, 3, 2, 3), {"strides": [2, 1, 2], "auto_pad": "SAME_UPPER"}),
    ],
)
def test_conv_transpose(x, w, attributes, is_constant):
    feeds = {"x": random_array(x), "w": random_array(w, seed=1)}
    if is_constant:
        feeds["bias"] = random_array([w[1] * attributes.get("group", 1)], seed=2)
    constants = ["w"] * is_constant
    model = node_model("ConvTranspose", feeds, constants=constants, dynamic=True, **attributes)
    check_fast(*channels_last(model, feeds), ["conv_scatter"], batched=["x"])


@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 32, 6000), (1, 32, 7), {"pads": [3, 3]}),
        ((2, 17, 90, 70), (1, 17, 3, 2), {"pads": [9, 0, 1, 4], "dilations": [2, 3]}),
    ],
)
def test_conv_with_one_output_channel(x, w, attributes):
    feeds = {"x": random_array(x), "w": random_array(w, seed=1), "bias": np.float32([0.5])}
    feeds["x"][0, 3, 50] = np.inf
    model = node_model("Conv", feeds, constants=["w"], dynamic=True, **attributes)
    check_fast(*channels_last(model, feeds), ["conv_scatter"], batched=["x"], allow_nan=True)


def test_threads_share_one_short_signal():
    """One thread takes this as one band, and three take a band each."""
    feeds = {"x": random_array([1, 20, 90]), "w": random_array([20, 1, 64], seed=1)}
    model = node_model("ConvTranspose", feeds, constants=["w"], strides=[16])
    check_fast(model, feeds, "conv_scatter")


@pytest.mark.parametrize("is_constant", [True, False])
@pytest.mark.parametrize(
    ("x", "w", "attributes"),
    [
        ((2, 24, 70, 61), (24, 1, 2, 2), {"strides": [2, 2]}),
        ((2, 37, 45, 13), (37, 3, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((2, 5, 700), (5, 4, 3), {"strides": [5], "dilations": [7]}),
    ],
)
def test_a_row_major_input_to_few_channels_is_not_transposed(x, w, attributes, is_constant):
    feeds = {"x": random_array(x), "w": random_array(w, seed=1), "bias": random_array(w[1:2])}
    constants = ["w"] * is_constant
    model = node_model("ConvTranspose", feeds, constants=constants, dynamic=True, **attributes)
    check_fast(model, feeds, "conv_scatter", batched=["x"])
    assert kernels_run(model, feeds)[0] == "conv_scatter"
    assert_same_bits(
        run_sard(*transposed_first(model, feeds, [0, *range(2, len(x)), 1])),
        run_sard(model, feeds),
        "layouts",
    )
