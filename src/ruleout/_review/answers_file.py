"""The answers file: a CSV file that grows by a line an answer, each on disk before it counts."""

import csv
import io
import json
import os
import re
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from ruleout._active.sheet import moved, separator_for
from ruleout._data.logs import row_number, rows_with
from ruleout._data.vendors import OUR_COLUMNS, OUR_ID
from ruleout._io.cells import escape_formulas, strings, trimmed, unescape_formulas
from ruleout._io.outputs import atomic_write
from ruleout._labels.build import ANSWERS
from ruleout._messages import listed, shown, warn
from ruleout._review.answers import Answer, Answers, Kind, Question
from ruleout._review.pool import Pool, cell_text
from ruleout.errors import InputError

_ANSWER_COLUMNS = ("suggested", "answer", "audit", "final", "picked")
_PROPOSAL_COLUMNS = ("ruled_out", "proposed")
_VERDICTS = {True: "yes", False: "no", None: "skip"}


class AnswersFile:
    """The `answers` in memory, and the `log` on disk that holds the same ones.

    A line holds the row's own cells, and then our columns, under the `names` that the table leaves
    free. It finds its row again by the features and id, so the table may be reordered or grow.
    """

    def __init__(self, path: Path, pool: Pool, by: str = "") -> None:
        """Read the answers so far, and write nothing. `by` is who answers now."""
        self.path, self.by, self.answers = path, by, Answers(len(pool.names))
        self.names = pool.table.free_names(OUR_COLUMNS)
        self.log = CsvLog(path, pool.keys, separator_for(pool.table, pool.kinds))
        self._pool, self._table = pool, moved(pool.table, pool.kinds, path.parent)
        self._ids: dict[int, str] = {}
        self._undoable = 0  # How many of the file's last lines are this person's answers.
        header = set(self.log.header)
        if header and not header & {self.names["answer"], self.names["ruled_out"]}:
            raise InputError(f"{path} exists and holds no answers. Give --answers a new file.")
        if self.log.lines:
            self._replay()

    def open(self, kind: Kind) -> None:
        """Make the file ready for answers of this kind."""
        pool = self._pool
        own = [n for n in pool.table.columns if n in pool.keys or n not in pool.label_columns]
        roles = list(_PROPOSAL_COLUMNS if kind == "propose" else _ANSWER_COLUMNS)
        if self.by:
            roles.append("by")
        if pool.id is None:
            roles.append(OUR_ID)
        _, ours = pool.table.with_columns(dict.fromkeys(roles, pa.nulls(len(pool.table))))
        self.log.open([*own, *ours])

    def add(self, *answers: Answer) -> None:
        """Write answers to the disk, and then add them to `answers`."""
        self.log.append(*map(self._format, answers))
        for answer in answers:
            self.answers.add(answer)
        self._undoable += len(answers)

    def can_undo(self, kind: Kind) -> bool:
        """Whether the file's last line is this person's, and an answer of this kind."""
        return self._undoable > 0 and self.answers.given[-1].question.kind == kind

    def undo(self) -> Question:
        """Take back the last answer, or both answers of a pick. Return what was asked."""
        earlier = self.answers.by_row[self.answers.given[-1].question.row][-2:-1]
        count = 2 if self._undoable > 1 and any(answer.picked for answer in earlier) else 1
        self.log.pop(count)
        self._undoable -= count
        return [self.answers.pop() for _ in range(count)][-1].question

    def _format(self, answer: Answer) -> dict[str, str]:
        question, names = answer.question, self._pool.names
        asked = [names[column] for column in question.classes]
        ours = {"by": self.by, OUR_ID: self._row_id(question.row)}
        if question.kind == "propose":
            others = [name for column, name in enumerate(names) if column not in question.classes]
            ruled_out = {"yes": others, "no": asked, "skip": []}[answer.verdict]
            ours["ruled_out"] = json.dumps(ruled_out, ensure_ascii=False)
            ours["proposed"] = json.dumps(asked, ensure_ascii=False)
        else:
            ours |= {"suggested": asked[0], "answer": answer.verdict}
            ours["audit"] = json.dumps(question.kind == "audit")
            ours["final"], ours["picked"] = json.dumps(answer.final), json.dumps(answer.picked)
        own = {name: cell_text(cells, question.row) for name, cells in self._table.columns.items()}
        return own | {self.names[role]: cell for role, cell in ours.items()}

    def _row_id(self, row: int) -> str:
        """The row's number, and a checksum, since another row may get that number later."""
        if row not in self._ids:
            table, keys = self._pool.table, self._pool.keys
            cells = "\0".join(cell_text(table.columns[name], row) for name in keys)
            self._ids[row] = f"row{table.numbers[row]}-{zlib.crc32(cells.encode()):08x}"
        return self._ids[row]

    def _replay(self) -> None:
        """Read the file's answers. Each goes to a row with its cells, if it is still open there."""
        pool, lines, our_id = self._pool, self.log.lines, self.names[OUR_ID]
        columns = (trimmed(strings(line[name] for line in lines)).to_pylist() for name in pool.keys)
        keys = list(zip(*columns, strict=True))
        matches, ranks = rows_with([self._table], pool.keys, set(keys)), np.argsort(pool.order)
        equal = {key: sorted(rows.values(), key=ranks.__getitem__) for key, rows in matches.items()}
        unused = 0
        for number, (line, key) in enumerate(zip(lines, keys, strict=True), 2):
            cells = {role: line.get(name, "").strip() for role, name in self.names.items()}
            undoable, self._undoable = self._undoable, 0
            if not (cells["answer"] or cells["ruled_out"]):
                continue
            kind, classes, verdict = self._parse(cells, f"{self.path}, row {number}")
            # Equal rows go by their number, or else in the order that the mode comes to them.
            rows = equal.get(key, [])[:: 1 if kind == "audit" else -1]
            own = rows[0] if len(rows) == 1 else matches[key].get(row_number(cells[OUR_ID]))
            question = None if own is None else Question(kind, own, classes)
            if question is None or not self._accepts(question, verdict):
                questions = (Question(kind, row, classes) for row in rows)
                question = next(filter(self.answers.is_open, questions), None)
            if question is None:
                unused += 1
                continue
            final, picked = (_is_true(cells[role]) for role in ("final", "picked"))
            self.answers.add(Answer(question, verdict, final, picked))
            if cells[OUR_ID]:
                self._ids.setdefault(question.row, line[our_id])
            elif pool.id is None:
                line[our_id] = self._row_id(question.row)
            if cells["by"] == self.by:
                self._undoable = undoable + 1
        if unused:
            warn(
                f"{self.path}: {unused:,} of its answers match no row of {pool.table.file}, or "
                "repeat or contradict an earlier one. They stay in the file, and aren't used here."
            )

    def _accepts(self, question: Question, verdict: str) -> bool:
        """Whether the question is open, or this is a pick after a no, which may name any class."""
        earlier = self.answers.by_row.get(question.row, [])
        may_be_pick = verdict == "yes" and question.kind != "propose"
        return self.answers.is_open(question) or (may_be_pick and earlier[-1].verdict == "no")

    def _parse(self, cells: Mapping[str, str], place: str) -> tuple[Kind, tuple[int, ...], str]:
        """A line's kind of question, the classes that it named, and the verdict."""
        if not cells["ruled_out"]:
            if (word := cells["answer"].lower()) not in ANSWERS:
                raise InputError(f"{place}: {shown(word)} is no answer. Write yes or no.")
            kind: Kind = "audit" if _is_true(cells["audit"]) else "learn"
            return kind, (self._parse_class(cells["suggested"], place),), _VERDICTS[ANSWERS[word]]
        out = self._parse_list(cells["ruled_out"], place)
        kept = tuple(sorted(set(range(len(self._pool.names))).difference(out)))
        if not kept:
            raise InputError(f"{place}: every class is ruled out. Correct it, or add a class.")
        if not out:
            return "propose", kept, "skip"
        # Version 0.1.0 didn't write what was proposed. It is likelier the shorter list.
        asked = self._parse_list(cells["proposed"], place) if cells["proposed"] else None
        is_no = out == asked if asked else len(out) <= len(kept)
        return ("propose", out, "no") if is_no else ("propose", kept, "yes")

    def _parse_list(self, cell: str, place: str) -> tuple[int, ...]:
        try:
            names = list(json.loads(cell))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f'{place}: {shown(cell)} is no list such as ["a", "b"].') from error
        return tuple(sorted({self._parse_class(str(name), place) for name in names}))

    def _parse_class(self, name: str, place: str) -> int:
        if name not in self._pool.names:
            raise InputError(f"{place}: {shown(name)} isn't one of the classes. See --classes.")
        return self._pool.names.index(name)


