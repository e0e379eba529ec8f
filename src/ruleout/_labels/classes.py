"""Class names, and the cells that mention them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError

_COLLECTIONS = (list, tuple, set, frozenset, np.ndarray, range, pd.Series, pd.Index)


@dataclass(frozen=True)
class Mentions:
    """The classes that a column of cells names: row `rows[i]` names `names[codes[i]]`.

    Where there are `counts`, it does so `counts[i]` times; where `negated[i]`, to rule it out.
    """

    argument: str
    n_rows: int
    rows: Ints
    codes: Ints
    names: list[Any]
    negated: Bools | None = None
    counts: Floats | None = None

    def columns(self, classes: Array) -> Ints:
        """Each mention's position in `classes`."""
        position = {name: index for index, name in enumerate(classes.tolist())}
        for code, name in enumerate(self.names):
            if name not in position:
                row = self.rows[np.argmax(self.codes == code)]
                raise InputError(
                    f"Row {row} of {self.argument} names {shown(name)}, which isn't a class."
                    f"{did_you_mean(name, position)} The classes are {listed(classes)}."
                )
        return np.array([position[name] for name in self.names], dtype=np.int64)[self.codes]

    def only(self, kept: Bools | Ints) -> "Mentions":
        """Some of the mentions."""
        negated = None if self.negated is None else self.negated[kept]
        counts = None if self.counts is None else self.counts[kept]
        cells = self.rows[kept], self.codes[kept]
        return Mentions(self.argument, self.n_rows, *cells, self.names, negated, counts)

    def split(self) -> tuple["Mentions", "Mentions"]:
        """Those that aren't negated, and those that are."""
        negated = np.zeros(len(self.rows), dtype=bool) if self.negated is None else self.negated
        return self.only(~negated), self.only(negated)

    def renamed(self, parts: Sequence[Sequence[Any]]) -> "Mentions":
        """With the names `parts[i]`, which may be none or several, in place of `names[i]`."""
        position: dict[Any, int] = {}
        flat = [position.setdefault(name, len(position)) for part in parts for name in part]
        sizes, places = self.places([len(part) for part in parts])
        repeated = self.only(np.repeat(np.arange(len(sizes)), sizes))
        return replace(repeated, codes=np.array(flat, dtype=np.int64)[places], names=list(position))

    def without_unused_names(self) -> "Mentions":
        """With only the names that some row mentions."""
        used, codes = np.unique(self.codes, return_inverse=True)
        return replace(self, codes=codes, names=[self.names[code] for code in used])

    def places(self, lengths: Sequence[int]) -> tuple[Ints, Ints]:
        """If name i has `lengths[i]` parts: each mention's count, and their places among all."""
        each = np.array(lengths, dtype=np.int64)
        sizes = each[self.codes]
        starts = (np.cumsum(each) - each)[self.codes] - (np.cumsum(sizes) - sizes)
        return sizes, np.repeat(starts, sizes) + np.arange(sizes.sum())

    def one_a_row(self) -> "Mentions":
        """Refuse cells with several classes."""
        for row in np.flatnonzero(np.bincount(self.rows) > 1)[:1]:
            raise InputError(f"Row {row} of {self.argument} names several classes. Use one_of.")
        return self


def as_cells(values: Any, argument: str) -> Any:
    """A sequence with one cell a row."""
    if hasattr(values, "__array__") and not isinstance(values, _COLLECTIONS):
        values = np.asarray(values)
    scalar = isinstance(values, str | bytes) or getattr(values, "ndim", 1) == 0
    if scalar or isinstance(values, Mapping | set) or not isinstance(values, Iterable):
        raise InputError(f"{argument} must have one entry a row, but is {shown(values)}.")
    if isinstance(values, pd.Series | pd.Index):
        return values.to_numpy()
    return values if isinstance(values, np.ndarray) else list(values)


def column_names(values: Any) -> list[Any] | None:
    """The headings of a DataFrame of pandas or Polars, or of an Arrow table; else None."""
    if not hasattr(values, "columns"):
        return None
    return list(values.column_names if hasattr(type(values), "column_names") else values.columns)


