"""A linear model by penalised likelihood. All folds descend together, along a path of penalties."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse

from ruleout._arrays import Floats
from ruleout._features.combined import flat, sample, spread
from ruleout._features.parts import Matrix
from ruleout._learners.lbfgs import minimise
from ruleout._learners.likelihood import information, losses_and_gradient
from ruleout._learners.predictors import Layers
from ruleout._learners.task import Task, Trial

# For rows at a mean distance of 1 from their centre, 1 / penalty is a logit's prior variance.
PENALTIES = [10 ** (0.5 - step / 2) for step in range(10)]
_PENALTY_UNCHECKED = 0.1
_PENALTY_ON_BIAS = 0.5


class _Problem:
    """The penalised loss. Weights are (columns + 1, folds × K), with the biases last."""

    def __init__(self, task: Task, x: Matrix) -> None:
        self.task = task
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
        rows = len(task.y) * information(task.chances) / task.n_classes / 4
        self._curvature = rows * np.append(squares.clip(0), 1).astype(np.float32)[:, None]

    def zeros(self) -> Floats:
        width = len(self.task.folds) * self.task.n_classes
        return np.zeros((self._x.shape[1] + 1, width), dtype=np.float32)

    def logits(self, weights: Floats) -> Floats:
        """(folds, K, n), without the offset."""
        if sparse.issparse(self._x):
            z = np.ascontiguousarray((self._x @ weights[:-1]).T)
        else:
            z = weights[:-1].T @ self._x.T
        z += (weights[-1] - self._mean @ weights[:-1])[:, None]
        return z.reshape(len(self.task.folds), self.task.n_classes, -1)

    def solve(self, weights: Floats, penalty: float, steps: int) -> Floats:
        task = self.task
        pull = np.full((len(weights), 1), penalty, dtype=np.float32)
        pull[-1] = _PENALTY_ON_BIAS

        def function(weights: Floats) -> tuple[float, Floats]:
            z = self.logits(weights)
            values, errors = losses_and_gradient(
                z if task.offset is None else z + task.offset, task.chances
            )
            errors *= task.seen[:, None]
            errors = errors.reshape(-1, len(task.y))
            gradient = pull * weights
            value = (values * task.seen).sum(dtype=np.float64) + np.vdot(gradient, weights) / 2
            sums = errors.sum(axis=1)
            gradient[:-1] += self._x.T @ errors.T
            if sparse.issparse(self._x):
                gradient[:-1] -= np.outer(self._mean, sums)
            gradient[-1] += sums
            return float(value), gradient

        scale = 1 / (self._curvature + pull)
        tolerance = len(task.folds) * (0.01 + 1e-5 * len(task.y))
        return minimise(function, weights, scale, steps, tolerance, task.deadline)

    def predictor(self, weights: Floats) -> Layers:
        mean = weights.reshape(len(weights), len(self.task.folds), -1).mean(axis=1)
        slopes = np.dot(self._axes, mean[:-1])
        return Layers([slopes], [mean[-1] - self._centre @ slopes])


@dataclass(frozen=True)
class Best:
    """The best point on a path."""

    score: float
    penalty: float
    logits: Floats
    predictor: Layers
    history: dict[str, list[float]]


def follow_path(task: Task, x: Matrix, start: float = PENALTIES[0]) -> Best:
    """Lower the penalty from `start` for as long as the held-out likelihood gains."""
    problem = _Problem(task, x)
    weights, best = problem.zeros(), None
    history: dict[str, list[float]] = {"step": [], "train": [], "validation": []}
    path = [penalty for penalty in PENALTIES if penalty <= start]
    for step, penalty in enumerate(path if task.checked.size else [_PENALTY_UNCHECKED], 1):
        weights = problem.solve(weights, penalty, 25)
        z = problem.logits(weights)
        held = np.hstack([part[:, fold] for part, fold in zip(z, task.folds, strict=True)])
        score = task.score(held)
        fit = losses_and_gradient(z[0] if task.offset is None else z[0] + task.offset, task.chances)
        history["step"].append(step)
        history["train"].append(float(np.average(fit[0], weights=task.seen[0])))
        history["validation"].append(score)
        if best is None or score < best.score:
            best = Best(score, penalty, held, problem.predictor(weights), history)
        elif penalty < best.penalty / 5 or (score - best.score) * len(task.checked) > 2:
            break
        if not task.deadline.left:
            break
    assert best is not None
    return best


def fit_at(task: Task, x: Matrix, penalty: float) -> Layers:
    """The model at one penalty. A stronger one goes first: the loss isn't convex."""
    problem = _Problem(task, x)
    weights = problem.solve(problem.zeros(), 10 * penalty, 20)
    return problem.predictor(problem.solve(weights, penalty, 50))


def linear(task: Task, x: Matrix) -> Trial:
    """The linear family."""
    best = follow_path(task, x)
    return Trial(
        best.logits, best.predictor, lambda task, x: fit_at(task, x, best.penalty), best.history
    )
