"""The kinds of label column, and the statements that each kind makes.

A new kind needs an option in `options.py`, and a row of `KINDS`.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Bools, Floats
from ruleout._data.class_names import class_key, classes_in_headings, plain_name
from ruleout._data.label_cells import CELL_MARKS, without_pictures, written_list
from ruleout._data.option_values import named_by
from ruleout._data.options import LabelOptions
from ruleout._data.vendors import our_columns
from ruleout._io.cells import flags, is_tensor, matches, strings, to_tensor, trimmed
from ruleout._io.formats import GAPS, ColumnFormat, parse_columns
from ruleout._io.limits import MOST_NAME_CHARACTERS
from ruleout._io.parsers import read_numbers
from ruleout._io.table import Table
from ruleout._labels.build import ANSWERS
from ruleout._labels.classes import Mentions
from ruleout._labels.columns import (
    ABSTAINS,
    StatementColumn,
    as_complementary,
    as_ranking,
    as_scores,
    counted,
    is_count,
)
from ruleout._labels.statements import Source
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

YES = ("yes", "y", "true", "t", "1", "1.0", "x", "✓", "✔")
NO = ("no", "n", "false", "f", "0", "0.0", "-", *GAPS)
_SKIPS = ("skip", "skipped", "ignore", "ignored")
ANSWER_WORDS = {**dict.fromkeys([*GAPS, *_SKIPS]), **ANSWERS}
ANSWER_WORDS |= {"accepted": True, "rejected": False, "t": True, "f": False}


class LabelKind(NamedTuple):
    """How the columns that one option names are read.

    Attributes:
        statements: Turns the classes that a column names into statements.
        one_class: Whether a cell names just one class. Of scores, the best then counts.
        voters: Whether each column is a voter, who may abstain or give scores.
        spreads: Whether a lone column of equally long lists stands for several columns.
        tallies: Whether each column is a class, and holds its number of votes.
        rules_out: Whether a cell names what the row is not.
    """

    statements: Callable[["LabelColumn", Mentions], list[StatementColumn]]
    one_class: bool = False
    voters: bool = False
    spreads: bool = False
    tallies: bool = False
    rules_out: bool = False


class Answers(NamedTuple):
    """For each line of a log of suggestions: its answer, and how the question was asked."""

    yes: Bools
    no: Bools
    skipped: Bools
    audit: Bools
    final: Bools


@dataclass(frozen=True)
class LabelColumn:
    """A column that an option names, or several where each stands for one class."""

    table: Table
    options: LabelOptions
    flag: str
    names: list[str]

    @property
    def kind(self) -> LabelKind:
        """How it is read."""
        return KINDS[self.flag]

    def by_class(self, classes: Sequence[str] | None) -> Mentions | None:
        """The mentions in labels that have one column a class; None for any other."""
        table, first = self.table, self.names[0]
        if self.kind.tallies or len(self.names) > 1:
            names = classes_in_headings(self.names, {*map(class_key, classes or ())})
            if self.kind.tallies:
                values = np.stack([_read_counts(table, name) for name in self.names], axis=1)
                return counted(values, names, first).mentions
            codes, rows = np.nonzero([_ticks(table, name) for name in self.names])
            return Mentions(first, len(table), rows, codes, names)
        if self.kind.voters or not is_tensor(table.columns[first]):
            return None
        if (mask := to_tensor(table.columns[first])).ndim != 2 or not np.isin(mask, (0, 1)).all():
            return None
        names = list(classes or map(str, range(mask.shape[1])))
        if len(names) != mask.shape[1]:
            raise InputError(
                f"{table.file}: the mask {shown(first)} has {mask.shape[1]:,} columns, but there "
                f"are {len(names):,} classes. Give it one column a class."
            )
        rows, codes = mask.nonzero()
        return Mentions(first, len(table), rows, codes, names)

    def cells(self) -> Mentions:
        """Each cell that isn't blank, as one mention."""
        table, name = self.table, self.names[0]
        text = table.text(name)
        rows = np.flatnonzero(flags(pc.not_equal(text, "")))
        coded = text.take(rows).dictionary_encode()
        cells = strings(map(without_pictures, coded.dictionary.to_pylist()))
        codes = coded.indices.to_numpy()
        long = flags(pc.greater(pc.binary_length(cells), MOST_NAME_CHARACTERS))
        if long.any():  # The pattern is slow to compile.
            long = matches(cells, f"[^{CELL_MARKS}]{{{MOST_NAME_CHARACTERS + 1}}}")
        if long.any():
            raise InputError(
                f"{table.at(rows[np.argmax(long[codes])], name)}: this looks like free text, and "
                f"is longer than the limit of {MOST_NAME_CHARACTERS} characters for a class's "
                f"name. Give {self.flag} the column that holds the classes."
            )
        return Mentions(name, len(table), rows, codes, cells.to_pylist())

    def abstains(self, cell: str, classes: set[str]) -> bool:
        """Whether a cell says nothing. Only --abstain silences a class; `classes` are keys."""
        given = [_word(value) for value in self.options.abstain]
        if not (given or self.kind.voters):
            return False
        word = _word(cell)
        usual = self.kind.voters and word in (*ABSTAINS, *GAPS) and not (given and word == "-1")
        return word in given or (usual and class_key(cell) not in classes)

    def declared(self) -> list[str]:
        """The values that the file's header lists for it, be they in a cell or not."""
        cells = self.table.columns[self.names[0]]
        if self.table.format == "arff" and isinstance(cells, pa.DictionaryArray):
            return trimmed(cells.dictionary).to_pylist()
        return []

    def one_of_several(self) -> str | None:
        """A pattern such as `not_*`, if it holds ticks, as do others that are named like it."""
        start = re.match(r".+?[\W_]", self.names[0])
        if len(self.names) > 1 or not start:
            return None
        alike = [other for other in self.table.columns if other.startswith(start[0])]
        ticks = len(alike) > 1 and all(_ticks(self.table, other) is not None for other in alike)
        return f"{start[0]}*" if ticks else None

    @cached_property
    def answers(self) -> Answers:
        """Those to a column of suggestions."""
        table, options = self.table, self.options
        name = table.column(options.answer or "", "--answer")
        own = {word.strip().lower(): True for word in options.yes}
        if both := [word for word in options.no if word.strip().lower() in own]:
            raise InputError(f"{shown(both[0])} is given to both --yes and --no.")
        meanings = ANSWER_WORDS | own | {word.strip().lower(): False for word in options.no}
        meanings |= dict.fromkeys(map(_word, options.abstain))
        coded = pc.utf8_lower(table.text(name)).dictionary_encode()
        words = [without_pictures(word) for word in coded.dictionary.to_pylist()]
        codes = coded.indices.to_numpy()
        if unknown := [code for code, word in enumerate(words) if word not in meanings]:
            row = int(np.argmax(codes == unknown[0]))
            raise InputError(
                f"{table.at(row, name)}: {shown(table.text(name)[row].as_py())} is no answer. "
                "Write yes or no, or leave the cell empty. --yes and --no name a log's own words."
            )
        yes, no = (np.array([meanings[w] is side for w in words])[codes] for side in (True, False))
        audit, final = (_marked(table, column) for column in marking_columns(table))
        return Answers(yes, no, np.isin(words, _SKIPS)[codes], audit, final)


