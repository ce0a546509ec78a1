"""One runtime with one language model, in a process of its own.

Arguments: RUNTIME MODEL THREADS. Each line of input names a case. The answer is the median time of
a round's calls in seconds, and the logits of each call's last token.
"""

import functools
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from bench import catalogue, worker
from bench.decoding import llama_cpp_peer
from bench.decoding.cases import CASES, Case, token_ids
from bench.runtimes import open_session


class Decoder(Protocol):
    def rewind(self, case: Case) -> None:
        """Makes the case's cache the present one, with `case.past` tokens in it."""

    def decode(self, ids: Any, start: int) -> None: ...

    def last_logits(self) -> Any: ...


class SharedBuffers:
    """Binds each layer's buffer as both past and present, as onnxruntime-genai does."""

    def __init__(self, module: Any, model: catalogue.Model, threads: int) -> None:
        self.module = module
        self.session = open_session(module, model.path, threads)
        names = [port.name for port in self.session.get_outputs() if port.name != "logits"]
        self.presents = dict(zip(names, self.session.run(names, model.inputs("long")), strict=True))
        self.buffers: list[Any] = []  # a binding does not keep them alive
        self.binding_with = functools.cache(self.bind_buffers)

    def bind_buffers(self, slots: int) -> Any:
        """The slots that cases read repeat the cache of a real text. With random numbers there, a
        rounding error would grow until two right answers had nothing in common."""
        filled = max(case.past for case in CASES.values() if case.slots == slots)
        binding = self.session.io_binding()
        binding.bind_output("logits")
        for name, present in self.presents.items():
            _, heads, length, size = present.shape
            buffer = np.zeros((1, heads, slots, size), np.float32)
            buffer[:, :, :filled] = present[:, :, np.arange(filled) % length]
            value = self.module.OrtValue.ortvalue_from_numpy(buffer)
            binding.bind_ortvalue_input(name.replace("present", "past_key_values"), value)
            binding.bind_ortvalue_output(name, value)
            self.buffers.append(value)
        return binding

    def rewind(self, case: Case) -> None:
        self.binding = self.binding_with(case.slots)

    def decode(self, ids: Any, start: int) -> None:
        self.binding.bind_cpu_input("input_ids", ids[None])
        self.binding.bind_cpu_input("attention_mask", np.ones((1, start + len(ids)), np.int64))
        self.binding.bind_output("logits")
        self.session.run_with_iobinding(self.binding)

    def last_logits(self) -> Any:
        return self.binding.get_outputs()[0].numpy()[0, -1].copy()


def time_round(decoder: Decoder, case: Case) -> tuple[float, Any]:
    decoder.rewind(case)
    timings, logits = [], []
    for start in case.starts():
        ids = token_ids(start, case.length)
        before = time.perf_counter()
        decoder.decode(ids, start)
        timings.append(time.perf_counter() - before)
        logits.append(decoder.last_logits())
    return statistics.median(timings), np.stack(logits)


def start() -> tuple[Callable[[str], Any], dict[str, Any]]:
    runtime, model, threads = sys.argv[1], sys.argv[2], int(sys.argv[3])
    decoder: Decoder
    if runtime == llama_cpp_peer.NAME:
        decoder = llama_cpp_peer.Context(llama_cpp_peer.files_of(model), threads)
    else:
        decoder = SharedBuffers(importlib.import_module(runtime), catalogue.fetch(model), threads)
    for case in ("prompt", "token-512-slots"):  # so that no round is the first to touch its memory
        time_round(decoder, CASES[case])
    return lambda name: time_round(decoder, CASES[name]), {}


if __name__ == "__main__":
    worker.serve(start)
