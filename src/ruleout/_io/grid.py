"""Find the table in a file: which sheet, which header, and which rows are titles or totals."""

import fnmatch
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from ruleout._arrays import Bools, Ints
from ruleout._io.cells import Cells, as_text, column_key, flags, trimmed
from ruleout._io.table import Table, distinct_names
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError

HEAD_ROWS = 60
_NUMBER = re.compile(r"[-+−(]?[$€£]?\s?[.,]?\d[\d.,\s]*(?:[eE][-+]?\d+)?\s?[%$€£)]?")
_TOTAL = re.compile(r"(?:grand )?totals?:?|sum:?|summe|gesamt", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].{0,20}[)\]]|units?", re.IGNORECASE)


def choose_sheet(
    file: str, names: Sequence[str], sheet: str | None, score: Callable[[str], int | None]
) -> str:
    """The one that `sheet` names or numbers, or else the first with the highest score.

    A sheet that is hidden or empty scores None.
    """
    if sheet is not None:
        if not names:
            raise no_sheets(file)
        by_key = {str(number): name for number, name in enumerate(names, 1)}
        by_key |= {column_key(name): name for name in names}
        if column_key(sheet) not in by_key:
            raise InputError(
                f"{file} has no sheet {shown(sheet)}.{did_you_mean(sheet, names)} Its sheets are "
                f"{listed(names)}."
            )
        return by_key[column_key(sheet)]
    if len(names) == 1:
        return names[0]
    scores = {name: fit for name in names if (fit := score(name)) is not None}
    chosen = max(scores, key=scores.__getitem__, default=names[0])
    if len(scores) > 1:
        warn(f"{file} has the sheets {listed(scores)}; {shown(chosen)} is read. See --sheet.")
    return chosen


def no_sheets(file: str) -> InputError:
    """The error for `--sheet` on a file that is one table."""
    return InputError(f"{file} holds one table, and no sheets. Leave out --sheet.")


def count_expected(row: Iterable[object], expected: Collection[str] | None) -> int:
    """How many of the expected names or patterns, given as column keys, a row holds.

    A path such as `box.width` counts where the row holds its start.
    """
    keys = {column_key(cell) for cell in row if isinstance(cell, str) and len(cell) < 1000}
    patterns = (name for name in expected or () if "*" in name and name.strip("*"))
    names = keys & {key for name in expected or () for key in (name, name.partition(".")[0])}
    return len(names) + sum(any(fnmatch.filter(keys, pattern)) for pattern in patterns)


def find_header(head: Sequence[Sequence[str]], expected: Collection[str]) -> tuple[int, bool]:
    """The row among the first few where the table starts, and whether that row is a header.

    It is the first row about as full as the others, among those with most of the expected names.
    """
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    scores = [count_expected(row, expected) for row in head]
    usual = np.median([count for count in filled if count] or [0])
    full = next((row for row, count in enumerate(filled) if count >= usual), 0)
    for row in range(full + 1, len(head)):
        if scores[row] and _is_data(head[row], head[full:], expected):
            scores[row] = 0
    best = max(scores, default=0)
    rows = [row for row, count in enumerate(filled) if count and scores[row] == best]
    if not rows:
        return 0, True
    start = next((row for row in rows if filled[row] > usual / 2), rows[0])
    cells = [cell.strip() for cell in head[start] if cell.strip()]
    numbers = list(filter(_is_number, cells))
    counts_up = numbers == list(map(str, range(len(numbers))))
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
    if count_expected(row, expected) > 1:
        return False
    others = [other for other in table if other != row and count_expected(other, expected)]
    return bool(others) or sum(_is_number(cell) for cell in row) > sum(map(_is_number, table[0]))


def grid_table(
    body: Table, header: Sequence[str] | None, first: bool = True, last: bool = True
) -> Table:
    """Name the columns of the rows below a header, and drop what isn't data.

    Of a table in chunks, only the `first` may start with units, and the `last` end with totals.
    """
    cells = list(body.columns.values())
    titles = [*(header or []), *[""] * len(cells)][: len(cells)]
    names = distinct_names(body.file, titles)
    kept = [n for n, title in enumerate(titles) if title.strip() or not _equals(cells[n], "").all()]
    table = replace(body, columns={names[n]: cells[n] for n in kept}, named=header is not None)
    empty = _rows_equal_to(table, [""] * len(kept))
    table = _without(replace(table, empty_rows=tuple(table.numbers[empty].tolist())), empty)
    if header is not None and len(kept) > 1:
        again = _rows_equal_to(table, [titles[n].strip() for n in kept])
        table = _without(table, again, "the header again")
        if first and len(table) > 2 and _starts_with_units(table):
            table = _without(table, np.array([0]), "units")
        if last and len(table) > 2 and _ends_with_totals(table):
            table = _without(table, np.array([len(table) - 1]), "totals")
    return table


def _is_number(cell: str) -> bool:
    return len(cell) < 50 and _NUMBER.fullmatch(cell) is not None


def _equals(cells: Cells, text: str) -> Bools:
    return flags(pc.equal(trimmed(as_text(cells)), text))


def _rows_equal_to(table: Table, values: Sequence[str]) -> Ints:
    rows = np.arange(len(table))
    for cells, value in zip(table.columns.values(), values, strict=True):
        if rows.size:
            rows = rows[_equals(cells if len(rows) == len(table) else cells.take(rows), value)]
    return rows


def _without(table: Table, rows: Ints, what: str = "") -> Table:
    if not rows.size:
        return table
    if what:
        warn(f"{table.file}, {table.rows(rows)}: this holds {what} and no data, so it is skipped.")
    return table.take(np.delete(np.arange(len(table)), rows))


def _texts(table: Table, rows: slice) -> list[list[str]]:
    """These rows of each column, as text."""
    return [trimmed(as_text(cells[rows])).to_pylist() for cells in table.columns.values()]


def _starts_with_units(table: Table) -> bool:
    """Whether the first row has only words such as `kg` above numbers, or words in brackets."""
    units, columns = 0, _texts(table, slice(20))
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
    last = _texts(table, slice(-1, None))
    filled = [(name, cell) for name, (cell,) in zip(table.columns, last, strict=True) if cell]
    if len(filled) < 2 or not _TOTAL.fullmatch(filled[0][1]):
        return False
    name, word = filled[0]
    once = _equals(table.columns[name], word).sum() == 1
    return once and all(_is_number(cell) for _, cell in filled[1:])
