"""`Plan`: accuracy by number of labels, and what more labels of each kind would buy."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ruleout._arrays import Floats
from ruleout._fit.cross_fit import cross_fit_share, cross_predict
from ruleout._fit.job import Job
from ruleout._io.outputs import write_report
from ruleout._labels.evidence import Evidence
from ruleout._labels.information import expected_information, information
from ruleout._learners.likelihood import fit_scale
from ruleout._metrics.accuracy import WIDEST_USEFUL, measure
from ruleout._report.words import LABEL_KINDS, plan_verdict, roughly
from ruleout.errors import InputError

FEWEST_ROWS = 60
_FARTHEST = 32
# How far a model's mean confidence lies from its accuracy, where labels can't check it.
_CONFIDENCE_SPREAD = 0.025
# The spread, in accuracy, of a point about the curve.
_SCATTER = 0.015


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What `ruleout.plan` found. It prints as the command does.

    Attributes:
        curve: By the number of labelled rows, `labels`: the `accuracy` and its interval from `low`
            to `high`, as measured, and the model's mean `confidence`. Where the labels only bound
            accuracy, it is NaN.
        forecasts: Extrapolated, for as many further labels of each `kind` as there are `added`:
            the `accuracy`, from `low` to `high`; how many of the present labels one is `worth`;
            and with a target, how many are `needed`, or NaN where it is out of reach.
        now: The accuracy with all present labels, on the same curve.
        target: The accuracy that was asked for.
    """

    curve: pd.DataFrame
    forecasts: pd.DataFrame
    now: float
    target: float | None = None

    def to_html(self, path: str | os.PathLike[str]) -> None:
        """Write the plot and the figures, as one file."""
        from ruleout._report.page import render

        write_report(path, render("plan.html", title="Would more labels help?", plan=self))

    def __repr__(self) -> str:
        lines = ["Measured on rows that the model didn't see:\n\n   labels  accuracy  95% interval"]
        for one in self.curve.itertuples():
            is_of_use = one.high - one.low <= WIDEST_USEFUL and not np.isnan(one.accuracy)
            value = f"{one.accuracy:.1%}" if is_of_use else "unknown"
            lines.append(f"{one.labels:>9,}  {value:>8}  {one.low:.1%} to {one.high:.1%}")
        if self.curve["accuracy"].isna().any():
            lines.append(
                "\nThese labels can't measure accuracy, so the rest goes by the model's own\n"
                "confidence, which may flatter it. An audit gives the accuracy."
            )
        lines += ["", f"Extrapolated, from about {self.now:.0%} now:", ""]
        for one in self.forecasts.itertuples():
            lines.append(
                f"  {one.added:,} more {LABEL_KINDS[one.kind]}: {one.accuracy:.0%} "
                f"({one.low:.0%} to {one.high:.0%}). One is worth {roughly(one.worth)} of yours."
            )
            if one.needed > 0:
                lines[-1] += f" To reach {self.target:.0%} takes about {roughly(one.needed)}."
        return "\n".join(lines if self.target is None else [*lines, "", plan_verdict(self)])


def make_plan(job: Job, target: float | None = None) -> Plan:
    """Cross-fit on all labels, a half, a quarter and an eighth."""
    most, n = cross_fit_share(job), len(job.labelled)
    if n < FEWEST_ROWS:
        raise InputError(f"A plan needs {FEWEST_ROWS} labelled rows, and there are {n}.")
    rows = job.labelled[:: round(1 / most)]
    y = job.y[rows]
    points: list[tuple[Any, ...]] = []
    for share in [share for share in most / 2.0 ** np.arange(4) if share * n >= FEWEST_ROWS / 5]:
        part = replace(job, deadline=job.deadline.share(0.5))
        with warnings.catch_warnings(action="ignore" if points else None):
            result, z = cross_predict(part, share, rows)
        if not points:
            label_model = result.label_model
            evidence = Evidence(y, label_model)
        p = special.softmax(z * fit_scale(z.T, evidence.likelihoods)[0], axis=1)
        if not points:
            of_new, start = expected_information(p.T), float(p.mean(axis=0).max())
            of_present = information(evidence.likelihoods, p.T).mean()
        predicted = y.classes[p.argmax(axis=1)]
        estimate = measure(y, predicted, label_model.assumed_selection, label_model).estimate
        if estimate.basis == "agreement":
            raise InputError(
                "These labels are votes or come from rules, so they can't show how accuracy "
                "grows. Add some true labels on random rows, and name them with --trusted."
            )
        # A fold's model sees four fifths of the sample. The rows outside it get all five models.
        count = round(len(result.rows) * (1 - share / most / 5))
        points.append((count, estimate.value, estimate.low, estimate.high, p.max(axis=1).mean()))
    names = ["labels", "accuracy", "low", "high", "confidence"]
    table = pd.DataFrame(points[::-1], columns=names).astype({"accuracy": float})
    curve, forecasts = _curve(table, start, job.y.worth / len(y.classes)), []
    enough = curve.count_for(target, _FARTHEST * n) if target else None
    for kind, informs in of_new.items():
        worth = informs / max(of_present, 1e-9)
        needed = np.nan if enough is None else np.ceil(max(enough - n, 0) / worth)
        forecasts.append((kind, n, *curve.at(n * (1 + worth)), worth, needed))
    names = ["kind", "added", "accuracy", "low", "high", "worth", "needed"]
    return Plan(table, pd.DataFrame(forecasts, columns=names), curve.at(n)[0], target)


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
        headroom = (self._ceiling - best).clip(0) / max(1 - best, 0.02)
        costs += np.clip(3 * np.log(plenty / 2.5), -6, 2) * headroom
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


def _curve(table: pd.DataFrame, start: float, plenty: float) -> Curve:
    """Each point is its measurement and the model's confidence, weighed by their precision."""
    noise = ((table["high"] - table["low"]) / 4).where(table["accuracy"].notna(), np.inf) ** 2
    spread = _CONFIDENCE_SPREAD**2
    gaps = (table["accuracy"] - table["confidence"]).fillna(0) * spread / (spread + noise)
    margin = 2 / np.sqrt(1 / spread + 1 / noise.iloc[-1])
    points = table["labels"].to_numpy(float), (table["confidence"] + gaps).to_numpy()
    return Curve(*points, start, margin * (2 if np.isinf(noise.iloc[-1]) else 1), plenty)
