"""The verdict, in plain words."""

import unicodedata

from ruleout._labels.labels import Labels
from ruleout._messages import shown
from ruleout._metrics.accuracy import MARGIN, NOT_UNIFORM, SHUNNED, WIDEST_USEFUL, Estimate
from ruleout._metrics.figures import Figures
from ruleout._metrics.sampling import UNLIKE

_MOST_NAMED = 3


def headline(estimate: Estimate) -> str:
    """The one thing to know."""
    low, high = (round(100 * end) for end in (estimate.low, estimate.high))
    if estimate.high - estimate.low > WIDEST_USEFUL or {NOT_UNIFORM, SHUNNED} & {*estimate.notes}:
        return "These labels can't tell how good the model is."
    if estimate.value is None:
        return f"On rows like these, the model is right on between {low} and {high} of 100."
    if UNLIKE in estimate.notes:
        return f"On rows like the labelled ones, about {100 * estimate.value:.0f} of 100 are right."
    if estimate.value > 0.99:
        return "The model seems right on nearly every row."
    return f"The model is right on about {100 * estimate.value:.0f} of 100 rows."


def next_step(estimate: Estimate) -> str | None:
    """What would make the figure sharper; None where it is sharp."""
    if estimate.more_rows is None:
        return "To measure accuracy, answer a random audit: ruleout ask --audit."
    if estimate.more_rows == 0:
        return None
    digits = max(len(str(estimate.more_rows)) - 2, 0)
    return (
        f"About {round(estimate.more_rows, -digits):,} more rows, labelled the same way, would "
        f"narrow the interval to ±{100 * MARGIN:.0f} points."
    )


def estimate_lines(estimate: Estimate) -> list[str]:
    """An estimate and its two gravest notes. The report and the JSON have them all."""
    return [str(estimate), *(f"  {note}" for note in estimate.notes[:2])]


def figure_lines(found: Figures) -> list[str]:
    """The accuracy, what would sharpen it, and the accuracy on the confident rows."""
    lines = [*estimate_lines(found.estimate), *filter(None, [next_step(found.estimate)])]
    if found.thresholds[1:]:
        lines += ["", "--min-confidence  rows kept  accuracy  95% interval"]
        for one in found.thresholds:
            estimate = one.estimate
            value = "bounds" if estimate.value is None else f"{estimate.value:.1%}"
            span = f"{estimate.low:.1%} to {estimate.high:.1%}"
            lines.append(f"{one.confidence:>16g}  {one.coverage:>9.1%}  {value:>8}  {span}")
    return lines


def findings(found: Figures) -> list[str]:
    """What else the intervals leave no doubt about."""
    estimate, share, said = found.estimate, found.classes.share, []
    if estimate.low > share["high"].max():
        said.append("That is clearly better than always naming the commonest class.")
    elif estimate.high < share["low"].max():
        said.append(f"Always naming {shown(share['low'].idxmax())} would do better.")
    recall = found.classes.recall
    weak = recall[(recall["high"] < min(0.5, estimate.low)) & (share["low"] > 0)]
    if len(weak):
        names = ", ".join(shown(name) for name in weak["high"].nsmallest(_MOST_NAMED).index)
        more = f" and {len(weak) - _MOST_NAMED:,} more classes" * (len(weak) > _MOST_NAMED)
        said.append(f"It misses most rows of {names}{more}.")
    return said


def statement(y: Labels, row: int) -> str:
    """One row's label, the way a person would say it."""
    if y.contradicted[row] and len(lines := y[[row]].by_statement()) > 1:
        return "; ".join(statement(lines, at) for at in range(min(len(lines), 6)))
    mask = y[row]
    kept, out = y.classes[~mask].tolist(), y.classes[mask].tolist()
    if len(kept) == 1:
        return f"is {_isolated(kept[0])}"
    word, names = ("one of", kept) if len(kept) < len(out) else ("not", out)
    more = f" and {len(names) - 5:,} more" * (len(names) > 5)
    return f"{word} {', '.join(map(_isolated, names[:5]))}{more}"


def _isolated(name: object) -> str:
    """A right-to-left name keeps its own direction inside an English phrase."""
    text = str(name)
    leftward = any(unicodedata.bidirectional(letter) in ("R", "AL") for letter in text)
    return f"\u2068{text}\u2069" if leftward else text
