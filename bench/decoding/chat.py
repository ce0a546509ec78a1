"""A whole chat in onnxruntime-genai, unchanged, on Sard's libonnxruntime and on the real one.

`python -m bench.decoding.chat LIBRARY FOLDER THREADS` is the worker, where LIBRARY is "sard" or
"onnxruntime". It holds the chat once for each line of its input.
"""

import contextlib
import importlib
import json
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench import catalogue, measure, worker
from bench.runtimes import JUDGE
from scripts import environment

MODEL = "smollm2-135m-int4"
SARDS_LIBRARY = environment.ROOT / "build/lib/sard/libonnxruntime.so.1"
TARGET = 1.5
QUESTIONS = ("What is the capital of France?", "Write a short story about a trip there.")
# Each answer is cut off here, so that both libraries do the same work even if their words differ.
MOST_TOKENS = 64


def import_genai(library: str, model: str) -> Any:
    """It loads the library from the folder capi of whichever package is called onnxruntime."""
    with tempfile.TemporaryDirectory() as folder:
        if library == "sard":
            capi = Path(folder, "onnxruntime/capi")
            capi.mkdir(parents=True)
            (capi.parent / "__init__.py").touch()
            (capi / SARDS_LIBRARY.name).symlink_to(SARDS_LIBRARY)
            sys.path.insert(0, folder)
        genai = importlib.import_module("onnxruntime_genai")
        genai.disable_telemetry_events()
        genai.Config(model)  # the first object opens the library
        return genai


def loaded_libraries() -> list[str]:
    maps = Path("/proc/self/maps").read_text()
    return sorted(set(re.findall(r"/.*/libonnxruntime\.so[.\d]*$", maps, re.MULTILINE)))


def hold_chat(genai: Any, model: Any, tokenizer: Any) -> dict[str, Any]:
    start = time.perf_counter()
    generator = genai.Generator(model, genai.GeneratorParams(model))
    answers, logits = [], []
    for question in QUESTIONS:
        messages = json.dumps([{"role": "user", "content": question}])
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
        generator.append_tokens(tokenizer.encode(prompt))
        logits.append(generator.get_logits().ravel())
        tokens: list[int] = []
        while len(tokens) < MOST_TOKENS and not generator.is_done():
            generator.generate_next_token()
            tokens.append(int(generator.get_next_tokens()[0]))
        answers.append(tokens)
    return {
        "seconds": time.perf_counter() - start,
        "tokens": sum(map(len, answers)),
        "answers": [tokenizer.decode(tokens) for tokens in answers],
        "logits": logits,
    }


def start_worker() -> tuple[Callable[[str], dict[str, Any]], dict[str, Any]]:
    library, folder, threads = sys.argv[1:]
    genai = import_genai(library, folder)
    config = genai.Config(folder)
    options = {"session_options": {"intra_op_num_threads": int(threads)}}
    config.overlay(json.dumps({"model": {"decoder": options}}))
    model = genai.Model(config)
    tokenizer = genai.Tokenizer(model)
    return lambda _: hold_chat(genai, model, tokenizer), {"libraries": loaded_libraries()}


def compare(folder: Path, threads: int, rounds: int) -> dict[str, dict[str, Any]]:
    """For each library, the files that were loaded and each round's chat."""
    with contextlib.ExitStack() as stack:
        workers = {
            name: stack.enter_context(measure.Process("torch", __name__, name, folder, threads))
            for name in ("sard", JUDGE)
        }
        for name, process in workers.items():
            if "failure" in process.facts:
                raise RuntimeError(f"the chat on {name} failed: {process.facts['failure']}")
            if (process.facts["libraries"] == [str(SARDS_LIBRARY)]) != (name == "sard"):
                raise RuntimeError(f"the chat on {name} loaded {process.facts['libraries']}")
        for index in range(rounds):
            for process in list(workers.values())[:: -1 if index % 2 else 1]:
                process.facts.setdefault("chats", []).append(process.ask(""))
    return {name: process.facts for name, process in workers.items()}


def run_row(threads: int, rounds: int) -> dict[str, Any]:
    rates = {
        name: [chat["tokens"] / chat["seconds"] for chat in facts["chats"]]
        for name, facts in compare(catalogue.fetch(MODEL).folder, threads, rounds).items()
    }
    ratio = statistics.median(a / b for a, b in zip(rates["sard"], rates[JUDGE], strict=True))
    ours, theirs = (statistics.median(rates[name]) for name in ("sard", JUDGE))
    print(
        f"\nThreads: {threads}. onnxruntime-genai chats with {MODEL} at {ours:.0f} tokens/s on "
        f"Sard's library and at {theirs:.0f} on {JUDGE}'s: {ratio:.2f} times as fast"
        f"{'' if ratio >= TARGET else f' (miss; the target is {TARGET})'}."
    )
    return {"threads": threads, "tokens_per_second": rates, "ratio": ratio, "target": TARGET}


if __name__ == "__main__":
    worker.serve(start_worker)
