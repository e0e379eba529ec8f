"""Fit more rows than memory holds: choose on a sample, then learn from all that a family can."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from ruleout import losses
from ruleout._arrays import Floats, Ints
from ruleout._features.columns import Columns
from ruleout._fit.class_names import split_off_prior, with_prior
from ruleout._fit.fit import Fit, train
from ruleout._fit.holdout import Predictions
from ruleout._fit.job import FEWEST_ROWS, Job, TrainingSet
from ruleout._labels.evidence import Evidence
from ruleout._learners.augmentation import choose_augmentation
from ruleout._learners.objectives import named_loss, objective_for
from ruleout._learners.predictors import Member, ensemble_logits
from ruleout._learners.protocol import MOST_CELLS, MOST_VALIDATION_CELLS, Deadline, Problem
from ruleout._learners.trainable import make_schedule, warm_start
from ruleout._training.context import current
from ruleout._training.objective import label_shares
from ruleout._training.trainer import Piece, Trainer, check_finite

_SAMPLE = 100_000
_MOST_VALIDATION_ROWS = 50_000
_MOST_PIECE_ROWS, _MOST_PIECE_CELLS = 2**16, 2**24
# A member is trained anew only for this many times the rows that it had.
_WORTH_A_REFIT = 1.5
# A piece is this many runs of neighbouring rows: quick to read, and well mixed in a sorted file.
_RUNS_A_PIECE = 128
_FEWEST_PASSES, _MOST_PASSES = 2, 10
# Learning rates and their decays, each pair a run; the batch; and how many examples to see.
_SETTINGS = {
    "linear": ([0.1, 0.02, 0.002], [0.0, 0.0, 0.0], 1024, 3_000_000),
    "mlp": ([0.01, 0.003], [0.1, 0.01], 1024, 5_000_000),
    "network": ([0.003], [0.05], 256, 2_000_000),
}


def train_streaming(job: Job, held: Ints) -> Fit:
    """The model of all labelled rows but those `held`."""
    rest, model = job.apart_from(job.labelled, held), job.options.model
    most = min(_MOST_VALIDATION_ROWS, MOST_VALIDATION_CELLS / len(job.y.classes), job.capacity / 2)
    validates = job.places(rest, 3) < min(0.05, most / len(rest))
    training = rest[~validates]
    needs_all_at_once = model in ("trees", "kernel", "graph") or hasattr(model, "get_params")
    sample = _draw_sample(job, training, model if needs_all_at_once else None)
    deadline = job.deadline.share(0.9 if needs_all_at_once else 0.4)
    first = _train_on_sample(job, sample, held, model, job.selection, deadline)
    members, prior = split_off_prior(first.members)
    label_model = first.label_model
    evidence = Evidence(job.y, label_model, job.weights)
    stream = _Stream(job, evidence, prior, training, rest[validates])

    notes: dict[str, str] = {}
    for turn, member in enumerate(members):
        if member.streams:
            deadline = job.deadline.share(0.9 / (len(members) - turn))
            members[turn], notes[member.name] = stream.improve(member, deadline)
    members = stream.pool(members)
    matrix = label_model.transition_matrix
    selection = label_model.selection if matrix is None else matrix
    for turn, member in enumerate(members):
        if not member.streams:
            rows = _draw_sample(job, training, member.family)
            if len(rows) < _WORTH_A_REFIT * len(sample) or job.deadline.seconds is not None:
                rows = sample
            else:
                larger = _train_on_sample(job, rows, held, member.family, selection, job.deadline)
                members[turn] = larger.members[0]
            notes[member.name] = (
                f"can't stream, so it took the largest sample that it can: {len(rows):,} rows"
            )
    members = stream.pool(members)

    names = [member.name for member in members]
    summary = [
        f"A sample of {len(sample):,} of the {len(training):,} training rows came first.",
        *first.summary,
        *(f"The {name} model {notes[name]}." for name in names),
    ]
    if dropped := [name for name in first.history if name not in names]:
        summary.append(f"After that, these added nothing: {', '.join(dropped)}.")
    history = {name: curves for name, curves in first.history.items() if name in names}
    members = with_prior(members, prior)
    return Fit(members, label_model, sample, summary, history, unseen=stream.predict(members))


class _Stream:
    """The job's `training` rows, read in pieces, and `validation` rows that no member trains on.

    Members add to the `prior`. If one group holds all rows, none validate, and members stay as is.
    """

    def __init__(
        self, job: Job, evidence: Evidence, prior: Member | None, training: Ints, validation: Ints
    ) -> None:
        self._job, self._evidence, self._prior = job, evidence, prior
        self._training, self._validation = training, validation
        self._options = job.options
        # Some losses take each label's share of the training set, which a piece can't tell.
        loss = named_loss(Problem(evidence, job.options))
        if isinstance(loss, losses.Loss):
            loss = loss.with_defaults(shares=label_shares(job.y[training]))
            self._options = replace(job.options, loss=loss)
        if validation.size:
            self._columns = job.take(validation)
            folds: list[Ints] = [np.arange(len(validation))]
            self._judge = replace(self._problem(validation, self._columns), folds=folds)

    def improve(self, member: Member, deadline: Deadline) -> tuple[Member, str]:
        """The best of the member and its runs over all rows, and words on that for the summary."""
        runs, passes = self._train(member, deadline)
        best = min([*runs, member], key=self._score) if self._validation.size else runs[0]
        how = f"{passes:.2g} pass{'' if passes == 1 else 'es'} over all the training rows"
        if best is member:
            return member, f"gained nothing from {how}, and stays as the sample left it"
        return best, f"then made {how}"

    def pool(self, members: list[Member]) -> list[Member]:
        """The members weighed anew, without those that add nothing."""
        if not self._validation.size:
            return members
        weights = self._judge.fit_weights(map(self._logits, members)).tolist()
        return [replace(one, weight=w) for one, w in zip(members, weights, strict=True) if w]

    def predict(self, members: list[Member]) -> Predictions | None:
        if not self._validation.size:
            return None
        return Predictions.of(self._validation, ensemble_logits(members, self._columns).T)

    def _logits(self, member: Member) -> Floats:
        z = ensemble_logits([replace(member, weight=1.0)], self._columns)
        return np.ascontiguousarray(z.T, dtype=np.float32)

    def _score(self, member: Member) -> float:
        return self._judge.score(z) if np.isfinite(z := self._logits(member)).all() else np.inf

    def _problem(self, rows: Ints, columns: Columns | None = None) -> Problem:
        """The problem of learning from these rows, whose `columns` may be at hand."""
        offset = None
        if self._prior is not None:
            z = ensemble_logits([self._prior], columns or self._job.take(rows))
            offset = z.T.astype(np.float32)
        return Problem(self._evidence[rows], self._options, offset=offset)

    def _shuffle(self, turn: int) -> list[Ints]:
        """The pieces of one pass, each sorted."""
        job = self._job
        size = min(_MOST_PIECE_ROWS, _MOST_PIECE_CELLS // len(job.y.classes), job.capacity // 4)
        size = max(size, FEWEST_ROWS // 4)
        runs = self._training // max(1, size // _RUNS_A_PIECE)
        places = np.random.default_rng([job.options.seed, 4, turn]).permutation(runs[-1] + 1)
        order = self._training[np.argsort(places[runs], kind="stable")]
        return [np.sort(piece) for piece in np.array_split(order, math.ceil(len(order) / size))]

    def _train(self, member: Member, deadline: Deadline) -> tuple[list[Member], float]:
        """The member after training at each rate, and the passes made."""
        options, n, take = self._options, len(self._training), self._job.take
        rates, decays, most_batch, examples = _SETTINGS[member.family]
        runs = 1 if options.learning_rate else len(rates)
        pieces = lru_cache(maxsize=1)(self._shuffle)
        count, columns = len(pieces(0)), take(pieces(0)[0])
        x, problem = columns.through(member.view), self._problem(pieces(0)[0], columns)
        is_ours = member.family == "network" and isinstance(options.model, str)
        augment = choose_augmentation(problem, x) if is_ours else None
        model = warm_start(member.predictor, x, runs, options.device, augment)
        passes = min(max(round(examples / n), _FEWEST_PASSES), _MOST_PASSES)
        batch, timed = min(most_batch, max(32, n // 200)), replace(problem, deadline=deadline)
        schedule = make_schedule(timed, passes, batch, rates, decays[:runs])
        schedule = replace(schedule, epochs=schedule.epochs * count)  # A piece is an epoch.

        def piece(step: int) -> Piece:
            rows = pieces(step // count)[step % count]
            loss, used = objective_for(self._problem(rows), runs, model.device, recurring=False)
            return Piece(loss, lambda own: model.inputs(take(rows[own]).through(member.view)), used)

        objective, _ = objective_for(problem, runs, model.device, recurring=False)
        trainer, step = Trainer(model.stack, objective, schedule), 0
        title = f"Training the {member.name} on all rows" if options.verbose else None
        for step, values in enumerate(trainer.pieces(piece, title), 1):
            check_finite(np.fmin.reduce(values), math.ceil(step / count))
        trained = [replace(member, predictor=model.predictor(run)) for run in range(runs)]
        return trained, step / count


def _draw_sample(job: Job, training: Ints, family: str | None) -> Ints:
    """As many rows as that family can take; without one, enough to choose among them."""
    most = _SAMPLE if family is None else MOST_CELLS // len(job.y.classes)
    # A kernel has fewer centres the more rows it gets, so it gains nothing from more.
    size = min(job.capacity, most, _SAMPLE if family == "kernel" else most)
    order = np.random.default_rng([job.options.seed, 5]).permutation(len(training))
    return training[np.sort(order[:size])]


def _train_on_sample(
    job: Job, rows: Ints, held: Ints, model: Any, selection: Any, deadline: Deadline
) -> Fit:
    """`train`, or its result from a checkpoint."""
    checkpoints = current().checkpoints
    key = checkpoints.key(b"sample" + rows.tobytes()) if checkpoints else ""
    # A module of the user's isn't in a checkpoint, but its trainer's own ones serve.
    checkpoints = checkpoints if isinstance(model, str) else None
    if saved := checkpoints and checkpoints.load(key):
        return Fit(**saved)
    # An encoder might suit the sample, and take hours on all rows.
    encoder = "none" if job.options.encoder == "auto" else job.options.encoder
    options = replace(job.options, model=model, encoder=encoder)
    result = train(TrainingSet(job, rows, held, options), selection, deadline)
    if checkpoints:
        kept = "members", "label_model", "rows", "summary", "history"
        checkpoints.save(key, lambda: {name: getattr(result, name) for name in kept}, finished=True)
    return result
