"""Fit a `LabelModel` by EM, from the annotators' agreement and from out-of-fold logits.

The E-step finds each item's class from its statements, and the M-step each annotator's error rate
from those classes. Without logits this is Dawid and Skene's method, with a prior that keeps it from
collapsing. The logits must be out-of-fold: a classifier agrees with the labels that it was trained
on, right or wrong.

An annotator's *guess rate* is how often they would be wrong if they knew nothing. Their *habit* is
how often they name each class. An item is *checked* if anyone but a rule speaks of it.
"""

from dataclasses import replace

import numpy as np
import scipy

from ruleout._arrays import Bools, Floats, Ints
from ruleout._labels.evidence import softmax
from ruleout._labels.label_model import LabelModel, count_votes
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source, Statements
from ruleout._labels.uniformity import exceeds_chance

_MOST_ITERATIONS, _TOLERANCE = 30, 1e-4
_MOST_CELLS = 2**22
# In statements: how far an annotator's habit and error rate are shrunk towards everyone's, and
# how far a confusion matrix is towards the one that those two imply.
_PRIOR_HABIT, _PRIOR_RATE, _PRIOR_CONFUSION = 5, 8, 30
# From so many votes, an item's voters are judged by each other alone. A voter that shares the
# classifier's features agrees with it whether right or not.
_ENOUGH_VOTES = 3
# The chance of a guess that EM starts from, for votes and for other statements.
_START_OF_VOTES, _START = 0.3, 0.01
# Fewer guesses than this are no sign of errors: a few rows of any data set defy their class.
_LEAST_GUESSING, _MOST_GUESSING = 0.03, 0.9
# The nats that guesses must add to be evident. A classifier's own rare, sure mistakes look like
# wrong true labels, so those need more.
_EVIDENT = {Source.COMPLEMENTARY: 2.0, Source.TRUE: 6.0}


def fit_label_model(
    model: LabelModel,
    y: Labels,
    rows: Ints | None = None,
    logits: Floats | None = None,
    weights: Floats | None = None,
) -> LabelModel:
    """The model with its annotators' errors learned from `y`, and from `logits` (K, `rows`).

    Each item counts by its entry in `weights`.
    """
    if rows is None or logits is None:
        rows, logits = np.empty(0, np.int64), np.empty((len(y.classes), 0), np.float32)
    step = logits.size // (_MOST_CELLS // 2) + 1
    rows, logits = rows[::step], logits[:, ::step] - logits[:, ::step].mean(axis=0)
    not_votes = (predicted := y[rows]).where(~predicted.statements.is_vote)
    guessing, scale = _profile_sources(model, not_votes, logits)

    em = _EM(model, y, rows, logits, scale, weights)
    model = em.start(guessing[:, 0])
    posterior = em.e_step(model)
    for _ in range(_MOST_ITERATIONS):
        model = em.m_step(model, posterior)
        previous, posterior = posterior, em.e_step(model)
        if np.abs(posterior - previous).sum() <= _TOLERANCE * posterior.shape[1]:
            break

    rates = em.error_rates(posterior)
    is_evident = (rates[1] > _LEAST_GUESSING * em.guess_rates) & (em.n_checked > 0)
    has_errors = bool(is_evident.any() or y.contradicted.any() or y.statements.is_vote.any())
    for source in (Source.ANSWER, Source.PARTIAL) if has_errors else ():
        share = em.share_of_guesses(rates[0], source)
        guessing[source] = np.minimum([share, 1.5 * share], _MOST_GUESSING)
    drawn = not_votes.is_from(Source.COMPLEMENTARY)
    avoids_lookalikes = exceeds_chance(not_votes[drawn], -logits.T[drawn])
    refuted = avoids_lookalikes and model.selection == "uniform"
    return replace(
        model,
        selection="unknown" if refuted else model.selection,
        # Models' scores have the classes' shares in them already.
        class_shares=None if (y.statements.source == Source.SCORE).any() else model.class_shares,
        error_rates=rates,
        has_errors=has_errors,
        guessing=guessing,
        avoids_lookalikes=avoids_lookalikes,
    )


