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
