"""Engines that someone has changed, with checksums that match, stay within their own memory."""

import contextlib

import numpy as np
import pytest
from onnx import helper, numpy_helper

import sard
from support import kernels_run, make_session, node_model, parse_model, random_array
from support.engines import preparing_again, read_sections, write_engine


def convolution(x, w, operator="Conv", **attributes):
    inputs = {"x": random_array(x), "w": random_array(w)}
    return node_model(operator, inputs, constants=["w"], **attributes), {"x": inputs["x"]}


def with_constants(operator, x, *constants, **attributes):
    names = [f"c{i}" for i in range(len(constants))]
    inputs = {"x": x} | dict(zip(names, constants, strict=True))
    return node_model(operator, inputs, constants=names, **attributes), {"x": x}


def weight_only(codes):
    text = "g (float[2, 128] x) => (y) { w = DequantizeLinear(codes, scale) y = MatMul(x, w) }"
    weights = {"codes": codes, "scale": np.float32(0.1)}
    return parse_model(text, weights), {"x": random_array((2, 128))}


def tied():
    text = "g (int64[3] x) => (y) { e = Gather(table, x) y = Gemm<transB = 1>(e, table) }"
    return parse_model(text, {"table": random_array((4096, 64))}), {"x": np.int64([0, 7, 4095])}


def forest():
    """Its indices are attributes, and so lie among the graph's words."""
    text = """g (float[2, 2] x) => (y) {
        y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 2, nodes_treeids = [0, 0, 0],
            nodes_nodeids = [0, 1, 2], nodes_featureids = [1, 0, 0],
            nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.0, 0.0, 0.0],
            nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0], target_treeids = [0, 0],
            target_nodeids = [1, 2], target_ids = [0, 1], target_weights = [1.0, 2.0]>(x) }"""
    model = parse_model(text)
    model.opset_import[1].version = 3
    return model, {"x": random_array((2, 2))}


def defaults():
    text = "g (float[2, 80] x, float[80] a, float[80] b) => (y) { s = Mul(x, a) y = Add(s, b) }"
    model = parse_model(text, {"a": random_array(80), "b": random_array(80)})
    return model, {"x": random_array((2, 80)), "a": random_array(80)}


BYTES = random_array((1, 16, 5, 5), np.uint8)
# A model for each kind of packed block, by a kernel that reads it.
PACKED = {
    "gemm": lambda: with_constants("MatMul", random_array((9, 40)), random_array((40, 24))),
    "conv": lambda: convolution((1, 16, 5, 5), (16, 16, 2, 2)),
    "winograd": lambda: convolution((1, 32, 28, 28), (32, 32, 3, 3), pads=[1] * 4),
    "depthwise": lambda: convolution((1, 16, 5, 5), (16, 1, 3, 3), group=16),
    "grouped": lambda: convolution((1, 16, 5, 5), (16, 2, 3, 3), group=8),
    "planar": lambda: convolution((1, 1, 4, 128), (1, 1, 3, 3)),
    "scatter": lambda: convolution((1, 16, 5, 5), (16, 16, 3, 3), "ConvTranspose", strides=[2, 2]),
    "recurrent": lambda: with_constants(
        "GRU",
        random_array((3, 2, 8)),
        random_array((1, 48, 8)),
        random_array((1, 48, 16)),
        hidden_size=16,
    ),
    "integer_gemm": lambda: with_constants(
        "MatMulInteger",
        BYTES.reshape(10, 40),
        random_array((40, 24), np.int8),
        np.uint8(3),
        np.int8(2),
    ),
    "integer_conv": lambda: with_constants(
        "ConvInteger", BYTES, random_array((16, 16, 3, 3), np.int8)
    ),
    "integer_depthwise": lambda: with_constants(
        "ConvInteger", BYTES, random_array((16, 1, 3, 3), np.int8), group=16
    ),
    "weight_only": lambda: weight_only(random_array((128, 128), np.int8)),
    "nibbles": lambda: with_constants(
        "MatMulNBits",
        random_array((2, 64)),
        random_array((32, 2, 16), np.uint8),
        random_array(64),
        random_array(32, np.uint8),
        domain="com.microsoft",
        K=64,
        N=32,
        bits=4,
        block_size=32,
        accuracy_level=4,
    ),
    "tied_embedding": tied,
}


