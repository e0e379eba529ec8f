"""Change pictures in ways that keep their class, and `pocr`, which asks for one class under all."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ruleout._arrays import Array, Floats
from ruleout._features.columns import flat, principal_axes
from ruleout._learners.likelihood import softmax
from ruleout._learners.linear import fit_at
from ruleout._learners.protocol import MOST_CELLS, Problem
from ruleout._training.augment import Augment, distorted, moved
from ruleout._training.objective import LossObjective, Objective
from ruleout._training.stack import ModuleStack, Share
from ruleout.losses._formulas import consistency

_SAMPLE = 2000
_PROBE_ROWS = 30_000
_LEAST_AGREEMENT = 0.6
_STRONG_VIEWS = 2


def safe_augmentation(problem: Problem, images: Floats) -> Augment:
    """The shifts and the mirroring under which every class's probability mostly stays as it was."""
    model = _probe(problem, images)
    x = torch.tensor(images[:: len(images) // _SAMPLE + 1])
    before = _centred(model(x.numpy()))

    def agreement(down: int, right: int, mirrored: bool) -> float:
        each = (torch.full((len(x),), value) for value in (down, right, mirrored))
        after = _centred(model(moved(x, *each).numpy()))
        sizes = np.sqrt((before**2).sum(axis=1) * (after**2).sum(axis=1))
        return float(((before * after).sum(axis=1) / sizes.clip(1e-12)).min())

    shift = 0
    for far in range(1, round(min(x.shape[2:]) / 14) + 1):
        moves = (far, 0), (-far, 0), (0, far), (0, -far)
        if min(agreement(down, right, False) for down, right in moves) < _LEAST_AGREEMENT:
            break
        shift = far
    return Augment(shift, agreement(0, 0, True) >= _LEAST_AGREEMENT)


def _probe(problem: Problem, images: Floats) -> Callable[[Array], Floats]:
    """A linear model of the images, trained on a sample in a second or two."""
    most = min(_PROBE_ROWS, MOST_CELLS // problem.n_classes)
    rows = np.flatnonzero(problem.seen[0])[:: len(images) // most + 1]
    axes, shift = principal_axes(x := flat(images[rows]), 40)
    sample = Problem(problem.evidence[rows], problem.options)
    model = fit_at(sample, x @ axes - shift)
    return lambda images: model(flat(images) @ axes - shift, "cpu")


def _centred(z: Floats) -> Floats:
    p = softmax(np.ascontiguousarray(z.T))
    return p - p.mean(axis=1, keepdims=True)


class AugmentedStack(ModuleStack):
    """A network whose training logits are (views, K, B). The lightly changed view comes first."""

    def __init__(
        self, module: nn.Module, augment: Augment, n_classes: int, device: torch.device
    ) -> None:
        super().__init__(module, n_classes, device, mixed=True)
        self._augment = augment

    def forward(self, x: Tensor, share: Share = None) -> Tensor:
        views = [self._augment(x), *(distorted(self._augment(x)) for _ in range(_STRONG_VIEWS))]
        super().forward(torch.cat(views))
        self._last = self._last[0].unflatten(1, (len(views), len(x))).transpose(0, 1)
        return self._last.detach()


class Consistency(Objective):
    """A loss on the first of those views, plus a term that grows over half of the epochs."""

    def __init__(self, labels: LossObjective) -> None:
        super().__init__()
        self._labels, self._weight = labels, 0.0

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        gap = consistency(z[0], z[1:], self._labels.masks[examples][0])
        return self._labels(z[:1], examples) + self._weight * gap

    def before_epoch(self, epoch: int, epochs: int) -> None:
        self._weight = min(2 * epoch / epochs, 1.0)
