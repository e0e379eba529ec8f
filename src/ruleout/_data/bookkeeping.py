"""What a labelling log says of the labelling, and not of the items.

There is one rule. A table that has a log's marks is that log, whichever label option reads it.
The log's own columns are then no features, and a line that it calls void holds no label.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from ruleout._arrays import Ints
from ruleout._data.options import LabelOptions
from ruleout._io.cells import column_key, flags, strings, text_of
from ruleout._io.table import Table
from ruleout._messages import listed, shown, warn


class _Log(NamedTuple):
    marks: str  # Columns that only such a log has. `|` sets off other ways to tell it.
    own: str  # A pattern for its own columns, which covers the fields inside them too.
    exact: bool = False  # Whether the marks' case counts, as they are common words.
    mixed: bool = False  # Whether nothing tells a question's column from one of the item's.


_REVIEW = (
    "meta|score|priority|spans|tokens|options|accept|config|flagged|timestamp|annotator(_id)?"
    "|reviewer|session(_id)?|view_id"
)
_LOGS = {
    "Label Studio": _Log("data annotations|data completions", r"(?!data\b).+"),
    "Label Studio, flat": _Log(
        "annotation_id annotator|annotation_id lead_time|annotator lead_time",
        "id|annotation_id|annotator|(cre|upd)ated_at|lead_time|agreement|was_cancelled|status",
        mixed=True,
    ),
    "doccano": _Log(
        "id text label Comments|annotation_approver", "id|comments|annotation_approver|meta", True
    ),
    "Prodigy": _Log(
        "_input_hash|_task_hash|_view_id|options accept", f"_.+|answer|versions|sessions|{_REVIEW}"
    ),
    "Argilla": _Log(
        "_server_id|fields responses",
        r"id|_server_id|status|(insert|updat)ed_at|(.+\.)?(responses|suggestions?)",
    ),
    "Argilla 1": _Log(
        "annotation_agent|prediction_agent",
        "id|status|(annota|predic)tion(_agent)?|multi_label|explanation|event_timestamp|metrics",
    ),
    "spaCy": _Log("text cats", "tokens|ents|sents|spans|meta"),
    "Mechanical Turk": _Log(
        "HITId WorkerId|HITId AssignmentId",
        r"HIT\w+|\w*Assignment\w+|WorkerId|Title|Description|Keywords|Reward|Expiration|Requester\w+"
        r"|(Creation|Accept|Submit|(Auto)?Approval|Rejection)Time|\w+(InSeconds|ApprovalRate|HITs)"
        "|Answer|Approve|Reject",
    ),
    "Zooniverse": _Log(
        "classification_id subject_data|classification_id workflow_id",
        r"classification_id|(user|workflow)_\w+|created_at|gold_standard|expert|metadata"
        r"|annotations|subject_ids|subject_data\.retired",
    ),
    "WRENCH": _Log("data weak_labels", "id|label|weak_labels"),
}
_VOID = {
    "answer": ("reject", "ignore"),
    "AssignmentStatus": ("rejected",),
    "was_cancelled": ("true",),
    "status": ("discarded", "draft"),
}
# The column by which `ask` and `review` tie an item's lines together, where the table has no id.
OUR_ID = "ruleout_id"
# What `review` writes after a row's own cells.
LABEL_COLUMNS = ("suggested", "answer", "audit", "ruled_out")
OUR_COLUMNS = (*LABEL_COLUMNS, "proposed", "by", OUR_ID)
_OURS = re.compile(f"(?:ruleout_)*({'|'.join(OUR_COLUMNS)})")


def our_columns(names: Iterable[str]) -> dict[str, str]:
    """What each of `OUR_COLUMNS` is called among these names. Empty unless they hold answers."""
    found: dict[str, str] = {}

    def whole() -> bool:
        return "ruled_out" in found or found.keys() >= {*LABEL_COLUMNS[:3]}

    for name in names:
        if (ours := _OURS.fullmatch(name)) and (found or ours[1] in LABEL_COLUMNS):
            found[ours[1]] = name
        elif not whole():  # Those were the table's own.
            found.clear()
    return found if whole() else {}


def bookkeeping(table: Table, suggested: str | None) -> Callable[[str], bool]:
    """The test of whether a column of this table, or a field in one, is no part of the item."""
    own = [log.own for log in _LOGS.values() if _marks(table, log)]
    own += ["folder"] * (table.format == "pictures")
    of_logs = _any_of([re.sub(r"(?<=[^|])_", "", pattern) for pattern in own])
    review = ["_.*", *[_REVIEW] * table.format.startswith("json")] * bool(suggested)
    review += ["(ruleout_)?(confidence|p_.*)"] * (suggested or "").endswith("prediction")
    of_answers = _any_of(review)  # Any table of answers to suggestions is a log too.
    ours = {name for role, name in our_columns(table.columns).items() if role not in LABEL_COLUMNS}
    return lambda name: bool(name in ours or of_answers(name) or (own and of_logs(_key(name))))


def _any_of(patterns: list[str]) -> Callable[[str], object]:
    return re.compile(rf"(?is)(?:{'|'.join(patterns) or '(?!)'})(?:\..*)?").fullmatch


@lru_cache(maxsize=2**16)
def _key(name: str) -> str:
    """A heading without its case and spacing, which a spreadsheet's user may have changed."""
    return re.sub(r"(?<=.)[ _]", "", column_key(name))


def mixes_questions(table: Table) -> bool:
    """Whether it is a log in which any column may hold the answers to a question."""
    return any(log.mixed and _marks(table, log) for log in _LOGS.values())


def status_columns(table: Table) -> list[str]:
    """The columns in which a log may call a line void."""
    if not any(_marks(table, log) for log in _LOGS.values()):
        return []
    is_own = bookkeeping(table, None)
    return [name for name in table.columns if _void_words(name) and is_own(name)]


def telling_columns(table: Table) -> list[str]:
    """Those, and the marks that they go by."""
    statuses = status_columns(table)
    return statuses and [*statuses, *(n for log in _LOGS.values() for n in _marks(table, log))]


def standing_lines(table: Table, statuses: list[str], request: LabelOptions) -> Ints:
    """The lines that none of these columns calls void."""
    stands, named = np.ones(len(table), dtype=bool), {*map(table.find, request.columns)}
    for name in [name for name in statuses if name in table.columns and name not in named]:
        words = _void_words(name)
        if request.not_ or request.rejected:  # A rejection is then the very label.
            words.discard("reject")
        text = pc.utf8_lower(table.text(name))
        if (void := flags(pc.is_in(text, strings(words)))).any():
            warn(
                f"{table.file}, {table.rows(np.flatnonzero(void), 5)}: {shown(name)} is "
                f"{listed(pc.unique(text.filter(void)).to_pylist())}, so no label is taken there."
            )
            stands &= ~void
    return np.flatnonzero(stands)


def is_void(statement: Mapping[str, Any]) -> bool:
    """Whether a nested statement says that it was cancelled or discarded."""
    fields = ("was_cancelled", "status")
    return any(text_of(statement.get(field)).lower() in _VOID[field] for field in fields)


def _void_words(name: str) -> set[str]:
    field = _key(name).rpartition(".")[2]
    return {word for status, words in _VOID.items() if _key(status) == field for word in words}


def _marks(table: Table, log: _Log) -> list[str]:
    key = str if log.exact else _key
    names = {key(name): name for name in table.columns}
    ways = ([names.get(key(mark), "") for mark in way.split()] for way in log.marks.split("|"))
    return next(filter(all, ways), [])
