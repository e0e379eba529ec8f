"""Networks trained on one split: any of them with a named loss, convolutional ones, the user's."""

import copy
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np
import torch
from torch import Tensor, nn

from ruleout._arrays import Floats, Ints
from ruleout._devices import pick_device, seeded
from ruleout._features.columns import Matrix, flat
from ruleout._labels.selection import selection_matrix
from ruleout._learners.augmentation import AugmentedStack, Consistency, choose_augmentation
from ruleout._learners.objectives import named_loss, objective_for
from ruleout._learners.predictors import NearestRow, Network, nearness, unwrap
from ruleout._learners.propagation import Propagation, propagation_suits
from ruleout._learners.protocol import Problem, Trained, make_history
from ruleout._learners.trainable import Trainable, make_schedule, wrap_dense, wrap_module
from ruleout._training.networks import build
from ruleout._training.objective import LossObjective, Objective
from ruleout._training.stack import DenseStack, ModuleStack, as_inputs
from ruleout._training.trainer import Schedule, Trainer, check_finite
from ruleout.errors import InputError

_PAPERS_HIDDEN = 500
_RATES = {"linear": [3e-2, 1e-2, 3e-3, 1e-3], "mlp": [3e-3, 5e-4]}
# How many examples a network sees, where the rows allow it: 5 to 100 epochs.
_EXAMPLES = {"dense": 1_000_000, "cnn": 900_000, "deep": 300_000, "own": 600_000}
_RATE, _DECAY = 3e-3, 0.1
_MOST_CHECKS = 30
# In nats. The end of a cycle is usually best, so an earlier epoch must win by more than noise.
_MARGIN = 3.0
_CPU = torch.device("cpu")


def train_dense(problem: Problem, x: Matrix) -> Trained:
    """The papers' linear model or MLP, at several learning rates."""
    options, name, x = problem.options, problem.options.model_in_batches, flat(x)
    rates = [options.learning_rate] if options.learning_rate else _RATES[name]
    hidden, device = _PAPERS_HIDDEN if name == "mlp" else None, pick_device(options.device)
    stack = DenseStack(x.shape[1], problem.n_classes, [options.seed] * len(rates), hidden, device)
    objective, rows = objective_for(problem, len(rates), device)
    schedule, model = _schedule_for(problem, "dense", len(rows), rates), wrap_dense(stack, x)
    return keep_best(problem, model, objective, schedule, model.inputs(x), rows)


def train_images(problem: Problem, x: Matrix) -> Trained:
    """The convolutional network that the options name; by default, the CNN."""
    name, augment = problem.options.model.replace("auto", "cnn"), choose_augmentation(problem, x)
    shape, k = list(x.shape[1:]), problem.n_classes
    with seeded(problem.options.seed):
        module = build(name, shape, k)
    device = pick_device(problem.options.device)
    model = wrap_module(Network(name, shape, k, {}), module, device, augment)
    others = None if problem.options.names_a_loss else problem.unlabelled()
    objective: Objective
    rows: Ints
    if propagation_suits(problem, len(x) + (0 if others is None else len(others))):
        x = x if others is None else np.concatenate([x, others])
        inputs, rows, stack = model.inputs(x), np.arange(len(x)), cast(ModuleStack, model.stack)
        objective = Propagation(problem, flat(x), lambda: stack.features(inputs))
    else:
        inputs, (objective, rows) = model.inputs(x), objective_for(problem, 1, device)
    if problem.options.loss_name == "pocr":
        objective = Consistency(cast(LossObjective, objective))
        model = replace(model, stack=AugmentedStack(module, augment, k, device))
    schedule = _schedule_for(problem, "cnn" if name == "cnn" else "deep", len(rows), [_RATE])
    return keep_best(problem, model, objective, schedule, inputs, rows)


