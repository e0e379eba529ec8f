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
# In standard errors. With less from a kernel or an MLP, the classes' borders don't need both.
_LARGE_GAIN = 3.0
# As a share of all rows. So few more aren't worth training again for.
_FEW_ROWS = 0.08
_FEWEST_TO_JUDGE = 10  # In true labels.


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
        seconds = sum(base.seconds for base in self.pooled if not base.family.once)
        return 2 * seconds < self.problem.deadline.left and not self.problem.options.names_a_loss

    def can_refit(self, has_more_rows: bool, deadline: Deadline) -> bool:
        """Whether there are rows that the members haven't all seen, and time to train on them."""
        seconds = sum(base.seconds for base in self.pooled if base.trained.refit)
        unseen = self.problem.validation.size > _FEW_ROWS * len(self.problem)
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

    def retrain(self, data: TrainingSet) -> "Ensemble":
        """A round of EM: the pooled families train again, in the same folds, and are pooled."""
        kept = {base.family: base for base in self.pooled if base.family.once}
        again = fit_learners([base.family for base in self.pooled], data, self.problem, kept)
        return replace(self, base_models=again)

    def refit(self, data: TrainingSet) -> list[Member]:
        """The last step: no folds, all of `data`, the same weights. Costly members stay as is."""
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
                    members[turn] = replace(base.member, view=view, predictor=predictor)
                advance(1)
        return with_prior(members, self.prior)

    def describe(self) -> Iterator[str]:
        """Sentences for the summary. The last names the model."""
        if self.untried:
            yield f"The time limit left no room for: {', '.join(self.untried)}."
        for name in sorted({name for member in self.members for name in encoders_in(member.view)}):
            yield f"Predicting needs the encoder {name}; --encoder none fits a model without one."
        untuned = not any(base.family.once for base in self.base_models)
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
    suitable = suitable_families(data.traits, options)
    if cross_fit:
        suitable = [family for family in suitable if not family.split]
    first, *others = suitable
    families = [first, *_within_time(others, data, deadline.left - first.seconds(data.traits))]
    split = any(family.split for family in families)
    prior = None if first.split and not first.once else fit_name_prior(data, evidence)
    folds = make_folds(data.y.shape, data.groups, options.seed, split, cross_fit)
    checked = folds[0][data.y.is_checked[folds[0]]]
    if any(f.once for f in families) and checked.size and data.y[checked].worth >= _FEWEST_TO_JUDGE:
        folds = [checked]  # A tuned encoder can imitate any rule, so rules are no judge of it.
    elif first.once and len(checked) < len(folds[0]):
        families = suitable = [first]  # They would favour whichever family imitates them best.
    n_categories = len(data.views.columns.categories)
    problem = Problem(evidence, options, folds, prior_logits(prior, data), deadline, n_categories)
    problem = replace(problem, prior=prior, views=data.views)
    base_models = fit_learners(families, data, problem, {})
    tried = [base.family for base in base_models]
    untried = [f.name for f in suitable if f not in tried and not _is_skipped(f, base_models)]
    return Ensemble(problem, base_models, prior, [family.name for family in tried], untried)


def fit_learners(
    families: list[Family], data: TrainingSet, problem: Problem, kept: dict[Family, BaseModel]
) -> list[BaseModel]:
    """Train the families in turn, each in its share of the time. Pool those that add clearly."""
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
            if family in kept:
                base_models = _add_to_pool(problem, base_models, kept[family])
            elif in_time and not _is_skipped(family, base_models):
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


def _is_skipped(family: Family, earlier: list[BaseModel]) -> bool:
    """Whether one `smooth` family has gained too little to try another."""
    return family.smooth and any(b.family.smooth and b.gain < _LARGE_GAIN for b in earlier)


def _within_time(families: list[Family], data: TrainingSet, seconds: float) -> list[Family]:
    """Those of the families, in order, that can each have their least share of so much time."""
    kept: list[Family] = []
    for family in families:
        if _LEAST_SHARE_OF_TIME * sum(f.seconds(data.traits) for f in [*kept, family]) < seconds:
            kept.append(family)
    return kept


def _add_to_pool(problem: Problem, earlier: list[BaseModel], new: BaseModel) -> list[BaseModel]:
    """Measure a model's gain, and weigh all that gained clearly. The others get the weight 0."""
    pool = _sum_logits(earlier, problem) if earlier else None
    models = [*earlier, replace(new, gain=replace(problem, pool=pool).gain(new.trained.logits))]
    weights, added = np.zeros(len(models)), [base.gain >= CLEAR_GAIN for base in models]
    weights[added] = problem.fit_weights(base.trained.logits for base in compress(models, added))
    return [replace(base, weight=w) for base, w in zip(models, weights.tolist(), strict=True)]


def _sum_logits(base_models: list[BaseModel], problem: Problem) -> Floats:
    each = [base.weight * problem.with_offset(base.trained.logits) for base in base_models]
    return np.sum(each, axis=0, dtype=np.float32)
