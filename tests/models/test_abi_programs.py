"""Sard's libonnxruntime against the official headers, and under programs built for the real one."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from bench import agreement, catalogue
from bench.catalogue import published
from bench.decoding import chat
from scripts import environment
from support.abi import REAL_LIBRARY, SARDS_LIBRARY
from support.command import DEMO, ROOT

PROGRAMS = Path(__file__).parent / "programs"
# The headers are of release 1.24, which has this many slots.
SLOTS_IN_HEADER = 415


@pytest.fixture(scope="module")
def place():
    return environment.ensure("abi")


@pytest.fixture(scope="module")
def headers(place):
    return f"-isystem{place}/include/onnxruntime/core/session"


def output_of(*command, **variables):
    return subprocess.check_output(command, env=os.environ | variables, text=True)


def c_prints(folder, includes, text):
    (folder / "main.c").write_text(f"#include <stddef.h>\n#include <stdio.h>\n{text}")
    subprocess.run(["cc", *includes, folder / "main.c", "-o", folder / "main"], check=True)
    return output_of(folder / "main").splitlines()


def test_the_slots_have_the_headers_order_and_signatures(headers, tmp_path):
    text = (ROOT / "src/onnxruntime/api.inc").read_text()
    entries = re.findall(r"^(?:FUNCTION|STATUS|ABSENT|EMPTY)\([^)]*\)", text, re.MULTILINE)
    program = f"""
        #include <onnxruntime_c_api.h>
        typedef void (*parallel_function)(void *, size_t);
        static OrtApi api;
        static size_t slot;
        #define CHECK(name, has_type) printf("%s %d %d\\n", #name, has_type, \\
            offsetof(OrtApi, name) == slot++ * sizeof(void *));
        #define FUNCTION(result, name, ...) CHECK(name, \\
            __builtin_types_compatible_p(typeof(api.name), result (*)(__VA_ARGS__)))
        #define STATUS(name, ...) FUNCTION(OrtStatus *, name, __VA_ARGS__)
        #define ABSENT(name) CHECK(name, 1)
        #define EMPTY(name) CHECK(name, 1)
        _Static_assert(sizeof api == {SLOTS_IN_HEADER} * sizeof(void *), "");
        int main(void) {{ {" ".join(entries[:SLOTS_IN_HEADER])} }}"""
    lines = c_prints(tmp_path, [headers], program)
    assert len(lines) == SLOTS_IN_HEADER
    assert [line for line in lines if not line.endswith(" 1 1")] == []

    header = output_of("cc", "-E", "-P", headers, tmp_path / "main.c")
    with_status = set(re.findall(r"OrtStatus(?:Ptr|\*)\s*\(\s*\*\s*(\w+)\)", header))
    for macro, name in re.findall(r"(ABSENT|EMPTY)\((\w+)", " ".join(entries[:SLOTS_IN_HEADER])):
        assert (name in with_status) == (macro == "ABSENT"), name


def test_the_enums_and_structs_are_the_headers(headers, tmp_path):
    text = (ROOT / "src/onnxruntime/types.h").read_text()
    facts = re.findall(r"^    (\w+) = ", text, re.MULTILINE)
    facts += [f"sizeof({name})" for name in re.findall(r"typedef enum (\w+)", text)]
    for name, body in re.findall(r"typedef struct (\w+) \{(.*?)\}", text, re.DOTALL):
        for member in re.findall(r"[^;]+;", body):
            field = re.search(r"\(\*(\w+)\)|(\w+);", member)
            field = field[1] or field[2]
            facts += [f"offsetof({name}, {field})", f"sizeof((({name} *)0)->{field})"]
    assert len(facts) > 80
    main = "".join(f'printf("%s %d\\n", "{fact}", (int)({fact}));' for fact in facts)
    ours, theirs = (
        c_prints(tmp_path, [include], f"#include <{header}>\nint main(void) {{ {main} }}")
        for include, header in [
            (f"-I{ROOT}/src", "onnxruntime/types.h"),
            (headers, "onnxruntime_c_api.h"),
        ]
    )
    assert ours == theirs


def test_a_cpp_program_linked_with_the_real_library(headers, tmp_path):
    (tmp_path / SARDS_LIBRARY.name).symlink_to(REAL_LIBRARY)
    program = tmp_path / "classify"
    output_of("c++", "-std=c++17", headers, PROGRAMS / "classify.cpp", REAL_LIBRARY, "-o", program)
    ours, theirs = (
        output_of(program, DEMO / "digits.onnx", LD_LIBRARY_PATH=str(folder)).splitlines()
        for folder in (SARDS_LIBRARY.parent, tmp_path)
    )
    assert ours[0].startswith("Sard ")
    assert theirs[0].startswith("ORT Build Info")
    assert ours[1:3] == theirs[1:3]
    assert ours[2] == "a wrong name gives code 2"
    scores, expected = np.loadtxt(ours[3:]), np.loadtxt(theirs[3:])
    assert scores.shape == (3, 20)
    assert agreement.difference(scores, expected) <= agreement.TOLERANCE


def write_voice(folder):
    """The catalogue's Piper voice, with the files and the metadata that sherpa-onnx wants."""
    model = onnx.load(catalogue.fetch("piper").path)
    metadata = {"model_type": "vits", "comment": "piper", "language": "English", "voice": "en-us"}
    numbers = {"has_espeak": "1", "add_blank": "1", "n_speakers": "1", "sample_rate": "22050"}
    onnx.helper.set_model_props(model, metadata | numbers)
    onnx.save(model, folder / "voice.onnx")
    tokens = "".join(f"{symbol} {ids[0]}\n" for symbol, ids in published.piper_symbols().items())
    (folder / "tokens.txt").write_text(tokens, "utf-8")
    words = zip(["hello", "world"], published.PHONEMES["short"].rstrip(".").split(), strict=True)
    lexicon = "".join(f"{word} {' '.join(phonemes)}\n" for word, phonemes in words)
    (folder / "lexicon.txt").write_text(lexicon, "utf-8")


