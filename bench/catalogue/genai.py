"""Language models made by onnxruntime-genai's builder as its users do.

The folder is the builder's own, so it also holds genai_config.json and the tokenizer.
"""

import runpy
import sys
import tempfile
from typing import Any
from unittest import mock

import numpy as np
import onnx
import torch  # noqa: F401 (it needs a newer C++ library than the one that the builder would load)
import transformers

from bench.catalogue import Arrays, Model, decoders, tokens


def empty_past(model: Model, config: transformers.PretrainedConfig, batch: int) -> Arrays:
    shape = (batch, config.num_key_value_heads, 0, config.head_dim)
    ports = onnx.load(model.path, load_external_data=False).graph.input
    names = [port.name for port in ports if port.name.startswith("past_key_values")]
    return {name: np.zeros(shape, np.float32) for name in names}


def build(model: Model, source: list[str], precision: str) -> None:
    options = ["-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"]
    with tempfile.TemporaryDirectory() as downloads:
        arguments = ["builder", *source, "-o", str(model.folder), "-c", downloads, *options]
        with mock.patch.object(sys, "argv", arguments):
            runpy.run_module("onnxruntime_genai.models.builder", run_name="__main__")


def language_model(model: Model, name: str) -> None:
    build(model, ["-m", name], "int4")
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.folder)
    config = transformers.AutoConfig.from_pretrained(name)
    prompts = {"short": "Once upon a time", "long": " ".join(tokens.SENTENCES)}
    for sample, text in prompts.items():
        inputs = dict(tokenizer([text], return_tensors="np"))
        model.add_sample(sample, inputs | empty_past(model, config, 1))


def seeded(model: Model, model_type: str, precision: str, **settings: Any) -> None:
    """A small decoder, with the sample and the answers that decoders.py describes."""
    ends = {"bos_token_id": 1, "eos_token_id": 2}
    decoder = decoders.seeded_decoder(model_type, ends | settings)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=decoders.number_tokenizer())
    with tempfile.TemporaryDirectory() as source:
        decoder.save_pretrained(source)
        tokenizer.save_pretrained(source)
        build(model, ["-i", source], precision)
    inputs = decoders.padded_inputs([8])
    del inputs["position_ids"]
    decoders.add_sample(model, decoder, "one", inputs)
