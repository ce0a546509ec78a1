"""What is timed on each language model."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

SLOTS = 8192
FEW_SLOTS = 512
PROMPT = 256
LONG_CONTEXT = 4096
# A round times this many tokens in a row, and takes their median.
TOKENS = 24


@dataclass(frozen=True)
class Case:
    """`length` new tokens follow `past` ones, in a cache that has room for `slots`."""

    length: int
    past: int
    slots: int = SLOTS
    # The times of onnxruntime and of llama.cpp over Sard's.
    targets: tuple[float, float] = (1, 1)
    # The case that differs only in having FEW_SLOTS.
    small_twin: str = ""

    def starts(self) -> range:
        """The position of the first new token, for each call of a round."""
        return range(self.past, self.past + (TOKENS if self.length == 1 else 1))


# Prompts and tokens alternate, as in a chat, so no prompt reuses the last one's logits.
CASES = {
    "prompt": Case(PROMPT, 0, targets=(1.6, 1.5), small_twin="prompt-512-slots"),
    "token": Case(1, PROMPT, targets=(1.6, 1.8), small_twin="token-512-slots"),
    "prompt-512-slots": Case(PROMPT, 0, FEW_SLOTS, targets=(1.6, 1.5)),
    "token-512-slots": Case(1, PROMPT, FEW_SLOTS, targets=(1.6, 1.8)),
    "prompt-at-4096": Case(PROMPT // 4, LONG_CONTEXT),
    "token-at-4096": Case(1, LONG_CONTEXT),
}

# How much slower a case may be than its small twin.
MOST_COST_OF_SLOTS = 1.05


def token_ids(start: int, length: int) -> NDArray[np.int64]:
    return np.random.default_rng(start).integers(100, 20000, length)
