"""Nearest Resize with `sizes`, against the specification's formulas in Python's fractions."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from support import check, kernels_run, make_session, node_model

HALF = Fraction(1, 2)
OUTSIDE = -1
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
TRANSFORMATIONS = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
PAIRS = [*itertools.product(range(1, 23), repeat=2), (28, 64), (64, 28), (1000, 333), (224, 518)]


def coordinate(transformation, x, before, after, scale, roi):
    centre = (x + HALF) / scale
    along = Fraction(x, after - 1) if after > 1 else None
    match transformation:
        case "half_pixel":
            return centre - HALF
        case "half_pixel_symmetric":
            return before * HALF * (1 - after / (scale * before)) + centre - HALF
        case "pytorch_half_pixel":
            return centre - HALF if after > 1 else 0
        case "align_corners":
            return (along or 0) * (before - 1)
        case "asymmetric":
            return x / scale
        case "tf_half_pixel_for_nn":
            return centre
    start, end = map(Fraction, roi)
    return (start + (end - start) * (HALF if along is None else along)) * (before - 1)


def picked(transformation, rounding, before, after, scale, roi=(0, 1)):
    """The index of the input for each output. An axis that is not scaled or cropped is copied."""
    if scale == 1 and roi == (0, 1):
        return list(range(before))
    places = [coordinate(transformation, x, before, after, scale, roi) for x in range(after)]
    return [
        OUTSIDE
        if transformation == "tf_crop_and_resize" and not 0 <= x <= before - 1
        else min(max(ROUNDINGS[rounding](x), 0), before - 1)
        for x in places
    ]


def resize(inputs, transformation, rounding, **settings):
    return node_model(
        "Resize",
        inputs,
        coordinate_transformation_mode=transformation,
        nearest_mode=rounding,
        extrapolation_value=float(OUTSIDE),
        **settings,
    )


def line(before, after, roi=(0, 1)):
    x = np.arange(before, dtype=np.float32)
    return {"x": x, "roi": np.float32(roi), "scales": None, "sizes": np.int64([after])}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(
    ("transformation", "roi"),
    [(name, (0, 1)) for name in TRANSFORMATIONS] + [("tf_crop_and_resize", (-0.125, 0.75))],
)
def test_every_pair_of_small_sizes(transformation, roi, rounding):
    model = resize(line(2, 3), transformation, rounding, dynamic=True)
    sessions = [make_session(model, level, threads=1) for level in ("none", "all")]
    for before, after in PAIRS:
        expected = picked(transformation, rounding, before, after, Fraction(after, before), roi)
        feeds = {name: x for name, x in line(before, after, roi).items() if x is not None}
        for session in sessions:
            assert session.run(None, feeds)[0].tolist() == expected, (before, after)


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transformation", ["half_pixel", "asymmetric"])
@pytest.mark.parametrize(("before", "after"), [(20, 6), (14, 19), (28, 64), (14, 16)])
def test_constant_sizes_on_the_fast_path(before, after, transformation, rounding):
    inputs = line(before, after)
    model = resize(inputs, transformation, rounding, constants=["roi", "sizes"])
    expected = picked(transformation, rounding, before, after, Fraction(after, before))
    check(model, inputs, [np.float32(expected)])
    assert kernels_run(model, inputs) == ["resize_nearest"]


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("transformation", TRANSFORMATIONS[:5])
@pytest.mark.parametrize(("policy", "choose"), [("not_larger", min), ("not_smaller", max)])
def test_a_kept_aspect_ratio(policy, choose, transformation, rounding):
    for shape, sizes in [((20, 15), (6, 9)), ((14, 21), (19, 40)), ((28, 7), (64, 3))]:
        x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
        scale = choose(map(Fraction, sizes, shape))
        rows, columns = (
            picked(transformation, rounding, size, math.floor(scale * size + HALF), scale)
            for size in shape
        )
        inputs = {"x": x, "roi": None, "scales": None, "sizes": np.int64(sizes)}
        model = resize(inputs, transformation, rounding, keep_aspect_ratio_policy=policy)
        check(model, inputs, [x[rows][:, columns]])
