"""The one fit: set rows aside, choose a model on the others, measure it, and refit it."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ruleout._arrays import Floats, Ints
from ruleout._fit.budget import FEWEST_ROWS
from ruleout._fit.choice import Choice, choose
from ruleout._fit.job import Job, Sample
from ruleout._fit.streaming import stream
from ruleout._fit.surroundings import surrounded
from ruleout._learners.predictors import ensemble_logits
from ruleout._metrics.accuracy import Estimate, estimate_for


@dataclass(frozen=True)
class Fit:
    """A model, its accuracy, and the rows set aside with their probabilities before any refit.

    `unseen` has those too, and every other row that got an out-of-fold prediction.
    """

    choice: Choice
    estimate: Estimate | None = None
    held_out: tuple[Ints, Floats] | None = None
    unseen: tuple[Ints, Floats] | None = None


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
    pieces = np.array_split(held, -(-len(held) // FEWEST_ROWS))
    logits = np.vstack([ensemble_logits(choice.members, job.take(rows)) for rows in pieces])
    predictions, selection = job.y.classes[logits.argmax(axis=1)], choice.selection
    estimate = estimate_for(job.y[held], predictions, selection.name, selection.matrix)
    p = _probabilities(logits)
    unseen = (np.append(rows, held), np.vstack([unseen[1], p])) if unseen else (held, p)
    return Fit(choice, estimate, (held, p), unseen)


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
