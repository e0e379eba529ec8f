"""The one estimator: a mean over rows, some of which a weighted sample stands for.

Every figure is a mean of `Indicators`, which each row's label settles or only bounds. A `Design`
says which rows count, and sorts rows that are left open into strata. A stratum's open rows take
the weighted mean of its sample, or keep their bounds where it has none. The estimator needs only
sums, so it gives an accuracy, a difference or a whole confusion matrix alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._metrics.indicators import Indicators
from ruleout._metrics.intervals import Z, lower_limit, upper_limit

# Bounds that lie this close, and within a third of the interval, give their middle as the figure.
_NARROW_GAP = 0.04
_TINY = 1e-9


class Mean(NamedTuple):
    """The figure (NaN if only bounds hold), its 95% interval, and the bounds before chance."""

    value: Floats
    low: Floats
    high: Floats
    lower: Floats
    upper: Floats


class Stratum(NamedTuple):
    """Open rows, and each row's weight in the sample that stands for them.

    With two samples, a row of the first stands for as many rows as it weighs. The second sample,
    or a lone one, is scaled to the open rows that are left.
    """

    open: Bools
    samples: tuple[Floats, ...]


@dataclass(frozen=True, eq=False)
class Design:
    """One sound way to use the labels.

    Attributes:
        rows: The rows that the figure is about.
        measured: Those that may give a figure. The others only widen its interval.
        note: What it assumes.
        advice: What to say if only bounds come of it.
        is_audit: Whether its rows are known to be a random sample.
        for_classes: The design for figures by class, where this one's sample lacks the classes.
    """

    indicators: Indicators
    rows: Bools
    measured: Bools
    strata: tuple[Stratum, ...] = ()
    note: str = ""
    advice: str = ""
    is_audit: bool = False
    for_classes: "Design | None" = None

    def only(self, rows: Bools) -> "Design":
        return replace(self, rows=self.rows & rows, measured=self.measured & rows)

    @cached_property
    def own_indicators(self) -> Indicators:
        return self.indicators if self.rows.all() else self.indicators[self.rows]

    @cached_property
    def groups(self) -> Floats:
        """(groups, own rows): the weights under which `mean` needs the `moments` summed."""
        groups: list[Array] = [self.rows.copy()]
        for stratum in self.strata:
            groups[0] &= ~stratum.open
            groups += [stratum.open, *(w**power for w in stratum.samples for power in (1, 2))]
        return np.stack([group[self.rows] for group in groups], dtype=np.float64)

    def accuracy(self, predictions: Sequence[Ints], weights: Floats | None = None) -> Mean:
        """That of one set of predictions, or that of the first minus that of the second."""
        groups = self.groups if weights is None else self.groups * weights[self.rows]

        def estimate(indicators: Indicators) -> list[Mean]:
            lower, upper, ends = indicators.scores([one[self.rows] for one in predictions])
            return [self.mean(groups @ moments(lower, upper).T, ends)]

        return self.allowing_for_errors(estimate)[0]

    def allowing_for_errors(self, estimate: Callable[[Indicators], list[Mean]]) -> list[Mean]:
        """The estimates, with intervals that hold for the fewest and the most wrong labels."""
        own, means = self.own_indicators, []
        for each in zip(*map(estimate, [own, *own.extremes]), strict=True):
            low, high = np.min([one.low for one in each], 0), np.max([one.high for one in each], 0)
            means.append(each[0]._replace(low=low, high=high))
        return means

    def mean(self, sums: Floats, ends: tuple[float, float]) -> Mean:
        """From sums (groups, moments, …) of values that lie between the two `ends`.

        Its margins are those that all rows would leave, were they known, and those of each sample.
        They add in quadrature, and never reach past the interval of the bare bounds.
        """
        groups = iter(sums)
        bounds = completed = next(groups)
        variances = np.zeros_like(bounds[:2])
        for stratum in self.strata:
            open_sums = next(groups)
            samples = [(next(groups), next(groups)[0]) for _ in stratum.samples]
            imputed, variance = _impute(open_sums, samples, ends)
            bounds, completed = bounds + open_sums, completed + imputed
            variances += variance
        n = np.maximum(completed[0], _TINY)
        lower, upper = completed[1] / n, completed[3] / n
        low, high = _interval(completed, ends)
        if self.strata:
            (lowest, highest), margins = _interval(bounds, ends), np.sqrt(variances) / n
            low = np.maximum(lower - np.hypot(lower - low, margins[0]), lowest)
            high = np.minimum(upper + np.hypot(high - upper, margins[1]), highest)
        has_value = (upper - lower <= np.minimum((high - low) / 3, _NARROW_GAP)) & (n > _TINY)
        return Mean(np.where(has_value, (lower + upper) / 2, np.nan), low, high, lower, upper)


def moments(lower: Floats, upper: Floats) -> Floats:
    """What the estimator sums over rows: 1, and each bound with its square."""
    return np.stack([np.ones_like(lower), lower, lower**2, upper, upper**2])


def _interval(sums: Floats, ends: tuple[float, float]) -> tuple[Floats, Floats]:
    n, lower, lower_squares, upper, upper_squares = sums
    return lower_limit(lower, lower_squares, n, *ends), upper_limit(upper, upper_squares, n, *ends)


def _impute(
    open_sums: Floats, samples: list[tuple[Floats, Floats]], ends: tuple[float, float]
) -> tuple[Floats, Floats]:
    """The open rows' sums as their samples foretell them, and the two margins of that, squared.

    Each sample comes as its weighted sums, and the sum of its squared weights.
    """
    unknown = moments(*(np.full_like(open_sums[0], end) for end in ends))
    imputed, variances = np.zeros_like(open_sums), np.zeros_like(open_sums[:2])
    centres = []
    for index, (sums, squared_weights) in enumerate(samples, 1):
        size = (open_sums[0] - imputed[0]).clip(0, np.inf if index == len(samples) else sums[0])
        n = sums[0] ** 2 / np.maximum(squared_weights, _TINY)  # Kish's effective sample size.
        means = np.where(n > 0, sums / np.maximum(sums[0], _TINY), unknown)
        centres.append(means[[1, 3]])
        imputed += size * means
        variances += size * (size + n) * (np.stack(_interval(n * means, ends)) - centres[-1]) ** 2
    if len(samples) == 2:  # How the open rows divide between the two is an estimate too.
        variances += Z**2 * (samples[0][0][0] + samples[0][1]) * (centres[0] - centres[1]) ** 2
    least, most = open_sums[1:3], open_sums[3:5]
    for bound in (imputed[1:3], imputed[3:5]):
        bound[:] = np.where(bound[0] < least[0], least, np.where(bound[0] > most[0], most, bound))
    return imputed, variances * (most[0] - least[0] > _TINY)
