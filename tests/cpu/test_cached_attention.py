"""The attention operators with a cache, in seeded variations of all that they take."""

import ml_dtypes
import numpy as np
import pytest

from ops.peer import compare, fed, floats, ints, model_for, refuse
from support import assert_close, check, parse_model, run_onnxruntime, run_sard
from support.fast import check_fast

GROUPED_INPUTS = [
    "q",
    "k",
    "v",
    "past_key",
    "past_value",
    "last_keys",
    "total",
    "cos",
    "sin",
    "positions",
    "bias",
    "sinks",
    "key_scale",
    "value_scale",
    "query_norm",
    "key_norm",
    "query_counts",
]
HEADS, SIZE = 2, 16
WIDTH = HEADS * SIZE


def grouped(**given):
    """The inputs in the operator's order."""
    return dict.fromkeys(GROUPED_INPUTS) | given


def vary_grouped(seed, any_size=False):
    """Gives the inputs and attributes of one step. Some have more keys than a chunk of 256."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    key_heads, group = pick(1, 2), pick(1, 3, 4, 5, 12)
    heads, size = key_heads * group, pick(6, 22, 70) if any_size else pick(16, 32, 48)
    kind = pick("token", "token", "prompt", "chunk", "padded chunk", "another's cache")
    batch = 1 if kind in ("chunk", "another's cache") else pick(1, 3)
    tokens = 1 if kind == "token" else pick(2, 7, 30, 290 if heads < 4 else 53)
    before = random.integers(1, pick(9, 300, 800), batch)
    counts = np.full(batch, tokens)
    if kind == "prompt":
        before[:] = 0
    if kind in ("prompt", "padded chunk"):
        counts[1:] = random.integers(1, tokens + 1, batch - 1)
    keys = before + counts
    total = int(before.max()) + tokens
    slots = pick(total + 5, total if kind == "another's cache" else total - tokens)
    new = 0 if kind == "another's cache" else tokens
    packs = new and pick(False, True)
    given = grouped(
        q=floats(batch, tokens, (heads + 2 * key_heads if packs else heads) * size),
        k=None if packs else floats(batch, new, key_heads * size, seed=1),
        v=None if packs else floats(batch, new, key_heads * size, seed=2),
        past_key=floats(batch, key_heads, slots, size, seed=3),
        past_value=floats(batch, key_heads, slots, size, seed=4),
        last_keys=np.int32(keys - 1),
        total=np.array(total, np.int32),
        bias=pick(None, None, floats(pick(1, batch), pick(1, heads), tokens, total)),
        sinks=pick(None, None, floats(heads)),
        query_counts=np.int32(counts) if kind == "padded chunk" else None,
    )
    attributes = {"num_heads": heads, "kv_num_heads": key_heads, "outputs": 3}
    attributes |= pick({}, {"scale": 0.3}) | pick({}, {}, {"softcap": 1.5})
    attributes |= pick({}, {}, {"smooth_softmax": 1})
    not_causal = {} if kind == "padded chunk" else {"causal": 0}
    attributes |= pick({}, {}, not_causal, *({"local_window_size": w} for w in (3, 40, 270)))
    if pick(False, True):
        angles = floats(total + 9, pick(size // 2, 2 if any_size else 8))
        given |= {"cos": np.cos(angles), "sin": np.sin(angles)}
        given["positions"] = pick(None, random.integers(0, 9, (batch, tokens)))
        attributes |= {"do_rotary": 1, "rotary_interleaved": pick(0, 1)}
    return given, attributes


def specified(outputs, given):
    """Clears the rows of padding, and with query counts the slots past each sample's keys."""
    y, *presents = (x.copy() for x in outputs)
    counts = given["query_counts"]
    for sample, last in enumerate(given["last_keys"]):
        y[sample, last + 1 if counts is None else counts[sample] :] = 0
        for present in [] if counts is None else presents:
            present[sample, :, last + 1 :] = 0
    return [y, *presents]


@pytest.mark.parametrize("seed", range(40))
def test_grouped_against_onnxruntime(seed):
    given, attributes = vary_grouped(seed)
    model = model_for("GroupQueryAttention", [given], **attributes)
    expected = specified(run_onnxruntime(model, fed(given)), given)
    for level in ("none", "all"):
        assert_close(specified(run_sard(model, fed(given), level), given), expected, atol=2e-5)


