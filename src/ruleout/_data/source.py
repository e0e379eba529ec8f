"""`TableSource`: the cells of a file or a DataFrame, in chunks. A small file is one chunk."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from pathlib import Path
from typing import Any

import pandas as pd

from ruleout._arrays import Array
from ruleout._io.chunks import TableFile
from ruleout._io.frames import frame_table
from ruleout._io.npy import array_cells, load_array
from ruleout._io.source import Source
from ruleout._io.table import Table
from ruleout._messages import recording, shown
from ruleout.errors import InputError

# A file takes about this many times its size while it is read whole.
_GROWTH = 16


@dataclass(eq=False)
class TableSource:
    """A table that is opened when it is first read, and can be read again.

    Attributes:
        data: A path, or a DataFrame.
        expect: Columns that it likely has. A name may also be a .npy file beside it.
        memory: The gigabytes past which a file comes in chunks. None makes them small.
        warnings: Those of opening it.
    """

    data: Any
    expect: Iterable[str] = ()
    sheet: str | None = None
    encoding: str | None = None
    memory: float | None = float("inf")
    warnings: list[str] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self.data = self.data.to_pandas() if hasattr(self.data, "to_pandas") else self.data
        if not isinstance(self.data, str | os.PathLike | pd.DataFrame):
            raise InputError(f"Name a file or pass a DataFrame, not {shown(self.data)}.")
        if self.memory is not None and not (isinstance(self.memory, Real) and self.memory > 0):
            raise InputError("--memory is in gigabytes, so give a number above 0.")

    def expecting(self, names: list[str]) -> "TableSource":
        """The same table, to be opened anew if these columns may show another header or sheet."""
        if "_chunks" in vars(self):
            if isinstance(self.data, pd.DataFrame) or not Path(self.data).is_file():
                return self
            if all(map(self.first.find, names)):
                return self
        return replace(self, expect=[*self.expect, *names])

    @cached_property
    def first(self) -> Table:
        """The first chunk."""
        return next(iter(self))

    def whole(self) -> Table:
        """The one chunk of a source whose `memory` has no limit."""
        (table,) = self
        return table

    def __iter__(self) -> Iterator[Table]:
        beside: dict[str, Array] = {}
        start = 0
        for chunk in self._chunks:
            for name in self.expect if start == 0 else ():
                if name.lower().endswith(".npy") and chunk.find(name) is None:
                    beside[name] = load_array(name, Source(name).read())
            rows, start = slice(start, start + len(chunk)), start + len(chunk)
            if all(len(array) >= start for array in beside.values()):
                added = {name: array_cells(name, array[rows]) for name, array in beside.items()}
                yield replace(chunk, columns={**chunk.columns, **added})
        for name, array in beside.items():
            if len(array) != start:
                raise InputError(
                    f"The lengths differ: {name} has {len(array):,} rows, and {chunk.file} has "
                    f"{start:,}. Give one entry a row."
                )

    @cached_property
    def _chunks(self) -> Iterable[Table]:
        with recording(self.warnings):
            if isinstance(self.data, pd.DataFrame):
                if self.data.empty:
                    raise InputError(f"The DataFrame is empty: its shape is {self.data.shape}.")
                return [frame_table(self.data)]
            most = self.memory and self.memory * 2**30 / _GROWTH
            file = TableFile(os.fspath(self.data), self.expect, self.sheet, most, self.encoding)
            return file if file.is_large else list(file)
