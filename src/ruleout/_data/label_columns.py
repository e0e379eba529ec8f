"""The kinds of label column, and the statements that each kind makes.

A new kind needs an option in `options.py`, and a row of `KINDS`.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Bools, Floats
from ruleout._data.class_names import class_key, classes_in_headings, may_be_gap, plain_name
from ruleout._data.label_cells import CELL_MARKS, NO, YES, without_pictures, written_list
from ruleout._data.option_values import named_by
from ruleout._data.options import LabelOptions
from ruleout._data.vendors import our_columns
from ruleout._io.cells import flags, is_tensor, matches, strings, to_tensor, trimmed
from ruleout._io.formats import GAPS, ColumnFormat, parse_columns
from ruleout._io.limits import MOST_NAME_CHARACTERS
from ruleout._io.parsers import read_numbers
from ruleout._io.table import Table
from ruleout._labels.build import ANSWERS
from ruleout._labels.classes import Mentions, matrix_mentions
from ruleout._labels.columns import (
    ABSTAINS,
    StatementColumn,
    as_candidates,
    as_complementary,
    as_votes,
    is_count,
)
from ruleout._labels.statements import Source
from ruleout._messages import shown
from ruleout.errors import InputError

SKIPS = ("skip", "skipped", "ignore", "ignored")
ANSWER_WORDS = {**dict.fromkeys([*GAPS, *SKIPS]), **ANSWERS}
ANSWER_WORDS |= {"accepted": True, "rejected": False, "t": True, "f": False}


class LabelKind(NamedTuple):
    """How the columns that one option names are read.

    Attributes:
        source: That of its statements.
        one_class: Whether a cell names just one class. Of scores, the best then counts.
        voters: Whether each column is a voter, who may abstain or give scores.
        spreads: Whether a lone column of equally long lists stands for several columns.
        tallies: Whether each column is a class, and holds its number of votes.
        rules_out: Whether a cell names what the row is not.
        ranks: Whether a cell's order counts, so that `>` may part its classes.
    """

    source: Source
    one_class: bool = False
    voters: bool = False
    spreads: bool = False
    tallies: bool = False
    rules_out: bool = False
    ranks: bool = False


@dataclass(frozen=True)
class LabelColumn:
    """A column that an option names, or several where each stands for one class."""

    table: Table
    options: LabelOptions
    flag: str
    kind: LabelKind
    names: list[str]

    @cached_property
    def is_by_class(self) -> bool:
        """Whether the labels have one column a class, be it as a matrix of 0 and 1."""
        cells = self.table.columns[self.names[0]]
        if is_tensor(cells) and not (self.kind.voters or self.kind.tallies):
            return (mask := to_tensor(cells)).ndim == 2 and bool(np.isin(mask, (0, 1)).all())
        return self.kind.tallies or len(self.names) > 1

    def by_class(self, classes: list[str], keys: Collection[str]) -> Mentions:
        """The mentions in such labels. `keys` are those of the names that a heading may hold."""
        table, first = self.table, self.names[0]
        if self.kind.tallies or len(self.names) > 1:
            read = _read_counts if self.kind.tallies else partial(Table.holds, words=YES)
            values = np.stack([read(table, name) for name in self.names], axis=1)
            return matrix_mentions(values, first, classes_in_headings(self.names, keys))
        mask = to_tensor(table.columns[first]).astype(bool)
        return matrix_mentions(mask, first, classes or [*map(str, range(mask.shape[1]))])

    def cells(self) -> Mentions:
        """Each cell as one mention."""
        table, name = self.table, self.names[0]
        coded = table.text(name).dictionary_encode()
        cells = strings(map(without_pictures, coded.dictionary.to_pylist()))
        if self.kind.ranks:
            cells = pc.replace_substring_regex(cells, r"\s*>+\s*", ";")
        codes = coded.indices.to_numpy()
        # The pattern is slow to compile, so lengths come first.
        if flags(pc.greater(pc.binary_length(cells), MOST_NAME_CHARACTERS)).any():
            long = matches(cells, f"[^{CELL_MARKS}]{{{MOST_NAME_CHARACTERS + 1}}}")
            why = f"is past the limit of {MOST_NAME_CHARACTERS} characters for a class's name."
            table.refuse_cells(name, long[codes], why)
        return Mentions(name, len(table), np.arange(len(table)), codes, cells.to_pylist())

    def statements(self, mentions: Mentions) -> list[StatementColumn]:
        """What the column says, given the classes that it names."""
        kind = self.kind
        if kind.source == Source.COMPLEMENTARY:
            return [as_complementary(mentions)]
        if kind.source == Source.ANSWER:
            rejections = [StatementColumn(mentions, Source.ANSWER, False)]
            return rejections if kind.rules_out else _answered(self, mentions)
        if kind.voters:
            return as_votes(mentions, None, kind.ranks)
        return as_candidates(mentions, kind.source, self.options.by is not None)

    def abstains(self, cell: str, classes: Collection[str]) -> bool:
        """Whether a cell says nothing. Only --abstain silences a class; `classes` are keys."""
        given = [as_word(value) for value in self.options.abstain]
        if not (given or self.kind.voters or self.options.by):
            return False
        # In a log, −1 may well be a class.
        word, usual_words = as_word(cell), (*ABSTAINS, *GAPS) if self.kind.voters else ("abstain",)
        usual = word in usual_words and not (given and word == "-1")
        return word in given or (usual and class_key(cell) not in classes)

    def declared(self) -> list[str]:
        """The classes that an ARFF file's header lists for it, and no cell names."""
        cells = self.table.columns[self.names[0]]
        is_nominal = self.table.format == "arff" and pa.types.is_dictionary(cells.type)
        if self.is_by_class or not is_nominal:
            return []
        unused = {*trimmed(cells.dictionary).to_pylist()} - {*self.cells().names}
        plain = (name for name in unused if not may_be_gap(name) and not {*";|!"} & {*name})
        return [name for name in plain if not self.abstains(name, ())]

    @cached_property
    def answers(self) -> tuple[Bools, Bools, Bools]:
        """The lines whose suggestion got a yes, those with a no, and those that were skipped."""
        table, options = self.table, self.options
        name = table.column(options.answer or "", "--answer")
        own = {word.strip().lower(): True for word in options.yes}
        if both := [word for word in options.no if word.strip().lower() in own]:
            raise InputError(f"{shown(both[0])} is given to both --yes and --no.")
        meanings = ANSWER_WORDS | own | {word.strip().lower(): False for word in options.no}
        meanings |= dict.fromkeys(map(as_word, options.abstain))
        coded = pc.utf8_lower(table.text(name)).dictionary_encode()
        words = [without_pictures(word) for word in coded.dictionary.to_pylist()]
        codes = coded.indices.to_numpy()
        why = "Write yes or no, or leave the cell empty. --yes and --no name a log's own words."
        table.refuse_cells(name, ~np.isin(words, [*meanings])[codes], f"is no answer. {why}")
        yes, no = (np.array([meanings[w] is side for w in words])[codes] for side in (True, False))
        return yes, no, np.isin(words, SKIPS)[codes]


