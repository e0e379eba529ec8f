"""Cells that hold JSON: flatten features into columns, and follow paths to the labels in them."""

import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array, Ints
from ruleout._data.class_names import class_key
from ruleout._data.label_cells import written_list
from ruleout._data.option_values import root_of
from ruleout._data.vendors import VENDORS
from ruleout._io.cells import (
    Cells,
    from_tensor,
    from_values,
    is_nested,
    is_tensor,
    is_text,
    matches,
    sample_evenly,
    strings,
    text_of,
    to_tensor,
)
from ruleout._io.formats import GAPS
from ruleout._io.limits import check_cells, check_columns
from ruleout._io.records import parse_cell
from ruleout._io.table import Table
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError

_NESTED = re.compile(r"""(?s)\[[-+\d\s.,eE\[\]]*\]|\{\s*(["'].*)?\}""")
_MOST_SPARSE_CELLS = 2**24
_MOST_LINES_A_ROW = 100_000
_QUESTION_FIELDS = [vendor.question for vendor in VENDORS if vendor.question]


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
    values = _nested_values(cells)
    if values and all(isinstance(value, dict | None) for value in values):
        values = _without_ids(values)
        fields = {key: None for value in values for key in value or ()}
        check_cells(file, len(values), len(fields), 16 * sum(len(value or ()) for value in values))
        parts: dict[str, Cells] = {}
        for key in fields:
            inner = from_values([value.get(key) if value else None for value in values])
            parts |= _parts(file, f"{name}.{key}", inner)
        return parts
    array = to_tensor(cells) if is_tensor(cells) else _as_array(values)
    if array is None or array.ndim > 2:
        return {name: cells if array is None else from_tensor(array)}
    check_columns(file, array.shape[1])
    if array.dtype.kind in "biuf":
        array = array.astype(np.float32 if array.dtype == np.float32 else np.float64)
    return {
        f"{name}_{number}": pa.array(part, pa.large_string() if part.dtype.kind == "U" else None)
        for number, part in enumerate(array.T, 1)
    }


def _without_ids(objects: list[Any]) -> list[Any]:
    """Unwrap objects that each hold their fields under an ID, which would make a column each."""
    filled = [one for one in objects if one]
    pairs = (pair for one in filled for pair in one.items())
    if any(len(one) > 1 for one in filled):
        return objects
    if not all(str(key).isdecimal() and isinstance(fields, dict) for key, fields in pairs):
        return objects
    return [next(iter(one.values())) if one else None for one in objects]


def _nested_values(cells: Cells) -> list[Any]:
    """The cells as Python values, if they may be objects or lists; else nothing."""
    if not is_text(cells):
        return cells.to_pylist() if is_nested(cells) else []
    sample = [cell for cell in sample_evenly(cells, 20).to_pylist() if not _is_gap(cell)]
    if not sample:
        sample = sample_evenly(cells.filter(matches(cells, r"^[\[{]")), 20).to_pylist()
    if not sample or not all(map(_NESTED.fullmatch, sample)):
        return []
    try:
        return [None if _is_gap(cell) else parse_cell(cell) for cell in cells.to_pylist()]
    except ValueError:
        return []


def _is_gap(cell: str | None) -> bool:
    return cell is None or (len(cell) < 10 and cell.strip().lower() in GAPS)


def _as_array(values: list[Any]) -> Array | None:
    """Lists of numbers that all have one shape, with NaN for a gap; None for any other cells."""
    filled = [row for row, value in enumerate(values) if value is not None]
    if not filled or not all(isinstance(values[row], list) for row in filled):
        return None
    try:
        stacked = np.array([values[row] for row in filled])
    except ValueError:
        return None
    if stacked.dtype.kind not in "iuf" or not stacked.size:
        return None
    if len(filled) == len(values):
        return stacked
    if len(filled) <= len(values) / 100 and len(values) * stacked[0].size > _MOST_SPARSE_CELLS:
        return None
    array = np.full((len(values), *stacked.shape[1:]), np.nan)
    array[filled] = stacked
    return array


def explode(table: Table, names: Sequence[str], void: Mapping[str, set[str]]) -> tuple[Table, Ints]:
    """A line for each element of the lists on the named paths, and each line's row.

    An element is left out if one of its fields has a value that `void` lists.
    """
    roots = {name: root for name in names if (root := root_of(table, name))}
    paths = {name: [root, *name[len(root) + 1 :].split(".")] for name, root in roots.items()}
    values = {root: table.columns[root].to_pylist() for root in roots.values()}
    by_row, walk, voided = [], _Walk(void), np.zeros(len(table), dtype=bool)
    for row in range(len(table)):
        try:
            by_row.append(walk.lines({root: cells[row] for root, cells in values.items()}, paths))
        except (ValueError, RecursionError) as error:
            place = table.at(row, next(iter(values)))
            raise InputError(f"{place}: the JSON can't be read ({error}).") from error
        voided[row], walk.met_void = walk.met_void, False
    table.warn_of_rows(voided, "an answer is rejected, skipped or withdrawn, so it is no label.")
    lines = [line for own in by_row for line in own]
    rows = np.repeat(np.arange(len(table)), list(map(len, by_row)))
    columns, keys = {}, walk.keys
    for name in names:
        if len(asked := walk.questions.get(name, {})) > 1:
            question, left = next(iter(asked.items()))
            path = ".".join([*paths[name][:-left], question, *paths[name][-left:]])
            raise InputError(
                f"{table.file}: {shown(name)} holds the answers to several questions, "
                f"{listed(asked)}. Name one, as in {shown(path, 200)}."
            )
        if len(wordings := walk.wordings.get(name, {})) > 1:
            warn(
                f"{table.file}: {shown(name)} joins questions that are worded differently, "
                f"{listed(wordings, 5)}. If they differ, keep only the rows of one workflow."
            )
        if name not in roots:
            columns[name] = table.columns[table.column(name, "a label option")].take(rows)
        elif any(name in line for line in lines):
            columns[name] = from_values([text_of(line.get(name)) for line in lines])
        else:
            lost = next((key for key in paths[name][1:] if key not in keys), paths[name][-1])
            raise InputError(
                f"{table.file}: no row has anything at {shown(name)}.{did_you_mean(lost, keys)} "
                f"The fields on that path are {listed(keys, 20)}."
            )
    return replace(table.only([]).take(rows), columns=columns), rows


