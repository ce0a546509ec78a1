"""Small files that ask for much, through the command, under a cap on its memory and processor time.

Either is far more than a refusal needs, and far less than what the files ask for.
"""

import json
import struct
import subprocess
import zlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from support import parse_model
from support.command import DEMO, PROGRAM
from support.engines import HEADER, SECTION, checksum, write_engine

# 3 GiB of address space, and seconds of the processor, which a busy machine does not use up.
CAPS = ["sh", "-c", 'ulimit -c 0 && ulimit -v 3145728 && ulimit -t 120 && exec "$@"', "sh"]


class Capped:
    def __init__(self, folder):
        self.folder = folder

    def command(self, name, model, *arguments, status):
        if isinstance(model, onnx.ModelProto | bytes):
            path = self.folder / "model"
            path.write_bytes(model if isinstance(model, bytes) else model.SerializeToString())
            model = path
        result = subprocess.run(
            [*CAPS, PROGRAM, name, model, *arguments, "--provider", "cpu", "--threads", "1"],
            capture_output=True,
            text=True,
        )
        assert result.returncode == status, result.stderr
        return result

    def outputs(self, model, *arguments):
        return json.loads(self.command("run", model, *arguments, status=0).stdout)

    def refusal(self, model, *arguments):
        return self.command("run", model, *arguments, status=1).stderr

    def plan(self, model):
        """The operators that are left to the run, and the most bytes that loading took."""
        report = json.loads(self.command("inspect", model, "--plan", "--json", status=0).stdout)
        left = [operator for step in report["steps"] for operator in step["operators"]]
        return left, report["memory"]["peak"]


@pytest.fixture
def capped(tmp_path):
    return Capped(tmp_path)


def field(number, payload):
    """Protobuf libraries refuse to nest as deeply as these tests must, and build lists slowly."""
    size, length = len(payload), b""
    while size > 127:
        size, length = size >> 7, length + bytes([size & 127 | 128])
    return bytes([number << 3 | 2]) + length + bytes([size]) + payload


def model_around(graph):
    return b"\x08\x0a" + field(7, graph) + field(8, b"\x10\x15")


def constant(name, array):
    return field(5, numpy_helper.from_array(np.asarray(array), name).SerializeToString())


def result(name):
    return field(12, field(1, name))


def with_functions(bodies, x="float x = {-1}"):
    header = '<domain: "f", opset_import: ["": 21, "f": 1, "com.microsoft": 1]>'
    functions = [f"{header} F{i} (x) => (y) {{ {body} }}" for i, body in enumerate(bodies)]
    return parse_model(f"g () => (y) <{x}> {{ y = f.F0(x) }}\n" + "\n".join(functions))


def doubling(times, leaf):
    return [*(f"t = f.F{i + 1}(x)  y = f.F{i + 1}(t)" for i in range(times)), leaf]


def ones(name, shape, number=TensorProto.FLOAT):
    """Nodes that make a constant of any size from a few bytes."""
    kind = TensorProto.DataType.Name(number).lower()
    return f"""{name}_shape = Constant<value_ints={list(shape)}>()
        {name} = ConstantOfShape<value={kind}[1] {{1}}>({name}_shape)"""


# Refusals -------------------------------------------------------------------------------------


def test_rank(capped):
    def of_rank(rank):
        return parse_model("g () => (y) { y = Neg(w) }", {"w": np.ones([1] * rank, np.int8)})

    assert np.shape(capped.outputs(of_rank(12))["y"]) == (1,) * 12
    assert "rank of 13 is past Sard's limit of 12" in capped.refusal(of_rank(13))
    computed = parse_model(f"g () => (y) {{ {ones('y', [1] * 13)} }}")
    assert "rank 13 is above Sard's largest, 12" in capped.refusal(computed)


