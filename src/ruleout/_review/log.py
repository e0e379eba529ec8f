"""The answers file: a CSV that grows by one line an answer, each on disk before it counts."""

import csv
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ruleout._io.atomic import atomic_write
from ruleout._io.cells import strings
from ruleout._io.formulas import guarded, unguarded
from ruleout._messages import listed, warn
from ruleout.errors import InputError


class AnswerLog:
    """The lines of the file, of which only the last ever changes.

    Attributes:
        header: The file's columns.
        lines: The cells of the lines that the file held when it was opened.
    """

    def __init__(self, path: Path, required: Sequence[str]) -> None:
        """Read the file if there is one, which must have the `required` columns. Write nothing."""
        self.path = path
        self._data = path.read_bytes() if path.exists() else b""
        records, self._ends = _parse(path, self._data)
        self.header, *self.lines = records or [[]]
        missing = [name for name in required if name not in self.header]
        if missing and self._data.strip():
            raise _foreign(path, f"it lacks the column{'s' * (len(missing) > 1)} {listed(missing)}")

    def open(self, columns: Sequence[str]) -> None:
        """Make the file ready for lines with these columns."""
        whole = self._ends[-1] if self._ends else 0
        if cut := self._data[whole:].strip():
            aside = self.path.with_name(f"{self.path.name}.cut")
            with aside.open("ab") as file:
                file.write(cut + b"\n")
            warn(f"{self.path} ends in an unfinished line, which is moved to {aside}.")
        added = [name for name in columns if name not in self.header]
        if added or whole < len(self._data) or not self._data.endswith(b"\n"):
            self.header += added
            records = [self.header, *([*line, *[""] * len(added)] for line in self.lines)]
            self._ends = []
            with atomic_write(self.path) as temporary, temporary.open("wb") as file:
                for record in records:
                    file.write(_line(record))
                    self._ends.append(file.tell())
        self._data = b""
        self._stamp = _stamp(self.path.stat())

    def __len__(self) -> int:
        return len(self._ends) - 1

    def append(self, cells: Mapping[str, str]) -> None:
        """Add a line. If that fails, the file is as it was."""
        line = _line([cells.get(name, "") for name in self.header])
        self._replace_from(self._ends[-1], line)
        self._ends.append(self._ends[-1] + len(line))

    def pop(self) -> None:
        """Take off the last line."""
        self._replace_from(self._ends[-2], b"")
        self._ends.pop()

    def _replace_from(self, start: int, data: bytes) -> None:
        with self.path.open("r+b", buffering=0) as file:
            if _stamp(os.fstat(file.fileno())) != self._stamp:
                raise InputError(f"Another program changed {self.path}. Start the review again.")
            try:
                file.truncate(start)
                file.seek(start)
                while data:
                    data = data[file.write(data) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(start)
                raise
            finally:
                self._stamp = _stamp(os.fstat(file.fileno()))


def _stamp(status: os.stat_result) -> tuple[int, int]:
    return status.st_size, status.st_mtime_ns


def _line(cells: Sequence[str]) -> bytes:
    text = io.StringIO()
    # With every cell in quotes, a line that a power cut left unfinished can be told.
    csv.writer(text, quoting=csv.QUOTE_ALL).writerow(guarded(strings(cells)).to_pylist())
    return text.getvalue().encode()


def _parse(path: Path, data: bytes) -> tuple[list[list[str]], list[int]]:
    """The finished records, and the byte at which each ends."""
    position = 0

    def pieces() -> Iterator[str]:
        nonlocal position
        for piece in data.splitlines(keepends=True):
            position += len(piece)
            encoding = "utf-8-sig" if position == len(piece) else "utf-8"
            yield piece.decode(encoding)

    csv.field_size_limit(max(csv.field_size_limit(), min(len(data), 2**31 - 1)))
    reader = csv.reader(pieces(), strict=True)
    records: list[list[str]] = []
    ends: list[int] = []
    try:
        for record in filter(None, reader):
            if records and len(record) != len(records[0]):
                raise csv.Error(f"{len(record):,} cells under a header of {len(records[0]):,}")
            if records and position == len(data) and data.endswith(b'",'):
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
        f"{path} can't be continued: {cause}. It must be a comma-separated UTF-8 file that a "
        "review of this table wrote. Correct it, or give --answers a new file."
    )
