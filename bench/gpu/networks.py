"""The networks, with seeded weights so that nothing is downloaded, and their exports."""

import copy
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torchvision
import transformers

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
    module: torch.nn.Module  # the baseline: a transformer's has PyTorch's fused attention, SDPA
    path: Path
    sizes: Sizes

    def inputs(self, batch: int) -> Arrays:
        return _inputs(self.name, self.sizes, batch, self.precision)


def _inputs(name: str, sizes: Sizes, batch: int, precision: str) -> Arrays:
    random = np.random.default_rng(batch)
    if name in VISION:
        return {"x": random.standard_normal((batch, 3, sizes.image, sizes.image)).astype(precision)}
    return {"x": random.integers(VOCABULARY, size=(batch, sizes.tokens))}


def _create(name: str, sizes: Sizes, attention: str) -> torch.nn.Module:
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


def _export_once(module: torch.nn.Module, example: Arrays, folder: Path) -> Path:
    """Parts share their exports, so one that is stopped must not leave half of a file."""
    if not folder.exists():
        partial = Model(Path(tempfile.mkdtemp(dir=folder.parent)))
        pytorch.export(partial, module, example, ["y"], {0: "batch"}, dynamo=False)
        partial.folder.rename(folder)
    return Model(folder).path


def export(name: str, sizes: Sizes, folder: Path) -> tuple[Network, Network]:
    """Exports in float32 and float16, with the exporter that needs no other package. Transformers
    use eager attention, because SDPA in float16 exports an invalid graph with mixed types.
    """
    torch.manual_seed(0)
    torch.set_grad_enabled(False)
    torch.backends.mha.set_fastpath_enabled(False)  # it does not export
    exported = _create(name, sizes, "eager")
    pytorch.calibrate(exported, lambda: torch.from_numpy(_inputs(name, sizes, 8, "float32")["x"]))
    baseline = _create(name, sizes, "sdpa").eval()
    baseline.load_state_dict(exported.state_dict())
    pair = []
    for precision in ("float32", "float16"):
        dtype, example = getattr(torch, precision), _inputs(name, sizes, 1, precision)
        path = _export_once(exported.to(dtype), example, folder / f"{name}-{precision}")
        pair.append(Network(name, precision, copy.deepcopy(baseline).to(dtype), path, sizes))
    return pair[0], pair[1]
