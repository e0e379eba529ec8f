"""What a network minimises: the labels' likelihood, or a loss that the user names."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ruleout import losses
from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._learners.protocol import MOST_CELLS, Options, Problem
from ruleout._messages import warn
from ruleout._training.objective import LossObjective, Objective, decomposed
from ruleout.errors import InputError

# Under a selection matrix, true labels fill at least this share of the examples.
_TRUE_SHARE = 0.02


class Likelihood(Objective):
    """The mean negative log-likelihood of the labels of `rows`, which are the examples.

    With `seen` (runs, n), each run weighs the rows so. `push` (a number, or one
    a run) weighs a cost on classes that get next to no probability, which keeps them from dying.
    """

    def __init__(
        self, problem: Problem, rows: Ints, device: torch.device, seen: Floats | None = None
    ) -> None:
        super().__init__()
        self.push: float | Tensor = 0.0
        self._problem, self._device = problem, device
        self._rows = torch.as_tensor(rows, device=device)
        self._seen = self._by_row(problem.weights[None] if seen is None else seen)
        self._offset = self._by_row(problem.offset)
        held = len(problem) * problem.n_classes <= 8 * MOST_CELLS
        self._likelihoods = self._by_row(problem.likelihoods if held else None)

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        rows = self._rows[examples]
        if self._offset is not None:
            z = z + self._offset[rows].T
        values = self._row_losses(p := z.softmax(-2), rows)
        assert self._seen is not None
        counts = self._seen[rows].T
        mean = (values * counts).sum(-1) / (counts > 0).sum(-1).clamp(min=1)
        if isinstance(self.push, float) and not self.push:
            return mean
        return mean - self.push * (p.sum(-1) + 1e-3).log().mean(-1)

    def _row_losses(self, p: Tensor, rows: Tensor) -> Tensor:
        if self._likelihoods is not None:
            likelihoods = self._likelihoods[rows].T.contiguous()
        else:
            found = self._problem.evidence[rows.cpu().numpy()].likelihoods
            likelihoods = torch.from_numpy(found).to(self._device)
        return -(p * likelihoods).sum(-2).log()

    def _by_row(self, values: Floats | None) -> Tensor | None:
        if values is None:
            return None
        return torch.tensor(np.ascontiguousarray(values.T, np.float32), device=self._device)


class _BySource(Objective):
    """A loss that has a selection matrix for the drawn labels, and none for the others."""

    def __init__(
        self, loss: losses.Loss, y: Labels, drawn: Bools, runs: int, device: torch.device
    ) -> None:
        super().__init__()
        options = {name: value for name, value in loss._options.items() if name != "Q"}
        pairs = (loss, drawn), (losses.Loss(loss.name, loss.decompose, options), ~drawn)
        self._parts = [
            LossObjective([one] * runs, [y.where(at[y.statements.item])] * runs, device)
            for one, at in pairs
        ]
        # A loss that takes one label at a time is a mean over labels, and any other over rows.
        counts = np.stack([drawn, ~drawn]) * (y.sizes if loss.decompose else 1)
        self._counts = torch.tensor(counts, dtype=torch.float32, device=device)

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        counts = self._counts[:, examples].sum(1)
        return counts / counts.sum() @ torch.stack([part(z, examples) for part in self._parts])


def with_true_repeated(problem: Problem, rows: Ints, always: bool = False) -> Ints:
    """The rows, with true labels repeated where they are too few to steer a biased fit."""
    if problem.evidence.matrix is None and not always:
        return rows
    true = rows[problem.evidence.y.union.source[rows] == Source.TRUE]
    copies = min(int(_TRUE_SHARE * len(rows) / max(len(true), 1)), 100)
    return np.concatenate([rows, np.tile(true, copies)])


def _by_weight(problem: Problem, rows: Ints) -> Ints:
    """The rows, each about as often as it counts. A named loss takes no weights."""
    if problem.evidence.weights is None:
        return rows
    ends = np.round(np.cumsum(problem.weights[rows], dtype=np.float64)).astype(np.int64)
    return np.repeat(rows, np.diff(ends, prepend=0)) if ends[-1:].any() else rows


def named_loss(options: Options, matrix: Floats | None) -> Any:
    """The user's loss, with the selection matrix if it takes one and has none; None for ours."""
    if not options.names_a_loss:
        return None
    loss = options.loss
    loss = losses.get(loss, decompose=options.decompose) if isinstance(loss, str) else loss
    return loss._with(Q=matrix) if isinstance(loss, losses.Loss) else loss


def objective_for(
    problem: Problem, runs: int, device: torch.device, recurring: bool = True
) -> tuple[Objective, Ints]:
    """The objective of runs that all leave out the first fold, and each example's row.

    Rows that are streamed or come in batches aren't `recurring`.
    """
    rows: Ints = np.flatnonzero(problem.seen[0])
    if (loss := named_loss(problem.options, problem.evidence.matrix)) is None:
        rows = with_true_repeated(problem, rows)
        return Likelihood(problem, rows, device), rows
    if problem.options.loss_name == "pocr" and not recurring:
        raise InputError("The loss pocr needs all pictures in memory. Raise memory, and use fit.")
    rows = _by_weight(problem, rows[problem.evidence.y.sizes[rows] > 0])
    drawn = problem.evidence.y.is_from(Source.COMPLEMENTARY)
    mixed = "Q" in getattr(loss, "_options", ()) and not drawn[rows].all()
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
