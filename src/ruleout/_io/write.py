"""Write a table in the format that its name asks for, or to a temporary file to read back."""

import gzip
import json
import math
import sys
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from ruleout._arrays import Ints
from ruleout._io.cells import (
    TEXT,
    Cells,
    as_text,
    escape_formulas,
    flags,
    is_mixed,
    is_text,
    matches,
    strings,
    text_of,
)
from ruleout._io.outputs import atomic_write, output_format
from ruleout._io.parsers import bare_numbers
from ruleout._io.source import STANDARD_STREAM
from ruleout._io.table import Table
from ruleout._io.workbook import write_workbook

_CSV_ROWS_AT_ONCE = 2**16
_BLOCK_ROWS = 512
_BLOCKS_AT_ONCE = 32
_ROWS_AT_ONCE = _BLOCKS_AT_ONCE * _BLOCK_ROWS


def write_table(
    path: str | Path,
    table: Table,
    raw: bool = False,
    more: Iterable[Table] = (),
    separator: str = ",",
) -> None:
    """Write a file whole or not at all; `-` is standard output. `raw` leaves formulas unguarded.

    `more` holds any further chunks of the table. `separator` is that of a CSV file.
    """
    format = output_format(path, table.separator)
    chunks: Iterator[pa.Table] = (pa.table(chunk.columns) for chunk in chain([table], more))
    if format not in ("csv", "tsv") and table.format == "csv":
        chunks = _with_numbers(chunks)
    with ExitStack() as stack:
        if str(path) == STANDARD_STREAM:
            stream: Any = sys.stdout.buffer
            stack.callback(stream.flush)
        else:
            stream = stack.enter_context(stack.enter_context(atomic_write(path)).open("wb"))
        if str(path).lower().endswith(".gz"):
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, stream, 0))
        if format == "xlsx":
            write_workbook(stream, str(path), chunks)
        elif format == "parquet":
            _write_parquet(stream, chunks)
        elif format in ("json", "jsonl"):
            _write_json(stream, chunks, array=format == "json")
        else:
            _write_csv(stream, chunks, "\t" if format == "tsv" else separator, raw)


def _columns(table: pa.Table) -> dict[str, Cells]:
    return {name: table[name].combine_chunks() for name in table.column_names}


def _with_numbers(chunks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """Make numbers of the text columns that allow it. The last chunk may decide, so all wait."""
    head = list(islice(chunks, 2))
    tables = Spool(map(_without_mixed, chain(head, chunks))) if head[1:] else head
    types = {
        name: [pa.int64(), pa.float64()] for name, c in _columns(head[0]).items() if is_text(c)
    }
    for columns in map(_columns, tables):
        for name, possible in types.items():
            possible[:] = [one for one in possible if _casts_exactly(columns[name], one)]
    for columns in map(_columns, tables):
        for name, possible in types.items():
            columns[name] = _with_gaps(columns[name]).cast([*possible, TEXT][0])
        yield pa.table(columns)


def _with_gaps(text: Cells) -> Cells:
    return pc.if_else(pc.equal(text, ""), None, text)


def _casts_exactly(text: Cells, number_type: pa.DataType) -> bool:
    """Whether the numbers would be written back the same, which `01` and `1,5` wouldn't."""
    try:
        numbers = _with_gaps(text).cast(number_type)
    except pa.ArrowInvalid:
        return False
    plain = pc.replace_substring_regex(text, r"\.0$", "")
    return not flags(pc.not_equal(as_text(numbers), plain)).any()


def _without_mixed(table: pa.Table) -> pa.Table:
    return pa.table({n: _one_type(c) if is_mixed(c) else c for n, c in _columns(table).items()})


def _one_type(mixed: Cells) -> Cells:
    """Text, where Arrow would change some values to fit one type. Parquet has no empty object."""
    values = mixed.to_pylist()
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 or types == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            if "struct<>" not in str((cells := pa.array(values)).type):
                return cells
    return as_text(mixed)


def _write_parquet(stream: IO[bytes], chunks: Iterator[pa.Table]) -> None:
    first = _without_mixed(next(chunks))
    with parquet.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], map(_without_mixed, chunks)):
            writer.write_table(table.cast(first.schema))


