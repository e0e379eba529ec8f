"""One sitting: the question on screen, the answers to it, and the training behind it."""

import secrets
import threading
from collections.abc import Callable
from typing import Any

from ruleout._review.answers import VERDICTS, Answer, Question
from ruleout._review.modes import Asker, Plan
from ruleout._review.record import Record
from ruleout._review.view import RowView
from ruleout.errors import RuleOutError


class StaleTurnError(RuleOutError):
    """A request belongs to a question that is no longer the one being asked."""


class Session:
    """Safe to use from several threads.

    Each question has a `turn`, which a request must name. So a double click, a second tab or a
    page left open over a restart can't answer a question that its user never saw.
    """

    def __init__(self, asker: Asker, record: Record, view: RowView) -> None:
        self.asker, self.record, self.view = asker, record, view
        self._changed = threading.Condition()
        self._problem: str | None = None
        self._closed = False
        self._question: Question | None = None
        self._turn = ""
        self._advance()

    def state(self) -> dict[str, Any]:
        """All that the page shows."""
        with self._changed:
            asker, answers, question = self.asker, self.record.answers, None
            if self._question is not None:
                row, left = self._question.row, answers.left(self._question.row)
                names = [str(name) for name in answers.classes]
                question = {
                    "classes": [names[column] for column in self._question.classes],
                    "not": [name for column, name in enumerate(names) if column not in left],
                    **self.view.row(row),
                }
                if asker.mode != "learn":
                    question["not"] = []
            return {
                "file": self.view.table.file,
                "answers_file": str(self.record.log.path),
                "mode": asker.mode,
                "turn": self._turn,
                "question": question,
                "waiting": asker.waiting(),
                "can_undo": self.record.can_undo(asker.mode),
                "counts": {verdict: answers.counts[asker.mode, verdict] for verdict in VERDICTS},
                "done": asker.done(),
                "rows": len(asker.order),
                "status": asker.status(),
                "problem": self._problem,
            }

    def answer(self, turn: str, verdict: str) -> None:
        """Record an answer to the current question, and move on."""
        with self._changed:
            if turn != self._turn or self._question is None:
                raise StaleTurnError
            self.record.add(Answer(self._question, verdict))
            self._advance()
            self._changed.notify_all()

    def undo(self, turn: str) -> None:
        """Take back the last answer, and ask its question again."""
        with self._changed:
            if turn != self._turn or not self.record.can_undo(self.asker.mode):
                raise StaleTurnError
            undone = self.record.pop().question
            self._advance()
            if self.asker.mode == "learn":  # The other modes come back to it by themselves.
                self._question = undone
            self._changed.notify_all()

    def train(self, work: Callable[..., Plan]) -> None:
        """Keep the asker's plan up to date until the session closes. Run this in a thread."""
        while True:
            with self._changed:
                while not self._closed and (job := self.asker.job(work)) is None:
                    self._changed.wait()
                if self._closed or job is None:
                    return
            plan: Plan | None
            try:
                plan, problem = job(), None
            except RuleOutError as error:
                plan, problem = self.asker.plan, f"No model could be trained. {error}"
            with self._changed:
                self.asker.plan, self._problem = plan, problem
                # A question on screen stays there, or an answer could land on another.
                if self._question is None:
                    self._advance()

    def close(self) -> None:
        """Stop training."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _advance(self) -> None:
        self._question, self._turn = self.asker.next(), secrets.token_hex(8)
