"""Ask what the latest model would learn most from, and guess while there is none."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from ruleout._review.answers import Answer, Kind, Question
from ruleout._review.modes.asker import MOST_CANDIDATES, Asker, Job, Plan, Work, count

MOST_GUESSES = 8


class Learn(Asker):
    """It asks nothing that the answers and the user's labels settle."""

    mode = "learn"
    kind: Kind = "learn"
    _planned_from: list[Answer] | None = None
    _learned = 0

    def next(self) -> Question | None:
        return super().next() or self._guess()

    def is_open(self, question: Question) -> bool:
        return not self._is_done(question.row) and question.classes[0] in self._left(question.row)

    def job(self, work: Work) -> Job | None:
        if self._planned_from == self.answers.given:
            return None
        given = self._planned_from = list(self.answers.given)
        fresh = list(islice(self._unsettled(), MOST_CANDIDATES))

        def plan() -> Plan:
            rows, y = self._lesson(given, fresh)
            found = work("plan", rows, y, np.isin(rows, fresh)) if len(rows) else []
            self._learned = sum(a.question.kind != "audit" and a.verdict != "skip" for a in given)
            return found

        return plan if fresh else None

    def done(self) -> int:
        settled = self.pool.settled
        answered = sum(self._is_done(row) for row in self.answers.by_row if not settled[row])
        return int(settled.sum()) + answered

    def status(self) -> str:
        if self.plan is None:
            return "The first model is on its way. Until then the suggestions are guesses."
        if not self.plan:
            return "There is no model yet, so the suggestions are guesses."
        labelled = min(int(self.pool.labelled.sum()), MOST_CANDIDATES)
        sources = {"labelled row": labelled, "answer": self._learned}
        if learned := " and ".join(count(n, noun) for noun, n in sources.items() if n):
            return f"The model has learned from {learned}."
        return "The model starts from the names of the classes."

    def about(self, row: int) -> dict[str, Any]:
        left = self._left(row)
        return {"not": [name for column, name in enumerate(self.pool.names) if column not in left]}

    def _left(self, row: int) -> frozenset[int]:
        return self.pool.among(row, self.answers.left(row))

    def _is_done(self, row: int) -> bool:
        return len(self._left(row)) <= 1 or self.answers.skipped(row)

    @cached_property
    def _rows(self) -> list[list[int]]:
        return self._queues()

    def _unsettled(self) -> Iterator[int]:
        """The rows left to ask about; the reserved ones only when no other is left."""
        busy, unreadable, found = self.answers.by_row, set(self.pool.unreadable), False
        for rows in self._rows:
            for row in () if found else rows:
                if row not in unreadable and not (row in busy and self._is_done(row)):
                    found = True
                    yield row

    def _guess(self) -> Question | None:
        # Staying with a row finds its class in half the questions that moving on would take.
        rows = (r for r in self._unsettled() if len(self.answers.by_row.get(r, ())) < MOST_GUESSES)
        row = next(filter(self.pool.readable, rows), None)
        if row is None:
            row = next(filter(self.pool.readable, self._unsettled()), None)
        if row is None:
            return None
        rng = np.random.default_rng([self.seed, row, len(self.answers.given)])
        return Question("learn", row, (int(rng.choice(sorted(self._left(row)))),))
