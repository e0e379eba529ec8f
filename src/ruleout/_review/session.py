"""One sitting: the question on screen, the answers to it, and the training behind it."""

import hashlib
import os
import secrets
import threading
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruleout._review.answers import VERDICTS, Answer, Question
from ruleout._review.modes.asker import Asker, Plan, Work
from ruleout._review.record import Record
from ruleout._review.view import RowView
from ruleout.errors import RuleOutError


class StaleTurnError(RuleOutError):
    """A request belongs to a question that is no longer the one being asked."""


def review_id(answers: Path) -> str:
    """What all sittings on one answers file share."""
    return hashlib.sha256(os.fsencode(answers.resolve())).hexdigest()[:16]


class Session:
    """Safe to use from several threads.

    Each question has a `turn`, which a request must name. So a request that is sent twice, a second
    tab or a page left open over a restart can't answer a question that its user never saw.
    """

    def __init__(self, asker: Asker, record: Record, next_step: Callable[[], list[str]]) -> None:
        """`next_step` gives a sentence, and any command, for when no question is left."""
        self.asker, self.record, self.pool, self.view = (
            asker,
            record,
            asker.pool,
            RowView(asker.pool),
        )
        self._next_step = next_step
        self._ids = {"review": review_id(record.log.path), "sitting": secrets.token_hex(8)}
        self._changed = threading.Condition()
        self._problem: str | None = None
        self._closed = False
        self._question, self._turn = asker.next(), secrets.token_hex(8)

    def state(self) -> dict[str, Any]:
        """All that the page shows."""
        with self._changed:
            asker, record = self.asker, self.record
            question = self._question and self._shown(self._question)
            last, denied = next(reversed(record.answers.given), None), self._denied()
            counts = {verdict: record.answers.counts[asker.kind, verdict] for verdict in VERDICTS}
            return {
                **self._ids,
                "file": self.pool.table.file,
                "answers_file": str(record.log.path),
                "name": record.by,
                "mode": asker.mode,
                "turn": self._turn,
                "question": question,
                "waiting": asker.waiting(),
                "lines": len(record.log),
                "last": last and self._told(last.question) | {"answer": last.verdict},
                "can_undo": record.can_undo(asker.kind),
                "can_pick": question is not None and asker.kind != "propose",
                "denied": denied and self._shown(denied),
                "counts": counts,
                "done": asker.done(),
                "rows": asker.total,
                "status": asker.status(),
                "problem": self._problem,
                "notes": self.notes(),
                "next": [] if question or asker.waiting() else self._next_step(),
            }

    def notes(self) -> list[str]:
        """What happened beside the answers."""
        notes = []
        if unreadable := self.pool.unreadable:
            notes += [f"Left out, as a picture can't be read: {self.view.pictures(unreadable)}."]
        if self.record.log.restored:
            notes += [
                f"{self.record.log.path} was gone, so it was written again with all its answers. "
                "To start over, stop the review before you delete it."
            ]
        return notes

    def answer(self, turn: str, verdict: str) -> None:
        """Record an answer to the current question, and move on."""
        with self._changed:
            if turn != self._turn or self._question is None:
                raise StaleTurnError
            self.record.add(Answer(self._question, verdict))
            self._ask(self.asker.next())

    def pick(self, turn: str, column: int, last: bool) -> None:
        """Record the class of the current row, or of the `last` one, which has just had a no.

        That is a yes to the class, and a no to another that was suggested. It takes the place of a
        no to that same class just before, which `fit` would weigh against it.
        """
        with self._changed:
            asked, current = self._denied() if last else self._question, self._question
            if turn != self._turn or asked is None or asked.kind == "propose":
                raise StaleTurnError
            picked = replace(asked, classes=(column,))
            denial = [Answer(asked, "no")] * (not last and picked != asked)
            if picked == self._denied():
                self.record.pop()
            self.record.add(*denial, Answer(picked, "yes"))
            self._ask(current if current and current.row != asked.row else self.asker.next())

    def undo(self, turn: str) -> None:
        """Take back the last answer, and ask its question again."""
        with self._changed:
            if turn != self._turn or not self.record.can_undo(self.asker.kind):
                raise StaleTurnError
            undone = self.record.pop().question
            # The other modes come back to it by themselves.
            self._ask(undone if self.asker.kind == "learn" else self.asker.next())

    def train(self, work: Work) -> None:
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
            except Exception as error:  # Or the page would wait for a model for ever.
                cause = str(error) if isinstance(error, RuleOutError) else repr(error)
                plan, problem = self.asker.plan, f"No model could be trained. {cause}"
            with self._changed:
                self.asker.plan, self._problem = plan, problem
                # A question on screen stays there, or an answer could land on another.
                if self._question is None and (question := self.asker.next()):
                    self._ask(question)

    def close(self) -> None:
        """Stop training."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _ask(self, question: Question | None) -> None:
        self._question, self._turn = question, secrets.token_hex(8)
        self._changed.notify_all()

    def _denied(self) -> Question | None:
        """The last question, if its answer was a no that leaves the row's class open."""
        answers = self.record.answers
        if self.asker.kind == "propose" or not self.record.can_undo(self.asker.kind):
            return None
        last = answers.given[-1]
        return (
            last.question if last.verdict == "no" and not answers.done(last.question.row) else None
        )

    def _shown(self, question: Question) -> dict[str, Any]:
        """A question with its row, and the classes that are ruled out for it."""
        row, left = question.row, self.record.answers.left(question.row)
        out = [name for column, name in enumerate(self.pool.names) if column not in left]
        return self._told(question) | self.view.row(row) | {"not": out} | self.asker.about(row)

    def _told(self, question: Question) -> dict[str, Any]:
        names = [self.pool.names[column] for column in question.classes]
        return {"place": self.pool.table.rows([question.row]), "classes": names}
