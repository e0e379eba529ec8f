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
# The axes that are skipped may be expected to gain so many nats in all.
_NEGLIGIBLE, _FEWEST_AXES = 1.0, 48
# What L-BFGS remembers: each step, the gradient's change over it, and the product of the two.
_Steps: TypeAlias = deque[tuple[Floats, Floats, float]]


class _PenalisedLoss:
    """The penalised loss. Weights are (1 + axes, folds × K), with the biases first.

    Dense rows are turned to their principal axes, largest first. There a diagonal is a good guess
    at the Hessian, and the axes that a penalty leaves no say can be skipped. With a `metric` M,
    the penalty is on wᵀMw and not on wᵀw.
    """

    def __init__(self, problem: Problem, x: Matrix, metric: Floats | None = None) -> None:
        self.problem, self._rows = problem, flat(x).astype(np.float32, copy=False)
        self._centre = np.asarray(self._rows.mean(axis=0, dtype=np.float64), dtype=np.float32)
        if sparse.issparse(x):
            self._axes: Floats = np.asarray(1 / spread(x), dtype=np.float32)
            self._x, self._mean = self._rows * self._axes, self._centre * self._axes
            variances = (self._x * self._x).mean(axis=0) - self._mean**2
        else:
            variances, self._axes = _principal_axes(sample(self._rows) - self._centre, metric)
            self._x, self._mean = np.empty((0, len(problem)), np.float32), self._centre @ self._axes
        self._rows_worth = np.float32(len(problem) * problem.label_strength / problem.n_classes / 4)
        self._curvature = self._rows_worth * variances.clip(0).astype(np.float32)

    def _features(self, count: int) -> Matrix:
        """The rows along the first axes, as (axes, n) and not centred."""
        if sparse.issparse(self._x):
            return self._x.T
        if count > len(self._x):
            self._x = np.vstack([self._x, self._axes[:, len(self._x) : count].T @ self._rows.T])
        return self._x[:count]

    def _count_axes(self, penalty: float) -> int:
        """All but the last ones, which under this penalty can't be expected to gain anything."""
        if sparse.issparse(self._x):
            return len(self._curvature)
        gains = self.problem.n_classes * (self._curvature / (self._curvature + penalty)) ** 2
        needed = gains[::-1].cumsum()[::-1] > _NEGLIGIBLE
        needed[:_FEWEST_AXES] = True
        return int(needed.sum())

    def logits(self, weights: Floats) -> Floats:
        """(folds, K, n), without the offset."""
        slopes = weights[1:]
        z = np.ascontiguousarray(slopes.T @ self._features(len(slopes)))
        z += (weights[0] - self._mean[: len(slopes)] @ slopes)[:, None]
        return z.reshape(len(self.problem.folds), self.problem.n_classes, -1)

    def warm_up(self) -> Floats:
        """A start in which every class has its place. The loss isn't convex, so that matters."""
        zeros = np.zeros((1, len(self.problem.folds) * self.problem.n_classes), dtype=np.float32)
        return self.solve(self.solve(zeros, -1, 12, prior=10), 0, 8, prior=4)

    def solve(self, weights: Floats, step: float, iterations: int, prior: float = 1) -> Floats:
        problem, penalty = self.problem, _FIRST_PENALTY / 10 ** (step / 2)
        count = self._count_axes(penalty)
        x, mean = self._features(count), self._mean[:count, None]
        weights = np.pad(weights, [(0, count), (0, 0)])[: 1 + count]
        pull = np.full((1 + count, 1), penalty, dtype=np.float32)
        pull[0] = _PENALTY_ON_BIAS
        strength = problem.class_prior_strength * prior

        def function(weights: Floats) -> tuple[float, Floats]:
            z = self.logits(weights)
            z = z if problem.offset is None else z + problem.offset
            value, errors, _ = total_and_gradient(z, problem.likelihoods, problem.seen, strength)
            errors = errors.reshape(-1, len(problem))
            gradient = pull * weights
            value += float(np.vdot(gradient, weights)) / 2
            sums = errors.sum(axis=1)
            gradient[0] += sums
            gradient[1:] += x @ errors.T - mean * sums
            return value, gradient

        scale = 1 / (np.append(self._rows_worth, self._curvature[:count])[:, None] + pull)
        tolerance = len(problem.folds) * (0.03 + 3e-5 * len(problem))
        return _minimise(function, weights, scale, iterations, tolerance, problem.deadline)

    def predictor(self, weights: Floats) -> Layers:
        mean = weights.reshape(len(weights), len(self.problem.folds), -1).mean(axis=1)
        axes = self._axes if sparse.issparse(self._x) else self._axes[:, : len(mean) - 1]
        slopes = np.dot(axes, mean[1:])
        return Layers([slopes], [mean[0] - self._centre @ slopes])


def _principal_axes(centred: Floats, metric: Floats | None) -> tuple[Floats, Floats]:
    """Falling variances that add up to 1, and the axes (d, d) along which the rows have them."""
    # A metric that is nearly singular magnifies rounding errors.
    centred, driver = (centred, "evd") if metric is None else (centred.astype(np.float64), "gvd")
    covariance = centred.T @ centred / len(centred)
    variances, axes = linalg.eigh(covariance, metric, check_finite=False, driver=driver)
    total = variances.sum() if variances.sum() > 1e-12 else 1.0
    return variances[::-1] / total, (axes[:, ::-1] / np.sqrt(total)).astype(np.float32)


@dataclass(frozen=True)
class BestStep:
    """The best step on a path of penalties."""

    score: float
    step: int
    logits: Floats
    predictor: Layers
    history: History


def follow_path(
    problem: Problem, x: Matrix, start: int = 0, rival: float = np.inf, metric: Floats | None = None
) -> BestStep:
    """Lower the penalty from `start`, or else raise it, while the held-out likelihood gains.

    It gives up at once if the score at `start` is no better than the `rival` one.
    """
    objective = _PenalisedLoss(problem, x, metric)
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


def fit_at(problem: Problem, x: Matrix, step: float = 0, metric: Floats | None = None) -> Layers:
    """The model at one step of the path."""
    objective = _PenalisedLoss(problem, x, metric)
    weights = objective.warm_up()
    for between in np.arange(step, 0, -2)[:0:-1].tolist():
        weights = objective.solve(weights, between, 15)
    return objective.predictor(objective.solve(weights, step, 40))


def step_for_all_rows(problem: Problem, best: BestStep) -> float:
    """The folds' penalty, divided by `refit_ratio` to the power 1.5."""
    return best.step + 3 * float(np.log10(problem.refit_ratio))


def train_linear(problem: Problem, x: Matrix) -> Trained:
    best = follow_path(problem, x)
    refit = partial(fit_at, step=step_for_all_rows(problem, best))
    return Trained(best.logits, best.predictor, refit, best.history)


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
