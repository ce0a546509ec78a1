"""Elementwise work, rows and data movers on the GPU provider."""

import numpy as np
import pytest
from onnx.helper import np_dtype_to_tensor_dtype

from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support.compare import assert_same_bits
from support.fast import transposed_first
from support.gpu import PROVIDER, check_gpu
from support.models import node_model, parse_model, random_array
from support.nodes import ints
from support.runtimes import run_sard

floats = pytest.mark.parametrize("dtype", [np.float32, np.float16])
SPECIAL = [0, -0.0, 0.5, 1.5, -2.5, 30, -30, 100, -100, np.inf, -np.inf, np.nan]
CAST_TYPES = ["float32", "float16", "int64", "int32", "int16", "int8", "uint8", "uint32", "bool"]


def check_each_element(operator, feeds, kernel, **settings):
    model = node_model(operator, feeds, opset=24, dynamic=True, **settings)
    check_gpu(model, feeds, [kernel], allow_nan=True)
    (actual,), (expected,) = (
        run_sard(model, feeds, provider=PROVIDER),
        run_sard(model, feeds, "none"),
    )
    tolerance = 2e-3 if expected.dtype == np.float16 else 1e-5
    np.testing.assert_allclose(actual, expected, tolerance, 1e-6)


@floats
@pytest.mark.parametrize(
    ("kernel", "operators"),
    [
        ("elementwise", "Neg Relu LeakyRelu Sigmoid Tanh Gelu Swish HardSigmoid HardSwish"),
        ("elementwise", "Exp Erf Sqrt Reciprocal Abs Round"),
        ("elementwise", "Floor Ceil Sign Log Sin Cos Elu Selu Softplus Softsign Mish"),
        ("map", "IsNaN IsInf ThresholdedRelu Tan Asin Acos Atan Sinh Cosh"),
    ],
)
def test_functions(dtype, kernel, operators):
    x = np.concatenate([3 * random_array(1001), SPECIAL]).astype(dtype)
    for operator in operators.split():
        check_each_element(operator, {"x": x}, kernel)


@pytest.mark.parametrize(
    ("operator", "settings"), [("Gelu", {"approximate": "tanh"}), ("Celu", {"alpha": 0.7})]
)
def test_functions_with_settings(operator, settings):
    check_each_element(operator, {"x": 3 * random_array(1001)}, "elementwise", **settings)


@floats
@pytest.mark.parametrize(
    ("kernel", "operators"),
    [
        ("elementwise", "Add Sub Mul Div Max Min Pow"),
        ("map", "Equal Less LessOrEqual Greater GreaterOrEqual Mod"),
    ],
)
def test_pairs(dtype, kernel, operators):
    x = np.array(SPECIAL, dtype)
    for operator in operators.split():
        check_each_element(operator, {"a": x[:, None], "b": x}, kernel)


@floats
def test_clip_with_limits_that_are_fed(dtype):
    x = random_array((5, 7), dtype)
    check_each_element("Clip", {"x": x, "low": dtype(-0.5), "high": dtype(1)}, "map")
    check_each_element("Clip", {"x": x, "low": None, "high": dtype(1)}, "map")


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32, np.int64])
def test_integers(dtype):
    x = np.array([0, 1, 7, 100, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    feeds = {"a": x[:, None], "b": x}
    for operator in ["Add", "Sub", "Mul", "Max", "Min", "Equal", "Less", "GreaterOrEqual"]:
        check_gpu(node_model(operator, feeds), feeds, ["map"])


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int64])
def test_division_bits_and_signs_of_integers(dtype):
    limits = np.iinfo(dtype)
    x = np.array([1, -1, 7, -7, 100, limits.min or 3, limits.max, 0]).astype(dtype)
    pair, limited = {"a": x[:, None], "b": x[:-1]}, {"x": x, "low": dtype(2), "high": dtype(50)}
    for operator, feeds, settings in [
        *((name, pair, {}) for name in ("Div", "Mod", "BitwiseAnd", "BitwiseOr", "BitwiseXor")),
        *((name, {"x": x}, {}) for name in ("Abs", "Sign", "BitwiseNot")),
        ("Mod", pair, {"fmod": 1}),
        ("Clip", limited, {}),
        ("Clip", limited | {"low": None}, {}),
        ("Clip", {"x": x, "low": dtype(2)}, {}),
    ]:
        check_gpu(node_model(operator, feeds, **settings), feeds, ["map"], tolerance=1e-30)


