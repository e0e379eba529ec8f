"""A data set with true labels, and its split into training, validation and test rows."""

import math
import zlib
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_X_y

from ruleout._arrays import Array, Floats, Ints
from ruleout.errors import InputError

_FEWEST_ROWS = 20
_HELD_OUT = 0.1


class Dataset:
    """Rows with true classes, from which an experiment simulates ruled-out labels.

    Args:
        name: What the results call it.
        x: Numbers, as (rows, features) or as images (rows, height, width[, channels]).
        y: Each row's true class.
        x_test: The test rows. Without them, each trial draws 10% of the rows.
        y_test: Their true classes.
        standardize: Give each feature mean 0 and variance 1 over a trial's training rows, and
            fill its gaps (NaN) with the mean.
        partial: Flag the results as coming from a part of the published data set.
    """

    def __init__(
        self,
        name: str,
        x: Any,
        y: Any,
        x_test: Any = None,
        y_test: Any = None,
        *,
        standardize: bool = False,
        partial: bool = False,
    ) -> None:
        if (x_test is None) != (y_test is None):
            raise InputError(f"{name}: give both x_test and y_test, or neither.")
        self.name, self.standardize, self.partial = name, standardize, partial
        self.x, self.y = self._check(x, y)
        self.x_test: Floats | None = None
        self.y_test: Array | None = None
        if x_test is not None:
            self.x_test, self.y_test = self._check(x_test, y_test)
        if len(self.x) < _FEWEST_ROWS:
            raise InputError(f"{name} has {len(self.x)} rows, and needs {_FEWEST_ROWS} or more.")
        if self.x_test is not None and self.x_test.shape[1:] != self.x.shape[1:]:
            raise InputError(f"{name}: x has shape {self.x.shape}, but x_test {self.x_test.shape}.")
        self.classes = np.unique(self.y if self.y_test is None else np.append(self.y, self.y_test))
        if len(self.classes) < 2:
            raise InputError(f"{name} has one class, and ruling out needs two or more.")

    def __repr__(self) -> str:
        return f"<Dataset {self.name}: {len(self.x):,} rows, {len(self.classes)} classes>"

    def _check(self, x: Any, y: Any) -> tuple[Floats, Array]:
        x = x.toarray() if hasattr(x, "toarray") else x
        finite = "allow-nan" if self.standardize else True
        try:
            x, y = check_X_y(x, y, dtype="f4", order="C", allow_nd=True, ensure_all_finite=finite)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.name}: {error}") from error
        if pd.isna(y).any():
            raise InputError(f"{self.name}: y has gaps. Drop the rows without a class.")
        return x, y.astype(str) if y.dtype == object else y

    @cached_property
    def fingerprint(self) -> str:
        """A checksum of the data, which is part of each stored run's name."""
        parts = [part for part in (self.x, self.y, self.x_test, self.y_test) if part is not None]
        sums = [zlib.crc32(np.ascontiguousarray(part).view(np.uint8).data) for part in parts]
        return f"{self.x.shape} {self.standardize} {sums}"

    def split(self, seed: int, most_rows: int | None = None) -> dict[str, tuple[Floats, Ints]]:
        """A trial's train, validation and test rows: their features, and their classes from 0."""
        rows = np.random.default_rng(seed).permutation(len(self.x))
        x_test, y_test = self.x_test, self.y_test
        if x_test is None or y_test is None:
            test, rows = np.split(rows, [math.ceil(_HELD_OUT * len(rows))])
            x_test, y_test = self.x[test], self.y[test]
        validation, rows = np.split(rows, [math.ceil(_HELD_OUT * len(rows))])
        xs = [self.x[rows[:most_rows]], self.x[validation], x_test]
        ys = map(self.classes.searchsorted, [self.y[rows[:most_rows]], self.y[validation], y_test])
        if self.standardize:
            known = np.ma.masked_invalid(xs[0].astype(np.float64))
            mean, spread = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
            spread[spread == 0] = 1
            xs = [np.nan_to_num((x - mean) / spread).astype(np.float32) for x in xs]
        return dict(zip(("train", "validation", "test"), zip(xs, ys, strict=True), strict=True))
