"""Learn a selection matrix together with a classifier."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import optimize, special
from torch import Tensor

from ruleout._arrays import Array, Floats, Ints
from ruleout._devices import pick_device
from ruleout._labels.evidence import Evidence
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._learners.likelihood import softmax
from ruleout._learners.mlp import new_stack, schedule_for
from ruleout._learners.objectives import Likelihood, with_true_repeated
from ruleout._learners.protocol import Problem
from ruleout._learners.scaling import Scaling
from ruleout._training.trainer import Trainer

_HIDDEN, _DECAY = 64, 4.0
_NEVER_WRONG, _MAY_BE_WRONG = -30.0, -1.0
# Each start: the logit of Q's diagonal, and how hard classes are kept from emptying. A strong
# push suits classes of like size, and a weak one suits skewed ones. The last run is the baseline.
_STARTS = [
    *[(_MAY_BE_WRONG, 0.06)] * 2,
    *[(_MAY_BE_WRONG, 0.02)] * 3,
    (_MAY_BE_WRONG, 0.003),
    (_NEVER_WRONG, 0.02),
    (_NEVER_WRONG, 0.003),
    (_NEVER_WRONG, 0.0),
]
# Blurred classes with a sharp matrix fit as well as the reverse. A cost on entropy breaks the tie,
# in training and again among the starts, where the blurred ones would win by fitting more noise.
_ENTROPY_TO_PUSH, _ENTROPY_AMONG_STARTS = 0.25, 0.015
# Where classes overlap, many matrices fit alike. So many labels a cell pull towards uniform.
_IMAGINED = 15.0
# In units of the uniform chance 1/(K−1): a naming must rule out true classes this much less often
# than any other does. A true label counts as half of that.
_CLEAR_LEAD = 0.3


@dataclass(frozen=True)
class Found:
    """A matrix, whether it explains held-out labels better, and whether its rows may be swapped."""

    matrix: Floats
    beats_uniform: bool
    doubtful: bool


class _JointLikelihood(Likelihood):
    """Each run has a matrix of its own. The last run's stays uniform."""

    def __init__(self, problem: Problem, rows: Ints, device: torch.device) -> None:
        super().__init__(problem, rows, device)
        k = problem.n_classes
        diagonals, self.first_push = torch.tensor(_STARTS, device=device).T
        self._start = diagonals[:, None, None] * torch.eye(k, device=device)
        self._learns = (self.first_push > 0)[:, None, None]
        self.parameters = [torch.zeros_like(self._start, requires_grad=True)]
        self.push: Tensor = self.first_push
        self._imagined = min(_IMAGINED, 0.1 * len(problem.evidence.y) / k**2)
        self._drawn = torch.tensor(problem.evidence.y.is_from(Source.COMPLEMENTARY), device=device)
        self._mask = torch.tensor(
            np.asarray(problem.evidence.y), dtype=torch.float32, device=device
        )

    def log_matrices(self) -> Tensor:
        return (self._start + self.parameters[0] * self._learns).log_softmax(-1)

    def prior(self) -> Tensor:
        """Each matrix's cost in nats, from the imagined uniform labels."""
        logs = self.log_matrices()
        diagonal = logs.diagonal(dim1=-2, dim2=-1)
        return -self._imagined * (logs.sum((-2, -1)) - diagonal.sum(-1))

    def _row_losses(self, p: Tensor, rows: Tensor) -> Tensor:
        logs = self.log_matrices() @ self._mask[rows].T
        top = logs.amax(-2).detach()
        drawn = -((p * (logs - top[:, None]).exp()).sum(-2) + 1e-8).log() - top
        values = torch.where(self._drawn[rows], drawn, super()._row_losses(p, rows))
        entropy = -(p * (p + 1e-8).log()).sum(-2)
        prior = self.prior()[:, None] / len(self._rows)
        return values + _ENTROPY_TO_PUSH * self.push[:, None] * entropy + prior


