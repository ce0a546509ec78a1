"""ONNX's attention operators beyond the official cases, and onnxruntime's own."""

import numpy as np
import pytest
from onnx import TensorProto

from ops.peer import compare, fed, floats, ints, levels, model_for, refuse, scales
from sard.capi.onnxruntime_pybind11_state import InvalidGraph
from sard.capi.onnxruntime_pybind11_state import NotImplemented as Unsupported
from support import check, make_session, node_model, run_onnxruntime

STANDARD = {"domain": "", "opset": 23}
HEADS, SIZE = 4, 16
WIDTH = HEADS * SIZE
TABLES = {"cos": np.cos(floats(12, SIZE // 2)), "sin": np.sin(floats(12, SIZE // 2))}


def standard_inputs():
    return {"q": floats(2, 4, 3, 8), "k": floats(2, 2, 5, 8), "v": floats(2, 2, 5, 6)}


def test_a_query_that_sees_nothing_gives_zeros():
    mask = floats(3, 5) > -0.5
    mask[1] = False
    compare("Attention", standard_inputs() | {"mask": mask}, **STANDARD)


def test_no_keys():
    given = standard_inputs() | {"k": floats(2, 2, 0, 8), "v": floats(2, 2, 0, 6)}
    check(node_model("Attention", given, opset=23), given, [np.zeros((2, 4, 3, 6), np.float32)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"q": floats(2, 3, 3, 8)}, "3 query heads"),
        ({"k": floats(2, 2, 4, 8)}, "do not match"),
        ({"mask": floats(3, 6)}, "broadcast"),
        ({"counts": np.array([6, 1])}, "nonpad_kv_seqlen holds 6"),
    ],
)
def test_standard_attention_refuses(change, message):
    given = standard_inputs() | {"mask": floats(3, 5), "past_key": None, "past_value": None}
    refuse("Attention", given | {"counts": np.array([5, 2])}, change, message, domain="", opset=24)


@pytest.mark.parametrize("position", [-1, 12])
def test_rotary_refuses_a_position_without_a_row(position):
    given = {"x": floats(1, 2, 1, SIZE)} | TABLES | {"positions": np.array([[11]])}
    change = {"positions": np.array([[position]])}
    refuse("RotaryEmbedding", given, change, f"position {position}", **STANDARD)


@pytest.mark.parametrize("interleaved", [0, 1])
@pytest.mark.parametrize("is_offset", [False, True])
@pytest.mark.parametrize("form", ["merged", "split", "partial", "any width"])
def test_microsoft_rotary(form, is_offset, interleaved):
    tables, attributes, cases = TABLES, {"interleaved": interleaved}, []
    if form == "partial":
        tables = {name: table[:, :3].copy() for name, table in TABLES.items()}
        attributes |= {"num_heads": HEADS, "rotary_embedding_dim": 6}
    for batch, tokens in [(2, 5), (3, 1)]:
        heads = batch if form == "any width" else HEADS
        shape = (heads, tokens, SIZE) if form == "split" else (tokens, heads * SIZE)
        positions = np.array([4]) if is_offset else levels(batch, tokens).astype(np.int64) % 12
        cases.append({"x": floats(batch, *shape), "positions": positions} | tables)
    compare("RotaryEmbedding", *cases, constants=tables, **attributes)


def test_microsoft_rotary_of_any_rank():
    cases = [
        {"x": floats(2, 3, WIDTH), "positions": np.array([4])} | TABLES,
        {"x": floats(1, 5, 3, SIZE), "positions": np.array([[7, 0, 2]])} | TABLES,
    ]
    compare("RotaryEmbedding", *cases)


def padding(form, batch, tokens, keys):
    """Every query keeps the key at 1."""
    ends = (keys - np.arange(batch)).astype(np.int32)
    kept = (floats(batch, tokens, keys) > 0) | (np.arange(keys) == 1)
    return {
        None: None,
        "ends": ends,
        "bounds": np.concatenate([ends, np.arange(batch, dtype=np.int32) % 2]),
        "keys": kept[:, 0].astype(np.int32),
        "pairs": kept.astype(np.int32),
    }[form]


PROJECTION = {"weights": floats(10, 3 * WIDTH) / 3, "bias": floats(3 * WIDTH)}


@pytest.mark.parametrize("form", [None, "ends", "bounds", "keys", "pairs"])
@pytest.mark.parametrize("past", [None, 3])
def test_microsoft_attention(form, past):
    cases = [
        {"x": floats(batch, tokens, 10)}
        | PROJECTION
        | {
            "mask": padding(form, batch, tokens, tokens + (past or 0)),
            "past": past and floats(2, batch, HEADS, past, SIZE),
        }
        for batch, tokens in [(2, 5), (1, 3)]
    ]
    settings = {"outputs": 2, "unidirectional": 1} if past else {"scale": 0.1}
    compare("Attention", *cases, constants=PROJECTION, num_heads=HEADS, **settings)


@pytest.mark.parametrize("unidirectional", [0, 1])
def test_microsoft_attention_with_narrow_values_and_a_bias(unidirectional):
    given = {"x": floats(2, 5, 10), "weights": floats(10, 40) / 3, "bias": floats(40)}
    given |= {"mask": ints(5, 3), "past": None, "scores": floats(1, HEADS, 5, 5)}
    settings = {"qkv_hidden_sizes": [16, 16, 8], "mask_filter_value": -2.0}
    compare("Attention", given, num_heads=HEADS, unidirectional=unidirectional, **settings)


def test_qattention():
    rest = {
        "weights": levels(10, 3 * WIDTH, dtype=np.int8) // 2,
        "bias": floats(3 * WIDTH),
        "x_scale": scales(),
        "weight_scale": scales(3 * WIDTH) / 4,
    }
    zeros = {"x_zero": np.uint8(130), "weight_zero": np.zeros(3 * WIDTH, np.int8)}
    cases = [
        {"x": levels(len(ends), 5, 10)} | rest | {"mask": ends} | zeros
        for ends in (ints(5, 2), ints(4))
    ]
    compare("QAttention", *cases, constants=rest | zeros, num_heads=HEADS)


def multi_head_inputs(batch, tokens, keys, form=None, past=None):
    total = keys + (past or 0)
    return {
        "q": floats(batch, tokens, WIDTH, seed=1),
        "k": floats(batch, keys, WIDTH, seed=2),
        "v": floats(batch, keys, WIDTH, seed=3),
        "bias": floats(3 * WIDTH),
        "mask": padding(form, batch, tokens, total),
        "scores": floats(batch, 1, tokens, total) if form == "keys" else None,
        "past_key": None if past is None else floats(batch, HEADS, past, SIZE, seed=4),
        "past_value": None if past is None else floats(batch, HEADS, past, SIZE, seed=5),
    }


@pytest.mark.parametrize("form", [None, "ends", "keys", "pairs"])
def test_multi_head_cross_attention(form):
    cases = [multi_head_inputs(2, 3, 5, form), multi_head_inputs(1, 6, 2, form)]
    compare("MultiHeadAttention", *cases, constants=["bias"], num_heads=HEADS)


@pytest.mark.parametrize("unidirectional", [0, 1])
@pytest.mark.parametrize("form", [None, "ends"])
def test_multi_head_attention_with_a_past(form, unidirectional):
    steps = [(4, 0), (1, 4), (3, 5)]
    cases = [multi_head_inputs(2, tokens, tokens, form, past) for tokens, past in steps]
    settings = {"num_heads": HEADS, "outputs": 3, "unidirectional": unidirectional}
    compare("MultiHeadAttention", *cases, constants=["bias"], **settings)


def test_multi_head_attention_on_split_keys():
    given = multi_head_inputs(2, 3, 5)
    given |= {"k": floats(2, HEADS, 5, SIZE), "v": floats(2, HEADS, 5, SIZE, seed=1)}
    compare("MultiHeadAttention", given, num_heads=HEADS)


def test_multi_head_scores():
    given = multi_head_inputs(2, 1, 1, "keys", past=4)
    model = model_for("MultiHeadAttention", [given], num_heads=HEADS, outputs=4)
    model.graph.output[3].type.tensor_type.elem_type = TensorProto.FLOAT
    check(model, given, run_onnxruntime(model, given))


@pytest.mark.parametrize("packed", ["qkv", "kv"])
def test_multi_head_packed_inputs(packed):
    """onnxruntime has these forms only on a GPU, so it is given the parts."""
    given = {name: floats(2, 5, WIDTH, seed=ord(name)) for name in "qkv"}
    expected = run_onnxruntime(model_for("MultiHeadAttention", [given], num_heads=HEADS), given)
    parts = [given.pop(name).reshape(2, 5, HEADS, SIZE) for name in packed]
    given["packed"] = np.stack(parts, axis=3)
    check(model_for("MultiHeadAttention", [given], num_heads=HEADS), given, expected)


@pytest.mark.parametrize(
    ("form", "change"),
    [
        ("pairs", {"mask": np.ones((2, 3, 4), np.int32)}),
        ("ends", {"mask": ints(1, 2, 3)}),
        (None, {"k": floats(2, 4, WIDTH)}),
    ],
)
def test_multi_head_attention_refuses(form, change):
    given = multi_head_inputs(2, 3, 5, form)
    refuse("MultiHeadAttention", given, change, "shape|match", num_heads=HEADS)


GROUPED = {"num_heads": HEADS, "kv_num_heads": 2, "outputs": 3}


def grouped_inputs(tokens, past, lengths, total=None, packed=False):
    batch = len(lengths)
    return {
        "q": floats(batch, tokens, 2 * WIDTH if packed else WIDTH),
        "k": None if packed else floats(batch, tokens, WIDTH // 2, seed=1),
        "v": None if packed else floats(batch, tokens, WIDTH // 2, seed=2),
        "past_key": None if past is None else floats(batch, 2, past, SIZE, seed=3),
        "past_value": None if past is None else floats(batch, 2, past, SIZE, seed=4),
        "last_keys": ints(*lengths) - 1,
        "total": np.array(total or max(lengths), np.int32),
    }


# The new tokens, the length of the past, and each sample's count of keys.
STEPS = [
    (5, 0, [5, 5]),
    (1, 5, [6]),
    (1, 5, [6, 3, 4]),
    (3, 4, [7]),
    (4, 10, [4]),
    (1, 10, [5, 8]),
]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"scale": 0.4, "softcap": 1.5},
        {"local_window_size": 2},
        {"smooth_softmax": 1},
        {"causal": 0},
        {"do_rotary": 1},
        {"do_rotary": 1, "rotary_interleaved": 1, "local_window_size": 3},
    ],
    ids=str,
)
def test_group_query_attention(attributes, packed):
    tables = TABLES if "do_rotary" in attributes else {}
    cases = [grouped_inputs(*step, packed=packed) | tables for step in STEPS]
    compare("GroupQueryAttention", *cases, constants=tables, **GROUPED, **attributes)


