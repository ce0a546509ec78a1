"""Models that ONNX Runtime saved at its default level, in its blocked layout."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import sard
from support import assert_close, kernels_run, make_session, parse_model, random_array, run_sard

DOMAIN = "com.microsoft.nchwc"
NETWORK = """g (float[N, 3, H, W] x, float[N, H, W, 20] last) => (float[] y, float[] z, float[] t) {
    stem = Conv<pads = [1, 1, 1, 1]>(x, w_stem, b)
    active = Relu(stem)
    first = Transpose<perm = [0, 3, 1, 2]>(last)
    side = Conv(first, w_side)
    deep = Conv<group = 16, pads = [1, 1, 1, 1]>(active, w_deep, b)
    sum = Add(deep, side)
    rectified = Relu(sum)
    mean = GlobalAveragePool(rectified)
    squeezed = Conv(mean, w_gate, b)
    gate = Sigmoid(squeezed)
    gated = Mul(rectified, gate)
    normal = BatchNormalization(gated, b, b, b, variance)
    wide = Conv(normal, w_wide)
    pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(wide)
    averaged = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(wide)
    joined = Concat<axis = 1>(pooled, averaged)
    grouped = Conv<group = 2>(joined, w_grouped)
    swished = HardSwish(grouped)
    large = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(
        swished, "", scales)
    head = Conv(large, w_head)
    y = Resize<mode = "linear">(head, "", scales)
    z = GlobalMaxPool(grouped)
    t = Transpose<perm = [0, 2, 3, 1]>(head)
}"""
SHAPES = {
    "w_stem": (16, 3, 3, 3),
    "w_gate": (16, 16, 1, 1),
    "w_side": (16, 20, 1, 1),
    "w_deep": (16, 1, 3, 3),
    "w_wide": (32, 16, 1, 1),
    "w_grouped": (32, 32, 1, 1),
    "w_head": (5, 32, 1, 1),
    "b": (16,),
}


def saved_by_onnxruntime(model, path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path), 3
    onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return {node.op_type for node in onnx.load(path).graph.node if node.domain == DOMAIN}


@pytest.mark.parametrize("level", ["none", "all"])
def test_a_network_with_every_operator(tmp_path, level, caplog):
    weights = {name: random_array(shape, seed=len(name)) / 3 for name, shape in SHAPES.items()}
    weights |= {"scales": np.float32([1, 1, 2, 2])}
    model = parse_model(NETWORK, weights | {"variance": np.ones(16, np.float32)}, opset=17)
    path = tmp_path / "saved.onnx"
    assert len(saved_by_onnxruntime(model, path)) == 8
    assert "Reshape" in {node.op_type for node in onnx.load(path).graph.node}
    feeds = {"x": random_array((2, 3, 6, 8)), "last": random_array((2, 6, 8, 20))}
    expected = run_sard(model, feeds, "none")
    assert_close(run_sard(path, feeds, level), expected)
    sard.build(path, tmp_path / "plain.onnx", optimize=level)
    assert DOMAIN not in {node.domain for node in onnx.load(tmp_path / "plain.onnx").graph.node}
    assert_close(run_sard(tmp_path / "plain.onnx", feeds), expected)
    assert not caplog.records


def chain(channels, is_trained, block=None):
    """3x3 convolutions, as they are or as ONNX Runtime writes them for that block size."""
    random = np.random.default_rng(1)
    domain, nodes, weights = DOMAIN if block else "", [], []
    if block:
        reads_blocks = channels[0] >= block
        kind = ("ReorderInput", DOMAIN) if reads_blocks else ("Identity", "")
        nodes.append(helper.make_node(kind[0], ["x"], ["v0"], domain=kind[1]))
    for i, (inputs, outputs) in enumerate(itertools.pairwise(channels)):
        w = random.normal(size=(outputs, inputs, 3, 3)) / np.sqrt(9 * inputs)
        if is_trained:
            w *= random.lognormal(0, 0.3, (outputs, 1, 1, 1))
            w *= random.lognormal(0, 0.3, (1, inputs, 1, 1))
        if block:
            inner = block if i or reads_blocks else 1
            w = np.pad(w, [(0, -outputs % block), (0, -inputs % inner), (0, 0), (0, 0)])
            blocks = w.reshape(-1, block, w.shape[1] // inner, inner, 9)
            w = blocks.transpose(0, 2, 4, 3, 1).reshape(w.shape)
        weights.append(numpy_helper.from_array(w.astype(np.float32), f"w{i}"))
        source = f"v{i}" if block or i else "x"
        nodes.append(
            helper.make_node("Conv", [source, f"w{i}"], [f"v{i + 1}"], domain=domain, pads=[1] * 4)
        )
    last = {"domain": DOMAIN, "channels": channels[-1]} if block else {}
    nodes.append(
        helper.make_node("ReorderOutput" if block else "Identity", nodes[-1].output, ["y"], **last)
    )
    model = parse_model(f"g (float[1, {channels[0]}, 8, 8] x) => (float[] y) {{}}")
    model.graph.node.extend(nodes)
    model.graph.initializer.extend(weights)
    model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
    return model


@pytest.mark.parametrize("block", [8, 16])
@pytest.mark.parametrize(
    ("channels", "is_trained", "is_told"),
    [
        ((3, 16, 20), False, False),
        ((8, 16, 16), False, False),
        ((16, 64, 64, 64), True, False),
        ((16, 64, 64, 64), False, True),
    ],
)
def test_both_block_sizes(block, channels, is_trained, is_told, caplog):
    feeds = {"x": random_array((1, channels[0], 8, 8))}
    original, blocked = chain(channels, is_trained), chain(channels, is_trained, block)
    options = {"nchwc_block": block} if is_told else {}
    assert_close(run_sard(blocked, feeds, **options), run_sard(original, feeds))
    assert not caplog.records
    if channels[-1] % 16 == 0:
        assert kernels_run(blocked, feeds, **options) == kernels_run(original, feeds)


def test_a_model_that_hides_its_block_size_is_taken_as_this_processors(tmp_path, caplog):
    original, feeds = chain((16, 64, 64, 64), False), {"x": random_array((1, 16, 8, 8))}
    assert "Conv" in saved_by_onnxruntime(original, tmp_path / "saved.onnx")
    assert_close(run_sard(tmp_path / "saved.onnx", feeds), run_sard(original, feeds))
    assert "nchwc_block" in caplog.text


@pytest.mark.parametrize("reader", ["Softmax", "Identity"])
def test_a_blocked_value_that_escapes_is_refused(reader):
    model = chain((8, 8), False, 8)
    model.graph.node[-1].CopyFrom(helper.make_node(reader, ["v1"], ["y"]))
    with pytest.raises(RuntimeError, match="cannot undo ONNX Runtime's NCHWc layout"):
        make_session(model)
