"""Attention as one step, in the forms that exporters give, and graphs that only look like it."""

import ml_dtypes
import numpy as np
import pytest

from support import kernels_run, node_model, parse_model, random_array, run_sard
from support.compare import assert_same_bits
from support.fast import check_fast

CONSTANTS = {
    "zero": np.float32(0),
    "one": np.float32(1),
    "half": np.float32([0.5]),
    "three": np.float32(3),
    "lowest": np.finfo(np.float32).min,
    "hidden": np.float32(-np.inf),
}
PRODUCT = "kt = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, kt)"
MIX = "p = Softmax(x) y = MatMul(p, v)"
CLEARED = "p = Softmax(x) bad = IsNaN(p) w = Where(bad, zero, p) y = MatMul(w, v)"
FORMS = {
    "bare": f"{PRODUCT} p = Softmax<axis=3>(s) y = MatMul(p, v)",
    "divided": f"{PRODUCT} d = Div(s, three) x = Add(bias, d) {MIX}",
    "split scales": "kt = Transpose<perm=[0,1,3,2]>(k) a = Mul(q, half) b = Mul(half, kt) "
    f"s = MatMul(a, b) x = Add(s, bias) {CLEARED}",
    "scale from the run": "b = Div(k, number) kt = Transpose<perm=[0,1,3,2]>(b) a = Mul(q, half) "
    f"x = MatMul(a, kt) {MIX}",
    "kept": f"{PRODUCT} d = Mul(s, half) x = Where(seen, d, lowest) {MIX}",
    "replaced": f"{PRODUCT} x = Where(seen, bias, s) {MIX}",
    "hidden rows cleared": f"{PRODUCT} x = Where(seen, s, hidden) {CLEARED}",
    "hidden rows are NaN": f"{PRODUCT} x = Where(seen, s, hidden) {MIX}",
    "capped": f"{PRODUCT} d = Div(s, three) t = Tanh(d) c = Mul(t, three) m = Add(c, bias) "
    f"x = Max(m, lowest) {MIX}",
    "transposed bias": f"{PRODUCT} t = Transpose<perm=[0,1,3,2]>(flipped) x = Add(s, t) {MIX}",
}


def make_feeds(queries=9, keys=21, depth=8, size=12, heads=3):
    seen = random_array([2, 1, queries, keys], seed=5) > -0.5
    seen[:, :, -1] = False
    return {
        "q": random_array([2, heads, queries, depth]),
        "k": random_array([2, heads, keys, depth], seed=1),
        "v": random_array([2, heads, keys, size], seed=2),
        "bias": random_array([2, 1, 1, keys], seed=3),
        "flipped": random_array([2, heads, keys, queries], seed=4),
        "seen": seen,
        "number": np.array(1.5, np.float32),
    }


def make_model(body, feeds, outputs="y", constants=None):
    """Every size is a symbol of its own, so only the guards can tell that they fit."""
    ports = [
        f"{'bool' if x.dtype == bool else 'float'}"
        + (f"[{','.join(f'{name}{axis}' for axis in range(x.ndim))}]" if x.ndim else "")
        + f" {name}"
        for name, x in feeds.items()
    ]
    results = ", ".join(f"float[] {name}" for name in outputs.split())
    text = f"g ({', '.join(ports)}) => ({results}) {{ {body} }}"
    return parse_model(text, CONSTANTS | (constants or {}))


def check_fused(body, feeds, constants=None):
    batched = [name for name, x in feeds.items() if x.ndim]
    model = make_model(body, feeds, constants=constants)
    check_fast(model, feeds, ["attention"], batched=batched, allow_nan=True)


@pytest.mark.parametrize("queries", [2, 11])
@pytest.mark.parametrize("form", FORMS)
def test_forms(form, queries):
    check_fused(FORMS[form], make_feeds(queries))


@pytest.mark.parametrize(
    "sizes",
    [
        (1, 1, 1, 1),
        (1, 70, 64, 64),
        (2, 33, 19, 147),
        (130, 200, 32, 80, 1),
        (50, 600, 5, 3, 2),
        (5, 70, 531, 8, 1),
    ],
)
def test_sizes(sizes):
    check_fused(FORMS["split scales"], make_feeds(*sizes))


