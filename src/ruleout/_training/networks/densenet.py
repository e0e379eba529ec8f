"""The DenseNet-BC of Huang et al. 2017, at the depth that Feng et al. train."""

import torch
from torch import Tensor, nn

_GROWTH = 12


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


def densenet22(channels: int, n_classes: int) -> nn.Module:
    """A 24-channel stem and three blocks of three bottleneck layers; growth 12, compression ½."""
    width = 2 * _GROWTH
    layers: list[nn.Module] = [nn.Conv2d(channels, width, 3, padding=1, bias=False)]
    for block in range(3):
        for _ in range(3):
            layers.append(_Bottleneck(width))
            width += _GROWTH
        if block < 2:
            layers += [*_normed_conv(width, width // 2, 1), nn.AvgPool2d(2, ceil_mode=True)]
            width //= 2
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, n_classes)]
    return nn.Sequential(*layers, nn.BatchNorm2d(width), nn.ReLU(), *head)
