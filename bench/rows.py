"""What the benchmark times."""

from dataclasses import dataclass

from bench import agreement, catalogue
from bench.scenarios import SCENARIOS

# A ratio of at least this counts as level with a peer.
LEVEL = 0.95


@dataclass(frozen=True)
class Row:
    name: str
    model: str
    sample: str = "random"  # or a scenario
    # Counts the multiplies and adds of direct convolution, so Winograd can pass the ceiling.
    gflop: float | None = None
    # onnxruntime's time over Sard's.
    target: float = LEVEL
    threaded_target: float | None = None
    # For a memory-bound row, how much a call must read of the weights and the key-value cache.
    gigabytes: float | None = None
    tolerance: float = agreement.TOLERANCE

    def target_for(self, threads: int) -> float:
        return self.threaded_target if threads > 1 and self.threaded_target else self.target


MAIN = [
    Row("resnet18", "resnet18", gflop=3.63, target=1.9, threaded_target=1.7),
    Row("resnet50", "resnet50", gflop=8.18, target=1.3),
    Row("mobilenet_v2", "mobilenet_v2", gflop=0.60, target=1.25),
    Row("efficientnet_b0", "efficientnet_b0", gflop=0.77, target=1.5),
    Row("convnext_tiny", "convnext_tiny", gflop=8.91, target=1.25),
    Row("regnet_y_400mf", "regnet_y_400mf", gflop=0.80, target=1.2),
    Row("minilm-128", "minilm", "tokens128", gflop=2.87, target=1.2),
    Row("minilm-16", "minilm", "tokens16", gflop=0.34, target=1.25),
    Row("bert-base-128", "bert-base", "tokens128", gflop=22.3, target=1.1),
    Row("minilm-new-lengths", "minilm", "new-lengths"),
    Row("gpt2-decoding", "gpt2", "decoding", gigabytes=0.561),
    Row("linear", "linear", target=3),
    Row("resnet18-any-size", "resnet18-any-size", gflop=3.63, target=1.5),
    Row("resnet50-any-size", "resnet50-any-size", gflop=8.18, target=1.15),
    Row("light-resnet50", "light-resnet50", gflop=8.18, target=1.15),
]

# Models that the kernels were not tuned for.
WIDER = [
    Row("resnet50-batch32", "resnet50", "many", gflop=32 * 8.18),
    Row("regnet_y_400mf-batch32", "regnet_y_400mf", "many@32", gflop=32 * 0.80, target=1.2),
    Row("bert-base-legacy-128", "bert-base-legacy", "tokens128", gflop=22.3),
    *(
        Row(name, name)
        for name in catalogue.CLASSIFIER_FAMILIES
        if name not in {row.model for row in MAIN}
    ),
    Row("distilbert-sst2", "distilbert-sst2", "tokens128"),
    Row("vit", "vit", "one"),
    Row("detr", "detr", "one"),
    Row("whisper-encoder", "whisper-encoder", "one"),
    Row("whisper-decoder", "whisper-decoder", "one"),
    Row("distilgpt2", "distilgpt2", "short"),
    Row("wav2vec2", "wav2vec2", "short"),
    Row("piper", "piper", "short"),
    Row("silero-vad", "silero-vad", "16khz"),
    Row("keras-mobilenet", "keras-mobilenet", "square"),
    Row("lraspp", "lraspp", "square"),
    Row("deeplabv3", "deeplabv3", "square"),
    Row("fcn", "fcn", "square"),
    Row("yolo", "yolo", "square"),
    Row("unet", "unet", "square"),
    Row("ssdlite", "ssdlite", "one"),
    Row("speech-lstm", "speech-lstm", "one"),
    Row("speech-gru", "speech-gru", "many"),
    Row("random-forest", "random-forest", "many"),
    Row("gradient-boosting", "gradient-boosting", "many"),
    Row("tfidf-logistic", "tfidf-logistic", "many"),
]

# Each of these is also timed against its float32 form in Sard. An activation that rounds to the
# other 8-bit value changes all later ones, so two right answers can differ by as much as ROUNDED.
ROUNDED = 5e-2
HALF = 5e-3
PRECISION = [
    Row("resnet50-qdq", "resnet50-qdq", "one", target=1.1, tolerance=ROUNDED),
    Row("resnet50-qoperator", "resnet50-qoperator", "one", target=1.1, tolerance=ROUNDED),
    Row("mobilenet_v2-qdq", "mobilenet_v2-qdq", target=1.1, tolerance=ROUNDED),
    Row("minilm-int8-128", "minilm-int8", "tokens128", target=1.3, tolerance=ROUNDED),
    Row("resnet50-fp16", "resnet50-fp16", "one", tolerance=HALF),
    Row("minilm-fp16-128", "minilm-fp16", "tokens128", tolerance=HALF),
    Row("gpt2-fp16", "gpt2-fp16", "decoding"),
    Row("gpt2-int4", "gpt2-int4", "decoding", target=1.2, tolerance=ROUNDED),
    Row("gpt2-int4-exact", "gpt2-int4-exact", "decoding", target=1.2),
]

# Only their loading from ONNX is timed.
SLOW_TO_LOAD = [Row(name, name, "one") for name in ("large-perceptron", "deep-forest")]

GROUPS = {
    "main": MAIN,
    "precision": PRECISION,
    "wider": WIDER,
    "all": MAIN + PRECISION + WIDER,
    "starting": [row for row in MAIN if row.model in ("resnet50", "bert-base")] + SLOW_TO_LOAD,
}


# These models fix the size of their batch.
FIXED_BATCH = {"linear", "light-resnet50"}


def at_batch(rows: list[Row], size: int) -> list[Row]:
    """The rows that can take any batch, with their samples repeated or cut to this size."""
    return [
        Row(
            f"{row.name.removesuffix('-batch32')}-batch{size}",
            row.model,
            f"{row.sample.partition('@')[0]}@{size}",
            tolerance=row.tolerance,
        )
        for row in rows
        if row.model not in FIXED_BATCH and row.sample not in SCENARIOS
    ]


def select(names: list[str]) -> list[Row]:
    """Each name is a group, a row, or MODEL:SAMPLE from the catalogue."""
    known = GROUPS | {row.name: [row] for row in GROUPS["all"] + SLOW_TO_LOAD}
    rows = []
    for name in names:
        model, _, sample = name.partition(":")
        if name in known:
            rows += known[name]
        elif sample and model in catalogue.RECIPES:
            rows.append(Row(name, model, sample))
        else:
            raise ValueError(f"no row is named {name}; choose from {', '.join(known)}")
    return rows
