"""The rows of a table that a fitted model is judged on, or asked about."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Ints
from ruleout._data.answers import skipped_audits
from ruleout._data.features import features_for
from ruleout._data.items import id_column, items_by, one_row_each
from ruleout._data.labels import read_labels, read_truth
from ruleout._data.options import LabelOptions
from ruleout._io.table import Table
from ruleout._labels.classes import class_array
from ruleout._labels.labels import Labels, gather, statements
from ruleout._labels.statements import Source
from ruleout._messages import listed, warn
from ruleout.errors import InputError


@dataclass(frozen=True, eq=False)
class JudgedSet:
    """Items as the model takes them, their labels, and each one's first row in the table."""

    table: Table
    rows: Ints
    X: pd.DataFrame | Array
    y: Labels
    label_columns: list[str]
    cells: Table


def judged_set(
    model: Any,
    table: Table,
    labels: LabelOptions,
    truth: str | None = None,
    id: str | None = None,
    may_be_blank: bool = False,
) -> JudgedSet:
    """Read labels, or a column of true classes, over a model's classes.

    Rows that share an id are one item. A skipped question of an audit keeps that as its source.
    """
    id = id_column(table, model, id)
    items = items_by(table, id)
    if truth is None:
        read = read_labels(table, labels, items.of_row, model.classes_, may_be_blank)
        y, kept, used = read.y, np.flatnonzero(~read.contradicted), read.columns
        if labels.answer is not None:
            skipped = items.of_row[skipped_audits(table, labels.answer)]
            y._origin[skipped[y.sizes[skipped] == 0]] = Source.AUDIT
    else:
        y = gather([_true_labels(table, truth, model.classes_)], items.of_row)
        kept, used = np.arange(len(y)), [table.find(truth) or truth]
        if (rows := np.flatnonzero((y.sizes == len(y.classes))[items.of_row])).size:
            raise InputError(
                f"{table.file}, {table.rows(rows)}: rows with one id have different true classes. "
                "Correct them."
            )
    # A model whose columns have no names takes all that are left.
    spare = {*used, id} - set(map(table.find, model.feature_kinds_))
    cells = table.only([name for name in table.columns if name not in spare])
    cells = one_row_each(cells, items)[0]
    cells = cells if len(kept) == len(cells) else cells.take(kept)
    return JudgedSet(
        table, items.first_rows[kept], features_for(model, cells), y[kept], used, cells
    )


def _true_labels(table: Table, column: str, classes: Array) -> Labels:
    truth, names, _ = read_truth(table, column, [str(name) for name in classes], open_ended=True)
    if unknown := names[len(classes) :]:
        warn(
            f"{table.file}, {table.rows(np.flatnonzero(truth >= len(classes)), 5)}: the model "
            f"doesn't know {listed(unknown)}, so its predictions there count as wrong."
        )
        classes = class_array([*classes.tolist(), *unknown])
    rows = np.flatnonzero(truth >= 0)
    return statements(rows, truth[rows], len(table), classes, Source.TRUE, keeps=True)
