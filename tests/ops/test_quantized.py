import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from ops.peer import compare, fed, floats, ints, levels, model_for, refuse, scales
from support import check, node_model, run_onnxruntime, run_reference, run_sard

BYTES = [np.uint8, np.int8]
SIGNS = [(a, b) for a in BYTES for b in BYTES]


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, ml_dtypes.int4, ml_dtypes.uint2])
@pytest.mark.parametrize(
    ("axis", "block_size", "shape"),
    [
        (1, 0, ()),
        (0, 0, (7,)),
        (1, 0, (53,)),
        (-1, 0, (51,)),
        (1, 8, (7, 7, 51)),
        (2, 16, (7, 53, 4)),
    ],
)
def test_granularities(dtype, axis, block_size, shape):
    given = {"x": floats(7, 53, 51) / 8, "scale": scales(*shape)}
    given["zero"] = (levels(*shape) % 2).astype(dtype)
    settings = {"opset": 25, "axis": axis, "block_size": block_size}
    for operator in ("QuantizeLinear", "DequantizeLinear"):
        model = node_model(operator, given, **settings)
        expected = run_reference(model, given)
        check(model, given, expected, rtol=0, atol=0)
        given["x"] = expected[0]


def test_quantize_saturates_and_rounds_to_even():
    x = np.array([np.inf, -np.inf, 1e30, np.nan, 0.5, 1.5, -2.5], np.float32)
    given = {"x": x, "scale": np.float32(1), "zero": np.int8(1)}
    expected = np.array([127, -128, 127, -128, 1, 3, -1], np.int8)
    check(node_model("QuantizeLinear", given), fed(given), [expected])


@pytest.mark.parametrize("name", ["scale", "zero"])
def test_scales_of_the_wrong_length(name):
    given = {"x": floats(2, 3), "scale": scales(3), "zero": levels(3)}
    refuse("QuantizeLinear", given, {name: given[name][:2]}, r"shape \[2\]", domain="")


def test_dynamic_quantize():
    arrays = [floats(3, 40), np.abs(floats(1, 9)), -np.abs(floats(2, 9)), np.zeros((2, 2), "f")]
    cases = [{"x": x} for x in arrays]
    compare("DynamicQuantizeLinear", *cases, domain="", outputs=3, atol=0)


@pytest.mark.parametrize(("left", "right"), SIGNS)
@pytest.mark.parametrize(
    "shapes",
    [
        [(3, 700), (700, 300), (3,), (300,)],
        [(2, 71, 66), (2, 66, 67), (2, 71, 1), (2, 1, 67)],
        [(2, 1, 3, 5), (4, 5, 2), (2, 1, 3, 1), (4, 1, 2)],
        [(5,), (2, 5, 3), (), (3,)],
        [(2, 3, 5), (5,), (1,), ()],
        [(2, 0), (0, 3), (), ()],
    ],
)
def test_integer_products_are_exact(left, right, shapes):
    types = [left, right, left, right]
    a, b, a_zero, b_zero = (levels(*s, dtype=t) for s, t in zip(shapes, types, strict=True))
    rows = a_zero[:, None] if a_zero.ndim == 1 else a_zero
    expected = (a.astype(np.int32) - rows) @ (b.astype(np.int32) - b_zero)
    given = {"a": a, "b": b, "a_zero": a_zero, "b_zero": b_zero}
    check(node_model("MatMulInteger", given, constants=["b", "b_zero"]), given, [expected])


def test_integer_product_refuses_bad_shapes():
    given = {"a": levels(2, 3), "b": levels(3, 4), "a_zero": None, "b_zero": levels(4)}
    refuse("MatMulInteger", given, {"a": levels(2, 5)}, "multiplied", domain="")
    refuse("MatMulInteger", given, {"b_zero": levels(3)}, "each column", domain="")


def operand(name, *shape, dtype=np.uint8, channels=()):
    """Signed weights stay within 7 bits, where onnxruntime's kernels do not saturate."""
    data = levels(*shape, dtype=dtype, seed=len(name))
    is_signed = dtype == np.int8
    return {
        name: data // 2 if is_signed else data,
        f"{name}_scale": scales(*channels, seed=len(name)),
        f"{name}_zero": np.full(channels, 0 if is_signed else 120 + len(name), dtype),
    }


def result(scale, dtype=np.uint8):
    return {"y_scale": np.array(scale, np.float32), "y_zero": np.array(101, dtype)}


@pytest.mark.parametrize("weights", BYTES)
def test_qlinear_mat_mul(weights):
    rest = operand("right", 40, 7, dtype=weights, channels=[7]) | result(0.3)
    cases = [operand("a", *shape) | rest for shape in [(2, 3, 40), (1, 9, 40)]]
    compare("QLinearMatMul", *cases, domain="", constants=rest)


