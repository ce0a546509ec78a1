"""The server computes only the outputs that a request names."""

import contextlib

import onnx

from support import parse_model
from support.server import receive, send, serving

# `found` fails for an index out of range.
TEXT = """g (int64[N] index) => (int64[N] minus, int64[N] twice, int64[N] found) {
    minus = Neg(index)  twice = Add(index, index)  found = Gather(table, index) }"""


def request(index, *names):
    inputs = [{"name": "index", "datatype": "INT64", "shape": [1], "data": [index]}]
    return {"inputs": inputs, "outputs": [{"name": name} for name in names]}


def test_requests_and_their_batches_skip_what_nobody_wants(tmp_path):
    onnx.save(parse_model(TEXT, {"table": [5, 6]}), tmp_path / "m.onnx")
    path = "/v2/models/m/infer"
    with serving(tmp_path / "m.onnx") as server:
        assert server.call(path, request(9, "minus"))[1]["outputs"][0]["data"] == [-9]
        assert server.call(path, request(9, "minus", "found"))[0] == 400
    with (
        serving(tmp_path / "m.onnx", "--max-batch", 2, "--max-wait", 100) as server,
        contextlib.closing(server.connect()) as first,
        contextlib.closing(server.connect()) as second,
    ):
        send(first, path, request(9, "minus"))
        send(second, path, request(7, "twice"))
        answers = [receive(connection)[1]["outputs"] for connection in (first, second)]
        assert [(x["name"], x["data"]) for (x,) in answers] == [("minus", [-9]), ("twice", [14])]
        assert server.metric("sard_batch_rows_count") == 1
