"""Networks trained on one split: any of them with a named loss, convolutional ones, the user's."""

import copy
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from ruleout._arrays import Floats, Ints
from ruleout._devices import pick_device, seeded
from ruleout._features.columns import Matrix, flat
from ruleout._labels.selection import selection_matrix
from ruleout._learners.augmentation import AugmentedStack, Consistency, safe_augmentation
from ruleout._learners.named_losses import named_loss, objective_for
from ruleout._learners.predictors import NearestRow, Network, Predictor, nearness
from ruleout._learners.propagation import Propagation, propagation_suits
from ruleout._learners.protocol import Problem, Trained
from ruleout._learners.scaling import Scaling
from ruleout._training.dense import DenseStack
from ruleout._training.networks import build
from ruleout._training.objective import LossObjective, Objective
from ruleout._training.stack import ModuleStack, as_inputs
from ruleout._training.trainer import Schedule, Trainer, check_finite, state_of
from ruleout.errors import InputError

_PAPERS_HIDDEN = 500
_RATES = {"linear": [3e-2, 1e-2, 3e-3, 1e-3], "mlp": [3e-3, 5e-4]}
# How many examples a network sees, where the rows allow it: 5 to 100 epochs.
_EXAMPLES = {"dense": 1_000_000, "cnn": 1_000_000, "deep": 300_000, "own": 600_000}
_RATE, _DECAY = 3e-3, 0.1
_MOST_CHECKS = 30
# In nats. The end of a cycle is usually best, so an earlier epoch must win by more than noise.
_MARGIN = 3.0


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
    loss = named_loss(problem.options, problem.evidence)
    if getattr(loss, "name", None) != "cpe":
        return None
    return np.asarray(loss.options.get("Q", selection_matrix("uniform", problem.n_classes)))


def _keep_best(
    problem: Problem, trainer: Trainer, x: Tensor, rows: Ints, take: Callable[[int], Predictor]
) -> Trained:
    """Train, and keep the run and epoch that held-out labels like best. `take` copies a run."""
    matrix = _matrix_to_decode(problem)
    held, runs = x[problem.validation], trainer.stack.runs
    notes = trainer.notes  # These outlive an interrupted fit.
    histories: list[dict[str, list[float]]] = notes.setdefault(
        "histories", [{"step": [], "train": [], "validation": []} for _ in range(runs)]
    )

    def check(epoch: int, losses: Floats, bonus: float) -> None:
        outputs = trainer.stack.logits(held if len(held) else x[:1]).cpu().numpy()
        sound = np.isfinite(losses) & np.isfinite(outputs).all(axis=(1, 2))
        check_finite(np.array(0.0 if sound.any() else np.nan), epoch)
        for run in np.flatnonzero(sound).tolist():
            z = outputs[run] if matrix is None else nearness(outputs[run].T, matrix).T
            z = z[:, : len(held)]
            score = problem.score(z)
            if epoch not in histories[run]["step"]:
                for key, value in zip(histories[run], (epoch, losses[run], score), strict=True):
                    histories[run][key].append(float(value))
            if "best" not in notes or score * len(held) - bonus < notes["best"][0]:
                notes["best"] = score * len(held) - bonus, take(run), z, run

    stride = -(-trainer.schedule.epochs // _MOST_CHECKS)
    epoch = 0
    losses: Floats = np.zeros(runs)
    title = "Training" if problem.options.verbose else None
    for epoch, losses in enumerate(trainer.epochs(x, rows, title), 1):
        if epoch % stride == 0 and trainer.resumed < epoch < trainer.schedule.epochs:
            check(epoch, losses, 0.0)
    check(epoch, losses, _MARGIN)
    _, predictor, z, run = notes["best"]
    predictor = predictor if matrix is None else NearestRow(predictor, matrix)
    return Trained(z, predictor, None, histories[run])


def linear_by_adam(problem: Problem, x: Matrix) -> Trained:
    """The papers' linear model, at several learning rates."""
    return _train_dense("linear", problem, x)


def mlp_by_adam(problem: Problem, x: Matrix) -> Trained:
    """The papers' MLP, at several learning rates."""
    return _train_dense("mlp", problem, x)


def _train_dense(name: str, problem: Problem, x: Matrix) -> Trained:
    device = pick_device(problem.options.device)
    inputs = (scaling := Scaling.of(flat(x))).rows(x, device)
    rates = [problem.options.learning_rate] if problem.options.learning_rate else _RATES[name]
    objective, rows = objective_for(problem, len(rates), device)
    hidden = _PAPERS_HIDDEN if name == "mlp" else None
    seeds = [problem.options.seed] * len(rates)
    stack = DenseStack(inputs.shape[1], problem.n_classes, seeds, hidden, device)
    trainer = Trainer(stack, objective, _schedule(problem, "dense", len(rows), rates))
    return _keep_best(
        problem, trainer, inputs, rows, lambda run: scaling.predictor([stack.layers(run)])
    )


def convolutional(problem: Problem, x: Matrix) -> Trained:
    """The convolutional network that the options name; by default, the CNN."""
    name, augment = problem.options.model.replace("auto", "cnn"), safe_augmentation(problem, x)
    device, k = pick_device(problem.options.device), problem.n_classes
    with seeded(problem.options.seed):
        module = build(name, list(x.shape[1:]), k)
    stack = ModuleStack(nn.Sequential(augment, module), k, device, mixed=True)
    others = None if problem.options.names_a_loss else problem.unlabelled()
    objective: Objective
    rows: Ints
    if propagation_suits(problem, len(x) + (0 if others is None else len(others))):
        x = x if others is None else np.concatenate([x, others])
        inputs, rows = as_inputs(x, device), np.arange(len(x))
        objective = Propagation(problem, flat(x), lambda: stack.features(inputs))
    else:
        inputs = as_inputs(x, device)
        objective, rows = objective_for(problem, 1, device)
    if problem.options.loss_name == "pocr":
        assert isinstance(objective, LossObjective)
        stack, objective = AugmentedStack(module, augment, k, device), Consistency(objective)
    return _train_module(problem, inputs, name, module, stack, objective, rows)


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
    device = pick_device(problem.options.device)
    inputs = as_inputs(np.ascontiguousarray(x), device)
    stack = ModuleStack(module, problem.n_classes, device)
    result = _train_module(
        problem, inputs, "own", module, stack, *objective_for(problem, 1, device)
    )
    getattr(result.predictor, "inner", result.predictor).attach(module)  # type: ignore[union-attr]
    return result


def _train_module(
    problem: Problem,
    x: Tensor,
    name: str,
    module: nn.Module,
    stack: ModuleStack,
    objective: Objective,
    rows: Ints,
) -> Trained:
    kind = name if name in _EXAMPLES else "deep"
    schedule = _schedule(problem, kind, len(rows), [problem.options.learning_rate or _RATE])

    def take(run: int) -> Network:
        return Network(name, list(x.shape[1:]), problem.n_classes, state_of(module))

    return _keep_best(problem, Trainer(stack, objective, schedule), x, rows, take)
