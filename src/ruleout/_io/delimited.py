"""Read CSV and its kin. Arrow parses a regular file; a slower parser takes what people typed."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from ruleout._arrays import Ints
from ruleout._io.cells import TEXT, strings, unescape_formulas
from ruleout._io.grid import HEAD_ROWS, count_expected, find_header, grid_table, table_start
from ruleout._io.limits import MOST_CELL_BYTES, MOST_COLUMNS, check_cells, check_columns
from ruleout._io.source import Source
from ruleout._io.table import Table, counted
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

# A space stands for any run of spaces. Of two that fit equally well, the earlier is taken.
_SEPARATORS = "\t;,| "
HEAD_BYTES = 2**21
_MOST_ROW_BYTES = 8 * MOST_CELL_BYTES
_LINE = re.compile(r"([^\r\n]*+)(?:\r\n|\r|\n|\Z)")
_BREAK = r"\r\n|\r|\n"
_DECLARED = re.compile(r'"?sep=([^\r\n"\w])"?\W*?[\r\n]', re.IGNORECASE)


class _Record(NamedTuple):
    cells: list[str]
    line: int
    offset: int
    stray_quote: bool
    opens_quoted: bool = False


@dataclass(frozen=True)
class _Layout:
    """How a file is laid out, as its first rows show: enough to parse any later part of it."""

    separator: str
    header: list[str] | None
    width: int
    offset: int  # The data's first byte, row and line.
    row: int
    line: int


def delimited_chunks(
    source: Source, expected: Collection[str] | None, size: int
) -> Iterator[Table]:
    """Tables of about `size` bytes each, cut between rows.

    `expected` holds keys of likely columns; None says that there is no header.
    """
    layout = _layout(source.file, source.text(HEAD_BYTES + 1), expected)
    size, skip, names = min(max(size, 4 * layout.offset), source.size), layout.offset, None
    for block, last in _whole_rows(source, layout.separator, size):
        body = block[skip:]
        table, rows = _read_rows(source.file, body, layout, first=names is None, last=last)
        names = list(table.columns) if names is None else names
        yield _with_columns(table, names)
        if not last:
            rows = rows or sum(1 for _ in _records(body.decode(), layout.separator))
            returns = body.count(b"\r") - body.count(b"\r\n") if b"\r" in body else 0
            line = layout.line + body.count(b"\n") + returns
            skip, layout = 0, replace(layout, row=layout.row + rows, line=line)


def _whole_rows(source: Source, separator: str, size: int) -> Iterator[tuple[bytes, bool]]:
    """Blocks of text that end between rows, and whether each is the last."""
    blocks = source.blocks(size)
    data = next(blocks)
    for more in blocks:
        # The last rows stay together, since totals are told by those above.
        if cut := len(more) >= size and _row_end(data, separator):
            yield data[:cut], False
        elif len(more) >= size and len(data) > _MOST_ROW_BYTES:
            raise InputError(
                f"{source.file} has a row that is longer than the limit of "
                f"{_MOST_ROW_BYTES // 2**20} MB. Check that its rows end in line breaks."
            )
        data = data[cut:] + more
    yield data, True


def _row_end(data: bytes, separator: str) -> int:
    """A place between two rows, near the end if the quotes are in order; 0 if there is none."""
    end = _line_end(data, len(data))
    if b'"' not in data:
        return end
    quotes = data.count(b'"', 0, end)
    while quotes % 2:
        end, later = _line_end(data, data.rfind(b'"', 0, end)), end
        quotes -= data.count(b'"', end, later)
    if end and separator != " " and _well_quoted(data[:end], separator):
        return end
    # Whether a quote is a stray one shows only further on, so the second half is looked at too.
    starts = (record.offset for record in _records(data.decode("latin-1"), separator))
    return max(itertools.takewhile(lambda start: start <= len(data) / 2, starts), default=0)


def _line_end(data: bytes, before: int) -> int:
    # A carriage return in the last place may be half of a line break.
    return data.rfind(b"\n", 0, before) + 1 or data.rfind(b"\r", 0, max(before - 1, 0)) + 1


def _with_columns(table: Table, names: list[str]) -> Table:
    """A column without a heading is dropped where it is blank, but chunks must agree."""
    if extra := [name for name in table.columns if name not in names]:
        warn(
            f"{table.file}: {listed(extra)} has no heading and is blank in the first rows, so it "
            "is skipped. Give it a heading to keep it."
        )
    blank = None if table.columns.keys() >= set(names) else strings([""] * len(table))
    return replace(table, columns={name: table.columns.get(name, blank) for name in names})


def _read_rows(
    file: str, body: bytes, layout: _Layout, first: bool, last: bool
) -> tuple[Table, int | None]:
    """Whole rows from below the header, and how many there were, if the quick parser counted."""
    regular = _parse_regular(body, layout)
    columns, numbers, lines = regular or _parse_irregular(file, body, layout, last)
    cells = {str(n): unescape_formulas(column) for n, column in enumerate(columns)}
    header = layout.header and unescape_formulas(strings(layout.header)).to_pylist()
    table = Table(file, "csv", cells, numbers, lines, layout.separator)
    if b'"' in body:
        _warn_of_swallowed_rows(table, columns)
    stop = int(numbers[-1]) + 1 if len(numbers) else layout.row
    if regular and last:  # Blank lines at the end are no rows.
        tail = body[-1000:].decode(errors="ignore")
        stop -= max(0, len(re.findall(_BREAK, tail[len(tail.rstrip("\r\n")) :])) - 1)
    table = grid_table(table, header, first, last, range(layout.row, stop))
    return table, len(numbers) if regular else None


def _layout(file: str, data: bytes, expected: Collection[str] | None) -> _Layout:
    """Find the separator and the header."""
    text = data[:HEAD_BYTES].decode(errors="ignore")
    declared = _DECLARED.match(text)
    marks = declared[1] if declared and declared[1].isascii() else _SEPARATORS
    heads = {mark: list(itertools.islice(_records(text, mark), HEAD_ROWS + 1)) for mark in marks}
    separator = max(heads, key=lambda mark: _separator_score(heads[mark], mark, expected or ()))
    head = heads[separator]
    check_columns(file, max(len(record.cells) for record in head))
    rows = [record.cells for record in head]
    if declared:
        rows[0] = []
    start, named = table_start(file, rows, expected)
    start = max(start, bool(declared))
    header, first = rows[start] if named else None, start + named
    widths = [len(row) for row in rows[first:] if any(row)]
    if header and _has_row_names(head[start:]):
        header = ["", *header]
    width = len(header) if header else max(widths, default=1)
    if first >= len(head):
        if len(data) > HEAD_BYTES:
            raise InputError(
                f"{file}: the header is longer than the limit of {HEAD_BYTES // 2**20} MB. Check "
                "that the file is a table, with a line break after each row."
            )
        return _Layout(separator, header, width, len(data), first + 1, first + 1)
    offset = len(text[: head[first].offset].encode())
    return _Layout(separator, header, width, offset, first + 1, head[first].line)


def _separator_score(
    head: list[_Record], separator: str, expected: Collection[str]
) -> tuple[float, ...]:
    """How well a separator explains the first rows. Higher is better."""
    rows = [record.cells for record in head if any(record.cells)] or [[""]]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    named = max(count_expected(row, expected) for row in rows)
    header = rows[find_header(rows, expected)[0]]
    if separator == " ":
        # Any sentence has spaces, so they separate only where every row agrees.
        even = max(map(len, rows)) > 1 and (count == len(rows) > 1 or _has_row_names(head))
        return (named, 0.5, 0) if even else (-1, 0, 0)
    if len(header) == 1:
        return named, 0.25, separator == ","
    # A mark that is only inside cells would need the header to be a title.
    throughout = header is rows[0] and all(1 < len(row) <= len(header) for row in rows)
    return named, 1 + 2 * throughout + (len(header) == width), round(count / len(rows), 1)


def _has_row_names(records: list[_Record]) -> bool:
    """Whether each row starts with a name that the header has no cell for, as R writes them."""
    filled = [record for record in records if any(record.cells)]
    if not filled:
        return False
    header, *rows = filled
    if {len(row.cells) for row in rows} != {len(header.cells) + 1}:
        return False
    names = {row.cells[0] for row in rows}
    if len(names) < len(rows) or not any(row.cells[-1].strip() for row in rows):
        return False
    quoted = all(record.opens_quoted for record in (header, *rows))
    return quoted or (len(rows) > 1 and all(map(str.isdigit, names)))


def _records(text: str, separator: str) -> Iterator[_Record]:
    """Split text into rows of cells. A quote that doesn't wrap a whole cell is a character."""
    mark = re.escape(separator)
    end = rf" *+({mark}|{_BREAK}|\Z)" if separator != " " else rf"( *+(?:{_BREAK}|\Z)| ++)"
    cell = re.compile(
        rf' *+"((?:[^"]++|"")*+)"{end}| *+"((?:[^"\\\r\n]++|\\.)*+)"{end}|([^{mark}\r\n]*+){end}'
    )
    offset, line = 0, 1
    while offset < len(text):
        whole = _LINE.match(text, offset)
        assert whole
        if '"' not in whole[1]:
            cells = whole[1].split(None if separator == " " else separator, MOST_COLUMNS)
            yield _Record(cells or [""], line, offset, stray_quote=False)
            offset, line = whole.end(), line + 1
            continue
        start, cells, stray, ended = offset, [], False, False
        if separator == " ":
            offset += len(whole[1]) - len(whole[1].lstrip(" "))
        while not ended and len(cells) <= MOST_COLUMNS:
            match = cell.match(text, offset)
            assert match
            if match[1] is not None:
                cells.append(match[1].replace('""', '"'))
            elif match[3] is not None:
                cells.append(match[3].replace('\\"', '"'))
            else:
                cells.append(match[5])
                stray |= match[5].startswith('"') and match[5].count('"') == 1
            ending = match[2] or match[4] or match[6] or "\n"
            offset, ended = match.end(), ending[-1] in "\r\n"
        yield _Record(cells, line, start, stray, text[start] == '"')
        line += len(re.findall(_BREAK, text[start:offset]))


