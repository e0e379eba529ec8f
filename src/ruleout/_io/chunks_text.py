"""Cut a CSV file between rows, and parse each part as the whole would be."""

import codecs
import gzip
import zlib
from collections.abc import Collection, Iterator
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path

from ruleout._io.cells import strings
from ruleout._io.delimited import _records, _well_quoted, read_rows, sniff
from ruleout._io.limits import MOST_CELL_BYTES, check_unpacked
from ruleout._io.source import as_utf8, damaged
from ruleout._io.table import Table
from ruleout._messages import listed, warn
from ruleout.errors import InputError

_MOST_ROW_BYTES = 8 * MOST_CELL_BYTES
_BYTES_TO_SNIFF = 2**21


def delimited_chunks(path: Path, expected: Collection[str], size: int) -> Iterator[Table]:
    """Tables of about `size` bytes each, from a file that may be gzipped."""
    with path.open("rb") as raw:
        packed = raw.peek(2).startswith(b"\x1f\x8b")
        try:
            yield from _tables(path, gzip.GzipFile(fileobj=raw) if packed else raw, expected, size)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise damaged(str(path), "gzip", error) from error


def _tables(
    path: Path, stream: BufferedIOBase, expected: Collection[str], size: int
) -> Iterator[Table]:
    file = str(path)
    head = stream.read(_BYTES_TO_SNIFF)
    stream.seek(len(codecs.BOM_UTF8) * head.startswith(codecs.BOM_UTF8))
    head = head[: _line_end(head, len(head))] if len(head) == _BYTES_TO_SNIFF else head
    layout = sniff(file, as_utf8(file, head), expected)
    skip, names = layout.offset, None
    for block, last in _blocks(path, stream, layout.separator, max(size, 4 * skip)):
        body = as_utf8(file, block)[skip:]
        table, rows = read_rows(file, body, layout, first=names is None, last=last)
        names = list(table.columns) if names is None else names
        yield _with_columns(table, names)
        lines = body.count(b"\n") + (
            body.count(b"\r") - body.count(b"\r\n") if b"\r" in body else 0
        )
        if rows is None:
            rows = sum(1 for _ in _records(body.decode(), layout.separator))
        skip, layout = 0, replace(layout, row=layout.row + rows, line=layout.line + lines)


def _blocks(
    path: Path, stream: BufferedIOBase, separator: str, size: int
) -> Iterator[tuple[bytes, bool]]:
    """Whole rows, and whether they are the last."""
    data = stream.read(size)
    while more := stream.read(size):
        check_unpacked(str(path), stream.tell(), path.stat().st_size)
        if len(more) < size:  # The last rows stay together, since totals are told by those above.
            data += more
            break
        if cut := _row_end(data, separator):
            yield data[:cut], False
        elif len(data) > _MOST_ROW_BYTES:
            raise InputError(
                f"{path} has a row that is longer than the limit of {_MOST_ROW_BYTES // 2**20} MB. "
                "Check that its rows end in line breaks."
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
    end = 0
    for record in _records(data.decode("latin-1"), separator):
        if record.offset > len(data) / 2:
            break
        end = record.offset
    return end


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
