"""The one interval that all estimates use: for the mean of values with a known range."""

import bisect
from typing import Any

import numpy as np
import scipy

from ruleout._arrays import Floats

TAIL, Z = 0.025, 1.96
_COUNTS: list[float] = np.geomspace(10, 1e13, 4096).round().tolist()


def upper_limit(
    total: Any, squares: Any, n: Any, least: Any, most: Any, tail: float = TAIL
) -> Floats:
    """The top of a 95% interval for a mean, from the sum of n values and of their squares.

    This is Gaffke's bound: add one value at the top of the range, weight all n + 1 by a flat
    Dirichlet, and take a quantile of the weighted mean, here through the beta distribution with
    the same two moments. For values that take only the two ends it is exactly Clopper–Pearson,
    so it stays open when no error has been seen.
    """
    span = most - least
    count = np.asarray(n, dtype=np.float64) + 1
    mean = ((total - n * least) / span + 1) / count
    square = ((squares - 2 * least * total + n * least**2) / span**2 + 1) / count
    variance = (square - mean**2) / (count + 1)
    spread = (variance > 1e-20) & (mean < 1 - 1e-12)
    size = np.where(spread, mean * (1 - mean) / np.where(spread, variance, 1) - 1, 1)
    quantile = scipy.special.betaincinv(mean * size, (1 - mean) * size, 1 - tail)
    return least + span * np.where(spread, quantile, np.minimum(mean, 1))


def lower_limit(
    total: Any, squares: Any, n: Any, least: float, most: float, tail: float = TAIL
) -> Floats:
    """The bottom of the same interval."""
    return -upper_limit(-total, squares, n, -most, -least, tail)


def rows_for(margin: float, values: Floats, least: float, most: float) -> int:
    """How many values like these make the interval reach `margin` either side of the mean."""
    # Half a value at each end keeps a small sample with no errors from promising too much.
    count = len(values) + 1
    mean = (values.sum() + (least + most) / 2) / count
    square = (values @ values + (least**2 + most**2) / 2) / count

    def is_enough(n: float) -> bool:
        sums = (n * mean, n * square, n, least, most)
        return bool(upper_limit(*sums) - lower_limit(*sums) <= 2 * margin)

    return round(_COUNTS[bisect.bisect_left(_COUNTS[:-1], True, key=is_enough)])
