"""Products with few rows or narrow weights, and quantised embeddings."""

import ml_dtypes
import numpy as np
import pytest

from cpu.test_narrow_weights import CODES, codes
from sard._errors import InvalidArgument
from support import node_model, parse_model, random_array, run_sard
from support.gpu import PROVIDER, check_gpu, check_tactics
from support.quantized import MICROSOFT, nbits_weights

KERNELS = {1: "weight_only_gemv_1", 6: "weight_only_gemv_4", 70: "weight_only_gemm"}


@pytest.mark.parametrize("seed", range(12))
def test_few_rows_of_floats(seed):
    draw = np.random.default_rng(seed).integers
    dtype, flips = [np.float32, np.float16][seed % 2], seed // 2 % 2
    depth, columns = [(8 * draw(30, 40), 72), (draw(250, 300), draw(70, 99)), (2100, 9)][seed // 4]
    feeds = {"x": random_array([draw(1, 5), depth], dtype), "c": random_array([columns], dtype)}
    w = random_array((depth, columns)[:: 1 - 2 * flips], dtype, 1)
    inputs = {"x": feeds["x"], "w": w, "c": feeds["c"]}
    check_gpu(node_model("Gemm", inputs, constants=["w"], transB=flips), feeds, ["gemv"])


def test_few_rows_of_batches_with_strided_rows():
    model = parse_model(
        """g (float[2,130,3] x, float[2,130,131] w) => (float[2,3,131] y) {
            t = Transpose<perm=[0,2,1]>(x) y = MatMul(t, w) }"""
    )
    check_gpu(model, {"x": random_array([2, 130, 3]), "w": random_array([2, 130, 131])}, ["gemv"])


def check_product(model, feeds, rows, on_tensor_cores, tolerance=None):
    for tactic, launched in check_tactics(model, feeds, tolerance).items():
        is_mma = tactic == "mma" and on_tensor_cores and rows > 8
        (name,) = [name for name in launched if name != "add_parts"]
        assert name.startswith("weight_only_mma") if is_mma else name == KERNELS[rows]


@pytest.mark.parametrize("rows", KERNELS)
@pytest.mark.parametrize(
    ("depth", "columns", "bits", "block_size", "zeros", "dtype"),
    [
        (1100, 19, 4, 32, "none", np.float32),
        (136, 72, 4, 128, "packed", np.float16),
        (72, 33, 4, 16, "float", np.float32),
        (45, 7, 4, 16, "packed", np.float16),
        (80, 16, 2, 16, "packed", np.float32),
        (530, 24, 8, 64, "none", np.float16),
        (70, 9, 8, 16, "float", np.float16),
    ],
)
def test_mat_mul_nbits(depth, columns, bits, block_size, zeros, dtype, rows):
    constants, settings = nbits_weights(depth, columns, bits, block_size, zeros, dtype)
    constants |= {"groups": None, "bias": random_array([columns], dtype)}
    feeds = {"x": random_array([rows, depth], dtype)}
    model = node_model(
        "MatMulNBits", feeds | constants, constants=constants, **MICROSOFT, **settings
    )
    check_product(model, feeds, rows, dtype == np.float16)


def test_accuracy_level_4_allows_tensor_cores_and_does_not_overflow():
    constants, settings = nbits_weights(96, 40)
    feeds = {"x": random_array([70, 96]) * 1e9}
    settings["accuracy_level"] = 4
    model = node_model(
        "MatMulNBits", feeds | constants, constants=constants, **MICROSOFT, **settings
    )
    check_product(model, feeds, 70, True, {"tiled": None, "mma": 4e-3})


FORMS = [
    (136, 0, (), ""),
    (133, 0, (125,), "<axis=-1>"),
    (136, 0, (6, 125), "<axis=0, block_size=24>"),
    (136, 1, (125, 5), "<axis=1, block_size=32>"),
]


@pytest.mark.parametrize("form", range(len(FORMS)))
@pytest.mark.parametrize("number", range(len(CODES)))
def test_dequantized_weights(number, form):
    (depth, flips, scale_shape, settings), dtype = FORMS[form], CODES[number]
    rows, real = list(KERNELS)[(number + form) % 3], [np.float32, np.float16][form % 2]
    constants = {
        "w": codes((depth, 125)[:: 1 - 2 * flips], dtype),
        "scale": (random_array(scale_shape, seed=1) / 64).astype(real),
        "zero": codes(scale_shape, dtype, seed=2),
        "c": random_array([125], real),
    }
    element = "float" if real == np.float32 else "float16"
    text = f"""g ({element}[M,K] x, {element}[M,N] r) => (y) {{
        wide = DequantizeLinear{settings}(w, scale, zero)
        p = Gemm<transB={flips}, alpha=0.5>(x, wide, c) y = Add(p, r) }}"""
    feeds = {"x": random_array([rows, depth], real), "r": random_array([rows, 125], real)}
    check_product(parse_model(text, constants), feeds, rows, real == np.float16)


def products_model(body, outputs, **matrices):
    """Each of `matrices` names a product of x, and gives its columns and its zero points."""
    constants, text = {}, ""
    for seed, (name, (columns, zeros)) in enumerate(matrices.items()):
        own, settings = nbits_weights(64, columns, zeros=zeros, seed=seed)
        own = {f"{name}_{key}": array for key, array in own.items() if array is not None}
        attributes = ", ".join(f"{key}={number}" for key, number in settings.items())
        text += f"{name} = com.microsoft.MatMulNBits<{attributes}>(x, {', '.join(own)})\n"
        constants |= own
    return parse_model(f"g (float[B,T,64] x) => ({outputs}) {{ {text} {body} }}", constants)


@pytest.mark.parametrize(("rows", "launches"), [(0, 0), (1, 1), (5, 1), (20, 3)])
def test_query_key_and_value_are_one_launch(rows, launches):
    model = products_model("", "q, k, v", q=(41, "none"), k=(8, "none"), v=(19, "none"))
    assert len(check_tactics(model, {"x": random_array([1, rows, 64])})["tiled"]) == launches


def test_products_in_different_forms_are_launched_apart():
    model = products_model("", "q, k", q=(41, "none"), k=(8, "packed"))
    assert len(check_tactics(model, {"x": random_array([1, 1, 64])})["tiled"]) == 2


@pytest.mark.parametrize("order", [("gate", "up"), ("up", "gate")])
@pytest.mark.parametrize(("rows", "launches"), [(0, 0), (1, 1), (5, 1), (20, 2)])
def test_a_gated_layer_is_one_launch(rows, launches, order):
    body = "s = Sigmoid(gate) a = Mul(gate, s) y = Mul(up, a)"
    model = products_model(body, "y", **dict.fromkeys(order, (43, "packed")))
    assert len(check_tactics(model, {"x": random_array([1, rows, 64])})["tiled"]) == launches


def table_model(dtype, bits, has_zeros, real=np.float32):
    per_byte = 8 // bits if dtype == np.uint8 else 1
    inputs = {
        "table": codes([37, 44 // per_byte], dtype),
        "ids": np.array([[36, -37, 9], [8, 0, -1]]),
        "scales": random_array([37, 3], real),
        "zeros": codes([37, -(-3 // per_byte)], dtype, seed=1) if has_zeros else None,
    }
    constants = ["table", "scales", "zeros"]
    model = node_model(
        "GatherBlockQuantized", inputs, constants=constants, bits=bits, block_size=16, **MICROSOFT
    )
    return model, {"ids": inputs["ids"]}


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize(
    ("dtype", "bits"),
    [(np.uint8, 2), (np.uint8, 4), (np.uint8, 8), (ml_dtypes.int4, 4), (ml_dtypes.uint4, 4)],
)
def test_gather_block_quantized(dtype, bits, has_zeros):
    real = np.float16 if bits == 8 else np.float32
    check_gpu(*table_model(dtype, bits, has_zeros, real), ["embedding"])


@pytest.mark.parametrize("index", [37, -38])
def test_a_row_outside_the_table_is_an_error(index):
    model, _ = table_model(np.uint8, 4, False)
    with pytest.raises(InvalidArgument, match=f"index {index} is out of range"):
        run_sard(model, {"ids": np.array([[0, index]])}, provider=PROVIDER)


@pytest.mark.parametrize(
    ("dtype", "widen", "scale_shape"),
    [
        (ml_dtypes.bfloat16, "Cast<to=1>(w)", ()),
        (ml_dtypes.float8_e4m3fn, "DequantizeLinear<axis=0>(w, scale)", (300,)),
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
    kernel = "gemv" if dtype == ml_dtypes.bfloat16 else "weight_only_gemv"
    check_gpu(model, {"ids": np.array([[299, -7]])}, kernel)
