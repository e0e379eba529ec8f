"""Teach a network from labels that spread over the graph of its own features.

One weak label tells little, but those of a picture's neighbours together name its class. The
network learns from that, its features make a better graph, and so on. Held-out labels never
spread: they only weigh the graph's guesses against the network's.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize
from torch import Tensor

from ruleout._arrays import Floats
from ruleout._devices import pick_device
from ruleout._features.columns import principal_axes
from ruleout._labels.evidence import softmax
from ruleout._learners.graph import diffuse, lazy_walk
from ruleout._learners.protocol import Problem
from ruleout._training.objective import Objective

_COMPONENTS = 60
_LABEL_STEPS, _PREDICTION_STEPS = (16, 64, 256), 8
_ROUNDS = 6
_WEIGHT = 0.3
# More rows are clustered, with a graph for each cluster, so that time stays linear.
_ROWS_A_GRAPH = 10_000
_FEWEST_ROWS, _MOST_CLASSES = 5000, 100
_LEAST_SECONDS_A_ROW = 0.006


def propagation_suits(problem: Problem, n: int) -> bool:
    """Whether there are enough pictures (n, labelled or not) and time, and the labels are weak."""
    if problem.options.names_a_loss or not problem.evidence.is_symmetric:
        return False
    known = problem.evidence.information * len(problem)
    sized = n >= _FEWEST_ROWS and problem.n_classes <= _MOST_CLASSES and known < n / 2
    in_time = problem.deadline.left > _LEAST_SECONDS_A_ROW * n
    return sized and in_time and bool(problem.validation.size)


class Propagation(Objective):
    """The labels' likelihood, plus the cross-entropy against soft targets. Examples are rows."""

    def __init__(
        self, problem: Problem, pixels: Floats, outputs: Callable[[], tuple[Floats, Floats]]
    ) -> None:
        """`outputs` gives the network's features (n, d) and logits (K, n) of all the pictures."""
        self._problem, self._outputs = problem, outputs
        n, seen = len(pixels), np.flatnonzero(problem.seen[0])
        self._likelihoods = np.ones((problem.n_classes, n), dtype=np.float32)
        self._likelihoods[:, seen] = problem.likelihoods[:, seen]
        self._weights = np.zeros(n, dtype=np.float32)
        self._weights[seen] = problem.weights[seen]
        device = pick_device(problem.options.device)
        self._by_row = torch.tensor(np.vstack([self._likelihoods, self._weights]).T, device=device)
        super().__init__()
        self.buffers = [torch.zeros(n, problem.n_classes, device=device)]
        self._pixels = pixels

    def __call__(self, z: Tensor, examples: Tensor) -> Tensor:
        log_p, given = z.log_softmax(-2), self._by_row[examples].T
        labels = (log_p.exp() * given[:-1]).sum(-2).log() * given[-1]
        return -(labels + _WEIGHT * (log_p * self.buffers[0][examples].T).sum(-2)).mean(-1)

    def before_epoch(self, epoch: int, epochs: int) -> None:
        """Renew the targets now and then. The first come from the pixels."""
        if epoch % math.ceil(epochs / _ROUNDS) == 0:
            targets = self.targets(*self._outputs()) if epoch else self.targets(self._pixels)
            self.buffers[0].copy_(torch.from_numpy(targets.T))

    def targets(self, features: Floats, z: Floats | None = None) -> Floats:
        """Each row's probabilities (K, n), given its neighbours, the network and its own label."""
        problem, guesses = self._problem, list(self._guesses(_walk(features), z))
        weights = problem.fit_weights(guess[:, problem.validation] for guess in guesses)
        posterior = softmax(np.tensordot(weights.astype(np.float32), guesses, 1))
        posterior *= self._likelihoods
        return posterior / posterior.sum(axis=0)

    def _guesses(self, walk: sparse.csr_array, z: Floats | None) -> Iterator[Floats]:
        """Logits (K, n) from the labels at several reaches, and from the network."""
        shares = self._likelihoods / self._likelihoods.sum(axis=0) - 1 / len(self._likelihoods)
        spread = np.vstack([shares * self._weights, self._weights]).T
        for totals in diffuse(walk, spread, _LABEL_STEPS):
            means = (totals[:, :-1] / totals[:, -1:].clip(1e-6)).T
            yield 2 * means / (means.std() + 1e-9)
        if z is not None:
            yield z
            yield np.log(diffuse(walk, softmax(z).T, [_PREDICTION_STEPS])[0].T + 1e-3)


def _walk(features: Floats) -> sparse.csr_array:
    """A `lazy_walk` among rows whose leading principal components point the same way."""
    axes, shift = principal_axes(features, _COMPONENTS)
    rows = normalize(features @ axes - shift)
    means = KMeans(math.ceil(len(rows) / _ROWS_A_GRAPH), n_init=1, max_iter=10, random_state=0)
    clusters = means.fit_predict(rows)
    parts = [np.flatnonzero(clusters == one) for one in np.unique(clusters)]
    back = np.argsort(np.concatenate(parts))
    return sparse.block_diag([lazy_walk(rows[part]) for part in parts], "csr")[back][:, back]
