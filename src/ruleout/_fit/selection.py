"""Settle how the drawn labels were picked: as the user says, or as the labels show."""

from dataclasses import dataclass
from typing import Any

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.views import Views
from ruleout._fit.uniformity import is_biased
from ruleout._labels.labels import Labels
from ruleout._labels.selection import checked_matrix
from ruleout._labels.statements import Source
from ruleout._learners.protocol import Deadline, Options, Problem, make_folds
from ruleout._messages import warn
from ruleout.errors import InputError

SELECTIONS = ("auto", "uniform", "learn", "unknown")
_MOST_CLASSES_TO_LEARN = 100
_NOT_UNIFORM = "The labels aren't uniform: some classes are ruled out more often than chance allows"


@dataclass(frozen=True)
class Selection:
    """`name` is uniform, given, learned or unknown. The middle two have a `matrix`."""

    name: str
    matrix: Floats | None = None
    summary: tuple[str, ...] = ()


def settle(
    selection: Any,
    views: Views,
    rows: Ints,
    y: Labels,
    groups: Array | None,
    options: Options,
    deadline: Deadline,
) -> Selection:
    """The selection of `y`, which holds the labels of the views' `rows`."""
    if not isinstance(selection, str):
        return Selection("given", checked_matrix(selection, y.classes))
    if selection in ("uniform", "unknown"):
        return Selection(selection)
    drawn = y._origin == Source.DRAWN
    k = len(y.classes)
    if selection == "learn" and (not drawn.any() or k > _MOST_CLASSES_TO_LEARN):
        raise InputError(
            "Learning a selection matrix needs ruled-out labels (not answers or shortlists) of at "
            f"most {_MOST_CLASSES_TO_LEARN} classes. Leave the selection at auto."
        )
    if not drawn.any():
        return Selection("uniform")
    x = views.columns.through(views.dense)[rows]
    if selection == "auto":
        if not is_biased(x[drawn], y[drawn], None if groups is None else groups[drawn]):
            return Selection("uniform")
        if k > _MOST_CLASSES_TO_LEARN or options.loss not in ("auto", "likelihood"):
            return _unknown("The loss and the model assume that they are")

    from ruleout._fit.transition import learn_matrix

    problem = Problem(
        y, make_folds(y, groups, options.seed, single=True), options, deadline=deadline
    )
    found = learn_matrix(problem, x)
    if selection == "auto" and not found.beats_uniform:
        return _unknown("No selection matrix explained them better")
    told = [f"{_NOT_UNIFORM}, so a selection matrix was learned with the model."]
    if selection == "auto":
        warn(told[0])
    else:
        told = ["A selection matrix was learned with the model."]
    size = float(y.sizes[drawn].mean())
    if found.matrix.max(axis=1).mean() * size > (1 + size / (k - 1)) / 2:
        warn(
            "Rows that are alike mostly name the same class. If the labels say what the rows are, "
            "give them as true labels (--is) or as shortlists (--one-of)."
        )
    if found.doubtful:
        told.append(
            "The rows fall into groups, but which group is which class is in doubt, so whole "
            "classes may be swapped. A few true labels for each class would settle it. Without "
            "them, --selection uniform may do better; an audit of both models can tell."
        )
        warn(told[-1])
    return Selection("learned", found.matrix, tuple(told))


def _unknown(cause: str) -> Selection:
    told = (
        f"{_NOT_UNIFORM}. {cause}, so the model may be biased, and its accuracy can only be "
        "bounded. True labels or a selection matrix would help."
    )
    warn(told)
    return Selection("unknown", None, (told,))
