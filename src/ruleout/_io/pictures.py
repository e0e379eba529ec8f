"""A folder of pictures as a table."""

import os
from pathlib import Path

from ruleout._io.cells import strings
from ruleout._io.table import Table, counted
from ruleout._messages import listed, warn
from ruleout.errors import InputError

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
# What often lies beside pictures, and is passed over without a word.
_NOTES = (".txt", ".md", ".csv", ".tsv", ".json", ".jsonl", ".xml", ".xlsx", ".db", ".ini")


def files_in(folder: Path) -> list[Path]:
    """The files in a folder and below it, in order of their paths. Hidden ones are passed over."""
    files, seen = [], set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:  # A link may lead back up.
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        files += [Path(parent, name) for name in sorted(names) if not name.startswith(".")]
    return files


def pictures_table(folder: Path) -> Table:
    """`image` is each picture's path from this folder, and `folder` that without its name."""
    files = files_in(folder)
    paths = [path for path in files if path.suffix.lower() in PICTURE_SUFFIXES]
    known = (*PICTURE_SUFFIXES, *_NOTES, ".ruleout", "")
    if skipped := [path.relative_to(folder) for path in files if path.suffix.lower() not in known]:
        lost = {path.parent for path in skipped} - {p.relative_to(folder).parent for p in paths}
        empty = sorted(path.as_posix() for path in lost if path.parts)
        warn(
            f"{folder}: what isn't in a format for pictures that ruleout reads is skipped: "
            f"{listed([path.as_posix() for path in skipped], 3)}. "
            + f"That leaves nothing in {listed(empty)}. " * bool(empty)
            + "Save any pictures among them as PNG or JPEG."
        )
    if not paths:
        raise InputError(
            f"{folder} is a folder with no .parquet file and no picture. Name a file in it."
        )
    columns = {
        "image": strings(path.relative_to(folder).as_posix() for path in paths),
        "folder": strings("/".join(path.relative_to(folder).parent.parts) for path in paths),
    }
    return Table(str(folder), "pictures", columns, counted(len(paths)), folder=folder)
