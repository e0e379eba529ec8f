"""Shortlists that hold the true class as often as asked, calibrated from any labels.

A shortlist is the likeliest class, and every other whose probability reaches a threshold.
Ruled-out labels are noisiest about shortlists of middling length. So with few of them it may be
shorter to give the sure rows one class and the others all, which is `all_or_one`.
For a coverage of each class, each has a threshold of its own, as in Mondrian conformal prediction.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from ruleout._arrays import Array, Bools, Floats
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels, labels_from_pairs
from ruleout._labels.statements import Source
from ruleout._messages import listed, warn
from ruleout._metrics.indicators import Indicators, usable_indicators
from ruleout._metrics.intervals import lower_limit, upper_limit
from ruleout._metrics.sampling import BanditFeedback, has_covariate_shift

# Thresholds, and the coverage that the labels back at each.
_Curve: TypeAlias = tuple[Floats, Floats]

_USUAL_COVERAGES = (0.9, 0.95, 0.97)
# Each is a test that noise may pass, so they are few.
_THRESHOLDS, _CLASS_THRESHOLDS = 40, 80
# Fewer true labels among others can't be checked for being a random sample.
_FEWEST_TRUE = 20
# A probability that ties with the threshold must reach it in any batch.
_SLACK = 1 - 1e-5
_REMEDY = "More true labels, for a random sample of the rows (--is), would help most."
_CONSENSUS = (
    "The labels are votes, so the shortlists hold the voters' consensus as often as asked. They "
    "may hold the true class less often."
)
_BOUNDED = (
    "Shortlists, answers to suggestions and biased labels only bound the coverage, so the "
    "candidates are many, and hold only for rows like the labelled ones."
)
_PICKED = (
    "The coverage rests on the rows with a true label. It holds for others only if those were "
    "picked at random."
)
_SHIFTED = (
    "The rows whose labels calibrate the shortlists differ from the others, so the coverage holds "
    "only for rows like them."
)
_WRONG = "Some labels seem wrong. Shortlists must hold those too, so they are longer than need be."


@dataclass(frozen=True)
class Calibration:
    """Falling `thresholds`, the rising `coverages` that so many `rows` back, and any doubts.

    `by_class` (2, thresholds, K) has each class's thresholds, and its own coverage at them.
    """

    thresholds: Floats = field(default_factory=lambda: np.empty(0))
    coverages: Floats = field(default_factory=lambda: np.empty(0))
    rows: int = 0
    notes: list[str] = field(default_factory=list)
    all_or_one: bool = False
    by_class: Floats | None = None

    def __post_init__(self) -> None:
        both = np.stack([-self.thresholds, self.coverages])
        if both.ndim != 2 or not ((np.abs(both) <= 1).all() and (np.diff(both) >= 0).all()):
            raise ValueError("the thresholds must fall and the coverages rise, within 0 to 1")

    def at(self, coverage: float) -> Callable[[Floats], Bools]:
        """What turns probabilities (n, K) into shortlists with this coverage."""
        index = int(np.searchsorted(self.coverages, coverage - 1e-12))
        if index == len(self.coverages):
            self._warn_of_holding_all(coverage)
        elif self.notes:
            remedies = [_REMEDY] if {_BOUNDED, _SHIFTED, _CONSENSUS} & {*self.notes} else []
            warn(" ".join([*self.notes, *remedies]))
        threshold = float(np.append(self.thresholds, 0)[index]) * _SLACK
        return lambda p: _scores(p, self.all_or_one) >= threshold

    def per_class(self, coverage: float, classes: Array) -> Callable[[Floats], Bools]:
        """The same, with this coverage for each class."""
        assert self.by_class is not None
        thresholds = np.where(self.by_class[1] >= coverage - 1e-7, self.by_class[0], 0).max(axis=0)
        if (always := classes[thresholds == 0]).size:
            warn(
                f"Every shortlist holds {listed(always, 30)}: too few rows are known to be of such "
                f"a class to back a coverage of {100 * coverage:g}%. {_REMEDY}"
            )
        if self.notes:
            warn(" ".join(self.notes))
        return lambda p: _scores(p) >= thresholds * _SLACK

    def _warn_of_holding_all(self, coverage: float) -> None:
        text = f"A coverage of {100 * coverage:g}% takes every class, so the shortlists hold all."
        if self.rows:
            most = np.floor(1000 * self.coverages.max(initial=0)) / 1000
            text += f" The labels of {self.rows:,} held-out rows back {most:.1%} at most."
        elif not self.notes:
            text += " The fit had too few labelled rows to hold any out."
        warn(" ".join([text, *self.notes, "Fit with more labels.", _REMEDY]))


def calibrate(
    y: Labels,
    p: Floats,
    selection: Any,
    label_model: LabelModel,
    shifted: bool = False,
    margin: float = 0.0,
    selective: bool = False,
) -> Calibration:
    """From the labels of rows whose probabilities (n, K) didn't see them.

    Conformal coverages are lowered by a `margin` of so many standard errors. `shifted` and
    `selective` are as in `measure`.
    """
    notes = []
    if not y.without_votes.sizes.any() or (selective and y.statements.is_vote.any()):
        # The votes' consensus stands in for the true class.
        consensus, rows = label_model.posterior(y).argmax(axis=0), np.arange(len(y))
        y = labels_from_pairs(rows, consensus, len(y), y.classes, Source.TRUE, candidates=True)
        notes, label_model = [_CONSENSUS], LabelModel()
    every = usable_indicators(y, [p.argmax(axis=1)], selection, label_model)[0]
    used = every.y.sizes > 0
    if shifted or _stand_out(p, used):
        notes.append(_SHIFTED)
    if every.y.label_errors or (every.guessing is not None and every.guessing[:, 0].any()):
        notes.append(_WRONG)
    # Wrong labels are guesses, which a shortlist holds less often than the truth. Left as they
    # are, they only lower the bound.
    indicators, p = replace(every[used], guessing=None), p[used]
    # A label that may rule out the true class leaves every class a candidate.
    left = ~np.asarray(indicators.y) | (indicators.allowance() > 1)[:, None]
    left[indicators.unbiased & (indicators.inverse is not None)] = True
    known = left.sum(axis=1) == 1
    noisy, log = indicators.unbiased & ~known, BanditFeedback(indicators.y)
    true, weights = known & indicators.y.is_from(Source.TRUE) & ~log.answered, np.ones(len(p))
    if log.is_complete and log.named.any() and not selective:
        # The noes that name the right class stand for the others.
        weights[log.noes] = log.named[log.noes] / log.named[log.noes].mean()
        known |= log.noes

    def curve(all_or_one: bool) -> _Curve:
        scores = _scores(p, all_or_one)
        worst = np.where(left, scores, 1).min(axis=1)
        if noisy.any():
            return _lower_bounds(indicators, scores, worst)
        return _conformal(worst, margin, weights)

    by_class = _by_class(indicators, _scores(p), margin, None if noisy.any() else weights)
    if not known.all() and true.sum() >= _FEWEST_TRUE and not _stand_out(p, true):
        both = _by_true_labels(_scores(p), left, true, margin, curve(False))
        own = _by_class(indicators[true], _scores(p[true]), margin, weights[true])
        by_class = np.hstack([own, by_class])
        return Calibration(*_rising(*both), len(p), [*notes, _PICKED], False, by_class)
    if np.mean(known | noisy) < 0.99:
        notes.append(_BOUNDED)
    kinds = [False, True] if noisy.any() else [False]
    options = [Calibration(*_rising(*curve(kind)), len(p), notes, kind, by_class) for kind in kinds]
    return min(options, key=lambda one: _usual_length(one, p))


def _scores(p: Floats, all_or_one: bool = False) -> Floats:
    """The highest threshold at which each class is in its row's shortlist."""
    top = np.arange(len(p)), p.argmax(axis=1)
    scores = p.copy()
    if all_or_one:
        scores[top] = 0
        scores[:] = scores.sum(axis=1, keepdims=True).clip(max=1)
    scores[top] = 1
    return scores


