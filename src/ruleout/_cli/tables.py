"""What the commands share in reading and writing tables."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ruleout._arrays import Array
from ruleout._cli.output import say, say_json, tell
from ruleout._data.options import ColumnOptions, LabelOptions
from ruleout._io.binary import array_cells, load_array
from ruleout._io.cells import Cells
from ruleout._io.chunks import TableFile
from ruleout._io.outputs import check_output, output_format
from ruleout._io.source import STANDARD_STREAM, read_bytes
from ruleout._io.table import Table
from ruleout._messages import shown, warn
from ruleout.errors import InputError

if TYPE_CHECKING:
    from ruleout._data.training_set import TrainingSet


class DataFile(TableFile):
    """A table that should have these columns. A name may also be a .npy file beside it."""

    def __iter__(self) -> Iterator[Table]:
        beside: dict[str, Array] = {}
        start = 0
        for chunk in super().__iter__():
            for name in self._expect if start == 0 else ():
                if name.lower().endswith(".npy") and chunk.find(name) is None:
                    beside[name] = load_array(name, read_bytes(name))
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


def read_data(path: str, sheet: str | None, names: Iterable[str]) -> Table:
    """All of a `DataFile`."""
    (table,) = DataFile(path, names, sheet, math.inf)
    return table


def read_training_set(
    file: DataFile, labels: LabelOptions, columns: ColumnOptions, may_be_blank: bool = False
) -> "TrainingSet":
    """What `fit` takes from the file. Of a large one, `X` is still only a sample."""
    from ruleout._data.chunks import large_training_set
    from ruleout._data.training_set import training_set

    if file.is_large:
        return large_training_set(file, labels, columns, may_be_blank)
    (table,) = file
    return training_set(table, labels, columns, may_be_blank)


def check_table_output(out: str, inputs: Iterable[str | Path | None], json: bool) -> None:
    """Refuse, before any work, a table that can't or mustn't be written there."""
    if json and out == STANDARD_STREAM:
        raise InputError("--json and --out - both use standard output. Give --out a file.")
    check_output(out, inputs)
    output_format(out)


def check_report(report: str | None, others: Iterable[str | None]) -> None:
    """Refuse, before any work, a report that can't or mustn't be written there."""
    if report is None:
        return
    if not report.lower().endswith((".html", ".htm")):
        raise InputError(f"The report is an HTML file, so end the name {report} in .html.")
    others = list(others)
    if Path(report).resolve() in [Path(other).resolve() for other in others if other]:
        raise InputError(f"--report {report} is another of this command's files. Name a new one.")
    check_output(report, others, "--report")


def with_columns(table: Table, added: Mapping[str, Cells]) -> tuple[Table, list[str]]:
    """The table with our columns after its own, and the names that ours got."""
    columns, names, renamed = dict(table.columns), [], []
    taken = {name.casefold() for name in columns}
    for wanted, cells in added.items():
        name = wanted
        while name.casefold() in taken:
            name = f"ruleout_{name}"
        if name != wanted:
            renamed.append(f"{shown(wanted)}, which is kept; ours is {shown(name)}")
        columns[name] = cells
        names.append(name)
    if renamed:
        more = f" So it is with {len(renamed) - 1:,} more." if renamed[1:] else ""
        warn(f"{table.file} has its own column {renamed[0]}.{more}")
    return replace(table, columns=columns), names


def report_written(out: str, sentence: str, fields: Mapping[str, object], json: bool) -> None:
    """Say what was written, and keep out of the way of a table on standard output."""
    if json:
        say_json({**fields, "out": out})
    elif out == STANDARD_STREAM:
        tell(f"Wrote {sentence}.")
    else:
        say(f"Wrote {sentence} to {out}.")
