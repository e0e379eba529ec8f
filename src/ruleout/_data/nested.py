"""Cells that hold more than one value: objects, and lists of numbers such as embeddings."""

import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array
from ruleout._io.cells import Cells, from_values, is_text, spread, strings, to_values
from ruleout._io.formats import GAPS
from ruleout._io.limits import check_cells, check_columns
from ruleout._io.records import parsed_cell
from ruleout._io.table import Table
from ruleout._messages import shown, warn

_NESTED = re.compile(r"""(?s)\[[-+\d\s.,eE\[\]]*\]|\{\s*(["'].*)?\}""")
_MOST_SPARSE_CELLS = 2**24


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


def with_blank_parts(table: Table, flat: Table, names: Iterable[str]) -> Table:
    """The `flat` table, with a blank column for each named part that the table's cells all lack."""
    blank = {}
    for name in [name for name in names if flat.find(name) is None]:
        starts = [name[: mark.start()] for mark in re.finditer(r"\.|_\d+$", name)]
        for start in starts:
            if (column := flat.find(start)) is not None:
                lacks = all(map(_is_gap, pc.unique(flat.text(column)).to_pylist()))
            else:  # Objects that have other fields, or none.
                lacks = table.find(start) is not None and name[len(start)] == "."
                if lacks:
                    warn(f"{table.file}: no row has anything at {shown(name)}, a feature.")
            if lacks:
                blank[name] = strings([""] * len(table))
                break
    return replace(flat, columns=flat.columns | blank)


def _parts(file: str, name: str, cells: Cells) -> dict[str, Cells]:
    values = [] if isinstance(cells, np.ndarray) else _nested_values(cells)
    if values and all(isinstance(value, dict | None) for value in values):
        values = _without_ids(values)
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


def _without_ids(objects: list[Any]) -> list[Any]:
    """Zooniverse puts each subject's fields under its ID, which would make columns of their own."""
    filled = [one for one in objects if one]
    pairs = (pair for one in filled for pair in one.items())
    if any(len(one) > 1 for one in filled):
        return objects
    if not all(str(key).isdecimal() and isinstance(fields, dict) for key, fields in pairs):
        return objects
    return [next(iter(one.values())) if one else None for one in objects]


def _nested_values(cells: pa.Array | list[Any]) -> list[Any]:
    """The cells as Python values, if they may be objects or lists; else nothing."""
    if isinstance(cells, list) or pa.types.is_nested(cells.type):
        return to_values(cells)
    if not is_text(cells):
        return []
    sample = [cell for cell in spread(cells, 20).to_pylist() if not _is_gap(cell)]
    sample = (
        sample or spread(cells.filter(pc.match_substring_regex(cells, r"^[\[{]")), 20).to_pylist()
    )
    if not sample or not all(map(_NESTED.fullmatch, sample)):
        return []
    try:
        return [None if _is_gap(cell) else parsed_cell(cell) for cell in to_values(cells)]
    except ValueError:
        return []


def _is_gap(cell: str | None) -> bool:
    return cell is None or (len(cell) < 10 and cell.strip().lower() in GAPS)


def _as_array(values: list[Any]) -> Array | None:
    """Lists of numbers that all have one shape, with NaN for a gap; None for any other cells."""
    filled = [at for at, value in enumerate(values) if value is not None]
    if not filled or not all(isinstance(values[at], list) for at in filled):
        return None
    try:
        found = np.array([values[at] for at in filled])
    except ValueError:
        return None
    if found.dtype.kind not in "iuf" or not found.size:
        return None
    if len(filled) == len(values):
        return found
    if len(filled) <= len(values) / 100 and len(values) * found[0].size > _MOST_SPARSE_CELLS:
        return None
    array = np.full((len(values), *found.shape[1:]), np.nan)
    array[filled] = found
    return array
