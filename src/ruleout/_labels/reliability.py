"""Learn each labeller's reliability, from agreement and from out-of-fold predictions.

Without predictions this is Dawid and Skene's model. They must be out-of-fold: a model agrees with
the labels that it was trained on, right or wrong.
"""

from dataclasses import replace

import numpy as np
import scipy

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._labels.evidence import Evidence
from ruleout._labels.labellers import Labellers
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source

# In nats: the prior of people's mean weight, and the spread of each about that mean.
_USUAL, _SPREAD_OF_MEAN, _SPREAD = 5.0, 2.5, 1.5
_LEAST, _BARELY, _MOST = -10.0, 0.3, 16.0
# Errors are evident where they add this many nats, and are this large a part of a guesser's.
_EVIDENT_GAIN, _EVIDENT_PART = 3.0, 0.03
_NEVER_WRONG = 7.0
# A confusion matrix starts from so many votes of each class, spread as the labeller's rate implies.
_IMAGINED_VOTES = 6.0
# A rule that fewer other statements check may have any error rate.
_FEWEST_CHECKS = 10
_MOST_CELLS = 2**22


def learn_labellers(
    evidence: Evidence, whole: Labels, rows: Ints | None = None, z: Floats | None = None
) -> Labellers:
    """The labellers under which the statements are likeliest.

    Args:
        evidence: The statements to learn from, and any selection matrix.
        whole: All the labels, of which those are a part.
        rows: The items that have out-of-fold logits.
        z: Those logits (K, rows).
    """
    rows = np.empty(0, np.int64) if rows is None else rows
    said = evidence.y.statements
    items = np.ones(len(evidence), dtype=bool)
    model = every = _Likelihood(evidence, whole, items, rows, z)
    if every.is_rule.any():
        # Rules share their cues, so that their agreement shows little. Only others can vouch.
        rules = np.array(every.names, dtype=object)[every.is_rule]
        items = np.bincount(said.item, ~said.annotator.isin(rules), len(evidence)) > 0
        model = _Likelihood(evidence, whole, items, rows, z)
    found, scale, best = model.maximise(model.bounds)
    if (
        np.average(found.weights < _BARELY, weights=model.statements) > 0.5
        and not model.is_rule.any()
    ):
        # One labeller may be worse than guessing. If all seem so, the predictions are at fault.
        found, scale, best = model.maximise(model.bounds.clip(_BARELY))
    found = replace(found, rates=(rates := every.rates(found, scale)))
    unchecked = every.is_rule & (model.checked < _FEWEST_CHECKS)
    rates[2, unchecked], rates[3, unchecked] = 0, 1
    if evidence.y.contradicted.any():
        return replace(found, confusions=model.confusions(found, scale))
    if model.is_rule.any() or evidence.y.label_errors:
        return found
    part = np.average(rates[1] / model.guess, weights=rates[0] * model.learns + 1e-9)
    fixed = np.full_like(model.bounds, _NEVER_WRONG)
    needed = part > _EVIDENT_PART and best - model.maximise(fixed)[2] > _EVIDENT_GAIN
    return replace(found, needed=bool(needed))


def wrong_shares(y: Labels, posterior: Floats) -> Floats:
    """For each statement, the probability (K, items) that lies on the classes it rules out."""
    said = y.statements
    line = np.repeat(np.arange(len(said)), np.diff(said.listed.indptr))
    listed = np.bincount(line, posterior[said.listed.indices, said.item[line]], len(said))
    return np.where(said.is_candidate_set, 1 - listed, listed).clip(0, 1)


def _normalised(logits: Floats) -> tuple[Floats, float]:
    """Probabilities, and the total of the logs of what they were divided by."""
    top = logits.max(axis=0)
    p = np.exp((logits - top).clip(-60))
    sums = p.sum(axis=0, dtype=np.float64)
    return p / sums, float((np.log(sums) + top).sum())


