"""Columns of paths to images."""

import os

import numpy as np

from ruleout._arrays import Array
from ruleout._io.cells import is_text, matches, spread
from ruleout._io.table import Table
from ruleout._messages import shown
from ruleout.errors import InputError

_ENDING = r"(?i)\.(?:png|jpe?g|gif|bmp|tiff?|webp)$"


def holds_images(table: Table, name: str) -> bool:
    """Whether most of a column's cells name picture files that exist."""
    if not is_text(table.columns[name]):
        return False
    sample = spread(table.text(name), 20)
    named = sample.filter(matches(sample, _ENDING)).to_pylist()
    return sum(_located(table, path) is not None for path in named) > len(sample) / 2


def image_paths(table: Table, name: str) -> Array:
    """Paths that open from the working directory."""
    written = table.text(name).to_pylist()
    paths = [_located(table, path) for path in written]
    if lost := [row for row, path in enumerate(paths) if path is None]:
        others = f" The same goes for {table.rows(lost[1:], 5)}." if lost[1:] else ""
        raise InputError(
            f"{table.at(lost[0], name)}: there is no image {shown(written[lost[0]], 200)}. Paths "
            f"start from the table's folder, {table.folder.absolute()}.{others}"
        )
    return np.array(paths, dtype=object)


def _located(table: Table, path: str) -> str | None:
    # A list that was made on Windows has backslashes.
    ways = (str(table.folder / way) for way in (path, path.replace("\\", "/")))
    return next(filter(os.path.isfile, ways), None)
