"""`Schema`: the columns that a model takes, and the one way from any `X` to `Columns`."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ruleout._arrays import Array
from ruleout._features.columns import Columns
from ruleout._features.kinds import cell_kinds
from ruleout._features.values import as_categories, as_strings, date_features, typed_frame
from ruleout._io.cells import is_nested, is_tensor
from ruleout._io.formats import ColumnFormat
from ruleout._io.frames import series_cells
from ruleout._io.limits import LARGEST_NUMBER
from ruleout._io.model_records import stored
from ruleout._io.table import Table, counted
from ruleout._messages import did_you_mean, listed, shown
from ruleout.errors import InputError

_MOST_DENSE_COLUMNS = 512
# The kinds of dtype that hold a kind of column's values, and need no parsing.
_PARSED = {"number": "biuf", "date": "M"}


def _migrate(fields: dict[str, Any], version: int) -> None:
    if version < 3:
        for name in ("formats", "id", "group", "array"):
            fields.setdefault(name, None)


@stored("schema", _migrate)
@dataclass(frozen=True)
class Schema:
    """The columns that a model takes.

    Attributes:
        form: "table", "wide" (a sparse matrix that stays sparse) or "images".
        kinds: Each column's kind, by name. Columns without names are numbered.
        named: Whether columns are found by name, and not by position.
        shape: One row's shape.
        formats: How the numbers and dates were written. None in a model that was fitted on a
            DataFrame or an array before format 3, which takes their words exactly as they are.
        id: The column that told the items apart, where the rows came from `read`.
        group: The column that held their groups.
        array: The column that held the images' pixels.
    """

    form: str
    kinds: dict[str, str]
    named: bool
    shape: list[int]
    formats: dict[str, ColumnFormat] | None
    id: str | None = None
    group: str | None = None
    array: str | None = None

    @property
    def columns(self) -> dict[str, str]:
        """Each kind, by its column's name in the table that was read."""
        return self.kinds if self.array is None else {self.array: "image"}

    @classmethod
    def of(cls, x: Any, kinds: Mapping[Any, str] | None = None) -> "Schema":
        """Infer the schema of rows that came through `as_rows`. `kinds` overrides the cells."""
        if 0 in x.shape[1:]:
            raise InputError(
                f"X has 0 feature(s) (shape={x.shape}) while a minimum of 1 is required."
            )
        if x.ndim > 2:
            return cls("images", {"image": "image"}, False, list(x.shape[1:]), {})
        if sparse.issparse(x) and x.shape[1] > _MOST_DENSE_COLUMNS:
            return cls("wide", {"matrix": "number"}, False, [x.shape[1]], {})
        frame, given = _frame(x), {str(name): kind for name, kind in (kinds or {}).items()}
        names = frame.columns.map(str)
        if names.has_duplicates:
            raise InputError(f"X has several columns named {listed(names[names.duplicated()])}.")
        for name in given.keys() - names:
            raise InputError(f"X has no column {shown(name)}.{did_you_mean(name, names)}")
        numeric = np.array([dtype.kind in _PARSED["number"] for dtype in frame.dtypes])
        doubtful = ~numeric | names.isin(given)
        table = _cells(frame.iloc[:, doubtful].set_axis(names[doubtful], axis=1))
        for name, cells in table.columns.items():
            if given.get(name) != "text" and (is_nested(cells) or is_tensor(cells)):
                raise InputError(
                    f"Column {shown(name)} of X holds lists or other collections, but each cell of "
                    "the argument must be a string or a number. ruleout.read(X) spreads them over "
                    "columns."
                )
        _, inferred, formats = cell_kinds(table, given)
        named = not all(isinstance(name, int | np.integer) for name in frame.columns)
        return cls("table", dict.fromkeys(names, "number") | inferred, named, [len(names)], formats)

    def parse(self, x: Any) -> Any:
        """The model's columns of rows that came through `as_rows`, each as values of its kind."""
        x = self._select(x)
        if self.form != "table" or self._is_numeric(x):
            return x
        frame = _frame(x).set_axis(list(self.kinds), axis=1).reset_index(drop=True)
        unparsed = {
            name: kind
            for (name, kind), dtype in zip(self.kinds.items(), frame.dtypes, strict=True)
            if dtype.kind not in _PARSED.get(kind, "")
            and (kind in _PARSED or self.formats is not None)
        }
        formats = copy.deepcopy(self.formats or {})  # Parsing adds stray words to them.
        for name, values in typed_frame(_cells(frame[list(unparsed)]), unparsed, formats)[
            0
        ].items():
            frame[name] = values
        return frame

    def read(self, x: Any) -> Columns:
        """Sort parsed rows by kind of column."""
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
        names = [name for name, kind in self.kinds.items() if kind == "number"]
        if self._is_numeric(x):
            values = x.toarray() if sparse.issparse(x) else np.asarray(x)
            _check_finite(values, names)
            return Columns(values if values.dtype.kind in "iuf" else values.astype(np.float64))
        # Taking these together is far quicker than a column at a time, which tells on one row.
        _check_finite(values := x[names].to_numpy(np.float64, na_value=np.nan), names)
        columns, numbers, each_number = Columns(nothing), [nothing], iter(values.T)
        for name, kind in self.kinds.items():
            if kind == "number":
                numbers.append(next(each_number)[:, None])
            elif kind == "date":
                numbers.append(date_features(x[name]))
            elif kind == "category":
                columns.categories.append(as_categories(x[name]))
            else:
                (columns.texts if kind == "text" else columns.images).append(as_strings(x[name]))
        columns.numbers = np.hstack(numbers)
        return columns

    def _is_numeric(self, x: Any) -> bool:
        """Whether the model takes only numbers, and NumPy holds these as such."""
        dtypes = {*x.dtypes} if isinstance(x, pd.DataFrame) else {x.dtype}
        plain = all(isinstance(one, np.dtype) and one.kind in _PARSED["number"] for one in dtypes)
        return plain and {*self.kinds.values()} == {"number"}

    def _select(self, x: Any) -> Any:
        """The model's columns, in its order and shape."""
        if self.named and isinstance(x, pd.DataFrame) and x.columns.inferred_type != "integer":
            position = {str(name): index for index, name in enumerate(x.columns)}
            if missing := [name for name in self.kinds if name not in position]:
                extra = position.keys() - self.kinds.keys()
                raise InputError(
                    f"X lacks the column{'s' if missing[1:] else ''} {listed(missing)}, which the "
                    f"model needs.{did_you_mean(missing[0], extra)} An empty column will do."
                )
            if x.columns.tolist() != list(self.kinds):
                x = x.iloc[:, [position[name] for name in self.kinds]]
        if self.form == "images" and x.ndim == 2 and x.shape[1] == np.prod(self.shape):
            x = np.asarray(x).reshape(-1, *self.shape)
        if list(x.shape[1:]) == self.shape:
            return x
        if x.ndim == 2 and self.form != "images":
            raise InputError(
                f"X has {x.shape[1]} features, but RuleOutClassifier is expecting {self.shape[0]} "
                "features as input. Reshape your data to a row each; one row of a DataFrame is "
                "X.iloc[[0]]."
            )
        raise InputError(
            f"Each row of X has shape {x.shape[1:]}, but the model takes {tuple(self.shape)}."
        )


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
    frame = pd.DataFrame(x.toarray() if sparse.issparse(x) else x, copy=False)
    return frame.infer_objects() if x.dtype == object else frame


def _cells(frame: pd.DataFrame) -> Table:
    columns = {name: series_cells(frame[name]) for name in frame.columns}
    return Table("X", "frame", columns, counted(len(frame), 0))


def _check_finite(values: Array, names: list[str] | None) -> None:
    """Refuse infinity. NaN is a gap in a table, whose columns have `names`, but not in an image."""
    if values.dtype.kind != "f":
        return
    for start in range(0, len(values), 4096):
        part = values[start : start + 4096]
        sizes = np.abs(part, dtype=np.promote_types(part.dtype, np.float32))
        bad = ~(sizes <= LARGEST_NUMBER) if names is None else sizes > LARGEST_NUMBER
        if bad.any():
            row, column, *_ = np.argwhere(bad)[0]
            if names is None:
                raise InputError(f"Image {start + row} of X holds NaN or infinity. Fill it in.")
            raise InputError(
                f"Row {start + row} of column {shown(names[column])} is {part[row, column]}: "
                f"infinity, or past the limit of {LARGEST_NUMBER:g}. Correct it, or make it NaN."
            )
