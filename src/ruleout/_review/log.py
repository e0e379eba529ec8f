"""The answers file: a CSV that grows by one line an answer, each on disk before it counts."""

import csv
import io
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from pathlib import Path

from ruleout._io.atomic import atomic_write
from ruleout._io.cells import strings
from ruleout._io.formulas import guarded, unguarded
from ruleout._messages import listed, warn
from ruleout.errors import InputError


class AnswerLog:
    """The lines of the file, of which only the last ever change.

    Attributes:
        header: The file's columns.
        lines: The cells of the lines that the file held when it was opened.
        restored: Whether the last change found the file gone, and wrote it again.
    """

    def __init__(self, path: Path, required: Sequence[str], separator: str = ",") -> None:
        """Read the file if there is one, which must have the `required` columns. Write nothing.

        The `separator` is for a new file.
        """
        self.path, self.restored = path, False
        data = path.read_bytes() if path.exists() else b""
        top = re.sub(rb'"[^"]*"', b"", data[: 2**20].lstrip()).partition(b"\n")[0].decode("latin-1")
        self._separator = max(",;", key=top.count) if data.strip() else separator
        records, self._ends = _parse(path, data, self._separator)
        self._data = bytearray(data)
        self.header = records[0] if records else []
        self.lines = [dict(zip(self.header, record, strict=True)) for record in records[1:]]
        missing = [name for name in required if name not in self.header]
        if missing and data.strip():
            raise _foreign(path, f"it lacks the column{'s' * (len(missing) > 1)} {listed(missing)}")

    def open(self, columns: Sequence[str]) -> None:
        """Make the file ready for lines with these columns. `lines` may have cells for new ones."""
        whole = self._ends[-1] if self._ends else 0
        if cut := self._data[whole:].strip():
            aside = self.path.with_name(f"{self.path.name}.cut")
            with aside.open("ab") as file:
                file.write(cut + b"\n")
            warn(f"{self.path} ends in an unfinished line, which is moved to {aside}.")
        added = [name for name in columns if name not in self.header]
        if added or whole < len(self._data) or not self._data.endswith(b"\n"):
            self.header += added
            lines = [*map(self._line, [{name: name for name in self.header}, *self.lines])]
            self._data, self._ends = bytearray().join(lines), [*accumulate(map(len, lines))]
            self._write_whole()
        self._stamp = _stamp(self.path.stat())

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, *lines: Mapping[str, str]) -> None:
        """Add lines. If that fails, the file is as it was."""
        written = [self._line(cells) for cells in lines]
        self._replace_from(self._ends[-1], b"".join(written))
        self._ends[-1:] = accumulate(map(len, written), initial=self._ends[-1])

    def pop(self, count: int = 1) -> None:
        """Take off the last lines."""
        self._replace_from(self._ends[-count - 1], b"")
        del self._ends[-count:]

    def _replace_from(self, start: int, data: bytes) -> None:
        self.restored = not self.path.exists()
        if self.restored:
            self._write_whole()
            self._stamp = _stamp(self.path.stat())
        with self.path.open("r+b", buffering=0) as file:
            if _stamp(os.fstat(file.fileno())) != self._stamp:
                raise InputError(f"Another program changed {self.path}. Start the review again.")

            def write(rest: bytes | bytearray) -> None:
                file.truncate(start)
                file.seek(start)
                while rest:
                    rest = rest[file.write(rest) :]

            try:
                write(data)
                os.fsync(file.fileno())
            except OSError:
                write(self._data[start:])
                raise
            finally:
                self._stamp = _stamp(os.fstat(file.fileno()))
        self._data[start:] = data

    def _write_whole(self) -> None:
        with atomic_write(self.path) as temporary:
            temporary.write_bytes(self._data)

    def _line(self, cells: Mapping[str, str]) -> bytes:
        text = io.StringIO()
        # With every cell in quotes, a line that a power cut left unfinished can be told.
        writer = csv.writer(text, delimiter=self._separator, quoting=csv.QUOTE_ALL)
        writer.writerow(guarded(strings(cells.get(name, "") for name in self.header)).to_pylist())
        return text.getvalue().encode()


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _parse(path: Path, data: bytes, separator: str) -> tuple[list[list[str]], list[int]]:
    """The finished records, and the byte at which each ends."""
    position = 0

    def pieces() -> Iterator[str]:
        nonlocal position
        for piece in data.splitlines(keepends=True):
            position += len(piece)
            encoding = "utf-8-sig" if position == len(piece) else "utf-8"
            yield piece.decode(encoding)

    csv.field_size_limit(max(csv.field_size_limit(), min(len(data), 2**31 - 1)))
    reader = csv.reader(pieces(), delimiter=separator, strict=True)
    records: list[list[str]] = []
    ends: list[int] = []
    try:
        for record in filter(None, reader):
            if records and len(record) != len(records[0]):
                raise csv.Error(f"{len(record):,} cells under a header of {len(records[0]):,}")
            if records and position == len(data) and data.endswith(f'"{separator}'.encode()):
                break
            records.append(unguarded(strings(record)).to_pylist())
            ends.append(position)
    except (csv.Error, UnicodeDecodeError) as error:
        unfinished = not data.endswith(b"\n") or "end of data" in str(error)
        if not (records and position == len(data) and unfinished):
            cause = "text that isn't UTF-8" if isinstance(error, UnicodeDecodeError) else error
            raise _foreign(path, f"near line {max(reader.line_num, 1)} it has {cause}") from error
    return records, ends


def _foreign(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} can't be continued: {cause}. It must be a CSV file in UTF-8 that a "
        "review of this table wrote. Correct it, or give --answers a new file."
    )
