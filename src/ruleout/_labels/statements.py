"""Statements: who ruled out which classes for which item. Nothing in them is united or dropped."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from scipy import sparse

from ruleout._arrays import Bools, Floats, Ints


class Source(IntEnum):
    """What kind of statement it is. Where statements unite, the highest source stands.

    A vote was neither drawn at random nor checked, as a rule's isn't. Any other source outranks it.
    """

    NONE = 0
    DRAWN = 1
    ANSWER = 2
    SHORTLIST = 3
    AUDIT = 4
    TRUE = 5
    VOTE = 6


SOURCE_NAMES = np.array([source.name.lower() for source in Source])

# A labeller who says the same so many times, and nothing else, is a rule.
_FEWEST_FIRINGS = 5


@dataclass(frozen=True)
class Statements:
    """A table with a line for each statement, in the order of their items.

    Attributes:
        item: The row of X that it is about.
        named: The classes that it lists, so that memory follows the labels given and not n×K.
        keeps: Whether those are its candidates. If not, they are what it rules out.
        source: Its `Source`.
        by: The labeller who made it. Where none is known, the source's name stands in.
        count: How many times it was made.
    """

    item: Ints
    named: sparse.csr_array
    keeps: Bools
    source: Ints
    by: pd.Categorical
    count: Floats

    @classmethod
    def one_each(cls, named: sparse.csr_array, keeps: Bools, source: Ints) -> "Statements":
        """A statement for each row that has a source."""
        by = pd.Categorical.from_codes(source, pd.Index(SOURCE_NAMES, dtype=object))
        every = cls(np.arange(len(keeps)), named, keeps, source, by, np.ones(len(keeps), "f4"))
        return every if source.all() else every[np.flatnonzero(source)]

    @classmethod
    def none(cls, k: int, items: Ints | None = None, source: Source = Source.NONE) -> "Statements":
        """No statements; or for each of some items, one that rules nothing out."""
        items = np.empty(0, dtype=np.int64) if items is None else items
        named, sources = sparse.csr_array((len(items), k), dtype=bool), np.full(len(items), source)
        return replace(cls.one_each(named, items < 0, sources.astype(np.int8)), item=items)

    @classmethod
    def joined(cls, parts: Sequence["Statements"]) -> "Statements":
        """All the parts' statements."""
        # Only names of one type can be joined, and pandas infers another for joined ones.
        names = [part.by.set_categories(part.by.categories.astype(object)) for part in parts]
        every = cls(
            np.concatenate([part.item for part in parts]),
            sparse.vstack([part.named for part in parts], format="csr"),
            np.concatenate([part.keeps for part in parts]),
            np.concatenate([part.source for part in parts]),
            union_categoricals(names),
            np.concatenate([part.count for part in parts]),
        )
        return every[np.argsort(every.item, kind="stable")]

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, at: Ints | Bools) -> "Statements":
        return Statements(*(getattr(self, field.name)[at] for field in fields(self)))

    @property
    def sizes(self) -> Ints:
        """How many classes each rules out."""
        return ruled_out(self.named, self.keeps)

    @property
    def answers(self) -> Bools:
        """Whether each is a yes or a no to a suggestion."""
        return (self.source == Source.ANSWER) | (self.source == Source.AUDIT)

    @property
    def guess(self) -> Floats:
        """How often a guesser would be wrong in a statement of each one's kind and size."""
        return np.where(self.answers, 0.5, self.sizes / self.named.shape[1]).clip(1e-6, 1 - 1e-6)

    @property
    def by_name(self) -> Bools:
        """Whether each one's labeller is known."""
        return ~self.by.categories.isin(SOURCE_NAMES)[self.by.codes]

    @property
    def rules(self) -> Bools:
        """For each category of `by`, whether it is a rule: all its statements are one."""
        k, codes, n = self.named.shape[1], self.by.codes, len(self.by.categories)
        marks = self.named @ np.random.default_rng(0).integers(2**40, size=k) * 2 + self.keeps
        last = np.zeros(n, dtype=np.int64)
        last[codes] = marks
        varies = np.bincount(codes, (marks != last[codes]) | self.answers, n) > 0
        often = np.bincount(codes, minlength=n) >= _FEWEST_FIRINGS
        return often & ~varies & ~self.by.categories.isin(SOURCE_NAMES)

    def made_by(self, names: pd.Categorical | str) -> "Statements":
        """With one labeller, or with one for each item. A gap there changes nothing."""
        if isinstance(names, str):
            categories, codes = pd.Index([names], dtype=object), np.zeros(len(self), np.int64)
        else:
            categories, codes = names.categories, names.codes[self.item]
        every = self.by.categories.append(categories).astype(object).unique()
        moved = np.append(every.get_indexer(categories), -1)[codes]
        by = pd.Categorical.from_codes(np.where(codes < 0, self.by.codes, moved), every)
        return replace(self, by=by)

    def votes(self, places: Ints, among: Bools, n_places: int, n_items: int) -> sparse.csr_array:
        """The counts (items, places × K) of those statements, which each name one class."""
        k = self.named.shape[1]
        columns = places[among] * k + self.named.indices[self.named.indptr[:-1][among]]
        cells = self.count[among], (self.item[among], columns)
        return sparse.csr_array(cells, shape=(n_items, n_places * k))

    def about(self, items: Ints) -> "Statements":
        """Those about some items, which are numbered anew in that order."""
        starts = np.searchsorted(self.item, items)
        counts = np.searchsorted(self.item, items, "right") - starts
        at = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        return replace(self[at], item=np.repeat(np.arange(len(items)), counts))

    def summed(self, weights: Floats | Bools, n_items: int) -> sparse.csr_array:
        """For each item and class, the total weight of the statements that list the class."""
        starts = np.append(0, np.cumsum(np.bincount(self.item, minlength=n_items)))
        values = np.asarray(weights, dtype=np.float32), np.arange(len(self)), starts
        return sparse.csr_array(values, shape=(n_items, len(self))) @ self.named

    def suggested(self, n_items: int) -> sparse.csr_array:
        """For each item and class, whether someone was asked about it."""
        return self.summed(self.answers, n_items) > 0

    def union(
        self, n_items: int, firm: Bools | bool = False
    ) -> tuple[sparse.csr_array, Bools, Ints, Bools]:
        """`named`, `keeps` and `source` of one statement an item, and the items that contradict.

        It leaves the classes that fewest statements rule out, which as a rule is none. The `firm`
        statements outvote the others.
        """
        votes = self.count * np.where(firm, 1000, 1)
        scores = self.summed(np.where(self.keeps, votes, -votes), n_items)
        top = scores.max(axis=1).toarray().ravel()
        each = np.repeat(top, np.diff(scores.indptr))
        scores.data = np.where(each == 0, scores.data < 0, scores.data == each)
        named = sparse.csr_array(scores, dtype=bool)
        named.eliminate_zeros()
        named.sort_indices()
        contradicted = top < np.bincount(self.item, votes * self.keeps, n_items) - 1e-3
        source = np.zeros(n_items, dtype=np.int8)
        voted = self.source == Source.VOTE
        np.maximum.at(source, self.item, self.source * ~voted)
        source[(source == 0) & (np.bincount(self.item, voted, n_items) > 0)] = Source.VOTE
        # An audit's question that was skipped rules nothing out, yet counts in its bounds.
        silent = (ruled_out(named, top != 0) == 0) & ~contradicted & (source != Source.AUDIT)
        source[silent] = Source.NONE
        return named, top != 0, source, contradicted


def ruled_out(named: sparse.csr_array, keeps: Bools) -> Ints:
    """How many classes each line rules out."""
    listed = np.diff(named.indptr).astype(np.int64)
    return np.where(keeps, named.shape[1] - listed, listed)
