"""The one reader: any file that holds a table, told by its content, as an iterator of chunks."""

import io
import math
import os
import re
import sys
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._io.arff import ARFF_START, read_arff
from ruleout._io.cells import as_text, column_key, is_mixed, is_text, strings
from ruleout._io.delimited import HEAD_BYTES, delimited_chunks
from ruleout._io.grid import no_sheets
from ruleout._io.limits import MOST_CELL_BYTES, check_unpacked
from ruleout._io.npy import npy_chunks, read_npz
from ruleout._io.parquet import ParquetTable
from ruleout._io.patterns import joined_chunks
from ruleout._io.records import JSON_START, read_records
from ruleout._io.source import (
    MODEL_START,
    PARQUET_SUFFIXES,
    PICTURE_SUFFIXES,
    STANDARD_STREAM,
    Source,
    files_in,
    matching_files,
    reading,
)
from ruleout._io.table import Table, counted
from ruleout._io.workbook import read_workbook, read_xls
from ruleout._messages import listed, warn
from ruleout.errors import InputError

CHUNK_BYTES = 2**25
_OTHER_FORMATS = {
    MODEL_START: (
        "a ruleout model, and no table. Name the data here; a command that takes both takes the "
        "model first"
    ),
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed, and not by gzip. Unpack it",
    rb"\x80[\x02-\x05]": "a pickle, which could run code if it were loaded. Save it as Parquet",
    rb"ARROW1": "an Arrow or Feather file. Save it as Parquet",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a PDF or a picture, and no table. Name a CSV or xlsx file",
    rb"(?i)\s*<(?:!doctype|html|\?xml)": "a web page or XML, and no table. Export it as CSV",
}
# What often lies beside pictures, and is passed over without a word.
_NOTES = (".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".xlsx", ".db", ".ini")
# Given about how many bytes a chunk may have, a reader gives the chunks.
_Reader = Callable[[int], Iterable[Table]]


class TableFile:
    """A table that can be read more than once. No cell is typed or changed.

    Args:
        path: A file, a pattern, a folder of Parquet files or pictures, or `-` for standard input.
        expect: Columns that the table likely has. They help to find the separator, the header and
            the sheet. With None, the first row of a sheet or CSV file is data like the others.
        sheet: A workbook's sheet or a JSON file's table, by name or by number from 1.
        most_bytes: The size past which it comes in several chunks, if its format can be split.
        encoding: The text's encoding, in place of a guess.

    Attributes:
        is_large: Whether it comes in several chunks.
    """

    def __init__(
        self,
        path: str | Path,
        expect: Iterable[str] | None,
        sheet: str | None,
        most_bytes: float | None = None,
        encoding: str | None = None,
    ) -> None:
        self._file, self._folder, self._sheet = str(path), Path(path).parent, sheet
        most = CHUNK_BYTES if most_bytes is None else most_bytes
        if paths := matching_files(path):
            size = sum(map(os.path.getsize, paths))
            self._folder = Path(os.path.commonpath([Path(one).parent for one in paths]))
            how = expect, sheet, most_bytes, encoding
            self._read: _Reader = lambda _: joined_chunks(
                self._file, paths, self._folder, lambda one: TableFile(one, *how)
            )
        elif str(path) != STANDARD_STREAM and Path(path).is_dir():
            self._read, size = _folder_reader(Path(path))
        else:
            # `a,b,c` may name one column or three.
            names = {column_key(one) for name in expect or () for one in (name, *name.split(","))}
            source = Source(path, encoding)
            self._read, size = _reader(source, None if expect is None else names - {""}, sheet)
            self._file, size = source.file, 0 if source.piped else size
        self.is_large = size > most
        self._chunk_bytes = max(4096, int(min(most, CHUNK_BYTES))) if self.is_large else sys.maxsize

    def __iter__(self) -> Iterator[Table]:
        """The chunks, each with the same columns and at least one row."""
        return self._chunks() if self.is_large else iter([concat_tables(list(self._chunks()))])

    def _chunks(self) -> Iterator[Table]:
        chunk = None
        for chunk in (one for one in self._read(self._chunk_bytes) if one.columns and len(one)):
            if self._sheet is not None and chunk.format not in ("xlsx", "json"):
                raise no_sheets(self._file)
            _check_cell_sizes(chunk)
            yield chunk if chunk.format == "pictures" else replace(chunk, folder=self._folder)
        if chunk is None:
            raise InputError(f"{self._file} has no rows of data.")


def concat_tables(tables: Sequence[Table]) -> Table:
    """Chunks of one table, put together."""
    if len(tables) == 1:
        return tables[0]
    first = tables[0]
    return replace(
        first,
        columns={n: pa.concat_arrays([t.columns[n] for t in tables]) for n in first.columns},
        numbers=np.concatenate([table.numbers for table in tables]),
        lines=None if first.lines is None else np.concatenate([table.lines for table in tables]),
    )


def _folder_reader(folder: Path) -> tuple[_Reader, int]:
    files = [file.relative_to(folder) for file in files_in(folder)]
    # Spark keeps its own files under names that start with `_`.
    visible = (file for file in files if not any(part.startswith("_") for part in file.parts))
    if parts := sorted(file for file in visible if file.suffix.lower() in PARQUET_SUFFIXES):
        table = ParquetTable(str(folder), {part: Source(folder / part) for part in parts})
        return table.chunks, table.size
    pictures = _pictures_table(folder, files)
    return lambda _: [pictures], 0


def _pictures_table(folder: Path, files: list[Path]) -> Table:
    """`image` is each picture's path from this folder, and `folder` that without its name."""
    paths = [file for file in files if file.suffix.lower() in PICTURE_SUFFIXES]
    known = (*PICTURE_SUFFIXES, *_NOTES, ".ruleout", "")
    if skipped := [file for file in files if file.suffix.lower() not in known]:
        lost = {file.parent for file in skipped} - {Path(), *(path.parent for path in paths)}
        emptied = f"That leaves nothing in {listed(sorted(map(Path.as_posix, lost)))}. "
        warn(
            f"{folder}: what isn't in a format for pictures that ruleout reads is skipped: "
            f"{listed([file.as_posix() for file in skipped], 3)}. {emptied if lost else ''}"
            "Save any pictures among them as PNG or JPEG."
        )
    if not paths:
        raise InputError(f"{folder} is a folder with no .parquet file and no picture.")
    columns = {
        "image": strings(path.as_posix() for path in paths),
        "folder": strings("/".join(path.parent.parts) for path in paths),
    }
    return Table(str(folder), "pictures", columns, counted(len(paths)), folder=folder)


def _reader(
    source: Source, expected: Collection[str] | None, sheet: str | None
) -> tuple[_Reader, int]:
    """The reader for a file's content, and the bytes to split: 0 if it is always one chunk."""
    file, head = source.file, source.read(4096)
    if re.match(rb"PAR1[\x00-\x08\x15]", head):
        table = ParquetTable(file, {Path(): source})
        return table.chunks, table.size
    if head.startswith(b"\x93NUMPY"):
        return partial(npy_chunks, source), 0 if source.gzipped else source.size
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return lambda _: [_read_archive(source, expected, sheet)], 0
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        return lambda _: [read_xls(source, sheet, expected)], 0
    for start, what in _OTHER_FORMATS.items():
        if re.match(start, head):
            raise InputError(f"{file} is {what}.")
    head = source.text(HEAD_BYTES + 1)
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", head[:4096])) > 2 + len(head[:4096]) // 25:
        raise InputError(f"{file} is in no format that ruleout reads. Save it as CSV or Parquet.")
    if not head.strip():
        raise InputError(f"{file} is empty.")
    if JSON_START.match(head):
        return lambda _: [read_records(file, source.text(), sheet, expected)], 0
    if ARFF_START.match(head):
        return lambda _: [read_arff(file, source.text())], 0
    return partial(delimited_chunks, source, expected), source.size


def _read_archive(source: Source, expected: Collection[str] | None, sheet: str | None) -> Table:
    with reading(source.file, "xlsx, ods or npz"):
        archive = zipfile.ZipFile(io.BytesIO(source.read()))
        check_unpacked(source.file, sum(part.file_size for part in archive.infolist()), source.size)
        if (member := archive.testzip()) is not None:  # Its members are as small as it says.
            raise zipfile.BadZipFile(f"{member} fails its checksum")
    if any(name.endswith(".npy") for name in archive.namelist()):
        return read_npz(source.file, archive)
    if any(n.lower().endswith("workbook.xml") or n == "content.xml" for n in archive.namelist()):
        return read_workbook(source, archive, sheet, expected)
    raise InputError(f"{source.file} is an archive, but not xlsx, ods or npz. Unpack it.")


def _check_cell_sizes(table: Table) -> None:
    why = f"is larger than the limit of {MOST_CELL_BYTES // 2**20} MB for a cell."
    for name, cells in table.columns.items():
        if is_text(cells) or is_mixed(cells):
            sizes = pc.binary_length(as_text(cells)).to_numpy()
            table.refuse_cells(name, sizes > MOST_CELL_BYTES, why)


def read_table(path: str | Path, expect: Iterable[str] | None = ()) -> Table:
    """All of a `TableFile`, in memory."""
    return next(iter(TableFile(path, expect, None, math.inf)))