def _parse_regular(body: bytes, layout: _Layout) -> tuple[list[pa.Array], Ints, Ints | None] | None:
    """Columns, row numbers and lines, if the quotes are in order and all rows are as wide."""
    quoted = b'"' in body
    if layout.separator == " " or (quoted and not _well_quoted(body, layout.separator)):
        return None
    names = list(map(str, range(layout.width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=names, block_size=2**24, use_threads=False),
            csv.ParseOptions(
                delimiter=layout.separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowException:
        return None
    columns = [column.combine_chunks() for column in table.columns]
    lines = counted(len(table), layout.line)
    if quoted and max(body.count(b"\n"), body.count(b"\r")) >= len(table):
        mark = "\n" if b"\n" in body else "\r"
        breaks = sum(pc.count_substring(column, mark).to_numpy() for column in columns)
        lines += np.cumsum(breaks) - breaks
    return columns, counted(len(table), layout.row), lines


def _well_quoted(body: bytes, separator: str) -> bool:
    """Arrow would take a stray quote, and every row up to the next one, as one cell."""
    ends = rf"\x{ord(separator):02x}\r\n"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {ends}][^{ends}]*)?)'
    whole = pa.array([body], pa.large_binary())
    return pc.match_substring_regex(whole, rf"\A{cell}(?:[{ends}]{cell})*\z")[0].as_py()


