"""A column of cells as a file held them, and the same cells as text."""

import datetime
import json
import math
import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array, Bools

# Arrow where the cells share a type, a list where they don't, NumPy where each is an array.
Cells: TypeAlias = pa.Array | list[Any] | Array

TEXT = pa.large_string()
_SPACES = " \t\r\n\x0b\x0c\x00\xa0\u2009\u200b\u202f\u3000\ufeff"
_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}


def from_values(values: list[Any]) -> Cells:
    """Python values as a column. `None` is a gap."""
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return strings(values)
    if len(types) == 1 and (arrow_type := _ARROW_TYPES.get(types.pop())):
        try:
            return pa.array(values, arrow_type)
        except OverflowError:
            pass
    return values


def strings(values: Iterable[str | None]) -> pa.Array:
    """Python strings as Arrow text. Half an emoji, which JSON can hold, becomes `?`."""
    values = list(values)
    try:
        return pa.array(values, TEXT)
    except UnicodeEncodeError:
        return pa.array([v and v.encode(errors="replace").decode() for v in values], TEXT)


def to_values(cells: Cells) -> list[Any]:
    """The cells as Python values."""
    if isinstance(cells, list):
        return cells
    return cells.tolist() if isinstance(cells, np.ndarray) else cells.to_pylist()


def is_text(cells: Cells) -> bool:
    """Whether every cell is a string."""
    return isinstance(cells, pa.Array) and cells.type == TEXT


def is_numeric(cells: Cells) -> bool:
    """Whether the file itself says that every cell is a number."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return isinstance(cells, pa.Array) and any(test(cells.type) for test in tests)


def is_nested(cells: Cells) -> bool:
    """Whether any cell may be a list or an object. A tensor column isn't."""
    if isinstance(cells, pa.Array):
        return bool(pa.types.is_nested(cells.type))
    return isinstance(cells, list) and any(isinstance(v, list | tuple | dict) for v in cells)


def is_tensor(cells: Cells) -> bool:
    """Whether the cells are arrays of one shape, as vectors and images are."""
    return isinstance(cells, np.ndarray) and cells.ndim > 1


def from_tensor(array: Array) -> Cells:
    """An array (n, ...) as a column."""
    return array


def to_tensor(cells: Cells) -> Array:
    """A tensor column as an array (n, ...)."""
    return np.asarray(cells)


def as_text(cells: Cells) -> pa.Array:
    """The cells as a CSV file would hold them. A gap is the empty string, and a list is JSON."""
    if isinstance(cells, pa.Array) and pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 1e18))
        digits = pc.if_else(whole, cells, None).cast(pa.int64(), safe=False).cast(TEXT)
        return pc.coalesce(digits, cells.cast(TEXT)).fill_null("")
    if is_text(cells) or is_numeric(cells):
        return pc.cast(cells, TEXT).fill_null("")
    return strings(map(text_of, to_values(cells)))


def text_of(value: Any) -> str:
    """One cell as text."""
    if isinstance(value, str):
        return value
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, ensure_ascii=False, default=text_of)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ")
    return str(value)


def trimmed(text: pa.Array) -> pa.Array:
    """The text without spaces at its ends, visible or not."""
    return pc.utf8_trim(text, _SPACES)


def bare_numbers(text: pa.Array) -> pa.Array | None:
    """The numbers, if each cell is empty, or digits with at most a point, a sign and a power.

    This is far quicker than a pattern, so large tables of plain numbers skip those.
    """
    _, offsets, data = text.buffers()
    if data is None or not len(text):
        return None
    start, end = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    for stop in (min(end, start + 1000), end):
        if data[start:stop].to_pybytes().translate(None, b"0123456789.+-eE"):
            return None
    if (empty := pc.equal(pc.binary_length(text), 0)).true_count:
        text = pc.if_else(empty, None, text)
    try:
        text[:100].cast(pa.float64())  # A cast goes on to the last cell even after one fails.
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def flags(condition: pa.Array) -> Bools:
    """An Arrow condition in NumPy. A gap is false."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> Bools:
    """Whether the pattern, in RE2's syntax, occurs in each cell."""
    return flags(pc.match_substring_regex(text, pattern))


def take(cells: Cells, rows: Array) -> Cells:
    """The cells at these positions."""
    if isinstance(cells, list):
        return [cells[row] for row in rows]
    return cells[rows] if isinstance(cells, np.ndarray) else cells.take(rows)


def concatenated(parts: list[Cells]) -> Cells:
    """Chunks of one column, put together."""
    if len(parts) == 1:
        return parts[0]
    if isinstance(parts[0], pa.Array):
        return pa.concat_arrays(parts)
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    return [value for part in parts for value in to_values(part)]


def spread(cells: pa.Array, most: int = 1000) -> pa.Array:
    """A sample that runs through the whole column."""
    if len(cells) <= most:
        return cells
    return cells.take(np.linspace(0, len(cells) - 1, most).astype(np.int64))


def tidy(name: str) -> str:
    """A name in one Unicode form, with single spaces inside and none at its ends."""
    return " ".join(unicodedata.normalize("NFC", name).strip(_SPACES).split())


def folded(name: str) -> str:
    """What is left of a name when case, spacing and Unicode form are set aside."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


@lru_cache(maxsize=2**16)
def column_key(name: str) -> str:
    """What two spellings of one column's name share."""
    return re.sub(r"(?<=[^_ ])[_ ]+", " ", folded(name))
