"""Writes what the fuzzers start from, into a folder for each kind of input."""

import contextlib
import io
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from PIL.PngImagePlugin import PngInfo
from tritonclient.grpc import service_pb2

import sard
from random_graphs.generate import generate
from support import node_model, parse_model, random_array, raw_grpc
from support.abi import write_adapter
from support.command import DEMO, ROOT

from .models import LARGEST_SEED, save, seed_of

RECORDED_TESTS = ["tests/ops", "tests/cpu", "tests/optimize", "tests/plan", "tests/reader"]
NUMBERS = {
    "FP32": np.float32,
    "FP16": np.float16,
    "FP64": np.float64,
    "INT64": np.int64,
    "UINT8": np.uint8,
    "UINT64": np.uint64,
    "BOOL": np.bool_,
}
ARRAYS = [
    random_array(shape, dtype)
    for dtype in [*NUMBERS.values(), np.int16, np.complex64]
    for shape in [(), (0, 2), (2, 3)]
]


def _official_cases():
    for case in sorted(Path(onnx.__path__[0], "backend/test/data").glob("*/*/model.onnx")):
        if case.stat().st_size > 20_000:
            continue
        model, feeds = onnx.load(case), {}
        files = sorted(case.parent.glob("test_data_set_0/input_*.pb"))
        for port, file in zip(model.graph.input, files, strict=False):
            if port.type.HasField("tensor_type"):
                feeds[port.name] = numpy_helper.to_array(onnx.load_tensor(file))
        yield model, feeds


def models(folder):
    """onnx's own cases, random graphs, and the models that the project's tests run."""
    cases = [*_official_cases(), *((m, feeds[0]) for m, feeds in map(generate, range(300)))]
    for seed in filter(None, (seed_of(*case) for case in cases)):
        save(folder, seed)
    before = len(list(folder.iterdir()))
    subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "fuzz.recorder",
            *RECORDED_TESTS,
        ],
        cwd=ROOT,
        env=os.environ | {"SARD_FUZZ_SEEDS": str(folder)},
        stdout=subprocess.DEVNULL,
        check=False,  # some of the tests fail when they are cut short
    )
    assert len(list(folder.iterdir())) > before, "the tests gave no seeds"


def large_models(folder):
    """Weights that are large enough to be skipped, in an initializer, a node and a subgraph."""
    weights = numpy_helper.from_array(np.zeros(4200, np.float32), "y")
    outputs = [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)]
    plain = helper.make_graph([], "g", [], outputs, [weights])
    constant = helper.make_node("Constant", [], ["y"], value=weights)
    branch = helper.make_node("If", ["flag"], ["y"], then_branch=plain, else_branch=plain)
    flag = helper.make_tensor_value_info("flag", TensorProto.BOOL, [])
    for graph in [
        plain,
        *(helper.make_graph([n], "g", [flag], outputs) for n in (constant, branch)),
    ]:
        save(folder, helper.make_model(graph).SerializeToString())


def engines(folder):
    save(folder, (ROOT / "tests/engine/version1.sard").read_bytes())
    built = folder / "built.sard"
    for source in sorted(ready(folder.parent, models).iterdir())[::3]:
        with contextlib.suppress(Exception):  # the tests run broken models too
            sard.build(source, built, provider="cpu")
            if built.stat().st_size <= LARGEST_SEED:
                save(folder, built.read_bytes())
    built.unlink(missing_ok=True)


def arrays(folder):
    strings = [np.array(["é", "text"]), np.array([b"ab", b""])]
    for array in [*ARRAYS, *strings, ARRAYS[2].T, ARRAYS[2].astype(">f4"), np.zeros(2, "V2")]:
        for version in [(1, 0), (2, 0), (3, 0)]:
            file = io.BytesIO()
            np.lib.format.write_array(file, array, version)
            save(folder, file.getvalue())


def archives(folder):
    for write in (np.savez, np.savez_compressed):
        for count in (0, 1, 3):
            file = io.BytesIO()
            write(file, *ARRAYS[:count])
            save(folder, file.getvalue())


