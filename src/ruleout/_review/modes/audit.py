"""Check one frozen model's predictions on random rows."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ruleout._arrays import Bools, Ints
from ruleout._labels.labels import gather
from ruleout._metrics.accuracy import Estimate, measure
from ruleout._review.answers import Answer, Kind, statements_of
from ruleout._review.modes.asker import MOST_CANDIDATES, Asker, Job, Plan, Work, count
from ruleout.errors import InputError


class _Standing(NamedTuple):
    given: list[Answer]
    rows: Ints  # Those with an audit's answer.
    open: int  # How many of those leave this model's prediction open.
    estimate: Estimate | None


class Audit(Asker):
    """The rows come in a fixed order, and the figure is the one that `evaluate` finds in the file.

    An earlier audit's rows come first, wherever its answers leave this model's prediction open.
    """

    mode = "audit"
    kind: Kind = "audit"
    _started = False
    _seen = 0  # How many of the earlier audit's rows the model was trained on.
    _standing: _Standing | None = None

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
            self._seen = int(np.isin(rows[y.labelled], earlier).sum())
            shown = self.pool.without_unreadable(asked)
            return work("fitted_predictions", rows, y, shown) if len(shown) else []

        return plan

    def waiting(self) -> bool:
        return self.plan is None

    def done(self) -> int:
        return len(self._stand().rows) - self._stand().open

    def estimate(self) -> Estimate | None:
        """The accuracy so far. The interval lets a skipped row be right or wrong."""
        return self._stand().estimate

    def status(self) -> str:
        _, rows, left, estimate = self._stand()
        if estimate is None:
            return "The model is frozen, and the rows are drawn at random."
        said = [str(estimate)]
        if left:
            said += [f"Earlier answers were about another model: {count(left, 'row')} to ask anew."]
        if self._seen:
            said += [
                f"The model was trained on {self._seen:,} of these rows, which may flatter it."
            ]
        reached = int(np.argmax(self.pool.order == rows[-1])) - len(self.pool.unreadable)
        # Past the reserve, the rows that are left out are the hard ones that were asked about.
        if reached >= max(self.pool.reserved, len(rows)):
            said += ["Rows that the model learned from are left out, which may flatter it."]
        return " ".join(said)

    def _stand(self) -> _Standing:
        answers, classes = self.answers, self.answers.classes
        if self._standing is not None and self._standing.given == answers.given:
            return self._standing
        audited = set(answers.rows("audit"))
        checked = [pair for pair in self.plan or () if pair[0] in audited]
        left = sum(column in answers.left(row) and not answers.done(row) for row, column in checked)
        rows, columns = np.array(checked, dtype=np.int64).reshape(-1, 2).T
        given = (answer for answer in answers.given if answer.question.kind != "propose")
        y = gather([statements_of(given, rows, classes)], len(rows), classes)
        y = replace(y, label_errors=self.pool.y.label_errors)
        estimate = measure(y, classes[columns], "unknown").estimate if y.sizes.any() else None
        standing = _Standing(list(answers.given), rows, left, estimate)
        self._standing = None if self.plan is None else standing
        return standing
