"""Read a whole table at once."""

from collections.abc import Iterable
from pathlib import Path

from ruleout._io.chunks import TableFile
from ruleout._io.table import Table


def read_table(
    path: str | Path,
    expect: Iterable[str] | None = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """All of a `TableFile`, in memory."""
    return TableFile(path, expect, sheet, encoding=encoding).whole
