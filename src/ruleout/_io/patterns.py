"""The files that a pattern such as `month_*.csv` names, read as one table."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ruleout._io.cells import Cells, as_text, is_text, matches, strings
from ruleout._io.source import PICTURE_SUFFIXES
from ruleout._io.table import Table
from ruleout._messages import listed, warn

_PICTURE = f"(?i)({'|'.join(map(re.escape, PICTURE_SUFFIXES))})$"


@dataclass(frozen=True)
class _Joined(Table):
    """Rows of several files. Their numbers run on: each file's from its entry of `starts`."""

    starts: Sequence[tuple[int, str]] = ()

    def _number(self, row: int) -> str:
        start, file = max(entry for entry in self.starts if entry[0] < self.numbers[row])
        return f"{Table._number(replace(self, numbers=self.numbers - start), row)} of {file}"


def joined_chunks(
    pattern: str, paths: list[str], folder: Path, open_file: Callable[[str], Iterable[Table]]
) -> Iterator[Table]:
    """The files' chunks in turn. Columns go by name, and are blank where a file lacks them."""
    heads = [next(iter(open_file(path))).take(np.arange(1)) for path in paths]
    alike, starts, end = _all_columns(heads), list[tuple[int, str]](), 0
    joined = _Joined(pattern, heads[0].format, {}, heads[0].numbers, starts=starts)
    joined = replace(joined, separator=heads[0].separator, named=heads[0].named)
    for path in paths:
        starts.append((end, path))
        for chunk in open_file(path):
            columns = {name: _cells(chunk, name, alike[name], folder) for name in alike}
            numbers = chunk.numbers + starts[-1][0]
            lines = chunk.numbers if chunk.lines is None else chunk.lines
            end = int(numbers.max())
            yield replace(joined, columns=columns, numbers=numbers, lines=lines)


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
        return chunk.with_paths_from(folder, [heading]).columns[heading]
    return cells
