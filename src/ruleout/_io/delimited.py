"""Read CSV and its kin. Arrow parses a regular file; a slower parser takes what people typed."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import islice, takewhile, zip_longest
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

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
    offset: int
    stray_quote: bool = False


def delimited_chunks(
    source: Source, expected: Collection[str] | None, size: int
) -> Iterator[Table]:
    """Tables of about `size` bytes each, cut between rows.

    `expected` holds keys of likely columns; None says that there is no header.
    """
    parser = _Parser(source.file, source.text(HEAD_BYTES + 1), expected)
    size, skip, names = min(max(size, 4 * parser.offset), source.size), parser.offset, None
    for block, last in _whole_rows(source, parser.separator, size):
        # Blank lines at the end are no rows.
        body = parser.parse(block[skip:].rstrip(b"\r\n") if last else block[skip:], last)
        table = grid_table(body, parser.header, first=names is None, last=last)
        skip, names = 0, list(table.columns) if names is None else names
        # A column without a heading is dropped where it is blank, but chunks must agree.
        if extra := [name for name in table.columns if name not in names]:
            warn(f"{table.file}: {listed(extra)} has no heading and starts blank, so is skipped.")
        blank = None if table.columns.keys() >= set(names) else strings([""] * len(table))
        yield replace(table, columns={name: table.columns.get(name, blank) for name in names})


class _Parser:
    """Finds the separator and the header in a file's start. The data begins at byte `offset`."""

    def __init__(self, file: str, start: bytes, expected: Collection[str] | None) -> None:
        text = start[:HEAD_BYTES].decode(errors="ignore")
        declared = _DECLARED.match(text)
        marks = declared[1] if declared and declared[1].isascii() else _SEPARATORS
        heads = {mark: list(islice(_records(text, mark), HEAD_ROWS + 1)) for mark in marks}
        self.separator = max(heads, key=lambda m: _separator_score(text, heads[m], m, expected))
        head = heads[self.separator]
        rows = [record.cells for record in head]
        check_columns(file, max(map(len, rows)))
        if declared:
            rows[0] = []
        top, named = table_start(file, rows, expected)
        first = max(top + named, bool(declared))
        self.header = unescape_formulas(strings(rows[first - 1])).to_pylist() if named else None
        if self.header and _has_row_names(text, head[first - 1 :]):
            self.header.insert(0, "")
        widths = [len(row) for row in rows[first:] if any(row)]
        self._file, self._width = file, len(self.header) if self.header else max(widths, default=1)
        # Where nothing is skipped, short rows at the top are titles, and no sign of a cut.
        self._titles = widths.index(self._width) if expected is None and widths else 0
        if first >= len(head) and len(start) > HEAD_BYTES:
            raise InputError(f"{file}: the header is past the limit of {HEAD_BYTES >> 20} MB.")
        above = text[: head[first].offset] if first < len(head) else text
        self.offset = len(above.encode())
        self._row, self._line = first + 1, len(re.findall(_BREAK, above)) + 1

    def parse(self, body: bytes, last: bool) -> Table:
        """The next whole rows, with the blank ones."""
        records: list[_Record] = []
        # A blank line takes one byte, and a cell in every column.
        blank = sum(4 * body.count(4 * ending) for ending in (b"\n", b"\r\n", b"\r"))
        check_cells(self._file, blank, self._width, len(body))
        if (columns := _parse_regular(body, self.separator, self._width)) is None:
            records = list(_records(body.decode(), self.separator))
            check_cells(self._file, len(records), self._width, len(body))
            rows = [record.cells for record in records]
            if self._width == 1:  # A lone column needs no quotes around the separator.
                rows = [[self.separator.join(row)] if any(row[1:]) else row for row in rows]
            padded = zip_longest(*rows, [""] * self._width, fillvalue="")
            columns = [strings(cells[:-1]) for cells in islice(padded, self._width)]
        heights = np.ones(len(columns[0]), np.int64)
        mark = "\n" if b"\n" in body else "\r"
        if b'"' in body and body.count(mark.encode()) != len(heights) - last:
            heights += sum(pc.count_substring(column, mark).to_numpy() for column in columns)
        numbers, lines = counted(len(heights), self._row), self._line + heights.cumsum() - heights
        self._row, self._line = self._row + len(heights), self._line + heights.sum()
        cells = {str(n): unescape_formulas(column) for n, column in enumerate(columns)}
        table = Table(self._file, "csv", cells, numbers, lines, self.separator)
        _warn_of_swallowed_rows(table.take(np.flatnonzero(heights > 1)))
        return self._check_records(table, records, last) if records else table

    def _check_records(self, table: Table, records: list[_Record], last: bool) -> Table:
        """Refuse rows that are too long, warn of other flaws, and drop remarks below the table."""
        file, width = self._file, self._width
        rows = {n: one.cells for n, one in enumerate(records) if "".join(one.cells).strip()}
        for row, cells in rows.items():
            if len(cells) > width > 1 and "".join(cells[width:]).strip():
                raise InputError(
                    f"{file}, line {table.line(row)}: the row has {len(cells):,} cells, but the "
                    f"header has {width:,}. Put quotes around a cell with {shown(self.separator)}."
                )
        remarks: list[int] = []
        while last and len(rows) > 1 and _is_remark(rows[next(reversed(rows))], width):
            remarks.insert(0, rows.popitem()[0])
        if remarks:
            warn(f"{file}, {table.rows(remarks)}: a remark below the table is skipped.")
        lengths = set(map(len, rows.values()))
        if self.header and len(rows) > 1 and len(lengths) == 1:
            if unfilled := [name for name in self.header[min(lengths) :] if name.strip()]:
                warn(f"{file}: the rows end before {listed(unfilled)}, so those cells are gaps.")
        elif short := [row for row in islice(rows, self._titles, None) if len(rows[row]) < width]:
            warn(
                f"{file}, {table.rows(short)}: there are fewer cells than the header's {width:,}, "
                "and the last ones are read as gaps. Check that the file isn't cut."
            )
        if stray := [row for row in rows if records[row].stray_quote]:
            warn(f"{file}, {table.rows(stray)}: a quote never closes, and is read as a character.")
        return table.take(np.arange(max(rows, default=-1) + 1))


