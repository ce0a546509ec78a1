"""The forms of `sard classify --labels`, and the errors for files that are ambiguous."""

import csv
import io
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from support import parse_model
from support.command import sard, sard_error, sard_json

NAMES = ["red fox", "café", "blue"]


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    """Gives the arguments that classify a picture with these labels. Class 0 always wins."""
    folder = tmp_path_factory.mktemp("labels")
    (folder / "n02119022").mkdir()
    Image.new("L", (2, 2)).save(folder / "n02119022/a.png")

    def arguments(data, classes=3):
        scores = {"scores": -np.arange(classes, dtype=np.float32)}
        model = parse_model("g (float[1, 1, 2, 2] x) => (y) { y = Identity(scores) }", scores)
        (folder / "model.onnx").write_bytes(model.SerializeToString())
        (folder / "labels").write_bytes(data.encode() if isinstance(data, str) else data)
        options = ("--labels", folder / "labels", "--top", classes, "--provider", "cpu")
        return "classify", folder / "model.onnx", folder / "n02119022", *options

    return arguments


def read(arguments, *options):
    return [entry["label"] for entry in sard_json(*arguments, *options)["pictures"][0]["top"]]


FORMS = {
    "plain": "red fox\ncafé\nblue",
    "windows": "\ufeffred fox\r\ncafé\r\nblue\r\n",
    "carriage returns": "red fox\rcafé\rblue\r",
    "blank lines": "\n red fox\t\n\n \ncafé\u00a0\nblue\n\n\n",
    "pasted": "n02119022\u00a0red\u00a0fox\n\ufeffcafé\u200b\n\x1b[01;34mblue\x1b[0m\n",
    "comments": "# Pets\nred fox\ncafé\n# and\nblue\n",
    "one column": "Class name\nred fox\ncafé\nblue\n",
    "synsets": "n02119022 red fox\nn07920052\tcafé\nn04968895 blue\n",
    "numbered": "0 red fox\n2: blue\n1,café\n",
    "numbered from 1": "1 red fox\n2 café\n3 blue\n",
    "numbered list": "My classes\n1. red fox\n2. café\n3. blue\n",
    "numbers last": "blue 2\nred fox 0\ncafé 1\n",
    "yaml": "names:\n  0: red fox\n  # next\n  1: café\n  2: 'blue'\n",
    "yaml by name": "blue: 3\nred fox: 1\ncafé: 2\n",
    "spreadsheet": "id;name;\r\n0;red fox;\r\n;;\r\n1;café;\r\n2;blue;\r\n;;\r\n",
    "name and id": "blue,2\nred fox,0\ncafé,1\n",
    "spaced commas": "name, id\nblue, 2\nred fox, 0\ncafé, 1\n",
    "stray spaces": "0,red fox, 50\n1, café ,60\n2,blue,70\n",
    "stray spaces in one column": "id,mid,name\n0,a, red fox \n1,b,café\n2,c,blue\n",
    "fenced": "```csv\nred fox,0\ncafé,1\nblue,2\n```\n",
    "a year as title": "2024;\n0;red fox\n1;café\n2;blue\n",
    "title": "Pets of 2024;;\n\nNummer;Tier;\n3;blue;\n1;red fox;\n2;café;\n",
    "third column": "0,red fox,1200\n1,café,0.5\n2,blue,7\n",
    "third column of text": "id|group|label\n0|a|red fox\n1|b|café\n2|c|blue\n",
    "counts": "name,count\nred fox,3\ncafé,1\nblue,2\n",
    "no numbers": "synset\tname\nn02119022\tred fox\nn07920052\tcafé\nn04968895\tblue\n",
    "markdown": "| id | name |\n|---:|:--|\n| 0 | red fox |\n| 1 | café |\n| 2 | blue |\n",
    "yamnet": "index,mid,display_name\n0,/m/09x0r,red fox\n1,/m/0ytgt,café\n2,/t/dd01,blue\n",
    "gtsrb": "ClassId,SignName\n0,red fox\n1,café\n2,blue\n",
    "pandas": ",0\n0,red fox\n1,café\n2,blue\n",
    "pandas with ids": ",name,id\n0,blue,2\n1,red fox,0\n2,café,1\n",
    "pandas with codes": "\tname\tlabel\n0\tblue\t2.0\n1\tred fox\t0.0\n2\tcafé\t1.0\n",
    "r": '"","x"\n"1","red fox"\n"2","café"\n"3","blue"\n',
    "quoted cells": '"id","name","note"\n"0","red fox","a\n1,b"\n"1","café",""\n"2","blue","c"\n',
    "quoted": '"red fox"\n"café"\n"blue"\n',
    "python": "{0: 'red fox',\n 1: \"café\",\n 2: 'blue'}\n",
    "python by name": "{\n 'blue': 2,\n 'red fox': 0,\n 'café': 1,\n}\n",
    "json list": json.dumps(NAMES),
    "json with a mark": "\ufeff" + json.dumps(NAMES, indent=1).replace("\n", "\r\n"),
    "json by number": '{"2": "blue", "0": "red fox", "1": "café"}',
    "json by name": '{"blue": 2, "red fox": 0, "café": 1}',
    "json from 1": '{"3": "blue", "1": "red fox", "2": "café"}',
    "json by name from 1": '{"blue": 3, "red fox": 1, "café": 2}',
    "hugging face": json.dumps({"depths": [3], "id2label": dict(enumerate(NAMES))}),
    "keras": json.dumps({i: [f"n0000000{i}", name] for i, name in enumerate(NAMES)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(command, form):
    assert read(command(FORMS[form])) == NAMES


@pytest.mark.parametrize(
    "names",
    [
        ["2", "0", "1"],
        ["0 km/h", "30 km/h", "50 km/h"],
        ["1 star", "2 stars", "3 stars"],
        ["grade 1", "grade 0", "grade 2"],
        ["fist", "1 finger", "2 fingers"],
        ["Boeing 737", "Boeing 747", "Airbus 320"],
        ["Audi A4, 2012", "BMW M3, 2012", "Fiat 500, 2007"],
        ["0-2", "3-9", "10-19"],
        ["0.5", "1.5", "2.5"],
        ["tench, Tinca tinca", "goldfish", "great white shark, white shark, man-eater"],
        ["label", "name tag", "#"],
        ["[none]", "'tis", "n01440764"],
        [",", ";", "0"],
    ],
)
def test_labels_that_only_look_like_a_table(command, names):
    assert read(command("\n".join(names))) == names


@pytest.mark.parametrize(
    ("data", "names"),
    [
        ("1 001.Black_footed\n2 002.Laysan\n", ["001.Black_footed", "002.Laysan"]),
        ("/a/alcove 1\n/a/airfield 0\n", ["/a/airfield", "/a/alcove"]),
        ("0,tench, Tinca tinca\n1,goldfish\n", ["tench, Tinca tinca", "goldfish"]),
        ("0, tench, Tinca tinca\n1, goldfish\n", ["tench, Tinca tinca", "goldfish"]),
        ("goldfish,1\ntench, Tinca tinca,0\n", ["tench, Tinca tinca", "goldfish"]),
        ("0,1\n1,0\n", ["1", "0"]),
        ("0 1\n1 0\n", ["1", "0"]),
        ("7,1\n9,0\n", ["9", "7"]),
        ("label,id\n0,1\n1,2\n2,0\n", ["2", "0", "1"]),
        ('{"id2label": {"0": 1, "1": 2, "2": 0}}', ["1", "2", "0"]),
    ],
)
def test_labels_with_digits_and_commas(command, data, names):
    assert read(command(data, len(names))) == names


@settings(max_examples=60)
@given(
    names=st.lists(st.from_regex(r'[a-c][a-c0-2 ,;|"é]{0,6}z', fullmatch=True), min_size=2,
                   max_size=12, unique=True),
    columns=st.permutations(["id", "name", "count"]),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    first=st.integers(0, 1),
    top_rows=st.integers(0, 2),
    data=st.data(),
)  # fmt: skip
def test_tables_that_python_writes(
    command, names, columns, separator, quoting, first, top_rows, data
):
    rows = [{"id": first + i, "name": name, "count": 500 + i} for i, name in enumerate(names)]
    text = io.StringIO()
    writer = csv.DictWriter(text, columns, delimiter=separator, quoting=quoting)
    if top_rows > 1:
        writer.writerows([{columns[0]: "My classes"}, {}])
    if top_rows > 0:
        writer.writeheader()
    writer.writerows(data.draw(st.permutations([*rows, {}])))
    assert read(command(text.getvalue(), len(names))) == names


def test_a_column_of_synsets_names_folders(command):
    arguments = command("1,n07920052,café\n0,n02119022,red fox\n", 2)
    [result] = sard_json(*arguments)["pictures"]
    assert (result["expected"], result["correct"]) == ("red fox", True)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a\nb\n", "has 2 labels, but the model has 3 classes"),
        ("background\na\nb\nc\n", "from 'background' on line 1 to 'c' on line 4; remove"),
        ("0 background\n1 a\n2 b\n3 c\n", "has 4 labels, but the model has 3 classes"),
        ("id,name\n0,a\n1,b\n", "has 2 labels, but the model has 3 classes"),
        ("name,colour\na,red\nb,blue\n", "has 2 labels, but the model has 3 classes"),
        ("name,id\na,1\nb,2\n", "if class 0 is the background, add a label for it"),
        ("\n \n", "holds no labels"),
        ('["a", "b",\n"c"', "invalid JSON on line 2"),
        ('```json\n["a", "b", "c"]\n```', "invalid JSON on line 1"),
        ('["a", null, "c"]', "class 1 is not a string"),
        ('{"1": "a", "2": "b", "4": "c"}', "must be numbered 0 to 2, or 1 to 3"),
        ('{"model_type": "resnet"}', 'no "id2label"'),
        ("0 a\n1 b\n1 c\n", "line 3: class 1 has two labels, 'b' and 'c'"),
        ("0 a\n1 b\n3 c\n", "line 3: 'c' has the number 3"),
        ("a,0\r\n\r\nb,70\r\nc,2\r\n", "line 3: 'b' has the number 70"),
        (",id,name\n0,1,a\n1,2,b\n2,5,c\n", "line 4: 'c' has the number 5"),
        ("a,0\nb,one\nc,2\n", "line 2: 'one' is not a class number"),
        ("0,a\n1,\n2,c\n", "line 2: class 1 has no label"),
        ("id,mid,name\n0,a,\n1,b,\n2,c,\n", "line 2: class 0 has no label in column 3"),
        ("id,name\n0,a\n1,b,x\n2,c\n", "line 3: 'x' has no heading"),
        ("0,/m/0,a\n1,/m/1,b\n2,/m/2,c\n", "line 1: the label could be '/m/0' or 'a'; give"),
        ("0,a,2\n1,b,0\n2,c,1\n", "line 1: the class number could be '0' or '2'; give"),
        ("2,0\n0,1\n1,2\n", "line 1: the class number could be '2' or '0'"),
        ("1,0\n2,1\n3,2\n", "line 1: the class number could be '1' or '0'"),
    ],
)
def test_errors(command, data, message):
    assert message in sard_error(*command(data))


@pytest.mark.parametrize(
    ("encoding", "names", "fault"),
    [
        ("windows-1252", NAMES, "line 2 is not UTF-8 text (byte 0xE9 at offset 12)"),
        ("utf-16", NAMES, "line 1 is not UTF-8 text (byte 0xFF at offset 0)"),
        ("utf-16le", ["a", "b", "c"], "line 1 is not UTF-8 text (byte 0x00 at offset 1)"),
        ("shift_jis", ["a", "b", "猫"], "line 3 is not UTF-8 text (byte 0x94 at offset 6)"),
    ],
)
def test_other_encodings_must_be_named(command, encoding, names, fault):
    arguments = command("\r\n".join(names).encode(encoding))
    message = sard_error(*arguments)
    assert fault in message
    assert "--encoding" in message
    assert read(arguments, "--encoding", encoding) == names


def test_the_encoding_applies_to_json_and_is_checked(command):
    arguments = command(json.dumps(NAMES, ensure_ascii=False).encode("cp1252"))
    assert read(arguments, "--encoding=cp1252") == NAMES
    assert "line 1 is not ascii text (byte 0xE9" in sard_error(*arguments, "--encoding=ascii")
    assert "iconv -l" in sard(*arguments, "--encoding=runes", status=2).stderr