def _ruled_out(_: LabelColumn, mentions: Mentions) -> list[StatementColumn]:
    return [as_complementary(mentions)]


def _rejected(_: LabelColumn, mentions: Mentions) -> list[StatementColumn]:
    return [StatementColumn(mentions, Source.ANSWER, False)]


def _candidates(source: Source) -> Callable[[LabelColumn, Mentions], list[StatementColumn]]:
    def statements(column: LabelColumn, mentions: Mentions) -> list[StatementColumn]:
        named, negated = mentions.split()
        against = Source.COMPLEMENTARY if column.options.by is None else Source.VOTE
        return [StatementColumn(negated, against, False), StatementColumn(named, source, True)]

    return statements


def _votes(_: LabelColumn, mentions: Mentions) -> list[StatementColumn]:
    named, negated = mentions.split()
    against = StatementColumn(replace(negated, counts=None), Source.VOTE, False)
    if named.counts is not None:
        return [as_scores(named, None), against]
    return [StatementColumn(named, Source.TRUE, True), against]


def _ranking(column: LabelColumn, mentions: Mentions) -> list[StatementColumn]:
    votes, against = _votes(column, mentions)
    return [votes if votes.source == Source.SCORE else as_ranking(votes.mentions, None), against]


def _answered(column: LabelColumn, mentions: Mentions) -> list[StatementColumn]:
    suggested, (yes, no, _, audit, final) = mentions.split()[0], column.answers
    if (orphans := np.setdiff1d(np.flatnonzero(yes | no), suggested.rows)).size:
        raise InputError(
            f"{column.table.at(orphans[0], suggested.argument)}: there is an answer, but no "
            "suggested class. Fill one in, or clear the answer."
        )
    chances = _read_propensities(column, (yes | no) & ~audit & ~final)
    questions = (
        (Source.ANSWER, False, ~audit & ~final),
        (Source.ANSWER, True, ~audit & final),
        (Source.AUDIT, False, audit),
    )
    return [
        StatementColumn(answered, source, is_yes, trusted=sure, propensity=chances)
        for source, sure, asked in questions
        for is_yes, lines in ((True, yes), (False, no))
        for answered in [suggested.only((asked & lines)[suggested.rows])]
    ]


