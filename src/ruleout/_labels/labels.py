"""`Labels`: the statements on n items, and their union, which is the papers' mask."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from ruleout._arrays import Array, Bools, Ints
from ruleout._labels.statements import SOURCE_NAMES, Source, Statements, ruled_out
from ruleout._labels.trust import Trust
from ruleout._messages import listed
from ruleout.errors import InputError

MOST_DENSE_CLASSES = 256
_UNKNOWN = Trust()


class Labels:
    """What is said of each of n rows. `ruleout.labels` and `ruleout.simulate` build it.

    It keeps every statement, and shows their union: it indexes by row like an array, and
    `np.asarray` gives the boolean n×K mask of the classes that any statement rules out. Where
    a row's statements rule out every class, the mask leaves those that fewest of them do.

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
        contradicted: Bools | None = None,
        trust: Trust = _UNKNOWN,
    ) -> None:
        # The union, in the form of `Statements`. Without those, it is each row's one statement.
        self._named, self._keeps, self._origin = named, keeps, origin
        self._several, self._trust = statements, trust
        self._contradicted = np.zeros(len(keeps), bool) if contradicted is None else contradicted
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
        """Each row's source: `drawn`, `true`, `shortlist`, `answer`, `audit`, `vote`, `none`."""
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
        return Labels(*union, self.classes, several, self._contradicted[rows], self._trust)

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

    @property
    def _labelled(self) -> Bools:
        """The rows of which something is said, though it may come to a tie."""
        return (self.sizes > 0) | self._contradicted

    @property
    def _worth(self) -> float:
        """About how many true labels would tell as much.

        One "not" label tells 1/(K−1) of what a true one does to a sure model, and the square of
        that to one that knows nothing. This lies between the two.
        """
        k = len(self.classes)
        return float((self.sizes / np.sqrt(k - self.sizes)).sum()) / (k - 1)

    def _fallible(self, has_matrix: bool = False) -> Bools:
        """The statements whose errors are to be learned. A selection matrix has its own."""
        said = self._statements
        drawn = (said.source == Source.DRAWN) & has_matrix
        telling = (said.sizes > 0) & (said.sizes < len(self.classes))
        return np.isnan(self._trust.rates(said)) & telling & ~drawn

    def _where(self, kept: Bools) -> "Labels":
        """The same rows, with only some of their statements."""
        if kept.all():
            return self
        return united(self._statements[kept], len(self), self.classes, self._trust)

    def _trusting(self, trust: Trust) -> "Labels":
        """The same statements, with more known of their errors."""
        trust, labels = self._trust | trust, copy.copy(self)
        if trust.names != self._trust.names and self._contradicted.any():
            return united(self._statements, len(self), self.classes, trust)
        labels._trust = trust
        return labels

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
        union = over(self._named), self._keeps, self._origin
        return Labels(*union, classes, several or None, self._contradicted, self._trust)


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


def gather(parts: Sequence[Statements], n_items: int, classes: Array) -> Labels:
    """All the parts' statements. Those of rules become votes."""
    every = Statements.joined(parts)
    if not every.by_name.any():
        found = united(every, n_items, classes)
        if np.diff(every.item).all() and (every.count == 1).all() and not found._contradicted.any():
            found._several = None  # The union says it all.
        return found
    source = np.where(every.rules[every.by.codes], np.int8(Source.VOTE), every.source)
    return united(replace(every, source=source), n_items, classes)


def united(said: Statements, n_items: int, classes: Array, trust: Trust = _UNKNOWN) -> Labels:
    """Statements with their union."""
    named, keeps, origin, contradicted = said.union(n_items, trust.covers(said))
    return Labels(named, keeps, origin, classes, said, contradicted, trust)