def _write_json(stream: IO[bytes], chunks: Iterator[pa.Table], array: bool) -> None:
    """Write an object a line, inside one array if asked."""
    encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=text_of).encode
    start, between, end = ("[\n", ",\n", "\n]\n") if array else ("", "\n", "\n")
    stream.write(start.encode())
    for row, record in enumerate(chain.from_iterable(chunk.to_pylist() for chunk in chunks)):
        try:
            line = encode(record)
        except ValueError:
            line = encode(_finite(record))
        stream.write((between + line if row else line).encode())
    stream.write(end.encode())


def _finite(value: Any) -> Any:
    """JSON has no NaN and no infinity: the one becomes null, and the other text."""
    if isinstance(value, dict):
        return {key: _finite(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(part) for part in value]
    if isinstance(value, float) and not math.isfinite(value):
        return text_of(value) or None
    return value


def _write_csv(stream: IO[bytes], chunks: Iterator[pa.Table], separator: str, raw: bool) -> None:
    for index, chunk in enumerate(chunks):
        if index == 0:
            stream.write(_lines([strings([name]) for name in chunk.column_names], separator, raw))
        for block in chunk.to_batches(_CSV_ROWS_AT_ONCE):
            stream.write(_lines(list(map(as_text, block.columns)), separator, raw))


def _lines(columns: list[pa.Array], separator: str, raw: bool) -> bytes:
    def joined(*parts: pa.Array | str, by: str = "") -> pa.Array:
        texts = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, by)]
        return pc.binary_join_element_wise(*texts)

    cells = []
    for text in columns:
        if bare_numbers(text) is not None:
            cells.append(text)
            continue
        text = text if raw else escape_formulas(text)
        # A spreadsheet may split at `;` or a tab, and then run what follows.
        needs_quotes = matches(text, rf'["\r\n\t{separator}]|[;,] *[=+\-@]')
        if needs_quotes.any():
            quoted = joined('"', pc.replace_substring(text, '"', '""'), '"')
            text = pc.if_else(needs_quotes, quoted, text)
        cells.append(text)
    lines = joined(joined(*cells, by=separator), "\n")
    _, offsets, data = lines.buffers()
    return data[: np.frombuffer(offsets, np.int64)[len(lines)]].to_pybytes()


class Spool:
    """Arrow tables with one schema, end to end. The file has no name, so nothing is left behind."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, _discard, file)
        writer, self._rows = None, 0
        try:
            for batch in _blocks(tables):
                writer = writer or pa.ipc.new_file(file, batch.schema)
                writer.write_batch(batch)
                self._rows += len(batch)
            assert writer is not None
            writer.close()
            file.flush()
        except OSError as error:
            if error.errno and not error.filename:
                cause = f"{error.strerror}. TMPDIR names another folder for temporary files"
                raise OSError(error.errno, cause, tempfile.gettempdir()) from error
            raise
        self._reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))

    def __len__(self) -> int:
        return self._rows

    def __iter__(self) -> Iterator[pa.Table]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield self.take(np.arange(start, min(start + _ROWS_AT_ONCE, len(self))))

    def take(self, rows: Ints) -> pa.Table:
        """The rows at these sorted, distinct positions."""
        blocks, within = np.divmod(rows, _BLOCK_ROWS)
        needed, place = np.unique(blocks, return_inverse=True)
        parts = []
        for first in range(0, len(needed), _BLOCKS_AT_ONCE):
            some = needed[first : first + _BLOCKS_AT_ONCE].tolist()
            table = pa.Table.from_batches(map(self._reader.get_batch, some))
            own = slice(*np.searchsorted(place, [first, first + _BLOCKS_AT_ONCE]))
            parts.append(table.take((place[own] - first) * _BLOCK_ROWS + within[own]))
        return pa.concat_tables(parts).combine_chunks()


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing tries the failed write again.
        file.close()


def _blocks(tables: Iterable[pa.Table]) -> Iterator[pa.RecordBatch]:
    """Every block but the last is full, so a row's position tells its block."""
    left = None
    for table in tables:
        table = table if left is None else pa.concat_tables([left, table])
        full = len(table) - len(table) % _BLOCK_ROWS
        yield from table[:full].combine_chunks().to_batches(_BLOCK_ROWS)
        left = table[full:]
    if left:
        yield from left.combine_chunks().to_batches()
