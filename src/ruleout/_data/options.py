"""What the user says of a table's columns. The command line takes its options from these."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeAlias

from ruleout.errors import InputError

Names: TypeAlias = str | Iterable[str]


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
    """

    is_flag: ClassVar[str] = "--is"

    not_: tuple[str, ...] = ()
    is_: tuple[str, ...] = ()
    one_of: tuple[str, ...] = ()
    suggested: str | None = None
    answer: str | None = None
    classes: str | None = None
    skip_contradictions: bool = False

    @property
    def names(self) -> list[str]:
        """Every column named."""
        pair = [name for name in (self.suggested, self.answer) if name is not None]
        return [*self.not_, *self.is_, *self.one_of, *pair]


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
    """

    id: str | None = None
    group: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    text: tuple[str, ...] = ()
    category: tuple[str, ...] = ()
    image: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """Every column named."""
        keys = [name for name in (self.id, self.group) if name is not None]
        return [*keys, *self.drop, *self.keep, *self.text, *self.category, *self.image]


def from_keywords(given: Mapping[str, Any]) -> tuple[LabelOptions, ColumnOptions]:
    """Python's keywords as the options of the same names."""

    def option(name: str, default: Any) -> Any:
        value = given[name]
        if value is None or isinstance(value, bool):
            return value or default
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
