"""The likelihood of the evidence in torch, which networks lower."""

import numpy as np
import torch
from torch import Tensor

from ruleout._arrays import Floats, Ints
from ruleout._learners.protocol import MOST_CELLS, Problem
from ruleout._training.objective import Objective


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
        values = self.row_losses(p := z.softmax(-2), rows)
        assert self._seen is not None
        counts = self._seen[rows].T
        mean = (values * counts).sum(-1) / (counts > 0).sum(-1).clamp(min=1)
        if isinstance(self.collapse_penalty, float) and not self.collapse_penalty:
            return mean
        return mean - self.collapse_penalty * (p.sum(-1) + 1e-3).log().mean(-1)

    def row_losses(self, p: Tensor, rows: Tensor) -> Tensor:
        if self._likelihoods is not None:
            likelihoods = self._likelihoods[rows].T.contiguous()
        else:
            batch = self._problem.evidence[rows.cpu().numpy()].likelihoods
            likelihoods = torch.from_numpy(batch).to(self._device)
        return -(p * likelihoods).sum(-2).log()

    def _by_row(self, values: Floats | None) -> Tensor | None:
        if values is None:
            return None
        return torch.tensor(np.ascontiguousarray(values.T, np.float32), device=self._device)