@pytest.mark.parametrize("past", [None, 0])
def test_group_query_attention_on_a_padded_prompt(past):
    given = grouped_inputs(5, past, [5, 3]) | TABLES
    compare("GroupQueryAttention", given, do_rotary=1, **GROUPED)


def test_group_query_attention_with_positions_a_bias_and_sinks():
    cases = [
        grouped_inputs(tokens, past, lengths)
        | TABLES
        | {
            "positions": levels(len(lengths), tokens).astype(np.int64) % 7,
            "bias": floats(1, HEADS, tokens, max(lengths)),
            "sinks": floats(HEADS),
        }
        for tokens, past, lengths in STEPS
    ]
    compare("GroupQueryAttention", *cases, do_rotary=1, **GROUPED)


@pytest.mark.parametrize("stage", [1, 2])
def test_group_query_scores(stage):
    settings = GROUPED | {"outputs": 4, "qk_output": stage}
    compare(
        "GroupQueryAttention", grouped_inputs(1, 5, [6, 6]), grouped_inputs(3, 0, [3]), **settings
    )


def test_group_query_attention_normalizes_heads():
    """onnxruntime does this only on a GPU, so it is given heads that are normalised already."""
    given, weights = grouped_inputs(3, 4, [7]), {"q": floats(SIZE), "k": floats(SIZE, seed=1)}
    normalized = dict(given)
    for name, weight in weights.items():
        heads = given[name].reshape(1, 3, -1, SIZE)
        heads = heads / np.sqrt(np.mean(heads**2, -1, keepdims=True) + 1e-6) * weight
        normalized[name] = heads.reshape(1, 3, -1)
    expected = run_onnxruntime(model_for("GroupQueryAttention", [given], **GROUPED), normalized)
    given |= dict.fromkeys("abcdefg") | {f"{name}_norm": w for name, w in weights.items()}
    check(model_for("GroupQueryAttention", [given], **GROUPED), fed(given), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"last_keys": ints(6, 2)}, "out of range"),
        ({"last_keys": ints(-1, 2)}, "out of range"),
        ({"last_keys": ints(5)}, "shape"),
        ({"past_value": floats(2, 3, 5, SIZE)}, "shape"),
        (grouped_inputs(1, 12, [13, 13]), "position 12"),
        (grouped_inputs(1, 5, [9, 9]), "needs 8 past keys, but the past has 5"),
        ({"total": np.array(-1, np.int32)}, "total_sequence_length is -1"),
        ({"total": np.array(5, np.int32)}, "seqlens_k holds 5"),
    ],
)
def test_group_query_attention_refuses(change, message):
    given = grouped_inputs(1, 5, [6, 3]) | TABLES
    refuse("GroupQueryAttention", given, change, message, TABLES, do_rotary=1, **GROUPED)


