"""`partial_fit`: move a model towards new labels, the less the more it has seen."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse
from torch import Tensor

from ruleout._arrays import Array
from ruleout._features.columns import Columns
from ruleout._features.growth import grown
from ruleout._fit.prior import apart_from_prior
from ruleout._labels.evidence import Evidence
from ruleout._labels.labels import Labels
from ruleout._learners.objectives import objective_for
from ruleout._learners.predictors import Layers, Member, NearestRow, ensemble_logits
from ruleout._learners.protocol import Options, Problem
from ruleout._learners.warm_start import warm_start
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
    """An objective of the logits as the model gives them, with its weight."""

    def __init__(self, objective: Objective, weight: float) -> None:
        super().__init__()
        self._objective, self._weight = objective, weight

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        return self._objective(z * self._weight, examples)


def updated(model: Model, columns: Columns, y: Labels, options: Options) -> Model:
    """The model after a few passes over these labelled rows."""
    members, prior = apart_from_prior(model.members)
    problem = Problem(Evidence(y, model.matrix, model.labellers), options)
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
    pairs = zip(members, model.moments or [[]] * len(members), strict=True)
    results = [
        _updated(member, moments, columns, problem, weight, seen) for member, moments in pairs
    ]
    return replace(
        model,
        members=[member for member, _ in results] + model.members[len(members) :],
        moments=[moments for _, moments in results],
        seen=seen,
    )


def _grown(
    member: Member, moments: list[Array], columns: Columns, seen: int
) -> tuple[Member, list[Array]]:
    """The member with a view that knows these rows. New features start with no weight."""
    outer = member.predictor
    if not isinstance(layers := outer.inner if isinstance(outer, NearestRow) else outer, Layers):
        return member, moments
    found = grown(member.view, columns, seen)

    def moved(values: Array, axis: int) -> Array:
        room = np.zeros_like(values.take([0], axis))
        return np.concatenate([values, room], axis).take(found.source, axis)

    weights = moved(layers.weights[0], 0)
    first = (weights * found.factor[:, None]).astype(np.float32)
    bias = (layers.biases[0] + found.shift @ weights).astype(np.float32)
    inner = Layers([first, *layers.weights[1:]], [bias, *layers.biases[1:]])
    predictor = replace(outer, inner=inner) if isinstance(outer, NearestRow) else inner
    # Adam keeps two moments of each parameter, of which the first layer's weights come first.
    axis = 1 if sparse.issparse(columns.through(found.view)) else 2
    firsts = 0, 2 * len(layers.weights)
    moments = [moved(one, axis) if at in firsts else one for at, one in enumerate(moments)]
    return replace(member, view=found.view, predictor=predictor), moments


def _updated(
    member: Member,
    moments: list[Array],
    columns: Columns,
    problem: Problem,
    weight: float,
    seen: int,
) -> tuple[Member, list[Array]]:
    member, moments = _grown(member, moments, columns, seen)
    options, x = problem.options, columns.through(member.view)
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
    for epoch, losses in enumerate(trainer.epochs(model.inputs(x), rows), 1):
        check_finite(losses, epoch)
    for weights in copies(model.stack.parameters):
        check_finite(weights, schedule.epochs)
    return replace(member, predictor=model.predictor(0)), copies(trainer.moments)
