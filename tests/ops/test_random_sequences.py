"""A seed gives one repeatable sequence of draws for each loaded model."""

import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import sard
from sard.capi.onnxruntime_pybind11_state import InvalidArgument
from support import LEVELS, make_session, parse_model, run_python
from support.command import sard_json

FEEDS = {"x": np.full((1, 96), 0.5, np.float32)}
DRAWS = {
    "RandomUniform": "RandomUniform<shape=[96], {seed}>()",
    "RandomNormal": "RandomNormal<shape=[96], {seed}>()",
    "RandomUniformLike": "RandomUniformLike<dtype=1, {seed}>(x)",
    "RandomNormalLike": "RandomNormalLike<dtype=1, {seed}>(x)",
    "Bernoulli": "Bernoulli<dtype=1, {seed}>(x)",
    "Multinomial": "Multinomial<sample_size=96, {seed}>(x)",
    "Dropout": "Dropout<{seed}>(x, ratio, yes)",
}


def looped(operator, is_seeded=True):
    """A model whose output has three draws, one from each trip of a Loop."""
    seed = "" if not is_seeded else "seed=3" if operator == "Dropout" else "seed=3.0"
    draw = DRAWS[operator].format(seed=seed).replace(", >", ">").replace("<>", "")
    text = f"""g (float[1,96] x) => (y) {{
        y = Loop(trips, yes) <body = b (int64 i, bool c) => (bool d, drawn) {{
            d = Identity(c)  drawn = {draw} }}> }}"""
    return parse_model(text, {"trips": np.int64(3), "yes": True, "ratio": np.float32(0.5)})


def sequence(session, runs=3):
    return [draw.tobytes() for _ in range(runs) for draw in session.run(None, FEEDS)[0]]


@pytest.mark.parametrize("is_seeded", [True, False], ids=["attribute", "option"])
@pytest.mark.parametrize("operator", DRAWS)
def test_every_run_and_trip_draws_anew_and_every_load_draws_alike(operator, is_seeded, tmp_path):
    model, options = looped(operator, is_seeded), {} if is_seeded else {"seed": -7}
    first = sequence(make_session(model, **options))
    assert len(set(first)) == 9
    for level in LEVELS:
        assert sequence(make_session(model, level, **options)) == first
    sard.build(model.SerializeToString(), tmp_path / "model.sard")
    assert sequence(make_session(tmp_path / "model.sard", **options)) == first


def test_the_option_decides_only_for_operators_without_a_seed():
    for is_seeded in True, False:
        model = looped("RandomNormal", is_seeded)
        one, other = (sequence(make_session(model, seed=seed)) for seed in (0, 1))
        assert one == other if is_seeded else set(one).isdisjoint(other)


def test_threads_share_the_sequence():
    model = looped("RandomUniform")
    session = make_session(model)
    with ThreadPoolExecutor(4) as threads:
        runs = list(threads.map(lambda _: sequence(session, 25), range(4)))
    drawn = [draw for run in runs for draw in run]
    assert len(set(drawn)) == 300
    assert set(drawn) == set(sequence(make_session(model), 100))


def test_feeding_a_default_continues_the_sequence():
    text = """g (float[8] shift) => (y) { r = RandomUniform<shape=[8], seed=1.0>()
              y = Add(r, shift) }"""
    zeros = np.zeros(8, np.float32)
    mixed, plain = (make_session(parse_model(text, {"shift": zeros})) for _ in range(2))
    drawn = [mixed.run(None, feeds)[0].tobytes() for feeds in ({}, {"shift": zeros}, {})]
    assert len(set(drawn)) == 3
    assert drawn == [plain.run(None, {})[0].tobytes() for _ in range(3)]


@pytest.mark.parametrize("is_seeded", [True, False])
def test_verify_compares_the_same_draws(is_seeded, tmp_path):
    onnx.save(looped("RandomNormal", is_seeded), tmp_path / "model.onnx")
    sard.build(tmp_path / "model.onnx", tmp_path / "model.sard")
    for name in "model.onnx", "model.sard":
        assert sard_json("verify", tmp_path / name)["agrees"]


def test_set_seed_holds_for_later_sessions(tmp_path):
    onnx.save(looped("RandomNormal", False), tmp_path / "model.onnx")
    program = """
        import pickle, sys, numpy, sard
        def draws(session):
            feeds = {"x": numpy.zeros((1, 96), "f")}
            return [session.run(None, feeds)[0].tobytes() for _ in range(2)]
        def load():
            return sard.InferenceSession(sys.argv[1])
        early = [load(), load()]
        sard.set_seed(5)
        assert draws(early[0]) != draws(early[1])
        first, pickled = draws(load()), pickle.dumps(load())
        assert first[0] != first[1] and draws(load()) == first
        sard.set_seed(6)
        assert draws(load()) != first
        assert draws(pickle.loads(pickled)) == first
    """
    result = run_python("-c", textwrap.dedent(program), tmp_path / "model.onnx")
    assert result.returncode == 0, result.stderr


def test_a_seed_must_be_an_int64():
    for seed in "", "1.5", 2**63:
        with pytest.raises(InvalidArgument, match="whole number"):
            make_session(looped("Bernoulli"), seed=seed)
    with pytest.raises(InvalidArgument, match="64-bit"):
        sard.set_seed(2**63)
