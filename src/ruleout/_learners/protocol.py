"""What a learner is given, folds and all, and what it gives back: a `Problem` and a `Trained`."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.columns import Block, Matrix
from ruleout._labels.evidence import Evidence
from ruleout._labels.statements import Source
from ruleout._learners.likelihood import fit_pool_weights, fit_scale, losses
from ruleout._learners.predictors import Member, Predictor

# Learners that hold n×K numbers for each fold stop here. Networks work in batches and go on.
MOST_CELLS = 2**25
# In standard errors. A model that tells nothing new gains this much about once in six times.
CLEAR_GAIN = 0.5
History: TypeAlias = dict[str, list[float]]
MOST_VALIDATION_CELLS = 2**23
_FEWEST_ROWS_FOR_THREE_FOLDS = 1000
_MOST_ROWS_TO_CROSS_FIT, _MOST_CELLS_TO_CROSS_FIT = 25_000, 200_000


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

    @property
    def loss_name(self) -> str | None:
        """None for a function of the user's."""
        name = getattr(self.loss, "name", self.loss)
        return name if isinstance(name, str) else None

    @property
    def names_a_loss(self) -> bool:
        """Whether networks are to lower the user's loss, in place of the likelihood."""
        return self.loss not in ("auto", "likelihood")

    @property
    def model_in_batches(self) -> str:
        """What `model` stands for under a named loss, or with too many rows × classes for folds."""
        if self.model != "auto":
            return self.model
        return "cnn" if self.loss_name == "pocr" else "mlp" if self.names_a_loss else "linear"


@dataclass(frozen=True)
class Deadline:
    """When work must end, by `time.monotonic`."""

    end: float = math.inf

    @property
    def left(self) -> float:
        """Seconds."""
        return max(self.end - time.monotonic(), 0.0)

    @property
    def seconds(self) -> float | None:
        """`left`, or None where there is no limit."""
        return None if self.end == math.inf else self.left

    def share(self, part: float) -> "Deadline":
        """A deadline after that part of the time left."""
        return Deadline(time.monotonic() + part * self.left)


