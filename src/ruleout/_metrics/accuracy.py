"""A model's accuracy, with an interval, from whatever labels there are."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._metrics.indicators import (
    Indicators,
    chance_of_guess,
    contradicts_matrix,
    contradicts_uniform,
    indicators_of,
)
from ruleout._metrics.intervals import rows_for
from ruleout._metrics.predictions import aligned, with_label_model
from ruleout._metrics.sampling import COVARIATE_SHIFT
from ruleout.errors import InputError

Basis = Literal["truth", "estimate", "bounds", "agreement"]

MARGIN = 0.02
WIDEST_USEFUL = 0.3
UNIFORM = "Uniform selection means that each wrong class was as likely to be ruled out."
NOT_UNIFORM = "Some class is ruled out more often than uniform selection allows."
LOOKALIKES_AVOIDED = (
    "The classes that a row looks like are ruled out less often than uniform selection allows."
)
_WRONG = (
    "Some labels seem wrong, and the figure allows for that. They could also be right, and the "
    "model wrong, which makes the interval wide. To narrow it, run an audit, or give "
    "--label-errors if you know the share of wrong labels."
)
_AUDITOR = (
    "An audit is as good as its answers: each 1% of wrong ones moves the figure by up to a point. "
    "--label-errors corrects for a known share."
)
_SAMPLE = "The bounds hold for other rows only if these are a random sample, rightly labelled."


@dataclass(frozen=True)
class Estimate:
    """An accuracy and its 95% interval, as fractions. `str` gives it as a sentence.

    Attributes:
        value: The best figure; None where only bounds hold.
        low: The bottom of the interval.
        high: Its top.
        basis: "truth" where every prediction was checked, "estimate" where ruled-out labels
            stand in for true ones, "bounds" where the labels only limit the accuracy, and
            "agreement" where they are votes, which can't even do that.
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
    basis: Basis
    rows: int
    notes: tuple[str, ...] = ()
    more_rows: int | None = None
    label_errors: float | None = None
    agreement: float | None = None

    def __str__(self) -> str:
        span = f"{self.low:.1%} to {self.high:.1%}"
        rows = f"{self.rows:,} row{'s' * (self.rows != 1)}"
        if self.agreement is not None:
            return (
                "Votes can't tell the accuracy, as voters may err on the same rows as the model. "
                f"Agreement with the votes is {self.agreement:.1%}, on {rows}."
            )
        if self.value is None:
            return f"The labels of {rows} give only bounds: accuracy on such rows is from {span}."
        text = f"Accuracy is {self.value:.1%} (95% interval {span}), checked on {rows}"
        if self.basis == "estimate":
            text = f"Estimated accuracy is {self.value:.1%} (95% interval {span}), from {rows}"
        if COVARIATE_SHIFT in self.notes:
            text = f"On rows like the labelled ones, {text[0].lower()}{text[1:]}"
        if self.label_errors:
            text += f", corrected for about {100 * self.label_errors:.2g}% of wrong labels"
        if UNIFORM in self.notes:
            text += ", assuming uniform selection"
        if NOT_UNIFORM in self.notes or LOOKALIKES_AVOIDED in self.notes:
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
        if found.agreement is not None:
            return found.agreement
        if weights is None:
            return (found.low + found.high) / 2 if found.value is None else found.value
        if not weights[self.used].any():
            raise InputError("sample_weight is 0 on every row that has a label.")
        limits = self.indicators[self.used].limits(self.columns[self.used])
        return clipped(float(np.average(np.mean(limits, axis=0), weights=weights[self.used])))


