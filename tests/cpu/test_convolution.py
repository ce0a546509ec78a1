import os
from unittest import mock

import numpy as np
import pytest

from support import kernels_run, node_model, parse_model, random_array, run_sard
from support.fast import ISAS, check_fast, transposed_first


def conv(x_shape, w_shape, constants=("w", "b"), **attributes):
    inputs = {
        "x": random_array(x_shape),
        "w": random_array(w_shape, seed=1),
        "b": random_array(w_shape[:1], seed=2),
    }
    return node_model("Conv", inputs, constants=constants, dynamic=True, **attributes), inputs


def random_window(generator, rank):
    kernel = generator.integers(1, 6, rank)
    dilations = generator.choice([1, 1, 2], rank)
    sizes = (kernel - 1) * dilations + generator.integers(1, 24 // rank, rank)
    attributes = {
        "strides": generator.choice([1, 1, 2, 3], rank).tolist(),
        "dilations": dilations.tolist(),
        "pads": generator.integers(0, 4, 2 * rank).tolist(),
    }
    return sizes.tolist(), kernel.tolist(), attributes


@pytest.mark.parametrize("seed", range(24))
def test_any_geometry(seed):
    generator = np.random.default_rng(seed)
    sizes, kernel, attributes = random_window(generator, seed % 3 + 1)
    kernel[0] = min(kernel[0], 2)  # never Winograd's 3x3
    attributes["pads"][0] += 1  # nor pointwise
    groups = int(generator.choice([1, 1, 2, 3]))
    inputs, outputs = generator.choice([2, 3, 17, 40]), generator.choice([1, 5, 16, 70])
    model, feeds = conv(
        [2, groups * inputs, *sizes],
        [groups * outputs, inputs, *kernel],
        ("w", "b") if seed % 4 else (),
        group=groups,
        **attributes,
    )
    # Whether few channels take another path depends on the width of the vectors.
    narrow = {"conv_grouped", "conv_scatter"} if outputs < 16 and seed % 4 else set()
    check_fast(model, feeds, {"conv_indirect", *narrow}, batched=["x"])


@pytest.mark.parametrize("seed", range(16))
def test_a_nan_or_infinity_reaches_only_its_window_and_group(seed):
    generator = np.random.default_rng(seed)
    sizes, kernel, attributes = random_window(generator, seed % 2 + 1)
    groups, inputs, outputs = [(1, 1, 2), (1, 20, 2), (9, 1, 1), (6, 2, 2), (3, 5, 3)][seed % 5]
    operator = "ConvTranspose" if seed >= 10 else "Conv"
    filters = [groups * inputs, outputs] if seed >= 10 else [groups * outputs, inputs]
    if seed >= 10:
        del attributes["pads"]
    x = random_array([2, groups * inputs, *sizes])
    x[0].flat[generator.integers(x[0].size)] = np.nan
    x[1].flat[generator.integers(x[1].size)] = np.inf
    feeds = {"x": x, "w": random_array(filters + kernel, seed=1)}
    model = node_model(operator, feeds, constants=["w"], dynamic=True, group=groups, **attributes)
    fast = {name for name in kernels_run(model, feeds) if name.startswith("conv_")}
    check_fast(model, feeds, fast | {"conv_indirect"}, allow_nan=True)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 5), (5, 1), (24, 100), (600, 33), (64, 256)])
def test_pointwise(inputs, outputs):
    model, feeds = conv([3, inputs, 7, 9], [outputs, inputs, 1, 1])
    check_fast(model, feeds, "conv_pointwise", batched=["x"])


@pytest.mark.parametrize(("groups", "outputs"), [(1, 333), (3, 70)])
def test_one_pixel_has_the_bits_of_many(groups, outputs):
    """A batch of one takes the kernel for one row."""
    text = f"""g (float[N,{40 * groups},1,1] x, float[N,{outputs * groups},1,1] r) => (y) {{
        c = Conv<group={groups}>(x, w, b)  s = Add(c, r)  y = Tanh(s) }}"""
    weights = random_array([outputs * groups, 40, 1, 1], seed=1) / 8
    model = parse_model(text, {"w": weights, "b": random_array([outputs * groups], seed=2)})
    feeds = {
        "x": random_array([5, 40 * groups, 1, 1]),
        "r": random_array([5, outputs * groups, 1, 1], seed=3),
    }
    check_fast(model, feeds, "conv_pointwise", batched=["x", "r"])