def mentions(values: Any, argument: str) -> Mentions:
    """Read cells that each hold a class, a collection of classes, or a gap."""
    cells = as_cells(values, argument)
    flat: Any
    if isinstance(cells, np.ndarray) and cells.dtype != object and cells.ndim <= 2:
        flat = cells.ravel()
        rows = np.repeat(np.arange(len(cells)), cells.shape[1] if cells.ndim == 2 else 1)
    else:
        nested = [cell if isinstance(cell, _COLLECTIONS) else (cell,) for cell in cells]
        rows = np.repeat(np.arange(len(nested)), [len(cell) for cell in nested])
        flat = np.fromiter((name for cell in nested for name in cell), object, len(rows))
    try:
        codes, distinct = pd.factorize(flat)
    except TypeError as error:
        raise InputError(f"A cell of {argument} must be a class or a list of classes.") from error
    names = [
        _plain(name, f"Row {rows[np.argmax(codes == code)]} of {argument}")
        if not isinstance(name, str)
        else str(name)
        for code, name in enumerate(distinct)
    ]
    for blank in reversed([code for code, name in enumerate(names) if not str(name).strip()]):
        del names[blank]
        codes = np.where(codes == blank, -1, codes - (codes > blank))
    return Mentions(argument, len(cells), rows[codes >= 0], codes[codes >= 0], names)


def matrix_mentions(matrix: Any, argument: str, classes: list[Any] | None) -> Mentions:
    """Read a mask, or numbers that become `counts`, with a column a class. By default, 0, 1, …"""
    n_rows, width = matrix.shape
    if classes is not None and len(classes) != width:
        raise InputError(f"{argument} has {width} columns, but there are {len(classes)} classes.")
    rows, codes = matrix.nonzero()
    counts = None if matrix.dtype == bool else matrix[rows, codes]
    return Mentions(argument, n_rows, rows, codes, classes or [*range(width)], counts=counts)


def refuse_rows(argument: str, cells: Any, wrong: Bools, why: str) -> None:
    """Refuse the first wrong cell, if there is one. `why` follows its place and its value."""
    for row in np.flatnonzero(wrong)[:1]:
        raise InputError(f"Row {row} of {argument} is {shown(cells[row])}. {why}")


def _plain(name: Any, where: str) -> Any:
    """A class as a Python string, integer or boolean."""
    name = name.item() if isinstance(name, np.generic) else name
    if isinstance(name, float) and name.is_integer():
        return int(name)
    if isinstance(name, float):
        raise InputError(f"Unknown label type: {where} is {name}, a continuous value and no class.")
    if not isinstance(name, str | int):
        raise InputError(f"{where} is {shown(name)}. Name classes with text or whole numbers.")
    return name


def class_array(names: Iterable[Any]) -> Array:
    """Classes in the order given, as an array that changes none of them."""
    if isinstance(names, str):
        raise InputError(f"classes must be a list of names, but is the text {shown(names)}.")
    plain = [_plain(name, "A class") for name in as_cells(names, "classes")]
    if len(set(plain)) < len(plain):
        twice = pd.Index(plain)[pd.Index(plain).duplicated()]
        raise InputError(f"The classes list {listed(twice)} twice. List each class once.")
    if len({type(name) for name in plain}) == 1 and np.array(plain).tolist() == plain:
        return np.array(plain)
    return np.array(plain, dtype=object)


def warn_of_lookalikes(classes: Array) -> None:
    """Point out classes that are probably one class, or a list of others. None is changed."""
    by_key: dict[str, list[Any]] = {}
    for name in classes.tolist():
        by_key.setdefault(str(name).strip().casefold(), []).append(name)
    if alike := [name for names in by_key.values() if len(names) > 1 for name in names]:
        warn(
            f"The classes {listed(alike)} differ only in case, spaces or type, and are kept apart. "
            "Correct them, or pass classes=[...] to confirm."
        )
    for key, names in by_key.items():
        parts = [part.strip() for part in re.split("[;,|]", key)]
        if len(parts) > 1 and all(part in by_key for part in parts):
            warn(f"{shown(names[0])} is taken as one class. To name several, pass them as a list.")
            break


def sorted_classes(names: Iterable[Any]) -> Array:
    """The distinct names as classes: numbers in order, then text in order."""
    return class_array(sorted(set(names), key=lambda name: (isinstance(name, str), name)))
