"""The layers around a language model's attention: MatMulNBits in integers, alone and in groups, a
normalisation with its residual, and rotary embedding."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import sard
from support import (
    assert_close,
    assert_same_bits,
    kernels_run,
    node_model,
    parse_model,
    random_array,
    run_onnxruntime,
    run_sard,
)
from support.fast import check_fast, transposed_first, transposed_last

# A few rows read the packed weights, by four, two and one. More unpack them, and are cut in pieces.
ROWS = [1, 7, 103]
HAS_AVX2 = " avx2 " in Path("/proc/cpuinfo").read_text()


def random_bytes(shape, seed):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def rounded(x, block_size=32):
    """An input that rounding each block to 8 bits does not change."""
    blocks = np.split(x.copy(), range(block_size, x.shape[-1], block_size), axis=-1)
    for block in blocks:
        step = np.abs(block).max(axis=-1, keepdims=True) / 127
        block[:] = np.rint(block / step) * step
    return np.concatenate(blocks, axis=-1)


class Layers:
    """Writes MatMulNBits nodes that read x, and keeps their constants."""

    def __init__(self, depth=96, bits=4, block_size=32):
        self.depth, self.bits, self.block_size = depth, bits, block_size
        self.constants = {}

    def matmul(self, name, columns, zero_points=None, scale_type=np.float32, bias=False, bits=None):
        bits, seed = bits or self.bits, len(self.constants)
        blocks = -(-self.depth // self.block_size)
        scales = (random_array([columns, blocks], seed=seed) ** 3 / 64).astype(scale_type)
        own = {
            "w": random_bytes([columns, blocks, self.block_size * bits // 8], seed),
            "scales": scales.astype(np.float32),
            "zeros": {
                None: None,
                "packed": random_bytes([columns, -(-blocks * bits // 8)], seed + 1),
                "float": random_array([columns, blocks], seed=seed + 1) + 2 ** (bits - 1),
            }[zero_points],
            "groups": None,
            "bias": random_array([columns], seed=seed + 2) if bias else None,
        }
        self.constants |= {f"{name}_{key}": x for key, x in own.items() if x is not None}
        inputs = ", ".join('""' if x is None else f"{name}_{key}" for key, x in own.items())
        sizes = f"K={self.depth}, N={columns}, bits={bits}, block_size={self.block_size}"
        return f"{name} = com.microsoft.MatMulNBits<{sizes}, accuracy_level=4>(x, {inputs})\n"

    def model(self, body, outputs="y", inputs="", **constants):
        text = f"g (float[M,{self.depth}] x{inputs}) => ({outputs}) {{ {body} }}"
        return parse_model(text, self.constants | constants)

    def feeds(self, rows):
        return {"x": rounded(random_array([rows, self.depth]), self.block_size)}


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize(
    ("depth", "bits", "block_size", "zero_points", "scale_type"),
    [
        (96, 4, 32, None, ml_dtypes.bfloat16),
        (45, 4, 32, "float", np.float16),
        (72, 4, 16, "packed", np.float32),
        (200, 4, 128, "packed", np.float16),
        (80, 2, 16, None, np.float32),
        (70, 2, 64, "packed", np.float32),
        (96, 8, 32, None, np.float32),
        (35, 8, 16, "float", ml_dtypes.bfloat16),
        (130, 8, 64, "packed", np.float16),
    ],
)
def test_mat_mul_nbits_in_integers(depth, bits, block_size, zero_points, scale_type, rows):
    layers = Layers(depth, bits, block_size)
    model = layers.model(layers.matmul("y", 203, zero_points, scale_type, bias=True))
    feeds = layers.feeds(rows)
    check_fast(model, feeds, ["gemm_bytes" if bits == 8 else "gemm_nibbles"], batched=["x"])
    (exact,) = run_sard(model, feeds, "none")
    (unrounded,) = run_sard(model, {"x": random_array([rows, depth])})
    assert_close(unrounded, exact, 0, 1e-4 * np.abs(exact).max())


@pytest.mark.parametrize("rows", [7, 28])
@pytest.mark.parametrize("bits", [4, 8])
def test_the_largest_codes_do_not_saturate(bits, rows):
    layers = Layers(64, bits)
    body = layers.matmul("y", 8)
    layers.constants["y_w"][:] = np.uint8([0, 255, 15, 240] * 2)[:, None, None]
    layers.constants["y_w"][4:, :, 1::2] ^= 255
    signs = [[1], [-1], [1, -1], [1, 1, -1, -1], [-1, -1, 1, 1], [1] * 4 + [-1] * 4, [-1, 1]]
    x = np.float32([np.resize(row, 64) for row in signs * (rows // 7)])
    check_fast(layers.model(body), {"x": x}, {"gemm_nibbles", "gemm_bytes"})


@pytest.mark.parametrize("rows", [8, 14, 47, 105])
@pytest.mark.parametrize(("depth", "block_size"), [(96, 32), (77, 64)])
@pytest.mark.parametrize("excess", [0, 1])
def test_small_pairs_are_exact_up_to_their_limit(depth, block_size, rows, excess, monkeypatch):
    layers = Layers(depth, 8, block_size)
    body = layers.matmul("y", 75, bias=True)
    codes = layers.constants["y_w"]
    codes[:] = codes // 2 + 64
    for column, pair in enumerate([(192, 192), (64, 64), (255, 129), (0, 128)]):
        codes[column] = np.resize(np.uint8(pair), block_size)
    codes[0, 0, 0] += excess
    model, feeds = layers.model(body), layers.feeds(rows)
    feeds["x"][:2] = [[1], [-1]]
    check_fast(model, feeds, {"gemm_small_pairs", "gemm_bytes"}, batched=["x"])
    monkeypatch.setenv("SARD_ISA", "avx2" if HAS_AVX2 else "portable")
    is_taken = HAS_AVX2 and not excess
    assert kernels_run(model, feeds) == ["gemm_small_pairs" if is_taken else "gemm_bytes"]


@pytest.mark.parametrize("rows", [3, 26])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_nan_and_infinity_spoil_only_their_row(value, rows):
    layers = Layers()
    feeds = layers.feeds(rows)
    feeds["x"][1, 40], feeds["x"][2] = value, 0
    (y,) = run_sard(layers.model(layers.matmul("y", 40)), feeds)
    assert np.isnan(y).mean(axis=1).tolist() == [0, 1] + [0] * (rows - 2)
    assert not y[2].any()


def test_one_row_by_many_columns():
    layers = Layers(32)
    check_fast(layers.model(layers.matmul("y", 7001)), layers.feeds(1), ["gemm_nibbles"])


@pytest.mark.parametrize("rows", [0, *ROWS])
def test_q_k_and_v_are_one_step(rows):
    layers = Layers(800)
    body = (
        layers.matmul("p", 130)
        + "q = Add(p, c) early = Softmax(q)"
        + layers.matmul("k", 45, "packed", bias=True)
        + layers.matmul("u", 70, scale_type=np.float16)
        + "v = Tanh(u)"
    )
    model = layers.model(body, "q, k, v, early", c=random_array([130]))
    if rows:
        check_fast(model, layers.feeds(rows), ["gemm_nibbles", "softmax"], batched=["x"])
    else:
        shapes = [y.shape for y in run_sard(model, {"x": random_array([0, 800])})]
        assert shapes == [(0, 130), (0, 45), (0, 70), (0, 130)]


def test_a_group_takes_four_matmuls_of_one_kind_and_opens_from_an_engine(tmp_path):
    layers = Layers()
    body = "".join(layers.matmul(f"y{i}", 20 + i, bits=8 if i == 1 else 4) for i in range(6))
    model, feeds = layers.model(body, ", ".join(f"y{i}" for i in range(6))), layers.feeds(2)
    check_fast(model, feeds, ["gemm_nibbles", "gemm_bytes", "gemm_nibbles"])
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    sard.build(tmp_path / "m.onnx", tmp_path / "m.sard")
    from_engine = sard.InferenceSession(tmp_path / "m.sard").run(None, feeds)
    assert_same_bits(from_engine, run_sard(model, feeds))


SILU = "s = Sigmoid(gate) a = Mul(gate, s)"


@pytest.mark.parametrize("rows", ROWS)
@pytest.mark.parametrize(("activation", "gate_first"), [(SILU, True), ("a = Gelu(gate)", False)])
def test_a_gated_feed_forward_layer_is_one_step(activation, gate_first, rows):
    layers = Layers()
    parts = [
        layers.matmul("gate", 203, bias=True) + activation,
        layers.matmul("up", 203, bias=True),
    ]
    body = "\n".join(parts[:: 1 if gate_first else -1]) + " y = Mul(a, up)"
    fused, feeds = layers.model(body), layers.feeds(rows)
    check_fast(fused, feeds, ["gemm_nibbles"], batched=["x"])
    apart = layers.model(body, "y, up")
    assert len(kernels_run(apart, feeds)) == 2
    assert_same_bits(run_sard(fused, feeds), run_sard(apart, feeds)[:1])


@pytest.mark.parametrize(
    ("up_columns", "rest"),
    [
        (1, "a = Relu(gate) y = Mul(a, up)"),
        (40, "a = Relu(gate) b = Tanh(up) y = Mul(a, b)"),
        (40, "a = Add(gate, wide) y = Mul(a, up)"),
        (40, "late = Softmax(r) a = Add(gate, late) y = Mul(a, up)"),
    ],
)
def test_near_misses_of_a_gated_layer(up_columns, rest):
    layers = Layers()
    body = layers.matmul("gate", 40) + layers.matmul("up", up_columns) + rest
    model = layers.model(body, inputs=", float[M,40] r", wide=random_array([2, 1, 40]))
    check_fast(model, layers.feeds(5) | {"r": random_array([5, 40])}, "gemm_nibbles")


NORMS = {
    "y = RMSNormalization(sum, scale)": "rms_norm",
    "y = LayerNormalization(sum, scale, scale)": "layer_norm",
    """square = Mul(sum, sum) mean = ReduceMean(square, last) shifted = Add(mean, epsilon)
    root = Sqrt(shifted) unit = Div(sum, root) y = Mul(unit, scale)""": "rms_norm",
}


def norm_model(body, outputs):
    constants = {"scale": random_array([75]), "last": np.int64([-1]), "epsilon": np.float32(1e-5)}
    text = f"g (float[B,T,75] x, float[C,U,75] r) => ({outputs}) {{ {body} }}"
    return parse_model(text, constants)


@pytest.mark.parametrize("outputs", ["y", "y, sum"])
@pytest.mark.parametrize("norm", NORMS)
def test_a_normalisation_adds_its_residual(norm, outputs):
    feeds = {"x": random_array([3, 101, 75]), "r": random_array([3, 101, 75], seed=1)}
    model = norm_model(f"sum = Add(x, r) {norm}", outputs)
    check_fast(model, feeds, [NORMS[norm]], batched=["x", "r"])


def test_skip_simplified_layer_normalization_is_one_pass():
    body = 'y, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization(x, r, scale)'
    feeds = {"x": random_array([2, 5, 75]), "r": random_array([2, 5, 75], seed=1)}
    check_fast(norm_model(body, "y, sum"), feeds, ["rms_norm"])


@pytest.mark.parametrize("shape", [[2, 5, 75], [1, 5, 75]])
def test_the_sum_may_broadcast_and_be_read_before_the_normalisation(shape):
    model = norm_model("sum = Add(r, x) z = Softmax(sum) y = RMSNormalization(sum, scale)", "y, z")
    check_fast(model, {"x": random_array([2, 5, 75]), "r": random_array(shape, seed=1)}, "rms_norm")


def test_a_normalisation_over_two_axes_of_an_unknown_rank():
    text = """g (float[] x, float[] r) => (y) {
        sum = Add(x, r) y = RMSNormalization<axis=-2>(sum, scale) }"""
    model = parse_model(text, {"scale": random_array([5, 75])})
    feeds = {"x": random_array([2, 5, 75]), "r": random_array([2, 5, 75], seed=1)}
    check_fast(model, feeds, ["elementwise", "rms_norm"])


def rotary_model(shape, pairs, positions, **settings):
    table = [9, pairs] if positions is not None else [shape[0], shape[-2], pairs]
    inputs = {
        "x": random_array(shape),
        "cosines": random_array(table, seed=1),
        "sines": random_array(table, seed=2),
    } | ({} if positions is None else {"positions": np.int64(positions)})
    return node_model("RotaryEmbedding", inputs, dynamic=True, **settings), inputs


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("positions", [None, [[8, 0, 3]], [[1, 2, 3], [6, 7, 8]]])
@pytest.mark.parametrize(
    ("shape", "pairs", "settings"),
    [([2, 4, 3, 64], 32, {}), ([2, 3, 100], 19, {"num_heads": 2, "rotary_embedding_dim": 38})],
)
def test_rotary_embedding(shape, pairs, settings, positions, interleaved):
    model, feeds = rotary_model(shape, pairs, positions, interleaved=interleaved, **settings)
    check_fast(model, feeds, ["rotary_embedding"])


def test_rotary_embedding_takes_transposed_heads():
    model, feeds = rotary_model([2, 4, 3, 6], 3, [[8, 0, 3]])
    order = [0, 2, 1, 3]
    check_fast(*transposed_first(transposed_last(model, order), feeds, order), ["rotary_embedding"])
    check_fast(*transposed_first(model, feeds, [0, 1, 3, 2]), "rotary_embedding")


@pytest.mark.parametrize("position", [9, -1])
def test_a_position_outside_the_table_is_refused(position):
    model, feeds = rotary_model([1, 4, 2, 16], 8, [[0, position]])
    with pytest.raises(Exception, match=f"position {position} is out of range for 9 positions"):
        run_sard(model, feeds)


def test_microsofts_rotary_embedding():
    inputs = {
        "x": random_array([2, 3, 128]),
        "positions": np.int64([[1, 2, 3], [6, 7, 8]]),
        "cosines": random_array([9, 16], seed=1),
        "sines": random_array([9, 16], seed=2),
    }
    model = node_model("RotaryEmbedding", inputs, domain="com.microsoft")
    check_fast(model, inputs, ["rotary_embedding"])
    assert_close(run_sard(model, inputs)[0], run_onnxruntime(model, inputs)[0], 0, 1e-5)


def rotate_half_model(table, cut=None, outputs="y", total="Add(straight, crossed)", size=38):
    """As Hugging Face spells it out. `table` is the shape of the cosines and the sines."""
    axes = ", ".join(f"axis{i}" for i in range(len(table)))
    text = f"""g (float[B, H, T, D] x, float[{axes}] cosines, float[{axes}] sines) => ({outputs}) {{
        straight = Mul(x, cosines)
        first = Slice(x, start, cut, last)
        second = Slice(x, cut, end, last)
        negated = Neg(second)
        rotated = Concat<axis = -1>(negated, first)
        crossed = Mul(rotated, sines)
        y = {total}
    }}"""
    bounds = {"start": 0, "cut": cut or size // 2, "end": size, "last": -1}
    feeds = {
        "x": random_array([2, 3, 5, size]),
        "cosines": random_array(table, seed=1),
        "sines": random_array(table, seed=2),
    }
    return parse_model(text, {name: np.int64([at]) for name, at in bounds.items()}), feeds


@pytest.mark.parametrize("table", [[2, 1, 5, 38], [1, 3, 1, 38], [5, 38], [38]])
def test_spelled_out_rotary_embedding(table):
    check_fast(*rotate_half_model(table), ["rotate_half"], tolerance=0)


def test_spelled_out_rotary_embedding_takes_transposed_heads():
    model, feeds = rotate_half_model([2, 1, 5, 38], total="Add(crossed, straight)")
    order = [0, 2, 1, 3]
    check_fast(*transposed_first(transposed_last(model, order), feeds, order), ["rotate_half"], 0)
    check_fast(*transposed_first(model, feeds, [0, 1, 3, 2]), "rotate_half", 0)


@pytest.mark.parametrize(
    "change",
    [{"cut": 18}, {"table": [5, 1]}, {"outputs": "y, rotated"}, {"table": [2, 1, 1, 1, 38]}],
    ids=["unequal halves", "broadcast along a head", "another reader", "five axes"],
)
def test_near_misses_of_spelled_out_rotary_embedding(change):
    model, feeds = rotate_half_model(**{"table": [38]} | change)
    assert "rotate_half" not in kernels_run(model, feeds)
    assert_same_bits(run_sard(model, feeds), run_sard(model, feeds, "none"))
