"""Times the tokens of seeded decoders, and compares that with the time of reading their bytes."""

import functools
import math
from pathlib import Path

import numpy as np
import onnx

from bench.agreement import difference
from bench.gpu.report import print_result, run_checks
from bench.worker import median_seconds
from sard import OrtValue
from support import make_session
from support.decoder import Decoding, Sizes, make_decoder

LARGE = Sizes(heads=32, key_heads=8, vocabulary=32000, slots=8192)
FULL = {
    "the layers of Llama 1B": LARGE._replace(layers=16, head_size=64, inner=8192),
    "8 layers of Llama 8B": LARGE._replace(layers=8, head_size=128, inner=14336),
}
SMALL = {"a small decoder": Sizes()}
SECONDS = 0.3
# The relative L2 error allowed from the CPU's logits. Rounding to float16 stays below it.
SAME_ANSWER = 5e-2


def copy_bandwidth(provider: str, size: int) -> float:
    """In bytes a second. A copy reads each byte and writes it, and both count."""
    to, source = (OrtValue.ortvalue_from_shape_and_type([size], np.uint8, provider) for _ in "ab")
    return 2 * size / median_seconds(lambda: to.update_inplace(source), SECONDS)


def save_decoder(sizes: Sizes, is_int4: bool, path: Path) -> int:
    """Returns the bytes of the matrices, their scales and the norms, which each token reads."""
    model = make_decoder(sizes, np.float16, is_int4)
    looked_up = {"Gather", "GroupQueryAttention"}
    read = {name for n in model.graph.node if n.op_type not in looked_up for name in n.input}
    size = sum(
        math.prod(t.dims) * onnx.helper.tensor_dtype_to_np_dtype(t.data_type).itemsize
        for t in model.graph.initializer
        if t.name in read
    )
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
    return size


def check_logits(ours: Decoding, path: Path) -> str:
    theirs = Decoding(make_session(path), "cpu", 16)
    error = max(
        difference(*(np.float32(each.step(tokens, [length])) for each in (ours, theirs)))
        for tokens, length in [([list(range(9))], 9), ([[5]], 10)]
    )
    assert error <= SAME_ANSWER, f"its logits differ from the CPU's by {error:.1e}"
    return f"its logits differ from the CPU's by {error:.1e}"


def time_decoder(name: str, decoding: Decoding, sizes: Sizes, weights: int, limit: float) -> None:
    for context in (sizes.slots // 64, sizes.slots // 8, sizes.slots):
        seconds = median_seconds(functools.partial(decoding.step, [[7]], [context]), SECONDS)
        cache = sum(x.tensor_size_in_bytes() for x in decoding.caches.values())
        rate = (weights + cache * context / sizes.slots) / seconds
        print_result(
            "time",
            f"{name}, context {context}",
            f"{1 / seconds:.1f} tokens a second, which reads {rate / 1e9:.1f} GB/s, "
            f"{rate / limit:.0%} of a copy's {limit / 1e9:.1f} GB/s",
        )


def time_decoders(provider: str, weights: str, is_small: bool, folder: Path) -> None:
    """`weights` is int4 or float16. The activations and the cache are float16."""
    limit = copy_bandwidth(provider, 1 << (20 if is_small else 29))
    for title, sizes in (SMALL if is_small else FULL).items():
        name, path = f"{title}, {weights}", folder / "decoder.onnx"
        size = save_decoder(sizes, weights == "int4", path)
        decoding = Decoding(make_session(path, provider=provider), provider, sizes.slots)
        run_checks([(name, functools.partial(check_logits, decoding, path))])
        time_decoder(name, decoding, sizes, size, limit)
        del decoding
        for file in folder.glob("decoder.onnx*"):
            file.unlink()