class _EM:
    """The items that tell something of their annotators, and the two steps on them."""

    def __init__(
        self,
        model: LabelModel,
        y: Labels,
        rows: Ints,
        logits: Floats,
        scale: float,
        weights: Floats | None,
    ) -> None:
        self._model, self._scale, k = model, scale, len(y.classes)
        self._known_rates = _known_rates(model, y)
        y = y[items := _pick_items(y, rows)]
        # A model that gives scores is rated by its best classes. Its runners-up say more of its
        # habits than a confusion matrix would.
        is_score = y.statements.source == Source.SCORE
        scorers = np.unique(model.positions(y.statements)[is_score])
        self._y = y = y.where(~is_score)

        # For each statement: who made it, and how much it counts towards their error rate.
        self._statements = statements = y.statements
        self._annotator = model.positions(statements)
        self._counts = statements.count * model.is_fallible(y)
        if weights is not None:
            self._counts *= weights[items][statements.item]

        # Rules share their cues, with each other and with a classifier that learned from them.
        # So their agreement shows little, and only others can check them.
        self._is_rule = self._totals(statements.source == Source.RULE) > 0
        by_others = ~self._is_rule[self._annotator]
        is_checked = np.bincount(statements.item, by_others, len(y)) > 0
        self._is_sample = is_checked & model.checks_cover_classes
        self._checks = self._counts * (by_others | self._is_sample[statements.item])
        self.n_checked = self._totals(self._checks)

        # An item's prior is a weighted sum of the classifier's logits and of what was suggested.
        votes = count_votes(y.without_overruled)
        self._has_logits = (np.arange(len(y)) < len(rows)) & (votes < _ENOUGH_VOTES)
        self._has_logits &= is_checked
        padded = np.pad(logits, [(0, 0), (0, len(y) - len(rows))]) * self._has_logits
        self._features = np.stack([padded, statements.suggested(len(y)).T.toarray()])

        # Those who name the true class have a habit, and a confusion matrix if there is room.
        self._has_habit = (statements.source == Source.TRUE) & (self._counts > 0)
        self._has_habit &= statements.is_vote | statements.has_annotator
        voters = self._has_habit & ~np.isin(self._annotator, scorers)
        has_room = len(model.annotators) * k * k <= _MOST_CELLS
        self._votes = model.vote_counts(y, voters) if voters.any() and has_room else None
        self._update_guess_rates(np.full(k, 1 / k))

    def start(self, guessing: Floats) -> LabelModel:
        """A model in which the statements of each source are guesses with the chance given."""
        statements = self._statements
        chances = np.maximum(guessing, _START)[statements.source]
        contradicted = self._y.without_overruled.contradicted
        chances[statements.is_vote | contradicted[statements.item]] = _START_OF_VOTES
        chances = self._totals(self._counts * chances) + _START
        chances /= self._totals(self._counts) + 1
        weights = self._weights_at(chances * self.guess_rates)
        cleared = {"confusions": None, "class_shares": None, "suggestion_weight": 0.0}
        return replace(self._model, weights=weights, has_errors=True, **cleared)  # type: ignore[arg-type]

    def e_step(self, model: LabelModel) -> Floats:
        """Each item's posterior (K, n)."""
        return softmax(self._prior_logits(model) + model.log_likelihoods(self._y))

    def m_step(self, model: LabelModel, posterior: Floats) -> LabelModel:
        """The parameters that best explain the statements, were the classes as in `posterior`."""
        shares = (posterior @ self._is_sample + 1) / (self._is_sample.sum() + len(posterior))
        self._update_guess_rates(shares)
        rates = self._shrunk_rates(self._checks, _chance_wrong(self._statements, posterior))
        weights = self._weights_at(rates)
        return replace(
            model,
            class_shares=shares,
            weights=weights,
            confusions=self._fit_confusions(posterior, rates, weights),
            suggestion_weight=self._fit_coefficients(model, posterior),
        )

    def error_rates(self, posterior: Floats) -> Floats:
        """`LabelModel.error_rates`. The intervals come from the observed information."""
        wrong = _chance_wrong(self._statements, posterior)
        rates = self._shrunk_rates(self._counts, wrong)
        information = self._totals(self._checks * (wrong - rates[self._annotator]) ** 2)
        margin = 1.96 / np.sqrt(information + np.where(self._is_rule, 1e-4, 0.2))
        figures = scipy.special.expit(scipy.special.logit(rates) + np.outer([0, -1, 1], margin))
        # Where no error was seen, that interval is too narrow, and the rule of three holds.
        figures[2] = figures[2].clip(np.minimum(3 / self.n_checked.clip(1), self.guess_rates))
        return np.where(np.isnan(self._known_rates), figures, self._known_rates)

    def share_of_guesses(self, rates: Floats, source: Source) -> float:
        """The share of a source's statements that are guesses, at these error rates."""
        counts = self._totals(self._counts * (self._statements.source == source))
        return float(counts @ rates / max(counts @ self.guess_rates, 1e-9))

    def _update_guess_rates(self, shares: Floats) -> None:
        """How often each annotator would be wrong if their statements went to random items.

        Someone who always names the commonest class is often right, and yet knows nothing.
        """
        statements = self._statements
        on_listed = statements.listed @ shares
        by_habit = np.where(statements.is_candidate_set, 1 - on_listed, on_listed)
        uses_habit = self._has_habit | self._is_rule[self._annotator]
        guess = np.where(uses_habit, by_habit, statements.guess)
        for_absentees = guess.mean() if guess.size else 0.5
        totals = self._totals(statements.count * guess) + 1e-6 * for_absentees
        self.guess_rates = (totals / (self._totals(statements.count) + 1e-6)).clip(1e-6, 1 - 1e-6)

    def _shrunk_rates(self, counts: Floats, wrong: Floats) -> Floats:
        """Each annotator's expected share of wrong statements, shrunk towards a prior."""
        n, n_wrong, people = self._totals(counts), self._totals(counts * wrong), ~self._is_rule
        overall = (n_wrong[people].sum() + 0.1) / (n[people] @ self.guess_rates[people] + 1)
        prior = min(overall, 1) * self.guess_rates
        # Among many people, one who always says the same is likely another person, and no rule.
        made = self._model.n_statements
        like_people = made[people].sum() / made.sum()
        of_rules = scipy.special.expit(scipy.special.logit(self.guess_rates) - self._most_for_rules)
        prior = np.where(people, prior, like_people * prior + (1 - like_people) * of_rules)
        rates = (n_wrong + _PRIOR_RATE * prior) / (n + _PRIOR_RATE)
        # One annotator may be no good. If all seem so, the logits are.
        if overall > _MOST_GUESSING:
            rates = np.minimum(rates, _MOST_GUESSING * self.guess_rates)
        return rates.clip(1e-9, 1 - 1e-9)

    @property
    def _most_for_rules(self) -> Floats:
        """The most that each may weigh if it is a rule: −log(the share of items that it fires on).

        A rule's firing is a function of the features, which a classifier learns and then confirms.
        So a rule can't be believed beyond what its firing tells.
        """
        return np.log(np.maximum(self._model.n_items / self._model.n_statements, 1))

    def _weights_at(self, rates: Floats) -> Floats:
        weights = scipy.special.logit(self.guess_rates) - scipy.special.logit(rates)
        return np.where(self._is_rule, weights.clip(0, self._most_for_rules), weights)

    def _fit_confusions(self, posterior: Floats, rates: Floats, weights: Floats) -> Floats | None:
        """Each voter knows the class with some chance, and otherwise votes by habit.

        That matrix is the prior of their expected counts. The counts never outweigh it, since
        voters who share a bias would confirm each other without limit.
        """
        if self._votes is None:
            return None
        k = len(posterior)
        counts = (self._votes.T @ posterior.T).reshape(-1, k, k)
        own = counts.sum(axis=2)
        habits = own + _PRIOR_HABIT * (own.sum(axis=0) + 1) / (own.sum() + k)
        habits /= habits.sum(axis=1, keepdims=True)
        # Below 0, a voter avoids the class: at most so far that they never name it.
        least = -(habits / (1.01 - habits)).min(axis=1)
        knows = (1 - rates / self.guess_rates).clip(least)[:, None, None]
        counts /= _PRIOR_CONFUSION + counts.sum(axis=1, keepdims=True)
        matrices = counts + knows * np.eye(k) + (1 - knows) * habits[:, :, None]
        logs = np.log(matrices / matrices.sum(axis=1, keepdims=True))
        logs -= weights[:, None, None] * np.eye(k)
        return (logs * own.any(axis=1)[:, None, None]).astype(np.float32)

    def _prior_logits(self, model: LabelModel) -> Floats:
        logits = np.float32(self._scale) * self._features[0]
        if model.class_shares is not None:
            logits += np.outer(np.log(model.class_shares, dtype=np.float32), ~self._has_logits)
        return logits

    def _fit_coefficients(self, model: LabelModel, posterior: Floats) -> float:
        """A step of Newton's method on the logits' scale, and on the weight of a suggestion."""
        features, now = self._features, np.array([self._scale, model.suggestion_weight])
        if not features.any():
            return 0.0
        p = softmax(self._prior_logits(model) + np.float32(now[1]) * features[1])
        centred = (features - (features * p).sum(axis=1, keepdims=True)).reshape(2, -1)
        gradient = centred @ posterior.ravel() - (now - [1, 0])
        hessian = (centred * p.ravel()) @ centred.T + np.eye(2)
        scale, weight = now + np.linalg.solve(hessian, gradient).clip(-1, 1)
        self._scale = max(scale, self._scale / 2)
        return float(weight)

    def _totals(self, values: Floats | Bools) -> Floats:
        """The sum of the statements' values for each annotator."""
        known = self._annotator >= 0
        sums = np.bincount(self._annotator[known], values[known], len(self._model.annotators))
        return sums.astype(np.float64)


