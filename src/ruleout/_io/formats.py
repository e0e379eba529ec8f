"""Give columns their types: numbers, dates or words.

A doubt, such as whether 1,234 has a decimal comma, is settled by the column's other cells, then by
the file's other columns, then by how the column was written when the model was fitted.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cache, cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array, Floats
from ruleout._io import parsers
from ruleout._io.cells import (
    as_text,
    flags,
    is_mixed,
    is_numeric,
    matches,
    sample_evenly,
    strings,
    trimmed,
)
from ruleout._io.limits import LARGEST_NUMBER
from ruleout._io.model_file import stored
from ruleout._io.table import Table
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

GAPS = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "(null)", "<na>", "\\n", "?"),
    *("#n/a", "#na", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"),
)
# Among words, these may be a category of their own.
_MORE_GAPS = ("none", "nil", "missing", "unknown", "-", "--", "---", "–", "—", ".")
_GAPS_AMONG_NUMBERS = strings([*GAPS, *_MORE_GAPS])
_WORDS = {"true": "true", "false": "false"} | dict.fromkeys(GAPS)
_LONGEST_WORD = max(map(len, _WORDS))
_STRAY_SHARE = 0.1
_DECIMAL_POINT = re.compile(r"(?![-+]?[1-9]\d{0,2}\.\d{3}(?!\d))[^.]*\.")  # Unlike that in 1.234.
_CLOCK = "h:mm"
_DAY_COUNTS = 36_526, 49_310  # From 2000 to 2035.
_VOTES: dict[str, Callable[[pa.Array], Counter[Any]]] = {
    "number": parsers.decimal_votes,
    "date": parsers.order_votes,
}


@stored("format")
@dataclass(frozen=True)
class ColumnFormat:
    """How a column is written. A model keeps this, to read later files the same way.

    Attributes:
        type: `number`, `date` or `words`.
        decimal: The decimal mark, where the column showed one.
        grouped: Whether its numbers had thousands marks.
        unit: What may follow each number, or `h:mm` for times of day; None until that is known.
        day_first: Whether 01/02/2024 is in February, where the column had such dates.
        strays: Words among its numbers or dates, which are read as gaps.
    """

    type: str
    decimal: str | None = None
    grouped: bool = False
    unit: str | None = None
    day_first: bool | None = None
    strays: list[str] = field(default_factory=list)


def parse_columns(
    table: Table, known: Mapping[str, ColumnFormat | None]
) -> dict[str, tuple[Array, ColumnFormat]]:
    """The named columns as floats, moments, or strings and None. A format of None is inferred."""

    @cache
    def agreed(type: str) -> Any:
        """The decimal mark or the order of dates, if the file's columns show just one."""
        alike = (c for c in columns if c.format.type == type and c.format.unit != _CLOCK)
        samples = (column.sample for column in alike if not is_numeric(column.cells))
        choices = {choice for sample in samples for choice in _VOTES[type](sample)}
        return choices.pop() if len(choices) == 1 else None

    columns = [_Column(table, name, format) for name, format in known.items()]
    return {column.name: column.parse(agreed) for column in columns}


