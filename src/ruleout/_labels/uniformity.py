"""The one test of whether complementary labels are uniform.

Uniform selection of s classes rules out no class with a chance above s/(K−1). So a guess at what an
item rules out, made without seeing its label, comes true no more often than that.
"""

import numpy as np
import scipy

from ruleout._arrays import Array, Floats
from ruleout._labels.labels import Labels

FALSE_ALARMS = 1e-3
_MOST_CELLS = 2**22
_FOLDS, _FEWEST_ROWS = 5, 30


def exceeds_chance(y: Labels, scores: Floats) -> bool:
    """Whether the classes with the highest scores (n, K) are ruled out more than chance allows.

    It tries each item's top few classes and all but its last few, and the boldest guesses alone.
    """
    n, k = y.shape
    if k == 2 or not n:
        return False
    ranked = np.take_along_axis(np.asarray(y), np.argsort(-scores, axis=1), axis=1)
    tops = np.unique(np.clip([1, k // 2, k - k // 4, k - 3, k - 2], 1, k - 2))
    hits, sizes = ranked.sum(axis=0).cumsum()[tops - 1], y.sizes
    tails = scipy.special.bdtrc(hits[1:] - 1, sizes.sum(), tops[1:] / (k - 1)).tolist()
    for rows in (np.arange(n), np.argsort(-scores.max(axis=1))[: n // 4 + 1]):
        chance = min(sizes[rows].mean() / (k - 1), 1)
        tails.append(scipy.special.bdtrc(ranked[rows, 0].sum() - 1, len(rows), chance))
    return bool(min(tails) * len(tails) < 2 * FALSE_ALARMS)


def is_predictable(y: Labels, x: Array) -> bool:
    """Whether features (n, d) foretell the labels. A ridge regression guesses them, in folds."""
    k = len(y.classes)
    rows = np.arange(0, len(y), len(y) * max(k, x.shape[1] // 4) // _MOST_CELLS + 1)
    if len(rows) < _FEWEST_ROWS or k == 2:
        return False
    x, y = x[rows] - x[rows].mean(axis=0), y[rows]
    x /= np.sqrt((x * x).sum() / len(x)) + 1e-12
    excess = (np.asarray(y) - y.sizes[:, None] / (k - 1)).astype(np.float32)
    gram, cross, guesses = x.T @ x + 10 * np.eye(x.shape[1]), x.T @ excess, np.empty_like(excess)
    folds = np.random.default_rng(0).permutation(len(y)) % _FOLDS
    for held in (folds == fold for fold in range(_FOLDS)):
        own = x[held]
        weights = scipy.linalg.solve(gram - own.T @ own, cross - own.T @ excess[held])
        guesses[held] = own @ weights + excess[~held].mean(axis=0)
    return exceeds_chance(y, guesses)
