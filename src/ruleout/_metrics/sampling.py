"""Notice that the labelled rows aren't a random sample of all rows."""

import numpy as np
import pandas as pd
import scipy

from ruleout._arrays import Bools, Floats
from ruleout._labels.uniformity import FALSE_ALARMS

MOST_ROWS = 2000
COVARIATE_SHIFT = (
    "The labelled rows differ from the unlabelled ones, so the figure is about rows like the "
    "labelled ones alone. For all rows, answer a random audit."
)
_FEWEST_ROWS, _MOST_COLUMNS = 20, 100
# The chance that a labelled row outranks an unlabelled one is this far from a half, or more.
_LEAST_GAP = 0.05


def has_covariate_shift(numbers: Floats, p: Floats, labelled: Bools) -> bool:
    """Whether rows with labels can be told from those without. `p` saw the labels of neither."""
    n, n_labelled = len(labelled), int(labelled.sum())
    if min(n_labelled, n - n_labelled) < _FEWEST_ROWS:
        return False
    confidence = p.max(axis=1)
    likeliest = np.argsort(-p.mean(axis=0))[:_MOST_COLUMNS]
    x = np.c_[numbers[:, :_MOST_COLUMNS], p[:, likeliest], confidence]
    x = pd.DataFrame(x).rank(pct=True, na_option="top").to_numpy() - 0.5
    x = np.c_[x, np.abs(x)]
    x -= x.mean(axis=0)
    # A ridge regression on one half of the rows scores the other half.
    half, target = np.random.default_rng(0).permutation(n) % 2 == 0, labelled - labelled.mean()
    gram = x[half].T @ x[half] + 3 * np.eye(x.shape[1])
    scores = x[~half] @ np.linalg.solve(gram, x[half].T @ target[half])
    return _apart(confidence, labelled) or _apart(scores, labelled[~half])


def _apart(scores: Floats, labelled: Bools) -> bool:
    """Mann and Whitney's test."""
    a, b = int(labelled.sum()), int((~labelled).sum())
    if not (a and b):
        return False
    gap = abs((pd.Series(scores).rank()[labelled].mean() - (a + 1) / 2) / b - 0.5)
    z = gap / np.sqrt((a + b + 1) / (12 * a * b))
    return bool(gap > _LEAST_GAP and 2 * scipy.special.ndtr(-z) < 2 * FALSE_ALARMS)
