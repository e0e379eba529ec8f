"""Choose the yes/no questions that teach a model most."""

import heapq
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ruleout._arrays import Bools, Floats, Ints
from ruleout._asking.candidates import among_candidates
from ruleout._labels.build import as_labels
from ruleout._messages import shown
from ruleout.errors import InputError

NOISE = 0.25
CROWDING = 0.5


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
    unsettled = np.ones(len(probabilities), dtype=bool)
    if y is not None:
        known = as_labels(y, model.classes_)
        if len(known) != len(probabilities):
            raise InputError(
                f"X has {len(probabilities):,} rows and y has {len(known):,}. Give y one entry a "
                "row; None is a gap."
            )
        probabilities = among_candidates(probabilities, known)
        unsettled = known.sizes < len(known.classes) - 1
    rows, columns = best_questions(probabilities, unsettled, n, np.random.default_rng(random_state))
    return pd.DataFrame(
        {
            "row": rows,
            "suggested": model.classes_[columns],
            "probability": probabilities[rows, columns],
        }
    )


def best_questions(
    probabilities: Floats, allowed: Bools, n: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Rows and classes for up to `n` questions on the `allowed` rows. A 0 is never suggested."""
    rows = np.flatnonzero(allowed)
    pairs = list(islice(_ranked(probabilities[rows], n, rng), n))
    at, columns = np.array(pairs, dtype=np.int64).reshape(-1, 2).T
    return rows[at], columns


def _ranked(probabilities: Floats, n: int, rng: np.random.Generator) -> Iterator[tuple[int, int]]:
    """Questions by worth, which is the entropy of the answer: greatest at an even chance.

    Noise keeps a batch from crowding on rows that are alike. Each question on a class lowers the
    worth of the next on it, so that classes which the model never predicts get their turn.
    """
    noise = np.exp(NOISE * rng.gumbel(size=len(probabilities)))
    queues = [_queue(chances, noise, n) for chances in probabilities.T]
    asked, taken = [0] * len(queues), set()
    heap: list[tuple[float, int, int]] = []

    def offer(column: int) -> None:
        for row, worth in islice(queues[column], 1):
            heapq.heappush(heap, (-worth / (1 + asked[column]) ** CROWDING, row, column))

    for column in range(len(queues)):
        offer(column)
    while heap:
        _, row, column = heapq.heappop(heap)
        if row not in taken:
            taken.add(row)
            asked[column] += 1
            yield row, column
        offer(column)


def _queue(chances: Floats, noise: Floats, n: int) -> Iterator[tuple[int, float]]:
    """One class's `n` best rows and their worth."""
    p = chances.astype(np.float64).clip(0, 1 - 1e-9)
    worth = (special.entr(p) + special.entr(1 - p)) * noise
    best = np.argsort(-worth, kind="stable")[: min(n, np.count_nonzero(worth))].copy()
    return zip(map(int, best), map(float, worth[best]), strict=True)
