"""Learn the labellers' reliability and the models in turn."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ruleout._arrays import Floats
from ruleout._fit.ensemble import BaseModel, compete, out_of_fold, weighed
from ruleout._fit.job import Sample
from ruleout._labels.evidence import Evidence
from ruleout._labels.labellers import Labellers
from ruleout._labels.reliability import learn_labellers
from ruleout._labels.statements import Source
from ruleout._learners.protocol import Problem
from ruleout._learners.registry import Data
from ruleout._messages import shown

_MOST_ROUNDS = 3
# Models are trained again while the evidence moves by this part of what it tells.
_WORTH_A_ROUND = 0.04


def by_agreement(evidence: Evidence, sample: Sample) -> Evidence:
    """The evidence to start from. Before there is a model, only contradictions show errors."""
    said = evidence.y.statements
    each = np.bincount(said.item, said.count)
    # Where few items have a second statement, those may be the doubted ones, and no fair sample.
    telling = evidence.y.contradicted.any() and (each > 1).sum() >= (each == 1).sum()
    if not (telling or (said.source == Source.VOTE).any()):
        return evidence
    return replace(evidence, labellers=learn_labellers(evidence, sample.whole))


def reweighed(
    tried: list[BaseModel], data: Data, sample: Sample, problem: Problem
) -> tuple[list[BaseModel], Problem]:
    """The models that have a say, and the problem with the labellers that they bear out."""
    bases = weighed(tried, problem)
    for done in range(1, _MOST_ROUNDS + 1):
        before = problem.evidence
        z = out_of_fold(bases, problem) if problem.validation.size else None
        labellers = learn_labellers(before, sample.whole, problem.validation, z)
        problem = replace(problem, evidence=replace(before, labellers=labellers))
        if not labellers.needed:
            break
        bases = weighed(tried, problem)
        in_time = 2 * sum(base.seconds for base in bases) < problem.deadline.left
        if done == _MOST_ROUNDS or z is None or problem.options.names_a_loss or not in_time:
            break
        if _movement(before[problem.validation], problem.validation_likelihoods) < _WORTH_A_ROUND:
            break
        tried = compete([base.family for base in bases], data, sample, problem) or tried
        bases = weighed(tried, problem)
    return bases, problem


def _movement(before: Evidence, likelihoods: Floats) -> float:
    old, new = (one / one.sum(axis=0) for one in (before.likelihoods, likelihoods))
    return float(np.abs(new - old).sum() / max(np.abs(old - 1 / len(old)).sum(), 1e-9))


def told_of(labellers: Labellers | None, known: bool) -> Iterator[str]:
    """What there is to say of wrong labels."""
    if labellers is None or not labellers.needed or known:
        return
    text = f"About {labellers.error_rate:.1%} of the statements seem wrong, and weigh less for it."
    if len(labellers.names) > 1:
        table = labellers.table()
        worst = table.loc[table["low"].idxmax()]
        text += (
            f" Of {len(table):,} labellers, {shown(worst.labeller)} stands out with "
            f"{worst.error_rate:.0%} ({worst.low:.0%} to {worst.high:.0%})."
        ) * bool(worst.low > labellers.error_rate)
    yield text
