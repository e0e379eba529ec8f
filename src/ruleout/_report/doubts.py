"""The rows on which a statement rules out the prediction of a model that didn't see them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ruleout._arrays import Floats, Ints
from ruleout._io.cells import as_text
from ruleout._io.table import Table
from ruleout._labels.labels import Labels
from ruleout._report.words import statement

MOST_ROWS = 25
MOST_COLUMNS = 6


@dataclass(frozen=True)
class Doubts:
    """How many there are, and the surest of them with the cells of a few `columns`."""

    total: int
    columns: list[str]
    rows: list[dict[str, Any]]


def doubts(
    table: Table,
    y: Labels,
    probabilities: Floats,
    kinds: Mapping[str, str],
    pictures: Callable[[Ints], list[list[str]]],
) -> Doubts:
    """The doubted rows, with the least probability left for their label first."""
    predicted = probabilities.argmax(axis=1)
    doubted = np.flatnonzero(y.excludes(predicted) | y.contradicted)
    left = np.zeros(len(doubted))
    for rows, mask in y[doubted].blocks():
        # True labels may name further classes, which the model doesn't know.
        left[rows] = (probabilities[doubted[rows]] * ~mask[:, : probabilities.shape[1]]).sum(axis=1)
    left[y.contradicted[doubted]] += 1  # Those are plain to see, and weighed already.
    surest = doubted[np.argsort(left, kind="stable")[:MOST_ROWS]]
    telling = sorted(kinds, key=lambda name: kinds[name] not in ("text", "image"))
    found = filter(None, map(table.find, telling))
    columns = [name for name in found if not isinstance(table.columns[name], np.ndarray)]
    shown = table.take(surest)
    cells = [as_text(shown.columns[name]).to_pylist() for name in columns[:MOST_COLUMNS]]
    listed = [
        {
            "name": shown.numbers[at],
            "label": statement(y, row),
            "prediction": y.classes[predicted[row]],
            "confidence": probabilities[row, predicted[row]],
            "pictures": own,
            "cells": [column[at] for column in cells],
        }
        for at, (row, own) in enumerate(zip(surest, pictures(surest), strict=True))
    ]
    return Doubts(len(doubted), columns[:MOST_COLUMNS], listed)
