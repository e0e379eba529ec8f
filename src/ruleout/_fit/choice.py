"""Choose a model on rows in memory: the selection, the families that suit, and their weights."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ruleout._arrays import Floats, Ints
from ruleout._features.embedded import encoders_in
from ruleout._fit.ensemble import BaseModel, compete, out_of_fold, refitted, within
from ruleout._fit.job import Sample
from ruleout._fit.prior import name_prior, offset_by, with_prior
from ruleout._fit.reweighing import by_agreement, reweighed, told_of
from ruleout._fit.selection import Selection, choose_selection
from ruleout._labels.evidence import Evidence
from ruleout._labels.labellers import Labellers
from ruleout._learners.folds import make_folds, no_folds, one_split_will_do
from ruleout._learners.predictors import Member
from ruleout._learners.protocol import Deadline, Problem
from ruleout._learners.registry import Data, Family, plan
from ruleout.errors import InputError


@dataclass(frozen=True)
class Choice:
    """A model, and what there is to tell of it.

    Attributes:
        rows: Those that it was trained or chosen on; a sample of them, if they were streamed.
        bases: The members that were trained, with all that their learners found.
        problem: What those were trained on.
        prior: The member that goes by the classes' names, on top of which they were.
        untrained: Where they were streamed, the rows that only weighed the members.
    """

    members: list[Member]
    selection: Selection
    summary: list[str]
    history: dict[str, dict[str, list[float]]]
    rows: Ints
    bases: list[BaseModel] = field(default_factory=list)
    problem: Problem | None = None
    prior: Member | None = None
    labellers: Labellers | None = None
    untrained: Ints | None = None

    @property
    def out_of_fold(self) -> tuple[Ints, Floats]:
        """Some of the rows, and their logits (rows, K) from models that didn't see them."""
        if self.problem is None or not self.validated:
            return self.rows[:0], np.empty((0, 0), dtype=np.float32)
        return self.rows[self.problem.validation], out_of_fold(self.bases, self.problem).T

    @property
    def before_refit(self) -> list[Member]:
        """The members as they were chosen, when no row that was set aside had reached them."""
        members = [base.member for base in self.bases]
        return with_prior(members, self.prior) if members else self.members

    @property
    def validated(self) -> bool:
        """Whether some of the rows were kept from each of its models."""
        return self.problem is not None and bool(self.problem.validation.size)

    def can_refit(self, deadline: Deadline) -> bool:
        return 0 < sum(base.seconds for base in self.bases if base.trained.refit) < deadline.left

    def refitted(self, sample: Sample) -> "Choice":
        """The members trained anew on every row of a sample, with the settings that they chose."""
        assert self.problem is not None
        problem = replace(
            self.problem,
            evidence=replace(self.problem.evidence, y=sample.y, weights=sample.weights),
            folds=no_folds(),
            offset=offset_by(self.prior, sample),
        )
        members = [refitted(base, sample, problem) for base in self.bases]
        return replace(self, members=with_prior(members, self.prior), rows=sample.rows)


def choose(sample: Sample, selection: Any, deadline: Deadline, cross_fit: bool = False) -> Choice:
    """Train the families that suit the sample, and pool them by out-of-fold likelihood.

    With `cross_fit`, every row gets an out-of-fold prediction, whatever that costs.
    """
    y, options = sample.y, sample.options
    if not y.sizes.any():
        return _from_names(sample)
    data = Data(sample.views, len(y), len(y.classes), int((~sample.whole.labelled).sum()))
    planned = plan(data, options)
    if cross_fit:
        planned = [family for family in planned if not family.split]
    selected = choose_selection(selection, sample, deadline.share(0.5))
    evidence = by_agreement(Evidence(y, selected.matrix, weights=sample.weights), sample)
    families = within(planned, data, deadline)
    split = any(family.split for family in families)
    prior = None if split else name_prior(sample, evidence)
    single = split or one_split_will_do(y, len(families))
    problem = Problem(
        evidence,
        options,
        make_folds(y, sample.groups, options.seed, single, cross_fit),
        offset_by(prior, sample),
        deadline,
        len(sample.views.columns.categories),
    )
    tried = compete(families, data, sample, problem)
    bases, problem = reweighed(tried, data, sample, problem)
    labellers = problem.evidence.labellers
    members = with_prior([base.member for base in bases], prior)
    summary = [*selected.summary, *told_of(labellers, y.label_errors is not None)]
    summary += [*_asides(planned, tried, members), _mix(tried, bases, problem)]
    history = {base.family.name: base.trained.history for base in bases if base.trained.history}
    return Choice(
        members, selected, summary, history, sample.rows, bases, problem, prior, labellers
    )


def _from_names(sample: Sample) -> Choice:
    if (prior := name_prior(sample, Evidence(sample.y))) is None:
        raise InputError("There is no usable label: no row rules out a class. Label some rows.")
    summary = ["No row has a label, so the model goes by the classes' names alone."]
    return Choice([prior], Selection("uniform"), summary, {}, sample.rows)


def _asides(planned: list[Family], tried: list[BaseModel], members: list[Member]) -> Iterator[str]:
    if untried := [one.name for one in planned if one not in [base.family for base in tried]]:
        yield f"The time limit left no room for: {', '.join(untried)}."
    for name in sorted({name for member in members for name in encoders_in(member.view)}):
        yield f"Predicting needs the encoder {name}; --encoder none fits a model without one."


def _mix(tried: list[BaseModel], bases: list[BaseModel], problem: Problem) -> str:
    name = problem.options.loss_name
    loss = f"the loss {'likelihood' if name == 'auto' else name}" if name else "your loss"
    names = "" if problem.offset is None else ", with the classes' names as a prior"
    if len(tried) == 1:
        return f"Model: {tried[0].family.name}, trained with {loss}{names}."
    kept = {base.family.name: base.share for base in sorted(bases, key=lambda base: -base.share)}
    mix = ", ".join(f"{name} {share:.0%}" for name, share in kept.items())
    left = ", ".join(base.family.name for base in tried if base.family.name not in kept)
    how = "cross-fitted" if len(problem.folds) > 1 else "held-out"
    left = left and f" Tried and left out: {left}."
    return f"Model: {mix}, weighed by {how} likelihood{names}.{left}"
