"""What the trainer minimises: each run's loss on its own labels."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ruleout._arrays import Floats, Ints
from ruleout._labels.labels import Labels, labels_from_pairs
from ruleout._labels.statements import Source
from ruleout.losses import Loss
from ruleout.losses._batch import Batch

OwnLoss: TypeAlias = Callable[[Tensor, Tensor], Tensor]
_MOST_CELLS_ON_DEVICE = 2**28


class Objective(ABC):
    """Scores the logits of a batch.

    Attributes:
        parameters: Its own, which train too.
        buffers: What else of it changes in training, and so belongs in a checkpoint.
        lengths: The examples', if a batch should hold those of like length.
    """

    lengths: Ints | None = None

    def __init__(self) -> None:
        self.parameters: list[Tensor] = []
        self.buffers: list[Tensor] = []

    @abstractmethod
    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        """Each run's loss (R,), from logits (R, K, B) for the examples at those positions."""

    def differentiate(self, z: Tensor, examples: Tensor) -> tuple[Tensor, ...]:
        """The losses, their gradient at the logits, and those of the `parameters`."""
        losses = self(z.requires_grad_(), examples)
        return losses.detach(), *torch.autograd.grad(losses.sum(), [z, *self.parameters])

    def before_epoch(self, epoch: int, epochs: int) -> None:  # noqa: B027
        """A hook for objectives that change from epoch to epoch."""


class Masks:
    """The masks of one or more `Labels`, a batch at a time."""

    def __init__(self, labels: Sequence[Labels], device: torch.device | None) -> None:
        self._labels, self._device = labels, device
        n, k = labels[0].shape
        self.on_device = n * k * len(labels) <= _MOST_CELLS_ON_DEVICE
        self._held = self._dense(labels) if self.on_device else None

    def __getitem__(self, examples: Tensor) -> Tensor:
        """Floats (len(labels), K, B)."""
        if self._held is None:
            rows = self._dense([y[examples.cpu().numpy()] for y in self._labels])
        else:
            rows = self._held.index_select(0, examples)
        return rows.T.contiguous().float().unflatten(0, (len(self._labels), -1))

    def _dense(self, labels: Sequence[Labels]) -> Tensor:
        cells = np.concatenate([np.asarray(y) for y in labels], axis=1)
        return torch.from_numpy(cells.view(np.uint8)).to(self._device)


class _Group(NamedTuple):
    """Neighbouring runs with one loss. `masks` indexes their labels; `Batch` describes the rest."""

    loss: Loss | OwnLoss
    masks: slice | Tensor
    shares: Tensor
    largest: int
    label_weights: Tensor | None

    def __call__(self, z: Tensor, all_masks: Tensor, examples: Tensor) -> Tensor:
        masks = all_masks[self.masks]
        if not isinstance(self.loss, Loss):
            runs = zip(z, masks, strict=True)
            return torch.stack([self.loss(run.T, mask.T.bool()) for run, mask in runs])
        if self.label_weights is None:
            return self.loss.on_batch(z, Batch(masks, self.shares, self.largest))
        weights = self.label_weights[..., examples]
        values = self.loss.on_batch(z, Batch(masks, self.shares, self.largest, weights))
        self.label_weights[..., examples] = weights
        return values


class LossObjective(Objective):
    """A loss and labels for each run. Neighbours with the same loss object share one call.

    A loss is a `Loss`, or any function of logits (n, K) and a boolean mask (n, K).

    Attributes:
        fixed: Whether a call does all its work on the device, so that a CUDA graph can hold it.
    """

    def __init__(
        self,
        losses: Sequence[Loss | OwnLoss],
        labels: Sequence[Labels],
        device: torch.device | None = None,
        recurring: bool = True,
    ) -> None:
        """`proden` keeps weights for each example only if the examples are `recurring`."""
        super().__init__()
        distinct = list({id(y): y for y in labels}.values())
        position = {id(y): index for index, y in enumerate(distinct)}
        self.masks = Masks(distinct, device)
        self.fixed = self.masks.on_device and all(
            isinstance(loss, Loss) and loss.is_builtin for loss in losses
        )
        shares = torch.tensor(np.array([label_shares(y) for y in distinct]), dtype=torch.float32)
        self._groups, self._counts, self._n_classes = [], [], len(labels[0].classes)
        for loss, members in groupby(zip(losses, labels, strict=True), key=lambda run: run[0]):
            own = [position[id(y)] for _, y in members]
            in_order = own == list(range(own[0], own[0] + len(own)))
            pick = slice(own[0], own[-1] + 1) if in_order else torch.tensor(own, device=device)
            largest = max(int(distinct[index].sizes.max(initial=0)) for index in own)
            if isinstance(loss, Loss):
                loss.check_classes(self._n_classes)
                loss = loss.to(device)
            weights = None
            if recurring and isinstance(loss, Loss) and loss.name == "proden":
                candidates = np.stack([~np.asarray(distinct[index]).T for index in own])
                even = candidates / candidates.sum(1, keepdims=True)
                weights = torch.tensor(even, dtype=torch.float32, device=device)
                self.buffers.append(weights)
            self._groups.append(_Group(loss, pick, shares[own].to(device), largest, weights))
            self._counts.append(len(own))

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        masks = self.masks[examples]
        if len(self._groups) == 1:
            return self._groups[0](z, masks, examples)
        pairs = zip(z.split(self._counts), self._groups, strict=True)
        return torch.cat([group(part, masks, examples) for part, group in pairs])

    def scores(self, z: Tensor) -> Tensor:
        """Scores (R, K, n) whose largest is each run's prediction."""
        parts = list(z.split(self._counts))
        for index, group in enumerate(self._groups):
            if isinstance(group.loss, Loss):
                parts[index] = group.loss.batch_scores(parts[index])
        return torch.cat(parts)


def label_shares(y: Labels) -> Floats:
    """Each class's share of all the labels."""
    counts = np.sum([block.sum(axis=0) for _, block in y.blocks()], axis=0)
    return counts / max(counts.sum(), 1)


def decomposed(y: Labels) -> tuple[Ints, Labels]:
    """One example for each label, as `decompose="before"` has it: its row, and its one label."""
    rows, columns = y.mask.nonzero()
    examples = np.arange(len(rows))
    return rows, labels_from_pairs(
        examples, columns, len(rows), y.classes, Source.COMPLEMENTARY, candidates=False
    )
