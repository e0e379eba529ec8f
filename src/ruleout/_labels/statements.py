"""Statements: who said what of which item's class. Every kind of label takes this one form."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals
from scipy import sparse

from ruleout._arrays import Bools, Floats, Ints


class Source(IntEnum):
    """How a statement arose. An item with several takes the highest, but any outranks a vote."""

    NONE = 0
    COMPLEMENTARY = 1  # Classes that were drawn from among the wrong ones.
    ANSWER = 2  # A yes or a no to a suggested class.
    PARTIAL = 3  # A partial label: candidates, one of which is true.
    AUDIT = 4  # A yes or a no to a prediction, on a random row.
    TRUE = 5  # One class, given as the true one.
    VOTE = 6  # A voter's "not a", which is no random draw.
    RULE = 7  # The output of an annotator that always says the same.
    SCORE = 8  # Moves a share of a vote: from the voter's best class, or to a runner-up.


# What users call each source.
SOURCE_NAMES = np.array(["none", "drawn", "answer", "shortlist", "audit", "true", *["vote"] * 3])

# An annotator who says the same so many times, and nothing else, is a rule.
_FEWEST_FIRINGS = 5


class Union(NamedTuple):
    """Each item's statements merged into one, and whether together they rule out every class."""

    listed: sparse.csr_array
    is_candidate_set: Bools
    source: Ints
    contradicted: Bools


