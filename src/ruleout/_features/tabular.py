"""Blocks for numbers and categories."""

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.columns import Block, Columns, Matrix, leaves
from ruleout._features.schema import Schema
from ruleout._io.cells import folded
from ruleout._io.model_file import stored
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

# The most levels of one column, in a dense block and in a sparse one.
DENSE_LEVELS, ALL_LEVELS = 128, 100_000
_SAMPLE = 10_000
CLIP = 12.0
_MANY = 0.2
# Among as many levels as a dense block takes, the rare ones were left out on purpose.
_MANY_AMONG_THOSE = 0.9


@stored("scaled")
@dataclass(frozen=True)
class Scaled:
    """Numbers around 0 at a scale of 1, and a flag for each column that has gaps.

    A column with a long tail first goes through asinh((x − middle) / knee); its `knee` is above 0.
    """

    middle: Floats
    knee: Floats
    mean: Floats
    scale: Floats
    gaps: Ints

    @classmethod
    def fit(cls, columns: Columns) -> "Scaled":
        rows = np.random.default_rng(0).permutation(len(columns))[:_SAMPLE]
        x: Floats = columns.numbers[np.sort(rows)].astype(np.float64)
        middle, knee = np.array([_tail(column) for column in x.T]).T
        x = _compress_tails(x, middle, knee)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            mean = np.nan_to_num(np.nanmean(x, axis=0))
            # A column that is nearly constant would blow up if scaled by its deviation alone.
            scale = np.fmax(np.nanstd(x, axis=0), (np.nanmax(x, axis=0) - np.nanmin(x, axis=0)) / 6)
        gaps = np.flatnonzero(np.isnan(x).any(axis=0))
        return cls(middle, knee, mean, _nonzero_scale(scale, mean), gaps)

    def pooled(self, columns: Columns, share: float) -> "Scaled":
        """Update the means and scales with these rows, which are this share of all so far."""
        x = np.ma.masked_invalid(_compress_tails(columns.numbers, self.middle, self.knee))
        constant = self.scale == _nonzero_scale(0 * self.mean, self.mean)
        empty = constant & (self.mean == 0) & np.isin(np.arange(len(constant)), self.gaps)
        shares = np.where(empty, 1, share) * (x.count(axis=0) > 0)
        step = x.mean(axis=0).filled(0) - self.mean
        before = np.where(constant, 0, self.scale**2) + shares * step**2
        variance = (1 - shares) * before + shares * x.var(axis=0).filled(0)
        mean, gaps = self.mean + shares * step, np.flatnonzero(x.count(axis=0) < len(x))
        gaps = np.append(self.gaps, np.setdiff1d(gaps, self.gaps))
        return replace(self, mean=mean, scale=_nonzero_scale(np.sqrt(variance), mean), gaps=gaps)

    def __call__(self, columns: Columns) -> Floats:
        width = len(self.mean)
        out = np.empty((len(columns), width + len(self.gaps)), dtype=np.float32)
        step = max(1, 2**17 // width)
        for start in range(0, len(columns), step):
            x = _compress_tails(columns.numbers[start : start + step], self.middle, self.knee)
            x -= self.mean
            x /= self.scale
            missing = np.isnan(x)
            x[missing] = 0
            out[start : start + step, :width] = x.clip(-CLIP, CLIP, out=x)
            out[start : start + step, width:] = missing[:, self.gaps]
        return out


def _nonzero_scale(scale: Floats, mean: Floats) -> Floats:
    """A constant column is scaled by its size."""
    return np.where(scale > 1e-12 * np.abs(mean), scale, np.maximum(np.abs(mean), 1))


def _tail(column: Floats) -> tuple[float, float]:
    """The middle and the knee of a column. The knee is 0 unless a few values dwarf the rest."""
    values = np.unique(column[~np.isnan(column)])
    if len(values) < 8:
        return 0.0, 0.0
    low, middle, high = values[[len(values) // 4, len(values) // 2, 3 * len(values) // 4]]
    if values[-1] - values[0] <= 6 * (high - low):
        return 0.0, 0.0
    if values[0] >= 0 and values[-1] - high > 3 * (low - values[0]) and middle < 3 * (high - low):
        return 0.0, values[len(values) // 10 + 1]
    return middle, high - low


def _compress_tails(numbers: Array, middle: Floats, knee: Floats) -> Floats:
    x, tailed = numbers.astype(np.float64), np.flatnonzero(knee)
    x[:, tailed] = np.arcsinh((x[:, tailed] - middle[tailed]) / knee[tailed])
    return x


def levels_of(columns: Columns, most: int) -> list[list[str]]:
    """Each column's commonest levels. Past `most`, those seen only once are left out."""
    return [_commonest(column, most) for column in columns.categories]


def _commonest(column: pd.Categorical, most: int) -> list[str]:
    counts = {level: n for level, n in column.value_counts().items() if n}
    least = 2 if len(counts) > min(most, DENSE_LEVELS) else 1
    levels, usual = [], dict[str, int]()
    for level in sorted(counts, key=lambda level: (-counts[level], level))[:most]:
        # A word's rare spellings are read as its usual one.
        key = _spelling(level)
        is_variant = len(key) > 2 and 3 * counts[level] <= usual.setdefault(key, counts[level])
        if counts[level] >= least and not is_variant:
            levels.append(level)
    return levels


def _spelling(level: str) -> str:
    """A level without its case, extra spaces and final period."""
    return re.sub(r"(?<=[^\W\d])\.$", "", folded(level))


class Levels:
    """A block that knows the levels of each column of categories."""

    levels: list[list[str]]

    def codes(self, columns: Columns) -> list[Ints]:
        """Each row's place among its column's levels; −1 if unseen, and past the end for a gap.

        A level that is new only in its case, spacing or a final period is the commonest like it.
        """
        codes = []
        for index, (column, levels) in enumerate(zip(columns.categories, self.levels, strict=True)):
            places = pd.Index(levels, dtype=object).get_indexer(column.categories)
            new = np.intersect1d(np.flatnonzero(places < 0), column.codes)
            places[new] = [self.place_of_variant(index, name) for name in column.categories[new]]
            codes.append(np.append(places, len(levels))[column.codes])
        return codes

    def place_of_variant(self, column: int, name: str) -> int:
        """The place of the level that the name is another spelling of, or −1."""
        return self._folded[column].get(_spelling(name), -1)

    @cached_property
    def _folded(self) -> list[dict[str, int]]:
        return [
            {_spelling(level): place for place, level in reversed([*enumerate(levels)])}
            for levels in self.levels
        ]


@stored("one-hot")
@dataclass(frozen=True)
class OneHot(Levels):
    """A column for each level, and one for a gap. An unseen level sets none."""

    levels: list[list[str]]
    dense: bool

    def __call__(self, columns: Columns) -> Matrix:
        blocks = []
        for codes, levels in zip(self.codes(columns), self.levels, strict=True):
            rows = np.flatnonzero(codes >= 0)
            ones = np.ones(len(rows), dtype=np.float32)
            shape = len(codes), len(levels) + 1
            blocks.append(sparse.csr_array((ones, (rows, codes[rows])), shape=shape))
        joined = sparse.hstack(blocks, format="csr")
        return joined.toarray() if self.dense else joined


@stored("coded")
@dataclass(frozen=True)
class Coded(Levels):
    """What trees take: each category as a whole number, then the numbers as they are."""

    levels: list[list[str]]

    def __call__(self, columns: Columns) -> Array:
        codes = [one + 1.0 for one in self.codes(columns)]
        return np.column_stack([*codes, columns.numbers]).astype(np.float64, copy=False)


@stored("wide")
@dataclass(frozen=True)
class Wide:
    """A sparse matrix. Where `damped`, its values go through asinh, which tames counts."""

    damped: bool

    def __call__(self, columns: Columns) -> Matrix:
        assert columns.wide is not None
        return columns.wide.arcsinh() if self.damped else columns.wide


@stored("raw")
@dataclass(frozen=True)
class Raw:
    """An array's values as they are, so that no ID is rounded. Images get their channels first."""

    def __call__(self, columns: Columns) -> Array:
        if columns.images:
            images = columns.images[0].transpose(0, 3, 1, 2)
            return images / np.float32(255) if images.dtype == np.uint8 else np.array(images)
        values = columns.numbers if columns.wide is None else columns.wide.toarray()
        if (gaps := np.argwhere(np.isnan(values))).size:
            raise InputError(
                f"Row {gaps[0, 0]} of X holds NaN in column {gaps[0, 1]}, and a module of your own "
                "gets the numbers as they are. Fill the gaps first."
            )
        return np.array(values)


def warn_of_unseen(views: Iterable[Block], schema: Schema, columns: Columns) -> None:
    """`views` are a model's, and `columns` some of the rows that it is asked about."""
    blocks = [block for view in views for block in leaves(view) if isinstance(block, Levels)]
    if not blocks:
        return
    block = max(blocks, key=lambda one: sum(map(len, one.levels)))
    names = schema.named_as("category")
    for name, column, levels, codes in zip(
        names, columns.categories, block.levels, block.codes(columns), strict=True
    ):
        unseen, filled = codes < 0, np.count_nonzero(codes != len(levels))
        many = _MANY if len(levels) < DENSE_LEVELS else _MANY_AMONG_THOSE
        if levels and unseen.sum() > many * filled:
            warn(
                f"Column {shown(name)} has values that the model doesn't know, such as "
                f"{shown(column[unseen][0])}, in more than {many:.0%} of its filled cells. They "
                f"tell it nothing. It knows {listed(levels, 3)}: spell them so, or fit anew."
            )
