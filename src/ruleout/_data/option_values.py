"""What an option's value refers to: columns of a table, a list of classes, or a matrix."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Floats, Ints
from ruleout._data.class_names import MARKS, match_spellings, plain_name
from ruleout._data.label_cells import written_list
from ruleout._io.cells import column_key, folded
from ruleout._io.formats import ColumnFormat, parse_columns
from ruleout._io.limits import MOST_CLASSES
from ruleout._io.read import read_table
from ruleout._io.source import Source
from ruleout._io.table import Table, frame_table
from ruleout._labels.selection import checked_matrix
from ruleout._messages import check_choice, listed, shown
from ruleout.errors import InputError

_HEADINGS = ("class", "classes", "name", "names", "label", "labels", "category")


def named_by(table: Table, values: Iterable[str], flag: str) -> list[str]:
    """The columns that an option's values name. Each is one, `a,b,c`, or such as `not_*`."""
    names = []
    for text in values:
        parts = [part for part in text.split(",") if part.strip()]
        parts = parts if any(map(table.find, parts)) else [text]
        names += _matches(table, text) or [table.column(part, flag) for part in parts]
    return list(dict.fromkeys(names))


def _matches(table: Table, text: str) -> list[str]:
    if (column := table.find(text)) is not None:
        return [column]
    for key in (folded, column_key):
        pattern = key(text).replace("[", "[[]")
        if names := [name for name in table.columns if fnmatchcase(key(name), pattern)]:
            return names
    parts = [table.find(part) for part in text.split(",") if part.strip()]
    return [] if None in parts else list(filter(None, parts))


def root_of(table: Table, path: str) -> str | None:
    """The column that a path leads into; None if it names a column itself, or leads nowhere."""
    if "." not in path or table.find(path) is not None:
        return None
    starts = [path[:end] for end, mark in enumerate(path) if mark == "."]
    return next(filter(None, map(table.find, reversed(starts))), None)


def columns_read(table: Table, values: Iterable[str]) -> list[str]:
    """The columns that these values name or lead into. One that names none is passed over."""
    return [name for text in values for name in _matches(table, root_of(table, text) or text)]


def has_column(table: Table, text: str) -> bool:
    """Whether a value of an option names anything in the table, be it by a path."""
    return bool(columns_read(table, [text]))


def read_classes(value: str) -> list[str]:
    """The classes in `a,b,c`, or in the file of that name, which has one a line."""
    if os.path.exists(value) and not os.path.isdir(value):  # noqa: PTH110, PTH112 - Path raises on a long name.
        lines = _lines(value)
        names = [name for name, _ in _pairs(lines)] or _from_lines(value, lines)
    elif len(names := _from_line(value)) == 1 and Path(value).suffix:
        raise InputError(f"There is no file {shown(value)}, which --classes names.")
    names = [plain_name(name) for name in names if name.strip()]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"--classes lists {listed(twice)} twice. List each class once.")
    if not 2 <= len(names) <= MOST_CLASSES:
        raise InputError(f"--classes takes 2 to {MOST_CLASSES:,} classes, not {len(names):,}.")
    return names


def read_groups(value: str) -> dict[str, list[str]]:
    """The classes of each group, where a file of classes has a second column. Classes go first."""
    pairs = _pairs(_lines(value)) if os.path.isfile(value) else []  # noqa: PTH113
    groups: dict[str, list[str]] = {}
    for name, group in pairs:
        groups.setdefault(plain_name(group), []).append(plain_name(name))
    taken = {"", *(plain_name(name) for name, _ in pairs)}
    return {group: names for group, names in groups.items() if group not in taken}


def _lines(path: str) -> list[str]:
    return [line for line in Source(path).text().decode().splitlines() if line.strip(",;\t ")]


def _from_lines(path: str, lines: list[str]) -> list[str]:
    lines = [line.strip() for line in lines]
    if len(lines) < 2 or written_list(" ".join(lines)) is not None:
        return _from_line(" ".join(lines))
    if path.lower().endswith((".csv", ".tsv")) and lines[0].strip('"').lower() in _HEADINGS:
        del lines[0]
    return [line[1:-1].replace('""', '"') if line[0] + line[-1] == '""' else line for line in lines]


