"""The layouts of labelling tools' exports, and of our own answers files.

A table that has a tool's marks is that tool's export, whichever option reads its labels. The
tool's own columns are then no features, and a line that it calls void holds no label.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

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
    """

    name: str
    marks: list[str]
    own: str
    void: Mapping[str, str] = field(default_factory=dict)
    by: str = ""
    id: str = ""
    wrappers: str = ""
    question: str = ""
    exact: bool = False
    mixed: bool = False


_TRUE = "true 1"
_STUDIO_VOID = {"was_cancelled": _TRUE, "skipped": _TRUE, "last_action": "rejected skipped"}
_REVIEW_FIELDS = (
    "meta|score|priority|spans|tokens|options|accept|config|flagged|timestamp|annotator(_id)?"
    "|reviewer|session(_id)?|view_id"
)
VENDORS = (
    Vendor(
        "Label Studio",
        ["data annotations|completions"],
        r"(?!data\b).+",
        _STUDIO_VOID | {"reviews.accepted": "false"},
        by=r"(.+\.)?completed_by(\.id)?",
        wrappers="choices labels value taxonomy",
        question="from_name",
    ),
    Vendor(
        "Label Studio, flat",
        ["annotation_id annotator|lead_time", "annotator lead_time"],
        "id|annotation_id|annotator|(cre|upd)ated_at|lead_time|agreement|was_cancelled|status"
        "|history|reviews|last_action|skipped|ground_truth",
        _STUDIO_VOID,
        mixed=True,
    ),
    Vendor(
        "doccano",
        ["id text|filename|data label|cats Comments", "annotation_approver"],
        "id|comments|annotation_approver|meta",
        wrappers="label",
        exact=True,
    ),
    Vendor(
        "Prodigy",
        ["_input_hash|_task_hash|_view_id", "options accept"],
        f"_.+|answer|versions|sessions|{_REVIEW_FIELDS}",
        {"answer": "reject ignore"},
        by="_annotator_id",
        id="_input_hash",
        wrappers="accept",
    ),
    Vendor(
        "Argilla",
        ["_server_id", "fields responses"],
        r"id|_server_id|status|(insert|updat)ed_at|(.+\.)?(responses|suggestions?)",
        {"status": "discarded draft"},
        by=r".+\.user_id",
    ),
    Vendor(
        "Argilla 1",
        ["annotation_agent|prediction_agent"],
        "id|status|(annota|predic)tion(_agent)?|multi_label|explanation|event_timestamp|metrics",
        {"status": "discarded draft"},
        by="annotation_agent",
    ),
    Vendor("Argilla 1, feedback", [".+-suggestion(-metadata)?"], ".+-suggestion.*|external_id"),
    Vendor("spaCy", ["text cats"], "tokens|ents|sents|spans|meta", wrappers="cats"),
    Vendor(
        "Mechanical Turk",
        ["HITId WorkerId|AssignmentId"],
        r"HIT\w+|\w*Assignment\w+|WorkerId|Title|Description|Keywords|Reward|Expiration|Requester\w+"
        r"|(Creation|Accept|Submit|(Auto)?Approval|Rejection)Time|\w+(InSeconds|ApprovalRate|HITs)"
        r"|Answer|Approve|Reject",
        {"AssignmentStatus": "rejected"},
        by="WorkerId",
        id="HITId",
    ),
    Vendor(
        "Toloka",
        ["INPUT:.+ (OUTPUT|GOLDEN|ASSIGNMENT):.+"],
        "(OUTPUT|GOLDEN|HINT|ASSIGNMENT|TASK|ACCEPT|CONFIDENCE):.+",
        {"status": "rejected skipped expired"},
        by="ASSIGNMENT:worker_id",
        id="ASSIGNMENT:task_id",
    ),
    Vendor(
        "CrowdFlower",
        ["_unit_id", "_tainted _worker_id"],
        "_.+|.+_gold|.+_gold_reason|.+:confidence",
        {"_tainted": _TRUE},
        by="_worker_id",
        id="_unit_id",
    ),
    Vendor(
        "Zooniverse",
        ["classification_id subject_data|workflow_id"],
        r"classification_id|(user|workflow)_\w+|created_at|gold_standard|expert|metadata"
        r"|annotations|subject_ids|subject_data\.retired",
        by="user_name",
        id="subject_ids",
        question="task",
    ),
    Vendor("WRENCH", ["data weak_labels"], "id|label|weak_labels"),
    Vendor(
        "Any other",
        [],
        "",
        {"status": "cancelled canceled"},
        by=r"(.+\.)?(users?|annotator(_id)?)|agent|reviewer|worker|labell?er",
        id="id",
    ),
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
        patterns.append(f"_.*|{_REVIEW_FIELDS}" if table.format.startswith("json") else "_.*")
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
    statuses, is_own = (
        status_columns(table, void_words(vendors_of(table))),
        bookkeeping(table, None),
    )
    return {name: words for name, words in statuses.items() if is_own(name)}


def _test(pattern: str) -> Callable[[str], object]:
    """Whether a heading matches the pattern, whatever its case and spacing."""
    compiled = re.compile(re.sub(r"(?<=[\w)+*])_", "", pattern), re.IGNORECASE | re.DOTALL)
    return lambda name: compiled.fullmatch(_key(name))


@lru_cache(maxsize=2**16)
def _key(name: str) -> str:
    """A heading without its case and spacing, which a spreadsheet's user may have changed."""
    return re.sub(r"(?<=.)[ _]", "", column_key(name))
