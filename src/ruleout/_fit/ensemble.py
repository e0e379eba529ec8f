"""Train each family, and weigh the models by the likelihood of labels that they didn't see."""

import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ruleout._arrays import Floats
from ruleout._fit.job import Sample
from ruleout._learners.pooling import pooled
from ruleout._learners.predictors import Member
from ruleout._learners.protocol import Deadline, Problem, Trained
from ruleout._learners.registry import Data, Family
from ruleout._progress import progress

# Under a time limit, a later family starts only if it can have this part of its usual time.
_LEAST_PART = 0.25


@dataclass(frozen=True)
class BaseModel:
    """One family's model, the time that it took, and its share of the ensemble's say."""

    family: Family
    trained: Trained
    member: Member
    seconds: float
    share: float = 1.0


def within(families: list[Family], data: Data, deadline: Deadline) -> list[Family]:
    """The first family, and each later one that there is time for."""
    kept = families[:1]
    for family in families[1:]:
        later = sum(one.seconds(data) for one in [*kept[1:], family])
        if kept[0].seconds(data) + _LEAST_PART * later < deadline.left:
            kept.append(family)
    return kept


def compete(
    families: list[Family], data: Data, sample: Sample, problem: Problem
) -> list[BaseModel]:
    """Train each family, in its share of the time."""
    bases: list[BaseModel] = []
    # Quick families share one bar. A slow one shows its own.
    one_bar = len(families) > 1 and not any(family.split for family in families)
    options = replace(problem.options, verbose=problem.options.verbose and not one_bar)
    usual = [family.seconds(data) for family in families]
    races = data.races and problem.validation.size and families[0].learner == "linear:linear"
    with progress("Comparing models", sum(usual), problem.options.verbose and one_bar) as advance:
        for at, family in enumerate(families):
            # How many times longer than usual the work takes here. A second may go to imports.
            pace = sum(b.seconds for b in bases) / (sum(b.family.seconds(data) for b in bases) + 1)
            if problem.deadline.left < _LEAST_PART * usual[at] * pace:
                continue
            started, block = time.monotonic(), family.block(sample.views)
            x, part = sample.features(block), 2 * usual[at] / sum(usual[at:])
            own = replace(
                problem,
                deadline=problem.deadline.share(min(0.95, part if bases else max(part, 0.8))),
                options=options,
                unlabelled=partial(sample.unlabelled, block),
                rivals=tuple(problem.score(base.trained.logits) for base in bases if races),
            )
            trained = family.train(own, x)
            member = Member(family.name, block, trained.predictor, 1.0)
            bases.append(BaseModel(family, trained, member, time.monotonic() - started))
            advance(usual[at])
    return bases


def weighed(bases: list[BaseModel], problem: Problem) -> list[BaseModel]:
    """Those that have a say, with the weights under which their sum best explains the labels."""
    logits = [problem.shifted(base.trained.logits) for base in bases]
    sizes = weights = pooled(logits, problem.validation_likelihoods, problem.validation_weights)
    if problem.validation.size:
        sizes = weights * [max(float(z.std(axis=0).mean()), 1e-9) for z in logits]
    return [
        replace(base, member=replace(base.member, weight=float(weight)), share=float(share))
        for base, weight, share in zip(bases, weights, sizes / np.sum(sizes), strict=True)
        if weight
    ]


def out_of_fold(bases: list[BaseModel], problem: Problem) -> Floats:
    """The pool's logits (K, validation rows)."""
    each = [base.member.weight * problem.shifted(base.trained.logits) for base in bases]
    return np.sum(each, axis=0, dtype=np.float32)


def refitted(base: BaseModel, sample: Sample, problem: Problem) -> Member:
    """The member trained anew with the settings that it chose, where that costs little."""
    if base.trained.refit is None:
        return base.member
    block = base.family.block(sample.views)
    problem = replace(problem, unlabelled=partial(sample.unlabelled, block))
    predictor = base.trained.refit(problem, sample.features(block))
    return replace(base.member, view=block, predictor=predictor)
