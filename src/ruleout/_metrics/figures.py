"""Everything that a command or a report says about one model on one set of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Floats
from ruleout._labels.labels import Labels
from ruleout._messages import shown
from ruleout._metrics.accuracy import Estimate, Measurement, measure
from ruleout._metrics.classes import ClassEstimates, by_class
from ruleout._metrics.costs import Cost, dearest_mistake, mean_cost
from ruleout._metrics.difference import Difference, compare
from ruleout._metrics.sampling import BanditFeedback

THRESHOLDS = (0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
# The period, for rows that span fewer days than this.
_PERIODS = {"D": 14, "W": 55, "M": 730, "Y": np.inf}
# A class is weak if the interval of its recall lies so far below that of the accuracy.
_FAR_BELOW, _MOST_NAMED = 0.1, 5


class Threshold(NamedTuple):
    """The share of rows with at least this confidence, and the accuracy on them."""

    confidence: float
    coverage: float
    estimate: Estimate


@dataclass(frozen=True, eq=False)
class Figures:
    """A measurement, and what else is known.

    That is each row's `confidence` and time, the `costs` by true and predicted class, and the
    `difference` in accuracy from `other` predictions.
    """

    measurement: Measurement
    confidence: Floats | None = None
    times: Array | None = None
    costs: pd.DataFrame | None = None
    difference: Difference | None = None
    other: "Figures | None" = None

    @classmethod
    def of(
        cls, y: Labels, predictions: Array, others: Any = None, costs: Any = None, **how: Any
    ) -> "Figures":
        """Measure, and compare with `others` where they have no gap, or with a log's suggestions.

        `others` is a Series, whose name is what to call them. The keywords are those of `measure`.
        """
        own = cls(measure(y, predictions, **how), costs=costs)
        if others is None and (log := BanditFeedback(y)).is_complete:
            suggested = y.classes[log.suggested].astype(object)
            suggested[~log.answered] = None
            if (suggested != predictions)[log.answered].any():
                others = pd.Series(suggested, dtype=object, name="the log's suggestions")
        if others is None:
            return own
        how = {key: how.get(key) for key in ("selection", "label_model")}
        rows, how["selective"] = np.flatnonzero(others.notna()), own.measurement.selective
        gap, second = compare(y[rows], predictions[rows], others.to_numpy()[rows], costs, **how)
        gap = replace(gap, rival=others.name or gap.rival)
        return replace(own, difference=gap, other=cls(second, costs=costs))

    @property
    def estimate(self) -> Estimate:
        return self.measurement.estimate

    @property
    def comparison(self) -> str:
        """What is to be said of the `other` predictions, if there are any."""
        cost = self.other and self.other.cost
        theirs = f" The other's mean cost a row is {cost.phrase()}." if cost else ""
        return f"{self.difference or ''}{theirs}"

    @cached_property
    def classes(self) -> ClassEstimates:
        return by_class(self.measurement)

    @cached_property
    def cost(self) -> Cost | None:
        return None if self.costs is None else mean_cost(self.measurement, self.costs)

    def of_classes(self, key: str) -> dict[Any, Estimate]:
        """Each class's "share", "recall" or "precision"."""
        table = getattr(self.classes, key).replace({np.nan: None})
        return {name: Estimate(*row) for name, *row in table.itertuples()}

    @property
    def weak_classes(self) -> dict[Any, Estimate]:
        """The recalls that are clearly far below the accuracy, the lowest first."""
        highs = self.classes.recall["high"][self.classes.share["low"] > 0].sort_values()
        weak, recalls = highs[highs < self.estimate.low - _FAR_BELOW], self.of_classes("recall")
        return {name: recalls[name] for name in weak.index.tolist()}

    @property
    def dearest(self) -> str:
        """The dearest mistake, if there are costs, and how well its true class is found."""
        if self.costs is None:
            return ""
        name, text = dearest_mistake(self.costs.to_numpy(), self.costs.index)
        for key in ("recall", "precision"):
            if one := {str(c): one for c, one in self.of_classes(key).items()}.get(name):
                text += f" The {key} of {shown(name)} is {one.phrase()}."
        return text

    @property
    def remarks(self) -> list[str]:
        """What is to be said of any costs, and of any weak classes."""
        weak = [f"{shown(name)}, {one.phrase()}" for name, one in self.weak_classes.items()]
        more = f"; and {len(weak) - _MOST_NAMED:,} more" if weak[_MOST_NAMED:] else ""
        hint = "" if self.cost else " If missing a class costs more, say so with --costs."
        text = f"Recall is far below the accuracy for {'; '.join(weak[:_MOST_NAMED])}{more}.{hint}"
        return [str(one) for one in (self.cost, self.dearest, weak and text) if one]

    @property
    def predicted(self) -> pd.Series:
        """Each class's share of the predictions, the greatest first."""
        columns, names = self.measurement.predictions[0], self.classes.share.index
        shares = np.bincount(columns[columns >= 0], minlength=len(names)) / len(columns)
        return pd.Series(shares, names).sort_values(ascending=False, kind="stable")

    @cached_property
    def thresholds(self) -> list[Threshold]:
        """Coverage and accuracy at each threshold that keeps fewer rows than the one before."""
        lines = [Threshold(0.0, 1.0, self.estimate)]
        if self.confidence is None:
            return lines
        for threshold in THRESHOLDS:
            kept = self.confidence >= threshold
            if kept.mean() < lines[-1].coverage and (estimate := self.measurement.on(kept)):
                lines.append(Threshold(threshold, float(kept.mean()), estimate))
        return lines

    @cached_property
    def periods(self) -> dict[str, Estimate]:
        """The accuracy in each day, week, month or year that has labels."""
        if self.times is None or (times := pd.DatetimeIndex(self.times)).isna().all():
            return {}
        days = (times.max() - times.min()).days
        periods = times.to_period(next(name for name, most in _PERIODS.items() if days < most))
        present = sorted({*periods.dropna()})
        each = {str(one): self.measurement.on(periods == one) for one in present}
        return {name: estimate for name, estimate in each.items() if estimate}
