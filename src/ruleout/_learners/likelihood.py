"""The loss −log Σ_k p_k·exp(E_k) in NumPy, and pools of models that lower it.

Classes come first: logits and E are (..., K, n).
"""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from ruleout._arrays import Floats
from ruleout._labels.evidence import softmax

# In nats. With few labels these keep a model's scale near 1 and the weights near equal.
_SCALE_PRIOR = 1.0
_WEIGHT_PRIOR = 2.0


def losses(z: Floats, likelihoods: Floats) -> Floats:
    """Each row's negative log-likelihood (..., n)."""
    return -np.log((softmax(z) * likelihoods).sum(axis=-2))


def total_and_gradient(
    z: Floats, likelihoods: Floats, seen: Floats, strength: float = 0.0
) -> tuple[float, Floats, Floats]:
    """The loss of the `seen` (..., n) rows, its gradient, and the probabilities.

    It includes the collapse penalty, at the `strength` given.
    """
    p = softmax(z)
    posterior = p * likelihoods
    totals = posterior.sum(axis=-2, keepdims=True)
    sizes = p @ seen[..., None] + 1e-6
    fit = (np.log(totals[..., 0, :]) * seen).sum(dtype=np.float64)
    pull = strength / sizes
    gradient = (1 + pull.swapaxes(-1, -2) @ p) - pull
    gradient *= p
    posterior /= totals
    gradient -= posterior
    gradient *= seen[..., None, :]
    return float(-fit - strength * np.log(sizes).sum()), gradient, p


def fit_scale(z: Floats, likelihoods: Floats, counts: Floats | float = 1.0) -> tuple[float, float]:
    """The best factor for logits (K, n), and the mean loss, with rows weighed by `counts`."""

    def total(log_scale: float) -> float:
        fit = losses(z * np.float32(np.exp(log_scale)), likelihoods) * counts
        return float(fit.sum(dtype=np.float64)) + _SCALE_PRIOR * log_scale**2

    best = optimize.minimize_scalar(total, bounds=(-4, 4), options={"xatol": 0.03})
    return float(np.exp(best.x)), float(best.fun) / z.shape[1]


def fit_pool_weights(each: Sequence[Floats], likelihoods: Floats, counts: Floats) -> Floats:
    """Weights of 0 or more for a sum of models' logits (K, n). They also calibrate it."""
    even = np.full(len(each), 1 / max(len(each), 1))
    if not (each and likelihoods.size):
        return even
    scales = np.array([fit_scale(z, likelihoods, counts)[0] for z in each])
    if len(each) == 1:
        return scales
    stacked = np.stack(each) * scales[:, None, None]

    def total(weights: Floats) -> tuple[float, Floats]:
        z, away = np.tensordot(weights, stacked, 1), weights - even
        value, gradient, _ = total_and_gradient(z, likelihoods, counts)
        slopes = np.tensordot(stacked, gradient, 2) + 2 * _WEIGHT_PRIOR * away
        return value + _WEIGHT_PRIOR * away @ away, slopes

    bounds = [(0, None)] * len(each)
    weights = optimize.minimize(total, even, jac=True, bounds=bounds, options={"maxiter": 40}).x
    if not weights.any():
        return even * scales
    # A member with next to no say isn't worth its time in every prediction.
    kept = np.where(weights >= 0.05 * weights.max(), weights, 0)
    return kept * (weights.sum() / kept.sum()) * scales
