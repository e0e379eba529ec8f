"""Boosted trees: LightGBM, with the labels' likelihood as its objective."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.columns import Matrix
from ruleout._learners.likelihood import losses, total_and_gradient
from ruleout._learners.predictors import Trees
from ruleout._learners.protocol import CLEAR_GAIN, Problem, Trained, make_history
from ruleout._learners.tree_library import load_lightgbm

_ROUNDS_A_STEP = 10
_MOST_ROUNDS = 600
_ROUNDS_UNCHECKED = 50
_MOST_TREES = 2500
# The trial lasts so many rounds × rows, within limits. Few rows show a gain only once it is large.
_TRIAL_WORK, _MOST_TRIAL_ROUNDS = 50_000, 30


class _Booster:
    """One fold's model, grown a few rounds at a time."""

    def __init__(self, problem: Problem, x: Array, rows: Ints, bias: Floats) -> None:
        self._likelihoods = np.ascontiguousarray(problem.likelihoods[:, rows])
        self._start = bias[:, None] + (0 if problem.offset is None else problem.offset[:, rows])
        self._strength = problem.label_strength
        lightgbm, settings = load_lightgbm(), _settings(problem, len(rows), x.shape[1])
        data = lightgbm.Dataset(
            _ensure_variation(x[rows]),
            np.zeros(len(rows)),
            categorical_feature=list(range(problem.n_categories)),
            params=settings,
        )
        self.model = lightgbm.Booster(settings, data)
        self._last, self._weights = self._start, problem.weights[rows]
        self._prior = problem.class_prior_strength

    @property
    def loss(self) -> float:
        return float(losses(self._last, self._likelihoods).mean())

    def grow(self, rounds: int) -> None:
        for _ in range(rounds):
            self.model.update(fobj=self._objective)

    def grow_step(self, x: Array) -> Floats:
        """Grow for one step, and return what that adds to the logits (n, K) of `x`."""
        done = self.model.current_iteration()
        self.model.predict(x[:1], verbosity=-1)  # LightGBM must be silenced in each thread.
        self.grow(_ROUNDS_A_STEP)
        added = self.model.predict(x, start_iteration=done, raw_score=True, num_threads=1)
        return np.asarray(added) * (self.model.current_iteration() > done)

    def _objective(self, scores: Floats, data: Any) -> tuple[Floats, Floats]:
        z = scores.T.astype(np.float32) + self._start
        _, gradient, p = total_and_gradient(z, self._likelihoods, self._weights, self._prior)
        self._last = z
        # The true curvature can be negative. That of a true label, scaled down, stands in for it.
        return gradient.T, (self._strength * self._weights * p * (1 - p) + 1e-6).T


def _settings(problem: Problem, n_rows: int, n_columns: int) -> dict[str, Any]:
    return {
        "objective": "none",
        "num_class": problem.n_classes,
        "num_leaves": min(16, max(8, n_rows // 60)),
        "learning_rate": float(np.clip(problem.n_classes / 40, 0.15, 0.4)),
        "min_data_in_leaf": max(1, min(round(10 / problem.label_strength), n_rows // 10)),
        "min_data_in_bin": 1,
        "min_data_per_group": 20,
        "lambda_l2": 2.0,
        "max_delta_step": 2.0,
        # Each tree draws some of many columns, and each split some of those.
        "feature_fraction": min(1.0, max(0.25, 30 / n_columns)),
        "feature_fraction_bynode": 0.6,
        "bagging_fraction": 0.8 if n_rows >= 50 else 1.0,
        "bagging_freq": 1,
        "max_bin": int(np.clip(n_rows // 20, 31, 127)),
        "bin_construct_sample_cnt": 20_000,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "deterministic": True,
        "seed": problem.options.seed % 2**31,
        # On few rows, threads would spend longer meeting than working, so each takes a fold.
        "num_threads": 1 if n_rows < 50_000 else 0,
        "verbosity": -1,
    }


def _count_cores() -> int:
    """As many as OpenMP may use, so that OMP_NUM_THREADS and joblib's limits hold."""
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "openmp"]
    return min((pool["num_threads"] for pool in pools), default=1)


def _fit_bias(problem: Problem) -> Floats:
    """The logs of the classes' shares, by a few steps of EM."""
    shares = np.full((problem.n_classes, 1), 1 / problem.n_classes, dtype=np.float32)
    for _ in range(0 if problem.offset is not None else 10):
        joint = shares * problem.likelihoods
        shares = ((joint / joint.sum(axis=0)) @ problem.weights[:, None] + 1) / len(problem)
    return np.log(shares[:, 0] / shares.sum())


def _ensure_variation(x: Array) -> Array:
    """LightGBM refuses a table in which no column varies, so there one is made to."""
    if (np.fmax.reduce(x, axis=0) > np.fmin.reduce(x, axis=0)).any():
        return x
    varied = np.zeros_like(x)
    varied[::2, -1] = 1
    return varied


def _fit_all(problem: Problem, x: Array, rounds: int) -> Trees:
    bias = _fit_bias(problem)
    booster = _Booster(problem, x, np.arange(len(x)), bias)
    booster.grow(rounds)
    return Trees([booster.model.model_to_string()], bias)


def train_trees(problem: Problem, x: Matrix) -> Trained:
    """The folds grow in step, and stop when the held-out likelihood does."""
    if not problem.validation.size:
        return Trained(np.empty((problem.n_classes, 0)), _fit_all(problem, x, _ROUNDS_UNCHECKED))
    bias = _fit_bias(problem)
    boosters = [_Booster(problem, x, np.flatnonzero(seen), bias) for seen in problem.seen]
    cores = _count_cores()
    held = [x[fold] for fold in problem.folds]
    z = np.repeat(bias[:, None], len(problem.validation), axis=1)
    best_score, best_rounds, best_z = np.inf, 0, z
    curve = []
    most = max(5 * _ROUNDS_A_STEP, min(_MOST_ROUNDS, _MOST_TREES // problem.n_classes))
    next_check, checked_z = min(_TRIAL_WORK // len(problem), _MOST_TRIAL_ROUNDS), None
    for rounds in range(_ROUNDS_A_STEP, most + 1, _ROUNDS_A_STEP):
        with ThreadPoolExecutor(cores) as threads:
            added = list(threads.map(_Booster.grow_step, boosters, held))
        z = z + np.vstack(added).T.astype(np.float32)
        score = problem.score(z)
        curve.append((rounds, boosters[0].loss, score))
        if score < best_score:
            best_score, best_rounds, best_z = score, rounds, z
        if rounds >= 1.3 * best_rounds + 2 * _ROUNDS_A_STEP or not problem.deadline.left:
            break
        if rounds >= next_check:  # Each doubling of the rounds must add to the pool.
            if problem.gain(z, checked_z) < CLEAR_GAIN:
                break
            next_check, checked_z = 2 * rounds, z
    models = [booster.model.model_to_string(num_iteration=best_rounds) for booster in boosters]
    refit = partial(_fit_all, rounds=round(best_rounds * problem.refit_ratio))
    return Trained(best_z, Trees(models, bias), refit, make_history(curve))
