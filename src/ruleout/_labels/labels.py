"""`Labels`: the statements on n items, and their union, which is the papers' mask."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ruleout._arrays import Array, Bools, Ints
from ruleout._labels.statements import SOURCE_NAMES, Source, Statements, ruled_out
from ruleout._messages import listed
from ruleout.errors import InputError

MOST_DENSE_CLASSES = 256


class Labels:
    """What is said of each of n rows. `ruleout.labels` and `ruleout.simulate` build it.

    It keeps every statement, and shows their union: it indexes by row like an array, and
    `np.asarray` gives the boolean n×K mask of the classes that any statement rules out.

    Example:
        >>> import ruleout
        >>> y = ruleout.labels(not_=["cat", ["cat", "dog"], None], is_=[None, None, "fox"])
        >>> y
        <Labels: 3 rows, 3 classes; 2 drawn, 1 true>
        >>> y.mask[1].tolist()
        [True, True, False]
    """

    ndim = 2

    def __init__(
        self,
        named: sparse.csr_array,
        keeps: Bools,
        origin: Ints,
        classes: Array,
        statements: Statements | None = None,
    ) -> None:
        # The union, in the form of `Statements`. Without those, it is each row's one statement.
        self._named, self._keeps, self._origin = named, keeps, origin
        self._several = statements
        self.classes = classes

    @property
    def _statements(self) -> Statements:
        if self._several is not None:
            return self._several
        return Statements.one_each(self._named, self._keeps, self._origin)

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
        return ruled_out(self._named, self._keeps)

    @property
    def source(self) -> Array:
        """Each row's source: `drawn`, `true`, `shortlist`, `answer`, `audit` or `none`."""
        return SOURCE_NAMES[self._origin]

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
        several = self._several
        if several is not None:
            several = several.about(
                np.arange(len(self))[rows] if isinstance(rows, slice) else rows % len(self)
            )
        union = self._named[rows], self._keeps[rows], self._origin[rows]
        return Labels(*union, self.classes, several)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        mask = self._named.toarray() ^ self._keeps[:, None]
        return mask if dtype is None else mask.astype(dtype)

    def __repr__(self) -> str:
        counts = np.bincount(self._origin, minlength=len(Source))
        kinds = [f"{n:,} {name}" for name, n in zip(SOURCE_NAMES, counts, strict=True) if n]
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

    def _only(self, rows: Bools) -> "Labels":
        """The union of these rows' statements. The other rows say nothing."""
        named = sparse.csr_array(self._named.multiply(rows[:, None]))
        named.eliminate_zeros()
        return Labels(named, self._keeps & rows, self._origin * rows, self.classes)

    def _over(self, classes: Array) -> "Labels":
        """The same statements over `classes`, which must hold every class of these labels."""
        position = {name: index for index, name in enumerate(classes.tolist())}
        if unknown := [name for name in self.classes.tolist() if name not in position]:
            raise InputError(
                f"The labels have classes that aren't known here: {listed(unknown)}. "
                f"The known classes are {listed(classes)}."
            )
        moved = np.array([position[name] for name in self.classes.tolist()], dtype=np.int64)

        def over(named: sparse.csr_array) -> sparse.csr_array:
            cells = named.data, moved[named.indices], named.indptr
            return sparse.csr_array(cells, shape=(named.shape[0], len(classes)))

        several = self._several and replace(self._several, named=over(self._several.named))
        return Labels(over(self._named), self._keeps, self._origin, classes, several or None)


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


def gather(parts: Sequence[Labels], items: Ints | None = None) -> Labels:
    """All the statements of parts that share their rows and classes.

    With `items`, which numbers each row's item from 0, the result has one row an item. Its union
    may hold contradictions: rows whose size is K.
    """
    items = np.arange(len(parts[0])) if items is None else items
    each = [part._statements for part in parts]
    every = Statements.joined([replace(one, item=items[one.item]) for one in each])
    plain = all(part._several is None for part in parts) and np.diff(every.item).all()
    union = every.union(int(items.max(initial=-1)) + 1)
    return Labels(*union, parts[0].classes, None if plain else every)
