"""Networks trained on one split: any of them with a named loss, convolutional ones, the user's."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ruleout._arrays import Array, Floats
from ruleout._devices import pick_device, seeded
from ruleout._features.columns import Matrix
from ruleout._features.combined import flat
from ruleout._labels.selection import selection_matrix
from ruleout._learners.augmentation import safe_augmentation
from ruleout._learners.early_stopping import best_checkpoint
from ruleout._learners.objectives import named_loss, objective_for
from ruleout._learners.predictors import NearestRow, Network, Predictor, nearness
from ruleout._learners.protocol import Problem, Trained
from ruleout._learners.scaling import Scaling
from ruleout._training.dense import DenseStack
from ruleout._training.networks.table import build
from ruleout._training.stack import ModuleStack
from ruleout._training.trainer import Schedule, Trainer, state_of
from ruleout.errors import InputError

_PAPERS_HIDDEN = 500
_RATES = {"linear": [3e-2, 1e-2, 3e-3, 1e-3], "mlp": [3e-3, 5e-4]}
# How many examples a network sees, where the rows allow it: 5 to 100 epochs.
_EXAMPLES = {"dense": 1_000_000, "cnn": 1_000_000, "deep": 300_000, "own": 600_000}
_RATE, _DECAY = 3e-3, 0.1


def _schedule(problem: Problem, kind: str, examples: int, rates: list[float]) -> Schedule:
    options = problem.options
    return Schedule(
        options.epochs or int(np.clip(round(_EXAMPLES[kind] / examples), 5, 100)),
        options.batch_size
        or (256 if kind == "dense" and examples > 5000 else 128 if examples > 1000 else 32),
        rates,
        _DECAY if options.weight_decay is None else options.weight_decay,
        options.seed,
        one_cycle=True,
        seconds=problem.deadline.seconds,
    )


def _matrix_to_decode(problem: Problem) -> Floats | None:
    """`cpe` predicts the labels, and not the classes."""
    loss = named_loss(problem.options, problem.evidence.matrix)
    if getattr(loss, "name", None) != "cpe":
        return None
    return np.asarray(loss._options.get("Q", selection_matrix("uniform", problem.n_classes)))


def _trained(
    problem: Problem, trainer: Trainer, x: Tensor, rows: Array, take: Callable[[int], Predictor]
) -> Trained:
    if (matrix := _matrix_to_decode(problem)) is None:
        kept = best_checkpoint(problem, trainer, x, rows, take)
        return Trained(kept.logits, kept.weights, None, kept.history)
    kept = best_checkpoint(problem, trainer, x, rows, take, lambda z: nearness(z.T, matrix).T)
    return Trained(kept.logits, NearestRow(kept.weights, matrix), None, kept.history)


def linear_by_adam(problem: Problem, x: Matrix) -> Trained:
    """The papers' linear model, at several learning rates."""
    return _dense("linear", problem, x)


def mlp_by_adam(problem: Problem, x: Matrix) -> Trained:
    """The papers' MLP, at several learning rates."""
    return _dense("mlp", problem, x)


def _dense(name: str, problem: Problem, x: Matrix) -> Trained:
    device = pick_device(problem.options.device)
    inputs = (scaling := Scaling.of(flat(x))).rows(x, device)
    rates = [problem.options.learning_rate] if problem.options.learning_rate else _RATES[name]
    objective, rows = objective_for(problem, len(rates), device)
    hidden = _PAPERS_HIDDEN if name == "mlp" else None
    seeds = [problem.options.seed] * len(rates)
    stack = DenseStack(inputs.shape[1], problem.n_classes, seeds, hidden, device)
    trainer = Trainer(stack, objective, _schedule(problem, "dense", len(rows), rates))
    return _trained(
        problem, trainer, inputs, rows, lambda run: scaling.predictor([stack.layers(run)])
    )


def convolutional(problem: Problem, x: Matrix) -> Trained:
    """The convolutional network that the options name; by default, the CNN."""
    name, augment = problem.options.model.replace("auto", "cnn"), safe_augmentation(problem, x)
    with seeded(problem.options.seed):
        module = build(name, list(x.shape[1:]), problem.n_classes)
    return _trained_module(problem, x, name, module, nn.Sequential(augment, module))


def own_module(problem: Problem, x: Matrix) -> Trained:
    """A copy of the user's module, trained on from the weights that it has."""
    module = copy.deepcopy(problem.options.model).float()
    try:
        with torch.no_grad(), seeded(problem.options.seed):
            module.cpu().eval()(torch.tensor(x[:2]))
    except (RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The module can't take a batch of shape {x[:2].shape}, which X gives: {error}"
        ) from error
    if not any(weights.requires_grad for weights in module.parameters()):
        raise InputError("The module has no parameter to train.")
    return _trained_module(problem, np.ascontiguousarray(x), "own", module, module)


def _trained_module(
    problem: Problem, x: Array, name: str, module: nn.Module, trained: nn.Module
) -> Trained:
    device = pick_device(problem.options.device)
    objective, rows = objective_for(problem, 1, device)
    kind = name if name in _EXAMPLES else "deep"
    schedule = _schedule(problem, kind, len(rows), [problem.options.learning_rate or _RATE])
    stack = ModuleStack(trained, problem.n_classes, device, mixed=kind != "own")

    def take(run: int) -> Network:
        return Network(name, list(x.shape[1:]), problem.n_classes, state_of(module))

    inputs = torch.from_numpy(np.require(x, np.float32, "W")).to(device)
    result = _trained(problem, Trainer(stack, objective, schedule), inputs, rows, take)
    if kind == "own":
        getattr(result.predictor, "inner", result.predictor).attach(module)  # type: ignore[union-attr]
    return result
