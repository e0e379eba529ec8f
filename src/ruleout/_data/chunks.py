"""A training set from a file that is too large to hold.

One pass keeps the label columns whole, and a sample of rows that settles how features are read.
A second reads the features of all rows into a temporary file.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ruleout._arrays import Array, Bools, Ints
from ruleout._data.answers import audit_column
from ruleout._data.cautions import warn_of_weak_labels
from ruleout._data.features import features_of
from ruleout._data.items import items_by
from ruleout._data.labels import label_columns, read_labels
from ruleout._data.options import ColumnOptions, LabelOptions
from ruleout._data.training_set import TrainingSet, training_set
from ruleout._features.rows import OnDisk
from ruleout._io.chunks import joined
from ruleout._io.chunks_binary import mapped_array
from ruleout._io.spool import Spool
from ruleout._io.table import Table
from ruleout._messages import shown, warn
from ruleout.errors import InputError

_SAMPLE_ROWS, _SAMPLE_BYTES = 20_000, 2**26


def large_training_set(
    chunks: Iterable[Table], labels: LabelOptions, columns: ColumnOptions, may_be_blank: bool
) -> TrainingSet:
    """As `training_set`, but `X` holds only the `sample`, and `table` only labels and keys."""
    table, sample, places = _first_pass(chunks, labels, columns)
    items = items_by(table, columns.id and table.column(columns.id, "--id"))
    read = read_labels(table, labels, items.of_row, may_be_blank=may_be_blank)
    kept = np.flatnonzero(~read.contradicted)
    rows, y = items.first_rows[kept], read.y[kept]
    warn_of_weak_labels(table.file, y, read.mentions)
    # Any row of an item stands for it in the sample.
    sampled, first = np.unique(items.of_row[places], return_index=True)
    first = np.sort(first[~read.contradicted[sampled]])
    sampled = items.of_row[places[first]]
    known = replace(read, y=read.y[sampled], contradicted=read.contradicted[sampled])
    counters = _counters(sample, places, [*read.columns, *columns.names])
    columns = replace(columns, drop=(*columns.drop, *counters))
    some = training_set(sample.take(first), labels, columns, read=known)
    group = some.notes["group"]
    return replace(
        some,
        table=table,
        rows=rows,
        y=y,
        groups=None if group is None else items_by(table, group).of_row[rows],
        left_out=some.left_out | dict.fromkeys(counters, "row numbers"),
        set_aside=len(read.y) - len(kept),
        sample=some,
    )


def with_all_features(found: TrainingSet, chunks: Iterable[Table]) -> tuple[OnDisk, Ints | None]:
    """The `X` and the groups of all items. Each has the features of its first row."""
    if isinstance(found.X, np.ndarray) and found.table.format == "numpy":
        return _Mapped(mapped_array(Path(found.table.file)), found.rows), found.groups
    wanted = np.zeros(len(found.table), dtype=bool)
    wanted[found.rows] = True
    # Equal texts or images are one item, and must stay on one side of every split.
    repeats = found.groups is None and bool({"text", "image"} & {*found.kinds.values()})
    hashes: list[Array] = []

    def tables() -> Iterator[pa.Table]:
        for chunk in _only(chunks, wanted):
            X = features_of(found.kinds, found.notes, chunk)
            if isinstance(X, np.ndarray):
                pixels = np.ascontiguousarray(X, np.float32)
                yield pa.table({"": pa.FixedShapeTensorArray.from_numpy_ndarray(pixels)})
                continue
            if repeats:
                hashes.append(pd.util.hash_pandas_object(X, index=False).to_numpy())
            yield pa.table({name: _arrow(X[name].to_numpy()) for name in X})

    X = _Spooled(Spool(tables()))
    return X, pd.factorize(np.concatenate(hashes))[0] if hashes else found.groups


def label_table(chunks: Iterable[Table], labels: LabelOptions, keys: list[str]) -> Table:
    """The columns that hold labels, and those of `keys` that there are, of every row."""
    return joined(
        [chunk.only(_narrow(chunk, labels, [*map(chunk.find, keys)])) for chunk in chunks]
    )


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


def _first_pass(
    chunks: Iterable[Table], labels: LabelOptions, columns: ColumnOptions
) -> tuple[Table, Table, Ints]:
    """The labels and keys of all rows, a random sample of whole rows, and where those stand."""
    rng = np.random.default_rng(0)
    narrow: list[Table] = []
    sample: list[Table] = []
    lots, places, start, bar = np.empty(0), np.empty(0, dtype=np.int64), 0, 1.0
    for chunk in chunks:
        flags = {"--id": columns.id, "--group": columns.group}
        keys = [chunk.column(name, flag) for flag, name in flags.items() if name is not None]
        if not label_columns(chunk, labels) and labels.classes is None:
            read_labels(chunk, labels)  # Refuses at once, and lists every column.
        narrow.append(chunk.only(_narrow(chunk, labels, keys)))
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
    return joined(narrow), sample[0], places


def _narrow(chunk: Table, labels: LabelOptions, keys: Iterable[str | None]) -> list[str]:
    names = [name for column in label_columns(chunk, labels) for name in column.names]
    if labels.answer is not None:
        keys = [*keys, chunk.column(labels.answer, "--answer"), audit_column(chunk)]
    return [*names, *filter(None, keys)]


def _counters(sample: Table, places: Ints, named: list[str]) -> list[str]:
    """The columns that count the rows. A sample has holes, so this doesn't show in it alone."""
    found, taken = [], {sample.find(name) for name in named}
    for name, cells in sample.columns.items():
        if name in taken or len(places) < 20 or not isinstance(cells, pa.Array):
            continue
        ends = [str(cells[at].as_py()) for at in (0, -1)]
        if all(map(str.isdecimal, ends)) and int(ends[1]) - int(ends[0]) == np.ptp(places):
            numbers = pd.to_numeric(sample.text(name).to_pandas(), errors="coerce")
            if (numbers - places).nunique(dropna=False) == 1:
                found.append(name)
                warn(
                    f"{sample.file}: column {shown(name)} looks like row numbers, and is left out. "
                    "--keep makes it a feature."
                )
    return found


def _only(chunks: Iterable[Table], wanted: Bools) -> Iterator[Table]:
    start = 0
    for chunk in chunks:
        own, start = wanted[start : start + len(chunk)], start + len(chunk)
        if start > len(wanted):
            break
        if own.any():
            yield chunk if own.all() else chunk.take(np.flatnonzero(own))
    if start != len(wanted):
        raise InputError(f"{chunk.file} changed while it was read. Fit a copy of it.")


def _arrow(values: Array) -> pa.Array:
    return pa.array(values, pa.large_string() if values.dtype == object else None)
