"""Choose the rows to ask about: those that teach a model most, or an audit's."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from ruleout._active.reserve import RESERVED, lots
from ruleout._active.strategy import QueryStrategy
from ruleout._arrays import Bools, Ints
from ruleout._data.answers import SKIPS
from ruleout._data.dataset import Dataset
from ruleout._fitted import Fitted
from ruleout._io.cells import flags, strings
from ruleout._labels.build import as_labels, labels
from ruleout._messages import check_count, check_length, warn
from ruleout.errors import InputError


def choose_questions(
    model: Any,
    X: Any,
    y: Any = None,
    n: int = 100,
    random_state: int | None = 0,
    *,
    audit: bool = False,
) -> pd.DataFrame:
    """Choose up to `n` questions "is this row of this class?", best first and one a row.

    Args:
        model: A fitted classifier, with `classes_` and `predict_proba`.
        X: The rows to choose from. Of a `Dataset`, a tenth is kept for audits until the rest
            runs out, and nothing is asked that its labels settle or that was skipped.
        y: What is already ruled out for them, in any form that `fit` takes.
        n: How many questions.
        random_state: The seed; None gives other questions each time.
        audit: Ask about the predictions for random rows that the model wasn't trained on, so that
            the answers measure it.

    Returns:
        The columns `row` (a position in `X`, or in a `Dataset`'s table), `suggested` and
        `probability`, the model's chance of a yes.

    Example:
        >>> import ruleout
        >>> X = [[0], [1], [2], [5], [8], [9], [10]]
        >>> y = ruleout.labels(is_=["small"] * 3 + [None] + ["large"] * 3)
        >>> model = ruleout.RuleOutClassifier().fit(X, y)
        >>> ruleout.choose_questions(model, X, y, n=1)["row"].tolist()
        [3]
    """
    check_count("The number of questions", n)
    if isinstance(X, Dataset) and y is None:
        X = model._view(X)
        y = X._labelled(may_be_blank=True)
    p, rng = model.predict_proba(X), np.random.default_rng(random_state)
    if audit:
        rows = _to_audit(model, X, n, rng)
        columns = p[rows].argmax(axis=1)
    else:
        y = labels(np.zeros(p.shape, dtype=bool), classes=model.classes_) if y is None else y
        check_length(len(p), len(y := as_labels(y, model.classes_)), "y")
        strategy = QueryStrategy(p, y, rows_learned(model))
        p = strategy.probabilities
        rows, columns = (
            _to_teach(X, strategy, n, rng) if isinstance(X, Dataset) else strategy.best(n, rng)
        )
    return pd.DataFrame(
        {
            "row": X._rows[rows] if isinstance(X, Dataset) else rows,
            "suggested": model.classes_[columns],
            "probability": p[rows, columns],
        }
    )


def rows_learned(model: Any) -> int:
    """About how many rows a model was trained on; 0 where it doesn't say."""
    return len(model._model.hashes) if isinstance(model, Fitted) else 0


def _to_teach(
    data: Dataset, strategy: QueryStrategy, n: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    table, items = data._scan.table, data._items.of_row[data._rows]
    passed = np.zeros(len(data), dtype=bool)
    for log in data._logs:
        if log.request.answer is not None:
            words = pc.utf8_lower(log.table.text(log.table.column(log.request.answer, "--answer")))
            passed |= np.isin(items, log.items[flags(pc.is_in(words, strings(SKIPS)))])
    if not (strategy.unsettled & ~passed).any():
        raise InputError(
            f"{table.file} leaves nothing to ask: every row's class is known or was skipped. "
            "Give rows without labels."
        )
    reserved = _reserved(data)
    first = strategy.best(n, rng, ~passed & ~reserved)
    rest = strategy.best(n - len(first[0]), rng, ~passed & reserved)
    return np.concatenate([first[0], rest[0]]), np.concatenate([first[1], rest[1]])


def _to_audit(model: Fitted, X: Any, n: int, rng: np.random.Generator) -> Ints:
    """Random rows that the model wasn't trained on, the reserved ones first."""
    file, seen = X._source.first.file if isinstance(X, Dataset) else "X", model._trained_on(X)
    rows = rng.permutation(len(seen))
    if seen.all():
        warn(f"The model was trained on every row of {file}, so this audit may flatter it.")
    elif seen.any():
        rows = rows[~seen[rows]]
        reserved = _reserved(X)[rows] if isinstance(X, Dataset) else np.zeros(len(rows), bool)
        rows = rows[np.argsort(~reserved, kind="stable")]
        if min(n, len(rows)) > reserved.sum():
            warn(
                f"The audit leaves out the {seen.sum():,} rows of {file} that the model was "
                "trained on. If those were the hard ones, as chosen questions are, it may "
                "flatter the model."
            )
    return rows[:n]


def _reserved(data: Dataset) -> Bools:
    pieces = [data.X] if data._scan.is_whole else data.X
    return np.concatenate([lots(piece, data._schema.kinds) for piece in pieces]) < RESERVED
