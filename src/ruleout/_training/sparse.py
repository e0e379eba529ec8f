"""Linear models of sparse rows, such as the terms of texts. They train on the CPU."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ruleout._arrays import Floats
from ruleout._training.stack import Share


class SparseStack:
    """Runs that all start from the given weights (inputs × classes) and bias."""

    def __init__(self, weights: Floats, bias: Floats, runs: int) -> None:
        self.runs = runs
        self.parameters = [
            torch.tensor(part, dtype=torch.float32).repeat(runs, 1, 1) for part in (weights, bias)
        ]
        self.buffers: list[Tensor] = []
        self._x = sparse.csr_array((0, 0))

    def forward(self, x: sparse.csr_array, share: Share = None) -> Tensor:
        self._x = x
        return self.logits(x)

    def backward(self, gradient: Tensor) -> list[Tensor]:
        weights = np.stack([self._x.T @ run.T for run in gradient.numpy()])
        return [torch.from_numpy(weights), gradient.sum(-1)[:, None].contiguous()]

    def logits(self, x: sparse.csr_array) -> Tensor:
        weights, bias = self.parameters
        return (torch.from_numpy(np.stack([x @ run for run in weights.numpy()])) + bias).mT

    def layers(self, run: int) -> list[tuple[Floats, Floats]]:
        """A copy of one run's weights and bias."""
        weights, bias = (parameter[run].numpy().copy() for parameter in self.parameters)
        return [(weights, bias[0])]
