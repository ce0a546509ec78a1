"""Steps that move elements. A list of kernels without a copy shows that the layout was kept."""

import itertools

import numpy as np
import pytest

from support import node_model, random_array, run_sard
from support.fast import channels_last, check_fast, transposed_first, transposed_last

ORDERS = list(itertools.permutations(range(3)))


def integers(*items):
    return np.array(items, np.int64)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int64])
@pytest.mark.parametrize("axis", [0, 1, 2, -1])
def test_concat_keeps_channels_last(dtype, axis):
    feeds = {}
    for name, size in zip("xzw", (3, 0, 18), strict=True):
        shape = [2, 19, 3, 4]
        shape[axis] = size
        feeds[name] = random_array(shape, dtype, seed=size)
    model = node_model("Concat", feeds, dynamic=True, axis=axis)
    check_fast(*channels_last(model, feeds, "xzw"), ["concat"], tolerance=0)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("shape", [(5, 1, 9), (5, 7, 9), (2, 3, 9000)])
def test_concat_of_mixed_layouts(order, shape):
    feeds = {"x": random_array(shape), "z": random_array(shape, seed=1)}
    model = transposed_last(node_model("Concat", feeds, dynamic=True, axis=1), [2, 0, 1])
    model, feeds = transposed_first(model, feeds, order)
    np.testing.assert_array_equal(run_sard(model, feeds, threads=3), run_sard(model, feeds, "none"))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [(0, 0, 1, 2, 0, 0, 3, 0), (1, 2, -1, 0, 0, 1, 2, -2)])
def test_pad_keeps_channels_last(mode, pads):
    feeds = {"x": random_array([2, 5, 6, 7]), "pads": integers(*pads), "fill": np.array(3, "f")}
    model = node_model("Pad", feeds, constants=["pads"], dynamic=True, mode=mode)
    check_fast(*channels_last(model, feeds), ["pad"], tolerance=0)


def test_tile_keeps_channels_last():
    feeds = {"x": random_array([2, 5, 1, 7], np.int16), "repeats": integers(1, 2, 3, 2)}
    model = node_model("Tile", feeds, constants=["repeats"], dynamic=True)
    check_fast(*channels_last(model, feeds), ["tile"], tolerance=0)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("indices", [2, [[0, -1, 3], [3, 3, 1]]])
def test_gather(order, axis, indices):
    feeds = {"x": random_array([11, 9, 10]), "indices": np.array(indices, np.int32)}
    model = node_model("Gather", feeds, dynamic=True, axis=axis)
    check_fast(*transposed_first(model, feeds, order), "gather", tolerance=0)


def test_a_constant_index_selects_a_view():
    feeds = {"x": random_array([11, 9, 10]), "index": np.array(-2)}
    model = node_model("Gather", feeds, constants=["index"], dynamic=True, axis=1)
    check_fast(model, feeds, ["copy"], tolerance=0)


@pytest.mark.parametrize("constants", [(), ("index",)])
def test_gather_refuses_an_index_out_of_range(constants):
    feeds = {"x": random_array([9, 100]), "index": np.array(9)}
    with pytest.raises(RuntimeError, match=r"Gather.*index 9 is out of range"):
        run_sard(node_model("Gather", feeds, constants=constants, dynamic=True), feeds)


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [("DepthToSpace", {"mode": "DCR"}), ("DepthToSpace", {"mode": "CRD"}), ("SpaceToDepth", {})],
)
def test_blocks_keep_channels_last(operator, attributes):
    feeds = {"x": random_array([2, 45, 6, 9])}
    model = node_model(operator, feeds, dynamic=True, blocksize=3, **attributes)
    check_fast(*channels_last(model, feeds), ["copy"], tolerance=0)


@pytest.mark.parametrize(
    "attributes",
    [
        {"mode": "nearest"},
        {"mode": "linear"},
        {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
        {"mode": "linear", "antialias": 1},
        {"mode": "cubic", "exclude_outside": 1},
    ],
)
@pytest.mark.parametrize("scales", [(2, 2), (0.4, 1.7), (0.1, 30)])
def test_resize(attributes, scales):
    x = random_array([2, 21, 13, 11])
    feeds = {"x": x, "roi": None, "scales": np.array([1, 1, *scales], np.float32)}
    model = node_model("Resize", feeds, constants=["scales"], dynamic=True, **attributes)
    kernels = ["resize_nearest" if attributes["mode"] == "nearest" else "resize"] * 2
    # Nearest stretches row-major planes in one pass.
    check_fast(model, feeds, kernels[attributes["mode"] == "nearest" :], batched=["x"])
    check_fast(*channels_last(model, feeds), kernels, batched=["x"])
    (moved,) = run_sard(*channels_last(model, feeds))
    np.testing.assert_array_equal(moved.transpose(0, 3, 1, 2), run_sard(model, feeds)[0])


@pytest.mark.parametrize("channels", [1, 83])
@pytest.mark.parametrize("samples", [0, 2])
def test_roi_align(channels, samples):
    boxes = [[0, 0, 20, 16], [-9, 3.5, 5, 99], [7, 7, 7.5, 7], [15, 12, 2, 1], [90, 0, 99, 9]]
    feeds = {
        "x": random_array([2, channels, 9, 11]),
        "boxes": np.float32(boxes),
        "images": integers(0, 1, 1, 0, 1),
    }
    sizes = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    model = node_model("RoiAlign", feeds, dynamic=True, sampling_ratio=samples, **sizes)
    check_fast(*channels_last(model, feeds), ["roi_align"])


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("shape", [(2, 70, 9, 11), (2, 1, 3, 4, 5)])
def test_grid_sample(mode, padding, shape):
    grid = random_array([2, *[7] * (len(shape) - 2), len(shape) - 2], seed=1)
    grid.flat[3] = np.nan
    feeds = {"x": random_array(shape), "grid": grid}
    model = node_model("GridSample", feeds, dynamic=True, mode=mode, padding_mode=padding)
    model, feeds = channels_last(model, feeds)
    check_fast(model, feeds, ["grid_sample"], batched=["x", "grid"], allow_nan=True)


@pytest.mark.parametrize("dtype", [np.float32, np.int64])
@pytest.mark.parametrize(
    ("shape", "axis"), [((4, 5, 9000), 2), ((7, 2, 6), 0), ((3, 11, 1), -2), ((1, 1, 1), 1)]
)
def test_gather_elements(dtype, shape, axis):
    x = (random_array([4, 5, 6]) * 100).astype(dtype)
    size = x.shape[axis]
    feeds = {"x": x, "i": np.random.default_rng(0).integers(-size, size, shape)}
    model = node_model("GatherElements", feeds, dynamic=True, axis=axis)
    check_fast(model, feeds, "gather_elements", tolerance=0)
    check_fast(*transposed_first(model, feeds, [2, 0, 1], ("x", "i")), "gather_elements", 0)
    for wrong in (size, -size - 1, -(2**63)):
        feeds["i"].flat[-1] = wrong
        with pytest.raises(Exception, match=f"index {wrong} is out of range for axis"):
            run_sard(model, feeds)