def test_tensor_size(capped):
    def size_of(rows):
        return parse_model(f"g () => (y) {{ {ones('c', [rows, 2**24])}  y = Size(c) }}")

    assert capped.outputs(size_of(2**24)) == {"y": 2**48}
    assert "is too large" in capped.refusal(size_of(2**24 + 1))


def test_nested_subgraphs(capped):
    def nested(depth):
        graph = result(b"c")
        for _ in range(depth):
            branches = [(b"then_branch", graph), (b"else_branch", result(b"c"))]
            settings = b"".join(field(5, field(1, name) + field(6, g)) for name, g in branches)
            graph = field(1, field(1, b"c") + field(2, b"y") + field(4, b"If") + settings)
            graph += result(b"y")
        return model_around(graph + constant("c", True))

    for level in ("none", "all"):
        assert capped.outputs(nested(64), "--optimize", level) == {"y": True}
    for depth in (65, 3000):
        assert "nested past Sard's limit of 64 levels" in capped.refusal(nested(depth))


def test_nested_types(capped):
    def nested(depth):
        declared = field(1, b"\x08\x01")
        for _ in range(depth):
            declared = field(4, field(1, declared))
        return model_around(field(11, field(1, b"x") + field(2, declared)) + result(b"x"))

    assert "seq(" * 64 in capped.command("inspect", nested(64), "--json", status=0).stdout
    assert "nested past Sard's limit of 64 levels" in capped.refusal(nested(65))


def test_nested_functions(capped):
    def chain(length):
        return with_functions([*(f"y = f.F{i}(x)" for i in range(1, length)), "y = Neg(x)"])

    assert capped.outputs(chain(64)) == {"y": 1}
    assert "nested past Sard's limit of 64 levels" in capped.refusal(chain(65))
    assert "calls itself" in capped.refusal(with_functions(["t = f.F0(x)  y = f.F0(t)"]))


def test_functions_that_double(capped):
    assert capped.outputs(with_functions(doubling(12, "y = Neg(x)"))) == {"y": -1}
    assert "functions expand past" in capped.refusal(with_functions(doubling(60, "y = Neg(x)")))


def test_functions_that_repeat_a_long_attribute(capped):
    leaf = f'y = Neg<note="{"n" * 100_000}">(x)'
    assert "functions expand past" in capped.refusal(with_functions(doubling(16, leaf)))


def test_node_count(capped):
    def of_nodes(count):
        return model_around(field(1, field(4, b"Neg")) * count)

    assert "past Sard's limit of 1000000 nodes" in capped.refusal(of_nodes(1_000_001))
    assert "it has 0 inputs" in capped.refusal(of_nodes(1_000_000))


def test_value_count(capped):
    node = field(1, field(4, b"Split") + field(2, b"") * 4_000_001)
    assert "past Sard's limit of 4000000 values" in capped.refusal(model_around(node))


def test_attribute_count(capped):
    def with_attributes(count):
        settings = ", ".join(f"a{i}=0" for i in range(count))
        return parse_model(f"g () => (y) <float x = {{1}}> {{ y = Neg<{settings}>(x) }}")

    assert capped.outputs(with_attributes(256)) == {"y": -1}
    assert "past Sard's limit of 256 attributes" in capped.refusal(with_attributes(257))


def test_output_count(capped):
    def split(count):
        names = ", ".join(f"y{i}" for i in range(count))
        text = f"g () => (y{count - 1}) {{ {names} = Split<num_outputs={count}>(x) }}"
        return parse_model(text, {"x": np.arange(count)})

    assert capped.outputs(split(16384)) == {"y16383": [16383]}
    assert "16385 outputs are past Sard's limit of 16384" in capped.refusal(split(16385))


def test_operators_that_expand(capped):
    """Few nodes after inlining, each of which stands for dozens."""
    leaf = """w = Constant<value=float[2,6] {0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 1}>()
        ends = Constant<value=int32[2] {1, 0}>()
        y = com.microsoft.Attention<num_heads=1, do_rotary=1>(x, w, , ends)"""
    x = "float[1,1,2] x = {1, 2}"
    assert capped.outputs(with_functions(doubling(3, leaf), x)) == {"y": [[[1, 2]]]}
    refusal = capped.refusal(with_functions(doubling(15, leaf), x))
    assert "the graph expands past Sard's limit of 512 MiB" in refusal


