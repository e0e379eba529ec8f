"""Find out whether moving an image changes its class, by asking a quick model."""

from collections.abc import Callable

import numpy as np
import torch

from ruleout._arrays import Array, Floats
from ruleout._features.combined import flat, principal_axes
from ruleout._learners.likelihood import softmax
from ruleout._learners.linear import fit_at
from ruleout._learners.protocol import MOST_CELLS, Problem
from ruleout._training.networks.augment import Augment, moved

_SAMPLE = 2000
_PROBE_ROWS = 30_000
_LEAST_AGREEMENT = 0.6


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
