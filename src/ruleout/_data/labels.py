"""Turn the label columns of all logs into `Labels`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ruleout._arrays import Array, Bools, Ints
from ruleout._data.class_names import (
    as_classes,
    class_key,
    in_order,
    match_spellings,
    new_names,
    plain_name,
    read_rule,
)
from ruleout._data.label_columns import (
    YES,
    LabelColumn,
    label_columns,
    marking_columns,
    refuse_several,
)
from ruleout._data.logs import Log
from ruleout._data.mentions import Reading, read_mentions, rename
from ruleout._data.option_values import has_column, named_by, read_classes, read_groups, root_of
from ruleout._data.options import LabelOptions, TruthOptions, as_share
from ruleout._data.suggestions import suggestion
from ruleout._io.table import Table
from ruleout._labels.classes import Mentions, class_array
from ruleout._labels.columns import StatementColumn, annotator_names, log_statements
from ruleout._labels.labels import Labels, gather
from ruleout._labels.statements import SOURCE_NAMES, Source, Statements
from ruleout._labels.trust import check_contradictions, check_trusted, with_trust
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError

_FEWEST_A_CLASS = 5


class TooFewClassesError(InputError):
    """The labels name fewer than two classes."""


@dataclass(frozen=True)
class TableLabels:
    """Labels for a table's items.

    Attributes:
        set_aside: The items that `--skip-contradictions` leaves out.
        skipped: The items of which a question was skipped.
    """

    y: Labels
    set_aside: Bools
    skipped: Bools


def read_labels(
    logs: Sequence[Log],
    options: LabelOptions,
    n_items: int,
    model_classes: Array | None = None,
    may_be_blank: bool = False,
    open_ended: bool = False,
) -> TableLabels:
    """All statements on each item, over a model's classes where they are given.

    With `may_be_blank`, and classes that are known, there may be no label at all. With
    `open_ended`, labels may name classes that the model doesn't know.
    """
    table, by_log = logs[0].table, []
    for log in logs:
        with _suggesting(log.table, log.options):
            by_log.append(label_columns(log.table, log.options))
    columns = [column for own in by_log for column in own]
    may_be_blank = may_be_blank and (model_classes is not None or options.classes is not None)
    if not columns and not may_be_blank:
        raise InputError(
            "Name the column that holds the labels, with --not, --is, --one-of, --votes, --counts, "
            f"or --suggested and --answer. {table.file} has {listed(table.columns, 30)}."
            f"{suggestion(table)}"
        )

    reading = _read_columns(columns, options, model_classes, open_ended)
    _warn_of_renames(table.file, options, reading, model_classes)
    names = reading.classes
    if not may_be_blank:
        _check_classes(columns, names, reading.mentions)
    known = [] if model_classes is None else [*model_classes, *names[len(model_classes) :]]
    classes = class_array(known or as_classes(names))
    members = {name: [one] for name, one in zip(names, classes.tolist(), strict=True)}
    for group, own in reading.groups.items():
        members[group] = list(dict.fromkeys(c for name in own for c in members.get(name, ())))

    trusted, mentions = _trusted_names(options, logs), iter(reading.mentions)
    parts, skipped = [Statements.blank(len(classes))], np.zeros(n_items + 1, dtype=bool)
    voted = [log.items[log.items >= 0] for log in logs if log.options.votes or log.options.ranked]
    once = not voted or np.bincount(np.concatenate(voted)).max(initial=0) < 2
    for log, own_columns in zip(logs, by_log, strict=True):
        pairs = [(column, next(mentions)) for column in own_columns]
        parts.append(_statements(log, pairs, members, classes, trusted, once))
        if log.options.answer is not None:
            yes, no, skips, audit, _ = own_columns[-1].answers
            skipped[log.items[skips]] = True
            # An audit's question that was passed over, unlike a later one, widens the bounds.
            reached = np.cumsum((audit & (yes | no | skips))[::-1])[::-1] > 0
            passed = log.items[audit & ~(yes | no) & reached & (log.items >= 0)]
            parts.append(Statements.blank(len(classes), passed, Source.AUDIT))
    otherwise: Any = options.otherwise
    if otherwise is not None:
        (otherwise,) = _renamed([otherwise], options)
    if otherwise is not None and (spelled := match_spellings(table.file, [otherwise], names)):
        otherwise = members[spelled[otherwise]][0]
    y = gather(parts, n_items, classes, otherwise)
    if merged := {*map(class_key, reading.renamed.values())}:
        y = _accept_merged(y, np.array([class_key(name) in merged for name in names]))
    settled = np.bincount(y.statements.item, y.statements.trusted, n_items) > 0  # By a review.
    if as_share(options.label_errors) == 0:  # What a review overruled is no label any more.
        y = y.where(y.statements.trusted | ~(y.contradicted & settled)[y.statements.item])
    y = with_trust(y, as_share(options.label_errors), trusted)
    check_trusted(y, trusted)
    set_aside = y.contradicted & ~settled & options.skip_contradictions
    _report_contradictions(y, set_aside if options.skip_contradictions else None, logs)
    if not y.sizes[~set_aside].any() and not may_be_blank:
        to_fill = [options.answer] if options.answer else [n for c in columns for n in c.names]
        raise InputError(
            f"{table.file} has no usable label: no row rules out some classes and leaves others. "
            f"Fill in {listed(to_fill)} for some rows."
        )
    return TableLabels(y, set_aside, skipped[:-1])


def _read_columns(
    columns: list[LabelColumn], options: LabelOptions, model_classes: Array | None, open_ended: bool
) -> Reading:
    """Read them over the model's classes, or those of `--classes`, or those that they imply."""
    given = None if model_classes is None else [*map(str, model_classes)]
    if given is None and options.classes is not None:
        given = _renamed(read_classes(options.classes), options)
    groups = read_groups(options.classes) if options.classes else {}
    groups = {group: _renamed(names, options) for group, names in groups.items()}
    reading = read_mentions(columns, given, groups, open_ended)
    names = reading.classes
    if given is not None:
        if strangers := names[len(given) :]:
            rows = [one.rows[np.isin(one.names, strangers)[one.codes]] for one in reading.mentions]
            warn(
                f"{columns[0].table.file}, {columns[0].table.rows(np.concatenate(rows), 5)}: the "
                f"model doesn't know {listed(strangers)}, so where that is the class, its "
                f"predictions count as wrong.{did_you_mean(strangers[0], given)}"
            )
        return reading
    _warn_of_misreadings(columns, reading, options)
    denied = any(one.split()[1].rows.size for one in reading.mentions)
    if otherwise := _renamed([plain_name(options.otherwise or "")], options)[0]:
        if class_key(otherwise) not in map(class_key, names):
            names = [*names, otherwise]
    elif len(names) == 1 and (denied or any(column.options.answer for column in columns)):
        names = [*names, f"not {names[0]}"]  # The labels say yes or no to one class.
    return reading._replace(classes=in_order(names))