@pytest.mark.parametrize("seed", range(100, 120))
def test_grouped_against_the_plain_kernel(seed):
    given, attributes = vary_grouped(seed, any_size=True)
    if seed % 2:
        size = given["past_key"].shape[3]
        given |= {"query_norm": floats(size), "key_norm": floats(size, seed=1)}
        attributes |= {"qk_norm_epsilon": 0.5, "k_norm_epsilon": 0.1}
    check_fast(model_for("GroupQueryAttention", [given], **attributes), fed(given), "attention")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("seed", range(200, 204))
def test_grouped_in_half_precision(seed, dtype):
    given, attributes = vary_grouped(seed, any_size=True)
    halves = {n: x.astype(dtype) for n, x in fed(given).items() if x.dtype == np.float32}
    model = model_for("GroupQueryAttention", [given | halves], **attributes)
    check_fast(model, fed(given | halves), "attention", 2 * float(ml_dtypes.finfo(dtype).eps))


def step_inputs(tokens, keys, slots, seed=0):
    """For four heads that share two."""
    batch = len(keys)
    return grouped(
        q=floats(batch, tokens, 2 * WIDTH, seed=seed),
        k=floats(batch, tokens, WIDTH, seed=seed + 1),
        v=floats(batch, tokens, WIDTH, seed=seed + 2),
        past_key=floats(batch, HEADS, slots, SIZE, seed=3),
        past_value=floats(batch, HEADS, slots, SIZE, seed=4),
        last_keys=ints(*keys) - 1,
        total=np.array(max(keys), np.int32),
    )


GROUPED = {"num_heads": 2 * HEADS, "kv_num_heads": HEADS, "outputs": 3}


@pytest.mark.parametrize(("tokens", "keys"), [(1, [290, 7]), (12, [280])])
def test_the_slots_past_the_keys_are_not_read(tokens, keys):
    given = step_inputs(tokens, keys, 300)
    model = model_for("GroupQueryAttention", [given], **GROUPED)
    expected = run_sard(model, fed(given))
    for sample, count in enumerate(keys):
        for name in ("past_key", "past_value"):
            given[name][sample, :, count - tokens :] = np.nan
    check(model, fed(given), expected)


