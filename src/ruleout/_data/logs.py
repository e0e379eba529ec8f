"""Find the lines that hold labels: in the data itself, in `--labels` files, in nested records.

A review's answers file is such a log too. Each of its lines is a copy of a row, followed by the
review's own columns.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ruleout._arrays import Bools, Ints
from ruleout._data.items import join, read_times
from ruleout._data.nested import explode, side_by_side
from ruleout._data.option_values import columns_read, has_column, named_by, root_of
from ruleout._data.options import LabelOptions
from ruleout._data.source import TableSource
from ruleout._data.suggestions import check_named
from ruleout._data.vendors import (
    OUR_COLUMNS,
    OUR_ID,
    our_columns,
    own_status_columns,
    status_columns,
    void_words,
)
from ruleout._io.cells import flags, is_tensor, matches, strings
from ruleout._io.table import Table, counted
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

_NEEDS_ID = "--labels needs --id: the column that tells which row a line is about."
_CELLS = 2**20

Key = tuple[str, ...]


@dataclass(frozen=True)
class Log:
    """Lines of statements, the options that name their columns, and each line's item or −1."""

    table: Table
    options: LabelOptions
    items: Ints

    def about(self, items: Bools) -> Bools:
        """The lines that are about these items."""
        return items[self.items] & (self.items >= 0)

    def in_order_of(self, time: str | None) -> "Log":
        """Sorted by that column, where it has annotators, since their later answers stand."""
        if not (self.options.by and time and (name := self.table.find(time))):
            return self
        order = np.argsort(read_times(self.table, name), kind="stable")
        return Log(self.table.take(order), self.options, self.items[order])

    def without(self, lines: Bools, why: str) -> "Log":
        """All but these lines, which a warning names."""
        self.table.warn_of_rows(lines, why)
        if not lines.any():
            return self
        return Log(self.table.take(np.flatnonzero(~lines)), self.options, self.items[~lines])


def find_logs(data: Log, source: TableSource, id: str | None, dropped: Sequence[str]) -> list[Log]:
    """Each named column is read from the `--labels` files that have it, or else from the data."""
    options, logs = data.options, []
    for file in options.labels:
        table, ours = _open_log(file, source, id, options)
        if id is not None:
            about = join(table, id, data.table, data.items)
        elif ours:
            about = _reviewed_rows(table, ours, source, [*options.columns, *dropped])
        else:
            raise InputError(_NEEDS_ID)
        if ours:  # Its own columns are read, whatever the other labels' are called.
            table = table.only(name for name in table.columns if not source.first.find(name))
        own = options.only(partial(has_column, table))
        if ours:
            own = _review_options(table, ours, own)
        elif not own.names:
            check_named(table, options)
        elif options.by and not own.by and len(options.labels) > 1:
            warn(f"{table.file} has no column {shown(options.by)}, so its labellers count as one.")
        logs.append(Log(table, own, about))
    if logs:
        left = {*options.columns} - {name for log in logs for name in log.options.columns}
        own = options.only(lambda n: (n in left or n == options.by) and has_column(data.table, n))
        for name in left - {*(own.columns if own.names else ())}:
            table.column(name, "a label option")
        logs += [replace(data, options=own)] if own.names else []
    return [part for log in _without_repeats(logs or [data], data.table) for part in _unnest(log)]


def _open_log(
    file: Any, data: TableSource, id: str | None, options: LabelOptions
) -> tuple[Table, dict[str, str]]:
    """A `--labels` file, and its own columns if a review wrote it. That is in UTF-8."""
    expect = [*options.names, *filter(None, [id]), *OUR_COLUMNS[:4]]
    if data.encoding is not None and os.path.isfile(str(file)):  # noqa: PTH113
        with suppress(InputError):
            table = TableSource(file, expect, None, "utf-8").whole()
            if ours := _review_columns(table, data.first, id):
                return table, ours
    table = TableSource(file, expect, None, data.encoding).whole()
    lone = table.format.startswith("json") and len(table) == len(options.names) == 1
    if id is not None and lone and not columns_read(table, [id, *options.names]):
        # An object of labels under their IDs, `{"7": "cat"}`, makes a line for each.
        labels = strings(table.text(name)[0].as_py() for name in table.columns)
        columns = {id: strings(table.columns), options.names[0]: labels}
        table = replace(table, format="json", columns=columns, numbers=counted(len(labels)))
    return table, _review_columns(table, data.first, id)


