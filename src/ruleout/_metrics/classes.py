"""Class shares, recall, precision and the confusion matrix."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Floats, Ints
from ruleout._metrics.accuracy import Measurement, measure
from ruleout._metrics.design import Design, Mean, moments
from ruleout._metrics.indicators import Indicators
from ruleout._metrics.predictions import with_label_model

MOST_CONFUSED_CLASSES = 500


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
        >>> by_class = ruleout.estimate_classes(truth, ["cat", "dog", "dog", "dog"])
        >>> by_class.recall["value"].tolist()
        [0.5, 1.0]
    """
    y, predictions, label_model, p = with_label_model(y, predictions)
    return by_class(measure(y, predictions, selection, label_model, p=p))


def by_class(measurement: Measurement) -> ClassEstimates:
    """The figures by class, from the rows that the accuracy rests on."""
    design = measurement.design.for_classes or measurement.design
    means = design.allowing_for_errors(partial(_means, design, measurement.predictions[0]))

    def table(mean: Mean, index: pd.Index) -> pd.DataFrame:
        frame = pd.DataFrame(np.stack(mean[:3]).clip(0, 1).T + 0.0, index, Mean._fields[:3])
        return frame.assign(value=np.nan) if measurement.estimate.value is None else frame

    names = design.indicators.y.classes.tolist()
    share, recall, precision = (table(mean, pd.Index(names, name="class")) for mean in means[:3])
    confusion = None
    if means[3:]:
        pairs = pd.MultiIndex.from_product([names, names], names=["true", "predicted"])
        confusion = table(means[3], pairs)
    return ClassEstimates(share, recall, precision, confusion, measurement.estimate.notes)


def _means(design: Design, columns: Ints, indicators: Indicators) -> list[Mean]:
    """The shares, recalls, precisions and, if it is small, the confusion matrix."""
    k, columns, n_groups = len(indicators.y.classes), columns[design.rows], len(design.groups)
    totals, hits = np.zeros((2, n_groups, 5, k))
    cells = np.zeros((n_groups, 5, k, k)) if k <= MOST_CONFUSED_CLASSES else None
    for block, lower, upper in indicators.blocks():
        rows = np.flatnonzero(columns[block] >= 0)
        predicted, values = columns[block][rows], moments(lower, upper)
        for group, weights in enumerate(design.groups[:, block]):
            by_prediction = sparse.csr_array((weights[rows], (predicted, rows)), (k, len(weights)))
            totals[group] += weights @ values
            for moment, value in enumerate(values):
                on_predicted = weights[rows] * value[rows, predicted]
                hits[group, moment] += np.bincount(predicted, on_predicted, k)
                if cells is not None:
                    cells[group, moment] += (by_prediction @ value).T

    def share_of_all(sums: Floats) -> Mean:
        return design.mean(np.hstack([np.ones_like(sums[:, :1]) * n_rows, sums[:, 1:]]), ends)

    ends, n_rows = indicators.range(), totals[:, :1, :1]
    recall = _recall(share_of_all(hits), share_of_all(totals - hits))
    confusion = [] if cells is None else [share_of_all(cells.reshape(n_groups, 5, -1))]
    return [share_of_all(totals), recall, design.mean(hits, ends), *confusion]


def _recall(hits: Mean, misses: Mean) -> Mean:
    """hits / (hits + misses): the r for which (1 − r) · hits − r · misses could be 0.

    The two sums come from different rows, so their margins add in quadrature.
    """
    r = np.linspace(0, 1, 1001)[:, None]
    least = (1 - r) * hits.lower - r * misses.upper
    least -= np.hypot((1 - r) * (hits.lower - hits.low), r * (misses.high - misses.upper))
    most = (1 - r) * hits.upper - r * misses.lower
    most += np.hypot((1 - r) * (hits.high - hits.upper), r * (misses.lower - misses.low))
    low = np.where(least <= 0, r - 0.001, 1).min(axis=0)
    high = np.where(most >= 0, r + 0.001, 0).max(axis=0)
    hit, miss = np.maximum(hits.value, 0), np.maximum(misses.value, 0)
    value = hit / np.where(hit + miss > 1e-12, hit + miss, np.nan)
    low, high = np.fmin(np.minimum(low, high), value), np.fmax(np.maximum(low, high), value)
    return Mean(value, low, high, low, high)
