"""Spread values over the graph that joins each row to its nearest neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from ruleout._arrays import Array, Floats

_NEIGHBOURS = 10


def lazy_walk(rows: Array) -> sparse.csr_array:
    """One step (n, n) of a walk that stays where it is half the time."""
    n, count = len(rows), min(_NEIGHBOURS, len(rows) - 1)
    if not count:
        return sparse.eye_array(n, dtype=np.float32, format="csr")
    distances, near = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(rows).kneighbors()
    reach = distances[:, count // 2] + 1e-6
    values = np.exp(-(distances**2) / (reach[:, None] * reach[near])) + 1e-6
    edges = sparse.csr_array((values.ravel(), near.ravel(), np.arange(n + 1) * count), (n, n))
    edges = edges.maximum(edges.T)
    walk = sparse.diags_array(0.5 / edges.sum(axis=1)) @ edges + sparse.eye_array(n) / 2
    return walk.tocsr().astype(np.float32)


def diffuse(walk: sparse.csr_array, values: Floats, steps: Sequence[int]) -> Iterator[Floats]:
    """The rows' values (n, d) after each of these rising numbers of steps."""
    for step in range(1, steps[-1] + 1):
        values = walk @ values
        if step in steps:
            yield values
