"""Learn from all rows, labelled or not: those that lie together are of one class.

Random vectors diffuse over the graph of nearest neighbours, until the rows of a cluster share
theirs. No label enters that, so every fold can use it. A linear model on those vectors then needs
few labels. A Gaussian for each class, fitted by EM from there, may sharpen it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import linalg, sparse, stats
from sklearn.cluster import MiniBatchKMeans
from sklearn.neighbors import NearestNeighbors

from ruleout._arrays import Array, Floats
from ruleout._features.columns import Matrix, spread
from ruleout._features.rows import spread_rows
from ruleout._labels.evidence import softmax
from ruleout._learners.linear import fit_at, follow_path
from ruleout._learners.predictors import Kernel, Layers, Predictor, similarities
from ruleout._learners.protocol import Problem, Trained

_NEIGHBOURS, _VECTORS = 10, 96
_STEPS = (30, 120, 500)
_MOST_ROWS, _MOST_CENTRES = 20_000, 600
# A centre is the mean of at least so many rows, so that the model holds none of them.
_FEWEST_IN_A_CENTRE = 2
_SHARPNESS = (0.5, 1.5, 4.5, 13.5)
_EM_ROUNDS = 25
_SHRINKAGE = 1e-4


class _Diffusion:
    """For each number of steps, a map from a row's kernel values to its diffused vector."""

    def __init__(self, problem: Problem, x: Array) -> None:
        rows = x if (others := problem.unlabelled()) is None else np.vstack([x, others])
        self.rows = np.asarray(rows[spread_rows(len(rows), _MOST_ROWS)], dtype=np.float32)
        rng = np.random.default_rng([problem.options.seed, 7])
        self._centres = _find_centres(self.rows, problem.options.seed)
        noise = rng.standard_normal((len(self.rows), _VECTORS), dtype=np.float32)
        centred = [v - v.mean(axis=0) for v in diffuse(lazy_walk(self.rows), noise, _STEPS)]
        vectors = np.hstack([v / (np.linalg.norm(v, axis=1)[:, None] + 1e-12) for v in centred])
        trial = rng.permutation(len(self.rows))[:5000]
        fit, check = trial[len(trial) // 5 :], trial[: len(trial) // 5 + 1]

        def squared_error(gamma: float) -> float:
            weights = _fit_ridge(similarities(self.rows[fit], self._centres, gamma), vectors[fit])
            fitted = similarities(self.rows[check], self._centres, gamma) @ weights
            return float(np.square(fitted - vectors[check]).sum())

        self._gamma = min((one / spread(self.rows) ** 2 for one in _SHARPNESS), key=squared_error)
        weights = _fit_ridge(similarities(self.rows, self._centres, self._gamma), vectors)
        self._maps = np.hsplit(weights, len(_STEPS))
        near = similarities(x, self._centres, self._gamma)
        self.features = [near @ one for one in self._maps]

    def predictor(self, models: list[Layers], shares: Floats) -> Kernel:
        """The weighted sum of a linear model on each map."""
        each = list(zip(shares.astype(np.float32), self._maps, models, strict=True))
        weights = np.sum([share * one @ model.weights[0] for share, one, model in each], axis=0)
        bias = np.sum([share * model.biases[0] for share, _, model in each], axis=0)
        return Kernel(self._centres, self._gamma, Layers([weights], [bias]))


def train_graph(problem: Problem, x: Matrix) -> Trained:
    diffusion = _Diffusion(problem, x)
    paths = [follow_path(problem, features) for features in diffusion.features]
    shares = problem.fit_weights(path.logits for path in paths)
    shares /= shares.sum()
    logits = np.tensordot(shares, [path.logits for path in paths], 1).astype(np.float32)
    predictor: Predictor = diffusion.predictor([path.predictor for path in paths], shares)

    def by_graph(problem: Problem, diffusion: _Diffusion) -> Kernel:
        pairs = zip(diffusion.features, paths, strict=True)
        return diffusion.predictor([fit_at(problem, x, path.step) for x, path in pairs], shares)

    def by_gaussians(problem: Problem, x: Array, diffusion: _Diffusion) -> list[Layers]:
        """A model for each fold, from a start that never saw that fold."""
        each = [replace(problem, folds=[fold]) for fold in problem.folds]
        return [fit_gaussians(one, x, diffusion.rows, by_graph(one, diffusion)) for one in each]

    sharpens = False
    if problem.validation.size and problem.offset is None and problem.deadline.left:
        models = by_gaussians(problem, x, diffusion)
        rival = problem.predict_folds(models, x)
        if sharpens := problem.score(rival) < problem.score(logits):
            weights = np.mean([model.weights[0] for model in models], axis=0)
            bias = np.mean([model.biases[0] for model in models], axis=0)
            logits, predictor = rival, Layers([weights], [bias])

    def refit(problem: Problem, every: Matrix) -> Predictor:
        anew = diffusion if np.array_equal(every, x) else _Diffusion(problem, every)
        return by_gaussians(problem, every, anew)[0] if sharpens else by_graph(problem, anew)

    return Trained(logits, predictor, refit)


def _find_centres(rows: Array, seed: int) -> Floats:
    distinct = np.unique(rows, axis=0)
    count = max(min(_MOST_CENTRES, len(distinct) // 4), 1)
    means = MiniBatchKMeans(count, init="random", n_init=1, max_iter=20, random_state=seed)
    owners = means.fit_predict(distinct)
    members = sparse.csr_array((np.ones(len(owners)), (owners, np.arange(len(owners)))))
    sizes = np.bincount(owners)
    kept = sizes >= min(_FEWEST_IN_A_CENTRE, sizes.max())
    return ((members @ distinct)[kept] / sizes[kept, None]).astype(np.float32)


def lazy_walk(rows: Array) -> sparse.csr_array:
    """The matrix (n, n) of a walk to each row's nearest neighbours, which rests half the time."""
    n, count = len(rows), min(_NEIGHBOURS, len(rows) - 1)
    if not count:
        return sparse.eye_array(n, dtype=np.float32, format="csr")
    distances, near = NearestNeighbors(n_neighbors=count, algorithm="brute").fit(rows).kneighbors()
    reach = distances[:, count // 2] + 1e-6
    values = np.exp(-(distances**2) / (reach[:, None] * reach[near])) + 1e-6
    edges = sparse.csr_array((values.ravel(), near.ravel(), np.arange(n + 1) * count), (n, n))
    edges = edges.maximum(edges.T)
    walk = sparse.diags_array(0.5 / edges.sum(axis=1)) @ edges + sparse.eye_array(n) / 2
    return walk.tocsr().astype(np.float32)


def diffuse(walk: sparse.csr_array, values: Floats, steps: Sequence[int]) -> list[Floats]:
    """The rows' values (n, d) after each of these numbers of steps of a `lazy_walk`.

    Its t-th power is a sum of Chebyshev polynomials of the walk that never rests, with binomial
    weights. Those past the degree 4√t are too small to count, so as many products are enough.
    """
    restless, t = 2 * walk - sparse.eye_array(len(values), dtype=np.float32), np.array(steps)
    totals = [np.float32(share) * values for share in stats.binom.pmf(t, 2 * t, 0.5)]
    previous, current = values, restless @ values
    for degree in range(1, int(4 * t.max() ** 0.5) + 1):
        for total, share in zip(totals, 2 * stats.binom.pmf(t + degree, 2 * t, 0.5), strict=True):
            if share > 1e-9:
                total += np.float32(share) * current
        previous, current = current, 2 * (restless @ current) - previous
    return totals


def _fit_ridge(x: Floats, targets: Floats) -> Floats:
    gram = (x.T @ x).astype(np.float64)
    gram[np.diag_indices_from(gram)] += 1e-4 * gram.diagonal().mean() + 1e-9
    return linalg.cho_solve(linalg.cho_factor(gram), x.T @ targets).astype(np.float32)


def fit_gaussians(problem: Problem, x: Array, others: Array, start: Predictor) -> Layers:
    """A Gaussian for each class, with one covariance, by EM from `start` on `x` and `others`.

    The fold's labels stay out.
    """
    seen = problem.seen[0] > 0
    rows = np.vstack([x[seen], others]).astype(np.float32)
    z, centre = start(rows, "cpu").T, rows.mean(axis=0)
    rows -= centre
    total, width = (rows.T @ rows).astype(np.float64), rows.shape[1]
    ridge = (_SHRINKAGE + (width / len(rows)) ** 2) * np.trace(total) / width + 1e-9
    for _ in range(_EM_ROUNDS):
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
    weights, bias = scale * weights, scale * (bias - centre @ weights)
    return Layers([weights.astype(np.float32)], [bias.astype(np.float32)])