@pytest.mark.parametrize("slots", [5, 8])
@pytest.mark.parametrize(
    ("tokens", "keys"), [(1, [3, 9, 13]), (1, [6, 12, 40]), (4, [4]), (3, [10]), (20, [31])]
)
def test_a_cache_that_evicts(slots, tokens, keys):
    angles = floats(40, SIZE // 2)
    given = step_inputs(tokens, keys, slots) | {"cos": np.cos(angles), "sin": np.sin(angles)}
    given["bias"] = floats(1, 1, tokens, max(keys))
    settings = GROUPED | {"sliding_window_cache": 1, "local_window_size": 5, "do_rotary": 1}
    model = model_for("GroupQueryAttention", [given], **settings)
    expected = run_onnxruntime(model, fed(given))
    for sample, count in enumerate(keys):
        while count > slots:
            count -= slots - 4
        for present in expected[1:]:
            present[sample, :, count:] = 0
    check(model, fed(given), expected, atol=2e-5)
    check_fast(model, fed(given), "attention")


@pytest.mark.parametrize("form", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, ml_dtypes.float8_e4m3fn])
@pytest.mark.parametrize(("tokens", "keys"), [(1, [290, 7]), (12, [280])])
def test_a_quantised_cache(tokens, keys, dtype, form):
    given, bits = step_inputs(tokens, keys, 290), 4 if dtype == np.uint8 else 8
    for name in ("key", "value"):
        codes = given[f"past_{name}"][..., : SIZE * bits // 8] * 30
        given[f"past_{name}"] = codes.astype(np.int32).astype(dtype)
        shape = (1, HEADS, 1, SIZE) if form == "PER_CHANNEL" else (1,)
        given[f"{name}_scale"] = (1 + np.abs(floats(*shape, seed=len(name)))) * 2 / 2**bits
    settings = GROUPED | {"kv_cache_bit_width": bits, "k_quant_type": form, "v_quant_type": form}
    model = model_for("GroupQueryAttention", [given], **settings)
    check_fast(model, fed(given), "attention")
    if dtype != ml_dtypes.float8_e4m3fn:  # which onnxruntime has only on a GPU
        check(model, fed(given), run_onnxruntime(model, fed(given)), atol=2e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query_counts": ints(3)}, "query_seqlens holds 3"),
        ({"query_counts": ints(-1)}, "query_seqlens holds -1"),
        ({"positions": np.array([[0, 9]])}, "position 9"),
        ({"positions": np.array([[-1, 0]])}, "position -1"),
        ({"positions": np.array([[0]])}, "position_ids has shape"),
        ({"bias": floats(1, 1, 2, 5)}, "attention_bias has shape"),
        ({"total": np.array(1, np.int32)}, "total_sequence_length is 1"),
        ({"last_keys": ints(2**31 - 1)}, "seqlens_k holds 2147483647"),
        ({"k": floats(1, 1, WIDTH), "v": floats(1, 1, WIDTH)}, "shape"),
        ({"cos": floats(9, SIZE), "sin": floats(9, SIZE)}, "cos_cache has shape"),
    ],
)
def test_grouped_refuses(change, message):
    given = step_inputs(2, [6], 8) | {"cos": floats(9, SIZE // 2), "sin": floats(9, SIZE // 2)}
    given |= {"positions": np.array([[4, 5]]), "bias": floats(1, 1, 2, 6), "query_counts": ints(2)}
    refuse("GroupQueryAttention", given, change, message, do_rotary=1, **GROUPED)


SCATTERED = """g (T[B,4,S,8] q, T[B,2,S,8] k, T[B,2,S,8] v, T[B,2,C,8] past_key,
        T[B,2,C,8] past_value, int64[B] starts, int64[B] counts) => (y, keys, values) {
    keys = TensorScatter(past_key, k, starts) values = TensorScatter(past_value, v, starts)
    y = Attention<is_causal=1>(q, keys, values, , , , counts) }"""


def scattered_inputs(tokens, starts, slots=300):
    shapes = {"q": (4, tokens), "k": (2, tokens), "v": (2, tokens)}
    shapes |= {"past_key": (2, slots), "past_value": (2, slots)}
    given = {n: floats(len(starts), *s, 8, seed=i) for i, (n, s) in enumerate(shapes.items())}
    return given | {"starts": np.int64(starts), "counts": np.int64(starts) + tokens}


@pytest.mark.parametrize("tokens", [1, 3, 30])
def test_tensor_scatter_is_part_of_the_step(tokens):
    model = parse_model(SCATTERED.replace("T[", "float["), opset=24)
    given = scattered_inputs(tokens, [0, 270, 17])
    check(model, given, run_onnxruntime(model, given), atol=2e-5)
    check_fast(model, given, ["copy", "copy", "attention"], batched=list(given))
    halves = {n: x.astype(np.float16) for n, x in given.items() if x.dtype == np.float32}
    model = parse_model(SCATTERED.replace("T[", "float16["), opset=24)
    check_fast(model, given | halves, ["cast", "copy", "copy", "attention", "cast"], 2e-3)


@pytest.mark.parametrize("start", [-1, 299])
def test_tensor_scatter_in_the_step_refuses(start):
    model = parse_model(SCATTERED.replace("T[", "float["), opset=24)
    with pytest.raises(Exception, match=f"from index {start} do not fit in a cache of 300"):
        run_sard(model, scattered_inputs(2, [5]) | {"starts": np.int64([start])})


def multi_head(batch, tokens, keys, past=None):
    return {
        "q": floats(batch, tokens, WIDTH, seed=1),
        "k": floats(batch, keys, WIDTH, seed=2),
        "v": floats(batch, keys, WIDTH, seed=3),
        "bias": floats(3 * WIDTH),
        "mask": None,
        "scores": None,
        "past_key": None if past is None else floats(batch, HEADS, past, SIZE, seed=4),
        "past_value": None if past is None else floats(batch, HEADS, past, SIZE, seed=5),
    }


@pytest.mark.parametrize("past", [None, 4])
@pytest.mark.parametrize("is_padded", [False, True])
def test_unidirectional_with_other_counts_of_keys(is_padded, past):
    """The last query sees every key."""
    cases = [multi_head(2, *sizes, past) for sizes in [(1, 6), (3, 6), (5, 5), (6, 2)]]
    for case in cases:
        case["mask"] = ints(2, 5) if is_padded else None
    outputs = 1 if past is None else 3
    compare("MultiHeadAttention", *cases, num_heads=HEADS, unidirectional=1, outputs=outputs)


@pytest.mark.parametrize("has_beams", [False, True])
def test_multi_head_attention_in_a_buffer(has_beams):
    cases = []
    for length in (3, 6):
        case = multi_head(4, 1, 1, 7) | {"length": ints(length)}
        for name in ("past_key", "past_value"):
            case[name][:, :, length:] = 0
        cases.append(case | ({"beams": np.int32(floats(2, 2, 7) > 0)} if has_beams else {}))
    compare("MultiHeadAttention", *cases, num_heads=HEADS, outputs=3)
    change, message = {"length": ints(7)}, "out of range|do not fit"
    refuse("MultiHeadAttention", cases[0], change, message, num_heads=HEADS, outputs=3)


PROJECTED = {"x": floats(2, 3, 10), "weights": floats(10, 3 * WIDTH) / 3, "bias": floats(3 * WIDTH)}


def test_microsoft_attention_in_a_buffer():
    """onnxruntime has this only on a GPU, so it is given the part of the buffer that is filled."""
    settings = {"num_heads": HEADS, "unidirectional": 1, "outputs": 2}
    buffer = floats(2, 2, HEADS, 9, SIZE)
    given = PROJECTED | {"mask": np.int32(floats(2, 7) > -1), "past": buffer[:, :, :, :4]}
    y, present = run_onnxruntime(model_for("Attention", [given], **settings), given)
    given |= {"past": buffer, "scores": None, "length": ints(4)}
    model = model_for("Attention", [given], past_present_share_buffer=1, **settings)
    check(model, fed(given), [y, np.concatenate([present, buffer[:, :, :, 7:]], 3)], atol=2e-5)


def test_microsoft_attention_with_a_mask_for_all_positions():
    """onnxruntime has this only on a GPU, so it is given the part of the mask that counts."""
    mask = np.int32(floats(2, 1, 9, 9) > 0) | np.eye(9, dtype=np.int32)
    given = PROJECTED | {"mask": mask[:, 0, 4:7, :7], "past": floats(2, 2, HEADS, 4, SIZE)}
    expected = run_onnxruntime(model_for("Attention", [given], num_heads=HEADS, outputs=2), given)
    given["mask"] = mask
    check(model_for("Attention", [given], num_heads=HEADS, outputs=2), given, expected, atol=2e-5)


@pytest.mark.parametrize("turned", [0, 8])
def test_microsoft_attention_with_rotary_embedding(turned):
    """onnxruntime has this only on a GPU, so it runs GroupQueryAttention with the same tables."""
    past, pairs = floats(2, 1, HEADS, 4, SIZE), (turned or SIZE) // 2
    x = PROJECTED["x"][:1]
    angles = np.float32(np.arange(7)[:, None] / 10000 ** (np.arange(pairs) / pairs))
    tables = np.cos(angles), np.sin(angles)
    if turned:  # its tables must cover 16 elements, so the rest get angles of 0
        order = np.r_[0:4, 8:12, 4:8, 12:16]
        tables = (
            np.pad(tables[0], [(0, 0), (0, 4)], constant_values=1),
            np.pad(tables[1], [(0, 0), (0, 4)]),
        )
    else:
        order = np.arange(SIZE)
    projected = (x @ PROJECTED["weights"] + PROJECTED["bias"]).reshape(1, 3, -1, SIZE)
    peer = grouped(
        q=projected[..., order].reshape(1, 3, -1),
        past_key=past[0][..., order],
        past_value=past[1][..., order],
        last_keys=ints(6),
        total=np.array(7, np.int32),
        cos=tables[0],
        sin=tables[1],
    )
    settings = {"num_heads": HEADS, "do_rotary": 1}
    model = model_for("GroupQueryAttention", [peer], kv_num_heads=HEADS, outputs=3, **settings)
    y, *presents = run_onnxruntime(model, fed(peer))
    expected = [
        y.reshape(1, 3, -1, SIZE)[..., order].reshape(y.shape),
        np.stack(presents)[..., order],
    ]
    given = PROJECTED | {"x": x, "mask": None, "past": past}
    settings |= {"unidirectional": 1, "rotary_embedding_dim": turned, "outputs": 2}
    check(model_for("Attention", [given], **settings), fed(given), expected, atol=2e-5)
