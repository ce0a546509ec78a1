"""Small language models with seeded weights and a key-value cache, from PyTorch's exporters.

A sample's inputs are a prompt, and what it expects is the logits of each step of greedy decoding.
"""

import warnings
from typing import Any

import numpy as np
import tokenizers
import torch
import transformers

from bench.catalogue import Arrays, Model

LAYERS, KEY_HEADS, HEAD_SIZE, VOCABULARY = 2, 2, 16, 128
STEPS = 6
SIZES = {
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "num_key_value_heads": KEY_HEADS,
    "head_dim": HEAD_SIZE,
    "hidden_size": 64,
    "intermediate_size": 96,
    "vocab_size": VOCABULARY,
    "max_position_embeddings": 64,
    "initializer_range": 0.15,  # so that attention is far from uniform
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
# The model type of each family in transformers, and what else it needs.
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "llama": ("llama", {}),
    "gemma": (
        "gemma3_text",
        {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]},
    ),
    "qwen": ("qwen3", {}),
    "phi": ("phi3", {"partial_rotary_factor": 0.75, "original_max_position_embeddings": 64}),
    # The default implementation loops in Python over the experts that the router has chosen.
    "mixtral": ("mixtral", {"num_local_experts": 4, "experts_implementation": "batched_mm"}),
}
CACHES = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]


class WithCache(torch.nn.Module):
    """Takes and gives the cache as plain tensors."""

    def __init__(self, decoder: Any) -> None:
        super().__init__()
        self.decoder = decoder

    def forward(self, ids: Any, mask: Any, positions: Any, past: list[Any]) -> tuple[Any, ...]:
        cache: Any = transformers.DynamicCache()
        for layer in range(LAYERS):
            cache.update(past[2 * layer], past[2 * layer + 1], layer)
        logits = self.decoder(ids, mask, positions, cache, use_cache=True).logits
        return logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def padded_inputs(lengths: list[int], past: int = 0) -> Arrays:
    """Random tokens, padded on the left to the longest, after a cache of `past` slots."""
    total = past + max(lengths)
    mask = (np.arange(total) >= max(lengths) - np.array(lengths)[:, None]).astype(np.int64)
    ids = np.random.default_rng(total).integers(1, VOCABULARY, mask.shape) * mask
    shape = (len(lengths), KEY_HEADS, past, HEAD_SIZE)
    return {
        "input_ids": ids[:, past:].copy(),
        "attention_mask": mask,
        "position_ids": np.maximum(mask.cumsum(axis=1) - 1, 0)[:, past:].copy(),
    } | {f"past_key_values.{name}": np.zeros(shape, np.float32) for name in CACHES}


def export(model: Model, decoder: Any, dynamo: bool) -> None:
    example = padded_inputs([7, 4, 6], past=9)
    ids, mask, positions, *past = map(torch.from_numpy, example.values())
    outputs = ["logits", *(f"present.{name}" for name in CACHES)]
    new, total = {0: "batch", 1: "new"}, {0: "batch", 1: "total"}
    pasts = [{0: "batch", 2: "past"}] * len(CACHES)
    sizes: dict[str, Any] = {"dynamic_shapes": (new, total, new, pasts)}
    if not dynamo:
        axes = [new, total, new, *pasts, new, *[{0: "batch", 2: "total"}] * len(CACHES)]
        sizes = {"dynamic_axes": dict(zip([*example, *outputs], axes, strict=True))}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            WithCache(decoder).eval(),
            (ids, mask, positions, past),
            model.path,
            input_names=list(example),
            output_names=outputs,
            dynamo=dynamo,
            verbose=False,
            **sizes,
        )


def seeded_decoder(model_type: str, settings: dict[str, Any]) -> Any:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **SIZES | settings)
    decoder = transformers.AutoModelForCausalLM.from_config(config).eval()
    with torch.no_grad():
        for name, parameter in decoder.named_parameters():
            if parameter.dim() == 1 or name.endswith("bias"):  # these start out constant
                parameter += 0.2 * torch.randn_like(parameter)
    return decoder


def add_sample(model: Model, decoder: Any, sample: str, inputs: Arrays) -> None:
    steps = decoder.generate(
        torch.from_numpy(inputs["input_ids"]),
        attention_mask=torch.from_numpy(inputs["attention_mask"]),
        max_new_tokens=STEPS,
        do_sample=False,
        output_logits=True,
        return_dict_in_generate=True,
    ).logits
    model.add_sample(sample, inputs, {"logits": torch.stack(steps).numpy()})


def seeded(model: Model, family: str, dynamo: bool) -> None:
    decoder = seeded_decoder(*FAMILIES[family])
    export(model, decoder, dynamo)
    for sample, lengths in {"one": [8], "three": [3, 10, 6]}.items():
        add_sample(model, decoder, sample, padded_inputs(lengths))


def number_tokenizer() -> tokenizers.Tokenizer:
    """It reads each token as its number."""
    numbers = {str(token): token for token in range(VOCABULARY)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(numbers, "0"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return tokenizer
