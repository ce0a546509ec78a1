import numpy as np
import pytest

from support import node_model, random_array, run_sard
from support.fast import check_fast, transposed_last

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def recurrent(operator, sizes, *, full=True, constants=("w", "r"), outputs=None, **attributes):
    steps, batch, inputs, hidden = sizes
    directions = 2 if attributes.get("direction") == "bidirectional" else 1
    rows, order = GATES[operator] * hidden, -1 if attributes.get("layout") else 1
    feeds = {
        "x": random_array([*(steps, batch)[::order], inputs]),
        "w": random_array([directions, rows, inputs], seed=1) / np.float32(inputs + 1) ** 0.5,
        "r": random_array([directions, rows, hidden], seed=2) / np.float32(2 * hidden) ** 0.5,
    }
    if full:
        state = [*(directions, batch)[::order], hidden]
        feeds["bias"] = random_array([directions, 2 * rows], seed=3)
        feeds["lengths"] = (steps - np.arange(batch, dtype=np.int32)) % (steps + 1)
        feeds["h"] = random_array(state, seed=4)
        if operator == "LSTM":
            feeds["c"] = random_array(state, seed=5)
            feeds["peepholes"] = random_array([directions, 3 * hidden], seed=6) / 4
    outputs = outputs or (3 if operator == "LSTM" else 2)
    settings = {"constants": constants, "outputs": outputs, "dynamic": True, "hidden_size": hidden}
    return node_model(operator, feeds, **settings, **attributes), feeds


@pytest.mark.parametrize("operator", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("layout", [0, 1])
def test_every_input(operator, direction, layout):
    model, feeds = recurrent(operator, (5, 7, 9, 37), direction=direction, layout=layout)
    check_fast(model, feeds, "recurrent", batched=["x", "lengths", "h", "c"] * layout)


@pytest.mark.parametrize("operator", GATES)
@pytest.mark.parametrize("sizes", [(3, 1, 20, 390), (2, 110, 1, 3), (0, 9, 4, 8), (9, 2, 0, 5)])
@pytest.mark.parametrize("constants", [(), ("w", "r")])
def test_sizes(operator, sizes, constants):
    check_fast(*recurrent(operator, sizes, full=False, constants=constants), ["recurrent"])


@pytest.mark.parametrize("operator", GATES)
def test_large_weights_are_read_in_alternating_order(operator):
    model, feeds = recurrent(operator, (5, 3, 9, 277), direction="bidirectional", layout=1)
    check_fast(model, feeds, "recurrent", batched=["x", "lengths", "h", "c"])


@pytest.mark.parametrize(
    ("operator", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1, "clip": 0.7}),
        ("GRU", {"activations": ["HardSigmoid", "Elu"]}),
        ("LSTM", {"input_forget": 1, "clip": 0.7}),
        ("LSTM", {"activations": ["Softsign", "LeakyRelu", "Softplus"]}),
        ("RNN", {"activations": ["Relu"]}),
    ],
)
def test_attributes(operator, attributes):
    check_fast(*recurrent(operator, (6, 3, 9, 21), **attributes), ["recurrent"])


def test_joining_the_directions_costs_no_copy():
    model, feeds = recurrent("LSTM", (5, 3, 9, 21), outputs=1, direction="bidirectional")
    check_fast(transposed_last(model, [0, 2, 1, 3]), feeds, ["recurrent"])


def test_a_length_beyond_the_input_is_refused():
    model, feeds = recurrent("GRU", (5, 3, 9, 21))
    with pytest.raises(RuntimeError, match=r"GRU.*sequence_lens holds 6"):
        run_sard(model, feeds | {"lengths": np.int32([1, 6, 2])})


def quantized_lstm(dtype, batch, hidden, directions):
    draw, gates = np.random.default_rng(0), (directions, 4 * hidden)
    feeds = {"x": random_array([3, batch, 5])}
    for name, depth in [("w", 5), ("r", hidden)]:
        feeds[name] = draw.integers(0, 256, (directions, depth, gates[1]), np.uint8).view(dtype)
    feeds["bias"] = random_array([directions, 8 * hidden], seed=1)
    feeds["lengths"] = 3 - np.arange(batch, dtype=np.int32) % 4
    feeds |= {"h": random_array([directions, batch, hidden], seed=2), "c": None, "peepholes": None}
    for name, shape in [("w", gates[:1]), ("r", gates)]:
        feeds[f"{name}_scale"] = draw.uniform(1e-4, 3e-4, shape).astype(np.float32)
        feeds[f"{name}_zero"] = (draw.integers(-9, 9, shape) + 128 * (dtype == np.uint8)).astype(
            dtype
        )
    constants = [name for name in feeds if name[0] in "wr"]
    direction = "bidirectional" if directions == 2 else "forward"
    settings = {"outputs": 3, "hidden_size": hidden, "direction": direction}
    model = node_model(
        "DynamicQuantizeLSTM", feeds, constants=constants, domain="com.microsoft", **settings
    )
    return model, feeds


@pytest.mark.parametrize(
    ("dtype", "batch", "hidden", "directions"), [(np.int8, 5, 67, 2), (np.uint8, 1, 531, 1)]
)
def test_a_quantized_lstm_keeps_its_state_weights_in_bytes(dtype, batch, hidden, directions):
    check_fast(*quantized_lstm(dtype, batch, hidden, directions), "recurrent_bytes")


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_state_that_is_not_finite_spoils_only_its_sample_of_a_quantized_lstm(value):
    model, feeds = quantized_lstm(np.int8, 2, 67, 1)
    feeds["h"][0, 0, 66], feeds["h"][0, 1] = value, 0
    y, *_ = run_sard(model, feeds)
    assert np.isnan(y).mean(axis=(0, 1, 3)).tolist() == [1, 0]
