"""What `X` looked like in `fit`, and reading any later `X` the same way."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Array
from ruleout._features import values as typed
from ruleout._features.columns import Columns
from ruleout._features.kinds import column_kinds
from ruleout._io.formats import ColumnFormat
from ruleout._io.model_records import stored
from ruleout._messages import did_you_mean, listed, shown
from ruleout.errors import InputError

_MOST_DENSE_COLUMNS = 512
_LARGEST = 1e30


@stored("schema")
@dataclass(frozen=True)
class Schema:
    """The columns that a model takes.

    Attributes:
        form: "table", "wide" (a sparse matrix that stays sparse) or "images".
        kinds: Each column's kind, by name. Columns without names are numbered.
        named: Whether columns are found by name, and not by position.
        shape: One row's shape.
        formats: How the numbers and dates were written, where the rows came from `read`.
        id: The column that told the items apart there.
        group: The column that held their groups.
        array: The column that held the images' pixels.
    """

    form: str
    kinds: dict[str, str]
    named: bool
    shape: list[int]
    # A checkpoint knows its fit by the `repr` of the fields above.
    formats: dict[str, ColumnFormat] | None = field(default=None, repr=False)
    id: str | None = field(default=None, repr=False)
    group: str | None = field(default=None, repr=False)
    array: str | None = field(default=None, repr=False)

    @property
    def columns(self) -> dict[str, str]:
        """Each kind, by its column's name in the table that was read."""
        return self.kinds if self.array is None else {self.array: "image"}

    @classmethod
    def of(cls, x: Any, kinds: Mapping[Any, str] | None = None) -> "Schema":
        """The schema of rows that came through `as_rows`."""
        if 0 in x.shape[1:]:
            raise InputError(
                f"X has 0 feature(s) (shape={x.shape}) while a minimum of 1 is required."
            )
        if x.ndim > 2:
            return cls("images", {"image": "image"}, False, list(x.shape[1:]))
        if sparse.issparse(x) and x.shape[1] > _MOST_DENSE_COLUMNS:
            return cls("wide", {"matrix": "number"}, False, [x.shape[1]])
        frame = _frame(x)
        names = frame.columns.map(str)
        if names.has_duplicates:
            raise InputError(f"X has several columns named {listed(names[names.duplicated()])}.")
        named = not all(isinstance(name, int | np.integer) for name in frame.columns)
        return cls("table", column_kinds(frame, kinds), named, [frame.shape[1]])

    def read(self, x: Any) -> Columns:
        """Sort rows that came through `as_rows` by kind of column."""
        if self.named and isinstance(x, pd.DataFrame) and x.columns.inferred_type != "integer":
            x = self._own_columns(x)
        if self.form == "images" and x.ndim == 2 and x.shape[1] == np.prod(self.shape):
            x = np.asarray(x).reshape(-1, *self.shape)
        if list(x.shape[1:]) != self.shape:
            if x.ndim == 2 and self.form != "images":
                raise InputError(
                    f"X has {x.shape[1]} features, but RuleOutClassifier is expecting "
                    f"{self.shape[0]} features as input. Reshape your data to a row each; "
                    "one row of a DataFrame is X.iloc[[0]]."
                )
            raise InputError(
                f"Each row of X has shape {x.shape[1:]}, but the model takes {tuple(self.shape)}."
            )
        nothing = np.empty((x.shape[0], 0))
        if self.form == "images":
            _check_finite(x, None)
            return Columns(nothing, images=[x if x.ndim == 4 else x[..., None]])
        if self.form == "wide":
            wide = sparse.csr_array(x, dtype=np.float32)
            if (bad := np.flatnonzero(~np.isfinite(wide.data))).size:
                raise InputError(
                    f"Row {np.searchsorted(wide.indptr, bad[0], 'right') - 1} of X holds NaN or "
                    f"infinity in column {wide.indices[bad[0]]}, and a sparse matrix has no gaps."
                )
            return Columns(nothing, wide=wide)
        return self._table(x)

    def _own_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        if (names := frame.columns.tolist()) == list(self.kinds):
            return frame
        position = {str(name): at for at, name in enumerate(names)}
        if missing := [name for name in self.kinds if name not in position]:
            extra = [name for name in position if name not in self.kinds]
            raise InputError(
                f"X lacks the column{'s' * (len(missing) > 1)} {listed(missing)}, which the model "
                f"was trained on.{did_you_mean(missing[0], extra)} An empty column will do."
            )
        return frame.iloc[:, [position[name] for name in self.kinds]]

    def _table(self, x: Any) -> Columns:
        frame = x if isinstance(x, np.ndarray) and x.dtype.kind in "biuf" else _frame(x)
        types = [x.dtype] * x.shape[1] if isinstance(frame, np.ndarray) else frame.dtypes.tolist()
        plain = [
            kind == "number" and isinstance(dtype, np.dtype) and dtype.kind in "biuf"
            for kind, dtype in zip(self.kinds.values(), types, strict=True)
        ]
        if all(plain):
            values = frame if isinstance(frame, np.ndarray) else frame.to_numpy()
            values = values if values.dtype.kind in "iuf" else values.astype(np.float64)
            _check_finite(values, list(self.kinds))
            return Columns(values)
        frame = _frame(frame)
        # Taking these together is far quicker than a column at a time, which tells on one row.
        together = frame.iloc[:, plain].to_numpy(np.float64)
        _check_finite(together, list(compress(self.kinds, plain)))
        ready = iter(together.T)
        columns = Columns(np.empty((len(frame), 0)))
        numbers = [columns.numbers]
        for at, (name, kind) in enumerate(self.kinds.items()):
            if plain[at]:
                numbers.append(next(ready)[:, None])
                continue
            column = frame.iloc[:, at]
            if kind == "number":
                numbers.append(typed.numbers(column, name)[:, None])
                _check_finite(numbers[-1], [name])
            elif kind == "date":
                numbers.append(typed.dates(column, name))
            elif kind == "category":
                columns.categories.append(typed.categories(column, name))
            else:
                (columns.texts if kind == "text" else columns.images).append(typed.texts(column))
        columns.numbers = np.hstack(numbers)
        return columns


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
        raise InputError(
            "The rows of X differ in shape. Pass images of mixed sizes as paths."
        ) from error
    if array.ndim == 1:
        if len(array) and (array.dtype.kind in "biuf" or _holds_numbers(array)):
            raise InputError(
                "X is a 1-D array of numbers, or its rows differ in length. Reshape your data: "
                "X.reshape(-1, 1) for one column, or X.reshape(1, -1) for one row."
            )
        return array[:, None]
    if array.ndim > 2 and array.dtype == object:
        array = array.astype(np.float32)
    if array.ndim not in (2, 3, 4) or (array.ndim > 2 and array.dtype.kind not in "biuf"):
        raise InputError(
            f"X has shape {array.shape}. Pass a table (n, d), texts (n,) or images (n, H, W[, C])."
        )
    return array


def _holds_numbers(cells: Array) -> bool:
    return all(isinstance(cell, int | float | list | tuple | np.generic) for cell in cells) and (
        not isinstance(cells[0], str)
    )


def _frame(x: Any) -> pd.DataFrame:
    if isinstance(x, pd.DataFrame):
        return x
    return pd.DataFrame(x.toarray() if sparse.issparse(x) else x, copy=False)


def _check_finite(values: Array, names: list[str] | None) -> None:
    """Refuse infinity. NaN is a gap in a table, whose columns have `names`, but not in an image."""
    if values.dtype.kind != "f":
        return
    for start in range(0, len(values), 4096):
        part = values[start : start + 4096]
        sizes = np.abs(part, dtype=np.promote_types(part.dtype, np.float32))
        bad = ~(sizes <= _LARGEST) if names is None else sizes > _LARGEST
        if bad.any():
            row, column, *_ = np.argwhere(bad)[0]
            if names is None:
                raise InputError(f"Image {start + row} of X holds NaN or infinity. Fill it in.")
            raise InputError(
                f"Row {start + row} of column {shown(names[column])} is {part[row, column]}: "
                f"infinity, or past the limit of {_LARGEST:g}. Correct it, or make it a gap (NaN)."
            )
