"""What each row's label says about its true class."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._labels.selection import checked_matrix
from ruleout._labels.statements import Source
from ruleout._labels.uniformity import FALSE_ALARMS, is_predictable
from ruleout._messages import check_choice
from ruleout._metrics.intervals import mean_interval, upper_limit

SELECTIONS = ("auto", "uniform", "unknown")
_MOST_ROWS_TO_TEST, _MOST_CLASSES_TO_TEST = 100_000, 100
_WORST_CONDITION = 1e8
# A matrix that was rounded, or counted from a sample, gives shares a little below 0.
_LEAST_SHARE = -0.02


@dataclass(frozen=True)
class Indicators:
    """For each row and class, two numbers whose expectations enclose [the row is of the class].

    Where `unbiased` is set, the row's labels were drawn by a known process and the two are one
    unbiased number: 1 − (K−1)/s · [ruled out], or with `inverse`, Q⁻¹[label, class]. On other
    rows they are [the class is the only candidate] and [it is a candidate], which a true label
    makes equal. `noise` is the greatest chance that a drawn label rules out the true class.
    `guessing` (n, 3) is each label's chance of being a mere guess: its estimate, which the numbers
    are corrected for, then its least and its most.
    """

    y: Labels
    unbiased: Bools
    inverse: Floats | None = None
    noise: float = 0.0
    guessing: Floats | None = None

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Any) -> "Indicators":
        guessing = None if self.guessing is None else self.guessing[rows]
        return replace(self, y=self.y[rows], unbiased=self.unbiased[rows], guessing=guessing)

    @property
    def ends(self) -> list["Indicators"]:
        """As corrected for the least and the most guessing. An interval must allow for both."""
        if self.guessing is None:
            return [self]
        return [replace(self, guessing=self.guessing[:, [end]]) for end in (1, 2)]

    def of(self, source: Source) -> Bools:
        """The rows that came from `source`."""
        return self.y.union.source == source

    def limits(self, columns: Ints) -> tuple[Floats, Floats]:
        """Both numbers for one class a row. −1 stands for a class that the labels don't know."""
        lower, upper = self._limits(self.y.excludes(columns)[:, None], columns[:, None])
        return lower[:, 0], upper[:, 0]

    def blocks(self) -> Iterator[tuple[slice, Floats, Floats]]:
        """Both numbers for every class, a block of rows at a time."""
        every = np.arange(len(self.y.classes))[None, :]
        for rows, mask in self.y.blocks(2**20):
            yield rows, *self[rows]._limits(mask, every)

    def range(self) -> tuple[float, float]:
        """The least and the most that the numbers could be on these rows."""
        least, most = self._plain_range()
        guessing = 0.0 if self.guessing is None else float(self.guessing[:, 0].max(initial=0))
        shift = guessing / len(self.y.classes)
        sure = self.unbiased | self.of(Source.TRUE)
        return (least - (shift if sure.all() else guessing)) / (1 - guessing), (
            (most - shift) / (1 - guessing)
        )

    def _plain_range(self) -> tuple[float, float]:
        least, most = 0.0, float(self.allowance().max(initial=1))
        if not self.unbiased.any():
            return least, most
        if self.inverse is None:
            return 1 - (len(self.y.classes) - 1) / float(self.y.sizes[self.unbiased].min()), most
        return min(least, float(self.inverse.min())), max(most, float(self.inverse.max()))

    def interval(self, columns: Ints) -> tuple[float, float]:
        """A 95% interval, not yet clipped, for the share of rows whose class is in `columns`."""
        lows, highs = zip(
            *(mean_interval(*end.limits(columns), *end.range()) for end in self.ends), strict=True
        )
        return min(lows), max(highs)

    def _limits(self, excluded: Bools, columns: Ints) -> tuple[Floats, Floats]:
        wrong, sizes = len(self.y.classes) - 1, self.y.sizes[:, None]
        allowance = self.allowance()[:, None]
        lower = (~excluded & (sizes == wrong) & (allowance == 1) & (columns >= 0)).astype(float)
        upper = ~excluded * allowance
        at = self.unbiased
        if self.inverse is None:
            values = 1 - wrong / sizes[at] * excluded[at]
        else:
            label = self.y.union.listed.indices[self.y.union.listed.indptr[:-1][at]]
            values = self.inverse[label[:, None], np.broadcast_to(columns, lower.shape)[at]]
        lower[at] = upper[at] = values
        if self.guessing is None:
            return lower, upper
        # What each number is on average where the label is a guess.
        k, asked = wrong + 1, (self.of(Source.ANSWER) | self.of(Source.AUDIT))[:, None]
        exact = at[:, None] | ((sizes == wrong) & ~asked)
        named = excluded ^ self.y.union.is_candidate_set[:, None]
        least = np.where(exact, 1 / k, asked * named / 2)
        most = np.where(exact, 1 / k, np.where(asked, 0.5, 1 - sizes / k))
        guessing = self.guessing[:, :1]
        return (lower - guessing * least) / (1 - guessing), (upper - guessing * most) / (
            1 - guessing
        )

    def allowance(self) -> Floats:
        """What makes up for the right predictions that wrong labels rule out."""
        doubtful = self.of(Source.COMPLEMENTARY) & ~self.unbiased
        return 1 / np.maximum((1 - self.noise) ** (self.y.sizes * doubtful), 1e-6)


