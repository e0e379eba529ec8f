"""Answers as lines of the answers file, and back."""

import json
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from ruleout._active.sheet import moved, separator_for
from ruleout._data.bookkeeping import OUR_COLUMNS, OUR_ID
from ruleout._data.reviews import row_number, rows_with
from ruleout._io.cells import strings, trimmed
from ruleout._labels.build import ANSWERS
from ruleout._messages import did_you_mean, shown, warn
from ruleout._review.answers import Answer, Answers, Kind, Question
from ruleout._review.log import AnswerLog
from ruleout._review.pool import Pool, cell_text
from ruleout.errors import InputError

_VERDICTS = {True: "yes", False: "no", None: "skip"}


class Record:
    """The answers and their file, kept in step.

    A line holds the row's own cells, and then `suggested`, `answer` and `audit`, or for a proposal
    `ruled_out` and `proposed`. `by` has the name of who answered, and without an id, `ruleout_id`
    ties a row's lines together. A line finds its row again by the features and id, so the table
    may be reordered or grow between two reviews.

    Attributes:
        names: What `OUR_COLUMNS` are called in this file.
    """

    def __init__(self, path: Path, pool: Pool, by: str = "") -> None:
        """Read the answers so far."""
        self.answers, self.by = Answers(pool.y.classes), by
        self.names = {name: _unused(name, pool.table.columns) for name in OUR_COLUMNS}
        self._pool, self._table = pool, moved(pool.table, pool.kinds, path.parent)
        self._columns = {name: column for column, name in enumerate(pool.names)}
        self._ids: dict[int, str] = {}
        self.log = AnswerLog(path, pool.keys, separator_for(pool.table, pool.kinds))
        # How many lines each of the last actions wrote, as far back as they can be undone.
        self._undoable: list[int] = []
        header = set(self.log.header)
        if header and not header & {self.names["answer"], self.names["ruled_out"]}:
            raise InputError(f"{path} exists and holds no answers. Give --answers a new file.")
        if self.log.lines:
            self._replay()

    def open(self, kind: Kind) -> None:
        """Make the file ready for answers of this kind."""
        pool = self._pool
        own = [n for n in pool.table.columns if n in pool.keys or n not in pool.label_columns]
        ours = ["ruled_out", "proposed"] if kind == "propose" else ["suggested", "answer", "audit"]
        ours += ["by"] * bool(self.by) + [OUR_ID] * (pool.id is None)
        for name in [name for name in ours if self.names[name] != name][:1]:
            warn(
                f"{pool.table.file} has its own column {shown(name)}, so in {self.log.path} ours "
                f"is {shown(self.names[name])}."
            )
        self.log.open([*own, *(self.names[name] for name in ours)])

    def add(self, *answers: Answer) -> None:
        """Write one action's answers to the disk, and then take them in."""
        self.log.append(*map(self._cells, answers))
        for answer in answers:
            self.answers.add(answer)
        self._undoable.append(len(answers))

    def can_undo(self, kind: Kind) -> bool:
        """Whether the file's last line is this person's, and an answer of this kind."""
        return bool(self._undoable) and self.answers.given[-1].question.kind == kind

    def pop(self) -> Answer:
        """Take the last action's answers off the disk, and then back. Give the first of them."""
        self.log.pop(self._undoable[-1])
        return [self.answers.pop() for _ in range(self._undoable.pop())][-1]

    def _cells(self, answer: Answer) -> dict[str, str]:
        question, names = answer.question, self._pool.names
        asked = [names[column] for column in question.classes]
        ours = {"suggested": asked[0], "answer": answer.verdict}
        ours["audit"] = str(question.kind == "audit").lower()
        if question.kind == "propose":
            others = [name for at, name in enumerate(names) if at not in question.classes]
            lists = {"ruled_out": {"yes": others, "no": asked, "skip": []}[answer.verdict]}
            lists["proposed"] = asked
            ours = {name: json.dumps(one, ensure_ascii=False) for name, one in lists.items()}
        ours |= {"by": self.by, OUR_ID: self._id(question.row)}
        own = {name: cell_text(cells, question.row) for name, cells in self._table.columns.items()}
        return own | {self.names[name]: cell for name, cell in ours.items()}

    def _id(self, row: int) -> str:
        """The row's number, and a checksum, since another row may get that number later."""
        if row not in self._ids:
            table, keys = self._pool.table, self._pool.keys
            cells = "\0".join(cell_text(table.columns[name], row) for name in keys)
            self._ids[row] = f"row{table.numbers[row]}-{zlib.crc32(cells.encode()):08x}"
        return self._ids[row]

    def _replay(self) -> None:
        pool, lines, our_id = self._pool, self.log.lines, self.names[OUR_ID]
        columns = (trimmed(strings(line[name] for line in lines)).to_pylist() for name in pool.keys)
        keys = list(zip(*columns, strict=True))
        found, ranks = rows_with([self._table], pool.keys, set(keys)), np.argsort(pool.order)
        alike = {key: sorted(rows.values(), key=ranks.__getitem__) for key, rows in found.items()}
        unused = 0
        for number, (line, key) in enumerate(zip(lines, keys, strict=True), 2):
            if (said := self._read(line, f"{self.log.path}, row {number}")) is None:
                self._undoable.clear()
                continue
            kind, classes, verdict = said
            # Rows that are alike go by their number, or else as each mode comes to them.
            rows = alike.get(key, [])[:: 1 if kind == "audit" else -1]
            own = rows[0] if len(rows) == 1 else found[key].get(row_number(line.get(our_id, "")))
            asked = (Question(kind, row, classes) for row in rows)
            question = None if own is None else Question(kind, own, classes)
            if question is None or not self._takes(question, verdict):
                question = next(filter(self.answers.is_open, asked), None)
            if question is None:
                self._undoable.clear()
                unused += 1
                continue
            self.answers.add(Answer(question, verdict))
            if line.get(our_id):
                self._ids.setdefault(question.row, line[our_id])
            elif pool.id is None:
                line[our_id] = self._id(question.row)
            self._undoable.append(1)
            if line.get(self.names["by"], "") != self.by:
                self._undoable.clear()
        if unused:
            warn(
                f"{self.log.path}: {unused:,} of its answers match no row of {pool.table.file}, or "
                "repeat or contradict an earlier one. They stay in the file, and aren't used here."
            )

    def _takes(self, question: Question, verdict: str) -> bool:
        """After noes, a pick may name any class."""
        earlier = self.answers.by_row.get(question.row, [])
        picked = verdict == "yes" and question.kind != "propose"
        return self.answers.is_open(question) or (picked and earlier[-1].verdict == "no")

    def _read(
        self, line: Mapping[str, str], where: str
    ) -> tuple[Kind, tuple[int, ...], str] | None:
        cell = {name: line.get(column, "").strip() for name, column in self.names.items()}
        if cell["ruled_out"]:
            out = self._listed(cell["ruled_out"], where)
            kept = tuple(sorted(set(range(len(self._columns))).difference(out)))
            if not kept:
                raise InputError(f"{where}: every class is ruled out. Correct it, or add a class.")
            if not out:
                return "propose", kept, "skip"
            # The first release didn't write what was proposed. It is likelier the shorter list.
            asked = self._listed(cell["proposed"], where) if cell["proposed"] else None
            no = out == asked if asked else len(out) <= len(kept)
            return ("propose", out, "no") if no else ("propose", kept, "yes")
        if not cell["answer"]:
            return None
        if cell["answer"].lower() not in ANSWERS:
            raise InputError(f"{where}: {shown(cell['answer'])} is no answer. Write yes or no.")
        kind: Kind = "audit" if ANSWERS.get(cell["audit"].lower()) else "learn"
        verdict = _VERDICTS[ANSWERS[cell["answer"].lower()]]
        return kind, (self._column(cell["suggested"], where),), verdict

    def _listed(self, cell: str, where: str) -> tuple[int, ...]:
        try:
            names = list(json.loads(cell))
        except (ValueError, TypeError, RecursionError) as error:
            raise InputError(f'{where}: {shown(cell)} is no list such as ["a", "b"].') from error
        return tuple(sorted({self._column(str(name), where) for name in names}))

    def _column(self, name: str, where: str) -> int:
        if name not in self._columns:
            raise InputError(
                f"{where}: {shown(name)} isn't one of the classes."
                f"{did_you_mean(name, self._columns)} List it in --classes too."
            )
        return self._columns[name]


def _unused(name: str, columns: Iterable[str]) -> str:
    taken = {column.casefold() for column in columns}
    while name in taken:
        name = f"ruleout_{name}"
    return name
