"""Questions, their answers, and what those say about each row."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ruleout._arrays import Array, Ints
from ruleout._labels.statements import Source, Statements

Kind = Literal["learn", "audit", "propose"]
VERDICTS = ("yes", "no", "skip")
_SOURCES = {"learn": Source.ANSWER, "audit": Source.AUDIT, "propose": Source.COMPLEMENTARY}


@dataclass(frozen=True)
class Question:
    """Is the row of one of these classes? Only `propose` names more than one."""

    kind: Kind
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
        self.counts: Counter[tuple[Kind, str]] = Counter()
        self.by_row: dict[int, list[Answer]] = {}
        self._left: dict[int, frozenset[int]] = {}
        self._every = frozenset(range(len(classes)))

    def add(self, answer: Answer) -> None:
        """Take in an answer."""
        self.given.append(answer)
        self.counts[answer.question.kind, answer.verdict] += 1
        self.by_row.setdefault(answer.question.row, []).append(answer)
        self._left[answer.question.row] = _narrowed(self.left(answer.question.row), answer)

    def pop(self) -> Answer:
        """Take back the last answer."""
        answer = self.given.pop()
        row = answer.question.row
        self.counts[answer.question.kind, answer.verdict] -= 1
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
        if question.kind == "propose":
            return question.row not in self.by_row
        return not self.done(question.row) and question.classes[0] in self.left(question.row)

    def rows(self, *kinds: Kind) -> list[int]:
        """The rows with an answer of one of these kinds, in the order of their first."""
        return [*dict.fromkeys(a.question.row for a in self.given if a.question.kind in kinds)]


def _narrowed(left: frozenset[int], answer: Answer) -> frozenset[int]:
    """A yes to a class that was ruled out is a change of mind, and stands."""
    if answer.verdict == "skip":
        return left
    named = frozenset(answer.question.classes)
    return (left & named or named) if answer.verdict == "yes" else left - named


def statements_of(answers: Iterable[Answer], rows: Ints, classes: Array) -> Statements:
    """What `fit` would read in the answers on these rows, which are numbered anew in that order."""
    position = {row: at for at, row in enumerate(rows.tolist())}
    alike: dict[tuple[Kind, str], list[Question]] = {}
    for answer in answers:
        if answer.question.row in position:
            alike.setdefault((answer.question.kind, answer.verdict), []).append(answer.question)
    parts = [Statements.blank(len(classes))]
    for (kind, verdict), asked in alike.items():
        items = np.array([position[question.row] for question in asked])
        if verdict != "skip":
            lines, columns = np.array([(at, c) for at, q in enumerate(asked) for c in q.classes]).T
            shape = len(asked), len(classes)
            own = Statements.from_pairs(lines, columns, shape, _SOURCES[kind], verdict == "yes")
            parts.append(replace(own, item=items))
        elif kind == "audit":
            parts.append(Statements.blank(len(classes), items, Source.AUDIT))
    return Statements.concatenate(parts)
