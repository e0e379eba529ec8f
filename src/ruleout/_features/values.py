"""Read columns as their kinds: a table's cells as values, and values as arrays."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Floats
from ruleout._io.formats import ColumnFormat, parse_columns
from ruleout._io.table import Table
from ruleout._messages import shown
from ruleout.errors import InputError

DATE_PARTS = 8


def typed_frame(
    table: Table, kinds: Mapping[str, str | None], formats: Mapping[str, ColumnFormat]
) -> tuple[pd.DataFrame, dict[str, ColumnFormat]]:
    """The columns that `kinds` names, and how each is written. A kind of None is inferred."""
    known = {
        name: formats.get(name)
        or (ColumnFormat(kind if kind in ("number", "date") else "words") if kind else None)
        for name, kind in kinds.items()
        if kind != "image"
    }
    typed = parse_columns(table, known)
    columns = {name: typed[name][0] if name in typed else _paths(table, name) for name in kinds}
    frame = pd.DataFrame({name: pd.Series(v, dtype=v.dtype) for name, v in columns.items()})
    return frame, {name: format for name, (_, format) in typed.items() if format.type != "words"}


def locate_file(folder: Path, path: str) -> str | None:
    """A path that opens from the working directory; None if the folder has no such file."""
    # A list that was made on Windows has backslashes.
    spellings = (str(folder / spelling) for spelling in (path, path.replace("\\", "/")))
    return next(filter(os.path.isfile, spellings), None)


def _paths(table: Table, name: str) -> Array:
    written = table.text(name).to_pylist()
    paths = [locate_file(table.folder, path) for path in written]
    if lost := [row for row, path in enumerate(paths) if path is None]:
        others = f" The same goes for {table.rows(lost[1:], 5)}." if lost[1:] else ""
        raise InputError(
            f"{table.at(lost[0], name)}: there is no image {shown(written[lost[0]], 200)}. Paths "
            f"start from the table's folder, {table.folder.absolute()}.{others}"
        )
    return np.array(paths, dtype=object)


def date_features(column: pd.Series) -> Floats:
    """`DATE_PARTS` numbers: the time in days, the weekday, and year, week and day as circles."""
    moments = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy()
    days = (moments.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    weekday = (np.floor(days) + 3) % 7
    turns = 2 * np.pi * np.column_stack([days / 365.2425, weekday / 7, days % 1])
    return np.column_stack([days, weekday, np.sin(turns), np.cos(turns)])


def as_categories(column: pd.Series) -> pd.Categorical:
    """Levels as text, so that 3, 3.0 and "3" are one level."""
    codes, values = pd.factorize(column)
    merged, levels = pd.factorize(np.array([_level(value) for value in values], dtype=object))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(levels, dtype=object))


def as_strings(column: pd.Series) -> Array:
    """Strings; a gap is the empty one."""
    cells = zip(column.to_numpy(dtype=object), column.isna().to_numpy(), strict=True)
    return np.array(["" if gap else _text(cell) for cell, gap in cells], dtype=object)


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return str(os.fspath(cell) if isinstance(cell, os.PathLike) else cell)


def _level(value: Any) -> str | None:
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else _text(value) or None
