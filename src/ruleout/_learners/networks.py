"""Networks trained on one split: any of them with a named loss, convolutional ones, the user's."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ruleout._arrays import Array, Floats
from ruleout._devices import pick_device, seeded
from ruleout._features.combined import flat
from ruleout._features.parts import Matrix
from ruleout._labels.selection import selection_matrix
from ruleout._learners.checkpoints import best_checkpoint
from ruleout._learners.mlp import Inputs
from ruleout._learners.objectives import named_loss, objective_for
from ruleout._learners.predictors import NearestRow, Network, Predictor, nearness
from ruleout._learners.task import Task, Trial
from ruleout._networks.augment import Augment
from ruleout._networks.table import build
from ruleout._training.dense import DenseStack
from ruleout._training.stack import ModuleStack
from ruleout._training.trainer import Schedule, Trainer, state_of
from ruleout.errors import InputError

_PAPERS_HIDDEN = 500
_RATES = {"linear": [3e-2, 1e-2, 3e-3, 1e-3], "mlp": [3e-3, 5e-4]}
# How many examples a network sees, where the rows allow it: 5 to 100 epochs.
_EXAMPLES = {"dense": 1_000_000, "cnn": 1_000_000, "deep": 300_000, "own": 600_000}
_RATE, _DECAY = 3e-3, 0.1


def _schedule(task: Task, kind: str, examples: int, rates: list[float]) -> Schedule:
    options = task.options
    return Schedule(
        options.epochs or int(np.clip(round(_EXAMPLES[kind] / examples), 5, 100)),
        options.batch_size
        or (256 if kind == "dense" and examples > 5000 else 128 if examples > 1000 else 32),
        rates,
        _DECAY if options.weight_decay is None else options.weight_decay,
        options.seed,
        one_cycle=True,
        seconds=task.deadline.seconds,
    )


def _matrix_to_decode(task: Task) -> Floats | None:
    """`cpe` predicts the labels, and not the classes."""
    loss = named_loss(task)
    if getattr(loss, "name", None) != "cpe":
        return None
    return np.asarray(loss._options.get("Q", selection_matrix("uniform", task.n_classes)))


def _trial(
    task: Task, trainer: Trainer, x: Tensor, rows: Array, take: Callable[[int], Predictor]
) -> Trial:
    if (matrix := _matrix_to_decode(task)) is None:
        kept = best_checkpoint(task, trainer, x, rows, take)
        return Trial(kept.logits, kept.weights, None, kept.history)
    kept = best_checkpoint(task, trainer, x, rows, take, lambda z: nearness(z.T, matrix).T)
    return Trial(kept.logits, NearestRow(kept.weights, matrix), None, kept.history)


def dense_network(name: str, task: Task, x: Matrix) -> Trial:
    """The papers' "linear" or "mlp" by Adam, at several learning rates."""
    device = pick_device(task.options.device)
    inputs = Inputs(flat(x), device)
    rates = [task.options.learning_rate] if task.options.learning_rate else _RATES[name]
    objective, rows = objective_for(task, len(rates), device)
    hidden = _PAPERS_HIDDEN if name == "mlp" else None
    seeds = [task.options.seed] * len(rates)
    stack = DenseStack(inputs.rows.shape[1], task.n_classes, seeds, hidden, device)
    trainer = Trainer(stack, objective, _schedule(task, "dense", len(rows), rates))
    return _trial(
        task, trainer, inputs.rows, rows, lambda run: inputs.predictor([stack.layers(run)])
    )


def convolutional(name: str, augment: Augment, task: Task, x: Matrix) -> Trial:
    """One of our convolutional networks."""
    with seeded(task.options.seed):
        module = build(name, list(x.shape[1:]), task.n_classes)
    return _module_trial(task, x, name, module, nn.Sequential(augment, module))


def own_module(task: Task, x: Matrix) -> Trial:
    """A copy of the user's module, trained on from the weights that it has."""
    module = copy.deepcopy(task.options.model).float()
    try:
        with torch.no_grad(), seeded(task.options.seed):
            module.cpu().eval()(torch.tensor(x[:2]))
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The module can't take a batch of shape {x[:2].shape}, which X gives: {error}"
        ) from error
    if not any(weights.requires_grad for weights in module.parameters()):
        raise InputError("The module has no parameter to train.")
    return _module_trial(task, np.ascontiguousarray(x), "own", module, module)


def _module_trial(task: Task, x: Array, name: str, module: nn.Module, trained: nn.Module) -> Trial:
    device = pick_device(task.options.device)
    objective, rows = objective_for(task, 1, device)
    kind = name if name in _EXAMPLES else "deep"
    schedule = _schedule(task, kind, len(rows), [task.options.learning_rate or _RATE])
    stack = ModuleStack(trained, task.n_classes, device, mixed=kind != "own")

    def take(run: int) -> Network:
        return Network(name, list(x.shape[1:]), task.n_classes, state_of(module))

    inputs = torch.from_numpy(np.require(x, np.float32, "W")).to(device)
    trial = _trial(task, Trainer(stack, objective, schedule), inputs, rows, take)
    if kind == "own":
        getattr(trial.predictor, "inner", trial.predictor).attach(module)  # type: ignore[union-attr]
    return trial
