"""Train one stack of runs, and measure every run after every epoch."""

import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from ruleout._devices import pick_device, seeded
from ruleout._io.atomic import atomic_write
from ruleout._labels.labels import Labels
from ruleout._training.dense import DenseStack
from ruleout._training.networks.densenet import densenet22
from ruleout._training.networks.resnet import resnet32
from ruleout._training.objective import LossObjective, decomposed
from ruleout._training.stack import ModuleStack, Stack
from ruleout._training.trainer import Schedule, Trainer
from ruleout.papers._dataset import Dataset, Part, Split, split
from ruleout.papers._runs import HIDDEN, AnyLoss, Curves, Run

NETWORKS = {"resnet32": resnet32, "densenet22": densenet22}
_CHECKPOINT_SECONDS = 10.0
_BLOCK = 1024
# Batch orders come from torch's global generator, which a cluster worker's threads share.
_ONE_AT_A_TIME = threading.Lock()


def train_stack(
    data: Dataset,
    runs: Sequence[Run],
    losses: Sequence[AnyLoss],
    device: str = "auto",
    checkpoint: Path | None = None,
    advance: Callable[[float], None] = lambda epochs: None,
) -> list[Curves]:
    """Each run's curves. With `checkpoint`, a stopped stack goes on from its last saved epoch."""
    with _ONE_AT_A_TIME:
        return _Job(data, runs, losses, pick_device(device)).train(checkpoint, advance)


class _Job:
    def __init__(
        self, data: Dataset, runs: Sequence[Run], losses: Sequence[AnyLoss], device: torch.device
    ) -> None:
        first, k = runs[0], len(data.classes)
        self.run, self.device = first, device
        self.parts = split(data, first.split_seed(data), first.rows)
        labels, validation = _labels(runs, self.parts, k)
        self.ruled_out = torch.from_numpy(np.stack([np.asarray(y) for y in validation])).to(device)
        self.rows = None
        if first.before:
            expanded = {id(y): decomposed(y) for y in {id(y): y for y in labels}.values()}
            self.rows, labels = expanded[id(labels[0])][0], [expanded[id(y)][1] for y in labels]
        self.x = {name: self._inputs(part) for name, part in vars(self.parts).items()}
        self.stack = _models(runs, self.x["train"].shape[1], k, device)
        self.objective = LossObjective(losses, labels, device)
        schedule = Schedule(
            first.epochs,
            first.batch_size,
            [run.learning_rate for run in runs],
            [run.weight_decay for run in runs],
            seed=first.split_seed(data),
        )
        self.trainer = Trainer(self.stack, self.objective, schedule)
        self.curves = torch.zeros(len(runs), len(first.measures), first.epochs, dtype=torch.float64)

    def train(self, checkpoint: Path | None, advance: Callable[[float], None]) -> list[Curves]:
        if checkpoint is not None and checkpoint.is_file():
            self._restore(checkpoint)
        advance(self.trainer._epoch)
        saved = time.monotonic()
        for losses in self.trainer.epochs(self.x["train"], self.rows, fixed=self.objective.fixed):
            measured = {"train_loss": torch.from_numpy(losses), **self._measure()}
            for index, name in enumerate(self.run.measures):
                self.curves[:, index, self.trainer._epoch - 1] = measured[name].cpu()
            if checkpoint is not None and time.monotonic() - saved >= _CHECKPOINT_SECONDS:
                self._save(checkpoint)
                saved = time.monotonic()
            advance(1)
        return [
            dict(zip(self.run.measures, run.numpy().round(7), strict=True)) for run in self.curves
        ]

    def _inputs(self, part: Part) -> Tensor:
        x = torch.as_tensor(part.x if part.x.flags.writeable else part.x.copy(), device=self.device)
        if self.run.model not in NETWORKS:
            return x.flatten(1)
        return x[:, None] if x.ndim == 3 else x.permute(0, 3, 1, 2)

    def _measure(self) -> dict[str, Tensor]:
        """Each run's scores. The estimate assumes uniform labels, as the losses do."""
        predicted = self._predicted("validation")
        refuted = self.ruled_out.gather(2, predicted[..., None]).sum((1, 2))
        chances = self.ruled_out.sum((1, 2)) / (self.ruled_out.shape[2] - 1)
        found = {
            "validation_accuracy": self._accuracy("validation", predicted),
            "validation_estimate": 1 - refuted / chances,
            "test_accuracy": self._accuracy("test", self._predicted("test")),
        }
        if "train_accuracy" in self.run.extras:
            found["train_accuracy"] = self._accuracy("train", self._predicted("train"))
        if "test_mae" in self.run.extras:
            p = self.stack.logits(self.x["test"]).softmax(1)
            found["test_mae"] = 2 - 2 * p[:, self.parts.test.y, np.arange(p.shape[2])].mean(1)
        if "weight_norm" in self.run.extras:
            found["weight_norm"] = torch.cat(self.stack.parameters, dim=2).norm(dim=2).amax(1)
        return found

    def _predicted(self, part: str) -> Tensor:
        blocks = self.x[part].split(_BLOCK)
        return torch.cat([self.objective.scores(self.stack.logits(x)).max(1)[1] for x in blocks], 1)

    def _accuracy(self, part: str, predicted: Tensor) -> Tensor:
        truth = torch.as_tensor(getattr(self.parts, part).y, device=self.device)
        return (predicted == truth).sum(1).cpu().double() / len(truth)

    def _state(self) -> dict[str, Tensor]:
        """Every tensor that training changes in place."""
        tensors = [self.curves, *self.stack.parameters, *self.stack.buffers, *self.trainer.moments]
        return {str(index): tensor.detach() for index, tensor in enumerate(tensors)}

    def _save(self, path: Path) -> None:
        tensors = {name: tensor.contiguous() for name, tensor in self._state().items()}
        with atomic_write(path) as temporary:
            temporary.write_bytes(save({"epoch": torch.tensor(self.trainer._epoch), **tensors}))

    def _restore(self, path: Path) -> None:
        """Take up a saved state. After a damaged one, the stack starts afresh."""
        try:
            stored = load(path.read_bytes())
        except (SafetensorError, OSError):
            return
        state, epoch = self._state(), stored.pop("epoch", None)
        shapes = [{name: value.shape for name, value in one.items()} for one in (stored, state)]
        if epoch is not None and shapes[0] == shapes[1]:
            for name, tensor in state.items():
                tensor.copy_(stored[name])
            self.trainer._epoch = int(epoch)


def _labels(runs: Sequence[Run], parts: Split, k: int) -> tuple[list[Labels], list[Labels]]:
    """Each run's training labels and validation labels. A trial's runs share them."""
    truth, n = np.append(parts.train.y, parts.validation.y), len(parts.train.y)
    drawn = {}
    for key, run in {(run.labels, run.trial): run for run in runs}.items():
        labels = run.draw_labels(truth, k)
        drawn[key] = labels[:n], labels[n:]
    pairs = [drawn[run.labels, run.trial] for run in runs]
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


def _models(runs: Sequence[Run], inputs: int, k: int, device: torch.device) -> Stack:
    model, seeds = runs[0].model, [run.seed_of("weights") for run in runs]
    if model not in NETWORKS:
        return DenseStack(inputs, k, seeds, HIDDEN if model == "mlp" else None, device)
    with seeded(seeds[0]):
        network = NETWORKS[model](inputs, k)
    return ModuleStack(network.to(memory_format=torch.channels_last), k, device)  # type: ignore[call-overload]
