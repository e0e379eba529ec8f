"""Read label cells: which classes each row names, and what the classes are."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from ruleout._data.label_columns import LabelColumn
from ruleout._data.lists import MARKS, split_cells, written_list
from ruleout._data.notation import negates, without_negations, without_objects
from ruleout._data.spellings import (
    class_key,
    in_order,
    is_compound,
    match_spellings,
    merge_spellings,
    near_misses,
    plain_name,
)
from ruleout._data.suggestions import suggestion
from ruleout._io.formats import GAPS
from ruleout._io.limits import MOST_CLASSES
from ruleout._io.table import Table
from ruleout._labels.classes import Mentions
from ruleout._labels.columns import ABSTAINS
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError

_LISTING = ("--not", "--one-of", "--rejected", "--votes")
_Named = Sequence[tuple[Table, Mentions]]


def read_mentions(
    columns: Sequence[LabelColumn],
    classes: Sequence[str] | None,
    open_ended: bool = False,
    groups: Collection[str] = (),
) -> tuple[list[Mentions], list[str]]:
    """What each column names, and all the classes. With `open_ended`, they may grow.

    A mention's name is a class as it is spelled among those, or one of the `groups`.
    """
    known = None if classes is None else [*classes, *groups]
    mentions, is_cells = _names_in(columns, classes, known)
    named = [(column.table, said) for column, said in zip(columns, mentions, strict=True)]
    counts: Counter[str] = Counter()
    for said in mentions:
        counts.update(_counts(said))
    file = columns[0].table.file if columns else ""
    if classes is None or known is None:
        for column, said, plain in zip(columns, mentions, is_cells, strict=True):
            if plain:
                _refuse_free_text(column.table, column, said, counts)
        spelled = merge_spellings(file, counts)
        plain_columns = list(compress(columns, is_cells))
        classes = in_order([*spelled.values(), *_only_declared(plain_columns, counts)])
        _warn_of_doubts(file, named, counts, spelled)
    else:
        spelled = match_spellings(file, counts, known)
        unknown = [name for name in counts if name not in spelled and not _may_be_gap(name)]
        if unknown and not (open_ended and spelled):
            raise _unknown_class(named, unknown[0], classes)
        spelled |= {name: name for name in unknown}
        classes = [*classes, *unknown]
    return [renamed(said, {n: [to] for n, to in spelled.items()}) for said in mentions], [*classes]


def renamed(said: Mentions, names: Mapping[str, Sequence[str]]) -> Mentions:
    """With these names in place of each; one that has none is a gap."""
    return said.renamed([names.get(name, ()) for name in said.names])


def _only_declared(columns: Sequence[LabelColumn], named: Collection[str]) -> list[str]:
    """The classes that a file's header lists, and no cell names."""
    unused = {
        class_key(name): name
        for column in columns
        if (declared := column.declared()) and (used := {*column.cells().names})
        for name in declared
        if name not in used and not _may_be_gap(name) and not any(mark in name for mark in ";|!")
        if not (column.flag == "--votes" and name.lower() in ABSTAINS)
    }
    return [unused[key] for key in unused.keys() - {*map(class_key, named)}]


def _names_in(
    columns: Sequence[LabelColumn], classes: Sequence[str] | None, known: Sequence[str] | None
) -> tuple[list[Mentions], list[bool]]:
    """One mention for each name in each cell, and whether the column's cells held the names."""
    keys = {class_key(name) for name in known or ()}
    read = [column.by_class(classes) for column in columns]
    cells = [found or _plain_cells(c, keys) for found, c in zip(read, columns, strict=True)]
    bare = {cell: without_negations(cell, keys) for said in cells for cell in said.names}
    counts: Counter[str] = Counter()
    whole = set(known or ())
    for column, found, said in zip(columns, read, cells, strict=True):
        if found:
            whole.update(said.names)
            continue
        for cell, count in _counts(said).items():
            counts[bare[cell]] += count
            if column.flag not in _LISTING and bare[cell] == cell and not written_list(cell):
                whole.add(cell)
    parts = split_cells(counts, whole - {"[]"}, complete=known is not None)

    def expanded(said: Mentions) -> Mentions:
        names = [parts[bare[cell]] for cell in said.names]
        pairs = zip(said.names, names, strict=True)
        signs = [bare[cell] != cell and negates(cell, n) for cell, own in pairs for n in own]
        negated = np.array(signs, dtype=bool)[said.places(list(map(len, names)))[1]]
        return replace(said.renamed(names), negated=negated)

    mentions = [found or expanded(said) for found, said in zip(read, cells, strict=True)]
    return mentions, [not found for found in read]