def _renamed(names: list[str], options: LabelOptions) -> list[str]:
    renamed = new_names(options.rename, names, names)
    return list(dict.fromkeys(renamed.get(name, name) for name in names))


def _warn_of_renames(
    file: str, options: LabelOptions, reading: Reading, model_classes: Array | None
) -> None:
    for rule in options.rename:
        if not new_names([rule], reading.renamed, ()):
            hint = did_you_mean(next(iter(read_rule(rule))), reading.classes)
            warn(f"{file}: no label has the class that --rename {shown(rule)} renames.{hint}")
    if model_classes is not None:
        kept = {*map(class_key, reading.renamed.values())}
        old = new_names(options.rename, reading.classes, reading.classes)
        if gone := [name for name in old if class_key(name) not in kept]:
            warn(
                f"The model still predicts {listed(gone)}, which --rename takes out of the labels. "
                "Fit it with the same --rename."
            )


def _accept_merged(y: Labels, merged: Bools) -> Labels:
    """A no that names the right class becomes a yes, where the two are `merged` into one."""
    lines = y.statements
    named = lines.sum_by_item(lines.source == Source.TRUE, len(y))[lines.item]
    accepted = lines.is_answer & (named.multiply(lines.listed) @ merged > 0)
    return replace(y, statements=replace(lines, is_candidate_set=lines.is_candidate_set | accepted))


