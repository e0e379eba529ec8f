"""`StatementColumn`: one column's statements, before the classes are known."""

import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._labels.classes import (
    Mentions,
    as_cells,
    class_array,
    column_names,
    matrix_mentions,
    mentions,
)
from ruleout._labels.statements import SOURCE_NAMES, Source, Statements
from ruleout._messages import shown
from ruleout.errors import InputError

_NO_ANSWER = ("abstain", "na", "n/a")
ABSTAINS = ("-1", "−1", "-1.0", *_NO_ANSWER)
# A ranked list's scores fall by this factor from one place to the next.
_RANK_DECAY = 0.37


@dataclass(frozen=True)
class StatementColumn:
    """A statement for each line that mentions classes, or with counts, for each mention.

    Attributes:
        is_candidate_set: Whether those are its candidates. If not, they are what it rules out.
        by: The annotator of them all, where the column stands for one.
        heading: What to call its statements where no annotator is named.
        trusted: Whether they are known to be right.
        is_vote: Whether the column is a voter's.
        propensity: For each line, the chance with which its class was suggested, or NaN.
        is_chosen: Whether they answer questions that ruleout chose.
    """

    mentions: Mentions
    source: Source
    is_candidate_set: bool
    by: str | None = None
    heading: str | None = None
    trusted: bool = False
    is_vote: bool = False
    propensity: Floats | None = None
    is_chosen: bool = False

    def statements(self, classes: Array, items: Ints, by: pd.Categorical | None) -> Statements:
        """Line i's statements are about `items[i]`, by `by[i]`. Those about −1 are left out."""
        mentions, kind = self.mentions, (self.source, self.is_candidate_set)
        columns, k = mentions.columns(classes), len(classes)
        if mentions.counts is None:
            lines = Statements.from_pairs(mentions.rows, columns, (mentions.n_rows, k), *kind)
        else:
            lines = Statements.from_pairs(
                np.arange(len(columns)), columns, (len(columns), k), *kind
            )
            lines = replace(lines, item=mentions.rows, count=mentions.counts.astype(np.float32))
        if self.source == Source.TRUE:  # A vote for several classes is a partial label.
            several = np.diff(lines.listed.indptr) > 1
            lines = replace(lines, source=np.where(several, np.int8(Source.PARTIAL), lines.source))
        if self.source == Source.SCORE:  # Each line's best class comes first, and is its vote.
            is_best = np.diff(lines.item, prepend=-1) > 0
            lines = replace(lines, source=np.where(is_best, np.int8(Source.TRUE), lines.source))
        if self.propensity is not None:
            lines = replace(lines, propensity=self.propensity[lines.item].astype(np.float32))
        if self.heading is not None:
            lines = replace(lines.made_by(self.heading), has_annotator=lines.has_annotator)
        is_tally = self.source == Source.TRUE and mentions.counts is not None
        if (names := by if self.by is None else self.by) is not None and not is_tally:
            lines = lines.made_by(names)
        trusted, is_vote = lines.trusted | self.trusted, lines.is_vote | self.is_vote
        lines = replace(lines, item=items[lines.item], trusted=trusted, is_vote=is_vote)
        return replace(lines, is_chosen=lines.is_chosen | self.is_chosen)[lines.item >= 0]


def log_statements(
    columns: Sequence[StatementColumn], classes: Array, items: Ints, by: pd.Categorical | None
) -> Statements:
    """The statements of one log's columns, in the order of its lines."""
    lines = np.arange(len(items))
    parts = [column.statements(classes, lines, by) for column in columns]
    every = Statements.concatenate([Statements.blank(len(classes)), *parts])
    return replace(every, item=items[every.item])[items[every.item] >= 0]


def as_scores(scored: Mentions, by: str | None) -> StatementColumn:
    """One vote a line, shared among its classes in proportion to their `counts`, from 0."""
    scores = scored.counts
    assert scores is not None
    order = np.lexsort([-scores, scored.rows])
    ranked = scored.only(order := order[scores[order] > 0])
    shares = scores[order] / np.bincount(scored.rows, scores)[ranked.rows]
    # The best class comes twice: as a whole vote, and as what its share lacks of one.
    is_best = np.diff(ranked.rows, prepend=-1) > 0
    lines = np.repeat(np.arange(len(order)), 1 + is_best)
    counts = np.where(np.diff(lines, append=-1) == 0, 1, (shares - is_best)[lines])
    return StatementColumn(replace(ranked.only(lines), counts=counts), Source.SCORE, True, by)


def as_ranking(ranked: Mentions, by: str | None) -> StatementColumn:
    """Scores from lists in which the likeliest class comes first."""
    cells = pd.DataFrame({"row": ranked.rows, "name": ranked.codes}).drop_duplicates()
    places = cells.groupby("row").cumcount().to_numpy()
    return as_scores(replace(ranked.only(cells.index.to_numpy()), counts=_RANK_DECAY**places), by)


def as_complementary(drawn: Mentions) -> StatementColumn:
    """A set of classes a line. If any line repeats a class, they are all separate draws."""
    pairs = drawn.rows.astype(np.int64) * len(drawn.names) + drawn.codes
    _, first, counts = np.unique(pairs, return_index=True, return_counts=True)
    if len(first) < len(pairs):
        drawn = replace(drawn.only(first), counts=counts.astype(np.float32))
    return StatementColumn(drawn, Source.COMPLEMENTARY, False)


