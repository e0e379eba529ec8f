"""How much rows look like the training rows, by their distance to the centres of clusters."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.columns import Block, Columns, Matrix, flat
from ruleout._features.rows import spread_rows
from ruleout._features.tabular import OneHot
from ruleout._features.words import Tfidf
from ruleout._io.model_file import stored
from ruleout._messages import warn
from ruleout.errors import ModelFileError

# `predict` warns if `_MANY` of its rows have a familiarity below `_RARE`.
_RARE, _MANY, _FALSE_ALARMS = 0.05, 0.25, 1e-3
_FEWEST_ROWS, _MOST_ROWS_A_PIECE = 5, 256


def _migrate_part(fields: dict[str, Any], version: int) -> None:
    if version < 3 and fields.pop("weight", 1) != 1:
        raise ValueError("no release wrote a weight other than 1")
    kept = fields["kept"]
    if not (kept.ndim == 1 and kept.dtype.kind == "i" and kept.size and kept.min() >= 0):
        raise ValueError("the columns aren't positions")


@stored("part", _migrate_part)
@dataclass(frozen=True)
class Part:
    """Some columns of a block."""

    block: Block
    kept: Ints

    def of(self, columns: Columns) -> tuple[Matrix, Floats]:
        """The features, and the residual: the squared length of a sparse row outside them."""
        whole = flat(columns.through(self.block))
        if self.kept.max() >= whole.shape[1]:
            raise ModelFileError("The model's file is altered: its centres are for other columns.")
        x = whole[:, self.kept].astype(np.float64)
        # An unseen level or word sets no feature, but must still add to the distance.
        if isinstance(self.block, OneHot | Tfidf):
            length: Any = len(self.block.levels) if isinstance(self.block, OneHot) else 1
        else:
            length = squared_norms(whole if sparse.issparse(whole) else x)
        return x, (length - squared_norms(x)).clip(0)


def join_parts(parts: list[Part], columns: Columns) -> tuple[Matrix, Floats]:
    """The parts' features side by side, and the sum of their residuals."""
    each, residuals = zip(*(part.of(columns) for part in parts), strict=True)
    x = sparse.hstack(each, format="csr") if any(map(sparse.issparse, each)) else np.hstack(each)
    return x, np.sum(residuals, axis=0)


def squared_norms(x: Matrix) -> Floats:
    return np.asarray((x * x).sum(axis=1))


def score_rows(x: Matrix, residual: Floats, centres: Floats, radii: Floats, power: float) -> Floats:
    """The outlier score min(d / radii) / mean(d)^power, of the squared distances d to the centres.

    Dividing by the mean tells a row between the clusters from one at the far edge of its own.
    """
    centres = centres.astype(np.float64)
    distances = (squared_norms(x) + residual)[:, None] - 2 * (x @ centres.T)
    distances = (distances + squared_norms(centres)).clip(1e-12)
    return (distances / radii).min(axis=1) / distances.mean(axis=1) ** power


def rank_among(reference: Array, scores: Array) -> Ints:
    """How many of the sorted reference scores are below each score, rounding aside."""
    return np.searchsorted(reference, scores * (1 - 1e-5))


def _check_scores(fields: dict[str, Any], version: int) -> None:
    scores = fields["scores"]
    if scores.ndim != 1 or not (scores.size and np.isfinite(scores).all()):
        raise ValueError("the scores must be finite numbers")
    if (np.diff(scores) < 0).any() or fields.get("sides") == []:
        raise ValueError("the scores must rise, and be of some clusters")


def _check_clusters(fields: dict[str, Any], version: int) -> None:
    _check_scores(fields, version)
    centres, radii, axes = fields["centres"], fields["radii"], fields["axes"]
    width = sum(len(part.kept) for part in fields["parts"])
    if not (centres.size and centres.shape == (radii.size, width) and radii.ndim == 1):
        raise ValueError("the centres don't fit their parts and radii")
    if not (all(np.isfinite(one).all() for one in (centres, radii)) and radii.min() > 0):
        raise ValueError("the centres and radii must be finite")
    if axes is not None and not (axes.shape == (width, width) and np.isfinite(axes).all()):
        raise ValueError("the axes don't fit the parts")
    if not 0 <= fields["power"] <= 1:
        raise ValueError("the power must be from 0 to 1")


@stored("familiarity", _check_clusters)
@dataclass(frozen=True)
class Clusters:
    """Clusters of training rows (times any `axes`), and the held-out rows' sorted scores."""

    parts: list[Part]
    axes: Floats | None
    centres: Floats
    radii: Floats
    power: float
    scores: Floats

    def of(self, columns: Columns) -> Floats:
        """Each row's familiarity: the share of the held-out rows that score at least as high."""
        return 1 - self.rank(columns) / len(self.scores)

    def rank(self, columns: Columns) -> Ints:
        x, residual = join_parts(self.parts, columns)
        x = x if self.axes is None else x @ self.axes
        scores = score_rows(x, residual, self.centres, self.radii, self.power)
        return rank_among(self.scores, scores)


@stored("strangest-side", _check_scores)
@dataclass(frozen=True)
class HighestRank:
    """Scores a row by its highest rank among the `sides`: the table, each text and each picture.

    In one joint distance, the usual scatter of one side would hide what is new in another.
    """

    sides: list[Clusters]
    scores: Ints

    def of(self, columns: Columns) -> Floats:
        highest = np.max([side.rank(columns) for side in self.sides], axis=0)
        return 1 - rank_among(self.scores, highest) / len(self.scores)


Familiarity: TypeAlias = Clusters | HighestRank


@dataclass
class UnfamiliarRows:
    """Counts the unfamiliar rows in a sample of those that are predicted."""

    familiarity: Familiarity | None
    rows: int = 0
    unfamiliar: int = 0

    def count(self, columns: Columns) -> None:
        if self.familiarity is None or len(columns) < _FEWEST_ROWS:
            return
        sample = columns.with_features(spread_rows(len(columns), _MOST_ROWS_A_PIECE))
        self.rows += len(sample)
        self.unfamiliar += int((self.familiarity.of(sample) < _RARE - 1e-9).sum())

    def warn_if_many(self) -> None:
        """Warn if they are many, and more than chance explains."""
        if self.familiarity is None or self.unfamiliar < max(_MANY * self.rows, 1):
            return
        from scipy.stats import betabinom

        # For rows like the training rows the count is beta-binomial, as the scores are a sample.
        held_out = len(self.familiarity.scores)
        rare = math.ceil(_RARE * held_out - 1e-6)
        if betabinom.sf(self.unfamiliar - 1, self.rows, rare, held_out + 1 - rare) < _FALSE_ALARMS:
            warn(
                f"About {self.unfamiliar / self.rows:.0%} of the rows look unfamiliar, against "
                f"{_RARE:.0%} of the training rows. They may be of new classes, or written another "
                "way, so even confident predictions may be wrong. --familiarity shows which rows."
            )
