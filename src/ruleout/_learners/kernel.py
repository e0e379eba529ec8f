"""A Gaussian kernel model: the linear learner on each row's similarities to some centres.

Its penalty is the kernel's own norm, which makes it the Nyström approximation.
"""

import numpy as np

from ruleout._arrays import Array, Floats
from ruleout._features.columns import Matrix, spread
from ruleout._learners.linear import BestStep, fit_at, follow_path, step_for_all_rows
from ruleout._learners.predictors import Kernel, Layers, similarities
from ruleout._learners.protocol import CLEAR_GAIN, Problem, Trained

# While several folds choose the settings, half the centres will do, unless the classes are many.
_CENTRES, _CENTRES_A_CLASS = 600, 25
_MOST_CELLS = 2**25
_FIRST_SHARPNESS, _FACTOR, _MOST_TRIES = 0.6, 3.0, 3
# Centres may be copies of each other, and their similarities have rounding errors.
_JITTER = 2e-3


class _Features:
    """The rows' similarities to the centres, and the centres' to each other."""

    def __init__(self, problem: Problem, x: Array, level: int) -> None:
        count = min(len(x), _CENTRES, max(50, _MOST_CELLS // len(x)))
        if len(problem.folds) > 1:
            count = min(count, max(_CENTRES // 2, _CENTRES_A_CLASS * problem.n_classes))
        self._centres = x[np.random.default_rng(problem.options.seed).permutation(len(x))[:count]]
        self._gamma = _FIRST_SHARPNESS * _FACTOR**level / spread(x) ** 2
        exact = self._centres.astype(np.float64)
        self.metric: Floats = similarities(exact, exact, self._gamma) + _JITTER * np.eye(count)
        self.rows = similarities(x, self._centres, self._gamma)

    def predictor(self, model: Layers) -> Kernel:
        return Kernel(self._centres, self._gamma, model)


def train_kernel(problem: Problem, x: Matrix) -> Trained:
    """Climb towards the kernel's width with the best held-out likelihood."""
    tried: dict[int, tuple[BestStep, Kernel]] = {}
    level = best = 0
    while level not in tried and len(tried) < _MOST_TRIES:
        features = _Features(problem, x, level)
        lead = (tried[best][0].step, tried[best][0].score) if tried else (1, np.inf)
        path = follow_path(problem, features.rows, *lead, features.metric)
        tried[level] = path, features.predictor(path.predictor)
        best = min(tried, key=lambda one: tried[one][0].score)
        level = best + 1 if best + 1 not in tried else best - 1
        if not (problem.deadline.left and problem.validation.size):
            break
        if len(tried) == 1 and problem.gain(path.logits) < CLEAR_GAIN:
            break
    path, predictor = tried[best]
    step = step_for_all_rows(problem, path)

    def refit(problem: Problem, x: Matrix) -> Kernel:
        features = _Features(problem, x, best)
        return features.predictor(fit_at(problem, features.rows, step, features.metric))

    return Trained(path.logits, predictor, refit, path.history)