def estimate_accuracy(
    y: Any, predictions: Any, selection: Any = "uniform", *, label_errors: float | str = "auto"
) -> Estimate:
    """Estimate accuracy on rows that the model was neither trained nor chosen on.

    Drawn labels, true labels and audits measure accuracy. Shortlists and answers to suggestions
    only bound it. Rows with no label are left out.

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
    y, predictions, label_model = with_label_model(y, predictions, label_errors)
    return measure(y, predictions, selection, label_model).estimate


def measure(
    y: Any,
    predictions: Any,
    selection: Any,
    label_model: LabelModel | None = None,
    shifted: bool = False,
) -> Measurement:
    """`estimate_accuracy`, keeping what further figures need. The gravest doubt is noted first.

    The rows are `shifted` if the labelled ones differ from the others.
    """
    label_model = label_model or LabelModel()
    labels, (columns,), notes = aligned(y, [predictions], selection)
    indicators, obstacles = usable_indicators(labels, [columns], selection, label_model)
    result, judges = narrowest(indicators, columns), indicators.y
    if not judges.sizes.any():
        return replace(result, estimate=_agreement(labels, columns, label_model))
    estimate, notes = result.estimate, [*notes, *obstacles, *result.estimate.notes]
    rate = judges.label_errors
    if rate is None and label_model.guessing is not None:
        rate = 0.0
        if (guessing := result.indicators.guessing) is not None:
            statements = judges.statements[result.used[judges.statements.item]]
            rate = float(np.mean(guessing[statements.item, 0] * statements.guess))
    if rate and judges.label_errors is None:
        notes, estimate = [_WRONG, *notes], replace(estimate, more_rows=None)
    audits = label_model.is_fallible(judges) & (judges.statements.source == Source.AUDIT)
    if result.used[judges.statements.item[audits]].any():
        notes.append(_AUDITOR)
    elif shifted:
        notes.insert(0, COVARIATE_SHIFT)
    if blank := int(indicators.of(Source.NONE).sum()):
        kind = "a label other than votes" if labels.statements.is_vote.any() else "a label"
        notes.append(f"Rows without {kind} are left out: {blank:,} of {len(indicators):,}.")
    return replace(result, estimate=replace(estimate, notes=tuple(notes), label_errors=rate))


def _agreement(y: Labels, columns: Ints, label_model: LabelModel) -> Estimate:
    y = y.where(y.statements.source != Source.SCORE)
    agrees = ~y.by_statement().excludes(columns[y.statements.item])
    share, rows = float(np.average(agrees, weights=y.statements.count)), int(y.labelled.sum())
    return Estimate(None, 0.0, 1.0, "agreement", rows, (), None, label_model.error_rate, share)


def usable_indicators(
    y: Labels, predictions: list[Ints], selection: Any, label_model: LabelModel
) -> tuple[Indicators, list[str]]:
    """The indicators that can be relied on, and what stood in the way of others.

    Votes give none: voters who err on the same items as the model agree with it, right or wrong.
    """
    if not y.labelled.any():
        raise InputError("No row has a label, so there is nothing to judge the model by.")
    y, way = y.where(~y.statements.is_vote), selection if isinstance(selection, str) else "given"
    matrix = label_model.transition_matrix
    if way == "learned":
        selection = "unknown" if matrix is None else matrix
    indicators, obstacles = indicators_of(y, "uniform" if selection is None else selection)
    guessing, drawn = chance_of_guess(y, label_model), indicators.of(Source.COMPLEMENTARY)
    if way in ("given", "learned") and selection is not None:  # A matrix has its own errors.
        guessing[drawn] = 0
    indicators = replace(indicators, guessing=guessing if guessing.any() else None)
    bounded = replace(indicators, unbiased=np.zeros(len(y), dtype=bool))
    if way == "learned" and drawn.any():
        # Its inverse would vouch for the errors of the model that it was fitted with.
        return bounded, [
            "The selection matrix was learned with the model, so it can't vouch for it."
        ]
    known = np.min(predictions, axis=0) >= 0
    indicators = replace(indicators, unbiased=indicators.unbiased & known)
    if any(contradicts_matrix(indicators, columns) for columns in predictions):
        return bounded, [
            *obstacles,
            "These labels can't have been drawn from the selection matrix.",
        ]
    if any(contradicts_uniform(indicators, columns) for columns in predictions):
        obstacles.append(NOT_UNIFORM)
    elif label_model.avoids_lookalikes and way != "given" and drawn.any():
        obstacles.insert(0, LOOKALIKES_AVOIDED)
    else:
        return indicators, obstacles
    return bounded if way == "auto" else indicators, obstacles


def narrowest(indicators: Indicators, columns: Ints) -> Measurement:
    """The narrowest of the sound ways to use these rows."""
    audit, true = indicators.of(Source.AUDIT), indicators.of(Source.TRUE)
    true &= indicators.y.sizes == len(indicators.y.classes) - 1  # Tied votes only bound it.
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
        ways or [_bounded(indicators, columns, others | ~others.any(), _SAMPLE)],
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
        plain = replace(part, unbiased=np.zeros(len(part), dtype=bool), guessing=None)
        low, high = plain.interval(columns[rows])
        low, high = min(low, value), max(high, value)
        notes[:0] = [
            "No accuracy from 0 to 100% fits these labels under --selection and --label-errors, so "
            "the interval holds only bounds."
        ]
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
    basis: Basis = (
        "estimate" if rest or part.unbiased.any() or part.guessing is not None else "truth"
    )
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
