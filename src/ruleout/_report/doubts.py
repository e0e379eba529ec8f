"""The labels to check: those that rule out the prediction of a model that didn't see the row."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ruleout._arrays import Bools, Floats, Ints
from ruleout._io.cells import as_text, is_tensor
from ruleout._io.table import Table
from ruleout._labels.labels import Labels
from ruleout._report.words import statement

MOST_ROWS = 25
MOST_COLUMNS = 6


@dataclass(frozen=True)
class Doubts:
    """How many rows are doubted, how many more are `checked`, and the worst with a few cells."""

    total: int
    checked: int
    columns: list[str]
    rows: list[dict[str, Any]]


def checked_rows(y: Labels) -> Bools:
    """The rows with a trusted statement. A person has checked those, so they aren't doubted."""
    return np.bincount(y.statements.item, y.statements.trusted, len(y)) > 0


def doubts(
    table: Table,
    y: Labels,
    probabilities: Floats,
    kinds: Mapping[str, str],
    pictures: Callable[[Ints], list[list[str]]],
) -> Doubts:
    """The doubted rows, with the least probability left for their label first."""
    predicted = probabilities.argmax(axis=1)
    disputed, checked = y.excludes(predicted) | y.contradicted, checked_rows(y)
    doubted = np.flatnonzero(disputed & ~checked)
    left = np.zeros(len(doubted))
    for rows, mask in y[doubted].blocks():
        # True labels may name further classes, which the model doesn't know.
        left[rows] = (probabilities[doubted[rows]] * ~mask[:, : probabilities.shape[1]]).sum(axis=1)
    left[y.contradicted[doubted]] += 1  # Those come last, as the fit has weighed them already.
    surest = doubted[np.argsort(left, kind="stable")[:MOST_ROWS]]
    names = map(table.find, sorted(kinds, key=lambda name: kinds[name] not in ("text", "image")))
    columns = [name for name in names if name and not is_tensor(table.columns[name])]
    shown = table.take(surest)
    cells = [as_text(shown.columns[name]).to_pylist() for name in columns[:MOST_COLUMNS]]
    listed = [
        {
            "name": shown.numbers[line],
            "label": statement(y, row),
            "prediction": y.classes[predicted[row]],
            "confidence": probabilities[row, predicted[row]],
            "pictures": own,
            "cells": [column[line] for column in cells],
        }
        for line, (row, own) in enumerate(zip(surest, pictures(surest), strict=True))
    ]
    return Doubts(len(doubted), int((disputed & checked).sum()), columns[:MOST_COLUMNS], listed)
