"""Put labels and predictions over the same classes, and learn the labels' errors from them."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Floats, Ints
from ruleout._labels.build import as_labels, mask_mentions
from ruleout._labels.classes import Mentions, class_array, mentions, sorted_classes
from ruleout._labels.estimation import fit_label_model
from ruleout._labels.label_model import LabelModel
from ruleout._labels.labels import Labels
from ruleout._labels.statements import Source
from ruleout._labels.trust import with_trust
from ruleout._labels.uniformity import FALSE_ALARMS
from ruleout._messages import check_lengths, listed
from ruleout.errors import InputError


def with_label_model(
    y: Any, predictions: Any, label_errors: Any = "auto"
) -> tuple[Any, Any, LabelModel, Floats | None]:
    """The labels, the predicted classes, the labels' errors, and any probabilities."""
    if len(getattr(predictions, "shape", ())) != 2 or predictions.shape[1] < 2:
        stated = y if label_errors == "auto" else with_trust(as_labels(y), label_errors)
        return stated, predictions, LabelModel(), None
    headings = getattr(predictions, "columns", None)
    is_named = isinstance(predictions, pd.DataFrame) and not isinstance(headings, pd.RangeIndex)
    y = as_labels(y, class_array(predictions.columns) if is_named else None)
    y, p = with_trust(y, label_errors), np.asarray(predictions)
    is_table = p.shape == y.shape and p.dtype.kind in "fiu"
    if not (is_table and (p >= 0).all() and np.allclose(p.sum(axis=1), 1, atol=0.02)):
        raise InputError(
            "The predictions must be one class a row, as `predict` gives them, or probabilities "
            f"of shape {y.shape} that sum to 1 in each row. A DataFrame may name the classes."
        )
    return y, y.classes[p.argmax(axis=1)], learn_errors(y, p, LabelModel()), p


def learn_errors(y: Labels, p: Floats, selected: LabelModel) -> LabelModel:
    """The label model of `y`, under the selection of another and probabilities (n, K).

    Those must not have seen the labels.
    """
    if not (rows := np.flatnonzero(y.labelled)).size:
        return selected
    # Corrections follow the noes on hard rows, where a model's own errors pass for wrong labels.
    statements = y.statements
    noes = statements.item[(statements.source == Source.ANSWER) & ~statements.is_candidate_set]
    corrections = (statements.source == Source.TRUE) & np.isin(statements.item, noes)
    trusted = statements.trusted | (corrections & ~statements.is_vote)
    y = replace(y, statements=replace(statements, trusted=trusted))
    model = LabelModel.of(y, selected.selection, selected.transition_matrix)
    rows = rows[:: len(rows) * len(y.classes) // 2**21 + 1]
    logits = np.log(p[rows] + 1e-12, dtype=np.float32).T
    return fit_label_model(model, y[rows], np.arange(len(rows)), logits)


def aligned(y: Any, predictions: list[Any], selection: Any) -> tuple[Labels, list[Ints], list[str]]:
    """The labels, each set of predictions as positions among their classes, and any notes.

    A predicted class that no label names joins the classes where chance explains its absence.
    Otherwise it was never on offer, the labels can't count against it, and its position is −1.
    """
    guesses = [_read(one) for one in predictions]
    predicted = list(dict.fromkeys(name for one in guesses for name in one.names))
    is_mask = not isinstance(y, Labels) and mask_mentions(y, "y", None) is not None
    bare = not is_mask and not isinstance(y, Labels)
    named = sorted_classes(mentions(y, "y").names) if bare else as_labels(y).classes
    if len(named) == 0:
        raise InputError("There is no usable label: every cell is blank. Label some rows.")
    spelled = {str(name) for name in named.tolist()}
    new = [name for name in predicted if str(name) not in spelled]
    other_type = {*map(type, new)}.isdisjoint(map(type, named.tolist()))
    if len(new) == len(predicted) > 1 and other_type and not is_mask:
        raise InputError(f"The predictions are {listed(new)}, but the labels name {listed(named)}.")
    if new and is_mask:
        raise InputError(
            f"The predictions name {listed(new)}, but the mask's columns are {listed(named)}. "
            "Name the columns: ruleout.labels(not_=mask, classes=[...])."
        )
    labels = as_labels(y, _joined(named, new) if new or bare else None)
    for one in guesses:
        check_lengths(y=len(labels), predictions=one.n_rows)
    if not new:
        return labels, [_columns(one, labels.classes) for one in guesses], []
    if not isinstance(selection, str):
        foreign = new if np.shape(selection)[:1] == (len(named),) else []
    else:
        foreign = _never_offered(labels, new, guesses[0] if bare else None)
    if foreign and len(named) + len(new) - len(foreign) >= 2:
        labels = as_labels(y, _joined(named, [name for name in new if name not in foreign]))
        note = (
            f"No label names the predicted {listed(foreign)}, so ruled-out labels can't check "
            "those predictions. If they are classes, list all the classes."
        )
    else:
        note = f"No label names the predicted {listed(new)}, taken here as further classes."
    notes = [note] if (labels.is_from(Source.COMPLEMENTARY)).any() else []
    return labels, [_columns(one, labels.classes) for one in guesses], notes


def _read(predictions: Any) -> Mentions:
    guesses = mentions(predictions, "predictions")
    counts = np.bincount(guesses.rows, minlength=guesses.n_rows)
    if (counts != 1).any():
        row = int(np.argmax(counts != 1))
        raise InputError(
            f"Row {row} of the predictions holds {counts[row]} classes. Give each row one, and "
            "leave rows without a prediction out of the labels too."
        )
    return guesses


def _joined(classes: Array, new: list[Any]) -> Array:
    """Sorted classes stay sorted, which is the order that a selection matrix is taken in."""
    names = classes.tolist()
    in_order = names == sorted_classes(names).tolist()
    return sorted_classes(names + new) if in_order else class_array(names + new)


def _columns(guesses: Mentions, classes: Array) -> Ints:
    position = {str(name): index for index, name in enumerate(classes.tolist())}
    position |= {name: index for index, name in enumerate(classes.tolist())}
    columns = [position.get(name, position.get(str(name), -1)) for name in guesses.names]
    return np.array(columns, dtype=np.int64)[guesses.codes]


def _never_offered(y: Labels, new: list[Any], guesses: Mentions | None) -> list[Any]:
    """The new classes that so many uniform draws would hardly have missed.

    Rows of a class never rule it out, so with `guesses`, the rows predicted as it don't count.
    """
    k = len(y.classes)
    expected = np.where(y.is_from(Source.COMPLEMENTARY), y.sizes / (k - 1), 0)
    own: dict[Any, float] = {}
    if guesses is not None:
        own = dict(zip(guesses.names, np.bincount(guesses.codes, expected), strict=True))
    limit = float(expected.sum()) - math.log(k / FALSE_ALARMS)
    return [name for name in new if own.get(name, 0) < limit]
