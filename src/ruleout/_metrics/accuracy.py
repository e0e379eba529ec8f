"""A model's accuracy, with an interval, from whatever labels there are."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.statements import Source
from ruleout._metrics.indicators import (
    Indicators,
    contradicts_matrix,
    contradicts_uniform,
    indicators_of,
)
from ruleout._metrics.intervals import rows_for
from ruleout._metrics.predictions import aligned
from ruleout.errors import InputError

Basis = Literal["truth", "estimate", "bounds"]

MARGIN = 0.02
WIDEST_USEFUL = 0.3
UNIFORM = "Uniform selection means that each wrong class was as likely to be ruled out."
NOT_UNIFORM = "Some class is ruled out more often than uniform selection allows."
_SAMPLE = "The bounds hold for other rows only if these are a random sample, rightly labelled."


@dataclass(frozen=True)
class Estimate:
    """An accuracy and its 95% interval, as fractions. `str` gives it as a sentence.

    Attributes:
        value: The best figure; None where only bounds hold.
        low: The bottom of the interval.
        high: Its top.
        basis: "truth" where every prediction was checked, "estimate" where ruled-out labels
            stand in for true ones, "bounds" where the labels only limit the accuracy.
        rows: How many rows the figure rests on.
        notes: What it assumes, and what to beware of.
        more_rows: About how many more rows, labelled as these are, would narrow the interval to
            ±2 points. None where only bounds hold.
    """

    value: float | None
    low: float
    high: float
    basis: Basis
    rows: int
    notes: tuple[str, ...] = ()
    more_rows: int | None = None

    def __str__(self) -> str:
        span = f"{self.low:.1%} to {self.high:.1%}"
        rows = f"{self.rows:,} row{'s' * (self.rows != 1)}"
        if self.value is None:
            return f"The labels of {rows} give only bounds: accuracy on such rows is from {span}."
        text = f"Accuracy is {self.value:.1%} (95% interval {span}), checked on {rows}"
        if self.basis == "estimate":
            text = f"Estimated accuracy is {self.value:.1%} (95% interval {span}), from {rows}"
        if UNIFORM in self.notes:
            text += ", assuming uniform selection"
        if NOT_UNIFORM in self.notes:
            text += ", which the labels contradict"
        return text + (
            "; that is too wide to use." if self.high - self.low > WIDEST_USEFUL else "."
        )


@dataclass(frozen=True)
class Measurement:
    """An estimate, every row's indicators and prediction, and the rows that the figure rests on."""

    estimate: Estimate
    indicators: Indicators
    columns: Ints
    used: Bools

    def score(self, weights: Floats | None = None) -> float:
        """One number: the figure, or the middle of the bounds. Rows may be weighted."""
        found = self.estimate
        if weights is None:
            return (found.low + found.high) / 2 if found.value is None else found.value
        if not weights[self.used].any():
            raise InputError("sample_weight is 0 on every row that has a label.")
        limits = self.indicators[self.used].limits(self.columns[self.used])
        return clipped(float(np.average(np.mean(limits, axis=0), weights=weights[self.used])))


def estimate_accuracy(y: Any, predictions: Any, selection: Any = "uniform") -> Estimate:
    """Estimate accuracy on rows that the model was neither trained nor chosen on.

    Drawn labels, true labels and audits measure accuracy. Shortlists and answers to suggestions
    only bound it. Rows with no label are left out.

    Args:
        y: What is ruled out, in any form that `RuleOutClassifier.fit` takes.
        predictions: One class a row.
        selection: How the drawn labels were picked: "uniform"; a K×K matrix Q[y, j], the chance
            of "not j" for class y; "unknown", which gives bounds; or "auto", which is "uniform"
            unless the labels contradict that.

    Returns:
        The `Estimate`, with its 95% interval.

    Example:
        >>> import ruleout
        >>> wrong = ["cat", "dog", "fox", "cat"] * 50
        >>> predictions = ["dog", "fox", "cat", "dog"] * 45 + ["cat"] * 20
        >>> round(ruleout.estimate_accuracy(wrong, predictions).value, 2)  # 1 − 2 · 10/200
        0.9
    """
    return measure(y, predictions, selection).estimate


def estimate_for(y: Any, predictions: Any, selection: str, matrix: Floats | None) -> Estimate:
    """The estimate under a model's `selection_` and `selection_matrix_`."""
    return measure_for(y, predictions, selection, matrix).estimate


def measure_for(y: Any, predictions: Any, selection: str, matrix: Floats | None) -> Measurement:
    """`measure` under a model's `selection_` and `selection_matrix_`."""
    return measure(y, predictions, *assumed_by(selection, matrix))


def assumed_by(selection: str, matrix: Floats | None) -> tuple[Any, bool]:
    """The selection to judge a model under, and whether to trust it."""
    if selection == "learned":
        # Q was fitted together with the model, so its inverse would vouch for the model's errors.
        return matrix, False
    return {"uniform": "auto", "given": matrix}.get(selection, selection), True


def measure(y: Any, predictions: Any, selection: Any, trusted: bool = True) -> Measurement:
    """`estimate_accuracy`, keeping what further figures need."""
    indicators, (columns,), notes = usable_indicators(y, [predictions], selection, trusted)
    found = narrowest(indicators, columns)
    notes = [*notes, *found.estimate.notes]
    if blank := int(indicators.of(Source.NONE).sum()):
        notes.append(f"Rows without a label are left out: {blank:,} of {len(indicators):,}.")
    return replace(found, estimate=replace(found.estimate, notes=tuple(notes)))


