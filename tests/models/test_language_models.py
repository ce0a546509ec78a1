"""Language models decode with their caches as they do in PyTorch."""

import collections

import numpy as np
import onnxruntime
import pytest
import torch
import transformers

import sard
from bench import agreement, catalogue
from bench.catalogue import tokens
from bench.decoding import table
from support import steps_run
from support.decoding import generate

STEPS = 16


def pytorch_logits(module, **inputs):
    """(step, batch, vocabulary). A model's own settings may ban tokens, so they are left out."""
    module.generation_config = transformers.GenerationConfig()
    steps = transformers.GenerationMixin.generate(
        module.float(),
        **{name: torch.from_numpy(array) for name, array in inputs.items()},
        max_new_tokens=STEPS,
        decoder_start_token_id=module.config.to_dict().get("decoder_start_token_id"),
        output_logits=True,
        return_dict_in_generate=True,
    ).logits
    return torch.stack(steps).numpy()


def checked_tokens(model, inputs, expected):
    actual = generate(sard.InferenceSession(model.path), inputs, len(expected))
    assert actual.argmax(axis=2).tolist() == expected.argmax(axis=2).tolist()
    assert agreement.difference(list(actual), list(expected)) <= agreement.TOLERANCE
    return actual.argmax(axis=2).T


def first_text(model, ids):
    return transformers.AutoTokenizer.from_pretrained(model.folder).decode(ids[0])


@pytest.mark.parametrize(
    ("model", "name"),
    [("smollm2-135m", catalogue.SMOLLM2), ("gpt2", catalogue.GPT2)],
    indirect=["model"],
)
def test_continuing_a_text(model, name):
    inputs = model.inputs("short")
    module = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    expected = pytorch_logits(module, input_ids=inputs["input_ids"])
    assert checked_tokens(model, inputs, expected).shape == (1, STEPS)


@pytest.mark.parametrize("model", ["whisper-decoder"], indirect=True)
def test_transcribing(model):
    encoder, inputs = catalogue.fetch("whisper-encoder"), model.inputs("one")
    features = encoder.inputs("one")
    (inputs["encoder_hidden_states"],) = sard.InferenceSession(encoder.path).run(None, features)
    module = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(catalogue.WHISPER)
    expected = pytorch_logits(module, **features, decoder_input_ids=inputs["input_ids"])
    assert "over the lazy dog" in first_text(model, checked_tokens(model, inputs, expected))


@pytest.mark.parametrize("model", ["t5-small"], indirect=True)
def test_translating(model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.folder)
    texts = [f"translate English to German: {text}" for text in tokens.SENTENCES[::-2]]
    source = dict(tokenizer(texts, padding=True, return_tensors="np"))
    (states,) = sard.InferenceSession(model.folder / "encoder_model.onnx").run(None, source)
    inputs = {
        port.name: np.zeros((len(texts), port.shape[1], 0, port.shape[3]), np.float32)
        for port in sard.InferenceSession(model.path).get_inputs()
        if port.name.startswith("past_key_values")
    } | {
        "input_ids": np.zeros((len(texts), 1), np.int64),
        "encoder_hidden_states": states,
        "encoder_attention_mask": source["attention_mask"],
        "use_cache_branch": np.array([False]),
    }
    module = transformers.AutoModelForSeq2SeqLM.from_pretrained(catalogue.T5)
    expected = pytorch_logits(module, **source)
    assert "Zug" in first_text(model, checked_tokens(model, inputs, expected))


@pytest.mark.parametrize("sample", ["one", "three"])
@pytest.mark.parametrize("model", list(catalogue.SEEDED_DECODERS), indirect=True)
def test_a_seeded_decoder(model, sample):
    """The batch of three is padded on the left. All five families export from both exporters, but
    Mixtral only with the experts implementation that bench/catalogue/decoders.py names."""
    checked_tokens(model, model.inputs(sample), model.expected(sample)["logits"])


@pytest.mark.parametrize("model", [*catalogue.SEEDED_DECODERS, "smollm2-135m"], indirect=True)
def test_each_layer_is_fused(model):
    inputs = model.inputs(model.samples()[-1])
    layers = sum(name.endswith(".key") for name in inputs)
    # Qwen also normalises its queries and keys, and Gemma those and each sublayer's result.
    norms = {"qwen": 4, "gemma": 6}.get(model.folder.name.split("-")[1], 2)
    kernels = collections.Counter(step["kernel"] for step in steps_run(model.path, inputs))
    assert kernels["attention"] == layers
    assert kernels["rms_norm"] == norms * layers + 1
    assert kernels["rotate_half"] == 2 * layers


@pytest.mark.parametrize("model", list(catalogue.SEEDED_EXPERTS), indirect=True)
def test_experts_from_the_builder(model):
    """The int4 model's other matmuls round their inputs to 8 bits, in both runtimes."""
    session, prompt = sard.InferenceSession(model.path), model.inputs("one")
    inputs = {}
    for port in session.get_inputs():
        shape = [size if isinstance(size, int) else 16 for size in port.shape[1:]]
        inputs[port.name] = (
            prompt[port.name] if "past" not in port.name else np.zeros((1, *shape), "f")
        )
    assert [step["kernel"] for step in steps_run(model.path, inputs)].count("moe") == 2
    actual = session.run(["logits"], inputs)
    expected = onnxruntime.InferenceSession(model.path).run(["logits"], inputs)
    is_rounded = model.folder.name.endswith("int4")
    assert agreement.difference(actual, expected) <= (
        table.TOLERANCE if is_rounded else agreement.TOLERANCE
    )
