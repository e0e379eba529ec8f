"""Read one column of a DataFrame as its kind."""

import os
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from ruleout._arrays import Array, Floats
from ruleout._messages import shown
from ruleout.errors import InputError


def numbers(column: pd.Series, name: str) -> Floats:
    """Floats, with NaN for a gap."""
    if types.is_timedelta64_dtype(column):
        column = column.dt.total_seconds()
    if not types.is_numeric_dtype(column):
        column = column.astype(object)
        parsed = pd.to_numeric(column, errors="coerce")
        _check_read(column, parsed, name, "a number")
        column = parsed
    return column.to_numpy(dtype=np.float64, na_value=np.nan)


def dates(column: pd.Series, name: str) -> Floats:
    """Eight numbers: the time in days, the weekday, and the year, week and day as circles."""
    parsed = pd.to_datetime(column, errors="coerce", utc=True, format="ISO8601")
    _check_read(column, parsed, name, "a date such as 2024-12-31")
    micros = parsed.dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    days = (micros - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    weekday = (np.floor(days) + 3) % 7
    turns = 2 * np.pi * np.column_stack([days / 365.2425, weekday / 7, days % 1])
    return np.column_stack([days, weekday, np.sin(turns), np.cos(turns)])


def categories(column: pd.Series, name: str) -> pd.Categorical:
    """Levels as text, so that 3, 3.0 and "3" are one level."""
    try:
        codes, found = pd.factorize(column)
    except TypeError as error:
        raise InputError(
            f"Column {shown(name)} of X holds lists or other collections, but each cell of the "
            "argument must be a string or a number. Spread them over columns."
        ) from error
    merged, levels = pd.factorize(np.array([_level(value) for value in found], dtype=object))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(levels, dtype=object))


def texts(column: pd.Series) -> Array:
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


def _check_read(column: pd.Series, parsed: pd.Series, name: str, wanted: str) -> None:
    lost = np.flatnonzero(parsed.isna().to_numpy() & column.notna().to_numpy())
    for row in lost:
        if str(column.iloc[row]).strip():
            raise InputError(
                f"Row {row} of column {shown(name)} is {shown(column.iloc[row])}, but the column "
                f"takes {wanted}. Correct the cell, or leave it empty."
            )