def _answered(column: LabelColumn, mentions: Mentions) -> list[StatementColumn]:
    table, suggested, (yes, no, _) = column.table, mentions.split()[0], column.answers
    orphans = (yes | no) & (np.bincount(suggested.rows, minlength=len(table)) == 0)
    why = "is no suggested class, but there is an answer. Fill one in, or clear the answer."
    table.refuse_cells(suggested.argument, orphans, why)
    audit, final = (read_marks(table, name) for name in marking_columns(table))
    chances = _read_propensities(column, (yes | no) & ~audit & ~final)
    ours = any(marking_columns(table))  # A sheet of `ask`, or a review's answers.
    questions = (
        (Source.ANSWER, False, ~audit & ~final),
        (Source.ANSWER, True, ~audit & final),
        (Source.AUDIT, False, audit),
    )
    return [
        StatementColumn(answered, source, is_yes, trusted=sure, propensity=chances, is_chosen=ours)
        for source, sure, asked in questions
        for is_yes, lines in ((True, yes), (False, no))
        for answered in [suggested.only((asked & lines)[suggested.rows])]
    ]


TRUE_CLASS = LabelKind(Source.TRUE, one_class=True)
KINDS = {
    "--not": LabelKind(Source.COMPLEMENTARY, rules_out=True),
    "--rejected": LabelKind(Source.ANSWER, rules_out=True),
    "--one-of": LabelKind(Source.PARTIAL),
    "--is": TRUE_CLASS,
    "--truth": TRUE_CLASS,
    "--counts": LabelKind(Source.TRUE, spreads=True, tallies=True),
    "--votes": LabelKind(Source.TRUE, voters=True, spreads=True),
    "--ranked": LabelKind(Source.TRUE, voters=True, ranks=True),
    "--suggested": LabelKind(Source.ANSWER, one_class=True),
}


