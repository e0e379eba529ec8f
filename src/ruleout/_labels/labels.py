"""`Labels`: the statements on n items, and views of them such as the papers' mask."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy
from scipy import sparse

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._labels.information import information
from ruleout._labels.statements import SOURCE_NAMES, Source, Statements, Union, count_ruled_out
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

MOST_DENSE_CLASSES = 256
_FEWEST_CHECKS = 5


@dataclass(frozen=True, eq=False, repr=False)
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

    statements: Statements
    n_items: int
    classes: Array
    # The share of wrong statements, where the user states it.
    label_errors: float | None = None

    ndim: ClassVar[int] = 2

    @property
    def shape(self) -> tuple[int, int]:
        """Rows and classes."""
        return self.n_items, len(self.classes)

    @property
    def mask(self) -> Bools | sparse.csr_array:
        """True where a class is ruled out. A sparse array above 256 classes."""
        if len(self.classes) <= MOST_DENSE_CLASSES:
            return np.asarray(self)
        if not self.union.is_candidate_set.any():
            return self.union.listed.copy()
        return sparse.vstack([sparse.csr_array(part) for _, part in self.blocks()], format="csr")

    @property
    def sizes(self) -> Ints:
        """How many classes each row rules out."""
        return count_ruled_out(self.union.listed, self.union.is_candidate_set)

    @property
    def source(self) -> Array:
        """Each row's source: `drawn`, `true`, `shortlist`, `answer`, `audit`, `vote`, `none`."""
        return SOURCE_NAMES[self.union.source]

    def __len__(self) -> int:
        return self.n_items

    def __getitem__(self, key: Any) -> Any:
        """Rows as `Labels`. One row, or rows and columns, give that part of the mask."""
        if isinstance(key, tuple):
            if not all(p is ... or (isinstance(p, slice) and p == slice(None)) for p in key[1:]):
                return np.asarray(self)[key]
            key = key[0]
        if isinstance(key, int | np.integer):
            return np.asarray(self[[key]])[0]
        rows = np.arange(*key.indices(len(self))) if isinstance(key, slice) else self._rows[key]
        return replace(self, statements=self.statements.about(rows), n_items=len(rows))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        mask = self.union.listed.toarray() ^ self.union.is_candidate_set[:, None]
        return mask if dtype is None else mask.astype(dtype)

    def __repr__(self) -> str:
        counts = np.bincount(self.union.source, minlength=len(Source))
        kinds = [f"{n:,} {name}" for name, n in zip(SOURCE_NAMES, counts, strict=True) if n]
        return f"<Labels: {len(self):,} rows, {len(self.classes):,} classes; {', '.join(kinds)}>"

    # The rest is for ruleout's own use, and isn't in the manual.

    @cached_property
    def union(self) -> Union:
        return self.statements.union(self.n_items)

    @cached_property
    def _rows(self) -> Ints:
        return np.arange(self.n_items)

    @property
    def contradicted(self) -> Bools:
        """The rows whose statements together rule out every class."""
        return self.union.contradicted

    @property
    def labelled(self) -> Bools:
        """The rows of which something is said, though it may rule nothing out."""
        return (self.sizes > 0) | self.contradicted | self.is_from(Source.ANSWER)

    @property
    def has_trusted_label(self) -> Bools:
        """The rows with a trusted statement."""
        return np.bincount(self.statements.item, self.statements.trusted, len(self)) > 0

    @property
    def has_true_label(self) -> Bools:
        """The rows whose class is given. Tied true labels leave it open."""
        return self.is_from(Source.TRUE) & (self.sizes == len(self.classes) - 1)

    @property
    def without_votes(self) -> "Labels":
        return self.where(~self.statements.is_vote)

    @property
    def without_overruled(self) -> "Labels":
        return self.where(~self.statements.is_overruled)

    @property
    def worth(self) -> float:
        """About how many true labels would tell as much.

        A weak label tells a sure model the square root of what it tells one that knows nothing.
        This lies between the two.
        """
        sample = self[:: len(self) * len(self.classes) // 2**19 + 1]
        return len(self) * float(np.mean(information(1e-9 + ~np.asarray(sample).T) ** 0.75))

    @property
    def is_checked(self) -> Bools:
        """Whether anyone but a rule speaks of each item."""
        statements = self.statements
        return np.bincount(statements.item, statements.source != Source.RULE, len(self)) > 0

    @cached_property
    def unchecked_classes(self) -> Array:
        """The classes that rules vote for, and that the checked items lack beyond chance.

        People label what their rules miss, and such items are no fair sample to judge by.
        """
        checked, is_rule = self.is_checked, self.statements.source == Source.RULE
        if not (checked.any() and np.any(~checked[self.statements.item])):
            return self.classes[:0]
        rules, n, k = self.where(is_rule), checked.sum(), len(self.classes)
        votes, counts = rules._class_counts(), self.where(~is_rule)._class_counts()
        fair = n * np.minimum(votes / max(votes.sum(), 1), 1 / k)
        scarce = counts < fair / 2
        # A class may just be rare. Then the sample still has its share of the class's votes, and
        # a few of its items.
        seen = np.stack([rules[checked]._class_counts(), counts])
        due = np.stack([n * votes / len(self), fair.clip(max=_FEWEST_CHECKS)])
        deviance = 2 * scipy.special.kl_div(np.minimum(seen, due), due)[:, scarce].sum()
        return self.classes[scarce & (deviance > scipy.special.chdtri(k / 2, 0.01))]

    def _class_counts(self) -> Floats:
        """How many labelled items each class has, if an item is shared among its candidates."""
        blocks = (~mask[mask.any(axis=1)] for _, mask in self.blocks())
        return np.sum([(1 / block.sum(axis=1)) @ block for block in blocks], axis=0)

    def is_from(self, *sources: Source) -> Bools:
        """The rows whose union has one of these sources."""
        return np.isin(self.union.source, sources)

    def blocks(self, cells: int = 2**22) -> Iterator[tuple[slice, Bools]]:
        """The mask in blocks of rows, each of at most `cells` cells."""
        step = max(1, cells // len(self.classes))
        for start in range(0, len(self), step):
            rows = slice(start, start + step)
            yield rows, self.union.listed[rows].toarray() ^ self.union.is_candidate_set[rows, None]

    def excludes(self, columns: Ints) -> Bools:
        """Whether each row rules out the class at its entry of `columns`."""
        cells = self.union.listed
        rows = np.repeat(self._rows, np.diff(cells.indptr))
        is_listed = np.zeros(len(self), dtype=bool)
        is_listed[rows[cells.indices == columns[rows]]] = True
        return is_listed ^ self.union.is_candidate_set

    def where(self, kept: Bools) -> "Labels":
        """The same rows, with only the statements that are `kept`."""
        return self if kept.all() else replace(self, statements=self.statements[kept])

    def by_statement(self) -> "Labels":
        """A row for each statement."""
        n = len(self.statements)
        return replace(self, statements=replace(self.statements, item=np.arange(n)), n_items=n)

    def with_classes(self, classes: Array) -> "Labels":
        """The same statements over `classes`, which must hold every class of these labels."""
        position = {name: index for index, name in enumerate(classes.tolist())}
        if unknown := [name for name in self.classes.tolist() if name not in position]:
            raise InputError(f"Some classes aren't known here: {listed(unknown)}.")
        moved = np.array([position[name] for name in self.classes.tolist()], dtype=np.int64)
        old = self.statements.listed
        new = sparse.csr_array(
            (old.data, moved[old.indices], old.indptr), shape=(old.shape[0], len(classes))
        )
        return replace(self, statements=replace(self.statements, listed=new), classes=classes)


def labels_from_pairs(
    rows: Ints, columns: Ints, n_rows: int, classes: Array, source: Source, candidates: bool
) -> Labels:
    """Labels in which row `rows[i]` lists class `columns[i]`. Other rows say nothing."""
    shape = n_rows, len(classes)
    return Labels(Statements.from_pairs(rows, columns, shape, source, candidates), n_rows, classes)


def gather(
    parts: Sequence[Statements], n_items: int, classes: Array, otherwise: Any = None
) -> Labels:
    """Join the parts, which are in order of time. An annotator's later answer stands.

    Rules' statements are votes, and so are class labels where most items have several. Items on
    which nothing is said get a vote for the class `otherwise`, from a rule of that name.
    """
    every = Statements.concatenate(parts)
    if every.has_annotator.any():
        if (superseded := every.superseded).any():
            warn(
                "A labeller answered the same question on the same item again, and the later "
                f"answer counts. Repeats: {round(every.count[superseded].sum()):,}."
            )
            every = every[~superseded]
        from_rule = every.rules[every.annotator.codes] & every.has_annotator
        source = np.where(from_rule, np.int8(Source.RULE), every.source)
        every = replace(every, source=source, is_vote=every.is_vote | from_rule)
    names_a_class = (every.source == Source.TRUE) & ~every.is_vote
    opinions = np.bincount(every.item, every.count * names_a_class)
    if (opinions > 1).sum() > (opinions == 1).sum():
        every = replace(every, is_vote=every.is_vote | names_a_class)
    if otherwise is not None:
        if otherwise not in (names := classes.tolist()):
            raise InputError(f"--otherwise is {shown(otherwise)}, and no class: {listed(names)}.")
        silent = np.setdiff1d(np.arange(n_items), every.item)
        column = np.full(len(silent), names.index(otherwise))
        default = Statements.from_pairs(silent, column, (n_items, len(names)), Source.RULE, True)
        every = Statements.concatenate([every, default.made_by("otherwise")])
    return Labels(every, n_items, classes)
