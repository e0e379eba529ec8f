"""The columns that the label options name, and what stands in their cells."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Bools
from ruleout._data.headings import class_names, named_by
from ruleout._data.lists import CELL_MARKS, written_list
from ruleout._data.options import LabelOptions
from ruleout._data.spellings import class_key
from ruleout._io import numbers
from ruleout._io.cells import flags, matches, strings, trimmed
from ruleout._io.formats import GAPS
from ruleout._io.limits import MOST_NAME_CHARACTERS
from ruleout._io.table import Table
from ruleout._labels.classes import Mentions
from ruleout._labels.columns import counted, is_count
from ruleout._messages import shown
from ruleout.errors import InputError

YES = ("yes", "y", "true", "t", "1", "1.0", "x", "✓", "✔")
NO = ("no", "n", "false", "f", "0", "0.0", "-", *GAPS)


@dataclass(frozen=True)
class LabelColumn:
    """A column that an option names, or several where each stands for one class."""

    table: Table
    flag: str
    names: list[str]

    def by_class(self, classes: Sequence[str] | None) -> Mentions | None:
        """The mentions in labels that have one column a class; None for any other."""
        table, first = self.table, self.names[0]
        cells, keys = table.columns[first], {class_key(name) for name in classes or ()}
        if self.flag == "--counts":
            values = np.stack([_counts(table, name) for name in self.names], axis=1)
            return counted(values, class_names(self.names, keys), first).mentions
        if len(self.names) > 1:
            codes, rows = np.nonzero([_ticks(table, name) for name in self.names])
            return Mentions(first, len(table), rows, codes, class_names(self.names, keys))
        if not isinstance(cells, np.ndarray) or cells.ndim != 2 or not np.isin(cells, (0, 1)).all():
            return None
        names = list(classes or map(str, range(cells.shape[1])))
        if len(names) != cells.shape[1]:
            raise InputError(
                f"{table.file}: the mask {shown(first)} has {cells.shape[1]:,} columns, but there "
                f"are {len(names):,} classes. Give it one column a class."
            )
        rows, codes = cells.nonzero()
        return Mentions(first, len(table), rows, codes, names)

    def cells(self) -> Mentions:
        """Each cell that isn't blank, as one mention."""
        table, name = self.table, self.names[0]
        text = table.text(name)
        rows = np.flatnonzero(flags(pc.not_equal(text, "")))
        coded = text.take(rows).dictionary_encode()
        long = flags(pc.greater(pc.binary_length(coded.dictionary), MOST_NAME_CHARACTERS))
        if long.any():  # The pattern is slow to compile.
            long = matches(coded.dictionary, f"[^{CELL_MARKS}]{{{MOST_NAME_CHARACTERS + 1}}}")
        if long.any():
            row = rows[np.argmax(long[coded.indices.to_numpy()])]
            raise InputError(
                f"{table.at(row, name)}: this looks like free text, and is longer than the limit "
                f"of {MOST_NAME_CHARACTERS} characters for a class's name. Give {self.flag} the "
                "column that holds the classes."
            )
        codes = coded.indices.to_numpy()
        return Mentions(name, len(table), rows, codes, coded.dictionary.to_pylist())

    def declared(self) -> list[str]:
        """The values that the file's header lists for it, be they in a cell or not."""
        cells = self.table.columns[self.names[0]]
        if self.table.format == "arff" and isinstance(cells, pa.DictionaryArray):
            return trimmed(cells.dictionary).to_pylist()
        return []

    def one_of_several(self) -> str | None:
        """A pattern such as `not_*`, if it holds ticks, as do others that are named like it."""
        start = re.match(r".+?[\W_]", self.names[0])
        if len(self.names) > 1 or not start:
            return None
        alike = [other for other in self.table.columns if other.startswith(start[0])]
        ticks = len(alike) > 1 and all(_ticks(self.table, other) is not None for other in alike)
        return f"{start[0]}*" if ticks else None


def label_columns(table: Table, request: LabelOptions) -> list[LabelColumn]:
    """The columns that name classes."""
    if (request.suggested is None) != (request.answer is None):
        raise InputError("--suggested and --answer go together: name a column with each.")
    columns = [
        column
        for flag, given in request.by_flag.items()
        for column in find_columns(table, flag, given)
    ]
    if request.suggested is not None:
        name = table.column(request.suggested, "--suggested")
        columns.append(LabelColumn(table, "--suggested", [name]))
    return columns


def find_columns(table: Table, flag: str, given: Sequence[str]) -> list[LabelColumn]:
    """The columns that an option names."""
    names = list(dict.fromkeys(name for text in given for name in named_by(table, text, flag)))
    if flag in ("--votes", "--counts") and len(names) == 1 and (spread := _spread(table, names[0])):
        table, names = spread, list(spread.columns)
    if flag == "--counts":
        return [LabelColumn(table, flag, names)] * bool(names)
    if flag != "--votes" and len(names) > 1 and all(_ticks(table, n) is not None for n in names):
        return [LabelColumn(table, flag, names)]
    return [LabelColumn(table, flag, [name]) for name in names]


def _spread(table: Table, name: str) -> Table | None:
    """A column of equally long lists, as a column for each place, counted from 0."""
    coded = table.text(name).dictionary_encode()
    cells, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    lists = [written_list(cell, gaps=True) if cell else [] for cell in cells]
    if any(one is None for one in lists) or (width := max(map(len, lists))) < 2:  # type: ignore[arg-type]
        return None
    if uneven := [at for at, one in enumerate(lists) if one and len(one) != width]:
        raise InputError(
            f"{table.at(int(np.argmax(codes == uneven[0])), name)}: this list is shorter than "
            f"others, which have {width:,} entries. Fill its gaps with -1."
        )
    places = zip(*(one or [""] * width for one in lists), strict=True)
    columns = {f"{name}_{at}": strings(place).take(codes) for at, place in enumerate(places)}
    return replace(table, columns=columns)


def _ticks(table: Table, name: str) -> Bools | None:
    """The rows that a column of yes and no ticks; None if it holds anything else."""
    text = pc.utf8_lower(table.text(name))
    ticked = flags(pc.is_in(text, strings(YES)))
    return ticked if (ticked | flags(pc.is_in(text, strings(NO)))).all() else None


def _counts(table: Table, name: str) -> np.ndarray:
    text = table.text(name)
    blank = flags(pc.is_in(pc.ascii_lower(text), strings([*GAPS, "-"])))
    values = np.where(blank, 0, numbers.values(numbers.take_apart(text), ".", ""))
    if not (fine := is_count(values)).all():
        row = int(np.argmin(fine))
        raise InputError(
            f"{table.at(row, name)}: {shown(text[row].as_py())} is no number of votes. "
            "--counts takes a column for each class."
        )
    return values
