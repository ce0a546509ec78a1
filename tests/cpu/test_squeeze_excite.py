"""The mean and the scale of squeeze-and-excitation join the convolutions around them."""

import pytest

from support import kernels_run, parse_model, random_array
from support.fast import check_fast

GATE = """squeezed = Conv(mean, ws)  gate = Sigmoid(squeezed)
          scaled = Mul(gate, d)  p = Conv(scaled, wp)  y = Relu(p)"""


def network(body, group_size=1, outputs="y", columns=20):
    """A convolution of 48 channels makes `d`, and `body` follows it."""
    shapes = {"wd": [48, group_size, 3, 3], "ws": [48, 48, 1, 1], "wp": [columns, 48, 1, 1]}
    weights = {name: random_array(s, seed=i) / 4 for i, (name, s) in enumerate(shapes.items())}
    text = f"""g (float[N,48,H,W] x) => ({outputs}) {{
        c = Conv<group={48 // group_size}, pads=[1,1,1,1]>(x, wd)  d = Swish(c)  {body} }}"""
    return parse_model(text, weights, opset=24)


def reduce_mean(axes, keeps=1):
    return f"axes = Constant<value_ints={axes}>()  mean = ReduceMean<keepdims={keeps}>(d, axes)"


@pytest.mark.parametrize("pool", ["mean = GlobalAveragePool(d)", reduce_mean([-1, -2])])
@pytest.mark.parametrize("group_size", [1, 16])
@pytest.mark.parametrize(
    ("size", "kernel", "scaler"),
    [
        ((15, 31), "conv_block", "conv_scaled_weights"),
        ((5, 7), "sum_lines", "conv_pointwise_scaled"),
    ],
)
def test_neither_is_a_pass_of_its_own(size, kernel, scaler, group_size, pool):
    """At three threads the first image runs in parts, and its mean must keep its bits."""
    model, feeds = network(f"{pool}  {GATE}", group_size), {"x": random_array([2, 48, *size])}
    check_fast(model, feeds, "squeeze", batched=["x"])
    one = {"x": feeds["x"][:1]}
    check_fast(model, one, scaler)
    ran = set(kernels_run(model, feeds, threads=1))
    assert kernel in ran
    assert ran.isdisjoint({"reduce", "elementwise"})


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (5, 1), (5, 2), (4, 1)])
def test_threads_share_the_channels_of_a_small_image(kernel, stride):
    """On one thread this image runs in parts, and check_fast compares the bits with three."""
    shapes = {"we": [189, 20, 1, 1], "wd": [189, 1, kernel, kernel], "b": [189], "r": [189, 1, 1]}
    weights = {name: random_array(s, seed=i) / 4 for i, (name, s) in enumerate(shapes.items())}
    text = f"""g (float[N,20,H,W] x) => (mean, d) {{ c = Conv(x, we, b)  e = Swish(c)
        m = Conv<group=189, strides=[{stride},{stride}], pads={[kernel // 2] * 4}>(e, wd, b)
        s = Swish(m)  d = Mul(s, r)  mean = GlobalAveragePool(d) }}"""
    model, feeds = parse_model(text, weights, opset=24), {"x": random_array([1, 20, 9, 16])}
    check_fast(model, feeds, "squeeze")
    assert "conv_block" in kernels_run(model, feeds, threads=3)
    assert "conv_block" not in kernels_run(model, feeds, threads=1)


def test_weights_too_large_for_the_cache_and_pieces_that_span_samples():
    model = network(f"mean = GlobalAveragePool(d)  {GATE}", columns=700)
    check_fast(model, {"x": random_array([5, 48, 9, 11])}, "conv_pointwise_scaled", batched=["x"])


def test_weights_of_several_panels_are_scaled_for_each_sample():
    model = network(f"mean = GlobalAveragePool(d)  {GATE}", columns=83)
    check_fast(model, {"x": random_array([2, 48, 23, 31])}, "conv_scaled_weights", batched=["x"])


@pytest.mark.parametrize(
    ("body", "outputs", "kernel"),
    [
        (reduce_mean([2, 3], keeps=0), "mean, d", "squeeze"),
        (reduce_mean([1, 2]), "mean", "reduce"),
        ("first = Neg(d)  mean = GlobalAveragePool(d)", "first, mean", "reduce"),
    ],
)
def test_other_means_and_other_readers(body, outputs, kernel):
    feeds = {"x": random_array([2, 48, 23, 31])}
    check_fast(network(body, outputs=outputs), feeds, kernel, batched=["x"])


@pytest.mark.parametrize("scales", [[1, 21, 1, 1], [2, 1, 1, 1], [2, 21, 1, 1]])
def test_only_a_scale_for_each_sample_and_channel_joins_the_convolution(scales):
    model = parse_model(
        "g (float[N,21,H,W] x, float[A,B,1,1] s) => (y) { m = Mul(x, s)  y = Conv(m, w) }",
        {"w": random_array([9, 21, 1, 1])},
    )
    feeds = {"x": random_array([2, 21, 20, 30]), "s": random_array(scales, seed=1)}
    check_fast(model, feeds, "conv_pointwise_scaled" if scales[:2] == [2, 21] else "elementwise")