def test_patterns_that_expand(capped):
    def tokenizer(patterns):
        node = helper.make_node(
            "Tokenizer",
            ["x"],
            ["y"],
            domain="com.microsoft",
            separators=patterns,
            mark=0,
            mincharnum=1,
            pad_value="",
        )
        graph = field(1, node.SerializeToString()) + result(b"y")
        return model_around(graph + constant("x", np.array(["b"], object)))

    assert capped.outputs(tokenizer(["(a{1000}){99}"])) == {"y": [["b"]]}
    assert "more than 100000 steps" in capped.refusal(tokenizer(["(a{1000}){101}"]))
    assert "above 1000" in capped.refusal(tokenizer(["a{1001}"]))
    assert "nests more than 100 groups" in capped.refusal(tokenizer(["(" * 101 + ")" * 101]))
    assert "graph expands past" in capped.refusal(tokenizer(["(a{1000}){99}"] * 5000))


def einsum(letters):
    return f'y = Einsum<equation="{",".join(letters)}->">({", ".join("x" * len(letters))})'


def test_einsum_operands(capped):
    def product(count):
        return parse_model(f"g () => (y) {{ {einsum('i' * count)} }}", {"x": np.int64([1, 2])})

    assert capped.outputs(product(32)) == {"y": 1 + 2**32}
    assert "33 inputs, but Sard takes at most 32" in capped.refusal(product(33))


def test_sparse_initializers(capped):
    def sparse(*sizes):
        model = parse_model("g () => (y) { y = Size(w0) }")
        for index, size in enumerate(sizes):
            values = numpy_helper.from_array(np.ones(1, np.int8), f"w{index}")
            places = numpy_helper.from_array(np.int64([0]))
            model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, places, [size]))
        return model

    assert capped.outputs(sparse(2**26)) == {"y": 2**26}
    for sizes in [(2**40,), (2**26, 2**30)]:
        assert "made dense, would be past Sard's limit of 1024 MiB" in capped.refusal(
            sparse(*sizes)
        )


def with_external_data(location, count=1):
    model = parse_model("g () => (y) { y = Size(w0) }")
    for index in range(count):
        weights = model.graph.initializer.add(name=f"w{index}", data_type=TensorProto.INT8)
        weights.dims.append(2**20)
        weights.data_location = TensorProto.EXTERNAL
        weights.external_data.add(key="location", value=location)
    return model


def test_tensors_that_share_external_data(capped):
    (capped.folder / "data").write_bytes(bytes(2**20))
    assert capped.outputs(with_external_data("data", 1024 + 64)) == {"y": 2**20}
    refusal = capped.refusal(with_external_data("data", 1024 + 65))
    assert "share external data would together be past Sard's limit of 1088 MiB" in refusal


def test_external_data_outside_the_folder(tmp_path):
    (tmp_path / "data").write_bytes(bytes(2**20))
    inner = Capped(tmp_path / "inner")
    inner.folder.mkdir()
    (inner.folder / "link").symlink_to(tmp_path / "data")
    for location in ("../data", str(tmp_path / "data")):
        assert "inside the model's folder" in inner.refusal(with_external_data(location))
    assert "outside the model's folder" in inner.refusal(with_external_data("link"))


def test_an_engine_whose_sections_overlap(capped):
    model = parse_model("g () => (x) <float x = {1}> {}").SerializeToString()
    engine = write_engine([("ONNX", model), ("DATA", bytes(4096))])
    assert capped.outputs(engine) == {"x": 1}
    magic, version, _, _, start, _ = HEADER.unpack_from(engine)
    table = engine[start:] + engine[-SECTION.size :] * 100
    header = HEADER.pack(magic, version, 102, start + len(table), start, checksum(table))
    header += checksum(header).to_bytes(4, "little")
    assert "its sections overlap" in capped.refusal(header + engine[len(header) : start] + table)


