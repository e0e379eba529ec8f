"""What a suite of benchmarks is made of, and the measurements that several share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

import ruleout


class Peer(partial):
    """A method that is there for comparison. It runs with `--peers`, once for each version."""


@dataclass(frozen=True)
class Case:
    """One piece of work.

    Attributes:
        title: Its name on the results page.
        methods: Given a seed, returns a function for each method, which returns figures by name.
        seeds: How many seeds it gets unless `--seeds` says otherwise.
    """

    title: str
    methods: Callable[[int], dict[str, Callable[[], dict[str, float]]]]
    seeds: int = 1


@dataclass(frozen=True)
class Suite:
    """Cases that share a section of the results page.

    Attributes:
        name: Its name on the command line, and that of its results files.
        title: The section's heading.
        text: The section's account of the data and the method.
        cases: The cases, by their names on the command line.
        figures: The heading of each figure that the page shows.
        across: Whether the first figure gets a column for each case, and the others only a mean.
        off_page: Cases that the page leaves out. With all of them, it only names the suite.
        average: How the seeds' figures are combined.
        accuracies: The figures that a change must not lower.
        targets: Each tells whether it is met, given the figures by case and method of the code
            that is measured, and those of version 0.2.0.
    """

    name: str
    title: str
    text: str
    cases: dict[str, Case]
    figures: dict[str, str]
    across: bool = False
    off_page: tuple[str, ...] = ()
    average: str = "mean"
    accuracies: tuple[str, ...] = ()
    targets: dict[str, Callable[[pd.DataFrame, pd.DataFrame], bool]] = field(default_factory=dict)


def of(figures, figure, cases=None, method="ruleout"):
    """One method's figure in these cases. Raises KeyError if one of them wasn't measured."""
    values = figures[figure].xs(method, level="method").dropna()
    return values if cases is None else values[cases]


def time_share(most, cases, figure="seconds"):
    """The target that the cases together take at most that share of version 0.2.0's time."""
    return lambda now, old: of(now, figure, cases).sum() <= most * of(old, figure, cases).sum()


def at_least(least, figure, cases):
    """The target that the cases' mean reaches a figure, to one decimal."""
    return lambda now, old: round(of(now, figure, cases).mean(), 1) >= least


def timed(function, *arguments, **options):
    """Return the function's result and the CPU seconds that it took."""
    started = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - started


def percent(flags):
    return 100 * float(np.mean(flags))


def calibration_gap(confidence, right):
    """The mean gap between confidence and accuracy over ten equally full bins, in points."""
    confidence, right = np.asarray(confidence, float), np.asarray(right, float)
    bins = np.array_split(np.argsort(confidence, kind="stable"), 10)
    return 100 * np.mean([abs(confidence[rows].mean() - right[rows].mean()) for rows in bins])


def fit_and_test(data, y, seed, **options):
    """Fit on the rows of `data` with the labels `y`, and score on its test rows.

    `renamed` is the accuracy under the best one-to-one renaming of the predicted classes.
    """
    classifier = ruleout.RuleOutClassifier(random_state=seed, **options)
    _, seconds = timed(classifier.fit, data.x, y)
    proba = classifier.predict_proba(data.x_test)
    predictions = classifier.classes_[proba.argmax(axis=1)]
    right = predictions == data.truth_test
    counts = pd.crosstab(predictions, data.truth_test).to_numpy()
    return {
        "test": percent(right),
        "renamed": 100 * counts[linear_sum_assignment(-counts)].sum() / len(right),
        "gap": calibration_gap(proba.max(axis=1), right),
        "seconds": seconds,
    }
