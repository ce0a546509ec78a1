"""A run computes only the outputs that are asked for."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from support import assert_same_bits, make_session, parse_model, random_array

# `bad` fails for an index out of range. `found` needs a stage of its own.
MODEL = parse_model(
    """g (float[N, 8] x, int64[M] index, float scale) => (float[N, 8] hidden, float[N, 8] soft,
        float[M, 8] bad, int64[2, ?] found, float[N, 8] x, float[8, 8] w) {
    [product] hidden = MatMul(x, w)
    [scaled] big = Mul(hidden, scale)
    [softmax] soft = Softmax(big)
    [gather] bad = Gather(hidden, index)
    [search] found = NonZero(soft) }""",
    {"w": random_array([8, 8])},
)
NAMES = [output.name for output in MODEL.graph.output]
FEED = {"x": random_array([3, 8]), "index": np.array([2, 0]), "scale": np.array(2, np.float32)}
pytestmark = pytest.mark.parametrize("provider", ["cpu", "opencl"])


def trace_of(provider, folder, runs):
    session = make_session(MODEL, provider=provider, profile_prefix=f"{folder}/trace")
    for names in runs:
        session.run(names, FEED)
    return json.loads(Path(session.end_profiling()).read_text())


@pytest.mark.parametrize(
    ("names", "steps"),
    [
        (["hidden"], {"product"}),
        (["bad", "hidden"], {"product", "gather"}),
        (["found"], {"product", "scaled", "softmax", "search"}),
        (["x", "w"], set()),
    ],
)
def test_only_the_steps_that_feed_them_run(provider, tmp_path, names, steps):
    events = trace_of(provider, tmp_path, [names])
    assert {event["name"] for event in events if event["cat"] == "Node"} == steps


def test_a_branch_that_would_fail_is_not_run(provider):
    session, feed = make_session(MODEL, provider=provider), FEED | {"index": np.array([99])}
    assert session.run(["soft"], feed)[0].shape == (3, 8)
    binding = session.io_binding()
    for name, given in feed.items():
        binding.bind_cpu_input(name, given)
    binding.bind_output("soft", provider)
    session.run_with_iobinding(binding)
    assert binding.get_outputs()[0].device_name() == provider
    with pytest.raises(RuntimeError, match="Gather"):
        session.run(["soft", "bad"], feed)


def test_a_branch_whose_shapes_clash_is_not_bound(provider):
    text = "g (float[N] a, float[M] b) => (float[N] y, float[N] z) { y = Neg(a)  z = Add(a, b) }"
    session = make_session(parse_model(text), provider=provider)
    assert session.run(["y"], {"a": [1, 2], "b": [1, 2, 3]})[0].tolist() == [-1, -2]


def test_every_choice_gives_the_bits_of_a_whole_run(provider):
    session = make_session(MODEL, provider=provider)
    whole = dict(zip(NAMES, session.run(None, FEED), strict=True))
    for count in range(1, len(NAMES) + 1):
        for names in itertools.combinations(NAMES, count):
            for name, result in zip(names, session.run(names, FEED), strict=True):
                assert_same_bits(result, whole[name])


def test_choices_that_alternate_keep_their_plans(provider, tmp_path):
    def binds(rounds):
        events = trace_of(provider, tmp_path, [["soft"], ["bad"], None] * rounds)
        return sum(event["name"] == "bind" for event in events)

    assert binds(3) == binds(1) >= 3


def test_the_weights_are_shared(provider):
    text = "g (float[N, 512] x) => (float[N, 512] y, float[N, 512] z) {y = MatMul(x, w) z = Neg(x)}"
    session = make_session(parse_model(text, {"w": random_array([512, 512])}), provider=provider)
    sizes = []
    for names in (None, ["y"]):
        session.run(names, {"x": random_array([1, 512])})
        sizes.append(json.loads(session._model.describe())["memory"]["current"])
    assert sizes[1] - sizes[0] < 512 * 512 * 4 / 10


def test_a_scalar_may_still_be_fed_as_a_list_of_one(provider):
    text = "g (float s) => (float y, float z) { y = Neg(s)  z = Abs(s) }"
    (y,) = make_session(parse_model(text), provider=provider).run(["y"], {"s": np.ones(1, "f")})
    assert y.shape == ()
