"""`Schema`: the columns that a model takes. Files, DataFrames and arrays get their kinds here."""

import copy
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from ruleout._arrays import Array, Floats, Ints
from ruleout._features.columns import Columns
from ruleout._io.cells import is_nested, is_tensor, is_text, sample_evenly
from ruleout._io.formats import ColumnFormat, parse_columns
from ruleout._io.limits import LARGEST_NUMBER
from ruleout._io.model_file import added_in, stored
from ruleout._io.source import PICTURE_SUFFIXES
from ruleout._io.table import Table, counted, series_cells
from ruleout._messages import check_choice, did_you_mean, listed, shown
from ruleout.errors import InputError

_MOST_DENSE_COLUMNS = 512
# The kinds of dtype that hold a kind of column's values, and need no parsing.
_PARSED = {"number": "biuf", "date": "M"}
KINDS = ("number", "category", "date", "text", "image")
_IMAGE_NAME = re.compile(rf"(?i)(?!\w+://).*(?:{'|'.join(map(re.escape, PICTURE_SUFFIXES))})")
_SAMPLE_WORDS = 2000
DATE_PARTS = 8
# The field of `Columns` that holds a column, and its places there.
Place = tuple[str, range]


@stored("schema", added_in(3, formats=None, id=None, group=None, array=None))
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

    @property
    def places(self) -> dict[str, Place]:
        """Where `read` puts each column of a table."""
        fields = {"category": "categories", "text": "texts", "image": "images"}
        places, ends = {}, dict.fromkeys([*fields.values(), "numbers"], 0)
        for name, kind in self.kinds.items():
            key, size = fields.get(kind, "numbers"), DATE_PARTS if kind == "date" else 1
            places[name] = key, range(ends[key], ends[key] + size)
            ends[key] += size
        return places

    def named_as(self, kind: str) -> list[str]:
        """The columns of one kind."""
        return [name for name, own in self.kinds.items() if own == kind]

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
        table = _cells(frame.set_axis(names, axis=1), names[doubtful], counted(len(frame), 0))
        for name, cells in table.columns.items():
            if given.get(name) != "text" and (is_nested(cells) or is_tensor(cells)):
                raise InputError(
                    f"Column {shown(name)} of X holds lists or other collections, but each cell of "
                    "the argument must be a string or a number. ruleout.read(X) spreads them."
                )
        _, inferred, formats = infer_kinds(table, given)
        named = not all(isinstance(name, int | np.integer) for name in frame.columns)
        return cls("table", dict.fromkeys(names, "number") | inferred, named, [len(names)], formats)

    def parse(self, x: Any, rows: Ints | None = None) -> Any:
        """The model's columns of rows that came through `as_rows`, each as values of its kind.

        `rows` has their positions, for messages, if they are a part of `X`.
        """
        x = self._select(x)
        if self.form != "table" or self._is_numeric(x):
            return x
        frame = _frame(x).reset_index(drop=True)
        frame.columns = pd.Index(self.kinds, object)
        unparsed = {
            name: kind
            for (name, kind), dtype in zip(self.kinds.items(), frame.dtypes, strict=True)
            if dtype.kind not in _PARSED.get(kind, "")
            and (kind in _PARSED or self.formats is not None)
        }
        table = _cells(frame, unparsed, counted(len(frame), 0) if rows is None else rows)
        formats = copy.deepcopy(self.formats or {})  # Parsing adds stray words to them.
        parsed = parse_table(table, unparsed, formats)[0]
        if len(unparsed) < len(self.kinds):
            frame[list(unparsed)] = parsed
            return frame
        return parsed

    def read(self, x: Any, rows: Ints | None = None) -> Columns:
        """Sort parsed rows by kind of column."""
        columns = Columns(np.empty((x.shape[0], 0)))
        rows = np.arange(len(columns)) if rows is None else rows
        if self.form == "images":
            _check_finite(x, None, rows)
            return replace(columns, images=[x if x.ndim == 4 else x[..., None]])
        if self.form == "wide":
            wide = sparse.csr_array(x, dtype=np.float32)
            for bad in np.flatnonzero(~np.isfinite(wide.data))[:1]:
                place = f"Row {rows[wide.tocoo().row[bad]]} of column {wide.indices[bad]}"
                raise InputError(f"{place} is NaN or infinity, and a sparse matrix has no gaps.")
            return replace(columns, wide=wide)
        names = self.named_as("number")
        if self._is_numeric(x):
            values = x.toarray() if sparse.issparse(x) else np.asarray(x)
            _check_finite(values, names, rows)
            return Columns(values if values.dtype.kind in "iuf" else values.astype(np.float64))
        # Taking these together is far quicker than a column at a time, which tells on one row.
        values = x[names].to_numpy(np.float64, na_value=np.nan) if names else columns.numbers
        _check_finite(values, names, rows)
        numbers, each_number = [columns.numbers], iter(values.T)
        for name, kind in self.kinds.items():
            if kind == "number":
                numbers.append(next(each_number)[:, None])
            elif kind == "date":
                numbers.append(date_features(x[name]))
            elif kind == "category":
                columns.categories.append(_as_categories(x[name]))
            else:
                (columns.texts if kind == "text" else columns.images).append(_as_strings(x[name]))
        return replace(columns, numbers=np.hstack(numbers))

    def _is_numeric(self, x: Any) -> bool:
        """Whether the model takes only numbers, and NumPy holds these as such."""
        return {*self.kinds.values()} == {"number"} and all(
            isinstance(dtype, np.dtype) and dtype.kind in _PARSED["number"]
            for dtype in ({*x.dtypes} if isinstance(x, pd.DataFrame) else {x.dtype})
        )

    def _select(self, x: Any) -> Any:
        """The model's columns, in its order and shape."""
        if self.named and isinstance(x, pd.DataFrame) and x.columns.inferred_type != "integer":
            position = {str(name): index for index, name in enumerate(x.columns)}
            if missing := [name for name in self.kinds if name not in position]:
                raise InputError(f"X lacks the columns {listed(missing)}, which the model needs.")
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
        raise InputError(f"A row of X has shape {x.shape[1:]}, and needs {tuple(self.shape)}.")


