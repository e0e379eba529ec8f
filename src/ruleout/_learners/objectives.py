"""What networks lower: the likelihood of the evidence, or a named loss of the labels' mask."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ruleout import losses
from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._learners.protocol import MOST_CELLS, Problem
from ruleout._messages import warn
from ruleout._training.objective import LossObjective, Objective, decomposed
from ruleout.errors import InputError

_LEAST_SIZE = 1e-3  # Of a class in a batch, in rows.


class Likelihood(Objective):
    """The mean negative log-likelihood of the labels of `rows`, which are the examples.

    With `seen` (runs, n), each run weighs the rows so. `collapse_penalty` is a number, or one a
    run, as in `Problem`.
    """

    def __init__(
        self, problem: Problem, rows: Ints, device: torch.device, seen: Floats | None = None
    ) -> None:
        super().__init__()
        self.collapse_penalty: float | Tensor = 0.0
        self._problem, self._rows, self._device = problem, rows, device
        seen = problem.weights[None] if seen is None else seen
        counts = np.count_nonzero(seen[:, rows], axis=1, keepdims=True).clip(1)
        self._seen = self._by_example(seen * (len(rows) / counts))
        self._offset = None if problem.offset is None else self._by_example(problem.offset)
        fits = len(problem) * problem.n_classes <= 8 * MOST_CELLS
        self._likelihoods = self._by_example(problem.likelihoods) if fits else None

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        p, likelihoods, weights = self._batch(z, examples)
        fit = (self.row_losses(p, likelihoods, examples) * weights).sum(-1)
        return fit - self.collapse_penalty * (p.sum(-1) + _LEAST_SIZE).log().mean(-1)

    def differentiate(self, z: Tensor, examples: Tensor) -> tuple[Tensor, ...]:
        """Written out, as autograd takes longer than a small network's products do."""
        if self.parameters:
            return super().differentiate(z, examples)
        p, likelihoods, weights = self._batch(z, examples)
        totals = (joint := p * likelihoods).sum(-2, keepdim=True)
        losses = -(totals[:, 0].log() * weights).sum(-1)
        gradient = torch.addcdiv(p, joint, totals, value=-1).mul_(weights[:, None])
        if self.collapse_penalty:
            sizes = p.sum(-1, keepdim=True).add_(_LEAST_SIZE)
            pull = self.collapse_penalty / p.shape[-2] / sizes
            gradient.addcmul_(p, pull.mT @ p - pull)
            losses -= self.collapse_penalty * sizes.log().mean((-2, -1))
        return losses, gradient

    def row_losses(self, p: Tensor, likelihoods: Tensor, examples: Tensor) -> Tensor:
        return -(p * likelihoods).sum(-2).log()

    def _batch(self, z: Tensor, examples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The probabilities (R, K, B), the labels' likelihoods, and each row's weight."""
        if self._offset is not None:
            z = z + self._offset.index_select(0, examples).T
        if self._likelihoods is not None:
            likelihoods = self._likelihoods.index_select(0, examples).T.contiguous()
        else:
            batch = self._problem.evidence[self._rows[examples.cpu().numpy()]].likelihoods
            likelihoods = torch.from_numpy(batch).to(self._device)
        return z.softmax(-2), likelihoods, self._seen.index_select(0, examples).T / len(examples)

    def _by_example(self, values: Floats) -> Tensor:
        return torch.as_tensor(values.T[self._rows], dtype=torch.float32, device=self._device)


class _BySource(Objective):
    """A loss that has a selection matrix for the drawn labels, and none for the others."""

    def __init__(
        self, loss: losses.Loss, y: Labels, drawn: Bools, runs: int, device: torch.device
    ) -> None:
        super().__init__()
        options = {name: value for name, value in loss.options.items() if name != "Q"}
        pairs = (loss, drawn), (losses.Loss(loss.name, loss.decompose, options), ~drawn)
        self._parts = [
            LossObjective([one] * runs, [y.where(own[y.statements.item])] * runs, device)
            for one, own in pairs
        ]
        # A loss that takes one label at a time is a mean over labels, and any other over rows.
        counts = np.stack([drawn, ~drawn]) * (y.sizes if loss.decompose else 1)
        self._counts = torch.tensor(counts, dtype=torch.float32, device=device)

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        counts = self._counts[:, examples].sum(1)
        return counts / counts.sum() @ torch.stack([part(z, examples) for part in self._parts])


def _repeat_by_weight(problem: Problem, rows: Ints) -> Ints:
    """The rows, each about as often as it counts. A named loss takes no weights."""
    if problem.evidence.weights is None:
        return rows
    ends = np.round(np.cumsum(problem.weights[rows], dtype=np.float64)).astype(np.int64)
    return np.repeat(rows, np.diff(ends, prepend=0)) if ends[-1:].any() else rows


def named_loss(problem: Problem) -> Any:
    """The user's loss, with the selection matrix if it takes one and has none; None for ours."""
    if not problem.options.names_a_loss:
        return None
    if isinstance(loss := problem.options.loss, str):
        loss = losses.get(loss, decompose=problem.options.decompose)
    matrix = problem.evidence.label_model.transition_matrix
    return loss.with_defaults(Q=matrix) if isinstance(loss, losses.Loss) else loss


def objective_for(
    problem: Problem, runs: int, device: torch.device, recurring: bool = True
) -> tuple[Objective, Ints]:
    """The objective of runs that all leave out the first fold, and each example's row.

    Rows that are streamed or come in batches aren't `recurring`.
    """
    rows: Ints = np.flatnonzero(problem.seen[0])
    if (loss := named_loss(problem)) is None:
        rows = problem.evidence.examples(rows)
        return Likelihood(problem, rows, device), rows
    if problem.options.loss_name == "pocr" and not recurring:
        raise InputError("The loss pocr needs all pictures in memory. Raise memory, and use fit.")
    rows = _repeat_by_weight(problem, rows[problem.evidence.y.sizes[rows] > 0])
    drawn = problem.evidence.y.is_from(Source.COMPLEMENTARY)
    mixed = "Q" in getattr(loss, "options", ()) and not drawn[rows].all()
    if mixed and loss.name == "cpe":
        if not drawn[rows].any():
            raise InputError("Under a selection matrix, the loss cpe needs ruled-out labels.")
        warn("Under a selection matrix, the loss cpe learns from the ruled-out labels alone.")
        rows, mixed = rows[drawn[rows]], False
    y = problem.evidence.y[rows]
    if getattr(loss, "decompose", None) == "before":
        owners, y = decomposed(y)
        rows = rows[owners]
    if mixed:
        return _BySource(loss, y, drawn[rows], runs, device), rows
    return LossObjective([loss] * runs, [y] * runs, device, recurring), rows
