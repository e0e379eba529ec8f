"""The label model that a fit starts from, and how it takes complementary labels to be drawn."""

from dataclasses import replace
from typing import Any

import numpy as np

from ruleout._arrays import Array, Ints
from ruleout._fit.job import TrainingSet
from ruleout._labels.estimation import fit_label_model
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._labels.selection import checked_matrix
from ruleout._labels.statements import Source
from ruleout._labels.uniformity import is_predictable
from ruleout._learners.protocol import Deadline
from ruleout._messages import listed, warn
from ruleout.errors import InputError

SELECTIONS = ("auto", "uniform", "learn", "unknown")
_MOST_CLASSES_TO_LEARN = 100
_NOT_UNIFORM = "The labels aren't uniform: some classes are ruled out more often than chance allows"


def initial_label_model(
    data: TrainingSet, selection: Any, deadline: Deadline
) -> tuple[LabelModel, list[str]]:
    """The model before there is a classifier, and sentences on it for the summary."""
    selected, notes = _choose_selection(data, selection, deadline)
    model = LabelModel.of(data.all_labels, selected.selection, selected.transition_matrix)
    model, statements = replace(model, temperature=selected.temperature), data.y.statements
    if (lacking := data.all_labels.unchecked_classes).size:
        notes.append(
            f"The labels beside the rules have too few rows of {listed(lacking)} to judge the "
            "rules or the model by. Label some random rows."
        )
    # Only disagreement shows errors now. Where few items have a second statement, those may be
    # the doubted ones, and no fair sample.
    counts = np.bincount(statements.item, statements.count)
    overlap = data.y.contradicted.any() and (counts > 1).sum() >= (counts == 1).sum()
    if overlap or statements.is_vote.any():
        model = fit_label_model(model, data.y, weights=data.weights)
    return model, notes


def _choose_selection(
    data: TrainingSet, selection: Any, deadline: Deadline
) -> tuple[LabelModel, list[str]]:
    """A model with the selection that is given, or that the labels show, and notes on it."""
    if not isinstance(selection, str):
        return LabelModel("given", checked_matrix(selection, data.y.classes)), []
    if selection in ("uniform", "unknown"):
        return LabelModel(selection), []
    drawn = data.y.where(data.y.statements.source == Source.COMPLEMENTARY)
    k, has_draws = len(drawn.classes), drawn.sizes.any()
    if selection == "learn" and (not has_draws or k > _MOST_CLASSES_TO_LEARN):
        raise InputError(
            "Learning a selection matrix needs ruled-out labels (not answers or shortlists) of at "
            f"most {_MOST_CLASSES_TO_LEARN} classes. Leave the selection at auto."
        )
    if not has_draws:
        return LabelModel(), []
    x = data.features(data.views.dense)
    if selection == "auto":
        rows = _independent_rows(drawn, x, data.groups)
        if not is_predictable(drawn[rows], x[rows]):
            return LabelModel(), []
        if drawn.statements.sizes.mean() >= max(k / 2, 2):
            return _give_up("They are taken for shortlists, as --one-of gives them")
        if k > _MOST_CLASSES_TO_LEARN or data.options.names_a_loss:
            return _give_up("The loss and the model assume that they are")

    from ruleout._fit.transition import count_matrix, search_matrix

    matrix, beats_uniform, names_in_doubt = search_matrix(data, x, deadline)
    model = LabelModel("learned", matrix)
    # Among raw pixels, a linear model is too weak to count by.
    if not beats_uniform and not data.traits.pixels:
        model, names_in_doubt = count_matrix(data, x, deadline), False
    elif not beats_uniform and selection == "auto":
        return _give_up("No selection matrix explained them better")
    notes = ["A selection matrix was learned with the model."]
    if selection == "auto":
        notes = [f"{_NOT_UNIFORM}, so a selection matrix was learned with the model."]
        warn(notes[0])
    size = float(drawn.statements.sizes.mean())
    if matrix.max(axis=1).mean() * size > (1 + size / (k - 1)) / 2:
        warn(
            "Rows that are alike mostly name the same class. If the labels say what the rows are, "
            "give them as true labels (--is) or as shortlists (--one-of)."
        )
    if names_in_doubt:
        notes.append(
            "The rows fall into groups, but which group is which class is in doubt, so whole "
            "classes may be swapped. A few true labels for each class would settle it. Without "
            "them, --selection uniform may do better; an audit of both models can tell."
        )
        warn(notes[-1])
    return model, notes


def _independent_rows(y: Labels, x: Array, groups: Ints | None) -> Ints:
    """One labelled row of each group and of each set of copies, whose labels may be copies too."""
    rows = np.flatnonzero(y.sizes)
    if groups is not None:
        rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
    sketch = x[rows, :64].round(3).astype(np.float64) * np.sqrt(np.arange(2, 66))[: x.shape[1]]
    distinct = np.unique(sketch.sum(axis=1), return_index=True)[1]
    # Rows that recur very often are rather separate cases of a few kinds.
    return np.sort(rows[distinct]) if 10 * len(distinct) >= len(rows) else rows


def _give_up(cause: str) -> tuple[LabelModel, list[str]]:
    note = (
        f"{_NOT_UNIFORM}. {cause}, so the model may be biased, and its accuracy can only be "
        "bounded. True labels or a selection matrix would help."
    )
    warn(note)
    return LabelModel("unknown"), [note]