def _whole_rows(source: Source, separator: str, size: int) -> Iterator[tuple[bytes, bool]]:
    """Blocks of text that end between rows, and whether each is the last."""
    blocks = source.blocks(size)
    data = next(blocks)
    for more in blocks:
        # The last rows stay together, since totals are told by those above.
        if cut := len(more) >= size and _row_end(data, separator):
            yield data[:cut], False
        elif len(more) >= size and len(data) > _MOST_ROW_BYTES:
            raise InputError(f"{source.file}: a row is longer than {_MOST_ROW_BYTES >> 20} MB.")
        data = data[cut:] + more
    yield data, True


def _row_end(data: bytes, separator: str) -> int:
    """A place between two rows, near the end if the quotes are in order; 0 if there is none."""
    # A carriage return in the last place may be half of a line break.
    end = _regular_bytes(data.removesuffix(b"\r"), separator)
    if end > len(data) / 2 and (separator != " " or b'"' not in data):
        return end
    # Whether a quote is a stray one shows only further on, so the second half is looked at too.
    starts = (record.offset for record in _records(data.decode("latin-1"), separator))
    return max(takewhile(lambda start: start <= len(data) / 2, starts), default=0)


def _separator_score(
    text: str, head: list[_Record], separator: str, expected: Collection[str] | None
) -> tuple[float, ...]:
    """How well a separator explains the first rows. Higher is better."""
    rows = [record.cells for record in head if any(record.cells)] or [[""]]
    width, count = Counter(map(len, rows)).most_common(1)[0]
    named = max(count_expected(row, expected) for row in rows)
    header = rows[find_header(rows, expected or ())[0]]
    if separator == " ":
        # Any sentence has spaces, so they separate only where every row agrees.
        even = max(map(len, rows)) > 1 and (count == len(rows) > 1 or _has_row_names(text, head))
        return (named, 0.5, 0) if even else (-1, 0, 0)
    if len(header) == 1:
        return named, 0.25, separator == ","
    # A mark that is only inside cells would need the header to be a title.
    throughout = header is rows[0] and all(1 < len(row) <= len(header) for row in rows)
    return named, 1 + 2 * throughout + (len(header) == width), round(count / len(rows), 1)


def _has_row_names(text: str, records: list[_Record]) -> bool:
    """Whether each row starts with a name that the header has no cell for, as R writes them."""
    filled = [record for record in records if any(record.cells)]
    rows = [record.cells for record in filled[1:]]
    if not rows or set(map(len, rows)) != {len(filled[0].cells) + 1}:
        return False
    names = {row[0] for row in rows}
    if len(names) < len(rows) or not any(row[-1].strip() for row in rows):
        return False
    quoted = all(text[record.offset] == '"' for record in filled)
    return quoted or (len(rows) > 1 and all(map(str.isdigit, names)))


