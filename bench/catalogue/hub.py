"""Hugging Face models, exported by optimum as their users do."""

import shutil
import tempfile
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import transformers
from optimum.exporters.onnx import main_export

from bench import catalogue
from bench.catalogue import Arrays, Model, photos, speech, tokens


def export(
    model: Model, name: str, task: str, keep: str = "model.onnx", also: tuple[str, ...] = ()
) -> None:
    """The file `keep` becomes the model, and those in `also` keep their names."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        main_export(name, folder, task=task, do_validation=False)
        shutil.move(Path(folder, keep), model.path)
        for file in also:
            shutil.move(Path(folder, file), model.folder)


def distilbert_sst2(model: Model) -> None:
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    export(model, name, "text-classification")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    for sample, inputs in tokens.samples(tokenizer, tokens.NAMES[:2]).items():
        model.add_sample(sample, inputs)


def vit(model: Model) -> None:
    export(model, "google/vit-base-patch16-224", "image-classification")
    model.add_sample("one", {"pixel_values": photos.batch(1)})
    model.add_sample("many", {"pixel_values": photos.batch(3)})


def detr(model: Model) -> None:
    export(model, "facebook/detr-resnet-50", "object-detection")
    names = [port.name for port in onnxruntime.InferenceSession(model.path).get_inputs()]
    for sample, pixels in {
        "one": photos.batch(1, 480, 640),
        "two": photos.batch(2, 301, 257),
    }.items():
        every: Arrays = {
            "pixel_values": pixels,
            "pixel_mask": np.ones((len(pixels), 64, 64), np.int64),
        }
        model.add_sample(sample, {name: every[name] for name in names})


def wav2vec2(model: Model) -> None:
    export(model, "facebook/wav2vec2-base-960h", "automatic-speech-recognition")
    for sample in ("short", "long"):
        wave = speech.spoken(sample)
        model.add_sample(sample, {"input_values": ((wave - wave.mean()) / wave.std())[None]})


def whisper_encoder(model: Model, name: str) -> None:
    export(model, name, "automatic-speech-recognition", keep="encoder_model.onnx")
    extract = transformers.AutoFeatureExtractor.from_pretrained(name)
    waves = [speech.spoken("long"), speech.spoken("short")]
    features = extract(waves, sampling_rate=speech.RATE, return_tensors="np")["input_features"]
    model.add_sample("one", {"input_features": features[:1]})
    model.add_sample("two", {"input_features": features})


def empty_past(model: Model, batch: int) -> Arrays:
    """Each cache has the shape (batch, heads, length, head size)."""
    return {
        port.name: np.zeros((batch, port.shape[1], 0, port.shape[3]), np.float32)
        for port in onnxruntime.InferenceSession(model.path).get_inputs()
        if port.name.startswith("past_key_values")
    }


def whisper_decoder(model: Model, name: str) -> None:
    """The merged decoder: an If chooses between the first step and those with a cache."""
    export(model, name, "automatic-speech-recognition-with-past", keep="decoder_model_merged.onnx")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, language="en", task="transcribe")
    tokenizer.save_pretrained(model.folder)
    encoder = catalogue.fetch("whisper-encoder")
    session = onnxruntime.InferenceSession(encoder.path)
    for sample in encoder.samples():
        states = session.run(None, encoder.inputs(sample))[0]
        inputs = {
            "input_ids": np.array([tokenizer.prefix_tokens] * len(states)),
            "encoder_hidden_states": states,
            "use_cache_branch": np.array([False]),
        }
        ports = [port.name for port in onnxruntime.InferenceSession(model.path).get_inputs()]
        if "cache_position" in ports:
            inputs["cache_position"] = np.arange(len(tokenizer.prefix_tokens))
        model.add_sample(sample, inputs | empty_past(model, len(states)))


def language_model(model: Model, name: str) -> None:
    export(model, name, "text-generation-with-past")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.save_pretrained(model.folder)
    prompts = {"short": ["Once upon a time"], "long": [" ".join(tokens.SENTENCES)] * 2}
    for sample, texts in prompts.items():
        inputs = dict(tokenizer(texts, return_tensors="np"))
        inputs["position_ids"] = inputs["attention_mask"].cumsum(axis=1) - 1
        model.add_sample(sample, inputs | empty_past(model, len(texts)))


def translator(model: Model, name: str) -> None:
    """T5's merged decoder. Its encoder is in the same folder, as encoder_model.onnx."""
    task = "text2text-generation-with-past"
    export(model, name, task, keep="decoder_model_merged.onnx", also=("encoder_model.onnx",))
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(model.folder)
