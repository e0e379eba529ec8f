"""A linear model by penalised likelihood. All folds descend together, along a path of penalties."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy import linalg, sparse
from scipy.linalg.blas import saxpy

from ruleout._arrays import Floats
from ruleout._features.columns import Matrix, flat, sample, spread
from ruleout._learners.likelihood import losses, total_and_gradient
from ruleout._learners.predictors import Layers
from ruleout._learners.protocol import Deadline, History, Problem, Trained, make_history

# For rows at a mean distance of 1 from their centre, 1 / penalty is a logit's prior variance.
# A step down divides the penalty by √10.
_FIRST_PENALTY = 0.1
_STEPS = range(-4, 8)
_PENALTY_ON_BIAS = 0.5
_MEMORY = 5
# What L-BFGS remembers: each step, the gradient's change over it, and the product of the two.
_Steps: TypeAlias = deque[tuple[Floats, Floats, float]]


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
        shape = self._x.shape[1] + 1, len(self.problem.folds) * self.problem.n_classes
        weights = self.solve(np.zeros(shape, dtype=np.float32), -1, 12, prior=10)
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
        return _minimise(function, weights, scale, iterations, tolerance, problem.deadline)

    def predictor(self, weights: Floats) -> Layers:
        mean = weights.reshape(len(weights), len(self.problem.folds), -1).mean(axis=1)
        slopes = np.dot(self._axes, mean[:-1])
        return Layers([slopes], [mean[-1] - self._centre @ slopes])


@dataclass(frozen=True)
class BestStep:
    """The best step on a path of penalties."""

    score: float
    step: int
    logits: Floats
    predictor: Layers
    history: History


def follow_path(problem: Problem, x: Matrix, start: int = 0, rival: float = np.inf) -> BestStep:
    """Lower the penalty from `start`, or else raise it, while the held-out likelihood gains.

    It gives up at once if the score at `start` is no better than the `rival` one.
    """
    objective = _PenalisedLoss(problem, x)
    curve: dict[int, tuple[float, float]] = {}  # Each step's training loss and score.
    step = best = start
    best_weights = objective.warm_up()
    while step not in curve and step in _STEPS and (not curve or problem.deadline.left):
        weights = objective.solve(best_weights, step, 20)
        z = objective.logits(weights)
        held = np.hstack([part[:, fold] for part, fold in zip(z, problem.folds, strict=True)])
        fit = losses(z[0] if problem.offset is None else z[0] + problem.offset, problem.likelihoods)
        curve[step] = float(np.average(fit, weights=problem.seen[0])), problem.score(held)
        if step == start or curve[step][1] < curve[best][1]:
            best, best_weights, logits = step, weights, held
        if problem.validation.size and curve[start][1] < rival:
            step = best + 1 if best + 1 not in curve else best - 1
    history = make_history([(step - min(curve) + 1, *curve[step]) for step in sorted(curve)])
    return BestStep(curve[best][1], best, logits, objective.predictor(best_weights), history)


def fit_at(problem: Problem, x: Matrix, step: int = 0) -> Layers:
    """The model at one step of the path."""
    objective = _PenalisedLoss(problem, x)
    weights = objective.warm_up()
    for between in range(step % 2 or 2, step, 2):
        weights = objective.solve(weights, between, 15)
    return objective.predictor(objective.solve(weights, step, 40))


def train_linear(problem: Problem, x: Matrix) -> Trained:
    best = follow_path(problem, x)
    return Trained(best.logits, best.predictor, partial(fit_at, step=best.step), best.history)


def _minimise(
    function: Callable[[Floats], tuple[float, Floats]],
    x: Floats,
    scale: Floats,
    steps: int,
    tolerance: float,
    deadline: Deadline,
) -> Floats:
    """L-BFGS from `x`, until two steps in a row gain less than `tolerance`.

    `function` gives the value and the gradient. `scale` guesses the inverse Hessian's diagonal.
    It works in single precision: SciPy's takes longer over millions of weights than the loss does.
    """
    value, gradient = function(x)
    past: _Steps = deque(maxlen=_MEMORY)
    factor, idle = 1.0, 0
    for _ in range(steps):
        direction = _two_loop(gradient, past, scale * np.float32(factor))
        slope = float(np.vdot(direction, gradient))
        for length in 0.3 ** np.arange(10, dtype=np.float32):
            new_value, new_gradient = function(moved := x - length * direction)
            if new_value <= value - 1e-4 * length * slope:
                break
        else:
            break
        step, change = moved - x, new_gradient - gradient
        if (curvature := float(np.vdot(step, change))) > 1e-10:
            past.append((step.ravel(), change.ravel(), curvature))
            factor = curvature / float(np.vdot(change * scale, change))
        idle = idle + 1 if value - new_value < tolerance else 0
        x, value, gradient = moved, new_value, new_gradient
        if idle == 2 or not deadline.left:
            break
    return x


def _two_loop(gradient: Floats, past: _Steps, scale: Floats) -> Floats:
    """The gradient times the inverse Hessian that the past steps imply."""
    q = gradient.flatten()
    shares = []
    for step, change, curvature in reversed(past):
        shares.append(float(step @ q) / curvature)
        q = saxpy(change, q, a=-shares[-1])
    q = (q.reshape(gradient.shape) * scale).ravel()
    for (step, change, curvature), share in zip(past, reversed(shares), strict=True):
        q = saxpy(step, q, a=share - float(change @ q) / curvature)
    return q.reshape(gradient.shape)
