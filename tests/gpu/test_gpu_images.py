"""Resampling, ConvTranspose and windows over three axes on the GPU provider, at random sizes."""

import numpy as np
import pytest

from sard._errors import InvalidArgument
from support.compare import assert_same_bits
from support.fast import channels_last, transposed_first
from support.gpu import PROVIDER, assert_agrees, check_gpu, kernels_by_place
from support.models import node_model, parse_model, random_array
from support.nodes import floats, ints
from support.runtimes import make_session, run_sard

FLOATS = [np.float32, np.float16]
MOVABLE = [np.uint8, np.float16, np.float32, np.int64]
COORDINATES = [
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_crop_and_resize",
]


def pick(random, choices):
    return choices[random.integers(len(choices))]


def draw(random, low, high, count):
    """`count` integers from `low` to `high`, both included."""
    return random.integers(low, high + 1, count).tolist()


def in_any_layout(random, operator, feeds, names=("x",), **settings):
    """The node, with the axes of the named inputs in a random order in memory."""
    model = node_model(operator, feeds, dynamic=True, opset=22, **settings)
    for name in names:
        model, feeds = transposed_first(model, feeds, random.permutation(feeds[name].ndim), [name])
    return model, feeds


def check_moved(model, feeds, kernels):
    launched, on_host = kernels_by_place(model, feeds)
    assert (launched[0] in kernels, on_host) == (True, [])
    assert_same_bits(run_sard(model, feeds, provider=PROVIDER), run_sard(model, feeds, "none"))


def random_resize(random, dtype, **settings):
    shape = draw(random, 2, 9, random.integers(1, 6))
    changes = random.random(len(shape)) < 0.5
    changes[random.integers(len(shape))] = True
    feeds = {"x": random_array(shape, dtype), "roi": None, "scales": None, "sizes": None}
    if random.random() < 0.5:
        scales = random.choice([0.5, 0.7, 1.5, 2, 2.3], len(shape))
        feeds["scales"] = floats(*np.where(changes, scales, 1))
    else:
        sizes = [pick(random, [1, size - 1, size + 2, 2 * size]) for size in shape]
        feeds["sizes"] = np.where(changes, sizes, shape)
    if settings["coordinate_transformation_mode"] == "tf_crop_and_resize":
        starts, ends = random.uniform([[-0.3], [0.6]], [[0.4], [1.3]], (2, len(shape)))
        feeds["roi"] = floats(*np.where(changes, starts, 0), *np.where(changes, ends, 1))
    return in_any_layout(
        random, "Resize", feeds, constants=["roi"], extrapolation_value=2.6, **settings
    )


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_nearest_resize_picks_the_same_pixels(coordinates):
    random = np.random.default_rng(COORDINATES.index(coordinates))
    for rounding in ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]:
        for dtype in MOVABLE:
            model, feeds = random_resize(
                random, dtype, coordinate_transformation_mode=coordinates, nearest_mode=rounding
            )
            check_moved(model, feeds, ["remap"])


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_interpolating_resize(coordinates, mode):
    random = np.random.default_rng([COORDINATES.index(coordinates), len(mode)])
    for dtype in FLOATS:
        for antialias, exclude_outside in np.ndindex(2, 2):
            model, feeds = random_resize(
                random,
                dtype,
                mode=mode,
                coordinate_transformation_mode=coordinates,
                antialias=antialias,
                exclude_outside=exclude_outside,
            )
            check_gpu(model, feeds, "interpolate")


def test_a_resize_whose_roi_is_fed_follows_it_on_the_host():
    feeds = {"x": random_array((5, 6)), "roi": floats(0, 0, 1, 1), "scales": floats(2, 2)}
    model = node_model("Resize", feeds, coordinate_transformation_mode="tf_crop_and_resize")
    session = make_session(model, provider=PROVIDER)
    for roi in (floats(0.2, 0, 0.7, 1), floats(0, 0.5, 1, 1.5)):
        feeds["roi"] = roi
        assert_same_bits(session.run(None, feeds), run_sard(model, feeds, "none"))


def test_one_session_resizes_to_each_size_that_is_fed():
    feeds = {"x": random_array((3, 5, 6)), "roi": None, "scales": None, "sizes": ints(3, 1, 1)}
    model = node_model("Resize", feeds, mode="linear")
    session = make_session(model, provider=PROVIDER)
    for sizes in (ints(3, 9, 4), ints(3, 5, 6), ints(3, 0, 4), ints(3, 9, 4)):
        feeds = {"x": feeds["x"], "sizes": sizes}
        assert_agrees(session.run(None, feeds), run_sard(model, feeds, "none"))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("dtype", MOVABLE)
