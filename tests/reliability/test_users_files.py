"""Paths with spaces and accents, and a host or a user whose locale is not the C one."""

import json
import os
import shutil
import subprocess

import numpy as np
import onnx
import pytest

import sard
from support import (
    assert_same_bits,
    make_session,
    node_model,
    parse_model,
    random_array,
    run_python,
    run_sard,
)
from support.command import DEMO, sard_json
from support.command import sard as command
from support.small_models import external_data

# The last is Latin-1, which is not valid UTF-8.
NAMES = ["mes modèles (2)", "e\u0301 模型 100%s 'a' #1", os.fsdecode(b"caf\xe9")]


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_paths_with_spaces_and_accents(tmp_path, name):
    model, feeds = external_data(), {"x": random_array((2, 4, 4, 3))}
    (expected,) = run_sard(model, feeds)
    (tmp_path / "plain").mkdir()
    onnx.save(model, tmp_path / "plain/m", save_as_external_data=True, location="poids é.bin")
    folder = (tmp_path / "plain").rename(tmp_path / name)
    path = (folder / "m").rename(folder / f"{name}.ONNX")
    np.save(folder / f"{name}.npy", feeds["x"])

    engine = folder / f"{name}.sard"
    assert sard_json("build", path, "-o", engine, "--provider", "cpu")
    for source in (path, engine):
        assert_same_bits(run_sard(source, feeds)[0], expected)
        written = folder / f"{name} {source.suffix}"
        arguments = ("--input", folder / f"{name}.npy", "--output", written, "--provider", "cpu")
        command("run", source, *arguments, errors="surrogateescape")
        assert_same_bits(np.load(written / "y.npy"), expected)

    session = make_session(str(path), profile_prefix=str(folder / name))
    session.run(None, feeds)
    with open(session.end_profiling(), encoding="utf-8") as trace:
        assert json.load(trace)
    sard.build(path, folder / f"{name} 2.onnx")
    assert_same_bits(run_sard(folder / f"{name} 2.onnx", feeds)[0], expected)

    pictures = shutil.copytree(DEMO / "pictures", folder / f"{name} pictures")
    labels = shutil.copy(DEMO / "labels.txt", folder / f"{name}.TXT")
    arguments = ("--labels", labels, "--sheet", folder / f"{name}.html")
    assert sard_json("classify", DEMO / "digits.onnx", pictures, *arguments)["accuracy"]
    assert "<img" in (folder / f"{name}.html").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def turkish(tmp_path_factory):
    """The variables for a locale with decimal commas, in which I is not the capital of i."""
    folder = tmp_path_factory.mktemp("locales")
    subprocess.run(["localedef", "-i", "tr_TR", "-f", "UTF-8", folder / "tr_TR.UTF-8"], check=True)
    return {"LOCPATH": str(folder), "LC_ALL": "tr_TR.UTF-8"}


CASTS = """g (string[N] words, float[N] numbers) => (float[N] read, string[N] written) {
    read = Cast<to = 1>(words)
    written = Cast<to = 8>(numbers)
}"""

HOST = """
import json, locale, sys
import numpy as np
import sard

locale.setlocale(locale.LC_ALL, "")
assert locale.str(1.5) == "1,5"
folder = sys.argv[1]

def session(name, **entries):
    options = sard.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, f"{folder}/trace"
    for key, setting in entries.items():
        options.add_session_config_entry(f"sard.{key}", setting)
    return sard.InferenceSession(f"{folder}/{name}.onnx", options, ["CPUExecutionProvider"])

casts = session("casts", memory_limit="1.5GIB", timeout="1000.5", optimize="BASIC")
feeds = {"words": np.array(["1.5", "-INF", "2.5e-1"], object), "numbers": np.float32([0.25] * 3)}
report = {"casts": [result.tolist() for result in casts.run(None, feeds)]}
with open(casts.end_profiling()) as trace:
    report["durations"] = [event["dur"] for event in json.load(trace)]
report["old cast"] = session("old").run(None, {"x": np.float32([2.5])})[0].tolist()
report["gates"] = session("gates").run(None, {"x": np.float32([[[0]]])})[0].item()
try:
    session("dropout").run(None, {"x": np.float32([1]), "ratio": np.array(1.5, np.float32)})
except Exception as error:
    report["message"] = str(error)
assert locale.str(1.5) == "1,5"
print(json.dumps(report))
"""


def test_a_host_that_called_setlocale(tmp_path, turkish):
    one = np.float32([[[1]]])
    models = {
        "casts": parse_model(CASTS),
        "old": parse_model('g (float[1] x) => (int32[1] y) { y = Cast<to = "INT32">(x) }', opset=1),
        "gates": node_model(
            "RNN",
            {"x": one, "w": one, "r": one},
            constants=("w", "r"),
            hidden_size=1,
            activations=["SIGMOID"],
        ),
        "dropout": parse_model(
            "g (float[1] x, float ratio) => (float[1] y) { y = Dropout(x, ratio, on) }",
            {"on": True},
        ),
    }
    for name, model in models.items():
        onnx.save(model, tmp_path / f"{name}.onnx")
    done = run_python("-c", HOST, tmp_path, env=turkish)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert report["casts"] == [[1.5, -np.inf, 0.25], ["0.25"] * 3]
    assert {type(duration) for duration in report["durations"]} == {float}
    assert (report["old cast"], report["gates"]) == ([2], 0.5)
    assert "the ratio is 1.5" in report["message"]


def test_the_command_in_a_locale_with_decimal_commas(tmp_path, turkish):
    model, given, trace = tmp_path / "m.onnx", tmp_path / "given.json", tmp_path / "trace.json"
    onnx.save(parse_model(CASTS), model)
    given.write_text('{"words": ["1.5"], "numbers": [0.25]}')
    shared = (model, "--input", given, "--timeout", "1000.5", "--memory-limit", "1.5GB")
    environment = os.environ | turkish
    assert sard_json("run", *shared, env=environment) == {"read": [1.5], "written": ["0.25"]}
    assert sard_json("verify", *shared, "--tolerance", "0.5", env=environment)["agrees"]
    assert sard_json("bench", *shared, "--runs", 2, "--profile", trace, env=environment)
    assert {type(event["dur"]) for event in json.loads(trace.read_text())} == {float}
