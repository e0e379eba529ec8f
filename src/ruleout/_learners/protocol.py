"""What a learner is given, and what it gives back."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.columns import Matrix
from ruleout._labels.labels import Labels
from ruleout._learners.likelihood import evidence
from ruleout._learners.pooling import calibrated
from ruleout._learners.predictors import Predictor

# Learners that hold n×K numbers for each fold stop here. Networks work in batches and go on.
MOST_CELLS = 2**25
_MOST_CHECKED_CELLS = 2**23
_MOST_ROWS_TO_CROSS_FIT = 25_000
_CHEAP_CELLS = 200_000
_ENOUGH_TRUE_LABELS = 3000


@dataclass(frozen=True)
class Options:
    """The user's choices. None leaves a setting to the learner."""

    model: Any = "auto"
    loss: Any = "auto"
    decompose: str = "after"
    encoder: str = "auto"
    seed: int = 0
    epochs: int | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    device: str = "auto"
    verbose: bool = False


@dataclass(frozen=True)
class Deadline:
    """When work must end, by `time.monotonic`."""

    at: float = math.inf

    @property
    def left(self) -> float:
        """Seconds."""
        return max(self.at - time.monotonic(), 0.0)

    @property
    def seconds(self) -> float | None:
        """`left`, or None where there is no limit."""
        return None if self.at == math.inf else self.left

    def share(self, part: float) -> "Deadline":
        """A deadline after that part of the time left."""
        return Deadline(time.monotonic() + part * self.left)


@dataclass(frozen=True)
class Problem:
    """Labelled rows to learn from.

    Attributes:
        folds: For each model to train, the rows that it must not see. They don't overlap.
        matrix: The selection matrix of the drawn labels; None for uniform selection.
        offset: Logits (K, n) known beforehand, which a model adds to.
        n_categories: How many of the columns for trees are categories.
    """

    y: Labels
    folds: list[Ints]
    options: Options
    matrix: Floats | None = None
    offset: Floats | None = None
    deadline: Deadline = field(default_factory=Deadline)
    n_categories: int = 0

    @property
    def n_classes(self) -> int:
        return len(self.y.classes)

    @cached_property
    def likelihoods(self) -> Floats:
        """Every row's `evidence` (K, n)."""
        return evidence(self.y, self.matrix)

    @cached_property
    def validation(self) -> Ints:
        """The folds' rows, one fold after another."""
        return np.concatenate(self.folds)

    @cached_property
    def validation_likelihoods(self) -> Floats:
        """Their `evidence`."""
        return evidence(self.y[self.validation], self.matrix)

    @cached_property
    def seen(self) -> Floats:
        """(folds, n), 1.0 where that fold's model trains on the row."""
        seen = np.ones((len(self.folds), len(self.y)), dtype=np.float32)
        for row, fold in zip(seen, self.folds, strict=True):
            row[fold] = 0
        return seen

    def shifted(self, z: Floats) -> Floats:
        """Logits of the checked rows with the offset added."""
        return z if self.offset is None else z + self.offset[:, self.validation]

    def score(self, z: Floats) -> float:
        """The mean loss of logits (K, checked rows) at their best scale. Lower is better."""
        return calibrated(self.shifted(z), self.validation_likelihoods)[1] if z.size else 0.0


@dataclass(frozen=True)
class Trained:
    """A family's best model.

    Attributes:
        logits: (K, checked rows), each from a model that didn't see the row.
        predictor: The folds' models, averaged.
        refit: Trains a model with the chosen settings on other rows; None where that costs much.
        history: Losses by step: lists under "step", "train" and "validation".
    """

    logits: Floats
    predictor: Predictor
    refit: Callable[[Problem, Matrix], Predictor] | None = None
    history: dict[str, list[float]] | None = None


def shuffled_units(n_rows: int, groups: Array | None, seed: list[int]) -> Floats:
    """A place from 0 to 1 for each row, the same within a group, spread evenly over the rows."""
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(units)
    order = np.random.default_rng(seed).permutation(len(sizes))
    places = np.empty(len(sizes))
    places[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / max(n_rows, 1)
    return places[units]


def one_split_will_do(y: Labels, n_models: int) -> bool:
    """Whether five folds would cost much, and there is little to choose or much to choose by."""
    n, k = y.shape
    true_labels_worth = float((y.sizes / (k - y.sizes)).sum()) / (k - 1)
    return n * k > _CHEAP_CELLS and (n_models == 1 or true_labels_worth > _ENOUGH_TRUE_LABELS)


def make_folds(y: Labels, groups: Array | None, seed: int, single: bool = False) -> list[Ints]:
    """Five folds, or for many rows or costly models, one. Too few rows give one empty fold."""
    n, k = y.shape
    places = shuffled_units(n, groups, [seed, 1])
    if single or n > _MOST_ROWS_TO_CROSS_FIT or n * k > _MOST_CHECKED_CELLS // 4:
        count = min(max(0.05 * n, min(0.2 * n, 2000)), 50_000, _MOST_CHECKED_CELLS / k)
        folds: list[Ints] = [np.flatnonzero(places < count / max(n, 1))]
    else:
        folds = [np.flatnonzero(np.floor(5 * places) == fold) for fold in range(5)]
    folds = [fold for fold in folds if 0 < len(fold) < n]
    return folds if folds and n >= 10 else no_folds()


def no_folds() -> list[Ints]:
    """The folds of a model that trains on every row."""
    return [np.empty(0, dtype=np.int64)]
