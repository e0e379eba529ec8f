"""Compare two models on the same rows."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ruleout._metrics.accuracy import Estimate, Measurement, measure
from ruleout._metrics.costs import Cost, mean_cost
from ruleout._metrics.predictions import with_label_model


@dataclass(frozen=True)
class Difference(Estimate):
    """The model's accuracy minus that of its `rival`. The same of any `cost` gives the verdict."""

    rival: str = "the second model"
    cost: Cost | None = None

    def _number(self, share: float) -> str:
        return f"{100 * share:+.1f}"

    def __str__(self) -> str:
        verdict = f"These labels can't tell the model from {self.rival}"
        low, high = (-self.cost.high, -self.cost.low) if self.cost else (self.low, self.high)
        if low > 0 or high < 0:
            verdict = f"The model is {'better' if low > 0 else 'worse'} than {self.rival}"
        if self.cost is None:
            return f"{verdict}: its gain in accuracy is {self.phrase(' points')}."
        cost = f"the difference in mean cost a row is {self.cost.phrase()}"
        return f"{verdict}: {cost}. The difference in accuracy is {self.phrase(' points')}."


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
    y, first, label_model, p = with_label_model(y, first)
    second = with_label_model(y, second)[1]
    return compare(y, first, second, selection=selection, label_model=label_model, p=p)[0]


def compare(
    y: Any, first: Any, second: Any, costs: Any = None, **how: Any
) -> tuple[Difference, Measurement]:
    """The difference, and the second's own measurement. The keywords are those of `measure`."""
    paired = measure(y, first, minus=second, **how)
    how["selective"] = paired.selective
    gap, other = paired.estimate, measure(y, second, **how)
    cost = None if costs is None else mean_cost(paired, costs)
    if not np.isnan(other.design.indicators.y.statements.propensity).all():
        # Under propensities, each model is measured best on the rows where it was suggested.
        own = measure(y, first, **how)
        gap = _narrower(gap, own.estimate, other.estimate)
        cost = cost and _narrower(cost, mean_cost(own, costs), mean_cost(other, costs))
    cost = cost and replace(cost, least=0.0)
    return Difference(**vars(replace(gap, agreement=None)), cost=cost), other


def _narrower(paired: Estimate, first: Estimate, second: Estimate) -> Any:
    """The paired difference, or that of the two estimates apart."""
    if first.value is None or second.value is None:
        return paired
    value = first.value - second.value
    low = value - math.hypot(first.value - first.low, second.high - second.value)
    high = value + math.hypot(first.high - first.value, second.value - second.low)
    apart = replace(first, value=value, low=low, high=high, basis="estimate", more_rows=None)
    return min(paired, apart, key=lambda one: (one.value is None, one.high - one.low))
