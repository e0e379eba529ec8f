"""Learn a transition matrix: by a search from several starts, or by counting."""

from dataclasses import replace

import numpy as np
import torch
from scipy import optimize, special
from torch import Tensor

from ruleout._arrays import Array, Floats, Ints
from ruleout._fit.job import TrainingSet
from ruleout._labels.evidence import Evidence, softmax
from ruleout._labels.label_model import LabelModel
from ruleout._labels.selection import selection_matrix
from ruleout._labels.statements import Source
from ruleout._learners.linear import follow_path
from ruleout._learners.mlp import make_mlps, schedule_for
from ruleout._learners.objectives import Likelihood
from ruleout._learners.protocol import Deadline, Problem, make_folds
from ruleout._training.trainer import Trainer

_HIDDEN, _DECAY = 64, 4.0
_NEVER_WRONG, _MAY_BE_WRONG = -30.0, -1.0
# Each start: the logit of Q's diagonal, and the weight of the collapse penalty. A strong
# one suits classes of like size, and a weak one suits skewed ones. The last run is the baseline.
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
_ENTROPY_IN_TRAINING, _ENTROPY_AMONG_STARTS = 0.25, 0.015
# Where classes overlap, many matrices fit alike. So many labels a cell pull towards uniform.
_PRIOR_LABELS = 15.0
# In units of the uniform chance 1/(K−1): a naming must rule out true classes this much less often
# than any other does. A true label counts as half of that.
_CLEAR_LEAD = 0.3
# An item's several draws share its quirks. Classes that follow those gain up to this share of all
# that the features explain.
_GAIN_FROM_QUIRKS = 0.06
# Under evidence that is divided by so much, a learner gains little by mixing classes to fit quirks.
_TEMPERATURE, _COUNTING_ROUNDS = 3.0, 2


class _JointLikelihood(Likelihood):
    """The likelihood of the `draws` (n, K) under each run's own matrix, and of the other labels.

    The last run's matrix stays uniform.
    """

    def __init__(self, problem: Problem, draws: Floats, rows: Ints, device: torch.device) -> None:
        super().__init__(problem, rows, device)
        k = problem.n_classes
        diagonals, self.first_penalty = torch.tensor(_STARTS, device=device).T
        self._start = diagonals[:, None, None] * torch.eye(k, device=device)
        self._learns = (self.first_penalty > 0)[:, None, None]
        self.parameters = [torch.zeros_like(self._start, requires_grad=True)]
        self.collapse_penalty: Tensor = self.first_penalty
        self._prior_labels = min(_PRIOR_LABELS, 0.1 * len(problem) / k**2)
        self._draws = self._by_example(draws.T)

    def log_matrices(self) -> Tensor:
        return (self._start + self.parameters[0] * self._learns).log_softmax(-1)

    def prior(self) -> Tensor:
        """Each matrix's cost in nats, under a prior of uniform labels."""
        logs = self.log_matrices()
        diagonal = logs.diagonal(dim1=-2, dim2=-1)
        return -self._prior_labels * (logs.sum((-2, -1)) - diagonal.sum(-1))

    def row_losses(self, p: Tensor, likelihoods: Tensor, examples: Tensor) -> Tensor:
        logs = self.log_matrices() @ self._draws[examples].T
        top = logs.amax(-2).detach()
        joint = p * (logs - top[:, None]).exp() + 1e-9
        losses = super().row_losses(joint, likelihoods, examples) - top
        entropy = -(p * (p + 1e-8).log()).sum(-2)
        prior = self.prior()[:, None] / len(self._rows)
        return losses + _ENTROPY_IN_TRAINING * self.collapse_penalty[:, None] * entropy + prior


def search_matrix(data: TrainingSet, x: Array, deadline: Deadline) -> tuple[Floats, bool, bool]:
    """The best matrix, whether it beats uniform selection, and whether its rows may be swapped."""
    y, options = data.y.where(~data.y.statements.is_vote), data.options
    is_drawn = y.statements.source == Source.COMPLEMENTARY
    counts, n_draws = y.statements.draws(len(y))
    draws = counts.toarray()
    uniform = selection_matrix("uniform", len(y.classes))
    others = Evidence(y.where(~is_drawn), LabelModel("given", uniform))
    folds = make_folds(y.shape, data.groups, options.seed, single=True)
    problem = Problem(others, options, folds, deadline=deadline)
    p, matrices, costs = _train_starts(problem, draws, x)

    def log_likelihoods(p: Floats, matrix: Floats) -> Floats:
        logs = np.log(matrix.clip(1e-4)) @ draws.T
        return special.logsumexp(logs, axis=0, b=p * others.likelihoods)

    fits = np.array([log_likelihoods(*run) for run in zip(p, matrices, strict=True)])
    # All rows choose among the starts: the held-out ones alone are too few to tell them apart.
    costs += _ENTROPY_AMONG_STARTS * special.entr(p).sum(axis=(1, 2)) - fits.sum(axis=1)
    best, seen = int(costs[:-1].argmin()), problem.seen[0] > 0
    # Any matrix that is fitted explains biased labels better. So the rival gets one too.
    rival = log_likelihoods(p[-1], _fit_matrix(p[-1][:, seen], draws[seen]))
    blind = log_likelihoods(p[-1], np.tile(draws.sum(0) / draws.sum(), (len(uniform), 1)))
    gain, explained = ((fits[best] - other)[problem.validation].sum() for other in (rival, blind))
    beats_uniform = bool(
        gain > _GAIN_FROM_QUIRKS * explained * (1 - 1 / n_draws[n_draws > 0].mean())
    )
    true_counts = (~np.asarray(y[y.is_from(Source.TRUE)])).sum(axis=0)
    order, in_doubt = match_clusters_to_classes(matrices[best], p[best], p[-1], draws, true_counts)
    return matrices[best][order], beats_uniform, in_doubt


