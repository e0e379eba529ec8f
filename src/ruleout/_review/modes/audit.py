"""Check one frozen model's predictions on random rows."""

from typing import Any

import numpy as np

from ruleout._arrays import Bools, Ints
from ruleout._labels.labels import gather
from ruleout._metrics.accuracy import Estimate, measure
from ruleout._review.answers import Answer, Kind, statements_of
from ruleout._review.modes.asker import MOST_CANDIDATES, Asker, Job, Plan, Work, count
from ruleout.errors import InputError


class Audit(Asker):
    """The rows come in a fixed order, and the figure is the one that `evaluate` finds in the file.

    An earlier audit's rows come first, wherever its answers leave this model's prediction open.
    """

    mode = "audit"
    kind: Kind = "audit"
    _started = False
    _seen = 0  # How many of the earlier audit's rows the model was trained on.
    _measured: tuple[list[Answer], Estimate | None] | None = None

    def adopt(self, model: Any) -> None:
        """Audit a saved model, on rows that it wasn't trained on."""
        rows = self.rows(np.zeros(self.total, dtype=bool))
        rows, earlier = self.pool.without_unreadable(rows), self.answers.rows("audit")
        seen, audited = model._trained_on(self.pool.X.take(rows, axis=0)), np.isin(rows, earlier)
        if seen.all():
            raise InputError(
                "The model was trained on all these rows, so an audit of them would flatter it. "
                "Audit it on new rows."
            )
        rows, self._seen = rows[audited | ~seen], int((audited & seen).sum())
        columns = model.predict_proba(self.pool.X.take(rows, axis=0)).argmax(axis=1)
        self.plan = list(zip(rows.tolist(), columns.tolist(), strict=True))

    def rows(self, spent: Bools) -> Ints:
        """The rows to predict, in order: those of earlier audits, and those that never taught."""
        earlier, spent, order = self.answers.rows("audit"), spent.copy(), self.pool.order
        spent[[*earlier, *self.answers.rows("learn", "propose")]] = True
        return np.array([*earlier, *order[~spent[order]][:MOST_CANDIDATES]], dtype=np.int64)

    def job(self, work: Work) -> Job | None:
        if self._started or self.plan is not None:
            return None
        self._started = True
        given, asked = list(self.answers.given), self.rows(self.pool.labelled)
        earlier = self.answers.rows("audit")

        def plan() -> Plan:
            rows, y = self._lesson(given, self.pool.order[-MOST_CANDIDATES:].tolist())
            self._seen = int(np.isin(rows[y._labelled], earlier).sum())
            shown = self.pool.without_unreadable(asked)
            return work("fitted_predictions", rows, y, shown) if len(shown) else []

        return plan

    def waiting(self) -> bool:
        return self.plan is None

    def done(self) -> int:
        return len(self._checked()) - self._open()

    def estimate(self) -> Estimate | None:
        """The accuracy so far. The interval lets a skipped row be right or wrong."""
        if self.plan is None:
            return None
        if self._measured is None or self._measured[0] != self.answers.given:
            self._measured = list(self.answers.given), self._measure()
        return self._measured[1]

    def status(self) -> str:
        if (estimate := self.estimate()) is None:
            return "The model is frozen, and the rows are drawn at random."
        said, checked = [str(estimate)], self._checked()
        if left := self._open():
            said += [f"Earlier answers were about another model: {count(left, 'row')} to ask anew."]
        if self._seen:
            said += [
                f"The model was trained on {self._seen:,} of these rows, which may flatter it."
            ]
        reached = int(np.argmax(self.pool.order == checked[-1][0])) - len(self.pool.unreadable)
        # Past the reserve, the rows that are left out are the hard ones that were asked about.
        if reached >= max(self.pool.reserved, len(checked)):
            said += ["Rows that the model learned from are left out, which may flatter it."]
        return " ".join(said)

    def _checked(self) -> Plan:
        """The predictions for the rows that have an audit's answer."""
        audited = set(self.answers.rows("audit"))
        return [pair for pair in self.plan or () if pair[0] in audited]

    def _open(self) -> int:
        left, done = self.answers.left, self.answers.done
        return sum(column in left(row) and not done(row) for row, column in self._checked())

    def _measure(self) -> Estimate | None:
        rows, columns = np.array(self._checked(), dtype=np.int64).reshape(-1, 2).T
        classes, given = self.answers.classes, self.answers.given
        said = statements_of((a for a in given if a.question.kind != "propose"), rows, classes)
        if not said.sizes.any():
            return None
        y = gather([said], len(rows), classes)._trusting(self.pool.y._trust)
        return measure(y, classes[columns], "unknown").estimate if y.sizes.any() else None
