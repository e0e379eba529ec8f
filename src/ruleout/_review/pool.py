"""The items under review."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from ruleout._active.reserve import RESERVED, lots
from ruleout._active.sheet import feature_columns
from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._data.dataset import Dataset
from ruleout._data.items import one_row_each
from ruleout._data.labels import used_columns
from ruleout._data.paths import root_of
from ruleout._data.unreadable import is_readable, picture_paths
from ruleout._io.cells import Cells, as_text
from ruleout._io.table import Table
from ruleout._labels.labels import Labels


@dataclass(frozen=True, eq=False)
class Pool:
    """One row an item, as typed and as a classifier takes it.

    Attributes:
        y: The labels that the user already has.
        label_columns: The table's columns that hold those.
        unreadable: The rows that turned out to have a picture that can't be read.
    """

    table: Table
    X: pd.DataFrame | Array
    kinds: dict[str, str]
    y: Labels
    groups: Ints | None
    id: str | None
    label_columns: list[str]
    unreadable: list[int] = field(default_factory=list)
    _readable: dict[int, bool] = field(default_factory=dict)

    @classmethod
    def of(cls, data: Dataset) -> "Pool":
        """The items of a data set that knows its classes."""
        y, rows = data._labelled(may_be_blank=True), data._source.first
        items = one_row_each(rows, data._items)[0]
        if len(y) < len(items):
            items = items.take(data._items.of_row[data._rows])
        key = data._id and (root_of(items, data._id) or data._id)
        named = used_columns(rows, data._labels)
        return cls(items, data.X, data._schema.kinds, y, data._named_groups, key, named)

    @cached_property
    def names(self) -> list[str]:
        """The classes, as text."""
        return [str(name) for name in self.y.classes]

    @cached_property
    def order(self) -> Ints:
        """The rows in a random order that every review of them shares."""
        return np.argsort(self._lots, kind="stable")

    @cached_property
    def reserved(self) -> int:
        """How many rows, from the start of `order`, are kept for audits."""
        return int((self._lots < RESERVED).sum())

    @cached_property
    def keys(self) -> list[str]:
        """The columns that tell which row an answer is about."""
        return [*feature_columns(self.table, self.kinds), *filter(None, [self.id])]

    @cached_property
    def labelled(self) -> Bools:
        """The rows that the user has a label for."""
        return self.y.labelled

    @cached_property
    def settled(self) -> Bools:
        """The rows whose labels leave one class."""
        return self.y.sizes == len(self.names) - 1

    def among(self, row: int, classes: frozenset[int]) -> frozenset[int]:
        """Those of the classes that the row's labels leave."""
        if not self.labelled[row]:
            return classes
        named = self.y.union.listed
        listed = named.indices[named.indptr[row] : named.indptr[row + 1]].tolist()
        return (
            classes.intersection(listed)
            if self.y.union.is_candidate_set[row]
            else classes.difference(listed)
        )

    def readable(self, row: int) -> bool:
        """Whether the row's pictures can be read. Each is tried once, when it is first needed."""
        if self._paths and row not in self._readable:
            self._readable[row] = all(is_readable(paths[row]) for paths in self._paths)
            if not self._readable[row]:
                self.unreadable[:] = sorted({*self.unreadable, row})
        return self._readable.get(row, True)

    @property
    def known_readable(self) -> bool:
        """Whether every picture has been tried, and could be read."""
        return not self._paths or (len(self._readable) == len(self.X) and not self.unreadable)

    def without_unreadable(self, rows: Ints) -> Ints:
        """The `readable` ones of these rows."""
        return rows[[self.readable(row) for row in rows.tolist()]] if self._paths else rows

    @cached_property
    def _paths(self) -> list[Array]:
        return picture_paths(self.X, self.kinds)

    @cached_property
    def _lots(self) -> Floats:
        return lots(self.X, self.kinds)


def cell_text(cells: Cells, row: int) -> str:
    """One cell as a CSV file would hold it."""
    return as_text(cells[row : row + 1])[0].as_py()
