"""Turn the label columns of all logs into `Labels`."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ruleout._arrays import Array, Bools, Ints
from ruleout._data.class_names import as_classes, in_order, match_spellings, plain_name
from ruleout._data.label_cells import YES
from ruleout._data.label_columns import (
    TRUE_CLASS,
    LabelColumn,
    as_word,
    label_columns,
    marking_columns,
    read_marks,
)
from ruleout._data.logs import Log
from ruleout._data.mentions import read_mentions
from ruleout._data.option_values import columns_read
from ruleout._data.options import LabelOptions, TruthOptions, as_share
from ruleout._data.suggestions import check_named, tick_columns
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


class TableLabels(NamedTuple):
    """All items' labels, the items that `--skip-contradictions` sets aside, and those skipped."""

    y: Labels
    set_aside: Bools
    skipped: Bools


def read_labels(
    logs: Sequence[Log],
    options: LabelOptions,
    n_items: int,
    model_classes: Array | None,
    open_ended: bool,
) -> TableLabels:
    """All statements on each item, over any model's classes. With `open_ended`, those may grow."""
    by_log = [label_columns(log.table, log.options) for log in logs]
    columns = [column for own in by_log for column in own]
    fixed = None if model_classes is None else [*map(str, model_classes)]
    mentions, names, merged = read_mentions(columns, options, fixed, open_ended)
    _warn_of_unused_abstentions(columns, options)
    if fixed is not None and (new := names[len(fixed) :]):
        warn(f"The model doesn't know {listed(new)}. Where that is the class, it counts as wrong.")
    if fixed is None and options.classes is None:
        _warn_of_misreadings(columns, names)
        if len(names) == 1 and any(
            column.options.answer or one.split()[1].rows.size
            for column, one in zip(columns, mentions, strict=True)
        ):
            names = in_order([*names, f"not {names[0]}"])  # The labels say yes or no to one class.
        _check_classes(columns, mentions, names)

    classes, trusted = np.array(names, dtype=object), _trusted_names(options, logs)
    parts, skipped = [Statements.blank(len(names))], np.zeros(n_items + 1, dtype=bool)
    voted = [log.items[log.items >= 0] for log in logs if log.options.votes or log.options.ranked]
    once = not voted or np.bincount(np.concatenate(voted)).max(initial=0) < 2
    each = iter(mentions)
    unsigned = {column.names[0] for column in columns if column.options.by is None}
    for log, own in zip(logs, by_log, strict=True):
        # Where one log has no --by, a trusted heading means that log's column, and not the crowd's.
        wholly = [name for name in trusted if log.options.by is None or name not in unsigned]
        pairs = [(column, next(each)) for column in own]
        if log.options.answer is not None and not any(marking_columns(log.table)):
            _imply_answers(pairs, names)
        parts += _statements(log, pairs, classes, wholly, once)
        if log.options.answer is not None:
            yes, no, skips = own[-1].answers
            skipped[log.items[skips]] = True
            # An audit's question that was passed over, unlike a later one, widens the bounds.
            audit = read_marks(log.table, marking_columns(log.table)[0])
            reached = np.cumsum((audit & (yes | no | skips))[::-1])[::-1] > 0
            passed = log.items[audit & ~(yes | no) & reached & (log.items >= 0)]
            parts.append(Statements.blank(len(names), passed, Source.AUDIT))
    if (otherwise := options.otherwise) is not None:
        otherwise = options.renames.get(otherwise, otherwise)
        otherwise = match_spellings([otherwise], names).get(otherwise, otherwise)
    y = _spare_merged(gather(parts, n_items, classes, otherwise), np.isin(classes, merged))
    y = replace(y, classes=_as_values(names, model_classes))

    errors = as_share(options.label_errors)
    settled = y.has_trusted_label  # By a review.
    if errors == 0:  # What a review overruled is no label any more.
        y = y.where(y.statements.trusted | ~(y.contradicted & settled)[y.statements.item])
    y = with_trust(y, errors, trusted)
    check_trusted(y, trusted)
    set_aside = y.contradicted & ~settled & options.skip_contradictions
    for log in logs:
        why = "the labels contradict, so these rows are set aside."
        log.table.warn_of_rows(log.about(set_aside), why, 30)
        if not options.skip_contradictions and (lines := log.about(y.contradicted)).any():
            check_contradictions(y, f"{log.table.file}, {log.table.rows(lines.nonzero()[0], 30)}")
    return TableLabels(y, set_aside, skipped[:-1])