def _plain_cells(column: LabelColumn, classes: Collection[str]) -> Mentions:
    """The cells that say something, with objects written as lists."""
    said, plain = column.cells(), []
    for code, cell in enumerate(said.names):
        if class_key(cell) in classes:
            plain.append([cell])
        elif column.flag == "--votes" and plain_name(cell).lower() in (*ABSTAINS, *GAPS):
            plain.append([])
        else:
            try:
                plain.append([without_objects(cell, best=column.flag not in _LISTING[:3])])
            except ValueError as error:
                place = column.table.at(said.rows[np.argmax(said.codes == code)], said.argument)
                hint = suggestion(column.table.only(column.names)) * ("fields" in str(error))
                raise InputError(f"{place}: {shown(cell)} is no label: {error}.{hint}") from error
    return said.renamed(plain)


def _counts(said: Mentions) -> dict[str, int]:
    counts = np.bincount(said.codes, minlength=len(said.names)).tolist()
    return dict(zip(said.names, counts, strict=True))


def _refuse_free_text(
    table: Table, column: LabelColumn, said: Mentions, counts: Counter[str]
) -> None:
    n_names = len(said.names)
    opening = f"{table.file}: column {shown(said.argument)} names {n_names:,} different classes"
    fix = f"Give {column.flag} the column that holds the classes"
    if len(counts) > MOST_CLASSES and n_names > MOST_CLASSES / 10:
        raise InputError(f"{opening}, and the limit is {MOST_CLASSES:,}. Is it free text? {fix}.")
    once = [name for name in said.names if counts[name] == 1]
    if n_names < 30 or len(once) < 0.6 * n_names:
        # Real classes may have long names too, but then each is named often.
        rare = len(said.rows) < 5 * n_names
        if n_names >= 10 and np.mean([len(n.split()) for n in said.names]) >= (4 if rare else 7):
            warn(
                f"{opening}, such as {shown(said.names[0])}. That looks like free text. {fix}; if "
                "these are classes, list them with --classes."
            )
        return
    wordy = np.mean([len(name.split()) for name in once]) >= 4
    fractions = np.mean([bool(re.fullmatch(r"-?\d*[.,]\d+", name)) for name in once]) > 0.5
    one_each = len(said.rows) == len(np.unique(said.rows)) and len(once) >= 0.98 * len(said.rows)
    if wordy or fractions or one_each:
        raise InputError(
            f"{opening}, most of them once, such as {shown(once[0])}. That looks like free text, "
            f"IDs or measurements. {fix}; if these are classes, list them with --classes."
        )


def _first_place(named: _Named, name: str) -> str:
    table, said = next(pair for pair in named if name in pair[1].names)
    rows = said.rows[said.codes == said.names.index(name)]
    return table.at(rows[0], said.argument) if rows.size else table.file


def _unknown_class(named: _Named, name: str, classes: Sequence[str]) -> InputError:
    return InputError(
        f"{_first_place(named, name)}: {shown(name)} isn't a class."
        f"{did_you_mean(name, classes)} The classes are {listed(classes)}. Correct the cell, or "
        "add the class to --classes when you fit."
    )


def _warn_of_doubts(
    file: str, named: _Named, counts: Counter[str], spelled: dict[str, str]
) -> None:
    totals: Counter[str] = Counter()
    for name, count in counts.items():
        totals[spelled[name]] += count
    spelling = {known: name for name, known in spelled.items()}
    for rare, common in list(near_misses(totals).items())[:10]:
        warn(
            f"{_first_place(named, spelling[rare])}: {shown(rare)} may be a typo for "
            f"{shown(common)} ({totals[rare]:,} against {totals[common]:,} mentions). It counts as "
            "a class of its own until you correct it."
        )
    # Beside a plus, a dash is a minus.
    if gaps := [
        name for name in totals if _may_be_gap(name) and not (name == "-" and "+" in totals)
    ]:
        warn(
            f"{file}: {listed(gaps)} is read as a class. If it means that a row has no "
            "label, clear those cells, or list the real classes with --classes."
        )
    if "-1" in totals and "-2" not in totals and totals.keys() - {"-1", "0", "1"}:
        warn(f"{file}: -1 is read as a class. If it abstains, name the columns with --votes.")
    keys = {class_key(name) for name in totals}
    doubtful = [
        name
        for name in totals
        if ";" in name
        or (any(m in name for m in MARKS) and keys & {*re.split(f"[{MARKS}]", class_key(name))})
    ]
    if doubtful:
        warn(
            f"{file}: {listed(doubtful, 3)} is read as one class, since its parts don't all "
            "occur apart. If it lists several, name the classes with --classes."
        )
    told = set(doubtful)
    if compounds := [name for name in totals if name not in told and is_compound(name, keys)]:
        warn(
            f"{_first_place(named, spelling[compounds[0]])}: {listed(compounds, 3)} is read "
            "as a class of its own, though it is made of other classes' names. If it lists "
            "several, put ; between them. If it is one class, list the classes with --classes."
        )


def _may_be_gap(name: str) -> bool:
    """Whether a name is one that people also write for no label."""
    return name.lower() in GAPS or not name.strip("-‐–—−")
