"""Weigh models by the likelihood of labels that they weren't trained on."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize

from ruleout._arrays import Floats
from ruleout._learners.likelihood import losses, losses_and_gradient

# In nats. With few labels these keep a model's scale near 1 and the weights near equal.
_PULL_ON_SCALE = 1.0
_PULL_ON_WEIGHTS = 2.0


def calibrated(z: Floats, likelihoods: Floats, counts: Floats | float = 1.0) -> tuple[float, float]:
    """The factor that best scales logits (K, n), and the mean loss of rows that count so much."""

    def total(log_scale: float) -> float:
        fit = losses(z * np.float32(np.exp(log_scale)), likelihoods) * counts
        return float(fit.sum(dtype=np.float64)) + _PULL_ON_SCALE * log_scale**2

    best = optimize.minimize_scalar(total, bounds=(-4, 4), options={"xatol": 0.03})
    return float(np.exp(best.x)), float(best.fun) / z.shape[1]


def pooled(each: Sequence[Floats], likelihoods: Floats, counts: Floats | float = 1.0) -> Floats:
    """Weights of 0 or more for a sum of models' logits (K, n). They also calibrate it."""
    if not likelihoods.size:
        return np.full(len(each), 1 / len(each))
    scales = np.array([calibrated(z, likelihoods, counts)[0] for z in each])
    if len(each) == 1:
        return scales
    stacked = np.stack(each) * scales[:, None, None]
    even = np.full(len(each), 1 / len(each))

    def total(weights: Floats) -> tuple[float, Floats]:
        values, gradient = losses_and_gradient(np.tensordot(weights, stacked, 1), likelihoods)
        away = weights - even
        return (
            (values * counts).sum() + _PULL_ON_WEIGHTS * away @ away,
            np.tensordot(stacked, gradient * counts, 2) + 2 * _PULL_ON_WEIGHTS * away,
        )

    bounds = [(0, None)] * len(each)
    weights = optimize.minimize(total, even, jac=True, bounds=bounds, options={"maxiter": 40}).x
    if not weights.any():
        return even * scales
    # A member with next to no say isn't worth its time in every prediction.
    kept = np.where(weights >= 0.05 * weights.max(), weights, 0)
    return kept * (weights.sum() / kept.sum()) * scales
