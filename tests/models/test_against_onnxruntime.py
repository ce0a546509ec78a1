"""Models as people have them give onnxruntime's answers."""

import numpy as np
import onnxruntime
import pytest
from transformers import AutoTokenizer

import sard
from bench import agreement
from support.decoding import generate

MODELS = [
    "minilm",
    "distilbert-sst2",
    "vit",
    "detr",
    "whisper-encoder",
    "whisper-decoder",
    "distilgpt2",
    "wav2vec2",
    "piper",
    "silero-vad",
    "keras-mobilenet",
    "random-forest",
    "gradient-boosting",
    "tfidf-logistic",
]


def sessions(model):
    return sard.InferenceSession(model.path), onnxruntime.InferenceSession(model.path)


@pytest.mark.parametrize("model", MODELS, indirect=True)
def test_several_sizes_through_one_session(model):
    ours, theirs = sessions(model)
    samples = model.samples()
    assert len(samples) >= 2
    for sample in [*samples, samples[0]]:
        inputs = model.inputs(sample)
        difference = agreement.difference(ours.run(None, inputs), theirs.run(None, inputs))
        assert difference <= agreement.TOLERANCE, sample


@pytest.mark.parametrize("model", MODELS, indirect=True)
def test_repeated_runs_in_a_process_of_their_own(model, report_time):
    for sample in model.samples():
        assert report_time(model, sample)["sard"]["difference"] <= agreement.TOLERANCE, sample


def checked_tokens(model, sample, count):
    actual, expected = (generate(each, model.inputs(sample), count) for each in sessions(model))
    assert actual.argmax(axis=2).tolist() == expected.argmax(axis=2).tolist()
    assert agreement.difference(list(actual), list(expected)) <= agreement.TOLERANCE
    return actual.argmax(axis=2).T


@pytest.mark.parametrize("sample", ["short", "long"])
@pytest.mark.parametrize("model", ["distilgpt2"], indirect=True)
def test_generating_fifty_tokens(model, sample):
    assert checked_tokens(model, sample, 50).shape[1] == 50


@pytest.mark.parametrize("sample", ["one", "two"])
@pytest.mark.parametrize("model", ["whisper-decoder"], indirect=True)
def test_transcribing(model, sample):
    tokens = checked_tokens(model, sample, 16)
    assert "over the lazy dog" in AutoTokenizer.from_pretrained(model.folder).decode(tokens[0])


@pytest.mark.parametrize("model", ["silero-vad"], indirect=True)
def test_streaming_voice_detection(model):
    wave = np.load(model.folder / "speech.npy")

    def probabilities(session):
        inputs, found = model.inputs("16khz"), []
        for start in range(0, len(wave) - 576, 512):
            inputs["input"] = wave[None, start : start + 576]
            probability, inputs["state"] = session.run(None, inputs)
            found.append(probability)
        return np.concatenate(found)

    actual, expected = map(probabilities, sessions(model))
    assert agreement.difference(actual, expected) <= agreement.TOLERANCE
    assert actual.min() < 0.1 < 0.9 < actual.max()
