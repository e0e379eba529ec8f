"""Train a member further by passing over all rows, a piece at a time."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from ruleout import losses
from ruleout._arrays import Ints
from ruleout._features.columns import Columns
from ruleout._features.rows import Rows
from ruleout._labels.evidence import Evidence
from ruleout._learners.augmentation import safe_augmentation
from ruleout._learners.objectives import named_loss, objective_for
from ruleout._learners.predictors import Member, Predictor, ensemble_logits
from ruleout._learners.protocol import Deadline, Options, Problem
from ruleout._learners.warm_start import WarmStart, warm_start
from ruleout._training.objective import label_shares
from ruleout._training.trainer import Piece, Schedule, Trainer, check_finite
from ruleout.losses._table import option_names

# A piece is this many runs of neighbouring rows: quick to read, and well mixed in a sorted file.
_RUNS_A_PIECE = 128
_FEWEST_PASSES, _MOST_PASSES = 2, 10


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
    """The training rows, at the sorted positions `at` of `rows` and `evidence`.

    Attributes:
        size: The rows in a piece.
        prior: Gives logits that a member adds to.
    """

    rows: Rows
    evidence: Evidence
    at: Ints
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
        runs = self.at // max(1, self.size // _RUNS_A_PIECE)
        places = np.random.default_rng([self.options.seed, 4, turn]).permutation(runs[-1] + 1)
        order = self.at[np.argsort(places[runs], kind="stable")]
        return np.array_split(order, math.ceil(len(order) / self.size))


def streamed(member: Member, stream: Stream, deadline: Deadline) -> tuple[list[Predictor], float]:
    """The member after training at each rate, and the passes made."""
    stream = _with_label_shares(stream)
    options, settings = stream.options, _SETTINGS[member.family]
    rates = [options.learning_rate] if options.learning_rate else settings.rates
    pieces = lru_cache(maxsize=1)(stream.shuffled)
    count = len(pieces(0))
    model, problem = _warm_started(member, stream, np.sort(pieces(0)[0]), len(rates))
    passes = np.clip(round(settings.examples / len(stream.at)), _FEWEST_PASSES, _MOST_PASSES)
    schedule = Schedule(
        (options.epochs or int(passes)) * count,
        options.batch_size or min(settings.batch, max(32, len(stream.at) // 200)),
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


def _warm_started(
    member: Member, stream: Stream, rows: Ints, runs: int
) -> tuple[WarmStart, Problem]:
    columns = stream.rows.take(rows)
    x, problem = columns.through(member.view), stream.problem(rows, columns)
    ours = member.family == "network" and isinstance(stream.options.model, str)
    augment = safe_augmentation(problem, x) if ours else None
    return warm_start(member.predictor, x, runs, stream.options.device, augment), problem


def _with_label_shares(stream: Stream) -> Stream:
    """Some losses take each label's share of the training set, which a piece can't tell."""
    loss = named_loss(stream.options, stream.evidence.matrix)
    if not isinstance(loss, losses.Loss) or "shares" not in option_names(loss.name):
        return stream
    loss = loss._with(shares=label_shares(stream.evidence.y[stream.at]))
    return replace(stream, options=replace(stream.options, loss=loss))
