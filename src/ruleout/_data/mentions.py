"""Read the label columns together: which classes each cell names, and what the classes are."""

import json
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ruleout._data.class_names import (
    class_key,
    in_order,
    match_spellings,
    may_be_gap,
    merge_spellings,
    name_taxonomy,
    new_names,
    plain_name,
    read_rule,
    warn_of_doubtful_classes,
)
from ruleout._data.label_cells import (
    Entry,
    negates,
    read_object,
    split_cells,
    without_negations,
    written_list,
)
from ruleout._data.label_columns import LabelColumn, LabelKind
from ruleout._data.suggestions import suggestion
from ruleout._io.limits import MOST_CLASSES
from ruleout._labels.classes import Mentions
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError


class Reading(NamedTuple):
    """Each column's mentions, all classes, each group's classes, and what `--rename` renamed."""

    mentions: list[Mentions]
    classes: list[str]
    groups: dict[str, list[str]]
    renamed: dict[str, str]


def read_mentions(
    columns: Sequence[LabelColumn],
    classes: Sequence[str] | None,
    groups: Mapping[str, list[str]],
    open_ended: bool = False,
) -> Reading:
    """Read the columns over these classes, or find them. With `open_ended`, they may grow."""
    known = [*classes, *groups] if classes else []
    rules = columns[0].options.rename if columns else ()
    old = [name for rule in rules for name in read_rule(rule)]
    by_class = [column.by_class(classes) for column in columns]
    written = [column for column, one in zip(columns, by_class, strict=True) if one is None]
    headings = [name for one in by_class if one for name in one.names]
    from_cells, parents = _read_cells(written, known, headings + old)
    rest = iter(from_cells)
    mentions = [one or next(rest) for one in by_class]
    renamed = new_names(rules, {*parents, *(n for one in mentions for n in one.names)}, known)
    if renamed:
        mentions = [_merge(one, renamed) for one in mentions]
        parents = {renamed.get(p, p): [renamed.get(n, n) for n in parents[p]] for p in parents}
    counts = sum(map(_counts, mentions), Counter[str]())
    for parent in parents:
        del counts[parent]
    file = columns[0].table.file if columns else ""

    def place(names: Collection[str]) -> str:
        for column, one in zip(columns, mentions, strict=True):
            if (rows := one.rows[np.isin(one.names, list(names))[one.codes]]).size:
                return column.table.at(rows[0], one.argument)
        return file

    names = {name: counts[name] for one in mentions for name in one.names if name not in parents}
    if classes is None:
        for column, one in zip(written, from_cells, strict=True):
            _refuse_free_text(column, one, counts)
        spelled = merge_spellings(file, names)
        classes = in_order([*spelled.values(), *_only_declared(written, names)])
        totals: Counter[str] = Counter()
        for name, count in names.items():
            totals[spelled[name]] += count
        warn_of_doubtful_classes(
            file, totals, lambda c: place([n for n in names if spelled[n] == c])
        )
    else:
        spelled = match_spellings(file, names, known)
        unknown = [name for name in names if name not in spelled and not may_be_gap(name)]
        if unknown and not (open_ended and spelled):
            raise InputError(
                f"{place(unknown[:1])}: {shown(unknown[0])} isn't a class."
                f"{did_you_mean(unknown[0], classes)} The classes are {listed(classes)}. Correct "
                "the cell, or add the class to --classes when you fit."
            )
        spelled |= merge_spellings(file, {name: names[name] for name in unknown})
        classes = [*classes, *dict.fromkeys(spelled[name] for name in unknown)]
    parents = {name: [spelled.get(one, one) for one in below] for name, below in parents.items()}
    spellings = {name: [spelled.get(name, name)] for name in (*spelled, *parents)}
    mentions = [rename(one, spellings) for one in mentions]
    return Reading(mentions, [*classes], {**groups, **parents}, renamed)


def _merge(mentions: Mentions, renamed: Mapping[str, str]) -> Mentions:
    """Rename classes. Where two in a cell become one, it stands once, with both their scores."""
    new = mentions.renamed([[renamed.get(name, name)] for name in mentions.names])
    cells = pd.DataFrame({"row": new.rows, "code": new.codes, "sign": new.negated})
    same = cells.groupby(list(cells), dropna=False, sort=False).ngroup().to_numpy()
    first = np.unique(same, return_index=True)[1][same]
    if new.counts is not None:
        new = replace(new, counts=np.bincount(same, new.counts)[same])
    return new.only(mentions.codes == mentions.codes[first])


def rename(mentions: Mentions, names: Mapping[str, Sequence[str]]) -> Mentions:
    """Put these names in place of each. One that has none is a gap."""
    return mentions.renamed([names.get(name, ()) for name in mentions.names])


