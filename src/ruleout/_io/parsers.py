"""Numbers and dates as people write them. Arrow's patterns do the work, so no locale matters."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Array, Bools, Floats
from ruleout._io.cells import TEXT, empty_as_gaps, flags, matches, strings

_MONEY = r"(?:(?:US|R|A|C|NZ|HK)?\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|kr\.?)"
# Ranges, since RE2 is slow to compile its own class of letters.
_LETTERS = r"A-Za-z°\x{b5}-\x{1fff}\x{3040}-\x{d7ff}"
_PARTS = (
    rf"^(?P<before>\(?[-+]?(?:{_MONEY} ?)?[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,' ]*\d)?\.?)(?:[eE](?P<power>[-+]?\d+))?(?P<minus>-)?"
    rf" ?(?:(?P<percent>%)|{_MONEY}|(?P<unit>[{_LETTERS}][{_LETTERS}/23]{{0,7}}))?(?P<close>\))?$"
)
_GROUPED = {
    ".": r"[1-9]\d{0,2}(?:[,' ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3}",
    ",": r"[1-9]\d{0,2}(?:[.' ]\d{3})+",
}
# For each decimal mark, a cell whose first digits can be read with it.
_READABLE = {
    mark: rf"^(?:\D*[^\d.,])?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:$|[^\d.,' ]| \D)"
    for mark, grouped in _GROUPED.items()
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
_DATE_FORMS = [
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)",
    rf"(?P<first>\d\d?)[-/](?P<next>\d\d?)[-/]{_YEAR}",
    r"(?P<first>\d\d?)\. ?(?P<next>\d\d?)\. ?(?P<year>\d{4})",
    r"(?P<first>\d\d)\.(?P<next>\d\d)\.(?P<year>\d\d)",
    rf"{_DAY}[-/ ]?{_NAME}[-/, ]*{_YEAR}",
    rf"{_NAME}[- ]{_DAY}[-, ]+{_YEAR}",
    rf"{_NAME}[- ](?P<year>\d{{4}})",
    r"(?P<year>(?:19|20)\d\d)-(?P<month>\d\d)",
]
_GAP = np.datetime64("NaT", "us")
_Parts = dict[str, pa.Array]


def plain_numbers(text: pa.Array, decimal: str = ".") -> Floats | None:
    """The numbers, if every cell is empty or as a program writes one. Patterns are far slower."""
    if decimal == ",":
        if flags(pc.match_substring(text, ".")).any():
            return None
        text = pc.replace_substring(text, ",", ".")
    try:
        empty_as_gaps(text[:100]).cast(pa.float64())  # A cast goes on even after a cell fails.
        return empty_as_gaps(text).cast(pa.float64()).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def read_numbers(text: pa.Array, decimal: str = ".", unit: str = "") -> Floats:
    """The numbers, with NaN for a cell that is none or has another unit. 25% is 0.25."""
    parts = _extract(_with_plain_signs(text), _PARTS)
    written, other = parts["digits"], "." if decimal == "," else ","
    digits, fits = _ungroup(written, decimal), matches(written, _READABLE[decimal])
    # A cell that only the other mark explains has just one reading, as when files were joined.
    if (strays := ~fits & matches(written, _READABLE[other])).any():
        digits = pc.if_else(strays, _ungroup(written, other), digits)
    balanced = matches(parts["before"], r"\(") == _has(parts, "close")
    usable = (fits | strays) & balanced & flags(pc.is_in(parts["unit"], strings(["", unit])))
    # Dividing by 100 would give 0.07 and 7% different last bits.
    powers = _number(parts, "power").clip(-9999, 9999) - 2 * _has(parts, "percent")
    exponents = pa.array(powers.astype(np.int64)).cast(TEXT)
    plain = pc.binary_join_element_wise(digits, exponents, pa.scalar("e", TEXT))
    numbers = pc.if_else(usable, plain, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return np.where(matches(parts["before"], "[-(]") | _has(parts, "minus"), -numbers, numbers)


def usual_unit(text: pa.Array) -> str:
    """What most often follows the numbers, such as `kg`; or the empty string."""
    units = _extract(_with_plain_signs(text), _PARTS)["unit"].drop_null()
    return Counter(units.to_pylist() or [""]).most_common(1)[0][0]


def decimal_votes(text: pa.Array) -> Counter[str]:
    """For each decimal mark, the cells that can be read with it alone. `1,234` counts for none."""
    if not matches(text, "[.,]").any():
        return Counter()
    text = _with_plain_signs(text)
    point, comma = (matches(text, _READABLE[mark]) for mark in ".,")
    return +Counter({".": (point & ~comma).sum(), ",": (comma & ~point).sum()})


def order_votes(text: pa.Array) -> Counter[bool]:
    """Cells that show the day to come first (True) or second (False), such as 31/01/2024."""
    parts = _extract(text, r"^(?P<first>\d\d?)[-/.] ?(?P<next>\d\d?)[-/.] ?\d\d")
    first, second = _number(parts, "first") > 12, _number(parts, "next") > 12
    return +Counter({True: (first & ~second).sum(), False: (second & ~first).sum()})


def read_dates(text: pa.Array, day_first: bool) -> Array:
    """Each cell as a moment, in UTC where it names its zone; NaT where it is no date."""
    text = pc.ascii_lower(text)
    dates = np.full(len(text), _GAP)
    left = np.flatnonzero(matches(text, r"\d\d"))
    for form in _DATE_FORMS:
        if not left.size:
            break
        parts = _extract(text.take(left), _WEEKDAY + form + _TIME)
        if (fits := _has(parts, "year")).any():
            dates[left[fits]] = _moments({k: v.drop_null() for k, v in parts.items()}, day_first)
            left = left[~fits]
    return dates


def read_hours(text: pa.Array) -> Floats:
    """Each time of day, such as 13:30 or 1:30 PM, in hours since midnight; NaN where it is none."""
    parts = _extract(pc.ascii_lower(text), _CLOCK)
    return _hour(parts, np.nan) + _number(parts, "minute") / 60 + _number(parts, "second") / 3600


def from_serials(numbers: Floats) -> Array:
    """Numbers that stand for dates: a spreadsheet's count of days, or 20240131."""
    days = np.where((numbers > 10_000) & (numbers < 100_000), numbers, np.nan)
    dates = np.datetime64("1899-12-30", "us") + np.round(days * 86_400).astype("timedelta64[s]")
    packed = np.flatnonzero((numbers > 1e7) & (numbers < 1e8) & (np.floor(numbers) == numbers))
    whole = numbers[packed]
    dates[packed] = _days(whole // 10_000, whole // 100 % 100, whole % 100)
    return dates


def _with_plain_signs(text: pa.Array) -> pa.Array:
    """Typographic minus signs, apostrophes, spaces and digits, as their ASCII forms."""
    if flags(pc.string_is_ascii(text)).all():
        return text
    text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKC"), "[−–]", "-")
    return pc.replace_substring(text, "’", "'")


def _ungroup(digits: pa.Array, decimal: str) -> pa.Array:
    digits = pc.replace_substring_regex(digits, rf"[^\d{decimal}]", "")
    return pc.replace_substring(digits, ",", ".")


def _extract(text: pa.Array, pattern: str) -> _Parts:
    """The text of each named group. It is null where a cell doesn't match."""
    groups = pc.extract_regex(text, pattern)
    return dict(zip([field.name for field in groups.type], groups.flatten(), strict=True))


def _has(parts: _Parts, name: str) -> Bools:
    return flags(pc.not_equal(parts[name], ""))


def _number(parts: _Parts, name: str, default: float = 0) -> Floats:
    return empty_as_gaps(parts[name]).cast(pa.float64()).fill_null(default).to_numpy()


def _hour(parts: _Parts, default: float = 0) -> Floats:
    hour, late = _number(parts, "hour", default), flags(pc.equal(parts["half"], "pm"))
    return np.where(_has(parts, "half"), hour % 12 + 12 * late, hour)


def _moments(parts: _Parts, day_first: bool) -> Array:
    year, short = _number(parts, "year"), pc.binary_length(parts["year"]).to_numpy() == 2
    year = year + short * np.where(year < 69, 2000, 1900)
    if "first" in parts:
        first, second = _number(parts, "first"), _number(parts, "next")
        leads = (first > 12) | (day_first & (second <= 12))
        day, month = np.where(leads, first, second), np.where(leads, second, first)
    else:
        day = _number(parts, "day") if "day" in parts else np.ones(len(year))
        if "name" in parts:
            month = pc.index_in(parts["name"], strings(_MONTHS)).to_numpy() + 1
        else:
            month = _number(parts, "month")
    hour, minute, seconds, east = (_number(parts, n) for n in ("hour", "minute", "second", "east"))
    real = (hour <= 24) & (minute < 60) & (seconds < 61)
    minutes = 60 * (_hour(parts) - east) + minute - np.copysign(_number(parts, "past"), east)
    time = np.round((60 * minutes + seconds) * 1e6).astype("timedelta64[us]")
    return np.where(real, _days(year, month, day) + time, _GAP)


def _days(year: Array, month: Array, day: Array) -> Array:
    months = ((year - 1970) * 12 + month - 1).astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (day - 1).astype(np.int64)
    real = (month >= 1) & (month <= 12) & (days.astype("datetime64[M]") == months)
    return np.where(real, days.astype("datetime64[us]"), _GAP)
