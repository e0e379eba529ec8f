"""What the trainer needs of a model, with `nn.Module`s and sparse linear models in that form."""

from contextlib import nullcontext
from typing import Protocol, TypeAlias

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from ruleout._arrays import Array, Floats
from ruleout._devices import half_precision
from ruleout.errors import InputError

Inputs: TypeAlias = Tensor | sparse.csr_array
# The rows of a batch that one worker has, and how many rows the batch has in all.
Share: TypeAlias = tuple[slice, int] | None


def as_inputs(x: Array, device: torch.device) -> Tensor:
    """Rows as a module takes them. They are copied only if need be."""
    return torch.from_numpy(np.require(x, np.float32, "W")).to(device)


class Stack(Protocol):
    """R models that see the same rows. With R above 1, every parameter's first axis is the run."""

    runs: int
    parameters: list[Tensor]

    @property
    def buffers(self) -> list[Tensor]:
        """What changes in training without a gradient."""

    def forward(self, x: Inputs, share: Share = None) -> Tensor:
        """Logits (R, K, B) of a training batch, or of a share of one."""

    def backward(self, gradient: Tensor) -> list[Tensor]:
        """The parameters' gradients, from the gradient at the last `forward`'s logits."""

    def logits(self, x: Tensor) -> Tensor:
        """Logits (R, K, n) for prediction."""


class ModuleStack:
    """One `nn.Module`, which maps a batch to logits (B, K), as a stack of one run."""

    runs = 1

    def __init__(
        self, module: nn.Module, n_classes: int, device: torch.device, mixed: bool = False
    ) -> None:
        """With `mixed`, the module computes in bfloat16 on a CPU that gains by it.

        On a GPU a small network's time goes to starting kernels, and the casts would add more.
        """
        self.module = module.to(device)
        self.parameters: list[Tensor] = [p for p in module.parameters() if p.requires_grad]
        self._n_classes = n_classes
        self._mixed = mixed and device.type == "cpu" and half_precision(device)
        self._last = torch.empty(0)

    @property
    def buffers(self) -> list[Tensor]:
        return list(self.module.buffers())

    def forward(self, x: Tensor, share: Share = None) -> Tensor:
        if not self.module.training:
            self.module.train()
        self._last = self._call(x)
        return self._last.detach()

    def backward(self, gradient: Tensor) -> list[Tensor]:
        gradients = torch.autograd.grad(
            self._last, self.parameters, gradient, materialize_grads=True
        )
        self._last = torch.empty(0)  # A graph that lives on would tie the next to its CUDA stream.
        # Fused Adam walks a parameter and its gradient in memory order, so strides must agree.
        return [
            grad if grad.stride() == p.stride() else torch.empty_like(p).copy_(grad)
            for p, grad in zip(self.parameters, gradients, strict=True)
        ]

    @torch.no_grad()
    def logits(self, x: Tensor) -> Tensor:
        self.module.eval()
        return torch.cat([self._call(part) for part in x.split(256)], dim=-1)

    def features(self, x: Tensor) -> tuple[Floats, Floats]:
        """What the last linear layer takes in (n, d), and the logits (K, n)."""
        head = [part for part in self.module.modules() if isinstance(part, nn.Linear)][-1]
        inputs: list[Tensor] = []
        with head.register_forward_pre_hook(lambda _, given: inputs.append(given[0].cpu())):
            z = self.logits(x)[0]
        return torch.cat(inputs).float().numpy(), z.cpu().numpy()

    def _call(self, x: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16) if self._mixed else nullcontext():
            z = self.module(x)
        if getattr(z, "shape", None) != (len(x), self._n_classes):
            raise InputError(
                f"For {len(x)} rows the module must return logits of shape "
                f"({len(x)}, {self._n_classes}), one for each class, but gave "
                f"{tuple(z.shape) if torch.is_tensor(z) else type(z).__name__}."
            )
        return z.float().T[None]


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
