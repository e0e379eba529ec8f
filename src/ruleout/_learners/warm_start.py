"""Turn a trained linear model or network back into a stack, to train it further."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import nn

from ruleout._devices import pick_device
from ruleout._features.columns import Matrix
from ruleout._features.combined import flat, sample
from ruleout._learners.predictors import Layers, NearestRow, Network, Predictor
from ruleout._training.dense import DenseStack
from ruleout._training.sparse import SparseStack
from ruleout._training.stack import Inputs, ModuleStack, Stack
from ruleout._training.trainer import put, state_of

_FEWEST_ROWS_TO_CENTRE = 50


@dataclass(frozen=True)
class WarmStart:
    """A stack whose runs start as one predictor.

    Attributes:
        inputs: Turns the predictor's features into the stack's inputs.
        predictor: A run as it is now.
    """

    stack: Stack
    inputs: Callable[[Matrix], Inputs]
    predictor: Callable[[int], Predictor]

    @property
    def device(self) -> torch.device:
        return self.stack.parameters[0].device


def warm_start(
    predictor: Predictor, x: Matrix, runs: int, device: str, augment: nn.Module | None = None
) -> WarmStart:
    """`x` holds some rows' features, to scale by. A `Network` has one run, and takes `augment`."""
    if isinstance(predictor, NearestRow):
        inner = warm_start(predictor.inner, x, runs, device, augment)
        return replace(inner, predictor=lambda run: replace(predictor, inner=inner.predictor(run)))
    if isinstance(predictor, Network):
        return _network(predictor, pick_device(device), augment or nn.Identity())
    assert isinstance(predictor, Layers)
    return _layers(predictor, sample(flat(x)), runs, pick_device(device))


def _layers(model: Layers, x: Matrix, runs: int, device: torch.device) -> WarmStart:
    """The stack sees rows that are centred and of a set size, so that one rate suits any view."""
    n, width = x.shape
    mean = np.zeros(width, dtype=np.float32)
    if not sparse.issparse(x) and n >= _FEWEST_ROWS_TO_CENTRE:
        mean = x.mean(axis=0, dtype=np.float32)
    size = math.sqrt(max(float((x * x).sum(dtype=np.float64) / n - mean @ mean), 1))
    factor = np.float32(math.sqrt(min(width, 32)) / size)
    weights = [model.weights[0] / factor, *model.weights[1:]]
    biases = [model.biases[0] + mean @ model.weights[0], *model.biases[1:]]
    stack: DenseStack | SparseStack
    if sparse.issparse(x):
        stack = SparseStack(weights[0], biases[0], runs)
    else:
        hidden = len(biases[0]) if biases[1:] else None
        stack = DenseStack(width, len(biases[-1]), [0] * runs, hidden, device)
        layers = zip(weights, biases, strict=True)
        put(stack.parameters, [part for w, b in layers for part in (w.T, b[:, None])])

    def inputs(x: Matrix) -> Inputs:
        if sparse.issparse(x):
            return (x * factor).astype(np.float32, copy=False)
        return torch.from_numpy((flat(x).astype(np.float32, copy=False) - mean) * factor).to(device)

    def predictor(run: int) -> Layers:
        (first, bias), *rest = stack.layers(run)
        first = first * factor
        return Layers([first, *(w for w, _ in rest)], [bias - mean @ first, *(b for _, b in rest)])

    return WarmStart(stack, inputs, predictor)


def _network(model: Network, device: torch.device, augment: nn.Module) -> WarmStart:
    module, own = copy.deepcopy(model.module), model.architecture == "own"
    stack = ModuleStack(nn.Sequential(augment, module), model.n_classes, device, mixed=not own)

    def inputs(x: Matrix) -> Inputs:
        x = np.ascontiguousarray(x) if own else x
        return torch.from_numpy(np.require(x, np.float32, "W")).to(device)

    def predictor(run: int) -> Network:
        trained = replace(model, state=state_of(module))
        if own:
            trained.attach(copy.deepcopy(module))
        return trained

    return WarmStart(stack, inputs, predictor)
