"""LinearAttention and CausalConvWithState."""

import numpy as np
import pytest

from support import assert_same_bits, node_model, random_array, run_sard
from support.fast import check_fast

BATCH, TOKENS, HEADS, ROWS, COLUMNS = 2, 5, 3, 9, 75


def tokens(width, seed):
    return random_array([BATCH, TOKENS, width], seed=seed) / 3


@pytest.mark.parametrize(
    ("rule", "decay_width", "beta_width", "has_past"),
    [
        ("gated_delta", HEADS, HEADS, True),
        ("gated_delta", HEADS * ROWS, 1, False),
        ("gated", HEADS * ROWS, 0, True),
        ("delta", 0, HEADS, True),
        ("linear", 0, 0, False),
    ],
)
def test_linear_attention(rule, decay_width, beta_width, has_past):
    feeds = {
        "q": tokens(2 * HEADS * ROWS, 0),
        "k": tokens(HEADS * ROWS, 1),
        "v": tokens(HEADS * COLUMNS, 2),
        "past": random_array([BATCH, HEADS, ROWS, COLUMNS]) if has_past else None,
        "decay": -np.abs(tokens(decay_width, 3)) if decay_width else None,
        "beta": tokens(beta_width, 4) if beta_width else None,
    }
    settings = {"q_num_heads": 2 * HEADS, "kv_num_heads": HEADS, "update_rule": rule}
    model = node_model("LinearAttention", feeds, outputs=2, opset=27, dynamic=True, **settings)
    feeds = {name: x for name, x in feeds.items() if x is not None}
    check_fast(model, feeds, ["linear_attention"], 1e-6, list(feeds))
    if has_past:
        whole, state = run_sard(model, feeds), feeds["past"]
        for token in range(TOKENS):
            one = {name: x[:, token : token + 1] for name, x in feeds.items()}
            y, state = run_sard(model, one | {"past": state})
        assert_same_bits([y, state], [whole[0][:, -1:], whole[1]])


@pytest.mark.parametrize(("taps", "length"), [(4, 1), (4, 300), (3, 11)])
@pytest.mark.parametrize("has_past", [False, True])
def test_causal_conv(taps, length, has_past):
    feeds = {"x": random_array([2, 37, length]), "w": random_array([37, 1, taps], seed=1)}
    if has_past:
        feeds |= {"b": random_array([37], seed=2), "past": random_array([2, 37, taps - 1], seed=3)}
    settings = {"activation": "silu" if has_past else "none", "opset": 27, "dynamic": True}
    model = node_model("CausalConvWithState", feeds, outputs=2, constants=["w"], **settings)
    check_fast(model, feeds, "causal_conv", 1e-6, ["x", "past"])
