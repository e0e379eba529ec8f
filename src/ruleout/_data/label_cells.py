"""Read the columns that hold labels: which classes each row names, and what the classes are."""

import os
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
import pyarrow.compute as pc

from ruleout._arrays import Bools, Ints
from ruleout._data.lists import CELL_MARKS, MARKS, split_cells, written_list
from ruleout._data.spellings import (
    class_key,
    in_order,
    is_compound,
    match_spellings,
    merge_spellings,
    near_misses,
)
from ruleout._io.cells import flags, folded, matches, strings
from ruleout._io.formats import GAPS
from ruleout._io.limits import MOST_CLASSES, MOST_NAME_CHARACTERS
from ruleout._io.table import Table
from ruleout._labels.classes import Mentions
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError

YES = ("yes", "y", "true", "t", "1", "1.0", "x", "✓", "✔")
NO = ("no", "n", "false", "f", "0", "0.0", "-", *GAPS)


@dataclass(frozen=True)
class LabelColumn:
    """A column that an option names, or several where each stands for one class."""

    flag: str
    names: list[str]


def find_columns(table: Table, flag: str, given: Sequence[str]) -> list[LabelColumn]:
    """The columns that an option names, one by one, as `a,b,c`, or by a pattern such as `not_*`."""
    names = list(dict.fromkeys(name for text in given for name in named_by(table, text, flag)))
    if len(names) > 1 and all(_ticks(table, name) is not None for name in names):
        return [LabelColumn(flag, names)]
    return [LabelColumn(flag, [name]) for name in names]


def named_by(table: Table, text: str, flag: str) -> list[str]:
    """The columns that one value of an option names."""
    if table.find(text) is None:
        pattern = folded(text).replace("[", "[[]")
        if found := [name for name in table.columns if fnmatchcase(folded(name), pattern)]:
            return found
        if "," in text and any(table.find(part) for part in text.split(",")):
            return [table.column(part, flag) for part in text.split(",") if part.strip()]
    return [table.column(text, flag)]


def read_mentions(
    table: Table,
    columns: Sequence[LabelColumn],
    classes: Sequence[str] | None,
    open_ended: bool = False,
) -> tuple[list[Mentions], list[str]]:
    """What each column names, and all the classes. With `open_ended`, they may grow."""
    read = [_per_class(table, column, classes) for column in columns]
    cells = [found or _cells(table, column) for found, column in zip(read, columns, strict=True)]
    counts: Counter[str] = Counter()
    whole = set(classes or ())
    for column, found, said in zip(columns, read, cells, strict=True):
        if found or column.flag not in ("--not", "--one-of"):
            whole.update(name for name in said.names if found or not written_list(name))
        if not found:
            counts.update(_counts(said))
    parts = split_cells(counts, whole - {"[]"}, complete=classes is not None)
    named = [found or _expanded(said, parts) for found, said in zip(read, cells, strict=True)]
    counts = Counter()
    for said in named:
        counts.update(_counts(said))
    if classes is None:
        for column, found, said in zip(columns, read, named, strict=True):
            if not found:
                _refuse_free_text(table, column, said, counts)
        spelled = merge_spellings(table.file, counts)
        classes = in_order(spelled.values())
        _warn_of_doubts(table, named, counts, spelled)
    else:
        spelled = match_spellings(table.file, counts, classes)
        unknown = [name for name in counts if name not in spelled and not _may_be_gap(name)]
        if unknown and not (open_ended and spelled):
            raise _unknown_class(table, named, unknown[0], classes)
        spelled |= {name: name for name in unknown}
        classes = [*classes, *unknown]
    position = {name: at for at, name in enumerate(classes)}
    return [_over(said, spelled, position) for said in named], list(classes)


def _ticks(table: Table, name: str) -> Bools | None:
    """The rows that a column of yes and no ticks; None if it holds anything else."""
    text = pc.utf8_lower(table.text(name))
    ticked = flags(pc.is_in(text, strings(YES)))
    return ticked if (ticked | flags(pc.is_in(text, strings(NO)))).all() else None


def one_of_several(table: Table, column: LabelColumn) -> str | None:
    """A pattern such as `not_*`, if the column holds ticks, as do others that are named like it."""
    name = column.names[0]
    start = re.match(r".+?[\W_]", name)
    if len(column.names) > 1 or not start:
        return None
    alike = [other for other in table.columns if other.startswith(start[0])]
    ticks = len(alike) > 1 and all(_ticks(table, other) is not None for other in alike)
    return f"{start[0]}*" if ticks else None


def _per_class(table: Table, column: LabelColumn, classes: Sequence[str] | None) -> Mentions | None:
    """The mentions in labels that have one column a class; None for any other."""
    first = column.names[0]
    cells = table.columns[first]
    if len(column.names) > 1:
        ticked = [np.flatnonzero(_ticks(table, name)) for name in column.names]  # type: ignore[arg-type]
        codes = np.repeat(np.arange(len(ticked)), [len(rows) for rows in ticked])
        names = _class_names(column.names, {class_key(name) for name in classes or ()})
        return Mentions(first, len(table), np.concatenate(ticked), codes, names)
    if not isinstance(cells, np.ndarray) or cells.ndim != 2 or not np.isin(cells, (0, 1)).all():
        return None
    names = list(classes or map(str, range(cells.shape[1])))
    if len(names) != cells.shape[1]:
        raise InputError(
            f"{table.file}: the mask {shown(first)} has {cells.shape[1]:,} columns, but there are "
            f"{len(names):,} classes. Give it one column a class."
        )
    return Mentions(first, len(table), *cells.nonzero(), names)  # type: ignore[call-arg,arg-type]


