"""Cells that hold more than one value: objects, and lists of numbers such as embeddings."""

import json
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from ruleout._arrays import Array
from ruleout._io.cells import Cells, from_values, is_text, spread, to_values
from ruleout._io.limits import check_cells, check_columns
from ruleout._io.table import Table

_NUMBERS = re.compile(r"\[[-+\d\s.,eE\[\]]*\]")


def flattened(table: Table, whole: Collection[str | None]) -> Table:
    """Give each field of an object a column, `size.width`, and each number in a list, `vector_1`.

    A column of lists of lists becomes one array, as images are. Columns in `whole` stay so.
    """
    columns: dict[str, Cells] = {}
    for name, cells in table.columns.items():
        parts = {name: cells} if name in whole else _parts(table.file, name, cells)
        clashes = name not in parts and any(part in table.columns for part in parts)
        columns |= {name: cells} if clashes else parts
        check_columns(table.file, len(columns))
    return replace(table, columns=columns)


def _parts(file: str, name: str, cells: Cells) -> dict[str, Cells]:
    values = [] if isinstance(cells, np.ndarray) else _nested_values(cells)
    if values and all(isinstance(value, dict | None) for value in values):
        fields = {key: None for value in values for key in value or ()}
        check_cells(file, len(values), len(fields), 16 * sum(len(value or ()) for value in values))
        parts: dict[str, Cells] = {}
        for key in fields:
            inner = from_values([value.get(key) if value else None for value in values])
            parts |= _parts(file, f"{name}.{key}", inner)
        return parts
    array = cells if isinstance(cells, np.ndarray) else _as_array(values)
    if array is None or array.ndim > 2:
        return {name: cells if array is None else array}
    check_columns(file, array.shape[1])
    if array.dtype.kind in "biuf":
        array = array.astype(np.float32 if array.dtype == np.float32 else np.float64)
    return {
        f"{name}_{at}": pa.array(part, pa.large_string() if part.dtype.kind == "U" else None)
        for at, part in enumerate(array.T, 1)
    }


def _nested_values(cells: pa.Array | list[Any]) -> list[Any]:
    """The cells as Python values, if they may be objects or lists; else nothing."""
    if isinstance(cells, list) or pa.types.is_nested(cells.type):
        return to_values(cells)
    if not is_text(cells):
        return []
    sample = [cell for cell in spread(cells, 20).to_pylist() if cell]
    if not sample or not all(map(_NUMBERS.fullmatch, sample)):
        return []
    try:
        return [json.loads(cell) if cell else None for cell in to_values(cells)]
    except (ValueError, RecursionError):
        return []


def _as_array(values: list[Any]) -> Array | None:
    """Lists of numbers that all have one shape, with NaN for a gap; None for any other cells."""
    filled = [at for at, value in enumerate(values) if value is not None]
    if len(filled) <= len(values) / 100 or not all(isinstance(values[at], list) for at in filled):
        return None
    try:
        found = np.array([values[at] for at in filled])
    except ValueError:
        return None
    if found.dtype.kind not in "iuf" or not found.size:
        return None
    if len(filled) == len(values):
        return found
    array = np.full((len(values), *found.shape[1:]), np.nan)
    array[filled] = found
    return array