def _without_repeats(logs: list[Log], data: Table) -> Iterator[Log]:
    """Count once a whole line that is there twice, unless the two may be separate votes.

    A line is told from other votes by its annotator, or by a stamp such as a time. Other lines
    are repeats only as a run that two files share, as overlapping exports do.
    """
    earlier: list[Ints] = []
    for log in logs:
        table, options = log.table, log.options
        labels = columns_read(table, options.columns)
        if len(logs) == 1 and pd.Index(_hash_lines(table, labels) + log.items).is_unique:
            yield log
            return
        lines = _hash_lines(table, table.columns) + log.items
        distinct = len(pd.unique(lines))
        # While each item has one distinct line, any of its features would pass for a stamp.
        several = len(pd.unique(log.items)) < distinct
        others = [n for n in table.columns if n not in labels and (several or not data.find(n))]
        stamped = any(len(pd.unique(_hash_lines(table, [name]))) == distinct for name in others)
        signed = np.full(len(table), stamped)
        if by := table.find(options.by or ""):
            signed |= flags(pc.not_equal(table.text(by), ""))
        # Without a stamp, an annotator may have gone back to an answer, so the last line stays.
        repeats = signed & pd.Index(lines).duplicated("first" if stamped else "last")
        for other in earlier:
            repeats |= (signed & np.isin(lines, other)) | _shared_run(lines, other)
        earlier.append(lines)
        why = "each repeats another line of the labels, and counts once."
        if len((log := log.without(repeats & (log.items >= 0), why)).table):
            yield log


def _hash_lines(table: Table, names: Iterable[str]) -> Ints:
    """A number that is the same for lines with the same cells in these columns."""
    lines = np.zeros(len(table), dtype=np.int64)
    for name in [name for name in names if not is_tensor(table.columns[name])]:
        coded = table.text(name).dictionary_encode()
        cells = pd.util.hash_array(coded.dictionary.to_numpy(False), categorize=False)
        lines += cells.view(np.int64)[coded.indices.to_numpy()] * (hash(name) | 1)
    return lines


def _shared_run(lines: Ints, other: Ints) -> Bools:
    """The lines that two files share, where one starts within the other and runs on with it."""
    shared = np.zeros(len(lines), dtype=bool)
    for outer, inner in ((other, lines), (lines, other)):
        for start in np.flatnonzero(outer == inner[0])[:100]:
            size = min(len(outer) - start, len(inner))
            if size > 1 and np.array_equal(outer[start : start + size], inner[:size]):
                shared[start if outer is lines else 0 :][:size] = True
                return shared
    return shared


def _unnest(log: Log) -> Iterator[Log]:
    """Make a line of each element of a list on a named path, and drop the void lines."""
    table, options = log.table, log.options
    # Any tool's words for void work count, but not in a field that holds the labels.
    fields = {name.rpartition(".")[2] for name in options.columns} | {"answer"}
    void = {status: words for status, words in void_words().items() if status not in fields}
    own = own_status_columns(table)
    if options.not_ or options.rejected or options.answer:  # A rejection is then the very label.
        void["status"] = void.get("status", set()) - {"rejected"}
        own = {name: words - {"reject"} for name, words in own.items()}
    statuses = {n: words for n, words in status_columns(table, void).items() if _varies(log, n)}
    statuses = statuses | own if options.names else {}
    log = _without_void(log, statuses)
    table, items = log.table, log.items
    paths = [name for name in options.columns if root_of(table, name)]
    if {*paths} & {*(together := [options.suggested, options.answer, options.propensity])}:
        paths += filter(None, together)
    plain = options.only(lambda name: name not in paths)
    if (by := table.find(plain.by or "")) and plain.names and _holds_lists(table, by):
        names = named_by(table, plain.columns, "a label option")
        names += [status for status in statuses if status.rpartition(".")[0] in names]
        lines, rows = side_by_side(table, names, by)
        yield _without_void(Log(lines, plain, items[rows]), statuses)
    elif plain.names or not paths:
        yield Log(table, plain, items)
    if (nested := options.only(lambda n: n in paths or n == options.by)).names:
        lines, rows = explode(table, nested.columns, void)
        yield Log(lines, nested, items[rows])