class _Column:
    """A column to parse. A sample tells its `format`, unless that is `known`."""

    def __init__(self, table: Table, name: str, known: ColumnFormat | None) -> None:
        self.table, self.name, self.known, self.cells = table, name, known, table.columns[name]
        # Durations are seconds, unless a model took them for words or for times of day.
        as_number = not known or (known.type == "number" and not known.unit)
        if as_number and pa.types.is_duration(self.cells.type):
            self.cells = pa.array(self.cells.to_numpy(False) / np.timedelta64(1, "s"))
        self.format = self._infer_format()

    @cached_property
    def sample(self) -> pa.Array:
        """The text of some filled cells."""
        sample = _filled(sample_evenly(self.cells)).drop_null()
        if len(sample) < min(len(self.cells) // 10, 100):
            return sample_evenly(_filled(self.cells).drop_null())
        return sample

    def _infer_format(self) -> ColumnFormat:
        known, number = self.known, self.known or ColumnFormat("number")
        if known and (known.type != "number" or known.unit is not None):
            return known
        if is_numeric(self.cells):
            return known or replace(number, unit="")
        if not len(sample := self.sample) or (not known and _are_codes(sample)):
            return known or ColumnFormat("words")
        plain = any(parsers.plain_numbers(sample, mark) is not None for mark in ".,")
        if plain or matches(sample, "(?i)^(true|false)$").all():
            return replace(number, unit="")
        if np.isfinite(parsers.read_hours(sample)).mean() >= 0.5:
            return replace(number, unit=_CLOCK)
        unit = parsers.usual_unit(sample)
        if known or np.isfinite(parsers.read_numbers(sample, ".", unit)).mean() >= 0.5:
            return replace(number, unit=unit)
        dates = parsers.read_dates(sample, day_first=True)
        return ColumnFormat("date" if np.isnat(dates).mean() <= 0.5 else "words")

    def parse(self, agreed: Callable[[str], Any]) -> tuple[Array, ColumnFormat]:
        """The values, with NaN or NaT for a gap or a stray word, and how they were written."""
        if self.format.type == "words":
            return _words(self.cells), self.format
        values, format = (self._numbers if self.format.type == "number" else self._dates)(agreed)
        if not self._accept_strays(values):
            return _words(self.cells), ColumnFormat("words")
        if format.type == "number":
            self._check_numbers(values)
        return values, format

    def _numbers(self, agreed: Callable[[str], Any]) -> tuple[Floats, ColumnFormat]:
        """The quicker ways are tried first."""
        cells, format = self.cells, self.format
        if is_numeric(cells) or pa.types.is_boolean(cells.type):
            return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), format
        if format.unit == _CLOCK:
            return parsers.read_hours(_filled(cells)), format
        has_point = any(map(_DECIMAL_POINT.match, self.sample[:20].to_pylist()))
        if has_point and (values := parsers.plain_numbers(as_text(cells))) is not None:
            return values, replace(format, decimal=".")
        text = _filled(cells)
        mark = _winner(parsers.decimal_votes(self.sample) or parsers.decimal_votes(text))
        settled = mark or not matches(text, "[.,]").any()
        if settled and (values := parsers.plain_numbers(text, mark or ".")) is not None:
            return values, replace(format, decimal=mark or format.decimal)
        mark = mark or agreed("number") or self._likely_mark(text)
        values = parsers.read_numbers(text, mark, format.unit or "")
        for pattern, value in (("[-+]?(inf|infinity|∞)", np.inf), ("true", 1), ("false", 0)):
            values[matches(text, f"(?i)^{pattern}$")] = value
        # A sheet's or JSON's own numbers are never in doubt, whatever text stands among them.
        for row, cell in enumerate(cells.to_pylist() if is_mixed(cells) else ()):
            if isinstance(cell, float | Decimal):
                values[row] = cell
        grouped = bool(matches(text, r"\d\.\d" if mark == "," else r"\d,\d").any())
        return values, replace(format, decimal=mark, grouped=grouped)

    def _likely_mark(self, text: pa.Array) -> str:
        """The decimal mark, where every cell is like 1,234 or 1.234 and no other column tells."""
        commas, points = matches(text, r"\d,\d"), matches(text, r"\d\.\d")
        usual, semicolons = self.format.decimal, self.table.separator == ";"
        if usual and (self.format.grouped or (commas if usual == "," else points).any()):
            return usual
        # Whatever writes 100 with no decimals wouldn't write 1 as 1.000.
        groups = matches(text, r"\.\d\d0\b").any() and matches(text, r"^[^.]*\d[^.]*$").any()
        mark = "," if semicolons and (commas.any() or groups) else "."
        if (doubtful := commas if commas.any() else points & semicolons).any():
            meaning = "decimals" if (mark == ",") == commas.any() else "thousands"
            warn(
                f"{self._at(doubtful)}: the mark in {shown(text.filter(doubtful)[0].as_py())} is "
                f"taken to set off {meaning}. If that is wrong, save the numbers like 1234.5."
            )
        return mark

    def _dates(self, agreed: Callable[[str], Any]) -> tuple[Array, ColumnFormat]:
        text = _filled(self.cells)
        choices = (_winner(parsers.order_votes(text)), agreed("date"), self.format.day_first)
        day_first = next((choice for choice in choices if choice is not None), None)
        if day_first is None and (doubtful := matches(text, r"^\d\d?[-/.] ?\d\d?[-/.]")).any():
            day_first = self.table.separator == ";" or bool(matches(text, r"^\d\d?\.").any())
            warn(
                f"{self._at(doubtful)}: {shown(text.filter(doubtful)[0].as_py())} is ambiguous, "
                f"and is read with the {'day' if day_first else 'month'} first. If that is wrong, "
                "save the dates in the form 2024-01-31."
            )
        values = parsers.read_dates(text, bool(day_first))
        if (left := np.isnat(values) & flags(text.is_valid())).any():
            values[left] = parsers.from_serials(parsers.read_numbers(text.filter(left)))
        return values, replace(self.format, day_first=day_first)

    def _accept_strays(self, values: Array) -> bool:
        """Whether the cells that aren't of the column's type are few enough to pass as gaps.

        If so, the format learns them. A column whose type is known can't fall back to words.
        """
        table, name, known, format = self.table, self.name, self.known, self.format
        if (read := ~np.isnan(values)).all() or is_numeric(self.cells):
            return True
        text = _filled(self.cells.filter(~read))
        is_stray = flags(text.is_valid()) & ~flags(pc.is_in(text, strings(format.strays)))
        if not is_stray.any():
            return True
        rows, strays = np.flatnonzero(~read)[is_stray], text.filter(is_stray).unique().to_pylist()
        levels = len(np.unique(values[read]))
        few = len(rows) <= _STRAY_SHARE * read.sum() or (len(rows) == 1 and read.sum() > 1)
        if not (known or (few and levels > len(strays)) or (len(strays) <= 5 and levels >= 20)):
            return False
        if known and not few:
            raise InputError(
                f"{table.at(rows[0], name)}: {shown(strays[0])} isn't a {format.type}"
                f"{f' in {format.unit}' if format.unit else ''}, as that column needs. Correct it, "
                "or fit anew with the column as a category."
            )
        warn(
            f"{table.file}, {table.rows(rows, 5)}, column {shown(name)}: what isn't a "
            f"{format.type} is read as a gap: {listed(strays[:100], 3)}."
        )
        format.strays.extend(word for word in strays[:20] if len(word) < 50)
        return True

    def _check_numbers(self, values: Floats) -> None:
        """Refuse infinity, and warn of what a spreadsheet's dates become without their format."""
        if (endless := np.abs(values) > LARGEST_NUMBER).any():
            why = f"the number is infinite, or past the limit of {LARGEST_NUMBER:g}"
            raise InputError(f"{self._at(endless)}: {why}.")
        outside = (values < _DAY_COUNTS[0]) | (values > _DAY_COUNTS[1])
        if not (self.known or self.format.unit or outside.any()) and len(np.unique(values)) >= 10:
            least = np.nanmin(values, keepdims=True)
            warn(
                f"{self._at(values == least)}: {least[0]:g} may be a spreadsheet's count of days "
                f"for {parsers.from_serials(least)[0].astype('datetime64[D]')}, and so may the "
                "whole column. It is read as numbers. If they are dates, format them so."
            )

    def _at(self, marked: Array) -> str:
        """The place of the first marked cell."""
        return self.table.at(int(np.argmax(marked)), self.name)


def _filled(cells: pa.Array) -> pa.Array:
    """The text of numbers or dates, with None for a gap."""
    text = trimmed(as_text(cells))
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _GAPS_AMONG_NUMBERS), None, text)


def _words(cells: pa.Array) -> Array:
    """Strings in one Unicode form, with None for a gap, and `true` and `false` in lower case."""
    coded = trimmed(as_text(cells)).dictionary_encode()
    words = coded.dictionary.to_numpy(zero_copy_only=False)
    for index, word in enumerate(words.tolist()):
        if len(word) <= _LONGEST_WORD or not word.isascii():
            word = unicodedata.normalize("NFC", word).replace("\xa0", " ").replace("\u202f", " ")
            words[index] = _WORDS.get(word.lower(), word)
    return words[coded.indices.to_numpy()]


def _winner(votes: Counter[Any]) -> Any:
    return votes.most_common(1)[0][0] if votes else None


def _are_codes(sample: pa.Array) -> bool:
    """Whether cells are like postcodes: five or more digits, all as long, some with a first 0."""
    same_length = len(pc.unique(pc.binary_length(sample))) == 1
    return bool(same_length and matches(sample, r"^\d{5,}$").all() and matches(sample, "^0").any())
