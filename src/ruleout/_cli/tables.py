"""What the commands share in writing tables."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from ruleout._cli.output import say, say_json, tell
from ruleout._io.cells import Cells
from ruleout._io.outputs import check_output
from ruleout._io.source import STANDARD_STREAM
from ruleout._io.table import Table
from ruleout._messages import shown, warn
from ruleout.errors import InputError


def check_table_output(
    out: str, inputs: Iterable[str | Path | None], json: bool, flag: str = "--out"
) -> None:
    """Refuse, before any work, a table that can't or mustn't be written there."""
    if json and out == STANDARD_STREAM:
        raise InputError(f"--json and {flag} - both use standard output. Give {flag} a file.")
    check_output(out, inputs, flag, kind="table")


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
        tell(f"Wrote {sentence.removesuffix(',')}.")
    else:
        say(f"Wrote {sentence} to {out}.")