def _varies(log: Log, name: str) -> bool:
    """Whether a column differs among the lines of an item, so that it describes the lines."""
    cells = pd.Series(_hash_lines(log.table, [name])).groupby(log.items).nunique()
    return bool((cells.loc[0:] > 1).any())


def _without_void(log: Log, statuses: dict[str, set[str]]) -> Log:
    named = columns_read(log.table, log.options.columns)
    for name in [name for name in statuses if name in log.table.columns and name not in named]:
        void = log.table.holds(name, statuses[name])
        words = pc.unique(pc.utf8_lower(log.table.text(name).filter(void))).to_pylist()
        log = log.without(void, f"{shown(name)} is {listed(words)}, so no label is taken there.")
    return log


def _holds_lists(table: Table, name: str) -> bool:
    text = table.text(name)
    return bool(matches(text, r"^\[").any() and matches(text, r"(?s)^(\[.*\])?$").all())


def _review_columns(log: Table, data: Table, id: str | None) -> dict[str, str]:
    """`our_columns`, if the log is a review of this table."""
    copied = {name for name in log.columns if data.find(name)}
    ours = our_columns(name for name in log.columns if name not in copied)
    return ours if copied - {log.find(id or "")} else {}


def _review_options(log: Table, ours: dict[str, str], options: LabelOptions) -> LabelOptions:
    """Add the options that read a review's own columns, where the user's don't name them."""
    if options.answer is None and ours.keys() >= {"suggested", "answer"}:
        options = replace(
            options, suggested=ours["suggested"], answer=ours["answer"], yes=(), no=()
        )
    if "ruled_out" in ours and ours["ruled_out"] not in map(log.find, options.names):
        options = replace(options, not_=(*options.not_, ours["ruled_out"]))
    return replace(options, by=options.by or ours.get("by"), abstain=())


def _reviewed_rows(log: Table, ours: dict[str, str], source: TableSource, aside: list[str]) -> Ints:
    """Each answer's row or −1, by the cells that it copied. Those `aside` may have changed."""
    data = source.first
    changing = columns_read(data, aside)
    names = [name for name in data.columns if log.find(name) and name not in changing]
    if not names:
        raise InputError(_NEEDS_ID)
    keys = _keys(log, [log.column(name, "--labels") for name in names])

    def as_logged(chunk: Table) -> Table:
        way = f"{chunk.way_from(log.folder).as_posix()}/"
        moved = (n for n in names if pc.starts_with(log.text(log.find(n) or n), way).true_count)
        return chunk.with_paths_from(log.folder, moved)

    alike = rows_with(map(as_logged, source), names, set(keys))
    ids = log.text(ours[OUR_ID]).to_pylist() if OUR_ID in ours else [""] * len(log)
    rows = np.array(
        [
            alike[key].get(row_number(our_id), next(iter(alike[key].values()), -1))
            for key, our_id in zip(keys, ids, strict=True)
        ]
    )
    if (rows < 0).all():
        raise InputError(
            f"No line of {log.file} is a row of {data.file}, going by {listed(names)}. Give the "
            "table that was reviewed, --drop a column that has changed, or join them with --id."
        )
    log.warn_of_rows(rows < 0, f"{data.file} has no such row, so that is left out.")
    return rows


def rows_with(
    chunks: Iterable[Table], names: Sequence[str], wanted: Collection[Key]
) -> dict[Key, dict[int, int]]:
    """For each of the `wanted` keys, the positions of the rows that have it, by their numbers."""
    rows: dict[Key, dict[int, int]] = defaultdict(dict)
    start = 0
    for chunk in (chunk.only(names) for chunk in chunks):
        for block in np.array_split(np.arange(len(chunk)), 1 + len(chunk) * len(names) // _CELLS):
            for row, key in zip(block.tolist(), _keys(chunk.take(block), names), strict=True):
                if key in wanted:
                    rows[key][int(chunk.numbers[row])] = start + row
        start += len(chunk)
    return rows


def row_number(our_id: str) -> int:
    """The number that a line's row had, which tells it from rows that are alike; or −1."""
    match = re.match(r"row(\d{1,12})-", our_id)
    return int(match[1]) if match else -1


def _keys(table: Table, names: Sequence[str]) -> list[Key]:
    """Each row's cells in these columns."""
    return list(zip(*(table.text(name).to_pylist() for name in names), strict=True))