def _as_values(names: list[str], known: Array | None) -> Array:
    """The classes of these names, of which the first are the `known` ones."""
    return class_array(as_classes(names) if known is None else [*known, *names[len(known) :]])


def _spare_merged(y: Labels, merged: Bools) -> Labels:
    """Ruling out one part of a `merged` class rules nothing out. A no stays, with no weight."""
    if not merged.any():
        return y
    lines = y.statements
    partly = ~lines.is_candidate_set & (lines.listed @ merged > 0)
    lines = replace(lines, count=lines.count * ~(partly & lines.is_answer))
    spared = lines.listed.multiply((partly & ~lines.is_answer)[:, None]).multiply(merged)
    lines = replace(lines, listed=lines.listed != spared.tocsr())
    return replace(y, statements=lines[~partly | (lines.sizes > 0)])


def _imply_answers(columns: list[tuple[LabelColumn, Mentions]], names: list[str]) -> None:
    """Beside a blank answer, a true class says whether the suggestion was right."""
    column, suggested = columns[-1][0], _positions(columns[-1][1], names)
    yes, no, skips = column.answers
    for named in [_positions(one, names) for other, one in columns if other.flag == "--is"][:1]:
        blank = ~(yes | no | skips) & (suggested >= 0) & (named >= 0)
        yes[blank], no[blank] = (named == suggested)[blank], (named != suggested)[blank]


def _statements(
    log: Log,
    columns: list[tuple[LabelColumn, Mentions]],
    classes: Array,
    trusted: list[str],
    once: bool,
) -> list[Statements]:
    """Those of one log. A `trusted` column stands for itself, whoever filled its lines in.

    `once` says that no item has several lines of votes, so that a lone column is one voter's.
    """
    table, options, by = log.table, log.options, None
    if options.by is not None:
        by = annotator_names(table.text(table.column(options.by, "--by")).to_pandas())
    flags = Counter(column.flag for column, _ in columns)
    stated: list[StatementColumn] = []
    for column, mentions in columns:
        kind, name, several = column.kind, column.names[0], flags[column.flag] > 1
        if column is columns[-1][0] and options.answer and name not in trusted:
            name = table.column(options.answer, "--answer")  # The suggestions come last.
        is_annotator = several and kind.voters
        if by is None:
            is_annotator = several or (kind.voters and once)
        if name in SOURCE_NAMES and name not in trusted:
            name = f"{name} votes" if kind.voters else f"{name} in {Path(table.file).name}"
        name, is_vote = "counts" if kind.tallies else name, kind.voters or kind.tallies
        for one in column.statements(mentions):
            one = replace(one, by=name if is_annotator else None, heading=name, is_vote=is_vote)
            stated += [one] if one.mentions.rows.size else []
    # Several columns of candidates, such as a first and a second choice, make one shortlist.
    if len(shortlists := [one for one in stated if one.source == Source.PARTIAL]) > 1:
        rows = np.concatenate([one.mentions.rows for one in shortlists])
        codes = np.concatenate([one.mentions.columns(classes) for one in shortlists])
        united = Mentions("--one-of", len(table), rows, codes, classes.tolist())
        stated = [one for one in stated if one.source != Source.PARTIAL]
        stated.append(replace(shortlists[0], mentions=united, by=None))
    return [
        log_statements(
            [one for one in stated if one.heading not in trusted], classes, log.items, by
        ),
        log_statements([one for one in stated if one.heading in trusted], classes, log.items, None),
    ]


