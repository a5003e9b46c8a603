"""gengap's nets in PyTorch, for the benchmarks to time."""

from itertools import pairwise

import torch
from torch import Tensor, nn

CLASSES = 10


class Join(nn.ModuleList):
    def forward(self, images: Tensor) -> Tensor:
        return torch.cat([branch(images) for branch in self], 1)


def unit(channels: int, filters: int, size: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(channels, filters, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(filters), nn.ReLU(inplace=True))


def inception() -> nn.Module:
    layers, channels = [unit(3, 96, 3)], 96
    # A block without 1x1 filters halves the image.
    blocks = [(32, 32), (32, 48), (0, 80), (112, 48), (96, 64), (80, 80), (48, 96), (0, 96), (176, 160), (176, 160)]
    for narrow, wide in blocks:
        beside = unit(channels, narrow, 1) if narrow else nn.MaxPool2d(3, 2, 1)
        layers.append(Join([beside, unit(channels, wide, 3, 1 if narrow else 2)]))
        channels = (narrow or channels) + wide
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, CLASSES))


def cnn() -> nn.Module:
    rounds = [nn.Sequential(nn.Conv2d(a, b, 5), nn.MaxPool2d(2), nn.ReLU()) for a, b in [(1, 32), (32, 64)]]
    return nn.Sequential(*rounds, nn.Flatten(), nn.Linear(1024, 128), nn.ReLU(), nn.Linear(128, CLASSES))


def mlp(widths: tuple[int, ...] = (784, 512)) -> nn.Module:
    hidden = [nn.Sequential(nn.Linear(a, b), nn.ReLU()) for a, b in pairwise(widths)]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(widths[-1], CLASSES))


def for_picking() -> nn.Module:
    """The net of the case `picking` in nets.toml."""
    layers: list[nn.Module] = []
    for channels, filters, pools in [
        (3, 32, True),
        (32, 64, False),
        (64, 64, True),
        (64, 128, False),
        (128, 128, True),
        (128, 128, False),
    ]:
        layers.append(nn.Conv2d(channels, filters, 3, padding=1, bias=False))
        layers += [nn.MaxPool2d(2)] if pools else []
        layers += [nn.BatchNorm2d(filters), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(128, CLASSES))