@pytest.mark.parametrize("model", ["silero-vad"], indirect=True)
def test_sherpa_onnx_speaks_and_detects_speech(place, model, tmp_path):
    """Sard's library replaces the wheel's own, in a copy of the package."""
    write_voice(tmp_path)
    (installed,) = place.glob("lib/python3.??/site-packages/sherpa_onnx")
    for name in ("sherpa_onnx", "sherpa_onnx.libs"):
        shutil.copytree(installed.with_name(name), tmp_path / name)
    replaced = tmp_path / "sherpa_onnx/lib/libonnxruntime.so"
    shutil.copyfile(SARDS_LIBRARY, replaced)

    command = [PROGRAMS / "speak_and_listen.py", tmp_path, model.path, model.folder / "speech.npy"]
    ours, theirs = (
        json.loads(output_of(place / "bin/python", *command, PYTHONPATH=path).splitlines()[-1])
        for path in (str(tmp_path), "")
    )
    assert ours["libraries"] == [str(replaced)]
    assert theirs["libraries"] == [str(installed / "lib/libonnxruntime.so")]
    assert len(ours["samples"]) > 10000
    assert max(ours["samples"]) > 0.1
    samples, expected = np.array(ours["samples"]), np.array(theirs["samples"])
    assert agreement.difference(samples, expected) <= agreement.TOLERANCE
    assert ours["spans"] == theirs["spans"]
    assert 12000 < ours["spans"][0][0] < 20000  # the speech follows a second of silence


def chats_on_both(folder):
    ours, theirs = chat.compare(folder, threads=2, rounds=1).values()
    assert ours["libraries"] == [str(SARDS_LIBRARY)]
    assert [Path(path).name for path in theirs["libraries"]] == [REAL_LIBRARY.name]
    return ours["chats"][0], theirs["chats"][0]


@pytest.mark.parametrize("model", [chat.MODEL], indirect=True)
def test_onnxruntime_genai_chats(model, tmp_path):
    """As it is built, the model rounds its activations to 8 bits. That magnifies a difference in
    the last digit, until a near tie goes the other way. Without it, every word must be the same."""
    unrounded = onnx.load(model.path, load_external_data=False)
    for attribute in (each for node in unrounded.graph.node for each in node.attribute):
        if attribute.name == "accuracy_level":
            attribute.i = 1
    shutil.copytree(model.folder, tmp_path / "model", ignore=shutil.ignore_patterns("llama*"))
    (tmp_path / "model/model.onnx").write_bytes(unrounded.SerializeToString())
    ours, exact = chats_on_both(tmp_path / "model")
    assert ours["answers"] == exact["answers"]
    assert ours["tokens"] > chat.MOST_TOKENS
    assert agreement.difference(ours["logits"], exact["logits"]) <= agreement.TOLERANCE

    ours, theirs = chats_on_both(model.folder)
    assert ours["answers"][0] == theirs["answers"][0] == "The capital of France is Paris."
    our_error, their_error = (
        np.linalg.norm(np.subtract(each["logits"], exact["logits"])) for each in (ours, theirs)
    )
    assert our_error <= 2 * their_error
