"""A Gaussian for each class, fitted by EM to all rows. They share a covariance, so it is linear."""

import numpy as np
from scipy import linalg

from ruleout._arrays import Array
from ruleout._learners.likelihood import softmax
from ruleout._learners.predictors import Layers, Predictor
from ruleout._learners.protocol import Problem

_ROUNDS = 25
_SHRINKAGE = 1e-4


def gaussians(problem: Problem, x: Array, others: Array, start: Predictor) -> Layers:
    """EM from another model, on the labelled rows `x` and `others`. The fold's labels stay out."""
    seen = problem.seen[0] > 0
    rows = np.vstack([x[seen], others]).astype(np.float32)
    z, centre = start(rows, "cpu").T, rows.mean(axis=0)
    rows -= centre
    total, width = (rows.T @ rows).astype(np.float64), rows.shape[1]
    ridge = (_SHRINKAGE + (width / len(rows)) ** 2) * np.trace(total) / width + 1e-9
    for _ in range(_ROUNDS):
        z[:, : seen.sum()] += np.log(problem.likelihoods[:, seen])
        shares = softmax(z)
        sizes = shares.sum(axis=1, dtype=np.float64) + 1e-3
        means = shares @ rows / sizes[:, None]
        within = (total - (means.T * sizes) @ means + ridge * np.eye(width)) / len(rows)
        weights = linalg.solve(within, means.T, assume_a="sym")
        bias = np.log(sizes / len(rows)) - (means.T * weights).sum(axis=0) / 2
        z = (rows @ weights.astype(np.float32) + bias.astype(np.float32)).T
    # Gaussians are far too sure of themselves. The pool's own scale does the rest.
    scale = 3 / max(float((z.max(axis=0) - np.median(z, axis=0)).mean()) / 3, 3)
    return Layers(
        [(scale * weights).astype("f4")], [(scale * (bias - centre @ weights)).astype("f4")]
    )