def _read_propensities(column: LabelColumn, needed: Bools) -> Floats | None:
    """Each line's chance of its suggestion, which the `needed` lines must have."""
    if column.options.propensity is None:
        return None
    table, name = column.table, column.table.column(column.options.propensity, "--propensity")
    chances, format = parse_columns(table, {name: ColumnFormat("number")})[name]
    chances = chances / (100 if format.unit == "%" else 1)
    if (bad := np.flatnonzero((chances <= 0) | (chances > 1) | (np.isnan(chances) & needed))).size:
        raise InputError(
            f"{table.at(bad[0], name)}: {shown(table.text(name)[bad[0]].as_py())} is no "
            "propensity. Give the chance with which the class was suggested: above 0, at most 1."
        )
    return chances


KINDS = {
    "--not": LabelKind(_ruled_out, rules_out=True),
    "--rejected": LabelKind(_rejected, rules_out=True),
    "--one-of": LabelKind(_candidates(Source.PARTIAL)),
    "--is": LabelKind(_candidates(Source.TRUE), one_class=True),
    "--truth": LabelKind(_candidates(Source.TRUE), one_class=True),
    "a column of predictions": LabelKind(_candidates(Source.TRUE), one_class=True),
    "--counts": LabelKind(_candidates(Source.TRUE), spreads=True, tallies=True),
    "--votes": LabelKind(_votes, voters=True, spreads=True),
    "--ranked": LabelKind(_ranking, voters=True),
    "--suggested": LabelKind(_answered, one_class=True),
}


