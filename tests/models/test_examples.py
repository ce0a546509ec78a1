"""The examples that need PyTorch or a download."""

import re

import pytest

from scripts.environment import ROOT
from support import run_python


def test_pytorch_to_sard():
    """The script itself holds both outputs against PyTorch's."""
    done = run_python(ROOT / "examples/pytorch_to_sard.py", "--batches", 1, 3, "--runs", 2)
    assert done.returncode == 0, done.stderr
    rows = [[float(cell) for cell in line.split()] for line in done.stdout.splitlines()[-2:]]
    assert [row[0] for row in rows] == [1, 3]
    for batch, ours, our_rate, _, theirs, their_rate, _ in rows:
        assert ours * our_rate == pytest.approx(1000 * batch, rel=0.05)
        assert theirs * their_rate == pytest.approx(1000 * batch, rel=0.05)


@pytest.mark.parametrize("model", ["distilbert-sst2"], indirect=True)
def test_sentiment(model):
    sentences = ["A warm, funny film that earns every one of its tears.", "Dull."]
    done = run_python(ROOT / "examples/sentiment.py", model.path, *sentences)
    assert done.returncode == 0, done.stderr
    assert re.findall(r"^(positive|negative) ", done.stdout, re.M) == ["positive", "negative"]
    assert "attention_mask: int64" in done.stdout
    assert "ms a batch" in done.stdout
