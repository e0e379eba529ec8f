"""Write a table in the format that the file's name asks for."""

import gzip
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from ruleout._io.atomic import atomic_write
from ruleout._io.cells import (
    TEXT,
    Cells,
    as_text,
    bare_numbers,
    concatenated,
    flags,
    matches,
    strings,
    to_values,
)
from ruleout._io.formulas import guarded
from ruleout._io.outputs import output_format
from ruleout._io.records import write_records
from ruleout._io.source import STANDARD_STREAM
from ruleout._io.spool import Spool
from ruleout._io.table import Table
from ruleout._io.workbook import write_workbook

_BLOCK_ROWS = 2**16
_NUMBERS = (pa.int64(), pa.float64())
Columns: TypeAlias = Mapping[str, Cells]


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
    chunks: Iterator[Columns] = (chunk.columns for chunk in chain([table], more))
    if format not in ("csv", "tsv") and table.format == "csv":
        chunks = _typed_alike(chunks)
    if str(path) == STANDARD_STREAM:
        _write_text(sys.stdout.buffer, chunks, format, raw, separator)
        sys.stdout.buffer.flush()
        return
    with atomic_write(path) as temporary:
        if format == "xlsx":
            write_workbook(temporary, str(path), _one_sheet(chunks))
            return
        with temporary.open("wb") as file:
            if format == "parquet":
                _write_parquet(file, chunks)
                return
            packed = str(path).lower().endswith(".gz")
            opened: Any = gzip.GzipFile("", "wb", 6, file, 0) if packed else nullcontext(file)
            with opened as stream:
                _write_text(stream, chunks, format, raw, separator)


def _one_sheet(chunks: Iterator[Columns]) -> Columns:
    """The chunks as one. It stops once they are too many for a sheet, which its writer refuses."""
    parts: list[Columns] = []
    for chunk in chunks:
        parts.append(chunk)
        if sum(len(next(iter(part.values()))) for part in parts) > 2**20:
            break
    return {name: concatenated([part[name] for part in parts]) for name in parts[0]}


def _write_parquet(file: IO[bytes], chunks: Iterator[Columns]) -> None:
    tables = (pa.table({name: _arrow(cells) for name, cells in c.items()}) for c in chunks)
    first = next(tables)
    with parquet.ParquetWriter(file, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _typed_alike(chunks: Iterator[Columns]) -> Iterator[Columns]:
    """`_typed`, where a column's last chunk may change its type, so that the others must wait."""
    head = list(islice(chunks, 2))
    if len(head) == 1:
        yield {name: _typed(cells) for name, cells in head[0].items()}
        return
    arrays = (
        {
            name: cells if isinstance(cells, pa.Array) else as_text(cells)
            for name, cells in c.items()
        }
        for c in chain(head, chunks)
    )
    spool = Spool(map(pa.table, arrays))
    kinds = {name: list(_NUMBERS) for name in head[0]}
    for table in spool:
        for name, column in zip(kinds, table.columns, strict=True):
            cells = column.combine_chunks()
            kinds[name] = [kind for kind in kinds[name] if _typed(cells, [kind]).type == kind]  # type: ignore[union-attr]
    for table in spool:
        yield {name: _typed(table[name].combine_chunks(), kinds[name]) for name in kinds}


def _typed(cells: Cells, kinds: Iterable[pa.DataType] = _NUMBERS) -> Cells:
    """Text as numbers, where the whole column would be written back the same: not `01` or `1,5`."""
    if not isinstance(cells, pa.Array) or cells.type != TEXT:
        return cells
    cells = pc.if_else(pc.equal(cells, ""), None, cells)
    for kind in kinds:
        try:
            numbers = cells.cast(kind)
        except pa.ArrowInvalid:
            continue
        plain = pc.replace_substring_regex(cells, r"\.0$", "")
        if not flags(pc.not_equal(as_text(numbers), plain)).any():
            return numbers
    return cells


def _arrow(cells: Cells) -> pa.Array:
    if isinstance(cells, pa.Array):
        return cells
    values = to_values(cells)
    types = set(map(type, values)) - {type(None)}
    # Arrow would make one type of mixed cells, and change some; Parquet has no empty object.
    if len(types) == 1 or types == {int, float}:
        try:
            array = pa.array(values)
        except (pa.ArrowException, OverflowError, UnicodeError):
            return as_text(cells)
        if "struct<>" not in str(array.type):
            return array
    return as_text(cells)


def _write_text(
    stream: IO[bytes], chunks: Iterator[Columns], format: str, raw: bool, separator: str
) -> None:
    if format in ("json", "jsonl"):
        write_records(stream, chunks, array=format == "json")
        return
    separator = "\t" if format == "tsv" else separator
    for at, columns in enumerate(chunks):
        if at == 0:
            stream.write(_lines([strings([name]) for name in columns], separator, raw))
        for start in range(0, len(next(iter(columns.values()))), _BLOCK_ROWS):
            block = [as_text(cells[start : start + _BLOCK_ROWS]) for cells in columns.values()]
            stream.write(_lines(block, separator, raw))


def _lines(columns: list[pa.Array], separator: str, raw: bool) -> bytes:
    def joined(*parts: pa.Array | str, by: str = "") -> pa.Array:
        texts = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in (*parts, by)]
        return pc.binary_join_element_wise(*texts)

    cells = []
    for text in columns:
        if bare_numbers(text) is not None:
            cells.append(text)
            continue
        text = text if raw else guarded(text)
        # A spreadsheet may split at `;` or a tab, and then run what follows.
        needs_quotes = matches(text, rf'["\r\n\t{separator}]|[;,] *[=+\-@]')
        if needs_quotes.any():
            quoted = joined('"', pc.replace_substring(text, '"', '""'), '"')
            text = pc.if_else(needs_quotes, quoted, text)
        cells.append(text)
    lines = joined(joined(*cells, by=separator), "\n")
    _, offsets, data = lines.buffers()
    return data[: np.frombuffer(offsets, np.int64)[len(lines)]].to_pybytes()
