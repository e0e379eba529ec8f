"""Turn the columns that the label options name into `Labels`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ruleout._arrays import Array, Bools, Ints
from ruleout._data.answers import audit_column, read_answers
from ruleout._data.headings import has_column, named_by
from ruleout._data.label_cells import read_mentions, renamed
from ruleout._data.label_columns import YES, LabelColumn, find_columns, label_columns
from ruleout._data.logs import Log
from ruleout._data.option_files import read_classes, read_groups
from ruleout._data.options import LabelOptions, as_share
from ruleout._data.paths import root_of
from ruleout._data.spellings import as_classes
from ruleout._data.suggestions import suggestion
from ruleout._io.table import Table
from ruleout._labels.classes import Mentions, class_array
from ruleout._labels.columns import StatementColumn, annotator_names, as_votes
from ruleout._labels.labels import Labels, gather
from ruleout._labels.statements import Source, Statements
from ruleout._labels.trust import check_contradictions, check_trusted, with_trust
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError


class TooFewClassesError(InputError):
    """The labels name fewer than two classes."""


@dataclass(frozen=True)
class TableLabels:
    """Labels for a table's items.

    Attributes:
        set_aside: The items that `--skip-contradictions` and `--skip-unreadable` leave out.
        mentions: How many cells name each class.
    """

    y: Labels
    set_aside: Bools
    mentions: Ints


def read_labels(
    logs: Sequence[Log],
    request: LabelOptions,
    n_items: int,
    classes: Array | None = None,
    may_be_blank: bool = False,
    open_ended: bool = False,
) -> TableLabels:
    """All statements on each item, over a model's `classes` where they are given.

    With `may_be_blank`, and classes that are known, there may be no label at all. With
    `open_ended`, true labels may name classes that the model doesn't know.
    """
    table, given = logs[0].table, _given_classes(request, classes)
    may_be_blank = may_be_blank and given is not None
    found = []
    for log in logs:
        with _suggesting(log.table, log.request):
            found += [(log, column) for column in label_columns(log.table, log.request)]
    columns = [column for _, column in found]
    if not columns and not may_be_blank:
        raise InputError(
            "Name the column that holds the labels, with --not, --is, --one-of, --votes, --counts, "
            f"or --suggested and --answer. {table.file} has {listed(table.columns, 30)}."
            f"{suggestion(table)}"
        )
    used = [name for column in columns for name in column.names]
    groups = read_groups(request.classes) if request.classes else {}
    open_ended = open_ended and request.names == [*request.is_]
    named, names = read_mentions(columns, given, open_ended, groups)
    _warn_of_strangers(table, named, names[len(given or names) :])
    if not may_be_blank:
        _check_classes(table, used, names, named)
    for column in columns if given is None else ():
        if column.flag in ("--not", "--one-of") and (pattern := column.one_of_several()):
            warn(
                f"{table.file}: the ticks in {shown(column.names[0])} are read as classes. If the "
                f"labels have one column a class, name them all: {column.flag} {shown(pattern)}."
            )

    order = class_array(
        as_classes(names) if classes is None else [*classes, *names[len(classes) :]]
    )
    members = {name: [one] for name, one in zip(names, order.tolist(), strict=True)}
    members |= {
        group: [c for n in own for c in members.get(n, ())] for group, own in groups.items()
    }
    trusted = _trusted_names(request, logs)
    parts = [Statements.blank(len(order))]
    for log in logs:
        own = [(c, said) for (its, c), said in zip(found, named, strict=True) if its is log]
        parts += _statements(log, own, members, order, trusted)
    y = with_trust(gather(parts, n_items, order), as_share(request.label_errors), trusted)
    check_trusted(y, trusted)
    set_aside = y.contradicted & request.skip_contradictions
    if y.contradicted.any():
        _check_contradictions(y, logs, request.skip_contradictions)
    if not y.sizes[~set_aside].any() and not may_be_blank:
        to_fill = [request.answer] if request.answer else used
        raise InputError(
            f"{table.file} has no usable label: no row rules out some classes and leaves others. "
            f"Fill in {listed(to_fill)} for some rows."
        )
    mentions = sum(np.bincount(part.listed.indices, minlength=len(order)) for part in parts)
    return TableLabels(y, set_aside, np.asarray(mentions))


def _statements(
    log: Log,
    columns: list[tuple[LabelColumn, Mentions]],
    members: dict[str, list[Any]],
    classes: Array,
    trusted: list[str],
) -> Iterator[Statements]:
    """Those of one log. `members` has the classes that each name stands for."""
    table, request, by = log.table, log.request, None
    if request.by is not None:
        by = annotator_names(table.text(table.column(request.by, "--by")).to_pandas())
    flags = Counter(column.flag for column, _ in columns)
    said: list[StatementColumn] = []
    shortlists: list[StatementColumn] = []
    for column, found in columns:
        flag, heading = column.flag, column.names[0]
        # A column is a labeller if it is trusted, or one of several that nothing else tells apart.
        several = flags[flag] > 1 and by is None and flag != "--one-of"
        who = heading if several or heading in trusted else None
        pros, cons = found.split()
        if flag in (request.is_flag, "--suggested"):
            _refuse_several(table, pros, flag)
        if flag == "--votes":
            votes = as_votes(found, heading)
            said += (
                [replace(v, by=who) for v in votes]
                if by is not None and flags[flag] == 1
                else votes
            )
        elif flag == "--suggested":
            answers, skipped = read_answers(table, pros, request)
            said += [replace(one, by=who) for one in answers]
            yield Statements.blank(
                len(classes), log.items[skipped & (log.items >= 0)], Source.AUDIT
            )
        elif flag in ("--not", "--rejected"):
            said.append(
                StatementColumn(
                    found, Source.COMPLEMENTARY if flag == "--not" else Source.ANSWER, False, who
                )
            )
        else:
            said.append(
                StatementColumn(
                    cons, Source.COMPLEMENTARY if by is None else Source.VOTE, False, who
                )
            )
            source = Source.PARTIAL if flag == "--one-of" else Source.TRUE
            (shortlists if flag == "--one-of" else said).append(
                StatementColumn(pros, source, True, who)
            )
    said = [replace(one, mentions=renamed(one.mentions, members)) for one in said]
    if shortlists:
        # Several columns of candidates, such as a first and a second choice, make one shortlist.
        lists = [renamed(one.mentions, members) for one in shortlists]
        rows = np.concatenate([one.rows for one in lists])
        codes = np.concatenate([one.columns(classes) for one in lists])
        joined = Mentions("--one-of", len(table), rows, codes, classes.tolist())
        said.append(replace(shortlists[0], mentions=joined))
    yield from (one.statements(classes, log.items, by) for one in said if one.mentions.rows.size)


def _trusted_names(request: LabelOptions, logs: Sequence[Log]) -> list[str]:
    """A trusted column goes by its heading, however the option spells that."""
    headings = {name for log in logs for name in used_columns(log.table, log.request)}
    return [
        next((one for log in logs if (one := log.table.find(name)) in headings), name)
        for name in (*request.trusted, *request.is_ * (request.is_flag == "--truth"))
    ]


def read_truth(
    table: Table, name: str, classes: Sequence[str] | None
) -> tuple[Ints, list[str], list[str]]:
    """Each row's true class as a position or -1, the classes, and the columns read."""
    columns = find_columns(table, "--truth", [name])
    if len(columns) > 1:
        raise InputError(f"--truth {name} names {len(columns)} columns of {table.file}. Name one.")
    (found,), names = read_mentions(columns, classes)
    _check_classes(table, columns[0].names, names, [said := found.split()[0]])
    _refuse_several(table, said, "--truth")
    truth = np.full(len(table), -1)
    truth[said.rows] = said.columns(np.array(names, dtype=object))
    return truth, names, columns[0].names


