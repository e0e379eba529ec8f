"""Selection matrices: Q[y, j] is the chance that a row of class y gets the label "not j"."""

from typing import Any

import numpy as np
import pandas as pd

from ruleout._arrays import Array, Floats
from ruleout._messages import check_choice, listed, shown
from ruleout.errors import InputError

GAO_SHARES = {"set1": (0.75, 0.24, 0.01), "set2": (0.66, 0.24, 0.10), "set3": (0.45, 0.30, 0.25)}
_ROUNDING = 0.02


def selection_matrix(name: str, n_classes: int = 10, random_state: int | None = 0) -> Floats:
    """Give the matrix that `simulate` draws from.

    Args:
        name: "uniform", or Gao and Zhang's "set1", "set2" or "set3", which need 10 classes.
        n_classes: K.
        random_state: The seed that `simulate` is given.

    Returns:
        Q (K, K), with a row for each true class.

    Example:
        >>> import ruleout
        >>> ruleout.selection_matrix("uniform", 3)[0].tolist()
        [0.0, 0.5, 0.5]
    """
    check_choice("selection", name, ["uniform", *GAO_SHARES])
    if name == "uniform":
        return (1 - np.eye(n_classes)) / (n_classes - 1)
    if n_classes != 10:
        raise InputError(f"Gao and Zhang's {name} is defined for 10 classes, not {n_classes}.")
    rng = np.random.default_rng(None if random_state is None else [random_state, 1])
    matrix = np.zeros((10, 10))
    for true in range(10):
        wrong = rng.permutation(np.delete(np.arange(10), true))
        matrix[true, wrong] = np.repeat(GAO_SHARES[name], 3) / 3
    return matrix


def checked_matrix(matrix: Any, classes: Array) -> Floats:
    """A user's Q in the order of `classes`. A DataFrame is matched by its row and column names."""
    if isinstance(matrix, pd.DataFrame) and not isinstance(matrix.columns, pd.RangeIndex):
        matrix = _by_name(matrix, classes)
    try:
        q = np.array(matrix, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"The selection matrix must hold numbers: {error}") from error
    k = len(classes)
    if q.shape != (k, k):
        raise InputError(
            f"The selection matrix has shape {q.shape}, but {k} classes need ({k}, {k}): a row "
            "for each true class, a column for each class ruled out."
        )
    sums = q.sum(axis=1)
    bad = ~(q >= 0).all(axis=1) | ~(np.abs(sums - 1) <= _ROUNDING)
    if bad.any():
        row = int(np.argmax(bad))
        raise InputError(
            f"The selection matrix's row for class {shown(classes[row])} must hold chances from 0 "
            f"to 1 that sum to 1, but its least is {q[row].min():g} and its sum {sums[row]:g}. "
            "Rows are true classes: divide each by its sum, or transpose the matrix."
        )
    return q / sums[:, None]


def _by_name(frame: pd.DataFrame, classes: Array) -> pd.DataFrame:
    names = [str(name) for name in classes]
    frame = frame.rename(columns=str)
    if isinstance(frame.index, pd.RangeIndex) and set(frame.index.map(str)) != set(names):
        frame = frame.set_axis(frame.columns) if frame.shape[0] == frame.shape[1] else frame
    frame = frame.rename(index=str)
    for side, headings in (("columns", frame.columns), ("rows", frame.index)):
        if sorted(headings) != sorted(names):
            raise InputError(
                f"The selection matrix's {side} are {listed(headings)}, but the classes are "
                f"{listed(names)}. Give it one row and one column a class."
            )
    return frame.loc[names, names]
