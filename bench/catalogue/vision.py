"""Image models from timm and torchvision."""

from typing import Any

import timm
import torch
import torchvision

from bench.catalogue import Model, photos, pytorch

BATCH = {0: "batch"}
ANY_SIZE = {0: "batch", 2: "height", 3: "width"}


def add_samples(model: Model, module: torch.nn.Module, **batches: Any) -> None:
    for sample, batch in batches.items():
        pytorch.add_sample(model, module, sample, {"image": batch}, "logits")


def pretrained(model: Model, name: str, dynamo: bool, any_size: bool) -> None:
    module = timm.create_model(f"hf-hub:{name}", pretrained=True)
    axes = ANY_SIZE if any_size else BATCH
    pytorch.export(model, module, {"image": photos.noise(2)}, ["logits"], axes, dynamo)
    add_samples(model, module, random=photos.noise(1), one=photos.batch(1), many=photos.batch(32))
    if any_size:
        add_samples(model, module, wide=photos.batch(3, 171, 301))


def seed_and_calibrate(module: torch.nn.Module, size: int) -> None:
    """Calibrates on photos and on noise, since the samples are of both kinds."""
    batches = (photos.batch(12, size, size), photos.noise(4, size, size))
    pytorch.calibrate(module, lambda: torch.cat([torch.from_numpy(batch) for batch in batches]))


def seeded_classifier(model: Model, name: str, dynamo: bool) -> None:
    torch.manual_seed(0)
    inception = {"init_weights": False, "aux_logits": False}
    options = inception if name in {"googlenet", "inception_v3"} else {}
    module = torchvision.models.get_model(name, weights=None, **options)
    size = 299 if name == "inception_v3" else 224
    seed_and_calibrate(module, size)
    example = {"image": photos.noise(2, size, size)}
    pytorch.export(model, module, example, ["logits"], BATCH, dynamo)
    add_samples(model, module, random=photos.noise(1, size, size), many=photos.batch(3, size, size))


class MainOutput(torch.nn.Module):
    def __init__(self, segmenter: torch.nn.Module) -> None:
        super().__init__()
        self.segmenter = segmenter

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.segmenter(image)["out"]


def seeded_segmenter(model: Model, name: str) -> None:
    torch.manual_seed(0)
    module = MainOutput(torchvision.models.get_model(name, weights=None, weights_backbone=None))
    seed_and_calibrate(module, 224)
    pytorch.export(model, module, {"image": photos.noise(2)}, ["logits"], ANY_SIZE, dynamo=False)
    add_samples(model, module, square=photos.batch(1, 520, 520), wide=photos.batch(2, 171, 301))


def linear(model: Model) -> None:
    """A model so small that timing it measures only the overhead of a call."""
    torch.manual_seed(0)
    module = torch.nn.Linear(4, 3)
    inputs = {"input": torch.randn(1, 4).numpy()}
    pytorch.export(model, module, inputs, ["output"], {}, dynamo=True)
    pytorch.add_sample(model, module, "random", inputs, "output")
