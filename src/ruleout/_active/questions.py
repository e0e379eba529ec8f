"""Pick a table's rows to ask about, and lay them out for someone to fill in."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ruleout._active.choice import QueryStrategy, rows_learned
from ruleout._active.reserve import RESERVED, lots
from ruleout._arrays import Bools, Ints
from ruleout._data.judged_set import JudgedSet
from ruleout._io.cells import flags, strings
from ruleout._io.table import Table
from ruleout._messages import warn
from ruleout.errors import InputError

_PASSED = ("skip", "skipped", "ignore", "ignored")


def to_teach(model: Any, found: JudgedSet, passed: Bools, n: int, seed: int) -> tuple[Ints, Ints]:
    """The items and classes to learn most from. Reserved items come only when others run out."""
    strategy = QueryStrategy(model.predict_proba(found.X), found.y, rows_learned(model))
    if not (strategy.unsettled & ~passed).any():
        raise InputError(
            f"{found.table.file} leaves nothing to ask: every row's class is known or was skipped. "
            "Give rows without labels."
        )
    reserved, rng = lots(found.X, model.feature_kinds_) < RESERVED, np.random.default_rng(seed)
    first = strategy.best(n, rng, ~passed & ~reserved)
    rest = strategy.best(n - len(first[0]), rng, ~passed & reserved)
    return np.concatenate([first[0], rest[0]]), np.concatenate([first[1], rest[1]])


def to_audit(model: Any, found: JudgedSet, n: int, seed: int) -> tuple[Ints, Ints]:
    """Random items that the model wasn't trained on, and its predictions for them."""
    file, seen = found.table.file, model._trained_on(found.X)
    items = np.random.default_rng(seed).permutation(len(seen))
    if seen.all():
        warn(f"The model was trained on every row of {file}, so this audit may flatter it.")
    elif seen.any():
        items = items[~seen[items]]
        reserved = lots(found.X, model.feature_kinds_)[items] < RESERVED
        items = items[np.argsort(~reserved, kind="stable")]
        if min(n, len(items)) > reserved.sum():
            warn(
                f"The audit leaves out the {seen.sum():,} rows of {file} that the model was "
                "trained on. If those were the hard ones, as chosen questions are, it may "
                "flatter the model."
            )
    items = items[:n]
    return items, model.predict_proba(found.X.take(items, axis=0)).argmax(axis=1)


def passed_over(table: Table, answer: str) -> Bools:
    """The rows whose question was skipped."""
    return flags(pc.is_in(pc.utf8_lower(table.text(answer)), strings(_PASSED)))


def question_sheet(
    table: Table, rows: Ints, filled: Mapping[str, list[str]], answer: str, all_rows: bool
) -> Table:
    """The `rows`, with the `filled` cells; and with `all_rows`, the table's other rows below.

    A row that already holds an answer is then there twice, so that the answer isn't lost.
    """
    rest = np.zeros(0, dtype=np.int64)
    if all_rows:
        unanswered = flags(pc.equal(table.text(answer), ""))
        rest = np.setdiff1d(np.arange(len(table)), rows[unanswered[rows]])
    sheet = table.take(np.concatenate([rows, rest]))
    ours = {
        name: strings([*cells, *table.text(name).take(rest).to_pylist()])
        for name, cells in filled.items()
    }
    return replace(sheet, columns={**sheet.columns, **ours})
