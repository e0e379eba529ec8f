"""A linear model by penalised likelihood. All folds descend together, along a path of penalties."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from ruleout._arrays import Floats
from ruleout._features.columns import Matrix, flat, sample, spread
from ruleout._learners.lbfgs import minimise
from ruleout._learners.likelihood import losses, total_and_gradient
from ruleout._learners.predictors import Layers
from ruleout._learners.protocol import Problem, Trained

# For rows at a mean distance of 1 from their centre, 1 / penalty is a logit's prior variance.
# A step down divides the penalty by √10.
_FIRST_PENALTY = 0.1
_STEPS = range(-4, 8)
_PENALTY_ON_BIAS = 0.5


class _PenalisedLoss:
    """The penalised loss. Weights are (columns + 1, folds × K), with the biases last."""

    def __init__(self, problem: Problem, x: Matrix) -> None:
        self.problem = problem
        x = flat(x).astype(np.float32, copy=False)
        size = np.float32(spread(x))
        mean = np.asarray(x.mean(axis=0, dtype=np.float64), dtype=np.float32)
        self._axes: Floats | np.float32 = 1 / size
        if sparse.issparse(x):
            self._x, self._mean = x / size, mean / size
            squares = (self._x * self._x).mean(axis=0) - self._mean**2
        else:
            # Along the principal axes, a diagonal is a good guess at the Hessian.
            some = (sample(x) - mean) / size
            squares, axes = linalg.eigh(some.T @ some / len(some), check_finite=False, driver="evd")
            self._axes = axes / size
            self._x = x @ self._axes - mean @ self._axes
            self._mean = np.zeros_like(mean)
        self._centre = mean
        rows = len(problem) * problem.label_strength / problem.n_classes / 4
        self._curvature = rows * np.append(squares.clip(0), 1).astype(np.float32)[:, None]

    def zeros(self) -> Floats:
        width = len(self.problem.folds) * self.problem.n_classes
        return np.zeros((self._x.shape[1] + 1, width), dtype=np.float32)

    def logits(self, weights: Floats) -> Floats:
        """(folds, K, n), without the offset."""
        if sparse.issparse(self._x):
            z = np.ascontiguousarray((self._x @ weights[:-1]).T)
        else:
            z = weights[:-1].T @ self._x.T
        z += (weights[-1] - self._mean @ weights[:-1])[:, None]
        return z.reshape(len(self.problem.folds), self.problem.n_classes, -1)

    def warm_up(self) -> Floats:
        """A start in which every class has its place. The loss isn't convex, so that matters."""
        weights = self.solve(self.zeros(), -1, 12, prior=10)
        return self.solve(weights, 0, 8, prior=4)

    def solve(self, weights: Floats, step: int, iterations: int, prior: float = 1) -> Floats:
        problem, penalty = self.problem, _FIRST_PENALTY / 10 ** (step / 2)
        pull = np.full((len(weights), 1), penalty, dtype=np.float32)
        pull[-1] = _PENALTY_ON_BIAS
        strength = problem.class_prior_strength * prior

        def function(weights: Floats) -> tuple[float, Floats]:
            z = self.logits(weights)
            z = z if problem.offset is None else z + problem.offset
            value, errors, _ = total_and_gradient(z, problem.likelihoods, problem.seen, strength)
            errors = errors.reshape(-1, len(problem))
            gradient = pull * weights
            value += float(np.vdot(gradient, weights)) / 2
            sums = errors.sum(axis=1)
            gradient[:-1] += self._x.T @ errors.T
            if sparse.issparse(self._x):
                gradient[:-1] -= np.outer(self._mean, sums)
            gradient[-1] += sums
            return value, gradient

        scale = 1 / (self._curvature + pull)
        tolerance = len(problem.folds) * (0.01 + 1e-5 * len(problem))
        return minimise(function, weights, scale, iterations, tolerance, problem.deadline)

    def predictor(self, weights: Floats) -> Layers:
        mean = weights.reshape(len(weights), len(self.problem.folds), -1).mean(axis=1)
        slopes = np.dot(self._axes, mean[:-1])
        return Layers([slopes], [mean[-1] - self._centre @ slopes])


@dataclass(frozen=True)
class Best:
    """The best step on a path of penalties."""

    score: float
    step: int
    logits: Floats
    predictor: Layers
    history: dict[str, list[float]]


def follow_path(problem: Problem, x: Matrix, start: int = 0, rival: float = np.inf) -> Best:
    """Lower the penalty from `start`, or else raise it, while the held-out likelihood gains.

    It gives up at once if the score at `start` is no better than the `rival` one.
    """
    objective = _PenalisedLoss(problem, x)
    curve: dict[int, tuple[float, float]] = {}
    step, weights = start, objective.warm_up()
    best: tuple[int, Floats, Floats] | None = None
    while step not in curve and step in _STEPS and (best is None or problem.deadline.left):
        weights = objective.solve(weights if best is None else best[1], step, 20)
        z = objective.logits(weights)
        held = np.hstack([part[:, fold] for part, fold in zip(z, problem.folds, strict=True)])
        fit = losses(z[0] if problem.offset is None else z[0] + problem.offset, problem.likelihoods)
        curve[step] = float(np.average(fit, weights=problem.seen[0])), problem.score(held)
        if best is None or curve[step][1] < curve[best[0]][1]:
            best = step, weights, held
        if problem.validation.size and curve[start][1] < rival:
            step = best[0] + 1 if best[0] + 1 not in curve else best[0] - 1
    assert best is not None
    steps = sorted(curve)
    history = {
        "step": [float(step - steps[0] + 1) for step in steps],
        "train": [curve[step][0] for step in steps],
        "validation": [curve[step][1] for step in steps],
    }
    return Best(curve[best[0]][1], best[0], best[2], objective.predictor(best[1]), history)


def fit_at(problem: Problem, x: Matrix, step: int = 0) -> Layers:
    """The model at one step of the path."""
    objective = _PenalisedLoss(problem, x)
    weights = objective.warm_up()
    for between in range(step % 2 or 2, step, 2):
        weights = objective.solve(weights, between, 15)
    return objective.predictor(objective.solve(weights, step, 40))


def linear(problem: Problem, x: Matrix) -> Trained:
    """The linear family."""
    best = follow_path(problem, x)
    return Trained(
        best.logits, best.predictor, lambda problem, x: fit_at(problem, x, best.step), best.history
    )
