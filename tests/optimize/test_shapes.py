"""Nodes that change nothing, merged Transposes and Reshapes, and shortened Shape chains."""

import numpy as np
import pytest

from support import check, make_session, parse_model, random_array, run_sard

INTEGERS = {
    "i0": 0,
    "i1": 1,
    "zero": [0],
    "one": [1],
    "two": [2],
    "three": [3],
    "four": [4],
    "minus": [-1],
    "far": [2**63 - 1],
    "back": [-(2**63)],
    "same": [0, 0, 4],
    "flat": [-1, 4],
    "ones": [1, 1, 1],
    "none": [0] * 6,
    "shift": [0, 0, 1, 0, 0, -1],
}
CONSTANTS = {name: np.array(numbers, np.int64) for name, numbers in INTEGERS.items()} | {
    "unit": np.float32(1),
    "deep_unit": np.ones((1, 1, 1, 1), np.float32),
    "nought": np.float32(0),
    "w": (4, 6),
    "bias": (6,),
    "six": np.array([6]),
}


def graph(body, outputs="y"):
    return f"g (float[N,S,4] x) => ({outputs}) {{ {body} }}"


@pytest.mark.parametrize(
    "body",
    [
        "t = Cast<to=1>(x)",
        "d = Cast<to=11>(x)  t = Cast<to=1>(d)",
        "t = Dropout(x)",
        "t = Reshape(x, same)",
        "s = Shape(x)  t = Reshape(x, s)",
        "t = Expand(x, ones)",
        "s = Shape(x)  t = Expand(x, s)",
        "t = Tile(x, ones)",
        "t = Transpose<perm=[0,1,2]>(x)",
        "u = Transpose<perm=[1,2,0]>(x)  t = Transpose<perm=[2,0,1]>(u)",
        "u = Transpose(x)  t = Transpose(u)",
        "u = Unsqueeze(x, one)  t = Squeeze(u, one)",
        "t = Slice(x, zero, far, one)",
        "t = Slice(x, zero, four, two, one)",
        "t = Pad(x, none)",
        "t = Concat<axis=1>(x)",
        "t = Mul(unit, x)",
        "t = Div(x, unit)",
    ],
)
def test_a_node_that_changes_nothing_goes(leaves, body):
    leaves(graph(f"{body}  y = Relu(t)"), "Relu", CONSTANTS, level="basic")


@pytest.mark.parametrize(
    "body",
    [
        "d = Cast<to=10>(x)  y = Cast<to=1>(d)",
        "d = Cast<to=6>(x)  y = Cast<to=9>(d)",
        "y = Slice(x, minus, back, two, minus)",
        "y = Slice(x, zero, four, one)",
        "y = Pad(x, shift)",
        "y = Mul(x, deep_unit)",
        "y = Div(unit, x)",
        "y = Add(x, nought)",
        "y = Transpose<perm=[1,0,2]>(x)",
    ],
)
def test_a_node_that_changes_something_stays(leaves, body):
    leaves(graph(body), None, CONSTANTS)


def test_transposes_merge(leaves):
    body = "t = Transpose<perm=[1,2,0]>(x)  y = Transpose<perm=[0,2,1]>(t)"
    leaves(graph(body), "Transpose")


def test_reshapes_merge(leaves):
    body = "t = Unsqueeze(x, zero)  u = Flatten<axis=2>(t)  y = Reshape(u, flat)"
    leaves(graph(body), "Reshape", CONSTANTS)


def test_a_reshape_that_copies_a_size_keeps_its_input(leaves):
    body = "t = Reshape(x, flat)  y = Reshape(t, halves)"
    leaves(graph(body), None, CONSTANTS | {"halves": np.array([0, 2, 2])})


SIZES = """s = Shape(x)  n0 = Gather(s, i0)  n = Unsqueeze(n0, zero)
           s2 = Shape(x)  m0 = Gather(s2, i1)  m = Unsqueeze(m0, zero)  nm = Mul(n, m)"""


@pytest.mark.parametrize("allowzero", [0, 1])
@pytest.mark.parametrize("target", ["n, m, two, two", "n, m, minus, two", "nm, four", "n, minus"])
def test_a_reshape_target_becomes_constant(leaves, target, allowzero):
    body = f"{SIZES}  t = Concat<axis=0>({target})  y = Reshape<allowzero={allowzero}>(x, t)"
    leaves(graph(body), "Reshape", CONSTANTS)


@pytest.mark.parametrize("target", ["m, n, four", "n, four, m", "m, minus"])
def test_a_target_with_sizes_from_other_axes_stays(operators, leaves, target):
    text = graph(f"{SIZES}  t = Concat<axis=0>({target})  y = Reshape(x, t)")
    left = operators(parse_model(text, {k: v for k, v in CONSTANTS.items() if k in INTEGERS}))
    assert "Concat" in left
    assert left.count("Shape") == 1
    leaves(text, " ".join(left), CONSTANTS)


def test_axes_with_one_name_are_not_taken_to_be_equal():
    text = "g (float[N] x, float[N] z) => (y) { s = Shape(z)  y = Reshape(x, s) }"
    session = make_session(parse_model(text))
    with pytest.raises(RuntimeError, match="Reshape"):
        session.run(None, {"x": random_array((2,)), "z": random_array((3,))})


def with_attention(body):
    """Only a model that has attention takes computed sizes of a Reshape not to be 0."""
    return graph(f"{body}  weights = Softmax(x)  z = Neg(weights)", "y, z")


