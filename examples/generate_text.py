"""Continues a text with a decoder from optimum or from onnxruntime-genai's builder.

optimum-cli export onnx --model distilbert/distilgpt2 gpt2
python examples/generate_text.py gpt2 "Once upon a time"
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

from sard import InferenceSession, NodeArg, OrtValue

MODEL_FILES = ("model.onnx", "decoder_model_merged.onnx", "decoder_model.onnx")
TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(int8)": np.int8,
    "tensor(bool)": np.bool_,
}


def read_settings(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None


def type_of(port: NodeArg) -> Any:
    if port.type not in TYPES:
        raise ValueError(f"{port.name} is a {port.type}, which this example cannot make")
    return TYPES[port.type]


def step_inputs(text: list[int], seen: int) -> dict[str, Any]:
    """What a decoder may ask for, when its cache holds the first `seen` tokens of the text."""
    return {
        "input_ids": [text[seen:]],
        "attention_mask": np.ones((1, len(text))),
        "position_ids": [range(seen, len(text))],
        "use_cache_branch": [seen > 0],  # a merged decoder has a branch for the prompt
    }


class Decoder:
    def __init__(self, folder: Path) -> None:
        builder = read_settings(folder / "genai_config.json")
        settings = builder.get("model") or (
            read_settings(folder / "config.json") | read_settings(folder / "generation_config.json")
        )
        layers = settings.get("decoder", {}) if builder else {}
        self.head_size = layers.get("head_size")
        # The cache of a layer with a sliding window is a fixed buffer of at least that many slots.
        self.window = layers.get("sliding_window", {}).get("window_size", 0)
        search = builder.get("search", {})
        self.shares_buffers = self.window > 0 or search.get("past_present_share_buffer", False)
        self.end_tokens = np.ravel(settings.get("eos_token_id")).tolist()

        names = [layers["filename"]] if "filename" in layers else MODEL_FILES
        files = [place / name for place in (folder, folder / "onnx") for name in names]
        if not any(map(Path.is_file, files)):
            raise ValueError(f"{folder} has no {' or '.join(names)}")
        self.session = InferenceSession(next(filter(Path.is_file, files)))

        ports = self.session.get_inputs()
        self.inputs = [port for port in ports if not port.name.startswith("past")]
        self.pasts = {  # by the names of their presents
            port.name.replace("past_key_values", "past").replace("past", "present"): port
            for port in ports
            if port.name.startswith("past")
        }
        if unknown := {port.name for port in self.inputs} - step_inputs([], 0).keys():
            raise ValueError(f"the model is no text decoder: it needs {', '.join(sorted(unknown))}")

    def empty_cache(self, port: NodeArg, slots: int) -> OrtValue:
        """Of the sizes that vary, the first is the batch. The builder leaves the head size open."""
        shape = [size if isinstance(size, int) else slots for size in port.shape]
        shape[0] = 1
        if self.head_size and not isinstance(port.shape[-1], int):
            shape[-1] = self.head_size
        return OrtValue.ortvalue_from_numpy(np.zeros(shape, type_of(port)))

    def generate(self, prompt: list[int], count: int) -> Iterator[int]:
        """Yields the likeliest next token, `count` times or until the model ends the text."""
        binding = self.session.io_binding()
        binding.bind_output("logits")
        slots, handed_on = max(len(prompt) + count, self.window), []
        for present, past in self.pasts.items():
            # A recurrent layer's state has no slots, and is replaced in each step.
            is_shared = self.shares_buffers and past.name.endswith((".key", ".value"))
            cache = self.empty_cache(past, slots if is_shared else 0)
            binding.bind_ortvalue_input(past.name, cache)
            if is_shared:
                binding.bind_ortvalue_output(present, cache)
            else:
                binding.bind_output(present)
                handed_on.append(present)

        text, seen = list(prompt), 0
        for _ in range(count):
            arrays = step_inputs(text, seen)
            for port in self.inputs:
                array = np.array(arrays[port.name], type_of(port))
                if len(port.shape) == 3:  # multimodal rotary embedding has three rows of positions
                    array = np.stack([array] * 3)
                binding.bind_cpu_input(port.name, array)
            self.session.run_with_iobinding(binding)
            outputs = dict(zip(["logits", *self.pasts], binding.get_outputs(), strict=True))
            # As OrtValues, and not arrays, the presents are continued without a copy.
            for present in handed_on:
                binding.bind_ortvalue_input(self.pasts[present].name, outputs[present])
            seen = len(text) if self.pasts else 0
            text.append(int(outputs["logits"].numpy()[0, -1].argmax()))
            if text[-1] in self.end_tokens:
                return
            yield text[-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the model and tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=40, help="the most to add")
    arguments = parser.parse_args()
    if not (arguments.folder / "tokenizer.json").is_file():
        parser.error(f"{arguments.folder} has no tokenizer.json")
    tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json"))
    prompt = tokenizer.encode(arguments.prompt).ids
    if not prompt or arguments.tokens < 1:
        parser.error("give a prompt that is not empty, and at least one token to add")

    try:
        decoder = Decoder(arguments.folder)
        start = time.perf_counter()
        added = list(decoder.generate(prompt, arguments.tokens))
    except (ValueError, RuntimeError) as error:
        sys.exit(f"{parser.prog}: {error}")
    seconds = time.perf_counter() - start
    print(tokenizer.decode(prompt + added))
    print(f"{len(added) / seconds:.0f} tokens a second", file=sys.stderr)


if __name__ == "__main__":
    main()