def _frame(x: Any) -> pd.DataFrame:
    if isinstance(x, pd.DataFrame):
        return x
    frame = pd.DataFrame(x.toarray() if sparse.issparse(x) else x, copy=False)
    return frame.infer_objects() if x.dtype == object else frame


def _cells(frame: pd.DataFrame, names: Iterable[str], rows: Ints) -> Table:
    return Table("X", "frame", {name: series_cells(frame[name]) for name in names}, rows)


def _check_finite(values: Array, names: list[str] | None, rows: Ints) -> None:
    """Refuse infinity. NaN is a gap in a table, whose columns have `names`, but not in an image."""
    if values.dtype.kind != "f":
        return
    for start in range(0, len(values), 4096):
        part = values[start : start + 4096]
        sizes = np.abs(part, dtype=np.promote_types(part.dtype, np.float32))
        bad = ~(sizes <= LARGEST_NUMBER) if names is None else sizes > LARGEST_NUMBER
        if bad.any():
            row, column, *_ = np.argwhere(bad)[0]
            number = rows[start + row]
            if names is None:
                raise InputError(f"Image {number} of X holds NaN or infinity. Fill it in.")
            raise InputError(
                f"Row {number} of column {shown(names[column])} is {part[row, column]}: "
                f"infinity, or past the limit of {LARGEST_NUMBER:g}. Correct it, or make it NaN."
            )


def infer_kinds(
    table: Table, given: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, str], dict[str, ColumnFormat]]:
    """Parse a table. Gives the values, each column's kind, and the formats of numbers and dates."""
    for kind in given.values():
        check_choice("kind of column", kind, KINDS)
    known = {name: given.get(name) or _evident_kind(table, name) for name in table.columns}
    frame, formats = parse_table(table, known, {})
    kinds = {
        name: kind or (formats[name].type if name in formats else _kind_of_words(frame[name]))
        for name, kind in known.items()
    }
    return frame, kinds, formats