@pytest.mark.parametrize(
    ("attributes", "error", "message"),
    [
        ({"kv_num_heads": 0}, InvalidGraph, "kv_num_heads is 0"),
        ({"num_heads": 5}, InvalidGraph, "5 heads"),
        ({"do_rotary": 1}, InvalidGraph, "cos_cache"),
        ({"sliding_window_cache": 1}, InvalidGraph, "local_window_size above 0"),
    ],
)
def test_group_query_attention_refuses_attributes(attributes, error, message):
    model = model_for("GroupQueryAttention", [grouped_inputs(1, 5, [6])], **GROUPED | attributes)
    with pytest.raises(error, match=message):
        make_session(model)


def linear_inputs(batch, tokens):
    return {
        "q": floats(batch, tokens, WIDTH),
        "k": floats(batch, tokens, WIDTH // 2) / 4,
        "v": floats(batch, tokens, 6),
        "state": floats(batch, 2, SIZE, 3),
        "decay": -np.abs(floats(batch, tokens, WIDTH // 2, seed=1)),
        "beta": np.abs(floats(batch, tokens, 2)) / 2,
    }


def test_linear_attention():
    settings = {"q_num_heads": HEADS, "kv_num_heads": 2, "outputs": 2}
    compare("LinearAttention", linear_inputs(2, 5), linear_inputs(1, 1), **settings)
    for name in ("k", "v", "state", "decay", "beta"):
        change = {name: linear_inputs(3, 5)[name]}
        refuse("LinearAttention", linear_inputs(2, 5), change, "shape", **settings)


def test_causal_conv():
    rest = {"weights": floats(3, 1, 4), "bias": floats(3), "state": floats(2, 3, 3)}
    cases = [{"x": floats(2, 3, tokens)} | rest for tokens in (7, 1)]
    compare("CausalConvWithState", *cases, outputs=2, activation="silu")
    refuse("CausalConvWithState", cases[0], {"state": floats(2, 3, 2)}, "shape", outputs=2)
    with pytest.raises(Unsupported, match="dilation"):
        make_session(model_for("CausalConvWithState", cases, outputs=2, dilation=2))


def halved(inputs):
    return {
        name: x.astype(np.float16) if x is not None and x.dtype == np.float32 else x
        for name, x in inputs.items()
    }


@pytest.mark.parametrize(
    ("operator", "given", "attributes"),
    [
        ("GroupQueryAttention", grouped_inputs(1, 5, [6, 3]) | TABLES, GROUPED | {"do_rotary": 1}),
        ("MultiHeadAttention", multi_head_inputs(2, 3, 5, "keys"), {"num_heads": HEADS}),
    ],
)
def test_float16(operator, given, attributes):
    compare(operator, halved(given), atol=0.01, **attributes)


@pytest.mark.parametrize(("batch", "tokens"), [(0, 3), (2, 0)])
def test_empty_inputs(batch, tokens):
    given = {"x": floats(batch, tokens, 10)} | PROJECTION
    given["mask"] = np.ones((batch, tokens), np.int32)
    shapes = [(batch, tokens, WIDTH), (2, batch, HEADS, tokens, SIZE)]
    model = model_for("Attention", [given], PROJECTION, outputs=2, num_heads=HEADS)
    check(model, given, [np.zeros(shape, np.float32) for shape in shapes])
