"""The items under review."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ruleout._active.reserve import RESERVED, lots
from ruleout._active.sheet import feature_columns
from ruleout._arrays import Array, Floats, Ints
from ruleout._io.cells import Cells, as_text
from ruleout._io.table import Table


@dataclass(frozen=True, eq=False)
class Pool:
    """One row an item, as typed and as a classifier takes it."""

    table: Table
    X: pd.DataFrame | Array
    kinds: dict[str, str]
    classes: Array
    id: str | None = None

    @cached_property
    def order(self) -> Ints:
        """The rows in a random order that every review of them shares."""
        return np.argsort(self._lots, kind="stable")

    @property
    def reserved(self) -> int:
        """How many rows, from the start of `order`, are kept for audits."""
        return int((self._lots < RESERVED).sum())

    @property
    def keys(self) -> list[str]:
        """The columns that tell which row an answer is about."""
        return [*feature_columns(self.table, self.kinds), *filter(None, [self.id])]

    @cached_property
    def _lots(self) -> Floats:
        return lots(self.X, self.kinds)


def cell_text(cells: Cells, row: int) -> str:
    """One cell as a CSV file would hold it."""
    return as_text(cells[row : row + 1])[0].as_py()
