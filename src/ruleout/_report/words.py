"""Figures, plans and labels in plain words."""

import unicodedata
from typing import Any

from ruleout._labels.labels import Labels
from ruleout._messages import shown
from ruleout._metrics.accuracy import MARGIN, Estimate
from ruleout._metrics.figures import Figures
from ruleout._metrics.indicators import LOOKALIKES_AVOIDED, NOT_UNIFORM
from ruleout._metrics.sampling import COVARIATE_SHIFT

LABEL_KINDS = {"not": '"not" labels', "answer": "yes/no answers", "true": "true labels"}
AUDIT_HINT = "To measure accuracy, answer a random audit: ruleout ask --audit MODEL DATA --out FILE"
_LEAST_GAIN = 0.01


def headline(estimate: Estimate) -> str:
    """The report's verdict on the accuracy."""
    low, high = (round(100 * end) for end in (estimate.low, estimate.high))
    is_biased = NOT_UNIFORM in estimate.notes or LOOKALIKES_AVOIDED in estimate.notes
    if is_biased or estimate.is_too_wide:
        return "These labels can't tell how good the model is."
    if estimate.value is None:
        return f"On rows like these, the model is right on between {low} and {high} of 100."
    if COVARIATE_SHIFT in estimate.notes:
        return f"On rows like the labelled ones, about {100 * estimate.value:.0f} of 100 are right."
    if estimate.value > 0.99:
        return "The model seems right on nearly every row."
    return f"The model is right on about {100 * estimate.value:.0f} of 100 rows."


def plan_verdict(plan: Any) -> str:
    """Whether more labels would reach a `Plan`'s target, or else whether they would help."""
    best = plan.forecasts.loc[plan.forecasts["worth"].idxmax()]
    kind = LABEL_KINDS[best["kind"]]
    verb = "should" if best["low"] > (plan.target or plan.now) else "may"
    if plan.target is None:
        if best["accuracy"] - plan.now < _LEAST_GAIN:
            return f"More labels would hardly help: accuracy stays near {plan.now:.0%}."
        gain = f"from about {plan.now:.0%} to {best['accuracy']:.0%}"
        return f"{best['added']:,} more {kind} {verb} lift accuracy {gain}."
    if plan.forecasts["needed"].isna().any():
        return f"{plan.target:.0%} seems out of reach with more labels alone."
    if best["needed"] == 0:
        return f"The present labels seem enough for {plan.target:.0%}."
    return f"About {roughly(best['needed'])} more {kind} {verb} reach {plan.target:.0%}."


def roughly(number: float) -> str:
    """The number to two significant digits."""
    return f"{float(f'{number:.2g}'):,.12g}"


def next_step(estimate: Estimate) -> str | None:
    """What would make the figure sharper; None where it is sharp."""
    if estimate.more_rows is None:
        return AUDIT_HINT
    if estimate.more_rows == 0:
        return None
    return (
        f"About {roughly(estimate.more_rows)} more rows, labelled the same way, would "
        f"narrow the interval to ±{100 * MARGIN:.0f} points."
    )


def estimate_lines(estimate: Estimate) -> list[str]:
    """An estimate and its two gravest notes. The report and the JSON have them all."""
    return [str(estimate), *(f"  {note}" for note in estimate.notes[:2])]


def figure_lines(figures: Figures) -> list[str]:
    """The accuracy, what would sharpen it, any comparison, and tables by period and threshold."""
    lines = estimate_lines(figures.estimate)
    lines += filter(None, [next_step(figures.estimate), *figures.remarks])
    if figures.comparison:
        lines += ["", figures.comparison]
    if figures.periods:
        width = len(max("period", *figures.periods, key=len))
        lines += ["", f"{'period':<{width}}       rows  accuracy  95% interval"]
        for name, estimate in figures.periods.items():
            lines.append(f"{name:<{width}}  {estimate.rows:>9,}  {_cells(estimate)}")
    if figures.thresholds[1:]:
        lines += ["", "--min-confidence  rows kept  accuracy  95% interval"]
        for one in figures.thresholds:
            lines.append(f"{one.confidence:>16g}  {one.coverage:>9.1%}  {_cells(one.estimate)}")
    return lines


def _cells(estimate: Estimate) -> str:
    none = "bounds" if estimate.value is None else "too wide"
    value = none if estimate.figure is None else f"{estimate.figure:.1%}"
    return f"{value:>8}  {estimate.low:.1%} to {estimate.high:.1%}"


def findings(figures: Figures) -> list[str]:
    """How the model compares with the commonest class, any cost, and the weak classes."""
    estimate, share, sentences = figures.estimate, figures.classes.share, []
    if estimate.low > share["high"].max():
        sentences.append("That is clearly better than always naming the commonest class.")
    elif estimate.high < share["low"].max():
        sentences.append(f"Always naming {shown(share['low'].idxmax())} would do better.")
    return [*sentences, *figures.remarks]


def statement(y: Labels, row: int) -> str:
    """One row's label, the way a person would say it."""
    if y.contradicted[row] and len(lines := y[[row]].by_statement()) > 1:
        return "; ".join(statement(lines, line) for line in range(min(len(lines), 6)))
    mask = y[row]
    kept, out = y.classes[~mask].tolist(), y.classes[mask].tolist()
    if len(kept) == 1:
        return f"is {_isolated(kept[0])}"
    word, names = ("one of", kept) if len(kept) < len(out) else ("not", out)
    more = f" and {len(names) - 5:,} more" if names[5:] else ""
    return f"{word} {', '.join(map(_isolated, names[:5]))}{more}"


def _isolated(name: object) -> str:
    """A right-to-left name keeps its own direction inside an English phrase."""
    text = str(name)
    leftward = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)
    return f"\u2068{text}\u2069" if leftward else text
