"""A network in the trainer's form, made anew or from a predictor, and turned into one again."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import nn

from ruleout._arrays import Floats
from ruleout._devices import pick_device
from ruleout._features.columns import Matrix, flat, sample, spread
from ruleout._learners.predictors import Layers, Network, Predictor, rewrap, unwrap
from ruleout._learners.protocol import Problem
from ruleout._training.stack import DenseStack, Inputs, ModuleStack, SparseStack, Stack, as_inputs
from ruleout._training.trainer import Schedule, put, state_of

_FEWEST_ROWS_TO_CENTRE = 50


@dataclass(frozen=True)
class Trainable:
    """A stack of runs.

    Attributes:
        inputs: Turns features into the stack's inputs.
        predictor: Copies the runs whose numbers it is given, as one model of their mean logits.
    """

    stack: Stack
    inputs: Callable[[Matrix], Inputs]
    predictor: Callable[..., Predictor]

    @property
    def device(self) -> torch.device:
        return self.stack.parameters[0].device


def make_schedule(
    problem: Problem, epochs: int, batch: int, rates: list[float], decays: list[float]
) -> Schedule:
    """One cycle that ends by the deadline. The user's options overrule the settings given."""
    options = problem.options
    return Schedule(
        options.epochs or epochs,
        options.batch_size or batch,
        options.learning_rate or rates,
        decays if options.weight_decay is None else options.weight_decay,
        options.seed,
        one_cycle=True,
        seconds=problem.deadline.seconds,
    )


def wrap_dense(stack: DenseStack, x: Matrix) -> Trainable:
    """Untrained linear models or MLPs, for these rows (n, d)."""
    mean = x.mean(axis=0, dtype=np.float64).astype(np.float32)
    return _wrap_scaled(stack, mean, _scale_factor(len(mean), spread(x)))


def wrap_module(
    network: Network, module: nn.Module, device: torch.device, augment: nn.Module | None = None
) -> Trainable:
    """One run of the module, which `network` describes."""
    own = network.architecture == "own"
    whole = nn.Sequential(augment or nn.Identity(), module).train()
    return Trainable(
        ModuleStack(whole, network.n_classes, device, mixed=not own),
        lambda x: as_inputs(np.ascontiguousarray(x) if own else x, device, network.integers),
        lambda run: replace(network, state=state_of(module)),
    )


def warm_start(
    predictor: Predictor, x: Matrix, runs: int, device: str, augment: nn.Module | None = None
) -> Trainable:
    """`x` holds some rows' features, to scale by. A `Network` has one run, and takes `augment`."""
    if isinstance(start := unwrap(predictor), Layers):
        model = _reopen_layers(start, x, runs, pick_device(device))
    else:
        assert isinstance(start, Network)
        module = copy.deepcopy(start.module)
        model = wrap_module(start, module, pick_device(device), augment)

    def copy_run(run: int) -> Predictor:
        if isinstance(trained := model.predictor(run), Network) and trained.architecture == "own":
            trained.attach(copy.deepcopy(module))
        return rewrap(predictor, trained)

    return replace(model, predictor=copy_run)


def _reopen_layers(model: Layers, x: Matrix, runs: int, device: torch.device) -> Trainable:
    # The rows may be few, and are never scaled up for being alike.
    n, width = (x := sample(flat(x))).shape
    mean = np.zeros(width, dtype=np.float32)
    if not sparse.issparse(x) and n >= _FEWEST_ROWS_TO_CENTRE:
        mean = x.mean(axis=0, dtype=np.float32)
    variance = float((x * x).sum(dtype=np.float64) / n - mean @ mean)
    factor = _scale_factor(width, math.sqrt(max(variance, 1)))
    (weights, bias), *rest = zip(model.weights, model.biases, strict=True)
    first = weights / factor, bias + mean @ weights
    if sparse.issparse(x):
        return _wrap_scaled(SparseStack(*first, runs), mean, factor)
    hidden = len(bias) if rest else None
    stack = DenseStack(width, len(model.biases[-1]), [0] * runs, hidden, device)
    put(stack.parameters, [part for w, b in (first, *rest) for part in (w.T, b[:, None])])
    return _wrap_scaled(stack, mean, factor)


def _scale_factor(width: int, size: float) -> np.float32:
    """Rows of a set size let one learning rate suit any view."""
    return np.float32(math.sqrt(min(width, 32)) / size)


def _wrap_scaled(stack: DenseStack | SparseStack, mean: Floats, factor: np.float32) -> Trainable:
    """The stack trains on (x − mean) × factor. Its predictor has that in its first layer."""

    def scale(x: Matrix) -> Inputs:
        if isinstance(stack, SparseStack):
            return (x * factor).astype(np.float32, copy=False)
        scaled = (flat(x).astype(np.float32, copy=False) - mean) * factor
        return torch.from_numpy(scaled).to(stack.parameters[0].device)

    def copy_runs(*runs: int) -> Layers:
        firsts, *rest = zip(*map(stack.layers, runs), strict=True)
        weights = np.hstack([w for w, _ in firsts]) * factor
        bias = np.hstack([b for _, b in firsts]) - mean @ weights
        if not rest:
            return Layers([weights], [bias])
        last = np.vstack([w for w, _ in rest[0]]) / len(runs)
        return Layers([weights, last], [bias, np.mean([b for _, b in rest[0]], axis=0)])

    return Trainable(stack, scale, copy_runs)
