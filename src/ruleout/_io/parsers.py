"""Numbers and dates as people write them. Arrow's patterns do the work, so no locale matters."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array, Floats
from ruleout._io.cells import flags, matches

_MONEY = r"(?:(?:US|R|A|C|NZ|HK)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|kr\.?)"
# Ranges, since RE2 is slow to compile its own class of letters.
_LETTERS = r"A-Za-z°\x{b5}-\x{1fff}\x{3040}-\x{d7ff}"
_PARTS = (
    rf"^(?P<open>\()?(?P<sign>[-+])?(?:{_MONEY} ?)?(?P<inner>[-+(])?"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?P<power>[eE][-+]?\d+)?(?P<minus>-)?"
    rf" ?(?:(?P<percent>%)|{_MONEY}|(?P<unit>[{_LETTERS}][{_LETTERS}/23]{{0,7}}))?(?P<close>\))?$"
)
_NUMBER_FORMS = {
    ".": r"^(?:\d*|[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.\d*)?$",
    ",": r"^(?:\d*|[1-9]\d{0,2}(?:[.' ]\d{3})+)(?:,\d*)?$",
}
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


class Written(NamedTuple):
    """Cells taken apart. `digits` still has its marks, and is null where a cell is no number."""

    digits: pa.Array
    power: pa.Array
    negative: pa.Array
    percent: pa.Array
    unit: pa.Array


def plain_numbers(text: pa.Array, decimal: str = ".") -> Floats | None:
    """The numbers, if every cell is digits with at most a sign and this decimal mark. Quick."""
    if decimal == ",":
        if flags(pc.match_substring(text, ".")).any():
            return None
        text = pc.replace_substring(text, ",", ".")
    try:
        # A cast goes on to the last cell even after one fails.
        text[:100].cast(pa.float64())
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def take_apart(text: pa.Array) -> Written:
    """Separate each cell's digits from what stands around them."""
    if not flags(pc.string_is_ascii(text)).all():
        text = pc.utf8_normalize(text, "NFKC")
        text = pc.replace_substring(pc.replace_substring_regex(text, "[−–]", "-"), "’", "'")
    groups = pc.extract_regex(text, _PARTS)
    part = dict(zip([field.name for field in groups.type], groups.flatten(), strict=True))
    bracket = pc.or_(pc.equal(part["open"], "("), pc.equal(part["inner"], "("))
    balanced = pc.equal(bracket, pc.equal(part["close"], ")"))
    negative = bracket
    for name in ("sign", "inner", "minus"):
        negative = pc.or_(negative, pc.equal(part[name], "-"))
    digits = pc.if_else(balanced, part["digits"], None)
    return Written(digits, part["power"], negative, pc.equal(part["percent"], "%"), part["unit"])


def decimal_votes(written: Written) -> dict[str, int]:
    """For each decimal mark, the cells that can be read with it alone. `1,234` counts for none."""
    point, comma = (matches(written.digits, _NUMBER_FORMS[mark]) for mark in ".,")
    return {".": int((point & ~comma).sum()), ",": int((comma & ~point).sum())}


def plain_votes(text: pa.Array) -> dict[str, int] | None:
    """`decimal_votes`, if every cell is a number as a program writes it. Quick."""
    if plain_numbers(text) is None:
        return None
    pointed = text.filter(pc.match_substring(text, "."))
    if len(pointed):
        pointed = pointed.filter(~matches(pointed, r"^[-+]?[1-9]\d{0,2}\.\d{3}(?:$|[eE])"))
    return {".": len(pointed), ",": 0}


def to_floats(written: Written, decimal: str, unit: str) -> Floats:
    """The numbers, with NaN for a cell that is none or has another unit. 25% is 0.25."""
    fits = matches(written.digits, _NUMBER_FORMS[decimal])
    digits = _strip_marks(written.digits, decimal)
    # A cell that only the other mark explains has just one reading, as when files were joined.
    other = "." if decimal == "," else ","
    if (strays := ~fits & matches(written.digits, _NUMBER_FORMS[other])).any():
        digits = pc.if_else(strays, _strip_marks(written.digits, other), digits)
    usable = (fits | strays) & flags(
        pc.is_in(written.unit, pa.array(["", unit], written.unit.type))
    )
    # Dividing by 100 would give 0.07 and 7% different last bits.
    shifts = pc.and_(written.percent, pc.equal(written.power, ""))
    power = pc.if_else(shifts, pa.scalar("e-2", digits.type), written.power)
    text = pc.binary_join_element_wise(digits, power, pa.scalar("", digits.type))
    numbers = pc.if_else(usable, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    numbers = np.where(flags(written.percent) & ~flags(shifts), numbers / 100, numbers)
    return np.where(flags(written.negative), -numbers, numbers)


def read_numbers(text: pa.Array) -> Floats:
    """`to_floats` of cells with a decimal point and no unit."""
    return to_floats(take_apart(text), ".", "")


def _strip_marks(digits: pa.Array, decimal: str) -> pa.Array:
    return pc.replace_substring(
        pc.replace_substring_regex(digits, rf"[^\d{decimal}]", ""), ",", "."
    )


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