def annotator_names(cells: Any) -> pd.Categorical:
    """Each entry's annotator as text, or a gap. Spellings that differ in case or form are one."""
    codes, spellings = pd.factorize(np.asarray(cells, dtype=object))
    whole = [int(one) if isinstance(one, float) and one.is_integer() else one for one in spellings]
    names = [" ".join(str(one).split()) for one in whole]
    keys = [unicodedata.normalize("NFKC", name).casefold().rstrip(".") for name in names]
    first = {key: name for key, name in zip(keys[::-1], names[::-1], strict=True) if name}
    categories = pd.Index(sorted(first.values()), dtype=object)
    moved = categories.get_indexer([first.get(key) for key in keys])
    return pd.Categorical.from_codes(np.append(moved, -1)[codes], categories)


def as_candidates(cells: Mentions, source: Source, voted: bool) -> list[StatementColumn]:
    """The classes that each line negates, and those that it may be."""
    named, negated = cells.split()
    against = Source.VOTE if voted else Source.COMPLEMENTARY
    return [StatementColumn(negated, against, False), StatementColumn(named, source, True)]


def as_votes(votes: Mentions, by: str | None, ranked: bool = False) -> list[StatementColumn]:
    """A voter's scores, ranked lists or plain votes, and the classes that they negate."""
    pros, cons = votes.split()
    against = StatementColumn(replace(cons, counts=None), Source.VOTE, False, by)
    if pros.counts is not None or ranked:
        return [(as_ranking if pros.counts is None else as_scores)(pros, by), against]
    return [StatementColumn(pros, Source.TRUE, True, by, is_vote=True), against]


def from_votes(votes: Any, classes: Array | None, abstain: Any) -> list[StatementColumn]:
    """The statements in a matrix with a column for each annotator."""
    frame = _frame(votes, "votes", "each person or rule")
    scored, voters, cast = [], [], []
    for name, cells in frame.items():
        if any(isinstance(cell, Mapping) for cell in cells.dropna().head(1)):
            scored += from_scores({name: cells}, classes)
            continue
        voters.append(f"{name} votes" if str(name) in SOURCE_NAMES else str(name))
        cast.append(without_abstentions(mentions(cells, "votes"), classes, abstain, ABSTAINS))
    pairs = zip(with_negations(cast, classes), voters, strict=True)
    return [*scored, *(column for votes, by in pairs for column in as_votes(votes, by))]


def without_abstentions(
    votes: Mentions, classes: Array | None, abstain: Any, usual: Sequence[str]
) -> Mentions:
    """Without the `usual` words for no vote, unless they are classes. `abstain` replaces −1."""
    known, silent = set() if classes is None else set(classes.tolist()), {*usual}
    if abstain is not None:
        silent &= {*_NO_ANSWER}
        silent |= {str(value).lower() for value in np.atleast_1d(abstain).tolist()}
    speaks = [vote in known or str(vote).lower() not in silent for vote in votes.names]
    return votes.only(np.array(speaks, dtype=bool)[votes.codes]).without_unused_names()


def from_scores(scores: Any, classes: Array | None) -> list[StatementColumn]:
    """Each model's scores, as a matrix with a column for each class or as a mapping a row."""
    if not isinstance(scores, Mapping):
        raise InputError('scores must map each model\'s name to its matrix: {"name": matrix}.')
    columns = []
    for name, matrix in scores.items():
        if any(isinstance(cell, Mapping) for cell in as_cells(matrix, "scores")):
            matrix = pd.DataFrame([cell if isinstance(cell, Mapping) else {} for cell in matrix])
        columns.append(as_scores(by_class(matrix, classes, f"scores[{shown(name)}]"), str(name)))
    return columns


def from_ranked(ranked: Any) -> list[StatementColumn]:
    """Each voter's lists, as a DataFrame or a mapping with a column of lists for each."""
    if not isinstance(ranked, Mapping | pd.DataFrame):
        raise InputError('ranked must map each voter to a list a row: {"name": lists}.')
    return [as_ranking(mentions(cells, "ranked"), str(name)) for name, cells in ranked.items()]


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


def by_class(matrix: Any, classes: Array | None, argument: str) -> Mentions:
    """Read the votes or scores in a matrix with a column for each class."""
    frame = _frame(matrix, argument, "each class")
    values = frame.fillna(0).apply(pd.to_numeric, errors="coerce").to_numpy(np.float64)
    for row, column in np.argwhere(~is_count(values))[:1]:
        cell = f"Row {row} of {argument} has {shown(frame.iat[row, column])}"
        raise InputError(f"{cell}, which is no number of votes or probability.")
    return matrix_mentions(values, argument, headings(matrix, classes))


def headings(matrix: Any, classes: Array | None) -> list[Any] | None:
    """The classes of a matrix's columns: its own headings, or else any that are given."""
    if (names := column_names(matrix)) is not None:
        return class_array(names).tolist()
    return None if classes is None else classes.tolist()


def is_count(values: Floats) -> Bools:
    """Whether each can be a number of votes. Shares of a vote will do."""
    return (values >= 0) & (values < 1e6)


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
