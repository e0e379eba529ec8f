"""A running review: the question on screen, the answers to it, and the training behind it."""

import hashlib
import os
import secrets
import threading
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from ruleout._review.answers import VERDICTS, Answer, Question
from ruleout._review.answers_file import AnswersFile
from ruleout._review.learner import Work
from ruleout._review.modes import Mode
from ruleout.errors import RuleOutError

_STALE = "Its question was no longer open."


class StaleTurnError(RuleOutError):
    """A request belongs to a question that is no longer the one being asked."""


def review_id(answers: Path) -> str:
    """A name that all sessions on one answers file share."""
    return hashlib.sha256(os.fsencode(answers.resolve())).hexdigest()[:16]


class Session:
    """Safe to use from several threads.

    Each question has a `turn`, which a request must name. So a request that is sent twice, a second
    tab or a page left open over a restart can't answer a question that its user never saw.
    """

    def __init__(self, mode: Mode, file: AnswersFile, next_step: Callable[[], list[str]]) -> None:
        """`next_step` gives a sentence, and any command, for when no question is left."""
        self.mode, self.file, self.pool, self._next_step = mode, file, mode.pool, next_step
        self._ids = {"review": review_id(file.path), "sitting": secrets.token_hex(8)}
        self._changed = threading.Condition()
        self._problem: str | None = None
        self._closed = False
        self._question, self._turn = mode.next(), secrets.token_hex(8)

    def state(self) -> dict[str, Any]:
        """All that the page shows."""
        with self._changed:
            mode, question, given = self.mode, self._question, self.file.answers.given
            last, denied = next(reversed(given), None), self._just_denied()
            counts = Counter(one.verdict for one in given if one.question.kind == mode.kind)
            done, rows = mode.progress()
            return {
                **self._ids,
                "file": self.pool.table.file,
                "answers_file": str(self.file.path),
                "name": self.file.by,
                "mode": mode.name,
                "turn": self._turn,
                "question": question and self._show(question),
                "waiting": mode.is_waiting(),
                "lines": len(self.file.log),
                "last": last and self._outline(last.question) | {"answer": last.verdict},
                "can_undo": self.file.can_undo(mode.kind),
                "can_pick": question is not None and mode.kind != "propose",
                "denied": denied and self._show(denied),
                "counts": {verdict: counts[verdict] for verdict in VERDICTS},
                "done": done,
                "rows": rows,
                "status": mode.status(),
                "problem": self._problem,
                "notes": self.notes(),
                "next": [] if question or mode.is_waiting() else self._next_step(),
            }

    def notes(self) -> list[str]:
        """Warnings about unreadable pictures, and about the answers file."""
        notes = []
        if self.pool.unreadable:
            notes += [f"Left out, as a picture can't be read: {self.pool.describe_unreadable()}."]
        if self.file.log.restored:
            notes += [
                f"{self.file.path} was gone, so it was written again with all its answers. "
                "To start over, stop the review before you delete it."
            ]
        return notes

    def answer(self, turn: str, verdict: str) -> None:
        """Record an answer to the current question, and move on."""
        with self._changed:
            if turn != self._turn or self._question is None:
                raise StaleTurnError(_STALE)
            self.file.add(Answer(self._question, verdict, self.mode.final and verdict != "skip"))
            self._ask(self.mode.next())

    def pick(self, turn: str, column: int, last: bool) -> None:
        """Record the class of the current row, or of the `last` one, which has just had a no.

        A pick is a yes to that class, and a no to the suggestion if it was another. If that class
        has just had a no, the no is taken back, as `fit` would weigh it against the yes.
        """
        with self._changed:
            asked, current = self._just_denied() if last else self._question, self._question
            if turn != self._turn or asked is None or asked.kind == "propose":
                raise StaleTurnError(_STALE)
            picked = replace(asked, classes=(column,))
            answers = [Answer(picked, "yes", self.mode.final, picked=True)]
            if not last and picked != asked:
                answers.insert(0, Answer(asked, "no", self.mode.final, picked=True))
            if picked == self._just_denied():
                self.file.undo()
            self.file.add(*answers)
            self._ask(current if current and current.row != asked.row else self.mode.next())

    def undo(self, turn: str) -> None:
        """Take back the last answer, and ask its question again."""
        with self._changed:
            if turn != self._turn or not self.file.can_undo(self.mode.kind):
                raise StaleTurnError(_STALE)
            undone = self.file.undo()
            # The other modes come back to it by themselves.
            self._ask(undone if self.mode.kind == "learn" else self.mode.next())

    def train(self, work: Work) -> None:
        """Keep the mode's plan up to date until the session closes. Run this in a thread."""
        while not self._closed:
            given, plan, problem = list(self.file.answers.given), self.mode.plan, None
            try:
                plan = self.mode.make_plan(work)
            except Exception as error:  # Or the page would wait for a model for ever.
                cause = str(error) if isinstance(error, RuleOutError) else repr(error)
                problem = f"No model could be trained. {cause}"
            with self._changed:
                self.mode.plan, self._problem = plan, problem
                # A question on screen stays there, or an answer could land on another.
                if self._question is None and (question := self.mode.next()):
                    self._ask(question)
                if self.mode.name != "learn":  # The other modes' plans don't follow the answers.
                    return
                while not self._closed and self.file.answers.given == given:
                    self._changed.wait()

    def close(self) -> None:
        """Stop training."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _ask(self, question: Question | None) -> None:
        self._question, self._turn = question, secrets.token_hex(8)
        self._changed.notify_all()

    def _just_denied(self) -> Question | None:
        """The last question, if its answer was a no that leaves the row's class open."""
        if self.mode.kind == "propose" or not self.file.can_undo(self.mode.kind):
            return None
        last = self.file.answers.given[-1]
        return None if self.file.answers.is_done(last.question.row) else last.question

    def _show(self, question: Question) -> dict[str, Any]:
        """A question with its row, and the classes that are ruled out for it."""
        row, candidates = question.row, self.mode.candidates(question.row)
        out = [name for column, name in enumerate(self.pool.names) if column not in candidates]
        return self._outline(question) | self.pool.show(row) | self.mode.details(row) | {"not": out}

    def _outline(self, question: Question) -> dict[str, Any]:
        names = [self.pool.names[column] for column in question.classes]
        return {"place": self.pool.table.rows([question.row]), "classes": names}
