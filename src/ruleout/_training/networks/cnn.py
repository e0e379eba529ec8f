"""A small convolutional network, sized to train on a CPU in minutes."""

import math

from torch import nn

_WIDTHS = (16, 32, 64, 96, 128)


def cnn(shape: list[int], n_classes: int) -> nn.Module:
    """Stages that halve the image, and one or more that don't. The head sees where features lie."""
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
