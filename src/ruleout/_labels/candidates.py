"""Probabilities, given what is already ruled out."""

from dataclasses import replace

import numpy as np
import scipy

from ruleout._arrays import Floats
from ruleout._labels.evidence import Evidence
from ruleout._labels.labellers import Labellers
from ruleout._labels.labels import Labels

# A candidate whose probability underflowed to 0 must still beat a class that is ruled out.
_LEAST = 1e-30


def among_candidates(
    probabilities: Floats, y: Labels, labellers: Labellers | None = None
) -> Floats:
    """Move each row's probability onto the classes left. `labellers` weigh its contradictions."""
    given = np.array(probabilities)
    for rows, mask in y._blocks():
        at = mask.any(axis=1) & ~mask.all(axis=1)
        kept = np.where(mask[at], 0, given[rows][at] + _LEAST)
        given[rows][at] = kept / kept.sum(axis=1, keepdims=True)
    if labellers is not None and (split := np.flatnonzero(y._contradicted)).size:
        logs = Evidence(y[split], None, replace(labellers, needed=True)).logs().T
        given[split] = scipy.special.softmax(np.log(probabilities[split] + _LEAST) + logs, axis=1)
    return given
