"""The networks, with seeded weights so that nothing is downloaded, and their exports."""

import copy
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torchvision
import transformers

import sard
from bench.catalogue import Arrays, Model, pytorch
from bench.gpu.parts import VISION

VOCABULARY = 1000


@dataclass(frozen=True)
class Sizes:
    image: int
    tokens: int
    layers: int  # of a transformer
    batches: tuple[int, ...]


FULL = Sizes(image=224, tokens=128, layers=12, batches=(1, 32))
SMALL = Sizes(image=64, tokens=16, layers=1, batches=(1, 2))


class HiddenStates(torch.nn.Module):
    def __init__(self, body: torch.nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        # Without a mask, GPT-2 looks for packed sequences with an operator that does not export.
        mask = torch.ones_like(ids) if isinstance(self.body, transformers.GPT2Model) else None
        return self.body(input_ids=ids, attention_mask=mask)[0]


@dataclass(frozen=True)
class Network:
    name: str
    precision: str
    interface: str  # the type of its floating-point inputs and outputs
    module: torch.nn.Module  # the baseline: a transformer's has PyTorch's fused attention, SDPA
    path: Path
    sizes: Sizes

    def inputs(self, batch: int) -> Arrays:
        return _inputs(self.name, self.sizes, batch, self.interface)

    def samples(self) -> list[Arrays]:
        """For calibration."""
        return [{"x": x[None]} for x in self.inputs(8)["x"]]


class Forms(NamedTuple):
    single: Network
    half: Network  # exported in float16
    mixed: Network  # built from `single` with --fp16
    integer: Network  # built from `single` with --int8 and samples


def _inputs(name: str, sizes: Sizes, batch: int, precision: str) -> Arrays:
    random = np.random.default_rng(batch)
    if name in VISION:
        return {"x": random.standard_normal((batch, 3, sizes.image, sizes.image)).astype(precision)}
    return {"x": random.integers(VOCABULARY, size=(batch, sizes.tokens))}


def create(name: str, sizes: Sizes, attention: str) -> torch.nn.Module:
    if name == "bert-base":
        bert = transformers.BertConfig(
            num_hidden_layers=sizes.layers, attn_implementation=attention
        )
        return HiddenStates(transformers.BertModel(bert, add_pooling_layer=False))
    if name == "gpt2":
        gpt2 = transformers.GPT2Config(
            n_layer=sizes.layers, use_cache=False, attn_implementation=attention
        )
        return HiddenStates(transformers.GPT2Model(gpt2))
    if name == "vit_b_16":
        return torchvision.models.VisionTransformer(sizes.image, 16, sizes.layers, 12, 768, 3072)
    # With residual branches at full strength, an untrained ResNet magnifies every rounding.
    settings = {"zero_init_residual": True} if name.startswith("resnet") else {}
    return torchvision.models.get_model(name, weights=None, **settings)


def write_once(folder: Path, write: Callable[[Model], object]) -> Path:
    """Parts share their exports, so one that is stopped must not leave half of a file."""
    if not folder.exists():
        partial = Model(Path(tempfile.mkdtemp(dir=folder.parent)))
        write(partial)
        partial.folder.rename(folder)
    return Model(folder).path


def _converted(single: Network, precision: str, folder: Path) -> Network:
    samples = single.samples() if precision == "int8" else None
    path = write_once(
        folder / f"{single.name}-{precision}",
        lambda model: sard.build(single.path, model.path, precision=precision, calibrate=samples),
    )
    return replace(single, precision=precision, path=path)


def export(name: str, sizes: Sizes, folder: Path) -> Forms:
    """Exports in float32 and float16, with the exporter that needs no other package. Transformers
    use eager attention, because SDPA in float16 exports an invalid graph with mixed types.
    """
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)  # it does not export
    exported = create(name, sizes, "eager")
    pytorch.calibrate(exported, lambda: torch.from_numpy(_inputs(name, sizes, 8, "float32")["x"]))
    baseline = create(name, sizes, "sdpa").eval()
    baseline.load_state_dict(exported.state_dict())

    def exported_in(precision: str) -> Network:
        dtype, example = getattr(torch, precision), _inputs(name, sizes, 1, precision)
        path = write_once(
            folder / f"{name}-{precision}",
            lambda model: pytorch.export(
                model, exported.to(dtype), example, ["y"], {0: "batch"}, dynamo=False
            ),
        )
        return Network(name, precision, precision, copy.deepcopy(baseline).to(dtype), path, sizes)

    single, half = exported_in("float32"), exported_in("float16")
    return Forms(single, half, *(_converted(single, p, folder) for p in ("fp16", "int8")))
