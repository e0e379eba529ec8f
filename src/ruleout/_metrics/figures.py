"""Everything that a command or a report says about one model on one set of rows."""

from dataclasses import dataclass

import numpy as np

from ruleout._arrays import Floats
from ruleout._metrics.accuracy import Estimate, Measurement, narrowest
from ruleout._metrics.classes import ClassEstimates, by_class

THRESHOLDS = (0.0, 0.3, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Threshold:
    """The share of rows with at least this confidence, and the accuracy on them."""

    confidence: float
    coverage: float
    estimate: Estimate


@dataclass(frozen=True, eq=False)
class Figures:
    """The figures, and each class's share of the predictions."""

    measurement: Measurement
    classes: ClassEstimates
    predicted: Floats
    thresholds: list[Threshold]

    @property
    def estimate(self) -> Estimate:
        """The accuracy."""
        return self.measurement.estimate


def figures(measurement: Measurement, confidence: Floats) -> Figures:
    """All figures for predictions that were made with this confidence."""
    y, columns = measurement.indicators.y, measurement.columns
    return Figures(
        measurement,
        by_class(measurement),
        np.bincount(columns[columns >= 0], minlength=len(y.classes)) / len(y),
        by_threshold(measurement, confidence),
    )


def by_threshold(measurement: Measurement, confidence: Floats) -> list[Threshold]:
    """Coverage and accuracy at each threshold that keeps fewer rows than the one before."""
    found = [Threshold(0.0, 1.0, measurement.estimate)]
    labelled = measurement.indicators.y.sizes > 0
    for threshold in THRESHOLDS[1:]:
        kept = confidence >= threshold
        if (coverage := float(kept.mean())) < found[-1].coverage and (kept & labelled).any():
            estimate = narrowest(measurement.indicators[kept], measurement.columns[kept]).estimate
            found.append(Threshold(threshold, coverage, estimate))
    return found