CONVOLUTIONS = [
    ((4, 9, 8), (6, 4, 3, 3), {"pads": [1, 0, 2, 1], "strides": [2, 1]}),
    ((4, 9, 8), (4, 1, 3, 3), {"group": 4, "auto_pad": "SAME_UPPER"}),
    ((4, 11), (6, 2, 3), {"group": 2, "dilations": [2], "pads": [3, 3]}),
    ((2, 4, 5, 3), (3, 2, 2, 2, 2), {}),
]


@pytest.mark.parametrize("weights", BYTES)
@pytest.mark.parametrize(("sample", "kernel", "attributes"), CONVOLUTIONS)
def test_qlinear_conv(weights, sample, kernel, attributes):
    rest = operand("weights", *kernel, dtype=weights, channels=kernel[:1]) | result(0.3)
    rest["bias"] = levels(kernel[0], dtype=np.int16).astype(np.int32)
    cases = [operand("x", batch, *sample) | rest for batch in (2, 1)]
    compare("QLinearConv", *cases, domain="", constants=rest, **attributes)


@pytest.mark.parametrize(("left", "right"), SIGNS)
@pytest.mark.parametrize(("sample", "kernel", "attributes"), CONVOLUTIONS)
def test_conv_integer_is_exact(left, right, sample, kernel, attributes):
    given = {"x": levels(2, *sample, dtype=left), "w": levels(*kernel, dtype=right)}
    given |= {"x_zero": levels(dtype=left), "w_zero": levels(kernel[0], dtype=right)}
    channels = given["w_zero"].reshape(-1, *[1] * (len(kernel) - 1))
    centred = {
        "x": given["x"].astype("d") - given["x_zero"],
        "w": given["w"].astype("d") - channels,
    }
    (expected,) = run_reference(node_model("Conv", centred, **attributes), centred)
    model = node_model("ConvInteger", given, constants=["w", "w_zero"], **attributes)
    check(model, given, [expected.astype(np.int32)])


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize("operator", ["QLinearAdd", "QLinearMul"])
def test_qlinear_arithmetic(operator, dtype):
    cases = [
        operand("a", *left, dtype=dtype)
        | operand("other", *right, dtype=dtype)
        | result(0.2, dtype)
        for left, right in [((3, 50), (3, 50)), ((9, 1), (1, 20))]
    ]
    compare(operator, *cases, steps=1)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("QLinearSigmoid", {}),
        ("QLinearLeakyRelu", {"alpha": 0.3}),
        ("QLinearGlobalAveragePool", {}),
        ("QLinearGlobalAveragePool", {"channels_last": 1}),
        ("QLinearAveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}),
        ("QLinearAveragePool", {"kernel_shape": [3, 3], "channels_last": 1}),
    ],
)
def test_qlinear_of_one_input(operator, attributes, dtype):
    shapes = [(2, 3, 7, 6), (1, 5, 4, 9)]
    cases = [operand("x", *shape, dtype=dtype) | result(0.037, dtype) for shape in shapes]
    compare(operator, *cases, steps=1, **attributes)


@pytest.mark.parametrize(("version", "axis"), [(13, 1), (13, -1), (11, 1)])
def test_qlinear_softmax(version, axis):
    given = operand("x", 20, 3, 4) | {"y_scale": np.float32(1 / 256), "y_zero": np.uint8(0)}
    model = model_for("QLinearSoftmax", [given], axis=axis)
    model.graph.node[0].attribute.append(helper.make_attribute("opset", version))
    (actual,), (expected,) = (run(model, fed(given)) for run in (run_sard, run_onnxruntime))
    assert actual.shape == expected.shape
    assert np.abs(actual.astype(int) - expected).max() <= 1


