"""Read the label columns together: which classes each cell names, and what the classes are."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._data.class_names import (
    class_key,
    in_order,
    may_be_gap,
    name_taxonomy,
    new_names,
    settle_spellings,
    warn_of_doubtful_classes,
)
from ruleout._data.label_cells import Entry, is_one_name, read_object, split_cells, without_bang
from ruleout._data.label_columns import LabelColumn, LabelKind
from ruleout._data.option_values import read_classes, read_groups
from ruleout._data.options import LabelOptions
from ruleout._io.limits import MOST_CLASSES
from ruleout._labels.classes import Mentions
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError

# The names or taxonomy's paths in a cell, each with its score if that counts.
_Scored = list[tuple[Any, float | None]]


def read_mentions(
    columns: Sequence[LabelColumn], options: LabelOptions, fixed: list[str] | None, open_ended: bool
) -> tuple[list[Mentions], list[str], list[str]]:
    """Each column's mentions of classes, all the classes, and those that `--rename` merged.

    The classes are the `fixed` ones, which may grow if `open_ended`; or else those of `--classes`;
    or else those that the cells name.
    """
    given = fixed or (read_classes(options.classes) if options.classes is not None else [])
    groups = read_groups(options.classes) if options.classes else {}
    mentions, parents = _read_names(columns, given, [*groups, *options.renames])
    groups |= parents
    file = columns[0].table.file if columns else ""

    names = {*given, *groups, *(name for one in mentions for name in one.names)}
    renamed = new_names(file, options.renames, names, given, fixed is not None)
    groups = {renamed.get(g, g): [renamed.get(n, n) for n in groups[g]] for g in groups}
    given = fixed or list(dict.fromkeys(renamed.get(name, name) for name in given))

    def place(names: Collection[str]) -> str:
        for column, one in zip(columns, mentions, strict=True):
            if (rows := one.rows[np.isin(one.names, list(names))[one.codes]]).size:
                return column.table.at(rows[0], one.argument)
        return file

    counts = Counter[str]()
    for column, one in zip(columns, mentions, strict=True):
        counts.update(_count(one, renamed))
        if column.kind.one_class:
            why = f"names several classes, but {column.flag} takes one. Use --one-of."
            column.table.refuse_cells(one.argument, np.bincount(one.split()[0].rows) > 1, why)
    if not given:
        for column, one in zip(columns, mentions, strict=True):
            _refuse_free_text(column, one, counts)
        unused = [*filter(None, [options.otherwise]), *(n for c in columns for n in c.declared())]
        counts.update({options.renames.get(name, name): 0 for name in unused})
    spelled = settle_spellings(file, counts, [*given, *groups])
    others = in_order({*spelled.values()} - {*given, *groups})
    if given:
        others = [name for name in others if not may_be_gap(name)]
        if others and not (open_ended and {*spelled.values()} & {*given}):
            raise InputError(
                f"{place(others[:1])}: {shown(others[0])} isn't a class."
                f"{did_you_mean(others[0], given)} The classes are {listed(given)}; see --classes."
            )
    classes = dict.fromkeys([*given, *others])

    def members(name: str) -> list[str]:
        name = spelled[renamed.get(name, name)]
        meant = [spelled.get(one, one) for one in groups[name]] if name in groups else [name]
        return [one for one in dict.fromkeys(meant) if one in classes]

    if not given:
        totals = Counter[str]()
        for name in [name for name in counts if spelled[name] in classes]:
            totals[spelled[name]] += counts[name]
        warn_of_doubtful_classes(file, +totals, place)
    put = _merge if renamed or groups else Mentions.renamed
    written = {class_key(name): name for one in mentions for name in one.names}.values()
    n_parts = Counter(class_key(renamed.get(name, name)) for name in written)
    merged = [name for name in classes if renamed and n_parts[class_key(name)] > 1]
    return [put(one, [*map(members, one.names)]) for one in mentions], list(classes), merged


def _read_names(
    columns: Sequence[LabelColumn], classes: list[str], aliases: list[str]
) -> tuple[list[Mentions], dict[str, list[str]]]:
    """A mention for each name as it is written; and the names under any parents of a taxonomy.

    `aliases` are further names that a cell may hold: those of groups, and old ones.
    """
    whole, texts, read = {*classes, *aliases}, Counter[str](), []
    keys = {*map(class_key, whole)}
    for column in columns:
        if column.is_by_class:
            cells = column.by_class(classes, keys)
            settled: dict[str, _Scored] = {name: [(name, None)] for name in cells.names}
        else:
            settled = _read_objects(column, cells := column.cells(), keys)
            settled |= {cell: [] for cell in cells.names if not cell or column.abstains(cell, keys)}
        own = {cell: count for cell, count in _count(cells, {}).items() if cell not in settled}
        texts.update(own)
        whole.update(name for held in settled.values() for name, _ in held if isinstance(name, str))
        if column.kind.one_class:
            whole.update(filter(is_one_name, own))
        read.append((cells, settled))
    split = split_cells(texts, whole, complete=bool(classes))
    parts: dict[str, _Scored] = {cell: [(name, None) for name in split[cell]] for cell in split}
    entries = (entry for _, settled in read for held in settled.values() for entry, _ in held)
    paths, parents = name_taxonomy({one for one in entries if isinstance(one, tuple)}, classes)
    mentions = []
    for cells, settled in read:
        one = cells.renamed([settled[c] if c in settled else parts[c] for c in cells.names])
        scores = np.array([score for _, score in one.names], dtype=float)[one.codes]
        if not np.isnan(scores).all():
            one = replace(one, counts=np.nan_to_num(scores, nan=1))
        names = [paths.get(name, name) for name, _ in one.names]
        bare = [name if class_key(name) in keys else without_bang(name) for name in names]
        negated = np.array([*map(str.__ne__, names, bare)], dtype=bool)[one.codes]
        mentions.append(replace(one, negated=negated).renamed([[name] for name in bare]))
    return mentions, parents


def _read_objects(column: LabelColumn, cells: Mentions, classes: set[str]) -> dict[str, _Scored]:
    """The names in those of a column's cells that are JSON objects. `classes` are keys."""
    objects = {}
    for code, cell in enumerate(cells.names):
        try:
            if (classes and class_key(cell) in classes) or (held := read_object(cell)) is None:
                continue
            scores = [score for one in held if isinstance(one, dict) for score in one.values()]
            if column.kind.voters and not all(0 <= score < 1e30 for score in scores):
                raise ValueError("scores must be 0 or more, so turn logits into probabilities")
        except ValueError as error:
            place = column.table.at(cells.rows[np.argmax(cells.codes == code)], cells.argument)
            raise InputError(f"{place}: {shown(cell)} is no label: {error}.") from error
        objects[cell] = held
    return _choose_names(objects, column.kind)


