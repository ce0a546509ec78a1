"""An outlier, such as a marker for missing data, must not reach outputs outside its window."""

import os
from unittest import mock

import numpy as np
import pytest

from support import kernels_run, make_session, parse_model, random_array, run_sard
from support.fast import ISAS, check_fast

WINOGRAD = {"conv_winograd_2", "conv_winograd_3", "conv_winograd_4", "conv_winograd_derived"}
# Channels, outputs, kernel, stride and the input's side: each form, with phases and without.
LAYERS = [
    (64, 70, 3, 1, 22),
    (200, 130, 3, 1, 6),
    (33, 70, 4, 1, 14),
    (48, 45, 5, 1, 11),
    (3, 64, 7, 2, 36),
    (12, 64, 5, 2, 36),
    (3, 64, 11, 4, 60),
]
layers = pytest.mark.parametrize("layer", LAYERS, ids=str)


def build(layer, tail="y = Identity(c)", weights=None):
    channels, outputs, kernel, stride, side = layer
    if weights is None:
        weights = random_array([outputs, channels, kernel, kernel], seed=1) / (4 * channels)
    text = f"""g (float[N,{channels},{side},{side}] x) => (y) {{
        c = Conv<pads={[kernel // 2] * 4}, strides={[stride] * 2}>(x, w, b)  {tail} }}"""
    return parse_model(text, {"w": weights, "b": random_array([outputs], seed=2) / 100})


def assert_contained(model, clean, marked):
    """Outputs that the markers do not change on the plain kernel keep their values."""
    (before,) = run_sard(model, {"x": clean}, "none")
    (after,) = run_sard(model, {"x": marked}, "none")
    outside = before == after
    assert 0.1 < outside.mean() < 1
    for isa in ISAS:
        with mock.patch.dict(os.environ, SARD_ISA=isa):
            (got,) = make_session(model).run(None, {"x": marked})
        assert np.abs(got[outside] - before[outside]).max() < 1e-4 * before.std(), isa
        np.testing.assert_array_equal(np.isfinite(got), np.isfinite(after), isa)


def markers_of_every_size(layer, channel):
    """Each sample has one marker. The sizes step through those that are just not outliers."""
    sizes = [*(-2.0) ** np.arange(2, 14, 1), *1.4 * 2.0 ** np.arange(3, 11), -9999, 65535]
    sizes += [np.finfo(np.float32).min, np.nan, np.inf, -np.inf]
    clean = random_array([len(sizes), layer[0], layer[4], layer[4]])
    marked = clean.copy()
    places = np.random.default_rng(0).integers(0, layer[4], (len(sizes), 2))
    for sample, (size, (row, column)) in enumerate(zip(sizes, places, strict=True)):
        marked[sample, channel, row, column] = size
    return clean, marked


@layers
@pytest.mark.parametrize("channel", [slice(None), 1], ids=["pixel", "channel"])
def test_a_marker_stays_in_its_window(layer, channel):
    model = build(layer)
    clean, marked = markers_of_every_size(layer, channel)
    assert WINOGRAD & set(kernels_run(model, {"x": clean[:1]}))
    assert_contained(model, clean, marked)


@layers
def test_a_region_without_data_stays_in_its_windows(layer):
    side = layer[4]
    clean = random_array([4, layer[0], side, side])
    marked = clean.copy()
    for sample in range(4):
        marked[sample, :, side // 3 + sample :, side // 3 + sample :] = -9999
    assert_contained(build(layer), clean, marked)


def test_a_channel_in_large_units_hides_no_marker():
    """As a height in metres does, beside reflectances from 0 to 1."""
    layer = LAYERS[0]
    units = np.ones([layer[0], 1, 1], np.float32)
    units[0] = 1e4
    weights = random_array([layer[1], layer[0], 3, 3], seed=1) / units
    clean = random_array([1, layer[0], layer[4], layer[4]]) * units
    marked = clean.copy()
    marked[0, 1:, 9, 10] = -9999
    assert_contained(build(layer, weights=weights), clean, marked)


@layers
def test_direct_tiles_take_the_epilogue_and_keep_their_bits(layer):
    model = build(layer, "r = Relu(c)  y = Softsign(r)")
    x = random_array([3, layer[0], layer[4], layer[4]])
    x[:, :, 3, 4] = 200
    x[1:, 0, -1, -1] = np.nan
    x[2, :, :3, :3] = 0
    check_fast(model, {"x": x}, WINOGRAD, tolerance=2e-4, batched=["x"], allow_nan=True)


def test_an_infinite_weight_gives_infinities():
    weights = random_array([70, 64, 3, 3], seed=1)
    weights[5, 2, 1, 1] = np.inf
    x = random_array([1, 64, 22, 22])
    check_fast(build(LAYERS[0], weights=weights), {"x": x}, WINOGRAD, allow_nan=True)
    assert np.isinf(run_sard(build(LAYERS[0], weights=weights), {"x": x})[0][0, 5]).all()
