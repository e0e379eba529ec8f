"""What a network minimises: the labels' likelihood, or a loss that the user names."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ruleout import losses
from ruleout._arrays import Floats, Ints
from ruleout._labels.statements import Source
from ruleout._learners.likelihood import evidence
from ruleout._learners.protocol import MOST_CELLS, Problem
from ruleout._training.objective import LossObjective, Objective, decomposed
from ruleout.losses._table import option_names

# Under a selection matrix, true labels fill at least this share of the examples.
_TRUE_SHARE = 0.02


class Likelihood:
    """The mean negative log-likelihood of the labels of `rows`, which are the examples.

    With `seen` (runs, n), each run counts only the rows that are 1 there. `push` (a number, or one
    a run) weighs a cost on classes that get next to no probability, which keeps them from dying.
    """

    def __init__(
        self, problem: Problem, rows: Ints, device: torch.device, seen: Floats | None = None
    ) -> None:
        self.parameters: list[Tensor] = []
        self.push: float | Tensor = 0.0
        self._problem, self._device = problem, device
        self._rows = torch.as_tensor(rows, device=device)
        self._seen = self._by_row(seen)
        self._offset = self._by_row(problem.offset)
        held = len(problem.y) * problem.n_classes <= 8 * MOST_CELLS
        self._likelihoods = self._by_row(problem.likelihoods if held else None)

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        rows = self._rows[examples]
        if self._offset is not None:
            z = z + self._offset[rows].T
        values = self._row_losses(p := z.softmax(-2), rows)
        counts = torch.ones_like(values) if self._seen is None else self._seen[rows].T
        mean = (values * counts).sum(-1) / counts.sum(-1).clamp(min=1)
        if isinstance(self.push, float) and not self.push:
            return mean
        return mean - self.push * (p.sum(-1) + 1e-3).log().mean(-1)

    def _row_losses(self, p: Tensor, rows: Tensor) -> Tensor:
        if self._likelihoods is not None:
            likelihoods = self._likelihoods[rows].T.contiguous()
        else:
            found = evidence(self._problem.y[rows.cpu().numpy()], self._problem.matrix)
            likelihoods = torch.from_numpy(found).to(self._device)
        return -(p * likelihoods).sum(-2).log()

    def _by_row(self, values: Floats | None) -> Tensor | None:
        if values is None:
            return None
        return torch.tensor(np.ascontiguousarray(values.T, np.float32), device=self._device)


def with_true_repeated(problem: Problem, rows: Ints) -> Ints:
    """The rows, with true labels repeated where they are too few to steer a biased fit."""
    true = rows[problem.y._origin[rows] == Source.TRUE]
    copies = min(int(_TRUE_SHARE * len(rows) / max(len(true), 1)), 100)
    return np.concatenate([rows, np.tile(true, copies)])


def named_loss(problem: Problem) -> Any:
    """The user's loss, with the problem's selection matrix where it takes one; None for ours."""
    loss = problem.options.loss
    if not isinstance(loss, str):
        return loss
    if loss in ("auto", "likelihood"):
        return None
    given: dict[str, Any] = {"Q": problem.matrix} if "Q" in option_names(loss) else {}
    return losses.get(loss, decompose=problem.options.decompose, **given)


def objective_for(problem: Problem, runs: int, device: torch.device) -> tuple[Objective, Ints]:
    """The objective of runs that all leave out the first fold, and each example's row."""
    rows: Ints = np.flatnonzero(problem.seen[0])
    if (loss := named_loss(problem)) is None:
        rows = rows if problem.matrix is None else with_true_repeated(problem, rows)
        return Likelihood(problem, rows, device), rows
    y = problem.y[rows]
    if getattr(loss, "decompose", None) == "before":
        owners, y = decomposed(y)
        rows = rows[owners]
    return LossObjective([loss] * runs, [y] * runs, device), rows
