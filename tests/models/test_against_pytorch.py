"""Exports from both of PyTorch's exporters give PyTorch's own answers."""

import json
import subprocess

import numpy as np
import pytest
from timm.data import ImageNetInfo

import sard
from bench import agreement, catalogue
from bench.catalogue import photos
from scripts.environment import ROOT

RESNETS = list(catalogue.PRETRAINED_RESNETS)
OTHERS = [
    *catalogue.SEEDED_CLASSIFIERS,
    *catalogue.SEEDED_TASKS,
    "lraspp",
    "fcn",
    "deeplabv3",
    "bert-base",
    "bert-base-legacy",
]


def checked_answers(model):
    """Yields Sard's and PyTorch's output for each sample, all through one session."""
    session = sard.InferenceSession(model.path)
    assert len(model.samples()) >= 2
    for sample in model.samples():
        (actual,) = session.run(None, model.inputs(sample))
        (expected,) = model.expected(sample).values()
        assert actual.shape == expected.shape, sample
        assert agreement.difference(list(actual), list(expected)) <= agreement.TOLERANCE, sample
        yield actual, expected


def top_five(logits):
    return np.argsort(-logits)[:, :5].tolist()


@pytest.mark.parametrize("model", RESNETS, indirect=True)
def test_resnet(model):
    batches = set()
    for actual, expected in checked_answers(model):
        assert top_five(actual) == top_five(expected)
        batches.add(len(actual))
    assert batches >= {1, 32}
    has_external_data = (model.folder / "model.onnx.data").exists()
    assert has_external_data == ("legacy" not in model.folder.name)


@pytest.mark.parametrize("model", OTHERS, indirect=True)
def test_architecture(model):
    for _, expected in checked_answers(model):
        if len(expected) > 1:
            # Agreement would say little if the network's answer hardly depended on its input.
            assert agreement.difference(expected[0], expected[1]) > 100 * agreement.TOLERANCE


@pytest.mark.parametrize("model", RESNETS, indirect=True)
def test_classify_names_the_cat(model, tmp_path):
    labels = tmp_path / "labels.txt"
    labels.write_text("\n".join(ImageNetInfo().label_descriptions()))
    command = [ROOT / "build/bin/sard", "classify", model.path, photos.path("chelsea.png")]
    output = subprocess.check_output([*command, "--labels", labels, "--top", "1"], text=True)
    assert any(cat in output for cat in ("tabby", "tiger cat", "Egyptian cat")), output


@pytest.mark.parametrize("model", ["resnet50-legacy"], indirect=True)
def test_an_old_style_resnet_reaches_the_same_convolution_kernels(model):
    def kernels(path):
        command = [ROOT / "build/bin/sard", "inspect", path, "--plan", "--json"]
        steps = json.loads(subprocess.check_output(command))["steps"]
        assert not any(step["operators"] == ["BatchNormalization"] for step in steps)
        return sorted(step["kernel"] for step in steps if "Conv" in step["operators"])

    modern = kernels(model.path)
    assert modern
    assert kernels(catalogue.fetch("light-resnet50").path) == modern
