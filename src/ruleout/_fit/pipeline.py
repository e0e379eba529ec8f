"""The one fit: set rows aside, choose a model on the others, measure it, and refit it."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy import special

from ruleout._arrays import Floats, Ints
from ruleout._features.familiarity import Familiar
from ruleout._features.rows import spread_rows
from ruleout._fit.budget import FEWEST_ROWS
from ruleout._fit.choice import Choice, choose
from ruleout._fit.clusters import learn_familiarity
from ruleout._fit.job import Job, Sample
from ruleout._fit.selection import Selection
from ruleout._fit.streaming import stream
from ruleout._fit.surroundings import surrounded
from ruleout._learners.predictors import ensemble_logits
from ruleout._messages import warn
from ruleout._metrics.accuracy import SHUNNED, Measurement, assumed_by, measure
from ruleout._metrics.coverage import Calibration, calibrate
from ruleout._metrics.errors import label_errors
from ruleout._metrics.sampling import MOST_ROWS, UNLIKE, unlike

_MOST_ROWS_TO_CALIBRATE, _MOST_CELLS_TO_CALIBRATE = 20_000, 2**22
# Shortlists need only know whether labels are often wrong, which few rows show.
_ROWS_TO_SHOW_ERRORS = 1000
# In standard errors. Rows out of fold chose the settings, which flatters the model a little.
_MARGIN_FOR_CHOOSING = 0.5


@dataclass(frozen=True)
class Fit:
    """A model, and what was found of it before any refit.

    Attributes:
        held_out: The rows set aside, and their probabilities.
        unseen: Those, and every other row that got an out-of-fold prediction.
        measurement: The accuracy on the rows set aside.
        calibration: Of shortlists: on the rows set aside, or without those, out of fold.
    """

    choice: Choice
    held_out: tuple[Ints, Floats] | None = None
    unseen: tuple[Ints, Floats] | None = None
    measurement: Measurement | None = None
    calibration: Calibration = field(default_factory=Calibration)
    familiarity: Familiar | None = None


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
    familiarity = learn_familiarity(job, found.choice)
    summary = [*found.choice.summary, *_use_of_held_out(found.choice, held), *told]
    return replace(found, choice=replace(found.choice, summary=summary), familiarity=familiarity)


def _measured(job: Job, choice: Choice, held: Ints) -> Fit:
    rows, logits = choice.out_of_fold
    unseen = (rows, _probabilities(logits)) if rows.size else None
    if not held.size:
        return Fit(choice, unseen=unseen, calibration=_out_of_fold(job, choice, unseen))
    p = _predicted(job, choice, held)
    unseen = (np.append(rows, held), np.vstack([unseen[1], p])) if unseen else (held, p)
    errors = label_errors(job.y[unseen[0]], unseen[1], choice.labellers)
    errors = replace(errors, unlike=_unlike_the_unlabelled(job, held, choice))
    assumed = assumed_by(choice.selection.name, choice.selection.matrix)
    found = measure(job.y[held], job.y.classes[p.argmax(axis=1)], *assumed, errors)
    for doubt in (UNLIKE, SHUNNED):
        if doubt in found.estimate.notes:
            warn(doubt)
    if SHUNNED in found.estimate.notes and choice.selection.name == "uniform":
        choice = replace(choice, selection=Selection("unknown"))
    return Fit(choice, (held, p), unseen, found, calibrate(job.y[held], p, *assumed, errors))


def _out_of_fold(job: Job, choice: Choice, unseen: tuple[Ints, Floats] | None) -> Calibration:
    """The calibration of a model that no row was set aside from."""
    if (rows := choice.untrained) is not None:
        unseen = (rows, _predicted(job, choice, rows)) if rows.size else None
    if unseen is None:
        return Calibration()
    most = min(_MOST_ROWS_TO_CALIBRATE, _MOST_CELLS_TO_CALIBRATE // len(job.y.classes))
    some = spread_rows(len(unseen[0]), most)
    rows, p = unseen[0][some], unseen[1][some]
    errors = label_errors(job.y[rows], p, choice.labellers, _ROWS_TO_SHOW_ERRORS)
    errors = replace(errors, unlike=_unlike_the_unlabelled(job, np.sort(rows), None))
    assumed = assumed_by(choice.selection.name, choice.selection.matrix)
    return calibrate(job.y[rows], p, *assumed, errors, _MARGIN_FOR_CHOOSING)


def _unlike_the_unlabelled(job: Job, rows: Ints, choice: Choice | None) -> bool:
    """Whether these rows are, by their numbers and the predictions of a model that saw none."""
    if not (bare := np.flatnonzero(~job.y.labelled)).size:
        return False
    most = min(MOST_ROWS, job.capacity // 2)
    both = np.union1d(*(part[spread_rows(len(part), most)] for part in (rows, bare)))
    p = np.ones((len(both), 1)) if choice is None else _predicted(job, choice, both)
    return unlike(job.rows.take(both).numbers, p, job.y.labelled[both])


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
