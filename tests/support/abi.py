"""The two libraries with ONNX Runtime's C ABI, and the tour of it in tests/abi/host."""

import re
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from . import parse_model
from .command import BUILD, ROOT
from .host import run_in_build

SARDS_LIBRARY = Path(BUILD, "lib/sard/libonnxruntime.so.1")
REAL_LIBRARY = next(Path(onnxruntime.__path__[0], "capi").glob("libonnxruntime.so.*"))

_LINEAR = """linear (float[N, 3] x, float[3] bias) => (float[N, 3] y, float total, scaled)
    <float[3] w = {2, 4, 8}, float[3] bias = {10, 20, 30}> {
    scaled = Mul(x, w)
    y = Add(scaled, bias)
    total = ReduceSum<keepdims = 0>(y)
}"""
_OTHERS = {
    "kinds": """g (string[K] words, seq(float[]) items, map(string, float[]) counts,
                   optional(float[2]) maybe) =>
        (string[K] same, seq(float[]) longer, seq(map(int64, float[])) labelled, bool has,
         optional(float[2]) passed, optional(float[2]) nothing) {
        same = Identity(words)
        vector = ai.onnx.ml.DictVectorizer<string_vocabulary = ["a", "b", "c"]>(counts)
        longer = SequenceInsert(items, vector)
        labelled = ai.onnx.ml.ZipMap<classlabels_int64s = [30, 10, 20]>(vector)
        has = OptionalHasElement(maybe)
        passed = Identity(maybe)
        nothing = Optional<type: type_proto = float[2]>()
    }""",
    "cache": """g (float[1, 1, 8] token, float[1, 1, P, 8] past_keys, float[1, 1, P, 8] past_values,
                   int32[1] last, int32 total) =>
        (float[1, 1, 8] mixed, float[1, 1, T, 8] keys, float[1, 1, T, 8] values) {
        mixed, keys, values = com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1>(
            token, token, token, past_keys, past_values, last, total)
    }""",
    "endless": """g (float[1, 3] x) => (float[1, 3] y)
        <int64 turns = {1000000000000}, bool go = {1}> {
        y = Loop(turns, go, x) <body = b (int64 i, bool c, float[] a) => (bool d, float[] n) {
            d = Identity(c)
            n = Neg(a)
        }>
    }""",
    "unknown": "g (float[1] x) => (float[1] y) { y = Unheard(x) }",
}


def slots():
    """Each slot of OrtApi in order, as its name and its macro in api.inc."""
    text = (ROOT / "src/onnxruntime/api.inc").read_text()
    found = re.findall(r"^(?:(FUNCTION)\([^,]+,\s*|(STATUS|ABSENT|EMPTY)\(\s*)(\w+)", text, re.M)
    return [(name, function or other) for function, other, name in found]


def write_adapter(path, **parameters):
    adapter = onnxruntime.AdapterFormat()
    from_numpy = onnxruntime.OrtValue.ortvalue_from_numpy
    adapter.set_parameters({name: from_numpy(array) for name, array in parameters.items()})
    adapter.export_adapter(str(path))


def write_tour_models(folder):
    linear = parse_model(_LINEAR)
    linear.producer_name, linear.domain, linear.model_version = "tour", "org.example", 7
    linear.doc_string, linear.graph.doc_string = "A model", "A graph"
    onnx.helper.set_model_props(linear, {"voice": "é", "rate": "16000"})
    linear.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    onnx.save(linear, folder / "linear.onnx")

    weights = linear.graph.initializer[0]
    weights.ClearField("float_data")
    weights.data_location = onnx.TensorProto.EXTERNAL
    for key, text in {"location": "weights.bin", "offset": "0", "length": "12"}.items():
        weights.external_data.add(key=key, value=text)
    (folder / "external.onnx").write_bytes(linear.SerializeToString())

    for name, text in _OTHERS.items():
        onnx.save(parse_model(text), folder / f"{name}.onnx")
    write_adapter(folder / "bias.onnx_adapter", bias=np.float32([100, 200, 300]))
    return folder


def tour(build, folder, mode, *library):
    """The lines that the tour prints."""
    return run_in_build(build, "abi/host/abi_host", folder, mode, *library).stdout.splitlines()
