"""`StatementColumn`: one column's statements, before the classes are known."""

import unicodedata
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._labels.classes import Mentions, class_array, column_names, mentions
from ruleout._labels.statements import SOURCE_NAMES, Source, Statements
from ruleout._messages import shown
from ruleout.errors import InputError

ABSTAINS = ("-1", "−1", "-1.0", "abstain", "na", "n/a")


@dataclass(frozen=True)
class StatementColumn:
    """A statement for each row that mentions classes, or with counts, for each mention.

    Attributes:
        is_candidate_set: Whether those are its candidates. If not, they are what it rules out.
        by: The labeller of them all, where the column stands for one.
    """

    mentions: Mentions
    source: Source
    is_candidate_set: bool
    by: str | None = None

    def statements(self, classes: Array, items: Ints, by: pd.Categorical | None) -> Statements:
        """Row i's statements are about `items[i]`, by `by[i]`. Those about −1 are left out."""
        rows, n, counts = self.mentions.rows, self.mentions.n_rows, self.mentions.counts
        lines = (rows, n) if counts is None else (np.arange(len(rows)), len(rows))
        columns = self.mentions.columns(classes)
        shape = lines[1], len(classes)
        said = Statements.from_pairs(lines[0], columns, shape, self.source, self.is_candidate_set)
        if counts is not None:
            said = replace(said, item=rows, count=counts.astype(np.float32))
        if self.source == Source.TRUE:  # A vote for several classes is a shortlist.
            source = said.source.copy()
            source[np.diff(said.listed.indptr) > 1] = Source.PARTIAL
            said = replace(said, source=source)
        if (names := by if self.by is None else self.by) is not None:
            said = said.made_by(names)
        said = replace(said, item=items[said.item])
        return said[said.item >= 0]


def annotator_names(cells: Any) -> pd.Categorical:
    """Each entry's labeller as text, or a gap. Spellings that differ in case or form are one."""
    codes, found = pd.factorize(np.asarray(cells, dtype=object))
    whole = [int(one) if isinstance(one, float) and one.is_integer() else one for one in found]
    names = [" ".join(str(one).split()) for one in whole]
    keys = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names]
    first = {key: name for key, name in zip(keys[::-1], names[::-1], strict=True) if name}
    categories = pd.Index(sorted(first.values()), dtype=object)
    moved = categories.get_indexer([first.get(key) for key in keys])
    return pd.Categorical.from_codes(np.append(moved, -1)[codes], categories)


def as_votes(said: Mentions, by: str) -> list[StatementColumn]:
    """A labeller's votes for classes, and against those that are negated."""
    by = f"{by} votes" if by in SOURCE_NAMES else by
    pros, cons = said.split()
    return [
        StatementColumn(pros, Source.TRUE, True, by),
        StatementColumn(cons, Source.VOTE, False, by),
    ]


def from_votes(votes: Any, classes: Array | None) -> list[StatementColumn]:
    """The statements in a matrix with a column for each labeller."""
    frame = _frame(votes, "votes", "each person or rule")
    read = [mentions(frame.iloc[:, at], "votes") for at in range(frame.shape[1])]
    known = set() if classes is None else set(classes.tolist())
    spoken = [
        one.renamed([[n] * (n in known or str(n).lower() not in ABSTAINS) for n in one.names])
        for one in read
    ]
    pairs = zip(with_negations(spoken, classes), frame.columns, strict=True)
    return [said for one, by in pairs for said in as_votes(one, str(by))]


def with_negations(columns: list[Mentions], classes: Array | None) -> list[Mentions]:
    """With `"!cat"` as a negated `"cat"`, unless it is one of the classes."""
    known = set() if classes is None else set(classes.tolist())
    plain = known or {name for one in columns for name in one.names if not _negates(name)}
    numbered = all(isinstance(name, int) for name in plain)

    def meant(name: Any) -> Any:
        if name in known or not _negates(name):
            return name
        name = name[1:].strip()
        return int(name) if numbered and name.isdecimal() else name

    def read(one: Mentions) -> Mentions:
        negated = np.array([meant(name) != name for name in one.names], bool)[one.codes]
        return replace(one, negated=negated).renamed([[meant(name)] for name in one.names])

    return [read(one) for one in columns]


def from_counts(counts: Any, classes: Array | None) -> StatementColumn:
    """The statements in a matrix with a column for each class."""
    frame = _frame(counts, "counts", "each class")
    names = class_array(frame.columns).tolist()
    if classes is not None and column_names(counts) is None:
        if len(classes) != len(names):
            raise InputError(
                f"counts has {len(names)} columns, but there are {len(classes)} classes."
            )
        names = classes.tolist()
    values = frame.fillna(0).apply(pd.to_numeric, errors="coerce").to_numpy(np.float64)
    if (bad := np.argwhere(~is_count(values))).size:
        row, column = bad[0]
        raise InputError(
            f"Row {row} of counts has {shown(frame.iat[row, column])} for {shown(names[column])}, "
            "which is no number of votes."
        )
    return counted(values, names, "counts")


def is_count(values: Floats) -> Bools:
    """Whether each can be a number of votes. Shares of a vote will do."""
    return (values >= 0) & (values < 1e6)


def counted(values: Floats, names: list[Any], argument: str) -> StatementColumn:
    """So many (rows, classes) votes for each class."""
    rows, codes = values.nonzero()
    said = Mentions(argument, len(values), rows, codes, names, counts=values[rows, codes])
    return StatementColumn(said, Source.TRUE, True)


def _negates(name: Any) -> bool:
    return isinstance(name, str) and len(name) > 1 and name[0] == "!"


def _frame(values: Any, argument: str, columns: str) -> pd.DataFrame:
    if (names := column_names(values)) is not None and not isinstance(values, pd.DataFrame):
        values = pd.DataFrame({name: np.asarray(values[name]) for name in names})
    rows = isinstance(values, list | tuple) and all(isinstance(one, list | tuple) for one in values)
    even = rows and len({len(one) for one in values}) == 1
    if not (even or getattr(values, "ndim", 0) == 2) or not (frame := pd.DataFrame(values)).size:
        raise InputError(f"{argument} must be a matrix or DataFrame with a column for {columns}.")
    return frame
