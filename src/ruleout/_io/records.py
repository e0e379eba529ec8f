"""Read and write JSON and JSON Lines."""

import ast
import json
import math
import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np

from ruleout._io.cells import Cells, from_values, strings, text_of, to_values
from ruleout._io.layouts import as_records, rows_within
from ruleout._io.limits import MOST_NESTING, check_cells
from ruleout._io.sheets import no_sheets
from ruleout._io.table import Table, counted, distinct_names
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

# Comments, and the fence that a chat or a README puts around JSON.
_ASIDE = r"(?:#|//|```)[^\r\n]*+"
JSON_START = re.compile(rf'(?:\s|{_ASIDE})*+(?:\{{\s*["}}]|\[\s*(?:[{{\[]|\]\s*$))'.encode())
_BETWEEN = re.compile(rf"(?:[\s,\ufeff]|{_ASIDE})*+")


def read_records(file: str, data: bytes, sheet: str | None, expected: Collection[str]) -> Table:
    """Read rows that follow one another, or one document that holds them all."""
    found = list(_documents(file, data.decode()))
    records, numbers = [value for value, _ in found], np.array([line for _, line in found])
    format, named = "jsonl", True
    if len(found) > 1 and sheet is not None:
        raise no_sheets(file)
    if len(found) == 1 and (inner := rows_within(file, records[0], sheet, expected)) is not None:
        format, records, numbers = "json", inner, counted(len(inner))
    if records and all(isinstance(record, list) for record in records):
        records, named = as_records(records, expected)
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
    names = distinct_names(file, strings(keys).to_pylist())
    columns = {
        name: from_values([record.get(key) for record in records])
        for name, key in zip(names, keys, strict=True)
    }
    for cells in columns.values():
        if isinstance(cells, list) and _depth(cells) > MOST_NESTING:
            raise _too_deep(file)
    return Table(file, format, columns, numbers, named=named)


def parsed_cell(cell: str) -> Any:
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
        if len(found := dict(pairs)) < len(pairs):
            lost.update(Counter(key for key, _ in pairs) - Counter(found.keys()))
        return found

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


def write_records(stream: IO[bytes], chunks: Iterable[Mapping[str, Cells]], array: bool) -> None:
    """Write an object a line, inside one array if asked."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=text_of).encode
    stream.write(b"[\n" * array)
    records = (
        dict(zip(columns, row, strict=True))
        for columns in chunks
        for row in zip(*map(to_values, columns.values()), strict=True)
    )
    for at, record in enumerate(records):
        try:
            line = encode(record)
        except ValueError:
            line = encode(_finite(record))
        stream.write((b",\n" if array else b"\n") * (at > 0))
        stream.write(line.encode(errors="backslashreplace"))
    stream.write(b"\n]\n" if array else b"\n")


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity: the one becomes null, and the other text."""
    if isinstance(value, dict):
        return {key: _finite(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(part) for part in value]
    if isinstance(value, float) and not math.isfinite(value):
        return text_of(value) or None
    return value
