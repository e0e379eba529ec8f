"""Give each column its kind. Files, DataFrames and arrays all get theirs here."""

import re
from collections.abc import Mapping
from pathlib import Path

import pandas as pd
import pyarrow as pa

from ruleout._features.values import locate_file, typed_frame
from ruleout._io.cells import is_text, spread
from ruleout._io.formats import ColumnFormat
from ruleout._io.source import PICTURE_SUFFIXES
from ruleout._io.table import Table
from ruleout._messages import check_choice

KINDS = ("number", "category", "date", "text", "image")
_IMAGE_NAME = re.compile(rf"(?i)(?!\w+://).*(?:{'|'.join(map(re.escape, PICTURE_SUFFIXES))})")
_SAMPLE_WORDS = 2000


def cell_kinds(
    table: Table, given: Mapping[str, str]
) -> tuple[pd.DataFrame, dict[str, str], dict[str, ColumnFormat]]:
    """Parse a table. Gives the values, each column's kind, and the formats of numbers and dates."""
    for kind in given.values():
        check_choice("kind of column", kind, KINDS)
    known = {name: given.get(name) or _evident_kind(table, name) for name in table.columns}
    frame, formats = typed_frame(table, known, {})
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
    sample = spread(table.text(name), 20).to_pylist() if is_text(cells) else []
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
