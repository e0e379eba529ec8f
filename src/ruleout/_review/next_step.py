"""What to do with the answers: the `fit` or `evaluate` command that reads them."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from ruleout._data.bookkeeping import OUR_ID
from ruleout._data.options import ColumnOptions, LabelOptions, as_share
from ruleout._review.pool import Pool
from ruleout._review.record import Record


@dataclass(frozen=True)
class NextStep:
    """A review's options. Calling it gives a sentence, and a command if there is one to run."""

    data: str
    labels: LabelOptions
    columns: ColumnOptions
    reading: Mapping[str, str | None]
    encoder: str
    model: str | None
    mode: str
    pool: Pool
    record: Record

    def __call__(self) -> list[str]:
        path, answers = self.record.log.path, self.record.answers
        if not path.exists():
            return [f"{path} was moved or deleted. The same command starts it anew."]
        kinds = {answer.question.kind for answer in answers.given if answer.verdict != "skip"}
        if self.mode == "audit" and "audit" in kinds:
            if self.model is None:
                return ["To keep a model, `fit` one. Then audit it with --model, in a new file."]
            return ["To see the figures by class, run:", self._evaluate()]
        if not kinds or self.mode == "audit":
            return [self._without_answers()]
        sentence = "To train a model on the answers"
        sentence += " and your labels" * self._has_labels
        sentence += ", with a further --labels for each colleague's file" * bool(
            self.record.by and self._joins
        )
        return [f"{sentence}, run:", self._fit()]

    @property
    def _has_labels(self) -> bool:
        return bool(self.labels.names or self.labels.labels)

    @property
    def _joins(self) -> bool:
        """Whether to fit on the table, where cells are read as here and unlabelled rows help."""
        again = os.path.isfile(self.data) or os.path.isdir(self.data)  # noqa: PTH112, PTH113
        return self._has_labels or again

    def _without_answers(self) -> str:
        if self.mode != "doubts" and self.pool.settled.all():
            return "Every row has its label already. --mode doubts goes through the doubted ones."
        return (
            "No answer is a yes or a no yet. The same command goes on, and a new --answers file "
            "brings back skipped rows."
        )

    def _ours(self, *roles: str) -> dict[str, str | None]:
        """The options that name the answers' own columns."""
        names = {role: self.record.names[role] for role in roles}
        options = {"ruled_out": "not_", OUR_ID: "id"}
        return {
            options.get(r, r): name for r, name in names.items() if name in self.record.log.header
        }

    def _evaluate(self) -> str:
        options = self._ours("suggested", "answer", OUR_ID) | {"encoder": self.encoder}
        options |= {"id": self.columns.id} if self.columns.id else {}
        options |= {"label_errors": self.labels.label_errors}
        return _command(["evaluate", str(self.model), str(self.record.log.path)], options)

    def _fit(self) -> str:
        pool, path = self.pool, str(self.record.log.path)
        ours = self._ours("suggested", "answer", "ruled_out", "by")
        labels, columns = asdict(self.labels), asdict(self.columns)
        rest = {"encoder": self.encoder, "out": "model.ruleout"}
        if not self._joins:
            # A few rows can't show each column's kind, nor which are features.
            group = pool.table.find(self.columns.group or "")
            columns["drop"] = [n for n in pool.table.columns if n not in (*pool.keys, group)]
            for kind in ("text", "image"):
                columns[kind] = [n for n in pool.table.columns if pool.kinds.get(n) == kind]
            return _command(["fit", path], labels | columns | ours | self._ours(OUR_ID) | rest)
        labels["labels"] += (path,)
        labels["skip_unreadable"] |= not pool.known_readable
        if self._contradicts():  # These would refuse the corrections, or set their rows aside.
            labels["skip_contradictions"] = False
            if as_share(self.labels.label_errors) == 0:
                del labels["label_errors"]
        # Beside other labels, whose columns the options name, the answers are known by their own.
        options = {"labels": (), **labels, **({} if self.labels.names else ours), **columns}
        return _command(["fit", self.data], options | dict(self.reading) | rest)

    def _contradicts(self) -> bool:
        answers = self.record.answers
        for row, given in answers.by_row.items():
            left = answers.left(row)
            denied = {c for one in given if one.verdict == "no" for c in one.question.classes}
            if left & denied or not self.pool.among(row, left):
                return True
        return False


def _command(words: list[str], options: Mapping[str, Any]) -> str:
    for name, given in options.items():
        flag = f"--{name.rstrip('_').replace('_', '-')}"
        if given is True:
            words.append(flag)
        elif given and not (given == "auto" and name in ("encoder", "label_errors")):
            for value in [given] if isinstance(given, str) else given:
                words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return shlex.join(["ruleout", *words])