def test_tiles_skip_positions_that_are_all_padding():
    model, feeds = conv([2, 20, 13, 29], [70, 20, 3, 3], dilations=[9, 12], pads=[9, 12, 9, 12])
    check_fast(model, feeds, "conv_indirect", batched=["x"])


def test_deep_patches_resume_their_sums():
    model, feeds = conv([2, 530, 6, 6], [20, 530, 3, 3], strides=[2, 2], pads=[1, 1, 1, 1])
    check_fast(model, feeds, "conv_indirect", batched=["x"])


@pytest.mark.parametrize(
    ("shape", "outputs", "taps", "stride", "pads", "kernel"),
    [
        ((2, 64, 30, 29), 64, 3, 1, [1, 1, 1, 1], "conv_winograd_4"),
        ((3, 70, 9, 13), 150, 3, 1, [0, 2, 3, 0], "conv_winograd_4"),
        ((2, 64, 1, 3), 80, 3, 1, [1, 0, 1, 0], "conv_winograd_4"),
        ((2, 33, 14, 9), 70, 4, 1, [1, 2, 2, 1], "conv_winograd_3"),
        ((2, 48, 11, 8), 45, 5, 1, [2, 2, 0, 7], "conv_winograd_2"),
        ((2, 3, 37, 50), 64, 7, 2, [3, 3, 3, 3], "conv_winograd_3"),
        ((3, 5, 9, 1), 70, 8, 2, [0, 9, 1, 8], "conv_winograd_3"),
        ((2, 3, 40, 31), 80, 6, 2, [2, 2, 2, 2], "conv_winograd_4"),
        ((2, 3, 45, 62), 64, 11, 4, [2, 0, 1, 2], "conv_winograd_4"),
    ],
)
def test_winograd(shape, outputs, taps, stride, pads, kernel):
    model, feeds = conv(shape, [outputs, shape[1], taps, taps], pads=pads, strides=[stride] * 2)
    check_fast(model, feeds, kernel, batched=["x"])
    check_fast(*transposed_first(model, feeds, [0, 2, 3, 1]), kernel)
    assert kernel not in kernels_run(model, feeds, "basic")


@pytest.mark.parametrize(("height", "width"), [(5, 6), (2, 11)])
def test_small_maps_take_a_winograd_with_fewer_weights(height, width):
    text = f"""g (float[N,200,{height},{width}] x) => (float[N,130,{height},{width}] y) {{
        c = Conv<pads=[1,1,1,1]>(x, w)  y = Sigmoid(c) }}"""
    model = parse_model(text, {"w": random_array([130, 200, 3, 3], seed=1) / 40})
    feeds = {"x": random_array([3, 200, height, width])}
    check_fast(model, feeds, {"conv_winograd_derived", "conv_winograd_2"}, batched=["x"])


def test_weights_are_derived_by_all_but_the_portable_build():
    """The map is 7x7 at the nominal size. Here it is 5x2, so the batch has a quad and two tiles."""
    text = """g (float[N,203,H,W] x) => (y) {
        p = MaxPool<kernel_shape=[1,1], strides=[32,32]>(x)  y = Conv<pads=[1,1,1,1]>(p, w) }"""
    model = parse_model(text, {"w": random_array([130, 203, 3, 3], seed=1)})
    feeds = {"x": random_array([3, 203, 129, 33])}
    check_fast(model, feeds, {"conv_winograd_derived", "conv_winograd_4"}, batched=["x"])
    for isa in set(ISAS) - {"portable"}:
        with mock.patch.dict(os.environ, SARD_ISA=isa):
            assert "conv_winograd_derived" in kernels_run(model, feeds), isa


