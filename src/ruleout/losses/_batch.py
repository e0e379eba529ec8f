"""What a loss knows of a batch.

Inside this package classes come first: logits and masks are (..., K, B). A softmax over a short
last axis is slow, and the leading axes let one call serve many runs.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor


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