def label_columns(table: Table, options: LabelOptions) -> list[LabelColumn]:
    """The columns that name classes."""
    if (options.suggested is None) != (options.answer is None):
        raise InputError("--suggested and --answer go together: name a column with each.")
    if options.propensity is not None and options.suggested is None:
        raise InputError("--propensity is the chance of a suggestion, so it needs --suggested.")
    columns = []
    for flag, values in options.by_flag.items():
        kind, own, names = KINDS[flag], table, named_by(table, values, flag)
        if kind.spreads and len(names) == 1 and (spread := _spread(table, names[0])):
            own, names = spread, list(spread.columns)
        ticks = not kind.voters and len(names) > 1 and _are_ticks(own, names)
        together = names and (kind.tallies or ticks)
        sets = [names] if together else [[name] for name in names]
        columns += [LabelColumn(own, options, flag, one) for one in sets]
    if options.suggested is not None:
        name = table.column(options.suggested, "--suggested")
        columns.append(LabelColumn(table, options, "--suggested", [name]))
    return columns


def refuse_several(column: LabelColumn, mentions: Mentions) -> None:
    """Refuse a cell that names more than one class."""
    if (several := np.flatnonzero(np.bincount(mentions.rows) > 1)).size:
        names = [mentions.names[code] for code in mentions.codes[mentions.rows == several[0]]]
        raise InputError(
            f"{column.table.at(several[0], mentions.argument)}: {column.flag} takes one class a "
            f"row, but this has {listed(names)}. Keep one, or pass candidates with --one-of."
        )


def audit_column(table: Table) -> str | None:
    """The column that marks audits. `ask` prefixes its name where the table has its own `audit`."""
    return table.find("ruleout_audit") or table.find("audit")


def marking_columns(table: Table) -> tuple[str | None, str | None]:
    """The columns that mark a log's audits, and a review's final answers."""
    return audit_column(table), our_columns(table.columns).get("final")


def _marked(table: Table, name: str | None) -> Bools:
    if name is None:
        return np.zeros(len(table), dtype=bool)
    text = pc.utf8_lower(table.text(name))
    if not (clear := flags(pc.is_in(text, strings([*YES, *NO])))).all():
        row = int(np.argmin(clear))
        what = "an audit" if name == audit_column(table) else "a final answer"
        warn(f"{table.at(row, name)}: only true marks {what}, not {shown(text[row].as_py())}.")
    return flags(pc.is_in(text, strings(YES)))


def _word(cell: str) -> str:
    return plain_name(cell.replace("−", "-")).lower()


def _spread(table: Table, name: str) -> Table | None:
    """A column of equally long lists, as a column for each place, counted from 0."""
    coded = table.text(name).dictionary_encode()
    cells, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    lists = [written_list(cell, gaps=True) if cell else [] for cell in cells]
    if any(one is None for one in lists) or (width := max(map(len, lists))) < 2:  # type: ignore[arg-type]
        return None
    if uneven := [index for index, one in enumerate(lists) if one and len(one) != width]:
        raise InputError(
            f"{table.at(int(np.argmax(codes == uneven[0])), name)}: this list is shorter than "
            f"others, which have {width:,} entries. Fill its gaps with -1."
        )
    places = zip(*(one or [""] * width for one in lists), strict=True)
    columns = {f"{name}_{index}": strings(place).take(codes) for index, place in enumerate(places)}
    return replace(table, columns=columns)


def _ticks(table: Table, name: str) -> Bools | None:
    """The rows that a column of yes and no ticks; None if it holds anything else."""
    text = pc.utf8_lower(table.text(name))
    ticked = flags(pc.is_in(text, strings(YES)))
    return ticked if (ticked | flags(pc.is_in(text, strings(NO)))).all() else None


def _are_ticks(table: Table, names: list[str]) -> bool:
    return all(_ticks(table, name) is not None for name in names)


def _read_counts(table: Table, name: str) -> np.ndarray:
    text = table.text(name)
    blank = flags(pc.is_in(pc.ascii_lower(text), strings([*GAPS, "-"])))
    values = np.where(blank, 0, read_numbers(text))
    if not (fine := is_count(values)).all():
        row = int(np.argmin(fine))
        raise InputError(
            f"{table.at(row, name)}: {shown(text[row].as_py())} is no number of votes. "
            "--counts takes a column for each class."
        )
    return values
