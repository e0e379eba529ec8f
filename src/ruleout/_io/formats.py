"""Give columns their types: numbers, dates or words.

A doubt, such as whether 1,234 has a decimal comma, is settled by the column's other cells, then by
the file's other columns, then by how the column was written when the model was fitted.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array, Floats
from ruleout._io.cells import (
    Cells,
    as_text,
    flags,
    is_mixed,
    is_numeric,
    is_text,
    matches,
    sample_evenly,
    strings,
    trimmed,
)
from ruleout._io.limits import LARGEST_NUMBER
from ruleout._io.model_records import stored
from ruleout._io.parsers import (
    bare_numbers,
    decimal_votes,
    from_serials,
    order_votes,
    plain_numbers,
    plain_votes,
    read_dates,
    read_hours,
    read_numbers,
    take_apart,
    to_floats,
)
from ruleout._io.table import Table
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError

GAPS = (
    *("", "na", "n/a", "n.a.", "n.a", "nan", "nat", "null", "(null)", "<na>", "\\n", "?"),
    *("#n/a", "#na", "#value!", "#div/0!", "#ref!", "#num!", "#name?", "#null!"),
)
# Among words, these may be a category of their own.
GAPS_AMONG_NUMBERS = (*GAPS, "none", "nil", "missing", "unknown", "-", "--", "---", "–", "—", ".")
_STRAY_SHARE = 0.1
_TRUTH = "(?i)^(?:true|false)$"
_CLOCK = "h:mm"
_DAY_COUNTS = 36_526, 49_310  # From 2000 to 2035.
_Choice = TypeVar("_Choice")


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


@dataclass(frozen=True)
class _Survey:
    """What a sample of a column shows: its format, and votes for decimal marks and date orders."""

    format: ColumnFormat
    marks: dict[str, int] = field(default_factory=dict)
    orders: dict[bool, int] = field(default_factory=dict)


def parse_columns(
    table: Table, known: Mapping[str, ColumnFormat | None]
) -> dict[str, tuple[Array, ColumnFormat]]:
    """The named columns as floats, moments, or strings and None. A format of None is inferred."""
    table = replace(table, columns={n: _seconds(table.columns[n], f) for n, f in known.items()})
    surveys = {name: _survey(table, name, format) for name, format in known.items()}
    mark = _unanimous(survey.marks for survey in surveys.values())
    day_first = _unanimous(survey.orders for survey in surveys.values())

    def parse(name: str, survey: _Survey) -> tuple[Array, ColumnFormat]:
        if survey.format.type == "words":
            return _words(table, name), survey.format
        if survey.format.type == "number":
            values, format = _numbers(table, name, survey, mark)
        else:
            values, format = _dates(table, name, survey.format, day_first)
        if not _accept_strays(table, name, values, format, known[name]):
            return _words(table, name), ColumnFormat("words")
        if format.type == "number":
            _refuse_infinity(table, name, values)
            if known[name] is None and not format.unit:
                _warn_of_day_counts(table, name, values)
        return values, format

    return {name: parse(name, survey) for name, survey in surveys.items()}


def _words(table: Table, name: str) -> Array:
    """A column as strings in one Unicode form, with None for a gap."""
    text = _without_gaps(table.text(name), GAPS)
    if not flags(pc.string_is_ascii(text)).all():
        coded = text.dictionary_encode()  # Before version 26, Arrow's own NFC doesn't compose.
        composed = strings(unicodedata.normalize("NFC", w) for w in coded.dictionary.to_pylist())
        text = pc.replace_substring_regex(composed, r"[\x{a0}\x{202f}]", " ").take(coded.indices)
    if (truths := matches(text, _TRUTH)).any():
        text = pc.if_else(truths, pc.ascii_lower(text), text)
    return text.to_numpy(zero_copy_only=False)


def _seconds(cells: Cells, format: ColumnFormat | None) -> Cells:
    """Durations as numbers, unless a model took them for words or for times of day."""
    if not pa.types.is_duration(cells.type) or (
        format and (format.type != "number" or format.unit)
    ):
        return cells
    return pa.array(cells.to_numpy(zero_copy_only=False) / np.timedelta64(1, "s"))


def _without_gaps(text: pa.Array, gaps: Iterable[str] = GAPS_AMONG_NUMBERS) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), strings(gaps)), None, text)


def _unanimous(votes: Iterable[Mapping[_Choice, int]]) -> _Choice | None:
    """The one choice that has any votes."""
    chosen = {choice for column in votes for choice, count in column.items() if count}
    return chosen.pop() if len(chosen) == 1 else None


def _winner(votes: Mapping[_Choice, int]) -> _Choice | None:
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def _survey(table: Table, name: str, format: ColumnFormat | None) -> _Survey:
    """Infer a column's type from a sample, unless `format` gives it."""
    if format and format.type == "words":
        return _Survey(format)
    if is_numeric(table.columns[name]):
        return _Survey(format or ColumnFormat("number", unit=""))
    sample = _without_gaps(trimmed(as_text(sample_evenly(table.columns[name])))).drop_null()
    if len(sample) < min(len(table) // 10, 100):
        sample = sample_evenly(_without_gaps(table.text(name)).drop_null())
    if not len(sample) or (format is None and _are_codes(sample)):
        return _Survey(format or ColumnFormat("words"))
    if (format is None or format.type == "number") and (survey := _survey_numbers(sample, format)):
        return survey
    if format or np.isnat(read_dates(sample, day_first=True)).mean() <= 0.5:
        return _Survey(format or ColumnFormat("date"), orders=order_votes(sample))
    return _Survey(ColumnFormat("words"))


def _survey_numbers(sample: pa.Array, known: ColumnFormat | None) -> _Survey | None:
    """None where the type isn't known, and most cells are no numbers."""
    format, marks = known or ColumnFormat("number"), plain_votes(sample)
    if marks is not None or matches(sample, _TRUTH).all():
        return _Survey(replace(format, unit=format.unit or ""), marks or {})
    if format.unit is None and np.isfinite(read_hours(sample)).mean() >= 0.5:
        return _Survey(replace(format, unit=_CLOCK))
    written = take_apart(sample)
    unit = Counter(written.unit.drop_null().to_pylist() or [""]).most_common(1)[0][0]
    if not known and np.isfinite(to_floats(written, ".", unit)).mean() < 0.5:
        return None
    format = replace(format, unit=unit) if format.unit is None else format
    return _Survey(format, decimal_votes(written))


def _are_codes(sample: pa.Array) -> bool:
    """Whether cells are like postcodes: five or more digits, all as long, some with a first 0."""
    same_length = len(pc.unique(pc.binary_length(sample))) == 1
    return bool(same_length and matches(sample, r"^\d{5,}$").all() and matches(sample, "^0").any())


def _numbers(
    table: Table, name: str, survey: _Survey, files_mark: str | None
) -> tuple[Floats, ColumnFormat]:
    """The numbers, with NaN for a gap or a stray. The quicker ways are tried first."""
    cells, format, own_mark = table.columns[name], survey.format, _winner(survey.marks)
    if is_numeric(cells) or pa.types.is_boolean(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), format
    if own_mark == "." and is_text(cells) and (bare := bare_numbers(cells)) is not None:
        return bare.to_numpy(zero_copy_only=False), replace(format, decimal=".")
    text = _without_gaps(table.text(name))
    if format.unit == _CLOCK:
        return read_hours(text), format
    settled = own_mark or not matches(text, "[.,]").any()
    if settled and (values := plain_numbers(text, own_mark or ".")) is not None:
        return values, replace(format, decimal=own_mark or format.decimal)
    written = take_apart(text)
    mark = _winner(decimal_votes(written)) or files_mark
    mark = mark or _likely_mark(table, name, written.digits, format)
    values = to_floats(written, mark, format.unit or "")
    values[matches(text, r"(?i)^[-+]?(?:inf|infinity|∞)$")] = np.inf
    values[matches(text, "(?i)^true$")], values[matches(text, "(?i)^false$")] = 1, 0
    # A sheet's or JSON's own numbers are never in doubt, whatever text stands among them.
    for row, cell in enumerate(cells.to_pylist() if is_mixed(cells) else ()):
        if isinstance(cell, float | Decimal):
            values[row] = cell
    grouped = bool(matches(written.digits, r"\." if mark == "," else ",").any())
    return values, replace(format, decimal=mark, grouped=grouped)


def _likely_mark(table: Table, name: str, digits: pa.Array, format: ColumnFormat) -> str:
    """The decimal mark, where every cell is like 1,234 or 1.234 and no other column tells."""
    commas, points = matches(digits, ","), matches(digits, r"\.")
    if format.decimal and (format.grouped or (commas if format.decimal == "," else points).any()):
        return format.decimal
    mark = "," if commas.any() and table.separator == ";" else "."
    doubtful = commas if commas.any() else points & (table.separator == ";")
    if doubtful.any():
        row = int(np.argmax(doubtful))
        meaning = "decimals" if (mark == ",") == commas.any() else "thousands"
        warn(
            f"{table.at(row, name)}: the mark in {shown(digits[row].as_py())} is taken to set off "
            f"{meaning}. If that is wrong, save the numbers in the form 1234.5."
        )
    return mark


def _dates(
    table: Table, name: str, format: ColumnFormat, files_order: bool | None
) -> tuple[Array, ColumnFormat]:
    text = _without_gaps(table.text(name))
    choices = (_winner(order_votes(text)), files_order, format.day_first)
    day_first = next((choice for choice in choices if choice is not None), None)
    if day_first is None and (doubtful := matches(text, r"^\d\d?[-/.] ?\d\d?[-/.]")).any():
        row = int(np.argmax(doubtful))
        day_first = table.separator == ";" or bool(matches(text, r"^\d\d?\.").any())
        warn(
            f"{table.at(row, name)}: {shown(text[row].as_py())} is ambiguous, and is read with the "
            f"{'day' if day_first else 'month'} first. If that is wrong, save the dates in the "
            "form 2024-01-31."
        )
    values = read_dates(text, bool(day_first))
    if (left := np.flatnonzero(np.isnat(values) & flags(text.is_valid()))).size:
        values[left] = from_serials(read_numbers(text.take(left)))
    return values, replace(format, day_first=day_first)


def _warn_of_day_counts(table: Table, name: str, values: Floats) -> None:
    """A spreadsheet's dates turn into such numbers when their cells lose their format."""
    first, last = _DAY_COUNTS
    if ((values < first) | (values > last)).any() or len(np.unique(values)) < 10:
        return
    row = int(np.nanargmin(values))
    day = from_serials(values[[row]])[0].astype("datetime64[D]")
    warn(
        f"{table.at(row, name)}: {values[row]:g} may be a spreadsheet's count of days for {day}, "
        "and so may the whole column. It is read as numbers. If they are dates, format them so."
    )


def _accept_strays(
    table: Table, name: str, values: Array, format: ColumnFormat, known: ColumnFormat | None
) -> bool:
    """Whether the cells that aren't of the column's type are few enough to pass as gaps.

    If so, `format` learns them. A column whose type is `known` can't fall back to words.
    """
    read = ~np.isnan(values)
    if read.all() or is_numeric(table.columns[name]):
        return True
    unread = np.flatnonzero(~read)
    text = _without_gaps(trimmed(as_text(table.columns[name].take(unread))))
    is_stray = flags(text.is_valid()) & ~flags(pc.is_in(text, strings(format.strays)))
    if not is_stray.any():
        return True
    rows, strays = unread[is_stray], pc.unique(text.filter(is_stray)).to_pylist()
    levels = len(np.unique(values[read]))
    few = len(rows) <= _STRAY_SHARE * read.sum() or (len(rows) == 1 and read.sum() > 1)
    if not (known or (few and levels > len(strays)) or (len(strays) <= 5 and levels >= 20)):
        return False
    if known and not few:
        advice = ""
        if table.format == "frame" and known == ColumnFormat("number") and not read.any():
            advice = (
                " A column that is empty in the first fit is taken for numbers. If it holds words, "
                f'start anew with kinds={{{shown(name)}: "category"}}, or "text".'
            )
        raise InputError(
            f"{table.at(rows[0], name)}: {shown(strays[0])} isn't a {format.type}"
            f"{f' in {format.unit}' if format.unit else ''}, as that column needs. Correct it, or "
            f"leave the cell empty.{advice}"
        )
    warn(
        f"{table.file}, {table.rows(rows, 5)}, column {shown(name)}: what isn't a {format.type} is "
        f"read as a gap: {listed(strays[:100], 3)}."
    )
    format.strays.extend(word for word in strays[:20] if len(word) < 50)
    return True


def _refuse_infinity(table: Table, name: str, values: Array) -> None:
    if (endless := np.abs(values) > LARGEST_NUMBER).any():
        raise InputError(
            f"{table.at(int(np.argmax(endless)), name)}: the number is infinite, or past the "
            f"limit of {LARGEST_NUMBER:g}. Correct it, or leave the cell empty."
        )