def test_deep_json(capped):
    model = parse_model("g (float[N] x) => (x) {}")
    file = capped.folder / "x.json"
    for depth, says in [(13, "rank"), (65, "more than 64 axes"), (1_000_000, "depth")]:
        file.write_text("[" * depth + "1" + "]" * depth)
        assert says in capped.refusal(model, "--input", file)


def test_tensor_files_that_promise_much(capped):
    model = parse_model("g (float[N] x) => (x) {}")
    header = b"{'descr': '<f4', 'fortran_order': False, 'shape': (1099511627776,)}\n"
    files = {
        "x.npy": (b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header, "cut short"),
        "x.pb": (TensorProto(data_type=1, dims=[2**40]).SerializeToString(), "too little data"),
        "x.json": (b'{"shape": [1099511627776], "data": [1]}', "but the data is 1"),
    }
    for name, (contents, says) in files.items():
        (capped.folder / name).write_bytes(contents)
        assert says in capped.refusal(model, "--input", capped.folder / name)


def black_png(width, height, rows=1):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(bytes(rows * (1 + (width + 7) // 8))))
    return b"\x89PNG\r\n\x1a\n" + header + pixels + chunk(b"IEND", b"")


def jpeg_header(width, height):
    frame = struct.pack(">HBHHB", 11, 8, height, width, 1) + b"\1\x11\0"
    return b"\xff\xd8\xff\xc2" + frame + b"\xff\xda\0\x08\1\1\0\0\0\0"


@pytest.mark.parametrize(
    ("contents", "says"),
    [
        (
            black_png(20_000, 12_501, 12_501),
            "20000x12501 pixels is past the limit of 250 megapixels",
        ),
        (black_png(1_000_001, 1), "1000000 pixels a side"),
        (jpeg_header(65_000, 65_000), "65000x65000 pixels is past the limit"),
        (black_png(20_000, 12_500), "Not enough image data"),
    ],
    ids=["bomb", "wide", "jpeg", "inside, but empty"],
)
def test_picture_size(capped, contents, says):
    (capped.folder / "picture").write_bytes(contents)
    found = capped.command("classify", DEMO / "digits.onnx", capped.folder / "picture", status=1)
    assert says in found.stderr


# Folding --------------------------------------------------------------------------------------


@pytest.mark.parametrize(
    ("operator", "body"),
    [
        ("ConstantOfShape", "y = ConstantOfShape(huge)"),
        ("Expand", "y = Expand(one, huge)"),
        ("Tile", "y = Tile(one, huge)"),
        ("Range", "y = Range(unit, far, unit)"),
        ("OneHot", "y = OneHot(unit, far, pads)"),
        ("Pad", "y = Pad(one, pads)"),
        ("Resize", "y = Resize(one, , , huge)"),
    ],
)
def test_a_huge_constant_is_left_to_the_run_which_refuses_it(capped, operator, body):
    far = 2**38
    constants = {"one": np.float32([1]), "unit": 1, "far": far, "huge": [far], "pads": [0, far]}
    model = parse_model(f"g () => (y) {{ {body} }}", constants)
    left, peak = capped.plan(model)
    assert left == [operator]
    assert peak < 2**20
    assert "out of memory: could not allocate" in capped.refusal(model)
    assert "memory limit of 1048576 bytes" in capped.refusal(model, "--memory-limit", "1MB")


def test_medium_folds_add_up(capped):
    """Each is just over 64 MiB, and the budget is 1 GiB."""
    names = [f"y{i}" for i in range(100)]
    nodes = [ones(name, [2**23 + 2**16 + i], TensorProto.INT64) for i, name in enumerate(names)]
    left, peak = capped.plan(parse_model(f"g () => ({', '.join(names)}) {{ {' '.join(nodes)} }}"))
    assert left == ["ConstantOfShape"] * 85
    assert peak < 2**30


def test_the_budget_counts_work_and_not_time(capped):
    """Each counts just over 2^27 operations, of 2^29, though its window is mostly padding."""
    names = [f"y{i}" for i in range(6)]
    nodes = [
        f"{name} = MaxPool<kernel_shape=[{4096 + i}], pads=[0, 32768]>(x)"
        for i, name in enumerate(names)
    ]
    text = f"g () => ({', '.join(names)}) {{ {ones('x', [1, 1, 4096])} {' '.join(nodes)} }}"
    assert capped.plan(parse_model(text))[0] == ["MaxPool"] * 3


# From a few elements to a few, or from a few megabytes to a few, by way of hours or years.
LONG_KERNELS = {
    "Einsum": ones("x", [64], TensorProto.INT64) + einsum("abcdefghijklmnop"),
    "RoiAlign": f"""{ones("x", [1, 16, 2, 2])}  box = Constant<value=float[1,4] {{0, 0, 1, 1}}>()
        first = Constant<value_ints=[0]>()  y = RoiAlign<sampling_ratio=65536>(x, box, first)""",
    "MaxPool": f"""{ones("x", [1, 1, 2**21])}
        y = MaxPool<kernel_shape=[2097152], pads=[2097151, 2097151]>(x)""",
    "AveragePool": f"""{ones("x", [1, 1, 2**22, 1, 1])}
        y = AveragePool<kernel_shape=[4194304, 1, 1], pads=[4194303, 0, 0, 4194303, 0, 0]>(x)""",
    "LRN": f"{ones('x', [1, 2**22])}  y = LRN<size=4194304>(x)",
    "Conv": f"{ones('x', [1, 1, 2**23])} {ones('w', [1, 1, 2**22])}  y = Conv(x, w)",
    "ConvTranspose": f"""{ones("x", [512, 4, 4096])} {ones("w", [4, 1, 4096])}
        y = ConvTranspose(x, w)""",
    "Det": f"{ones('x', [3000, 3000])}  e = EyeLike(x)  s = Add(x, e)  y = Det(s)",
    "GridSample": f"""{ones("x", [1, 64] + [1] * 10)} {ones("at", [1, 1000] + [1] * 9 + [10])}
        y = GridSample<mode="cubic", padding_mode="border">(x, at)""",
    "MaxRoiPool": f"""{ones("x", [1, 1, 1, 2**20])}
        box = Constant<value=float[1,5] {{0, 0, 0, 1048576, 0}}>()
        y = MaxRoiPool<pooled_shape=[1048576, 1]>(x, box)""",
    "NonMaxSuppression": f"""{ones("boxes", [1, 2**18, 4])} {ones("scores", [1, 8, 2**18])}
        most = Constant<value_int=262144>()  y = NonMaxSuppression(boxes, scores, most)""",
    "Attention": f"{ones('x', [1, 1, 2**21, 1])}  y = Attention(x, x, x)",
    "RNN": f"""{ones("x", [3000, 1, 1])} {ones("w", [1, 3000, 1])} {ones("r", [1, 3000, 3000])}
        y = RNN(x, w, r)""",
    "Loop": """most = Constant<value_int=4611686018427387904>()  x = Constant<value_float=1.0>()
        y = Loop(most, , x) <body = b (int64 i, bool c, float v) => (c, w) { w = Neg(v) }>""",
}


@pytest.mark.parametrize("operator", LONG_KERNELS)
def test_a_long_kernel_is_left_to_the_run_which_stops_it(capped, operator):
    model = parse_model(f"g () => (y) {{ {LONG_KERNELS[operator]} }}", opset=23)
    assert operator in capped.plan(model)[0]
    for level in ("none", "all"):
        assert "passed its timeout" in capped.refusal(
            model, "--timeout", "0.05", "--optimize", level
        )
