"""Metadata is kept whole, NULs included, wherever the model goes."""

import onnx
import pytest

import sard
from support import make_session, parse_model
from support.command import sard as run_command
from support.command import sard_json

ENTRIES = {"key\0one": "a\0b", "key\0two": "\0", "key": 'plain: {"metadata":{}}'}
FIELDS = {
    "producer_name": "made\0by",
    "domain": "org\0example",
    "description": "first\0second",
    "graph_name": "main\0graph",
    "graph_description": "\0after",
}


@pytest.fixture(params=["source.onnx", "exported.onnx", "engine.sard"])
def path(request, tmp_path):
    model = parse_model("g (float[2] x) => (float[2] y) { y = Neg(x) }")
    model.producer_name, model.domain = FIELDS["producer_name"], FIELDS["domain"]
    model.doc_string, model.graph.doc_string = FIELDS["description"], FIELDS["graph_description"]
    model.graph.name = FIELDS["graph_name"]
    onnx.helper.set_model_props(model, ENTRIES)
    onnx.save(model, tmp_path / "source.onnx")
    if request.param != "source.onnx":
        sard.build(tmp_path / "source.onnx", tmp_path / request.param)
    return tmp_path / request.param


def test_python(path):
    metadata = make_session(path).get_modelmeta()
    assert metadata.custom_metadata_map == ENTRIES
    assert {name: getattr(metadata, name) for name in FIELDS} == FIELDS


def test_the_command(path):
    report = sard_json("inspect", path, "--plan")
    assert report["metadata"] == ENTRIES
    assert {name: report[name] for name in FIELDS} == FIELDS
    assert r"key\x00one: a\x00b" in run_command("inspect", path).stdout
    assert sard_json("verify", path)["agrees"]
