"""Train one stack of runs, and measure every run after every epoch."""

import threading
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ruleout import __version__
from ruleout._devices import pick_device, seeded
from ruleout._labels.labels import Labels
from ruleout._training.context import Context, inside
from ruleout._training.dense import DenseStack
from ruleout._training.networks import build
from ruleout._training.objective import LossObjective, decomposed
from ruleout._training.resume import Checkpoints
from ruleout._training.stack import ModuleStack, Stack
from ruleout._training.trainer import Schedule, Trainer
from ruleout.papers._dataset import Dataset, Part, Split, split
from ruleout.papers._runs import HIDDEN, NETWORKS, AnyLoss, Curves, Run

_BLOCK = 1024
# Batch orders come from torch's global generator, which a cluster worker's threads share.
_ONE_AT_A_TIME = threading.Lock()


def train_stack(
    data: Dataset,
    runs: Sequence[Run],
    losses: Sequence[AnyLoss],
    device: str = "auto",
    checkpoints: Path | None = None,
    advance: Callable[[float], None] = lambda epochs: None,
) -> list[Curves]:
    """Each run's curves. With the folder `checkpoints`, a stopped stack goes on from there."""
    saver = Checkpoints(checkpoints, lambda: __version__) if checkpoints else None
    with _ONE_AT_A_TIME, inside(Context(checkpoints=saver)):
        return _Job(data, runs, losses, pick_device(device)).train(advance)


class _Job:
    """A stack's data, models and trainer."""

    def __init__(
        self, data: Dataset, runs: Sequence[Run], losses: Sequence[AnyLoss], device: torch.device
    ) -> None:
        first, k = runs[0], len(data.classes)
        self.run, self.device = first, device
        self.parts = split(data, first.split_seed(data), first.rows)
        labels, validation = zip(*_draw_labels(runs, self.parts, k), strict=True)
        self.ruled_out = torch.from_numpy(np.stack([np.asarray(y) for y in validation])).to(device)
        self.rows = None
        if first.before:
            expanded = {id(y): decomposed(y) for y in {id(y): y for y in labels}.values()}
            self.rows = expanded[id(labels[0])][0]
            labels = tuple(expanded[id(y)][1] for y in labels)
        self.x = {name: self._inputs(part) for name, part in self.parts._asdict().items()}
        self.stack = _build_models(runs, list(self.x["train"].shape[1:]), k, device)
        self.objective = LossObjective(losses, labels, device)
        schedule = Schedule(
            first.epochs,
            first.batch_size,
            [run.learning_rate for run in runs],
            [run.weight_decay for run in runs],
            seed=first.split_seed(data),
        )
        self.trainer = Trainer(self.stack, self.objective, schedule)
        shape = len(runs), len(first.measures), first.epochs
        self.curves = self.trainer.notes.setdefault("curves", np.zeros(shape))

    def train(self, advance: Callable[[float], None]) -> list[Curves]:
        epochs = self.trainer.epochs(self.x["train"], self.rows, fixed=self.objective.fixed)
        for epoch, losses in enumerate(epochs):
            if epoch >= self.trainer.resumed:
                measures = {"train_loss": torch.from_numpy(losses), **self._measure()}
                for index, name in enumerate(self.run.measures):
                    self.curves[:, index, epoch] = measures[name].cpu().numpy()
            advance(1)
        return [dict(zip(self.run.measures, run.round(7), strict=True)) for run in self.curves]

    def _inputs(self, part: Part) -> Tensor:
        x = torch.as_tensor(part.x if part.x.flags.writeable else part.x.copy(), device=self.device)
        if self.run.model not in NETWORKS:
            return x.flatten(1)
        return x[:, None] if x.ndim == 3 else x.permute(0, 3, 1, 2)

    def _measure(self) -> dict[str, Tensor]:
        """Each run's scores. The estimate assumes uniform labels, as the losses do."""
        predicted = self._predict("validation")
        refuted = self.ruled_out.gather(2, predicted[..., None]).sum((1, 2))
        expected = self.ruled_out.sum((1, 2)) / (self.ruled_out.shape[2] - 1)
        measures = {
            "validation_accuracy": self._accuracy("validation", predicted),
            "validation_estimate": 1 - refuted / expected,
            "test_accuracy": self._accuracy("test", self._predict("test")),
        }
        if "train_accuracy" in self.run.extras:
            measures["train_accuracy"] = self._accuracy("train", self._predict("train"))
        if "test_mae" in self.run.extras:
            p = self.stack.logits(self.x["test"]).softmax(1)
            measures["test_mae"] = 2 - 2 * p[:, self.parts.test.y, np.arange(p.shape[2])].mean(1)
        if "weight_norm" in self.run.extras:
            measures["weight_norm"] = torch.cat(self.stack.parameters, dim=2).norm(dim=2).amax(1)
        return measures

    def _predict(self, part: str) -> Tensor:
        blocks = self.x[part].split(_BLOCK)
        return torch.cat([self.objective.scores(self.stack.logits(x)).max(1)[1] for x in blocks], 1)

    def _accuracy(self, part: str, predicted: Tensor) -> Tensor:
        truth = torch.as_tensor(getattr(self.parts, part).y, device=self.device)
        return (predicted == truth).sum(1).cpu().double() / len(truth)


def _draw_labels(runs: Sequence[Run], parts: Split, k: int) -> list[tuple[Labels, Labels]]:
    """Each run's training labels and validation labels. A trial's runs share them."""
    truth, n = np.append(parts.train.y, parts.validation.y), len(parts.train.y)
    drawn = {}
    for key, run in {(run.labels, run.trial): run for run in runs}.items():
        labels = run.draw_labels(truth, k)
        drawn[key] = labels[:n], labels[n:]
    return [drawn[run.labels, run.trial] for run in runs]


def _build_models(runs: Sequence[Run], shape: list[int], k: int, device: torch.device) -> Stack:
    model, seeds = runs[0].model, [run.seed_of("weights") for run in runs]
    if model not in NETWORKS:
        return DenseStack(shape[0], k, seeds, HIDDEN if model == "mlp" else None, device)
    with seeded(seeds[0]):
        return ModuleStack(build(model, shape, k), k, device)