def side_by_side(table: Table, names: Sequence[str], by: str) -> tuple[Table, Ints]:
    """As `explode`, where `by` holds lists of annotators, and the others their answers."""
    lists = {name: [*map(_entries, table.text(name).to_pylist())] for name in (by, *names)}
    counts, columns = np.array([*map(len, lists[by])]), {}
    for name, cells in lists.items():
        why = f"must be a list with an entry for each labeller in {shown(by)}."
        table.refuse_cells(name, counts != [*map(len, cells)], why)
        columns[name] = strings(text_of(one) for cell in cells for one in cell)
    rows = np.repeat(np.arange(len(table)), counts)
    return replace(table.only([]).take(rows), columns=columns), rows


def _entries(cell: str) -> list[Any]:
    """Those of a list. Any other cell is one entry, which the reader of labels will judge."""
    if cell.startswith("["):
        with suppress(ValueError):
            return written_list(cell, gaps=True) or list(parse_cell(cell))
    return [cell] if cell else []


def question_of(answer: dict[str, Any]) -> str | None:
    """The name of the question that an object answers, if it gives one."""
    names = map(answer.get, _QUESTION_FIELDS)
    return next((name for name in names if isinstance(name, str) and "value" in answer), None)


def is_void(statement: Any, void: Mapping[str, set[str]]) -> bool:
    """Whether an object's status withdraws it. For `reviews.accepted`, every review's must."""
    for status, words in void.items() if isinstance(statement, dict) else ():
        key, _, inner = status.partition(".")
        value = statement.get(key)
        if inner and isinstance(value, list):
            if value and all(is_void(one, {inner: words}) for one in value):
                return True
        elif value is not None and not inner and text_of(value).lower() in words:
            return True
    return False


class _Walk:
    """Follows paths. A step is a field, or the name of a question, which picks its answers.

    Attributes:
        keys: The steps that were there to take.
        questions: For each path that names none, those it met, and how many steps then remained.
        wordings: For each path, how its question was put. Workflows reuse a name such as `T0`.
        met_void: Whether an element was left out for its status.
    """

    def __init__(self, void: Mapping[str, set[str]]) -> None:
        self.keys: dict[str, None] = {}
        self.questions: dict[str, dict[str, int]] = {}
        self.wordings: dict[str, dict[str, None]] = {}
        self._spellings: dict[str, str] = {}
        self._void, self.met_void = void, False

    def lines(self, value: Any, paths: dict[str, list[str]]) -> list[dict[str, Any]]:
        """The values at the ends of the paths."""
        here = {name: value for name, path in paths.items() if not path}
        if len(here) == len(paths):
            objects = isinstance(value, list) and all(isinstance(one, dict) for one in value)
            if objects and value and not all("score" in one for one in value):
                return [dict.fromkeys(here, one) for one in value]
            return [here]
        if isinstance(value, str) and value.lstrip()[:1] in ("[", "{"):
            value = parse_cell(value.lstrip())
        if isinstance(value, list):
            standing = [one for one in value if not is_void(one, self._void)]
            self.met_void |= len(standing) < len(value)
            return [line for one in standing for line in self.lines(one, paths)] or [here]
        if not isinstance(value, dict):
            return [here]
        if (question := question_of(value)) is None:
            return self._fields(value, paths)
        question = self._spellings.setdefault(key := class_key(question), question)
        self.keys[question] = None
        picked = {name for name, path in paths.items() if path[1:] and class_key(path[0]) == key}
        lines = self._fields(value, {name: path[name in picked :] for name, path in paths.items()})
        wording = text_of(value.get("task_label")).strip()
        for name in paths.keys() - here.keys():
            if any(text_of(line.get(name)) for line in lines):
                if name not in picked:
                    self.questions.setdefault(name, {})[question] = len(paths[name])
                if wording:
                    self.wordings.setdefault(name, {})[wording] = None
        return lines

    def _fields(self, value: dict[str, Any], paths: dict[str, list[str]]) -> list[dict[str, Any]]:
        self.keys.update(dict.fromkeys(value))
        branches: dict[str, dict[str, list[str]]] = {}
        for name, path in paths.items():
            # A field's own name may hold dots.
            for end in range(1, len(path) + 1):
                if (key := ".".join(path[:end])) in value:
                    branches.setdefault(key, {})[name] = path[end:]
                    break
        parts = [self.lines(value[key], rest) for key, rest in branches.items()]
        if len(parts) > 1 and len(parts[0]) > 1 and len({len(part) for part in parts}) == 1:
            combined = zip(*parts, strict=True)  # Lists side by side go together.
        elif math.prod(map(len, parts)) > _MOST_LINES_A_ROW:
            raise ValueError(f"its lists make over {_MOST_LINES_A_ROW:,} statements")
        else:
            combined = product(*parts)  # type: ignore[assignment]
        here = {name: value for name, path in paths.items() if not path}
        return [here | {n: one for part in each for n, one in part.items()} for each in combined]
