"""A pandas DataFrame as a `Table`."""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ruleout._io.cells import TEXT, Cells, from_tensor, from_values
from ruleout._io.table import Table, counted, distinct_names


def frame_table(frame: pd.DataFrame) -> Table:
    """The same values, with None for each gap. A categorical stays one, as an Arrow dictionary."""
    file = "the DataFrame"
    named = list(frame.columns) != list(range(frame.shape[1]))
    names = distinct_names(file, (str(name) if named else "" for name in frame.columns))
    columns = {name: series_cells(frame.iloc[:, index]) for index, name in enumerate(names)}
    return Table(file, "frame", columns, counted(len(frame), 0), named=named)


def series_cells(column: pd.Series) -> Cells:
    """One column's cells."""
    if column.dtype != object:
        with suppress(pa.ArrowException, TypeError, ValueError):
            cells = pa.table({"cells": column})["cells"].combine_chunks()
            if not isinstance(cells.type, pa.BaseExtensionType):
                plain = {pa.string(): TEXT, pa.float16(): pa.float32()}
                return cells.cast(plain[cells.type]) if cells.type in plain else cells
    values = column.to_numpy(object).tolist()
    if values and all(_is_like(value, values[0]) for value in values):
        return from_tensor(np.stack(values))
    gaps = column.isna().tolist()
    return from_values([None if gap else _plain(v) for v, gap in zip(values, gaps, strict=True)])


def _is_like(value: Any, first: Any) -> bool:
    """Whether both are arrays of numbers, of one shape."""
    numbers = isinstance(value, np.ndarray) and value.ndim > 0 and value.dtype.kind in "biuf"
    return numbers and value.size > 0 and value.shape == first.shape


def _plain(value: Any) -> Any:
    from_numpy = isinstance(value, np.generic | np.ndarray) and value.dtype.kind not in "mM"
    return value.tolist() if from_numpy else value
