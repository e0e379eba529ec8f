"""Files of questions or answers, which `fit` reads back."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ruleout._io.cells import is_text, strings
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
