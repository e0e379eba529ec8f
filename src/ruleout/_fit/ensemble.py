"""Train the families that suit the data, and pool them by out-of-fold likelihood."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress

import numpy as np

from ruleout._arrays import Floats, Ints
from ruleout._features.columns import Block
from ruleout._features.embedded import encoders_in
from ruleout._fit.class_names import fit_name_prior, prior_logits, with_prior
from ruleout._fit.job import TrainingSet
from ruleout._labels.evidence import Evidence
from ruleout._learners.predictors import Member
from ruleout._learners.protocol import (
    CLEAR_GAIN,
    Deadline,
    History,
    Problem,
    Trained,
    make_folds,
    no_folds,
)
from ruleout._learners.registry import Family, suitable_families
from ruleout._messages import progress

# Under a time limit, a later family starts only if it can have this share of its usual time.
_LEAST_SHARE_OF_TIME = 0.25
# In standard errors, what a kernel or an MLP adds to the families before it, and to all others.
# With less, the classes' borders don't need both.
_LARGE_GAIN, _OWN_GAIN = 3.0, 2.0
# A smaller share of rows that the members haven't seen isn't worth training again for.
_SHARE_TO_REFIT_FOR = 0.08


@dataclass(frozen=True)
class BaseModel:
    """One family's model. `gain` is what it added to those before it, in standard errors."""

    family: Family
    trained: Trained
    view: Block
    seconds: float
    gain: float = 0.0
    weight: float = 0.0

    @property
    def member(self) -> Member:
        return Member(self.family.name, self.view, self.trained.predictor, self.weight)


