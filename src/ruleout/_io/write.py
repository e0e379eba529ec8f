"""Write a table in the format that its name asks for, or to a temporary file to read back."""

import gzip
import json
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
    empty_as_gaps,
    escape_formulas,
    flags,
    is_mixed,
    is_text,
    matches,
    strings,
    to_json,
)
from ruleout._io.outputs import atomic_write, output_format
from ruleout._io.parsers import plain_numbers
from ruleout._io.source import STANDARD_STREAM
from ruleout._io.table import Table
from ruleout._io.workbook import write_workbook

_NOT_JSON = {"NaN": None, "Infinity": "inf", "-Infinity": "-inf"}
_ROWS_AT_ONCE = 2**14
_BLOCK_ROWS = 512
_Chunks = Iterator[dict[str, Cells]]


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
    chunks: _Chunks = (chunk.columns for chunk in chain([table], more))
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


def _with_numbers(chunks: _Chunks) -> _Chunks:
    """Make numbers of the text columns that allow it. The last chunk may decide, so all wait."""
    head = list(islice(chunks, 2))
    held = Spool(map(_without_mixed, chain(head, chunks))) if head[1:] else head
    types = {name: [pa.int64(), pa.float64()] for name, c in head[0].items() if is_text(c)}
    for chunk in held:
        types = {n: [one for one in types[n] if _casts_exactly(chunk[n], one)] for n in types}
    for chunk in held:
        yield chunk | {n: empty_as_gaps(chunk[n]).cast([*types[n], TEXT][0]) for n in types}


def _casts_exactly(text: Cells, number_type: pa.DataType) -> bool:
    """Whether the numbers would be written back the same, which `01` and `1,5` wouldn't."""
    try:
        numbers = empty_as_gaps(text).cast(number_type)
    except pa.ArrowInvalid:
        return False
    plain = pc.replace_substring_regex(text, r"\.0$", "")
    return not flags(pc.not_equal(as_text(numbers), plain)).any()


def _without_mixed(chunk: dict[str, Cells]) -> pa.Table:
    return pa.table({name: _one_type(c) if is_mixed(c) else c for name, c in chunk.items()})


def _one_type(mixed: Cells) -> Cells:
    """Text, where Arrow would change some values to fit one type. Parquet has no empty object."""
    values = mixed.to_pylist()
    types = set(map(type, values)) - {type(None)}
    if len(types) == 1 or types == {int, float}:
        with suppress(pa.ArrowException, OverflowError):
            if "struct<>" not in str((cells := pa.array(values)).type):
                return cells
    return as_text(mixed)


def _write_parquet(stream: IO[bytes], chunks: _Chunks) -> None:
    first = _without_mixed(next(chunks))
    with parquet.ParquetWriter(stream, first.schema) as writer:
        for table in chain([first], map(_without_mixed, chunks)):
            writer.write_table(table.cast(first.schema))


def _write_json(stream: IO[bytes], chunks: _Chunks, array: bool) -> None:
    """Write an object a line, inside one array if asked."""
    start, between, end = ("[\n", ",\n", "\n]\n") if array else ("", "\n", "\n")
    stream.write(start.encode())
    for row, record in enumerate(chain.from_iterable(map(_records, chunks))):
        line = to_json(record)
        if "NaN" in line or "Infinity" in line:
            line = to_json(json.loads(line, parse_constant=_NOT_JSON.get))
        stream.write((between + line if row else line).encode())
    stream.write(end.encode())


def _records(chunk: dict[str, Cells]) -> Iterator[dict[str, Any]]:
    rows = zip(*(cells.to_pylist() for cells in chunk.values()), strict=True)
    return (dict(zip(chunk, row, strict=True)) for row in rows)


def _write_csv(stream: IO[bytes], chunks: _Chunks, separator: str, raw: bool) -> None:
    for index, chunk in enumerate(chunks):
        if index == 0:
            stream.write(_lines([strings([name]) for name in chunk], separator, raw))
        for block in pa.table(chunk).to_batches(4 * _ROWS_AT_ONCE):
            stream.write(_lines(list(map(as_text, block.columns)), separator, raw))


def _lines(columns: list[pa.Array], separator: str, raw: bool) -> bytes:
    def joined(*parts: pa.Array | str, by: str = "") -> pa.Array:
        texts = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, by)]
        return pc.binary_join_element_wise(*texts)

    cells = []
    for text in columns:
        if plain_numbers(text) is not None:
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
        writer, sizes = None, [0]
        try:
            for table in tables:
                writer = writer or pa.ipc.new_file(file, table.schema)
                for block in table.to_batches(_BLOCK_ROWS):
                    writer.write_batch(block)
                    sizes.append(len(block))
            assert writer is not None
            writer.close()
            file.flush()
        except OSError as error:
            if error.errno and not error.filename:
                cause = f"{error.strerror}. TMPDIR names another folder for temporary files"
                raise OSError(error.errno, cause, tempfile.gettempdir()) from error
            raise
        self._starts = np.cumsum(sizes)
        self._reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> _Chunks:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            table = self.take(np.arange(start, min(start + _ROWS_AT_ONCE, len(self))))
            yield {name: table[name].combine_chunks() for name in table.column_names}

    def take(self, rows: Ints) -> pa.Table:
        """The rows at these sorted, distinct positions."""
        ends = np.searchsorted(rows, self._starts)
        needed, parts = np.flatnonzero(np.diff(ends)), []
        for blocks in np.array_split(needed, -(-len(needed) * _BLOCK_ROWS // _ROWS_AT_ONCE)):
            held = np.concatenate([np.arange(*self._starts[n : n + 2]) for n in blocks])
            table = pa.Table.from_batches(map(self._reader.get_batch, blocks))
            own = rows[ends[blocks[0]] : ends[blocks[-1] + 1]]
            parts.append(table.take(np.searchsorted(held, own)))
        return pa.concat_tables(parts).combine_chunks()


def _discard(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing tries the failed write again.
        file.close()
