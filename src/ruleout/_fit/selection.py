"""Decide how the drawn labels were picked: as the user says, or as the labels show."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ruleout._arrays import Floats
from ruleout._fit.job import Sample
from ruleout._fit.uniformity import is_biased
from ruleout._labels.evidence import Evidence
from ruleout._labels.selection import checked_matrix
from ruleout._labels.statements import Source
from ruleout._learners.folds import make_folds
from ruleout._learners.protocol import Deadline, Problem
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


def choose_selection(selection: Any, sample: Sample, deadline: Deadline) -> Selection:
    """The selection of the sample's drawn labels."""
    y, groups, options = sample.y, sample.groups, sample.options
    y = y.where(y.statements.source != Source.VOTE)
    if not isinstance(selection, str):
        return Selection("given", checked_matrix(selection, y.classes))
    if selection in ("uniform", "unknown"):
        return Selection(selection)
    drawn = (y.is_from(Source.COMPLEMENTARY)) & (y.sizes > 0)
    k = len(y.classes)
    if selection == "learn" and (not drawn.any() or k > _MOST_CLASSES_TO_LEARN):
        raise InputError(
            "Learning a selection matrix needs ruled-out labels (not answers or shortlists) of at "
            f"most {_MOST_CLASSES_TO_LEARN} classes. Leave the selection at auto."
        )
    if not drawn.any():
        return Selection("uniform")
    x = sample.features(sample.views.dense)
    if selection == "auto":
        if not is_biased(x[drawn], y[drawn], None if groups is None else groups[drawn]):
            return Selection("uniform")
        if np.mean(y.sizes[drawn]) >= max(k / 2, 2):
            return _unknown("They are taken for shortlists, as --one-of gives them")
        if k > _MOST_CLASSES_TO_LEARN or options.names_a_loss:
            return _unknown("The loss and the model assume that they are")

    from ruleout._fit.transition import learn_matrix

    folds = make_folds(y, groups, options.seed, single=True)
    problem = Problem(Evidence(y), options, folds, deadline=deadline)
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
