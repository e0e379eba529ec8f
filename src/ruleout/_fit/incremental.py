"""Train a member further by gradient steps: over all rows in pieces, or on `partial_fit`'s rows."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from scipy import sparse
from torch import Tensor

from ruleout import losses
from ruleout._arrays import Array, Ints
from ruleout._features.columns import Columns
from ruleout._features.growth import grow_view
from ruleout._features.rows import Rows
from ruleout._fit.class_names import split_off_prior
from ruleout._labels.evidence import Evidence
from ruleout._labels.labels import Labels
from ruleout._learners.augmentation import safe_augmentation
from ruleout._learners.named_losses import named_loss, objective_for
from ruleout._learners.predictors import Layers, Member, NearestRow, Predictor, ensemble_logits
from ruleout._learners.protocol import Deadline, Options, Problem
from ruleout._learners.warm_start import WarmStart, warm_start
from ruleout._messages import warn
from ruleout._model import Model
from ruleout._training.objective import Objective, label_shares
from ruleout._training.trainer import Piece, Schedule, Trainer, check_finite, copies, put
from ruleout.losses._table import option_names

# A piece is this many runs of neighbouring rows: quick to read, and well mixed in a sorted file.
_RUNS_A_PIECE = 128
_FEWEST_PASSES, _MOST_PASSES = 2, 10
_RATES = {"linear": 0.1, "mlp": 0.01, "network": 0.003}
_BATCH = 32
_EPOCHS = 3
_YOUNG_ROWS, _YOUNG_STEPS = 100, 60
_FEWEST_FOR_A_NETWORK = 20


@dataclass(frozen=True)
class _Settings:
    """`examples` is how many a model should see. Each rate, with its decay, is one run."""

    rates: list[float]
    decays: list[float]
    batch: int
    examples: int


_SETTINGS = {
    "linear": _Settings([0.1, 0.02, 0.002], [0.0, 0.0, 0.0], 1024, 3_000_000),
    "mlp": _Settings([0.01, 0.003], [0.1, 0.01], 1024, 5_000_000),
    "network": _Settings([0.003], [0.05], 256, 2_000_000),
}


@dataclass(frozen=True)
class Stream:
    """The training rows, at the sorted `positions` of `rows` and `evidence`.

    Attributes:
        size: The rows in a piece.
        prior: Gives logits that a member adds to.
    """

    rows: Rows
    evidence: Evidence
    positions: Ints
    size: int
    options: Options
    prior: Member | None

    def problem(self, rows: Ints, columns: Columns | None = None) -> Problem:
        """The problem of learning from these rows, whose `columns` may be at hand."""
        offset = None
        if self.prior is not None:
            offset = ensemble_logits([self.prior], columns or self.rows.take(rows)).T
        return Problem(self.evidence[rows], self.options, offset=offset)

    def shuffled(self, turn: int) -> list[Ints]:
        """The pieces of one pass."""
        runs = self.positions // max(1, self.size // _RUNS_A_PIECE)
        places = np.random.default_rng([self.options.seed, 4, turn]).permutation(runs[-1] + 1)
        order = self.positions[np.argsort(places[runs], kind="stable")]
        return np.array_split(order, math.ceil(len(order) / self.size))


def train_on_stream(
    member: Member, stream: Stream, deadline: Deadline
) -> tuple[list[Predictor], float]:
    """The member after training at each rate, and the passes made."""
    stream = _with_label_shares(stream)
    options, settings = stream.options, _SETTINGS[member.family]
    rates = [options.learning_rate] if options.learning_rate else settings.rates
    pieces = lru_cache(maxsize=1)(stream.shuffled)
    count = len(pieces(0))
    model, problem = _warm_start_on(member, stream, np.sort(pieces(0)[0]), len(rates))
    passes = np.clip(round(settings.examples / len(stream.positions)), _FEWEST_PASSES, _MOST_PASSES)
    schedule = Schedule(
        (options.epochs or int(passes)) * count,
        options.batch_size or min(settings.batch, max(32, len(stream.positions) // 200)),
        rates,
        settings.decays[: len(rates)] if options.weight_decay is None else options.weight_decay,
        options.seed,
        one_cycle=True,
        seconds=deadline.seconds,
    )

    objective_of = partial(objective_for, runs=len(rates), device=model.device, recurring=False)

    def piece(step: int) -> Piece:
        rows = np.sort(pieces(step // count)[step % count])
        objective, examples = objective_of(stream.problem(rows))
        return Piece(
            objective,
            lambda own: model.inputs(stream.rows.take(rows[own]).through(member.view)),
            examples,
        )

    trainer = Trainer(model.stack, objective_of(problem)[0], schedule)
    step = 0
    title = f"Training the {member.name} on all rows" if options.verbose else None
    for step, values in enumerate(trainer.pieces(piece, title), 1):
        check_finite(np.fmin.reduce(values), math.ceil(step / count))
    return [model.predictor(run) for run in range(len(rates))], step / count


def _warm_start_on(
    member: Member, stream: Stream, rows: Ints, runs: int
) -> tuple[WarmStart, Problem]:
    columns = stream.rows.take(rows)
    x, problem = columns.through(member.view), stream.problem(rows, columns)
    ours = member.family == "network" and isinstance(stream.options.model, str)
    augment = safe_augmentation(problem, x) if ours else None
    return warm_start(member.predictor, x, runs, stream.options.device, augment), problem


def _with_label_shares(stream: Stream) -> Stream:
    """Some losses take each label's share of the training set, which a piece can't tell."""
    loss = named_loss(stream.options, stream.evidence)
    if not isinstance(loss, losses.Loss) or "shares" not in option_names(loss.name):
        return stream
    loss = loss.with_defaults(shares=label_shares(stream.evidence.y[stream.positions]))
    return replace(stream, options=replace(stream.options, loss=loss))


class _Scaled(Objective):
    """An objective of the logits as the model gives them, with its weight."""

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
    pairs = zip(members, model.moments or [[]] * len(members), strict=True)
    results = [
        _update_member(member, moments, columns, problem, weight, seen) for member, moments in pairs
    ]
    return replace(
        model,
        members=[member for member, _ in results] + model.members[len(members) :],
        moments=[moments for _, moments in results],
        seen=seen,
    )


def _grow_view(
    member: Member, moments: list[Array], columns: Columns, seen: int
) -> tuple[Member, list[Array]]:
    """The member with a view that knows these rows. New features start with no weight."""
    outer = member.predictor
    if not isinstance(layers := outer.inner if isinstance(outer, NearestRow) else outer, Layers):
        return member, moments
    growth = grow_view(member.view, columns, seen)

    def moved(values: Array, axis: int) -> Array:
        room = np.zeros_like(values.take([0], axis))
        return np.concatenate([values, room], axis).take(growth.source, axis)

    weights = moved(layers.weights[0], 0)
    first = (weights * growth.factor[:, None]).astype(np.float32)
    bias = (layers.biases[0] + growth.shift @ weights).astype(np.float32)
    inner = Layers([first, *layers.weights[1:]], [bias, *layers.biases[1:]])
    predictor = replace(outer, inner=inner) if isinstance(outer, NearestRow) else inner
    # Adam keeps two moments of each parameter, of which the first layer's weights come first.
    axis = 1 if sparse.issparse(columns.through(growth.view)) else 2
    firsts = 0, 2 * len(layers.weights)
    moments = [moved(one, axis) if at in firsts else one for at, one in enumerate(moments)]
    return replace(member, view=growth.view, predictor=predictor), moments


def _update_member(
    member: Member,
    moments: list[Array],
    columns: Columns,
    problem: Problem,
    weight: float,
    seen: int,
) -> tuple[Member, list[Array]]:
    member, moments = _grow_view(member, moments, columns, seen)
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
    for epoch, values in enumerate(trainer.epochs(model.inputs(x), rows), 1):
        check_finite(values, epoch)
    for weights in copies(model.stack.parameters):
        check_finite(weights, schedule.epochs)
    return replace(member, predictor=model.predictor(0)), copies(trainer.moments)
