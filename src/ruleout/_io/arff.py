"""Read Weka's and OpenML's ARFF files."""

import re

import arff
import pyarrow as pa

from ruleout._io.cells import Cells, from_values
from ruleout._io.limits import check_cells, check_text
from ruleout._io.table import Table, counted, distinct_names
from ruleout.errors import InputError

ARFF_START = re.compile(rb"(?i)(?:\s|%[^\r\n]*+)*+@relation\s")
_DECLARATION = re.compile(r"(?im)^[ \t]*+(@relation|@attribute)[ \t]++")
_DATE = re.compile(r"""(?im)^(@attribute (?:'[^'\n]*+'|"[^"\n]*+"|\S++))[ \t]++date\b.*""")


def read_arff(file: str, data: bytes) -> Table:
    """A nominal attribute is an Arrow dictionary, as a DataFrame's categorical is."""
    # The parser takes neither dates, which are typed later as any text is, nor tabs after `@…`.
    text, declared = _DECLARATION.subn(r"\1 ", re.sub(r"\r\n?", "\n", data.decode()))
    check_cells(file, max(text.count("\n") - declared, 1), declared - 1, len(data))
    try:
        found = arff.loads(_DATE.sub(r"\1 string", text))
    except (arff.ArffException, ValueError, IndexError, OverflowError) as error:
        line = f", line {at}" if (at := getattr(error, "line", -1)) > 0 else ""
        cause = getattr(error, "message", None) or type(error).__name__
        cause = re.sub(r",? (?:at|in) line %d", "", cause)[:200].rstrip(".")
        raise InputError(f"{file}{line}: this isn't valid ARFF ({cause}). Mend it.") from error
    rows, attributes = found["data"], found["attributes"]
    check_text(file, rows, len(data))
    columns: dict[str, Cells] = {}
    for at, name in enumerate(distinct_names(file, (name for name, _ in attributes))):
        cells = from_values([row[at] for row in rows])
        if isinstance(attributes[at][1], list) and isinstance(cells, pa.Array):
            cells = cells.dictionary_encode()
        columns[name] = cells
    return Table(file, "arff", columns, counted(len(rows)))
