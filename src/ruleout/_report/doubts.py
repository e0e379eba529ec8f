"""The labels to check: those that rule out the prediction of a model that didn't see the row."""

import base64
import io
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from ruleout._arrays import Floats, Ints
from ruleout._data.dataset import Dataset
from ruleout._features.columns import leaves
from ruleout._features.images import Pixels, images_of
from ruleout._features.rows import Rows
from ruleout._fitted import Fitted
from ruleout._io.cells import as_text, is_tensor
from ruleout._io.table import Table, counted, frame_table
from ruleout._labels.labels import Labels
from ruleout._learners.predictors import Member
from ruleout._report.words import statement

MOST_ROWS = 25
MOST_COLUMNS = 6
_SIDE = 128


@dataclass(frozen=True)
class Doubts:
    """How many rows are doubted, how many more are `checked`, and the worst with a few cells."""

    total: int
    checked: int
    columns: list[str]
    rows: list[dict[str, Any]]


def doubts(model: Fitted, X: Any, rows: Rows, y: Labels, unseen: Ints, p: Floats) -> Doubts:
    """The doubted among the rows `unseen`, with the least probability left for their label first.

    Of a file that is too large to hold, only a sample's cells are at hand.
    """
    places: Ints = np.arange(len(y))
    if isinstance(X, Dataset):
        table, places = X.features.cells, X.sample.positions
    elif isinstance(X, pd.DataFrame):
        table = frame_table(X)
    else:
        table = Table("X", "frame", {}, counted(len(y), 0))
    places, lines, among_unseen = np.intersect1d(places, unseen, return_indices=True)
    y, p, kinds = y[places], p[among_unseen], model.feature_kinds_
    predicted = p.argmax(axis=1)
    disputed, checked = y.excludes(predicted) | y.contradicted, y.has_trusted_label
    doubted = np.flatnonzero(disputed & ~checked)
    left = np.zeros(len(doubted))
    for block, mask in y[doubted].blocks():
        # True labels may name further classes, which the model doesn't know.
        left[block] = (p[doubted[block]] * ~mask[:, : p.shape[1]]).sum(axis=1)
    left[y.contradicted[doubted]] += 1  # Those come last, as the fit has weighed them already.
    surest = doubted[np.argsort(left, kind="stable")[:MOST_ROWS]]
    names = map(table.find, sorted(kinds, key=lambda name: kinds[name] not in ("text", "image")))
    columns = [name for name in names if name and not is_tensor(table.columns[name])]
    shown = table.take(lines[surest])
    pictures = _thumbnails(model.stored_.members, rows, places[surest])
    cells = [as_text(shown.columns[name]).to_pylist() for name in columns[:MOST_COLUMNS]]
    listed = [
        {
            "name": shown.numbers[line],
            "label": statement(y, row),
            "prediction": y.classes[predicted[row]],
            "confidence": p[row, predicted[row]],
            "pictures": own,
            "cells": [column[line] for column in cells],
        }
        for line, (row, own) in enumerate(zip(surest, pictures, strict=True))
    ]
    return Doubts(len(doubted), int((disputed & checked).sum()), columns[:MOST_COLUMNS], listed)


def _thumbnails(members: list[Member], rows: Rows, places: Ints) -> list[list[str]]:
    """For each of these rows, a data URL for each of its pictures."""
    blocks = (block for one in members for block in leaves(one.view))
    flat = any(isinstance(block, Pixels) and block.column is None for block in blocks)
    if not (places.size and (flat or "image" in rows.schema.kinds.values())):
        return [[] for _ in places]
    ordered, back = np.unique(places, return_inverse=True)
    columns, each = rows.take(ordered), []
    for index in [None] if flat else range(len(columns.images)):
        pixels = Pixels.fit(columns, index)
        each.append([_data_url(pixels.picture(one, _SIDE)) for one in images_of(columns, index)])
    return [[column[row] for column in each] for row in back]


def _data_url(picture: Image.Image) -> str:
    picture.thumbnail((_SIDE, _SIDE))
    format = "jpeg" if max(picture.size) == _SIDE else "png"
    picture.info.clear()  # A photo's comments and colour profile stay out of the page.
    picture.save(data := io.BytesIO(), format)
    return f"data:image/{format};base64,{base64.b64encode(data.getvalue()).decode()}"
