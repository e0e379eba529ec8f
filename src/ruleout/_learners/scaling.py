"""Networks train on rows that are centred and of a set size, so that one rate suits any view."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from ruleout._arrays import Floats
from ruleout._features.columns import Matrix, flat, sample, spread
from ruleout._learners.predictors import Layers

_FEWEST_ROWS_TO_CENTRE = 50


@dataclass(frozen=True)
class Scaling:
    """(x − mean) × factor, and what that does to a network's first layer."""

    mean: Floats
    factor: np.float32

    @classmethod
    def of(cls, x: Matrix) -> "Scaling":
        """For a network that will train on these rows."""
        return cls._to_size(x.mean(axis=0, dtype=np.float64).astype(np.float32), spread(x))

    @classmethod
    def of_batch(cls, x: Matrix) -> "Scaling":
        """From rows that may be few, and are never scaled up for being alike."""
        n, width = (x := sample(flat(x))).shape
        mean = np.zeros(width, dtype=np.float32)
        if not sparse.issparse(x) and n >= _FEWEST_ROWS_TO_CENTRE:
            mean = x.mean(axis=0, dtype=np.float32)
        variance = float((x * x).sum(dtype=np.float64) / n - mean @ mean)
        return cls._to_size(mean, math.sqrt(max(variance, 1)))

    @classmethod
    def _to_size(cls, mean: Floats, size: float) -> "Scaling":
        return cls(mean, np.float32(math.sqrt(min(len(mean), 32)) / size))

    def rows(self, x: Matrix, device: torch.device) -> Tensor:
        """The network's inputs."""
        scaled = (flat(x).astype(np.float32, copy=False) - self.mean) * self.factor
        return torch.from_numpy(scaled).to(device)

    def predictor(self, runs: list[list[tuple[Floats, Floats]]]) -> Layers:
        """One network for unscaled rows, whose logits are the mean of the runs'."""
        weights = np.hstack([run[0][0] for run in runs]) * self.factor
        bias = np.hstack([run[0][1] for run in runs]) - self.mean @ weights
        if len(runs[0]) == 1:
            return Layers([weights], [bias])
        last = np.vstack([run[1][0] for run in runs]) / len(runs)
        return Layers([weights, last], [bias, np.mean([run[1][1] for run in runs], axis=0)])

    def layers(self, model: Layers) -> list[tuple[Floats, Floats]]:
        """The run of which `predictor` makes this model."""
        (weights, bias), *rest = zip(model.weights, model.biases, strict=True)
        return [(weights / self.factor, bias + self.mean @ weights), *rest]