def flattened_transpose(middle, last):
    return with_attention(f"""{SIZES}  h = Reshape(x, heads)  k = Transpose<perm=[0,2,1,3]>(h)
        a = Concat<axis=0>({middle})  f = Reshape(k, a)  t = Transpose<perm=[0,2,1]>(f)
        b = Concat<axis=0>({last})  y = Reshape(t, b)""")


def test_a_flattened_transpose_is_one_transpose(leaves):
    text = flattened_transpose("minus, m, two", "n, two, two, m")
    leaves(text, "Reshape Transpose Softmax Neg", CONSTANTS | {"heads": np.array([0, 0, 2, 2])})


@pytest.mark.parametrize(
    ("middle", "last"), [("minus, two, m", "n, two, two, m"), ("minus, m, two", "two, n, two, m")]
)
def test_reshapes_that_regroup_a_transpose_stay(operators, leaves, middle, last):
    constants = {k: CONSTANTS[k] for k in INTEGERS} | {"heads": np.array([0, 0, 2, 2])}
    text = flattened_transpose(middle, last)
    left = operators(parse_model(text, constants))
    assert left.count("Transpose") == 2
    leaves(text, " ".join(left), constants)


def flattened_gemm(gemm, target):
    return with_attention(f"""{SIZES}  f = Reshape(x, flat)  p = {gemm}
        t = Concat<axis=0>({target})  y = Reshape(p, t)""")


def test_a_flattened_gemm_is_a_batched_product(leaves):
    leaves(flattened_gemm("Gemm(f, w, bias)", "n, m, six"), "MatMul Add Softmax Neg", CONSTANTS)


def test_a_softmax_with_two_readers_counts_as_attention(leaves):
    """PyTorch's exporter follows it with IsNaN and Where."""
    text = flattened_gemm("Gemm(f, w, bias)", "n, m, six")
    text = text.replace("Neg(weights)", "Add(weights, weights)")
    leaves(text, "MatMul Add Softmax Add", CONSTANTS)


@pytest.mark.parametrize(
    ("gemm", "target"),
    [
        ("Gemm<alpha=2.0>(f, w, bias)", "n, m, six"),
        ("Gemm<beta=2.0>(f, w, bias)", "n, m, six"),
        ("Gemm(f, w, bias)", "m, n, six"),
        ("Gemm(f, w, bias)", "n, m, two, three"),
    ],
)
def test_other_gemms_stay(operators, leaves, gemm, target):
    constants = CONSTANTS | {"w": random_array((4, 6)), "bias": random_array((6,))}
    left = operators(parse_model(flattened_gemm(gemm, target), constants))
    assert "Gemm" in left
    leaves(flattened_gemm(gemm, target), " ".join(left), constants)


def test_a_computed_size_of_zero_copies():
    text = """g (float[A, B] x, float[C] other) => (int64[2] y) {
                size = Shape(other) target = Concat<axis = 0>(size, rest)
                reshaped = Reshape(x, target) y = Shape(reshaped) }"""
    model = parse_model(text, {"rest": np.int64([-1])})
    for size, expected in [(2, [2, 6]), (0, [4, 3])]:
        feeds = {"x": random_array((4, 3)), "other": random_array((size,))}
        check(model, feeds, [np.int64(expected)])


@pytest.mark.parametrize(
    ("body", "shape", "expected"),
    [
        ("t = Concat<axis=0>(n, four, m)  r = Reshape(x, t)", (0, 0, 4), (0, 4, 4)),
        ("t = Concat<axis=0>(n, two, m, two)  r = Reshape(x, t)", (0, 0, 4), (0, 2, 4, 2)),
        (
            "f = Reshape(x, flat)  t = Concat<axis=0>(n, m, four)  r = Reshape(f, t)",
            (0, 0, 4),
            (0, 4, 4),
        ),
        (
            "f = Reshape(x, flat)  p = Gemm(f, w) t = Concat<axis=0>(n, m, six) r = Reshape(p, t)",
            (0, 0, 4),
            (0, 6, 6),
        ),
    ],
)
def test_two_computed_sizes_of_zero_copy(body, shape, expected):
    constants = {k: CONSTANTS[k] for k in [*INTEGERS, "six"]} | {"w": random_array((4, 6))}
    text = graph(f"{SIZES}  {body}  y = Relu(r)  sizes = Shape(r)", "y, sizes")
    wanted = [np.zeros(expected, np.float32), np.int64(expected)]
    check(parse_model(text, constants), {"x": random_array(shape)}, wanted)


@pytest.mark.parametrize(
    ("target", "expected"), [([0, 0, -1, 3], [0, 5, 2, 3]), ([0, -1, 2, 3], [0, 5, 2, 3])]
)
def test_a_derived_size_beside_zero_is_the_usual_one(target, expected):
    text = "g (float[N, S, 6] x) => (int64[4] y) { r = Reshape(x, target) y = Shape(r) }"
    model = parse_model(text, {"target": np.int64(target)})
    check(model, {"x": random_array((0, 5, 6))}, [np.int64(expected)])


def test_an_empty_past_may_have_other_sizes():
    text = """g (float[A, 2, P, 4] past, float[N, 2, S, 4] new) => (float[] y, int64[4] sizes) {
                y = Concat<axis = 2>(past, new) sizes = Shape(y) }"""
    new = random_array((3, 2, 5, 4))
    feeds = {"past": random_array((1, 2, 0, 4)), "new": new}
    check(parse_model(text), feeds, [new, np.int64(new.shape)])
    with pytest.raises(Exception, match="cannot be joined"):
        run_sard(parse_model(text), feeds | {"past": random_array((1, 2, 1, 4))})
