"""sard_enqueue: runs on the caller's stream that return without waiting."""

import numpy as np
import pytest

from sard import _core
from sard._element_types import number_of
from sard.capi import onnxruntime_pybind11_state as errors
from support import assert_close, assert_same_bits, make_session, parse_model, run_sard
from support.gpu import assert_agrees
from support.mixed_precision import make_overflow

X = np.arange(-6, 6, dtype=np.float32).reshape(3, 4)
LAYERS = parse_model(
    "m (float[n, 4] x) => (float[n, 4] y) { a = Softmax(x) b = Mul(a, x) y = Softmax<axis=0>(b) }"
)
LOOKUP = "m (float[3, 4] x, int64[2] i) => ({} y) {{ a = Gather(x, i) y = {}(a) }}"
GOOD, BAD = {"x": X, "i": np.array([2, 0])}, {"x": X, "i": np.array([1, 7])}


def on_card(address, like):
    return _core.tensor_from_address(("cuda", 0), number_of(like.dtype), like.shape, address)


def context_for(model, **options):
    return _core.Context(make_session(model, provider="cuda", **options)._model)


class Run:
    """The caller's memory for one run. The uploads are still queued."""

    def __init__(self, caller, model, feeds, shaped_by=None):
        self.caller, self.expected = caller, run_sard(model, shaped_by or feeds, "none")
        self.addresses = {name: caller.upload(x) for name, x in feeds.items()}
        self.inputs = tuple(on_card(self.addresses[name], x) for name, x in feeds.items())
        self.results = [caller.upload(np.zeros_like(y)) for y in self.expected]
        self.outputs = tuple(map(on_card, self.results, self.expected))

    def queue(self, context, stream=None):
        context.run(self.inputs, self.outputs, self.caller.stream if stream is None else stream)

    def read(self):
        pairs = zip(self.results, self.expected, strict=True)
        return [self.caller.download(address, y.shape, y.dtype) for address, y in pairs]


def test_runs_follow_the_callers_work_and_never_wait(driver, caller):
    context = context_for(LAYERS)
    runs = [Run(caller, LAYERS, {"x": X * scale}) for scale in range(1, 6)]
    driver.count("ran:softmax", "cuGraphLaunch")
    with caller.never_waiting():
        for run in runs:
            run.queue(context)
    assert driver["ran:softmax"] == 0 < driver["cuGraphLaunch"]
    for run in runs:
        assert_close(run.read(), run.expected)


def test_a_strided_output_stays_on_the_card_and_does_not_wait(driver, caller):
    context, run = context_for(LAYERS), Run(caller, LAYERS, {"x": X})
    layout = (number_of(X.dtype), X.shape, run.results[0], None, False, (1, 3))
    run.outputs = (_core.tensor_from_address(("cuda", 0), *layout),)
    copies = ("cuMemcpyHtoDAsync_v2", "cuMemcpyDtoHAsync_v2")
    driver.count(*copies)
    with caller.never_waiting():
        for _ in range(4):
            run.queue(context)
    assert [driver[name] for name in copies] == [0, 0]
    assert_close([caller.download(run.results[0], (4, 3)).T], run.expected)


def test_a_long_run_does_not_wait_either(driver, caller):
    nodes = " ".join(f"x{i + 1} = Softmax<axis={i % 2}>(x{i})" for i in range(250))
    model = parse_model(f"m (float[3, 4] x0) => (float[3, 4] x250) {{ {nodes} }}")
    context, run = context_for(model), Run(caller, model, {"x0": X})
    driver["skips_kernels"] = 1
    with caller.never_waiting():
        run.queue(context)
        run.queue(context)
    context.wait()


@pytest.mark.parametrize("second", ["another stream", "the default stream", "sard_run"])
def test_a_later_run_follows_on_any_stream(driver, caller, second):
    context = context_for(LAYERS)
    first, then = Run(caller, LAYERS, {"x": X}), Run(caller, LAYERS, {"x": X})
    first.queue(context)
    stream = {"another stream": driver.create("cuStreamCreate", 1), "the default stream": 0}
    context.run(first.outputs, then.outputs, stream.get(second))
    context.wait()
    assert_close([then.outputs[0].to_python()], run_sard(LAYERS, {"x": first.expected[0]}))


@pytest.mark.parametrize("first_feeds_it", [False, True])
def test_a_later_run_follows_whether_or_not_it_feeds_a_default(caller, first_feeds_it):
    graph = "m (float[3, 4] x, float[3, 4] gain) => (float[3, 4] y) { y = Mul(x, gain) }"
    model, feeds = parse_model(graph, {"gain": X}), {"x": X, "gain": X}
    context, first, then = context_for(model), Run(caller, model, feeds), Run(caller, model, feeds)
    context.run(first.inputs, (None,), caller.stream)  # This waits for the uploads.
    gains = (first.inputs[1], None) if first_feeds_it else (None, first.inputs[1])
    context.run((first.inputs[0], gains[0]), first.outputs, caller.stream)
    context.run((first.outputs[0], gains[1]), then.outputs, None)
    assert_same_bits(then.read(), [X * X * X])


def test_memory_outlasts_the_work_that_uses_it(caller):
    context = context_for(LAYERS)
    runs = [Run(caller, LAYERS, {"x": np.tile(X, (rows, 1))}) for rows in range(1, 120, 10)]
    for run in runs:
        run.queue(context)
    del context
    for run in runs:
        assert_close(run.read(), run.expected)


def test_an_output_that_is_an_input_is_copied_on_the_stream(caller):
    model = parse_model("m (float[3, 4] x) => (float[3, 4] x, float[3, 4] y) { y = Neg(x) }")
    context, run = context_for(model), Run(caller, model, {"x": X})
    with caller.never_waiting():
        run.queue(context)
    assert_same_bits(run.read(), [X, -X])