def learn_matrix(problem: Problem, x: Array) -> Found:
    """The best of several starts, with its classes named so that few labels are wrong."""
    inputs = Scaling.of(x).rows(x, device := pick_device(problem.options.device))
    rows = with_true_repeated(problem, np.flatnonzero(problem.seen[0]), always=True)
    stack = new_stack(problem, inputs, len(_STARTS), _HIDDEN)
    objective = _JointLikelihood(problem, rows, device)
    schedule = schedule_for(problem, len(rows), [_DECAY] * len(_STARTS))
    title = "Learning the selection" if problem.options.verbose else None
    for epoch, _ in enumerate(Trainer(stack, objective, schedule).epochs(inputs, rows, title)):
        # The push is needed early, and would distort the classes' shares if it stayed.
        objective.push = objective.first_push * max(1 - 1.2 * epoch / schedule.epochs, 0.2)
    p = softmax(stack.logits(inputs).cpu().numpy())
    matrices = objective.log_matrices().detach().cpu().double().softmax(-1).numpy()
    fits = np.array([_fits(own, problem.evidence.y, q) for own, q in zip(p, matrices, strict=True)])
    # All rows choose among the starts: the held-out ones alone are too few to tell them apart.
    costs = objective.prior().detach().cpu().numpy() - fits.sum(axis=1)
    best = int((costs + _ENTROPY_AMONG_STARTS * special.entr(p).sum(axis=(1, 2)))[:-1].argmin())
    # Any matrix that is fitted explains biased labels better. It must earn its other classifier.
    rival = _fits(p[-1], problem.evidence.y, _best_matrix(p[-1], problem))
    gain = (fits[best] - rival)[problem.validation].sum()
    true = np.asarray(problem.evidence.y[problem.evidence.y.is_from(Source.TRUE)])
    order, doubtful = naming(
        matrices[best], p[best], p[-1], problem.evidence.y, (~true).sum(axis=0)
    )
    return Found(matrices[best][order], bool(gain > 0), doubtful)


def _best_matrix(p: Floats, problem: Problem) -> Floats:
    """The matrix that best explains the training rows' labels under a fixed classifier, by EM."""
    y, k = problem.evidence.y, len(p)
    rows = np.flatnonzero((problem.seen[0] > 0) & (y.is_from(Source.COMPLEMENTARY)))
    mask, p = np.asarray(y[rows], dtype=np.float32), p[:, rows]
    matrix = uniform = (1 - np.eye(k)) / (k - 1)
    for _ in range(20):
        left = softmax(np.log(p + 1e-9) + np.log(matrix.clip(1e-4)) @ mask.T)
        counts = left @ mask + k * uniform
        matrix = counts / counts.sum(axis=1, keepdims=True)
    return matrix


def _fits(p: Floats, y: Labels, matrix: Floats) -> Floats:
    """Each row's log-likelihood, where drawn labels come one by one from the matrix."""
    drawn = y.is_from(Source.COMPLEMENTARY)
    logs = np.log(matrix.clip(1e-4)) @ np.asarray(y).T
    others = np.log((p * Evidence(y).likelihoods).sum(axis=0))
    return np.where(drawn, special.logsumexp(logs, axis=0, b=p), others)


def naming(
    matrix: Floats, p: Floats, plain: Floats, y: Labels, true_counts: Ints
) -> tuple[Ints, bool]:
    """Each class's group, and whether another naming does nearly as well.

    The labels fit every naming of the groups alike. The one that makes fewest labels wrong wins.
    Among near ties, it is the one closest to `plain`, the probabilities under uniform selection.
    """
    k, drawn = len(p), y.is_from(Source.COMPLEMENTARY)
    vouched = np.diag(true_counts * _CLEAR_LEAD / 2)
    agreement = p @ plain.T / p.sum(axis=1, keepdims=True).clip(1e-9)
    wrong = ((k - 1) * matrix - _CLEAR_LEAD * agreement) * (k * p.mean(axis=1, keepdims=True))
    groups, classes = optimize.linear_sum_assignment(wrong - vouched)
    # A start may have forced its diagonal to 0, so the labels themselves must bear the naming out.
    counts = p[:, drawn] @ np.asarray(y[drawn]) + 0.5
    cost = (k - 1) * counts / counts.sum(axis=1, keepdims=True) - vouched
    rivals = []
    for group, name in zip(groups, classes, strict=True):
        barred = cost.copy()
        barred[group, name] = np.inf
        rivals.append(barred[optimize.linear_sum_assignment(barred)].sum())
    return np.argsort(classes), bool(min(rivals) - cost[groups, classes].sum() < _CLEAR_LEAD)