def used_columns(table: Table, request: LabelOptions) -> list[str]:
    """Every column of the table that labels are read from, or that a log's is named like."""
    request = request.only(partial(has_column, table)) if request.labels else request
    flags = request.by_flag | {"--suggested": (request.suggested,), "--answer": (request.answer,)}
    with _suggesting(table, request):
        names = [
            name
            for flag, given in (flags | {"--by": (request.by,)}).items()
            for text in filter(None, given)
            for name in named_by(table, root_of(table, text) or text, flag)
        ]
    return [*dict.fromkeys([*names, *filter(None, [request.answer and audit_column(table)])])]


@contextmanager
def _suggesting(table: Table, request: LabelOptions) -> Iterator[None]:
    """Where the table has none of the label columns that are named, say which it may have."""
    try:
        yield
    except InputError as error:
        if any(has_column(table, name) for name in request.names):
            raise
        raise InputError(f"{error}{suggestion(table)}") from None


def _given_classes(request: LabelOptions, classes: Array | None) -> list[str] | None:
    if classes is not None:
        return [str(name) for name in classes]
    return None if request.classes is None else read_classes(request.classes)


def _warn_of_strangers(table: Table, named: list[Mentions], unknown: list[str]) -> None:
    if unknown:
        rows = [said.rows[np.isin(said.names, unknown)[said.codes]] for said in named]
        warn(
            f"{table.file}, {table.rows(np.concatenate(rows), 5)}: the model doesn't know "
            f"{listed(unknown)}, so its predictions there count as wrong."
        )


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


def _check_contradictions(y: Labels, logs: Sequence[Log], skip: bool) -> None:
    lines = [np.flatnonzero(y.contradicted[log.items] & (log.items >= 0)) for log in logs]
    table, rows = next((log.table, at) for log, at in zip(logs, lines, strict=True) if at.size)
    place = f"{table.file}, {table.rows(rows, 30 if skip or y.label_errors == 0 else 5)}"
    if skip:
        warn(f"{place}: the labels contradict, so these rows are set aside.")
    else:
        check_contradictions(y, place)
