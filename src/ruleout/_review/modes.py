"""What each mode of a review asks next. Only `make_plan` is slow, and it has its own thread."""

import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, ClassVar

import numpy as np

from ruleout._arrays import Bools, Ints
from ruleout._labels.labels import Labels, gather
from ruleout._labels.simulation import draw_sizes
from ruleout._messages import plural
from ruleout._metrics.accuracy import Estimate, measure
from ruleout._report.words import statement
from ruleout._review.answers import Answer, Answers, Kind, Question, to_statements
from ruleout._review.learner import Plan, Work
from ruleout._review.pool import Pool
from ruleout.errors import InputError

MOST_ROWS = 20_000
MOST_GUESSES = 8
PROPOSED_CLASSES = 3


@dataclass
class Mode:
    """A way to choose questions.

    Attributes:
        by: Who answers.
        final: Whether their answers are to be trusted.
        model: The model to audit. By default, one is fitted to the labels and answers.
        size: How many classes to propose.
        plan: The latest model's questions; None until there is a model.
    """

    name: ClassVar[str]
    kind: ClassVar[Kind] = "learn"

    answers: Answers
    pool: Pool
    seed: int = 0
    by: str = ""
    final: bool = False
    model: Any = None
    size: str | None = None
    plan: Plan | None = None

    def __post_init__(self) -> None:
        """Refuse rows that don't suit the mode."""

    def next(self) -> Question | None:
        """The next question; None if there is none, or none yet."""
        planned = (Question(self.kind, row, (column,)) for row, column in self.plan or ())
        return next((q for q in planned if self.is_open(q) and self.pool.is_readable(q.row)), None)

    def is_open(self, question: Question) -> bool:
        return self.answers.is_open(question)

    def candidates(self, row: int) -> frozenset[int]:
        """The classes that the page doesn't show as ruled out."""
        return self.answers.candidates(row)

    def make_plan(self, work: Work) -> Plan | None:
        """Train a model, while answers may come in, and return its questions."""
        return self.plan

    def progress(self) -> tuple[int, int]:
        """How many rows need no further question, and of how many."""
        settled = self.pool.settled
        answered = sum(self._is_done(row) for row in self.answers.by_row if not settled[row])
        return int(settled.sum()) + answered, len(settled)

    def status(self) -> str:
        raise NotImplementedError

    def details(self, row: int) -> dict[str, Any]:
        """What else the page shows with the row."""
        return {}

    def is_waiting(self) -> bool:
        """Whether there is no question until the model is ready."""
        return self.plan is None and self.name in ("doubts", "audit")

    def has_corrections(self) -> bool:
        """Whether any answer contradicts a label, or an earlier answer."""
        for row, given in self.answers.by_row.items():
            candidates = self.answers.candidates(row)
            denied = {c for one in given if one.verdict == "no" for c in one.question.classes}
            if candidates & denied or not self.pool.narrow(row, candidates):
                return True
        return False

    def _is_done(self, row: int) -> bool:
        return row in self.answers.by_row

    @cached_property
    def _queues(self) -> list[list[int]]:
        """The unsettled rows in the order to ask: first the usual, then those kept for audits."""
        order, reserved = self.pool.order, self.pool.reserved
        # Each name starts at another place, so that a team doesn't answer the same rows.
        parts = np.roll(order[reserved:], zlib.crc32(self.by.encode())), order[:reserved]
        return [rows[~self.pool.settled[rows]][::-1].tolist() for rows in parts]

    def _finished(self, rows: Iterable[int]) -> set[int]:
        """Those of the rows that have an answer, and no planned question that is still open."""
        answered = self.answers.by_row.keys() & rows
        planned = (Question(self.kind, row, (c,)) for row, c in self.plan or () if row in answered)
        return answered - {question.row for question in planned if self.is_open(question)}

    def _training_set(self, given: Sequence[Answer], others: Iterable[int]) -> tuple[Ints, Labels]:
        """Rows and labels to fit on. Audits stay out, so that they can judge a later model."""
        pool, given = self.pool, [answer for answer in given if answer.question.kind != "audit"]
        labelled = pool.order[pool.labelled[pool.order]][:MOST_ROWS].tolist()
        wanted = sorted({*labelled, *(answer.question.row for answer in given), *others})
        rows = pool.readable(np.array(wanted, dtype=np.int64))
        parts = [pool.y[rows].statements, to_statements(given, rows, len(pool.names))]
        y = gather(parts, len(rows), pool.y.classes)
        # A pick may contradict labels that were said to be never wrong.
        return rows, y if y.contradicted.any() else replace(y, label_errors=pool.y.label_errors)


