"""Rank the yes/no questions by what their answers would teach."""

import heapq
from collections.abc import Iterator
from itertools import islice

import numpy as np
from scipy import special

from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.evidence import among_candidates
from ruleout._labels.labels import Labels

NOISE = 0.25
FEW_ROWS = 3  # A class counts as half known with so many rows.
EXPLORING = 0.3
BALANCING_STEPS = 5
_MOST_DIVERSE_ROWS = 2000


class QueryStrategy:
    """Uncertainty sampling: ranks questions by the entropy of their answers.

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
        best, columns = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
        return rows[best], columns

    def _lifts(self) -> Floats:
        """A factor for each class that moves its share toward 1/K, the less the better known."""
        p, lifts = self.probabilities, np.ones(len(self._known))
        for _ in range(BALANCING_STEPS):
            shares = lifts * (1 / (p @ lifts) @ p) / len(p)
            lifts /= (len(lifts) * shares.clip(1e-9)) ** (FEW_ROWS / (FEW_ROWS + self._known))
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
        diverse = _diverse_rows(self._raw, rows, self._labelled, rng)
        share = EXPLORING * FEW_ROWS / (FEW_ROWS + self._known.min())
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


def _diverse_rows(p: Floats, rows: Ints, labelled: Ints, rng: np.random.Generator) -> Iterator[int]:
    """Rows far from the labelled ones and from each other, by k-means++ seeding on logits."""

    def logits(some: Ints) -> Floats:
        z = np.log(p[some].astype(np.float64) + 1e-300)
        return z - z.mean(axis=1, keepdims=True)

    rows, labelled = (rng.permutation(some)[:_MOST_DIVERSE_ROWS] for some in (rows, labelled))
    points, anchors = logits(rows), logits(labelled if len(labelled) else rows[:1])
    squares = (points**2).sum(axis=1)
    distances = squares + ((anchors**2).sum(axis=1) - 2 * points @ anchors.T).min(axis=1)
    while (weights := np.where(distances > 1e-6, distances, 0)).any():
        drawn = rng.choice(len(rows), p=weights / weights.sum())
        yield int(rows[drawn])
        distances = np.minimum(distances, squares + squares[drawn] - 2 * points @ points[drawn])
