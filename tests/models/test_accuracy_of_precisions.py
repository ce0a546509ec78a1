"""Measures each precision on real inputs, for the table in docs/precision.md. Run it with `-s` to
see the figures. No conversion here has seen the inputs that judge it."""

from pydoc_data.topics import topics

import numpy as np
import pytest

import sard
from bench.catalogue import MINILM, photos
from support.converted import PRECISIONS, least_cosine
from support.rows import verdict
from support.runtimes import make_session, run_onnxruntime, run_sard

TOKENS = 128
PASSAGES = [
    "The ferry left the harbour an hour late, because a lorry had broken down on the ramp. Most of "
    "the passengers stayed in the lounge, where the tea was weak and the windows were covered in "
    "salt. Maria went up on deck. She had not been back to the island since her grandfather's "
    "funeral, and she wanted to see the lighthouse before anyone could tell her what had changed. "
    "A boy in a yellow coat was throwing crusts to the gulls. He asked whether she lived there, "
    "and she was surprised by how long it took her to answer. By noon the wind had dropped, and "
    "the cliffs rose out of the haze, lower and greener than she remembered them.",
    "When a central bank raises interest rates, borrowing becomes more expensive for households "
    "and firms. People put off buying houses and cars, companies delay new factories, and demand "
    "slowly cools. Prices respond much later, often after a year or more, which is why the "
    "decision is so hard to time. If the bank waits until inflation is obvious, it may have to act "
    "sharply and cause a recession. If it moves too early, it throws people out of work for no "
    "reason. Economists therefore watch wages, surveys of expectations and the price of bonds, "
    "although none of these signals has proved reliable in every decade. Exchange rates add a "
    "further complication for small countries.",
]
# Python's own manual supplies text that people wrote.
MANUAL = [" ".join(topics[name].split()) for name in ("objects", "exceptions")]

# The most KL divergence, and the largest share of float32's size.
DECODER_LIMITS = {
    "fp16": (1e-4, 0.51),
    "bf16": (1e-3, 0.51),
    "fp8": (0.05, 0.26),
    "int8": (0.01, 0.26),
    "int4": (0.2, 0.2),
}
LEAST_COSINES = {"fp16": 0.99999, "bf16": 0.9999, "fp8": 0.99, "int8": 0.997, "int4": 0.97}


def convert(model, folder, precision, **keywords):
    """Returns the file, and its share of float32's size."""
    path = folder / "converted.onnx"
    sard.build(model.path, path, precision=precision, **keywords)
    before = sum(file.stat().st_size for file in model.folder.glob("model.onnx*"))
    return path, path.stat().st_size / before


def divergence(wanted, got):
    """The mean KL divergence of two sets of logits, and how often their best classes agree."""
    p, q = (x - x.max(-1, keepdims=True) for x in (wanted, got))
    p, q = (x - np.log(np.exp(x).sum(-1, keepdims=True, dtype=np.float64)) for x in (p, q))
    return np.sum(np.exp(p) * (p - q), -1).mean(), np.mean(p.argmax(-1) == q.argmax(-1))


def prompts(model):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(str(model.folder / "tokenizer.json"))
    ids = np.array([tokenizer.encode(text).ids[:TOKENS] for text in PASSAGES + MANUAL])
    caches = {
        name: np.zeros((len(ids), *x.shape[1:]), x.dtype)
        for name, x in model.inputs("short").items()
        if name.startswith("past")
    }
    positions = np.tile(np.arange(TOKENS), (len(ids), 1))
    return caches | {"input_ids": ids, "attention_mask": ids * 0 + 1, "position_ids": positions}


def sentences():
    from transformers import AutoTokenizer

    texts = [text for passage in PASSAGES + MANUAL for text in passage.split(". ")[:6]]
    settings = {"padding": True, "return_token_type_ids": True, "return_tensors": "np"}
    return dict(AutoTokenizer.from_pretrained(MINILM)(texts, **settings))


def embeddings(outputs, feeds):
    return np.sum(outputs[0] * feeds["attention_mask"][..., None], axis=1)


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("model", ["smollm2-135m"], indirect=True)
def test_a_decoder_without_samples(model, precision, tmp_path):
    feeds = prompts(model)
    path, share = convert(model, tmp_path, precision)
    logits = run_sard(path, feeds)[0]
    kl, same = divergence(run_sard(model.path, feeds)[0], logits)
    print(f"SmolLM2 {precision}: size {share:.1%}, KL {kl:.2g}, same top-1 {same:.1%}")
    most_kl, most_share = DECODER_LIMITS[precision]
    assert kl <= most_kl
    assert share <= most_share
    if precision.startswith("int"):
        apart = divergence(logits, run_onnxruntime(path, feeds)[0])[0]
        print(f"KL of onnxruntime from Sard: {apart:.2g}")
        assert apart <= DECODER_LIMITS["int8"][0]
    path.unlink()


@pytest.mark.parametrize("precision", PRECISIONS)
@pytest.mark.parametrize("model", ["minilm"], indirect=True)
def test_embeddings_without_samples(model, precision, tmp_path):
    feeds = sentences()
    path, share = convert(model, tmp_path, precision)
    session = make_session(path)
    outputs = session.run(None, feeds)
    ours = embeddings(outputs, feeds)
    cosine = least_cosine(ours, embeddings(run_sard(model.path, feeds), feeds))
    print(f"MiniLM {precision}: size {share:.1%}, least cosine {cosine:.6f}")
    assert cosine >= LEAST_COSINES[precision]
    assert least_cosine(ours, embeddings(run_onnxruntime(path, feeds), feeds)) >= 0.999
    assert verdict(session) == verdict(make_session(model.path))
    for row in range(len(ours)):
        alone = session.run(None, {name: x[row : row + 1] for name, x in feeds.items()})
        np.testing.assert_array_equal(alone[0][0], outputs[0][row])


@pytest.mark.parametrize("precision", [*PRECISIONS, "calibrated"])
@pytest.mark.parametrize("model", ["resnet50"], indirect=True)
def test_a_classifier(model, precision, tmp_path):
    """The even photos calibrate, and the odd ones judge."""
    pictures = photos.batch(len(photos.NAMES))
    feeds = {"image": pictures[1::2]}
    if precision == "calibrated":
        samples = [{"image": picture[None]} for picture in pictures[::2]]
        path, share = convert(model, tmp_path, "int8", calibrate=samples)
    else:
        path, share = convert(model, tmp_path, precision)
    wanted, got = run_sard(model.path, feeds)[0], run_sard(path, feeds)[0]
    cosine, (kl, same) = least_cosine(wanted, got), divergence(wanted, got)
    print(f"ResNet-50 {precision}: size {share:.1%}, least cosine {cosine:.6f}, KL {kl:.2g}")
    print(f"same top-1 {same:.1%} of {len(got)}")
    assert cosine >= (LEAST_COSINES | {"calibrated": 0.99})[precision]
