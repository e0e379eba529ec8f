"""Turn the columns that the label options name into `Labels`."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ruleout._arrays import Array, Bools, Ints
from ruleout._data.answers import audit_column, read_answers
from ruleout._data.label_cells import (
    YES,
    LabelColumn,
    find_columns,
    one_of_several,
    read_mentions,
)
from ruleout._data.option_files import read_classes
from ruleout._data.options import LabelOptions
from ruleout._data.spellings import as_classes
from ruleout._io.table import Table
from ruleout._labels.classes import Mentions, class_array
from ruleout._labels.labels import Labels, gather, statements
from ruleout._labels.statements import Source
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError


class TooFewClassesError(InputError):
    """The labels name fewer than two classes."""


@dataclass(frozen=True)
class TableLabels:
    """Labels for a table's items.

    Attributes:
        contradicted: The items whose labels rule out every class.
        mentions: How many cells name each class.
    """

    y: Labels
    contradicted: Bools
    mentions: Ints


def read_labels(
    table: Table,
    request: LabelOptions,
    items: Ints | None = None,
    classes: Array | None = None,
    may_be_blank: bool = False,
    open_ended: bool = False,
) -> TableLabels:
    """Unite all statements on each item, over a model's `classes` where they are given.

    With `may_be_blank`, and classes that are known, the table may have no label at all. With
    `open_ended`, true labels may name classes that the model doesn't know.
    """
    given = _given_classes(request, classes)
    may_be_blank = may_be_blank and given is not None
    columns = label_columns(table, request)
    if not columns and not may_be_blank:
        raise InputError(
            "Name the column that holds the labels, with --not, --is, --one-of, or --suggested "
            f"and --answer. {table.file} has {listed(table.columns, 30)}."
        )
    used = [name for column in columns for name in column.names]
    open_ended = open_ended and request.names == [*request.is_]
    named, names = read_mentions(table, columns, given, open_ended)
    if unknown := names[len(given or names) :]:
        rows = np.concatenate(
            [said.rows[said.codes >= len(names) - len(unknown)] for said in named]
        )
        warn(
            f"{table.file}, {table.rows(rows, 5)}: the model doesn't know {listed(unknown)}, so "
            "its predictions there count as wrong."
        )
    if not may_be_blank:
        _check_classes(table, used, names, named)
    for column in columns if given is None else ():
        if column.flag != request.is_flag and (pattern := one_of_several(table, column)):
            warn(
                f"{table.file}: the ticks in {shown(column.names[0])} are read as classes. If the "
                f"labels have one column a class, name them all: {column.flag} {shown(pattern)}."
            )
    order = class_array(
        as_classes(names) if classes is None else [*classes, *names[len(classes) :]]
    )
    nothing = np.zeros(0, dtype=np.int64)
    parts = [statements(nothing, nothing, len(table), order, Source.NONE, keeps=False)]
    shortlists = []
    for column, said in zip(columns, named, strict=True):
        if column.flag in (request.is_flag, "--suggested"):
            _refuse_several(table, said, column.flag)
        if column.flag == "--suggested":
            answer = table.column(request.answer or "", "--answer")
            parts += read_answers(table, said, answer, order)
        elif column.flag == "--one-of":
            shortlists.append(said)
        else:
            true = column.flag == request.is_flag
            source = Source.TRUE if true else Source.DRAWN
            parts.append(statements(said.rows, said.codes, len(table), order, source, keeps=true))
    if shortlists:
        # Several columns of candidates, such as a first and a second choice, make one shortlist.
        rows = np.concatenate([said.rows for said in shortlists])
        codes = np.concatenate([said.codes for said in shortlists])
        parts.append(statements(rows, codes, len(table), order, Source.SHORTLIST, keeps=True))
    y = gather(parts, items)
    codes = np.concatenate([nothing, *(said.codes for said in named)])
    contradicted = y.sizes == len(order)
    if contradicted.any():
        rows = np.flatnonzero(contradicted if items is None else contradicted[items])
        _tell_of_contradictions(table, rows, order, request.skip_contradictions)
    if not y.sizes[~contradicted].any() and not may_be_blank:
        to_fill = [table.column(request.answer, "--answer")] if request.answer else used
        raise InputError(
            f"{table.file} has no usable label: no row rules out some classes and leaves others. "
            f"Fill in {listed(to_fill)} for some rows."
        )
    return TableLabels(y, contradicted, np.bincount(codes, minlength=len(order)))


def read_truth(
    table: Table, name: str, classes: Sequence[str] | None
) -> tuple[Ints, list[str], list[str]]:
    """Each row's true class as a position or -1, the classes, and the columns read."""
    columns = find_columns(table, "--truth", [name])
    if len(columns) > 1:
        raise InputError(f"--truth {name} names {len(columns)} columns of {table.file}. Name one.")
    (said,), names = read_mentions(table, columns, classes)
    _check_classes(table, columns[0].names, names, [said])
    _refuse_several(table, said, "--truth")
    truth = np.full(len(table), -1)
    truth[said.rows] = said.codes
    return truth, names, columns[0].names