@pytest.mark.parametrize("keys", [50, 700])
def test_a_query_gives_the_same_bits_alone(keys):
    feeds = make_feeds(13, keys, 40, 24)
    model = make_model(FORMS["divided"], feeds)
    alone = run_sard(model, feeds | {"q": feeds["q"][:, :, 4:5]})
    assert_same_bits(alone, [run_sard(model, feeds)[0][:, :, 4:5]])


@pytest.mark.parametrize("form", ["divided", "split scales"])
@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf, np.finfo(np.float32).min])
@pytest.mark.parametrize(("keys", "poisoned"), [(21, 3), (600, slice(0, 300)), (600, 599)])
def test_extreme_masks(form, poison, keys, poisoned):
    feeds = make_feeds(keys=keys)
    feeds["bias"][0] = poison
    feeds["bias"][1, ..., poisoned] = poison
    check_fused(FORMS[form], feeds)


def test_heads_side_by_side_need_no_copies():
    feeds = {name: random_array([2, 9, 24], seed=i) for i, name in enumerate("abc")}
    body = """
        a4 = Reshape(a, heads) q = Transpose<perm=[0,2,1,3]>(a4)
        b4 = Reshape(b, heads) kt = Transpose<perm=[0,2,3,1]>(b4)
        c4 = Reshape(c, heads) v = Transpose<perm=[0,2,1,3]>(c4)
        q3 = Reshape(q, rows) k3 = Reshape(kt, columns) v3 = Reshape(v, rows)
        x = MatMul(q3, k3) p = Softmax(x) o = MatMul(p, v3) o4 = Reshape(o, apart)
        t = Transpose<perm=[0,2,1,3]>(o4) y = Reshape(t, joined)"""
    shapes = {"heads": [0, 0, 3, 8], "rows": [-1, 9, 8], "columns": [-1, 8, 9]}
    check_fused(body, feeds, shapes | {"apart": [-1, 3, 9, 8], "joined": [0, 0, 24]})


REPEATED = """
    k5 = Unsqueeze(k, axis) ke = Expand(k5, repeats) k4 = Reshape(ke, keys)
    v5 = Unsqueeze(v, axis) ve = Expand(v5, repeats) v4 = Reshape(ve, keys)
    kt = Transpose<perm=[0,1,3,2]>(k4) b = Mul(kt, half) s = MatMul(q, b) m = Add(s, slopes)
    x = Where(seen, m, lowest) p = Softmax(x) y = MatMul(p, v4)"""


@pytest.mark.parametrize(("queries", "group"), [(9, 3), (1, 3), (1, 12), (1, 11)])
def test_repeated_heads_need_no_copies(queries, group):
    feeds = make_feeds(queries, heads=2) | {
        "q": random_array([2, 2 * group, queries, 8]),
        "slopes": random_array([2, 2 * group, 1, 21], seed=6),
        "seen": random_array([2, 1, queries, 21], seed=5) > -0.5,
    }
    shapes = {"axis": [2], "repeats": [group, 1, 1], "keys": [0, 2 * group, 21, -1]}
    check_fused(REPEATED, feeds, shapes)


HALF_CACHES = {
    "spelled out": "kt = Transpose<perm=[0,1,3,2]>(k) a = Cast<to=1>(kt) b = Mul(a, half) "
    "x = MatMul(q, b) p = Softmax(x) c = Cast<to=1>(v) y = MatMul(p, c)",
    "operator": "a = Cast<to=1>(k) c = Cast<to=1>(v) y = Attention(q, a, c)",
}


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("form", HALF_CACHES)
@pytest.mark.parametrize(
    ("queries", "order", "casts"),
    [(1, "0,1,2,3", 0), (8, "0,1,2,3", 0), (9, "0,1,2,3", 0), (1, "0,1,3,2", 2)],
)
def test_halves_are_read_in_place(queries, order, casts, form, dtype):
    given, name = make_feeds(queries, 37, 21, 37), np.dtype(dtype).name
    feeds = {"q": given["q"], "k": given["k"].astype(dtype), "w": given["v"].astype(dtype)}
    text = f"""g (float[A,B,C,D] q, {name}[E,F,G,H] k, {name}[I,J,K,L] w) => (float[] y) {{
        v = Transpose<perm=[{order}]>(w) {HALF_CACHES[form]} }}"""
    model = parse_model(text, CONSTANTS, opset=23)
    check_fast(model, feeds, ["cast"] * casts + ["attention"], batched=list(feeds))


