"""Choose the rows to ask about: those that teach a model most, or an audit's."""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ruleout._active.strategy import QueryStrategy
from ruleout._arrays import Array, Bools, Floats, Ints
from ruleout._data.dataset import Dataset
from ruleout._fitted import Fitted
from ruleout._labels.build import as_labels, labels
from ruleout._messages import check_count, check_length, warn
from ruleout.errors import InputError

# Chosen questions use up the hard rows, so an audit of whatever they leave would flatter the model.
# This share of the rows is therefore kept for audits.
AUDIT_SHARE = 0.1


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
        y = X.require_labels(may_be_blank=True)
    p, rng = model.predict_proba(X), np.random.default_rng(random_state)
    if audit:
        rows = _choose_to_audit(model, X, n, rng)
        columns = p[rows].argmax(axis=1)
    else:
        y = labels(np.zeros(p.shape, dtype=bool), classes=model.classes_) if y is None else y
        check_length(len(p), len(y := as_labels(y, model.classes_)), "y")
        strategy = QueryStrategy(p, y, rows_learned(model))
        p = strategy.probabilities
        if isinstance(X, Dataset):
            rows, columns = _choose_to_teach(X, strategy, n, rng)
        else:
            rows, columns = strategy.best(n, rng)
    return pd.DataFrame(
        {
            "row": X.first_rows[rows] if isinstance(X, Dataset) else rows,
            "suggested": model.classes_[columns],
            "probability": p[rows, columns],
        }
    )


def rows_learned(model: Any) -> int:
    """About how many rows a model was trained on; 0 where it doesn't say."""
    return len(model._model.hashes) if isinstance(model, Fitted) else 0


def _choose_to_teach(
    data: Dataset, strategy: QueryStrategy, n: int, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    if not (strategy.unsettled & ~data.skipped).any():
        raise InputError(
            f"{data.source.first.file} leaves nothing to ask: every row's class is known or was "
            "skipped. Give rows without labels."
        )
    reserved = _reserved(data)
    first = strategy.best(n, rng, ~data.skipped & ~reserved)
    rest = strategy.best(n - len(first[0]), rng, ~data.skipped & reserved)
    return np.concatenate([first[0], rest[0]]), np.concatenate([first[1], rest[1]])


def _choose_to_audit(model: Fitted, X: Any, n: int, rng: np.random.Generator) -> Ints:
    """Random rows that the model wasn't trained on, the reserved ones first."""
    file, seen = X.source.first.file if isinstance(X, Dataset) else "X", model._trained_on(X)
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
    pieces = [data.X] if data.scan.is_whole else data.X
    return np.concatenate([row_lots(piece, data.schema.kinds) for piece in pieces]) < AUDIT_SHARE


def row_lots(X: pd.DataFrame | Array, kinds: Mapping[str, str]) -> Floats:
    """A random number from 0 to 1 for each row, which comes from a hash of its content.

    So a row keeps it in any file and at any position. Equal rows get different numbers.
    """
    if isinstance(X, pd.DataFrame):
        frame = X[sorted(X.columns, key=str)]
        # The folder in a path depends on where the table lies.
        paths = [name for name in frame if kinds.get(name) == "image"]
        frame = frame.assign(**{n: frame[n].str.replace(r".*[/\\]", "", regex=True) for n in paths})
    else:
        frame = pd.DataFrame([zlib.crc32(row.tobytes()) for row in X])
    content = pd.util.hash_pandas_object(frame, index=False, categorize=False)
    repeat = content.groupby(content.to_numpy()).cumcount().to_numpy(np.uint64)
    return (pd.util.hash_array(content.to_numpy() + repeat) >> 11) / 2**53
