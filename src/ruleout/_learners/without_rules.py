"""A model that is free of the rules' errors, for the pool to set against those that aren't."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ruleout._arrays import Ints
from ruleout._features.columns import Matrix
from ruleout._learners.predictors import Predictor
from ruleout._learners.protocol import Problem, Trained, usable_folds


def train_without_rules(
    train: Callable[[Problem, Matrix], Trained], problem: Problem, x: Matrix
) -> Trained:
    """Train on the rows that have another label. It still predicts all the validation rows."""
    own, rows = _checked_part(problem)
    order = np.argsort(problem.validation)
    held = order[np.searchsorted(problem.validation[order], rows[own.validation])]
    pool = None if problem.pool is None else problem.pool[:, held]
    trained = train(replace(own, pool=pool), x[rows])
    logits = np.ascontiguousarray(trained.predictor(x, "cpu")[problem.validation].T, np.float32)
    logits[:, held] = trained.logits
    return replace(trained, logits=logits, refit=trained.refit and partial(_refit, trained.refit))


def _refit(refit: Callable[[Problem, Matrix], Predictor], problem: Problem, x: Matrix) -> Predictor:
    own, rows = _checked_part(problem)
    return refit(own, x[rows])


def _checked_part(problem: Problem) -> tuple[Problem, Ints]:
    rows = np.flatnonzero(problem.evidence.y.is_checked)
    folds = usable_folds([np.flatnonzero(np.isin(rows, fold)) for fold in problem.folds], len(rows))
    offset = None if problem.offset is None else problem.offset[:, rows]
    evidence = problem.without_rules().evidence[rows]
    return replace(problem, evidence=evidence, folds=folds, offset=offset), rows
