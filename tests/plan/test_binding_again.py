"""While a cache grows, each token binds only the steps whose shapes change."""

import json
from pathlib import Path

import numpy as np
import pytest

import sard
from sard import OrtValue
from support import assert_same_bits, parse_model, random_array, run_sard

# `turned` is copied into another layout once, for a reader that changes and one that does not. `v`
# outlives the steps around it, and `flat` is reshaped by a target that is computed at each bind.
LAYER = """
    n@ = LayerNormalization(x@, ones) wide@ = Cast<to=1>(w) all@ = MatMul(n@, wide@)
    q@, k@, v@ = Split<axis=2, num_outputs=3>(all@)
    q4@ = Reshape(q@, heads) qt@ = Transpose<perm=[0,2,1,3]>(q4@)
    k4@ = Reshape(k@, heads) turned@ = Transpose<perm=[0,2,1,3]>(k4@)
    present@ = Concat<axis=2>(past@, turned@) kt@ = Transpose<perm=[0,1,3,2]>(present@)
    size@ = Shape<start=2, end=3>(present@) length@ = Cast<to=1>(size@)
    rest@ = Mod<fmod=1>(turned@, length@) bent@ = Asinh(turned@)
    s@ = MatMul(qt@, kt@) p@ = Softmax(s@) o@ = MatMul(p@, present@) mixed@ = Sum(o@, rest@, bent@)
    back@ = Transpose<perm=[0,2,1,3]>(mixed@) batch@ = Shape<end=1>(present@)
    tokens@ = Shape<start=1>(x@) target@ = Concat<axis=0>(batch@, tokens@)
    flat@ = Reshape(back@, target@) out@ = MatMul(flat@, m) gated@ = Mul(out@, v@)
    x# = Add(gated@, x@)"""
LAYERS = 3
SIZE = 80


def make_model():
    body = "".join(LAYER.replace("@", str(i)).replace("#", str(i + 1)) for i in range(LAYERS))
    pasts = "".join(f", float[B,2,P,{SIZE // 2}] past{i}" for i in range(LAYERS))
    presents = "".join(f", float[B,2,?,{SIZE // 2}] present{i}" for i in range(LAYERS))
    text = f"g (float[B,T,{SIZE}] x0{pasts}) => (float[B,T,{SIZE}] x{LAYERS}{presents}) {{{body}}}"
    constants = {
        "ones": np.ones(SIZE, np.float32),
        "w": (random_array([SIZE, 3 * SIZE]) / 9).astype(np.float16),
        "m": random_array([SIZE, SIZE], seed=1) / 9,
        "heads": [0, 0, 2, SIZE // 2],
    }
    return parse_model(text, constants)


class Decoder:
    def __init__(self, folder, threads=1):
        self.model = make_model()
        options = sard.SessionOptions()
        options.intra_op_num_threads = threads
        options.enable_profiling = True
        options.profile_file_prefix = str(folder / "trace")
        self.session = sard.InferenceSession(self.model.SerializeToString(), options)

    def start(self, batch):
        empty = np.zeros([batch, 2, 0, SIZE // 2], np.float32)
        self.batch, self.history = batch, [empty] * LAYERS
        self.pasts = [OrtValue.ortvalue_from_numpy(empty)] * LAYERS

    def step(self, tokens=1):
        """Checks the result against a session that binds for the first time."""
        x = random_array([self.batch, tokens, SIZE], seed=self.history[0].shape[2])
        names = ["x0", *(f"past{i}" for i in range(LAYERS))]
        values = [OrtValue.ortvalue_from_numpy(x), *self.pasts]
        y, *pasts = self.session.run_with_ort_values(None, dict(zip(names, values, strict=True)))
        wanted, *history = run_sard(self.model, dict(zip(names, [x, *self.history], strict=True)))
        assert_same_bits([y.numpy()], [wanted])
        self.pasts, self.history = pasts, history

    def binds(self):
        events = json.loads(Path(self.session.end_profiling()).read_text())
        return [event["name"] for event in events if event["cat"] == "Planner"]


@pytest.mark.parametrize("threads", [1, 3])
def test_tokens_give_the_bits_of_a_first_bind(tmp_path, threads):
    decoder = Decoder(tmp_path, threads)
    decoder.start(2)
    for tokens in [5] + [1] * 20:
        decoder.step(tokens)
    assert decoder.binds() == ["bind"] * 2 + ["bind_again"] * 19


def test_any_size_may_change(tmp_path):
    decoder = Decoder(tmp_path)
    for batch, lengths in [(1, [1, 1, 1, 30, 1, 1, 1]), (3, [2, 2, 2, 1, 0, 1, 1]), (1, [1] * 5)]:
        decoder.start(batch)
        for tokens in lengths:
            decoder.step(tokens)
    binds = decoder.binds()
    assert binds.count("bind_again") > binds.count("bind") > 2


def test_a_failed_bind_leaves_the_next_one_sound(tmp_path):
    decoder = Decoder(tmp_path)
    decoder.start(1)
    for _ in range(4):
        decoder.step()
    sound = decoder.pasts[1]
    decoder.pasts[1] = OrtValue.ortvalue_from_numpy(random_array([2, 2, 4, SIZE // 2]))
    with pytest.raises(sard.capi.onnxruntime_pybind11_state.InvalidArgument, match="Concat"):
        decoder.step()
    decoder.pasts[1] = sound
    for _ in range(3):
        decoder.step()
    assert decoder.binds()[-3:] == ["bind", "bind_again", "bind_again"]
