"""Questions, their answers, and the statements that those make."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ruleout._arrays import Ints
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
    """A question and one of `VERDICTS`. It is trusted if `final`, and from a pick if `picked`."""

    question: Question
    verdict: str
    final: bool = False
    picked: bool = False


class Answers:
    """All answers so far: `given` in order, and `by_row`."""

    def __init__(self, n_classes: int) -> None:
        self.given: list[Answer] = []
        self.by_row: dict[int, list[Answer]] = {}
        self._all_classes = frozenset(range(n_classes))

    def add(self, answer: Answer) -> None:
        self.given.append(answer)
        self.by_row.setdefault(answer.question.row, []).append(answer)

    def pop(self) -> Answer:
        answer = self.given.pop()
        if earlier := self.by_row.pop(answer.question.row)[:-1]:
            self.by_row[answer.question.row] = earlier
        return answer

    def candidates(self, row: int) -> frozenset[int]:
        """The classes that the row may still be. A yes overrides an earlier no."""
        left = self._all_classes
        for answer in self.by_row.get(row, ()):
            named = frozenset(answer.question.classes)
            if answer.verdict == "yes":
                left = left & named or named
            elif answer.verdict == "no":
                left -= named
        return left

    def is_skipped(self, row: int) -> bool:
        return any(answer.verdict == "skip" for answer in self.by_row.get(row, ()))

    def is_done(self, row: int) -> bool:
        """Whether the row is skipped, or has one class left."""
        return len(self.candidates(row)) == 1 or self.is_skipped(row)

    def is_open(self, question: Question) -> bool:
        """Whether the answers so far leave the question unanswered."""
        row = question.row
        if question.kind == "propose":
            return row not in self.by_row
        return not self.is_done(row) and question.classes[0] in self.candidates(row)

    def rows(self, *kinds: Kind) -> list[int]:
        """The rows with an answer of one of these kinds, in the order of their first."""
        return [*dict.fromkeys(a.question.row for a in self.given if a.question.kind in kinds)]


def to_statements(answers: Iterable[Answer], rows: Ints, n_classes: int) -> Statements:
    """What `fit` would read in the answers on these rows, which are numbered anew in that order."""
    positions = {row: position for position, row in enumerate(rows.tolist())}
    groups: dict[tuple[Kind, str, bool], list[Question]] = defaultdict(list)
    for answer in answers:
        if answer.question.row in positions:
            groups[answer.question.kind, answer.verdict, answer.final].append(answer.question)
    parts = [Statements.blank(n_classes)]
    for (kind, verdict, final), asked in groups.items():
        items = np.array([positions[question.row] for question in asked])
        if verdict != "skip":
            lines, columns = np.array([(i, c) for i, q in enumerate(asked) for c in q.classes]).T
            shape = len(asked), n_classes
            part = Statements.from_pairs(lines, columns, shape, _SOURCES[kind], verdict == "yes")
            parts.append(replace(part, item=items, trusted=np.full(len(asked), final)))
        elif kind == "audit":
            parts.append(Statements.blank(n_classes, items, Source.AUDIT))
    return Statements.concatenate(parts)