def prepared_part(model, folder):
    """The sections of an engine that cannot fall back on its model."""
    sard.build(model.SerializeToString(), folder / "built.sard", provider="cpu")
    sections = dict(read_sections((folder / "built.sard").read_bytes()))
    return {kind: sections[kind] for kind in ("PRNT", "ROWS", "GRPH", "WGHT")}


def first_packed_byte(graphs):
    """The words end with a count, a hash, size and offset for each packed block, and a digest."""
    words = np.frombuffer(graphs, np.int64)
    count = next(count for count in range(1, 9) if words[-2 - 3 * count] == count)
    return int(words[1 - 3 * count])


@pytest.mark.parametrize("kernel", PACKED)
def test_packed_weights_are_only_numbers(tmp_path, kernel):
    """Whatever they hold, the run succeeds, so no index, count or offset is among them."""
    model, feeds = PACKED[kernel]()
    sections = prepared_part(model, tmp_path)
    constants = sections["WGHT"][: first_packed_byte(sections["GRPH"])]
    size = len(sections["WGHT"]) - len(constants)
    assert size > 0
    fillings = [np.random.default_rng(0).bytes(size)]
    fillings += [(word * size)[:size] for word in (b"\xff", b"\x7f", b"\1\0\0\x80")]
    for filling in fillings[: 1 if size > 1 << 19 else None]:
        engine = write_engine([*(sections | {"WGHT": constants + filling}).items()])
        with preparing_again() as messages:
            ran = kernels_run(engine, feeds)
        assert messages == []
        assert any(kernel in name for name in ran), ran


@pytest.mark.parametrize(
    "recipe",
    [
        forest,
        defaults,
        *(PACKED[name] for name in ("grouped", "integer_conv", "weight_only", "nibbles")),
    ],
    ids=["forest", "defaults", "grouped", "integer_conv", "weight_only", "nibbles"],
)
def test_any_word_of_the_graphs_may_be_wrong(tmp_path, recipe):
    model, feeds = recipe()
    sections = prepared_part(model, tmp_path)
    words = np.frombuffer(sections["GRPH"], np.int64)
    runs = tries = 0
    for place, word in enumerate(words.tolist()):
        for other in {word ^ 1, word ^ 8, 0, -1, 1 << 24} - {word}:
            changed = words.copy()
            changed[place] = other
            engine = write_engine([*(sections | {"GRPH": changed.tobytes()}).items()])
            tries += 1
            with contextlib.suppress(RuntimeError, ValueError):
                make_session(engine, threads=1, memory_limit="64MB").run(None, feeds)
                runs += 1
    assert 0 < runs < tries


@pytest.mark.parametrize(
    "wrong", [np.ones(80, np.uint8), np.ones(1, np.float32)], ids=["type", "shape"]
)
def test_a_default_that_does_not_fit_its_input_is_never_read_as_if_it_did(tmp_path, wrong):
    model, feeds = defaults()
    model.graph.ClearField("node")
    model.graph.node.extend(
        [
            helper.make_node("Cast", ["b"], ["c"], to=1),
            helper.make_node("Sum", ["x", "a", "c"], ["y"]),
        ]
    )
    model.graph.initializer[1].CopyFrom(numpy_helper.from_array(wrong, "b"))
    sard.build(model.SerializeToString(), tmp_path / "built.sard", provider="cpu")
    for source in (model, tmp_path / "built.sard"):
        with pytest.raises(RuntimeError, match=r"default.*input 'b' has"):
            make_session(source).run(None, feeds)
