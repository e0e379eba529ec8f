"""A column of cells, which is always an Arrow array, and the same cells as text."""

import datetime
import json
import math
import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from itertools import chain
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array, Bools

Cells: TypeAlias = pa.Array

TEXT = pa.large_string()
_EMPTY = pa.scalar("", TEXT)
_SPACES = " \t\r\n\x0b\x0c\x00\xa0\u2009\u200b\u202f\u3000\ufeff"
_ARROW_TYPES = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
# How a value comes back from its text. One of any other type stays text.
_FROM_TEXT: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["list", "tuple", "dict"], json.loads),
    **{
        one.__name__: one.fromisoformat for one in (datetime.datetime, datetime.date, datetime.time)
    },
    **{one.__name__: one for one in (int, Decimal, UUID)},
    "float": lambda text: float(text or "nan"),
    "bool": lambda text: text == "true",
}
# Text that already starts with marks gets one more, so that taking one off restores it.
_FORMULA = r"'* *[=+\-@\t\r]"
_HARMLESS = r"^ *(?:[+-]\p{Sc}?[\d.,\x{a0}\x{202f} ]*(?:\d[eE][+-]?\d+)?[%\p{Sc}]?|-+)$"


class _MixedType(pa.ExtensionType):
    """Cells that share no Arrow type, as in JSON or a sheet: each one's text and Python type."""

    def __init__(self) -> None:
        super().__init__(pa.struct({"text": TEXT, "type": TEXT}), "ruleout.mixed")

    def __arrow_ext_serialize__(self) -> bytes:
        return b""

    @classmethod
    def __arrow_ext_deserialize__(cls, *_: Any) -> "_MixedType":
        return cls()

    def __arrow_ext_class__(self) -> type:
        return _MixedArray


class _MixedArray(pa.ExtensionArray):
    def to_pylist(self, **_: Any) -> list[Any]:
        cells = zip(*(part.to_pylist() for part in self.storage.flatten()), strict=True)
        return [kind and _FROM_TEXT.get(kind, str)(text) for text, kind in cells]


_MIXED = _MixedType()


def from_values(values: list[Any]) -> Cells:
    """Python values as a column, whose `to_pylist` gives them back. `None` is a gap."""
    types = set(map(type, values)) - {type(None)}
    if types <= {str}:
        return strings(values)
    if types == {list} and set(map(type, chain.from_iterable(filter(None, values)))) == {float}:
        return pa.array(values, pa.large_list(pa.float64()))  # Embeddings would be slow as text.
    if len(types) == 1 and (arrow_type := _ARROW_TYPES.get(next(iter(types)))):
        with suppress(OverflowError):
            return pa.array(values, arrow_type)
    text = strings(None if value is None else text_of(value) for value in values)
    if not any(one.__name__ in _FROM_TEXT for one in types):
        return text
    names = strings(type(value).__name__ for value in values)
    return _MIXED.wrap_array(
        pa.StructArray.from_arrays([text, names], ["text", "type"], mask=text.is_null())
    )


def from_tensor(array: Array) -> Cells:
    """An array (n, ...) of numbers, dates or text as a column: lists of fixed sizes."""
    flat = array.astype(array.dtype.newbyteorder("="), copy=False).reshape(-1)
    if flat.dtype.kind == "M":
        flat = flat.astype("datetime64[us]")
    elif flat.dtype.kind == "f" and flat.itemsize not in (4, 8):
        flat = flat.astype(np.float64 if array.ndim == 1 else np.float32)
    cells = strings(flat.tolist()) if flat.dtype.kind == "U" else pa.array(flat)
    for size in reversed(array.shape[1:]):
        axis = pa.list_(pa.field("axis", cells.type), size)
        cells = pa.FixedSizeListArray.from_arrays(cells, type=axis)
    return cells


def to_tensor(cells: Cells) -> Array:
    """A tensor column as an array (n, ...)."""
    shape = [len(cells)]
    while is_tensor(cells):
        shape.append(cells.type.list_size)
        cells = cells.flatten()
    array = cells.to_numpy(zero_copy_only=False).reshape(shape)
    return array.astype(str) if is_text(cells) else array


