"""What runs where, what is copied, and what the user is told."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sard
from sard._errors import InvalidArgument, MemoryExceeded, TimeoutExceeded
from support.compare import assert_same_bits
from support.gpu import PROVIDER, assert_agrees, check_gpu, kernels_by_place
from support.models import node_model, parse_model, random_array
from support.runtimes import make_session, run_sard, steps_run

LAYER = "g (float[?,64] x) => (float[?,?] y) { p = MatMul(x, w) y = Relu(p) }"


def layer(columns=64):
    return parse_model(LAYER, {"w": random_array((64, columns), seed=1)})


def agrees(model, feeds, level="all"):
    assert_agrees(run_sard(model, feeds, level, provider=PROVIDER), run_sard(model, feeds, "none"))


def warnings_in(caplog):
    return [record.message for record in caplog.records if record.levelno == logging.WARNING]


def test_only_the_input_and_the_output_are_copied():
    steps = steps_run(layer(), {"x": random_array((3, 64))}, provider=PROVIDER)
    assert [(step["op_name"], step["provider"]) for step in steps][1] == ("MatMul+Relu", PROVIDER)
    assert [step["kernel"] for step in steps][::2] == ["upload", "download"]
    assert len(steps) == 3


def test_without_optimising_each_node_is_a_launch():
    launched, on_host = kernels_by_place(layer(), {"x": random_array((3, 64))}, "none")
    assert (launched, on_host) == (["gemm_64", "elementwise"], [])


def test_weights_are_held_once():
    session = make_session(layer(4096), provider=PROVIDER)
    assert 1 << 20 < json.loads(session._model.describe())["memory"]["current"] < 1.2 * (1 << 20)


def test_shapes_and_tables_made_from_them_are_no_work_of_a_run():
    text = """g (float[?,?] x) => (float[?,?] y) {
        shape = Shape(x)
        length = Gather(shape, one)
        positions = Range(zero, length, one)
        ramp = Cast<to=1>(positions)
        y = Add(x, ramp) }"""
    model = parse_model(text, {"zero": np.int64(0), "one": np.int64(1)})
    feeds = {"x": random_array((3, 500))}
    check_gpu(model, feeds, ["elementwise"])
    assert len(steps_run(model, feeds, provider=PROVIDER)) == 3


@pytest.mark.parametrize(
    ("nodes", "shapes", "message"),
    [
        (
            "p = MatMul(x, w) y = Add(p, z)",
            ([1, 64], [5, 64]),
            "mat_mul declined Add 'y': it broadcasts the result to a larger shape",
        ),
        (
            "p = MatMul(x, w) y = Add(p, z)",
            ([2, 3, 64], [1, 3, 64]),
            "mat_mul declined Add 'y': the rows of its operand are not evenly spaced",
        ),
        (
            "a = Add(x, z) b = Mul(a, z) c = Sub(b, z) d = Mul(c, z) e = Add(d, z) y = Mul(e, z)",
            ([2, 64], [2, 64]),
            "elementwise declined Mul 'y': the kernel takes no more operands",
        ),
    ],
)
def test_a_step_says_why_it_declines_a_fusion(caplog, nodes, shapes, message):
    declared = f"float[{','.join('?' * len(shapes[0]))}]"
    text = f"g ({declared} x, {declared} z) => (y) {{ {nodes} }}"
    model = parse_model(text, {"w": random_array((64, 64))})
    sard.set_default_logger_severity(0)
    try:
        with caplog.at_level(logging.DEBUG, "sard"):
            agrees(model, {"x": random_array(shapes[0]), "z": random_array(shapes[1], seed=1)})
    finally:
        sard.set_default_logger_severity(2)
    assert message in caplog.messages


def test_a_node_on_the_host_is_reported_once_with_the_reason(caplog):
    text = """g (float[?,64] x, double[?] d) => (float[?,64] y, double[?] e) {
        a = MatMul(x, w)
        [first] b = Asinh(a)
        c = Add(b, w)
        f = Asinh(c)
        g = Asinh(w)
        y = Mul(f, g)
        [wide] e = Relu(d) }"""
    model = parse_model(text, {"w": random_array((64, 64))})
    feeds = {"x": random_array((64, 64), seed=1) / 8, "d": random_array(5, np.float64)}
    session = make_session(model, provider=PROVIDER)
    for _ in range(3):
        assert_agrees(session.run(None, feeds), run_sard(model, feeds, "none"))
    assert warnings_in(caplog) == [
        "Asinh 'first' and 1 more like it run on the CPU: "
        "the GPU provider has no kernel for this operator",
        "Relu 'wide' runs on the CPU: the GPU provider's kernel does not take these element types",
    ]


def test_a_node_that_leaves_for_its_shapes_is_reported_once(caplog):
    feeds = {"a": random_array((2, 1) * 4), "b": random_array(100)}
    model = node_model("Add", feeds, constants=["b"], dynamic=True)
    session = make_session(model, provider=PROVIDER)
    for rows in (2, 1):
        a = feeds["a"][:rows]
        assert_same_bits(session.run(None, {"a": a}), [a + feeds["b"]])
    (message,) = warnings_in(caplog)
    assert "runs on the CPU" in message


def test_sizes_that_depend_on_data():
    text = """g (float[?] x) => (float[?] y, float[?] a) {
        a = Relu(x)
        places = NonZero(a)
        flat = Squeeze(places, zero)
        chosen = Gather(a, flat)
        y = Exp(chosen) }"""
    for x in (random_array(200), -np.ones(4, np.float32), np.zeros(0, np.float32)):
        agrees(parse_model(text, {"zero": [0]}), {"x": x})


@pytest.mark.parametrize("level", ["none", "all"])
def test_subgraphs_run_on_the_device(level):
    text = """g (float[2,64] x, int64 trips, bool flag) => (float[2,64] y, float[2,64] z) {
        a = Tanh(x)
        y = Loop(trips, , a) <body = turn (int64 i, bool go, float[2,64] h)
                                          => (bool on, float[2,64] n) {
            on = Identity(go)
            p = MatMul(h, w)
            n = Add(p, a) }>
        z = If(flag) <then_branch = t () => (float[2,64] m) { m = MatMul(a, w) },
                      else_branch = e () => (float[2,64] s) { s = Identity(a) }> }"""
    model = parse_model(text, {"w": random_array((64, 64)) / 8})
    for flag in (True, False):
        feeds = {"x": random_array((2, 64)), "trips": np.array(3), "flag": np.array(flag)}
        agrees(model, feeds, level)
        assert kernels_by_place(model, feeds, level)[0].count("gemm_64") == 3 + flag


def test_one_session_over_many_shapes_strides_and_threads():
    session, plain = make_session(layer(), provider=PROVIDER), make_session(layer(), "none")
    base = random_array((300, 128))
    views = [base[:rows, :64] for rows in (1, 300, 0, 7, 1)]
    views += [base[::-3, ::-2], base.T[:, :64], np.broadcast_to(base[0, :64], (9, 64))]

    def run(x):
        assert_agrees(session.run(None, {"x": x}), plain.run(None, {"x": x}))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(run, views * 4))


@pytest.mark.parametrize("index", [100, -101, 2**40])
def test_a_bad_index_is_an_error_that_passes(index):
    table = random_array((100, 8))
    text = "g (int64[3] i) => (float[3,8] y) { [embed] y = Gather(table, i) }"
    session = make_session(parse_model(text, {"table": table}), provider=PROVIDER)
    for _ in range(3):
        with pytest.raises(InvalidArgument, match=f"Gather 'embed': index {index} .* size 100"):
            session.run(None, {"i": np.array([0, index, 1])})
        assert_same_bits(session.run(None, {"i": np.array([0, -100, 99])}), [table[[0, 0, 99]]])


def test_the_memory_limit_counts_the_devices_memory():
    with pytest.raises(MemoryExceeded, match="memory limit"):
        make_session(layer(8192), provider=PROVIDER, memory_limit="3MB")
    text = "g (float[?,1] x) => (float[1,1] y) { p = Mul(x, w) y = ReduceMax(p) }"
    model = parse_model(text, {"w": random_array(1000)})
    session = make_session(model, provider=PROVIDER, memory_limit="3MB")
    with pytest.raises(MemoryExceeded, match="memory limit"):
        session.run(None, {"x": random_array((1000, 1))})
    feeds = {"x": random_array((10, 1))}
    assert_agrees(session.run(None, feeds), run_sard(model, feeds))


def test_a_run_times_out_between_launches():
    products = " ".join(f"y{i + 1} = MatMul(y{i}, y0)" for i in range(500))
    model = parse_model(f"g (float[?,?] y0) => (float[?,?] y500) {{ {products} }}")
    session = make_session(model, provider=PROVIDER, timeout=0.001)
    with pytest.raises(TimeoutExceeded):
        session.run(None, {"y0": np.eye(400, dtype=np.float32)})


@pytest.mark.parametrize("operator", ["MoE", "QMoE"])
def test_half_precision_experts_take_the_fast_path_of_the_cpu(operator):
    feeds = {"x": random_array((3, 32), np.float16), "logits": random_array((3, 4), np.float16, 1)}
    constants = {}
    for seed in (2, 3):
        if operator == "MoE":
            constants[f"w{seed}"] = random_array((4, 32, 32), np.float16, seed)
        else:
            constants[f"w{seed}"] = random_array((4, 32, 16), np.uint8, seed)
            constants[f"scales{seed}"] = random_array((4, 32), np.float16, seed) / 16
        constants[f"bias{seed}"] = random_array((4, 32), np.float16, seed + 2)
    model = node_model(operator, feeds | constants, constants=constants, domain="com.microsoft")
    assert kernels_by_place(model, feeds)[1] == ["moe"]
    agrees(model, feeds)