@pytest.mark.parametrize("operator", ["Div", "Mod"])
def test_dividing_an_integer_by_zero_is_an_error(operator):
    feeds = {"a": np.int32([4, 5]), "b": np.int32([2, 0])}
    with pytest.raises(InvalidArgument, match=f"{operator}.*an integer is divided by zero"):
        run_sard(node_model(operator, feeds), feeds, provider=PROVIDER)


@floats
def test_maps_with_settings_or_mixed_types(dtype):
    x = np.array(SPECIAL, dtype)
    check_each_element("Mod", {"a": x[:, None], "b": x}, "map", fmod=1)
    check_each_element("Pow", {"a": x[:, None], "b": np.int64([-2, 0, 1, 3])}, "map")
    check_each_element("IsInf", {"x": x}, "map", detect_negative=0)
    check_each_element("ThresholdedRelu", {"x": x}, "map", alpha=-3.0)


def test_logic():
    feeds = {"a": random_array((9, 1), bool), "b": random_array((11,), bool, 1)}
    for operator in ["And", "Or", "Xor", "Equal"]:
        check_gpu(node_model(operator, feeds), feeds, ["map"])
    check_gpu(node_model("Not", {"a": feeds["a"]}), {"a": feeds["a"]}, ["map"])


@pytest.mark.parametrize("source", CAST_TYPES)
def test_cast(source):
    numbers = [*SPECIAL, 65504, 70000, 1e20] if "float" in source else [0, 1, -1, 300, 2**40 + 5]
    with np.errstate(over="ignore"):
        feeds = {"x": np.array(numbers).astype(source)}
    for target in set(CAST_TYPES) - {source}:
        model = node_model("Cast", feeds, to=np_dtype_to_tensor_dtype(np.dtype(target)))
        check_gpu(model, feeds, ["map"], tolerance=1e-30, allow_nan=True)


@floats
@pytest.mark.parametrize("other", [(), (5,), (3, 1, 1), (2, 1, 4, 5), (2, 3, 4, 5)])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
def test_a_chain_is_one_launch(dtype, other, order):
    name = "float16" if dtype == np.float16 else "float"
    shape = f"[{','.join('?' * len(other))}]" if other else ""
    text = f"""g ({name}[?,?,?,?] x, {name}{shape} k) => ({name}[?,?,?,?] y) {{
        a = Mul(x, k)
        b = Tanh(a)
        c = Sub(k, b)
        d = PRelu(c, k)
        y = Transpose<perm={list(order)}>(d) }}"""
    feeds = {"x": random_array((2, 3, 4, 5), dtype), "k": random_array(other, dtype, 1)}
    check_gpu(*transposed_first(parse_model(text), feeds, order), ["elementwise"])


