"""A Gaussian kernel model: the linear learner on Nyström features."""

import numpy as np
from scipy import linalg

from ruleout._arrays import Array, Floats
from ruleout._features.columns import Matrix, spread
from ruleout._learners.linear import BestStep, fit_at, follow_path
from ruleout._learners.predictors import Kernel, Layers, similarities
from ruleout._learners.protocol import CLEAR_GAIN, Problem, Trained

_CENTRES = 600
_MOST_CELLS = 2**26
_FIRST_SHARPNESS, _FACTOR, _MOST_TRIES = 0.6, 3.0, 3


class _Features:
    """Rows mapped so that their inner products are close to the kernel's values."""

    def __init__(self, problem: Problem, x: Array, level: int) -> None:
        count = min(len(x), _CENTRES, max(50, _MOST_CELLS // len(x)))
        self._centres = x[np.random.default_rng(problem.options.seed).permutation(len(x))[:count]]
        self._gamma = _FIRST_SHARPNESS * _FACTOR**level / spread(x) ** 2
        among = similarities(self._centres, self._centres, self._gamma).astype(np.float64)
        values, vectors = linalg.eigh(among, driver="evd")
        kept = values > max(1e-3, 1e-6 * values[-1])
        self._map: Floats = (vectors[:, kept] / np.sqrt(values[kept])).astype(np.float32)
        self.rows = similarities(x, self._centres, self._gamma) @ self._map

    def predictor(self, model: Layers) -> Kernel:
        linear = Layers([self._map @ model.weights[0]], model.biases)
        return Kernel(self._centres, self._gamma, linear)


def train_kernel(problem: Problem, x: Matrix) -> Trained:
    """Climb towards the kernel's width with the best held-out likelihood."""
    tried: dict[int, tuple[BestStep, Kernel]] = {}
    level = best = 0
    while level not in tried and len(tried) < _MOST_TRIES:
        features = _Features(problem, x, level)
        lead = (tried[best][0].step, tried[best][0].score) if tried else (1, np.inf)
        path = follow_path(problem, features.rows, *lead)
        tried[level] = path, features.predictor(path.predictor)
        best = min(tried, key=lambda step: tried[step][0].score)
        level = best + 1 if best + 1 not in tried else best - 1
        if not (problem.deadline.left and problem.validation.size):
            break
        if len(tried) == 1 and problem.gain(path.logits) < CLEAR_GAIN:
            break
    path, predictor = tried[best]

    def refit(problem: Problem, x: Matrix) -> Kernel:
        features = _Features(problem, x, best)
        return features.predictor(fit_at(problem, features.rows, path.step))

    return Trained(path.logits, predictor, refit, path.history)
