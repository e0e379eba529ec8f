"""Choose the yes/no questions that teach a model most."""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

import ruleout
from ruleout._active.candidates import among_candidates
from ruleout._active.diversity import diverse_rows
from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.build import as_labels, labels
from ruleout._labels.labels import Labels
from ruleout._messages import shown
from ruleout.errors import InputError

NOISE = 0.25
FEW = 3
EXPLORING = 0.3
BALANCING_STEPS = 5


def choose_questions(
    model: Any, X: Any, y: Any = None, n: int = 100, random_state: int | None = 0
) -> pd.DataFrame:
    """Choose up to `n` questions "is this row of this class?", best first and one a row.

    Args:
        model: A fitted classifier, with `classes_` and `predict_proba`.
        X: The rows to choose from.
        y: What is already ruled out for them, in any form that `fit` takes.
        n: How many questions.
        random_state: The seed; None gives other questions each time.

    Returns:
        The columns `row` (a position in `X`), `suggested` and `probability`, the model's chance
        of a yes.
    """
    if isinstance(n, bool) or not isinstance(n, int | np.integer) or n < 1:
        raise InputError(f"The number of questions must be a whole number from 1, not {shown(n)}.")
    probabilities = model.predict_proba(X)
    blank = np.zeros(probabilities.shape, dtype=bool)
    known = labels(blank, classes=model.classes_) if y is None else as_labels(y, model.classes_)
    if len(known) != len(probabilities):
        raise InputError(
            f"X has {len(probabilities):,} rows and y has {len(known):,}. Give y one entry a row; "
            "None is a gap."
        )
    strategy = QueryStrategy(probabilities, known, rows_learned(model))
    rows, columns = strategy.best(n, np.random.default_rng(random_state))
    return pd.DataFrame(
        {
            "row": rows,
            "suggested": model.classes_[columns],
            "probability": strategy.probabilities[rows, columns],
        }
    )


def rows_learned(model: Any) -> int:
    """About how many rows a model was trained on; 0 where it doesn't say."""
    return len(model._model.hashes) if isinstance(model, ruleout.RuleOutClassifier) else 0


class QueryStrategy:
    """Ranks questions by the entropy of their answers, which is greatest at an even chance.

    A class that has had only noes gets no probability, would never be asked about again, and so
    would never be found. Classes with few known rows are therefore lifted to an even share first,
    and a question is worth less the more rows of its class are known or being asked about. While
    a class is hardly known, some questions also go to rows that are far from all labelled ones.
    """

    def __init__(self, probabilities: Floats, y: Labels, learned: int = 0) -> None:
        self.probabilities = among_candidates(probabilities, y)
        self._raw, self._labelled = probabilities, np.flatnonzero(y.sizes)
        wrong = len(y.classes) - 1
        self.unsettled = y.sizes < wrong
        # Ruling out one class is worth 1/(K−1) of a true label, as is a training row not in `y`.
        elsewhere = max(learned - len(self._labelled), 0)
        self._known = (y.sizes + elsewhere / len(y)) / wrong @ self.probabilities

    def best(
        self, n: int, rng: np.random.Generator, allowed: Bools | None = None
    ) -> tuple[Ints, Ints]:
        """Rows and classes for up to `n` questions, one a row, on the `allowed` rows."""
        rows = np.flatnonzero(self.unsettled if allowed is None else self.unsettled & allowed)
        pairs = list(islice(self._ranked(rows, n, rng), n))
        at, columns = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        return rows[at], columns

    def _lifts(self) -> Floats:
        """A factor for each class that moves its share toward 1/K, the less the better known."""
        p, lifts = self.probabilities, np.ones(len(self._known))
        for _ in range(BALANCING_STEPS):
            shares = lifts * (1 / (p @ lifts) @ p) / len(p)
            lifts /= (len(lifts) * shares.clip(1e-9)) ** (FEW / (FEW + self._known))
        return lifts

    def _ranked(self, rows: Ints, n: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
        lifts = self._lifts()
        totals = (self.probabilities @ lifts)[rows]
        # Noise keeps a batch from crowding on rows that are alike.
        noise = np.exp(NOISE * rng.gumbel(size=len(rows)))
        queues = [
            _queue(probabilities[rows] * lift / totals, noise, n)
            for probabilities, lift in zip(self.probabilities.T, lifts, strict=True)
        ]
        counts, taken = self._known.tolist(), set()
        heap: list[tuple[float, int, int]] = []

        def offer(column: int) -> None:
            for row, worth in islice(queues[column], 1):
                heapq.heappush(heap, (-worth / (1 + counts[column]) ** 0.5, row, column))

        for column in range(len(queues)):
            offer(column)
        diverse = diverse_rows(self._raw, rows, self._labelled, rng)
        share = EXPLORING * FEW / (FEW + self._known.min())
        while heap:
            if rng.random() < share and (far := next(diverse, None)) is not None:
                if (row := int(np.searchsorted(rows, far))) not in taken:
                    taken.add(row)
                    yield row, int(np.argmax(self.probabilities[far] * lifts))
                continue
            _, row, column = heapq.heappop(heap)
            if row not in taken:
                taken.add(row)
                counts[column] += 1
                yield row, column
            offer(column)


def _queue(probabilities: Floats, noise: Floats, n: int) -> Iterator[tuple[int, float]]:
    """One class's `n` best rows and their worth. A chance of 0 is never asked about."""
    p = probabilities.astype(np.float64).clip(0, 1 - 1e-9)
    worth = (special.entr(p) + special.entr(1 - p)) * noise
    best = np.argsort(-worth, kind="stable")[: min(n, np.count_nonzero(worth))].copy()
    return zip(map(int, best), map(float, worth[best]), strict=True)
