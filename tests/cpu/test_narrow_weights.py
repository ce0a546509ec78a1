"""Weights of 16 bits and fewer, which stay narrow in memory, and models that are all float16."""

import os
from unittest import mock

import ml_dtypes
import numpy as np
import pytest
from onnx import helper

from support import (
    assert_same_bits,
    kernels_run,
    node_model,
    parse_model,
    random_array,
    run_onnxruntime,
    run_sard,
)
from support.fast import ISAS, check_fast

HALVES = [np.float16, ml_dtypes.bfloat16]
FLOAT8 = [ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]
CODES = [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4, *FLOAT8]
# The first widens in registers. The second does so into scratch, and its last row alone does not.
ROWS = [(2, "gemm_weight_only"), (23, "gemm_widened")]


def codes(shape, dtype, seed=0):
    """Spread over the whole range of an integer type."""
    if "int" not in np.dtype(dtype).name:
        return (random_array(shape, seed=seed) ** 3).astype(dtype)
    limits = ml_dtypes.iinfo(dtype)
    drawn = np.random.default_rng(seed).integers(int(limits.min), int(limits.max) + 1, shape)
    return np.asarray(drawn).astype(dtype)


def product_model(body, constants):
    return parse_model(f"g (float[M,K] x) => (float[M,N] y) {{ {body} }}", constants)


@pytest.mark.parametrize(("rows", "kernel"), ROWS)
@pytest.mark.parametrize("dtype", HALVES + FLOAT8)
def test_cast_weights_give_the_bits_of_float32_weights(dtype, rows, kernel):
    w, feeds = codes([131, 149], dtype), {"x": random_array([rows, 131])}
    body = "wide = Cast<to=1>(w) p = MatMul(x, wide) s = Add(p, bias) y = Gelu(s)"
    model = product_model(body, {"w": w, "bias": random_array([149])})
    check_fast(model, feeds, [kernel], batched=["x"])
    wide = product_model(body, {"w": w.astype(np.float32), "bias": random_array([149])})
    assert_same_bits(run_sard(model, feeds), run_sard(wide, feeds))


@pytest.mark.parametrize(("rows", "kernel"), ROWS)
@pytest.mark.parametrize("dtype", CODES)
@pytest.mark.parametrize(
    ("depth", "flips", "scale_shape", "settings"),
    [
        (136, 0, (), ""),
        (133, 0, (141,), "<axis=-1>"),
        (136, 0, (5, 141), "<axis=0, block_size=32>"),
        (136, 1, (141, 9), "<axis=1, block_size=16>"),
    ],
)
def test_dequantized_weights(dtype, depth, flips, scale_shape, settings, rows, kernel):
    constants = {
        "w": codes((depth, 141)[:: 1 - 2 * flips], dtype),
        "scale": random_array(scale_shape, seed=1),
        "zero": codes(scale_shape, dtype, seed=2),
        "c": random_array([141]),
    }
    body = f"""wide = DequantizeLinear{settings}(w, scale, zero)
        y = Gemm<transB={flips}, alpha=0.5>(x, wide, c)"""
    feeds = {"x": random_array([rows, depth])}
    check_fast(product_model(body, constants), feeds, [kernel], batched=["x"])


@pytest.mark.parametrize("columns", [200, 300, 650])
def test_one_row_reads_several_panels_at_once(columns):
    w, feeds = codes([131, columns], np.float16), {"x": random_array([1, 131])}
    body = "wide = Cast<to=1>(w) p = MatMul(x, wide) s = Add(p, bias) y = Gelu(s)"
    check_fast(
        product_model(body, {"w": w, "bias": random_array([columns])}), feeds, ["gemm_weight_only"]
    )


def test_float8_nan_stays_nan():
    w = codes([128, 128], ml_dtypes.float8_e4m3fn)
    w[3, 5] = np.nan
    model = product_model("wide = Cast<to=1>(w) y = MatMul(x, wide)", {"w": w})
    (y,) = run_sard(model, {"x": random_array([1, 128])})
    assert np.flatnonzero(np.isnan(y)).tolist() == [5]


def test_no_rows():
    model = product_model(
        "wide = Cast<to=1>(w) p = MatMul(x, wide) y = Relu(p)", {"w": codes([128, 130], np.float16)}
    )
    assert run_sard(model, {"x": random_array([0, 128])})[0].shape == (0, 130)


@pytest.mark.parametrize(
    ("dtype", "widen", "scale_shape"),
    [
        (np.float16, "Cast<to=1>(w)", ()),
        (np.int8, "DequantizeLinear(w, scale, zero)", ()),
        (np.uint8, "DequantizeLinear<axis=0>(w, scale, zero)", (300,)),
        (ml_dtypes.int4, "DequantizeLinear<axis=1, block_size=32>(w, scale, zero)", (300, 2)),
    ],
)
def test_a_tied_table_stays_narrow_for_both_readers(dtype, widen, scale_shape):
    model = parse_model(
        f"""g (int64[B,T] ids) => (float[B,T,300] y) {{
            table = {widen} x = Gather(table, ids)
            back = Transpose(table) y = MatMul(x, back) }}""",
        {
            "w": codes([300, 64], dtype),
            "scale": random_array(scale_shape),
            "zero": codes(scale_shape, dtype, seed=1),
        },
    )
    check_fast(model, {"ids": np.array([[299, -7]])}, "gemm_weight_only")


