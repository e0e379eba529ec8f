"""Predict every row with a model that didn't see its label."""

import numpy as np

from ruleout._arrays import Floats, Ints
from ruleout._fit.fit import Fit, train
from ruleout._fit.job import Job, TrainingSet
from ruleout._learners.predictors import ensemble_logits
from ruleout.errors import InputError

_MODELS = ("auto", "linear", "kernel", "mlp", "trees", "graph")
_MOST_ROWS, _MOST_SAMPLE_CELLS, _MOST_CELLS = 50_000, 2**21, 2**27


def cross_fit_share(job: Job) -> float:
    """The share of the labelled rows that can be cross-fitted."""
    if job.options.model not in _MODELS or job.options.names_a_loss:
        raise InputError(f"This trains in folds, by likelihood, so it takes {', '.join(_MODELS)}.")
    if np.prod(job.y.shape) > _MOST_CELLS:
        raise InputError(f"This takes at most {_MOST_CELLS:,} items × classes. Give it a part.")
    if not job.labelled.size:
        raise InputError("There is no usable label: no row rules out a class. Label some rows.")
    most = min(_MOST_ROWS, _MOST_SAMPLE_CELLS // len(job.y.classes), job.capacity)
    return min(most / len(job.labelled), 1.0)


def cross_predict(job: Job, share: float, wanted: Ints) -> tuple[Fit, Floats]:
    """A model of a share of the labelled rows, and its logits (rows, K) for the sorted `wanted`."""
    left_out = job.places(job.labelled, 6) >= share
    left_out &= ~left_out.all()  # One group may hold most rows.
    rows = job.labelled if job.rows_in_memory is None else job.rows_in_memory
    data = TrainingSet(job, np.setdiff1d(rows, job.labelled[left_out]))
    result = train(data, job.selection, job.deadline, cross_fit=True)
    logits = np.zeros((len(wanted), len(job.y.classes)), dtype=np.float32)
    validated, out_of_fold = result.out_of_fold
    _, places, sources = np.intersect1d(wanted, validated, assume_unique=True, return_indices=True)
    logits[places] = out_of_fold.T[sources]
    others = np.flatnonzero(~np.isin(wanted, result.rows))
    for some in np.array_split(others, len(others) // min(job.capacity, 20_000) + 1):
        if some.size:
            logits[some] = ensemble_logits(result.members, job.rows.take(wanted[some]))
    return result, logits
