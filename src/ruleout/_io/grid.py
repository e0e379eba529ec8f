"""Find the table in a grid of cells, such as a sheet or a CSV file, among titles and totals."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from ruleout._arrays import Bools, Ints
from ruleout._io.cells import Cells, as_text, column_key, flags, take, text_of, to_values, trimmed
from ruleout._io.table import Table, distinct_names
from ruleout._messages import warn

HEAD_ROWS = 60
_NUMBER = re.compile(r"[-+−(]?[$€£]?\s?[.,]?\d[\d.,\s]*(?:[eE][-+]?\d+)?\s?[%$€£)]?")
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].{0,20}[)\]]|units?", re.IGNORECASE)


def hits(row: Sequence[str], expected: Collection[str]) -> int:
    """How many of the expected names, given as column keys, a row holds."""
    return len({column_key(cell) for cell in row if len(cell) < 1000}.intersection(expected))


def find_header(head: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[int, bool]:
    """The row among the first few where the table starts, and whether that row is a header.

    It is the first row about as full as the others, among those with most of the expected names.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    scores = [hits(row, expected) for row in head]
    usual = np.median([count for count in filled if count] or [0])
    full = next((at for at, count in enumerate(filled) if count >= usual), 0)
    for at in range(full + 1, len(head)):
        if scores[at] and _is_data(head[at], head[full:], expected):
            scores[at] = 0
    best = max(scores, default=0)
    rows = [at for at, count in enumerate(filled) if count and scores[at] == best]
    if not rows:
        return 0, True
    start = next((at for at in rows if filled[at] > usual / 2), rows[0])
    cells = [cell.strip() for cell in head[start] if cell.strip()]
    numbers = list(filter(_is_number, cells))
    counts_up = numbers == [str(at) for at in range(len(numbers))]
    numbered = counts_up and (numbers == cells or len(numbers) > 2)
    return start, bool(best) or numbered or len(numbers) <= len(cells) / 2


def table_start(
    file: str, head: Sequence[Sequence[str]], expected: Collection[str] | None
) -> tuple[int, bool]:
    """`find_header`, with a warning of what is skipped. Where `expected` is None, nothing is."""
    start, named = (0, False) if expected is None else find_header(head[:HEAD_ROWS], expected)
    if any(cell.strip() for row in head[:start] for cell in row):
        warn(f"{file}: the table starts at row {start + 1}, so what stands above it is skipped.")
    return start, named


def _is_data(row: Sequence[str], table: Sequence[Sequence[str]], expected: Collection[str]) -> bool:
    """Whether a row has an expected name by chance, as when an option names a class by mistake."""
    if hits(row, expected) > 1:
        return False
    others = [other for other in table if other != row and hits(other, expected)]
    return bool(others) or sum(_is_number(cell) for cell in row) > sum(map(_is_number, table[0]))


def grid_table(
    body: Table,
    header: Sequence[str] | None,
    first: bool = True,
    last: bool = True,
    span: range | None = None,
) -> Table:
    """Name the columns of the rows below a header, and drop what isn't data.

    Of a table in chunks, only the `first` may start with units, and the `last` end with totals.
    `span` has the numbers of all rows, where the file shows that blank ones at its ends are rows.
    """
    cells = list(body.columns.values())
    titles = [*(header or []), *[""] * len(cells)][: len(cells)]
    kept = [at for at, title in enumerate(titles) if title.strip() or not _blank(cells[at]).all()]
    names = distinct_names(body.file, titles)
    table = replace(body, columns={names[at]: cells[at] for at in kept}, named=header is not None)
    table = _without(table, _rows_equal_to(table, [""] * len(kept)))
    if span is None:
        span = range(body.numbers[0], table.numbers[-1] + 1) if len(table) else range(0)
    if len(span) > len(table):
        empty = np.setdiff1d(np.arange(span.start, span.stop), table.numbers)
        table = replace(table, empty_rows=tuple(empty.tolist()))
    if header is not None and len(kept) > 1:
        again = _rows_equal_to(table, [titles[at].strip() for at in kept])
        table = _without(table, again, "the header again")
        if first and len(table) > 2 and _starts_with_units(table):
            table = _without(table, np.array([0]), "units")
        if last and len(table) > 2 and _ends_with_totals(table):
            table = _without(table, np.array([len(table) - 1]), "totals")
    return table


def _is_number(cell: str) -> bool:
    return len(cell) < 50 and _NUMBER.fullmatch(cell) is not None


def _blank(cells: Cells) -> Bools:
    return flags(pc.equal(trimmed(as_text(cells)), ""))


def _rows_equal_to(table: Table, values: Sequence[str]) -> Ints:
    rows = np.arange(len(table))
    for cells, value in zip(table.columns.values(), values, strict=True):
        if rows.size:
            chosen = cells if len(rows) == len(table) else take(cells, rows)
            rows = rows[flags(pc.equal(trimmed(as_text(chosen)), value))]
    return rows


def _without(table: Table, rows: Ints, what: str = "") -> Table:
    if not rows.size:
        return table
    if what:
        warn(f"{table.file}, {table.rows(rows)}: this holds {what} and no data, so it is skipped.")
    return table.take(np.delete(np.arange(len(table)), rows))


def _some_rows(table: Table, rows: Ints) -> list[list[str]]:
    """These rows of each column, as text."""
    return [
        [text_of(value).strip() for value in to_values(take(cells, rows))]
        for cells in table.columns.values()
    ]


def _starts_with_units(table: Table) -> bool:
    """Whether the first row has only words such as `kg` above numbers, or words in brackets."""
    units, columns = 0, _some_rows(table, np.arange(min(len(table), 20)))
    if not "".join(cells[0] for cells in columns).strip("-"):  # Dashes for no unit, or a rule.
        return True
    for first, *rest in columns:
        numeric = any(rest) and all(_is_number(cell) for cell in rest if cell)
        if numeric and first and len(first) <= 20 and not _is_number(first):
            units += first.lower() not in ("na", "n/a", "nan", "null", "none", "?", "-")
        elif first not in ("", "-") and (first in rest or not _UNIT.fullmatch(first)):
            return False
    return units > 0


def _ends_with_totals(table: Table) -> bool:
    """Whether the last row has the word "Total", which no other row has, and then only numbers."""
    last = _some_rows(table, np.array([len(table) - 1]))
    filled = [(name, cell) for name, (cell,) in zip(table.columns, last, strict=True) if cell]
    if len(filled) < 2 or not _TOTAL.fullmatch(filled[0][1]):
        return False
    name, word = filled[0]
    once = flags(pc.equal(table.text(name), word)).sum() == 1
    return once and all(_is_number(cell) for _, cell in filled[1:])
