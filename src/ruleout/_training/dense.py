"""Linear models and MLPs, stacked so that all runs share one matrix product a step."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from ruleout._arrays import Floats
from ruleout._training.stack import Share

# On AMD processors with AVX-512, torch's BLAS leaves the wide units idle and oneDNN is over twice
# as fast. With AVX2, and on Intel's, BLAS leads. The choice never rests on a timing, so that a seed
# gives the same result each time.
_LEAST_WORK = 2**20
_PROCESSOR = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
    and "Intel" not in _PROCESSOR.get("cpu_name", "")
)


class DenseStack:
    """One d-K or d-H-K network with ReLU for each seed, initialised as `nn.Linear` is.

    The gradients are written out, as autograd would cost more than the small products do.
    Dropout and input noise are the same for every run, so the other runs never affect one.
    """

    def __init__(
        self,
        n_inputs: int,
        n_classes: int,
        seeds: Sequence[int],
        hidden: int | None = None,
        device: torch.device | None = None,
        dropout: float = 0.0,
        noise: float = 0.0,
    ) -> None:
        widths = [n_inputs, n_classes] if hidden is None else [n_inputs, hidden, n_classes]
        per_run = [_initial_weights(widths, seed) for seed in seeds]
        self.runs = len(seeds)
        self.parameters = [torch.stack(parts).to(device) for parts in zip(*per_run, strict=True)]
        self.buffers: list[Tensor] = []
        self._dropout, self._noise = dropout, noise
        self._pools: dict[tuple[str, int], Tensor] = {}
        self._x = self._hidden = torch.empty(0)

    def forward(self, x: Tensor, share: Share = None) -> Tensor:
        rows, n = share or (slice(None), len(x))
        self._x = x + self._random("noise", (n, x.shape[1]), x)[rows] if self._noise else x
        first = self._first_layer(self._x)
        if len(self.parameters) == 2:
            return first
        self._hidden = first.relu_()
        if self._dropout:
            self._hidden *= self._random("dropout", (first.shape[1], n), first)[:, rows]
        return self._second_layer(self._hidden)

    def backward(self, gradient: Tensor) -> list[Tensor]:
        second = []
        if len(self.parameters) == 4:
            second = [gradient @ self._hidden.mT, gradient.sum(-1, keepdim=True)]
            gradient = self.parameters[2].mT @ (gradient / (1 - self._dropout))
            gradient = torch.ops.aten.threshold_backward(gradient, self._hidden, 0)
        weights = _product(gradient.flatten(end_dim=1).contiguous(), self._x.T)
        return [weights.view_as(self.parameters[0]), gradient.sum(-1, keepdim=True), *second]

    def logits(self, x: Tensor) -> Tensor:
        parts = map(self._first_layer, x.split(1024))
        if len(self.parameters) == 4:
            parts = (self._second_layer(part.relu_()) for part in parts)  # type: ignore[assignment]
        return torch.cat(list(parts), dim=-1)

    def layers(self, run: int) -> list[tuple[Floats, Floats]]:
        """A copy of one run's weights (inputs × outputs) and biases, layer by layer."""
        arrays = [parameter[run].cpu().numpy() for parameter in self.parameters]
        return [
            (np.array(weights.T, order="C"), bias[:, 0].copy())
            for weights, bias in zip(arrays[::2], arrays[1::2], strict=True)
        ]

    def _first_layer(self, x: Tensor) -> Tensor:
        weights, bias = self.parameters[:2]
        return _product(weights.flatten(end_dim=1), x).view(*bias.shape[:2], len(x)).add_(bias)

    def _second_layer(self, hidden: Tensor) -> Tensor:
        return torch.baddbmm(self.parameters[3], self.parameters[2], hidden)

    def _random(self, kind: str, shape: tuple[int, int], like: Tensor) -> Tensor:
        """A random slice of numbers drawn once: drawing anew would cost more than the step."""
        size, spare = math.prod(shape), 2**16
        if (kind, size) not in self._pools:
            generator = torch.Generator().manual_seed(size)
            if kind == "noise":
                pool = torch.randn(size + spare, generator=generator) * self._noise
            else:
                kept = torch.rand(size + spare, generator=generator) >= self._dropout
                pool = kept / (1 - self._dropout)
            self._pools[kind, size] = pool.to(like)
        start = int(torch.randint(spare, ()))
        return self._pools[kind, size][start : start + size].view(shape)


def _initial_weights(widths: list[int], seed: int) -> list[Tensor]:
    generator = torch.Generator().manual_seed(seed)
    return [
        (2 * torch.rand(outputs, columns, generator=generator) - 1) / math.sqrt(inputs)
        for inputs, outputs in pairwise(widths)
        for columns in (inputs, 1)
    ]


def _product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b.T, outside autograd."""
    if _ONEDNN and a.is_cpu and a.dtype == torch.float32 and a.numel() * len(b) >= _LEAST_WORK:
        return torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], "")
    return a @ b.T
