"""Measure a model, and calibrate its shortlists, on rows that it didn't train on."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ruleout._arrays import Floats, Ints
from ruleout._features.rows import spread_rows
from ruleout._fit.job import FEWEST_ROWS, Job
from ruleout._labels.label_model import LabelModel
from ruleout._learners.predictors import Member, ensemble_logits
from ruleout._messages import warn
from ruleout._metrics.accuracy import LOOKALIKES_AVOIDED, Measurement, measure
from ruleout._metrics.coverage import Calibration, calibrate
from ruleout._metrics.predictions import learn_errors
from ruleout._metrics.sampling import COVARIATE_SHIFT, MOST_ROWS, has_covariate_shift

_MOST_ROWS_TO_CALIBRATE, _MOST_CELLS_TO_CALIBRATE = 20_000, 2**22
# In standard errors. Out-of-fold rows chose the settings, which flatters the model a little.
_MARGIN_FOR_CHOOSING = 0.5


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


def measure_held_out(
    job: Job,
    members: list[Member],
    label_model: LabelModel,
    held_out: Predictions,
    unseen: Predictions,
) -> tuple[Measurement, Calibration]:
    """From the `held_out` rows. All the `unseen` ones show how often labels are wrong."""
    y, selection = job.y[held_out.rows], label_model.assumed_selection
    label_model = learn_errors(job.y[unseen.rows], unseen.p, label_model)
    shifted = _differ_from_unlabelled(job, held_out.rows, members)
    predictions = y.classes[held_out.p.argmax(axis=1)]
    measurement = measure(y, predictions, selection, label_model, shifted)
    for doubt in (COVARIATE_SHIFT, LOOKALIKES_AVOIDED):
        if doubt in measurement.estimate.notes:
            warn(doubt)
    return measurement, calibrate(y, held_out.p, selection, label_model, shifted)


def calibrate_out_of_fold(
    job: Job, label_model: LabelModel, unseen: Predictions | None
) -> Calibration:
    """The calibration of a model that no row was set aside from."""
    if unseen is None:
        return Calibration()
    most = min(_MOST_ROWS_TO_CALIBRATE, _MOST_CELLS_TO_CALIBRATE // len(job.y.classes))
    some = spread_rows(len(unseen.rows), most)
    rows, selection = unseen.rows[some], label_model.assumed_selection
    shifted = _differ_from_unlabelled(job, np.sort(rows), [])
    return calibrate(
        job.y[rows], unseen.p[some], selection, label_model, shifted, _MARGIN_FOR_CHOOSING
    )


def _differ_from_unlabelled(job: Job, rows: Ints, members: list[Member]) -> bool:
    """By their numbers, and by the predictions of any members that saw none of them."""
    if not (unlabelled := np.flatnonzero(~job.y.labelled)).size:
        return False
    most = min(MOST_ROWS, job.capacity // 2)
    both = np.union1d(*(part[spread_rows(len(part), most)] for part in (rows, unlabelled)))
    p = Predictions.by(members, job, both).p if members else np.ones((len(both), 1))
    return has_covariate_shift(job.rows.take(both).numbers, p, job.y.labelled[both])
