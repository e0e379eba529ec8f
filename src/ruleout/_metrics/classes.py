"""Class shares, recall, precision and the confusion matrix."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Floats, Ints
from ruleout._metrics.accuracy import Measurement, measure
from ruleout._metrics.indicators import Indicators
from ruleout._metrics.intervals import lower_limit, upper_limit
from ruleout._metrics.predictions import with_label_model

MOST_CONFUSED_CLASSES = 500
_PARTS = ("value", "low", "high")


@dataclass(frozen=True, eq=False)
class ClassEstimates:
    """Figures by class, as fractions. `value` is NaN where only bounds hold.

    Attributes:
        share: For each class, the `value`, `low` and `high` of its share of the rows.
        recall: The same for the share of its rows that are predicted as it.
        precision: The same for the share of rows predicted as it that are of it.
        confusion: The same for the share of all rows with each `true` and `predicted` class,
            which `confusion["value"].unstack()` makes a matrix. None above 500 classes.
        notes: What the figures assume.
    """

    share: pd.DataFrame
    recall: pd.DataFrame
    precision: pd.DataFrame
    confusion: pd.DataFrame | None
    notes: tuple[str, ...]


def estimate_classes(y: Any, predictions: Any, selection: Any = "uniform") -> ClassEstimates:
    """Estimate each class's share, recall and precision, and the confusion matrix.

    The arguments are those of `estimate_accuracy`. Each interval is 95% on its own, so among
    many a few will miss.

    Returns:
        The `ClassEstimates`.

    Example:
        >>> import ruleout
        >>> truth = ruleout.labels(is_=["cat", "cat", "dog", "dog"])
        >>> found = ruleout.estimate_classes(truth, ["cat", "dog", "dog", "dog"])
        >>> found.recall["value"].tolist()
        [0.5, 1.0]
    """
    y, predictions, label_model = with_label_model(y, predictions)
    return by_class(measure(y, predictions, selection, label_model))


def by_class(measurement: Measurement) -> ClassEstimates:
    """The figures by class, from the rows that the accuracy rests on."""
    indicators, columns = (
        measurement.indicators[measurement.used],
        measurement.columns[measurement.used],
    )
    found = _figures(indicators, columns)
    for end in indicators.ends if indicators.guessing is not None else ():
        for own, other in zip(found, _figures(end, columns), strict=True):
            own[1], own[2] = np.minimum(own[1], other[1]), np.maximum(own[2], other[2])

    def table(figures: Floats, index: pd.Index) -> pd.DataFrame:
        frame = pd.DataFrame(figures.clip(0, 1).T + 0.0, index=index, columns=_PARTS)
        return frame.assign(value=np.nan) if measurement.estimate.value is None else frame

    names = indicators.y.classes.tolist()
    share, recall, precision = (table(one, pd.Index(names, name="class")) for one in found[:3])
    confusion = None
    if found[3:]:
        pairs = pd.MultiIndex.from_product([names, names], names=["true", "predicted"])
        confusion = table(found[3], pairs)
    return ClassEstimates(share, recall, precision, confusion, measurement.estimate.notes)


def _figures(indicators: Indicators, columns: Ints) -> list[Floats]:
    """Value, low and high of the shares, recalls, precisions and, if it is small, the confusion."""
    n, k = indicators.y.shape
    # The first axis holds the sums of the lower numbers, their squares, the upper, their squares.
    totals, hits = np.zeros((4, k)), np.zeros((4, k))
    cells = np.zeros((4, k, k)) if k <= MOST_CONFUSED_CLASSES else None
    for rows, lower, upper in indicators.blocks():
        at = np.flatnonzero(columns[rows] >= 0)
        predicted = columns[rows][at]
        member = sparse.csr_array((np.ones(len(at)), (predicted, at)), shape=(k, len(lower)))
        for index, values in enumerate((lower, lower**2, upper, upper**2)):
            totals[index] += values.sum(axis=0)
            hits[index] += np.bincount(predicted, values[at, predicted], minlength=k)
            if cells is not None:
                cells[index] += (member @ values).T

    ends, predictions = indicators.range(), np.bincount(columns[columns >= 0], minlength=k)
    return [
        _means(totals, n, ends),
        _recall(hits, totals - hits, n, ends),
        _means(hits, predictions, ends),
        *([] if cells is None else [_means(cells.reshape(4, -1), n, ends)]),
    ]


def _means(sums: Floats, n: Any, ends: tuple[float, float]) -> Floats:
    """Value, low and high. The value is NaN where the sums differ or there are no rows."""
    exact = np.isclose(sums[0], sums[2], rtol=0, atol=1e-6) & (n > 0)
    value = np.where(exact, sums[0] / np.maximum(n, 1), np.nan)
    low, high = lower_limit(sums[0], sums[1], n, *ends), upper_limit(sums[2], sums[3], n, *ends)
    return np.stack([value, low, high])


def _recall(hits: Floats, misses: Floats, n: int, ends: tuple[float, float]) -> Floats:
    """hits / (hits + misses): the r for which (1 − r) · hits − r · misses could be 0.

    The two sums come from different rows, so their margins add in quadrature.
    """
    (hit, hit_low, hit_high), (miss, miss_low, miss_high) = (
        _means(sums, n, ends) for sums in (hits, misses)
    )
    r = np.linspace(0, 1, 1001)[:, None]
    hit_least, hit_most, miss_least, miss_most = (
        hits[0] / n,
        hits[2] / n,
        misses[0] / n,
        misses[2] / n,
    )
    least = (1 - r) * hit_least - r * miss_most
    least -= np.hypot((1 - r) * (hit_least - hit_low), r * (miss_high - miss_most))
    most = (1 - r) * hit_most - r * miss_least
    most += np.hypot((1 - r) * (hit_high - hit_most), r * (miss_least - miss_low))
    low = np.where(least <= 0, r - 0.001, 1).min(axis=0)
    high = np.where(most >= 0, r + 0.001, 0).max(axis=0)
    hit, miss = np.maximum(hit, 0), np.maximum(miss, 0)
    value = hit / np.where(hit + miss > 1e-12, hit + miss, np.nan)
    return np.stack(
        [value, np.fmin(np.minimum(low, high), value), np.fmax(np.maximum(low, high), value)]
    )
