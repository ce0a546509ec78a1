"""Quantisation along an axis, the steps from bytes to bytes, and moving and resizing bytes."""

import os
from unittest import mock

import numpy as np
import pytest

from support import kernels_run, node_model, random_array, run_sard
from support.fast import ISAS, channels_last, check_fast

SHAPE = [3, 37, 45]
LAYOUTS = [((), {}), ((37,), {"axis": 1}), ((45,), {"axis": -1})]
LAYOUTS += [((3, 37, 3), {"axis": 2, "block_size": 16}), ((3, 5, 45), {"axis": 1, "block_size": 8})]


def levels(shape, dtype, seed=0):
    limits = np.iinfo(dtype)
    return np.asarray(
        np.random.default_rng(seed).integers(limits.min, limits.max, shape, dtype, True)
    )


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, np.uint16])
def test_along_an_axis_and_in_blocks(dtype):
    # The scales are such that some numbers saturate, and some are ties.
    x = np.round(random_array(SHAPE) * np.iinfo(dtype).max / 2)
    x[0, 0, :3] = np.nan, np.inf, -np.inf
    for shape, attributes in LAYOUTS[np.dtype(dtype).itemsize == 1 :]:
        scale = np.random.default_rng(0).choice(np.float32([2, 0.7, 1.3]), shape)
        others = {"scale": np.asarray(scale), "zero": levels(shape, dtype)}
        feeds = {"x": x} | others
        check_fast(node_model("QuantizeLinear", feeds, **attributes), feeds, ["quantize_scaled"], 0)
        feeds = {"x": levels(SHAPE, dtype, 1)} | others
        model = node_model("DequantizeLinear", feeds, **attributes)
        check_fast(model, feeds, ["dequantize_scaled"], 0)


def test_int32_without_zero_points():
    feeds = {"x": levels(SHAPE, np.int32), "scale": random_array([45])}
    check_fast(node_model("DequantizeLinear", feeds, axis=2), feeds, ["dequantize_scaled"], 0)


def operand(name, dtype, scale, shape=None):
    scaling = {f"{name}_scale": np.array(scale, "f"), f"{name}_zero": levels((), dtype, ord(name))}
    return scaling if shape is None else {name: levels(shape, dtype, ord(name))} | scaling


def qlinear(operator, inputs, **attributes):
    constants = [name for name in inputs if "_" in name]
    settings = {"constants": constants, "domain": "com.microsoft", "dynamic": True}
    return node_model(f"QLinear{operator}", inputs, **settings, **attributes)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("operator", ["Add", "Mul"])
def test_two_operands(operator, dtype):
    shape = [3, 77, 91]
    feeds = operand("a", dtype, 0.02, shape) | operand("b", dtype, 0.03, shape)
    feeds |= operand("y", dtype, 0.04)
    model = qlinear(operator, feeds)
    check_fast(model, feeds, ["requantize"], 0, ["a", "b"])
    check_fast(*channels_last(model, feeds, ["a"]), "requantize", 0)
    # Operands that broadcast run as separate nodes.
    check_fast(model, feeds | {"b": feeds["b"][:, :, :1]}, "elementwise", 0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize("operator", ["Sigmoid", "LeakyRelu"])
def test_one_operand(operator, dtype):
    feeds = operand("x", dtype, 0.03, SHAPE) | operand("y", dtype, 0.007)
    check_fast(qlinear(operator, feeds), feeds, ["requantize"], 0, ["x"])


@pytest.mark.parametrize("scale", [0.04, 3e38])
def test_concat(scale):
    """The second part has the output's scale, which at 3e38 still changes its bytes."""
    output = operand("y", np.uint8, scale)
    second = dict(
        zip(["b", "b_scale", "b_zero"], [levels(SHAPE, "B"), *output.values()], strict=True)
    )
    feeds = output | operand("a", np.uint8, 0.03, SHAPE) | second
    check_fast(qlinear("Concat", feeds, axis=1), feeds, "requantize", 0)


@pytest.mark.parametrize("dtype", [np.uint8, np.float16])
@pytest.mark.parametrize("shape", [(2, 83, 70), (2, 9, 11), (2, 4200, 3), (2, 3, 4200)])
def test_transpose(shape, dtype):
    feeds = {"x": levels(shape, np.uint8).astype(dtype)}
    kernel = "copy" if 3 in shape and dtype == np.float16 else "transpose"
    check_fast(node_model("Transpose", feeds, perm=[0, 2, 1]), feeds, [kernel], 0)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("sizes", "attributes"),
    [([17, 23], {"mode": "linear", "antialias": 1}), ([50, 61], {"mode": "cubic"})],
)
def test_resize(sizes, attributes, dtype):
    """A sum that is within float32's error of a tie may round the other way."""
    feeds = {"x": levels([2, 37, 45, 3], dtype), "roi": None, "scales": None}
    feeds["sizes"] = np.array([2, *sizes, 3])
    model = node_model("Resize", feeds, constants=["sizes"], **attributes)
    (wanted,) = run_sard(model, feeds, "none")
    for isa in ISAS:
        with mock.patch.dict(os.environ, SARD_ISA=isa):
            assert "resize_bytes" in kernels_run(model, feeds)
            (got,) = run_sard(model, feeds)
        distances = np.abs(got.astype(int) - wanted)
        assert distances.max() <= 1
        assert distances.mean() < 1e-3


@pytest.mark.parametrize(("depth", "block_size"), [(45, 16), (128, 64)])
def test_bitsandbytes_weights(depth, block_size):
    count = depth * 77
    feeds = {"x": random_array([2, 7, depth]), "codes": levels([(count + 1) // 2], np.uint8)}
    feeds["absmax"] = random_array([-(-count // block_size)], seed=1)
    settings = {"K": depth, "N": 77, "block_size": block_size, "quant_type": 1}
    model = node_model("MatMulBnb4", feeds, domain="com.microsoft", dynamic=True, **settings)
    check_fast(model, feeds, ["gemm_bnb4"], 1e-6, ["x"])


@pytest.mark.parametrize("sizes", [[74, 90], [20, 101], [50, 46]])
def test_nearest_resize_of_planes_takes_one_pass(sizes):
    feeds = {"x": random_array([2, *SHAPE]), "roi": None, "scales": None}
    feeds["sizes"] = np.array([2, 3, *sizes])
    check_fast(node_model("Resize", feeds, constants=["sizes"]), feeds, ["resize_nearest"], 0)
