"""Files of questions or answers, which `fit` reads back."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from ruleout._arrays import Ints
from ruleout._io.cells import flags, is_text, strings
from ruleout._io.table import Table


def moved(table: Table, kinds: Mapping[str, str], folder: Path) -> Table:
    """The table as it must be written in `folder` for its paths to name the same images."""
    try:
        way = Path(os.path.relpath(table.folder.resolve(), folder.resolve()))
    except ValueError:  # On Windows, no relative path leads to another drive.
        way = table.folder.resolve()
    columns = dict(table.columns)
    for name, kind in kinds.items():
        column = table.find(str(name))
        if way != Path() and kind == "image" and column and is_text(columns[column]):
            paths = table.text(column).to_pylist()
            columns[column] = strings(path and (way / path).as_posix() for path in paths)
    return replace(table, columns=columns, folder=folder)


def feature_columns(table: Table, kinds: Mapping[str, str]) -> list[str]:
    """The columns that are features, or whose nested cells are spread into features."""
    found = {table.find(str(name)) for name in kinds}
    parts = [str(name) for name in kinds if table.find(str(name)) is None]
    return [
        name
        for name in table.columns
        if name in found or any(part.startswith((f"{name}.", f"{name}_")) for part in parts)
    ] or list(table.columns)


def question_sheet(
    table: Table, rows: Ints, filled: Mapping[str, list[str]], answer: str, all_rows: bool
) -> Table:
    """The `rows`, with the `filled` cells; and with `all_rows`, the table's other rows below.

    A row that already holds an answer is then there twice, so that the answer isn't lost.
    """
    rest = np.zeros(0, dtype=np.int64)
    if all_rows:
        unanswered = flags(pc.equal(table.text(answer), ""))
        rest = np.setdiff1d(np.arange(len(table)), rows[unanswered[rows]])
    sheet = table.take(np.concatenate([rows, rest]))
    ours = {
        name: strings([*cells, *table.text(name).take(rest).to_pylist()])
        for name, cells in filled.items()
    }
    return replace(sheet, columns={**sheet.columns, **ours})