def _pairs(lines: list[str]) -> list[list[str]]:
    """Each class and its group; nothing unless every line has both, and a group recurs."""
    for mark in ",;\t":
        with suppress(csv.Error):
            rows = [[cell.strip() for cell in row] for row in csv.reader(lines, delimiter=mark)]
            if len(rows) > 1 and all(len(row) == 2 for row in rows):
                headed = rows[0][0].lower() in _HEADINGS
                if headed or len({group for _, group in rows}) < len(rows) == len(dict(rows)):
                    return rows[headed:]
    return []


def _from_line(line: str) -> list[str]:
    if (names := written_list(line.strip())) is not None:
        return names
    mark = next((mark for mark in MARKS if mark in line), ",")
    try:
        return next(csv.reader([" ".join(line.split())], delimiter=mark, skipinitialspace=True), [])
    except csv.Error as error:
        raise InputError(f"--classes can't be read ({error}). Write them as a,b,c.") from error


def read_selection(value: str, words: tuple[str, ...], classes: Array) -> str | Floats:
    """One of the words that a command takes, or the matrix in a file, in the classes' order."""
    if value in words or not os.path.exists(value):  # noqa: PTH110 - Path raises on a long name.
        check_choice("--selection, and no such file:", value, words)
        return value
    matrix = read_matrix(read_table(value, expect=None), [*map(str, classes)])
    try:
        return checked_matrix(matrix, classes)
    except InputError as error:
        raise InputError(f"{value}: {error}") from error


def read_costs(costs: Any, classes: Any) -> Floats | None:
    """What each prediction (a column) costs for each true class (a row), in the classes' order."""
    if costs is None:
        return None
    names, k = [*map(str, classes)], len(classes)
    if isinstance(costs, str | os.PathLike):
        table = read_table(Path(costs), expect=None)
    else:
        table = replace(_table_of(costs, names), file="costs")
    matrix = read_matrix(table, names, or_pairs=True)
    if matrix.shape != (k, k):
        raise InputError(
            f"{table.file} has shape {matrix.shape}, but the classes {listed(names)} need a row "
            "for each true class and a column for each prediction. Or give two columns: a class, "
            "and the cost of missing it."
        )
    np.fill_diagonal(matrix, np.nan_to_num(matrix.diagonal()))
    extra = matrix - matrix.diagonal()[:, None]
    for row, column in np.argwhere(~(extra >= 0))[:1]:
        raise InputError(
            f"{table.file}: taking {shown(names[row])} for {shown(names[column])} must cost a "
            f"number, and no less than the {matrix[row, row]:g} of getting it right."
        )
    if not extra.any():
        raise InputError(f"{table.file}: no mistake costs anything. Give each one its cost.")
    return matrix


def _table_of(costs: Any, classes: list[str]) -> Table:
    """Costs from Python, laid out as a file would have them."""
    try:
        if isinstance(costs, Mapping):
            costs = pd.DataFrame.from_dict(dict(costs), orient="index")
        axes = classes, classes if np.ndim(costs) == 2 else None
        frame = pd.DataFrame(costs, *(() if isinstance(costs, pd.DataFrame | pd.Series) else axes))
    except (TypeError, ValueError, AttributeError) as error:
        raise InputError(
            "costs must be a file, a DataFrame, a mapping, or an array with a row for each of "
            f"{listed(classes)}. It is {shown(costs)}."
        ) from error
    if frame.empty:
        raise InputError(f"costs is empty. Give a cost for each of {listed(classes)}.")
    # Numbers for an index name classes only beside one column, or where the columns do so too.
    has_both = all({*classes} <= {*map(str, axis)} for axis in frame.axes)
    is_named = has_both or frame.shape[1] == 1 or frame.index.dtype.kind != "i"
    return frame_table(frame.rename_axis("true class").reset_index() if is_named else frame)


