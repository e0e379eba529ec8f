"""A file's bytes and its text, unpacked if it is gzipped; and the files of a folder or pattern."""

import glob
import gzip
import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import chardet

from ruleout._io.limits import check_unpacked
from ruleout._messages import did_you_mean, shown, warn
from ruleout.errors import InputError, RuleOutWarning

STANDARD_STREAM = "-"
MODEL_START = rb'(?s).{8}\{"__metadata__":\{"ruleout"'
PARQUET_SUFFIXES = (".parquet", ".pq", ".parq")
PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")
_BLOCK = 2**20
_INTERRUPTS = (KeyboardInterrupt, SystemExit, GeneratorExit)
_NO_DAMAGE = (InputError, RuleOutWarning, MemoryError, PermissionError, *_INTERRUPTS)
# With every encoding to choose from, chardet misreads short Windows-1252 files.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig"),
    *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp932", "euc_jp", "gb18030", "big5", "cp949"),
]
# Windows-1252 is by far the commonest. This counts for less with each byte that isn't ASCII.
_HEAD_START = 0.05


class Source:
    """A file, or standard input for `-`, that can be read more than once.

    Attributes:
        file: What messages call it.
        piped: Whether it came through a pipe, and so is held in memory.
        size: Its bytes, once unpacked.
    """

    def __init__(self, path: str | Path, encoding: str | None = None) -> None:
        self.path, self._encoding = Path(path), encoding
        standard = str(path) == STANDARD_STREAM
        self.file = "standard input" if standard else str(path)
        self.piped, self.gzipped = standard or not self.path.is_file(), False
        try:
            if self.piped:
                self._held = sys.stdin.buffer.read() if standard else self.path.read_bytes()
        except FileNotFoundError as error:
            beside = [near.name for near in self.path.parent.glob("*")]
            hint = did_you_mean(self.path.name, beside) or " Check the path."
            raise InputError(f"There is no file {path}.{hint}") from error
        except IsADirectoryError as error:
            raise InputError(f"{path} is a folder. Name a file in it.") from error
        self.size = packed = len(self._held) if self.piped else self.path.stat().st_size
        self.gzipped = self.read(2) == b"\x1f\x8b"
        if self.gzipped:  # Measured first, so that a refusal costs no memory.
            with reading(self.file, "gzip"), self.open() as stream:
                while stream.read(_BLOCK):
                    check_unpacked(self.file, stream.tell(), packed)
                self.size = stream.tell()

    @contextmanager
    def open(self) -> Iterator[Any]:
        """The unpacked bytes, as a stream."""
        with io.BytesIO(self._held) if self.piped else self.path.open("rb") as stream:
            yield gzip.GzipFile(fileobj=stream) if self.gzipped else stream

    def read(self, most: int = -1) -> bytes:
        """The unpacked bytes, or the first of them."""
        with self.open() as stream:
            return stream.read(most)

    def text(self, most: int = -1) -> bytes:
        """The text or its first characters, as UTF-8 without a byte-order mark."""
        return next(self.blocks(most), b"")

    def blocks(self, size: int) -> Iterator[bytes]:
        """The same, `size` characters at a time."""
        encoding, mark = self.encoding, "\ufeff"
        try:
            with self.open() as stream, io.TextIOWrapper(stream, encoding, newline="") as text:
                while block := text.read(size):
                    yield block.removeprefix(mark).encode()
                    mark = ""
        except LookupError as error:
            raise InputError(f"--encoding {shown(encoding)} is unknown. Try utf-8.") from error
        except ValueError as error:
            raise InputError(f"{self.file} isn't in {encoding}. Name its --encoding.") from error

    @cached_property
    def encoding(self) -> str:
        """The one that was named, or else chardet's guess from where plain ASCII ends."""
        if self._encoding:
            return self._encoding
        with self.open() as stream:
            blocks = iter(lambda: stream.read(_BLOCK), b"")
            sample = next((one for one in blocks if not one.isascii()), None) or self.read(_BLOCK)
        guesses = chardet.detect_all(
            sample,
            ignore_threshold=True,
            max_bytes=_BLOCK,
            include_encodings=_ENCODINGS,
            compat_names=False,
        )
        unusual = len(sample) - len(sample.decode("ascii", "ignore"))
        lead: dict[str | None, float] = {"cp1252": _HEAD_START / max(unusual, 1)}
        guess = max(guesses, key=lambda g: g["confidence"] + lead.get(g["encoding"], 0))["encoding"]
        if guess and not guess.startswith("utf") and unusual:
            warn(f"{self.file} isn't UTF-8, and is read as {guess}. --encoding names another.")
        return guess or "cp1252"  # chardet takes a few control characters for no text.


def matching_files(pattern: str | os.PathLike[str]) -> list[str]:
    """The files that a pattern names, with `2` before `10`; none if it is itself a file's name."""
    if os.path.lexists(pattern):
        return []
    paths = filter(os.path.isfile, glob.glob(os.fspath(pattern), recursive=True))  # noqa: PTH207
    return sorted(paths, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), path))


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


@contextmanager
def reading(file: str, format: str) -> Iterator[None]:
    """Turn whatever a format's library raises, even a panic, into an error that it is damaged."""
    try:
        yield
    except _NO_DAMAGE:
        raise
    except BaseException as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{file} is a cut or damaged {format} file ({cause}).") from error
