"""Why a model predicts as it does: the columns' permutation importance, and each class's words."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import scipy

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.columns import Block, Columns, leaves, parts
from ruleout._features.embedded import Embedded
from ruleout._features.images import Pixels
from ruleout._features.rows import Rows
from ruleout._features.schema import Place
from ruleout._features.words import Tfidf, word_counts
from ruleout._fitted import Fitted
from ruleout._labels.evidence import Evidence
from ruleout._learners.likelihood import losses
from ruleout._learners.predictors import Member, ensemble_logits
from ruleout._metrics.intervals import TAIL
from ruleout._report.doubts import Doubts

FEWEST_ROWS = 20
# Past so many columns, they are shuffled in groups, and the groups that matter are halved.
MOST_SINGLY = 100
_GROUPS, _MOST_SHUFFLES = 50, 200
# A group is left whole below this part of the greatest figure.
_NEGLIGIBLE = 0.01
_MOST_ROWS, _MOST_PREDICTIONS, _MOST_REPEATS = 2000, 100_000, 5
_MOST_WORDS = 10
_MOST_TEXTS, _FEWEST_TEXTS = 5000, 3
# The chance that any word is listed for a class by luck.
_LUCK = 0.05
# A word must bring the class this part of the way from its usual share to all rows.
_LEAST_LIFT = 0.25
_TOO_FEW = (
    f"Ranking the columns takes {FEWEST_ROWS} labelled rows that the model wasn't trained on, and "
    "that aren't copies of its training rows. Set more aside with --holdout, or evaluate new rows."
)


@dataclass(frozen=True, eq=False)
class Explanation:
    """The parts of a report that take a model. The costly ones are worked out when first asked for.

    Attributes:
        evidence: The labels of all `rows`. Its classes may be more than the model's.
        members: A model that wasn't trained on the rows `held`, which are sorted positions.
        unseen: Some rows' positions, and their probabilities from models that didn't see them.
    """

    model: Fitted
    rows: Rows
    evidence: Evidence
    doubts: Doubts
    members: list[Member]
    held: Ints
    unseen: tuple[Ints, Floats]

    @property
    def obstacle(self) -> str | None:
        """Why there are no importances."""
        blocks = [block for one in self.members for block in leaves(one.view)]
        if self.rows.schema.form == "wide":
            return "The columns of a wide sparse matrix aren't ranked."
        if len(self.rows.schema.kinds) == 1:
            return "The model reads one column, so there are none to rank."
        if any(isinstance(block, Pixels) and block.column is None for block in blocks):
            return "The columns are a picture's pixels, and those aren't ranked."
        return _TOO_FEW if len(self.used) < FEWEST_ROWS else None

    @cached_property
    def used(self) -> Ints:
        """The rows that are shuffled: labelled ones, and fewer the more columns there are."""
        return _sample(self.held[self.evidence.y.labelled[self.held]], self._most_rows)

    @cached_property
    def importances(self) -> pd.DataFrame:
        """By column, the greatest first: the loss's rise in nats a row, and its 95% interval."""
        singles = {} if self.obstacle else dict(self._singles())
        table = pd.DataFrame([*singles.values()], [*singles], ["value", "low", "high"], float)
        return table.rename_axis("column").sort_values("value", ascending=False, kind="stable")

    @cached_property
    def keywords(self) -> pd.DataFrame:
        """By column and class, the surest words first. They come from predictions alone."""
        (rows, p), lines = self.unseen, list[tuple[Any, ...]]()
        if (columns := self.rows.schema.named_as("text")) and rows.size:
            some = np.argsort(rows)[_sample(np.arange(len(rows)), _MOST_TEXTS)]
            for name, texts in zip(columns, self.rows.take(rows[some]).texts, strict=True):
                found = _find_words(texts, p[some].argmax(axis=1))
                lines += [(name, self.model.classes_[k], *word) for k, *word in found]
        return pd.DataFrame(lines, columns=["column", "class", "word", "rows", "share"])

    @property
    def _most_rows(self) -> int:
        width = len(self.rows.schema.kinds)
        shuffles = width if width <= MOST_SINGLY else _MOST_SHUFFLES
        return min(_MOST_ROWS, _MOST_PREDICTIONS // shuffles)

    def _singles(self) -> Iterator[tuple[str, Floats]]:
        """Each column's rise and interval. Groups of columns are halved, the greatest first."""
        evidence, n = self.evidence[self.used], len(self.used)
        known = pd.Index(evidence.y.classes).get_indexer(self.model.stored_.classes)
        likelihoods = evidence.likelihoods
        likelihoods = np.where(known[:, None] < 0, likelihoods.min(axis=0), likelihoods[known])
        repeats = min(_MOST_REPEATS, self._most_rows // n)
        loss = _shuffler(self.members, self.rows.take(self.used), likelihoods, repeats)
        names, places = list(self.rows.schema.kinds), [*self.rows.schema.places.values()]
        count = len(names) if len(names) <= MOST_SINGLY else _GROUPS
        waiting = [one.tolist() for one in np.array_split(np.arange(len(names)), count)]
        groups: list[tuple[float, list[int]]] = []
        before, greatest = loss([]), -np.inf
        for _ in range(_MOST_SHUFFLES):
            if not waiting and groups and -groups[0][0] >= _NEGLIGIBLE * greatest:
                whole = heapq.heappop(groups)[1]
                waiting = [whole[: len(whole) // 2], whole[len(whole) // 2 :]]
            if not waiting:
                return
            rises = loss([places[column] for column in waiting[-1]]) - before
            if len(group := waiting.pop()) > 1:
                heapq.heappush(groups, (-rises.mean(), group))
                continue
            greatest = max(greatest, rises.mean())
            reach = scipy.special.stdtrit(n - 1, 1 - TAIL) * rises.std(ddof=1) / n**0.5
            yield names[group[0]], rises.mean() + reach * np.array([0, -1, 1])


def _shuffler(
    members: list[Member], given: Columns, likelihoods: Floats, repeats: int
) -> Callable[[list[Place]], Floats]:
    """Each row's loss with some columns taken from other rows. No text or image is read twice."""
    rng, n = np.random.default_rng(0), len(given)
    own = np.tile(np.arange(n), repeats)
    other = np.concatenate([rng.permutation(n) for _ in range(repeats)])

    def loss(places: list[Place]) -> Floats:
        mixed = given[own][:]  # A slice is always a new `Columns`, with no features made yet.
        mixed.numbers = given.numbers[own]
        for key, span in places:
            if key == "numbers":
                mixed.numbers[:, span] = given.numbers[:, span][other]
            else:
                getattr(mixed, key)[span[0]] = getattr(given, key)[span[0]][other]
        for block, place in (pair for one in members for pair in _of_one_column(one.view)):
            mixed.keep(block, given.through(block)[other if place in places else own])
        return losses(ensemble_logits(members, mixed).T, likelihoods[:, own]).reshape(-1, n).mean(0)

    return loss


def _of_one_column(view: Block) -> Iterator[tuple[Block, Place]]:
    """The largest parts of a view that read one text or image column, and nothing else."""
    first, *others = {_read_by(block) for block in leaves(view)}
    if first is not None and not others:
        yield view, first
    else:
        for part in parts(view):
            yield from _of_one_column(part)


def _read_by(block: Block) -> Place | None:
    if not isinstance(block, Tfidf | Embedded | Pixels) or block.column is None:
        return None
    pictures = isinstance(block, Pixels) or getattr(block, "pixels", None)
    return "images" if pictures else "texts", range(block.column, block.column + 1)


def _find_words(texts: Array, predicted: Ints) -> Iterator[tuple[int, str, int, float]]:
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
            yield k, words[i], int(totals[i]), both[i] / totals[i]


def _sample(rows: Ints, most: int) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])