@floats
@pytest.mark.parametrize("operator", ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare"])
def test_reduce(dtype, operator):
    for shape, axes in [
        ((3, 5001), [1]),
        ((2, 300, 40), [1]),
        ((3, 4, 5, 6), [0, 2]),
        ((600, 3), [1]),
        ((4, 7), []),
    ]:
        feeds = {"x": random_array(shape, dtype), "axes": ints(*axes)}
        model = node_model(f"Reduce{operator}", feeds, constants=["axes"], keepdims=len(shape) % 2)
        check_gpu(model, feeds, "reduce")


@floats
@pytest.mark.parametrize("operator", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(("shape", "axis"), [((3, 4999), 1), ((70, 5), -1), ((2, 21, 9, 4), 1)])
def test_softmax(dtype, operator, shape, axis):
    feeds = {"x": 5 * random_array(shape, dtype) + dtype(200)}
    check_gpu(node_model(operator, feeds, axis=axis), feeds, "softmax")


@floats
@pytest.mark.parametrize(
    ("operator", "shape", "scale", "settings"),
    [
        ("LayerNormalization", (2, 5, 768), (768,), {}),
        ("LayerNormalization", (9, 3, 7), (3, 7), {"axis": 1}),
        ("RMSNormalization", (33, 10), (10,), {}),
        ("InstanceNormalization", (2, 3, 5, 7), (3,), {}),
        ("GroupNormalization", (2, 6, 5, 3), (6,), {"num_groups": 2}),
    ],
)
def test_normalize(dtype, operator, shape, scale, settings):
    feeds = {"x": random_array(shape, dtype) + dtype(10), "scale": random_array(scale, dtype, 1)}
    if operator != "RMSNormalization":
        feeds["bias"] = random_array(scale, dtype, 2)
    kernel = "layer_norm" if scale == shape[-1:] else "normalize"
    check_gpu(node_model(operator, feeds, opset=23, **settings), feeds, [kernel])


@pytest.mark.parametrize("dtype", [bool, np.float16, np.float32, np.int64])
class TestMovers:
    @pytest.mark.parametrize(
        ("shape", "order", "kernel"),
        [
            ((2, 45, 70), (0, 2, 1), "transpose"),
            ((9, 3, 10), (2, 1, 0), "transpose"),
            ((3, 4, 8), (1, 0, 2), "copy"),
            ((5, 3, 7), (2, 0, 1), "copy"),
        ],
    )
    def test_transpose(self, dtype, shape, order, kernel):
        # The Concat brings the input to the device.
        name = {"float32": "float"}.get(np.dtype(dtype).name, np.dtype(dtype).name)
        text = f"""g ({name}[?,?,?] x) => ({name}[?,?,?] y) {{
            both = Concat<axis=0>(x, x)
            y = Transpose<perm={list(order)}>(both) }}"""
        check_gpu(parse_model(text), {"x": random_array(shape, dtype)}, ["copy", "copy", kernel])

    def test_concat(self, dtype):
        feeds = {f"x{i}": random_array((2, n, 3), dtype, i) for i, n in enumerate([5, 0, 1, 8])}
        check_gpu(node_model("Concat", feeds, axis=-2, dynamic=True), feeds, ["copy"] * 3)

    def test_where(self, dtype):
        feeds = {"c": random_array((4, 1, 5), bool), "x": random_array((3, 5), dtype, 1)}
        feeds["y"] = random_array((), dtype, 2)
        check_gpu(node_model("Where", feeds), feeds, ["map"])

    @pytest.mark.parametrize(
        ("operator", "indices", "settings"),
        [
            ("Gather", (2, 7), {"axis": 1}),
            ("Gather", (), {"axis": -1}),
            ("GatherElements", (3, 9, 4), {"axis": 1}),
            ("GatherND", (6, 2), {}),
            ("GatherND", (4, 3, 1), {"batch_dims": 1}),
        ],
    )
    @pytest.mark.parametrize("index_type", [np.int32, np.int64])
    def test_gather(self, dtype, operator, indices, settings, index_type):
        feeds = {"x": random_array((4, 5, 6), dtype)}
        feeds["indices"] = np.asarray(random_array(indices, index_type) // 2, index_type)
        check_gpu(node_model(operator, feeds, **settings), feeds, ["gather"])


def test_a_copy_of_more_axes_than_a_kernel_takes():
    text = """g (float[256] x) => (float[2,2,2,2,2,2,2,2] y) {
        a = Relu(x)
        b = Reshape(a, shape)
        y = Transpose(b) }"""
    model, feeds = parse_model(text, {"shape": [2] * 8}), {"x": random_array(256)}
    assert_same_bits(run_sard(model, feeds, provider=PROVIDER), run_sard(model, feeds, "none"))


@pytest.mark.parametrize("index", [1, -1])
def test_a_gather_of_one_known_position_launches_nothing(index):
    text = "g (float[?,3,?] x) => (float[?,?] y) { g = Gather<axis=1>(x, i) y = Neg(g) }"
    model = parse_model(text, {"i": np.int64(index)})
    check_gpu(model, {"x": random_array((4, 3, 5))}, ["elementwise"])


def test_every_byte_but_zero_is_true():
    flags = np.array([0, 1, 2, 255], np.uint8).view(bool)
    feeds = {"a": flags[:, None], "b": flags}
    check_gpu(node_model("Equal", feeds), feeds, ["map"])