def _trusted_names(options: LabelOptions, logs: Sequence[Log]) -> list[str]:
    """A trusted column goes by its heading, however the option spells that."""
    headings = {name for log in logs for name in columns_read(log.table, log.options.columns)}
    names = [*options.trusted, *(options.is_ if isinstance(options, TruthOptions) else ())]
    return [
        next((one for log in logs if (one := log.table.find(name)) in headings), name)
        for name in names
    ]


def read_predictions(log: Log, name: str, flag: str, classes: Array | None) -> Array:
    """Each line's cell as one of the classes, or as a further name; None where it is blank."""
    options = replace(log.options, classes=None)
    column = LabelColumn(log.table, options, flag, TRUE_CLASS, [name])
    fixed = None if classes is None else [*map(str, classes)]
    (mentions,), names, _ = read_mentions([column], options, fixed, open_ended=True)
    return np.array([*_as_values(names, classes).tolist(), None])[_positions(mentions, names)]


def _positions(mentions: Mentions, names: list[str]) -> Ints:
    named, positions = mentions.split()[0], np.full(mentions.n_rows, -1)
    positions[named.rows] = named.columns(np.array(names, dtype=object))
    return positions


def used_columns(table: Table, options: LabelOptions) -> list[str]:
    """Every column of the table that labels are read from, or that a log's is named like."""
    if not options.labels:
        check_named(table, options)
    marks = marking_columns(table) if columns_read(table, filter(None, [options.answer])) else ()
    return list(dict.fromkeys([*columns_read(table, options.columns), *filter(None, marks)]))


def _check_classes(columns: list[LabelColumn], mentions: list[Mentions], names: list[str]) -> None:
    file, used = columns[0].table.file, listed([name for one in columns for name in one.names])
    if not any(one.rows.size for one in mentions):
        raise TooFewClassesError(f"{file} has no usable label: {used} is blank in every row.")
    if len(names) == 1:
        raise TooFewClassesError(
            f"{file}: {used} names only one class, {shown(names[0])}. Give --classes or "
            "--otherwise; or if the labels have one column a class, name them all."
        )


def _warn_of_unused_abstentions(columns: list[LabelColumn], options: LabelOptions) -> None:
    if columns and options.abstain and not options.answer:
        cells = {cell for one in columns if not one.is_by_class for cell in one.cells().names}
        words = {*map(as_word, cells), "-1"}
        for value in [value for value in options.abstain if as_word(value) not in words]:
            warn(f"No label is {shown(value)}, which --abstain names.{did_you_mean(value, cells)}")


def _warn_of_misreadings(columns: list[LabelColumn], classes: list[str]) -> None:
    """Warn where the classes that were found may be ticks, or hold the word for abstaining."""
    for column in columns if {name.lower() for name in classes} & {*YES} else ():
        table, name = column.table, column.names[0]
        if column.kind.voters:
            cells = {*map(plain_name, column.cells().names)}
            if classes == ["0", "1"] and cells & {"-1", "−1"} and not column.options.abstain:
                warn(
                    f"{table.file}: the votes are -1, 0 and 1, and -1 is taken to abstain. If 0 "
                    "does, pass --abstain 0; --abstain -1 silences this."
                )
        elif not (column.kind.one_class or column.is_by_class):
            for pattern in [one for one, names in tick_columns(table).items() if name in names]:
                warn(
                    f"{table.file}: the ticks in {shown(name)} are read as classes. If the labels "
                    f"have one column a class, name them all: {column.flag} {shown(pattern)}."
                )


def warn_of_weak_labels(file: str, y: Labels) -> None:
    """Warn of classes that no cell names, of too few labels, and of noes without a yes."""
    labelled, n_classes = int((y.sizes > 0).sum()), len(y.classes)
    if not labelled:
        return
    unnamed = np.delete(y.classes, y.statements.listed.indices)
    if len(unnamed) and not (n_classes == 2 and str(unnamed[0]).startswith("not ")):
        warn(
            f"{file}: the labels never mention {listed(unnamed)}. Check the list of classes. A "
            "class without labels tends to be predicted too often, or never."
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
            f"{file} holds rejections only, which can't show the right class or measure accuracy. "
            "Add the suggestions that were accepted, or a few true labels a class."
        )
