"""Check that an output may be written, and replace the old file only with a whole one."""

import fnmatch
import glob
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, TypeAlias

import platformdirs

from ruleout._io.source import (
    MODEL_START,
    PARQUET_SUFFIXES,
    PICTURE_SUFFIXES,
    STANDARD_STREAM,
    files_in,
    matching_files,
)
from ruleout.errors import InputError

# Answers are a table that is added to, and never replaced.
OutputKind: TypeAlias = Literal["table", "answers", "model", "onnx", "report"]
_AnyPath: TypeAlias = str | os.PathLike[str]

_FORMATS = {
    **dict.fromkeys([".tsv", ".tab"], "tsv"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys(PARQUET_SUFFIXES, "parquet"),
    ".json": "json",
    ".xlsx": "xlsx",
}
_ONLY_READ = (".npy", ".npz", ".xls", ".xlsm", ".ods", ".arff", ".feather")
_ARCHIVES = (".pkl", ".zip", ".bz2", ".xz", ".zst")
_KIND_BY_SUFFIX = {
    **dict.fromkeys([*_FORMATS, *_ONLY_READ, ".csv", ".txt"], "table"),
    **dict.fromkeys(PICTURE_SUFFIXES, "picture"),
    **dict.fromkeys([".html", ".htm"], "report"),
    **dict.fromkeys([".ruleout", ".safetensors"], "model"),
    ".onnx": "onnx",
}
_KIND_BY_START = {MODEL_START: "model", rb"(?s)\x08.\x12": "onnx", rb"(?i)<!doctype h": "report"}
_DESCRIPTIONS = {
    "table": ("a table", "table.csv"),
    "model": ("a model", "model.ruleout"),
    "onnx": ("an ONNX model", "model.onnx"),
    "report": ("an HTML report", "report.html"),
    "picture": ("a picture", "picture.png"),
}


def check_output(
    path: _AnyPath,
    inputs: Iterable[_AnyPath | None] = (),
    flag: str | None = None,
    *,
    kind: OutputKind,
) -> None:
    """Refuse an output that would destroy an input or a file of another kind, or can't be written.

    Args:
        path: The file to write.
        inputs: The files, folders and patterns that are read, and any other outputs.
        flag: The command's option that names it. With one, the name must also suit the kind.
        kind: What is written.
    """
    target, label = Path(path), f"{flag} {path}" if flag else str(path)
    if str(path) == STANDARD_STREAM:
        if flag and kind != "table":
            raise InputError(f"Only a table can go to standard output. Give {flag} a file's name.")
        return
    if target.is_dir():
        raise InputError(f"{label} is a folder. Give the name of a file.")
    for given in filter(None, inputs):
        files = matching_files(given)
        if same := next((file for file in [*files, str(given)] if _is_same(target, file)), None):
            raise InputError(f"{label} would overwrite the input {same}. Name another file.")
        if files and _fits(target, given):
            raise InputError(f"{label} fits the pattern {given}, and would be read as input.")
        if os.path.isdir(given):  # noqa: PTH112, as `Path` raises on a name that is too long.
            _check_outside(target, Path(given), label, replaces=kind != "answers")
    _check_kind(target, "table" if kind == "answers" else kind, label, by_name=flag is not None)
    if kind == "table":
        output_format(path)
    nearest = next(folder for folder in target.absolute().parents if folder.exists())
    if not nearest.is_dir() or not os.access(target if target.exists() else nearest, os.W_OK):
        raise InputError(f"{path} can't be written. Name a file in a folder that you may write to.")


def cache_folder() -> Path:
    """Where downloads and embeddings are kept: RULEOUT_CACHE, or the system's cache folder."""
    return Path(os.environ.get("RULEOUT_CACHE") or platformdirs.user_cache_path("ruleout"))


def output_format(path: _AnyPath, separator: str = ",") -> str:
    """The format for a name; CSV if it names none. Standard output keeps the input's tabs."""
    if str(path) == STANDARD_STREAM:
        return "tsv" if separator == "\t" else "csv"
    format, gzipped = _FORMATS.get(_suffix(path), "csv"), str(path).lower().endswith(".gz")
    if _suffix(path) in (*_ONLY_READ, *_ARCHIVES) or (gzipped and format in ("xlsx", "parquet")):
        raise InputError(f"ruleout can't write the format of {path}. Try .csv, .xlsx or .parquet.")
    return format


def _suffix(path: _AnyPath) -> str:
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def _is_same(target: Path, given: _AnyPath) -> bool:
    """Whether both name one file, by any link. A device, such as /dev/null, loses nothing."""
    try:
        if not target.exists():
            return target.resolve() == Path(given).resolve()
        piped = str(given) == STANDARD_STREAM
        status = os.fstat(sys.stdin.fileno()) if piped else Path(given).stat()
        return target.is_file() and os.path.samestat(target.stat(), status)
    except (OSError, ValueError):
        return False


def _fits(target: Path, pattern: _AnyPath) -> bool:
    """Whether a pattern would name the file, once that exists."""
    path = os.path.normpath(target.absolute())
    pattern = os.path.normpath(Path(glob.escape(str(Path.cwd())), pattern))
    if "**" in pattern:  # `Path.match` takes this for just one folder.
        return fnmatch.fnmatch(path, pattern.replace(f"**{os.sep}", "*"))
    return Path(path).match(pattern)


def _check_outside(target: Path, folder: Path, label: str, replaces: bool) -> None:
    """Refuse a file of an input folder, and a new one that would become a part of its table."""
    inside = target.resolve().is_relative_to(folder.resolve())
    if replaces and target.is_file():
        if inside or any(_is_same(target, file) for file in files_in(folder)):
            raise InputError(f"{label} would overwrite a file of the input folder {folder}.")
    elif inside and _suffix(target) in PARQUET_SUFFIXES:
        raise InputError(f"{label} lies in {folder}, and would be read as a part of its table.")


def _check_kind(target: Path, kind: str, label: str, by_name: bool) -> None:
    """A file's first bytes tell its kind, whatever its name. Any other file may be a table."""
    what, example = _DESCRIPTIONS[kind]
    advice = f"Give {what} a name such as {example}."
    if by_name and (named := _KIND_BY_SUFFIX.get(_suffix(target), kind)) != kind:
        raise InputError(f"{label} is named like {_DESCRIPTIONS[named][0]}. {advice}")
    if not target.is_file() or not target.stat().st_size:
        return
    with target.open("rb") as file:
        head = file.read(64)
    held = next((one for start, one in _KIND_BY_START.items() if re.match(start, head)), "table")
    if held != kind:
        old = "a file of another kind" if held == "table" else _DESCRIPTIONS[held][0]
        raise InputError(f"{label} would overwrite {old}. Name another file, or delete that one.")


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` if the block ends without an error.

    The temporary name ends as `path` does, for writers that choose a format by the name. Missing
    folders are made, a link is followed, and a file that is replaced passes on its permissions.
    """
    given = Path(path)
    if given.is_dir():
        raise InputError(f"{given} is a folder. Name a file to write.")
    if given.exists() and not given.is_file():
        # A device or a pipe, such as /dev/null, must be written to and never replaced.
        with tempfile.TemporaryDirectory() as folder:
            yield (temporary := Path(folder, given.name))
            with temporary.open("rb") as source, given.open("wb") as sink:
                shutil.copyfileobj(source, sink)
        return
    target = given.resolve()
    temporary = target.with_name(f".{secrets.token_hex(4)}.{target.name[-48:]}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary.touch(exist_ok=False)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(given)) from error
    try:
        if target.exists():
            temporary.chmod(target.stat().st_mode & 0o777 | 0o600)
        yield temporary
        _flush(temporary, os.O_RDWR)
        temporary.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(temporary)):
            raise OSError(error.errno, error.strerror, str(given)) from error
        raise
    finally:
        temporary.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some file systems can't flush a folder.
        _flush(target.parent, os.O_RDONLY)


def write_report(path: _AnyPath, page: str) -> None:
    """Write a page of HTML, but over no file of another kind."""
    check_output(path, kind="report")
    with atomic_write(path) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _flush(path: Path, mode: int) -> None:
    descriptor = os.open(path, mode)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
