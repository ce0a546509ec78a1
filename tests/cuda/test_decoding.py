"""With its cache in place on the card, one CUDA graph serves every token of a decoder."""

import json
from pathlib import Path

import numpy as np
import pytest

from bench.gpu import decoding
from support import make_session
from support.decoder import Decoding, Sizes, make_decoder
from support.gpu import assert_agrees

CALLS = ("cuGraphLaunch", "cuLaunchKernel", "cuGraphCreate", "cuMemAlloc_v2", "cuMemHostAlloc")


@pytest.mark.parametrize("is_int4", [False, True])
def test_a_token_is_one_graph_launch_and_allocates_nothing(driver, is_int4):
    """The mask grows with each token, and the keys pass the end of a chunk."""
    model = make_decoder(Sizes(), np.float16, is_int4)
    ours = Decoding(make_session(model, provider="cuda", tactics="mma"), "cuda", 300)
    plain = Decoding(make_session(model, "none"), "cpu", 300)
    for length in range(124, 131):
        if length == 127:
            assert driver["cuGraphCreate"] > 0
            assert driver["cuMemAlloc_v2"] > 0
            driver.count(*CALLS, "ran:token_table", "ran:split_attention")
        step = [[length % 50]], [length]
        assert_agrees([ours.step(*step)], [plain.step(*step)], 1e-2)
    assert [driver[name] for name in CALLS] == [4, 0, 0, 0, 0]
    assert (driver["ran:token_table"], driver["ran:split_attention"]) == (4, 8)


def test_a_token_binds_nothing(driver, tmp_path):
    session = make_session(make_decoder(Sizes()), provider="cuda", profile_prefix=f"{tmp_path}/t")
    ours = Decoding(session, "cuda", 300)
    for length in (5, 6, 7, 300):
        ours.step([[3]], [length])
    events = json.loads(Path(session.end_profiling()).read_text())
    assert [event["name"] for event in events if event["name"].startswith("bind")] == ["bind"]
    kernels = {e["args"]["kernel"] for e in events if e["args"].get("provider") == "cpu"}
    assert kernels == {"shape", "upload", "download"}


def test_gpu_check_times_decoding(driver, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(decoding, "median_seconds", lambda call, _: (call(), 0.002)[1])
    decoding.time_decoders("cuda", "int4", True, tmp_path)
    lines = capsys.readouterr().out.splitlines()
    assert [line[:4] for line in lines] == ["ok  ", "time", "time", "time"]
    assert "context 300: 500.0 tokens a second" in lines[-1]
    # A token reads 37 kB of weights and 77 kB of cache in the time in which a copy moves 2 MiB.
    assert lines[-1].endswith(" 5% of a copy's 1.0 GB/s")
