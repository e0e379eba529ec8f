"""The two passes over a table that may be too large to hold.

The first keeps the label columns whole, and a sample of rows that settles how features are read.
The second reads the features of all rows into a temporary file. One chunk is simply kept.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ruleout._arrays import Array, Bools, Ints
from ruleout._data.source import TableSource
from ruleout._features.rows import OnDisk
from ruleout._io.chunks import joined
from ruleout._io.npy import mapped_array
from ruleout._io.spool import Spool
from ruleout._io.table import Table
from ruleout._messages import shown, warn
from ruleout.errors import InputError

_SAMPLE_ROWS, _SAMPLE_BYTES = 20_000, 2**26


@dataclass(frozen=True)
class Scan:
    """Some columns of all rows, a random sample of whole rows, and where those stand."""

    table: Table
    sample: Table
    places: Ints

    @property
    def is_whole(self) -> bool:
        """Whether it holds every cell."""
        return self.sample is self.table


def scan(source: TableSource, wanted: Callable[[Table], list[str]]) -> Scan:
    """The first pass. `wanted` names the columns to keep of every row."""
    chunks = iter(source)
    if len(opening := list(islice(chunks, 2))) == 1:
        return Scan(opening[0], opening[0], np.arange(len(opening[0])))
    rng = np.random.default_rng(0)
    narrow: list[Table] = []
    sample: list[Table] = []
    lots, places, start, bar = np.empty(0), np.empty(0, dtype=np.int64), 0, 1.0
    for chunk in chain(opening, chunks):
        narrow.append(chunk.only(wanted(chunk)))
        each = sum(getattr(cells, "nbytes", 0) for cells in chunk.columns.values()) / len(chunk)
        most = int(np.clip(_SAMPLE_BYTES / max(each, 1), 100, _SAMPLE_ROWS))
        drawn = rng.random(len(chunk))
        new = np.flatnonzero(drawn < bar)
        sample = [joined([*sample, chunk.take(new)])]
        lots, places = np.append(lots, drawn[new]), np.append(places, start + new)
        if len(lots) > most:
            bar = float(np.partition(lots, most)[most])
            stay = np.flatnonzero(lots < bar)
            sample, lots, places = [sample[0].take(stay)], lots[stay], places[stay]
        start += len(chunk)
    return Scan(joined(narrow), sample[0], places)


def counters(found: Scan, named: list[str]) -> dict[str, str]:
    """The columns that count the rows. A sample has holes, so this doesn't show in it alone."""
    sample, places = found.sample, found.places
    left_out, taken = {}, {sample.find(name) for name in named}
    for name, cells in sample.columns.items():
        if name in taken or len(places) < 20 or not isinstance(cells, pa.Array):
            continue
        ends = [str(cells[at].as_py()) for at in (0, -1)]
        if all(map(str.isdecimal, ends)) and int(ends[1]) - int(ends[0]) == np.ptp(places):
            numbers = pd.to_numeric(sample.text(name).to_pandas(), errors="coerce")
            if (numbers - places).nunique(dropna=False) == 1:
                left_out[name] = "row numbers"
                warn(
                    f"{sample.file}: column {shown(name)} looks like row numbers, and is left out. "
                    "--keep makes it a feature."
                )
    return left_out


def on_disk(source: TableSource, wanted: Bools, parse: Callable[[Table], Any]) -> OnDisk:
    """The second pass: the features of the `wanted` rows."""
    if source.first.format == "numpy" and isinstance(parse(source.first), np.ndarray):
        return _Mapped(mapped_array(Path(source.data)), np.flatnonzero(wanted))
    return _Spooled(Spool(_arrow(parse(chunk)) for chunk in _only(source, wanted)))


class _Spooled(OnDisk):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def __len__(self) -> int:
        return len(self._spool)

    def __getitem__(self, rows: Ints) -> Any:
        table = self._spool.take(rows)
        if isinstance(table.schema.types[0], pa.FixedShapeTensorType):
            return table.column(0).combine_chunks().to_numpy_ndarray()
        return table.to_pandas(use_threads=False)


class _Mapped(OnDisk):
    def __init__(self, array: Array, rows: Ints) -> None:
        self._array, self._rows = array, rows

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: Ints) -> Array:
        return np.asarray(self._array[self._rows[rows]])


def _only(chunks: Iterable[Table], wanted: Bools) -> Iterator[Table]:
    start = 0
    for chunk in chunks:
        own, start = wanted[start : start + len(chunk)], start + len(chunk)
        if start > len(wanted):
            break
        if own.any():
            yield chunk if own.all() else chunk.take(np.flatnonzero(own))
    if start != len(wanted):
        raise InputError(f"{chunk.file} changed while it was read. Read a copy of it.")


def _arrow(X: pd.DataFrame | Array) -> pa.Table:
    if isinstance(X, np.ndarray):
        pixels = np.ascontiguousarray(X, np.float32)
        return pa.table({"": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)})
    types = {name: pa.large_string() for name in X if X[name].dtype == object}
    return pa.table({name: pa.array(X[name].to_numpy(), types.get(name)) for name in X})