def test_strided_and_broadcast_operands():
    feeds = {
        "a": random_array([2, 3, 8, 7]),
        "kt": random_array([2, 1, 8, 21], seed=1),
        "c": random_array([2, 1, 12, 21], seed=2),
    }
    swap = "Transpose<perm=[0,1,3,2]>"
    check_fused(f"q = {swap}(a) v = {swap}(c) x = MatMul(q, kt) {MIX}", feeds)


def test_a_reshape_that_mixes_rows_runs_by_itself():
    feeds = make_feeds(queries=4) | {"q": random_array([2, 3, 32])}
    body = f"a = Reshape(q, apart) kt = Transpose<perm=[0,1,3,2]>(k) x = MatMul(a, kt) {MIX}"
    check_fused(body + " z = Relu(y)", feeds, {"apart": [0, 3, 4, 8]})


NEAR_MISSES = {
    "another axis": (f"{PRODUCT} p = Softmax<axis=2>(s) y = MatMul(p, v)", "y", {}),
    "weights are read": (FORMS["divided"], "y p", {}),
    "scores are read": (FORMS["divided"], "y d", {}),
    "NaN becomes one": (FORMS["hidden rows cleared"].replace("zero", "one"), "y", {}),
    "weights on the right": (f"{PRODUCT} p = Softmax(s) y = MatMul(flipped, p)", "y", {}),
    "the mask widens": (FORMS["divided"], "y", {"bias": random_array([5, 1, 1, 1, 21])}),
    "the values widen": (FORMS["divided"], "y", {"v": random_array([5, 2, 3, 21, 4])}),
    "the values are a vector": (FORMS["divided"], "y", {"v": random_array([21])}),
    "rows are regrouped": (
        f"{PRODUCT} r = Reshape(s, long) p = Softmax(r) w = Reshape(p, back) y = MatMul(w, v)",
        "y",
        {},
    ),
    "no keys": (FORMS["divided"], "y", make_feeds(keys=0)),
}


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_near_misses(name):
    body, outputs, changes = NEAR_MISSES[name]
    feeds = make_feeds() | changes
    model = make_model(body, feeds, outputs, {"long": [2, 3, 1, -1], "back": [2, 3, 9, 21]})
    assert "attention" not in kernels_run(model, feeds)
    check_fast(model, feeds, "gemm_unpacked")


@pytest.mark.parametrize("queries", [1, 110])
@pytest.mark.parametrize("is_causal", [0, 1])
@pytest.mark.parametrize("extra", ["", "bool", "short", "past", "counts", "softcap", "flat"])
def test_the_operator(extra, is_causal, queries):
    feeds = make_feeds(queries, 140, size=70, heads=2)
    inputs = {"q": random_array([2, 4, queries, 8]), "k": feeds["k"], "v": feeds["v"]}
    attributes = {"is_causal": is_causal}
    if extra in ("bool", "short"):
        inputs["mask"] = feeds["seen"] if extra == "bool" else feeds["bias"][..., :99]
    elif extra == "past":
        inputs |= {"mask": None, "old_k": feeds["k"][:, :, 9:] * 2, "old_v": feeds["v"][:, :, 9:]}
    elif extra == "counts":
        inputs |= {"mask": None, "old_k": None, "old_v": None, "counts": np.int64([0, 77])}
    elif extra == "softcap":
        attributes |= {"softcap": 2.0, "scale": 0.7}
    elif extra == "flat":
        inputs = {n: x.swapaxes(1, 2).reshape(2, x.shape[2], -1) for n, x in inputs.items()}
        attributes |= {"q_num_heads": 4, "kv_num_heads": 2}
    outputs = 3 if extra in ("past", "flat") else 1
    model = node_model("Attention", inputs, outputs=outputs, opset=24, dynamic=True, **attributes)
    given = {name: x for name, x in inputs.items() if x is not None}
    check_fast(model, given, "attention", batched=list(given))
