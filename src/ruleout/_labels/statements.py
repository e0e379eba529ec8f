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
    """What kind of statement it is. Where statements unite, the highest source stands."""

    NONE = 0
    DRAWN = 1
    ANSWER = 2
    SHORTLIST = 3
    AUDIT = 4
    TRUE = 5


SOURCE_NAMES = np.array([source.name.lower() for source in Source])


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
    def joined(cls, parts: Sequence["Statements"]) -> "Statements":
        """All the parts' statements."""
        every = cls(
            np.concatenate([part.item for part in parts]),
            sparse.vstack([part.named for part in parts], format="csr"),
            np.concatenate([part.keeps for part in parts]),
            np.concatenate([part.source for part in parts]),
            union_categoricals([part.by for part in parts]),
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

    def union(self, n_items: int) -> tuple[sparse.csr_array, Bools, Ints]:
        """`named`, `keeps` and `source` of one statement an item: it rules out what any does."""
        shortlists = np.bincount(self.item[self.keeps], minlength=n_items)
        candidates = self.summed(self.keeps, n_items)
        candidates.data = candidates.data == np.repeat(shortlists, np.diff(candidates.indptr))
        out = self.summed(~self.keeps, n_items).astype(bool)
        named = (candidates > out) + out.multiply((shortlists == 0)[:, None])
        named = sparse.csr_array(named, dtype=bool)
        named.eliminate_zeros()
        source = np.zeros(n_items, dtype=np.int8)
        np.maximum.at(source, self.item, self.source)
        # An audit's question that was skipped rules nothing out, yet counts in its bounds.
        source[(ruled_out(named, shortlists > 0) == 0) & (source != Source.AUDIT)] = Source.NONE
        return named, shortlists > 0, source


def ruled_out(named: sparse.csr_array, keeps: Bools) -> Ints:
    """How many classes each line rules out."""
    listed = np.diff(named.indptr).astype(np.int64)
    return np.where(keeps, named.shape[1] - listed, listed)
