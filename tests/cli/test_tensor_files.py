"""Every type goes through `sard run` unchanged, in each file format."""

import io
import json

import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from support.command import sard, sard_error, sard_json
from support.compare import assert_same_bits

NUMPY_TYPES = [
    np.dtype(code)
    for code in ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
]
STAND_INS = {
    np.dtype(ml_dtypes.bfloat16): np.float32,
    np.dtype(ml_dtypes.float8_e4m3fn): np.float32,
    np.dtype(ml_dtypes.float8_e5m2): np.float32,
    np.dtype(ml_dtypes.int4): np.int8,
    np.dtype(ml_dtypes.uint4): np.uint8,
    np.dtype(ml_dtypes.int2): np.int8,
}
WORDS = np.array([["", 'a"b\\c\n'], ["naïve", "猫🐈"], ["x\0y", "NaN"]])


def sample(dtype, shape=(3, 5, 3)):
    generator = np.random.default_rng(0)
    if "int" in dtype.name:
        limits = ml_dtypes.iinfo(dtype)
        wide = np.uint64 if limits.min == 0 else np.int64
        values = generator.integers(limits.min, limits.max, shape, wide, endpoint=True)
        values.flat[:2] = limits.min, limits.max
        return values.astype(dtype)
    real, imaginary = generator.standard_normal((2, *shape))
    if dtype.kind == "b":
        return real > 0
    return (real + 1j * imaginary if dtype.kind == "c" else real).astype(dtype)


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, np.asanyarray(array), version)
    return stream.getvalue()


class Echo:
    """A model whose output is its input."""

    def __init__(self, save_model, folder, dtype, shape):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        ports = [[helper.make_tensor_value_info(name, code, shape)] for name in "xy"]
        graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "echo", *ports)
        self.model, self.folder = save_model(helper.make_model(graph)), folder

    def command(self, data, name):
        (self.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return "run", self.model, "--input", self.folder / name

    def array(self, data, name="x.npy"):
        sard(*self.command(data, name), "--output", self.folder / "out")
        return np.load(self.folder / "out/y.npy")

    def json(self, data, name="x.json"):
        return sard_json(*self.command(data, name))["y"]

    def error(self, data, name):
        message = sard_error(*self.command(data, name))
        assert name in message
        return message


@pytest.fixture
def echo(save_model, tmp_path):
    return lambda dtype=np.float32, shape=None: Echo(save_model, tmp_path, dtype, shape)


@pytest.mark.parametrize("dtype", NUMPY_TYPES, ids=str)
def test_npy_in_any_order_and_version(echo, dtype):
    array, model = sample(dtype), echo(dtype)
    swapped = array.astype(dtype.newbyteorder(">"))
    for data in (npy(array), npy(swapped, (2, 0)), npy(np.asfortranarray(swapped), (3, 0))):
        assert_same_bits(model.array(data), array)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0, 3)])
def test_scalars_and_empty_tensors(echo, shape):
    array, model = np.full(shape, 2.5, np.float32), echo()
    assert_same_bits(model.array(npy(array)), array)
    assert_same_bits(model.array(numpy_helper.from_array(array).SerializeToString(), "x.pb"), array)
    assert model.json(npy(array), "x.npy") == array.tolist()


def test_strings(echo):
    model = echo(object)
    proto = numpy_helper.from_array(WORDS.astype(object)).SerializeToString()
    for data, name in [
        (npy(WORDS), "x.npy"),
        (npy(np.asfortranarray(WORDS.astype(">U9"))), "x.npy"),
        (npy(np.char.encode(WORDS, "utf-8")), "x.npy"),
        (proto, "x.pb"),
        (json.dumps(WORDS.tolist()), "x.json"),
    ]:
        assert model.array(data, name).tolist() == WORDS.tolist()
        assert model.json(data, name) == WORDS.tolist()


