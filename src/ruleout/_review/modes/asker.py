"""What the modes share."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ruleout._arrays import Ints
from ruleout._labels.labels import Labels, gather
from ruleout._review.answers import Answer, Answers, Kind, Question, statements_of
from ruleout._review.pool import Pool

MOST_CANDIDATES = 20_000

Plan = list[tuple[int, int]]
Job = Callable[[], Plan]
Work = Callable[..., Any]


class Asker:
    """A way to ask.

    Attributes:
        kind: What its answers are in the file.
        plan: The latest model's questions, as (row, class).
        total: How many rows it could come to.
    """

    mode: str
    kind: Kind

    def __init__(self, answers: Answers, pool: Pool, seed: int, by: str = "") -> None:
        self.answers, self.pool, self.seed, self.by = answers, pool, seed, by
        self.plan: Plan | None = None
        self.total = len(pool.order)

    def next(self) -> Question | None:
        """The next question; None if there is none, or none yet."""
        answered = self.answers.by_row
        for row, column in self.plan or ():
            if row in answered and len(self.answers.left(row)) == 1:
                continue
            question = Question(self.kind, row, (column,))
            if self.is_open(question) and self.pool.readable(row):
                return question
        return None

    def is_open(self, question: Question) -> bool:
        """Whether it is still worth asking."""
        return self.answers.is_open(question)

    def job(self, work: Work) -> Job | None:
        """The slow call that would bring `plan` up to date; None if it is."""
        return None

    def done(self) -> int:
        """How many rows need no further question."""
        raise NotImplementedError

    def status(self) -> str:
        """A sentence on where things stand."""
        raise NotImplementedError

    def about(self, row: int) -> dict[str, Any]:
        """What the page shows of the row's labels."""
        return {}

    def waiting(self) -> bool:
        """Whether questions will come once the model is ready."""
        return False

    def _queues(self) -> list[list[int]]:
        """The rows whose class isn't known, in the order to teach by; then the reserved ones.

        Each name starts at another place, so that a team doesn't answer the same rows.
        """
        order, reserved = self.pool.order, self.pool.reserved
        parts = np.roll(order[reserved:], zlib.crc32(self.by.encode())), order[:reserved]
        return [rows[~self.pool.settled[rows]][::-1].tolist() for rows in parts]

    def _lesson(self, given: Sequence[Answer], fresh: Iterable[int]) -> tuple[Ints, Labels]:
        """Rows and labels to fit on. Audits stay out, so that they can judge a later model."""
        pool, given = self.pool, [answer for answer in given if answer.question.kind != "audit"]
        labelled = pool.order[pool.labelled[pool.order]][:MOST_CANDIDATES].tolist()
        wanted = sorted({*labelled, *(answer.question.row for answer in given), *fresh})
        rows = pool.without_unreadable(np.array(wanted, dtype=np.int64))
        parts = [pool.y[rows].statements, statements_of(given, rows, pool.y.classes)]
        y = gather(parts, len(rows), pool.y.classes)
        # A pick may contradict labels that were said to be never wrong.
        return rows, y if y.contradicted.any() else replace(y, label_errors=pool.y.label_errors)


def count(n: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{n:,} {noun}{'s' * (n != 1)}"