@dataclass(frozen=True)
class Ensemble:
    """Base models, and the problem that they are weighed on.

    Attributes:
        prior: The member that goes by the classes' names, on top of which they were trained.
        tried: The names of all the families that were trained, in any round.
        untried: Those for which a time limit left no room.
    """

    problem: Problem
    base_models: list[BaseModel]
    prior: Member | None
    tried: list[str]
    untried: list[str]

    @property
    def pooled(self) -> list[BaseModel]:
        return [base for base in self.base_models if base.weight]

    @property
    def members(self) -> list[Member]:
        return with_prior([base.member for base in self.pooled], self.prior)

    @property
    def history(self) -> dict[str, History]:
        return {b.family.name: b.trained.history for b in self.pooled if b.trained.history}

    @property
    def out_of_fold(self) -> tuple[Ints, Floats]:
        """The validation rows, and the pool's logits (K, rows) for them."""
        return self.problem.validation, _sum_logits(self.pooled, self.problem)

    @property
    def can_retrain(self) -> bool:
        """Whether there is time to, and the learners would heed new evidence."""
        seconds = sum(base.seconds for base in self.pooled if not base.family.is_tuned)
        return 2 * seconds < self.problem.deadline.left and not self.problem.options.names_a_loss

    def can_refit(self, has_more_rows: bool, deadline: Deadline) -> bool:
        """Whether there are rows that the members haven't all seen, and time to train on them."""
        seconds = sum(base.seconds for base in self.pooled if base.trained.refit)
        unseen = self.problem.validation.size > _SHARE_TO_REFIT_FOR * len(self.problem)
        return (has_more_rows or unseen) and 0 < seconds < deadline.left

    def with_evidence(self, evidence: Evidence) -> tuple["Ensemble", float]:
        """No training: only new pool weights. Also gives how far the evidence has moved."""
        rows, problem = self.problem.validation, replace(self.problem, evidence=evidence)
        change = evidence[rows].distance_from(self.problem.evidence[rows]) if rows.size else 0.0
        if not change:
            return replace(self, problem=problem), change
        base_models: list[BaseModel] = []
        for base in self.base_models:
            base_models = _add_to_pool(problem, base_models, base)
        return replace(self, problem=problem, base_models=base_models), change

    def calibrated(self, evidence: Evidence) -> "Ensemble":
        """With the one factor on all weights that suits this evidence best."""
        rows, z = self.out_of_fold
        problem = replace(self.problem, evidence=evidence, offset=None)
        scale = problem.fit_weights([z]).item() if rows.size else 1
        scaled = [replace(base, weight=scale * base.weight) for base in self.base_models]
        return replace(self, base_models=scaled)

    def retrain(self, data: TrainingSet) -> "Ensemble":
        """A round of EM: the pooled families train again, in the same folds, and are pooled."""
        pooled = {base.family: base for base in self.pooled}
        return replace(self, base_models=fit_learners([*pooled], data, self.problem, pooled))

    def refit(self, data: TrainingSet) -> list[Member]:
        """The last step: no folds, and all of `data`. Costly members stay as they are."""
        evidence = data.evidence(self.problem.evidence.label_model)
        offset = prior_logits(self.prior, data)
        problem = replace(self.problem, evidence=evidence, folds=no_folds(), offset=offset)
        problem = replace(problem, options=replace(problem.options, verbose=False))
        members = [base.member for base in self.pooled]
        with progress("Refitting", len(members), data.options.verbose) as advance:
            for turn, base in enumerate(self.pooled):
                if base.trained.refit:
                    view = base.family.view_of(data.views)
                    own = replace(problem, unlabelled=partial(data.unlabelled, view))
                    predictor = base.trained.refit(own, data.features(view))
                    # With less penalty or more rounds, its logits are larger than its folds'.
                    weight = base.weight / self.problem.refit_ratio**0.25
                    members[turn] = Member(base.family.name, view, predictor, weight)
                advance(1)
        return with_prior(members, self.prior)

    def describe(self) -> Iterator[str]:
        """Sentences for the summary. The last names the model."""
        if self.untried:
            yield f"The time limit left no room for: {', '.join(self.untried)}."
        for name in sorted({name for member in self.members for name in encoders_in(member.view)}):
            yield f"Predicting needs the encoder {name}; --encoder none fits a model without one."
        untuned = not any(base.family.is_tuned for base in self.base_models)
        if self.problem.options.model == "auto" and untuned and self.problem.views.text_encoder:
            yield "--model finetune trains the encoder too: slower, and often more accurate."
        prior = "" if self.prior is None else ", with the classes' names as a prior"
        if len(self.tried) == 1:
            loss = self.problem.options.loss_name
            loss = f"the loss {'likelihood' if loss == 'auto' else loss}" if loss else "your loss"
            yield f"Model: {self.tried[0]}, trained with {loss}{prior}."
            return
        logits = [_sum_logits([base], self.problem) for base in self.pooled]
        sizes = [z.std(axis=0).mean() + 1e-9 if z.size else 1 for z in logits]
        names = [base.family.name for base in self.pooled]
        shares = sorted(zip(np.divide(sizes, np.sum(sizes)), names, strict=True), reverse=True)
        how = "cross-fitted" if len(self.problem.folds) > 1 else "held-out"
        text = ", ".join(f"{name} {share:.0%}" for share, name in shares)
        text = f"Model: {text}, weighed by {how} likelihood{prior}."
        if left_out := [name for name in self.tried if name not in names]:
            text += f" Tried and left out: {', '.join(left_out)}."
        yield text


def fit_ensemble(
    data: TrainingSet, evidence: Evidence, deadline: Deadline, cross_fit: bool
) -> Ensemble:
    """With `cross_fit`, all rows are split into folds, and only families that take folds run."""
    options = data.options
    suitable = suitable_families(data.traits, options, evidence.can_check_rules)
    if cross_fit:
        suitable = [family for family in suitable if not family.split]
    first, *others = suitable
    families = [first, *_within_time(others, data, deadline.left - first.seconds(data.traits))]
    split = any(family.split for family in families)
    prior = None if first.split and not first.is_tuned else fit_name_prior(data, evidence)
    folds = make_folds(data.y.shape, data.groups, options.seed, split, cross_fit)
    n_categories = len(data.views.columns.categories)
    problem = Problem(evidence, options, folds, prior_logits(prior, data), deadline, n_categories)
    problem = replace(problem, prior=prior, views=data.views)
    if first.is_tuned and problem.is_judged_by_rules:
        families = suitable = [first]  # They would favour whichever family imitates them best.
    base_models = fit_learners(families, data, problem, {})
    tried = [base.family for base in base_models]
    left = [family for family in suitable if family not in tried and deadline.seconds is not None]
    untried = [family.name for family in left if not _is_skipped(problem, family, base_models)]
    return Ensemble(problem, base_models, prior, [family.name for family in tried], untried)


