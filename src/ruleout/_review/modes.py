"""What each mode asks next. Nothing here is slow: training happens elsewhere."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from ruleout._arrays import Ints
from ruleout._labels.simulation import _sizes
from ruleout._metrics.accuracy import Estimate, clipped
from ruleout._metrics.intervals import mean_interval
from ruleout._review.answers import Answer, Answers, Mode, Question, training_labels
from ruleout._review.pool import Pool

MOST_CANDIDATES = 20_000
MOST_GUESSES = 8

Plan = list[tuple[int, int]]
Job = Callable[[], Plan]


class Asker:
    """A way to ask. `plan` holds the latest model's questions, as (row, class)."""

    mode: Mode

    def __init__(self, answers: Answers, pool: Pool, seed: int) -> None:
        self.answers = answers
        self.order: list[int] = pool.order.tolist()
        self.reserved = pool.reserved
        self.seed = seed
        self.plan: Plan | None = None

    def next(self) -> Question | None:
        """The next question; None if there is none, or none yet."""
        raise NotImplementedError

    def job(self, work: Callable[..., Plan]) -> Job | None:
        """The slow call that would bring `plan` up to date; None if it is."""
        return None

    def done(self) -> int:
        """How many rows need no further question."""
        return len(self.answers.by_row)

    def status(self) -> str:
        """A sentence on where things stand."""
        raise NotImplementedError

    def waiting(self) -> bool:
        """Whether questions will come once the model is ready."""
        return False

    def _lesson(self, given: Sequence[Answer], fresh: list[int]) -> tuple[Ints, Any]:
        taught = (answer.question.row for answer in given if answer.question.mode != "audit")
        rows = np.array(sorted({*taught, *fresh}), dtype=np.int64)
        return rows, training_labels(given, rows, self.answers.classes)


class Learn(Asker):
    """Ask what the latest model would learn most from, and guess while there is none."""

    mode: Mode = "learn"
    _planned_from: list[Answer] | None = None
    _learned = 0

    def next(self) -> Question | None:
        planned = (Question("learn", row, (column,)) for row, column in self.plan or ())
        return next(filter(self.answers.is_open, planned), None) or self._guess()

    def job(self, work: Callable[..., Plan]) -> Job | None:
        if self._planned_from == self.answers.given:
            return None
        given = self._planned_from = list(self.answers.given)
        fresh = list(islice(self._unsettled(), MOST_CANDIDATES))

        def plan() -> Plan:
            rows, y = self._lesson(given, fresh)
            found = work("plan", rows, y, np.isin(rows, fresh))
            self._learned = sum(a.question.mode != "audit" and a.verdict != "skip" for a in given)
            return found

        return plan if fresh else None

    def done(self) -> int:
        return sum(map(self.answers.done, self.answers.by_row))

    def status(self) -> str:
        if self.plan is None:
            return "The first model is on its way. Until then the suggestions are guesses."
        if not self.plan:
            return "There is no model yet, so the suggestions are guesses."
        if not self._learned:
            return "The model starts from the names of the classes."
        return f"The model has learned from {self._learned:,} answer{'s' * (self._learned > 1)}."

    def _unsettled(self) -> Iterator[int]:
        """The rows left to ask about; the reserved ones only when no other is left."""
        busy, done, found = self.answers.by_row, self.answers.done, False
        for at in reversed(range(len(self.order))):
            if at == self.reserved - 1 and found:
                return
            if (row := self.order[at]) not in busy or not done(row):
                found = True
                yield row

    def _guess(self) -> Question | None:
        # Staying with a row finds its class in half the questions that moving on would take.
        rows = (r for r in self._unsettled() if len(self.answers.by_row.get(r, ())) < MOST_GUESSES)
        if (row := next(rows, next(self._unsettled(), None))) is None:
            return None
        rng = np.random.default_rng([self.seed, row, len(self.answers.given)])
        return Question("learn", row, (int(rng.choice(sorted(self.answers.left(row)))),))


class Audit(Asker):
    """Check one frozen model's predictions on random rows.

    The rows come in a fixed order, and the figure covers them up to the first that is still open.
    So an earlier audit's answers count wherever they settle this model's prediction, without bias.
    """

    mode: Mode = "audit"
    _started = False

    def rows(self) -> Ints:
        """The rows to predict, in order."""
        untaught = (row for row in self.order if not self.answers.taught(row))
        return np.array(list(islice(untaught, MOST_CANDIDATES)), dtype=np.int64)

    def next(self) -> Question | None:
        planned = (Question("audit", row, (column,)) for row, column in self.plan or ())
        return next(filter(self.answers.is_open, planned), None)

    def job(self, work: Callable[..., Plan]) -> Job | None:
        if self._started or self.plan is not None:
            return None
        self._started = True
        rows, y = self._lesson(self.answers.given, self.order[-MOST_CANDIDATES:])
        asked = self.rows()
        return lambda: work("fitted_predictions", rows, y, asked) if len(asked) else []

    def waiting(self) -> bool:
        return self.plan is None

    def done(self) -> int:
        return len(self._checked())

    def estimate(self) -> Estimate | None:
        """The accuracy so far. The interval lets a skipped row be right or wrong."""
        if not (checked := self._checked()):
            return None
        lower, upper = np.array(checked, dtype=np.float64).T
        low, high = map(clipped, mean_interval(lower, upper, 0, 1))
        if not (settled := lower == upper).any():
            return Estimate(None, low, high, "bounds", len(checked))
        return Estimate(float(lower[settled].mean()), low, high, "truth", int(settled.sum()))

    def status(self) -> str:
        predicted, given = dict(self.plan or ()), (answer.question for answer in self.answers.given)
        if any(
            q.mode == "audit" and predicted.get(q.row, q.classes[0]) not in q.classes for q in given
        ):
            return (
                f"{self._standing()} Earlier answers were about another model, and count where "
                "they settle this one's prediction."
            )
        return self._standing()

    def _standing(self) -> str:
        if (estimate := self.estimate()) is None:
            return "The model is frozen, and the rows are drawn at random."
        plan = self.plan or []
        reached = self.order.index(plan[self.done() - 1][0])
        # Past the reserve, the rows that are left out are the hard ones that were asked about.
        if reached >= max(self.reserved, self.done()):
            return (
                f"{estimate} Rows that the model learned from are left out, which may flatter it."
            )
        return str(estimate)

    def _checked(self) -> list[tuple[bool, bool]]:
        """Whether each prediction so far is known to be right, and whether it may be."""
        checked = []
        for row, column in self.plan or ():
            left = self.answers.left(row)
            if column in left and not self.answers.done(row):
                break
            checked.append((left == {column}, column in left))
        return checked


class Propose(Asker):
    """Feng et al.'s protocol: a random row, random classes, and is the true one among them?"""

    mode: Mode = "propose"

    def __init__(self, answers: Answers, pool: Pool, seed: int, size: int | str) -> None:
        super().__init__(answers, pool, seed)
        self._sizes = _sizes(
            size, len(self.order), len(answers.classes), np.random.default_rng(seed)
        )

    def next(self) -> Question | None:
        for at in reversed(range(len(self.order))):
            if (row := self.order[at]) not in self.answers.by_row:
                rng = np.random.default_rng([self.seed, 1, at])
                drawn = rng.choice(len(self.answers.classes), self._sizes[at], replace=False)
                return Question("propose", row, tuple(sorted(drawn.tolist())))
        return None

    def status(self) -> str:
        return "Rows and classes are drawn at random, so these labels can also measure a model."
