"""Build `Labels` from what users know."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Array, Bools
from ruleout._labels.classes import (
    Mentions,
    as_cells,
    class_array,
    mentions,
    sorted_classes,
    warn_of_lookalikes,
)
from ruleout._labels.labels import Labels, gather, statements
from ruleout._labels.statements import Source
from ruleout._messages import listed, shown
from ruleout.errors import InputError

ANSWERS: dict[str, bool | None] = {
    **dict.fromkeys(["yes", "y", "true", "1", "1.0", "accept"], True),
    **dict.fromkeys(["no", "n", "false", "0", "0.0", "reject"], False),
    **dict.fromkeys(["", "ignore", "skip"], None),
}


def labels(
    not_: Any = None,
    *,
    is_: Any = None,
    one_of: Any = None,
    suggested: Any = None,
    answer: Any = None,
    classes: Iterable[Any] | None = None,
) -> Labels:
    """Gather what is known of each row. Statements on one row unite; `None` and NaN say nothing.

    Args:
        not_: A class or a collection of classes a row, which the row is not. Or a boolean n×K
            array, sparse matrix or DataFrame that is true where a class is ruled out.
        is_: The true class.
        one_of: Candidates, one of which is true, in the forms that `not_` takes.
        suggested: A class that was put to someone.
        answer: Their yes or no to `suggested`: a boolean, or a word such as "yes" or "reject".
        classes: All classes, in the order to keep. By default, those that the labels name, sorted.

    Returns:
        The `Labels`, which `fit` and the estimates take as `y`.

    Example:
        >>> import ruleout
        >>> y = ruleout.labels(suggested=["cat", "dog", "fox"], answer=["no", "yes", "no"])
        >>> y.sizes.tolist()
        [1, 2, 1]
    """
    if (suggested is None) != (answer is None):
        raise InputError("suggested and answer go together: pass both.")
    order = None if classes is None else class_array(classes)
    said: list[tuple[Mentions, Source, bool]] = []
    for values, name, source in (
        (not_, "not_", Source.DRAWN),
        (one_of, "one_of", Source.SHORTLIST),
    ):
        if values is not None:
            masked = _mask_mentions(values, name, order)
            if masked and order is None:
                order = class_array(masked.names)
            said.append((masked or mentions(values, name), source, source is Source.SHORTLIST))
    if is_ is not None:
        said.append((mentions(is_, "is_").one_a_row(), Source.TRUE, True))
    if suggested is not None:
        yeses, noes = _answered(mentions(suggested, "suggested").one_a_row(), answer)
        said += [(yeses, Source.ANSWER, True), (noes, Source.ANSWER, False)]
    if not said:
        raise InputError("No labels were given. Pass not_, is_, one_of, or suggested and answer.")
    _check_lengths({column.argument: column.n_rows for column, _, _ in said})
    if order is None:
        order = sorted_classes(name for column, _, _ in said for name in column.names)
    if len(order) == 0:
        raise InputError("There is no usable label: every cell is blank. Label some rows.")
    if len(order) == 1:
        raise InputError(
            f"The labels name only one class, {shown(order[0])}, and a classifier needs two or "
            "more. List all the classes: ruleout.labels(..., classes=[...])."
        )
    if classes is None:
        warn_of_lookalikes(order)
    parts = [
        statements(column.rows, column.columns(order), column.n_rows, order, source, keeps)
        for column, source, keeps in said
    ]
    return _without_contradictions(gather(parts))


def as_labels(y: Any, classes: Array | None = None) -> Labels:
    """Any accepted form of `y` as `Labels`, over `classes` where they are given."""
    if isinstance(y, Labels):
        same = classes is None or y.classes.tolist() == classes.tolist()
        return y if classes is None or same else y._over(classes)
    return labels(not_=y, classes=classes)


def _without_contradictions(y: Labels) -> Labels:
    """Refuse rows that rule out every class."""
    rows = np.flatnonzero(y.sizes == len(y.classes))
    if rows.size:
        raise InputError(
            f"Every class is ruled out in row{'s' * (rows.size > 1)} {listed(rows)} (counted from "
            f"0). Correct the labels there, or list the class that is missing from "
            f"{listed(y.classes)}."
        )
    return y


def _check_lengths(lengths: dict[str, int]) -> None:
    if len(set(lengths.values())) > 1:
        told = ", ".join(f"{name} has {n:,}" for name, n in lengths.items())
        raise InputError(f"The lengths differ: {told}. Give each one entry a row; None is a gap.")


def _mask_mentions(values: Any, argument: str, classes: Array | None) -> Mentions | None:
    """The mentions in a matrix with a column a class; None if `values` is no such matrix."""
    names = None
    if sparse.issparse(values):
        matrix = values
    else:
        matrix = as_cells(values, argument)
        if isinstance(matrix, list):
            first = matrix[0] if matrix else None
            if not isinstance(first, list | tuple | np.ndarray):
                return None
            # Up to two of 0 and 1 could as well be classes. More would repeat one, so are a mask.
            flags = len(first) > 2 and all(cell in (0, 1) for cell in first)
            if not flags and np.array(first).dtype != bool:
                return None
            if len({np.size(row) for row in matrix}) > 1:
                raise InputError(f"The rows of the mask {argument} differ in length.")
            matrix = np.array(matrix)
        if matrix.ndim != 2 or matrix.shape[1] < 2:
            return None
        if matrix.dtype != bool:
            matrix = np.where(pd.isna(matrix), 0, matrix) if matrix.dtype.kind in "fO" else matrix
            if not ((matrix == 0) | (matrix == 1)).all():
                return None
            matrix = matrix.astype(bool)
        if isinstance(values, pd.DataFrame):
            names = class_array(values.columns).tolist()
    n_rows, width = matrix.shape
    if names is None:
        names = list(range(width)) if classes is None else classes.tolist()
        if len(names) != width:
            raise InputError(
                f"The mask {argument} has {width} columns, but there are {len(names)} classes. "
                "Give it one column a class."
            )
    rows, codes = matrix.nonzero()
    return Mentions(argument, n_rows, rows, codes, names)


def _answered(suggested: Mentions, answer: Any) -> tuple[Mentions, Mentions]:
    """The suggestions that got a yes, and those that got a no."""
    cells = as_cells(answer, "answer")
    _check_lengths({"suggested": suggested.n_rows, "answer": len(cells)})
    words = pd.Series(cells, dtype=object).map(str, na_action="ignore").fillna("")
    words = words.astype(str).str.strip().str.lower()
    if (unknown := ~words.isin(ANSWERS)).any():
        row = int(np.argmax(unknown))
        raise InputError(f"Row {row} of answer is {shown(cells[row])}. Write yes, no, or nothing.")
    meaning = words.map(ANSWERS).to_numpy()
    if orphans := np.setdiff1d(np.flatnonzero(pd.notna(meaning)), suggested.rows).tolist():
        raise InputError(
            f"Row {orphans[0]} has an answer but no suggested class. Fill one in, or clear the "
            "answer."
        )

    def those(chosen: Bools) -> Mentions:
        kept = chosen[suggested.rows]
        return replace(suggested, rows=suggested.rows[kept], codes=suggested.codes[kept])

    return those(np.equal(meaning, True)), those(np.equal(meaning, False))