def _is_true(cell: str) -> bool:
    return bool(ANSWERS.get(cell.lower()))


class CsvLog:
    """A CSV file that changes only at its end, and is flushed to the disk at each change.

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
        text = path.read_bytes().decode(errors="surrogateescape") if path.exists() else ""
        top = re.sub(r'"[^"]*"', "", text[: 2**20].lstrip()).partition("\n")[0]
        self._separator = max(",;", key=top.count) if text.strip() else separator
        records, self._texts = _read_records(path, text, self._separator)
        self._unfinished = text.removeprefix("".join(self._texts)).strip()
        self.header = records[0] if records else []
        self.lines = [dict(zip(self.header, record, strict=True)) for record in records[1:]]
        if text.strip() and (missing := [name for name in required if name not in self.header]):
            raise _refusal(path, f"it lacks the columns {listed(missing)}")

    def open(self, columns: Sequence[str]) -> None:
        """Make the file ready for lines with these columns. `lines` may have cells for new ones."""
        if self._unfinished:
            aside = self.path.with_name(f"{self.path.name}.cut")
            with aside.open("ab") as file:
                file.write(self._unfinished.encode(errors="surrogateescape") + b"\n")
            warn(f"{self.path} ends in an unfinished line, which is moved to {aside}.")
        added = [name for name in columns if name not in self.header]
        if added or self._unfinished or not self._texts[-1].endswith("\n"):
            self.header += added
            self._rewrite([*map(self._line, [{name: name for name in self.header}, *self.lines])])
        self._stamp = self._read_stamp()

    def __len__(self) -> int:
        return len(self._texts) - 1

    def append(self, *lines: Mapping[str, str]) -> None:
        """Add lines. If that fails, the file is as it was."""
        self._check_unchanged()
        texts = [self._line(cells) for cells in lines]
        try:
            with self.path.open("ab") as file:
                file.write("".join(texts).encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError:
            os.truncate(self.path, self._stamp[0])
            raise
        finally:
            self._stamp = self._read_stamp()
        self._texts += texts

    def pop(self, count: int = 1) -> None:
        """Take off the last lines."""
        self._check_unchanged()
        self._rewrite(self._texts[:-count])

    def _check_unchanged(self) -> None:
        """Refuse a file that another program has changed, and restore one that is gone."""
        self.restored = not self.path.exists()
        if self.restored:
            self._rewrite(self._texts)
        elif self._read_stamp() != self._stamp:
            raise InputError(f"Another program changed {self.path}. Start the review again.")

    def _rewrite(self, texts: list[str]) -> None:
        with atomic_write(self.path) as temporary:
            temporary.write_bytes("".join(texts).encode())
        self._texts, self._stamp = texts, self._read_stamp()

    def _read_stamp(self) -> tuple[int, int]:
        return (status := self.path.stat()).st_size, status.st_mtime_ns

    def _line(self, cells: Mapping[str, str]) -> str:
        text, row = io.StringIO(), strings(cells.get(name, "") for name in self.header)
        # With every cell in quotes, a line that a power cut left unfinished can be recognised.
        writer = csv.writer(text, delimiter=self._separator, quoting=csv.QUOTE_ALL)
        writer.writerow(escape_formulas(row).to_pylist())
        return text.getvalue()


def _read_records(path: Path, text: str, separator: str) -> tuple[list[list[str]], list[str]]:
    """The finished records: each one's cells, and its text."""
    csv.field_size_limit(max(csv.field_size_limit(), min(len(text), 2**31 - 1)))
    stream, end = io.StringIO(text, newline=""), 0
    stream.seek(text.startswith("\ufeff"))
    reader = csv.reader(stream, delimiter=separator, strict=True)
    records, texts = list[list[str]](), list[str]()
    try:
        for record in filter(None, reader):
            start, end = end, stream.tell()
            if re.search("[\udc80-\udcff]", text[start:end]):
                raise csv.Error("text that isn't UTF-8")
            if records and len(record) != len(records[0]):
                raise csv.Error(f"{len(record):,} cells under a header of {len(records[0]):,}")
            if records and end == len(text) and text.endswith(f'"{separator}'):
                break
            records.append(unescape_formulas(strings(record)).to_pylist())
            texts.append(text[start:end])
    except csv.Error as error:
        unfinished = not text.endswith("\n") or "end of data" in str(error)
        if not (records and stream.tell() == len(text) and unfinished):
            raise _refusal(path, f"near line {reader.line_num} it has {error}") from error
    return records, texts


def _refusal(path: Path, cause: str) -> InputError:
    return InputError(
        f"{path} can't be continued: {cause}. It must be a CSV file in UTF-8 that a "
        "review of this table wrote. Correct it, or give --answers a new file."
    )
