"""How much rows look like the training rows, by their distance to the centres of clusters."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.columns import Block, Columns, Matrix
from ruleout._features.combined import flat
from ruleout._features.rows import spread_rows
from ruleout._features.tabular import OneHot
from ruleout._features.words import Tfidf
from ruleout._io.model_records import stored
from ruleout._messages import warn
from ruleout.errors import ModelFileError

# A file is told of if `_MUCH` of it is among the strangest `_RARE` of the held-out rows.
_RARE, _MUCH, _FALSE_ALARMS = 0.05, 0.25, 1e-3
_FEWEST_ROWS, _MOST_ROWS_A_PIECE = 5, 256


def _check_part(fields: dict[str, Any], version: int) -> None:
    kept = fields["kept"]
    if not (kept.ndim == 1 and kept.dtype.kind == "i" and kept.size and kept.min() >= 0):
        raise ValueError("the columns aren't positions")
    if not math.isfinite(fields["weight"]):
        raise ValueError("the weight is no number")


@stored("part", _check_part)
@dataclass(frozen=True)
class Part:
    """Some columns of a block, times a weight."""

    block: Block
    kept: Ints
    weight: float = 1.0

    def of(self, columns: Columns) -> tuple[Matrix, Floats]:
        """The features, and the squared length of what a sparse row has outside them."""
        whole = flat(columns.through(self.block))
        if self.kept.max() >= whole.shape[1]:
            raise ModelFileError("The model's file is altered: its centres are for other columns.")
        x = whole[:, self.kept].astype(np.float64)
        # An unseen level, or a text of unseen words, has no feature, and is no nearer for that.
        if isinstance(self.block, OneHot | Tfidf):
            length: Any = len(self.block.levels) if isinstance(self.block, OneHot) else 1
        else:
            length = squares(whole if sparse.issparse(whole) else x)
        return x * self.weight, (length - squares(x)).clip(0) * self.weight**2


def placed(parts: list[Part], columns: Columns) -> tuple[Matrix, Floats]:
    """The parts' features side by side, and each row's squared distance from their space."""
    each, rests = zip(*(part.of(columns) for part in parts), strict=True)
    if any(map(sparse.issparse, each)):
        return sparse.hstack([sparse.csr_array(x) for x in each], format="csr"), np.sum(rests, 0)
    return np.hstack(each), np.sum(rests, axis=0)


def squares(x: Matrix) -> Floats:
    """Each row's squared length."""
    return np.asarray((x * x).sum(axis=1))


def strangeness(x: Matrix, rest: Floats, centres: Floats, radii: Floats, power: float) -> Floats:
    """The least squared distance to a centre over its radius, over a power of the mean one.

    That mean tells a row between the clusters from one at the far edge of its own.
    """
    centres = centres.astype(np.float64)
    apart = ((squares(x) + rest)[:, None] - 2 * (x @ centres.T) + squares(centres)).clip(1e-12)
    return (apart / radii).min(axis=1) / apart.mean(axis=1) ** power


def places(scores: Array, own: Array) -> Ints:
    """How many of the sorted scores are below each of `own`, rounding aside."""
    return np.searchsorted(scores, own * (1 - 1e-5))


def _check_scores(scores: Floats) -> None:
    if not np.isfinite(scores).all():
        raise ValueError("the scores must be finite")
    if scores.ndim != 1 or not scores.size or (np.diff(scores) < 0).any():
        raise ValueError("the scores must rise")


def _check(fields: dict[str, Any], version: int) -> None:
    centres, radii, scores = fields["centres"], fields["radii"], fields["scores"]
    width = sum(len(part.kept) for part in fields["parts"])
    if not (centres.size and centres.shape == (radii.size, width) and radii.ndim == scores.ndim):
        raise ValueError("the centres don't fit their parts and radii")
    if not (all(np.isfinite(one).all() for one in (centres, radii)) and radii.min() > 0):
        raise ValueError("the centres and radii must be finite")
    _check_scores(scores)
    axes = fields["axes"]
    if axes is not None and not (axes.shape == (width, width) and np.isfinite(axes).all()):
        raise ValueError("the axes don't fit the parts")
    if not 0 <= fields["power"] <= 1:
        raise ValueError("the power must be from 0 to 1")


@stored("familiarity", _check)
@dataclass(frozen=True)
class Familiarity:
    """Clusters of some training rows, and the sorted `strangeness` of others.

    The features are first multiplied by any `axes`.
    """

    parts: list[Part]
    axes: Floats | None
    centres: Floats
    radii: Floats
    power: float
    scores: Floats

    def of(self, columns: Columns) -> Floats:
        """The share of those others that is at least as strange as each row."""
        return 1 - self.places(columns) / len(self.scores)

    def places(self, columns: Columns) -> Ints:
        """How many of those others are less strange than each row."""
        x, rest = placed(self.parts, columns)
        x = x if self.axes is None else x @ self.axes
        return places(self.scores, strangeness(x, rest, self.centres, self.radii, self.power))


def _check_sides(fields: dict[str, Any], version: int) -> None:
    if not fields["sides"]:
        raise ValueError("there are no sides")
    _check_scores(fields["scores"])


@stored("strangest-side", _check_sides)
@dataclass(frozen=True)
class StrangestSide:
    """A row is as strange as the strangest of its sides: the table, each text and each picture.

    In one distance, the usual scatter of one side would hide what is new in another. `scores` has
    each held-out row's highest place among the sides' own, sorted.
    """

    sides: list[Familiarity]
    scores: Ints

    def of(self, columns: Columns) -> Floats:
        """The share of the held-out rows that is at least as strange as each row."""
        highest = np.max([side.places(columns) for side in self.sides], axis=0)
        return 1 - places(self.scores, highest) / len(self.scores)


Familiar: TypeAlias = Familiarity | StrangestSide


@dataclass
class Strangers:
    """Counts the unfamiliar among a sample of the rows that are predicted."""

    familiarity: Familiar | None
    rows: int = 0
    strange: int = 0

    def count(self, columns: Columns) -> None:
        if self.familiarity is None or len(columns) < _FEWEST_ROWS:
            return
        some = columns.with_features(spread_rows(len(columns), _MOST_ROWS_A_PIECE))
        self.rows += len(some)
        self.strange += int((self.familiarity.of(some) < _RARE - 1e-9).sum())

    def tell(self) -> None:
        """Warn if they are many, and more than chance explains."""
        if self.familiarity is None or self.strange < max(_MUCH * self.rows, 1):
            return
        from scipy.special import betaln

        # For rows like the training rows the count is beta-binomial, as the scores are a sample.
        held = len(self.familiarity.scores)
        a = math.ceil(_RARE * held - 1e-6)
        n, counts, b = self.rows, np.arange(self.strange, self.rows + 1), held + 1 - a
        logs = betaln(counts + a, n - counts + b) - betaln(counts + 1, n - counts + 1)
        if np.exp(logs - betaln(a, b)).sum() / (n + 1) < _FALSE_ALARMS:
            warn(
                f"About {self.strange / n:.0%} of the rows look unfamiliar, against {_RARE:.0%} of "
                "the training rows. They may be of new classes, or written another way, and their "
                "predictions wrong however confident. --familiarity shows which they are."
            )
