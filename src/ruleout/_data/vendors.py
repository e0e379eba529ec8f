"""The layouts of labelling tools' exports, and of our own answers files.

A table that has a tool's marks is that tool's export, whichever option reads its labels. The
tool's own columns are then no features, and a line that it calls void holds no label.
"""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from ruleout._io.cells import column_key
from ruleout._io.table import Table


@dataclass(frozen=True, eq=False)
class Vendor:
    """One tool's export. Headings are patterns, and match whatever their case and spacing.

    Attributes:
        marks: The ways to recognise it. Each is a few headings that must all be there.
        own: The headings of its bookkeeping. They cover the fields inside those columns too.
        void: For each of its status fields, the values that withdraw a label.
        by: The column or path of its annotators.
        id: The column that ties an item's lines together.
        wrappers: The fields of its objects that only wrap a label.
        question: The field that names the question which an object answers.
        exact: Whether the marks' case counts, as they are common words.
        mixed: Whether nothing tells a question's column from one of the item's.
        review_fields: Whether it also writes the fields that are usual beside answers in JSON.
    """

    marks: list[str] = field(default_factory=list)
    own: str = ""
    void: Mapping[str, str] = field(default_factory=dict)
    by: str = ""
    id: str = ""
    wrappers: str = ""
    question: str = ""
    exact: bool = False
    mixed: bool = False
    review_fields: bool = False


_LAYOUTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
VENDORS = [Vendor(**layout) for layout in _LAYOUTS.values()]
_REVIEW_FIELDS = (
    "meta|score|priority|spans|tokens|options|accept|config|flagged|timestamp|annotator(_id)?"
    "|reviewer|session(_id)?|view_id"
)

# The column by which `ask` and `review` tie an item's lines together, where the table has no id.
OUR_ID = "ruleout_id"
# What `review` writes after a row's own cells.
_OUR_LABELS = ("suggested", "answer", "audit", "ruled_out")
OUR_COLUMNS = (*_OUR_LABELS, "proposed", "final", "picked", "by", OUR_ID)
_OUR_HEADING = re.compile(f"(?:ruleout_)*({'|'.join(OUR_COLUMNS)})")


def our_columns(names: Iterable[str]) -> dict[str, str]:
    """What each of `OUR_COLUMNS` is called among these names. Empty unless they hold answers."""
    ours: dict[str, str] = {}

    def complete() -> bool:
        return "ruled_out" in ours or ours.keys() >= {*_OUR_LABELS[:3]}

    for name in names:
        if (match := _OUR_HEADING.fullmatch(name)) and (ours or match[1] in _OUR_LABELS):
            ours[match[1]] = name
        elif not complete():  # Those were the table's own.
            ours.clear()
    return ours if complete() else {}


def vendors_of(table: Table) -> Mapping[Vendor, list[str]]:
    """The tools whose export this is, and the columns that show it."""
    return _recognise(tuple(table.columns))


@lru_cache(maxsize=16)
def _recognise(names: tuple[str, ...]) -> dict[Vendor, list[str]]:
    marked = {}
    for vendor in VENDORS:
        for marks in vendor.marks:
            tests = [re.compile(m).fullmatch if vendor.exact else _test(m) for m in marks.split()]
            if all(columns := [next(filter(test, names), "") for test in tests]):
                marked[vendor] = columns
    return marked


def bookkeeping(table: Table, suggested: str | None) -> Callable[[str], bool]:
    """The test of whether a column of this table, or a field in one, is no part of the item."""
    patterns = [vendor.own for vendor in vendors_of(table)]
    if table.format == "pictures":
        patterns.append("folder")
    if suggested:  # Any table of answers to suggestions is a log too.
        patterns.append("_.*")
    is_review = suggested and table.format.startswith("json")
    if is_review or any(vendor.review_fields for vendor in vendors_of(table)):
        patterns.append(_REVIEW_FIELDS)
    guessed = (suggested or "").endswith("prediction")
    guesses = re.compile("(?is)(ruleout_)?(confidence|p_.*)" if guessed else "(?!)")
    is_own = _test(rf"(?:{'|'.join(patterns) or '(?!)'})(?:\..*)?")
    ours = {name for role, name in our_columns(table.columns).items() if role not in _OUR_LABELS}
    return lambda name: bool(name in ours or is_own(name) or guesses.fullmatch(name))


def void_words(vendors: Iterable[Vendor] = VENDORS) -> dict[str, set[str]]:
    """For each status field of these tools, the values that withdraw a label."""
    words: dict[str, set[str]] = {}
    for vendor in vendors:
        for status, values in vendor.void.items():
            words.setdefault(status, set()).update(values.split())
    return words


def status_columns(table: Table, words: Mapping[str, set[str]]) -> dict[str, set[str]]:
    """The columns whose headings end in one of those fields, with its values."""
    endings = {_key(status): values for status, values in words.items()}
    return {
        name: values
        for ending, values in endings.items()
        for name in table.columns
        if _key(name).endswith(ending)
    }


def columns_that_void(table: Table) -> list[str]:
    """Any tool's status columns, and if there are any, those that tell the tool."""
    statuses = list(status_columns(table, void_words()))
    return statuses and statuses + [name for own in vendors_of(table).values() for name in own]


def own_status_columns(table: Table) -> dict[str, set[str]]:
    """Those that the tool which exported the table wrote."""
    statuses = status_columns(table, void_words(vendors_of(table)))
    is_own = bookkeeping(table, None)
    return {name: words for name, words in statuses.items() if is_own(name)}


def _test(pattern: str) -> Callable[[str], object]:
    """Whether a heading matches the pattern, whatever its case and spacing."""
    compiled = re.compile(re.sub(r"(?<=[\w)+*])_", "", pattern), re.IGNORECASE | re.DOTALL)
    return lambda name: compiled.fullmatch(_key(name))


@lru_cache(maxsize=2**16)
def _key(name: str) -> str:
    """A heading without its case and spacing, which a spreadsheet's user may have changed."""
    return re.sub(r"(?<=.)[ _]", "", column_key(name))
