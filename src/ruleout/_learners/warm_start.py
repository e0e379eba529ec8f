"""Turn a trained linear model or network back into a stack, to train it further."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy import sparse
from torch import nn

from ruleout._devices import pick_device
from ruleout._features.columns import Matrix
from ruleout._learners.predictors import Layers, NearestRow, Network, Predictor
from ruleout._learners.scaling import Scaling
from ruleout._training.dense import DenseStack
from ruleout._training.stack import Inputs, ModuleStack, SparseStack, Stack, as_inputs
from ruleout._training.trainer import put, state_of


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
    return _layers(predictor, x, runs, pick_device(device))


def _layers(model: Layers, x: Matrix, runs: int, device: torch.device) -> WarmStart:
    layers = (scaling := Scaling.of_batch(x)).layers(model)
    stack: DenseStack | SparseStack
    if sparse.issparse(x):
        stack = SparseStack(*layers[0], runs)
    else:
        hidden = len(model.biases[0]) if layers[1:] else None
        stack = DenseStack(len(scaling.mean), len(model.biases[-1]), [0] * runs, hidden, device)
        put(stack.parameters, [part for w, b in layers for part in (w.T, b[:, None])])

    def inputs(x: Matrix) -> Inputs:
        if sparse.issparse(x):
            return (x * scaling.factor).astype(np.float32, copy=False)
        return scaling.rows(x, device)

    return WarmStart(stack, inputs, lambda run: scaling.predictor([stack.layers(run)]))


def _network(model: Network, device: torch.device, augment: nn.Module) -> WarmStart:
    module, own = copy.deepcopy(model.module), model.architecture == "own"
    stack = ModuleStack(nn.Sequential(augment, module), model.n_classes, device, mixed=not own)

    def inputs(x: Matrix) -> Inputs:
        return as_inputs(np.ascontiguousarray(x) if own else x, device)

    def predictor(run: int) -> Network:
        trained = replace(model, state=state_of(module))
        if own:
            trained.attach(copy.deepcopy(module))
        return trained

    return WarmStart(stack, inputs, predictor)
