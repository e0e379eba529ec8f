"""Answers as lines of the answers file, and back."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ruleout._active.sheet import moved
from ruleout._arrays import Ints
from ruleout._io.cells import as_text, take
from ruleout._labels.build import ANSWERS
from ruleout._messages import did_you_mean, shown, warn
from ruleout._review.answers import Answer, Answers, Mode, Question
from ruleout._review.log import AnswerLog
from ruleout._review.pool import Pool, cell_text
from ruleout.errors import InputError

OUR_COLUMNS = ("suggested", "answer", "audit", "ruled_out")
_VERDICTS = {True: "yes", False: "no", None: "skip"}


class Record:
    """The answers and their file, kept in step.

    A line holds the row's own cells, and then `suggested`, `answer` and `audit`, or for a proposal
    `ruled_out`. A line finds its row again by the features and id, so the table may be reordered or
    grow between two reviews.
    """

    def __init__(self, path: Path, pool: Pool, names: Sequence[str]) -> None:
        """Read the answers so far. `names` are what `OUR_COLUMNS` are called in this file."""
        self.answers = Answers(pool.classes)
        self.names = dict(zip(OUR_COLUMNS, names, strict=True))
        self._classes = [str(name) for name in pool.classes]
        self._cells = moved(pool.table, pool.kinds, path.parent).columns
        self.log = AnswerLog(path, pool.keys)
        # The lines at the end of the file that stand for the last answers, one for one.
        self._undoable = 0
        header = set(self.log.header)
        if header and not header & {self.names["answer"], self.names["ruled_out"]}:
            raise InputError(f"{path} exists and holds no answers. Give --answers a new file.")
        if self.log.lines:
            self._replay(pool.table.file, pool.keys, pool.order)

    def open(self, mode: Mode) -> None:
        """Make the file ready for answers of this kind."""
        ours = ("ruled_out",) if mode == "propose" else ("suggested", "answer", "audit")
        self.log.open([*self._cells, *(self.names[name] for name in ours)])

    def add(self, answer: Answer) -> None:
        """Write an answer to the disk, and then take it in."""
        question = answer.question
        ours = {
            "suggested": self._classes[question.classes[0]],
            "answer": answer.verdict,
            "audit": str(question.mode == "audit").lower(),
        }
        if question.mode == "propose":
            out = [
                name
                for column, name in enumerate(self._classes)
                if answer.verdict == ("no" if column in question.classes else "yes")
            ]
            ours = {"ruled_out": json.dumps(out, ensure_ascii=False)}
        own = {name: cell_text(cells, question.row) for name, cells in self._cells.items()}
        self.log.append(own | {self.names[name]: cell for name, cell in ours.items()})
        self.answers.add(answer)
        self._undoable += 1

    def can_undo(self, mode: Mode) -> bool:
        """Whether the file's last line is an answer given in this mode."""
        return self._undoable > 0 and self.answers.given[-1].question.mode == mode

    def pop(self) -> Answer:
        """Take the last answer off the disk, and then back."""
        self.log.pop()
        self._undoable -= 1
        return self.answers.pop()

    def _replay(self, file: str, keys: Sequence[str], order: Ints) -> None:
        lines = [dict(zip(self.log.header, line, strict=True)) for line in self.log.lines]
        wanted = {tuple(line[name] for name in keys) for line in lines}
        alike = defaultdict(list)
        for block in np.array_split(order, 1 + len(order) * len(keys) // 2**20):
            columns = [as_text(take(self._cells[name], block)).to_pylist() for name in keys]
            for row, key in zip(block.tolist(), zip(*columns, strict=True), strict=True):
                if key in wanted:
                    alike[key].append(row)
        unused = 0
        for number, line in enumerate(lines, 2):
            if (said := self._read(line, number)) is None:
                self._undoable = 0
                continue
            mode, classes, verdict = said
            # Rows that are alike can't be told apart: take them as each mode comes to them.
            rows = alike[tuple(line[name] for name in keys)][:: 1 if mode == "audit" else -1]
            questions = (Question(mode, row, classes) for row in rows)
            if question := next(filter(self.answers.is_open, questions), None):
                self.answers.add(Answer(question, verdict))
                self._undoable += 1
            else:
                self._undoable, unused = 0, unused + 1
        if unused:
            warn(
                f"{self.log.path}: {unused:,} of its answers match no row of {file}, or repeat or "
                "contradict an earlier one. They stay in the file, and aren't used here."
            )

    def _read(self, line: dict[str, str], number: int) -> tuple[Mode, tuple[int, ...], str] | None:
        cell = {name: line.get(column, "").strip() for name, column in self.names.items()}
        where = f"{self.log.path}, row {number}"
        if cell["ruled_out"]:
            try:
                names = list(json.loads(cell["ruled_out"]))
            except (ValueError, TypeError, RecursionError) as error:
                raise InputError(
                    f'{where}: {shown(cell["ruled_out"])} is no list such as ["a", "b"].'
                ) from error
            out = {self._column(str(name), where) for name in names}
            kept = set(range(len(self._classes))) - out
            if not kept:
                raise InputError(f"{where}: every class is ruled out. Correct it, or add a class.")
            if len(kept) < len(out) or not out:
                return "propose", tuple(sorted(kept)), "yes" if out else "skip"
            return "propose", tuple(sorted(out)), "no"
        if not cell["answer"]:
            return None
        if cell["answer"].lower() not in ANSWERS:
            raise InputError(f"{where}: {shown(cell['answer'])} is no answer. Write yes or no.")
        mode: Mode = "audit" if ANSWERS.get(cell["audit"].lower()) else "learn"
        verdict = _VERDICTS[ANSWERS[cell["answer"].lower()]]
        return mode, (self._column(cell["suggested"], where),), verdict

    def _column(self, name: str, where: str) -> int:
        if name not in self._classes:
            raise InputError(
                f"{where}: {shown(name)} isn't one of the classes."
                f"{did_you_mean(name, self._classes)} List it in --classes too."
            )
        return self._classes.index(name)