def chance_of_guess(y: Labels, label_model: LabelModel) -> Floats:
    """(n, 3): the chance that each row's label is a mere guess, its least and its most."""
    statements, chances = y.statements, np.zeros((len(y), 3))
    if y.label_errors:
        each = np.log((y.label_errors / statements.guess).clip(max=0.95)) * statements.count
        logs = np.bincount(statements.item, each, len(y))
        chances[:] = np.where(logs < 0, np.exp(logs), 0)[:, None]
    elif y.label_errors is None and label_model.guessing is not None:
        chances[:, [0, 2]] = label_model.guessing[y.union.source]
    chances[statements.item[statements.trusted]] = 0
    return chances


def indicators_of(y: Labels, selection: Any) -> tuple[Indicators, list[str]]:
    """The indicators in `y` if its drawn labels follow `selection`, and what stood in the way."""
    drawn = y.is_from(Source.COMPLEMENTARY)
    nothing = np.zeros_like(drawn)
    if isinstance(selection, str):
        check_choice("selection", selection, SELECTIONS)
        # Of two classes only one can be ruled out, so it doesn't matter how it was picked.
        if selection != "unknown" or len(y.classes) == 2 or not drawn.any():
            return Indicators(y, drawn), []
        return Indicators(y, nothing), ["It isn't known how the ruled-out classes were picked."]
    q = checked_matrix(selection, y.classes)
    if not drawn.any() or np.allclose(q, (1 - np.eye(len(q))) / (len(q) - 1), rtol=1e-3, atol=0):
        return Indicators(y, drawn), []
    bounded = Indicators(y, nothing, noise=float(q.diagonal().max()))
    single = drawn & (y.sizes == 1)
    # Where most rows had several draws, a lone label is a repeated one and doesn't follow Q.
    if single.sum() < 0.9 * drawn.sum():
        return bounded, ["A selection matrix measures accuracy only with one label a row."]
    if np.linalg.cond(q) > _WORST_CONDITION:
        return bounded, ["The selection matrix has no inverse, so it can't undo the bias."]
    return replace(bounded, unbiased=single, inverse=np.linalg.inv(q)), []


def contradicts_uniform(indicators: Indicators, columns: Ints) -> bool:
    """Whether predictions that didn't see the labels foretell them, as uniform ones never are."""
    y, columns = indicators.y[indicators.unbiased], columns[indicators.unbiased]
    if indicators.inverse is not None or not len(y):
        return False
    rows = np.arange(0, len(y), len(y) // _MOST_ROWS_TO_TEST + 1)
    commonest = np.argsort(-np.bincount(columns))[:_MOST_CLASSES_TO_TEST]
    return is_predictable(y[rows], (columns[rows, None] == commonest).astype(np.float32))


def contradicts_matrix(indicators: Indicators, columns: Ints) -> bool:
    """Whether the matrix gives some class a negative share of the rows with one prediction."""
    y, columns, inverse = (
        indicators.y[indicators.unbiased],
        columns[indicators.unbiased],
        indicators.inverse,
    )
    if inverse is None or not len(y):
        return False
    k = len(inverse)
    counts = sparse.csr_array((np.ones(len(y)), (columns, y.union.listed.indices)), (k, k))
    sums = counts @ inverse, counts @ inverse**2, counts.sum(axis=1)[:, None]
    highest = upper_limit(*sums, inverse.min(axis=0), inverse.max(axis=0), FALSE_ALARMS / k**2)
    return bool(highest.min() < _LEAST_SHARE)
