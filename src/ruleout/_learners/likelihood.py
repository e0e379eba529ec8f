"""The loss −log Σ_k p_k·exp(E_k) in NumPy. Classes come first: logits and E are (..., K, n)."""

import numpy as np

from ruleout._arrays import Floats


def softmax(z: Floats) -> Floats:
    """Probabilities from logits."""
    p = z - z.max(axis=-2, keepdims=True)
    np.exp(np.maximum(p, -50, out=p), out=p)
    p /= p.sum(axis=-2, keepdims=True)
    return p


def losses(z: Floats, likelihoods: Floats) -> Floats:
    """Each row's negative log-likelihood (..., n)."""
    return -np.log((softmax(z) * likelihoods).sum(axis=-2))


def losses_and_gradient(z: Floats, likelihoods: Floats) -> tuple[Floats, Floats]:
    """`losses`, and their gradient: the probabilities less those that the label leaves."""
    p = softmax(z)
    left = p * likelihoods
    total = left.sum(axis=-2, keepdims=True)
    left /= total
    p -= left
    return -np.log(total[..., 0, :]), p


def information(likelihoods: Floats) -> float:
    """Roughly how much a row's label tells, where a true label tells 1."""
    shares = likelihoods / likelihoods.sum(axis=0)
    k = len(likelihoods)
    return float(max((k * (shares * shares).sum(axis=0).mean() - 1) / (k - 1), 1e-4)) ** 0.5


def pseudo_labels(likelihoods: Floats) -> float:
    """The weight, in true labels, of the prior that every class has some rows.

    Without it a class can die: once its probability is small everywhere, so is its gradient, and
    weak labels never bring it back. It stays a small part of what the labels tell.
    """
    k, n = likelihoods.shape
    return min(10.0, 0.1 * n * information(likelihoods) / k)


def total_and_gradient(
    z: Floats, likelihoods: Floats, seen: Floats, pseudo: float
) -> tuple[float, Floats, Floats]:
    """The loss of the `seen` (..., n) rows with that prior, its gradient, and the probabilities."""
    p = softmax(z)
    left = p * likelihoods
    totals = left.sum(axis=-2, keepdims=True)
    sizes = p @ seen[..., None] + 1e-6
    value = -(np.log(totals[..., 0, :]) * seen).sum(dtype=np.float64) - pseudo * np.log(sizes).sum()
    pull = pseudo / sizes
    gradient = (1 + pull.swapaxes(-1, -2) @ p) - pull
    gradient *= p
    left /= totals
    gradient -= left
    gradient *= seen[..., None, :]
    return float(value), gradient, p
