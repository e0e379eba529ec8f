"""Read Weka's and OpenML's ARFF files."""

import re
from datetime import datetime
from typing import Any

import arff
import pyarrow as pa
import pyarrow.compute as pc

from ruleout._io.cells import Cells, from_values, strings
from ruleout._io.limits import check_cells, check_text
from ruleout._io.table import Table, counted, distinct_names
from ruleout._messages import warn
from ruleout.errors import InputError

ARFF_START = re.compile(rb"(?i)(?:\s|%[^\r\n]*+)*+@relation\s")
_DECLARATION = re.compile(r"(?im)^[ \t]*+(@relation|@attribute)[ \t]++")
_WEIGHT = re.compile(r"(?m)^([^@%\n].*)[,\t] *+\{ *+[\d.eE+-]++ *+\}[ \t]*+$")
_QUOTED = r"""'(?:[^'\\\n]|\\.)*+'?|"(?:[^"\\\n]|\\.)*+"?"""
_ATTRIBUTE = re.compile(rf"(?im)^@attribute ({_QUOTED}|[^\s{{]++)[ \t]*+((?:{_QUOTED}|[^%\n])*+).*")
_COMMENT = re.compile(rf"({_QUOTED})|(?<![ \t])[ \t]++%.*")
_TAB = re.compile(rf"(?m)(^[ \t]*+[@%{{].*|{_QUOTED})|(?<=[^\s,]) *+\t[ \t]*+(?=[^\s,])")
# The fields of Java's date patterns.
_FIELDS = {"yyyy": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%m", "dd": "%d"}
_FIELDS |= {"d": "%d", "HH": "%H", "H": "%H", "mm": "%M", "ss": "%S", "SSS": "%f", "a": "%p"}
_FIELDS |= {"hh": "%I", "h": "%I"}


def read_arff(file: str, data: bytes) -> Table:
    """A nominal attribute is an Arrow dictionary of the values that it declares."""
    text, declared = _DECLARATION.subn(r"\1 ", re.sub(r"\r\n?", "\n", data.decode()))
    check_cells(file, max(text.count("\n") - declared, 1), declared - 1, len(data))
    # The parser takes only plain types, and no comments on rows, weights or tabs between values.
    if "%" in text:
        text = _COMMENT.sub(r"\1", text)
    text, weighted = _WEIGHT.subn(r"\1", text)
    if "\t" in text:
        text = _TAB.sub(lambda match: match[1] or ",", text)
    types = [written.strip() for _, written in _ATTRIBUTE.findall(text)]
    try:
        parsed = arff.loads(_ATTRIBUTE.sub(_plain_declaration, text))
    except (arff.ArffException, ValueError, IndexError, OverflowError) as error:
        line = f", line {number}" if (number := getattr(error, "line", -1)) > 0 else ""
        cause = getattr(error, "message", None) or type(error).__name__
        cause = re.sub(r",? (?:at|in) line %d", "", cause)[:200].rstrip(".")
        raise InputError(f"{file}{line}: this isn't valid ARFF ({cause}). Mend it.") from error
    rows, attributes = parsed["data"], parsed["attributes"]
    check_text(file, rows, len(data))
    if weighted:
        warn(f"{file} gives its rows weights, which aren't used: every row counts the same.")
    columns: dict[str, Cells] = {}
    for index, name in enumerate(distinct_names(file, (name for name, _ in attributes))):
        values = [row[index] for row in rows]
        if isinstance(nominal := attributes[index][1], list):
            levels = strings(dict.fromkeys(level for level in nominal if level is not None))
            codes = pc.index_in(strings(values), levels)
            columns[name] = pa.DictionaryArray.from_arrays(codes, levels)
        else:
            date = re.fullmatch(r"(?i)date\s+(.+)", types[index])
            columns[name] = from_values(_dates(values, date[1]) if date else values)
    return Table(file, "arff", columns, counted(len(rows)))


def _plain_declaration(attribute: re.Match[str]) -> str:
    """Without its range or comment. As in Weka, `integer` is any number; a date is parsed later."""
    kind = re.sub(r"(?i)^(?:integer|real|numeric)\b.*", "numeric", attribute[2].strip())
    return f"@attribute {attribute[1]} {re.sub(r'(?i)^date(?![a-z]).*', 'string', kind)}"


def _dates(cells: list[Any], pattern: str) -> list[Any]:
    """Cells that don't all fit the declared pattern stay text, and are typed as any text is."""
    form = re.sub(
        r"'([^']*+)'|([A-Za-z])\2*+",
        lambda match: match[1] or _FIELDS.get(match[0], match[0]),
        pattern[1:-1] if pattern[0] in "'\"" else pattern,
    )
    try:
        moments = [cell and datetime.strptime(cell, form) for cell in cells]
    except (ValueError, re.error):
        return cells
    return moments if re.search("%[HIMS]", form) else [one and one.date() for one in moments]
