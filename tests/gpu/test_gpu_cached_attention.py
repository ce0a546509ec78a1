"""Attention with a cache, RotaryEmbedding and TensorScatter on the GPU provider."""

import ml_dtypes
import numpy as np
import pytest

from cpu.test_cached_attention import (
    GROUPED,
    SCATTERED,
    SIZE,
    grouped,
    multi_head,
    scattered_inputs,
    step_inputs,
    vary_grouped,
)
from ops.peer import fed, floats, ints, model_for
from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import assert_same_bits, make_session, node_model, parse_model, random_array, run_sard
from support.decoder import Decoding, Sizes, make_decoder
from support.gpu import PROVIDER, assert_agrees, check_gpu, check_tactics

TYPES = [np.float32, np.float16, ml_dtypes.bfloat16]
TOKEN = ["token_table", "store_heads", "split_attention", "combine_attention"]


def converted(given, dtype):
    return given | {n: x.astype(dtype) for n, x in fed(given).items() if x.dtype == np.float32}


def check_attention(model, feeds, tokens):
    for tactic, kernels in check_tactics(model, feeds).items():
        is_flash = tactic == "mma" and feeds["q"].dtype != np.float32
        wanted = "split_attention" if tokens <= 8 else "flash" if is_flash else "attention"
        assert wanted in ["flash" if "flash" in name else name for name in kernels]


@pytest.mark.parametrize("seed", range(300, 312))
def test_grouped_in_seeded_variations(seed):
    given, attributes = vary_grouped(seed, any_size=seed % 2)
    if seed % 4 == 1:
        size = given["past_key"].shape[3]
        given |= {"query_norm": floats(size) / 2, "key_norm": floats(size, seed=1)}
        attributes |= {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.1}
    given = converted(given, TYPES[seed % 3])
    model = model_for("GroupQueryAttention", [given], **attributes)
    check_attention(model, fed(given), given["q"].shape[1])


@pytest.mark.parametrize(
    ("dtype", "size"), [(np.float32, 136), (np.float16, 128), (np.float16, 264)]
)
def test_a_token_with_large_heads_and_many_chunks(dtype, size):
    keys = 2200 if size == 128 else 130
    given = grouped(
        q=floats(1, 1, 5 * size),
        past_key=floats(1, 1, keys, size),
        past_value=floats(1, 1, keys, size, seed=1),
        last_keys=ints(keys - 2),
        total=np.array(keys, np.int32),
    )
    given = converted(given, dtype)
    model = model_for("GroupQueryAttention", [given], num_heads=3, kv_num_heads=1, outputs=3)
    check_gpu(model, fed(given), "split_attention")


@pytest.mark.parametrize("dtype", TYPES[:2])
@pytest.mark.parametrize(("tokens", "keys"), [(1, [290, 7]), (12, [140])])
def test_the_slots_past_the_keys_are_not_read(tokens, keys, dtype):
    given = converted(step_inputs(tokens, keys, 300), dtype)
    for sample, count in enumerate(keys):
        for name in ("past_key", "past_value"):
            given[name][sample, :, count - tokens :] = np.nan
    check_attention(model_for("GroupQueryAttention", [given], **GROUPED), fed(given), tokens)


@pytest.mark.parametrize(("tokens", "dtype"), [(1, np.float32), (3, np.float16), (70, np.float16)])
def test_tensor_scatter_is_part_of_the_step(tokens, dtype):
    """The last sample has fewer keys than queries, so its first queries see none."""
    text = SCATTERED.replace("T[", "float[" if dtype == np.float32 else "float16[")
    given = converted(scattered_inputs(tokens, [0, 200, 17]), dtype)
    given["counts"][2] = tokens - 1
    model = parse_model(text, opset=24)
    check_attention(model, given, tokens)
    if tokens == 1:
        check_gpu(model, given, ["copy", "copy", *TOKEN])


@pytest.mark.parametrize(("tokens", "past"), [(1, 0), (1, 130), (3, 4), (20, 60)])
def test_a_past_that_is_appended_to(tokens, past):
    given = multi_head(2, tokens, tokens, past)
    model = model_for("MultiHeadAttention", [given], num_heads=2, unidirectional=1, outputs=3)
    check_attention(model, fed(given), tokens)


def test_the_concat_pattern_with_repeated_heads():
    text = """g (float[2,6,1,8] q, float[2,2,1,8] k, float[2,2,1,8] v, float[2,2,140,8] past_key,
                 float[2,2,140,8] past_value, float[2,1,1,141] mask) => (y, keys, values) {
        keys = Concat<axis=2>(past_key, k) values = Concat<axis=2>(past_value, v)
        k5 = Unsqueeze(keys, two) ke = Expand(k5, repeated) k4 = Reshape(ke, heads)
        v5 = Unsqueeze(values, two) ve = Expand(v5, repeated) v4 = Reshape(ve, heads)
        kt = Transpose<perm=[0,1,3,2]>(k4) s = MatMul(q, kt) m = Add(s, mask) p = Softmax(m)
        y = MatMul(p, v4) }"""
    model = parse_model(text, {"two": [2], "repeated": [2, 2, 3, 141, 8], "heads": [2, 6, 141, 8]})
    feeds = {
        port.name: floats(*(size.dim_value for size in port.type.tensor_type.shape.dim), seed=i)
        for i, port in enumerate(model.graph.input)
    }
    check_gpu(model, feeds, ["copy"] * 4 + TOKEN[2:])


