"""`partial_fit`: train a model's members further, by gradient steps on new rows."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse
from torch import Tensor

from ruleout._arrays import Array
from ruleout._features.columns import Columns, Matrix
from ruleout._features.growth import grow_view
from ruleout._fit.class_names import split_off_prior
from ruleout._labels.evidence import Evidence
from ruleout._labels.labels import Labels
from ruleout._learners.objectives import objective_for
from ruleout._learners.predictors import Layers, Member, ensemble_logits, rewrap, unwrap
from ruleout._learners.protocol import Options, Problem
from ruleout._learners.trainable import warm_start
from ruleout._messages import warn
from ruleout._model import Model
from ruleout._training.objective import Objective
from ruleout._training.trainer import Schedule, Trainer, check_finite, copies, put

_RATES = {"linear": 0.1, "mlp": 0.01, "network": 0.003}
_BATCH = 32
_EPOCHS = 3
_YOUNG_ROWS, _YOUNG_STEPS = 100, 60
_FEWEST_FOR_A_NETWORK = 20


class _Scaled(Objective):
    """An objective of the logits times the member's weight, as the model gives them."""

    def __init__(self, objective: Objective, weight: float) -> None:
        super().__init__()
        self._objective, self._weight = objective, weight

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        return self._objective(z * self._weight, examples)


def update_model(model: Model, columns: Columns, y: Labels, options: Options) -> Model:
    """The model after a few passes over these labelled rows."""
    members, prior = split_off_prior(model.members)
    problem = Problem(Evidence(y, model.label_model), options)
    # A named loss trained the logits before they were calibrated.
    weight = 1.0 if options.names_a_loss else sum(member.weight for member in members)
    if prior is not None:
        problem = replace(problem, offset=weight * ensemble_logits([prior], columns).T)
    seen = max(model.seen, len(model.hashes)) + len(y)
    if seen - len(y) < _FEWEST_FOR_A_NETWORK and any(m.family != "linear" for m in members):
        warn(
            f"This network began with fewer than {_FEWEST_FOR_A_NETWORK} labelled rows, and may "
            'never catch up. Start it with more, or use the model "linear", which needs just one.'
        )
    members, moments = members.copy(), list(model.moments or [[]] * len(members))
    for index, member in enumerate(members):
        member, grown = _grow_view(member, moments[index], columns, seen)
        x = columns.through(member.view)
        members[index], moments[index] = _train_member(member, grown, x, problem, weight, seen)
    members += model.members[len(members) :]
    return replace(model, members=members, moments=moments, seen=seen)


def _grow_view(
    member: Member, moments: list[Array], columns: Columns, seen: int
) -> tuple[Member, list[Array]]:
    """The member with a view that knows these rows. New features start with no weight."""
    if not isinstance(layers := unwrap(member.predictor), Layers):
        return member, moments
    growth = grow_view(member.view, columns, seen)

    def widen(values: Array, axis: int) -> Array:
        room = np.zeros_like(values.take([0], axis))
        return np.concatenate([values, room], axis).take(growth.source, axis)

    weights = widen(layers.weights[0], 0)
    first = (weights * growth.factor[:, None]).astype(np.float32)
    bias = (layers.biases[0] + growth.shift @ weights).astype(np.float32)
    inner = Layers([first, *layers.weights[1:]], [bias, *layers.biases[1:]])
    # Adam keeps two moments of each parameter, of which the first layer's weights come first.
    axis = 1 if sparse.issparse(columns.through(growth.view)) else 2
    firsts = 0, 2 * len(layers.weights)
    moments = [widen(one, axis) if index in firsts else one for index, one in enumerate(moments)]
    return replace(member, view=growth.view, predictor=rewrap(member.predictor, inner)), moments


def _train_member(
    member: Member, moments: list[Array], x: Matrix, problem: Problem, weight: float, seen: int
) -> tuple[Member, list[Array]]:
    """The member and Adam's moments after the passes. `seen` counts all rows, these included."""
    options = problem.options
    model = warm_start(member.predictor, x, 1, options.device)
    objective, rows = objective_for(problem, 1, model.device, recurring=False)
    batch = min(options.batch_size or max(_BATCH, len(rows) // 200), len(rows))
    # Adam's steps are of one size whatever the batch, so few rows must take smaller ones.
    rate = _RATES[member.family] * math.sqrt(batch / (seen + _BATCH))
    rate /= max(weight, 0.1) ** (1 if member.family == "linear" else 0.5)
    # A model of very few rows is far from where it should be, and a few passes don't get it there.
    young = seen - len(rows) < _YOUNG_ROWS
    epochs = max(_EPOCHS, young * math.ceil(_YOUNG_STEPS * batch / seen))
    schedule = Schedule(
        options.epochs or epochs,
        batch,
        options.learning_rate or rate,
        options.weight_decay or 0.0,
        options.seed + seen,
    )
    trainer = Trainer(model.stack, _Scaled(objective, weight), schedule)
    if moments:
        put(trainer.moments, moments)
    for epoch, values in enumerate(trainer.epochs(model.inputs(x), rows), 1):
        check_finite(values, epoch)
    for weights in copies(model.stack.parameters):
        check_finite(weights, schedule.epochs)
    return replace(member, predictor=model.predictor(0)), copies(trainer.moments)