def nbits_model(rows, depth, bits, block_size, zero_points):
    blocks, columns = -(-depth // block_size), 203
    inputs = {
        "x": random_array([rows, depth]),
        "w": codes([columns, blocks, block_size * bits // 8], np.uint8),
        "scales": random_array([columns * blocks], seed=1),
        "zeros": {
            "none": None,
            "packed": codes([columns * -(-blocks * bits // 8)], np.uint8, seed=2),
            "float": random_array([columns * blocks], seed=2) + 8,
        }[zero_points],
        "groups": None,
        "bias": random_array([columns], seed=3),
    }
    settings = {"K": depth, "N": columns, "bits": bits, "block_size": block_size}
    model = node_model(
        "MatMulNBits",
        inputs,
        constants=list(inputs)[1:],
        domain="com.microsoft",
        dynamic=True,
        **settings,
    )
    return model, {"x": inputs["x"]}


@pytest.mark.parametrize(("rows", "kernel"), ROWS)
@pytest.mark.parametrize("zero_points", ["none", "packed", "float"])
@pytest.mark.parametrize(
    ("depth", "bits", "block_size"),
    [(136, 4, 128), (72, 4, 16), (45, 4, 32), (80, 2, 16), (70, 8, 64)],
)
def test_mat_mul_nbits(depth, bits, block_size, zero_points, rows, kernel):
    model, feeds = nbits_model(rows, depth, bits, block_size, zero_points)
    check_fast(model, feeds, [kernel], batched=["x"])


@pytest.mark.parametrize("dtype", HALVES)
def test_casts_round_as_the_plain_kernel_does(dtype):
    every = np.arange(65535, dtype=np.uint16).view(dtype)
    wide = every.astype(np.float32)
    with np.errstate(all="ignore"):
        between = np.concatenate([wide, wide[1:] / 2 + wide[:-1] / 2, wide * np.float32(1.0003)])
    for x, to in ((every, np.float32), (between, dtype)):
        model = node_model("Cast", {"x": x}, to=helper.np_dtype_to_tensor_dtype(np.dtype(to)))
        (plain,) = run_sard(model, {"x": x}, "none")
        for isa in ISAS:
            with mock.patch.dict(os.environ, SARD_ISA=isa):
                assert kernels_run(model, {"x": x}) == ["cast"]
                (fast,) = run_sard(model, {"x": x})
            np.testing.assert_array_equal(fast.astype(np.float32), plain.astype(np.float32))


@pytest.mark.parametrize("dtype", HALVES)
def test_a_half_model_casts_only_at_its_ends(dtype):
    text = """g ({0}[1,8,6,6] x) => ({0}[1,40] y) {{
        c = Conv(x, w) r = Relu(c) f = Flatten(r) p = MatMul(f, m) y = Softmax(p) }}"""
    narrow = {
        "w": random_array([32, 8, 3, 3], dtype),
        "m": (random_array([512, 40]) / 99).astype(dtype),
    }
    x = random_array([1, 8, 6, 6], dtype)
    model = parse_model(text.format(np.dtype(dtype).name), narrow)
    ran = kernels_run(model, {"x": x})
    assert (ran.count("cast"), ran.count("plain"), ran.count("gemm_weight_only")) == (2, 0, 1)
    wide = parse_model(text.format("float"), {k: v.astype(np.float32) for k, v in narrow.items()})
    (expected,) = run_sard(wide, {"x": x.astype(np.float32)})
    assert_same_bits(run_sard(model, {"x": x}), [expected.astype(dtype)])


def test_a_half_model_rounds_only_at_its_own_casts():
    model = parse_model(
        """g (float[N] x) => (float[N] y, float16[N] square) {
            h = Cast<to=10>(x) square = Mul(h, h) back = Div(square, h) y = Cast<to=1>(back) }"""
    )
    y, square = run_sard(model, {"x": np.array([1.0001, 300], np.float32)})
    assert y.tolist() == [1, 300]
    assert square.tolist() == [1, np.inf]


def test_half_values_cross_into_subgraphs_and_sequences():
    model = parse_model(
        """g (float16[N] x, bool c) => (float16[N] y, float16[M] z) {
            a = Add(x, x)
            y = If(c) <then_branch = t () => (float16[N] u) { u = Mul(a, x) },
                       else_branch = e () => (float16[N] v) { v = Identity(a) }>
            s = SequenceConstruct(a, y)
            z = ConcatFromSequence<axis=0>(s) }"""
    )
    for choice in (True, False):
        feeds = {"x": np.arange(5, dtype=np.float16), "c": np.array(choice)}
        assert_same_bits(run_sard(model, feeds), run_onnxruntime(model, feeds))


def test_one_matrix_under_two_scales_is_packed_for_each():
    body = """a = DequantizeLinear(w, s) b = DequantizeLinear(w, t)
        p = MatMul(x, a) y = MatMul(p, b)"""
    constants = {"w": codes([128, 128], np.int8), "s": np.float32(0.5), "t": np.float32(3)}
    check_fast(
        product_model(body, constants), {"x": random_array([1, 128])}, ["gemm_weight_only"] * 2
    )


@pytest.mark.parametrize("shape", [["N", "S"], ["N", 2, 3]])
def test_a_cast_before_a_concat_rounds_unless_it_is_a_cache(shape):
    text = f"""g (float[{",".join(map(str, shape))}] x) => (y) {{
        h = Cast<to=10>(x)  c = Concat<axis=1>(h, h)  y = Cast<to=1>(c) }}"""
    x = random_array([2, 2, 3][: len(shape)])
    (y,) = run_sard(parse_model(text), {"x": x})
    np.testing.assert_array_equal(y, np.concatenate([x, x], 1).astype(np.float16))
