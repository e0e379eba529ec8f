"""What each row's label says about its true class."""

from collections.abc import Iterator, Sequence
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
from ruleout._metrics.intervals import upper_limit
from ruleout.errors import InputError

NOT_UNIFORM = "Some class is ruled out more often than uniform selection allows."
LOOKALIKES_AVOIDED = (
    "The classes that a row looks like are ruled out less often than uniform selection allows."
)
_LEARNED = "The selection matrix was learned with the model, so it can't vouch for it."
_NOT_FROM_MATRIX = "These labels can't have been drawn from the selection matrix."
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
    def extremes(self) -> list["Indicators"]:
        """As corrected for the least and the most guessing. An interval must allow for both."""
        if self.guessing is None:
            return []
        return [replace(self, guessing=self.guessing[:, [end]]) for end in (1, 2)]

    @property
    def is_exact(self) -> Bools:
        """The rows whose label gives one number for each class, and names any class if a guess."""
        is_single = self.y.sizes == len(self.y.classes) - 1
        return self.unbiased | (is_single & ~self.y.is_from(Source.ANSWER, Source.AUDIT))

    def as_bounds(self) -> "Indicators":
        """With drawn labels that only rule classes out."""
        return replace(self, unbiased=np.zeros_like(self.unbiased))

    def scores(self, predictions: Sequence[Ints]) -> tuple[Floats, Floats, tuple[float, float]]:
        """Both numbers for one set of predictions, or for one minus another, and their range."""
        (lower, upper), (least, most) = self.limits(predictions[0]), self.range()
        if len(predictions) == 1:
            return lower, upper, (least, most)
        first, second = predictions
        second_lower, second_upper = self.limits(second)
        differ, span = (first != second) | (first < 0), most - least
        return (lower - second_upper) * differ, (upper - second_lower) * differ, (-span, span)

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
        sure = self.unbiased | self.y.is_from(Source.TRUE)
        least -= shift if sure.all() else guessing
        return least / (1 - guessing), (most - shift) / (1 - guessing)

    def _plain_range(self) -> tuple[float, float]:
        least, most = 0.0, float(self.allowance().max(initial=1))
        if not self.unbiased.any():
            return least, most
        if self.inverse is None:
            return 1 - (len(self.y.classes) - 1) / float(self.y.sizes[self.unbiased].min()), most
        return min(least, float(self.inverse.min())), max(most, float(self.inverse.max()))

    def _limits(self, excluded: Bools, columns: Ints) -> tuple[Floats, Floats]:
        wrong, sizes = len(self.y.classes) - 1, self.y.sizes[:, None]
        allowance = self.allowance()[:, None]
        lower = (~excluded & (sizes == wrong) & (allowance == 1) & (columns >= 0)).astype(float)
        upper = ~excluded * allowance
        drawn = self.unbiased
        if self.inverse is None:
            values = 1 - wrong / sizes[drawn] * excluded[drawn]
        else:
            label = self.y.union.listed.indices[self.y.union.listed.indptr[:-1][drawn]]
            values = self.inverse[label[:, None], np.broadcast_to(columns, lower.shape)[drawn]]
        lower[drawn] = upper[drawn] = values
        if self.guessing is None:
            return lower, upper
        # What each number is on average where the label is a guess.
        k, asked = wrong + 1, self.y.is_from(Source.ANSWER, Source.AUDIT)[:, None]
        exact, named = self.is_exact[:, None], excluded ^ self.y.union.is_candidate_set[:, None]
        least = np.where(exact, 1 / k, asked * named / 2)
        most = np.where(exact, 1 / k, np.where(asked, 0.5, 1 - sizes / k))
        guessing = self.guessing[:, :1]
        lower, upper = lower - guessing * least, upper - guessing * most
        return lower / (1 - guessing), upper / (1 - guessing)

    def allowance(self) -> Floats:
        """What makes up for the right predictions that wrong labels rule out."""
        doubtful = self.y.is_from(Source.COMPLEMENTARY) & ~self.unbiased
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


def contradicts_uniform(y: Labels, columns: Ints) -> bool:
    """Whether predictions that didn't see the labels foretell them, as uniform ones never are."""
    rows = np.arange(0, len(y), len(y) // _MOST_ROWS_TO_TEST + 1)
    commonest = np.argsort(-np.bincount(columns))[:_MOST_CLASSES_TO_TEST]
    return is_predictable(y[rows], (columns[rows, None] == commonest).astype(np.float32))


def contradicts_matrix(y: Labels, columns: Ints, inverse: Floats) -> bool:
    """Whether the matrix gives some class a negative share of the rows with one prediction."""
    k = len(inverse)
    counts = sparse.csr_array((np.ones(len(y)), (columns, y.union.listed.indices)), (k, k))
    sums = counts @ inverse, counts @ inverse**2, counts.sum(axis=1)[:, None]
    highest = upper_limit(*sums, inverse.min(axis=0), inverse.max(axis=0), FALSE_ALARMS / k**2)
    return bool(highest.min() < _LEAST_SHARE)


def usable_indicators(
    y: Labels, predictions: Sequence[Ints], selection: Any, label_model: LabelModel
) -> tuple[Indicators, list[str]]:
    """The indicators that can be relied on, and what stood in the way of others.

    Votes give none: voters who err on the same items as the model agree with it, right or wrong.
    """
    if not y.labelled.any():
        raise InputError("No row has a label, so there is nothing to judge the model by.")
    y, kind = y.without_votes, selection if isinstance(selection, str) else "given"
    matrix = label_model.transition_matrix
    if kind == "learned":
        selection = "unknown" if matrix is None else matrix
    indicators, obstacles = indicators_of(y, "uniform" if selection is None else selection)
    guessing, drawn = chance_of_guess(y, label_model), y.is_from(Source.COMPLEMENTARY)
    if kind in ("given", "learned") and selection is not None:  # A matrix has its own errors.
        guessing[drawn] = 0
    indicators = replace(indicators, guessing=guessing if guessing.any() else None)
    if kind == "learned" and drawn.any():
        return indicators.as_bounds(), [_LEARNED]
    known = np.min(predictions, axis=0) >= 0
    indicators = replace(indicators, unbiased=indicators.unbiased & known)
    used, inverse = indicators.unbiased, indicators.inverse
    tested = [(y[used], columns[used]) for columns in predictions if used.any()]
    if inverse is not None and any(contradicts_matrix(*pair, inverse) for pair in tested):
        return indicators.as_bounds(), [*obstacles, _NOT_FROM_MATRIX]
    if inverse is None and any(contradicts_uniform(*pair) for pair in tested):
        obstacles.append(NOT_UNIFORM)
    elif label_model.avoids_lookalikes and kind != "given" and drawn.any():
        obstacles.insert(0, LOOKALIKES_AVOIDED)
    else:
        return indicators, obstacles
    return indicators.as_bounds() if kind == "auto" else indicators, obstacles
