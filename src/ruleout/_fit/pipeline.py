"""The one fit: set rows aside, choose a model on the others, measure it, and refit it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ruleout._arrays import Floats, Ints
from ruleout._features.rows import spread_rows
from ruleout._fit.budget import FEWEST_ROWS
from ruleout._fit.choice import Choice, choose
from ruleout._fit.job import Job, Sample
from ruleout._fit.selection import Selection
from ruleout._fit.streaming import stream
from ruleout._fit.surroundings import surrounded
from ruleout._learners.predictors import ensemble_logits
from ruleout._messages import warn
from ruleout._metrics.accuracy import SHUNNED, Measurement, assumed_by, measure
from ruleout._metrics.errors import label_errors
from ruleout._metrics.sampling import MOST_ROWS, UNLIKE, unlike


@dataclass(frozen=True)
class Fit:
    """A model, and what was found of it before any refit.

    Attributes:
        held_out: The rows set aside, and their probabilities.
        unseen: Those, and every other row that got an out-of-fold prediction.
        measurement: The accuracy on the rows set aside.
    """

    choice: Choice
    held_out: tuple[Ints, Floats] | None = None
    unseen: tuple[Ints, Floats] | None = None
    measurement: Measurement | None = None


def fit(job: Job) -> Fit:
    """The `holdout` share of the labelled rows measures the model, and has no other say."""
    with surrounded(job) as told:
        held = job.set_aside()
        if job.in_memory is None:
            found = _measured(job, stream(job, held), held)
        else:
            sample = Sample(job, job.in_memory, held)
            found = _measured(job, choose(sample, job.selection, job.deadline), held)
            if found.choice.can_refit(job.deadline) and (held.size or found.choice.validated):
                every = Sample(job, job.in_memory, held[:0]) if held.size else sample
                found = replace(found, choice=found.choice.refitted(every))
    summary = [*found.choice.summary, *_use_of_held_out(found.choice, held), *told]
    return replace(found, choice=replace(found.choice, summary=summary))


def _measured(job: Job, choice: Choice, held: Ints) -> Fit:
    rows, logits = choice.out_of_fold
    unseen = (rows, _probabilities(logits)) if rows.size else None
    if not held.size:
        return Fit(choice, unseen=unseen)
    p = _predicted(job, choice, held)
    unseen = (np.append(rows, held), np.vstack([unseen[1], p])) if unseen else (held, p)
    errors = label_errors(job.y[unseen[0]], unseen[1], choice.labellers)
    if (bare := np.flatnonzero(~job.y._labelled)).size:
        some = [
            part[spread_rows(len(part), min(MOST_ROWS, job.capacity // 2))] for part in (held, bare)
        ]
        both = np.union1d(*some)
        numbers, labelled = job.rows.take(both).numbers, job.y._labelled[both]
        errors = replace(errors, unlike=unlike(numbers, _predicted(job, choice, both), labelled))
    assumed = assumed_by(choice.selection.name, choice.selection.matrix)
    found = measure(job.y[held], job.y.classes[p.argmax(axis=1)], *assumed, errors)
    for doubt in (UNLIKE, SHUNNED):
        if doubt in found.estimate.notes:
            warn(doubt)
    if SHUNNED in found.estimate.notes and choice.selection.name == "uniform":
        choice = replace(choice, selection=Selection("unknown"))
    return Fit(choice, (held, p), unseen, found)


def _predicted(job: Job, choice: Choice, rows: Ints) -> Floats:
    pieces = np.array_split(rows, -(-len(rows) // FEWEST_ROWS))
    logits = [ensemble_logits(choice.members, job.rows.take(some)) for some in pieces]
    return _probabilities(np.vstack(logits))


def _probabilities(logits: Floats) -> Floats:
    return special.softmax(logits, axis=1).astype(np.float32)


def _use_of_held_out(choice: Choice, held: Ints) -> list[str]:
    if not held.size:
        return []
    text = f"{len(held):,} rows were set aside to judge the model"
    if held[0] not in choice.rows:
        return [f"{text}, and it wasn't trained on them."]
    stayed = " and ".join(base.family.name for base in choice.bases if not base.trained.refit)
    return [f"{text}. It was then refitted on all rows{f', but for the {stayed}' * bool(stayed)}."]
