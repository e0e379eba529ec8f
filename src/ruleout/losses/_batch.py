"""What a loss knows of a batch, and the tensor steps that losses share.

Inside this package classes come first: logits and masks are (..., K, B). A softmax over a short
last axis is slow, and the leading axes let one call serve many runs.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import torch
from torch import Tensor

Option: TypeAlias = Tensor | None
# Stands for log 0. Unlike −inf, it gives 0 and not NaN when multiplied by 0.
LOG_ZERO = -1e30


@dataclass
class Batch:
    """The labels of a batch.

    Attributes:
        mask: (..., K, B), 1.0 where a class is ruled out and 0.0 elsewhere.
        shares: (..., K), each class's share of the training set's labels, where known.
        largest: The largest set in the training set, where known.
        label_weights: (..., K, B), `proden`'s weights on the candidates, if a trainer keeps them.
    """

    mask: Tensor
    shares: Tensor | None = None
    largest: int | None = None
    label_weights: Tensor | None = None

    @property
    def n_classes(self) -> int:
        return self.mask.shape[-2]

    @cached_property
    def sizes(self) -> Tensor:
        """(..., B), the classes that each row rules out."""
        return self.mask.sum(-2)

    @cached_property
    def labelled(self) -> Tensor:
        """(..., B), 1.0 for the rows that rule something out."""
        return self.sizes.clamp(max=1)

    def row_mean(self, values: Tensor) -> Tensor:
        """The mean of (..., B) values over the rows that rule something out; 0 without any."""
        return (values * self.labelled).sum(-1) / self.labelled.sum(-1).clamp(min=1)

    def label_mean(self, values: Tensor) -> Tensor:
        """The mean of (..., K, B) values over the labels: a row with s labels counts s times."""
        return self.per_label((values * self.mask).sum(-2))

    def per_label(self, row_totals: Tensor) -> Tensor:
        """As `label_mean`, from (..., B) totals over each row's labels."""
        return row_totals.sum(-1) / self.sizes.sum(-1).clamp(min=1)

    def slots(self) -> Tensor:
        """(s, ..., K, B): each row's first label as a one-hot mask, its second, and so on."""
        largest = self.largest
        if largest is None:
            largest = int(self.sizes.max()) if self.sizes.numel() else 0
        if largest <= 1:
            return self.mask[None]
        rank = self.mask.cumsum(-2) * self.mask
        return torch.stack([rank == slot + 1 for slot in range(largest)]).to(self.mask.dtype)


def log_candidate_mass(z: Tensor, mask: Tensor) -> Tensor:
    """log S, the log of the probability left on the candidates: (..., B)."""
    return z.log_softmax(-2).add(mask, alpha=LOG_ZERO).logsumexp(-2)


def on_candidates(z: Tensor, mask: Tensor) -> Tensor:
    """The probabilities, renormalised on the candidates and detached: (..., K, B)."""
    return z.detach().add(mask, alpha=LOG_ZERO).softmax(-2)


def log_complement(z: Tensor) -> Tensor:
    """log(1 − p) of every class: (..., K, B). Exact where p rounds to 1."""
    log_p = z.log_softmax(-2)
    # At most one class passes 0.6. Its complement is the sum of all the others.
    high = (log_p > -0.5).to(z.dtype)
    others = log_p.add(high, alpha=LOG_ZERO)
    return torch.log1p(-others.exp()) + high * others.logsumexp(-2, keepdim=True)


def log_matrix(q: Tensor, like: Tensor) -> Tensor:
    """log Q, on the device and in the type of `like`."""
    return q.to(like).log().clamp(min=LOG_ZERO)
