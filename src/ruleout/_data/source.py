"""The cells of a file or a DataFrame, in chunks, and the two passes over them.

The first pass keeps the label columns whole, and a sample of rows that settles how features are
read. The second reads all rows' features into a temporary file. A small file is one chunk, and is
simply kept.
"""

import os
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from ruleout._arrays import Array, Ints
from ruleout._features.rows import OnDisk
from ruleout._io.npy import array_cells, load_array
from ruleout._io.read import TableFile, concat_tables
from ruleout._io.source import Source, matching_files
from ruleout._io.table import Table, frame_table
from ruleout._io.write import Spool
from ruleout._messages import recording, shown
from ruleout.errors import InputError

# A file takes about this many times its size while it is read whole.
_GROWTH = 16
_SAMPLE_ROWS, _SAMPLE_BYTES = 20_000, 2**26


@dataclass(eq=False)
class TableSource:
    """A table that is opened when it is first read, and can be read again.

    Attributes:
        data: A path, or a DataFrame.
        expect: Columns that it likely has. A name may also be a .npy file beside it.
        memory: The gigabytes past which a file comes in chunks. None makes them small.
        warnings: Those of opening it.
    """

    data: Any
    expect: Iterable[str] = ()
    sheet: str | None = None
    encoding: str | None = None
    memory: float | None = float("inf")
    warnings: list[str] = field(default_factory=list, init=False)
    _chunks: Iterable[Table] | None = field(default=None, init=False)
    _n_rows: int | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.data = self.data.to_pandas() if hasattr(self.data, "to_pandas") else self.data
        if not isinstance(self.data, str | os.PathLike | pd.DataFrame):
            raise InputError(f"Name a file or pass a DataFrame, not {shown(self.data)}.")
        if self.memory is not None and not (isinstance(self.memory, Real) and self.memory > 0):
            raise InputError("--memory is in gigabytes, so give a number above 0.")

    def expecting(self, names: list[str]) -> "TableSource":
        """The same table, to be opened anew if these columns may show another header or sheet."""
        if self._chunks is not None:
            reopens = not isinstance(self.data, pd.DataFrame) and (
                Path(self.data).is_file() or matching_files(self.data)
            )
            if not reopens or all(map(self.first.find, names)):
                return self
        return replace(self, expect=[*self.expect, *names])

    @cached_property
    def first(self) -> Table:
        """The first chunk."""
        return next(iter(self))

    def __iter__(self) -> Iterator[Table]:
        return (chunk for _, chunk in self.with_starts())

    def with_starts(self) -> Iterator[tuple[int, Table]]:
        """Each chunk, after the position of its first row."""
        if self._chunks is None:
            with recording(self.warnings):
                self._chunks = self._open()
        beside: dict[str, Array] = {}
        end = 0
        for chunk in self._chunks:
            start, end = end, end + len(chunk)
            for name in self.expect if start == 0 else ():
                if name.lower().endswith(".npy") and chunk.find(name) is None:
                    beside[name] = load_array(name, Source(name).read())
            if all(size >= end for size in (*map(len, beside.values()), self._n_rows or end)):
                added = {name: array_cells(name, one[start:end]) for name, one in beside.items()}
                yield start, replace(chunk, columns={**chunk.columns, **added})
        if self._n_rows not in (None, end):
            raise InputError(f"{chunk.file} changed while it was read. Read a copy of it.")
        for name, array in beside.items():
            if len(array) != end:
                raise InputError(f"{name} has {len(array):,} rows, and {chunk.file} has {end:,}.")
        self._n_rows = end

    def whole(self) -> Table:
        """The one chunk of a source whose `memory` has no limit."""
        (table,) = self
        return table

    def _open(self) -> Iterable[Table]:
        if isinstance(self.data, pd.DataFrame):
            if self.data.empty:
                raise InputError(f"The DataFrame is empty: its shape is {self.data.shape}.")
            return [frame_table(self.data)]
        most = self.memory and self.memory * 2**30 / _GROWTH
        file = TableFile(os.fspath(self.data), self.expect, self.sheet, most, self.encoding)
        return file if file.is_large else list(file)


class Scan(NamedTuple):
    """Some columns of all rows, a random sample of whole rows, and the sample's positions."""

    table: Table
    sample: Table
    places: Ints

    @property
    def is_whole(self) -> bool:
        """Whether it holds every cell."""
        return self.sample is self.table


def scan(source: TableSource, wanted: Collection[str]) -> Scan:
    """The first pass. `wanted` names the columns to keep of every row."""
    chunks = source.with_starts()
    if len(opening := list(islice(chunks, 2))) == 1:
        return Scan(source.first, source.first, np.arange(len(source.first)))
    rng, narrow = np.random.default_rng(0), []
    sample, lots, places = source.first.take(np.arange(0)), np.empty(0), np.arange(0)
    for start, chunk in chain(opening, chunks):
        narrow.append(chunk.only(name for name in chunk.columns if name in wanted))
        size = sum(cells.nbytes for cells in chunk.columns.values()) / len(chunk)
        most = int(np.clip(_SAMPLE_BYTES / max(size, 1), 100, _SAMPLE_ROWS))
        # Each row draws a lot, and those with the lowest stay.
        lots = np.append(lots, rng.random(len(chunk)))
        stay = np.sort(np.argsort(lots)[:most])
        sample, lots = concat_tables([sample, chunk]).take(stay), lots[stay]
        places = np.append(places, start + np.arange(len(chunk)))[stay]
    return Scan(concat_tables(narrow), sample, places)


def on_disk(source: TableSource, rows: Ints, pieces: Iterator[Any]) -> OnDisk:
    """The second pass: the features of these rows, which come in pieces."""
    first = next(pieces)
    is_one_array = source.first.format == "numpy" and not matching_files(source.data)
    if is_one_array and isinstance(first, np.ndarray):
        array = load_array(str(source.data), Path(source.data))
        return OnDisk(len(rows), lambda some: np.asarray(array[rows[some]]))
    spool = Spool(map(_to_arrow, chain([first], pieces)))
    return OnDisk(len(spool), lambda some: _from_arrow(spool.take(some)))


def _from_arrow(table: pa.Table) -> pd.DataFrame | Array:
    if isinstance(table.schema.types[0], pa.FixedShapeTensorType):
        return table.column(0).combine_chunks().to_numpy_ndarray()
    return table.to_pandas(use_threads=False)


def _to_arrow(X: pd.DataFrame | Array) -> pa.Table:
    if isinstance(X, np.ndarray):
        pixels = np.ascontiguousarray(X, np.float32)
        return pa.table({"": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)})
    types = {name: pa.large_string() for name in X if X[name].dtype == object}
    return pa.table({name: pa.array(X[name].to_numpy(), types.get(name)) for name in X})
