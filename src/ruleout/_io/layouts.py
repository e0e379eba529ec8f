"""Find the rows in a file that is one JSON document."""

from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any

from ruleout._io.cells import column_key, text_of
from ruleout._io.sheets import choose_sheet, no_sheets

_ROW_KEYS = ("data", "rows", "records", "items", "results", "examples")
_SAMPLE = 50


def rows_within(
    file: str, document: Any, sheet: str | None, expected: Collection[str]
) -> list[Any] | None:
    """The rows, as objects or lists; None if the document is itself a row."""
    if sheet is None and (rows := _one_table(document, expected)) is not None:
        return rows
    parts = document if isinstance(document, dict) else {}
    tables = {name: part for name, part in parts.items() if isinstance(part, list | dict)}
    scores = {name: _hits(part[0], expected) for name, part in tables.items() if _are_rows(part)}
    if sheet is None:
        only_tables = len(scores) == sum(map(bool, parts.values())) > 0
        if _hits(parts, expected) or not (only_tables or any(scores.values())):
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
        return _indexed(_under(names, data), document.get("index"))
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
    if len(parts) > 1 and even and (_hits(document, expected) or not all(map(_are_rows, parts))):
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


def as_records(rows: list[Any], expected: Collection[str]) -> tuple[list[Any], bool]:
    """Rows that are lists, as objects; and whether the first is a header, by the names expected."""
    if all(isinstance(cell, str) for cell in rows[0]) and _hits(dict.fromkeys(rows[0]), expected):
        return _under(rows[0], rows[1:]), True
    return _under([f"column_{at + 1}" for at in range(max(map(len, rows)))], rows), False


def _under(names: list[Any], rows: list[Any]) -> list[Any]:
    names = [text_of(name) for name in names]
    return [dict(zip(names, row, strict=False)) if isinstance(row, list) else row for row in rows]


def _are_rows(value: Any) -> bool:
    return (
        isinstance(value, list) and bool(value) and all(isinstance(v, list | dict) for v in value)
    )


def _hits(record: Any, expected: Collection[str]) -> int:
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
        _hits(fields, expected),
        all(any(map(str.isdigit, key)) for key in document),
        -sum(_n_types(record[key] for record in records) for key in shared) / len(shared),
        len(document),
    )
    by_column = (
        _hits(document, expected),
        all(any(map(str.isdigit, key)) for key in fields),
        -sum(_n_types(record[key] for key in shared) for record in records) / len(records),
        len(fields),
    )
    return by_row[:2] > by_column[:2] if len(records) == 1 else by_row > by_column


def _n_types(values: Iterable[Any]) -> int:
    return len({float if type(value) is int else type(value) for value in values} - {type(None)})
