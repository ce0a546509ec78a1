"""The operators that sample, fold or unpool patches on the GPU provider, at random sizes."""

import numpy as np
import pytest

from sard._errors import InvalidArgument
from support.gpu import PROVIDER, check_bits, check_gpu, check_tactics, strided
from support.models import node_model, parse_model, random_array
from support.runtimes import run_sard

floats = pytest.mark.parametrize("dtype", [np.float32, np.float16])


def random_windows(count):
    """Yields a generator, the sizes of an image, a kernel and the output, and the attributes."""
    for seed in range(count):
        generator, rank = np.random.default_rng(seed), 1 + seed % 3
        kernel, dilations, strides = generator.integers(1, [[4], [3], [3]], (3, rank))
        pads = generator.integers(0, kernel, (2, rank))
        reach = (kernel - 1) * dilations + 1
        sizes = reach + generator.integers(0, 5, rank)
        outputs = (sizes + pads.sum(0) - reach) // strides + 1
        settings = {"dilations": dilations, "strides": strides, "pads": pads.ravel()}
        settings = {name: numbers.tolist() for name, numbers in settings.items()}
        yield generator, sizes, kernel, outputs, settings


@floats
@pytest.mark.parametrize("align_corners", [0, 1])
def test_affine_grid(dtype, align_corners):
    for seed, size in enumerate([(1, 3, 9, 11), (3, 1, 1, 4), (2, 2, 3, 4, 7)]):
        rank = len(size) - 2
        feeds = {"theta": random_array((size[0], rank, rank + 1), dtype), "size": np.array(size)}
        generator = np.random.default_rng(seed)
        case = strided(generator, "AffineGrid", feeds, ["size"], align_corners=align_corners)
        check_gpu(*case, "gemm")


@floats
def test_col2im(dtype):
    for generator, sizes, kernel, blocks, settings in random_windows(9):
        samples, channels = generator.integers(1, [3, 7])
        x = random_array((samples, channels * kernel.prod(), blocks.prod()), dtype)
        feeds = {"x": x, "image": sizes, "block": kernel}
        check_gpu(*strided(generator, "Col2Im", feeds, ["image", "block"], **settings), "col2im")


@floats
def test_deform_conv(dtype):
    for turn, (generator, sizes, kernel, outputs, settings) in enumerate(random_windows(9)):
        groups, offset_groups, width = generator.integers(1, [3, 4, 6]).tolist()
        fields = offset_groups * kernel.prod()
        offsets = 1.5 * random_array((2, fields * len(sizes), *outputs), dtype, 2)
        offsets.flat[::13] = np.resize([np.inf, -6e4, -1, 0], offsets.flat[::13].shape)
        feeds = {
            "x": random_array((2, groups * offset_groups * width, *sizes), dtype),
            "w": random_array((groups * 3, offset_groups * width, *kernel), dtype, 1),
            "offsets": offsets,
            "b": random_array(groups * 3, dtype, 3) if turn % 4 else None,
            "mask": random_array((2, fields, *outputs), dtype, 4) if turn % 2 else None,
        }
        settings |= {"group": groups, "offset_group": offset_groups}
        case = strided(generator, "DeformConv", feeds, ["w"] * (turn % 2), **settings)
        check_gpu(*case, "deform")


@pytest.mark.parametrize("groups", [1, 2])
def test_deform_conv_takes_its_epilogue_and_tensor_cores(groups):
    text = f"""g (float16[1,16,5,6] x, float16[1,18,3,4] offsets) => (float16[1,8,3,4] y) {{
        h = DeformConv<group={groups}>(x, w, offsets, b)  y = Relu(h) }}"""
    weights = random_array((8, 16 // groups, 3, 3), np.float16)
    model = parse_model(text, {"w": weights, "b": random_array(8, np.float16)})
    feeds = {"x": random_array((1, 16, 5, 6), np.float16, 1)}
    feeds["offsets"] = random_array((1, 18, 3, 4), np.float16, 2)
    launched = check_tactics(model, feeds)
    assert all("deform" in names and "elementwise" not in names for names in launched.values())
    assert PROVIDER != "cuda" or "mma" in launched["mma"]


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8])
@pytest.mark.parametrize("storage_order", [0, 1])
def test_max_pool_gives_the_first_place_of_each_maximum(dtype, storage_order):
    numbers = np.array([0, 1, 2] if dtype == np.uint8 else [-np.inf, -1, 1, 1, 2, np.nan], dtype)
    for generator, sizes, kernel, _, settings in random_windows(6):
        feeds = {"x": generator.choice(numbers, (2, generator.integers(1, 7), *sizes))}
        settings |= {"kernel_shape": kernel.tolist(), "storage_order": storage_order}
        case = strided(generator, "MaxPool", feeds, outputs=2, **settings)
        check_gpu(*case, "pool", 1e-9, allow_nan=True)  # a NaN's bits depend on the device


@floats
def test_max_unpool_keeps_the_last_of_repeated_indices(dtype):
    for generator, sizes, kernel, _, _ in random_windows(3):
        x, shape = random_array((2, 3, *sizes), dtype), np.array([2, 3, *sizes + 1])
        feeds = {"x": x, "indices": generator.integers(0, shape.prod(), x.shape), "shape": shape}
        case = strided(generator, "MaxUnpool", feeds, ["shape"], kernel_shape=kernel.tolist())
        check_bits(*case, "scatter")


@pytest.mark.parametrize("index", [-1, 4])
def test_max_unpool_refuses_a_bad_index(index):
    feeds = {"x": random_array((1, 1, 2)), "indices": np.array([[[0, index]]])}
    model = node_model("MaxUnpool", feeds, kernel_shape=[2], strides=[2])
    with pytest.raises(InvalidArgument, match=f"index {index} is out of range"):
        run_sard(model, feeds, provider=PROVIDER)
