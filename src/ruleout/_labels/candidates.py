"""Probabilities, given what is already ruled out."""

import numpy as np

from ruleout._arrays import Floats
from ruleout._labels.labels import Labels

# A candidate whose probability underflowed to 0 must still beat a class that is ruled out.
_LEAST = 1e-30


def among_candidates(probabilities: Floats, y: Labels) -> Floats:
    """Move each row's probability onto the classes left. A contradiction rules out nothing."""
    given = np.array(probabilities)
    for rows, mask in y._blocks():
        at = mask.any(axis=1) & ~mask.all(axis=1)
        kept = np.where(mask[at], 0, given[rows][at] + _LEAST)
        given[rows][at] = kept / kept.sum(axis=1, keepdims=True)
    return given
