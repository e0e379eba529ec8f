"""A training run: what identifies it, which runs train together, and how they are stored."""

import hashlib
import json
import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from ruleout._arrays import Floats, Ints
from ruleout._io.outputs import atomic_write
from ruleout._labels.labels import Labels
from ruleout._labels.selection import GAO_SHARES
from ruleout._labels.simulation import simulate
from ruleout._messages import shown
from ruleout.errors import InputError
from ruleout.losses import Loss
from ruleout.papers._dataset import Dataset

AnyLoss: TypeAlias = Callable[[Tensor, Tensor], Tensor]
Curves: TypeAlias = dict[str, Floats]

NETWORKS = ("resnet32", "densenet22")
MODELS = ("linear", "mlp", *NETWORKS)
HIDDEN = 500
_MEASURES = ("train_loss", "validation_accuracy", "validation_estimate", "test_accuracy")
# Past these sizes a stack leaves the processor's cache, and gains nothing.
_MOST_WEIGHTS = {"linear": 2**19, "mlp": 2**21}
_MOST_RUNS = 256
# On a GPU the limits are this many times larger. Such a stack takes under 3 GB.
_CUDA_WEIGHTS, _CUDA_RUNS = 24, 4
# Part of every stored run's name, and so fixed: it is the release that began this format.
_FORMAT = {"format": 1, "ruleout": "0.1.0"}


@dataclass(frozen=True)
class Run:
    """All that decides a run's result. A stored run is named by these fields, so they are fixed.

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


def loss_fingerprint(name: str, loss: AnyLoss, n_classes: int) -> str:
    """A fingerprint of what a loss does: its values and gradients on a few fixed batches.

    Unlike its name or its source, this follows constants that it reads from elsewhere.
    """
    generator = torch.Generator().manual_seed(0)
    digest = hashlib.sha256(repr(loss.options if isinstance(loss, Loss) else "").encode())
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


def group_into_stacks(
    runs: Iterable[Run], data: Dataset, workers: int = 1, cuda: bool = False
) -> list[list[Run]]:
    """Group one data set's runs into stacks: runs that see the same rows in the same order."""
    groups: dict[object, list[Run]] = {}
    for run in runs:
        # A decomposed set's rows follow the set sizes, and random sizes follow the trial.
        expansion = (run.labels, run.labels == "size=random" and run.trial) if run.before else None
        shared = (run.model, run.split_seed(data), run.rows, expansion, run.extras)
        groups.setdefault((*shared, run.seed, run.epochs, run.batch_size), []).append(run)
    stacks = []
    for group in groups.values():
        # Neighbours with one loss share a call to it, and those with one setting an Adam step.
        group.sort(key=lambda run: (run.loss, run.learning_rate, run.weight_decay))
        count = max(len(group) / _most_runs(group[0].model, data, cuda), workers / len(groups))
        parts = np.array_split(np.arange(len(group)), min(math.ceil(count), len(group)))
        stacks += [[group[index] for index in part] for part in parts]
    return stacks


def _most_runs(model: str, data: Dataset, cuda: bool) -> int:
    weights = data.x[0].size * (HIDDEN if model == "mlp" else len(data.classes))
    most_weights = _MOST_WEIGHTS.get(model, 0) * (_CUDA_WEIGHTS if cuda else 1)
    return max(1, min(_MOST_RUNS * (_CUDA_RUNS if cuda else 1), most_weights // weights))


class Store:
    """Finished runs' curves, in a file each under `out`/runs. Without `out`, none are kept."""

    def __init__(self, out: str | PathLike[str] | None) -> None:
        self._folder = None if out is None else Path(out, "runs")
        try:
            if self._folder is not None:
                self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Can't write to {out}: {error.strerror}. Name a folder for the results."
            ) from error

    def get(self, run: Run) -> Curves | None:
        """The run's curves. None if it hasn't finished, or if its file is damaged."""
        if self._folder is None:
            return None
        try:
            stored = json.loads((self._folder / f"{_name([run])}.json").read_bytes())
            curves = {name: np.array(stored["curves"][name], float) for name in run.measures}
            whole = all(curve.shape == (run.epochs,) for curve in curves.values())
            return curves if whole and stored["settings"] == _settings(run) else None
        except (OSError, ValueError, KeyError, TypeError):
            return None

    def put(self, run: Run, curves: Curves) -> None:
        """Keep a finished run."""
        if self._folder is not None:
            values = {name: curve.tolist() for name, curve in curves.items()}
            with atomic_write(self._folder / f"{_name([run])}.json") as path:
                path.write_text(json.dumps({"settings": _settings(run), "curves": values}))

    def checkpoints(self, stack: Sequence[Run]) -> Path | None:
        """The folder for this stack's checkpoints."""
        return None if self._folder is None else self._folder / _name(stack)


def _settings(run: Run) -> dict[str, Any]:
    return json.loads(json.dumps(_FORMAT | asdict(run)))


def _name(runs: Sequence[Run]) -> str:
    text = json.dumps([_settings(run) for run in runs], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:24]