def shuffled_units(n_rows: int, groups: Array | None, seed: list[int]) -> Floats:
    """A place from 0 to 1 for each row, the same within a group, spread evenly over the rows."""
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(units)
    order = np.random.default_rng(seed).permutation(len(sizes))
    places = np.empty(len(sizes))
    places[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / max(n_rows, 1)
    return places[units]


def make_folds(
    shape: tuple[int, int],
    groups: Array | None,
    seed: int,
    single: bool = False,
    always: bool = False,
) -> list[Ints]:
    """Three folds, or one if the rows are many. Too few rows give one empty fold.

    A `single` fold is smaller, for a slow network that isn't refitted. Few rows get five, and so
    do any with `always`, for predictions that are wanted for their own sake.
    """
    n, k = shape
    places = shuffled_units(n, groups, [seed, 1])
    if (single or n > _MOST_ROWS_TO_CROSS_FIT or n * k > _MOST_CELLS_TO_CROSS_FIT) and not always:
        enough = 2000 if single else 4000
        count = min(max(0.05 * n, min(0.2 * n, enough)), 50_000, MOST_VALIDATION_CELLS / k)
        folds: list[Ints] = [np.flatnonzero(places < count / max(n, 1))]
    else:
        count = 5 if always or n < _FEWEST_ROWS_FOR_THREE_FOLDS else 3
        folds = [np.flatnonzero(np.floor(count * places) == fold) for fold in range(count)]
    return usable_folds(folds, n) if n >= 10 else no_folds()


def usable_folds(folds: list[Ints], n_rows: int) -> list[Ints]:
    """Those that leave rows on both sides."""
    return [fold for fold in folds if 0 < len(fold) < n_rows] or no_folds()


def no_folds() -> list[Ints]:
    """The folds of a model that trains on every row."""
    return [np.empty(0, dtype=np.int64)]


@dataclass(frozen=True)
class Problem:
    """Labelled rows to learn from.

    Attributes:
        folds: For each model to train, the rows that it must not see. They don't overlap.
        offset: Logits (K, n) known beforehand, which a model adds to.
        n_categories: How many of the columns for trees are categories.
        unlabelled: Makes the features of rows without a label, for a learner that can use them.
        pool: The logits (K, validation rows) of the models so far. A costly learner goes on only
            while it adds to them.
        prior: The model that gives the `offset`.
        views: Of all rows, for a learner that reads them itself.
    """

    evidence: Evidence
    options: Options = field(default_factory=Options)
    folds: list[Ints] = field(default_factory=no_folds)
    offset: Floats | None = None
    deadline: Deadline = field(default_factory=Deadline)
    n_categories: int = 0
    unlabelled: Callable[[], Matrix | None] = lambda: None
    pool: Floats | None = None
    prior: Member | None = None
    views: Any = None

    def __len__(self) -> int:
        return len(self.evidence)

    @property
    def n_classes(self) -> int:
        return self.evidence.n_classes

    @property
    def likelihoods(self) -> Floats:
        """exp(E), as (K, n)."""
        return self.evidence.likelihoods

    @cached_property
    def validation(self) -> Ints:
        """The folds' rows, one fold after another."""
        return np.concatenate(self.folds)

    @cached_property
    def validation_labels(self) -> tuple[Floats, Floats]:
        """Their `likelihoods` and `weights`. Rules count only where little else can judge.

        Held-out rules show how well a model imitates them, errors and all.
        """
        held = self.evidence[self.validation]
        counts = held.y.is_checked if held.can_check_rules else 1
        return held.likelihoods, self.weights[self.validation] * counts

    @property
    def is_judged_by_rules(self) -> bool:
        held = self.evidence[self.validation]
        return not (held.y.is_checked.all() or held.can_check_rules)

    def without_rules(self) -> "Problem":
        """The same rows, of which only those count that have another label."""
        y, weights = self.evidence.y, self.weights * self.evidence.y.is_checked
        evidence = replace(self.evidence, y=y.where(y.statements.source != Source.RULE))
        return replace(self, evidence=replace(evidence, weights=weights), pool=None)

    @cached_property
    def weights(self) -> Floats:
        """How much each row counts."""
        given = self.evidence.weights
        return np.ones(len(self), dtype=np.float32) if given is None else given

    @cached_property
    def seen(self) -> Floats:
        """(folds, n), the row's weight where that fold's model trains on it, and else 0."""
        seen = np.tile(self.weights, (len(self.folds), 1))
        for row, fold in zip(seen, self.folds, strict=True):
            row[fold] = 0
        return seen

    @property
    def refit_ratio(self) -> float:
        """How many times as many rows there are as a fold's model sees. A refit can afford more."""
        return len(self) / (len(self) - len(self.validation) / len(self.folds))

    @property
    def label_strength(self) -> float:
        """Roughly what a label tells a model that is part trained, where a true label tells 1."""
        return self.evidence.information**0.5

    @property
    def collapse_penalty(self) -> float:
        """The weight, for each row, of the cost −mean_k log(class k's share of the probability).

        Without it a class can die: once its probability is small everywhere, so is its gradient,
        and weak labels never bring it back. It stays a small part of what the labels tell.
        """
        return 0.1 * self.label_strength

    @property
    def class_prior_strength(self) -> float:
        """That penalty as so many true labels for each class, up to 10, where it doesn't fade."""
        return min(10.0, self.collapse_penalty * len(self) / self.n_classes)

    def with_offset(self, z: Floats) -> Floats:
        """Logits of the validation rows with the offset added."""
        return z if self.offset is None else z + self.offset[:, self.validation]

    def score(self, z: Floats) -> float:
        """The mean loss of logits (K, validation rows) at their best scale. Lower is better."""
        return fit_scale(self.with_offset(z), *self.validation_labels)[1] if z.size else 0.0

    def fit_weights(self, each: Iterable[Floats]) -> Floats:
        """The weights that best pool several models' logits (K, validation rows)."""
        return fit_pool_weights([self.with_offset(z) for z in each], *self.validation_labels)

    def predict_folds(self, models: Sequence[Predictor], x: Matrix) -> Floats:
        """Logits (K, validation rows), each from its fold's model."""
        pairs = zip(models, self.folds, strict=True)
        return np.hstack([model(x[fold], "cpu").T for model, fold in pairs])

    def gain(self, z: Floats, earlier: Floats | None = None) -> float:
        """By how many standard errors the pool's held-out loss falls when logits `z` join it.

        With `earlier`, they replace those. The rows are paired. Without a pool, any gain is clear.
        """
        if self.pool is None or not z.size:
            return math.inf
        differences = self._pooled_losses(earlier) - self._pooled_losses(z)
        # However steady it is, a gain of far less than a nat in all is none.
        return float(differences.sum() / np.sqrt(differences @ differences + 1))

    def _pooled_losses(self, z: Floats | None) -> Floats:
        assert self.pool is not None
        logits, (likelihoods, counts) = self.pool, self.validation_labels
        if z is not None:
            weights = fit_pool_weights(both := [logits, self.with_offset(z)], likelihoods, counts)
            logits = np.tensordot(weights.astype(np.float32), both, 1)
        return losses(logits, likelihoods) * counts


@dataclass(frozen=True)
class Trained:
    """A family's best model.

    Attributes:
        logits: (K, validation rows), each from a model that didn't see the row.
        predictor: The folds' models, averaged.
        refit: Trains a model with the chosen settings on other rows; None where that costs much.
        history: From `make_history`.
        view: What gives the predictor its features, if the learner changed that.
    """

    logits: Floats
    predictor: Predictor
    refit: Callable[[Problem, Matrix], Predictor] | None = None
    history: History | None = None
    view: Block | None = None


def make_history(points: Sequence[Sequence[float]]) -> History:
    """From points of a step, its training loss and, if it was measured, its validation loss."""
    names = enumerate(("step", "train", "validation"))
    return {name: [float(point[i]) for point in points if i < len(point)] for i, name in names}
