"""A small convolutional network, sized to train on a CPU in minutes."""

import math

from torch import nn

_WIDTHS = (16, 32, 64, 96, 128)


def cnn(shape: list[int], n_classes: int) -> nn.Module:
    """Three stages or more, each halving the image. The head sees where a feature lies."""
    inputs, height, width = shape
    layers: list[nn.Module] = []
    for stage, outputs in enumerate(_WIDTHS):
        if stage >= 3 and height * width <= 25:
            break
        layers.append(nn.Conv2d(inputs, outputs, 3, padding=1, bias=False))
        if height * width > 16:
            # Pooling comes first, so that the two steps after it touch a quarter of the numbers.
            layers.append(nn.MaxPool2d(2, ceil_mode=True))
            height, width = math.ceil(height / 2), math.ceil(width / 2)
        layers += [nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]
        inputs = outputs
    head = nn.Linear(inputs * height * width, n_classes)
    return nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), head)
