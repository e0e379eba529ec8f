"""Split rows at random, in whole groups."""

import numpy as np

from ruleout._arrays import Array, Floats, Ints
from ruleout._labels.evidence import Evidence

MOST_VALIDATION_CELLS = 2**23
_MOST_ROWS_TO_CROSS_FIT = 25_000
_CHEAP_CELLS = 200_000
_ENOUGH_TRUE_LABELS = 3000


def shuffled_units(n_rows: int, groups: Array | None, seed: list[int]) -> Floats:
    """A place from 0 to 1 for each row, the same within a group, spread evenly over the rows."""
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes = np.bincount(units)
    order = np.random.default_rng(seed).permutation(len(sizes))
    places = np.empty(len(sizes))
    places[order] = (np.cumsum(sizes[order]) - sizes[order] / 2) / max(n_rows, 1)
    return places[units]


def one_split_will_do(evidence: Evidence, n_models: int) -> bool:
    """Whether five folds would cost much, and there is little to choose or much to choose by."""
    n, k = len(evidence), evidence.n_classes
    if n * k <= _CHEAP_CELLS:
        return False
    return n_models == 1 or n * evidence.information > _ENOUGH_TRUE_LABELS


def make_folds(
    shape: tuple[int, int],
    groups: Array | None,
    seed: int,
    single: bool = False,
    always: bool = False,
) -> list[Ints]:
    """Five folds; but for `always`, one if the rows are many. Too few rows give one empty fold."""
    n, k = shape
    places = shuffled_units(n, groups, [seed, 1])
    many = n > _MOST_ROWS_TO_CROSS_FIT or n * k > MOST_VALIDATION_CELLS // 4
    if (single or many) and not always:
        count = min(max(0.05 * n, min(0.2 * n, 2000)), 50_000, MOST_VALIDATION_CELLS / k)
        folds: list[Ints] = [np.flatnonzero(places < count / max(n, 1))]
    else:
        folds = [np.flatnonzero(np.floor(5 * places) == fold) for fold in range(5)]
    folds = [fold for fold in folds if 0 < len(fold) < n]
    return folds if folds and n >= 10 else no_folds()


def no_folds() -> list[Ints]:
    """The folds of a model that trains on every row."""
    return [np.empty(0, dtype=np.int64)]
