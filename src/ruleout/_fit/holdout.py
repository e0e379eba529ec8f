"""Measure a model, and calibrate its shortlists, on rows that it didn't train on."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ruleout._arrays import Floats, Ints
from ruleout._features.rows import spread_rows
from ruleout._fit.job import FEWEST_ROWS, Job
from ruleout._labels.label_model import LabelModel
from ruleout._learners.predictors import Member, ensemble_logits
from ruleout._messages import warn
from ruleout._metrics.accuracy import measure
from ruleout._metrics.coverage import Calibration, calibrate
from ruleout._metrics.figures import Figures
from ruleout._metrics.indicators import LOOKALIKES_AVOIDED
from ruleout._metrics.intervals import lower_limit, upper_limit
from ruleout._metrics.predictions import learn_errors
from ruleout._metrics.sampling import COVARIATE_SHIFT, MOST_ROWS, has_covariate_shift, is_selective

_MOST_ROWS_TO_CALIBRATE, _MOST_CELLS_TO_CALIBRATE = 20_000, 2**22
# In standard errors. Out-of-fold rows chose the settings, which flatters the model a little.
_MARGIN_FOR_CHOOSING = 0.5
# Even without drift, a model that has read some noise into the dates does a little worse later.
_TAIL_OF_DRIFT = 0.004


class Predictions(NamedTuple):
    """Some rows' positions in the job, and their probabilities (rows, K)."""

    rows: Ints
    p: Floats

    @classmethod
    def of(cls, rows: Ints, logits: Floats) -> "Predictions | None":
        """From logits (K, rows); None if there are no rows."""
        if not rows.size:
            return None
        return cls(rows, special.softmax(logits.T, axis=1).astype(np.float32))

    @classmethod
    def by(cls, members: list[Member], job: Job, rows: Ints) -> "Predictions":
        pieces = np.array_split(rows, -(-len(rows) // FEWEST_ROWS))
        logits = np.vstack([ensemble_logits(members, job.rows.take(piece)) for piece in pieces])
        return cls(rows, special.softmax(logits, axis=1).astype(np.float32))

    def after(self, others: "Predictions | None") -> "Predictions":
        if others is None:
            return self
        return Predictions(np.append(others.rows, self.rows), np.vstack([others.p, self.p]))


class Holdout(NamedTuple):
    """The rows to set aside. Where they are the latest, and not random, a note says why."""

    rows: Ints
    note: str = ""


def dates_of(job: Job) -> tuple[str, Floats] | None:
    """The date feature that best follows the rows' order, and each row's value in days."""
    if not (names := job.rows.schema.named_as("date")):
        return None
    starts = [job.rows.schema.places[name][1].start for name in names]
    days = np.vstack([piece.numbers[:, starts] for piece in job.rows.in_pieces()])
    rises = np.diff(days, axis=0)
    best = int(np.abs((rises > 0).sum(axis=0) - (rises < 0).sum(axis=0)).argmax())
    return names[best], days[:, best]


def scores_worse(job: Job, later: Predictions, earlier: Predictions) -> bool:
    """Whether the labels rule out clearly more of the later predictions than of the earlier."""
    now, before = (job.y[rows].excludes(p.argmax(axis=1)).sum() for rows, p in (later, earlier))
    highest = upper_limit(before, before, len(earlier.rows), 0, 1, _TAIL_OF_DRIFT)
    return bool(lower_limit(now, now, len(later.rows), 0, 1, _TAIL_OF_DRIFT) > highest)


def judge(
    job: Job,
    members: list[Member],
    label_model: LabelModel,
    held_out: Predictions | None,
    others: Predictions | None,
    note: str,
) -> tuple[Figures | None, Calibration, list[str]]:
    """The accuracy, the shortlists' calibration, and a sentence on any weak classes.

    What is said of each class comes from the `others` too, which were predicted out of fold, since
    a rare class needs their rows. Without `held_out` rows, those give only the calibration.
    """
    if (unseen := held_out.after(others) if held_out else others) is None:
        return None, Calibration(by_class=np.zeros((2, 1, len(job.y.classes)))), []
    most = min(_MOST_ROWS_TO_CALIBRATE, _MOST_CELLS_TO_CALIBRATE // len(job.y.classes))
    rows, p = held_out if held_out and note else unseen
    rows, p = rows[kept := spread_rows(len(rows), most)], p[kept]
    compared = (held_out.rows, members) if held_out else (np.sort(rows), [])
    how: dict[str, Any] = {
        "selection": label_model.assumed_selection,
        "label_model": label_model,
        "shifted": not (held_out and note) and _differ_from_unlabelled(job, *compared),
        "selective": is_selective(job.y[unseen.rows], unseen.p.argmax(axis=1), unseen.p, job.y),
    }
    if held_out is None:
        return None, calibrate(job.y[rows], p, margin=_MARGIN_FOR_CHOOSING, **how), []
    # The latest rows may defy the model because they drifted, and not because their labels err.
    judges = (others or held_out) if note else unseen
    how["label_model"] = learn_errors(job.y[judges.rows], judges.p, label_model)
    pooled = Figures(measure(job.y[rows], job.y.classes[p.argmax(axis=1)], **how))
    by_class = calibrate(job.y[rows], p, margin=_MARGIN_FOR_CHOOSING, **how).by_class
    y, p = job.y[held_out.rows], held_out.p
    figures = Figures.of(y, y.classes[p.argmax(axis=1)], note=note, **how)
    for doubt in (COVARIATE_SHIFT, LOOKALIKES_AVOIDED):
        if doubt in figures.estimate.notes:
            warn(doubt)
    calibration = replace(calibrate(y, p, **how), by_class=by_class)
    return replace(figures, confidence=p.max(axis=1)), calibration, pooled.remarks


def _differ_from_unlabelled(job: Job, rows: Ints, members: list[Member]) -> bool:
    """By their numbers, and by the predictions of any members that saw none of them."""
    if not (unlabelled := np.flatnonzero(~job.y.labelled)).size:
        return False
    most = min(MOST_ROWS, job.capacity // 2)
    both = np.union1d(*(part[spread_rows(len(part), most)] for part in (rows, unlabelled)))
    p = Predictions.by(members, job, both).p if members else np.ones((len(both), 1))
    return has_covariate_shift(job.rows.take(both).numbers, p, job.y.labelled[both])
