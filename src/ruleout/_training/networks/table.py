"""The networks by name."""

import torch
from torch import nn

from ruleout._training.networks.cnn import cnn
from ruleout._training.networks.densenet import densenet22
from ruleout._training.networks.resnet import resnet32


def build(name: str, shape: list[int], n_classes: int) -> nn.Module:
    """A new network for images of `shape` (C, H, W)."""
    if name == "cnn":
        module = cnn(shape, n_classes)
    else:
        module = {"resnet32": resnet32, "densenet22": densenet22}[name](shape[0], n_classes)
    return module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
