"""One training run, and which runs train together."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ruleout._arrays import Floats, Ints
from ruleout._labels.labels import Labels
from ruleout._labels.selection import GAO_SHARES
from ruleout._labels.simulation import simulate
from ruleout._messages import shown
from ruleout.errors import InputError
from ruleout.losses import Loss
from ruleout.papers._dataset import Dataset

AnyLoss: TypeAlias = Callable[[Tensor, Tensor], Tensor]
Curves: TypeAlias = dict[str, Floats]

MODELS = ("linear", "mlp", "resnet32", "densenet22")
HIDDEN = 500
_MEASURES = ("train_loss", "validation_accuracy", "validation_estimate", "test_accuracy")
# Past these sizes a stack leaves the processor's cache, and gains nothing.
_MOST_WEIGHTS = {"linear": 2**19, "mlp": 2**21}
_MOST_RUNS = 256
# A GPU gains from stacks so many times larger, which take under 3 GB there.
_CUDA_WEIGHTS, _CUDA_RUNS = 24, 4


@dataclass(frozen=True)
class Run:
    """All that decides a run's result.

    Attributes:
        data_print, loss_print: Fingerprints of the data, and of a loss that the caller gave.
        before: Whether sets are decomposed before shuffling.
        rows: The most training rows to use.
        extras: Measures to take after each epoch, beyond the usual four.
    """

    dataset: str
    data_print: str
    model: str
    loss: str
    loss_print: str
    before: bool
    learning_rate: float
    weight_decay: float
    labels: str
    trial: int
    seed: int
    epochs: int
    batch_size: int
    rows: int | None = None
    extras: tuple[str, ...] = ()

    @property
    def measures(self) -> tuple[str, ...]:
        return _MEASURES + self.extras

    def seed_of(self, purpose: str, shared: bool = False) -> int:
        """A seed for one purpose. It follows the trial unless `shared`, and never the loss."""
        text = f"{self.seed} {0 if shared else self.trial} {purpose}"
        return int(hashlib.sha256(text.encode()).hexdigest()[:8], 16)

    def split_seed(self, data: Dataset) -> int:
        """Trials share their split where the test rows are fixed, and else each draws its own."""
        return self.seed_of("split", shared=data.x_test is not None)

    def draw_labels(self, truth: Ints, n_classes: int) -> Labels:
        """The trial's ruled-out labels. Under a biased set, each trial draws its own matrix."""
        size, selection = label_process(self.labels)
        return simulate(truth, size, selection, self.seed_of("labels"), classes=range(n_classes))


def label_process(labels: Any) -> tuple[int | str, str]:
    """The set size and the selection that a `labels` value stands for."""
    if labels in ("uniform", *GAO_SHARES):
        return 1, labels
    if not (size := re.fullmatch(r"size=(random|[1-9]\d{0,8})", str(labels))):
        raise InputError(
            f"Unknown labels {shown(labels)}. Choose from: uniform, size=2 (or another number), "
            "size=random, set1, set2, set3."
        )
    return size[1] if size[1] == "random" else int(size[1]), "uniform"


def loss_print(name: str, loss: AnyLoss, n_classes: int) -> str:
    """A fingerprint of what a loss does: its values and gradients on a few fixed batches.

    Unlike its name or its source, this follows constants that it reads from elsewhere.
    """
    generator = torch.Generator().manual_seed(0)
    digest = hashlib.sha256(repr(getattr(loss, "_options", "")).encode())
    truth = np.arange(256) % n_classes
    for scale, size in ((0.1, 1), (3.0, 1), (30.0, 1), (3.0, "random")):
        z = (scale * torch.randn(len(truth), n_classes, generator=generator)).requires_grad_()
        mask = torch.from_numpy(np.asarray(simulate(truth, size, classes=range(n_classes))))
        try:
            with torch.enable_grad():
                value = loss(z, mask)
        except Exception:
            if size == 1:
                raise
            continue  # A loss for one label may refuse sets.
        if not (torch.is_tensor(value) and value.ndim == 0 and value.requires_grad):
            raise InputError(
                f"The loss {shown(name)} must take logits (n, K) and a boolean mask (n, K), and "
                "return the batch's mean as a scalar tensor that depends on the logits."
            )
        for part in (value.detach(), *torch.autograd.grad(value, z)):
            digest.update(part.numpy().tobytes())
    return digest.hexdigest()[:24]


def is_before(loss: AnyLoss, labels: str) -> bool:
    """Whether the training set is expanded. With one label a row, both ways are one algorithm."""
    return isinstance(loss, Loss) and loss.decompose == "before" and label_process(labels)[0] != 1


def stacks(
    runs: Iterable[Run], data: Dataset, workers: int = 1, cuda: bool = False
) -> list[list[Run]]:
    """Group one data set's runs into stacks: runs that see the same rows in the same order."""
    groups: dict[object, list[Run]] = {}
    for run in runs:
        # A decomposed set's rows follow the set sizes, and random sizes follow the trial.
        expansion = (run.labels, run.labels == "size=random" and run.trial) if run.before else None
        shared = (run.model, run.split_seed(data), run.rows, expansion, run.extras)
        groups.setdefault((*shared, run.seed, run.epochs, run.batch_size), []).append(run)
    found = []
    for group in groups.values():
        # Neighbours with one loss share a call to it, and those with one setting an Adam step.
        group.sort(key=lambda run: (run.loss, run.learning_rate, run.weight_decay))
        count = max(len(group) / _most_runs(group[0].model, data, cuda), workers / len(groups))
        parts = np.array_split(np.arange(len(group)), min(math.ceil(count), len(group)))
        found += [[group[index] for index in part] for part in parts]
    return found


def _most_runs(model: str, data: Dataset, cuda: bool) -> int:
    weights = data.x[0].size * (HIDDEN if model == "mlp" else len(data.classes))
    most_weights = _MOST_WEIGHTS.get(model, 0) * (_CUDA_WEIGHTS if cuda else 1)
    return max(1, min(_MOST_RUNS * (_CUDA_RUNS if cuda else 1), most_weights // weights))
