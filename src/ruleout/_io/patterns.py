"""The files that a pattern such as `month_*.csv` names, read as one table."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from ruleout._arrays import Ints
from ruleout._io.cells import Cells, as_text, is_text, matches, strings
from ruleout._io.read import CHUNK_BYTES, TableFile, concat_tables
from ruleout._io.source import PICTURE_SUFFIXES, matching_files
from ruleout._io.table import Table
from ruleout._messages import listed, warn

_PICTURE = f"(?i)({'|'.join(map(re.escape, PICTURE_SUFFIXES))})$"


@dataclass(frozen=True)
class _Joined(Table):
    """Rows of several files. Their numbers run on: each file's from its entry of `starts`."""

    starts: Sequence[tuple[int, str]] = ()

    def rows(self, positions: Sequence[int] | Ints, most: int = 10) -> str:
        """Rows by their numbers in their own files."""
        rows, places = np.asarray(positions, np.int64), []
        files = np.searchsorted([start for start, _ in self.starts], self.numbers[rows]) - 1
        for file in np.unique(files):
            (start, name), own = self.starts[file], self.only([]).take(rows[files == file])
            plain = replace(own, numbers=own.numbers - start)
            places.append(f"{Table.rows(plain, np.arange(len(own)), most)} of {name}")
        return "; ".join(places[:3]) + (" and more" if places[3:] else "")


class TableFiles:
    """As `TableFile`, for a pattern. Columns go by name, and are blank where a file lacks them."""

    def __init__(
        self,
        pattern: str,
        expect: Iterable[str],
        sheet: str | None,
        most_bytes: float | None,
        encoding: str | None,
    ) -> None:
        self._pattern, self._paths = pattern, matching_files(pattern)
        self._reading = expect, sheet, most_bytes, encoding
        most = CHUNK_BYTES if most_bytes is None else most_bytes
        self.is_large = sum(map(os.path.getsize, self._paths)) > most

    def __iter__(self) -> Iterator[Table]:
        if self.is_large:  # Only one file is open at a time.
            return self._chunks(lambda path: TableFile(path, *self._reading))
        tables = {path: list(TableFile(path, *self._reading)) for path in self._paths}
        return iter([concat_tables(list(self._chunks(tables.__getitem__)))])

    def _chunks(self, open_file: Callable[[str], Iterable[Table]]) -> Iterator[Table]:
        heads = [next(iter(open_file(path))).take(np.arange(1)) for path in self._paths]
        alike = _all_columns(heads)
        folder = Path(os.path.commonpath([head.folder for head in heads]))
        shared = {field.name: getattr(heads[0], field.name) for field in fields(Table)}
        starts: list[tuple[int, str]] = []
        joined = replace(_Joined(**shared), file=self._pattern, folder=folder, starts=starts)
        end = 0
        for path in self._paths:
            starts.append((end, path))
            for chunk in open_file(path):
                columns = {name: _cells(chunk, name, alike[name], folder) for name in alike}
                numbers = chunk.numbers + starts[-1][0]
                lines = chunk.numbers if chunk.lines is None else chunk.lines
                end = int(numbers.max())
                yield replace(joined, columns=columns, numbers=numbers, lines=lines, empty_rows=())


def _all_columns(heads: list[Table]) -> dict[str, bool]:
    """Every file's columns, and whether all files have each with one type. If not, it is text."""
    names: list[str] = []
    for head in heads:
        earlier = {*map(head.find, names)}
        names += [name for name in head.columns if name not in earlier]
    alike = {}
    for name in names:
        own = [head.columns[column].type for head in heads if (column := head.find(name))]
        alike[name] = own.count(own[0]) == len(heads)
    for head in heads:
        if missing := [name for name in names if head.find(name) is None]:
            warn(f"{head.file} lacks {listed(missing)} of the other files. That is left blank.")
    return alike


def _cells(chunk: Table, name: str, typed: bool, folder: Path) -> Cells:
    """One file's cells of a column, with paths to pictures that start in `folder`."""
    if (heading := chunk.find(name)) is None:
        return strings([""] * len(chunk))
    cells = chunk.columns[heading] if typed else as_text(chunk.columns[heading])
    if chunk.folder != folder and is_text(cells) and matches(cells, _PICTURE).any():
        way = chunk.folder.relative_to(folder)
        return strings(path and (way / path).as_posix() for path in cells.to_pylist())
    return cells
