"""A folder of pictures as a table."""

import os
from pathlib import Path

from ruleout._io.cells import strings
from ruleout._io.table import Table, counted
from ruleout.errors import InputError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")


def pictures_table(folder: Path) -> Table:
    """`image` is each picture's path from this folder, and `folder` that without the file's name.

    They come in the order of their paths. Hidden files and folders are passed over.
    """
    paths, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # A link may lead back up.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        visible = (name for name in sorted(names) if not name.startswith("."))
        paths += [Path(parent, name) for name in visible if name.lower().endswith(PICTURE_SUFFIXES)]
    if not paths:
        raise InputError(
            f"{folder} is a folder with no .parquet file and no picture. Name a file in it."
        )
    columns = {
        "image": strings(path.relative_to(folder).as_posix() for path in paths),
        "folder": strings("/".join(path.relative_to(folder).parent.parts) for path in paths),
    }
    return Table(str(folder), "pictures", columns, counted(len(paths)), folder=folder)
