"""From rows and labels to a model: set rows aside, settle the selection, compare, judge, refit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.columns import Columns
from ruleout._features.embedded import encoders_in
from ruleout._features.views import Views
from ruleout._fit.ensemble import Entry, compete, members_of, refitted, weighed, within
from ruleout._fit.prior import name_prior
from ruleout._fit.selection import Selection, settle
from ruleout._labels.labels import Labels
from ruleout._learners.predictors import Member, ensemble_logits
from ruleout._learners.protocol import (
    Deadline,
    Options,
    Problem,
    make_folds,
    no_folds,
    one_split_will_do,
    shuffled_units,
)
from ruleout._learners.registry import Candidate, plan
from ruleout._metrics.accuracy import Estimate, estimate_for
from ruleout.errors import InputError

_MOST_HELD_OUT = 10_000
_MOST_HELD_OUT_CELLS = 2**24
_FEWEST_HELD_OUT = 5


@dataclass(frozen=True)
class Learned:
    """A model, and what there is to tell of it.

    Attributes:
        trained: The rows that it was trained or chosen on.
        held_out: The rows that were set aside, and their probabilities before any refit.
    """

    members: list[Member]
    selection: Selection
    summary: list[str]
    history: dict[str, dict[str, list[float]]]
    estimate: Estimate | None
    trained: Ints
    held_out: tuple[Ints, Floats] | None


def learn(
    columns: Columns,
    y: Labels,
    groups: Array | None,
    options: Options,
    selection: Any,
    holdout: float,
    deadline: Deadline,
    refit: bool = True,
) -> Learned:
    """Fit a model. The `holdout` share of the labelled rows judges it and has no other say."""
    held = set_aside(y, groups, holdout, options.seed)
    kept = np.arange(len(y))
    if held.size:
        kept = np.setdiff1d(kept, held) if groups is None else kept[~np.isin(groups, groups[held])]
    views, known = Views(columns[kept], options.encoder), y[kept]
    rows = np.flatnonzero(known.sizes)
    own_groups = None if groups is None else groups[kept][rows]
    if not rows.size:
        return _from_names(views, known)

    planned = plan(views, len(rows), len(y.classes), options)
    settled = settle(selection, views, rows, known[rows], own_groups, options, deadline.share(0.5))
    candidates = within(planned, deadline)
    split = any(candidate.split for candidate in candidates)
    single = split or one_split_will_do(known[rows], len(candidates))
    problem = Problem(
        known[rows],
        make_folds(known[rows], own_groups, options.seed, single),
        options,
        settled.matrix,
        deadline=deadline,
        n_categories=len(columns.categories),
    )
    prior = None if split else name_prior(views, known, settled.matrix)
    problem = _with_prior(problem, prior, views, rows)
    entries = weighed(compete(candidates, views, rows, problem), problem)
    members = members_of(entries, views, prior)
    summary = [
        *settled.summary,
        *_asides(planned, entries, members),
        _choice(entries, problem, prior),
    ]

    estimate = held_out = None
    if held.size:
        estimate, held_out = judged(ensemble_logits(members, columns[held]), y, held, settled)

    trained = kept[rows]
    cost = sum(entry.seconds for entry in entries if entry.weight and entry.trained.refit)
    if refit and (held.size or problem.validation.size) and 0 < cost < deadline.left:
        views = Views(columns, options.encoder) if held.size else views
        trained = np.flatnonzero(y.sizes)
        problem = replace(problem, y=y[trained], folds=no_folds(), offset=None)
        problem = _with_prior(problem, prior, views, trained)
        members = refitted(members, entries, views, trained, problem)
    if held.size:
        summary.append(use_of_held_out(len(held), len(trained) > len(rows), entries))
    history = {
        e.candidate.name: e.trained.history for e in entries if e.weight and e.trained.history
    }
    return Learned(members, settled, summary, history, estimate, trained, held_out)


def set_aside(y: Labels, groups: Array | None, holdout: float, seed: int) -> Ints:
    """A random share of the labelled rows, in whole groups. None where too few would be left."""
    labelled = np.flatnonzero(y.sizes)
    most = min(_MOST_HELD_OUT, _MOST_HELD_OUT_CELLS // len(y.classes))
    share = min(holdout, most / max(len(labelled), 1))
    places = shuffled_units(len(labelled), None if groups is None else groups[labelled], [seed, 0])
    held = labelled[places < share]
    return held if _FEWEST_HELD_OUT <= len(held) <= len(labelled) - _FEWEST_HELD_OUT else held[:0]


def judged(
    logits: Floats, y: Labels, held: Ints, settled: Selection
) -> tuple[Estimate, tuple[Ints, Floats]]:
    """The `estimate` and `held_out` of `Learned`, from the logits of the rows set aside."""
    predictions = y.classes[logits.argmax(axis=1)]
    estimate = estimate_for(y[held], predictions, settled.name, settled.matrix)
    return estimate, (held, special.softmax(logits, axis=1).astype(np.float32))


def _from_names(views: Views, y: Labels) -> Learned:
    if (prior := name_prior(views, y, None)) is None:
        raise InputError("There is no usable label: no row rules out a class. Label some rows.")
    summary = ["No row has a label, so the model goes by the classes' names alone."]
    return Learned([prior], Selection("uniform"), summary, {}, None, np.empty(0, int), None)


def _with_prior(problem: Problem, prior: Member | None, views: Views, rows: Ints) -> Problem:
    if prior is None:
        return problem
    offset = ensemble_logits([prior], views.columns)[rows].T
    return replace(problem, offset=np.ascontiguousarray(offset, dtype=np.float32))


def _asides(planned: list[Candidate], entries: list[Entry], members: list[Member]) -> Iterator[str]:
    tried = [entry.candidate.name for entry in entries]
    if untried := [candidate.name for candidate in planned if candidate.name not in tried]:
        yield f"The time limit left no room for: {', '.join(untried)}."
    for name in sorted({name for member in members for name in encoders_in(member.view)}):
        yield f"Predicting needs the encoder {name}; --encoder none fits a model without one."


def _choice(entries: list[Entry], problem: Problem, prior: Member | None) -> str:
    loss = problem.options.loss
    loss = "likelihood" if loss == "auto" else getattr(loss, "name", loss)
    loss = f"the loss {loss}" if isinstance(loss, str) else "your loss"
    names = ", with the classes' names as a prior" if prior else ""
    chosen = sorted((entry for entry in entries if entry.weight), key=lambda entry: -entry.share)
    if len(entries) == 1:
        return f"Model: {entries[0].candidate.name}, trained with {loss}{names}."
    mix = ", ".join(f"{entry.candidate.name} {entry.share:.0%}" for entry in chosen)
    left = ", ".join(entry.candidate.name for entry in entries if not entry.weight)
    how = "cross-fitted" if len(problem.folds) > 1 else "held-out"
    return f"Model: {mix}, weighed by {how} likelihood{names}." + (
        f" Tried and left out: {left}." if left else ""
    )


def use_of_held_out(count: int, refit: bool, entries: list[Entry]) -> str:
    text = f"{count:,} rows were set aside to judge the model"
    stayed = [entry.candidate.name for entry in entries if entry.weight and not entry.trained.refit]
    if not refit:
        return f"{text}, and it wasn't trained on them."
    return f"{text}. It was then refitted on all rows" + (
        f", but for the {' and '.join(stayed)}." if stayed else "."
    )