@pytest.mark.parametrize(
    ("kernel", "stride", "dilation"),
    [(3, 1, 1), (3, 2, 1), (5, 1, 1), (5, 2, 1), (7, 1, 1), (7, 2, 1), (3, 1, 2), (2, 3, 1)],
)
@pytest.mark.parametrize("sizes", [(9, 40), (7, 7), (500,)])
def test_depthwise(kernel, stride, dilation, sizes):
    rank = len(sizes)
    model, feeds = conv(
        [2, 37, *sizes],
        [37, 1] + [kernel] * rank,
        group=37,
        strides=[stride] * rank,
        dilations=[dilation] * rank,
        pads=[kernel // 2] * rank + [kernel + 1] * rank,
    )
    check_fast(model, feeds, "conv_depthwise", batched=["x"])


@pytest.mark.parametrize("sizes", [[40], [9, 11]])
def test_depthwise_with_weights_that_are_inputs(sizes):
    _, feeds = conv([2, 37, *sizes], [37, 1, *[3, 5][: len(sizes)]])
    check_fast(node_model("Conv", feeds, group=37), feeds, "conv_depthwise")


WEIGHTS = {
    "conv_pointwise": ([64, 64, 1, 1], "pads=[0,0,0,0]"),
    "conv_winograd_4": ([64, 64, 3, 3], "pads=[1,1,1,1]"),
    "conv_depthwise": ([64, 1, 3, 3], "pads=[1,1,1,1], group=64"),
}


@pytest.mark.parametrize("kernel", WEIGHTS)
@pytest.mark.parametrize(
    ("shape", "fuses"),
    [
        ((2, 64, 6, 5), True),
        ((1, 64, 1, 1), True),
        ((2, 1, 6, 5), True),
        ((1, 1, 1, 1), True),
        ((2, 64, 1, 1), False),
        ((1, 1, 6, 1), False),
    ],
)
def test_the_epilogue_is_fused_when_its_guard_holds(kernel, shape, fuses):
    weights, attributes = WEIGHTS[kernel]
    text = f"""g (float[N,64,H,W] x, float[A,B,C,D] r) => (float[N,64,H,W] y) {{
        c = Conv<{attributes}>(x, w)  s = Add(r, c)  p = Relu(s)  t = Tanh(p)  y = Sub(r, t) }}"""
    model = parse_model(text, {"w": random_array(weights, seed=1) / 20})
    feeds = {"x": random_array([2, 64, 6, 5]), "r": random_array(shape, seed=2)}
    check_fast(model, feeds, kernel)
    assert ("elementwise" not in kernels_run(model, feeds)) == fuses


def test_activations_stay_channels_last_between_steps():
    text = """g (float[N,H,W,20] x) => (float[N,A,B,20] y) {
        t = Transpose<perm=[0,3,1,2]>(x)  c = Conv(t, w)  p = MaxPool<kernel_shape=[2,2]>(c)
        s = Sigmoid(p)  d = Conv(s, w)  y = Transpose<perm=[0,2,3,1]>(d) }"""
    model = parse_model(text, {"w": random_array([20, 20, 1, 1], seed=1)})
    expected = ["conv_pointwise", "pool_max", "elementwise", "conv_pointwise"]
    check_fast(model, {"x": random_array([2, 5, 6, 20])}, expected, batched=["x"])


def test_an_input_without_channels_gives_the_bias():
    model, feeds = conv([1, 0, 3, 3], [4, 0, 2, 2])
    expected = np.broadcast_to(feeds["b"][:, None, None], (1, 4, 2, 2))
    np.testing.assert_array_equal(run_sard(model, feeds)[0], expected)


@pytest.mark.parametrize("seed", range(18))
def test_pooling(seed):
    generator = np.random.default_rng(seed)
    sizes, kernel, attributes = random_window(generator, seed % 3 + 1)
    attributes["pads"] = np.minimum(attributes["pads"], np.array(kernel * 2) - 1).tolist()
    operator, name = ("MaxPool", "pool_max") if seed % 2 else ("AveragePool", "pool_average")
    if operator == "AveragePool":
        attributes["count_include_pad"] = seed // 2 % 2
    x = random_array([2, generator.choice([5, 19, 80]), *sizes])
    x.flat[7 % x.size] = np.nan
    model = node_model(
        operator, {"x": x}, dynamic=True, kernel_shape=kernel, ceil_mode=seed // 4 % 2, **attributes
    )
    check_fast(model, {"x": x}, name, batched=["x"], allow_nan=True)


def block(kernel, stride, expand, project):
    """An inverted residual block of 20 and 72 channels, or part of one."""
    first = "c = Conv(x, we, b)  e = Swish(c)" if expand else "e = Identity(x)"
    last = "y = Conv(m, wp)" if project else "y = Identity(m)"
    if expand and project and stride == 1:
        last = "p = Conv(m, wp)  y = Add(p, x)"
    text = f"""g (float[N,{20 if expand else 72},H,W] x, float[A,B,C,D] r) => (float[N,K,U,V] y) {{
        {first}
        d = Conv<group=72, strides=[{stride},{stride}], pads={[kernel // 2] * 4}>(e, wd, b)
        m = Mul(d, r)  {last} }}"""
    shapes = {"we": [72, 20, 1, 1], "wd": [72, 1, kernel, kernel], "wp": [20, 72, 1, 1], "b": [72]}
    weights = {name: random_array(s, seed=i) / 4 for i, (name, s) in enumerate(shapes.items())}
    return parse_model(text, weights, opset=24)


@pytest.mark.parametrize(("expand", "project"), [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2)])
def test_blocks_run_over_bands(kernel, stride, expand, project):
    feeds = {"x": random_array([2, 20 if expand else 72, 45, 31]), "r": random_array([1, 72, 1, 1])}
    model = block(kernel, stride, expand, project)
    check_fast(model, feeds, "conv_block", batched=["x"])