def _class_names(headings: list[str], known: Collection[str]) -> list[str]:
    """Headings without the words that they all start or end with: `not_cat` stands for `cat`."""
    start = os.path.commonprefix([name.lower() for name in headings])  # noqa: RUF071
    end = os.path.commonprefix([name.lower()[::-1] for name in headings])  # noqa: RUF071
    cuts = [[0, *(m.end() for m in re.finditer(r"[\W_]+", shared))] for shared in (start, end)]
    options = [[name[a : len(name) - b] for name in headings] for a in cuts[0] for b in cuts[1]]
    options = [names for names in options if all(names)]
    return next((o for o in options if all(class_key(n) in known for n in o)), options[-1])


def _cells(table: Table, column: LabelColumn) -> Mentions:
    """Each cell that isn't blank, as one mention."""
    text = table.text(column.names[0])
    rows = np.flatnonzero(flags(pc.not_equal(text, "")))
    coded = text.take(rows).dictionary_encode()
    long = flags(pc.greater(pc.binary_length(coded.dictionary), MOST_NAME_CHARACTERS))
    if long.any():  # The pattern is slow to compile.
        long = matches(coded.dictionary, f"[^{CELL_MARKS}]{{{MOST_NAME_CHARACTERS + 1}}}")
    if long.any():
        row = rows[np.argmax(long[coded.indices.to_numpy()])]
        raise InputError(
            f"{table.at(row, column.names[0])}: this looks like free text, and is longer than the "
            f"limit of {MOST_NAME_CHARACTERS} characters for a class's name. Give {column.flag} "
            "the column that holds the classes."
        )
    codes = coded.indices.to_numpy()
    return Mentions(column.names[0], len(table), rows, codes, coded.dictionary.to_pylist())


def _counts(said: Mentions) -> dict[str, int]:
    counts = np.bincount(said.codes, minlength=len(said.names)).tolist()
    return dict(zip(said.names, counts, strict=True))


def _expanded(cells: Mentions, parts: dict[str, list[str]]) -> Mentions:
    """One mention for each name in each cell."""
    position: dict[str, int] = {}
    flat = [position.setdefault(name, len(position)) for c in cells.names for name in parts[c]]
    lengths = np.array([len(parts[cell]) for cell in cells.names], dtype=np.int64)
    sizes = lengths[cells.codes]
    starts = (np.cumsum(lengths) - lengths)[cells.codes] - (np.cumsum(sizes) - sizes)
    codes = np.array(flat, dtype=np.int64)[np.repeat(starts, sizes) + np.arange(sizes.sum())]
    return Mentions(
        cells.argument, cells.n_rows, np.repeat(cells.rows, sizes), codes, list(position)
    )


def _over(said: Mentions, spelled: dict[str, str], position: dict[str, int]) -> Mentions:
    """Mentions whose codes are positions among the classes. A name without one is a gap."""
    moved: Ints = np.array([position[spelled[n]] if n in spelled else -1 for n in said.names], int)
    codes = moved[said.codes]
    return Mentions(
        said.argument, said.n_rows, said.rows[codes >= 0], codes[codes >= 0], list(position)
    )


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


def _first_place(table: Table, named: Sequence[Mentions], name: str) -> str:
    said = next(said for said in named if name in said.names)
    rows = said.rows[said.codes == said.names.index(name)]
    return table.at(rows[0], said.argument) if rows.size else table.file


def _unknown_class(
    table: Table, named: Sequence[Mentions], name: str, classes: Sequence[str]
) -> InputError:
    return InputError(
        f"{_first_place(table, named, name)}: {shown(name)} isn't a class."
        f"{did_you_mean(name, classes)} The classes are {listed(classes)}. Correct the cell, or "
        "add the class to --classes when you fit."
    )


def _warn_of_doubts(
    table: Table, named: Sequence[Mentions], counts: Counter[str], spelled: dict[str, str]
) -> None:
    totals: Counter[str] = Counter()
    for name, count in counts.items():
        totals[spelled[name]] += count
    spelling = {known: name for name, known in spelled.items()}
    for rare, common in list(near_misses(totals).items())[:10]:
        warn(
            f"{_first_place(table, named, spelling[rare])}: {shown(rare)} may be a typo for "
            f"{shown(common)} ({totals[rare]:,} against {totals[common]:,} mentions). It counts as "
            "a class of its own until you correct it."
        )
    # Beside a plus, a dash is a minus.
    if gaps := [
        name for name in totals if _may_be_gap(name) and not (name == "-" and "+" in totals)
    ]:
        warn(
            f"{table.file}: {listed(gaps)} is read as a class. If it means that a row has no "
            "label, clear those cells, or list the real classes with --classes."
        )
    keys = {class_key(name) for name in totals}
    doubtful = [
        name
        for name in totals
        if ";" in name
        or (any(m in name for m in MARKS) and keys & {*re.split(f"[{MARKS}]", class_key(name))})
    ]
    if doubtful:
        warn(
            f"{table.file}: {listed(doubtful, 3)} is read as one class, since its parts don't all "
            "occur apart. If it lists several, name the classes with --classes."
        )
    told = set(doubtful)
    if compounds := [name for name in totals if name not in told and is_compound(name, keys)]:
        warn(
            f"{_first_place(table, named, spelling[compounds[0]])}: {listed(compounds, 3)} is read "
            "as a class of its own, though it is made of other classes' names. If it lists "
            "several, put ; between them. If it is one class, list the classes with --classes."
        )


def _may_be_gap(name: str) -> bool:
    """Whether a name is one that people also write for no label."""
    return name.lower() in GAPS or not name.strip("-‐–—−")
