"""Numbers in JSON are read correctly rounded, and written so that they read back the same."""

import decimal
import json
import random
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from support import parse_model
from support.server import send, serving

FLOATS = {"FP16": np.float16, "BF16": ml_dtypes.bfloat16, "FP32": np.float32, "FP64": np.float64}


@pytest.fixture(scope="module")
def server(add_echo, tmp_path_factory):
    repository = tmp_path_factory.mktemp("repository")
    for dtype in [*FLOATS.values(), np.int64, np.uint64, object]:
        add_echo(repository, dtype)
    with serving(repository) as running:
        yield running


def post(server, dtype, body, headers=None):
    connection = server.connect()
    send(connection, f"/v2/models/{np.dtype(dtype).name}/infer", body, headers)
    response = connection.getresponse()
    answer = response.read()
    connection.close()
    assert response.status == 200, answer
    return answer, int(response.getheader("Inference-Header-Content-Length", len(answer)))


def read(server, datatype, dtype, texts):
    """What the server makes of these texts, fetched as a binary tensor."""
    tensor = {"name": "x", "datatype": datatype, "shape": [len(texts)], "data": "DATA"}
    body = json.dumps({"inputs": [tensor], "parameters": {"binary_data_output": True}})
    answer, size = post(server, dtype, body.replace('"DATA"', f"[{','.join(texts)}]").encode())
    return np.frombuffer(answer[size:], dtype)


def write(server, datatype, x):
    """The server's texts for numbers that it gets as a binary tensor."""
    size = {"binary_data_size": x.nbytes}
    tensor = {"name": "x", "datatype": datatype, "shape": x.shape, "parameters": size}
    head = json.dumps({"inputs": [tensor]}).encode()
    headers = {"Inference-Header-Content-Length": len(head)}
    answer, _ = post(server, x.dtype, head + x.tobytes(), headers)
    return json.loads(answer, parse_float=str, parse_int=str)["outputs"][0]["data"]


def bits(x):
    return x.view(f"u{x.itemsize}")


