"""Trained models, as they are stored. Each maps features to logits (n, K)."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import scipy

from ruleout._arrays import Array, Floats
from ruleout._features.columns import Block, Columns, Matrix, flat
from ruleout._io.model_file import stored
from ruleout._learners.tree_library import check_trees, load_lightgbm, trees_alone
from ruleout.errors import InputError, ModelFileError

if TYPE_CHECKING:
    from torch import nn

# Marks the member that goes by the classes' names. Model files hold it.
PRIOR_NAME = "class names"


class Predictor(Protocol):
    def __call__(self, x: Matrix, device: str) -> Floats: ...


@stored("layers")
@dataclass(frozen=True)
class Layers:
    """A linear model or an MLP: x @ weights + bias for each layer, with ReLU in between."""

    weights: list[Floats]
    biases: list[Floats]

    def __call__(self, x: Matrix, device: str) -> Floats:
        z = flat(x) @ self.weights[0] + self.biases[0]
        for weights, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            z = np.maximum(z, 0, out=z) @ weights + bias
        return z


def similarities(x: Array, centres: Floats, gamma: float) -> Floats:
    """exp(−gamma · the squared distance) from each row to each centre."""
    z = x @ (2 * gamma * centres.T)
    z -= gamma * np.einsum("ij,ij->i", x, x)[:, None]
    z -= gamma * np.einsum("ij,ij->i", centres, centres)
    # Far below zero, exp gives denormal numbers, on which arithmetic is slow.
    return np.exp(z.clip(-30, 0, out=z), out=z)


@stored("kernel")
@dataclass(frozen=True)
class Kernel:
    """A linear model of the Gaussian similarities to some rows."""

    centres: Floats
    gamma: float
    linear: Layers

    def __call__(self, x: Matrix, device: str) -> Floats:
        return self.linear(similarities(x, self.centres, self.gamma), device)


def _check_trees(fields: dict[str, Any], version: int) -> None:
    if not fields["models"] or fields["bias"].ndim != 1:
        raise ValueError("there are no trees, or no bias for each class")
    for model in fields["models"]:
        check_trees(model, len(fields["bias"]))


@stored("trees", _check_trees)
@dataclass(frozen=True)
class Trees:
    """The mean of some LightGBM models, each in that library's text format, plus a bias."""

    models: list[str]
    bias: Floats

    def __call__(self, x: Matrix, device: str) -> Floats:
        if any(booster.num_feature() != x.shape[1] for booster in self.boosters):
            raise ModelFileError("The model's file is altered: its trees are for other columns.")
        each = [booster.predict(x, raw_score=True) for booster in self.boosters]
        return np.mean(each, axis=0) + self.bias

    def __getstate__(self) -> dict[str, Any]:
        return {"models": self.models, "bias": self.bias}

    @cached_property
    def boosters(self) -> list[Any]:
        return [load_lightgbm().Booster(model_str=trees_alone(model)) for model in self.models]


@stored("network")
@dataclass(frozen=True)
class Network:
    """A convolutional network of ours, or with the architecture "own", the user's module.

    With `integers`, it is given whole numbers as int64.
    """

    architecture: str
    shape: list[int]
    n_classes: int
    state: dict[str, Array]
    integers: bool = False

    def __call__(self, x: Matrix, device: str) -> Floats:
        from ruleout._devices import pick_device
        from ruleout._training.stack import ModuleStack, as_inputs

        place = pick_device(device)
        # A copy goes to the GPU, so that the model can still be exported and pickled.
        module = self.module if place.type == "cpu" else copy.deepcopy(self.module)
        stack = ModuleStack(module, self.n_classes, place)
        return stack.logits(as_inputs(np.array(x), place, self.integers))[0].T.cpu().numpy()

    @cached_property
    def module(self) -> "nn.Module":
        """The network with its weights."""
        if self.architecture == "own":
            raise InputError(
                "This model is a module of your own, and its file holds only the weights. Load it "
                "with ruleout.load(path, module=YourModule())."
            )
        from ruleout._devices import seeded
        from ruleout._training.networks import build

        with seeded(0):
            return self._load_weights(build(self.architecture, self.shape, self.n_classes))

    def attach(self, module: "nn.Module") -> None:
        """Put the weights into the user's module, and predict with it."""
        vars(self)["module"] = self._load_weights(module).cpu()

    def _load_weights(self, module: "nn.Module") -> "nn.Module":
        import torch

        try:
            module.load_state_dict({key: torch.tensor(value) for key, value in self.state.items()})
        except RuntimeError as error:
            raise InputError(f"The module doesn't fit the stored weights. {error}") from error
        return module


def nearness(z: Floats, matrix: Floats) -> Floats:
    """Minus the L1 distance from the softmax of logits (n, K) to each row of the matrix."""
    return -scipy.spatial.distance.cdist(scipy.special.softmax(z, axis=1), matrix, "cityblock")


@stored("nearest-row")
@dataclass(frozen=True)
class NearestRow:
    """Decodes a `cpe` model, by its `nearness` to each class's row of `matrix`."""

    inner: Predictor
    matrix: Floats

    def __call__(self, x: Matrix, device: str) -> Floats:
        return nearness(self.inner(x, device), self.matrix)


def unwrap(predictor: Predictor) -> Predictor:
    """The model that was trained, without any `NearestRow` around it."""
    return predictor.inner if isinstance(predictor, NearestRow) else predictor


def rewrap(predictor: Predictor, model: Predictor) -> Predictor:
    """The predictor with another model in place of the one that `unwrap` gives."""
    return replace(predictor, inner=model) if isinstance(predictor, NearestRow) else model


@stored("member")
@dataclass(frozen=True)
class Member:
    """One model of an ensemble, whose logits are the weighted sum of its members'."""

    name: str
    view: Block
    predictor: Predictor
    weight: float

    @property
    def family(self) -> str:
        """One of linear, mlp, network, kernel, trees and scikit."""
        if isinstance(model := unwrap(self.predictor), Layers):
            return "mlp" if model.weights[1:] else "linear"
        return type(model).__name__.lower()

    @property
    def streams(self) -> bool:
        """Whether it learns by gradient steps, and so needs only a batch of rows at a time."""
        return self.family in ("linear", "mlp", "network")


def ensemble_logits(members: list[Member], columns: Columns) -> Floats:
    """The logits (n, K) of the rows."""
    each = (
        one.weight * one.predictor(columns.through(one.view), columns.device) for one in members
    )
    return np.asarray(sum(each), dtype=np.float64)
