"""Fit more rows than memory holds: choose on a sample, then learn from all that a family can."""

from dataclasses import replace
from typing import Any

import numpy as np

from ruleout._arrays import Floats, Ints
from ruleout._fit.class_names import split_off_prior, with_prior
from ruleout._fit.fit import Fit, train
from ruleout._fit.holdout import Predictions
from ruleout._fit.job import FEWEST_ROWS, Job, TrainingSet
from ruleout._labels.evidence import Evidence
from ruleout._learners.folds import MOST_VALIDATION_CELLS
from ruleout._learners.likelihood import fit_pool_weights, fit_scale
from ruleout._learners.predictors import Member, ensemble_logits
from ruleout._learners.protocol import MOST_CELLS, Deadline
from ruleout._training.context import current

_SAMPLE = 100_000
_MOST_VALIDATION_ROWS = 50_000
_MOST_PIECE_ROWS, _MOST_PIECE_CELLS = 2**16, 2**24
# A member is trained anew only for this many times the rows that it had.
_WORTH_A_REFIT = 1.5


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
    validation = _Validation(job, rest[validates], evidence, prior)

    notes: dict[str, str] = {}
    for turn, member in enumerate(members):
        if member.streams:
            deadline = job.deadline.share(0.9 / (len(members) - turn))
            members[turn], notes[member.name] = _pass_over(
                job, member, training, validation, deadline
            )
    members = validation.pool(members)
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
    members = validation.pool(members)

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
    return Fit(members, label_model, sample, summary, history, unseen=validation.predict(members))


class _Validation:
    """Rows that no member trains on. One group may hold all rows, and then every member ties."""

    def __init__(self, job: Job, rows: Ints, evidence: Evidence, prior: Member | None) -> None:
        self.evidence, self.prior, self._rows = evidence, prior, rows
        self._columns = job.take(rows) if rows.size else None
        held = evidence[rows]
        self._labels = held.likelihoods, 1.0 if held.weights is None else held.weights

    def loss(self, member: Member) -> float:
        if self._columns is None:
            return 0.0
        z = self._logits(member)
        return fit_scale(z, *self._labels)[1] if np.isfinite(z).all() else np.inf

    def pool(self, members: list[Member]) -> list[Member]:
        if self._columns is None:
            return members
        weights = fit_pool_weights([self._logits(member) for member in members], *self._labels)
        pairs = zip(members, weights.tolist(), strict=True)
        return [replace(member, weight=weight) for member, weight in pairs if weight]

    def predict(self, members: list[Member]) -> Predictions | None:
        if self._columns is None:
            return None
        return Predictions.of(self._rows, ensemble_logits(members, self._columns).T)

    def _logits(self, member: Member) -> Floats:
        assert self._columns is not None
        z = ensemble_logits(with_prior([replace(member, weight=1.0)], self.prior), self._columns)
        return np.ascontiguousarray(z.T, dtype=np.float32)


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


def _pass_over(
    job: Job, member: Member, training: Ints, validation: _Validation, deadline: Deadline
) -> tuple[Member, str]:
    from ruleout._fit.incremental import Stream, train_on_stream

    size = min(_MOST_PIECE_ROWS, _MOST_PIECE_CELLS // len(job.y.classes), job.capacity // 4)
    size = max(size, FEWEST_ROWS // 4)
    rows = Stream(job.rows, validation.evidence, training, size, job.options, validation.prior)
    predictors, passes = train_on_stream(member, rows, deadline)
    best = min([*(replace(member, predictor=p) for p in predictors), member], key=validation.loss)
    how = f"{passes:.2g} pass{'' if passes == 1 else 'es'} over all the training rows"
    if best is member:
        return member, f"gained nothing from {how}, and stays as the sample left it"
    return best, f"then made {how}"
