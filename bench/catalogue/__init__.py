"""The models that `make bench` and `make test-models` use, exported once and cached.

A model's folder holds model.onnx and its samples. A sample is NAME.inputs.npz and, where the
framework that the model came from has an answer, NAME.expected.npz. To export a model again, delete
its folder.
"""

import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scripts import environment

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Recipe:
    """`function` (module.name in this package) fills a model's folder, in `environment`."""

    environment: str
    function: str
    arguments: Mapping[str, Any] = field(default_factory=dict)


def recipe(environment: str, function: str, **arguments: Any) -> Recipe:
    return Recipe(environment, function, arguments)


# PyTorch's two exporters, by the suffix that a model's name takes: the default and TorchScript.
EXPORTERS = {"": True, "-legacy": False}

PRETRAINED_RESNETS = {
    f"{name}{exporter}{sizes}": recipe(
        "torch", "vision.pretrained", name=f"timm/{name}.a1_in1k", dynamo=dynamo, any_size=any_size
    )
    for name in ("resnet18", "resnet50")
    for exporter, dynamo in EXPORTERS.items()
    for sizes, any_size in (("", False), ("-any-size", True))
}

# One model from each family of torchvision's classifiers.
CLASSIFIER_FAMILIES = (
    "mobilenet_v2",
    "efficientnet_b0",
    "convnext_tiny",
    "alexnet",
    "densenet121",
    "efficientnet_v2_s",
    "googlenet",
    "inception_v3",
    "maxvit_t",
    "mnasnet1_0",
    "mobilenet_v3_large",
    "regnet_y_400mf",
    "resnet34",
    "resnext50_32x4d",
    "shufflenet_v2_x1_0",
    "squeezenet1_1",
    "swin_t",
    "swin_v2_t",
    "vgg11_bn",
    "vit_b_32",
    "wide_resnet50_2",
)

SEEDED_CLASSIFIERS = {
    f"{name}{exporter}": recipe("torch", "vision.seeded_classifier", name=name, dynamo=dynamo)
    for name in CLASSIFIER_FAMILIES
    for exporter, dynamo in EXPORTERS.items()
}

BERT = "google-bert/bert-base-uncased"
FLAN_T5 = "google/flan-t5-small"
MINILM = "Xenova/all-MiniLM-L6-v2"
WHISPER = "openai/whisper-tiny"
GPT2 = "openai-community/gpt2"
T5 = "google-t5/t5-small"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"

OTHER_MODELS = {
    "minilm": recipe("torch", "published.minilm"),
    "bert-base": recipe("torch", "text.encoder", name=BERT, dynamo=True),
    "bert-base-legacy": recipe("torch", "text.encoder", name=BERT, dynamo=False),
    "flan-t5-encoder": recipe("torch", "text.t5", name=FLAN_T5, part="encoder"),
    "flan-t5-decoder": recipe("torch", "text.t5", name=FLAN_T5, part="decoder"),
    "light-resnet50": recipe("dev", "published.light_resnet50"),
    "linear": recipe("torch", "vision.linear"),
    "piper": recipe("torch", "published.piper"),
    "silero-vad": recipe("torch", "published.silero_vad"),
    "distilbert-sst2": recipe("optimum", "hub.distilbert_sst2"),
    "vit": recipe("optimum", "hub.vit"),
    "detr": recipe("optimum", "hub.detr"),
    "whisper-encoder": recipe("optimum", "hub.whisper_encoder", name=WHISPER),
    "whisper-decoder": recipe("optimum", "hub.whisper_decoder", name=WHISPER),
    "distilgpt2": recipe("optimum", "hub.language_model", name="distilbert/distilgpt2"),
    "gpt2": recipe("optimum", "hub.language_model", name=GPT2),
    "smollm2-135m": recipe("optimum", "hub.language_model", name=SMOLLM2),
    "t5-small": recipe("optimum", "hub.translator", name=T5),
    "wav2vec2": recipe("optimum", "hub.wav2vec2"),
    "keras-mobilenet": recipe("tensorflow", "channels_last.mobilenet"),
    "random-forest": recipe("torch", "classical.random_forest"),
    "deep-forest": recipe("dev", "slow_to_load.deep_forest"),
    "large-perceptron": recipe("dev", "slow_to_load.large_perceptron"),
    "gradient-boosting": recipe("torch", "classical.gradient_boosting"),
    "tfidf-logistic": recipe("torch", "classical.tfidf_logistic"),
    "lraspp": recipe("torch", "vision.seeded_segmenter", name="lraspp_mobilenet_v3_large"),
    "fcn": recipe("torch", "vision.seeded_segmenter", name="fcn_resnet50"),
    "deeplabv3": recipe("torch", "vision.seeded_segmenter", name="deeplabv3_mobilenet_v3_large"),
}

