"""IDs: which rows are one item, and which item a line of a log is about.

An ID is text, and matches exactly.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array, Ints
from ruleout._data.nested import explode
from ruleout._data.option_values import root_of
from ruleout._io.cells import flags, is_tensor, matches, strings
from ruleout._io.formats import GAPS, ColumnFormat, parse_columns
from ruleout._io.parsers import read_numbers
from ruleout._io.table import Table
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

# Only as programs spell them, since `nA` may be one of many random IDs.
_NO_ID = (*GAPS, *map(str.upper, GAPS), "NaN", "NaT", "Null", "None", "none", "-")
# What a spreadsheet or another program may have done to a whole column of IDs.
_REWRITES: tuple[tuple[str, Callable[[pd.Series], pd.Series]], ...] = (
    ("Unicode form", lambda ids: ids.str.normalize("NFC")),
    ("Unicode form", lambda ids: ids.str.normalize("NFD")),
    ("a final .0", lambda ids: ids.str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)),
    ("leading zeros", lambda ids: ids.str.replace(r"^0+(\d+)$", r"\1", regex=True)),
    ("case", lambda ids: ids.str.lower()),
    ("case", lambda ids: ids.str.upper()),
)


@dataclass(frozen=True)
class Items:
    """Each row's item, numbered in the order that they first appear, and each item's first row."""

    of_row: Ints
    first_rows: Ints

    @classmethod
    def of(cls, keys: Ints) -> "Items":
        """An item for each distinct key."""
        of_row = pd.factorize(keys)[0]
        return cls(of_row, np.unique(of_row, return_index=True)[1])

    def __len__(self) -> int:
        return len(self.first_rows)


class Variation(NamedTuple):
    """How a column varies within items.

    Attributes:
        repeats: How many filled cells follow the first of their item.
        differing: The rows of those that differ from that first.
        chance: How often the first cells of two different items differ.
    """

    repeats: int
    differing: Ints
    chance: float


def key_name(table: Table, name: str, flag: str) -> str:
    """The column or the path that `--id` or `--group` names."""
    return name if root_of(table, name) else table.column(name, flag)


def key_table(table: Table, name: str) -> Table:
    """A table of just that column, or of the values at that path."""
    if name in table.columns:
        return table.only([name])
    lines, rows = explode(table, [name], {})
    if (several := np.flatnonzero(np.bincount(rows) > 1)).size:
        raise InputError(f"{table.at(several[0], name)}: this takes one value a row.")
    return lines


def read_ids(table: Table, column: str) -> pa.Array:
    """The IDs as text. A word for a gap is blank, and IDs that were rounded are refused."""
    table = key_table(table, column)
    text, cells = table.text(column), table.columns[column]
    rounded = matches(text, r"^-?\d([.,]\d+)?[eE]\+(1[1-9]|[2-9]\d)$")
    long = matches(text, r"^-?[1-9]\d{15,}$")
    if long.any() and pa.types.is_floating(cells.type):
        rounded |= flags(pc.greater(pc.abs(cells), 2.0**53))
    # A spreadsheet keeps 15 digits, and writes zeros for the rest.
    numbers = pc.unique(text.filter(long))
    zeroed = len(numbers) >= 5 and matches(numbers, r"^-?\d{15}0+$").all()
    if zeroed and matches(numbers, r"^-?\d{14}[1-9]").any():
        rounded |= long
    why = "has been rounded, as a spreadsheet does to long numbers. Export the IDs as text."
    table.refuse_cells(column, rounded, why)
    gaps = flags(pc.is_in(text, strings(filter(None, _NO_ID))))
    words = listed(pc.unique(text.filter(gaps)).to_pylist())
    table.warn_of_rows(gaps, f"{shown(column)} is {words}, which is read as no ID.")
    return pc.if_else(gaps, "", text)


def read_times(table: Table, name: str) -> Array:
    """A column as moments, with NaT for a gap. Large numbers are Unix times, in any unit."""
    numbers = read_numbers(table.text(name))
    if (filled := numbers[~np.isnan(numbers)]).size > len(table) / 2 and filled.min() >= 1e8:
        seconds = numbers / 1000 ** max(0, np.log10(filled.max() / 1e8) // 3)
        if np.nanmax(seconds) < 2**32:
            return np.datetime64(0, "us") + np.round(seconds * 1e6).astype("timedelta64[us]")
    times = parse_columns(table, {name: ColumnFormat("date")})[name][0]
    if np.isnat(times).all():
        raise InputError(f"{table.file}: --time takes dates, and {shown(name)} holds none.")
    return times


def group_rows(keys: pa.Array) -> Items:
    """The rows that share a key are one item. A row whose key is blank is alone."""
    codes = keys.dictionary_encode().indices.to_numpy()
    return Items.of(np.where(flags(pc.equal(keys, "")), ~np.arange(len(keys)), codes))


def join(log: Table, id: str, data: Table, of_row: Ints) -> Ints:
    """Each line's item, or −1, by its ID. `of_row` has the item of each row of the data."""
    codes, distinct = pd.factorize(read_ids(log, key_name(log, id, "--id")).to_pandas())
    known = read_ids(data, id).take(np.unique(of_row, return_index=True)[1]).to_pandas()
    wanted, known, file = pd.Series(distinct, dtype=object), known.astype(object), data.file
    items = _positions(wanted, known)
    if unmatched := np.count_nonzero((items < 0) & (wanted != "")):
        loose, ignored = _match_loosely(wanted, known)
        # IDs of other things match now and then by chance, but most of them don't.
        if np.count_nonzero((loose < 0) & (wanted != "")) < unmatched / 2:
            first = int(np.argmax(loose > items))
            warn(
                f"{log.file}: its IDs are matched to those of {file} without regard to "
                f"{' or '.join(ignored)}, reading {shown(wanted[first])} as "
                f"{shown(known[loose[first]])}."
            )
            items = loose
    if (lost := items < 0).all():
        raise InputError(
            f"No {shown(id)} of {log.file} is in {file}: the one has {listed(wanted, 3)}, and the "
            f"other {listed(known, 3)}. Write them the same way in both."
        )
    why = f"{file} lacks the IDs {listed(wanted[lost], 5)}, so those lines are left out."
    log.warn_of_rows(lost[codes], why)
    return items[codes]


