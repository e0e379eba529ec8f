"""`Rows`: an `X` of any size, read a part at a time."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Array, Ints
from ruleout._features.columns import Columns
from ruleout._features.schema import Schema
from ruleout._messages import shown
from ruleout.errors import InputError

_CELLS_AT_ONCE = 2**22
_MOST_ROWS_AT_ONCE = 8192
_CELLS_OF_AN_IMAGE_FILE = 4096


@dataclass(eq=False, repr=False)
class OnDisk:
    """An `X` that stays on disk. `read` gives the rows at sorted positions, as in any X."""

    n_rows: int
    read: Callable[[Ints], Any]

    def __len__(self) -> int:
        return self.n_rows

    def __getitem__(self, rows: Ints) -> Any:
        return self.read(rows)

    def __iter__(self) -> Iterator[Any]:
        """Every row, in pieces."""
        for start in range(0, len(self), _MOST_ROWS_AT_ONCE):
            yield self[np.arange(start, min(start + _MOST_ROWS_AT_ONCE, len(self)))]


@dataclass(frozen=True)
class Rows:
    """`X` and how to read it. `settings` are the fields of `Columns` that hold no rows."""

    x: Any
    schema: Schema
    settings: Mapping[str, Any]

    @classmethod
    def of(cls, X: Any, schema: Schema | None, kinds: Any = None, **settings: Any) -> Self:
        """Without a schema, one is inferred, with any `kinds` that are given."""
        if isinstance(X, OnDisk):
            return cls(X, schema or Schema.of(X[spread_rows(len(X), 2000)], kinds), settings)
        x = as_rows(X.tocsr() if sparse.issparse(X) else X)
        schema = schema or Schema.of(x, kinds)
        # Text is parsed whole, since any cell may settle how the others are written.
        if isinstance(x, pd.DataFrame) or x.dtype.kind not in "biuf":
            x = schema.parse(x)
        return cls(x, schema, settings)

    def __len__(self) -> int:
        return len(self.x) if isinstance(self.x, OnDisk) else self.x.shape[0]

    def take(self, rows: Ints) -> Columns:
        """The rows at these sorted, distinct positions."""
        x, parsed = self.x, isinstance(self.x, pd.DataFrame)
        if isinstance(x, OnDisk) or len(rows) < len(self):
            x = x.iloc[rows] if parsed else x[rows]
        columns = self.schema.read(x if parsed else self.schema.parse(x, rows), rows)
        return replace(columns, **self.settings)

    def in_pieces(self, n_classes: int = 1) -> Iterator[Columns]:
        """Every row, in order, in pieces that are small with their logits too."""
        files = list(self.schema.kinds.values()).count("image") * (self.schema.form == "table")
        cells = 0 if self.schema.form == "wide" else math.prod(self.schema.shape)
        cells = max(cells + files * _CELLS_OF_AN_IMAGE_FILE, n_classes)
        step = max(1, min(_MOST_ROWS_AT_ONCE, _CELLS_AT_ONCE // cells))
        for start in range(0, len(self), step):
            yield self.take(np.arange(start, min(start + step, len(self))))


def spread_rows(n: int, most: int) -> Ints:
    """At most so many of n positions, evenly spaced."""
    return np.arange(0, n, math.ceil(n / most))


def as_rows(x: Any) -> Any:
    """Any accepted `X` as a DataFrame, a sparse matrix, or an array of two to four axes."""
    if hasattr(x, "to_pandas"):
        x = x.to_pandas()
    if isinstance(x, list) and x and all(isinstance(row, Mapping) for row in x):
        x = pd.DataFrame(x)
    if isinstance(x, pd.Series):
        x = x.to_numpy() if x.name is None else x.to_frame()
    if not isinstance(x, pd.DataFrame) and not sparse.issparse(x):
        x = _array(x)
    kinds = {*x.dtypes} if isinstance(x, pd.DataFrame) else {x.dtype}
    if any(kind.kind == "c" for kind in kinds):
        raise InputError("Complex data not supported: split X into real and imaginary columns.")
    if x.shape[0] == 0:
        raise InputError(f"X has no rows: found 0 sample(s) (shape={x.shape}).")
    return x


def _array(x: Any) -> Array:
    if isinstance(x, str | bytes) or not (hasattr(x, "__len__") or hasattr(x, "__array__")):
        raise InputError(f"X must have one entry a row, but is {shown(x)}. Put it in a list.")
    try:
        # Text stays objects: NumPy would pad every string to the longest.
        first = x[0] if isinstance(x, list | tuple) and x else np.empty(0)
        array = np.asarray(x, dtype=None if hasattr(first, "__array_interface__") else object)
    except ValueError as error:
        raise InputError("The rows of X differ in shape. Give such images as paths.") from error
    if array.ndim == 1:
        numbers = all(isinstance(cell, int | float | list | tuple | np.generic) for cell in array)
        if len(array) and numbers and not isinstance(array[0], str):
            raise InputError(
                "X is 1-D, or its rows differ in length. Pad rows to one length. Reshape your data "
                "if 1-D: X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
            )
        return array[:, None]
    if array.ndim > 2 and array.dtype == object:
        array = array.astype(np.float32)
    if array.ndim not in (2, 3, 4) or (array.ndim > 2 and array.dtype.kind not in "biuf"):
        raise InputError(f"X of shape {array.shape} is no table, texts or images (n, H, W[, C]).")
    return array
