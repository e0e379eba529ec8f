"""What the trainer needs of a model, with modules, linear models and MLPs in that form."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise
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


def as_inputs(x: Array, device: torch.device, integers: bool = False) -> Tensor:
    """Rows as float32, copied only if need be. With `integers`, whole numbers become int64."""
    kind = np.int64 if integers and not (x % 1).any() else np.float32
    return torch.from_numpy(np.require(x, kind, "W")).to(device)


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
        try:
            with torch.autocast("cpu", torch.bfloat16) if self._mixed else nullcontext():
                z = self.module(x)
        except torch.OutOfMemoryError:
            raise
        except (IndexError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(
                f"The module can't take a batch of shape {tuple(x.shape)} and type {x.dtype}, "
                f"which X gives: {error}"
            ) from error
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
    """a @ b.T, outside autograd. It is rounded to bfloat16 if `b`, the inputs, are."""
    if b.dtype == torch.bfloat16:
        return (a.bfloat16() @ b.T).float()
    if _ONEDNN and a.is_cpu and a.dtype == torch.float32 and a.numel() * len(b) >= _LEAST_WORK:
        return torch.ops.ruleout.onednn(a, b)
    return a @ b.T


# Torch's compiler takes oneDNN's own operator only where `b` is a constant.
_OPERATORS = torch.library.Library("ruleout", "FRAGMENT")
_OPERATORS.define("onednn(Tensor a, Tensor b) -> Tensor")
_OPERATORS.impl("onednn", lambda a, b: a @ b.T, "Meta")
_OPERATORS.impl(
    "onednn", lambda a, b: torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], ""), "CPU"
)
