"""Notice that drawn labels aren't uniform."""

import numpy as np
from scipy import linalg, stats

from ruleout._arrays import Array
from ruleout._features.combined import spread
from ruleout._labels.labels import Labels
from ruleout._learners.folds import shuffled_units

_FALSE_ALARMS = 1e-3
_MOST_CELLS = 2**22
_FEWEST_ROWS = 30


def is_biased(x: Array, y: Labels, groups: Array | None) -> bool:
    """Whether a row's features foretell which class is ruled out, beyond what uniformity allows.

    Uniform selection rules out no class with a chance above s/(K−1). So a guess at a row's label,
    made without seeing it, is right no more often than that. A ridge regression makes the guesses.
    """
    k = len(y.classes)
    rows = np.arange(len(y)) if groups is None else np.unique(groups, return_index=True)[1]
    # A row that was copied with its label would foretell it. Rows that recur very often are
    # rather separate cases of a few kinds.
    sketch = x[rows, :64].round(3).astype(np.float64) * np.sqrt(np.arange(2, 66))[: x.shape[1]]
    distinct = np.unique(sketch.sum(axis=1), return_index=True)[1]
    rows = np.sort(rows[distinct]) if 10 * len(distinct) >= len(rows) else rows
    rows = rows[:: len(rows) * max(k, x.shape[1] // 4) // _MOST_CELLS + 1]
    if len(rows) < _FEWEST_ROWS or k == 2:
        return False
    x, y = x[rows], y[rows]
    x = (x - x.mean(axis=0)) / spread(x)
    chance = y.sizes / (k - 1)
    excess = (np.asarray(y) - chance[:, None]).astype(np.float32)
    gram, cross = x.T @ x, x.T @ excess
    guesses = np.empty_like(excess)
    fold = np.floor(5 * shuffled_units(len(y), None, [0, 3]))
    for held in (fold == at for at in range(5)):
        own, mean = x[held], excess[~held].mean(axis=0)
        left = gram - own.T @ own + 10 * np.eye(len(gram))
        guesses[held] = own @ linalg.solve(left, cross - own.T @ excess[held]) + mean
    hits = y.excludes(guesses.argmax(axis=1))
    boldest = np.argsort(-guesses.max(axis=1))[: len(y) // 4]
    tails = [
        stats.binom.sf(hits[some].sum() - 1, len(hits[some]), chance[some].mean())
        for some in (slice(None), boldest)
    ]
    return bool(min(tails) * len(tails) < _FALSE_ALARMS)
