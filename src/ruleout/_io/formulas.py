"""Keep spreadsheets from running the text in a CSV file as formulas."""

import pyarrow as pa
import pyarrow.compute as pc

from ruleout._io.cells import flags, matches

# Text that already starts with marks gets one more, so that taking one off restores it.
_FORMULA = r"'* *[=+\-@\t\r]"
_HARMLESS = r"^ *(?:[+-]\p{Sc}?[\d.,\x{a0}\x{202f} ]*(?:\d[eE][+-]?\d+)?[%\p{Sc}]?|-+)$"


def guarded(text: pa.Array) -> pa.Array:
    """Put `'` before each cell that would run. A signed number stays as it is."""
    risky = matches(text, f"^{_FORMULA}")
    if not risky.any():
        return text
    risky &= ~matches(text, _HARMLESS)
    return pc.if_else(risky, pc.utf8_replace_slice(text, 0, 0, "'"), text)


def unguarded(text: pa.Array) -> pa.Array:
    """Take off the marks that `guarded` puts on."""
    if not flags(pc.starts_with(text, "'")).any():
        return text
    return pc.if_else(matches(text, f"^'{_FORMULA}"), pc.utf8_slice_codeunits(text, 1), text)
