"""Base losses for true labels. Each maps logits (..., K, B) to the loss of every class."""

import math
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

from ruleout.errors import InputError

Base: TypeAlias = Callable[[Tensor], Tensor]


def cce(z: Tensor) -> Tensor:
    """−log p_y."""
    return -z.log_softmax(-2)


def mae(z: Tensor) -> Tensor:
    """2 − 2 p_y."""
    return 2 - 2 * z.softmax(-2)


def mse(z: Tensor) -> Tensor:
    """1 − 2 p_y + Σ_j p_j²."""
    p = z.softmax(-2)
    return 1 + (p * p).sum(-2, keepdim=True) - 2 * p


def gce(z: Tensor, q: float = 0.7) -> Tensor:
    """(1 − p_y^q) / q."""
    return (1 - (q * z.log_softmax(-2)).exp()) / q


def phuber(z: Tensor, tau: float = 10.0) -> Tensor:
    """−log p_y where p_y ≥ 1/τ, and its tangent −τ p_y + log τ + 1 below."""
    log_p = z.log_softmax(-2)
    return torch.where(log_p >= -math.log(tau), -log_p, math.log(tau) + 1 - tau * log_p.exp())


BASES: dict[str, Base] = {"cce": cce, "mae": mae, "mse": mse, "gce": gce, "phuber": phuber}


def own_base(loss: Callable[[Tensor, Tensor], Tensor], z: Tensor) -> Tensor:
    """A user's `loss(logits (n, K), classes (n,)) -> (n,)`, taken at every class."""
    rows = z.transpose(-1, -2).flatten(end_dim=-2)
    columns = []
    for k in range(z.shape[-2]):
        values = loss(rows, torch.full((len(rows),), k, device=z.device))
        if getattr(values, "shape", None) != (len(rows),):
            raise InputError(
                "A base loss takes logits (n, K) and classes (n,), and returns one loss a row. "
                'Build a torch loss with reduction="none".'
            )
        columns.append(values.reshape(*z.shape[:-2], z.shape[-1]))
    return torch.stack(columns, dim=-2)
