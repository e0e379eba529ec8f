"""`Table`: a file's cells before they are typed, and where each row stands in the file."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Bools, Ints
from ruleout._io.cells import (
    Cells,
    as_text,
    column_key,
    flags,
    from_tensor,
    from_values,
    plain_type,
    strings,
    tidy,
    trimmed,
)
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError


@dataclass(frozen=True)
class Table:
    """Named columns of equal length.

    Attributes:
        file: The file's name, for messages.
        format: `csv` (with any separator), `xlsx` (any workbook), `parquet`, `json`, `jsonl`,
            `arff`, `numpy`, `pictures` or `frame`.
        numbers: Each row's number as a spreadsheet or an editor shows it.
        lines: Each row's line, where quoted line breaks make that differ from its number.
        named: False where the file has no header, so that the columns' names are ours.
        folder: Where the relative paths in its cells start.
        empty_rows: The numbers of the rows that were skipped, since all their cells are blank.
    """

    file: str
    format: str
    columns: dict[str, Cells]
    numbers: Ints
    lines: Ints | None = None
    separator: str = ""
    named: bool = True
    folder: Path = field(default_factory=Path)
    empty_rows: tuple[int, ...] = ()

    def __len__(self) -> int:
        return len(self.numbers)

    def text(self, name: str) -> pa.Array:
        """A column as trimmed text, in which a gap is the empty string."""
        return trimmed(as_text(self.columns[name]))

    def take(self, rows: Ints) -> "Table":
        """The rows at these positions. They keep their numbers."""
        return replace(
            self,
            columns={name: cells.take(rows) for name, cells in self.columns.items()},
            numbers=self.numbers[rows],
            lines=None if self.lines is None else self.lines[rows],
        )

    def only(self, names: Iterable[str]) -> "Table":
        """These columns."""
        return replace(self, columns={name: self.columns[name] for name in names})

    def with_columns(self, added: Mapping[str, Cells]) -> tuple["Table", list[str]]:
        """The table with our columns after its own, and the names that ours got."""
        names = self.free_names(added)
        if taken := [name for name in added if names[name] != name]:
            ours = listed([names[name] for name in taken], 3)
            warn(f"{self.file} has its own column {listed(taken, 3)}, so ours is {ours}.")
        columns = self.columns | {names[name]: cells for name, cells in added.items()}
        return replace(self, columns=columns), list(names.values())

    def free_names(self, wanted: Iterable[str]) -> dict[str, str]:
        """A name for each of our columns: with the prefix `ruleout_`, where the table has it."""
        taken, names = {name.casefold() for name in self.columns}, {name: name for name in wanted}
        for name in names:
            while names[name].casefold() in taken:
                names[name] = f"ruleout_{names[name]}"
        return names

    def with_paths_from(self, folder: Path, names: Iterable[str]) -> "Table":
        """The table as it must be written in `folder` for these columns to name the same files."""
        way, columns = self.way_from(folder), dict(self.columns)
        for name in names if way != Path() else ():
            paths = self.text(name).to_pylist()
            columns[name] = strings(path and (way / path).as_posix() for path in paths)
        return replace(self, columns=columns, folder=folder)

    def way_from(self, folder: Path) -> Path:
        """The path from a folder to the table's."""
        try:
            return Path(os.path.relpath(self.folder.resolve(), folder.resolve()))
        except ValueError:  # On Windows, no relative path leads to another drive.
            return self.folder.resolve()

    def find(self, name: str) -> str | None:
        """The column of this name, whatever its case and spacing; None if there isn't just one."""
        if name in self.columns:
            return name
        return self._by_key.get(column_key(name))

    def column(self, name: str, flag: str) -> str:
        """The column that an option names."""
        if (column := self.find(name)) is None:
            raise InputError(
                f"{self.file} has no column {shown(name)}, which {flag} names."
                f"{did_you_mean(name, self.columns)} Its columns are {listed(self.columns, 30)}."
            )
        return column

    def rows(self, positions: Sequence[int] | Ints, most: int = 10) -> str:
        """Rows as the user finds them, such as "rows 4, 9 and 12 more"."""
        word = "line" if self.format == "jsonl" else "row"
        places = np.asarray(positions, np.int64)  # One row may have made several lines.
        positions = places[np.sort(np.unique(self.numbers[places], return_index=True)[1])]
        numbers = ", ".join(self._number(row) for row in positions[:most])
        more = f" and {len(positions) - most:,} more" if len(positions) > most else ""
        return f"{word}{'s' if len(positions) > 1 else ''} {numbers}{more}"

    def at(self, row: int, column: str) -> str:
        """A cell's place, to open a message."""
        return f"{self.file}, {self.rows([row])}, column {shown(column)}"

    def holds(self, name: str, words: Iterable[str]) -> Bools:
        """Whether each cell of the column is one of these lowercase words, whatever its case."""
        return flags(pc.is_in(pc.utf8_lower(self.text(name)), strings(words)))

    def refuse_cells(self, name: str, wrong: Bools, why: str) -> None:
        """Refuse the first wrong cell, if there is one. `why` follows its place and its text."""
        if wrong.any():
            row = int(wrong.argmax())
            raise InputError(f"{self.at(row, name)}: {shown(self.text(name)[row].as_py())} {why}")

    def warn_of_rows(self, rows: Bools, why: str, most: int = 5) -> None:
        """Name the first few of these rows, if there are any."""
        if rows.any():
            warn(f"{self.file}, {self.rows(np.flatnonzero(rows), most)}: {why}")

    def line(self, row: int) -> int:
        """The line of the file where a row starts."""
        return (self.numbers if self.lines is None else self.lines)[row]

    def _number(self, row: int) -> str:
        number, line = self.numbers[row], self.line(row)
        return str(number) if line == number else f"{number} (line {line})"

    @cached_property
    def _by_key(self) -> dict[str, str]:
        counts = Counter(map(column_key, self.columns))
        return {column_key(name): name for name in self.columns if counts[column_key(name)] == 1}


