"""Questions, their answers, and what those say about each row."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ruleout._arrays import Array, Ints
from ruleout._labels.labels import Labels, gather, statements
from ruleout._labels.statements import Source

Mode = Literal["learn", "audit", "propose"]
VERDICTS = ("yes", "no", "skip")


@dataclass(frozen=True)
class Question:
    """Is the row of one of these classes? Only `propose` names more than one."""

    mode: Mode
    row: int
    classes: tuple[int, ...]


@dataclass(frozen=True)
class Answer:
    """A question, and `yes`, `no` or `skip`."""

    question: Question
    verdict: str


class Answers:
    """All answers so far, in order."""

    def __init__(self, classes: Array) -> None:
        self.classes = classes
        self.given: list[Answer] = []
        self.counts: Counter[tuple[Mode, str]] = Counter()
        self.by_row: dict[int, list[Answer]] = {}
        self._left: dict[int, frozenset[int]] = {}
        self._every = frozenset(range(len(classes)))

    def add(self, answer: Answer) -> None:
        """Take in an answer."""
        self.given.append(answer)
        self.counts[answer.question.mode, answer.verdict] += 1
        self.by_row.setdefault(answer.question.row, []).append(answer)
        self._left[answer.question.row] = _narrowed(self.left(answer.question.row), answer)

    def pop(self) -> Answer:
        """Take back the last answer."""
        answer = self.given.pop()
        row = answer.question.row
        self.counts[answer.question.mode, answer.verdict] -= 1
        del self._left[row]
        if earlier := self.by_row.pop(row)[:-1]:
            self.by_row[row] = earlier
        for one in earlier:
            self._left[row] = _narrowed(self.left(row), one)
        return answer

    def left(self, row: int) -> frozenset[int]:
        """The classes that the row may still be."""
        return self._left.get(row, self._every)

    def skipped(self, row: int) -> bool:
        """Whether the row was passed over."""
        return any(answer.verdict == "skip" for answer in self.by_row.get(row, ()))

    def done(self, row: int) -> bool:
        """Whether there is nothing more to ask of the row."""
        return len(self.left(row)) == 1 or self.skipped(row)

    def is_open(self, question: Question) -> bool:
        """Whether the answer would be news."""
        if question.mode == "propose":
            return question.row not in self.by_row
        return not self.done(question.row) and question.classes[0] in self.left(question.row)

    def taught(self, row: int) -> bool:
        """Whether the row was asked about other than in an audit."""
        return any(answer.question.mode != "audit" for answer in self.by_row.get(row, ()))


def _narrowed(left: frozenset[int], answer: Answer) -> frozenset[int]:
    if answer.verdict == "skip":
        return left
    named = frozenset(answer.question.classes)
    return left & named if answer.verdict == "yes" else left - named


def training_labels(answers: Sequence[Answer], rows: Ints, classes: Array) -> Labels:
    """What the answers say about these rows. Audits stay out, so they can judge a later model."""
    position = {row: at for at, row in enumerate(rows.tolist())}
    said: dict[tuple[Mode, str], list[tuple[int, int]]] = defaultdict(list)
    for answer in answers:
        question = answer.question
        if question.row in position:
            pairs = [(position[question.row], column) for column in question.classes]
            said[question.mode, answer.verdict] += pairs
    sources: dict[Mode, Source] = {"learn": Source.ANSWER, "propose": Source.DRAWN}
    parts = []
    for mode, source in sources.items():
        for verdict in ("yes", "no"):
            at, columns = np.array(said[mode, verdict], dtype=np.int64).reshape(-1, 2).T
            parts.append(statements(at, columns, len(rows), classes, source, verdict == "yes"))
    return gather([part._statements for part in parts], len(rows), classes)
