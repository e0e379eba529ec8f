"""A training run: what identifies it, which runs train together, and how they are stored."""

import hashlib
import json
import math
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import torch

from ruleout._arrays import Floats, Ints
from ruleout._io.outputs import atomic_write
from ruleout._labels.labels import Labels
from ruleout._labels.selection import GAO_SHARES
from ruleout._labels.simulation import simulate
from ruleout._messages import check_choice, shown
from ruleout._training.objective import OwnLoss
from ruleout.errors import InputError
from ruleout.losses import Loss
from ruleout.papers._dataset import Dataset

Curves: TypeAlias = dict[str, Floats]

NETWORKS = ("resnet32", "densenet22")
MODELS = ("linear", "mlp", *NETWORKS)
HIDDEN = 500
MEASURES = ("train_loss", "validation_accuracy", "validation_estimate", "test_accuracy")
# A stack's most runs, and most weights by model. A larger one would leave the processor's cache,
# and gain nothing. On a GPU it takes under 3 GB.
_STACK_LIMITS = {
    "cpu": {"runs": 256, "linear": 2**19, "mlp": 2**21},
    "cuda": {"runs": 1024, "linear": 24 * 2**19, "mlp": 24 * 2**21},
}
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
    batch_size: int = 256
    rows: int | None = None
    extras: tuple[str, ...] = ()
    bfloat16: bool = False

    @property
    def measures(self) -> tuple[str, ...]:
        return MEASURES + self.extras

    @property
    def settings(self) -> dict[str, Any]:
        """The fields as they are stored. Only a run in bfloat16 has that one."""
        fields = _FORMAT | asdict(self) | {"extras": [*self.extras]}
        return {name: value for name, value in fields.items() if value or name != "bfloat16"}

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
    if size := re.fullmatch(r"size=(random|[1-9]\d{0,8})", str(labels)):
        return size[1] if size[1] == "random" else int(size[1]), "uniform"
    check_choice("labels", labels, ["uniform", *GAO_SHARES, "size=2", "size=random"])
    return 1, labels


def loss_fingerprint(name: str, loss: OwnLoss, n_classes: int) -> str:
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
    runs: Iterable[Run], data: Dataset, workers: int, cuda: bool = False
) -> list[list[Run]]:
    """Group an experiment's runs on one data set into stacks, which see the same batches."""
    groups: dict[object, list[Run]] = {}
    for run in runs:
        # A decomposed set's rows follow the set sizes, and random sizes follow the trial.
        expansion = (run.labels, run.labels == "size=random" and run.trial) if run.before else None
        groups.setdefault((run.model, run.split_seed(data), run.rows, expansion), []).append(run)
    stacks = []
    for group in groups.values():
        # Neighbours with one loss share a call to it, and those with one setting an Adam step.
        group.sort(key=lambda run: (run.loss, run.learning_rate, run.weight_decay))
        weights = data.x[0].size * (HIDDEN if group[0].model == "mlp" else len(data.classes))
        limits = _STACK_LIMITS["cuda" if cuda else "cpu"]
        most_runs = max(1, min(limits["runs"], limits.get(group[0].model, 0) // weights))
        count = math.ceil(max(len(group) / most_runs, workers / len(groups)))
        parts = np.array_split(np.arange(len(group)), min(count, len(group)))
        stacks += [[group[index] for index in part] for part in parts]
    return stacks


def storage_path(folder: Path, runs: Iterable[Run]) -> Path:
    """Where a stack keeps its checkpoints. A finished run's file is named alike, with `.json`."""
    text = json.dumps([run.settings for run in runs], sort_keys=True)
    return folder / hashlib.sha256(text.encode()).hexdigest()[:24]


def load_run(folder: Path, run: Run) -> Curves | None:
    """The run's stored curves. None if it hasn't finished, or if its file is damaged."""
    try:
        stored = json.loads(storage_path(folder, [run]).with_suffix(".json").read_bytes())
        curves = {name: np.array(stored["curves"][name], float) for name in run.measures}
        is_whole = all(curve.shape == (run.epochs,) for curve in curves.values())
        return curves if is_whole and stored["settings"] == run.settings else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def save_run(folder: Path, run: Run, curves: Curves) -> None:
    """Store a finished run."""
    values = {name: curve.tolist() for name, curve in curves.items()}
    with atomic_write(storage_path(folder, [run]).with_suffix(".json")) as path:
        path.write_text(json.dumps({"settings": run.settings, "curves": values}))
