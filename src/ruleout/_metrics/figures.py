"""Everything that a command or a report says about one model on one set of rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Floats
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._messages import shown
from ruleout._metrics.accuracy import Estimate, Measurement, measure
from ruleout._metrics.classes import ClassEstimates, by_class
from ruleout._metrics.costs import Cost, mean_cost
from ruleout._metrics.difference import Comparison, compare_predictions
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
    """A measurement, with each row's `confidence` and time, and the `costs`, where known."""

    measurement: Measurement
    confidence: Floats | None = None
    comparison: Comparison | None = None
    times: Array | None = None
    costs: pd.DataFrame | None = None

    @classmethod
    def of(
        cls,
        y: Labels,
        predictions: Array,
        selection: Any,
        label_model: LabelModel,
        others: Array | None = None,
        rival: str | None = None,
        **sampling: Any,
    ) -> "Figures":
        """Measure, and compare with `others` where they have no gap, or with a log's suggestions.

        `rival` is what to call the others. The `sampling` keywords are those of `measure`.
        """
        measurement, comparison = measure(y, predictions, selection, label_model, **sampling), None
        if others is None and (log := BanditFeedback(y)).is_complete:
            suggested = y.classes[log.suggested].astype(object)
            suggested[~log.answered] = None
            if (suggested != predictions)[log.answered].any():
                others, rival = suggested, "the log's suggestions"
        if others is not None:
            rows = np.flatnonzero(pd.notna(others))
            how = selection, label_model, measurement.selective
            comparison = compare_predictions(y[rows], predictions[rows], others[rows], *how, rival)
        p = sampling.get("p")
        return cls(measurement, None if p is None else p.max(axis=1), comparison)

    @property
    def estimate(self) -> Estimate:
        return self.measurement.estimate

    @cached_property
    def classes(self) -> ClassEstimates:
        return by_class(self.measurement)

    @cached_property
    def compared_classes(self) -> ClassEstimates | None:
        """Those of the second model in the comparison."""
        return None if self.comparison is None else by_class(self.comparison.second)

    @cached_property
    def mean_costs(self) -> list[Cost]:
        """Under `costs`, the model's, and that of any second in the comparison."""
        both = [self.measurement, *(self.comparison or ())[1:]]
        return [] if self.costs is None else [mean_cost(one, self.costs) for one in both]

    @property
    def weak_classes(self) -> pd.DataFrame:
        """The recalls that are clearly far below the accuracy, the lowest first."""
        recall, exists = self.classes.recall, self.classes.share["low"] > 0
        weak = recall[exists & (recall["high"] < self.estimate.low - _FAR_BELOW)]
        return weak.sort_values("high", kind="stable")

    def describe_weak_classes(self) -> list[str]:
        """A sentence, if there are any."""
        each = [
            f"{shown(name)}, "
            + Estimate(None if np.isnan(value) else value, low, high, "estimate", 0).phrase()
            for name, value, low, high in self.weak_classes.itertuples()
        ]
        more = f"; and {len(each) - _MOST_NAMED:,} more" if each[_MOST_NAMED:] else ""
        hint = " If missing a class costs more, say so with --costs." if self.costs is None else ""
        text = f"Recall is far below the accuracy for {'; '.join(each[:_MOST_NAMED])}{more}.{hint}"
        return [text] if each else []

    @property
    def predicted(self) -> Floats:
        """Each class's share of the predictions."""
        columns = self.measurement.predictions[0]
        return np.bincount(columns[columns >= 0], minlength=len(self.classes.share)) / len(columns)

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