def tensor_protos(folder):
    for array in ARRAYS:
        save(folder, numpy_helper.from_array(array, "x").SerializeToString())
    for number in range(TensorProto.FLOAT, TensorProto.INT2 + 1):
        values = ["a", "", "é"] if number == TensorProto.STRING else [1, 0, 1]
        save(folder, helper.make_tensor("x", number, [3], values).SerializeToString())


def documents(folder):
    texts = [
        "[[1, 0], [1, 1]]",
        "[NaN, -Infinity, 1e3, 0.5]",
        '["a\\u0000", "é"]',
        "[[], []]",
        "null",
        "[18446744073709551615, true]",
        '{"shape": [2, 1], "data": [1, 0]}',
        '{"1": 1, "2": 0}',
        '[{"1": 1}]',
    ]
    for text in texts:
        for number in range(TensorProto.INT2 + 1):
            save(folder, bytes([number, number + len(text)]) + text.encode())


def _served():
    """Each is a model and its inputs."""
    for array in [
        *(random_array((2, 3), t) for t in NUMBERS.values()),
        np.array([["a", "é"]], object),
    ]:
        yield node_model("Transpose", {"x": array}, dynamic=True, perm=[0, 1]), {"x": array}
    x, places = random_array((2, 3)), np.int64([1, 0])
    for text in [
        "g (float[N,3] x, int64[N] i) => (y, z) { y = Gather(x, i)  z = NonZero(x) }",
        "g (float[N,3] x, int64[N] i) => (y) { y = Expand(x, i) }",
        "g (float[N,3] x, int64[N] i) => (seq(float) y) { y = SplitToSequence(x) }",
        """g (float[N,3] x, int64[N] i) => (seq(map(int64, float)) y) {
            y = ai.onnx.ml.ZipMap<classlabels_int64s=[1, 2, 3]>(x) }""",
    ]:
        yield parse_model(text), {"x": x, "i": places}


