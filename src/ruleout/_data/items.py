"""Rows that share an id are one item."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Ints
from ruleout._data.paths import exploded, root_of
from ruleout._io.cells import flags, strings, take
from ruleout._io.formats import GAPS
from ruleout._io.table import Table
from ruleout.errors import InputError


@dataclass(frozen=True)
class Items:
    """Each row's item, numbered in the order that they first appear, and each item's first row."""

    of_row: Ints
    first_rows: Ints

    def __len__(self) -> int:
        return len(self.first_rows)


def key_name(table: Table, name: str, flag: str) -> str:
    """The column or the path that `--id` or `--group` names."""
    return name if root_of(table, name) else table.column(name, flag)


def key_table(table: Table, name: str) -> Table:
    """That alone, as a column."""
    if name in table.columns:
        return table.only([name])
    lines, rows = exploded(table, [name])
    if (several := np.flatnonzero(np.bincount(rows) > 1)).size:
        raise InputError(f"{table.at(several[0], name)}: an ID or a group takes one value a row.")
    return lines


def id_text(table: Table, column: str) -> pa.Array:
    """The IDs as text, in which 7.0 is 7."""
    text = key_table(table, column).text(column)
    return pc.replace_substring_regex(text, r"^(-?\d+)\.0$", r"\1")


def items_by(table: Table, column: str | None) -> Items:
    """The rows that share a value in a column. A row without one, or with no column, is alone."""
    rows = np.arange(len(table))
    if column is None:
        return Items(rows, rows)
    text = id_text(table, column)
    codes = text.dictionary_encode().indices.to_numpy()
    _, first, shared = np.unique(codes, return_index=True, return_inverse=True)
    first_of_row = np.where(flags(pc.equal(text, "")), rows, first[shared])
    first_rows, of_row = np.unique(first_of_row, return_inverse=True)
    return Items(of_row, first_rows)


def one_row_each(table: Table, items: Items) -> tuple[Table, dict[str, int]]:
    """A row for each item, with the first filled cell of each column.

    Also gives, for each column in which an item's rows disagree, the first row that does.
    """
    if len(items.first_rows) == len(table):
        return table, {}
    columns, disagreeing = {}, {}
    for name, cells in table.columns.items():
        chosen = items.first_rows.copy()
        if not isinstance(cells, np.ndarray):
            text = table.text(name)
            filled = np.flatnonzero(~flags(pc.is_in(pc.ascii_lower(text), strings(GAPS))))
            found, first = np.unique(items.of_row[filled], return_index=True)
            chosen[found] = filled[first]
            differs = flags(
                pc.not_equal(text.take(filled), text.take(chosen[items.of_row[filled]]))
            )
            if differs.any():
                disagreeing[name] = int(filled[np.argmax(differs)])
        columns[name] = take(cells, chosen)
    return replace(table.take(items.first_rows), columns=columns), disagreeing
