"""A seeded detector in the manner of YOLO's small models, with the decoding of its boxes."""

import torch
from torch import nn
from torch.nn import functional

from bench.catalogue import Model, photos, pytorch
from bench.catalogue.vision import ANY_SIZE, add_samples, seed_and_calibrate

CLASSES = 80
BINS = 16  # of the distribution of each side's distance from the anchor


def layer(inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.SiLU())


class CrossStage(nn.Module):
    """Sends half of the channels through a residual block, and joins all three parts."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        half = outputs // 2
        self.first, self.last = layer(inputs, outputs), layer(3 * half, outputs)
        self.block = nn.Sequential(layer(half, half, 3), layer(half, half, 3))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        kept, worked = self.first(x).chunk(2, dim=1)
        return self.last(torch.cat([kept, worked, worked + self.block(worked)], dim=1))


class PoolPyramid(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.first, self.last = layer(width, width // 2), layer(2 * width, width)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        levels = [self.first(x)]
        for _ in range(3):
            levels.append(functional.max_pool2d(levels[-1], 5, 1, 2))
        return self.last(torch.cat(levels, dim=1))


class Head(nn.Module):
    """Gives each cell's box, as fractions of the image, and its class probabilities."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.sides = nn.Sequential(layer(width, 64, 3), nn.Conv2d(64, 4 * BINS, 1))
        self.classes = nn.Sequential(layer(width, 80, 3), nn.Conv2d(80, CLASSES, 1))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        batch, _, height, width = x.shape
        rows, columns = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
        anchors = torch.stack([columns, rows]).flatten(1) + 0.5
        weights = self.sides(x).view(batch, 4, BINS, -1).transpose(1, 2).softmax(1)
        bins = torch.arange(BINS, dtype=x.dtype).view(1, BINS, 1, 1)
        before, after = functional.conv2d(weights, bins).view(batch, 4, -1).chunk(2, dim=1)
        boxes = torch.cat([anchors + (after - before) / 2, before + after], dim=1) / width
        return torch.cat([boxes, self.classes(x).flatten(2).sigmoid()], dim=1)


def down(inputs: int) -> nn.Module:
    return nn.Sequential(layer(inputs, 2 * inputs, 3, 2), CrossStage(2 * inputs, 2 * inputs))


class Detector(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.fine = nn.Sequential(layer(3, 16, 3, 2), down(16), down(32))
        self.middle, self.coarse = down(64), nn.Sequential(down(128), PoolPyramid(256))
        self.merge_middle, self.merge_fine = CrossStage(384, 128), CrossStage(192, 64)
        self.heads = nn.ModuleList(Head(width) for width in (64, 128, 256))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        def joined(above: torch.Tensor, beside: torch.Tensor) -> torch.Tensor:
            return torch.cat([functional.interpolate(above, scale_factor=2), beside], dim=1)

        fine = self.fine(image)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        middle = self.merge_middle(joined(coarse, middle))
        levels = (self.merge_fine(joined(middle, fine)), middle, coarse)
        return torch.cat([head(x) for head, x in zip(self.heads, levels, strict=True)], dim=2)


def detector(model: Model) -> None:
    torch.manual_seed(0)
    module = Detector()
    seed_and_calibrate(module, 160)
    example = {"image": photos.noise(2, 160, 160)}
    pytorch.export(model, module, example, ["logits"], ANY_SIZE, dynamo=False)
    add_samples(model, module, square=photos.batch(1, 640, 640), wide=photos.batch(2, 96, 160))