def test_strings_that_are_not_text(echo):
    data = npy([b"a\xff", b"b"])
    assert echo(object).array(data).tolist() == [b"a\xff", b"b"]
    message = sard_error(*echo(object).command(data, "x.npy"))
    assert "output 'y': string 0 is not UTF-8" in message
    assert "save it as .npy with 'sard run --output DIR'" in message
    assert echo(object).json(json.dumps(["a\ufffd"])) == ["a\ufffd"]


@pytest.mark.parametrize("dtype", STAND_INS, ids=str)
def test_types_that_numpy_lacks(echo, dtype):
    array, model = sample(dtype), echo(dtype)
    stand_in = array.astype(STAND_INS[dtype])
    assert_same_bits(model.array(npy(array.view(f"V{dtype.itemsize}"))), stand_in)
    assert_same_bits(model.array(npy(stand_in)), stand_in)


def test_a_stand_in_must_fit(echo):
    assert "element 1 does not fit int4" in echo(ml_dtypes.int4).error(
        npy(np.int8([7, 8])), "x.npy"
    )


@pytest.mark.parametrize("dtype", [*NUMPY_TYPES, *STAND_INS], ids=str)
def test_tensor_proto(echo, dtype):
    array, model = sample(dtype), echo(dtype)
    raw = numpy_helper.from_array(array)
    listed = helper.make_tensor("", raw.data_type, array.shape, array.flatten())
    assert raw.raw_data
    assert not listed.raw_data
    for proto in (raw, listed):
        result = model.array(proto.SerializeToString(), "x.pb")
        assert_same_bits(result, array.astype(STAND_INS.get(dtype, dtype)))


def test_tensor_proto_with_packed_sizes_and_unpacked_values(echo):
    data = b"\x0a\x02\x01\x02" + b"\x10\x07" + b"\x38\x05\x38\x80\x01"
    assert echo(np.int64).json(data, "x.pb") == [[5, 128]]


@pytest.mark.parametrize("dtype", [*NUMPY_TYPES, *STAND_INS], ids=str)
def test_json_is_exact(echo, dtype):
    array = sample(dtype).astype(STAND_INS.get(dtype, dtype))
    parts = np.stack([array.real, array.imag], -1) if dtype.kind == "c" else array
    text, model = json.dumps(parts.tolist()), echo(dtype)
    assert_same_bits(model.array(text, "x.json"), array)
    assert_same_bits(np.array(model.json(text), parts.dtype), parts)


def test_json_floats_are_short_and_strict(echo):
    text = '[0.1, 3, -0.0, NaN, Infinity, -Infinity, "NaN", "-Infinity", 100000000000000000000]'
    printed = sard(*echo().command(text, "x.json")).stdout
    assert '[0.1, 3.0, -0.0, "NaN", "Infinity", "-Infinity", "NaN", "-Infinity", 1e+20]' in printed


@pytest.mark.parametrize(
    "text",
    [
        '{"x": [[1, 2]]}',
        '{"shape": [1, 2], "data": [1, 2.0]}',
        '{"x": {"shape": [1, 2], "data": [[1, 2]]}}',
        "\ufeff[\r\n\t[1, 2]\r\n]\r\n\r\n",
    ],
)
def test_forms_of_json(echo, text):
    assert echo(np.int32).json(text, "X.JSON") == [[1, 2]]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'["caf\xc3\xa9",\r\n"\xff"]', "line 2 is not UTF-8 text (byte 0xFF at offset 12)"),
        ('["a"]'.encode("utf-16"), "line 1 is not UTF-8 text (byte 0xFF at offset 0)"),
    ],
)
def test_json_must_be_utf8(save_model, tmp_path, data, message):
    model = save_model("g (string[n] x) => (string[n] y) { y = Identity(x) }")
    (tmp_path / "x.json").write_bytes(data)
    assert f"x.json: {message}" in sard_error("run", model, "--input", tmp_path / "x.json")


def test_numbers_may_be_quoted(echo):
    assert echo().json('["1.5", "-2e3"]') == [1.5, -2000]
    assert echo(np.int64).json('["-9223372036854775807"]') == [-(2**63) + 1]


def test_an_empty_list_takes_the_declared_axes(echo):
    assert echo(shape=["n", 3]).array("[]", "x.json").shape == (0, 3)