def test_a_new_output_is_ready_when_the_call_returns(caller):
    run = Run(caller, LAYERS, {"x": X})
    (y,) = context_for(LAYERS).run(run.inputs, (None,), caller.stream)
    assert y.device == ("cuda", 0)
    assert_close([y.to_python()], run.expected)


def test_a_stream_of_another_card_is_refused(driver, caller):
    context, run = context_for(LAYERS), Run(caller, LAYERS, {"x": X})
    with pytest.raises(errors.InvalidArgument, match="does not belong to the primary context"):
        run.queue(context, driver.create("cuStreamCreate", 1, device=1))
    run.queue(context)
    assert_close(run.read(), run.expected)


def test_a_bad_index_fills_that_run_with_nan_and_is_reported(caller, caplog):
    model = parse_model(LOOKUP.format("float[2, 4]", "Relu"))
    context = context_for(model)
    runs = [Run(caller, model, feeds, GOOD) for feeds in (GOOD, BAD, GOOD)]
    with caller.never_waiting():
        for run in runs:
            run.queue(context)
    assert np.isnan(runs[1].read()).all()
    assert_same_bits(runs[0].read() + runs[2].read(), runs[0].expected * 2)
    with pytest.raises(errors.InvalidArgument, match=r"with NaN: Gather .*index 7 is out of range"):
        context.wait()
    context.wait()
    assert len(caplog.messages) == 1


def test_every_one_of_many_outputs_is_filled(caller, caplog):
    outputs = ", ".join(f"float16[2, 4] y{k}" for k in range(8))
    nodes = " ".join(f"y{k + 1} = Sin(y{k})" for k in range(7))
    model = parse_model(
        f"m (float16[3, 4] x, int64[2] i) => ({outputs}) {{ y0 = Gather(x, i) {nodes} }}"
    )
    half = {"x": X.astype(np.float16)}
    context, run = context_for(model), Run(caller, model, BAD | half, GOOD | half)
    run.queue(context)
    assert np.isnan(run.read()).all()
    del context
    assert ["index 7 is out of range" in message for message in caplog.messages] == [True]


def test_a_run_waits_for_its_checks_if_an_output_cannot_hold_nan(caller):
    model = parse_model(LOOKUP.format("int64[1, 4]", "ArgMax"))
    context, run = context_for(model), Run(caller, model, BAD, GOOD)
    with pytest.raises(errors.InvalidArgument, match="index 7 is out of range"):
        run.queue(context)
    caller.upload(GOOD["i"], run.addresses["i"])
    run.queue(context)
    assert_same_bits(run.read(), run.expected)
    with caller.capturing(), pytest.raises(errors.NotImplemented, match="filled with NaN"):
        run.queue(context)


def test_an_overflow_gives_nan_once_and_later_runs_are_repeated_in_float32(caller, caplog):
    """Tanh would hide this overflow behind plausible numbers."""
    model, feeds = make_overflow("hidden by Tanh")
    context = context_for(model, tactics="tiled")
    tame = Run(caller, model, {name: x / 1000 for name, x in feeds.items()})
    run = Run(caller, model, feeds)
    with caller.never_waiting():
        tame.queue(context)
        run.queue(context)
    assert_agrees(tame.read(), tame.expected, 1e-2)
    assert all(np.isnan(y).all() for y in run.read())
    assert caplog.messages == []
    run.queue(context)
    assert "filled its outputs with NaN" in caplog.messages[0]
    assert "does not fit float16" in caplog.messages[0]
    assert_agrees(run.read(), run.expected)


def test_a_captured_run_replays_and_outlasts_its_plan(caller):
    context, run = context_for(LAYERS), Run(caller, LAYERS, {"x": X})
    for _ in range(3):
        run.queue(context)
    with caller.capturing() as replay:
        run.queue(context)
    for rows in range(2, 100, 10):
        Run(caller, LAYERS, {"x": np.tile(X, (rows, 1))}).queue(context)
    caller.upload(-X, run.addresses["x"])
    assert replay() == 0
    assert_close(run.read(), run_sard(LAYERS, {"x": -X}))


def test_each_replay_is_guarded(caller):
    model = parse_model(LOOKUP.format("float[2, 4]", "Relu"))
    context, run = context_for(model), Run(caller, model, GOOD)
    run.queue(context)
    with caller.capturing() as replay:
        run.queue(context)
    for feeds in (BAD, GOOD):
        caller.upload(feeds["i"], run.addresses["i"])
        replay()
        assert np.isnan(run.read()).all() == (feeds is BAD)
    assert_same_bits(run.read(), run.expected)
    with pytest.raises(errors.InvalidArgument, match="index 7"):
        context.wait()


@pytest.mark.parametrize(
    ("graph", "warms_up", "reason"),
    [
        ("(float[3, 4] y) { y = Softmax(x) }", False, "must first run once with these shapes"),
        ("(int64[2, k] y) { y = NonZero(x) }", True, "shapes that depend on data"),
        ("(float[3, 4] y) { y = Hardmax(x) }", True, "is on the host"),
        ("(float[3, 4] x, float[3, 4] y) { y = Neg(x) }", True, "an output is an input"),
    ],
)
def test_a_run_that_cannot_be_captured_says_why_and_spoils_nothing(caller, graph, warms_up, reason):
    model = parse_model(f"m (float[3, 4] x) => {graph}")
    context, run = context_for(model), Run(caller, model, {"x": X})
    if warms_up:
        run.queue(context)
    with caller.capturing(), pytest.raises(errors.NotImplemented, match=reason):
        run.queue(context)
    run.queue(context)
    assert_close(run.read(), run.expected)
