"""Read a table in chunks: CSV, Parquet and folders of it, and .npy. Other files are one chunk."""

import gzip
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ruleout._io.cells import column_key, concatenated
from ruleout._io.chunks_binary import npy_chunks, parquet_chunks, parquet_size
from ruleout._io.chunks_text import delimited_chunks
from ruleout._io.read import checked, read_table, splittable_format
from ruleout._io.source import STANDARD_STREAM
from ruleout._io.table import Table
from ruleout.errors import InputError

CHUNK_BYTES = 2**25
_GZIP = b"\x1f\x8b"
_HEAD_BYTES = 4096
_USUAL_PACKING = 4


class TableFile:
    """A table that can be read more than once.

    Attributes:
        is_large: Whether it is past `most_bytes` and can be split. If not, it is read just once.
    """

    def __init__(
        self,
        path: str,
        expect: Iterable[str],
        sheet: str | None,
        most_bytes: float | None = None,
        encoding: str | None = None,
    ) -> None:
        self._path, self._expect, self._sheet = path, list(expect), sheet
        self._encoding = encoding
        most = CHUNK_BYTES if most_bytes is None else most_bytes
        self._chunk_bytes = max(_HEAD_BYTES, int(min(most, CHUNK_BYTES)))
        self._format, size = _format_and_size(path) if sheet is encoding is None else (None, 0)
        self.is_large = self._format is not None and size > most

    def __iter__(self) -> Iterator[Table]:
        """The chunks, each with the same columns and at least one row."""
        return self._chunks() if self.is_large else iter([self.whole])

    @cached_property
    def whole(self) -> Table:
        """All of it, in memory."""
        if self._format == "parquet" and Path(self._path).is_dir():
            return joined(list(self._chunks()))
        return read_table(self._path, self._expect, self._sheet, self._encoding)

    def _chunks(self) -> Iterator[Table]:
        path, size = Path(self._path), self._chunk_bytes
        if self._format == "csv":
            expected = {column_key(name) for name in self._expect} - {""}
            chunks = delimited_chunks(path, expected, size)
        else:
            chunks = (parquet_chunks if self._format == "parquet" else npy_chunks)(path, size)
        empty = True
        for chunk in filter(len, chunks):
            empty = False
            yield checked(chunk, path)
        if empty:
            raise InputError(f"{path} has no rows of data. Check that it was saved whole.")


def joined(tables: Sequence[Table]) -> Table:
    """Chunks of one table, put together."""
    first = tables[0]
    lines = [table.numbers if table.lines is None else table.lines for table in tables]
    differ = any((own != table.numbers).any() for own, table in zip(lines, tables, strict=True))
    return replace(
        first,
        columns={name: concatenated([t.columns[name] for t in tables]) for name in first.columns},
        numbers=np.concatenate([table.numbers for table in tables]),
        lines=np.concatenate(lines) if differ else None,
    )


def _format_and_size(path: str) -> tuple[str | None, int]:
    """The format, if it can be split, and about how many bytes the rows take."""
    file = Path(path)
    if path != STANDARD_STREAM and file.is_dir():
        return "parquet", parquet_size(file)
    if path == STANDARD_STREAM or not file.is_file():
        return None, 0
    with file.open("rb") as stream:
        head, size = stream.read(_HEAD_BYTES), file.stat().st_size
    if not head.startswith(_GZIP):
        format = splittable_format(head)
        return format, parquet_size(file) if format == "parquet" else size
    try:
        with gzip.open(file) as packed:
            format = splittable_format(packed.read(_HEAD_BYTES))
    except (OSError, EOFError, zlib.error):
        return None, 0
    return format if format == "csv" else None, _USUAL_PACKING * size
