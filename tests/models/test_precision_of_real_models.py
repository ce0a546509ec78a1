"""Sard's own conversions of models with real weights."""

import shutil

import numpy as np
import pytest

import sard
from bench.catalogue import MINILM, photos
from support.converted import PRECISIONS, check_on_device, least_cosine
from support.runtimes import run_onnxruntime, run_sard

CALIBRATION_SENTENCES = [
    "Stir the onions over a low flame until they turn golden.",
    "Shares fell sharply after the bank cut its forecast for the third time this year.",
    "How do I reset my password?",
    "The goalkeeper saved two penalties, and the crowd sang until midnight.",
    "Cells copy their DNA before they divide.",
    "Thanks!",
    "She left the keys under the mat, next to a note that nobody ever read.",
    "Version 2.4 fixes a crash when the disk is full.",
]
OTHER_SENTENCES = [
    "A storm is expected to reach the islands on Friday.",
    "Where can I rent a bicycle near the old town?",
    "The jury took eleven hours to reach its verdict, and the defence will appeal.",
    "Too salty.",
]


@pytest.mark.parametrize("model", ["resnet50"], indirect=True)
def test_int8_logits_on_other_photos(model, tmp_path):
    """The even photos calibrate, and the odd ones judge."""
    folder, path = tmp_path / "photos", tmp_path / "int8.onnx"
    folder.mkdir()
    for name in photos.NAMES[::2]:
        shutil.copy(photos.path(name), folder)
    sard.build(model.path, path, precision="int8", calibrate=folder)
    assert path.stat().st_size < 27e6
    feeds = {"image": photos.batch(len(photos.NAMES))[1::2]}
    logits = run_sard(path, feeds)[0]
    cosines = [
        least_cosine(logits, other[0])
        for other in (run_sard(model.path, feeds), run_onnxruntime(path, feeds))
    ]
    print("cosines with float32 and onnxruntime:", cosines)
    assert min(cosines) >= 0.99


@pytest.mark.parametrize("model", ["minilm"], indirect=True)
def test_int8_embeddings_of_other_sentences(model, tmp_path):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM)

    def tokens(sentences):
        settings = {"padding": True, "return_token_type_ids": True, "return_tensors": "np"}
        return dict(tokenizer(sentences, **settings))

    feeds, path = tokens(OTHER_SENTENCES), tmp_path / "int8.onnx"
    samples = [tokens([sentence]) for sentence in CALIBRATION_SENTENCES]
    sard.build(model.path, path, precision="int8", calibrate=samples)
    ours, *others = (
        np.sum(outputs[0] * feeds["attention_mask"][..., None], axis=1)
        for outputs in (
            run_sard(path, feeds),
            run_sard(model.path, feeds),
            run_onnxruntime(path, feeds),
        )
    )
    cosines = [least_cosine(ours, other) for other in others]
    print("cosines with float32 and onnxruntime:", cosines)
    assert min(cosines) >= 0.997


@pytest.mark.parametrize("precision", [*PRECISIONS, "calibrated"])
@pytest.mark.parametrize(
    ("model", "sample"), [("resnet50", "one"), ("bert-base", "tokens16")], indirect=["model"]
)
def test_products_stay_on_the_device(model, sample, precision, tmp_path):
    path, feeds = tmp_path / "converted.onnx", model.inputs(sample)
    if precision == "calibrated":
        sard.build(model.path, path, precision="int8", calibrate=[feeds])
    else:
        sard.build(model.path, path, precision=precision)
    # A last bit can move an activation to the next of its 256 steps, and later layers follow.
    # With bf16 only the device rounds activations to 8 bits. With int4 only the CPU does, but not
    # at the level `basic`.
    cosine = {"int8": 0.99, "calibrated": 0.99, "bf16": 0.9999}.get(precision, 0.99999)
    level = "basic" if precision == "int4" else "all"
    print("on the host:", check_on_device(path, feeds, cosine, level))
    path.unlink()
