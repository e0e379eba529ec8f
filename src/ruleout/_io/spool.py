"""Keep rows in a temporary file, and read any of them back."""

import tempfile
import weakref
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ruleout._arrays import Ints

_BLOCK_ROWS = 512
_ROWS_AT_ONCE = 64 * _BLOCK_ROWS


class Spool:
    """Arrow tables with one schema, end to end. The file has no name, so nothing is left behind."""

    def __init__(self, tables: Iterable[pa.Table]) -> None:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as this object)
        weakref.finalize(self, file.close)
        writer, sizes = None, []
        try:
            for table in tables:
                writer = writer or pa.ipc.new_file(file, table.schema)
                for batch in table.to_batches(_BLOCK_ROWS):
                    writer.write_batch(batch)
                    sizes.append(len(batch))
            assert writer is not None
            writer.close()
            file.flush()
        except OSError as error:
            if error.errno and not error.filename:
                raise OSError(error.errno, error.strerror, tempfile.gettempdir()) from error
            raise
        self._reader = pa.ipc.open_file(file, options=pa.ipc.IpcReadOptions(use_threads=False))
        self._starts = np.cumsum([0, *sizes])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[pa.Table]:
        for start in range(0, len(self), _ROWS_AT_ONCE):
            yield self.take(np.arange(start, min(start + _ROWS_AT_ONCE, len(self))))

    def take(self, rows: Ints) -> pa.Table:
        """The rows at these sorted, distinct positions."""
        ends, batches = np.searchsorted(rows, self._starts), []
        for block in np.flatnonzero(np.diff(ends)).tolist():
            batch = self._reader.get_batch(block)
            wanted = rows[ends[block] : ends[block + 1]] - self._starts[block]
            batches.append(batch if len(wanted) == len(batch) else batch.take(wanted))
        return pa.Table.from_batches(batches, self._reader.schema).combine_chunks()
