"""An MLP by likelihood. Every fold at every weight decay trains in one stack."""

import math

import numpy as np
from torch import Tensor

from ruleout._arrays import Floats
from ruleout._devices import pick_device
from ruleout._features.columns import Matrix
from ruleout._learners.objectives import Likelihood
from ruleout._learners.predictors import Layers
from ruleout._learners.protocol import Problem, Trained
from ruleout._learners.scaling import Scaling
from ruleout._training.dense import DenseStack
from ruleout._training.trainer import Schedule, Trainer, check_finite

_HIDDEN_IN_FOLDS, _HIDDEN_ALONE = 128, 256
_DROPOUT, _NOISE, _RATE = 0.2, 0.1, 0.01
_DECAYS = (1.0, 6.0)
_STEPS_AT_10_000_ROWS = 1200
_REFIT_SEEDS = 2
_MOST_REFIT_ROWS = 25_000


def schedule_for(problem: Problem, examples: int, decays: list[float]) -> Schedule:
    """A cycle whose length suits the rows. A decay is in units of one over the cycle's length."""
    options = problem.options
    batch = options.batch_size or (256 if examples > 5000 else 128)
    steps = min(_STEPS_AT_10_000_ROWS, 100 + examples) * max(1, examples / 10_000) ** 0.6
    epochs = options.epochs or max(2, round(steps / math.ceil(examples / batch)))
    rate = options.learning_rate or _RATE
    length = rate * epochs * math.ceil(examples / batch) / 2
    given = options.weight_decay
    return Schedule(
        epochs,
        batch,
        rate,
        [min(decay / length, 0.5 / rate) for decay in decays] if given is None else given,
        options.seed,
        one_cycle=True,
        seconds=problem.deadline.seconds,
    )


def new_stack(problem: Problem, inputs: Tensor, runs: int, hidden: int) -> DenseStack:
    """Untrained networks with dropout and input noise."""
    seeds = np.random.SeedSequence([problem.options.seed, 2]).generate_state(runs).tolist()
    width, device = inputs.shape[1], inputs.device
    # With nearly as many columns as rows, a network could tell the rows apart by their noise.
    noise = min(max(_NOISE, width / len(problem)), 1) * math.sqrt(min(width, 32) / width)
    return DenseStack(width, problem.n_classes, seeds, hidden, device, _DROPOUT, noise)


def _trained(
    problem: Problem, inputs: Tensor, decays: list[float], seen: Floats | None
) -> tuple[DenseStack, list[Floats]]:
    rows = problem.evidence.examples(np.flatnonzero(problem.seen.any(axis=0)))
    hidden = _HIDDEN_IN_FOLDS if len(problem.folds) > 1 else _HIDDEN_ALONE
    stack = new_stack(problem, inputs, len(decays), hidden)
    objective = Likelihood(problem, rows, inputs.device, seen)
    trainer = Trainer(stack, objective, schedule_for(problem, len(rows), decays))
    curve: list[Floats] = []
    # The penalty starts strong, and is gone halfway.
    objective.collapse_penalty = first = 3 * problem.collapse_penalty
    for values in trainer.epochs(inputs, rows, "MLP" if problem.options.verbose else None):
        curve.append(values)
        check_finite(values, len(curve))
        objective.collapse_penalty = first * max(0.0, 1 - 2 * len(curve) / trainer.schedule.epochs)
    return stack, curve


def mlp(problem: Problem, x: Matrix) -> Trained:
    """The MLP family."""
    hurried = problem.deadline.left < 30 or not problem.validation.size
    single = hurried or problem.options.weight_decay is not None
    decays = [math.sqrt(math.prod(_DECAYS))] if single else list(_DECAYS)
    inputs = (scaling := Scaling.of(x)).rows(x, pick_device(problem.options.device))
    folds = len(problem.folds)
    each_run = [decay for decay in decays for _ in problem.folds]
    seen = np.tile(problem.seen, (len(decays), 1))
    stack, curve = _trained(problem, inputs, each_run, seen)
    if problem.validation.size:
        by_fold = [
            stack.logits(inputs[fold])[at::folds].cpu().numpy()
            for at, fold in enumerate(problem.folds)
        ]
        logits = np.concatenate(by_fold, axis=-1)
        check_finite(logits, len(curve))
    else:
        logits = np.empty((1, problem.n_classes, 0))
    scores = [problem.score(z) for z in logits]
    best = int(np.argmin(scores))
    predictor = scaling.predictor([stack.layers(best * folds + at) for at in range(folds)])
    history = {
        "step": list(map(float, range(1, len(curve) + 1))),
        "train": [float(values[best * folds]) for values in curve],
        "validation": [],
    }

    def refit(problem: Problem, x: Matrix) -> Layers:
        inputs = (scaling := Scaling.of(x)).rows(x, pick_device(problem.options.device))
        count = _REFIT_SEEDS if len(x) <= _MOST_REFIT_ROWS else 1
        stack, _ = _trained(problem, inputs, [decays[best]] * count, None)
        return scaling.predictor([stack.layers(run) for run in range(count)])

    return Trained(logits[best], predictor, refit, history)