@dataclass(frozen=True)
class Statements:
    """A table with a line for each statement, sorted by item.

    Attributes:
        item: The row of X that it is about.
        listed: (statements, K), the classes that it lists.
        is_candidate_set: Whether those are its candidates. If not, they are what it rules out.
        source: Its `Source`.
        annotator: Who made it. Where nobody is named, its column's or source's name stands in.
        has_annotator: Whether somebody is named.
        count: How many times it was made. It may be a share of a vote, or 0 for a no that rules
            nothing out.
        trusted: Whether it is known to be right.
        is_vote: Whether it is one of several opinions, which can't measure a model's accuracy.
        propensity: For an answer, the chance with which its class was suggested. Else NaN.
        is_chosen: Whether it answers a question that was chosen for what it teaches.
    """

    item: Ints
    listed: sparse.csr_array
    is_candidate_set: Bools
    source: Ints
    annotator: pd.Categorical
    has_annotator: Bools
    count: Floats
    trusted: Bools
    is_vote: Bools
    propensity: Floats
    is_chosen: Bools

    @classmethod
    def one_per_row(
        cls, listed: sparse.csr_array, is_candidate_set: Bools, source: Ints
    ) -> "Statements":
        """A statement for each row of `listed` whose source isn't `NONE`."""
        n = len(source)
        names = pd.Index(SOURCE_NAMES[: Source.RULE], dtype=object)
        annotator = pd.Categorical.from_codes(np.minimum(source, Source.VOTE), names)
        count, no = np.ones(n, dtype=np.float32), np.zeros(n, dtype=bool)
        content, is_vote = (listed, is_candidate_set, source), source >= Source.VOTE
        every = cls(np.arange(n), *content, annotator, no, count, no, is_vote, count * np.nan, no)
        return every if source.all() else every[np.flatnonzero(source)]

    @classmethod
    def from_pairs(
        cls, rows: Ints, columns: Ints, shape: tuple[int, int], source: Source, candidates: bool
    ) -> "Statements":
        """Item `rows[i]` lists class `columns[i]`, in one statement for each item."""
        listed = sparse.csr_array((np.ones(len(rows), dtype=bool), (rows, columns)), shape=shape)
        speaks = np.diff(listed.indptr) > 0
        return cls.one_per_row(listed, speaks & candidates, (speaks * source).astype(np.int8))

    @classmethod
    def blank(cls, k: int, items: Ints | None = None, source: Source = Source.NONE) -> "Statements":
        """No statements; or for each of some items, one that rules nothing out."""
        items = np.empty(0, dtype=np.int64) if items is None else items
        listed = sparse.csr_array((len(items), k), dtype=bool)
        sources = np.full(len(items), source, dtype=np.int8)
        return replace(cls.one_per_row(listed, np.zeros(len(items), bool), sources), item=items)

    @classmethod
    def concatenate(cls, parts: Sequence["Statements"]) -> "Statements":
        """All the parts' statements. Those on one item keep their order."""
        # Only names of one type can be joined, and pandas infers another for joined ones.
        names = [p.annotator.set_categories(p.annotator.categories.astype(object)) for p in parts]
        columns = {
            "listed": sparse.vstack([part.listed for part in parts], format="csr"),
            "annotator": union_categoricals(names),
        }
        for name in {field.name for field in fields(cls)} - columns.keys():
            columns[name] = np.concatenate([getattr(part, name) for part in parts])
        return cls(**columns)[np.argsort(columns["item"], kind="stable")]

    def __len__(self) -> int:
        return len(self.item)

    def __getitem__(self, lines: Ints | Bools) -> "Statements":
        return Statements(*(getattr(self, field.name)[lines] for field in fields(self)))

    @property
    def sizes(self) -> Ints:
        """How many classes each rules out."""
        return count_ruled_out(self.listed, self.is_candidate_set)

    @property
    def is_answer(self) -> Bools:
        """Whether each is a yes or a no to a suggestion."""
        return (self.source == Source.ANSWER) | (self.source == Source.AUDIT)

    @cached_property
    def is_overruled(self) -> Bools:
        """Rules' votes on items with a true label. Rules err together, so they can't outvote it."""
        true = self.item[(self.source == Source.TRUE) & ~self.is_vote]
        return (self.source == Source.RULE) & np.isin(self.item, true)

    @property
    def guess(self) -> Floats:
        """How often a guesser would be wrong in a statement of each one's kind and size."""
        return np.where(self.is_answer, 0.5, self.sizes / self.listed.shape[1]).clip(1e-6, 1 - 1e-6)

    @property
    def rules(self) -> Bools:
        """For each category of `annotator`, whether it is a rule: it always says the same."""
        names, codes = self.annotator.categories, self.annotator.codes
        last = np.zeros(len(names), dtype=np.int64)
        last[codes] = (contents := self._content_hashes())
        varies = np.bincount(codes, (contents != last[codes]) | self.is_answer, len(names)) > 0
        firings = np.bincount(codes, self.has_annotator, len(names)) * ~varies
        # In a set of rules, even one that seldom fires is a rule.
        often = firings >= _FEWEST_FIRINGS
        return firings > 0 if firings[often].sum() > self.has_annotator.sum() / 2 else often

    @property
    def superseded(self) -> Bools:
        """Whether the same annotator answered the same question on the item again, later.

        Complementary labels are separate draws, and answer no question.
        """
        names_a_class = self.is_candidate_set & ~self.is_answer & (self.source != Source.SCORE)
        questions = {
            "item": self.item,
            "annotator": self.annotator.codes,
            "source": self.source,
            "about": np.where(names_a_class, -1, self._content_hashes() // 2),
        }
        asked_again = pd.DataFrame(questions).duplicated(keep="last").to_numpy()
        return asked_again & self.has_annotator & (self.source != Source.COMPLEMENTARY)

    def made_by(self, names: pd.Categorical | str) -> "Statements":
        """With one annotator, or with one for each item. A gap there changes nothing."""
        if isinstance(names, str):
            categories, codes = pd.Index([names], dtype=object), np.zeros(len(self), np.int64)
        else:
            categories, codes = names.categories, names.codes[self.item]
        every = self.annotator.categories.append(categories).astype(object).unique()
        moved = np.append(every.get_indexer(categories), -1)[codes]
        annotator = pd.Categorical.from_codes(
            np.where(codes < 0, self.annotator.codes, moved), every
        )
        return replace(self, annotator=annotator, has_annotator=self.has_annotator | (codes >= 0))

    def about(self, items: Ints) -> "Statements":
        """Those about some items, which are numbered anew in that order."""
        starts = np.searchsorted(self.item, items)
        counts = np.searchsorted(self.item, items, "right") - starts
        lines = np.repeat(starts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        return replace(self[lines], item=np.repeat(np.arange(len(items)), counts))

    def sum_by_item(self, weights: Floats | Bools, n_items: int) -> sparse.csr_array:
        """For each item and class, the total weight of the statements that list the class."""
        starts = np.append(0, np.cumsum(np.bincount(self.item, minlength=n_items)))
        values = np.asarray(weights, dtype=np.float32), np.arange(len(self)), starts
        return sparse.csr_array(values, shape=(n_items, len(self))) @ self.listed

    def draws(self, n_items: int) -> tuple[sparse.csr_array, Floats]:
        """For each item: how often each class was drawn as a label, and in how many draws."""
        counts = self.count * (self.source == Source.COMPLEMENTARY)
        n_draws = np.bincount(self.item, counts, n_items).astype(np.float32)
        return self.sum_by_item(counts, n_items), n_draws

    def suggested(self, n_items: int) -> sparse.csr_array:
        """For each item and class, whether someone was asked about it."""
        return self.sum_by_item(self.is_answer, n_items) > 0

    def union(self, n_items: int) -> Union:
        """Leave each item the classes that fewest statements rule out. Trusted ones prevail."""
        if len(self) == n_items and np.diff(self.item).all() and self._all_leave_a_class():
            return Union(self.listed, self.is_candidate_set, self.source, np.zeros(n_items, bool))
        votes = self.count * np.where(self.trusted, 1000, 1) * (self.source != Source.SCORE)
        scores = self.sum_by_item(np.where(self.is_candidate_set, votes, -votes), n_items)
        top = scores.max(axis=1).toarray().ravel()
        row_top = np.repeat(top, np.diff(scores.indptr))
        scores.data = np.where(row_top == 0, scores.data < 0, scores.data == row_top)
        listed = sparse.csr_array(scores, dtype=bool)
        listed.eliminate_zeros()
        listed.sort_indices()
        contradicted = top < np.bincount(self.item, votes * self.is_candidate_set, n_items) - 1e-3
        source = np.zeros(n_items, dtype=np.int8)
        voted = self.source >= Source.VOTE
        np.maximum.at(source, self.item, self.source * ~voted)
        source[(source == 0) & (np.bincount(self.item, voted, n_items) > 0)] = Source.VOTE
        # A skipped audit, or a no to part of a class, rules nothing out, yet counts in the bounds.
        silent = (count_ruled_out(listed, top != 0) == 0) & ~contradicted
        source[silent & (source != Source.AUDIT) & (source != Source.ANSWER)] = Source.NONE
        return Union(listed, top != 0, source, contradicted)

    def _all_leave_a_class(self) -> bool:
        sizes = self.sizes
        leaves = (sizes > 0) & (sizes < self.listed.shape[1]) & (self.count > 0)
        return bool((leaves & (self.source <= Source.VOTE)).all())

    def _content_hashes(self) -> Ints:
        """A number that is the same for statements that say the same."""
        keys = np.random.default_rng(0).integers(2**40, size=self.listed.shape[1])
        return self.listed @ keys * 2 + self.is_candidate_set


def count_ruled_out(listed: sparse.csr_array, is_candidate_set: Bools) -> Ints:
    """How many classes each line rules out."""
    counts = np.diff(listed.indptr).astype(np.int64)
    return np.where(is_candidate_set, listed.shape[1] - counts, counts)