class Learn(Mode):
    """Active learning: ask what the latest model would learn most from, or guess without one."""

    name = "learn"
    _answers_learned = 0

    def next(self) -> Question | None:
        return super().next() or self._guess()

    def is_open(self, question: Question) -> bool:
        row = question.row
        return not self._is_done(row) and question.classes[0] in self.candidates(row)

    def candidates(self, row: int) -> frozenset[int]:
        return self.pool.narrow(row, self.answers.candidates(row))

    def make_plan(self, work: Work) -> Plan | None:
        if not (unsettled := list(islice(self._unsettled(), MOST_ROWS))):
            return self.plan
        rows, y = self._training_set(given := list(self.answers.given), unsettled)
        plan = work("plan", rows, y, np.isin(rows, unsettled)) if len(rows) else []
        teaching = (one.question.kind != "audit" and one.verdict != "skip" for one in given)
        self._answers_learned = sum(teaching)
        return plan

    def status(self) -> str:
        if self.plan is None:
            return "The first model is on its way. Until then the suggestions are guesses."
        if not self.plan:
            return "There is no model yet, so the suggestions are guesses."
        labelled = min(int(self.pool.labelled.sum()), MOST_ROWS)
        sources = {"labelled row": labelled, "answer": self._answers_learned}
        if learned := " and ".join(plural(n, noun) for noun, n in sources.items() if n):
            return f"The model has learned from {learned}."
        return "The model starts from the names of the classes."

    def _is_done(self, row: int) -> bool:
        return len(self.candidates(row)) <= 1 or self.answers.is_skipped(row)

    def _unsettled(self) -> Iterator[int]:
        """The rows left to ask about; those kept for audits only when no other is left."""

        def is_left(row: int) -> bool:
            is_done = row in self.answers.by_row and self._is_done(row)
            return not is_done and row not in self.pool.unreadable

        usual, reserved = self._queues
        return filter(is_left, usual if any(map(is_left, usual)) else reserved)

    def _guess(self) -> Question | None:
        # Staying with a row finds its class in half the questions that moving on would take.
        for most_guesses in (MOST_GUESSES, np.inf):
            for row in filter(self.pool.is_readable, self._unsettled()):
                if len(self.answers.by_row.get(row, ())) < most_guesses:
                    rng = np.random.default_rng([self.seed, row, len(self.answers.given)])
                    return Question("learn", row, (int(rng.choice(sorted(self.candidates(row)))),))
        return None


class Doubts(Mode):
    """Go through the user's unchecked labels, in the order of `clean`'s doubt.

    This file's answers don't enter into the doubt, so the order is the same after a restart.
    """

    name = "doubts"

    def __post_init__(self) -> None:
        if not self.pool.labelled.any():
            raise InputError("--mode doubts needs labels. Name their columns as for `fit`.")
        self._doubt: dict[int, float] = {}
        self._unchecked = self.pool.labelled & ~self.pool.y.has_trusted_label

    def make_plan(self, work: Work) -> Plan:
        pool, rows = self.pool, self.pool.readable(np.arange(len(self.pool.y)))
        groups = None if pool.groups is None else pool.groups[rows]
        allowed = self._unchecked[rows]
        self._doubt, plan = work("doubts", rows, pool.y[rows], groups, allowed, MOST_ROWS)
        return plan

    def progress(self) -> tuple[int, int]:
        total = len(self._doubt) or min(int(self._unchecked.sum()), MOST_ROWS)
        return len(self._finished(self._doubt)), total

    def status(self) -> str:
        if self.plan is None:
            return "Each row's labels are being compared with a model that never saw them."
        if not self._unchecked.any():
            return "Every labelled row has been checked already."
        if not (likely := {row for row, doubt in self._doubt.items() if doubt > 0.5}):
            return "No label is likely wrong. The most doubted come first."
        left = len(likely - self._finished(self._doubt))
        return f"A label is likely wrong on {plural(len(likely), 'row')}: {left:,} left to check."

    def details(self, row: int) -> dict[str, Any]:
        return {"label": statement(self.pool.y, row), "doubt": self._doubt.get(row)}


