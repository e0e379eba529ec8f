"""Train one stack of runs, and measure every run after every epoch."""

import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ruleout import __version__, losses
from ruleout._arrays import Floats
from ruleout._devices import pick_device, seeded
from ruleout._training.context import Checkpoints, Context, inside
from ruleout._training.networks import build
from ruleout._training.objective import LossObjective, OwnLoss, decomposed
from ruleout._training.stack import DenseStack, ModuleStack, Stack, as_inputs
from ruleout._training.trainer import Schedule, Trainer
from ruleout.papers._dataset import Dataset
from ruleout.papers._runs import HIDDEN, NETWORKS, Curves, Run, storage_path

_BLOCK = 1024
# Batch orders come from torch's global generator, which a cluster worker's threads share.
_ONE_AT_A_TIME = threading.Lock()


def train_stack(
    data: Dataset,
    runs: Sequence[Run],
    own_losses: Mapping[str, OwnLoss],
    device_name: str,
    folder: Path | None = None,
    after_epoch: Callable[[float], None] = lambda runs: None,
) -> dict[Run, Curves]:
    """Each run's curves. With a `folder` for checkpoints, a stopped stack goes on from there."""
    first, k, device = runs[0], len(data.classes), pick_device(device_name)
    parts = data.split(seed := first.split_seed(data), first.rows)
    x = {name: _inputs(features, first, device) for name, (features, _) in parts.items()}
    truth = {name: torch.as_tensor(y, device=device) for name, (_, y) in parts.items()}
    drawn, n = {}, len(x["train"])
    for key, run in {(run.labels, run.trial): run for run in runs}.items():
        y = run.draw_labels(np.append(parts["train"][1], parts["validation"][1]), k)
        drawn[key] = (*(decomposed(y[:n]) if run.before else (None, y[:n])), np.asarray(y[n:]))
    rows, labels, masks = zip(*(drawn[run.labels, run.trial] for run in runs), strict=True)
    ruled_out = torch.from_numpy(np.stack(masks)).to(device)
    by_name: dict[str, OwnLoss] = {name: losses.get(name) for name in losses.names()}
    by_name |= own_losses
    objective = LossObjective([by_name[run.loss] for run in runs], labels, device)
    rates, decays = [run.learning_rate for run in runs], [run.weight_decay for run in runs]
    schedule = Schedule(first.epochs, first.batch_size, rates, decays, seed)
    saver = Checkpoints(storage_path(folder, runs), lambda: __version__) if folder else None

    def measure(stack: Stack) -> dict[str, Tensor]:
        """Each run's scores. The estimate assumes uniform labels, as the losses do."""
        scores = {}
        for part in (part for part in x if f"{part}_accuracy" in first.measures):
            blocks = (objective.scores(stack.logits(block)) for block in x[part].split(_BLOCK))
            predicted = torch.cat([block.max(1)[1] for block in blocks], 1)
            right = (predicted == truth[part]).sum(1)
            scores[f"{part}_accuracy"] = right.cpu().double() / len(truth[part])
            if part == "validation":
                refuted = ruled_out.gather(2, predicted[..., None]).sum((1, 2))
                scores["validation_estimate"] = 1 - refuted / (ruled_out.sum((1, 2)) / (k - 1))
        if "test_mae" in first.extras:
            p = stack.logits(x["test"]).softmax(1)
            scores["test_mae"] = 2 - 2 * p[:, truth["test"], np.arange(p.shape[2])].mean(1)
            scores["weight_norm"] = torch.cat(stack.parameters, dim=2).norm(dim=2).amax(1)
        return scores

    with _ONE_AT_A_TIME, inside(Context(checkpoints=saver)):
        trainer = Trainer(_build_models(runs, x["train"], k, device), objective, schedule)
        shape = len(runs), len(first.measures), first.epochs
        curves = trainer.notes.setdefault("curves", np.zeros(shape))
        for epoch, loss in enumerate(trainer.epochs(x["train"], rows[0], fixed=objective.fixed)):
            if epoch >= trainer.resumed:
                scores = {"train_loss": torch.from_numpy(loss), **measure(trainer.stack)}
                for index, name in enumerate(first.measures):
                    curves[:, index, epoch] = scores[name].cpu().numpy()
            after_epoch(len(runs))
    by_measure = (dict(zip(first.measures, run, strict=True)) for run in curves.round(7))
    return dict(zip(runs, by_measure, strict=True))


def _inputs(features: Floats, run: Run, device: torch.device) -> Tensor:
    x = as_inputs(features, device)
    if run.model not in NETWORKS:
        return x.flatten(1).bfloat16() if run.bfloat16 else x.flatten(1)
    return x[:, None] if x.ndim == 3 else x.permute(0, 3, 1, 2)


def _build_models(runs: Sequence[Run], x: Tensor, k: int, device: torch.device) -> Stack:
    model, seeds = runs[0].model, [run.seed_of("weights") for run in runs]
    if model not in NETWORKS:
        return DenseStack(x.shape[1], k, seeds, HIDDEN if model == "mlp" else None, device)
    with seeded(seeds[0]):
        return ModuleStack(build(model, list(x.shape[1:]), k), k, device)
