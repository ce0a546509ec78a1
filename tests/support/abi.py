"""The two libraries with ONNX Runtime's C ABI, and the tour of it in tests/abi/host."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from . import parse_model
from .command import BUILD, ROOT
from .host import run_in_build

SARDS_LIBRARY = Path(BUILD, "lib/sard/libonnxruntime.so.1")
REAL_NAME = "onnxruntime.dll" if os.name == "nt" else "libonnxruntime.so.*"
REAL_LIBRARY = next(Path(onnxruntime.__path__[0], "capi").glob(REAL_NAME))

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
_EVERY_KIND = """<i = -3, f = 0.5, s = "text", is = [4, 5], fs = [1.5, 2.5], ss = ["a", "bc"],
    t = int64[2] {6, 7}>"""
_CUSTOM = f"""(float[N] x, string[1] word) =>
    (int64 states, string[1] report, string[1] shapes, float[N] fourth, string[L] letters,
     int64 which, float[N] first, float[N] second) <int64[2] pair = {{8, 9}}> {{
    states = kernels.States()
    [described] report = kernels.Describe{_EVERY_KIND}(x, , pair)
    [shaped] shapes = kernels.Shaped{_EVERY_KIND}(x)
    fourth = kernels.Fourth(x)
    letters = kernels.Spell(word)
    which = kernels.Which(pair)
    first, second = kernels.Copy(fourth, x)
}}"""


def custom_model(text=_CUSTOM, opset=1):
    """A model that may use the operators of tests/abi/library."""
    return parse_model(f'<ir_version: 10, opset_import: ["": 21, "kernels": {opset}]> g {text}')


def compile_kernels(folder, *flags):
    """Builds tests/abi/library as kernels.so."""
    sources = sorted((ROOT / "tests/abi/library").glob("*.c*"))
    strict = ["-Wall", "-Wextra", "-Werror", "-fvisibility=hidden", "-shared", "-fPIC"]
    library = folder / "kernels.so"
    words = [*strict, f"-I{ROOT}/src", f"-I{ROOT}/include", *sources, *flags, "-lstdc++"]
    subprocess.run(["cc", *words, "-o", library], check=True)
    return library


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
    onnx.save(custom_model(), folder / "custom.onnx")
    compile_kernels(folder)
    write_adapter(folder / "bias.onnx_adapter", bias=np.float32([100, 200, 300]))
    return folder


def tour(build, folder, mode, *library):
    """The lines that the tour prints."""
    return run_in_build(build, "abi/host/abi_host", folder, mode, *library).stdout.splitlines()