def counted(n_rows: int, first: int = 1) -> Ints:
    """Row numbers that run on from `first`."""
    return np.arange(first, first + n_rows)


def distinct_names(file: str, header: Iterable[str]) -> list[str]:
    """A name for each column: `column_3` where it has none, and `size_2` for a second `size`."""
    given = [tidy(name) or f"column_{number}" for number, name in enumerate(header, 1)]
    taken, repeats, names, renamed = set(given), dict.fromkeys(given, 0), [], []
    for name in given:
        repeats[name] += 1
        if repeats[name] > 1:
            while f"{name}_{repeats[name]}" in taken:
                repeats[name] += 1
            name = f"{name}_{repeats[name]}"
            taken.add(name)
            renamed.append(name)
        names.append(name)
    if renamed:
        warn(f"{file} has columns that share a name. The later ones are read as {listed(renamed)}.")
    return names


def frame_table(frame: pd.DataFrame) -> Table:
    """The same values, with None for each gap. A categorical stays one, as an Arrow dictionary."""
    file = "the DataFrame"
    named = list(frame.columns) != list(range(frame.shape[1]))
    names = distinct_names(file, (str(name) if named else "" for name in frame.columns))
    columns = {name: series_cells(frame.iloc[:, index]) for index, name in enumerate(names)}
    return Table(file, "frame", columns, counted(len(frame), 0), named=named)


def series_cells(column: pd.Series) -> Cells:
    """One column's cells."""
    if column.dtype != object:
        with suppress(pa.ArrowException, TypeError, ValueError):
            cells = pa.table({"cells": column})["cells"].combine_chunks()
            if not isinstance(cells.type, pa.BaseExtensionType):
                is_category = pa.types.is_dictionary(cells.type)
                return cells if is_category else cells.cast(plain_type(cells.type))
    values = column.to_numpy(object).tolist()
    if values and all(_is_like(value, values[0]) for value in values):
        return from_tensor(np.stack(values))
    gaps = column.isna().tolist()
    return from_values([None if gap else _plain(v) for v, gap in zip(values, gaps, strict=True)])


def _is_like(value: Any, first: Any) -> bool:
    """Whether both are arrays of numbers, of one shape."""
    numbers = isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype.kind in "biuf"
    return numbers and value.size > 0 and value.shape == first.shape


def _plain(value: Any) -> Any:
    from_numpy = isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "mM"
    return value.tolist() if from_numpy else value