def _rising(thresholds: Floats, coverages: Floats) -> _Curve:
    """A longer shortlist covers whatever a shorter one does."""
    thresholds, coverages = np.minimum.accumulate(thresholds), np.maximum.accumulate(coverages)
    gains = np.diff(coverages, prepend=0) > 0
    return thresholds[gains], coverages[gains]


def _usual_length(calibration: Calibration, p: Floats) -> float:
    scores = _scores(p, calibration.all_or_one)
    usual = np.searchsorted(calibration.coverages, _USUAL_COVERAGES)
    return float(np.mean([scores >= one for one in np.append(calibration.thresholds, 0)[usual]]))


def _by_true_labels(
    scores: Floats, left: Bools, true: Bools, margin: float, by_all: _Curve
) -> _Curve:
    """From the rows with true labels as far as they reach, and past that from all rows."""
    thresholds, coverages = _conformal(scores[true][left[true]], margin, np.ones(true.sum()))
    # The other rows still count against a shortlist whose every class they rule out.
    best = np.sort(np.where(left, scores, 0).max(axis=1))
    coverages = np.minimum(coverages, 1 - np.searchsorted(best, thresholds) / len(best))
    further = by_all[1] > coverages[-1]
    return np.append(thresholds, by_all[0][further]), np.append(coverages, by_all[1][further])


