"""The words that speak for each class: rows that hold them get that prediction beyond chance."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ruleout._arrays import Array, Ints
from ruleout._features.rows import Rows
from ruleout._features.words import word_counts

_MOST_WORDS = 10
_MOST_TEXTS, _FEWEST_TEXTS = 5000, 3
# The chance that any word is listed for a class by luck.
_LUCK = 0.05
# A word must bring the class this part of the way from its usual share to all rows.
_LEAST_LIFT = 0.25


@dataclass(frozen=True, eq=False)
class Keywords:
    """Each class's words, worked out when first asked for, from predictions alone.

    Attributes:
        unseen: Sorted positions among `rows`.
        predicted: For each of those, the place among `classes` of what a model that didn't see it
            predicts.
    """

    classes: Array
    rows: Rows
    unseen: Ints
    predicted: Ints

    @property
    def columns(self) -> list[str]:
        """Those of text."""
        return [name for name, kind in self.rows.schema.kinds.items() if kind == "text"]

    @cached_property
    def table(self) -> pd.DataFrame:
        """By column and class, the surest words first."""
        rows: list[tuple[Any, ...]] = []
        if self.columns and self.unseen.size:
            some = np.sort(np.random.default_rng(0).permutation(len(self.unseen))[:_MOST_TEXTS])
            columns = zip(self.columns, self.rows.take(self.unseen[some]).texts, strict=True)
            for name, texts in columns:
                rows += [(name, *one) for one in self._find_words(texts, self.predicted[some])]
        return pd.DataFrame(rows, columns=["column", "class", "word", "rows", "share"])

    def _find_words(self, texts: Array, predicted: Ints) -> Iterator[tuple[Any, str, int, float]]:
        """Each class's words by a G-test, with their rows and the class's share of those."""
        counts, words = word_counts(texts)
        holds = (counts > 0).astype(np.float64)
        totals, n = holds.sum(axis=0), len(texts)
        if not (common := np.flatnonzero(totals >= _FEWEST_TEXTS)).size:
            return
        holds, words, totals = holds[:, common], words[common], totals[common]
        least = scipy.special.ndtri(_LUCK / len(words)) ** 2
        for k in np.unique(predicted):
            size, both = (predicted == k).sum(), holds[predicted == k].sum(axis=0)
            observed = [both, totals - both, size - both, n - totals - size + both]
            expected = [a * b / n for a in (totals, n - totals) for b in (size, n - size)]
            g = 2 * scipy.special.rel_entr(observed, expected).sum(axis=0)
            enough = expected[0] + _LEAST_LIFT * (totals - expected[0])
            g *= both >= np.maximum(enough, _FEWEST_TEXTS)
            for i in np.argsort(-g, kind="stable")[: min(_MOST_WORDS, (g > least).sum())]:
                yield self.classes[k], words[i], int(totals[i]), both[i] / totals[i]
