"""Read JSON and JSON Lines, in whatever layout holds the rows."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from ruleout._io.cells import column_key, from_values, strings, text_of
from ruleout._io.grid import choose_sheet, no_sheets
from ruleout._io.limits import MOST_NESTING, check_cells
from ruleout._io.table import Table, counted, distinct_names
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

# Comments, and the fence that a chat or a README puts around JSON.
_ASIDE = r"(?:#|//|```)[^\r\n]*+"
JSON_START = re.compile(rf'(?:\s|{_ASIDE})*+(?:\{{\s*["}}]|\[\s*(?:[{{\[]|\]\s*$))'.encode())
_ROW_KEYS = ("data", "rows", "records", "items", "results", "examples")
_SAMPLE = 50
_BETWEEN = re.compile(rf"(?:[\s,\ufeff]|{_ASIDE})*+")


def read_records(file: str, data: bytes, sheet: str | None, expected: Collection[str]) -> Table:
    """Read rows that follow one another, or one document that holds them all."""
    documents = list(_documents(file, data.decode()))
    records, numbers = [value for value, _ in documents], np.array([line for _, line in documents])
    format, named = "jsonl", True
    if len(records) > 1 and sheet is not None:
        raise no_sheets(file)
    if len(records) == 1 and (rows := _rows_within(file, records[0], sheet, expected)) is not None:
        format, records, numbers = "json", rows, counted(len(rows))
    if records and all(isinstance(record, list) for record in records):
        records, named = _as_records(records, expected)
        numbers = numbers[int(named) :]
    places = Table(file, format, {}, numbers)
    keys: dict[str, Any] = {}
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(
                f"{file}, {places.rows([row])}: {shown(record)} is no row. Write each row as an "
                'object, such as {"text": "…", "not": "spam"}.'
            )
        keys |= record
    check_cells(file, len(records), len(keys), len(data))
    if _depth(records) - 1 > MOST_NESTING:
        raise _too_deep(file)
    names = distinct_names(file, strings(keys).to_pylist())
    columns = (from_values([record.get(key) for record in records]) for key in keys)
    return Table(file, format, dict(zip(names, columns, strict=True)), numbers, named=named)


def parse_cell(cell: str) -> Any:
    """The list or object in a cell, as JSON or as pandas writes one to CSV.

    Raises:
        ValueError: If it is neither, or is nested past the limit.
    """
    try:
        try:
            value = json.loads(cell, strict=False)
        except ValueError:
            with warnings.catch_warnings(action="ignore"):
                value = json.loads(json.dumps(ast.literal_eval(cell)))
    except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError) as error:
        raise ValueError("it isn't valid JSON") from error
    if _depth([value]) > MOST_NESTING:
        raise ValueError(f"it is nested deeper than the limit of {MOST_NESTING} levels")
    return value


def _documents(file: str, text: str) -> Iterator[tuple[Any, int]]:
    """Each JSON value in the text, and the line where it starts."""
    lost: Counter[str] = Counter()

    def as_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(fields := dict(pairs)) < len(pairs):
            lost.update(Counter(key for key, _ in pairs) - Counter(fields.keys()))
        return fields

    decoder = json.JSONDecoder(strict=False, object_pairs_hook=as_object)
    mark = "\n" if "\n" in text else "\r"
    start, end, line = 0, 0, 1
    while (gap := _BETWEEN.match(text, end)) and gap.end() < len(text):
        line += text.count(mark, start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except RecursionError as error:
            raise _too_deep(file) from error
        except ValueError as error:
            cause = getattr(error, "msg", "a number is too long").removesuffix(" at")
            if text[start] == "[":
                line += text.count(mark, start, getattr(error, "pos", start))
            raise InputError(
                f"{file}, line {line}: this isn't valid JSON ({cause}). Mend it, or delete the "
                "line if it was cut off."
            ) from error
        yield value, line
    if count := lost.total():
        warn(
            f"{file} repeats keys within an object: {listed(lost, 5)}. The last value of each is "
            f"read, and {count:,} {'are' if count > 1 else 'is'} skipped. Make the keys differ, or "
            "write the records as an array."
        )


def _depth(values: list[Any]) -> int:
    """How many levels of lists and objects the deepest of these values has."""
    levels = 0
    while nested := [value for value in values if isinstance(value, list | dict)]:
        values = [v for part in nested for v in (part.values() if isinstance(part, dict) else part)]
        levels += 1
    return levels


def _too_deep(file: str) -> InputError:
    return InputError(
        f"{file} nests lists or objects deeper than the limit of {MOST_NESTING} levels. Write each "
        "row as a flat object."
    )


def _rows_within(
    file: str, document: Any, sheet: str | None, expected: Collection[str]
) -> list[Any] | None:
    """The rows, as objects or lists; None if the document is itself a row."""
    if sheet is None and (rows := _one_table(document, expected)) is not None:
        return rows
    parts = document if isinstance(document, dict) else {}
    tables = {name: part for name, part in parts.items() if isinstance(part, list | dict)}
    scores = {
        name: _count_expected(part[0], expected) for name, part in tables.items() if _are_rows(part)
    }
    if sheet is None:
        only_tables = len(scores) == sum(map(bool, parts.values())) > 0
        if _count_expected(parts, expected) or not (only_tables or any(scores.values())):
            return None
    elif not tables:
        raise no_sheets(file)
    table = tables[choose_sheet(file, list(tables), sheet, scores.get)]
    rows = _one_table(table, expected)
    return [table] if rows is None else rows


def _one_table(document: Any, expected: Collection[str]) -> list[Any] | None:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return None
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        return _indexed(_with_names(names, data), document.get("index"))
    for key in _ROW_KEYS:
        if _are_rows(rows := document.get(key, [])) and all(isinstance(row, dict) for row in rows):
            return rows
    parts = list(document.values())
    filled = {name: part for name, part in document.items() if part is not None}
    if len(filled) > len(parts) / 2 and all(isinstance(part, dict) for part in filled.values()):
        if _is_keyed(filled, expected):
            return _with_ids([part or {} for part in parts], list(document))
        if len(filled) == len(parts) > 1 and all(p.keys() == parts[0].keys() for p in parts):
            rows = [{name: cells[row] for name, cells in document.items()} for row in parts[0]]
            return _indexed(rows, list(parts[0]))
    even = all(isinstance(part, list) and len(part) == len(parts[0]) for part in parts)
    if (
        len(parts) > 1
        and even
        and (_count_expected(document, expected) or not all(map(_are_rows, parts)))
    ):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    return None


def _indexed(rows: list[Any], index: Any) -> list[Any]:
    """With the index that pandas wrote, unless that is row numbers, in whatever order."""
    fits = isinstance(index, list) and len(index) == len(rows)
    if not fits or not all(isinstance(row, dict) for row in rows):
        return rows
    return (
        rows if {*map(text_of, index)} == {*map(str, range(len(rows)))} else _with_ids(rows, index)
    )


def _with_ids(records: list[Any], ids: list[Any]) -> list[Any]:
    key = "key_id" if any("id" in record for record in records) else "id"
    return [{key: name} | record for name, record in zip(ids, records, strict=True)]


def _as_records(rows: list[Any], expected: Collection[str]) -> tuple[list[Any], bool]:
    """Rows that are lists, as objects; and whether the first is a header, by the names expected."""
    if all(isinstance(cell, str) for cell in rows[0]) and _count_expected(
        dict.fromkeys(rows[0]), expected
    ):
        return _with_names(rows[0], rows[1:]), True
    return _with_names([f"column_{n + 1}" for n in range(max(map(len, rows)))], rows), False


def _with_names(names: list[Any], rows: list[Any]) -> list[Any]:
    names = [text_of(name) for name in names]
    return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in rows]


def _are_rows(value: Any) -> bool:
    return (
        isinstance(value, list) and bool(value) and all(isinstance(v, list | dict) for v in value)
    )


def _count_expected(record: Any, expected: Collection[str]) -> int:
    """How many of the expected columns an object has, or has the start of a path to."""
    keys = {column_key(key) for key in record} if isinstance(record, dict) else set()
    return sum(name in keys or name.partition(".")[0] in keys for name in expected)


def _is_keyed(document: dict[str, dict[str, Any]], expected: Collection[str]) -> bool:
    """Whether the objects are records under their IDs. pandas writes a column in each instead."""
    records = list(islice(document.values(), _SAMPLE))
    shared = [key for key in records[0] if all(key in record for record in records)][:_SAMPLE]
    if not shared:
        return False
    fields = {key: None for record in document.values() for key in record}
    by_row = (
        _count_expected(fields, expected),
        all(any(map(str.isdigit, key)) for key in document),
        -sum(_n_types(record[key] for record in records) for key in shared) / len(shared),
        len(document),
    )
    by_column = (
        _count_expected(document, expected),
        all(any(map(str.isdigit, key)) for key in fields),
        -sum(_n_types(record[key] for key in shared) for record in records) / len(records),
        len(fields),
    )
    return by_row[:2] > by_column[:2] if len(records) == 1 else by_row > by_column


def _n_types(values: Iterable[Any]) -> int:
    return len({float if type(value) is int else type(value) for value in values} - {type(None)})
