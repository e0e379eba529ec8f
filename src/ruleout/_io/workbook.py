"""Read xlsx, ods and xls workbooks, and write xlsx."""

import datetime
import io
import math
import zipfile
from collections.abc import Collection, Iterable
from itertools import islice
from typing import IO, Any

import pyarrow as pa
from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ruleout._io.cells import from_values, text_of
from ruleout._io.grid import HEAD_ROWS, choose_sheet, count_expected, grid_table, table_start
from ruleout._io.limits import Merge, check_cells, check_ods, check_text, check_xlsx
from ruleout._io.source import Source, reading
from ruleout._io.table import Table, counted
from ruleout._messages import shown, warn
from ruleout.errors import InputError

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_Grid = list[list[Any]]


def read_workbook(
    source: Source, archive: zipfile.ZipFile, sheet: str | None, expected: Collection[str] | None
) -> Table:
    """Read the xlsx or ods sheet that is named, or else the first with most expected columns."""
    file, is_ods = source.file, "content.xml" in archive.namelist()
    # A panic in the parser is no Exception.
    with reading(file, "ods" if is_ods else "xlsx", BaseException):
        check_xlsx(file, archive, source.size)
        ods_merges = check_ods(file, archive, source.size) if is_ods else {}
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.read()))
        visible = {
            info.name
            for info in book.sheets_metadata
            if info.typ == SheetTypeEnum.WorkSheet and info.visible == SheetVisibleEnum.Visible
        }

        def score(name: str) -> int | None:
            if name not in visible:
                return None
            return _score(book.get_sheet_by_name(name).to_python(nrows=HEAD_ROWS), expected)

        name = choose_sheet(file, book.sheet_names, sheet, score)
        page = book.get_sheet_by_name(name)
        rows = page.to_python(skip_empty_area=False)
        merges = [
            (top, end + 1, column) for (top, column), (end, _) in page.merged_cell_ranges or ()
        ]
    return _table(source, rows, ods_merges.get(name, merges), expected)


def read_xls(source: Source, sheet: str | None, expected: Collection[str] | None) -> Table:
    """The same for Excel's old format. calamine would lay out a stray cell's whole span at once."""
    import xlrd

    def typed(cell: Any) -> Any:
        if cell.ctype == xlrd.XL_CELL_DATE:
            moment = xlrd.xldate_as_datetime(cell.value, book.datemode)
            day = moment.date() if cell.value.is_integer() else moment
            return moment.time() if 0 <= cell.value < 1 else day
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return bool(cell.value)
        return "" if cell.ctype == xlrd.XL_CELL_ERROR else cell.value

    def grid(name: str, most: int | None = None) -> _Grid:
        page = book.sheet_by_name(name)
        check_cells(file, page.nrows, page.ncols, source.size)
        rows = [list(map(typed, row)) for row in islice(page.get_rows(), most)]
        check_text(file, rows, source.size)
        return [row + [""] * (page.ncols - len(row)) for row in rows]

    def score(name: str) -> int | None:
        hidden = book.sheet_by_name(name).visibility
        return None if hidden else _score(grid(name, HEAD_ROWS), expected)

    file, data = source.file, source.read()
    if "EncryptedPackage".encode("utf-16-le") in data:
        raise InputError(f"{file} is a workbook with a password. Save it without one.")
    with reading(file, "xls", Exception):
        book = xlrd.open_workbook(
            file_contents=data,
            logfile=io.StringIO(),
            ragged_rows=True,
            on_demand=True,
            formatting_info=True,  # Merged cells come only with this.
        )
        rows = grid(name := choose_sheet(file, book.sheet_names(), sheet, score))
        merges = [
            (top, stop, column) for top, stop, column, _ in book.sheet_by_name(name).merged_cells
        ]
    return _table(source, rows, merges, expected)


def _score(head: _Grid, expected: Collection[str] | None) -> int | None:
    return max(
        (count_expected([text_of(cell) for cell in row], expected or ()) for row in head),
        default=None,
    )


def _table(
    source: Source, rows: _Grid, merges: list[Merge], expected: Collection[str] | None
) -> Table:
    file = source.file
    head = [[text_of(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    start, named = table_start(file, head, expected)
    _fill_down(source, rows, [merge for merge in merges if merge[0] >= start + named])
    body = rows[start + named :]
    transposed = zip(*body, strict=True)
    columns = {str(n): from_values([*map(_as_typed, cells)]) for n, cells in enumerate(transposed)}
    table = Table(file, "xlsx", columns, counted(len(body), start + named + 1))
    return grid_table(table, head[start] if named and head else None)


def _fill_down(source: Source, rows: _Grid, merges: list[Merge]) -> None:
    """A cell that is merged over several rows holds its value for each, though one stores it."""
    done: dict[int, int] = {}  # A damaged file's merges may overlap.
    for top, stop, column in sorted(merges):
        if done.get(column, 0) <= top < min(stop, len(rows)) - 1 and column < len(rows[top]):
            done[column] = stop
            for row in rows[top + 1 : stop]:
                row[column] = rows[top][column] if row[column] == "" else row[column]
    if done:
        check_text(source.file, rows, source.size)
        warn(
            f"{source.file} has cells that are merged over several rows. Each of those rows gets "
            "the value."
        )


def _as_typed(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def write_workbook(stream: IO[bytes], file: str, chunks: Iterable[pa.Table]) -> None:
    """Write one sheet, in which text is never a formula or a link."""
    columns: dict[str, list[Any]] = {}
    n_rows = 0
    for chunk in chunks:
        if chunk.num_columns > _MOST_COLUMNS or (n_rows := n_rows + len(chunk)) > _MOST_ROWS:
            raise InputError(
                f"{file} can't hold this table: a sheet ends at {_MOST_ROWS:,} rows and "
                f"{_MOST_COLUMNS:,} columns. Write a .csv or .parquet file."
            )
        for name, cells in chunk.to_pydict().items():
            columns.setdefault(name, []).extend(cells)
    import xlsxwriter

    packed = io.BytesIO()
    book = xlsxwriter.Workbook(packed, {"in_memory": True, "use_zip64": True})
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    for column, (name, cells) in enumerate(columns.items()):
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
    stream.write(packed.getbuffer())


def _fits_a_number(cell: Any) -> bool:
    if isinstance(cell, int):
        return abs(cell) < 10**15
    return isinstance(cell, float) and math.isfinite(cell)


def _fits_a_date(cell: Any) -> bool:
    is_date = isinstance(cell, datetime.date)
    return is_date and cell.year > 1900 and getattr(cell, "tzinfo", None) is None
