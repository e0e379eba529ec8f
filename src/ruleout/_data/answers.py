"""Yeses and noes to suggestions, and the audits among them."""

import re

import numpy as np
import pyarrow.compute as pc

from ruleout._arrays import Bools
from ruleout._data.bookkeeping import status_columns
from ruleout._data.label_columns import NO, YES
from ruleout._data.options import LabelOptions
from ruleout._io.cells import as_text, flags, is_text, matches, strings, trimmed
from ruleout._io.formats import GAPS
from ruleout._io.table import Table
from ruleout._labels.build import ANSWERS
from ruleout._labels.classes import Mentions
from ruleout._labels.columns import StatementColumn
from ruleout._labels.statements import Source
from ruleout._messages import shown, warn
from ruleout.errors import InputError

SKIPS = ("skip", "skipped", "ignore", "ignored")
_ANSWERS = {**dict.fromkeys([*GAPS, *SKIPS]), **ANSWERS, "accepted": True, "rejected": False}
_ANSWERS |= {"t": True, "f": False}
_ANSWER_NAME = re.compile(r"(?i)answer|verdict|decision|correct|accepted|rejected")


def read_answers(
    table: Table, suggested: Mentions, request: LabelOptions
) -> tuple[list[StatementColumn], Bools]:
    """The yeses and the noes, from audits and from other questions; and the audits skipped."""
    answer = table.column(request.answer or "", "--answer")
    own = {word.strip().lower(): True for word in request.yes}
    if both := [word for word in request.no if word.strip().lower() in own]:
        raise InputError(f"{shown(both[0])} is given to both --yes and --no.")
    meanings = _ANSWERS | own | {word.strip().lower(): False for word in request.no}
    coded = pc.utf8_lower(table.text(answer)).dictionary_encode()
    words, codes = coded.dictionary.to_pylist(), coded.indices.to_numpy()
    if unknown := [at for at, word in enumerate(words) if word not in meanings]:
        row = int(np.argmax(codes == unknown[0]))
        raise InputError(
            f"{table.at(row, answer)}: {shown(table.text(answer)[row].as_py())} is no answer. "
            "Write yes or no, or leave the cell empty. --yes and --no name a log's own words."
        )
    yes, no = (np.array([meanings[w] is side for w in words])[codes] for side in (True, False))
    if (orphans := np.setdiff1d(np.flatnonzero(yes | no), suggested.rows)).size:
        raise InputError(
            f"{table.at(orphans[0], suggested.argument)}: there is an answer, but no suggested "
            "class. Fill one in, or clear the answer."
        )
    audit = _audited(table)
    parts = []
    for source, asked in ((Source.ANSWER, ~audit), (Source.AUDIT, audit)):
        for keeps, answered in ((True, yes), (False, no)):
            parts.append(
                StatementColumn(suggested.only((asked & answered)[suggested.rows]), source, keeps)
            )
    # A question that was skipped, or left blank though a later one wasn't, counts in the bounds.
    reached = audit & (yes | no | np.isin(words, SKIPS)[codes])
    skipped = audit & ~(yes | no) & (np.cumsum(reached[::-1])[::-1] > 0)
    return parts, skipped


def warn_of_unused_answers(table: Table, request: LabelOptions, features: list[str]) -> None:
    """Warn where a review log's suggestions seem to be taken for labels, without their answers."""
    if request.answer is not None or len(request.names) != 1 or request.one_of:
        return
    # Where labellers chose from a list, the log's answer only says whether a line stands.
    chosen = table.find(request.names[0])
    statuses = status_columns(table) if chosen and matches(table.text(chosen), r"^\[").any() else []
    for name in [name for name in features if name not in statuses]:
        cells = table.columns.get(name)
        if cells is None or not (_ANSWER_NAME.search(name) or is_text(cells)):
            continue
        words = set(pc.utf8_lower(trimmed(as_text(cells[:200]))).to_pylist())
        said = {word for word in words if _ANSWERS.get(word) is not None}
        plainly = _ANSWER_NAME.search(name) or any(word.startswith("reject") for word in said)
        if said and plainly and words <= _ANSWERS.keys():
            warn(
                f"{table.file}: column {shown(name)} looks like answers to suggestions, which no "
                f"option reads. For a review log, pass --suggested {shown(request.names[0])} "
                f"--answer {shown(name)} in place of {'--not' if request.not_ else '--is'}. "
                "--keep silences this."
            )
            return


def audit_column(table: Table) -> str | None:
    """The column that marks audits. `ask` prefixes its name where the table has its own `audit`."""
    return table.find("ruleout_audit") or table.find("audit")


def _audited(table: Table) -> Bools:
    """The rows that were drawn at random to measure a model."""
    if (name := audit_column(table)) is None:
        return np.zeros(len(table), dtype=bool)
    text = pc.utf8_lower(table.text(name))
    if not (clear := flags(pc.is_in(text, strings([*YES, *NO])))).all():
        row = int(np.argmin(clear))
        warn(f"{table.at(row, name)}: only true marks an audit, not {shown(text[row].as_py())}.")
    return flags(pc.is_in(text, strings(YES)))
