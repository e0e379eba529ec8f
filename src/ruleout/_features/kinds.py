"""Tell what each column holds. This is the one place where a kind is decided."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pandas.api import types

from ruleout._features.values import located, typed_frame
from ruleout._io.cells import is_text, spread
from ruleout._io.formats import ColumnFormat
from ruleout._io.pictures import PICTURE_SUFFIXES
from ruleout._io.table import Table
from ruleout._messages import check_choice, did_you_mean, shown
from ruleout.errors import InputError

KINDS = ("number", "category", "date", "text", "image")
_IMAGE_NAME = re.compile(rf"(?i)(?!\w+://).*(?:{'|'.join(map(re.escape, PICTURE_SUFFIXES))})")
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d[\d:.]*(?:Z|[+-][\d:]+)?)?"
_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_SAMPLE = 2000


def column_kinds(frame: pd.DataFrame, given: Mapping[Any, str] | None = None) -> dict[str, str]:
    """Each column's kind, by name. `given` overrides what the values suggest."""
    names = [str(name) for name in frame.columns]
    chosen = {str(name): kind for name, kind in (given or {}).items()}
    for name, kind in chosen.items():
        check_choice("kind of column", kind, KINDS)
        if name not in names:
            raise InputError(f"X has no column {shown(name)}.{did_you_mean(name, names)}")
    return {
        name: chosen.get(name)
        or ("number" if types.is_numeric_dtype(dtype) else _kind(frame.iloc[:, at]))
        for at, (name, dtype) in enumerate(zip(names, frame.dtypes, strict=True))
    }


def cell_kinds(
    table: Table, given: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, str], dict[str, ColumnFormat]]:
    """`column_kinds` for cells as they were typed. Also gives their values and their formats."""
    known = dict(given)
    for name, cells in table.columns.items():
        if name in given:
            continue
        if is_text(cells) and _are_images(spread(table.text(name), 20).to_pylist(), table.folder):
            known[name] = "image"
        elif table.format in ("frame", "arff") and isinstance(cells, pa.DictionaryArray):
            known[name] = "category"
    frame, formats = typed_frame(table, {name: known.get(name) for name in table.columns}, {})
    return frame, column_kinds(frame, known), formats


def _kind(column: pd.Series) -> str:
    if types.is_datetime64_any_dtype(column):
        return "date"
    if types.is_timedelta64_dtype(column):
        return "number"
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "category"
    values = column.dropna()
    found = types.infer_dtype(values)
    if found in _NUMERIC:
        return "number"
    if values.empty:
        return "category"
    if found in ("date", "datetime", "datetime64"):
        return "date"
    if not types.is_hashable(values.iloc[0]):
        return "category"  # Reading it as one explains what is wrong.
    values = values.iloc[:: max(1, len(values) // _SAMPLE)]
    text = values.astype(str)
    text = text[text != ""]
    if text.empty:
        return "category"
    if text.str.fullmatch(_ISO_DATE).all():
        return "date"
    if _are_images(text.iloc[:: len(text) // 20 + 1].tolist(), Path()):
        return "image"
    # Scripts without spaces pack a sentence into a few characters.
    wordy = (text.str.count(r"\S+") + text.str.count("[\u0e00-\u0e7f\u3040-\u9fff]") / 2).mean()
    # Sentences are text even where they repeat, as in a log that asks about each several times.
    varied = text.nunique() > min(20 if wordy >= 4 else 100, len(text) / 2)
    return "text" if varied and wordy >= 2 else "category"


def _are_images(cells: list[str], folder: Path) -> bool:
    """Whether most cells name pictures that exist, or all name pictures and some of them exist."""
    named = list(filter(_IMAGE_NAME.fullmatch, cells))
    found = sum(located(folder, path) is not None for path in named)
    return found > (0 if len(named) == len(cells) else len(cells) / 2)
