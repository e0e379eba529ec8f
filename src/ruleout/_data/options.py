"""What the user says of a table's columns. The command line takes its options from these."""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, TypeAlias

from ruleout.errors import InputError

Names: TypeAlias = str | Iterable[str]
_REPEATING = ("not_", "one_of", "is_", "rejected", "votes", "ranked", "counts")
_SINGLE = ("suggested", "answer", "propensity", "by")


@dataclass(frozen=True)
class LabelOptions:
    """The columns that hold each kind of statement, as the user named them.

    Args:
        not_: The column of classes that the row is not. May repeat.
        is_: The column of true classes.
        one_of: The column of candidates, one of which is true.
        suggested: The column of classes that were suggested.
        answer: The column of yeses and noes to those suggestions.
        classes: All classes, as a,b,c or a file of names, where the labels don't name them all.
        skip_contradictions: Set aside rows whose labels rule out every class.
        skip_unreadable: Train and measure without the rows whose picture can't be read.
        labels: A file that holds the label columns, a line a statement. --id joins it. May repeat.
        by: The column of who or what made the line's statement.
        votes: A column for each person, rule or model, or one of lists. A cell holds a class,
            !class, a list, or scores by class as JSON; a blank or -1 abstains.
        ranked: A column for each voter, whose lists have the likeliest class first.
        counts: A column for each class, with its number of votes.
        abstain: The cell that says nothing, in place of -1. May repeat.
        otherwise: The class that rows lean to when no rule fires on them.
        rejected: The column of suggestions that were turned down.
        yes: The log's own word for a yes. May repeat.
        no: The log's own word for a no. May repeat.
        trusted: A person, rule or label column that is always right. May repeat.
        label_errors: The share of wrong labels; or auto, the default, to estimate it.
        propensity: The column of chances with which the suggested classes were suggested.
        rename: OLD=NEW renames a class in every label column, and can merge two. May repeat.
    """

    is_flag: ClassVar[str] = "--is"

    not_: tuple[str, ...] = ()
    is_: tuple[str, ...] = ()
    one_of: tuple[str, ...] = ()
    suggested: str | None = None
    answer: str | None = None
    classes: str | None = None
    skip_contradictions: bool = False
    skip_unreadable: bool = False
    labels: tuple[str, ...] = ()
    by: str | None = None
    votes: tuple[str, ...] = ()
    ranked: tuple[str, ...] = ()
    counts: tuple[str, ...] = ()
    abstain: tuple[str, ...] = ()
    otherwise: str | None = None
    rejected: tuple[str, ...] = ()
    yes: tuple[str, ...] = ()
    no: tuple[str, ...] = ()
    trusted: tuple[str, ...] = ()
    label_errors: str = "auto"
    propensity: str | None = None
    rename: tuple[str, ...] = ()

    @property
    def by_flag(self) -> dict[str, tuple[str, ...]]:
        """The columns that each option names."""
        flags = "--not", "--one-of", self.is_flag, "--rejected", "--votes", "--ranked", "--counts"
        named = {flag: getattr(self, name) for flag, name in zip(flags, _REPEATING, strict=True)}
        return named | {f"--{n}": (getattr(self, n),) for n in _SINGLE if getattr(self, n)}

    @property
    def names(self) -> list[str]:
        """Every column of labels that is named."""
        return replace(self, by=None, propensity=None).columns

    @property
    def columns(self) -> list[str]:
        """Those, and the columns of labellers and of propensities."""
        return [name for names in self.by_flag.values() for name in names]

    @property
    def renames(self) -> dict[str, str]:
        """Each old class's new name. A name may hold the sign too, as `<=50K` does."""
        renames: dict[str, str] = {}
        for rule in self.rename:
            sides = re.fullmatch("(.+?) = (.+)", rule) or re.fullmatch("(.*?[^<>=])=(.+)", rule)
            if sides is None or not all(map(str.strip, sides.groups())):
                raise InputError(f"--rename takes OLD=NEW, such as cards=billing, not {rule!r}.")
            old, new = map(str.strip, sides.groups())
            if renames.setdefault(old, new) != new:
                raise InputError(f"--rename gives {old!r} two names. Keep one.")
        return renames

    @property
    def files(self) -> list[str | None]:
        """All that may be files to read."""
        arrays = [name for name in self.names if name.lower().endswith(".npy")]
        return [self.classes, *self.labels, *arrays]

    def only(self, wanted: Callable[[str], bool]) -> "LabelOptions":
        """With only some of the columns. A suggestion and its answer go together."""
        kept: dict[str, Any] = {n: tuple(filter(wanted, getattr(self, n))) for n in _REPEATING}
        if not all(map(wanted, filter(None, [self.suggested, self.answer]))):
            kept |= {"suggested": None, "answer": None, "propensity": None}
        return replace(self, **kept, by=self.by if self.by and wanted(self.by) else None)


class TruthOptions(LabelOptions):
    """The same, for a command whose `--truth` stands for `--is`."""

    is_flag = "--truth"


@dataclass(frozen=True)
class ColumnOptions:
    """The columns that aren't plain features, as the user named them.

    Args:
        id: Rows that share a value in this column are one item, with the labels of them all.
        group: Rows that share a value in this column stay on one side of every split.
        drop: A column that is no feature. May repeat, or be a pattern such as `note_*`.
        keep: A column that is a feature, though it looks like an ID or bookkeeping.
        text: A column of free text.
        category: A column of categories, though it looks like numbers or text.
        image: A column of paths to images, from the table's folder.
        time: The column of dates on which the rows arose. It is no feature.
        weight: The column of how much each row counts in training. It is no feature.
    """

    id: str | None = None
    group: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    image: tuple[str, ...] = ()
    time: str | None = None
    weight: str | None = None

    @property
    def names(self) -> list[str]:
        """Every column named."""
        keys = [name for name in (self.id, self.group, self.time, self.weight) if name is not None]
        return [*keys, *self.drop, *self.keep, *self.text, *self.category, *self.image]


def as_share(text: str) -> Any:
    """`0.05`, `0,05` or `5%` as a number. Other text stays, for its reader to judge."""
    text = text.strip().lower()
    try:
        return float(text.rstrip("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        return text


def from_keywords(given: Mapping[str, Any]) -> tuple[LabelOptions, ColumnOptions]:
    """Python's keywords as the options of the same names."""

    def option(name: str, default: Any) -> Any:
        value = given[name]
        if value is None or (isinstance(value, bool) and name not in ("abstain", "otherwise")):
            return value or default
        if name == "labels":  # Paths or DataFrames.
            return tuple(value) if isinstance(value, list | tuple) else (value,)
        if name == "rename" and isinstance(value, Mapping):
            return tuple(f"{old} = {new}" for old, new in value.items())
        several = isinstance(value, Iterable) and not isinstance(value, str | os.PathLike)
        values = [str(one) for one in value] if several else [str(value)]
        if isinstance(default, tuple):
            return tuple(values)
        if name == "classes" and several:
            return json.dumps(values)
        if len(values) != 1:
            raise InputError(f"{name} takes one column, and was given {len(values)}.")
        return values[0]

    labels, columns = (
        {field.name: option(field.name, field.default) for field in fields(options)}
        for options in (LabelOptions, ColumnOptions)
    )
    return LabelOptions(**labels), ColumnOptions(**columns)