def served_models(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for index, (model, _) in enumerate(_served()):
        onnx.save(model, folder / f"{index}.onnx")


def _binary(array):
    if array.dtype != object:
        return array.tobytes()
    return b"".join(len(s.encode()).to_bytes(4, "little") + s.encode() for s in array.flat)


def requests(folder):
    """See targets/http.c for the first two bytes."""
    names = {np.dtype(dtype): name for name, dtype in NUMBERS.items()}
    for index, (model, feeds) in enumerate(_served()):
        plain, binary = [], []
        for name, x in feeds.items():
            port = {"name": name, "datatype": names.get(x.dtype, "BYTES"), "shape": x.shape}
            plain.append(port | {"data": x.ravel().tolist()})
            binary.append(port | {"parameters": {"binary_data_size": len(_binary(x))}})
        wanted = [{"name": model.graph.output[0].name, "parameters": {"binary_data": True}}]
        data = b"".join(map(_binary, feeds.values()))
        parameters = {"binary_data_output": False, "timeout": 1000}
        for route, body, tail in [
            (0, {"id": "7", "inputs": plain, "parameters": parameters}, b""),
            (0, {"inputs": binary, "outputs": wanted}, b"\0" + data),
            (1, {name: x.tolist() for name, x in feeds.items()}, b""),
        ]:
            for is_batched in (0, 2):
                save(folder, bytes([index, route | is_batched]) + json.dumps(body).encode() + tail)
        save(folder, bytes([index, 0, 0]) + data)
        classes = [{"name": wanted[0]["name"], "parameters": {"classification": 2}}]
        save(folder, bytes([index, 0]) + json.dumps({"inputs": plain, "outputs": classes}).encode())
    numbers = "[[1.00000005960464477539062500001, 2049.0, 4.9e-324], [9007199254740993, -0, 1E+22]]"
    for index in range(len(NUMBERS)):
        save(folder, bytes([index, 1]) + f'{{"\\u0078": {numbers}}}'.encode())


TYPED_CONTENTS = {"b": "bool", "i": "int", "u": "uint", "f": "fp", "O": "bytes"}


def _infer_request(model, feeds, is_raw):
    names = {np.dtype(dtype): name for name, dtype in NUMBERS.items()}
    request = service_pb2.ModelInferRequest(model_name="0", id="7")
    request.parameters["timeout"].int64_param = 100_000
    wanted = request.outputs.add(name=model.graph.output[0].name)
    wanted.parameters["classification"].int64_param = int(is_raw)
    for name, x in feeds.items():
        port = request.inputs.add(name=name, datatype=names.get(x.dtype, "BYTES"), shape=x.shape)
        bits = 8 * x.itemsize if x.dtype.kind == "f" or x.dtype.str[1:] in ("i8", "u8") else ""
        typed = getattr(port.contents, f"{TYPED_CONTENTS[x.dtype.kind]}{bits}_contents", None)
        if is_raw or typed is None:
            request.raw_input_contents.append(_binary(x))
        else:
            typed.extend(v.encode() if x.dtype == object else v for v in x.ravel().tolist())
    return request.SerializeToString()


def grpc_calls(folder):
    """See targets/grpc.c for the first two bytes."""
    served = list(_served())
    for index, (model, feeds) in enumerate(served):
        for is_raw in (False, True):
            save(folder, bytes([index, 2 * is_raw]) + _infer_request(model, feeds, is_raw))
    infer = raw_grpc.message(_infer_request(*served[0], True))
    named = raw_grpc.message(b"\n\x010")
    methods = "ServerLive ServerMetadata ModelReady ModelMetadata ModelConfig ModelStatistics"
    calls = [
        *((name, named) for name in f"{methods} RepositoryIndex RepositoryModelLoad".split()),
        ("ModelInfer", infer),
        ("ModelStreamInfer", infer + named + infer),
        ("/grpc.health.v1.Health/Check", raw_grpc.message(b"")),
        (
            raw_grpc.REFLECTION,
            raw_grpc.message(b":\0") + raw_grpc.message(b'"\x11inference.Latest'),
        ),
    ]
    for method, data in calls:
        headers = raw_grpc.headers(1, method, {"grpc-timeout": "5S", "grpc-encoding": "gzip"})
        for rest in [
            raw_grpc.frame(raw_grpc.DATA, raw_grpc.END_STREAM, 1, data),
            raw_grpc.frame(raw_grpc.DATA, 0, 1, data[:7])
            + raw_grpc.headers(3, method)
            + raw_grpc.frame(raw_grpc.DATA, raw_grpc.END_STREAM, 3, data)
            + raw_grpc.frame(raw_grpc.PING, 0, 0, bytes(8))
            + raw_grpc.frame(raw_grpc.DATA, 0, 1, data[7:])
            + raw_grpc.reset(3),
        ]:
            save(folder, bytes([len(data) % 256, 1]) + headers + rest)


def triton_configs(folder):
    texts = [
        """name: "m" backend: 'onnx' "runtime"  # a comment\r
        max_batch_size: 0x8; dynamic_batching < max_queue_delay_microseconds: 100
            preferred_batch_size: [2, 4] default_queue_policy { max_queue_size: 9 } >
        input [{name: "x", data_type: TYPE_FP32 dims: [3] format: 1 optional: false}]
        output {name: "y" dims: 3 dims: 1 reshape: {shape: [3]} label_filename: "l\\x61\\142"}""",
        """\ufeffplatform: "onnxruntime_onnx" version_policy { specific { versions: [1, 3] } }
        input {name: "x" dims: [- 1, 3, 1] reshape {shape: [-1, 3]} allow_ragged_batch: f}
        instance_group [{count: 2 kind: KIND_CPU}, {}] default_model_filename: "a/b.onnx"
        parameters {key: "\\u00e9\\ud83d\\ude00" value {string_value: "\\n"}}""",
        "version_policy {latest {num_versions: 2}} model_transaction_policy {decoupled: False}",
        "version_policy {all {}} optimization {graph {level: -1.5e3f}} sequence_batching {}",
    ]
    for index, text in enumerate(texts):
        save(folder, bytes([index]) + text.encode())


def request_streams(folder):
    post = b"POST /predict HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer b\r\n"
    streams = [
        b"GET /v2?a=b HTTP/1.0\nConnection: TE, keep-alive\n\n",
        post + b"Expect: 100-continue\r\nContent-Length: 2\r\n\r\n{}\r\n",
        post + b"Transfer-Encoding: chunked\r\n\r\nA;b=c\r\n0123456789\r\n0\r\nD: e\r\n\r\n",
    ]
    for stream in [*streams, b"".join(streams)]:
        save(folder, stream)


def label_files(folder):
    texts = [
        (DEMO / "labels.txt").read_text(),
        "n01440764 tench, Tinca tinca\r\nn01443537 goldfish\r\n",
        '["cat", "dog"]',
        '{"0": ["n01440764", "tench"], "1": "é"}',
        '{"id2label": {"0": "a"}}',
        "{0: 'tench',\n 1: \"king's\"}",
        "0: cat\n1: dog\n",
        "0,cat\n1,dog\n",
        'Pets;;\r\nname;id;count\r\n"a ""b""\nc";2;7\r\n;;\r\ndog;1;9\r\n',
        ",index,mid,display_name\n0,1,n01440764,cat\n# note\n1,0,n01443537,dog\n",
        "| id | label |\n|---|---|\n| 0 | 1 |\n| 1 | 0 |\n",
        "/a/airfield 0\n/a/alcove 1\n",
        "name\tcolour\ncat\tred\ndog\tblue\n",
    ]
    for text in texts:
        save(folder, text.encode())
        save(folder, text.encode("utf-16"))


def pictures(folder):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 13, 3), np.uint8))
    turned = Image.Exif()
    turned[0x0112] = 6
    forms = [("JPEG", mode) for mode in ("L", "RGB", "CMYK")]
    for kind, mode in forms + [("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")]:
        for options in [{}, {"exif": turned, "progressive": True}]:
            file = io.BytesIO()
            picture.convert(mode).save(file, kind, **options)
            save(folder, file.getvalue())
    xmp = '<x tiff:Orientation="6"><tiff:Orientation>3</tiff:Orientation></x>'
    texts = {"XML:com.adobe.xmp": xmp, "Raw profile type exif": f"\n\n\n{turned.tobytes().hex()}"}
    files = [("JPEG", {"xmp": xmp.encode()}), ("BMP", {})]
    files += [("WEBP", {"lossless": lossless, "exif": turned}) for lossless in (False, True)]
    files += [("TIFF", {"compression": name}) for name in ("raw", "tiff_lzw", "packbits", "jpeg")]
    for key, text in texts.items():
        for add in (PngInfo.add_text, PngInfo.add_itxt):
            for compressed in (False, True):
                chunks = PngInfo()
                add(chunks, key, text, zip=compressed)
                files.append(("PNG", {"pnginfo": chunks}))
    for kind, options in files:
        file = io.BytesIO()
        picture.save(file, kind, **options)
        save(folder, file.getvalue())


