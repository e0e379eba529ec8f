"""Look for words in a column's cells, and name the rows that are wrong."""

from collections.abc import Iterable

import numpy as np
import pyarrow.compute as pc

from ruleout._arrays import Bools
from ruleout._io.cells import flags, strings
from ruleout._io.table import Table
from ruleout._messages import shown, warn
from ruleout.errors import InputError


def holds(table: Table, name: str, words: Iterable[str]) -> Bools:
    """Whether each cell of the column is one of these lowercase words, whatever its case."""
    return flags(pc.is_in(pc.utf8_lower(table.text(name)), strings(words)))


def refuse_cells(table: Table, name: str, wrong: Bools, why: str) -> None:
    """Refuse the first wrong cell, if there is one. `why` follows its place and its text."""
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(f"{table.at(row, name)}: {shown(table.text(name)[row].as_py())} {why}")


def warn_of_rows(table: Table, rows: Bools, why: str, most: int = 5) -> None:
    """Name the first few of these rows, if there are any."""
    if rows.any():
        warn(f"{table.file}, {table.rows(np.flatnonzero(rows), most)}: {why}")
