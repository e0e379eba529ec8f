"""Rows unlike any that has a label. A class that no answer has found may hide among them."""

from collections.abc import Iterator

import numpy as np

from ruleout._arrays import Floats, Ints

_MOST_ROWS = 2000


def diverse_rows(
    probabilities: Floats, rows: Ints, labelled: Ints, rng: np.random.Generator
) -> Iterator[int]:
    """Some of `rows`, each drawn by its squared distance from the labelled and the drawn ones.

    This is the seeding of k-means++. The distance is between logits, which any model has.
    """

    def logits(some: Ints) -> Floats:
        z = np.log(probabilities[some].astype(np.float64) + 1e-300)
        return z - z.mean(axis=1, keepdims=True)

    rows, labelled = (rng.permutation(some)[:_MOST_ROWS] for some in (rows, labelled))
    points, anchors = logits(rows), logits(labelled if len(labelled) else rows[:1])
    squares = (points**2).sum(axis=1)
    distances = squares + ((anchors**2).sum(axis=1) - 2 * points @ anchors.T).min(axis=1)
    while (weights := np.where(distances > 1e-6, distances, 0)).any():
        at = rng.choice(len(rows), p=weights / weights.sum())
        yield int(rows[at])
        distances = np.minimum(distances, squares + squares[at] - 2 * points @ points[at])