def test_pad(mode, dtype):
    random = np.random.default_rng([len(mode), MOVABLE.index(dtype)])
    for rank in range(1, 7):
        shape = draw(random, 3, 9 - rank, rank)
        pads = random.integers(-1, 9 - rank, (2, rank)) * (random.random(rank) < 0.6)
        feeds = {"x": random_array(shape, dtype), "pads": pads.ravel()}
        feeds["fill"] = pick(random, [None, np.array(5, dtype)])
        check_moved(*in_any_layout(random, "Pad", feeds, mode=mode), ["remap"])


def test_padding_an_empty_tensor_gives_the_fill_value():
    feeds = {"x": random_array((0, 3)), "pads": ints(1, 0, 1, 2), "fill": np.array(7, np.float32)}
    check_moved(node_model("Pad", feeds), feeds, ["remap"])


@pytest.mark.parametrize("dtype", [bool, *MOVABLE])
def test_tile(dtype):
    random = np.random.default_rng(np.dtype(dtype).num)
    for rank in range(1, 7):
        feeds = {"x": random_array(draw(random, 1, 8 - rank, rank), dtype)}
        feeds["repeats"] = ints(*draw(random, 1, 3, rank))
        check_moved(*in_any_layout(random, "Tile", feeds), ["remap"])


@pytest.mark.parametrize("dtype", MOVABLE)
@pytest.mark.parametrize("mode", ["DCR", "CRD", None])
def test_depth_and_space(dtype, mode):
    random = np.random.default_rng(np.dtype(dtype).num)
    for block in (2, 3):
        batch, channels, height, width = draw(random, 2, 9, 4)
        if mode:
            x = random_array((batch, channels * block**2, height, width), dtype)
            case = in_any_layout(random, "DepthToSpace", {"x": x}, blocksize=block, mode=mode)
        else:
            x = random_array((batch, channels, height * block, width * block), dtype)
            case = in_any_layout(random, "SpaceToDepth", {"x": x}, blocksize=block)
        check_moved(*case, ["copy", "transpose"])


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("rank", [1, 2, 3])
def test_conv_transpose(dtype, rank):
    random = np.random.default_rng([rank, FLOATS.index(dtype)])
    for turn in range(12):
        groups, inputs, outputs = pick(
            random, [(1, 5, 7), (1, 8, 8), (2, 3, 5), (6, 1, 1), (1, 300, 2)]
        )
        sizes, strides = draw(random, 3, 8 - rank, rank), draw(random, 1, 3, rank)
        feeds = {
            "x": random_array((1 + turn % 2, groups * inputs, *sizes), dtype),
            "w": random_array((groups * inputs, outputs, *draw(random, 1, 4, rank)), dtype, 1),
            "b": pick(random, [None, random_array(groups * outputs, dtype, 2)]),
        }
        settings = [
            {"pads": draw(random, 0, 1, 2 * rank), "output_padding": [s - 1 for s in strides]},
            {"auto_pad": pick(random, ["SAME_UPPER", "SAME_LOWER"])},
            {"output_shape": [s * (size - 1) + 1 for s, size in zip(strides, sizes, strict=True)]},
        ][turn % 3]
        settings |= {"group": groups, "strides": strides, "dilations": draw(random, 1, 3, rank)}
        constants = pick(random, [(), ("w", "b")])
        case = in_any_layout(random, "ConvTranspose", feeds, constants=constants, **settings)
        check_gpu(*case, "col2im")


def test_a_decoder_stays_channels_last():
    text = """g (float[?,?,?,?] x, float[?,?,?,?] skip) => (float[?,?,?,?] y) {
        a = ConvTranspose<strides=[2,2]>(x, w, b)
        c = Add(a, skip)
        d = Relu(c)
        e = Pad<mode="reflect">(d, pads)
        f = Resize<mode="linear">(e, "", scales)
        g = DepthToSpace<blocksize=2>(f)
        h = GridSample(g, grid)
        y = RoiAlign<output_height=2, output_width=2>(h, regions, indices) }"""
    constants = {"w": random_array((6, 20, 2, 2)), "b": random_array(20)}
    constants |= {"pads": [0, 0, 1, 1] * 2, "scales": floats(1, 1, 2, 1.5)}
    constants |= {"grid": random_array((2, 6, 7, 2)) / 2, "regions": floats([0, 1, 5, 4])}
    model = parse_model(text, constants | {"indices": [1]})
    feeds = {"x": random_array((2, 6, 3, 4)), "skip": random_array((2, 20, 6, 8), seed=1)}
    kernels = ["gemm", "col2im", "remap", "interpolate", "copy", "grid_sample", "roi_align"]
    check_gpu(*channels_last(model, feeds, list(feeds)), kernels)