@pytest.mark.parametrize(("size", "operand"), [(5, [1, 72, 1, 1]), (20, [1, 72, 20, 20])])
def test_a_small_image_or_an_operand_by_pixel_runs_a_block_in_parts(size, operand):
    feeds = {"x": random_array([1, 20, size, size]), "r": random_array(operand, seed=1)}
    check_fast(block(3, 1, True, True), feeds, "conv_depthwise")


@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool"])
def test_a_window_wholly_in_the_padding(operator):
    feeds = {"x": random_array([1, 5, 1, 3])}
    model = node_model(operator, feeds, kernel_shape=[2, 2], dilations=[2, 1], pads=[1, 0, 1, 0])
    check_fast(model, feeds, "pool_max" if operator == "MaxPool" else "pool_average")


@pytest.mark.parametrize("operator", ["AveragePool", "MaxPool"])
@pytest.mark.parametrize("channels", [1, 3])
def test_pools_of_few_channels_run_along_the_width(operator, channels):
    feeds = {"x": random_array([2, channels, 9, 150])}
    model = node_model(
        operator, feeds, dynamic=True, kernel_shape=[3, 5], dilations=[1, 2], pads=[1, 4, 2, 3]
    )
    check_fast(model, feeds, {"pool_max", "pool_average"}, batched=["x"])


@pytest.mark.parametrize("seed", range(8))
def test_deformable(seed):
    generator = np.random.default_rng(seed)
    sizes, kernel, attributes = random_window(generator, 2)
    groups, offset_groups = [(1, 1), (2, 3), (3, 1), (1, 6)][seed % 4]
    x, w = random_array([2, 42, *sizes]), random_array([groups * 23, 42 // groups, *kernel], seed=1)
    plain = {"x": x, "w": w}
    outputs = run_sard(node_model("Conv", plain, group=groups, **attributes), plain)[0].shape[2:]
    fields = offset_groups * kernel[0] * kernel[1]
    offsets = random_array([2, 2 * fields, *outputs], seed=2) * 4
    offsets.flat[:3] = [1e30, -np.inf, np.nan]
    feeds = plain | {"offsets": offsets, "b": random_array(w.shape[:1], seed=3)}
    if seed >= 4:
        feeds["mask"] = random_array([2, fields, *outputs], seed=4)
    model = node_model(
        "DeformConv",
        feeds,
        constants=("w", "b"),
        dynamic=True,
        group=groups,
        offset_group=offset_groups,
        **attributes,
    )
    check_fast(model, feeds, "deform_conv", batched=["x", "offsets", "mask"], allow_nan=True)


@pytest.mark.parametrize(
    ("inputs", "groups", "operand"), [(2, 1, "gain"), (70, 2, "gain"), (2, 1, "c")]
)
def test_a_large_result_that_leaves_the_graph_is_written_row_major(inputs, groups, operand):
    """Unless its epilogue has a whole result as an operand."""
    model = parse_model(
        f"""g (float[N,{inputs},L] x, float[N,150,599] c) => (y) {{
            s = Conv<strides=[5], group={groups}>(x, w, b) r = Relu(s) y = Mul(r, {operand}) }}""",
        {
            "w": random_array([150, inputs // groups, 10], seed=1),
            "b": random_array([150], seed=2),
            "gain": random_array([150, 1], seed=3),
        },
    )
    feeds = {"x": random_array([3, inputs, 3000]), "c": random_array([3, 150, 599])}
    check_fast(model, feeds, "conv_indirect", batched=["x", "c"])
    assert kernels_run(model, feeds)[-1] == ("transpose" if operand == "c" else "conv_indirect")
