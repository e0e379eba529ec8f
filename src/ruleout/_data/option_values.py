"""What an option's value refers to: columns of a table, a list of classes, or a matrix."""

import csv
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Floats
from ruleout._data.class_names import MARKS, class_key, match_spellings, plain_name
from ruleout._data.label_cells import written_list
from ruleout._io.cells import column_key, folded
from ruleout._io.formats import ColumnFormat, parse_columns
from ruleout._io.limits import MOST_CLASSES
from ruleout._io.read import read_table
from ruleout._io.source import Source
from ruleout._io.table import Table
from ruleout._labels.selection import checked_matrix
from ruleout._messages import did_you_mean, listed, shown
from ruleout.errors import InputError

_HEADINGS = ("class", "classes", "name", "names", "label", "labels", "category")


def named_by(table: Table, values: Iterable[str], flag: str) -> list[str]:
    """The columns that an option's values name. Each is one, `a,b,c`, or such as `not_*`."""
    return list(dict.fromkeys(name for text in values for name in _matches(table, text, flag)))


def _matches(table: Table, text: str, flag: str) -> list[str]:
    """The columns that one value of an option names: one, `a,b,c`, or a pattern such as `not_*`."""
    if table.find(text) is None:
        for key in (folded, column_key):
            pattern = key(text).replace("[", "[[]")
            if names := [name for name in table.columns if fnmatchcase(key(name), pattern)]:
                return names
        if "," in text and any(table.find(part) for part in text.split(",")):
            return [table.column(part, flag) for part in text.split(",") if part.strip()]
    return [table.column(text, flag)]


def root_of(table: Table, path: str) -> str | None:
    """The column that a path leads into; None if it names a column itself, or leads nowhere."""
    if "." not in path or table.find(path) is not None:
        return None
    starts = [path[:end] for end, mark in enumerate(path) if mark == "."]
    return next(filter(None, map(table.find, reversed(starts))), None)


def has_column(table: Table, text: str) -> bool:
    """Whether a value of an option names anything in the table, be it by a path."""
    try:
        return bool(root_of(table, text) or _matches(table, text, ""))
    except InputError:
        return False


def read_classes(value: str) -> list[str]:
    """The classes in `a,b,c`, or in the file of that name, which has one a line."""
    if os.path.exists(value) and not os.path.isdir(value):  # noqa: PTH110, PTH112 - Path raises on a long name.
        names = [name for name, _ in _pairs(value)] or _from_file(value)
    else:
        names = _from_line(value)
        if len(names) == 1 and Path(value).suffix:
            raise InputError(f"There is no file {shown(value)}, which --classes names.")
    names = [plain_name(name) for name in names if name.strip()]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"--classes lists {listed(twice)} twice. List each class once.")
    if not 2 <= len(names) <= MOST_CLASSES:
        raise InputError(
            f"--classes must list from 2 to {MOST_CLASSES:,} classes, and lists {len(names):,}. "
            "Write them as a,b,c, or name a file with one on each line."
        )
    return names


def read_groups(value: str) -> dict[str, list[str]]:
    """The classes of each group, where a file of classes has a second column. Classes go first."""
    pairs = _pairs(value) if os.path.isfile(value) else []  # noqa: PTH113 - Path raises on a long name.
    groups: dict[str, list[str]] = {}
    for name, group in pairs:
        groups.setdefault(plain_name(group), []).append(plain_name(name))
    taken = {"", *(plain_name(name) for name, _ in pairs)}
    return {group: names for group, names in groups.items() if group not in taken}


def _pairs(path: str) -> list[list[str]]:
    """Each class and its group; nothing unless every line has both, and a group recurs."""
    lines = [line for line in Source(path).text().decode().splitlines() if line.strip(",;\t ")]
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


def _from_file(path: str) -> list[str]:
    text = Source(path).text().decode().strip()
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) == 1 or written_list(text) is not None:
        return _from_line(text)
    if (
        path.lower().endswith((".csv", ".tsv"))
        and lines
        and lines[0].strip('"').lower() in _HEADINGS
    ):
        del lines[0]
    return [line[1:-1].replace('""', '"') if line[0] + line[-1] == '""' else line for line in lines]


def read_selection(value: str, words: tuple[str, ...], classes: Array) -> str | Floats:
    """One of the words that a command takes, or the matrix in a file, in the classes' order."""
    if value in words:
        return value
    if not os.path.exists(value):  # noqa: PTH110 - Path raises on a long name.
        raise InputError(
            f"--selection {shown(value)} is neither a file nor one of: {', '.join(words)}."
            f"{did_you_mean(value, words)}"
        )
    names = [str(name) for name in classes]
    try:
        matrix = _read_matrix(value, names)
    except InputError:
        if (matrix := _find_matrix(value, names)) is None:
            raise
    try:
        return checked_matrix(matrix, classes)
    except InputError as error:
        raise InputError(f"{value}: {error}") from error


def _read_matrix(path: str, classes: list[str]) -> Any:
    """A square of numbers, with or without the classes' names above it and to its left."""
    table = read_table(path, expect=None)
    header = list(table.columns) if table.named else None
    first = [table.text(name)[0].as_py() for name in table.columns]
    if (
        header is None
        and len(table) > 1
        and (len(table) > len(classes) or not _are_numbers(first[1:]))
    ):
        header, table = first, table.take(np.arange(1, len(table)))
    names, index = list(table.columns), None
    if len(names) == len(table) + 1:
        index = table.text(names.pop(0)).to_pylist()
        header = header and header[1:]
    matrix = _numbers(table, names)
    if header is None and index is None:
        return matrix
    if {*(header or ()), *(index or ())} == set(map(str, range(len(classes)))) != set(classes):
        return matrix  # pandas numbers the rows and columns that have no names.
    if matrix.shape[0] != matrix.shape[1]:
        return matrix
    spelled = match_spellings(path, {*(header or ()), *(index or ())}, classes)
    rows, columns = (
        [spelled.get(n, n) for n in side or ()] for side in (index or header, header or index)
    )
    return pd.DataFrame(matrix, index=rows, columns=columns)


def _find_matrix(path: str, classes: list[str]) -> Floats | None:
    """The cells under and beside the classes' names, in a table that holds more than those."""
    table = read_table(path, expect=classes)
    columns = list(filter(None, map(table.find, classes)))
    for name in table.columns if len(columns) == len(classes) else ():
        keys = [class_key(cell) for cell in table.text(name).to_pylist()]
        if all(keys.count(class_key(known)) == 1 for known in classes) and name not in columns:
            rows = np.array([keys.index(class_key(known)) for known in classes])
            return _numbers(table.take(rows), columns)
    return None


def _numbers(table: Table, names: list[str]) -> Floats:
    typed = parse_columns(table, {name: ColumnFormat("number") for name in names})
    return np.column_stack([values for values, _ in typed.values()])


def _are_numbers(cells: list[str]) -> bool:
    return all(cell.strip("0123456789.,eE+-% ") == "" for cell in cells)
