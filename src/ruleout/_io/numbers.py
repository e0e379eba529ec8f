"""Numbers as people write them: 1,234.5 and 1.234,5, with signs for money, percent and units."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._arrays import Floats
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