def _read_cells(
    columns: Sequence[LabelColumn], known: list[str], headings: list[str]
) -> tuple[list[Mentions], dict[str, list[str]]]:
    """A mention for each name in each cell; and the classes under any parents of a taxonomy."""
    keys = {*map(class_key, known)}
    cells = [column.cells() for column in columns]
    objects = [_objects(column, own, keys) for column, own in zip(columns, cells, strict=True)]
    entries = (entry for own in objects for held in own.values() for entry in held)
    path_names, parents = name_taxonomy({one for one in entries if isinstance(one, tuple)}, known)
    plain = [
        {cell: "" if column.abstains(cell, keys) else cell for cell in own.names}
        | _as_lists(held, column.kind, path_names)
        for column, own, held in zip(columns, cells, objects, strict=True)
    ]
    bare = {text: without_negations(text, keys) for own in plain for text in own.values()}
    counts: Counter[str] = Counter()
    whole = {*known, *headings}
    for column, own, texts in zip(columns, cells, plain, strict=True):
        for cell, count in _counts(own).items():
            if text := texts[cell]:
                counts[bare[text]] += count
                if column.kind.one_class and bare[text] == text and not written_list(text):
                    whole.add(text)
    parts = split_cells(counts, whole - {"[]"}, complete=bool(known))
    parts[""] = []

    mentions = []
    for column, own, texts, held in zip(columns, cells, plain, objects, strict=True):
        names = [parts[bare[texts[cell]]] for cell in own.names]
        pairs = [(cell, name) for cell, part in zip(own.names, names, strict=True) for name in part]
        places = own.places(list(map(len, names)))[1]
        signs = [bare[texts[c]] != texts[c] and negates(texts[c], name) for c, name in pairs]
        split = replace(own.renamed(names), negated=np.array(signs, dtype=bool)[places])
        scores = {cell: one for cell in held for one in held[cell] if isinstance(one, dict)}
        if column.kind.voters and _are_graded(scores.values()):
            weights = [scores.get(cell, {}).get(name, 1) for cell, name in pairs]
            split = replace(split, counts=np.array(weights, dtype=float)[places])
        mentions.append(split)
    return mentions, parents


def _objects(column: LabelColumn, cells: Mentions, classes: set[str]) -> dict[str, list[Entry]]:
    """What those of a column's cells hold that are JSON objects. `classes` are keys."""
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
            hint = suggestion(column.table.only(column.names)) if "fields" in str(error) else ""
            raise InputError(f"{place}: {shown(cell)} is no label: {error}.{hint}") from error
        objects[cell] = held
    return objects


def _are_graded(scores: Collection[dict[str, float]]) -> bool:
    return any(sum(score > 0 for score in one.values()) > 1 for one in scores)


def _as_lists(
    objects: dict[str, list[Entry]], kind: LabelKind, path_names: dict[tuple[str, ...], str]
) -> dict[str, str]:
    """Each object as a JSON list of the classes that it names."""
    scores = [entry for held in objects.values() for entry in held if isinstance(entry, dict)]
    yes_or_no = len({name for one in scores for name in one}) == 1 and not kind.rules_out
    graded = kind.voters and _are_graded(scores)

    def names(entry: Entry) -> list[str]:
        if not isinstance(entry, dict):
            return [path_names[entry] if isinstance(entry, tuple) else entry]
        if yes_or_no:
            return [name if score >= 0.5 else f"!{name}" for name, score in entry.items()]
        if not (kind.one_class or kind.voters):
            return [name for name, score in entry.items() if score >= 0.5]
        if not any(entry.values()):
            return [f"!{name}" for name in entry]
        top = max(entry.values())
        return [name for name, score in entry.items() if graded or score == top]

    lists = {cell: [name for one in held for name in names(one)] for cell, held in objects.items()}
    texts = {cell: json.dumps(own, ensure_ascii=False) for cell, own in lists.items()}
    return {cell: text.encode(errors="replace").decode() for cell, text in texts.items()}


def _only_declared(columns: Sequence[LabelColumn], named: Collection[str]) -> list[str]:
    """The classes that a file's header lists, and no cell names."""
    unused = {
        class_key(name): plain_name(name)
        for column in columns
        if (declared := column.declared()) and (used := {*column.cells().names})
        for name in declared
        if name not in used and not may_be_gap(name) and not any(mark in name for mark in ";|!")
        if not column.abstains(name, set())
    }
    return [unused[key] for key in unused.keys() - {*map(class_key, named)}]


def _counts(mentions: Mentions) -> Counter[str]:
    counts: Counter[str] = Counter()
    totals = np.bincount(mentions.codes, minlength=len(mentions.names)).tolist()
    for name, total in zip(mentions.names, totals, strict=True):
        counts[name] += total
    return counts


def _refuse_free_text(column: LabelColumn, mentions: Mentions, counts: Counter[str]) -> None:
    names, rows = mentions.names, mentions.rows
    where = f"{column.table.file}: column {shown(mentions.argument)}"
    opening = f"{where} names {len(names):,} different classes"
    fix = f"Give {column.flag} the column that holds the classes"
    if len(counts) > MOST_CLASSES and len(names) > MOST_CLASSES / 10:
        raise InputError(f"{opening}, and the limit is {MOST_CLASSES:,}. Is it free text? {fix}.")
    fix += "; if these are classes, list them with --classes."
    once = [name for name in names if counts[name] == 1]
    if len(names) < 30 or len(once) < 0.6 * len(names):
        # Real classes may have long names too, but then each is named often.
        rare = len(rows) < 5 * len(names)
        if len(names) >= 10 and np.mean([len(n.split()) for n in names]) >= (4 if rare else 7):
            warn(f"{opening}, such as {shown(names[0])}. That looks like free text. {fix}")
        return
    wordy = np.mean([len(name.split()) for name in once]) >= 4
    fractions = np.mean([bool(re.fullmatch(r"-?\d*[.,]\d+", name)) for name in once]) > 0.5
    one_each = len(rows) == len(np.unique(rows)) and len(once) >= 0.98 * len(rows)
    if wordy or fractions or one_each:
        raise InputError(
            f"{opening}, most of them once, such as {shown(once[0])}. That looks like free text, "
            f"IDs or measurements. {fix}"
        )