def refuse(model, good, change, message):
    session = make_session(model, provider=PROVIDER)
    before = session.run(None, good)
    with pytest.raises(InvalidArgument, match=message):
        session.run(None, good | change)
    assert_same_bits(session.run(None, good), before)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query_counts": ints(3)}, "query_seqlens is 3, .* from 0 to 2"),
        ({"query_counts": ints(-(2**31))}, "query_seqlens is -2147483648"),
        ({"positions": np.array([[0, 9]])}, "position is 9, .* from 0 to 8"),
        ({"positions": np.array([[-(2**40), 0]])}, "position is -1099511627776"),
        ({"last_keys": ints(2**31 - 1)}, "seqlens_k is 2147483647"),
        ({"last_keys": ints(-1)}, "seqlens_k is -1"),
        ({"total": np.array(5, np.int32)}, "seqlens_k is 5, .* from 0 to 4"),
        ({"total": np.array(12, np.int32), "last_keys": ints(11)}, "is 11, .* from 0 to 9"),
    ],
)
def test_grouped_refuses(change, message):
    given = step_inputs(2, [6], 8) | {"cos": floats(9, SIZE // 2), "sin": floats(9, SIZE // 2)}
    given |= {"positions": np.array([[4, 5]]), "query_counts": ints(2)}
    model = model_for("GroupQueryAttention", [given], do_rotary=1, **GROUPED)
    refuse(model, fed(given), change, message)


@pytest.mark.parametrize(
    ("name", "number"), [("starts", -1), ("starts", 299), ("counts", -1), ("counts", 2**32 + 1)]
)
def test_standard_attention_refuses(name, number):
    model = parse_model(SCATTERED.replace("T[", "float["), opset=24)
    subject = "write_indices" if name == "starts" else "nonpad_kv_seqlen"
    refuse(model, scattered_inputs(2, [5]), {name: np.int64([number])}, f"{subject} is {number},")


@pytest.mark.parametrize("seed", range(9))
def test_rotary_embedding(seed):
    random, dtype = np.random.default_rng(seed), TYPES[seed % 3]
    size, pairs = [(16, 8), (7, 3), (22, 4)][seed // 3]
    samples, is_listed, is_flat, is_interleaved = random.integers([1, 0, 0, 0], [3, 2, 2, 2])
    table = (9, pairs) if is_listed else (samples, 5, pairs)
    feeds = {"x": random_array((2, 5, 3 * size) if is_flat else (2, 3, 5, size), dtype)}
    feeds |= {"cos": random_array(table, dtype, 1), "sin": random_array(table, dtype, 2)}
    feeds |= {"positions": random.integers(0, 9, (samples, 5))} if is_listed else {}
    settings = {"num_heads": 3, "rotary_embedding_dim": 2 * pairs, "interleaved": is_interleaved}
    check_gpu(node_model("RotaryEmbedding", feeds, opset=23, **settings), feeds, TOKEN[:2])


def test_microsofts_rotary_embedding():
    feeds = {"x": floats(2, 3, 16), "first": np.int64([4]), "cos": floats(9, 4)}
    feeds["sin"] = floats(9, 4, seed=1)
    model = model_for("RotaryEmbedding", [feeds])
    check_gpu(model, feeds, "store_heads")
    refuse(model, feeds, {"first": np.int64([7])}, "position is 9")


@pytest.mark.parametrize(
    ("dtype", "update", "axis", "mode", "starts"),
    [
        (np.float32, (2, 3, 2, 5), -2, "linear", [5, 0]),
        (np.int8, (2, 1, 7, 5), 1, "linear", None),
        (np.int64, (2, 3, 7, 4), 3, "circular", [-1, 2**40 + 2]),
        (np.float16, (2, 3, 0, 5), 2, "linear", [7, 0]),
    ],
)
def test_tensor_scatter(dtype, update, axis, mode, starts):
    feeds = {"cache": random_array((2, 3, 7, 5), dtype), "update": random_array(update, dtype, 1)}
    feeds |= {"starts": np.int64(starts)} if starts else {}
    model = node_model("TensorScatter", feeds, opset=24, axis=axis, mode=mode)
    check_gpu(model, feeds, ["copy", "tensor_scatter"])
    if starts and mode == "linear":
        bad = np.int64(starts) + 1
        refuse(model, feeds, {"starts": bad}, f"write_indices is {bad[0]},")


@pytest.mark.parametrize(
    ("dtype", "is_int4", "place"),
    [(np.float32, True, PROVIDER), (np.float16, False, PROVIDER), (np.float32, False, "cpu")],
)
def test_a_decoder_writes_its_cache_in_place(dtype, is_int4, place):
    model = make_decoder(Sizes(), dtype, is_int4)
    ours = Decoding(make_session(model, provider=PROVIDER), place, 40, batch=2)
    plain = Decoding(make_session(model, "none"), "cpu", 40, batch=2)
    tolerance, random = 1e-2 if dtype == np.float16 else 2e-5, np.random.default_rng(0)
    for count, lengths in [(10, [10, 10]), *((1, [n, n - 4]) for n in range(11, 15))]:
        tokens = random.integers(0, 50, (2, count))
        assert_agrees([ours.step(tokens, lengths)], [plain.step(tokens, lengths)], tolerance)
    caches = [cache.numpy() for cache in ours.caches.values()]
    assert_agrees(caches, [cache.numpy() for cache in plain.caches.values()], tolerance)
    with pytest.raises(InvalidArgument, match="seqlens_k is -1"):
        ours.step([[1], [2]], [15, 0])
    assert_same_bits([cache.numpy() for cache in ours.caches.values()], caches)


def test_the_bits_of_a_token_do_not_depend_on_the_capacity():
    large = step_inputs(1, [290, 7], 3000)
    small = large | {name: large[name][:, :, :290] for name in ("past_key", "past_value")}
    model = model_for("GroupQueryAttention", [large, small], **GROUPED)
    outputs = [run_sard(model, fed(given), provider=PROVIDER)[:1] for given in (large, small)]
    assert_same_bits(*outputs)
