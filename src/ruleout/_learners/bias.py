"""Learn a selection matrix together with a classifier."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize, special
from torch import Tensor

from ruleout._arrays import Array, Floats, Ints
from ruleout._devices import pick_device
from ruleout._labels.form import Labels, Source
from ruleout._learners.likelihood import evidence, softmax
from ruleout._learners.mlp import Inputs, new_stack, schedule_for
from ruleout._learners.objectives import Likelihood, with_true_repeated
from ruleout._learners.task import Task
from ruleout._training.trainer import Trainer

TUNE = dict(zero=3, free=0, entropy=0.02, decay=4.0, start=-1.0, balance=0.0)


@dataclass(frozen=True)
class Found:
    """A matrix, whether it explains held-out labels better, and whether its rows may be swapped."""

    matrix: Floats
    beats_uniform: bool
    doubtful: bool


class _JointLikelihood(Likelihood):
    """Each run has a matrix of its own. The last run's stays uniform, as the baseline."""

    def __init__(
        self, task: Task, rows: Ints, device: torch.device, diagonals: list[float]
    ) -> None:
        super().__init__(task, rows, device)
        k = task.n_classes
        self._floor = torch.tensor(diagonals, device=device)[:, None, None] * torch.eye(
            k, device=device
        )
        self._learns = (torch.arange(len(diagonals), device=device) < len(diagonals) - 1)[:, None]
        self.parameters = [torch.zeros(len(diagonals), k, k, device=device, requires_grad=True)]
        self._drawn = torch.tensor(task.y._origin == Source.DRAWN, device=device)
        self._mask = torch.tensor(np.asarray(task.y), dtype=torch.float32, device=device)

    def log_matrices(self) -> Tensor:
        return (self.parameters[0] * self._learns[..., None] + self._floor).log_softmax(-1)

    def _row_losses(self, p: Tensor, rows: Tensor) -> Tensor:
        logs = self.log_matrices() @ self._mask[rows].T
        top = logs.amax(-2).detach()
        drawn = -((p * (logs - top[:, None]).exp()).sum(-2) + 1e-8).log() - top
        values = torch.where(self._drawn[rows], drawn, super()._row_losses(p, rows))
        # Blurred classes with a sharp matrix fit as well as the reverse. Entropy breaks the tie.
        entropy = -(p * (p + 1e-8).log()).sum(-2)
        mean = p.mean(-1, keepdim=True)
        spread = -(mean * (mean + 1e-8).log()).sum(-2)
        return values + self._learns * (TUNE["entropy"] * entropy - TUNE["balance"] * spread)


def learn_matrix(task: Task, x: Array) -> Found:
    """The best of several starts, with its classes named so that few labels are wrong."""
    inputs = Inputs(x, device := pick_device(task.options.device))
    diagonals = [-30.0] * TUNE["zero"] + [TUNE["start"]] * TUNE["free"] + [-30.0]
    rows = with_true_repeated(task, np.flatnonzero(task.seen[0]))
    stack = new_stack(task, inputs, len(diagonals))
    objective = _JointLikelihood(task, rows, device, diagonals)
    schedule = schedule_for(task, len(rows), [TUNE["decay"]] * len(diagonals))
    title = "Learning the selection" if task.options.verbose else None
    for _ in Trainer(stack, objective, schedule).epochs(inputs.rows, rows, title):
        pass
    p = softmax(stack.logits(inputs.rows).cpu().numpy())
    matrices = objective.log_matrices().detach().exp().cpu().numpy().astype(np.float64)
    at = task.checked if task.checked.size else np.arange(len(x))
    fits = [_fit(own[:, at], task.y[at], q) for own, q in zip(p, matrices, strict=True)]
    best = int(np.argmax(fits[:-1]))
    TUNE["debug"] = p, matrices, fits
    matrix, doubtful = _named(p[best], task.y)
    return Found(matrix, fits[best] > fits[-1], doubtful)


def _fit(p: Floats, y: Labels, matrix: Floats) -> float:
    """The log-likelihood of labels that are drawn one by one from the matrix, or aren't drawn."""
    drawn = y._origin == Source.DRAWN
    logs = np.log(matrix.clip(1e-4)) @ np.asarray(y[drawn]).T
    rest = np.log((p[:, ~drawn] * evidence(y[~drawn], None)).sum(axis=0))
    return float(special.logsumexp(logs, axis=0, b=p[:, drawn]).sum() + rest.sum())


def _named(p: Floats, y: Labels) -> tuple[Floats, bool]:
    """The matrix of the groups `p` (K, n), in the order of the classes that suit them best."""
    k, drawn = len(p), y._origin == Source.DRAWN
    counts = p[:, drawn] @ np.asarray(y[drawn]) + 0.1
    matrix = counts / counts.sum(axis=1, keepdims=True)
    cost = matrix * (k - 1)
    groups, classes = optimize.linear_sum_assignment(cost)
    return matrix[np.argsort(classes)], False
