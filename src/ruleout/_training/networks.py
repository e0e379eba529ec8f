"""Convolutional networks by name. Each maps images (n, C, H, W) to logits (n, K)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, relu

_WIDTHS = (16, 32, 64, 96, 128)
_GROWTH = 12


def build(name: str, shape: list[int], n_classes: int) -> nn.Module:
    """A new network for images of `shape` (C, H, W)."""
    module = {"cnn": _cnn, "resnet32": _resnet32, "densenet22": _densenet22}[name](shape, n_classes)
    return module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def _cnn(shape: list[int], n_classes: int) -> nn.Module:
    """A small network for a CPU: stages that pool, one or more that don't, and a flat head."""
    inputs, height, width = shape
    layers: list[nn.Module] = []
    for stage, outputs in enumerate(_WIDTHS):
        if stage >= 3 and height * width <= 25:
            break
        if halves := height * width > 16:
            height, width = math.ceil(height / 2), math.ceil(width / 2)
        layers += _stage(inputs, outputs, halves)
        inputs = outputs
    if halves:
        layers += _stage(inputs, inputs, halves=False)
    head = nn.Linear(inputs * height * width, n_classes)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), head)


def _stage(inputs: int, outputs: int, halves: bool) -> list[nn.Module]:
    # Pooling comes first, so that the two steps after it touch a quarter of the numbers.
    pooling = [nn.MaxPool2d(2, ceil_mode=True)] if halves else []
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [convolution, *pooling, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class _ResidualBlock(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        self.stride, self.added = stride, width - inputs
        self.branch = nn.Sequential(
            nn.Conv2d(inputs, width, 3, stride, 1, bias=False),
            nn.BatchNorm2d(width),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, 1, 1, bias=False),
            nn.BatchNorm2d(width),
        )

    def forward(self, x: Tensor) -> Tensor:
        shortcut = x
        if self.added:
            shortcut = pad(x[:, :, :: self.stride, :: self.stride], (0, 0, 0, 0, 0, self.added))
        return relu(self.branch(x) + shortcut)


def _resnet32(shape: list[int], n_classes: int) -> nn.Module:
    """The CIFAR ResNet of He et al. 2016: three stages of five blocks, with padded shortcuts."""
    layers = [nn.Conv2d(shape[0], 16, 3, 1, 1, bias=False), nn.BatchNorm2d(16), nn.ReLU()]
    inputs = 16
    for width in (16, 32, 64):
        for _ in range(5):
            layers.append(_ResidualBlock(inputs, width, stride=width // inputs))
            inputs = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, n_classes))


def _normed_conv(inputs: int, outputs: int, size: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, size, padding=size // 2, bias=False)
    return [nn.BatchNorm2d(inputs), nn.ReLU(inplace=True), conv]


class _Bottleneck(nn.Module):
    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *_normed_conv(inputs, 4 * _GROWTH, 1), *_normed_conv(4 * _GROWTH, _GROWTH, 3)
        )

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, self.branch(x)], dim=1)


def _densenet22(shape: list[int], n_classes: int) -> nn.Module:
    """The DenseNet-BC of Huang et al. 2017: three blocks of three layers, compression ½."""
    width = 2 * _GROWTH
    layers: list[nn.Module] = [nn.Conv2d(shape[0], width, 3, padding=1, bias=False)]
    for block in range(3):
        for _ in range(3):
            layers.append(_Bottleneck(width))
            width += _GROWTH
        if block < 2:
            layers += [*_normed_conv(width, width // 2, 1), nn.AvgPool2d(2, ceil_mode=True)]
            width //= 2
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, n_classes)]
    return nn.Sequential(*layers, nn.BatchNorm2d(width), nn.ReLU(), *head)
