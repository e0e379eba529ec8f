"""Read and write xlsx workbooks."""

import datetime
import io
import math
import re
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ruleout._io.cells import Cells, column_key, from_values, text_of, to_values
from ruleout._io.grid import HEAD_ROWS, grid_table, hits, table_start
from ruleout._io.limits import check_cells, check_unpacked
from ruleout._io.source import Source, reading
from ruleout._io.table import Table, counted
from ruleout._messages import did_you_mean, listed, shown, warn
from ruleout.errors import InputError

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+)(\d{1,12})["'][^<>]*(?<!/)>"""
)
_SHARED_CELL = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,12})<""")


def read_workbook(
    source: Source, archive: zipfile.ZipFile, sheet: str | None, expected: Collection[str] | None
) -> Table:
    """Read the sheet that is named, or else the first with most of the expected columns."""
    file = source.file
    _check_size(file, archive, source.size)
    with reading(file, "xlsx", BaseException):  # A panic in the parser is no Exception.
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.read()))
        name = _choose_sheet(file, book, sheet, expected or ())
        rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
    head = [[text_of(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    start, named = table_start(file, head, expected)
    body = rows[start + named :]
    columns = {
        str(at): from_values([_as_typed(row[at]) for row in body])
        for at in range(len(rows[0]) if rows else 0)
    }
    table = Table(file, "xlsx", columns, counted(len(body), start + named + 1))
    return grid_table(table, head[start] if named and head else None)


def _as_typed(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def _check_size(file: str, archive: zipfile.ZipFile, size: int) -> None:
    """The parser lays out every cell up to the farthest, each with its own copy of shared text."""
    parts = [name for name in archive.namelist() if name.lower().endswith(".xml")]
    shared = b"".join(archive.read(name) for name in parts if "sharedstrings" in name.lower())
    lengths = [len(entry) for entry in re.split(rb"</(?:\w+:)?si>", shared)]
    for name in parts:
        xml, rows, letters = archive.read(name), 0, set()
        for cell in _FILLED_CELL.finditer(xml):
            rows = max(rows, int(cell[2]))
            letters.add(cell[1].upper())
        last = max(letters, key=lambda column: (len(column), column), default=b"")[:8]
        columns = sum((letter - 64) * 26**at for at, letter in enumerate(reversed(last)))
        check_cells(file, rows, columns, size)
        used = (int(cell[1]) for cell in _SHARED_CELL.finditer(xml))
        check_unpacked(file, sum(lengths[at] for at in used if at < len(lengths)), size)


def _choose_sheet(
    file: str, book: CalamineWorkbook, sheet: str | None, expected: Collection[str]
) -> str:
    names = book.sheet_names
    if sheet is not None:
        by_key = {str(at): name for at, name in enumerate(names, 1)}
        by_key |= {column_key(name): name for name in names}
        if column_key(sheet) not in by_key:
            raise InputError(
                f"{file} has no sheet {shown(sheet)}.{did_you_mean(sheet, names)} Its sheets are "
                f"{listed(names)}."
            )
        return by_key[column_key(sheet)]
    if len(names) == 1:
        return names[0]
    scores = {}
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            head = book.get_sheet_by_name(about.name).to_python(nrows=HEAD_ROWS)
            if head:
                found = max(hits([text_of(cell) for cell in row], expected) for row in head)
                scores[about.name] = found
    chosen = max(scores, key=scores.__getitem__, default=names[0])
    if len(scores) > 1:
        warn(
            f"{file} has the sheets {listed(scores)}; {shown(chosen)} is read. "
            "--sheet picks another."
        )
    return chosen


def write_workbook(path: Path, file: str, columns: Mapping[str, Cells]) -> None:
    """Write one sheet, in which text is never a formula or a link."""
    values = [to_values(cells) for cells in columns.values()]
    if len(values) > _MOST_COLUMNS or len(values[0]) > _MOST_ROWS:
        raise InputError(
            f"{file} can't hold this table: a sheet ends at {_MOST_ROWS:,} rows and "
            f"{_MOST_COLUMNS:,} columns. Write a .csv or .parquet file."
        )
    import xlsxwriter

    packed = io.BytesIO()
    book = xlsxwriter.Workbook(packed, {"in_memory": True, "use_zip64": True})
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    for column, (name, cells) in enumerate(zip(columns, values, strict=True)):
        for row, cell in enumerate([name, *cells]):
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif _fits_a_number(cell):
                sheet.write_number(row, column, cell)
            elif _fits_a_date(cell):
                timed = isinstance(cell, datetime.datetime)
                sheet.write_datetime(row, column, cell, moment if timed else day)
                sheet.set_column(column, column, 19)
            elif len(text := text_of(cell).encode(errors="replace").decode()) > _MOST_CHARACTERS:
                raise InputError(
                    f"{file} can't hold row {row + 1} of column {shown(name)}: a sheet's cell ends "
                    f"at {_MOST_CHARACTERS:,} characters. Write a .csv or .parquet file."
                )
            elif text.startswith("<r>") and text.endswith("</r>"):
                # XlsxWriter would take this for its own markup, and not escape it.
                sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
            elif text:
                sheet.write_string(row, column, text)
    book.close()
    path.write_bytes(packed.getbuffer())


def _fits_a_number(cell: Any) -> bool:
    if isinstance(cell, int):
        return abs(cell) < 10**15
    return isinstance(cell, float) and math.isfinite(cell)


def _fits_a_date(cell: Any) -> bool:
    is_date = isinstance(cell, datetime.date)
    return is_date and cell.year > 1900 and getattr(cell, "tzinfo", None) is None