def _pick_items(y: Labels, rows: Ints) -> Ints:
    """The predicted `rows`, then a sample of the items whose statements can be compared."""
    several = np.bincount(y.statements.item, y.statements.count, len(y)) > 1
    others = np.setdiff1d(np.flatnonzero(several | (count_votes(y) > 0)), rows)
    return np.append(rows, others[:: len(others) * len(y.classes) // _MOST_CELLS + 1])


def _known_rates(model: LabelModel, y: Labels) -> Floats:
    """For each annotator, the error rate that trust, the user or a matrix fixes; else NaN."""
    statements, n = y.statements, len(model.annotators)
    rate = y.label_errors
    if rate is None and model.transition_matrix is not None:
        rate = float(model.transition_matrix.diagonal().mean())
    rates = np.where(model.is_fallible(y), np.nan, np.where(statements.trusted, 0.0, rate or 0.0))
    positions = model.positions(statements) + 1
    counts = np.bincount(positions, minlength=n + 1)[1:]
    return np.bincount(positions, rates, n + 1)[1:] / np.where(counts, counts, np.nan)


def _chance_wrong(statements: Statements, posterior: Floats) -> Floats:
    """For each statement, the probability that lies on the classes that it rules out."""
    listed = statements.listed
    line = np.repeat(np.arange(len(statements)), np.diff(listed.indptr))
    on_listed = np.bincount(line, posterior[listed.indices, statements.item[line]], len(statements))
    return np.where(statements.is_candidate_set, 1 - on_listed, on_listed).clip(0, 1)


def _profile_sources(model: LabelModel, y: Labels, logits: Floats) -> tuple[Floats, float]:
    """`LabelModel.guessing` for complementary and true labels, and the logits' scale with it.

    One such label tells so little of its own error that EM would barely move. So EM starts here.
    """
    guessing, scale = np.zeros((len(Source), 2)), 1.0
    in_doubt = y.labelled & (np.bincount(y.statements.item, ~model.is_fallible(y), len(y)) == 0)
    for source, evident in _EVIDENT.items():
        rows = np.flatnonzero(in_doubt & y.is_from(source) & (y.sizes > 0))
        if not (rows := rows[:: len(rows) // 30_000 + 1]).size:
            continue
        best, highest, gain, best_scale = _profile_guessing(logits[:, rows], np.asarray(y[rows]).T)
        if (gain > evident and best >= _LEAST_GUESSING) or y.contradicted[rows].any():
            guessing[source], scale = (best, highest), best_scale
        elif source == Source.COMPLEMENTARY:
            guessing[source, 1] = highest
    return guessing, scale


def _profile_guessing(logits: Floats, mask: Bools) -> tuple[float, float, float, float]:
    """The likeliest chance of a guess, its upper 95% bound, its gain in nats, and the scale.

    It tries a grid of both. Guesses show up because they rule out even the surest predictions.
    """
    chances = np.append(0, np.geomspace(0.002, _MOST_GUESSING, 60))
    scales = np.exp(np.linspace(-1.5, 2, 29))
    candidates = (~mask).astype(np.float32)
    by_chance, fits = candidates.mean(axis=0), np.empty((len(scales), len(chances)))
    for fit, scale in zip(fits, scales, strict=True):
        ratios = (softmax(np.float32(scale) * logits) * candidates).sum(axis=0) / by_chance + 1e-9
        mixed = ratios + np.outer(chances.astype(np.float32), 1 - ratios)
        fit[:] = np.log(mixed).sum(axis=1, dtype=np.float64)
    profile = fits.max(axis=0)
    best = int(profile.argmax())
    highest = chances[profile > profile[best] - 1.92].max()
    return chances[best], highest, profile[best] - profile[0], scales[fits[:, best].argmax()]