def _statements(
    log: Log,
    columns: list[tuple[LabelColumn, Mentions]],
    members: dict[str, list[Any]],
    classes: Array,
    trusted: list[str],
    once: bool,
) -> Statements:
    """Those of one log. `members` has the classes that each name stands for.

    `once` says that no item has several lines of votes, so that a lone column is one voter's.
    """
    table, options, by = log.table, log.options, None
    if options.by is not None:
        by = annotator_names(table.text(table.column(options.by, "--by")).to_pandas())
    flags = Counter(column.flag for column, _ in columns)
    stated: list[StatementColumn] = []
    for column, mentions in columns:
        kind, name = column.kind, column.names[0]
        if kind.one_class:
            refuse_several(column, mentions.split()[0])
        if column is columns[-1][0] and options.answer and name not in trusted:
            name = table.column(options.answer, "--answer")  # The suggestions come last.
        several = flags[column.flag] > 1
        if by is None:
            is_annotator = several or (kind.voters and once)
        else:
            is_annotator = (several and kind.voters) or name in trusted
        if name in SOURCE_NAMES and name not in trusted:
            name = f"{name} votes" if kind.voters else f"{name} in {Path(table.file).name}"
        for one in kind.statements(column, mentions):
            annotator = name if is_annotator else None
            one = replace(one, mentions=rename(one.mentions, members), by=annotator, heading=name)
            stated.append(one)
    # Several columns of candidates, such as a first and a second choice, make one shortlist.
    if len(shortlists := [one for one in stated if one.source == Source.PARTIAL]) > 1:
        rows = np.concatenate([one.mentions.rows for one in shortlists])
        codes = np.concatenate([one.mentions.columns(classes) for one in shortlists])
        united = Mentions("--one-of", len(table), rows, codes, classes.tolist())
        stated = [one for one in stated if one.source != Source.PARTIAL]
        stated.append(replace(shortlists[0], mentions=united, by=None))
    return log_statements([one for one in stated if one.mentions.rows.size], classes, log.items, by)


def _trusted_names(options: LabelOptions, logs: Sequence[Log]) -> list[str]:
    """A trusted column goes by its heading, however the option spells that."""
    headings = {name for log in logs for name in used_columns(log.table, log.options)}
    names = [*options.trusted, *(options.is_ if isinstance(options, TruthOptions) else ())]
    return [
        next((one for log in logs if (one := log.table.find(name)) in headings), name)
        for name in names
    ]


def read_truth(
    table: Table, name: str, classes: Sequence[str] | None
) -> tuple[Ints, list[str], list[str]]:
    """Each row's true class as a position or -1, the classes, and the columns read."""
    columns = label_columns(table, TruthOptions(is_=(name,)))
    if len(columns) > 1:
        raise InputError(f"--truth {name} names {len(columns)} columns of {table.file}. Name one.")
    (mentions,), names, *_ = read_mentions(columns, classes, {})
    named = rename(mentions.split()[0], {name: [name] for name in names})
    _check_classes(columns, names, [named])
    refuse_several(columns[0], named)
    truth = np.full(len(table), -1)
    truth[named.rows] = named.columns(np.array(names, dtype=object))
    return truth, names, columns[0].names


def read_predictions(log: Log, name: str, n_items: int, classes: Array | None) -> Array:
    """Each item's first filled cell, as one of the classes or a further name; else None."""
    column = LabelColumn(log.table, log.options, "a column of predictions", [name])
    known = None if classes is None else [*map(str, classes)]
    (mentions,), names, *_ = read_mentions([column], known, {}, open_ended=True)
    refuse_several(column, named := mentions.split()[0])
    values = dict(zip(names, as_classes(names), strict=True))
    values |= {} if classes is None else {str(one): one for one in classes.tolist()}
    items, first = np.unique(log.items[named.rows], return_index=True)
    cells = np.full(n_items + 1, None)
    cells[items] = np.array([values.get(name) for name in named.names], object)[named.codes[first]]
    return cells[:-1]


def used_columns(table: Table, options: LabelOptions) -> list[str]:
    """Every column of the table that labels are read from, or that a log's is named like."""
    chances = table.find(options.propensity or "")
    options = options.only(partial(has_column, table)) if options.labels else options
    single = {"--suggested": options.suggested, "--answer": options.answer, "--by": options.by}
    single |= {"--propensity": options.propensity or chances}
    names = []
    with _suggesting(table, options):
        for flag, values in (options.by_flag | {f: (v,) for f, v in single.items() if v}).items():
            names += named_by(table, [root_of(table, text) or text for text in values], flag)
    marks = filter(None, marking_columns(table)) if options.answer else ()
    return list(dict.fromkeys([*names, *marks]))