def _parse_irregular(
    file: str, body: bytes, layout: _Layout, last: bool
) -> tuple[list[pa.Array], Ints, Ints]:
    """`_parse_regular` for any file. Short rows get gaps, and remarks below the table go."""
    rows: list[list[str]] = []
    width, numbers, lines, stray = layout.width, [], [], []
    for number, record in enumerate(_records(body.decode(), layout.separator), layout.row):
        if not "".join(record.cells).strip():
            continue
        if len(record.cells) > width and "".join(record.cells[width:]).strip():
            if width > 1:
                raise InputError(
                    f"{file}, line {record.line + layout.line - 1}: the row has "
                    f"{len(record.cells):,} cells, but the header has {width:,}. Put double quotes "
                    f"around a cell that holds {shown(layout.separator)}, or name the extra column."
                )
            record.cells[:] = [layout.separator.join(record.cells)]
        if record.stray_quote:
            stray.append(len(rows))
        rows.append(record.cells)
        numbers.append(number)
        lines.append(record.line + layout.line - 1)
    check_cells(file, len(rows), width, len(body))
    places = Table(file, "csv", {}, np.array(numbers, np.int64), np.array(lines, np.int64))
    end = len(rows)
    while last and end > 1 and width > 1 and _is_remark(rows[end - 1], width):
        end -= 1
    if end < len(rows):
        warn(f"{file}, {places.rows(range(end, len(rows)))}: a remark below the table is skipped.")
    short = [row for row in range(end) if len(rows[row]) < width]
    if layout.header and len(short) == end > 1 and len({len(rows[row]) for row in short}) == 1:
        if unfilled := [name for name in layout.header[len(rows[0]) :] if name.strip()]:
            warn(f"{file}: the rows end before {listed(unfilled)}, so those cells are gaps.")
    elif short:
        warn(
            f"{file}, {places.rows(short)}: there are fewer cells than the header's {width:,}, and "
            "the last ones are read as gaps. Check that the file isn't cut."
        )
    if stray:
        warn(f"{file}, {places.rows(stray)}: a quote never closes, and is read as a character.")
    columns = [strings(row[n] if n < len(row) else "" for row in rows[:end]) for n in range(width)]
    return columns, places.numbers[:end], np.array(lines[:end], np.int64)


