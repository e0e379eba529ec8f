"""What mistakes cost: the predictions of least expected cost, and the mean cost of any."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Floats, Ints
from ruleout._messages import shown
from ruleout._metrics.accuracy import WIDEST_USEFUL, Estimate, Measurement
from ruleout._metrics.indicators import Indicators


def decide(p: Floats, costs: Floats | None, allowed: Any = True) -> Ints:
    """Each row's likeliest class; with `costs`, the `allowed` one of least expected cost."""
    return p.argmax(axis=1) if costs is None else np.where(allowed, p @ costs, np.inf).argmin(1)


def dearest_mistake(costs: Floats, classes: Any) -> tuple[str, str]:
    """Its true class, and a sentence that shows which way round the costs were read."""
    row, column = divmod(np.where(np.eye(len(costs)), -np.inf, costs).argmax(), len(costs))
    mistake = f"taking {shown(name := str(classes[row]))} for {shown(str(classes[column]))}"
    return name, f"The dearest mistake, {mistake}, costs {costs[row, column]:,.12g}."


@dataclass(frozen=True)
class Cost(Estimate):
    """The mean cost a row. No prediction costs under `least`, and no mistake adds under `unit`."""

    least: float = 0.0
    unit: float = 1.0

    @property
    def is_too_wide(self) -> bool:
        """As for an accuracy, in cheapest mistakes, unless it is good to a factor of two."""
        size = max(self.low - self.least, self.least - self.high)
        return self.high - self.low > max(WIDEST_USEFUL * self.unit, size)

    def _number(self, cost: float) -> str:
        return f"{float(f'{cost:.3g}'):,.12g}"

    def __str__(self) -> str:
        why = "; these labels allow no figure" if self.figure is None else ""
        return f"The mean cost a row is {self.phrase()}{why}."


def mean_cost(measurement: Measurement, costs: pd.DataFrame) -> Cost:
    """Scaled to run from 1 down to 0, a cost is an accuracy with partial credit, paired or not."""
    names, whole = [*map(str, measurement.design.indicators.y.classes)], costs.to_numpy()
    least, most, extra = whole.min(), whole.max(), whole - whole.diagonal()[:, None]
    credit = (most - costs.loc[names, names].to_numpy()) / (most - least)
    options = [
        replace(one, indicators=_Credits(**vars(one.indicators), credit=credit))
        for one in measurement.options
    ]
    best = Measurement.best(options, measurement.predictions) if options else measurement
    share = best.estimate  # Votes give no options, and so no figure.
    shares, is_one = [share.value or 0, share.high, share.low], len(best.predictions) == 1
    value, low, high = (most * is_one - (most - least) * np.array(shares)).tolist()
    value, unit = None if share.value is None else value, extra[extra > 0].min()
    return Cost(value, low, high, share.basis, share.rows, least=least, unit=unit)


@dataclass(frozen=True, kw_only=True)
class _Credits(Indicators):
    """Numbers that enclose a prediction's credit[true class, prediction], from 0 to 1."""

    credit: Floats

    def limits(self, columns: Ints) -> tuple[Floats, Floats]:
        least, most = np.zeros(len(self)), np.ones(len(self))
        for rows, _, values in replace(self, guessing=None).blocks():
            credit, drawn = self.credit.T[columns[rows]], self.unbiased[rows]
            possible = (values > 0) | (self[rows].allowance() > 1)[:, None]
            least[rows] = credit.min(axis=1, where=possible, initial=1)
            most[rows] = credit.max(axis=1, where=possible, initial=0)
            least[rows][drawn] = most[rows][drawn] = (credit * values).sum(axis=1)[drawn]
        if self.guessing is not None:  # A guess earns the mean credit, if it may be any class.
            chance, mean = self.guessing[:, 0], self.credit.mean(axis=0)[columns]
            least = (least - chance * np.where(self.is_exact, mean, 1)) / (1 - chance)
            most = (most - chance * np.where(self.is_exact, mean, 0)) / (1 - chance)
        return np.where(columns < 0, 0, least), np.where(columns < 0, 1, most)

    def range(self) -> tuple[float, float]:
        ends = self.credit if self.inverse is None else self.inverse @ self.credit
        if self.inverse is None and self.unbiased.any():
            size, ranked = self.y.sizes[self.unbiased].min(), np.sort(self.credit, axis=0)
            ruled_out = np.stack([ranked[:size], ranked[-size:]]).mean(axis=1)
            ends = ranked.sum(axis=0) - (len(ranked) - 1) * ruled_out
        chance = 0.0 if self.guessing is None else self.guessing[:, 0].max(initial=0)
        return (ends.min(initial=0) - chance) / (1 - chance), ends.max(initial=1) / (1 - chance)
