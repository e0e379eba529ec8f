"""Forecast accuracy from a learning curve."""

import numpy as np

from ruleout._arrays import Floats

# The spread, in accuracy, of a point about the curve.
_SCATTER = 0.015


class Curve:
    """Accuracy that rises from a start to a ceiling, along a logistic curve in the labels' log.

    A grid of such curves is kept, each weighed by how well it fits the points. `margin` is the
    uncertainty of the last point, and `plenty` is what its labels are worth, in true ones a class.
    """

    def __init__(
        self, counts: Floats, accuracies: Floats, start: float, margin: float, plenty: float
    ) -> None:
        self._start, self._margin = min(start, accuracies.min() - 0.01), margin
        best = float(accuracies[-1])
        self._last = float(counts[-1]), best
        ceilings = np.linspace(max(best - 0.02, self._start + 0.01), 1, 30)
        middles = np.log(counts[-1]) + np.linspace(-14, 5, 120)
        grid = np.meshgrid(ceilings, np.geomspace(0.5, 4, 14), middles)
        self._ceiling, self._slope, self._middle = (one.ravel() for one in grid)
        scatter = max(_SCATTER, margin / 2) * (counts[-1] / counts) ** 0.3
        costs = (((self._at(counts[:, None]).T - accuracies) / scatter) ** 2).sum(axis=1) / 2
        # With few labels the ceiling is likely far off. With many, most errors are there to stay.
        costs += (
            np.clip(3 * np.log(plenty / 2.5), -6, 2)
            * (self._ceiling - best).clip(0)
            / max(1 - best, 0.02)
        )
        self._weights = np.exp(costs.min() - costs)
        self._weights /= self._weights.sum()

    def at(self, count: float) -> tuple[float, float, float]:
        """The accuracy with so many labels, and a range that likely holds it."""
        gains = self._at(count) - self._at(self._last[0])
        gain = float(self._weights @ gains)
        mean = min(self._last[1] + gain, 1.0)
        margin = float(np.sqrt(4 * self._weights @ (gains - gain) ** 2 + gain**2 + self._margin**2))
        return mean, max(mean - margin, 0.0), min(mean + margin, 1.0)

    def count_for(self, accuracy: float, most: float) -> float | None:
        """The labels with which it reaches an accuracy; None if that takes more than `most`."""
        return next((n for n in np.geomspace(1, most, 200) if self.at(n)[0] >= accuracy), None)

    def _at(self, count: Floats | float) -> Floats:
        rise = 1 / (1 + np.exp(self._slope * (self._middle - np.log(count))))
        return self._start + (self._ceiling - self._start) * rise