SEEDED_TASKS = {
    "unet": recipe("torch", "tasks.unet"),
    "yolo": recipe("torch", "yolo.detector"),
    "ssdlite": recipe("torch", "tasks.detector", name="ssdlite320_mobilenet_v3_large"),
    "speech-lstm": recipe("torch", "tasks.recogniser", cell="lstm"),
    "speech-gru": recipe("torch", "tasks.recogniser", cell="gru"),
}


def lowered(source: str, function: str, **arguments: Any) -> Recipe:
    return recipe("dev", f"lower_precision.{function}", source=source, **arguments)


INT8 = {
    "resnet50-qdq": lowered("resnet50", "static", form="QDQ", activations="QInt8"),
    "resnet50-qoperator": lowered("resnet50", "static", form="QOperator", activations="QUInt8"),
    "mobilenet_v2-qdq": lowered("mobilenet_v2", "static", form="QDQ", activations="QUInt8"),
    "minilm-int8": lowered("minilm", "dynamic"),
}

LOWER_PRECISION = INT8 | {
    "resnet50-fp16": lowered("resnet50", "half"),
    "minilm-fp16": lowered("minilm", "half"),
    "gpt2-fp16": lowered("gpt2", "half_weights"),
    "gpt2-int4": lowered("gpt2", "four_bits", accuracy_level=4),
    "gpt2-int4-exact": lowered("gpt2", "four_bits", accuracy_level=0),
}

LANGUAGE_MODELS = {
    f"smollm2-{size.lower()}-int4": recipe(
        "torch", "genai.language_model", name=f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    )
    for size in ("135M", "360M")
}

SEEDED_DECODERS = {
    f"small-{family}{exporter}": recipe("torch", "decoders.seeded", family=family, dynamo=dynamo)
    for family in ("llama", "gemma", "qwen", "phi", "mixtral")
    for exporter, dynamo in EXPORTERS.items()
}


def built(model_type: str, precision: str, **settings: Any) -> Recipe:
    return recipe("torch", "genai.seeded", model_type=model_type, precision=precision, **settings)


# LFM2's first layer is a convolution, whose state is a past without slots.
LFM2 = {
    "layer_types": ["conv", "full_attention"],
    "num_dense_layers": 0,
    "num_experts": 6,
    "moe_intermediate_size": 128,
}

SEEDED_EXPERTS = {
    "small-gpt-oss": built("gpt_oss", "fp32", num_local_experts=6, sliding_window=11),
    "small-lfm2": built("lfm2_moe", "fp32", **LFM2),
    "small-lfm2-int4": built("lfm2_moe", "int4", **LFM2),
}

RECIPES = (
    PRETRAINED_RESNETS
    | SEEDED_CLASSIFIERS
    | SEEDED_TASKS
    | SEEDED_DECODERS
    | SEEDED_EXPERTS
    | OTHER_MODELS
    | LOWER_PRECISION
    | LANGUAGE_MODELS
)


# The inputs whose rows are not along the first axis. Those with None are shared by all the rows.
BATCH_AXES = {"state": 1, "sr": None, "scales": None, "use_cache_branch": None}


@dataclass(frozen=True)
class Model:
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / "model.onnx"

    def samples(self) -> list[str]:
        return sorted(file.name.split(".")[0] for file in self.folder.glob("*.inputs.npz"))

    def inputs(self, sample: str) -> Arrays:
        """A name such as `many@32` repeats a sample's rows to make a batch of that size."""
        name, _, batch = sample.partition("@")
        arrays = read_arrays(self.folder / f"{name}.inputs.npz")
        for key, x in arrays.items() if batch else ():
            if (axis := BATCH_AXES.get(key, 0)) is not None:
                arrays[key] = x.take(range(int(batch)), axis, mode="wrap")
        return arrays

    def expected(self, sample: str) -> Arrays:
        return read_arrays(self.folder / f"{sample}.expected.npz")

    def add_sample(self, sample: str, inputs: Arrays, expected: Arrays | None = None) -> None:
        np.savez(self.folder / f"{sample}.inputs.npz", allow_pickle=False, **inputs)
        if expected:
            np.savez(self.folder / f"{sample}.expected.npz", allow_pickle=False, **expected)


def read_arrays(path: Path) -> Arrays:
    with np.load(path) as arrays:
        return {
            name: array.astype(object) if array.dtype.kind == "U" else array
            for name, array in arrays.items()
        }


def folder_of(name: str) -> Path:
    return environment.cache_folder() / "models" / name


def is_cached(name: str) -> bool:
    return environment.stamp_holds(folder_of(name) / "recipe.txt", repr(RECIPES[name]))


def export_missing(names: list[str]) -> None:
    """Uses one process for each environment, since importing a framework takes seconds."""
    missing = [name for name in names if not is_cached(name)]
    for place in dict.fromkeys(RECIPES[name].environment for name in missing):
        python = environment.ensure(place) / "bin/python"
        batch = [name for name in missing if RECIPES[name].environment == place]
        command = [str(python), "-m", "bench.catalogue.export", *batch]
        subprocess.run(command, cwd=environment.ROOT, check=True)


def fetch(name: str) -> Model:
    export_missing([name])
    return Model(folder_of(name))