def finite_numbers(dtype, count):
    """Any bits, and each power of two with its neighbours."""
    facts = ml_dtypes.finfo(dtype)
    drawn = np.frombuffer(np.random.default_rng(0).bytes(count * facts.bits // 8), dtype)
    powers = np.ldexp(1.0, np.arange(facts.minexp - facts.nmant, facts.maxexp)).astype(dtype)
    edges = np.concatenate([bits(powers) - 1, bits(powers), bits(powers) + 1]).view(dtype)
    x = np.concatenate([drawn, edges, np.array([-0.0, facts.max], dtype)])
    return x[bits(np.abs(x)) <= bits(np.array(facts.max, dtype))]


@pytest.mark.parametrize("datatype", FLOATS)
def test_floats_round_trip(server, datatype):
    dtype = FLOATS[datatype]
    x = finite_numbers(dtype, 20_000)
    if dtype == np.float32:
        x = np.append(x, np.uint32([0x15AE43FD]).view(dtype))  # Its fewest digits round twice.
    texts = write(server, datatype, x)
    np.testing.assert_array_equal(bits(np.array([*map(float, texts)]).astype(dtype)), bits(x))
    np.testing.assert_array_equal(bits(read(server, datatype, dtype, texts)), bits(x))


def test_floats_get_pythons_digits(server):
    generator = np.random.default_rng(0)
    usual = generator.normal(size=5000) * 10.0 ** generator.integers(-30, 10, 5000)
    x = np.concatenate(
        [usual, usual.round(3), usual.round(), [0, -0.0, 5e-324, 1e15, 1e16, 1e-4, 1e-5, 1e300]]
    )
    assert write(server, "FP64", x) == [repr(number) for number in x.tolist()]
    single = usual[abs(usual) < 1000].astype(np.float32)
    assert [*map(float, write(server, "FP32", single))] == [float(str(v)) for v in single]


@pytest.mark.parametrize("datatype", FLOATS)
def test_ties_and_their_neighbours_round_correctly(server, datatype):
    dtype = FLOATS[datatype]
    low = np.abs(finite_numbers(dtype, 500))
    low = np.random.default_rng(0).choice(low[low < ml_dtypes.finfo(dtype).max], 700)
    high = (bits(low) + 1).view(dtype)
    texts, expected = [], []
    with decimal.localcontext(prec=1000):
        for a, b, code in zip(
            low.astype(float), high.astype(float), bits(low).tolist(), strict=True
        ):
            tie = (decimal.Decimal(a) + decimal.Decimal(b)) / 2
            for step in (tie.scaleb(-18), tie.scaleb(-900)):
                texts += [str(tie - step), str(tie), f"{tie + step:f}"]
                expected += [code, code + code % 2, code + 1]
    assert bits(read(server, datatype, dtype, texts)).tolist() == expected


def test_any_digits_give_the_nearest_double(server):
    draw = random.Random(0)
    texts = ["0e999999999999999999999", "1e-999999999999999999999", "0." + "0" * 400 + "1e401"]
    for _ in range(20_000):
        digits = str(draw.randrange(1, 10 ** draw.randint(1, 25)))
        point = draw.randint(1, len(digits))
        texts.append(f"{digits[:point]}.{digits[point:]}0E{draw.randint(-345, 282):+}")
    assert read(server, "FP64", np.float64, texts).tolist() == [*map(float, texts)]


@pytest.mark.parametrize(("datatype", "dtype"), [("INT64", np.int64), ("UINT64", np.uint64)])
def test_integers_are_exact(server, datatype, dtype):
    limits = np.iinfo(dtype)
    numbers = [limits.min, limits.max, *(10**n + d for n in range(19) for d in (-1, 0, 1))]
    texts = write(server, datatype, np.array(numbers, dtype))
    assert texts == [*map(str, numbers)]
    texts += ["1.0", "12e2", "-0", "1200e-2", "0.0e-400", "7." + "0" * 30, "4503599627370497.0"]
    assert read(server, datatype, dtype, texts).tolist() == [*map(Fraction, texts)]


@pytest.mark.parametrize(
    "text", ["0.5", "1.00000000000000001", "4503599627370497.5", "1e-400", "1." + "0" * 30 + "1"]
)
def test_a_fraction_is_no_integer(server, text):
    tensor = b'{"name": "x", "datatype": "INT64", "shape": [1], "data": [%b]}' % text.encode()
    status, answer = server.call("/v2/models/int64/infer", b'{"inputs": [%b]}' % tensor)
    assert (status, f"is {text}, which does not fit int64" in answer["error"]) == (400, True)


def test_strings_round_trip(server):
    words = ["".join(map(chr, range(128))), "é\U0001f600", "", "\\u0041" * 5000]
    for is_escaped in (True, False):
        tensor = {"data": words, "shape": [4], "datatype": "BYTES", "name": "x"}
        body = json.dumps({"inputs": [tensor]}, ensure_ascii=is_escaped).encode()
        assert json.loads(post(server, object, body)[0])["outputs"][0]["data"] == words


@pytest.mark.parametrize(
    "text", ["01", "1.", ".5", "+1", "1e", "-", "1 2", "1,", "nan", '"\\ud800"', '"\\x"', '"\t"']
)
def test_what_is_not_json_is_refused(server, text):
    body = b'{"inputs": [], "unread": [%b]}' % text.encode()
    status, answer = server.call("/v2/models/float32/infer", body)
    assert (status, "invalid JSON on line 1" in answer["error"]) == (400, True)


def test_a_raw_binary_request(server, models):
    raw = {"Inference-Header-Content-Length": 0}
    x = np.float32([1, 2, 3])
    answer, size = post(server, np.float32, x.tobytes(), raw)
    assert (json.loads(answer[:size])["outputs"][0]["shape"], answer[size:]) == ([3], x.tobytes())
    answer, size = post(server, object, b"\xff\xd8", raw)
    assert answer[size:] == b"\2\0\0\0\xff\xd8"
    assert "has 5 bytes" in server.call("/v2/models/float32/infer", bytes(5), raw)[1]["error"]
    with serving(models["dense"]) as dense:
        connection = dense.connect()
        send(connection, "/v2/models/dense/infer", bytes(4 * 48), raw)
        assert b'"shape":[1,2,40]' in connection.getresponse().read()
        connection.close()
        refusal = dense.call("/v2/models/dense/infer", bytes(4 * 25), raw)[1]["error"]
        assert refusal == "raw binary request: 25 elements do not make the shape ?x?x24"


def test_a_body_needs_at_most_three_times_its_size(add_echo, tmp_path):
    add_echo(tmp_path, np.float32)
    body = b'{"x": [%b0.5]}' % (b"0.49671414494514465, " * 500_000)
    with serving(tmp_path) as server:
        assert server.call("/predict", {"x": [1]})[0] == 200
        before = server.peak_resident_bytes()
        assert server.call("/predict", body)[1]["y"][-2:] == [0.49671414, 0.5]
        assert server.peak_resident_bytes() - before < 3 * len(body)


def test_a_sequence_has_a_limit_on_its_items(tmp_path):
    model = parse_model("g (seq(float[N]) x) => (int64 y) { y = SequenceLength(x) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    with serving(tmp_path / "m.onnx") as server:
        before = server.peak_resident_bytes()
        status, answer = server.call("/predict", {"x": [[1]] * 65_537})
        assert (status, "at most 65536 items" in answer["error"]) == (400, True)
        assert server.peak_resident_bytes() - before < 2**24
        assert server.call("/predict", {"x": [[1]] * 65_536}) == (200, {"y": 65_536})


def test_a_string_needs_32_bytes_beside_its_text(tmp_path):
    model = parse_model("g (string[N] x) => (int64 y) { y = Size(x) }")
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    count = 2_000_000
    body = json.dumps({"x": ["ab"] * count}).encode()
    with serving(tmp_path / "m.onnx") as server:
        assert server.call("/predict", {"x": ["ab"]})[0] == 200
        before = server.peak_resident_bytes()
        assert server.call("/predict", body) == (200, {"y": count})
        assert server.peak_resident_bytes() - before < 2 * len(body) + (32 + 2) * count
