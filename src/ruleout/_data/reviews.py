"""The answers file of a review, as a log of statements on the table that was reviewed.

A line is a copy of a row, and after it the review's own columns. One of those has the prefix
`ruleout_` where the table has a column of its name.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from ruleout._arrays import Ints
from ruleout._data.bookkeeping import OUR_ID, our_columns
from ruleout._data.headings import has_column
from ruleout._data.options import LabelOptions
from ruleout._io.cells import strings
from ruleout._io.table import Table

_CELLS = 2**20

Key = tuple[str, ...]


def review_columns(log: Table, data: Table, id: str | None) -> dict[str, str]:
    """`our_columns`, if the log is a review of this table."""
    copied = {name for name in log.columns if data.find(name)}
    ours = our_columns(name for name in log.columns if name not in copied)
    return ours if copied - {log.find(id or "")} else {}


def review_options(log: Table, ours: dict[str, str], request: LabelOptions) -> LabelOptions:
    """The options that read a review's own columns: those that name them, and what is missing."""
    own = request.only(partial(has_column, log))
    if own.answer is None and ours.keys() >= {"suggested", "answer"}:
        own = replace(own, suggested=ours["suggested"], answer=ours["answer"], yes=(), no=())
    if "ruled_out" in ours and ours["ruled_out"] not in map(log.find, own.names):
        own = replace(own, not_=(*own.not_, ours["ruled_out"]))
    return replace(own, by=own.by or ours.get("by"))


def way_to(table: Table, folder: Path) -> Path:
    """The path from a folder to the table's."""
    try:
        return Path(os.path.relpath(table.folder.resolve(), folder.resolve()))
    except ValueError:  # On Windows, no relative path leads to another drive.
        return table.folder.resolve()


def with_paths_from(table: Table, names: Iterable[str], folder: Path) -> Table:
    """The table as it must be written in `folder` for these columns to name the same files."""
    way, columns = way_to(table, folder), dict(table.columns)
    for name in names if way != Path() else ():
        paths = table.text(name).to_pylist()
        columns[name] = strings(path and (way / path).as_posix() for path in paths)
    return replace(table, columns=columns, folder=folder)


def keys_of(table: Table, names: Sequence[str]) -> list[Key]:
    """Each row's cells in these columns."""
    return list(zip(*(table.text(name).to_pylist() for name in names), strict=True))


def rows_with(
    chunks: Iterable[Table], names: Sequence[str], wanted: Collection[Key]
) -> dict[Key, dict[int, int]]:
    """For each of the `wanted` keys, the positions of the rows that have it, by their numbers."""
    found: dict[Key, dict[int, int]] = defaultdict(dict)
    start = 0
    for chunk in (chunk.only(names) for chunk in chunks):
        for block in np.array_split(np.arange(len(chunk)), 1 + len(chunk) * len(names) // _CELLS):
            for row, key in zip(block.tolist(), keys_of(chunk.take(block), names), strict=True):
                if key in wanted:
                    found[key][int(chunk.numbers[row])] = start + row
        start += len(chunk)
    return found


def row_number(our_id: str) -> int:
    """The number that a line's row had, which tells it from rows that are alike; or −1."""
    found = re.match(r"row(\d{1,12})-", our_id)
    return int(found[1]) if found else -1


def reviewed_rows(
    log: Table, ours: dict[str, str], data: Iterable[Table], names: list[str]
) -> Ints:
    """The row of the data that each line is a copy of, by these columns; −1 where there is none."""
    keys = keys_of(log, [log.column(name, "--labels") for name in names])

    def as_logged(chunk: Table) -> Table:
        way = f"{way_to(chunk, log.folder).as_posix()}/"
        moved = (n for n in names if pc.starts_with(log.text(log.find(n) or n), way).true_count)
        return with_paths_from(chunk, moved, log.folder)

    alike = rows_with(map(as_logged, data), names, set(keys))
    ids = log.text(ours[OUR_ID]).to_pylist() if OUR_ID in ours else [""] * len(log)
    found = [
        alike[key].get(row_number(our_id), next(iter(alike[key].values()), -1))
        for key, our_id in zip(keys, ids, strict=True)
    ]
    return np.array(found, dtype=np.int64)
