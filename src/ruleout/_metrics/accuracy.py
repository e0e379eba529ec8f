"""A model's accuracy, with an interval, from whatever labels there are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.label_model import LabelModel, count_votes
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._metrics.design import Design
from ruleout._metrics.indicators import LOOKALIKES_AVOIDED, NOT_UNIFORM, usable_indicators
from ruleout._metrics.intervals import rows_for
from ruleout._metrics.predictions import aligned, with_label_model
from ruleout._metrics.sampling import COVARIATE_SHIFT, count_agreeing_votes, designs, is_selective
from ruleout.errors import InputError

Basis = Literal["truth", "estimate", "bounds", "agreement"]

MARGIN = 0.02
WIDEST_USEFUL = 0.3
UNIFORM = "Uniform selection means that each wrong class was as likely to be ruled out."
_MATRIX = "This assumes that the labels were drawn from the selection matrix given."
_IMPOSSIBLE = (
    "No accuracy from 0 to 100% fits these labels under --selection and --label-errors, so the "
    "interval holds only bounds."
)
_WRONG = (
    "Some labels seem wrong, and the figure allows for that. They could also be right, and the "
    "model wrong, which makes the interval wide. To narrow it, run an audit, name a column "
    "that is right with --trusted, or give the share of wrong labels with --label-errors."
)
_AUDITOR = (
    "An audit is as good as its answers: each 1% of wrong ones moves the figure by up to a point. "
    "--label-errors corrects for a known share."
)
_AUDIT_SIZES = (
    "An audit of 100 random rows gives the accuracy within 10 points, and of 400 within 5."
)


@dataclass(frozen=True)
class Estimate:
    """An accuracy and its 95% interval, as fractions. `str` gives it as a sentence.

    Attributes:
        value: The best figure; None where only bounds hold. It isn't printed where the interval is
            wider than 30 points.
        low: The bottom of the interval.
        high: Its top.
        basis: "truth" where every prediction was checked, "estimate" where ruled-out labels or
            a sample stand in for true ones, "bounds" where the labels only limit the accuracy,
            and "agreement" where they are votes, which can't even do that.
        rows: How many rows the figure rests on.
        notes: What it assumes, and what to beware of.
        more_rows: About how many more rows, labelled as these are, would narrow the interval to
            ±2 points. None where only bounds hold.
        label_errors: The estimated share of wrong labels, which the figure is corrected for; None
            where it wasn't looked into.
        agreement: With that basis, the share of the statements that the model agrees with.
    """

    value: float | None
    low: float
    high: float
    basis: Basis = "estimate"
    rows: int = 0
    notes: tuple[str, ...] = ()
    more_rows: int | None = None
    label_errors: float | None = None
    agreement: float | None = None

    @property
    def is_too_wide(self) -> bool:
        return self.high - self.low > WIDEST_USEFUL

    @property
    def figure(self) -> float | None:
        """The `value`, where it is worth showing."""
        return None if self.is_too_wide else self.value

    def phrase(self, unit: str = "") -> str:
        """The figure with its interval, or the range alone."""
        span = f"{self._number(self.low)} to {self._number(self.high)}"
        if self.figure is None:
            return f"from {span}{unit}"
        return f"{self._number(self.figure)}{unit} (95% interval {span})"

    def _number(self, share: float) -> str:
        return f"{share:.1%}"

    def __str__(self) -> str:
        figure, rows = self.phrase(), "1 row" if self.rows == 1 else f"{self.rows:,} rows"
        if self.agreement is not None:
            return (
                "Votes can't tell the accuracy, as voters may err on the same rows as the model. "
                f"Agreement with the votes is {self.agreement:.1%}, on {rows}."
            )
        if self.value is None:
            return f"The labels of {rows} give only bounds: accuracy on such rows is {figure}."
        text = f"Accuracy is {figure}, checked on {rows}"
        if self.basis == "estimate":
            text = f"Estimated accuracy is {figure}, {'by' if self.is_too_wide else 'from'} {rows}"
        if COVARIATE_SHIFT in self.notes:
            text = f"On rows like the labelled ones, {text[0].lower()}{text[1:]}"
        if self.label_errors:
            text += f", corrected for about {100 * self.label_errors:.2g}% of wrong labels"
        if UNIFORM in self.notes:
            text += ", assuming uniform selection"
        if NOT_UNIFORM in self.notes or LOOKALIKES_AVOIDED in self.notes:
            text += ", which the labels contradict"
        return f"{text}; that is too wide to use." if self.is_too_wide else f"{text}."


@dataclass(frozen=True)
class Measurement:
    """An estimate for one or two sets of `predictions`, by the best `design` of some `options`."""

    estimate: Estimate
    predictions: Sequence[Ints]
    design: Design
    options: Sequence[Design]
    selective: bool = False

    @classmethod
    def best(cls, options: Sequence[Design], predictions: Sequence[Ints]) -> "Measurement":
        """The narrowest. No bounds replace an audit, whose rows alone are surely random."""
        results = [_estimate(design, predictions) for design in options if design.rows.any()]
        if any(design.is_audit for _, design in results):
            results = [(one, way) for one, way in results if way.is_audit or one.value is not None]
        estimate, design = min(results, key=lambda result: result[0].high - result[0].low)
        return cls(estimate, predictions, design, options)

    def on(self, rows: Bools) -> Estimate | None:
        """The estimate for some of the rows; None if it has no label there."""
        options = [design.only(rows) for design in self.options]
        if not any(design.indicators.y.sizes[design.rows].any() for design in options):
            return None
        return self.best(options, self.predictions).estimate

    def score(self, weights: Floats | None = None) -> float:
        """One number: the figure, or the middle of the bounds. Rows may be weighted."""
        estimate = self.estimate
        if estimate.agreement is not None:
            return estimate.agreement
        if weights is None:
            return (estimate.low + estimate.high) / 2 if estimate.value is None else estimate.value
        if not weights[self.design.rows].any():
            raise InputError("sample_weight is 0 on every row that has a label.")
        mean = self.design.accuracy(self.predictions, weights)
        return float(np.clip((mean.lower + mean.upper) / 2, 0, 1))


def estimate_accuracy(
    y: Any, predictions: Any, selection: Any = "uniform", *, label_errors: float | str = "auto"
) -> Estimate:
    """Estimate accuracy on rows that the model was neither trained nor chosen on.

    Drawn labels, true labels and audits measure accuracy. So does a log of suggestions, where some
    noes name the right class or propensities were logged. Other answers and shortlists only bound
    it. Rows with no label are left out.

    Args:
        y: What is ruled out, in any form that `RuleOutClassifier.fit` takes.
        predictions: One class a row. Or probabilities (n, K), in the order of the labels' classes
            or in a DataFrame that names them: those also show wrong labels, and correct for them.
        selection: How the drawn labels were picked: "uniform"; a K×K matrix Q[y, j], the chance
            of "not j" for class y; "unknown", which gives bounds; or "auto", which is "uniform"
            unless the labels contradict that.
        label_errors: The share of wrong labels, where it is known.

    Returns:
        The `Estimate`, with its 95% interval.

    Example:
        >>> import ruleout
        >>> wrong = ["cat", "dog", "fox", "cat"] * 50
        >>> predictions = ["dog", "fox", "cat", "dog"] * 45 + ["cat"] * 20
        >>> round(ruleout.estimate_accuracy(wrong, predictions).value, 2)  # 1 − 2 · 10/200
        0.9
    """
    y, predictions, label_model, p = with_label_model(y, predictions, label_errors)
    return measure(y, predictions, selection, label_model, p=p).estimate


def measure(
    y: Any,
    predictions: Any,
    selection: Any,
    label_model: LabelModel | None = None,
    *,
    minus: Any = None,
    p: Floats | None = None,
    shifted: bool = False,
    selective: bool | None = None,
    note: str = "",
) -> Measurement:
    """`estimate_accuracy`, keeping what further figures need. The gravest doubt is noted first.

    Args:
        minus: Other predictions, whose accuracy is to be subtracted.
        p: The predictions' probabilities, which make the test for `selective` keener.
        shifted: Whether the labelled rows differ from the others.
        selective: Whether true labels went to a certain kind of row. By default, it is tested.
        note: How the rows were picked, if not at random.
    """
    label_model = label_model or LabelModel()
    given = [predictions] if minus is None else [predictions, minus]
    y, columns, notes = aligned(y, given, selection)
    indicators, obstacles = usable_indicators(y, columns, selection, label_model)
    if not (judges := indicators.y).sizes.any():
        everything = Design(indicators, np.ones(len(y), dtype=bool), np.zeros(len(y), dtype=bool))
        return Measurement(_agreement(y, columns, label_model, note), columns, everything, [])
    selective = is_selective(y, columns[0], p) if selective is None else selective
    result = Measurement.best(designs(y, indicators, columns, shifted, selective), columns)
    estimate, used = result.estimate, result.design.rows[judges.statements.item]
    notes += [*obstacles, *estimate.notes]
    rate = judges.label_errors
    if rate is None and label_model.guessing is not None:
        rate = 0.0
        if indicators.guessing is not None:
            statements = judges.statements[used]
            rate = float(np.mean(indicators.guessing[statements.item, 0] * statements.guess))
    if rate and judges.label_errors is None:
        notes, estimate = [_WRONG, *notes], replace(estimate, more_rows=None)
    if (used & label_model.is_fallible(judges) & (judges.statements.source == Source.AUDIT)).any():
        notes.append(_AUDITOR)
    elif shifted and (selective or not y.statements.is_vote.any()):
        notes.insert(0, COVARIATE_SHIFT)
    if blank := int((judges.is_from(Source.NONE) & ~result.design.rows).sum()):
        kind = "a label other than votes" if y.statements.is_vote.any() else "a label"
        notes.append(f"Rows without {kind} are left out: {blank:,} of {len(y):,}.")
    estimate = replace(estimate, notes=tuple(filter(None, [note, *notes])), label_errors=rate)
    return replace(result, estimate=estimate, selective=selective)


def _agreement(
    y: Labels, predictions: Sequence[Ints], label_model: LabelModel, note: str
) -> Estimate:
    agreeing, rows = count_agreeing_votes(y, predictions[0]), int(y.labelled.sum())
    share = float(agreeing.sum(dtype=float) / count_votes(y).sum(dtype=float))
    low, notes = 1.0 - len(predictions), tuple(filter(None, [note, _AUDIT_SIZES]))
    return Estimate(None, low, 1.0, "agreement", rows, notes, None, label_model.error_rate, share)


def _estimate(design: Design, predictions: Sequence[Ints]) -> tuple[Estimate, Design]:
    """The estimate, and the part of the design that it rests on."""

    def figures(design: Design) -> list[float]:
        return [float(figure) for figure in design.accuracy(predictions)[:3]]

    def clipped(*shares: float) -> list[float]:
        return [min(max(share, 1.0 - len(predictions)), 1.0) + 0.0 for share in shares]

    n, rest = int(design.rows.sum()), int((design.rows & ~design.measured).sum())
    core = design.only(design.measured) if 0 < rest < n else design
    value, low, high = figures(core)
    notes, indicators = [], core.own_indicators
    if indicators.unbiased.any() and len(indicators.y.classes) > 2 and indicators.inverse is None:
        notes.append(UNIFORM)
    elif indicators.unbiased.any() and indicators.inverse is not None:
        notes.append(_MATRIX)
    if high < 1 - len(predictions) or low > 1:
        plain = replace(design.indicators.as_bounds(), guessing=None)
        _, low, high = figures(replace(core, indicators=plain))
        notes.insert(0, _IMPOSSIBLE)
    bounds = clipped(*(figures(design)[1:] if 0 < rest < n else (low, high)))
    if np.isnan(value) or rest == n:
        return Estimate(None, bounds[0], bounds[1], "bounds", n, (design.advice, *notes)), design

    value, low, high = clipped(value, min(low, value), max(high, value))
    # The rest may be the hard rows, taken out of the sample: allow for them, and for none.
    if max(high, bounds[1]) - min(low, bounds[0]) > 2 * (high - low):
        figure = Estimate(value, low, high).phrase()
        note = (
            f"On the {n - rest:,} rows whose labels can measure it, the figure is {figure}. That "
            f"holds for the other {rest:,} only if they are no harder or easier."
        )
        notes = [note, design.advice, *notes]
        return Estimate(None, bounds[0], bounds[1], "bounds", n, tuple(notes)), design
    low, high = min(low, bounds[0]), max(high, bounds[1])
    lower, upper, ends = indicators.scores([one[core.rows] for one in predictions])
    is_settled = np.array_equal(lower, upper)
    if design.note and not is_settled:
        notes.append(design.note)
    if rest:
        notes.append(f"The interval allows for {rest:,} more rows, whose labels only bound it.")
    is_checked = is_settled and not (rest or indicators.unbiased.any() or indicators.extremes)
    shortfall = (high - low) / (2 * MARGIN)
    needed = rows_for(MARGIN, lower, *ends) if is_settled else round(len(lower) * shortfall**2)
    more = max(needed - len(lower), 0) if shortfall > 1 else 0
    basis: Basis = "truth" if is_checked else "estimate"
    return Estimate(value, low, high, basis, len(lower), tuple(notes), more), core
