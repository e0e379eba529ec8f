"""Compare two models on the same rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ruleout._arrays import Bools, Ints
from ruleout._labels.label_model import LabelModel
from ruleout._labels.statements import Source
from ruleout._metrics.accuracy import Basis, Estimate, narrowest, usable_indicators
from ruleout._metrics.indicators import Indicators
from ruleout._metrics.intervals import mean_interval
from ruleout._metrics.predictions import aligned, with_label_model

_SAMPLE = "Some labels only bound the difference, and only if their rows are a random sample."


@dataclass(frozen=True)
class Difference(Estimate):
    """The first model's accuracy minus the second's."""

    def __str__(self) -> str:
        verdict = "These labels can't tell the two models apart"
        if self.low > 0 or self.high < 0:
            verdict = f"The {'first' if self.low > 0 else 'second'} model is the better one"
        span = f"{100 * self.low:+.1f} to {100 * self.high:+.1f}"
        figure = f"lies within {span} points"
        if self.value is not None:
            figure = f"is {100 * self.value:+.1f} points (95% interval {span})"
        return f"{verdict}: the first's accuracy minus the second's {figure}."


def estimate_difference(y: Any, first: Any, second: Any, selection: Any = "uniform") -> Estimate:
    """Estimate the accuracy of the predictions `first` minus that of `second`.

    Only rows where the two disagree add noise, so the interval is narrower than the two models'
    own intervals suggest. `y` and `selection` are as in `estimate_accuracy`.

    Returns:
        An `Estimate` between −1 and 1.

    Example:
        >>> import ruleout
        >>> truth = ruleout.labels(is_=["cat", "cat", "dog", "dog"])
        >>> first, second = ["cat", "cat", "dog", "dog"], ["cat", "dog", "dog", "dog"]
        >>> ruleout.estimate_difference(truth, first, second).value
        0.25
    """
    y, first, label_model = with_label_model(y, first)
    return compare(y, first, with_label_model(y, second)[1], selection, label_model)


def compare(y: Any, first: Any, second: Any, selection: Any, label_model: LabelModel) -> Difference:
    """`estimate_difference`, under a label model."""
    labels, (a, b), notes = aligned(y, [first, second], selection)
    indicators, obstacles = usable_indicators(labels, [a, b], selection, label_model)
    notes += obstacles
    one, other = narrowest(indicators, a), narrowest(indicators, b)
    used, audit = one.used | other.used, indicators.of(Source.AUDIT)
    if not (one.indicators.unbiased.any() or other.indicators.unbiased.any()):
        indicators = one.indicators
    low, high = _interval(indicators, a, b, used)
    if not audit[used].all():
        whole = _interval(indicators, a, b, used | ~(audit | indicators.of(Source.NONE)))
        low, high = min(low, whole[0]), max(high, whole[1])
    measured = one.estimate.value is not None and other.estimate.value is not None
    if not measured or (one.used != other.used).any():
        return Difference(None, low, high, "bounds", int(used.sum()), (*notes, _SAMPLE))
    gains = indicators[used].limits(a[used])[0] - indicators[used].limits(b[used])[0]
    value = float(np.clip(gains.mean(), low, high))
    basis: Basis = one.estimate.basis
    return Difference(value, low, high, basis, int(used.sum()), (*notes, *one.estimate.notes))


def _interval(indicators: Indicators, a: Ints, b: Ints, rows: Bools) -> tuple[float, float]:
    a, b, ends = a[rows], b[rows], list[float]()
    for part in indicators[rows].ends:
        (a_lower, a_upper), (b_lower, b_upper) = part.limits(a), part.limits(b)
        differ = (a != b) | (a < 0)
        least, most = part.range()
        ends += mean_interval(
            (a_lower - b_upper) * differ, (a_upper - b_lower) * differ, least - most, most - least
        )
    return max(min(ends), -1.0), min(max(ends), 1.0)