def train_own_module(problem: Problem, x: Matrix) -> Trained:
    """A copy of the user's module, trained on from the weights that it has."""
    module = copy.deepcopy(problem.options.model).float()
    if not any(weights.requires_grad for weights in module.parameters()):
        raise InputError("The module has no parameter to train.")
    with seeded(problem.options.seed):  # A lazy layer draws its weights in its first call.
        integers = _takes_integers(module, x, problem.n_classes)
        ModuleStack(module, problem.n_classes, _CPU).logits(as_inputs(x[:2].copy(), _CPU, integers))
    network = Network("own", list(x.shape[1:]), problem.n_classes, {}, integers)
    model = wrap_module(network, module, pick_device(problem.options.device))
    objective, rows = objective_for(problem, 1, model.device)
    schedule = _schedule_for(problem, "own", len(rows), [_RATE])
    result = keep_best(problem, model, objective, schedule, model.inputs(x), rows)
    cast(Network, unwrap(result.predictor)).attach(module)
    return result


def _takes_integers(module: nn.Module, x: Matrix, n_classes: int) -> bool:
    """Whether X is IDs: whole numbers that the module embeds, or that it can't take as floats."""
    embeds = any(isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules())
    if (x % 1).any():
        return False
    for integers in (embeds, not embeds):
        with suppress(InputError), seeded(0):
            trial = ModuleStack(copy.deepcopy(module).train(), n_classes, _CPU)
            trial.forward(as_inputs(x[:2].copy(), _CPU, integers))
            return integers
    return embeds


def _schedule_for(problem: Problem, kind: str, examples: int, rates: list[float]) -> Schedule:
    epochs = int(np.clip(round(_EXAMPLES[kind] / examples), 5, 100))
    batch = 256 if kind == "dense" and examples > 5000 else 128 if examples > 1000 else 32
    return make_schedule(problem, epochs, batch, rates, [_DECAY])


def keep_best(
    problem: Problem, model: Trainable, loss: Objective, schedule: Schedule, x: Tensor, rows: Ints
) -> Trained:
    """Train, and keep the run and the epoch with the best held-out likelihood."""
    matrix = None  # `cpe` predicts the labels, and this matrix turns those into classes.
    if getattr(named := named_loss(problem), "name", None) == "cpe":
        matrix = np.asarray(named.options.get("Q", selection_matrix("uniform", problem.n_classes)))
    trainer, held = Trainer(model.stack, loss, schedule), x[problem.validation]
    notes = trainer.notes  # These outlive an interrupted fit.
    curves = notes.setdefault("curves", [{} for _ in range(model.stack.runs)])

    def check(epoch: int, losses: Floats, bonus: float) -> None:
        outputs = model.stack.logits(held if len(held) else x[:1]).cpu().numpy()
        sound = np.isfinite(losses) & np.isfinite(outputs).all(axis=(1, 2))
        check_finite(np.array(0.0 if sound.any() else np.nan), epoch)
        for run in np.flatnonzero(sound).tolist():
            z = outputs[run] if matrix is None else nearness(outputs[run].T, matrix).T
            score = problem.score(z := z[:, : len(held)])
            curves[run].setdefault(str(epoch), (epoch, losses[run], score))
            if "best" not in notes or score * len(held) - bonus < notes["best"][0]:
                notes["best"] = score * len(held) - bonus, model.predictor(run), z, run

    stride, epoch = -(-schedule.epochs // _MOST_CHECKS), 0
    losses: Floats = np.zeros(model.stack.runs)
    title = "Training" if problem.options.verbose else None
    for epoch, losses in enumerate(trainer.epochs(x, rows, title), 1):
        if epoch % stride == 0 and trainer.resumed < epoch < schedule.epochs:
            check(epoch, losses, 0.0)
    check(epoch, losses, _MARGIN)
    _, predictor, z, run = notes["best"]
    predictor = predictor if matrix is None else NearestRow(predictor, matrix)
    return Trained(z, predictor, None, make_history([*curves[run].values()]))
