"""Train the candidates, pool them by held-out likelihood, and refit those that count."""

import time
from dataclasses import dataclass, replace

import numpy as np

from ruleout._arrays import Ints
from ruleout._features.columns import Matrix
from ruleout._features.views import Views
from ruleout._learners.pooling import pooled
from ruleout._learners.predictors import Member
from ruleout._learners.protocol import Deadline, Problem, Trained
from ruleout._learners.registry import Candidate
from ruleout._progress import progress

# Under a time limit, a later candidate starts only if it can have this part of its usual time.
_LEAST_PART = 0.25


@dataclass(frozen=True)
class Entry:
    """A trained candidate. Its `share` of the say is 0 where pooling left it out."""

    candidate: Candidate
    trained: Trained
    seconds: float
    weight: float = 1.0
    share: float = 1.0


def features(candidate: Candidate, views: Views, rows: Ints) -> Matrix:
    """The candidate's view of some of the views' rows."""
    x = views.columns.through(candidate.view(views))
    return x if len(rows) == x.shape[0] else x[rows]


def within(candidates: list[Candidate], deadline: Deadline) -> list[Candidate]:
    """The first candidate, and each later one that there is time for."""
    kept = candidates[:1]
    for candidate in candidates[1:]:
        later = sum(one.seconds for one in [*kept[1:], candidate])
        if kept[0].seconds + _LEAST_PART * later < deadline.left:
            kept.append(candidate)
    return kept


def compete(candidates: list[Candidate], views: Views, rows: Ints, problem: Problem) -> list[Entry]:
    """Train each candidate on `problem`, whose rows are those of the views at `rows`."""
    entries: list[Entry] = []
    # Quick candidates share one bar. A slow one shows its own.
    one_bar = len(candidates) > 1 and not any(candidate.split for candidate in candidates)
    options = replace(problem.options, verbose=problem.options.verbose and not one_bar)
    total = sum(candidate.seconds for candidate in candidates)
    with progress("Comparing models", total, problem.options.verbose and one_bar) as advance:
        for at, candidate in enumerate(candidates):
            if entries and problem.deadline.left < _LEAST_PART * candidate.seconds * _pace(entries):
                continue
            started = time.monotonic()
            x = features(candidate, views, rows)
            part = 2 * candidate.seconds / sum(later.seconds for later in candidates[at:])
            deadline = problem.deadline.share(min(0.95, part if entries else max(part, 0.8)))
            trained = candidate.train(replace(problem, deadline=deadline, options=options), x)
            entries.append(Entry(candidate, trained, time.monotonic() - started))
            advance(candidate.seconds)
    return entries


def _pace(entries: list[Entry]) -> float:
    """How many times longer than usual the work takes here. A second may go to imports."""
    usual = sum(entry.candidate.seconds for entry in entries)
    return sum(entry.seconds for entry in entries) / (usual + 1)


def weighed(entries: list[Entry], problem: Problem) -> list[Entry]:
    """The entries with the weights under which their sum best explains the held-out labels."""
    if not problem.validation.size:
        return [
            replace(entry, weight=1 / len(entries), share=1 / len(entries)) for entry in entries
        ]
    logits = [problem.shifted(entry.trained.logits) for entry in entries]
    weights = pooled(logits, problem.validation_likelihoods)
    sizes = weights * [max(float(z.std(axis=0).mean()), 1e-9) for z in logits]
    return [
        replace(entry, weight=float(weight), share=float(share))
        for entry, weight, share in zip(entries, weights, sizes / np.sum(sizes), strict=True)
    ]


def members_of(entries: list[Entry], views: Views, prior: Member | None) -> list[Member]:
    """The entries that have a say. Each was trained on top of the prior, so that joins them."""
    members = [
        Member(
            entry.candidate.name, entry.candidate.view(views), entry.trained.predictor, entry.weight
        )
        for entry in entries
        if entry.weight
    ]
    if prior is None:
        return members
    return [*members, replace(prior, weight=sum(member.weight for member in members) or 1.0)]


def refitted(
    members: list[Member], entries: list[Entry], views: Views, rows: Ints, problem: Problem
) -> list[Member]:
    """The members trained anew on `problem` with the settings that they chose, where they can."""
    result = list(members)
    for at, entry in enumerate(entry for entry in entries if entry.weight):
        if entry.trained.refit is not None:
            predictor = entry.trained.refit(problem, features(entry.candidate, views, rows))
            result[at] = replace(members[at], view=entry.candidate.view(views), predictor=predictor)
    return result
