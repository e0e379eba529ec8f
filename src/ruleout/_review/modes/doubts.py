"""Go through the user's labels, the most doubted first."""

from typing import Any

import numpy as np

from ruleout._report.words import statement
from ruleout._review.answers import Answers, Kind
from ruleout._review.modes.asker import MOST_CANDIDATES, Asker, Job, Plan, Work, count
from ruleout._review.pool import Pool


class Doubts(Asker):
    """The order is that of `clean` on those labels alone, so it is the same after a restart."""

    mode = "doubts"
    kind: Kind = "learn"

    def __init__(self, answers: Answers, pool: Pool, seed: int, by: str = "") -> None:
        super().__init__(answers, pool, seed, by)
        self.total = min(int(pool.labelled.sum()), MOST_CANDIDATES)
        self._doubt: dict[int, float] = {}
        self._likely: set[int] = set()
        self._started = False

    def job(self, work: Work) -> Job | None:
        if self._started:
            return None
        self._started = True

        def plan() -> Plan:
            pool = self.pool
            rows = pool.without_unreadable(np.arange(len(pool.y)))
            groups = None if pool.groups is None else pool.groups[rows]
            self._doubt, found = work("doubts", rows, pool.y[rows], groups, MOST_CANDIDATES)
            self._likely = {row for row, doubt in self._doubt.items() if doubt > 0.5}
            self.total = len(self._doubt)
            return found

        return plan

    def waiting(self) -> bool:
        return self.plan is None

    def done(self) -> int:
        return len(self._checked())

    def status(self) -> str:
        if self.plan is None:
            return "Models that never saw a row's labels are judging them."
        if not self._likely:
            return "No label is likely wrong. The most doubted come first."
        left = len(self._likely - self._checked())
        return (
            f"A label is likely wrong on {count(len(self._likely), 'row')}: {left:,} left to check."
        )

    def about(self, row: int) -> dict[str, Any]:
        return {"label": statement(self.pool.y, row), "doubt": self._doubt.get(row)}

    def _checked(self) -> set[int]:
        left, done = self.answers.left, self.answers.done
        answered = self.answers.by_row.keys() & self._doubt.keys()
        unsettled = {row for row in answered if not done(row)}
        return answered - {row for row, c in self.plan or () if row in unsettled and c in left(row)}
