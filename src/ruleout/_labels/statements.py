"""`Labels`: what each row is known not to be, and where that knowledge came from."""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from scipy import sparse

from ruleout._arrays import Array, Bools, Ints
from ruleout._messages import listed
from ruleout.errors import InputError

MOST_DENSE_CLASSES = 256


class Source(IntEnum):
    """Where a row's statement came from. Where statements unite, the highest source stands."""

    NONE = 0
    DRAWN = 1
    ANSWER = 2
    SHORTLIST = 3
    AUDIT = 4
    TRUE = 5


_SOURCE_NAMES = np.array([source.name.lower() for source in Source])


class Labels:
    """The classes ruled out for each of n rows. `ruleout.labels` and `ruleout.simulate` build it.

    It indexes by row like an array, and `np.asarray` gives the boolean n×K mask. A row is kept
    as the classes that its statement lists, so memory follows the labels given and not n×K.
    """

    ndim = 2

    def __init__(self, named: sparse.csr_array, keeps: Bools, origin: Ints, classes: Array) -> None:
        # A row of `named` holds the candidates where `keeps` is set, else the ruled-out classes.
        self._named = named
        self._keeps = keeps
        self._origin = origin
        self.classes = classes

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and classes."""
        return len(self._keeps), len(self.classes)

    @property
    def mask(self) -> Bools | sparse.csr_array:
        """True where a class is ruled out. A sparse array above 256 classes."""
        if len(self.classes) <= MOST_DENSE_CLASSES:
            return np.asarray(self)
        if not self._keeps.any():
            return self._named.copy()
        return sparse.vstack([sparse.csr_array(part) for _, part in self._blocks()], format="csr")

    @property
    def sizes(self) -> Ints:
        """How many classes each row rules out."""
        named = np.diff(self._named.indptr).astype(np.int64)
        return np.where(self._keeps, len(self.classes) - named, named)

    @property
    def source(self) -> Array:
        """Each row's source: `drawn`, `true`, `shortlist`, `answer`, `audit` or `none`."""
        return _SOURCE_NAMES[self._origin]

    def __len__(self) -> int:
        return len(self._keeps)

    def __getitem__(self, key: Any) -> Any:
        """Rows as `Labels`. One row, or rows and columns, give that part of the mask."""
        if isinstance(key, tuple):
            if not all(part is Ellipsis or _is_full_slice(part) for part in key[1:]):
                return np.asarray(self)[key]
            key = key[0]
        if isinstance(key, int | np.integer):
            return np.asarray(self[[key]])[0]
        direct = isinstance(key, slice) or (isinstance(key, np.ndarray) and key.dtype.kind == "i")
        rows = key if direct else np.arange(len(self))[key]
        return Labels(self._named[rows], self._keeps[rows], self._origin[rows], self.classes)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        mask = self._named.toarray() ^ self._keeps[:, None]
        return mask if dtype is None else mask.astype(dtype)

    def __repr__(self) -> str:
        counts = np.bincount(self._origin, minlength=len(Source))
        kinds = [f"{n:,} {name}" for name, n in zip(_SOURCE_NAMES, counts, strict=True) if n]
        return f"<Labels: {len(self):,} rows, {len(self.classes):,} classes; {', '.join(kinds)}>"

    def _blocks(self, cells: int = 2**22) -> Iterator[tuple[slice, Bools]]:
        """The mask in blocks of rows, each of at most `cells` cells."""
        step = max(1, cells // len(self.classes))
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            yield rows, np.asarray(self[rows])

    def _excludes(self, columns: Ints) -> Bools:
        """Whether each row rules out the class at its entry of `columns`."""
        rows = np.repeat(np.arange(len(self)), np.diff(self._named.indptr))
        named = np.zeros(len(self), dtype=bool)
        named[rows[self._named.indices == columns[rows]]] = True
        return named ^ self._keeps

    def _over(self, classes: Array) -> "Labels":
        """The same statements over `classes`, which must hold every class of these labels."""
        position = {name: index for index, name in enumerate(classes.tolist())}
        if unknown := [name for name in self.classes.tolist() if name not in position]:
            raise InputError(
                f"The labels have classes that aren't known here: {listed(unknown)}. "
                f"The known classes are {listed(classes)}."
            )
        moved = np.array([position[name] for name in self.classes.tolist()], dtype=np.int64)
        named = sparse.csr_array(
            (self._named.data, moved[self._named.indices], self._named.indptr),
            shape=(len(self), len(classes)),
        )
        return Labels(named, self._keeps, self._origin, classes)


def _is_full_slice(key: object) -> bool:
    return isinstance(key, slice) and key == slice(None)


def statements(
    rows: Ints, columns: Ints, n_rows: int, classes: Array, source: Source, keeps: bool
) -> Labels:
    """Labels in which row `rows[i]` names class `columns[i]`. Other rows say nothing."""
    named = sparse.csr_array(
        (np.ones(len(rows), dtype=bool), (rows, columns)), shape=(n_rows, len(classes))
    )
    speaks = np.diff(named.indptr) > 0
    return Labels(named, speaks & keeps, (speaks * source).astype(np.int8), classes)


def unite(parts: Sequence[Labels], items: Ints | None = None) -> Labels:
    """Join statements: a class is ruled out where any of them rules it out.

    The parts share their rows and classes. With `items`, which numbers each row's item from 0,
    the result has one row an item. It may hold contradictions: rows whose size is K.
    """
    items = np.arange(len(parts[0])) if items is None else items
    n_items = int(items.max(initial=-1)) + 1
    owner = np.tile(items, len(parts))
    named = sparse.vstack([part._named for part in parts], format="csr").astype(np.int32)
    keeps = np.concatenate([part._keeps for part in parts])

    def count(chosen: Bools) -> sparse.csr_array:
        at = np.flatnonzero(chosen)
        ones = np.ones(len(at), dtype=np.int32)
        return sparse.csr_array((ones, (owner[at], at)), shape=(n_items, len(owner))) @ named

    shortlists = np.bincount(owner[keeps], minlength=n_items)
    candidates = count(keeps)
    candidates.data = candidates.data == np.repeat(shortlists, np.diff(candidates.indptr))
    ruled_out = count(~keeps).astype(bool)
    united = (candidates > ruled_out) + ruled_out.multiply((shortlists == 0)[:, None])
    united = sparse.csr_array(united, dtype=bool)
    united.eliminate_zeros()

    origin = np.zeros(n_items, dtype=np.int8)
    np.maximum.at(origin, owner, np.concatenate([part._origin for part in parts]))
    result = Labels(united, shortlists > 0, origin, parts[0].classes)
    origin[result.sizes == 0] = Source.NONE
    return result