def _choose_names(objects: dict[str, list[Entry]], kind: LabelKind) -> dict[str, _Scored]:
    """Of scores, a voter's all count, and otherwise the best or those from a half."""
    scores = [entry for held in objects.values() for entry in held if isinstance(entry, dict)]
    yes_or_no = len({name for one in scores for name in one}) == 1 and not kind.rules_out
    graded = kind.voters and any(sum(score > 0 for score in one.values()) > 1 for one in scores)

    def choose(entry: Entry) -> _Scored:
        if not isinstance(entry, dict):
            return [(entry, None)] if entry else []
        if yes_or_no:
            return [(name if score >= 0.5 else f"!{name}", None) for name, score in entry.items()]
        if not (kind.one_class or kind.voters):
            return [(name, None) for name, score in entry.items() if score >= 0.5]
        if not any(entry.values()):
            return [(f"!{name}", None) for name in entry]
        if graded:
            return list(entry.items())
        top = max(entry.values())
        return [(name, None) for name, score in entry.items() if score == top]

    return {cell: [pair for one in held for pair in choose(one)] for cell, held in objects.items()}


def _merge(mentions: Mentions, classes: Sequence[Sequence[str]]) -> Mentions:
    """Put its classes in place of each name. One that two names of a cell share stands once."""
    new, written = mentions.renamed(classes), mentions.places([*map(len, classes)])[1]
    cells = pd.DataFrame({"row": new.rows, "code": new.codes, "sign": new.negated})
    same = cells.groupby(list(cells), dropna=False, sort=False).ngroup().to_numpy()
    first = np.unique(same, return_index=True)[1][same]
    if new.counts is not None:
        new = replace(new, counts=np.bincount(same, new.counts)[same])
    return new.only(written == written[first])


def _count(mentions: Mentions, renamed: Mapping[str, str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    totals = np.bincount(mentions.codes, minlength=len(mentions.names)).tolist()
    for name, total in zip(mentions.names, totals, strict=True):
        counts[renamed.get(name, name)] += total
    return counts


def _refuse_free_text(column: LabelColumn, mentions: Mentions, counts: Counter[str]) -> None:
    names, rows, heading = mentions.names, mentions.rows, shown(mentions.argument)
    opening = f"{column.table.file}: column {heading} names {len(names):,} different classes"
    if len(counts) > MOST_CLASSES and len(names) > MOST_CLASSES / 10:
        raise InputError(f"{opening}, and the limit is {MOST_CLASSES:,}. Is it free text?")
    if column.is_by_class or len(names) < 10:
        return
    message = (
        f"{opening}, such as {shown(names[0])}. That looks like free text, IDs or measurements. "
        "If these are classes, list them with --classes."
    )
    words = np.mean([len(name.split()) for name in names])
    once = sum(counts[name] == 1 for name in names)
    fractions = np.mean([bool(re.fullmatch(r"-?\d*[.,]\d+", name)) for name in names]) > 0.5
    one_each = len(rows) == len(np.unique(rows)) and once >= 0.98 * len(rows)
    if len(names) >= 30 and once >= 0.6 * len(names) and (words >= 4 or fractions or one_each):
        raise InputError(message)
    # Real classes may have long names too, but then each is named often.
    if words >= (4 if len(rows) < 5 * len(names) else 7):
        warn(message)
