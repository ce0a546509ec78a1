"""One matmul for siblings, and Adds in the pass that normalises their sum."""

import numpy as np
import pytest
from ml_dtypes import bfloat16

from support.gpu import check_gpu
from support.models import parse_model, random_array

ELEMENTS = {np.float32: "float", np.float16: "float16", bfloat16: "bfloat16"}
floats = pytest.mark.parametrize("dtype", ELEMENTS)


def check(text, shapes, kernels, dtype=np.float32, outputs="y", **constants):
    """`x` and `r` are fed, with sizes that the model does not fix. Other shapes are constants."""
    values = {name: random_array(s, dtype, seed) for seed, (name, s) in enumerate(shapes.items())}
    feeds = {name: values.pop(name) for name in "xr" if name in values}
    inputs = ", ".join(
        f"{ELEMENTS[dtype]}[{', '.join('?' * array.ndim)}] {name}" for name, array in feeds.items()
    )
    model = parse_model(f"m ({inputs}) => ({outputs}) {{ {text} }}", values | constants, opset=23)
    check_gpu(model, feeds, kernels.split())


@floats
def test_sibling_matmuls_are_one_with_or_without_biases(dtype):
    text = """a = MatMul(x, w)  c = Add(a, b)  d = MatMul(x, v)  e = MatMul(x, u)  f = Add(g, e)
              y = Concat<axis = -1>(f, c, d)"""
    shapes = {"x": (2, 3, 20), "w": (20, 7), "v": (20, 1), "u": (20, 12), "b": (7,), "g": (12,)}
    check(text, shapes, "gemm copy copy copy", dtype)


@pytest.mark.parametrize(
    ("second", "kernels"),
    [
        ("d = Gemm<transB = 1>(x, v)", "gemm"),
        ("d = Gemm<transB = 1>(x, v, b)", "gemm"),
        ("d = Gemm(x, v, b)", "gemm gemm"),
        ("d = Gemm<transB = 1, alpha = 2.0>(x, v)", "gemm gemm"),
        ("d = Gemm<transB = 1, beta = 2.0>(x, v, b)", "gemm gemm"),
        ("d = Gemm<transB = 1>(x, v, rows)", "gemm gemm"),
        ("d = Gemm<transB = 1, transA = 1>(x, v)", "gemm gemm"),
        ("d = Gemm<transB = 1>(x, w)", "gemm gemm"),
        ("e = Gemm<transB = 1>(x, v)  d = Relu(e)", "gemm gemm"),
    ],
)
def test_which_gemms_are_siblings(second, kernels):
    shapes = dict.fromkeys(["x", "w", "v", "rows"], (9, 9)) | {"b": (9,)}
    text = f"a = Gemm<transB = 1>(x, w, b)  {second}  y = Concat<axis = 0>(a, d)"
    check(text, shapes, f"{kernels} copy copy")


@floats
@pytest.mark.parametrize("length", [1, 37, 768, 4099, 8192])
@pytest.mark.parametrize("norm", ["LayerNormalization(s, w, b)", "RMSNormalization(s, w)"])
def test_a_residual_is_added_in_the_normalisation(dtype, length, norm):
    shapes = {"x": (3, length), "r": (3, length), "w": (length,), "b": (length,)}
    check(f"s = Add(x, r)  y = {norm}", shapes, "layer_norm", dtype)


@pytest.mark.parametrize("other", [(5, 12), (2, 1, 12), (2, 5, 1), (1,), (3, 2, 5, 12)])
def test_terms_may_be_broadcast_and_the_sum_may_be_kept(other):
    text = "a = Add(b, x)  s = Add(r, a)  n = Neg(s)  y = LayerNormalization(s, w)"
    shapes = {"x": (2, 5, 12), "r": other, "w": (12,), "b": (12,)}
    check(text, shapes, "layer_norm elementwise", outputs="y, n, s")


def test_terms_may_be_strided():
    text = """t = Transpose(x)  u = Slice(r, start, end, last, back)  s = Add(u, t)
              y = LayerNormalization(s, w)"""
    lists = {"start": [-1], "end": [-99], "last": [1], "back": [-2]}
    constants = {name: np.int64(items) for name, items in lists.items()}
    check(text, {"x": (12, 5), "r": (5, 24), "w": (12,)}, "copy layer_norm", **constants)


@pytest.mark.parametrize(
    ("operator", "outputs"),
    [
        ("y, , , s = com.microsoft.SkipLayerNormalization(x, r, w, b, b)", "y, s"),
        ("y = com.microsoft.SkipSimplifiedLayerNormalization(x, r, w)", "y"),
    ],
)
def test_skip_normalisations_are_one_launch(operator, outputs):
    shapes = {"x": (2, 3, 40), "r": (2, 3, 40), "w": (40,), "b": (40,)}
    check(operator, shapes, "layer_norm", outputs=outputs)


@pytest.mark.parametrize(("shape", "axis"), [((2, 8193), -1), ((2, 3, 5), 1)])
def test_rows_that_no_registers_hold_take_two_launches(shape, axis):
    text = f"s = Add(x, r)  y = LayerNormalization<axis = {axis}>(s, w)"
    check(text, {"x": shape, "r": shape, "w": shape[1:]}, "elementwise normalize")
