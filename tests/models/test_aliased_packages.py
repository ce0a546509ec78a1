"""Packages written for onnxruntime give the same answers, unmodified, under the alias."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest

from bench import agreement, catalogue
from bench.catalogue import photos, tokens
from scripts import environment

PROGRAMS = Path(__file__).parent / "programs"


def agreed_answers(program, *arguments, place="torch"):
    """Runs a program on both runtimes. Its last line is JSON: its session's module, answers that
    must be equal, and numbers that must be close."""
    python = environment.ensure(place) / "bin/python"

    def run(*launcher):
        output = subprocess.check_output([python, *launcher, PROGRAMS / program, *arguments])
        return json.loads(output.splitlines()[-1])

    ours, theirs = run("-m", "sard.alias"), run()
    assert ours["runtime"].startswith("sard")
    assert theirs["runtime"].startswith("onnxruntime")
    assert ours["answers"] == theirs["answers"]
    difference = agreement.difference(np.array(ours["numbers"]), np.array(theirs["numbers"]))
    assert difference <= agreement.TOLERANCE
    return ours["answers"]


def test_magika():
    root = environment.ROOT
    files = [__file__, root / "Makefile", photos.path("rocket.jpg"), root / "build/bin/sard"]
    assert agreed_answers("identify_files.py", *files) == ["python", "makefile", "jpeg", "elf"]


def test_rapidocr():
    answers = agreed_answers("read_text.py", photos.path("page.png"))
    assert "segmentation" in " ".join(answers)


@pytest.mark.parametrize("model", ["silero-vad"], indirect=True)
def test_silero_vad(model):
    spans = agreed_answers("find_speech.py", model.folder / "speech.npy")
    assert 12000 < spans[0]["start"] < 20000  # the speech follows a second of silence


def test_optimum():
    arguments = [catalogue.MINILM, *tokens.SENTENCES]
    shape = agreed_answers("embed_sentences.py", *arguments, place="optimum")
    assert (shape[0], shape[2]) == (len(tokens.SENTENCES), 384)


def test_onnxruntime_extensions():
    answers = agreed_answers("use_extensions.py", place="extensions")
    assert answers["bert"][0] == [2, 5, 6, 13, 7, 8, 9, 10, 11, 12, 14, 3]
    assert answers["replace"][0][2] == "the  other heLo"
    assert answers["python"] == [[17.5, 0, 48]]
    assert answers["failures"] == [True, True]
