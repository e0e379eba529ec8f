"""Feng et al.'s protocol: a random row, random classes, and is the true one among them?"""

from itertools import chain

import numpy as np

from ruleout._labels.simulation import _sizes
from ruleout._review.answers import Answers, Kind, Question
from ruleout._review.modes.asker import Asker
from ruleout._review.pool import Pool

PROPOSED = 3


class Propose(Asker):
    """It asks once about each row whose class isn't known."""

    mode = "propose"
    kind: Kind = "propose"

    def __init__(self, answers: Answers, pool: Pool, seed: int, by: str, size: str | None) -> None:
        super().__init__(answers, pool, seed, by)
        k = len(pool.names)
        size = size or str(min(PROPOSED, k // 2))
        asked = int(size) if size.isdecimal() else size
        self._sizes = _sizes(asked, self.total, k, np.random.default_rng(seed))
        self._rows, self._places = [*chain(*self._queues())], np.argsort(pool.order)

    def next(self) -> Question | None:
        for row in self._rows:
            if row not in self.answers.by_row and self.pool.readable(row):
                at = int(self._places[row])
                rng = np.random.default_rng([self.seed, 1, at, *self.by.encode()])
                drawn = rng.choice(len(self.pool.names), self._sizes[at], replace=False)
                return Question("propose", row, tuple(sorted(drawn.tolist())))
        return None

    def done(self) -> int:
        settled = self.pool.settled
        return int(settled.sum() + (~settled[list(self.answers.by_row)]).sum())

    def status(self) -> str:
        return "Rows and classes are drawn at random, so these labels can also measure a model."
