"""Dates as people write them. Arrow's regular expressions do the work, so no locale matters."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array, Floats
from ruleout._io.cells import flags, matches

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_NAME = rf"(?P<name>{'|'.join(_MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?\.?"
_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:t|,? +| at )(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?"
    r"[ \x{202f}]?(?P<half>[ap]m)? ?(?:z|utc|gmt)?(?:(?P<east>[-+]\d\d):?(?P<past>\d\d)?)?)?$"
)
_CLOCK = (
    r"^(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"[ \x{202f}]?(?P<half>[ap]m)?$"
)
# Two-digit years with points would take version numbers such as 1.2.10 for dates.
_EITHER_WAY = [
    rf"(?P<first>\d\d?)[-/](?P<next>\d\d?)[-/]{_YEAR}",
    r"(?P<first>\d\d?)\. ?(?P<next>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<first>\d\d)\.(?P<next>\d\d)\.(?P<year>\d\d)",
]
_DATE_FORMS = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    *_EITHER_WAY,
    rf"{_DAY}[-/ ]?{_NAME}[-/, ]*{_YEAR}",
    rf"{_NAME}[- ]{_DAY}[-, ]+{_YEAR}",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
]
_GAP = np.datetime64("NaT", "us")


def read_dates(text: pa.Array, day_first: bool) -> Array:
    """Each cell as a moment, in UTC where it names its zone; NaT where it is no date."""
    text = pc.ascii_lower(text)
    dates = np.full(len(text), _GAP)
    left = np.flatnonzero(matches(text, r"\d\d"))
    for form in _DATE_FORMS:
        if not left.size:
            break
        groups = pc.extract_regex(text.take(left), _WEEKDAY + form + _TIME)
        fits = flags(groups.is_valid())
        if fits.any():
            dates[left[fits]] = _moments(groups.drop_null(), day_first)
            left = left[~fits]
    return dates


def read_hours(text: pa.Array) -> Floats:
    """Each time of day, such as 13:30 or 1:30 PM, in hours since midnight; NaN where it is none."""
    groups = pc.extract_regex(pc.ascii_lower(text), _CLOCK)
    hours, fits = np.full(len(text), np.nan), flags(groups.is_valid())
    if fits.any():
        groups = groups.drop_null()
        hours[fits] = (
            _hour(groups) + _field(groups, "minute") / 60 + _field(groups, "second") / 3600
        )
    return hours


def order_votes(text: pa.Array) -> dict[bool, int]:
    """Cells that show the day to come first (True) or second (False), such as 31/01/2024."""
    groups = pc.extract_regex(
        text, r"^(?P<first>\d\d?)[-/.] ?(?P<next>\d\d?)[-/.] ?\d\d"
    ).drop_null()
    first, second = _field(groups, "first"), _field(groups, "next")
    return {
        True: int(((first > 12) & (second <= 12)).sum()),
        False: int(((second > 12) & (first <= 12)).sum()),
    }


def from_serials(numbers: Floats) -> Array:
    """Numbers that stand for dates: a spreadsheet's count of days, or 20240131."""
    days = np.where((numbers > 10_000) & (numbers < 100_000), numbers, np.nan)
    dates = np.datetime64("1899-12-30", "us") + np.round(days * 86_400).astype("timedelta64[s]")
    packed = np.flatnonzero((numbers > 1e7) & (numbers < 1e8) & (np.floor(numbers) == numbers))
    whole = numbers[packed]
    dates[packed] = _days(whole // 10_000, whole // 100 % 100, whole % 100)
    return dates


def _field(groups: pa.StructArray, name: str, default: float = 0) -> Floats:
    if groups.type.get_field_index(name) < 0:
        return np.full(len(groups), default, dtype=np.float64)
    text = groups.field(name)
    return (
        pc.if_else(pc.equal(text, ""), None, text).cast(pa.float64()).fill_null(default).to_numpy()
    )


def _hour(groups: pa.StructArray) -> Floats:
    hour, half = _field(groups, "hour"), groups.field("half")
    return np.where(flags(pc.equal(half, "")), hour, hour % 12 + 12 * flags(pc.equal(half, "pm")))


def _moments(groups: pa.StructArray, day_first: bool) -> Array:
    year, month, day = _field(groups, "year"), _field(groups, "month"), _field(groups, "day", 1)
    short = flags(pc.equal(pc.binary_length(groups.field("year")), 2))
    year = year + short * np.where(year < 69, 2000, 1900)
    if groups.type.get_field_index("name") >= 0:
        month = (
            pc.index_in(groups.field("name"), pa.array(_MONTHS, pa.large_string())).to_numpy() + 1
        )
    elif groups.type.get_field_index("first") >= 0:
        first, second = _field(groups, "first"), _field(groups, "next")
        leads = (first > 12) | (day_first & (second <= 12))
        day, month = np.where(leads, first, second), np.where(leads, second, first)
    hour, minute, seconds = (_field(groups, name) for name in ("hour", "minute", "second"))
    real = (hour <= 24) & (minute < 60) & (seconds < 61)
    east = _field(groups, "east")
    minutes = 60 * (_hour(groups) - east) + minute - np.copysign(_field(groups, "past"), east)
    time = np.round((60 * minutes + seconds) * 1e6).astype("timedelta64[us]")
    return np.where(real, _days(year, month, day) + time, _GAP)


def _days(year: Array, month: Array, day: Array) -> Array:
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype(np.int64)
    real = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(real, days.astype("datetime64[us]"), _GAP)
