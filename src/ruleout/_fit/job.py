"""`Job`: what `fit` was given. `TrainingSet`: some of its rows, in memory."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._features.columns import Block, Columns, Matrix
from ruleout._features.copies import with_copies
from ruleout._features.images import Pixels
from ruleout._features.rows import Rows, spread_rows
from ruleout._features.views import Views
from ruleout._labels.evidence import Evidence
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._learners.protocol import Deadline, Options, shuffled_units
from ruleout._learners.registry import Traits

_MOST_HELD_OUT = 10_000
_MOST_HELD_OUT_CELLS = 2**24
_FEWEST_HELD_OUT = 5
_MOST_UNLABELLED = 50_000
FEWEST_ROWS = 1000
# Past this many labelled rows, comparing families on all of them takes long and changes little.
_MOST_ROWS_TO_COMPARE = 250_000


@dataclass(eq=False)
class Job:
    """The rows, their labels, any `times` that the user names, and the classifier's parameters."""

    rows: Rows
    y: Labels
    groups: Ints | None
    options: Options
    selection: Any
    holdout: float
    memory: float
    deadline: Deadline
    checkpoints: str | os.PathLike[str] | None
    weights: Floats | None = None
    times: Array | None = None

    @cached_property
    def is_labelled(self) -> Bools:
        """Whether each row has a label and a weight."""
        return self.y.labelled & (True if self.weights is None else self.weights > 0)

    @cached_property
    def labelled(self) -> Ints:
        return np.flatnonzero(self.is_labelled)

    @cached_property
    def capacity(self) -> int:
        """How many rows fit in memory."""
        return rows_that_fit(self.rows, len(self.y.classes), self.memory)

    @cached_property
    def rows_in_memory(self) -> Ints | None:
        """All rows, or if they are too many, the labelled ones. None if those must be streamed."""
        most = min(self.capacity, _MOST_ROWS_TO_COMPARE)
        if len(self.labelled) > most:
            return None
        if len(self.rows) > most and self.labelled.size:
            return self.labelled
        return np.arange(min(len(self.rows), most))

    def with_copies(self) -> "Job":
        """The same job, in which labelled rows that are copies share a group."""
        groups = with_copies(self.rows, self.groups, self.labelled, min(self.capacity // 2, 8192))
        return self if groups is self.groups else replace(self, groups=groups)

    def take(self, rows: Ints) -> Columns:
        """The rows at these sorted positions."""
        if self.rows_in_memory is None:
            return self.rows.take(rows)
        return self._columns[np.searchsorted(self.rows_in_memory, rows)]

    def places(self, rows: Ints, stream: int) -> Any:
        """A random number from 0 to 1 for each of these rows, the same within a group."""
        groups = None if self.groups is None else self.groups[rows]
        return shuffled_units(len(rows), groups, [self.options.seed, stream])

    def holdout_rows(self, times: Array | None = None) -> Ints:
        """The `holdout` share of the labelled rows: random ones, or the latest by their `times`.

        None are taken where too few would be left.
        """
        n, places = len(self.labelled), self.places(self.labelled, 0)
        if times is not None:
            ages = pd.Series(times[self.labelled][::-1])
            places = ages.rank(method="first", ascending=False, pct=True).to_numpy()[::-1]
        most = min(_MOST_HELD_OUT, _MOST_HELD_OUT_CELLS // len(self.y.classes))
        held = self.labelled[places < min(self.holdout, most / max(n, 1))]
        return held if _FEWEST_HELD_OUT <= len(held) <= n - _FEWEST_HELD_OUT else held[:0]

    def apart_from(self, rows: Ints, held: Ints) -> Ints:
        """Those of the rows that share no group with any of `held`."""
        if self.groups is None:
            return np.setdiff1d(rows, held, assume_unique=True)
        return rows[~np.isin(self.groups[rows], self.groups[held])]

    @cached_property
    def _columns(self) -> Columns:
        assert self.rows_in_memory is not None
        return self.rows.take(self.rows_in_memory)


class TrainingSet:
    """Some of a job's rows, with views fitted to them. Nothing of the rows `held` reaches it.

    Attributes:
        rows: The labelled ones, as positions in the job. `y` and `groups` are theirs.
        all_labels: The whole job's, to count each annotator's statements in.
        traits: What decides which families suit them.
    """

    def __init__(
        self, job: Job, rows: Ints, held: Ints | None = None, options: Options | None = None
    ) -> None:
        held = rows[:0] if held is None else held
        self._job, self._held, self.options = job, held, options or job.options
        rows = job.apart_from(rows, held)
        self.views = Views(job.take(rows), self.options.encoder)
        self._labelled = np.flatnonzero(job.is_labelled[rows])
        self.rows = rows[self._labelled]
        self.y, self.all_labels = job.y[self.rows], job.y
        self.weights = None if job.weights is None else job.weights[self.rows]
        self.groups = None if job.groups is None else job.groups[self.rows]
        n_unlabelled = int((~job.y.labelled).sum())
        n, k = self.y.shape
        self.traits = Traits(self.views, n, k, n_unlabelled, job.deadline.seconds)

    def evidence(self, label_model: LabelModel) -> Evidence:
        return Evidence(self.y, label_model, self.weights)

    def features(self, block: Block) -> Matrix:
        """Of the labelled rows."""
        x = self.views.columns.through(block)
        return x if len(self.rows) == x.shape[0] else x[self._labelled]

    def unlabelled(self, block: Block) -> Matrix | None:
        """The features of the job's rows that have no label; of some, if they are many."""
        return None if self._unlabelled is None else self._unlabelled.through(block)

    @cached_property
    def _unlabelled(self) -> Columns | None:
        job = self._job
        rows = job.apart_from(np.flatnonzero(~job.y.labelled), self._held)
        if not rows.size:
            return None
        return job.rows.take(rows[spread_rows(len(rows), min(job.capacity, _MOST_UNLABELLED))])


def rows_that_fit(rows: Rows, n_classes: int, gigabytes: float) -> int:
    """How many rows the learners can work on at once."""
    if len(rows) <= FEWEST_ROWS:
        return FEWEST_ROWS
    # With many classes the learners work in batches, so their cost stops growing.
    each = _bytes_a_row(rows.take(spread_rows(len(rows), 200))) + 40 * min(n_classes, 100)
    return max(FEWEST_ROWS, int(gigabytes * 2**30 / each))


def _bytes_a_row(columns: Columns) -> float:
    """Roughly, with the copies that the views and the learners make."""
    total = 32.0 * columns.numbers.shape[1]
    total += sum(12 * min(len(column.categories), 128) + 32 for column in columns.categories)
    for column in columns.texts:
        terms = np.mean([3 * min(len(text), 300) + min(len(text), 50_000) / 3 for text in column])
        total += 2400 + 32 * float(terms)
    for index, column in enumerate(columns.images):
        total += 8 * math.prod(Pixels.fit(columns, index).shape) + column[:1].nbytes
    if columns.wide is not None:
        total += 2400 + 32 * columns.wide.nnz / len(columns)
    return total