def _match_loosely(wanted: pd.Series, known: pd.Series) -> tuple[Ints, list[str]]:
    """Apply to both sides each rewrite that one whole side has undergone, and that merges no IDs.

    Also names the rewrites that changed something.
    """
    ignored: dict[str, None] = {}
    for name, rewrite in _REWRITES:
        new_wanted, new_known = rewrite(wanted), rewrite(known)
        # Beside `100`, `007` is written alike. Beside `7`, it isn't, and may be another ID.
        padded = wanted.str.isdecimal().all() and wanted.str.len().nunique() == 1
        alike = padded or (_positions(wanted, known) < 0).all()
        whole = new_wanted.equals(wanted) or (new_known.equals(known) and alike)
        merges = new_wanted.nunique() < wanted.nunique() or new_known.nunique() < known.nunique()
        if whole and not merges:
            if (_positions(new_wanted, new_known) != _positions(wanted, known)).any():
                ignored[name] = None
            wanted, known = new_wanted, new_known
    return _positions(wanted, known), list(ignored)


def _positions(wanted: pd.Series, known: pd.Series) -> Ints:
    filled = known[known != ""]
    return np.append(filled.index, -1)[pd.Index(filled).get_indexer(wanted)]


def one_row_each(table: Table, items: Items) -> tuple[Table, dict[str, Variation]]:
    """A row for each item, with its first filled cell in each column; and how the columns vary."""
    if len(items) == len(table):
        return table, {}
    columns, variations = {}, {}
    for name, cells in table.columns.items():
        chosen = items.first_rows.copy()
        if not is_tensor(cells):
            filled = np.flatnonzero(~table.holds(name, GAPS))
            having, first = np.unique(items.of_row[filled], return_index=True)
            chosen[having] = filled[first]
            codes = table.text(name).dictionary_encode().indices.to_numpy()
            differing = filled[codes[filled] != codes[chosen[items.of_row[filled]]]]
            counts, n = np.bincount(codes[filled[first]]), len(first)
            chance = 1 - int(counts @ (counts - 1)) / max(n * (n - 1), 1)
            variations[name] = Variation(len(filled) - n, differing, chance)
        columns[name] = cells.take(chosen)
    return replace(table.take(items.first_rows), columns=columns), variations