def _records(text: str, separator: str) -> Iterator[_Record]:
    """Split text into rows of cells. A quote that doesn't wrap a whole cell is a character."""
    mark = re.escape(separator)
    end = rf" *+(?:{mark}|({_BREAK}|\Z))" if separator != " " else rf"(?: *+({_BREAK}|\Z)| ++)"
    cell = re.compile(
        rf'(?: *+"((?:[^"]++|"")*+)"| *+"((?:[^"\\\r\n]++|\\.)*+)"|([^{mark}\r\n]*+)){end}'
    )
    offset = 0
    while offset < len(text) and (line := _LINE.match(text, offset)):
        if '"' not in line[1]:
            cells = line[1].split(None if separator == " " else separator, MOST_COLUMNS)
            yield _Record(cells or [""], offset)
            offset = line.end()
            continue
        indent = len(line[1]) - len(line[1].lstrip(" ")) if separator == " " else 0
        cells, stray = [], False
        for match in cell.finditer(text, offset + indent):
            doubled, escaped, bare, ending = match.groups()
            if bare is None:
                cells.append(escaped.replace('\\"', '"') if escaped else doubled.replace('""', '"'))
            else:
                cells.append(bare)
                stray |= bare.startswith('"') and bare.count('"') == 1
            if ending is not None or len(cells) > MOST_COLUMNS:
                break
        yield _Record(cells, offset, stray)
        offset = match.end()


def _parse_regular(body: bytes, separator: str, width: int) -> list[pa.Array] | None:
    """The columns, if the quotes are in order and all rows are as wide."""
    quoted = b'"' in body
    # Arrow would take a stray quote, and every row up to the next one, as one cell.
    if separator == " " or (quoted and _regular_bytes(body + b"\n", separator) <= len(body)):
        return None
    names = list(map(str, range(width)))
    try:
        table = csv.read_csv(
            pa.BufferReader(body),
            csv.ReadOptions(column_names=names, block_size=2**24, use_threads=False),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(names, TEXT), check_utf8=False),
        )
    except pa.ArrowException:
        return None
    return [column.combine_chunks() for column in table.columns]


def _regular_bytes(text: bytes, separator: str) -> int:
    """The length of the whole rows at the start, up to any with a stray quote."""
    if b'"' not in text:
        return max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
    mark = rf"\x{ord(separator):02x}"
    cell = rf'(?:"(?:[^"]|"")*"| *(?:[^" {mark}\r\n][^{mark}\r\n]*)?)'
    rows = rf"\A(?:{cell}(?:{mark}{cell})*(?:{_BREAK}))*"
    rest = pc.replace_substring_regex(pa.array([text], pa.large_binary()), rows, "")
    return len(text) - len(rest[0].as_py())


def _is_remark(cells: list[str], width: int) -> bool:
    return len(cells) == 1 < width and (width > 2 or cells[0].startswith(("#", "```", "\x1a")))


def _warn_of_swallowed_rows(tall: Table) -> None:
    """Two stray quotes make one cell of all that stands between them, and that is valid CSV."""
    suspects = [
        (tall.line(row), len(re.findall(_BREAK, cell)))
        for index, column in enumerate(tall.columns.values())
        for row, cell in enumerate(column.to_pylist())
        if _holds_rows(cell, index, len(tall.columns), tall.separator)
    ]
    if suspects:
        line, breaks = min(suspects)
        warn(
            f"{tall.file}, line {line}: a quote opens here and closes on line {line + breaks}, so "
            'what looks like rows is read as one. If the quotes belong to the text, write "".'
        )


def _holds_rows(cell: str, index: int, width: int, separator: str) -> bool:
    """Whether the cell in column `index` is the rest of a row, whole rows, and the start of one."""
    if width < 2 or separator not in cell or ("\n" not in cell and "\r" not in cell):
        return False
    first, *between, last = re.split(_BREAK, cell)
    fits = [line.count(separator) == width - 1 for line in between if line.strip()]
    ends_fit = (first.count(separator), last.count(separator)) == (width - 1 - index, index)
    # Prose has a space after its commas, and a few lines of it may fit by chance.
    if separator == " " or cell.count(f"{separator} ") == cell.count(separator):
        return ends_fit and len(fits) >= 3 and all(fits)
    return sum(fits) + ends_fit >= 0.6 * (len(fits) + 1)
