"""onnxruntime-genai's int4 SmolLM2 decodes on the GPU provider, with its cache in place there."""

import json
from pathlib import Path

import pytest

from support import make_session
from support.converted import least_cosine
from support.decoder import Decoding
from support.gpu import PROVIDER, TRANSFERS

SLOTS, HEAD_SIZE = 512, 64


@pytest.mark.parametrize("model", ["smollm2-135m-int4"], indirect=True)
def test_int4_smollm2_has_no_compute_node_on_the_host_and_agrees_with_the_cpu(model, tmp_path):
    session = make_session(model.path, provider=PROVIDER, profile_prefix=f"{tmp_path}/t")
    ours = Decoding(session, PROVIDER, SLOTS, head_size=HEAD_SIZE)
    # The CPU rounds the inputs of its products to 8 bits, except at the level `basic`.
    theirs = Decoding(make_session(model.path, "basic"), "cpu", SLOTS, head_size=HEAD_SIZE)
    tokens = model.inputs("short")["input_ids"]
    for length in range(tokens.shape[1], tokens.shape[1] + 3):
        logits, expected = (each.step(tokens, [length])[0] for each in (ours, theirs))
        assert least_cosine(logits, expected) >= 0.99999
        assert logits[-1].argmax() == expected[-1].argmax()
        tokens = expected[None, -1:].argmax(2)
    events = json.loads(Path(session.end_profiling()).read_text())
    on_host = {e["args"]["kernel"] for e in events if e["args"].get("provider") == "cpu"}
    assert on_host == TRANSFERS | {"shape"}
    assert [event["name"] for event in events].count("bind") == 2
