"""The likelihood of labels, in NumPy. Classes come first: logits and evidence are (..., K, n)."""

import numpy as np

from ruleout._arrays import Floats
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source

# Any label is allowed this chance of being a slip, so that a wrong one can't cost without bound.
SLIP = 1e-3


def evidence(y: Labels, matrix: Floats | None) -> Floats:
    """The chance of each row's label under each true class, up to a factor for each row.

    A selection matrix applies to drawn labels alone. Answers, shortlists and true labels are
    taken to be as likely under one candidate as under another.
    """
    mask = np.asarray(y)
    likelihoods = (~mask).astype(np.float32)
    if matrix is not None:
        drawn = y._origin == Source.DRAWN
        logs = mask[drawn] @ np.log(matrix.clip(1e-6)).T
        likelihoods[drawn] = np.exp(logs - logs.max(axis=1, keepdims=True))
    likelihoods += SLIP * likelihoods.mean(axis=1, keepdims=True)
    return np.ascontiguousarray(likelihoods.T)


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