def usable_indicators(
    y: Any, predictions: list[Any], selection: Any, trusted: bool = True
) -> tuple[Indicators, list[Ints], list[str]]:
    """The indicators that can be relied on, the predictions as columns, and notes on both."""
    if selection is None:
        selection = "uniform" if trusted else "unknown"
    labels, columns, notes = aligned(y, predictions, selection)
    if not labels.sizes.any():
        raise InputError("No row has a label, so there is nothing to judge the model by.")
    indicators, obstacles = indicators_of(labels, selection)
    nothing = np.zeros(len(labels), dtype=bool)
    if not trusted and indicators.of(Source.DRAWN).any():
        obstacles = ["The selection matrix was learned with the model, so it can't vouch for it."]
        return replace(indicators, unbiased=nothing), columns, notes + obstacles
    indicators = replace(indicators, unbiased=indicators.unbiased & (np.min(columns, axis=0) >= 0))
    if any(contradicts_uniform(indicators, one) for one in columns):
        obstacles.append(NOT_UNIFORM)
        if isinstance(selection, str) and selection == "auto":
            indicators = replace(indicators, unbiased=nothing)
    if any(contradicts_matrix(indicators, one) for one in columns):
        obstacles.append("These labels can't have been drawn from the selection matrix.")
        indicators = replace(indicators, unbiased=nothing)
    return indicators, columns, notes + obstacles


def narrowest(indicators: Indicators, columns: Ints) -> Measurement:
    """The narrowest of the sound ways to use these rows."""
    audit, true = indicators.of(Source.AUDIT), indicators.of(Source.TRUE)
    lower, upper = indicators.limits(columns)
    # An audit is a random sample. It checks the model that it asked about, and bounds any other.
    answered = audit & (indicators.y.sizes > 0)
    settled = answered & (lower == upper)[answered].all()
    others = ~indicators.of(Source.NONE) & (settled.any() | ~audit)
    ways = []
    if (true | indicators.unbiased).any():
        ways.append(_measured(indicators, columns, true | settled | indicators.unbiased, others))
    if true.any() and indicators.unbiased.any():
        bounded = replace(indicators, unbiased=np.zeros_like(true))
        ways.append(_measured(bounded, columns, true | settled, others))
    if settled.any():
        ways.append(_measured(indicators, columns, settled, audit))
    elif answered.any():
        note = (
            "The audit asked about other predictions than these, so it only bounds them. Give "
            "each model's audit a file of its own."
        )
        ways.append(_bounded(indicators, columns, audit, note))
    return min(
        ways or [_bounded(indicators, columns, others, _SAMPLE)],
        key=lambda way: way.estimate.high - way.estimate.low,
    )


def _measured(indicators: Indicators, columns: Ints, rows: Bools, among: Bools) -> Measurement:
    """The figure from `rows`, with an interval that also allows for the rest of `among`."""
    part = indicators[rows]
    scores, _ = part.limits(columns[rows])
    value = clipped(float(scores.mean()))
    low, high = part.interval(columns[rows])
    notes = []
    if part.unbiased.any() and len(part.y.classes) > 2 and part.inverse is None:
        notes.append(UNIFORM)
    elif part.unbiased.any() and part.inverse is not None:
        notes.append("This assumes that the labels were drawn from the selection matrix given.")
    if high < 0 or low > 1:
        low, high = replace(part, unbiased=np.zeros(len(part), dtype=bool)).interval(columns[rows])
        low, high = min(low, value), max(high, value)
        notes.append("No accuracy from 0 to 100% fits that, so the interval holds only bounds.")
    low, high = clipped(low), clipped(high)
    if rest := int((among & ~rows).sum()):
        # The rest may be the hard rows, taken out of the sample: allow for them, and for none.
        whole = indicators[among].interval(columns[among])
        wide = min(low, clipped(whole[0])), max(high, clipped(whole[1]))
        if wide[1] - wide[0] > 2 * (high - low):
            note = (
                f"On the {len(part):,} rows whose labels can measure it, accuracy is {value:.1%} "
                f"({low:.1%} to {high:.1%}). That holds for the other {rest:,} only if they are "
                "no harder or easier."
            )
            estimate = Estimate(None, *wide, "bounds", int(among.sum()), (note, *notes))
            return Measurement(estimate, indicators, columns, among)
        low, high = wide
        notes.append(f"The interval allows for {rest:,} more rows, whose labels only bound it.")
    basis: Basis = "estimate" if rest or part.unbiased.any() else "truth"
    low, high = min(low, value), max(high, value)
    more = 0 if high - low <= 2 * MARGIN else rows_for(MARGIN, scores, *part.range()) - len(part)
    estimate = Estimate(value, low, high, basis, len(part), tuple(notes), max(more, 0))
    return Measurement(estimate, indicators, columns, rows)


def _bounded(indicators: Indicators, columns: Ints, rows: Bools, note: str) -> Measurement:
    part = indicators[rows]
    low, high = part.interval(columns[rows])
    estimate = Estimate(None, clipped(low), clipped(high), "bounds", len(part), (note,))
    return Measurement(estimate, indicators, columns, rows)


def clipped(share: float) -> float:
    """The nearest number from 0 to 1."""
    return min(max(share, 0.0), 1.0) + 0.0
