"""A file's bytes: read, unpacked, and decoded."""

import codecs
import gzip
import io
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ruleout._io.limits import check_unpacked
from ruleout._messages import did_you_mean, warn
from ruleout.errors import InputError

STANDARD_STREAM = "-"
_BLOCK = 2**24
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WINDOWS_1252 = {
    byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(128, 256)
}
_UNDECODED = {0xDC00 + byte: character for byte, character in _WINDOWS_1252.items()}


def display_name(path: str | Path) -> str:
    """What messages call a file."""
    return "standard input" if str(path) == STANDARD_STREAM else str(path)


def read_bytes(path: str | Path) -> bytes:
    """The content of a file, or of standard input for `-`, unpacked if it is gzipped."""
    file = display_name(path)
    try:
        data = sys.stdin.buffer.read() if str(path) == STANDARD_STREAM else Path(path).read_bytes()
    except FileNotFoundError as error:
        beside = [near.name for near in Path(path).parent.glob("*")]
        hint = did_you_mean(Path(path).name, beside) or " Check the path."
        raise InputError(f"There is no file {file}.{hint}") from error
    except IsADirectoryError as error:
        raise InputError(f"{file} is a folder. Name a file in it.") from error
    return _gunzip(file, data) if data.startswith(b"\x1f\x8b") else data


def _gunzip(file: str, packed: bytes) -> bytes:
    try:
        # Measured first, so that a refusal costs no memory.
        with gzip.GzipFile(fileobj=io.BytesIO(packed)) as stream:
            while stream.read(_BLOCK):
                check_unpacked(file, stream.tell(), len(packed))
            size = stream.tell()
            stream.seek(0)
            return stream.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise damaged(file, "gzip", error) from error


def open_zip(file: str, data: bytes) -> zipfile.ZipFile:
    """An archive whose members are whole, and as small as it says they are."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
        check_unpacked(file, sum(member.file_size for member in archive.infolist()), len(data))
        if (member := archive.testzip()) is not None:
            raise zipfile.BadZipFile(f"{member} fails its checksum")
    except InputError:
        raise
    except Exception as error:  # Each compression method fails in a way of its own.
        raise damaged(file, "xlsx or npz", error) from error
    return archive


def damaged(file: str, format: str, error: BaseException) -> InputError:
    """The error for a file that its format's library refuses."""
    cause = " ".join(str(error).split())[:200] or type(error).__name__
    return InputError(
        f"{file} is a cut or damaged {format} file ({cause}). Save or download it again."
    )


@contextmanager
def reading(file: str, format: str, *failures: type[Exception]) -> Iterator[None]:
    """Blame the file for these failures of its format's library."""
    try:
        yield
    except (InputError, MemoryError, PermissionError):
        raise
    except failures as error:
        raise damaged(file, format, error) from error


def as_utf8(file: str, data: bytes, encoding: str | None = None) -> bytes:
    """Text in any encoding that we read, as UTF-8 without a byte-order mark."""
    if encoding := encoding or wide_encoding(data):
        try:
            data = data.decode(encoding).encode()
        except (UnicodeError, LookupError) as error:
            raise InputError(f"{file} can't be read as {encoding}. Check --encoding.") from error
    data = data.removeprefix(codecs.BOM_UTF8)
    head = data[:4096]
    if len(re.findall(rb"[\x00-\x08\x0e-\x19]", head)) > 2 + len(head) // 25:
        raise InputError(
            f"{file} isn't a table in a format that ruleout reads. Save it as CSV, TSV, xlsx, "
            "Parquet, JSON or JSON Lines."
        )
    if data.isascii():
        return data
    try:
        data.decode()
    except UnicodeDecodeError:
        warn(
            f"{file} isn't UTF-8, and is read as Windows-1252. If letters look wrong, save it as "
            "UTF-8."
        )
        # Rows that were joined from two files may be in both encodings.
        return data.decode(errors="surrogateescape").translate(_UNDECODED).encode()
    return data


def wide_encoding(data: bytes) -> str | None:
    """UTF-16 or UTF-32 by name, if the text is in one."""
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    even, odd = data[0:400:2], data[1:400:2]
    for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
        if high.count(0) > len(high) / 3 and low.count(0) <= len(low) / 20:
            return encoding
    return None
