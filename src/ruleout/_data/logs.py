"""Find the tables that hold the label columns: the data itself, files beside it, nested records."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Ints
from ruleout._data.bookkeeping import LABEL_COLUMNS, standing_lines, status_columns
from ruleout._data.headings import has_column, named_by
from ruleout._data.items import Items, id_text, key_name
from ruleout._data.options import LabelOptions
from ruleout._data.paths import exploded, root_of, side_by_side
from ruleout._data.reviews import review_columns, review_options, reviewed_rows
from ruleout._data.source import TableSource
from ruleout._io.cells import from_values, matches, strings, text_of, to_values
from ruleout._io.table import Table, counted
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

_NEEDS_ID = "--labels needs --id: the column that tells which row a line is about."


@dataclass(frozen=True)
class Log:
    """Lines of statements, the options that name their columns, and each line's item or −1."""

    table: Table
    request: LabelOptions
    items: Ints


def logs_of(
    source: TableSource,
    data: Table,
    items: Items,
    id: str | None,
    request: LabelOptions,
    dropped: Sequence[str],
) -> list[Log]:
    """Each named column is read from the `--labels` files that have it, or else from the data.

    A review's answers are read by their own columns, whatever the other labels' are called.
    """
    if not request.labels:
        return list(_unnested(data, request, items.of_row))
    logs: list[Log] = []
    left, first = set(request.names), source.first
    for file in request.labels:
        table, ours = _opened(file, source, id, request)
        if ours:
            if id is None:
                about = _rows_of(table, ours, source, [*request.columns, *dropped])
            else:
                about = _items_of(table, data, items, id)
            table = table.only(name for name in table.columns if not first.find(name))
            logs.append(Log(table, review_options(table, ours, request), about))
            left -= set(request.only(partial(has_column, table)).names)
            continue
        if id is None:
            raise InputError(_NEEDS_ID)
        table = _by_line(table, id, request)
        own = request.only(partial(has_column, table))
        if not own.names:
            own = replace(request, by=None)  # Reading it then names the column that is missing.
        elif request.by and not own.by and len(request.labels) > 1:
            warn(f"{table.file} has no column {shown(request.by)}, so its labellers count as one.")
        logs += _unnested(table, own, _items_of(table, data, items, id))
        left -= set(own.names)
    missing = [name for name in left if not has_column(first, name)]
    in_data = request.only(
        lambda name: name in left or (name == request.by and has_column(first, name))
    )
    if request.by and not any(log.request.by for log in logs) and not (left and in_data.by):
        missing.append(request.by)
    for name in missing:
        table.column(name, "a label option")
    if left:
        logs += _unnested(data, in_data, items.of_row)
    return logs


def _opened(
    file: Any, data: TableSource, id: str | None, request: LabelOptions
) -> tuple[Table, dict[str, str]]:
    """A `--labels` file, and its own columns if a review wrote it. That is in UTF-8."""
    expect = [*request.names, *filter(None, [id]), *LABEL_COLUMNS]
    if data.encoding is not None and os.path.isfile(str(file)):  # noqa: PTH113
        with suppress(InputError):
            table = TableSource(file, expect, None, "utf-8").whole()
            if ours := review_columns(table, data.first, id):
                return table, ours
    source = TableSource(file, expect, None, data.encoding)
    table = source.whole()
    for warning in source.warnings:
        warn(warning)
    return table, review_columns(table, data.first, id)


def _rows_of(log: Table, ours: dict[str, str], source: TableSource, aside: list[str]) -> Ints:
    """Each answer's row, by the cells that it copied. Labels and dropped columns may change."""
    data = source.first
    given = [root_of(data, text) or text for text in aside if has_column(data, text)]
    changing = {name for text in given for name in named_by(data, text, "")}
    names = [name for name in data.columns if log.find(name) and name not in changing]
    if not names:
        raise InputError(_NEEDS_ID)
    found = reviewed_rows(log, ours, source, names)
    if (lost := np.flatnonzero(found < 0)).size == len(log):
        raise InputError(
            f"No line of {log.file} is a row of {data.file}, going by {listed(names)}. Give the "
            "table that was reviewed, --drop a column that has changed, or join them with --id."
        )
    if lost.size:
        warn(f"{log.file}, {log.rows(lost, 5)}: {data.file} has no such row, so that is left out.")
    return found


