"""Keep rows in a temporary file, and read any of them back."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import IO

import numpy as np
import pyarrow as pa

from ruleout._arrays import Ints

_BLOCK_ROWS = 512
_BLOCKS_AT_ONCE = 32
_ROWS_AT_ONCE = _BLOCKS_AT_ONCE * _BLOCK_ROWS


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