def fit_learners(
    families: list[Family], data: TrainingSet, problem: Problem, pooled: dict[Family, BaseModel]
) -> list[BaseModel]:
    """Train the families in turn, each in its share of the time. Pool those that add clearly.

    Those that the last round `pooled` have passed their trial.
    """
    base_models: list[BaseModel] = []
    # Quick families share one bar. A network that is slow, or alone, shows its own.
    one_bar = not any(family.split for family in families) and families[0].model != "mlp"
    options = replace(problem.options, verbose=problem.options.verbose and not one_bar)
    usual = [family.seconds(data.traits) for family in families]
    with progress("Training", sum(usual), problem.options.verbose and one_bar) as advance:
        for turn, family in enumerate(families):
            # How many times longer than usual the work takes here. A second may go to imports.
            expected = sum(base.family.seconds(data.traits) for base in base_models) + 1
            pace = sum(base.seconds for base in base_models) / expected
            in_time = not pace or _within_time([family], data, problem.deadline.left / pace)
            if family in pooled and family.is_tuned:
                base_models = _add_to_pool(problem, base_models, pooled[family])
            elif in_time and (family in pooled or not _is_skipped(problem, family, base_models)):
                share = 2 * usual[turn] / sum(usual[turn:])
                deadline = problem.deadline.share(min(0.95, share if turn else max(share, 0.8)))
                pool = _sum_logits(base_models, problem) if base_models else None
                own = replace(problem, deadline=deadline, options=options, pool=pool)
                base_models = _add_to_pool(problem, base_models, _fit_family(family, data, own))
            advance(usual[turn])
    return base_models


def _fit_family(family: Family, data: TrainingSet, problem: Problem) -> BaseModel:
    started, view = time.monotonic(), family.view_of(data.views)
    problem = replace(problem, unlabelled=partial(data.unlabelled, view))
    trained = family.train(problem, data.features(view))
    return BaseModel(family, trained, trained.view or view, time.monotonic() - started)


def _is_skipped(problem: Problem, family: Family, earlier: list[BaseModel]) -> bool:
    """Whether another `smooth` family gained little, or little beyond the trees."""
    alike = (base for base in earlier if base.family.with_rules == family.with_rules)
    if not (family.smooth and (trial := next((b for b in alike if b.family.smooth), None))):
        return False
    others = [base for base in earlier if base is not trial]
    return trial.gain < _LARGE_GAIN or _gain(problem, _weigh(problem, others), trial) < _OWN_GAIN


def _within_time(families: list[Family], data: TrainingSet, seconds: float) -> list[Family]:
    """Those of the families, in order, that can each have their least share of so much time."""
    kept: list[Family] = []
    for family in families:
        if _LEAST_SHARE_OF_TIME * sum(f.seconds(data.traits) for f in [*kept, family]) < seconds:
            kept.append(family)
    return kept


def _add_to_pool(problem: Problem, earlier: list[BaseModel], new: BaseModel) -> list[BaseModel]:
    new = replace(new, gain=_gain(problem, earlier, new), weight=0.0)
    return _weigh(problem, [*earlier, new]) if new.gain >= CLEAR_GAIN else [*earlier, new]


def _gain(problem: Problem, others: list[BaseModel], base: BaseModel) -> float:
    pool = _sum_logits(others, problem) if others else None
    return replace(problem, pool=pool).gain(base.trained.logits)


def _weigh(problem: Problem, models: list[BaseModel]) -> list[BaseModel]:
    """Fit the weights of those that gain clearly. The others get 0."""
    weights, added = np.zeros(len(models)), [base.gain >= CLEAR_GAIN for base in models]
    weights[added] = problem.fit_weights(base.trained.logits for base in compress(models, added))
    return [replace(base, weight=w) for base, w in zip(models, weights.tolist(), strict=True)]


def _sum_logits(base_models: list[BaseModel], problem: Problem) -> Floats:
    each = [base.weight * problem.with_offset(base.trained.logits) for base in base_models]
    return np.sum(each, axis=0, dtype=np.float32)