def label_columns(table: Table, options: LabelOptions) -> list[LabelColumn]:
    """The columns that name classes. Suggestions come last."""
    if (options.suggested is None) != (options.answer is None):
        raise InputError("--suggested and --answer go together: name a column with each.")
    if options.propensity is not None and options.suggested is None:
        raise InputError("--propensity is the chance of a suggestion, so it needs --suggested.")
    columns = []
    for flag in filter(KINDS.__contains__, options.by_flag):
        kind, own, names = KINDS[flag], table, named_by(table, options.by_flag[flag], flag)
        if kind.spreads and len(names) == 1 and (spread := _spread(table, names[0])):
            own, names = spread, list(spread.columns)
        ticks = not kind.voters and names[1:] and all(own.holds(n, YES + NO).all() for n in names)
        sets = [names] if names and (kind.tallies or ticks) else [[name] for name in names]
        columns += [LabelColumn(own, options, flag, kind, one) for one in sets]
    return columns


def marking_columns(table: Table) -> tuple[str | None, str | None]:
    """The columns that mark a log's audits, and a review's final answers."""
    audit = table.find("ruleout_audit") or table.find("audit")  # Beside its own, ours has a prefix.
    return audit, our_columns(table.columns).get("final")


def read_marks(table: Table, name: str | None) -> Bools:
    """The lines that one of those marks."""
    if name is None:
        return np.zeros(len(table), dtype=bool)
    why = f"{shown(name)} is neither true nor false, and only true marks a line."
    table.warn_of_rows(~table.holds(name, YES + NO), why)
    return table.holds(name, YES)


def as_word(cell: str) -> str:
    return plain_name(cell.replace("−", "-")).lower()


def _spread(table: Table, name: str) -> Table | None:
    """A column of equally long lists, as a column for each place, counted from 0."""
    coded = table.text(name).dictionary_encode()
    cells, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    lists = [written_list(cell, gaps=True) if cell else [] for cell in cells]
    lengths = np.array([len(one or ()) for one in lists])
    if None in lists or (width := int(lengths.max())) < 2:
        return None
    why = f"is shorter than other lists, which have {width:,} entries. Fill its gaps with -1."
    table.refuse_cells(name, (lengths % width > 0)[codes], why)
    places = zip(*(one or [""] * width for one in lists), strict=True)
    columns = {f"{name}_{index}": strings(place).take(codes) for index, place in enumerate(places)}
    return replace(table, columns=columns)


def _read_counts(table: Table, name: str) -> Floats:
    values = np.where(table.holds(name, [*GAPS, "-"]), 0, read_numbers(table.text(name)))
    why = "is no number of votes. --counts takes a column for each class."
    table.refuse_cells(name, ~is_count(values), why)
    return values


def _read_propensities(column: LabelColumn, needed: Bools) -> Floats | None:
    """Each line's chance of its suggestion, which the `needed` lines must have."""
    if column.options.propensity is None:
        return None
    table, name = column.table, column.table.column(column.options.propensity, "--propensity")
    chances, _ = parse_columns(table, {name: ColumnFormat("number")})[name]
    why = "is no propensity, which is the chance of the suggestion: above 0, at most 1."
    table.refuse_cells(name, (chances <= 0) | (chances > 1) | (np.isnan(chances) & needed), why)
    return chances
