"""The one reader: any file that holds a table, told by its content."""

import codecs
import re
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from ruleout._io.binary import read_npy, read_npz, read_parquet
from ruleout._io.cells import as_text, column_key, flags, is_text
from ruleout._io.delimited import read_delimited
from ruleout._io.limits import MOST_CELL_BYTES, cell_too_large
from ruleout._io.records import JSON_START, read_records
from ruleout._io.source import as_utf8, display_name, open_zip, read_bytes, wide_encoding
from ruleout._io.table import Table
from ruleout._io.workbook import read_workbook
from ruleout.errors import InputError

_PARQUET = rb"PAR1[\x00-\x08\x15]"
_OTHER_FORMATS = {
    rb'(?s).{8}\{"__metadata__":\{"ruleout"': (
        "a ruleout model, and no table. Name the data here; a command that takes both takes the "
        "model first"
    ),
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password. Save it as plain xlsx",
    rb"BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf": "packed, and not by gzip. Unpack it",
    rb"\x80[\x02-\x05]": "a pickle, which could run code if it were loaded. Save it as Parquet",
    rb"ARROW1": "an Arrow or Feather file. Save it as Parquet",
    rb"%PDF-|\x89PNG|\xff\xd8\xff": "a PDF or a picture, and no table. Name a CSV or xlsx file",
    rb"(?i)\s*<(?:!doctype|html|\?xml)": "a web page or XML, and no table. Export it as CSV",
}


def read_table(
    path: str | Path,
    expect: Iterable[str] | None = (),
    sheet: str | None = None,
    encoding: str | None = None,
) -> Table:
    """Read a file, or standard input for `-`. No cell is typed or changed.

    Args:
        path: The file.
        expect: Columns that the table likely has. They help to find the separator, the header and
            the sheet. With None, the first row of a sheet or CSV file is data like the others.
        sheet: A workbook's sheet, by name or by number from 1.
    """
    file = display_name(path)
    expected = None if expect is None else {column_key(name) for name in expect} - {""}
    table = _by_content(file, read_bytes(path), sheet, expected, encoding)
    if sheet is not None and table.format != "xlsx":
        raise InputError(f"{file} isn't a workbook, so it has no sheets. Leave out --sheet.")
    return checked(table, path)


def splittable_format(head: bytes) -> str | None:
    """From a file's first bytes: parquet, numpy or csv, where it can be read in chunks."""
    if re.match(_PARQUET, head):
        return "parquet"
    if head.startswith(b"\x93NUMPY"):
        return "numpy"
    text = head.removeprefix(codecs.BOM_UTF8)
    other = any(re.match(start, head) for start in (*_OTHER_FORMATS, rb"PK[\x03\x05]"))
    return None if other or wide_encoding(head) or JSON_START.match(text) else "csv"


def checked(table: Table, path: str | Path) -> Table:
    """The table with its folder, once it is known to have rows, and no cell past the limit."""
    if not table.columns or not len(table):
        raise InputError(
            f"{table.file} has no rows of data. Check that it was saved or exported whole."
        )
    for name, cells in table.columns.items():
        if is_text(cells) or isinstance(cells, list):
            large = flags(pc.greater(pc.binary_length(as_text(cells)), MOST_CELL_BYTES))
            if large.any():
                raise cell_too_large(table.at(int(np.argmax(large)), name))
    return replace(table, folder=Path(path).parent)


def _by_content(
    file: str,
    data: bytes,
    sheet: str | None,
    expected: Collection[str] | None,
    encoding: str | None,
) -> Table:
    if re.match(_PARQUET, data):
        return read_parquet(file, data)
    if data.startswith(b"\x93NUMPY"):
        return read_npy(file, data)
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        archive = open_zip(file, data)
        if any(name.endswith(".npy") for name in archive.namelist()):
            return read_npz(file, archive)
        if any(name.lower().endswith("workbook.xml") for name in archive.namelist()):
            return read_workbook(file, data, archive, sheet, expected)
        raise InputError(
            f"{file} is an archive, but not xlsx or npz. Unpack it, or save it as xlsx."
        )
    for start, what in _OTHER_FORMATS.items():
        if re.match(start, data):
            raise InputError(f"{file} is {what}.")
    text = as_utf8(file, data, encoding)
    if not text or text.isspace():
        raise InputError(f"{file} is empty. Check that it was saved or exported whole.")
    if JSON_START.match(text):
        return read_records(file, text)
    return read_delimited(file, text, expected)
