"""Read JSON and JSON Lines, in whatever layout holds the rows."""

import ast
import json
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from itertools import islice
from statistics import fmean
from typing import Any

import numpy as np

from ruleout._io.cells import from_values, strings, text_of
from ruleout._io.grid import choose_sheet, count_expected
from ruleout._io.limits import MOST_NESTING, check_cells
from ruleout._io.table import Table, counted, distinct_names
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

# Comments, and the fence that a chat or a README puts around JSON.
_ASIDE = r"(?:#|//|```)[^\r\n]*+"
JSON_START = re.compile(rf'(?:\s|{_ASIDE})*+(?:\{{\s*["}}]|\[\s*(?:[{{\[]|\]\s*$))'.encode())
_ROW_KEYS = ("data", "rows", "records", "items", "results", "examples")
_SAMPLE = 50
_JSON_TYPES = {int: float} | {one: one for one in (float, bool, str, list, dict)}
_Expected = Collection[str] | None
_BETWEEN = re.compile(rf"(?:[\s,\ufeff]|{_ASIDE})*+")


def read_records(file: str, data: bytes, sheet: str | None, expected: _Expected) -> Table:
    """Read rows that follow one another, or one document that holds them all."""
    documents = list(_documents(file, data.decode()))
    records, numbers = [value for value, _ in documents], np.array([line for _, line in documents])
    format, named = "jsonl", True
    if len(records) == 1 and (rows := _rows_within(file, records[0], sheet, expected)) is not None:
        format, records, numbers = "json", rows, counted(len(rows))
    if _are_rows(records, list):
        named = _are_rows(records[0], str) and count_expected(records[0], expected) > 0
        header = records[0] if named else [f"column_{n + 1}" for n in range(max(map(len, records)))]
        records, numbers = _with_names(header, records[named:]), numbers[int(named) :]
    places = Table(file, format, {}, numbers)
    keys: dict[str, Any] = {}
    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise InputError(f"{file}, {places.rows([row])}: {shown(record)} isn't a JSON object.")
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
            raise InputError(f"{file}, line {line}: this isn't valid JSON ({cause}).") from error
        yield value, line
    if count := lost.total():
        warn(f"{file} repeats the keys {listed(lost, 5)}. Earlier values are skipped: {count:,}.")


def _depth(values: list[Any]) -> int:
    """How many levels of lists and objects the deepest of these values has."""
    levels = 0
    while nested := [value for value in values if isinstance(value, list | dict)]:
        values = [v for part in nested for v in (part.values() if isinstance(part, dict) else part)]
        levels += 1
    return levels


def _too_deep(file: str) -> InputError:
    return InputError(f"{file} is nested deeper than the limit of {MOST_NESTING} levels.")


def _rows_within(file: str, document: Any, sheet: str | None, expected: _Expected) -> Any:
    """The rows, as a list of objects or lists; None if the document is itself a row."""
    if sheet is None and (rows := _one_table(document, expected)) is not None:
        return rows
    parts = document if isinstance(document, dict) else {}
    tables = {name: part for name, part in parts.items() if isinstance(part, list | dict)}
    scores = {name: count_expected(t[0], expected) for name, t in tables.items() if _are_rows(t)}
    only_tables = len(scores) == sum(map(bool, parts.values())) > 0
    holds_tables = (only_tables or any(scores.values())) and not count_expected(parts, expected)
    if sheet is None and not holds_tables:
        return None
    table = tables[choose_sheet(file, list(tables), sheet, scores.get)]
    rows = _one_table(table, expected)
    return [table] if rows is None else rows


def _one_table(document: Any, expected: _Expected) -> list[Any] | None:
    """The rows of a list, of an object that wraps one, or of an object of records or columns."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else None
    names, data = document.get("columns"), document.get("data")
    if isinstance(names, list) and isinstance(data, list):
        return _with_index(_with_names(names, data), document.get("index"))
    for key in _ROW_KEYS:
        if _are_rows(rows := document.get(key), dict):
            return rows
    parts = list(document.values())
    filled = {name: part for name, part in document.items() if part is not None}
    if len(filled) > len(parts) / 2 and _are_rows(list(filled.values()), dict):
        if _is_keyed(filled, expected):
            return _with_ids([part or {} for part in parts], list(document))
        if len(filled) == len(parts) > 1 and all(p.keys() == parts[0].keys() for p in parts):
            rows = [{name: cells[row] for name, cells in document.items()} for row in parts[0]]
            return _with_index(rows, list(parts[0]))
    are_columns = len(parts) > 1 and _are_rows(parts, list) and len(set(map(len, parts))) == 1
    if are_columns and (count_expected(document, expected) or not all(map(_are_rows, parts))):
        return [dict(zip(document, row, strict=True)) for row in zip(*parts, strict=True)]
    return None


def _with_index(rows: list[Any], index: Any) -> list[Any]:
    """With the index that pandas wrote, unless that is row numbers, in whatever order."""
    fits = isinstance(index, list) and len(index) == len(rows) and _are_rows(rows, dict)
    are_ids = fits and {*map(text_of, index)} != {*map(str, range(len(rows)))}
    return _with_ids(rows, index) if are_ids else rows


def _with_ids(records: list[Any], ids: list[Any]) -> list[Any]:
    key = "key_id" if any("id" in record for record in records) else "id"
    return [{key: name} | record for name, record in zip(ids, records, strict=True)]


def _with_names(header: list[Any], rows: list[Any]) -> list[Any]:
    names = [text_of(name) for name in header]
    return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in rows]


def _are_rows(value: Any, kind: Any = list | dict) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(v, kind) for v in value)


def _is_keyed(document: dict[str, dict[str, Any]], expected: _Expected) -> bool:
    """Whether the objects are records under their IDs. pandas writes a column in each instead."""

    def score(ids: Collection[str], names: Iterable[str], columns: list[Any]) -> tuple[float, ...]:
        """A table has the expected names, digits in its IDs, columns of one type, and many rows."""
        types = [{_JSON_TYPES.get(type(cell)) for cell in cells} - {None} for cells in columns]
        numbered = all(any(map(str.isdigit, one)) for one in ids)
        evidence = count_expected(names, expected), numbered
        return (*evidence, -fmean(map(len, types)), len(ids)) if records[1:] else evidence

    records = list(islice(document.values(), _SAMPLE))
    shared = [key for key in records[0] if all(key in record for record in records)][:_SAMPLE]
    cells = [[record[key] for key in shared] for record in records]
    fields = {key for record in document.values() for key in record}
    by_field = list(zip(*cells, strict=True))
    return bool(shared) and score(document, fields, by_field) > score(fields, document, cells)
