"""llama.cpp with its default settings, on the Q4_0 file that its own tools make of a model.

`python -m bench.decoding.llama_cpp_peer FOLDER` quantises FOLDER/float16.gguf, and saves the
cache of a long context beside it, which would take too long to compute for every run.
"""

import ctypes
import importlib
import os
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

from bench import catalogue
from bench.decoding import llama_cpp_build
from bench.decoding.cases import LONG_CONTEXT, PROMPT, SLOTS, Case, token_ids
from scripts import environment

NAME = "llama.cpp"


def files_of(model: str) -> Path:
    return catalogue.folder_of(model) / f"llama.cpp-{llama_cpp_build.VERSION}"


def import_bindings() -> Any:
    os.environ["LLAMA_CPP_LIB_PATH"] = str(llama_cpp_build.libraries())
    sys.path.append(str(llama_cpp_build.folder()))
    api = importlib.import_module("llama_cpp")
    importlib.import_module("llama_cpp._logger").set_verbose(False)
    api.llama_backend_init()
    return api


def require(succeeded: object, action: str) -> None:
    if not succeeded:
        raise RuntimeError(f"llama.cpp could not {action}")


class Context:
    """It reads only the slots that are in use, so one size of cache serves every case."""

    def __init__(self, folder: Path, threads: int) -> None:
        self.api = api = import_bindings()
        self.state = bytes(folder / "context.state")
        path = bytes(folder / "q4_0.gguf")
        model = api.llama_model_load_from_file(path, api.llama_model_default_params())
        require(model, "load the model")
        settings = api.llama_context_default_params()
        settings.n_ctx = SLOTS
        settings.n_threads = settings.n_threads_batch = threads
        self.context = api.llama_init_from_model(model, settings)
        require(self.context, "make a context")
        self.memory = api.llama_get_memory(self.context)
        self.vocabulary = api.llama_vocab_n_tokens(api.llama_model_get_vocab(model))

    def rewind(self, case: Case) -> None:
        if self.api.llama_memory_seq_pos_max(self.memory, 0) + 1 < case.past:
            # Without somewhere to put the saved tokens, it would only count them.
            tokens, count = (self.api.llama_token * 1)(), ctypes.byref(ctypes.c_size_t())
            read = self.api.llama_state_seq_load_file(self.context, self.state, 0, tokens, 1, count)
            require(read, "load the saved context")
        self.api.llama_memory_seq_rm(self.memory, 0, case.past, -1)
        held = self.api.llama_memory_seq_pos_max(self.memory, 0) + 1
        require(held == case.past, f"keep {case.past} tokens")

    def decode(self, ids: Any, start: int) -> None:
        """It computes logits for the last token alone, where an ONNX model gives them for all."""
        tokens = (self.api.llama_token * len(ids))(*ids.tolist())
        batch = self.api.llama_batch_get_one(tokens, len(ids))
        require(self.api.llama_decode(self.context, batch) == 0, "decode")
        self.api.llama_synchronize(self.context)

    def last_logits(self) -> Any:
        logits = self.api.llama_get_logits_ith(self.context, -1)
        return np.ctypeslib.as_array(logits, (self.vocabulary,)).copy()


def quantize_and_fill(folder: Path) -> None:
    api, source = import_bindings(), folder / "float16.gguf"
    settings = api.llama_model_quantize_default_params()
    settings.ftype = api.LLAMA_FTYPE_MOSTLY_Q4_0
    status = api.llama_model_quantize(
        bytes(source), bytes(folder / "q4_0.gguf"), ctypes.byref(settings)
    )
    require(status == 0, "quantise the model")
    source.unlink()
    peer = Context(folder, os.cpu_count() or 1)
    for start in range(0, LONG_CONTEXT, PROMPT):
        peer.decode(token_ids(start, PROMPT), start)
    require(api.llama_state_seq_save_file(peer.context, peer.state, 0, None, 0), "save its context")


def ensure_files(model: str) -> None:
    """The folder appears whole or not at all."""
    llama_cpp_build.ensure()
    folder = files_of(model)
    with environment.locked(folder):
        if folder.exists():
            return
        partial = folder.with_name(f".{folder.name}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        environment.run(
            environment.ensure("torch") / "bin/python",
            llama_cpp_build.source() / "convert_hf_to_gguf.py",
            *("--remote", catalogue.RECIPES[model].arguments["name"]),
            *("--outtype", "f16", "--outfile", partial / "float16.gguf"),
        )
        environment.run(environment.ensure("llama") / "bin/python", "-m", __name__, partial)
        partial.rename(folder)


if __name__ == "__main__":
    quantize_and_fill(Path(sys.argv[1]))
