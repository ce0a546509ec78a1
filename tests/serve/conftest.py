import numpy as np
import pytest

from support import parse_model, random_array

MODELS = {
    "types": """g (float16[N,2] half, int64[N] whole, bool[N] flag, string[N] word)
        => (float16[N,2] halves, int64[N] wholes, bool[N] flags, string[N] words) {
        halves = Add(half, half)  wholes = Neg(whole)  flags = Not(flag)
        words = StringConcat(word, word) }""",
    "dense": "g (float[N,L,24] x) => (float[N,L,40] y) { m = MatMul(x, w)  y = Gelu(m) }",
    "lookup": "g (int64[N] index) => (float[N,40] y) { y = Gather(w, index) }",
    # Runs for as many trips as it is told.
    "slow": """g (int64 trips, float[N] x) => (float[N] y) {
        y = Loop(trips, , x) <body = b (int64 i, bool c, float[N] v) => (bool d, float[N] u) {
            d = Identity(c)  u = Neg(v) }> }""",
    "zipped": """g (float[N,2] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s=[3, 7]>(x) }""",
    "quantising": """g (float[N,2] x) => (float[N,2] y) {
        q, scale, zero = DynamicQuantizeLinear(x)  y = DequantizeLinear(q, scale, zero) }""",
    "mixing": "g (float[N,2] x) => (float[N,2] y) { top = ReduceMax(x)  y = Div(x, top) }",
    "fixed": "g (float[1,2] x) => (float[1,2] y) { y = Neg(x) }",
}


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    """The path of each model, by name."""
    folder = tmp_path_factory.mktemp("models")
    for name, text in MODELS.items():
        model = parse_model(text, {"w": random_array([24, 40], np.float32)})
        (folder / f"{name}.onnx").write_bytes(model.SerializeToString())
    return {name: folder / f"{name}.onnx" for name in MODELS}