def bitmaps(folder):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8))
    for mode in ("1", "P", "RGB", "RGBA"):
        file = io.BytesIO()
        picture.convert(mode).save(file, "BMP")
        for method in range(4):  # the pixels pass for runs or bit fields too
            save(folder, file.getvalue()[:30] + bytes([method]) + file.getvalue()[31:])


def adapters(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for index, array in enumerate(ARRAYS[:12]):
        write_adapter(folder / f"{index}.onnx_adapter", first=array, second=ARRAYS[2])


def verdicts(folder):
    """As docs/engine-format.md describes the section TACT."""
    rows = [(1, 2, 5, 1, 0, 0, 1), (2, 0, 0, 0, 0, 0, 0), (2, 3, 4, 0, 0, 4, 1)]
    save(folder, b"".join(struct.pack("<Q6B2x", *row) for row in rows))


def ready(root, writer):
    """The folder that `writer` fills, once while `root` lasts."""
    folder = root / writer.__name__
    if not folder.exists():
        writer(folder)
    return folder


WRITERS = {
    "onnx": models,
    "outline": large_models,
    "graph": models,
    "engine": engines,
    "npy": arrays,
    "npz": archives,
    "pb": tensor_protos,
    "json": documents,
    "http": requests,
    "http_parser": request_streams,
    "grpc": grpc_calls,
    "pbtxt": triton_configs,
    "labels": label_files,
    "picture": pictures,
    "bmp": bitmaps,
    "adapter": adapters,
    "tactics": verdicts,
}