def _by_line(log: Table, id: str, request: LabelOptions) -> Table:
    """A JSON object of labels under their IDs, `{"7": "cat"}`, as a line for each."""
    lone = log.format.startswith("json") and len(log) == len(request.names) == 1
    if not lone or any(has_column(log, name) for name in (id, *request.names)):
        return log
    labels = from_values([text_of(to_values(cells)[0]) for cells in log.columns.values()])
    columns = {id: strings(log.columns), request.names[0]: labels}
    return replace(log, format="json", columns=columns, numbers=counted(len(log.columns)))


def _unnested(table: Table, request: LabelOptions, items: Ints) -> Iterator[Log]:
    """Each element of a list on a named path is a line of its own. Void lines go."""
    statuses = status_columns(table) if any(has_column(table, n) for n in request.names) else []

    def standing(lines: Table, items: Ints) -> tuple[Table, Ints]:
        rows = standing_lines(lines, statuses, request)
        return (lines, items) if len(rows) == len(lines) else (lines.take(rows), items[rows])

    table, items = standing(table, items)
    paths = [name for name in request.columns if root_of(table, name)]
    if request.suggested in paths or request.answer in paths:
        paths += filter(None, [request.suggested, request.answer])
    plain = request.only(lambda name: name not in paths)
    if (by := table.find(plain.by or "")) and plain.names and _holds_lists(table, by):
        names = [name for text in plain.names for name in named_by(table, text, "a label option")]
        names += [status for status in statuses if status.rpartition(".")[0] in names]
        lines, rows = side_by_side(table, names, by)
        lines, about = standing(lines, items[rows])
        yield Log(lines, plain, about)
    elif plain.names or not paths:
        yield Log(table, plain, items)
    if (nested := request.only(lambda name: name in paths or name == request.by)).names:
        lines, rows = exploded(table, nested.columns)
        yield Log(lines, nested, items[rows])


def _holds_lists(table: Table, name: str) -> bool:
    text = table.text(name)
    return bool(matches(text, r"^\[").any() and matches(text, r"(?s)^(\[.*\])?$").all())


def _items_of(log: Table, data: Table, items: Items, id: str) -> Ints:
    """Each line's item, by its ID. Letter case counts only where it tells two IDs apart."""
    wanted = pd.Series(id_text(log, key_name(log, id, "--id")).to_pandas(), dtype=object)
    known = pd.Series(id_text(data, id).take(items.first_rows).to_pandas(), dtype=object)
    found = _places(known, wanted)
    if (found < 0).any():
        found = np.where(found < 0, _places(known.str.casefold(), wanted.str.casefold()), found)
    if (lost := found < 0).all():
        raise InputError(
            f"No {shown(id)} of {log.file} is in {data.file}: the one has "
            f"{listed(wanted.unique(), 3)}, and the other {listed(known, 3)}. Write them the "
            "same way in both."
        )
    if lost.any():
        names = wanted[lost].unique()
        warn(
            f"{log.file}: {len(names):,} ID{'s' * (len(names) > 1)} that {data.file} lacks, on "
            f"{(n := int(lost.sum())):,} line{'s' * (n > 1)}: {listed(names, 5)}. Those are "
            "left out."
        )
    return found


def _places(known: pd.Series, wanted: pd.Series) -> Ints:
    distinct = known[~known.duplicated(keep=False) & (known != "")]
    return np.append(distinct.index, -1)[pd.Index(distinct).get_indexer(wanted)]