def _given_classes(request: LabelOptions, classes: Array | None) -> list[str] | None:
    if classes is not None:
        return [str(name) for name in classes]
    return None if request.classes is None else read_classes(request.classes)


def label_columns(table: Table, request: LabelOptions) -> list[LabelColumn]:
    """The columns that name classes."""
    if (request.suggested is None) != (request.answer is None):
        raise InputError("--suggested and --answer go together: name a column with each.")
    options = {"--not": request.not_, "--one-of": request.one_of, request.is_flag: request.is_}
    columns = [c for flag, given in options.items() for c in find_columns(table, flag, given)]
    if request.suggested is not None:
        columns.append(LabelColumn("--suggested", [table.column(request.suggested, "--suggested")]))
    return columns


def used_columns(table: Table, request: LabelOptions) -> list[str]:
    """Every column that the labels are read from."""
    names = [name for column in label_columns(table, request) for name in column.names]
    if request.answer is not None:
        names += filter(None, [table.column(request.answer, "--answer"), audit_column(table)])
    return names


def _check_classes(table: Table, used: list[str], names: list[str], named: list[Mentions]) -> None:
    if not any(said.rows.size for said in named):
        raise TooFewClassesError(
            f"{table.file} has no usable label: {listed(used)} is blank in every row. Label some "
            "rows, or name another column."
        )
    if len(names) == 1 and names[0].lower() in YES:
        raise TooFewClassesError(
            f"{table.file}: {listed(used)} names only one class, {shown(names[0])}, which looks "
            "like a tick. If the labels have one column a class, name them all, as in --not "
            "'not_*' or --not cat,dog,fox. Otherwise list the classes with --classes."
        )
    if len(names) == 1:
        raise TooFewClassesError(
            f"{table.file}: {listed(used)} names only one class, {shown(names[0])}, and a "
            "classifier needs two or more. List them all with --classes."
        )


def _refuse_several(table: Table, said: Mentions, flag: str) -> None:
    if (several := np.flatnonzero(np.bincount(said.rows) > 1)).size:
        names = [said.names[code] for code in said.codes[said.rows == several[0]]]
        raise InputError(
            f"{table.at(several[0], said.argument)}: {flag} takes one class a row, but this has "
            f"{listed(names)}. Keep one, or pass candidates with --one-of."
        )


def _tell_of_contradictions(table: Table, rows: Ints, classes: Array, skip: bool) -> None:
    opening = f"{table.file}, {table.rows(rows, 30)}: the labels contradict"
    if skip:
        warn(f"{opening}, so these rows are set aside.")
        return
    raise InputError(
        f"{opening}: together they rule out every class ({listed(classes)}). Correct them, name a "
        "missing class with --classes, or set these rows aside with --skip-contradictions."
    )
