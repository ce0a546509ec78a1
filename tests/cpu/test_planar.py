"""Convolutions and pools whose vectors lie along the width."""

import numpy as np
import pytest

from support import node_model, random_array
from support.fast import check_fast, transposed_first


def wide_window(generator, rank):
    """The width is on either side of a vector, a block of vectors or a piece of work."""
    kernel = generator.integers(1, 6, rank)
    dilations = generator.choice([1, 1, 2, 7], rank)
    strides = generator.choice([1, 2, 2, 3, 4], rank)
    outputs = [*generator.integers(1, 5, rank - 1), generator.choice([25, 63, 64, 130, 1100])]
    sizes = (kernel - 1) * dilations + strides * outputs
    return sizes.tolist(), kernel.tolist(), {"strides": strides, "dilations": dilations}


def listed(attributes):
    return {name: np.asarray(given).tolist() for name, given in attributes.items()}


@pytest.mark.parametrize("seed", range(30))
def test_convolution(seed):
    generator = np.random.default_rng(seed)
    sizes, kernel, attributes = wide_window(generator, seed % 3 + 1)
    attributes["pads"] = generator.choice([0, 0, 1, 3, 20], 2 * len(sizes))
    groups, inputs, outputs = [(1, 1, 1), (3, 1, 1), (1, 2, 1), (2, 8, 2), (1, 3, 4)][seed % 5]
    if outputs > 1:
        sizes[-1] += 384 * int(attributes["strides"][-1])
    feeds = {
        "x": random_array([2, groups * inputs, *sizes]),
        "w": random_array([groups * outputs, inputs, *kernel], seed=1),
    }
    if seed % 4:
        feeds["b"] = random_array([groups * outputs], seed=2)
    constants = list(feeds)[1:]
    model = node_model("Conv", feeds, constants=constants, group=groups, **listed(attributes))
    check_fast(model, feeds, ["conv_planar"])


def test_a_convolution_takes_any_layout_batch_and_width():
    feeds = {"x": random_array([3, 3, 9, 40]), "w": random_array([3, 1, 5, 5], seed=1)}
    model = node_model("Conv", feeds, constants=["w"], dynamic=True, group=3, pads=[3] * 4)
    check_fast(*transposed_first(model, feeds, [0, 2, 3, 1]), "conv_planar")
    for width in (0, 1, 40):
        narrow = feeds | {"x": feeds["x"][..., :width]}
        check_fast(model, narrow, "conv_planar", batched=["x"])


@pytest.mark.parametrize(("width", "stride", "dilation"), [(4, 1, 1), (200, 5, 1), (3000, 1, 1100)])
def test_other_windows_stay_channels_last(width, stride, dilation):
    feeds = {"x": random_array([1, 2, width]), "w": random_array([1, 2, 2], seed=1)}
    model = node_model("Conv", feeds, constants=["w"], strides=[stride], dilations=[dilation])
    check_fast(model, feeds, "conv_indirect")


def pool_window(seed):
    generator = np.random.default_rng(seed)
    sizes, kernel, attributes = wide_window(generator, seed % 3 + 1)
    attributes["pads"] = generator.integers(0, kernel * 2)
    return sizes, listed(attributes | {"kernel_shape": kernel, "ceil_mode": seed // 4 % 2})


@pytest.mark.parametrize("seed", range(24))
def test_pooling(seed):
    sizes, attributes = pool_window(seed)
    attributes["strides"][-1] = max(attributes["strides"][-1], 2)
    if seed % 2:
        attributes["count_include_pad"] = seed // 2 % 2
    x = random_array([2, seed % 4 + 1, *sizes])
    x.flat[7] = np.nan
    model = node_model(
        "AveragePool" if seed % 2 else "MaxPool", {"x": x}, dynamic=True, **attributes
    )
    check_fast(model, {"x": x}, ["pool_planar"], batched=["x"], allow_nan=True)


@pytest.mark.parametrize("seed", range(18))
def test_indices_among_ties_infinities_and_nan(seed):
    sizes, attributes = pool_window(seed)
    numbers = np.float32([-np.inf, 0, 1, np.inf, np.nan])
    shares = [0.96, 0.01, 0.01, 0.01, 0.01] if seed % 2 else [0.1, 0.4, 0.4, 0.05, 0.05]
    x = np.random.default_rng(seed).choice(numbers, [2, 7, *sizes], p=shares)
    model = node_model("MaxPool", {"x": x}, outputs=2, dynamic=True, **attributes)
    check_fast(model, {"x": x}, ["pool_planar"], tolerance=0, allow_nan=True)


def test_a_window_wholly_in_the_padding_has_no_index():
    feeds = {"x": random_array([1, 2, 1, 30])}
    window = {"kernel_shape": [2, 2], "dilations": [2, 1], "pads": [1, 0, 1, 0]}
    check_fast(
        node_model("MaxPool", feeds, outputs=2, **window), feeds, ["pool_planar"], tolerance=0
    )


def test_column_major_indices_take_the_plain_kernel():
    feeds = {"x": random_array([1, 2, 5, 30])}
    model = node_model("MaxPool", feeds, outputs=2, kernel_shape=[2, 2], storage_order=1)
    check_fast(model, feeds, ["plain"], tolerance=0)