def read_matrix(table: Table, classes: list[str], or_pairs: bool = False) -> Floats:
    """A square of numbers. The classes' names may stand above it or to its left, in any order.

    With `or_pairs`, a class and one number stand for a row of that number, with 0 on the diagonal.
    """
    above, k = [list(table.columns)] if table.named else [], len(classes)
    grid = np.array([*above, *np.transpose([table.text(n).to_pylist() for n in table.columns])])
    pairs = _find_pairs(grid, classes) if or_pairs else None
    is_bare = grid.shape == (k, k) and all(map(str.isdecimal, classes))
    if or_pairs and not (pairs or is_bare) and len(grid) == 2 and _find_pairs(grid.T, classes):
        tall = frame_table(pd.DataFrame(grid.T, columns=["class", "cost"]))
        return read_matrix(replace(tall, file=table.file, separator=table.separator), classes, True)
    columns, rows = pairs or (_find_headings(grid, classes), _find_headings(grid.T, classes))
    if columns is not None and rows is None and grid.shape == (k + 1, k):
        rows = columns + 1
    elif rows is not None and columns is None and grid.shape == (k, k + 1):
        columns = rows + 1
    if columns is not None and rows is not None:
        cells = [*(table := table.take(rows - len(above))).columns.values()]
        names = zip(["cost"] if pairs else classes, columns, strict=True)
        table = replace(table, columns={name: cells[column] for name, column in names})
    elif above or (np.char.strip(grid, "0123456789.,eE+-% ") != "").any():
        if or_pairs:
            _check_each_once(table.file, grid, classes)
        raise InputError(
            f"{table.file} must hold only numbers, or have the classes {listed(classes)} above "
            f"them or to their left, once each. Its first row is {listed(grid[0].tolist())}, and "
            f"its first column {listed(grid[:, 0].tolist())}."
        )
    numbers = parse_columns(table, {name: ColumnFormat("number") for name in table.columns})
    matrix = np.column_stack([values for values, _ in numbers.values()])
    for row in np.flatnonzero(~(matrix >= 0))[:1] if pairs else ():
        name, cell = shown(classes[row]), table.text("cost")[row].as_py()
        cost = f"the cost of missing {name} is {shown(cell) if cell else 'empty'}"
        raise InputError(f"{table.file}: {cost}. Give a number of 0 or more.")
    return np.where(np.eye(k), 0, matrix) if pairs else matrix


def _check_each_once(file: str, grid: Array, classes: list[str]) -> None:
    """Refuse costs whose names, to their left or above, lack a class or repeat one."""
    lines = grid[:, 0].tolist(), grid[0].tolist()
    each = [Counter(filter(None, map(match_spellings(one, classes).get, one))) for one in lines]
    # A lone name may only be where the other line starts.
    for counts in [one for one in each if one.total() > 1] or filter(None, each):
        if twice := [name for name, count in counts.items() if count > 1]:
            raise InputError(f"{file} names {listed(twice)} more than once. Give each class once.")
        if lacking := [name for name in classes if name not in counts]:
            raise InputError(f"{file} has no cost for {listed(lacking)}. Every class needs one.")


def _find_pairs(grid: Array, classes: list[str]) -> tuple[Ints, Ints] | None:
    """Beside a column that names the classes, the lone column of numbers; and each class's row."""
    is_headed = len(grid) == 3 and _find_names(grid[0], classes) is not None
    is_square = is_headed or (grid.shape == (2, 2) and grid[0, 0] == grid[1, 1])
    for side in () if is_square else range(min(grid.shape[1], 3)):
        if (rows := _find_names(grid[:, side], classes)) is not None:
            numbers = [any(re.match(r"\W*\d", cell) for cell in cells) for cells in grid[rows].T]
            columns = np.setdiff1d(np.flatnonzero(numbers), side)
            return (columns, rows) if len(columns) == 1 else None
    return None


def _find_headings(lines: Array, classes: list[str]) -> Ints | None:
    """Each class's place in the first line that names each once. pandas may have numbered them."""
    is_large = len(lines) > len(classes) <= lines.shape[1]
    ways = (classes, [*map(str, range(len(classes)))]) if is_large else ()
    places = (_find_names(line, names) for names in ways for line in lines)
    return next((one for one in places if one is not None), None)


def _find_names(line: Array, names: list[str]) -> Ints | None:
    spelled = list(map(match_spellings(line.tolist(), names).get, line.tolist()))
    is_whole = Counter(filter(None, spelled)) == Counter(names)
    return np.array([spelled.index(name) for name in names]) if is_whole else None
