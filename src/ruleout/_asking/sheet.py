"""The columns of a file of questions or answers, which `fit` reads back."""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from ruleout._io.cells import column_key
from ruleout._messages import warn


def free_names(wanted: Iterable[str], taken: Collection[str], file: str) -> dict[str, str]:
    """A name for each of our columns. Where the table has its own of that name, ours is prefixed."""
    keys, names = {column_key(name) for name in taken}, {}
    for name in wanted:
        names[name] = name
        while column_key(names[name]) in keys:
            names[name] = f"ruleout_{names[name]}"
        if names[name] != name:
            warn(f"{file} has a column {name!r} of its own, so ours is {names[name]!r}.")
    return names


def moved_paths(paths: Iterable[str], source: Path, target: Path) -> list[str]:
    """Paths that start from the folder `source`, as seen from the folder `target`."""
    try:
        way = Path(os.path.relpath(source.resolve(), target.resolve()))
    except ValueError:  # On Windows, no relative path leads to another drive.
        way = source.resolve()
    if way == Path():
        return list(paths)
    return [(way / path.strip()).as_posix() if path.strip() else path for path in paths]
