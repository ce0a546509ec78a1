import os

import numpy as np
import pytest
from onnx import helper

from support import parse_model, random_array

# Other tests of the same process fork, and their children do not use gRPC.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"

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


@pytest.fixture(scope="session")
def add_echo():
    """Adds a model that returns its list of elements to a repository, under the type's name."""

    def add(repository, dtype):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        x, y = (helper.make_tensor_value_info(name, kind, ["N"]) for name in "xy")
        graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "g", [x], [y])
        folder = repository / np.dtype(dtype).name / "1"
        folder.mkdir(parents=True)
        (folder / "model.onnx").write_bytes(helper.make_model(graph).SerializeToString())

    return add