def random_window(random):
    """The sizes of an image over three axes, and of a window with its attributes."""
    kernel, dilations = draw(random, 1, 3, 3), draw(random, 1, 2, 3)
    sizes = [(k - 1) * d + random.integers(1, 5) for k, d in zip(kernel, dilations, strict=True)]
    pads = [int(random.integers(k)) for k in kernel * 2]
    return sizes, kernel, {"strides": draw(random, 1, 2, 3), "dilations": dilations, "pads": pads}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("groups", "inputs", "outputs", "kernel"),
    [(1, 3, 5, "conv"), (1, 32, 9, "conv"), (2, 4, 3, "conv"), (7, 1, 1, "depthwise")],
)
def test_conv_over_three_axes(dtype, groups, inputs, outputs, kernel):
    random = np.random.default_rng([inputs, FLOATS.index(dtype)])
    for _ in range(4):
        sizes, taps, settings = random_window(random)
        feeds = {
            "x": random_array((2, groups * inputs, *sizes), dtype),
            "w": random_array((groups * outputs, inputs, *taps), dtype, 1),
            "b": random_array(groups * outputs, dtype, 2),
        }
        case = in_any_layout(random, "Conv", feeds, constants=["w"], group=groups, **settings)
        check_gpu(*case, kernel)


@pytest.mark.parametrize(("taps", "kernel"), [((1, 1, 1), "gemm"), ((3, 1, 1), "conv")])
def test_only_a_conv_with_one_tap_on_all_three_axes_is_a_gemm(taps, kernel):
    feeds = {"x": random_array((2, 6, 4, 3, 5)), "w": random_array((7, 6, *taps), seed=1)}
    check_gpu(node_model("Conv", feeds), feeds, kernel)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    ("operator", "more"),
    [("MaxPool", {}), ("AveragePool", {}), ("AveragePool", {"count_include_pad": 1})],
)
def test_pool_over_three_axes(dtype, operator, more):
    random = np.random.default_rng([len(operator), len(more), FLOATS.index(dtype)])
    for turn in range(6):
        sizes, taps, settings = random_window(random)
        settings |= more | {"kernel_shape": taps, "ceil_mode": turn % 2}
        feeds = {"x": random_array((2, 6, *sizes), dtype)}
        check_gpu(*in_any_layout(random, operator, feeds, **settings), "pool")


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
def test_grid_sample(mode, padding):
    random = np.random.default_rng([ord(mode[0]), len(padding)])
    for rank, aligns in np.ndindex(3, 2):
        x = random_array((2, 6, *draw(random, 1, 7, rank + 1)), pick(random, FLOATS))
        grid = 1.5 * random_array((2, *draw(random, 4, 6, rank + 1), rank + 1), seed=1)
        grid[0] = np.round(4 * grid[0]) / 4  # many of these lie halfway between two pixels
        grid[1].flat[:4] = [np.nan, np.inf, -np.inf, 60000]
        feeds = {"x": x, "grid": grid.astype(pick(random, FLOATS))}
        settings = {"mode": mode, "padding_mode": padding, "align_corners": aligns}
        case = in_any_layout(random, "GridSample", feeds, list(feeds), **settings)
        check_gpu(*case, "grid_sample", allow_nan=True)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize("coordinates", ["half_pixel", "output_half_pixel"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_roi_align(mode, coordinates, dtype):
    random = np.random.default_rng([ord(mode[0]), len(coordinates), FLOATS.index(dtype)])
    for sampling_ratio in (0, 0, 1, 3):
        x = random_array((3, 6, *draw(random, 1, 12, 2)), dtype)
        corners = random.uniform(-3, 9, (12, 2))
        regions = np.hstack([corners, corners + random.uniform(-1, 12, (12, 2))])
        regions[:3] = [[0, 0, 12, 12], [1, 1, 60000, 60000], [np.nan, 0, np.inf, 3]]
        feeds = {"x": x, "regions": regions.astype(dtype), "indices": random.integers(3, size=12)}
        height, width = draw(random, 1, 4, 2)
        settings = {"mode": mode, "coordinate_transformation_mode": coordinates}
        settings |= {"output_height": height, "output_width": width}
        settings |= {"sampling_ratio": sampling_ratio, "spatial_scale": pick(random, [0.5, 1.0])}
        case = in_any_layout(random, "RoiAlign", feeds, ["x", "regions"], **settings)
        check_gpu(*case, "roi_align")


@pytest.mark.parametrize("index", [2, -1])
def test_a_region_of_a_sample_that_is_not_there_is_an_error(index):
    feeds = {"x": random_array((2, 3, 4, 4)), "regions": floats([0, 0, 2, 2]), "i": ints(index)}
    with pytest.raises(InvalidArgument, match=f"RoiAlign.*index {index} .* size 2"):
        run_sard(node_model("RoiAlign", feeds), feeds, provider=PROVIDER)
