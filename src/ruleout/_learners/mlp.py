"""An MLP by likelihood. Every fold at every weight decay trains in one stack."""

import math

import numpy as np

from ruleout._arrays import Floats
from ruleout._devices import pick_device
from ruleout._features.columns import Matrix
from ruleout._learners.objectives import Likelihood
from ruleout._learners.predictors import Predictor
from ruleout._learners.protocol import Problem, Trained, make_history
from ruleout._learners.trainable import Trainable, make_schedule, wrap_dense
from ruleout._training.stack import DenseStack
from ruleout._training.trainer import Schedule, Trainer, check_finite

_HIDDEN_IN_FOLDS, _HIDDEN_ALONE = 128, 256
_DROPOUT, _NOISE, _RATE = 0.2, 0.1, 0.01
_DECAYS = (0.7, 6.0)
_STEPS_AT_10_000_ROWS = 1200
_MANY_ROWS = 25_000


def schedule_for(problem: Problem, examples: int, decays: list[float], stride: int = 1) -> Schedule:
    """A cycle whose length suits the rows. A decay is in units of one over the cycle's length.

    A `stride` takes so many steps as one, with a larger batch and rate, which is quicker.
    """
    options = problem.options
    batch = options.batch_size or (256 if examples > 5000 else 128)
    steps = min(_STEPS_AT_10_000_ROWS, 100 + examples) * max(1, examples / 10_000) ** 0.6
    epochs = options.epochs or max(2, round(steps / math.ceil(examples / batch)))
    batch, rate = batch * stride, options.learning_rate or _RATE * stride**0.5
    length = rate * epochs * math.ceil(examples / batch) / 2
    decays = [min(decay / length, 0.5 / rate) for decay in decays]
    return make_schedule(problem, epochs, batch, [rate], decays)


def make_mlps(problem: Problem, x: Matrix, runs: int, hidden: int) -> Trainable:
    """Untrained networks with dropout and input noise."""
    seeds = np.random.SeedSequence([problem.options.seed, 2]).generate_state(runs).tolist()
    width, device = x.shape[1], pick_device(problem.options.device)
    # With nearly as many columns as rows, a network could tell the rows apart by their noise.
    noise = min(max(_NOISE, width / len(problem)), 1) * math.sqrt(min(width, 32) / width)
    stack = DenseStack(width, problem.n_classes, seeds, hidden, device, _DROPOUT, noise)
    return wrap_dense(stack, x)


def _train_runs(
    problem: Problem, x: Matrix, decays: list[float], seen: Floats | None = None
) -> tuple[Trainable, list[Floats]]:
    """A run for each decay, and the runs' losses in each epoch."""
    rows = problem.evidence.examples(np.flatnonzero(problem.seen.any(axis=0)))
    hidden = _HIDDEN_IN_FOLDS if len(problem.folds) > 1 else _HIDDEN_ALONE
    model = make_mlps(problem, x, len(decays), hidden)
    objective = Likelihood(problem, rows, model.device, seen)
    stride = 1 if problem.options.batch_size else min(len(rows) // _MANY_ROWS + 1, 4)
    trainer = Trainer(model.stack, objective, schedule_for(problem, len(rows), decays, stride))
    curve: list[Floats] = []
    # The penalty starts strong, and is gone halfway.
    objective.collapse_penalty = first = 3 * problem.collapse_penalty
    for values in trainer.epochs(model.inputs(x), rows, "MLP" if problem.options.verbose else None):
        curve.append(values)
        check_finite(values, len(curve))
        objective.collapse_penalty = first * max(0.0, 1 - 2 * len(curve) / trainer.schedule.epochs)
    return model, curve


def train_mlp(problem: Problem, x: Matrix) -> Trained:
    hurried = problem.deadline.left < 30 or not problem.validation.size
    decays = list(_DECAYS)
    if hurried or problem.options.weight_decay is not None:
        decays = [math.sqrt(math.prod(_DECAYS))]
    elif problem.pool is not None and len(problem.folds) > 1:
        decays = decays[:1]  # The lighter adds as much to a pool, whose other members steady it.
    runs = np.arange(len(decays) * len(problem.folds)).reshape(len(decays), -1)
    each_run = [decay for decay in decays for _ in problem.folds]
    model, curve = _train_runs(problem, x, each_run, np.tile(problem.seen, (len(decays), 1)))
    logits = np.empty((1, problem.n_classes, 0))
    if problem.validation.size:
        by_fold = [model.stack.logits(model.inputs(x[own])).cpu().numpy() for own in problem.folds]
        logits = np.concatenate([z[own] for z, own in zip(by_fold, runs.T, strict=True)], axis=-1)
        check_finite(logits, len(curve))
    best = int(np.argmin([problem.score(z) for z in logits]))
    history = make_history([(step, values[runs[best, 0]]) for step, values in enumerate(curve, 1)])

    def refit(problem: Problem, x: Matrix) -> Predictor:
        return _train_runs(problem, x, [decays[best]])[0].predictor(0)

    return Trained(logits[best], model.predictor(*runs[best].tolist()), refit, history)
