"""The one measure of a label's worth: its Fisher information about the logits."""

import numpy as np

from ruleout._arrays import Floats


def information(likelihoods: Floats, p: Floats | None = None) -> Floats:
    """For each item, the squared distance by which its label moves the probabilities (K, n).

    Without `p`, those are even, and the unit is what a true label would tell.
    """
    k = len(likelihoods)
    posterior = likelihoods if p is None else likelihoods * p
    posterior = posterior / posterior.sum(axis=0)
    if p is None:
        return (k * (posterior * posterior).sum(axis=0) - 1).clip(0) / (k - 1)
    return ((posterior - p) ** 2).sum(axis=0)


def expected_information(p: Floats) -> dict[str, float]:
    """The mean `information` of a new label of each kind, on items with probabilities (K, n)."""
    p = np.clip(p.astype(np.float64), 1e-9, 1 - 1e-9)
    of_yes = 1 - 2 * p + (p * p).sum(axis=0)
    of_no = of_yes * (p / (1 - p)) ** 2
    asked = p.argmax(axis=0), np.arange(p.shape[1])
    return {
        "not": float(((1 - p) * of_no).sum(axis=0).mean() / (len(p) - 1)),
        "answer": float((p * of_yes + (1 - p) * of_no)[asked].mean()),
        "true": float((p * of_yes).sum(axis=0).mean()),
    }