def _is_remark(cells: list[str], width: int) -> bool:
    return len(cells) == 1 and (width > 2 or cells[0].startswith(("#", "```", "\x1a")))


def _warn_of_swallowed_rows(table: Table, columns: list[pa.Array]) -> None:
    """Two stray quotes make one cell of all that stands between them, and that is valid CSV."""
    if table.lines is None or not len(table) or len(columns) < 2:
        return
    tall = np.flatnonzero(np.append(np.diff(table.lines) > np.diff(table.numbers), True))
    suspects = sorted(
        (int(table.lines[row]), len(re.findall(_BREAK, cell)))
        for index, column in enumerate(columns)
        for row, cell in zip(tall, column.take(tall).to_pylist(), strict=True)
        if _holds_rows(cell, index, len(columns), table.separator)
    )
    if suspects:
        line, breaks = suspects[0]
        more = f" So it is in {len(suspects) - 1:,} more." if suspects[1:] else ""
        warn(
            f"{table.file}, line {line}: a quote opens here and closes on line {line + breaks}. "
            f"These {breaks + 1:,} lines look like rows, but are read as one.{more} If the quotes "
            'belong to the text, write each as "" and put quotes around its cell.'
        )


def _holds_rows(cell: str, index: int, width: int, separator: str) -> bool:
    """Whether the cell in column `index` is the rest of a row, whole rows, and the start of one."""
    if separator not in cell or ("\n" not in cell and "\r" not in cell):
        return False
    first, *between, last = re.split(_BREAK, cell)
    fits = [line.count(separator) == width - 1 for line in between if line.strip()]
    ends_fit = (first.count(separator), last.count(separator)) == (width - 1 - index, index)
    # Prose has a space after its commas, and a few lines of it may fit by chance.
    if separator == " " or cell.count(f"{separator} ") == cell.count(separator):
        return ends_fit and len(fits) >= 3 and all(fits)
    return sum(fits) + ends_fit >= 0.6 * (len(fits) + 1)