def _by_class(labels: Indicators, scores: Floats, margin: float, weights: Floats | None) -> Floats:
    """Each class's coverage: the rows surely of it that are covered, against all that may not be.

    With `weights`, this is conformal. Without, the labels are noisy, and both counts are limits.
    """
    bounds, (n, k) = np.hstack([block[1:] for block in labels.blocks()]), scores.shape
    bounds *= 1 if weights is None else weights[:, None] / weights.max()
    width, (least, most) = _CLASS_THRESHOLDS, labels.range()
    thresholds, below = np.zeros((width, k)), np.zeros((4, width + 1, k))
    for column in np.flatnonzero((bounds[1] > 0).any(axis=0)):
        own, score = bounds[..., column], scores[:, column]
        ranked = np.sort(score[own[1] > 0])
        thresholds[:, column] = ranked[np.geomspace(1, len(ranked), width).astype(int) - 1]
        steps = np.searchsorted(thresholds[:, column], score, "right")
        below[..., column] = [np.bincount(steps, v, width + 1).cumsum() for v in (*own, *own**2)]
    (hits, hit_squares), (misses, squares) = below[::2, -1:] - below[::2, :-1], below[1::2, :-1]
    if weights is None:
        hits = n * lower_limit(hits, hit_squares, n, least, most).clip(0)
        misses = n * upper_limit(misses, squares, n, least, most).clip(0)
    return np.stack([thresholds, _conformal_share(hits, hits + misses, margin)], dtype=np.float32)


def _conformal_share(covered: Floats, n: Any, margin: float) -> Floats:
    """A new row's score is as likely to fall at any rank among n others."""
    shares = covered / (n + 1)
    return shares - margin * np.sqrt(shares * (1 - shares) / np.maximum(n, 1))


def _stand_out(p: Floats, some: Bools) -> bool:
    return has_covariate_shift(p[:, :0], p, some)


def _conformal(scores: Floats, margin: float, weights: Floats) -> _Curve:
    """Split conformal prediction."""
    thresholds, ranks = np.unique(scores, return_inverse=True)
    covered = np.cumsum(np.bincount(ranks, weights)[::-1]) / weights.max()
    return thresholds[::-1], _conformal_share(covered, covered[-1], margin)


def _lower_bounds(indicators: Indicators, scores: Floats, worst: Floats) -> _Curve:
    """Thresholds, and a lower confidence bound on the sum of the indicators in their shortlists."""
    n, k = scores.shape
    sizes = 1 + np.append(0, np.geomspace(0.01, k - 1, _THRESHOLDS)[:-1])
    some = np.sort(scores[:: scores.size // 2**20 + 1], axis=None)[::-1]
    thresholds = np.unique(some[(sizes * len(some) / k).astype(int) - 1])[::-1]
    width = len(thresholds) + 1
    covered = (worst[:, None] >= thresholds).astype(np.float64)
    for rows, values, _ in indicators.blocks():
        enters = np.searchsorted(-thresholds, -scores[rows])
        enters += width * np.arange(len(values))[:, None]
        sums = np.bincount(enters.ravel(), values.ravel(), width * len(values)).reshape(-1, width)
        drawn = indicators.unbiased[rows]
        covered[rows][drawn] = sums[drawn, :-1].cumsum(axis=1)
    # A row's indicators sum to 1, so their sum over any classes is at most so far below 0.
    if indicators.inverse is None:
        least = float(indicators.y.sizes[indicators.unbiased].min()) - (k - 1)
    else:
        least = float(indicators.inverse.clip(max=0).sum(axis=1).min())
    bounds = lower_limit(covered.sum(axis=0), (covered**2).sum(axis=0), n, least, 1 - least)
    return thresholds, bounds.clip(0, 1)