@contextmanager
def _suggesting(table: Table, options: LabelOptions) -> Iterator[None]:
    """Where the table has none of the label columns that are named, say which it may have."""
    try:
        yield
    except InputError as error:
        if any(has_column(table, name) for name in options.names):
            raise
        raise InputError(f"{error}{suggestion(table)}") from None


def _check_classes(columns: list[LabelColumn], names: list[str], mentions: list[Mentions]) -> None:
    file, used = columns[0].table.file, listed([name for one in columns for name in one.names])
    if not any(one.rows.size for one in mentions):
        raise TooFewClassesError(
            f"{file} has no usable label: {used} is blank in every row. Label some rows, or name "
            "another column."
        )
    if len(names) != 1:
        return
    opening = f"{file}: {used} names only one class, {shown(names[0])}"
    if names[0].lower() in YES:
        raise TooFewClassesError(
            f"{opening}, which looks like a tick. If the labels have one column a class, name them "
            "all, as in --not 'not_*' or --not cat,dog,fox. Otherwise list them with --classes."
        )
    raise TooFewClassesError(
        f"{opening}, and a classifier needs two or more. List them all with --classes, or name "
        "the class of the unlabelled rows with --otherwise."
    )


def _warn_of_misreadings(
    columns: list[LabelColumn], reading: Reading, options: LabelOptions
) -> None:
    """Warn where the classes that were found may be ticks, or hold the word for abstaining."""
    for column in columns:
        kind, file = column.kind, column.table.file
        if not (kind.one_class or kind.voters) and (pattern := column.one_of_several()):
            warn(
                f"{file}: the ticks in {shown(column.names[0])} are read as classes. If the "
                f"labels have one column a class, name them all: {column.flag} {shown(pattern)}."
            )
    voters = [column for column in columns if column.kind.voters]
    if voters and not options.abstain and reading.classes == ["0", "1"]:
        cells = {plain_name(cell) for column in voters for cell in column.cells().names}
        if cells & {"-1", "−1"}:
            warn(
                f"{file}: the votes are -1, 0 and 1, so -1 is taken to abstain, and the classes "
                "are 0 and 1. If 0 abstains, pass --abstain 0; --abstain -1 silences this."
            )


def _report_contradictions(y: Labels, set_aside: Bools | None, logs: Sequence[Log]) -> None:
    items = y.contradicted if set_aside is None else set_aside
    for log in logs:
        if (lines := np.flatnonzero(items[log.items] & (log.items >= 0))).size:
            place = f"{log.table.file}, {log.table.rows(lines, 30)}"
            if set_aside is None:
                check_contradictions(y, place)
            else:
                warn(f"{place}: the labels contradict, so these rows are set aside.")
            return


def warn_of_weak_labels(file: str, y: Labels) -> None:
    """Warn of classes that no cell names, of too few labels, and of noes without a yes."""
    labelled, n_classes = int((y.sizes > 0).sum()), len(y.classes)
    if not labelled:
        return
    unnamed = np.delete(y.classes, y.statements.listed.indices)
    if len(unnamed) and not (n_classes == 2 and str(unnamed[0]).startswith("not ")):
        warn(
            f"{file}: the labels never mention {listed(unnamed)}. Check the list of classes. "
            "A class that is never ruled out tends to be predicted too often, and one that is "
            "never a candidate won't be predicted; a few true labels for it would help."
        )
    worth = y.worth
    if worth < 2 * n_classes or y.sizes.sum() / (n_classes - 1) < _FEWEST_A_CLASS * n_classes:
        warn(
            f"{file} has too few labels for {n_classes:,} classes: those of its {labelled:,} "
            f"labelled row{'s' * (labelled > 1)} tell about as much as {worth:,.0f} true labels "
            "would. Expect a weak model. `ruleout plan` shows which labels to add."
        )
    answered = y.is_from(Source.ANSWER, Source.AUDIT)
    if answered.sum() == labelled and not y.union.is_candidate_set.any() and n_classes > 2:
        warn(
            f"{file} holds rejections only. They teach which suggestions to avoid, but not which "
            "of the other classes is right, and they can't measure accuracy. Add the suggestions "
            "that were accepted, or a few true labels a class."
        )