def count_matrix(data: TrainingSet, x: Array, deadline: Deadline) -> LabelModel:
    """For a mild bias, under which a linear model still finds the classes roughly.

    Each item's draws are counted for the class that is predicted out of fold. Its own draws have
    no say in that, or the classes would drift to whatever groups of items are labelled alike.
    """
    y, k = data.y, len(data.y.classes)
    model = LabelModel("learned", selection_matrix("uniform", k), temperature=_TEMPERATURE)
    folds = make_folds(y.shape, data.groups, data.options.seed, always=True)
    for _ in range(_COUNTING_ROUNDS):
        problem = Problem(data.evidence(model), data.options, folds, deadline=deadline)
        predicted = np.arange(k)[:, None] == follow_path(problem, x).logits.argmax(axis=0)
        draws = y.statements.draws(len(y))[0][problem.validation]
        counts = predicted.astype(np.float32) @ draws + 1.01 - np.eye(k)
        model = replace(model, transition_matrix=counts / counts.sum(axis=1, keepdims=True))
    return model


def _train_starts(problem: Problem, draws: Floats, x: Array) -> tuple[Floats, Floats, Floats]:
    """Each start's probabilities (K, n), its matrix, and that matrix's cost under the prior."""
    model = make_mlps(problem, x, len(_STARTS), _HIDDEN)
    inputs, rows = model.inputs(x), problem.evidence.examples(np.flatnonzero(problem.seen[0]))
    stack, objective = model.stack, _JointLikelihood(problem, draws, rows, model.device)
    schedule = schedule_for(problem, len(rows), [_DECAY] * len(_STARTS))
    title = "Learning the selection" if problem.options.verbose else None
    for epoch, _ in enumerate(Trainer(stack, objective, schedule).epochs(inputs, rows, title)):
        # The penalty is needed early, and would distort the classes' shares if it stayed.
        fading = max(1 - 1.2 * epoch / schedule.epochs, 0.2)
        objective.collapse_penalty = objective.first_penalty * fading
    matrices = objective.log_matrices().detach().cpu().double().softmax(-1).numpy()
    costs = objective.prior().detach().cpu().double().numpy()
    return softmax(stack.logits(inputs).cpu().numpy()), matrices, costs


def _fit_matrix(p: Floats, draws: Floats) -> Floats:
    """The matrix that best explains the draws under fixed probabilities (K, n), by EM."""
    matrix = uniform = selection_matrix("uniform", len(p))
    for _ in range(20):
        posterior = softmax(np.log(p + 1e-9) + np.log(matrix.clip(1e-4)) @ draws.T)
        counts = posterior @ draws + len(p) * uniform
        matrix = counts / counts.sum(axis=1, keepdims=True)
    return matrix


def match_clusters_to_classes(
    matrix: Floats, p: Floats, plain: Floats, draws: Floats, true_counts: Ints
) -> tuple[Ints, bool]:
    """Each class's cluster, and whether another matching does nearly as well.

    The labels fit every matching alike. The one that makes fewest labels wrong wins. Among near
    ties, it is the one closest to `plain`, the probabilities under uniform selection.
    """
    k = len(p)
    vouched = np.diag(true_counts * _CLEAR_LEAD / 2)
    agreement = p @ plain.T / p.sum(axis=1, keepdims=True).clip(1e-9)
    wrong = ((k - 1) * matrix - _CLEAR_LEAD * agreement) * (k * p.mean(axis=1, keepdims=True))
    clusters, classes = optimize.linear_sum_assignment(wrong - vouched)
    # A start may have forced its diagonal to 0, so the labels themselves must bear the match out.
    counts = p @ draws + 0.5
    cost = (k - 1) * counts / counts.sum(axis=1, keepdims=True) - vouched
    rivals = []
    for cluster, name in zip(clusters, classes, strict=True):
        barred = cost.copy()
        barred[cluster, name] = np.inf
        rivals.append(barred[optimize.linear_sum_assignment(barred)].sum())
    return np.argsort(classes), bool(min(rivals) - cost[clusters, classes].sum() < _CLEAR_LEAD)