class _Likelihood:
    """The log-likelihood of the statements, by x: the weights, the lift and the scale's log."""

    def __init__(
        self, evidence: Evidence, whole: Labels, items: Bools, rows: Ints, z: Floats | None
    ) -> None:
        z, rows = None if z is None else z[:, items[rows]], rows[items[rows]]
        y, k = evidence.y, len(whole.classes)
        self._take_roll(whole, evidence.matrix is not None)
        # A lone statement without a prediction tells nothing of its labeller.
        said = y.statements
        others = np.setdiff1d(
            np.flatnonzero(items & (np.bincount(said.item, said.count, len(y)) > 1)), rows
        )
        others = others[:: len(others) * k // (2 * _MOST_CELLS) + 1]
        self._evidence = replace(evidence[np.append(rows, others)], labellers=None)
        self._z = np.empty((k, 0), np.float32) if z is None else z - z.mean(axis=0)
        left = ~np.asarray(y[:: len(y) * k // _MOST_CELLS + 1])
        shares = (left / left.sum(axis=1, keepdims=True).clip(1)).sum(axis=0) + 1
        self._shares = (shares / shares.sum()).astype(np.float32)

        self._said = said = self._evidence.y.statements
        self._by = self._labellers(np.zeros(len(self.names) + 2)).places(said)
        self._suggested = said.suggested(len(self._evidence)).T.toarray()
        # A rule that fires at random is wrong as often as the classes that it rules out occur.
        listed = said.listed @ self._shares
        out = np.where(said.is_candidate_set, 1 - listed, listed).clip(1e-6, 1 - 1e-6)
        self._guess = scipy.special.logit(np.where(self.is_rule[self._by], out, said.guess))
        self._counts = said.count * self._evidence.y.fallible(evidence.matrix is not None)

        self.checked = self._sum(self._counts)

    def _take_roll(self, whole: Labels, has_matrix: bool) -> None:
        said = whole.statements
        present = np.flatnonzero(np.bincount(said.annotator.codes))
        self.names: list[str] = said.annotator.categories[present].tolist()

        def total(values: Array) -> Array:
            return np.bincount(said.annotator.codes, said.count * values)[present]

        self.statements = total(np.ones(1))
        self.guess = total(said.guess) / self.statements
        self.learns = total(whole.fallible(has_matrix)) > 0
        self.is_rule = said.rules[present] & self.learns
        self._known = total(whole.known_rates()) / self.statements
        # A rule's firing is a function of the features, which a model learns and then confirms.
        # So it can't be believed beyond what its firing tells: the log of how rare that is.
        rarity = np.log(np.maximum(len(whole) / self.statements, 1))
        rule = np.stack([np.zeros_like(rarity), rarity], axis=1)
        self.bounds: Floats = np.where(self.is_rule[:, None], rule, [_LEAST, _MOST])

    def maximise(self, bounds: Floats) -> tuple[Labellers, float, float]:
        """The labellers within the bounds, the scale, and the log-likelihood with them."""
        bounds = np.vstack([bounds, [-8, 8], [-3, 3]])
        start = np.append(np.full(len(self.names), 3.0), [0, 0]).clip(*bounds.T)
        counts = self._sum(self._counts * scipy.special.expit(self._guess))
        unit = 1 / np.sqrt(1 + 0.1 * np.append(counts, [self._suggested.sum(), self._z.shape[1]]))

        def cost(x: Floats) -> tuple[float, Floats]:
            (value, gradient), (prior, pull) = self._at(x * unit), self._prior(x * unit)
            return prior - value, (pull - gradient) * unit

        # The others settle first. Else a surplus of yeses could pass for lying labellers.
        fixed = np.vstack([np.stack([start, start], axis=1)[:-2], bounds[-2:]])
        x, limits = start / unit, {"maxiter": 60, "gtol": 0.02, "ftol": 1e-8}
        for within in (fixed, bounds):
            within = within / unit[:, None]
            found = scipy.optimize.minimize(cost, x, jac=True, bounds=within, options=limits)
            x = found.x
        x = x * unit
        return self._labellers(x), float(np.exp(x[-1])), self._prior(x)[0] - found.fun

    def rates(self, found: Labellers, scale: float) -> Floats:
        """`Labellers.rates`. The intervals come from the posterior's curvature."""
        expit, logit, weights = scipy.special.expit, scipy.special.logit, found.weights
        wrong = wrong_shares(self._evidence.y, self._posterior(found, scale)[0])
        expected = expit(self._guess - weights[self._by])
        seen = self._sum(self._counts)
        # A rule's weight is capped, so its rate is counted instead.
        counted = np.where(self.is_rule[self._by], wrong, expected)
        rate = (self._sum(self._counts * counted) + expit(logit(self.guess) - weights)) / (seen + 1)
        told = self._sum(self._counts * (counted * (1 - counted) - wrong * (1 - wrong)))
        told = np.where(self.is_rule, 0, told.clip(0))
        unsure = _SPREAD**2 + _SPREAD_OF_MEAN**2 / (1 + told.sum())
        margin = 1.96 / np.sqrt(told + 1 / unsure)
        figures = expit(logit(rate.clip(1e-9, 1 - 1e-9)) + np.outer([0, -1, 1], margin))
        return np.vstack([self.statements, np.where(self.learns, figures, self._known)])

    def confusions(self, found: Labellers, scale: float) -> Floats | None:
        """Each labeller's habits in naming classes, by EM, shrunk to what their rate implies."""
        said, k, n = self._said, len(self._shares), len(self.names)
        votes = (said.source == Source.TRUE) & (self._counts > 0)
        if not votes.any() or n * k * k > _MOST_CELLS:
            return None
        cast = said.votes(self._by, votes, n, len(self._evidence))
        even = scipy.special.softmax(found.weights[:, None, None] * np.eye(k), axis=1)
        for _ in range(10):
            counts = (cast.T @ self._posterior(found, scale)[0].T).reshape(n, k, k)
            matrices = counts + _IMAGINED_VOTES * even
            habits = np.log(matrices / matrices.sum(axis=1, keepdims=True) / even)
            found = replace(found, confusions=habits.astype(np.float32))
        return found.confusions

    def _at(self, x: Floats) -> tuple[float, Floats]:
        """The log-likelihood, and its gradient."""
        each, scale = x[self._by], np.exp(x[-1])
        after, before, value = self._posterior(self._labellers(x), scale)
        # What makes the chances of all that a labeller might have said sum to 1.
        value -= self._counts @ (
            np.logaddexp(0, self._guess - each) + each * self._said.is_candidate_set
        )
        excess = scipy.special.expit(self._guess - each) - wrong_shares(self._evidence.y, after)
        after -= before
        others = (
            after[self._suggested].sum(),
            scale * (after[:, : self._z.shape[1]] * self._z).sum(),
        )
        return value, np.append(self._sum(self._counts * excess), others)

    def _prior(self, x: Floats) -> tuple[float, Floats]:
        """The cost of x, and its gradient."""
        weights, people = x[:-2], self.learns & ~self.is_rule
        pull = _SPREAD**2 / _SPREAD_OF_MEAN**2
        mean = (weights[people].sum() + pull * _USUAL) / (people.sum() + pull)
        away = (weights - np.where(people, mean, self.bounds[:, 1])) * self.learns
        others = x[-2:] * [0.2, 2]
        cost = (away @ away + pull * (mean - _USUAL) ** 2) / _SPREAD**2 + others @ x[-2:]
        return float(cost) / 2, np.append(away / _SPREAD**2, others)

    def _posterior(self, labellers: Labellers, scale: float) -> tuple[Floats, Floats, float]:
        """Each class's probability after the statements and before them, and the log-likelihood."""
        logits = np.repeat(np.log(self._shares)[:, None], len(self._evidence), axis=1)
        logits[:, : self._z.shape[1]] = np.float32(scale) * self._z
        after, said = _normalised(logits + replace(self._evidence, labellers=labellers).logs())
        before, asked = _normalised(logits + np.float32(labellers.lift) * self._suggested)
        return after, before, said - asked

    def _labellers(self, x: Floats) -> Labellers:
        return Labellers(self.names, x[:-2], np.empty((4, 0)), lift=float(x[-2]))

    def _sum(self, values: Floats) -> Array:
        return np.bincount(self._by, values, len(self.names))