class Audit(Mode):
    """Check one frozen model's predictions on random rows. The figure is `evaluate`'s.

    An earlier audit's rows come first, wherever its answers leave this model's prediction open.
    """

    name, kind = "audit", "audit"
    _trained_on = 0  # How many of the earlier audit's rows the model was trained on.

    def __post_init__(self) -> None:
        if self.model is not None:
            self._adopt(self.model)
        elif not (self.pool.labelled.any() or self.answers.rows("learn", "propose")):
            raise InputError("There is no model to audit, nor a label to fit one. Give --model.")

    def _adopt(self, model: Any) -> None:
        """Predict with a saved model, on rows that it wasn't trained on."""
        rows = self.pool.readable(self.rows(np.zeros_like(self.pool.labelled)))
        seen = model.trained_on(self.pool.X.take(rows, axis=0))
        if seen.all():
            raise InputError("The model was trained on all these rows. Audit it on new ones.")
        audited = np.isin(rows, self.answers.rows("audit"))
        rows, self._trained_on = rows[audited | ~seen], int((audited & seen).sum())
        columns = model.predict_proba(self.pool.X.take(rows, axis=0)).argmax(axis=1)
        self.plan = list(zip(rows.tolist(), columns.tolist(), strict=True))

    def rows(self, excluded: Bools) -> Ints:
        """The rows to predict, in order: those of earlier audits, then those without answers."""
        order, earlier = self.pool.order, self.answers.rows("audit")
        new = order[~excluded[order] & ~np.isin(order, list(self.answers.by_row))]
        return np.array([*earlier, *new[:MOST_ROWS]], dtype=np.int64)

    def make_plan(self, work: Work) -> Plan:
        if self.plan is not None:
            return self.plan
        others = self.pool.order[-MOST_ROWS:].tolist()
        rows, y = self._training_set(self.answers.given, others)
        self._trained_on = int(np.isin(rows[y.labelled], self.answers.rows("audit")).sum())
        asked = self.pool.readable(self.rows(self.pool.labelled))
        return work("predict", rows, y, asked) if len(asked) else []

    def progress(self) -> tuple[int, int]:
        return len(self._finished(self._audited())), len(self.pool.order)

    def estimate(self) -> Estimate | None:
        """The accuracy so far. The interval lets a skipped row be right or wrong."""
        audited, classes = self._audited(), self.pool.y.classes
        given = (answer for answer in self.answers.given if answer.question.kind != "propose")
        statements = to_statements(given, np.array(list(audited)), len(classes))
        y = replace(self.pool.y, statements=statements, n_items=len(audited))
        if not y.sizes.any():
            return None
        return measure(y, classes[list(audited.values())], "unknown").estimate

    def status(self) -> str:
        if (estimate := self.estimate()) is None:
            return "The model is frozen, and the rows are drawn at random."
        sentences, rows = [str(estimate)], list(self._audited())
        if left := len(rows) - len(self._finished(rows)):
            count = plural(left, "row")
            sentences.append(f"Earlier answers were about another model: {count} to ask anew.")
        if self._trained_on:
            count = plural(self._trained_on, "row")
            sentences.append(f"The model was trained on {count} of these, which may flatter it.")
        reached = int(np.argmax(self.pool.order == rows[-1])) - len(self.pool.unreadable)
        # Beyond the reserved rows, an audit lacks the hard ones that training asked about.
        if reached >= max(self.pool.reserved, len(rows)):
            sentences.append("Rows that the model learned from are left out, which may flatter it.")
        return " ".join(sentences)

    def _audited(self) -> dict[int, int]:
        """The predicted class of each row that has an audit's answer."""
        answered = set(self.answers.rows("audit"))
        return {row: column for row, column in self.plan or () if row in answered}


class Propose(Mode):
    """Feng et al.'s protocol: is a random row of one of `size` random classes?"""

    name, kind = "propose", "propose"

    def __post_init__(self) -> None:
        n, k = self.pool.y.shape
        text = self.size or str(min(PROPOSED_CLASSES, k // 2))
        size = int(text) if text.isdecimal() else text
        self._sizes = draw_sizes(size, n, k, np.random.default_rng(self.seed))
        self._ranks = np.argsort(self.pool.order)

    def next(self) -> Question | None:
        for row in chain(*self._queues):
            if row not in self.answers.by_row and self.pool.is_readable(row):
                rank = int(self._ranks[row])
                rng = np.random.default_rng([self.seed, 1, rank, *self.by.encode()])
                drawn = rng.choice(len(self.pool.names), self._sizes[rank], replace=False)
                return Question("propose", row, tuple(sorted(drawn.tolist())))
        return None

    def status(self) -> str:
        return "Rows and classes are drawn at random, so these labels can also measure a model."


MODES = {mode.name: mode for mode in (Learn, Doubts, Audit, Propose)}