@pytest.mark.parametrize(
    ("dtype", "text", "message"),
    [
        (np.uint8, "[255, 256]", "element 1 is 256, which does not fit uint8"),
        (np.uint64, "[-1]", "does not fit uint64"),
        (np.uint64, "[18446744073709551616]", "does not fit uint64"),
        (np.int64, "[9223372036854775808]", "does not fit int64"),
        (np.int64, "[9007199254740993.0]", "write it without a point"),
        (np.int8, "[-129]", "does not fit int8"),
        (np.int32, "[1.5]", "is 1.5, which does not fit int32"),
        (np.int32, "[NaN]", "does not fit int32"),
        (np.float16, "[70000]", "does not fit float16"),
        (np.float32, "[1e39]", "does not fit float32"),
        (np.float32, "[1, null]", "element 1 is null"),
        (np.float32, '["1,5"]', 'element 0 is "1,5"'),
        (np.bool_, "[2]", "does not fit bool"),
        (object, "[2]", "does not fit string"),
        (np.float32, "[[1, 2], [3]]", "uneven"),
        (np.float32, "[[1], 2]", "uneven"),
        (np.float32, "[1, [2]]", "element 1 is [2]"),
        (np.float32, "[1,\n2,]", "invalid JSON on line 2"),
        (np.float32, '{"x": [1], "x": [2]}', "duplicate"),
        (np.float32, '{"shape": [2, 1], "data": [[1, 2]]}', "is 2x1, but the data is 1x2"),
        (np.float32, '{"shape": [1000000, 1000000], "data": [1]}', "but the data is 1"),
        (np.float32, '{"shape": [-1], "data": []}', "the size -1"),
        pytest.param(np.float32, "[" * 100 + "]" * 100, "more than 64 axes", id="many axes"),
        pytest.param(np.float32, "[" * 100_000, "depth", id="deep"),
    ],
)
def test_bad_json(echo, dtype, text, message):
    assert message in echo(dtype).error(text, "x.json")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "empty"),
        (b"1,2,3\n", "not a .npy file"),
        (b"PK\3\4", ".npz"),
        (npy(np.float32([1, 2])) + b"more", "4 bytes after"),
        (npy(np.array([None])), "pickled"),
        (npy(np.zeros(1, [("a", "f4")])), "named fields"),
        (npy(np.zeros(1, "M8[s]")), "'M8' is not an ONNX type"),
        (
            npy([1]).replace(b"(1,), }" + b" " * 30, b"(9999999999, 9999999999), }".ljust(37)),
            "large",
        ),
        (npy([1]).replace(b"shape", b"shade"), "no valid 'shape'"),
        (npy([1]).replace(b"\1\0", b"\4\0", 1), "version is 4"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_npy(echo, data, message):
    assert message in echo().error(data, "x.npy")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        (
            {"dims": [3], "data_type": 1, "float_data": [1]},
            "too little data for float32 of shape 3",
        ),
        ({"dims": [1], "data_type": 1, "raw_data": bytes(8)}, "too much data"),
        ({"dims": [2**40], "data_type": 8}, "too little data"),
        ({"dims": [2**40, 2**40], "data_type": 1}, "too large"),
        ({"dims": [-1], "data_type": 1}, "the size -1"),
        ({"dims": [1], "data_type": 99}, "known type"),
        ({"data_type": 1, "external_data": [{"key": "location", "value": "a"}]}, "another file"),
    ],
)
def test_bad_tensor_proto(echo, fields, message):
    assert message in echo().error(TensorProto(**fields).SerializeToString(), "x.pb")


def test_a_file_that_is_cut_short_is_refused(echo):
    array, model = np.float32([1, 2, 3]), echo()
    for length in (6, 9, 11, 60, 128, 139):
        assert "cut short" in model.error(npy(array)[:length], "x.npy")
    proto = numpy_helper.from_array(array).SerializeToString()
    for length in range(1, len(proto)):
        assert (
            "tensor" in model.error(proto[:length], "x.pb").replace(str(model.folder), "").lower()
        )