def strings(values: Iterable[str | None]) -> pa.Array:
    """Python strings as Arrow text. Half an emoji, which JSON can hold, becomes `?`."""
    values = list(values)
    try:
        return pa.array(values, TEXT)
    except UnicodeEncodeError:
        return pa.array([v and v.encode(errors="replace").decode() for v in values], TEXT)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """A type that Arrow's functions all take."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return {pa.string(): TEXT, pa.string_view(): TEXT, pa.float16(): pa.float32()}.get(kind, kind)


def is_text(cells: Cells) -> bool:
    """Whether every cell is a string."""
    return bool(cells.type == TEXT)


def is_numeric(cells: Cells) -> bool:
    """Whether the file itself says that every cell is a number."""
    tests = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    return any(test(cells.type) for test in tests)


def is_mixed(cells: Cells) -> bool:
    """Whether each cell has a type of its own."""
    return isinstance(cells.type, _MixedType)


def is_tensor(cells: Cells) -> bool:
    """Whether the cells are arrays of one shape, as vectors and images are."""
    return pa.types.is_fixed_size_list(cells.type) and cells.type.value_field.name == "axis"


def is_nested(cells: Cells) -> bool:
    """Whether any cell is a list or an object. A tensor column has none."""
    if is_mixed(cells):
        return bool(matches(cells.storage.field("type"), "^(list|tuple|dict)$").any())
    return pa.types.is_nested(cells.type) and not is_tensor(cells)


def as_text(cells: Cells) -> pa.Array:
    """The cells as a CSV file would hold them. A gap is the empty string, and a list is JSON."""
    if is_mixed(cells):
        return cells.storage.field("text").fill_null(_EMPTY)
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        whole = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 1e18))
        digits = pc.if_else(whole, cells, None).cast(pa.int64(), safe=False).cast(TEXT)
        return pc.coalesce(digits, cells.cast(TEXT)).fill_null(_EMPTY)
    if is_text(cells) or is_numeric(cells) or pa.types.is_boolean(cells.type):
        return pc.cast(cells, TEXT).fill_null(_EMPTY)
    return strings(map(text_of, cells.to_pylist()))


def text_of(value: Any) -> str:
    """One cell as text."""
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple | dict):
        return to_json(value)
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e18:
        return str(int(value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, datetime.datetime):
        return value.isoformat(sep=" ")
    return str(value)


to_json = json.JSONEncoder(ensure_ascii=False, default=text_of).encode


def trimmed(text: pa.Array) -> pa.Array:
    """The text without spaces at its ends, visible or not."""
    return pc.utf8_trim(text, _SPACES)


def empty_as_gaps(text: pa.Array) -> pa.Array:
    """The text with None for each empty string."""
    empty = pc.equal(text, _EMPTY)
    return pc.if_else(empty, None, text) if empty.true_count else text


def flags(condition: pa.Array) -> Bools:
    """An Arrow condition in NumPy. A gap is false."""
    return condition.fill_null(False).to_numpy(zero_copy_only=False)


def matches(text: pa.Array, pattern: str) -> Bools:
    """Whether the pattern, in RE2's syntax, occurs in each cell."""
    return flags(pc.match_substring_regex(text, pattern))


def sample_evenly(cells: pa.Array, most: int = 1000) -> pa.Array:
    """A sample that runs through the whole column."""
    if len(cells) <= most:
        return cells
    return cells.take(np.linspace(0, len(cells) - 1, most).astype(np.int64))


def tidy(name: str) -> str:
    """A name in one Unicode form, with single spaces inside and none at its ends."""
    return " ".join(unicodedata.normalize("NFC", name).strip(_SPACES).split())


def folded(name: str) -> str:
    """A name without its case, extra spaces and Unicode form, for comparing."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold()


@lru_cache(maxsize=2**16)
def column_key(name: str) -> str:
    """A folded column name, in which `_` is a space."""
    return re.sub(r"(?<=[^_ ])[_ ]+", " ", folded(name))


def escape_formulas(text: pa.Array) -> pa.Array:
    """Put `'` before each cell that would run. A signed number stays as it is."""
    risky = matches(text, f"^{_FORMULA}")
    if not risky.any():
        return text
    risky &= ~matches(text, _HARMLESS)
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unescape_formulas(text: pa.Array) -> pa.Array:
    """Take off the marks that `escape_formulas` puts on."""
    if not flags(pc.starts_with(text, "'")).any():
        return text
    return pc.if_else(matches(text, f"^'{_FORMULA}"), pc.utf8_slice_codeunits(text, 1), text)