def test_qlinear_concat_and_where():
    first, second = operand("a", 3, 40), operand("other", 3, 40)
    compare("QLinearConcat", result(0.03) | first | second, axis=-1, steps=1)
    condition = {"condition": floats(40) > 0}
    compare("QLinearWhere", condition | first | second | result(0.03), steps=1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_microsoft_quantize_and_dequantize(dtype):
    rest = {"scale": scales(4), "zero": levels(4, dtype=dtype) // 2}
    compare("QuantizeLinear", {"x": floats(4, 3)} | rest, axis=0)
    compare("DequantizeLinear", {"x": levels(4, 3, dtype=dtype)} | rest, axis=0)


@pytest.mark.parametrize("is_quantized", [False, True])
@pytest.mark.parametrize("transposes", [0, 1])
def test_qgemm(is_quantized, transposes):
    order = -1 if transposes else 1
    rest = operand("right", *(20, 6)[::order], dtype=np.int8, channels=[6])
    rest |= {"c": ints(-900, 5, 0, 70, 3000, 1)} | (result(0.1) if is_quantized else {})
    cases = [operand("a", *(rows, 20)[::order]) | rest for rows in (5, 1)]
    compare("QGemm", *cases, constants=rest, transA=transposes, transB=transposes, alpha=0.75)


@pytest.mark.parametrize("weights", BYTES)
@pytest.mark.parametrize("channels", [(), (6,)])
def test_products_to_float(weights, channels):
    rest = operand("b", 20, 6, dtype=weights, channels=channels) | {"bias": floats(6)}
    shapes = [(2, 3, 20), (1, 7, 20)]
    compare("DynamicQuantizeMatMul", *({"a": floats(*s)} | rest for s in shapes), constants=rest)
    order = ["a", "b", "a_scale", "b_scale", "a_zero", "b_zero", "bias"]
    cases = [{name: (operand("a", *s) | rest)[name] for name in order} for s in shapes]
    compare("MatMulIntegerToFloat", *cases, constants=rest)


def packed_weights(bits, zero_points, depth=80, columns=5, block_size=32):
    blocks = -(-depth // block_size)
    zero = {
        None: None,
        "packed": levels(columns, -(-blocks * bits // 8)),
        "float": 3 + floats(columns, blocks),
    }
    weights = {
        "b": levels(columns, blocks, block_size * bits // 8),
        "scales": scales(columns, blocks),
        "zero": zero[zero_points],
        "groups": None,
        "bias": floats(columns),
    }
    return weights, {"K": depth, "N": columns, "bits": bits, "block_size": block_size}


@pytest.mark.parametrize(
    ("bits", "zero_points"), [(4, "float"), *((b, z) for b in (2, 4, 8) for z in (None, "packed"))]
)
def test_mat_mul_nbits(bits, zero_points):
    weights, attributes = packed_weights(bits, zero_points)
    cases = [{"a": floats(*shape, 80)} | weights for shape in [(1, 1), (2, 35), (0, 3)]]
    compare("MatMulNBits", *cases, constants=weights, atol=1e-4, **attributes)


@pytest.mark.parametrize(("block_size", "has_groups"), [(16, False), (128, False), (32, True)])
def test_mat_mul_nbits_of_several_tiles(block_size, has_groups):
    weights, attributes = packed_weights(4, "float", 256, 70, block_size)
    weights["groups"] = (levels(256) % 8).astype(np.int32) if has_groups else None
    compare("MatMulNBits", {"a": floats(67, 256)} | weights, atol=1e-4, **attributes)


def test_mat_mul_nbits_groups_and_bad_inputs():
    """With g_idx, onnxruntime ignores packed zero points, so these are floats."""
    weights, attributes = packed_weights(4, "float", depth=64)
    given = {"a": floats(3, 64)} | weights | {"groups": (levels(64) % 2).astype(np.int32)}
    compare("MatMulNBits", given, **attributes)
    refuse("MatMulNBits", given, {"groups": given["groups"] + 1}, "g_idx holds 2", **attributes)
    refuse("MatMulNBits", given, {"a": floats(3, 63)}, "K is 64", **attributes)
    for name in ("b", "scales", "zero"):
        refuse("MatMulNBits", given, {name: given[name][:4]}, "elements", **attributes)


@pytest.mark.parametrize("has_zero_points", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gather_packed_bytes(bits, has_zero_points):
    table = {"table": levels(9, 48 * bits // 8), "indices": None, "scales": scales(9, 3)}
    table["zero"] = levels(9, -(-3 * bits // 8)) if has_zero_points else None
    cases = [table | {"indices": np.array(rows)} for rows in ([[0, 8], [-1, 3]], [[5]])]
    settings = {"constants": ["table", "scales", "zero"], "bits": bits, "block_size": 16}
    compare("GatherBlockQuantized", *cases, **settings)
    refuse("GatherBlockQuantized", cases[1], {"indices": np.array([[9]])}, "index 9", **settings)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 1), (2, 1)])
def test_gather_nibbles(dtype, gather_axis, quantize_axis):
    blocks = [3, 19, 35]
    blocks[quantize_axis] = -(-blocks[quantize_axis] // 16)
    given = {
        "table": levels(3, 19, 35).astype(dtype),
        "indices": ints(2, 0, -2),
        "scales": scales(*blocks),
        "zero": levels(*blocks).astype(dtype),
    }
    axes = {"gather_axis": gather_axis, "quantize_axis": quantize_axis}
    constants = ["table", "scales", "zero"]
    compare("GatherBlockQuantized", given, constants=constants, block_size=16, **axes)
