"""What an output's name asks for, and whether it may be written."""

import os
import sys
from collections.abc import Iterable
from pathlib import Path

from ruleout._io.source import STANDARD_STREAM
from ruleout.errors import InputError

_FORMATS = {
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".parquet", ".pq"], "parquet"),
    ".json": "json",
    ".xlsx": "xlsx",
}
_NOT_WRITTEN = (
    ".npy",
    ".npz",
    ".xls",
    ".xlsm",
    ".ods",
    ".arff",
    ".feather",
    ".pkl",
    ".zip",
    ".bz2",
    ".xz",
    ".zst",
    ".ruleout",
)
_TABLES = (*_FORMATS, ".csv", ".txt", ".npy", ".npz", ".xls", ".xlsm", ".ods", ".arff", ".feather")


def check_output(
    path: str | Path, inputs: Iterable[str | Path | None], flag: str = "--out"
) -> None:
    """Refuse, before any work, an output that is one of the inputs or can't be written."""
    if str(path) == STANDARD_STREAM:
        return
    target = Path(path)
    if target.is_dir():
        raise InputError(f"{path} is a folder. Give {flag} the name of a file.")
    for given in inputs:
        if given is not None and target.is_file() and _is_same(target, given):
            raise InputError(f"{flag} {path} would overwrite the input {given}. Name another file.")
    nearest = next(folder for folder in target.absolute().parents if folder.exists())
    if not nearest.is_dir() or not os.access(target if target.exists() else nearest, os.W_OK):
        raise InputError(f"{path} can't be written. Name a file in a folder that you may write to.")


def _is_same(target: Path, given: str | Path) -> bool:
    try:
        if str(given) == STANDARD_STREAM:
            return os.path.samestat(target.stat(), os.fstat(sys.stdin.fileno()))
        return target.samefile(given)
    except (OSError, ValueError):
        return False


def names_a_table(path: str | Path) -> bool:
    """Whether a file's name ends as a table's does."""
    return Path(path).name.lower().removesuffix(".gz").endswith(_TABLES)


def output_format(path: str | Path, separator: str = ",") -> str:
    """The format for a name; CSV if it names none. Standard output keeps the input's tabs."""
    if str(path) == STANDARD_STREAM:
        return "tsv" if separator == "\t" else "csv"
    name = Path(path).name.lower()
    suffix = Path(name.removesuffix(".gz")).suffix
    format = _FORMATS.get(suffix, "csv")
    if suffix in _NOT_WRITTEN or (name.endswith(".gz") and format in ("xlsx", "parquet")):
        raise InputError(
            f"ruleout can't write the format of {path}. End the name in .csv, .tsv, .csv.gz, "
            ".xlsx, .parquet, .jsonl or .json."
        )
    return format