def _evident_kind(table: Table, name: str) -> str | None:
    """The kind that needs no parsing: declared categories, or paths to pictures that exist."""
    cells = table.columns[name]
    if table.format in ("frame", "arff") and isinstance(cells, pa.DictionaryArray):
        return "category"
    sample = sample_evenly(table.text(name), 20).to_pylist() if is_text(cells) else []
    names = list(filter(_IMAGE_NAME.fullmatch, sample))
    # Paths that start from the wrong folder count too, so that they get an error that says so.
    existing = sum(bool(locate_file(table.folder, n) or locate_file(Path(), n)) for n in names)
    return "image" if existing > (0 if len(names) == len(sample) else len(sample) / 2) else None


def _kind_of_words(column: pd.Series) -> str:
    """Text where the cells have several words and vary; else categories. Only gaps are numbers."""
    if (words := column.dropna()).empty:
        return "number"
    words = words.iloc[:: max(1, len(words) // _SAMPLE_WORDS)]
    # Scripts without spaces pack a sentence into a few characters.
    length = (words.str.count(r"\S+") + words.str.count("[\u0e00-\u0e7f\u3040-\u9fff]") / 2).mean()
    # Sentences are text even where they repeat, as in a log that asks about each several times.
    varied = words.nunique() > min(20 if length >= 4 else 100, len(words) / 2)
    return "text" if varied and length >= 2 else "category"


def parse_table(
    table: Table, kinds: Mapping[str, str | None], formats: Mapping[str, ColumnFormat]
) -> tuple[pd.DataFrame, dict[str, ColumnFormat]]:
    """The columns that `kinds` names, and how each is written. A kind of None is inferred."""
    known = {
        name: formats.get(name)
        or (ColumnFormat(kind if kind in ("number", "date") else "words") if kind else None)
        for name, kind in kinds.items()
        if kind != "image"
    }
    typed = parse_columns(table, known)
    columns = {name: typed[name][0] if name in typed else _paths(table, name) for name in kinds}
    frame = pd.DataFrame({name: pd.Series(v, dtype=v.dtype) for name, v in columns.items()})
    return frame, {name: format for name, (_, format) in typed.items() if format.type != "words"}


def locate_file(folder: Path, path: str) -> str | None:
    """A path that opens from the working directory; None if the folder has no such file."""
    # A list that was made on Windows has backslashes.
    spellings = (str(folder / spelling) for spelling in (path, path.replace("\\", "/")))
    return next(filter(os.path.isfile, spellings), None)


def _paths(table: Table, name: str) -> Array:
    written = table.text(name).to_pylist()
    paths = [locate_file(table.folder, path) for path in written]
    if lost := [row for row, path in enumerate(paths) if path is None]:
        raise InputError(
            f"{table.file}, {table.rows(lost, 5)}, column {shown(name)}: there is no image "
            f"{shown(written[lost[0]], 200)}. Paths start from {table.folder.absolute()}."
        )
    return np.array(paths, dtype=object)


def date_features(column: pd.Series) -> Floats:
    """`DATE_PARTS` numbers: the time in days, the weekday, and year, week and day as circles."""
    moments = pd.to_datetime(column, utc=True).dt.tz_localize(None).to_numpy()
    days = (moments.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "D")
    weekday = (np.floor(days) + 3) % 7
    turns = 2 * np.pi * np.column_stack([days / 365.2425, weekday / 7, days % 1])
    return np.column_stack([days, weekday, np.sin(turns), np.cos(turns)])


def _as_categories(column: pd.Series) -> pd.Categorical:
    """Levels as text, so that 3, 3.0 and "3" are one level."""
    codes, values = pd.factorize(column)
    merged, levels = pd.factorize(np.array([_level(value) for value in values], dtype=object))
    return pd.Categorical.from_codes(np.append(merged, -1)[codes], pd.Index(levels, dtype=object))


def _as_strings(column: pd.Series) -> Array:
    """Strings; a gap is the empty one."""
    cells = zip(column.to_numpy(dtype=object), column.isna().to_numpy(), strict=True)
    return np.array(["" if gap else _text(cell) for cell, gap in cells], dtype=object)


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return str(os.fspath(cell) if isinstance(cell, os.PathLike) else cell)


def _level(value: Any) -> str | None:
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return str(int(value)) if whole else _text(value) or None
