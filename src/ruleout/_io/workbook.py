"""Read xlsx, ods and xls workbooks, and write xlsx."""

import datetime
import io
import math
import zipfile
from collections.abc import Callable, Collection, Iterable
from itertools import islice
from typing import IO, Any

from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ruleout._io.cells import Cells, from_values, text_of
from ruleout._io.grid import HEAD_ROWS, choose_sheet, count_expected, grid_table, table_start
from ruleout._io.limits import Merge, check_cells, check_ods, check_text, check_xlsx
from ruleout._io.source import Source, reading
from ruleout._io.table import Table, counted
from ruleout._messages import shown, warn
from ruleout.errors import InputError

_MOST_ROWS, _MOST_COLUMNS, _MOST_CHARACTERS = 1_048_575, 16_384, 32_767
_Grid = list[list[Any]]
# Given a sheet's name and how many rows to read, None being all, gives those and its merged cells.
_Load = Callable[[str, int | None], tuple[_Grid, list[Merge]]]


def read_workbook(
    source: Source, archive: zipfile.ZipFile, sheet: str | None, expected: Collection[str] | None
) -> Table:
    """Read the xlsx or ods sheet that is named, or else the first with most expected columns."""

    def load(name: str, most: int | None) -> tuple[_Grid, list[Merge]]:
        page = book.get_sheet_by_name(name, load_merged_cells=not is_ods)
        ranges = [] if is_ods else page.merged_cell_ranges
        merges = [(top, end + 1, left) for (top, left), (end, _) in ranges]
        return page.to_python(skip_empty_area=bool(most), nrows=most), ods_merges.get(name, merges)

    is_ods = "content.xml" in archive.namelist()
    with reading(source.file, "ods" if is_ods else "xlsx"):
        check_xlsx(source.file, archive, source.size)
        ods_merges = check_ods(source.file, archive, source.size) if is_ods else {}
        book = CalamineWorkbook.from_filelike(io.BytesIO(source.read()))
        visible = {
            one.name: one.typ == SheetTypeEnum.WorkSheet and one.visible == SheetVisibleEnum.Visible
            for one in book.sheets_metadata
        }
        return _read_sheet(source, visible, load, sheet, expected)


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

    def load(name: str, most: int | None) -> tuple[_Grid, list[Merge]]:
        page = book.sheet_by_name(name)
        check_cells(source.file, page.nrows, page.ncols, source.size)
        rows = [list(map(typed, row)) for row in islice(page.get_rows(), most)]
        check_text(source.file, rows, source.size)
        merges = [merge[:3] for merge in page.merged_cells]
        return [row + [""] * (page.ncols - len(row)) for row in rows], merges

    if "EncryptedPackage".encode("utf-16-le") in (data := source.read()):
        raise InputError(f"{source.file} is a workbook with a password. Save it without one.")
    with reading(source.file, "xls"):
        # Merged cells come only with the formatting.
        book = xlrd.open_workbook(
            file_contents=data, logfile=io.StringIO(), ragged_rows=True, formatting_info=True
        )
        visible = {page.name: not page.visibility for page in book.sheets()}
        return _read_sheet(source, visible, load, sheet, expected)


def _read_sheet(
    source: Source,
    visible: dict[str, bool],
    load: _Load,
    sheet: str | None,
    expected: Collection[str] | None,
) -> Table:
    def score(name: str) -> int | None:
        head = load(name, HEAD_ROWS)[0] if visible[name] else []
        return max((count_expected(map(text_of, row), expected) for row in head), default=None)

    rows, merges = load(choose_sheet(source.file, list(visible), sheet, score), None)
    head = [[text_of(cell) for cell in row] for row in rows[:HEAD_ROWS]]
    top, named = table_start(source.file, head, expected)
    _fill_down(source, rows, [merge for merge in merges if merge[0] >= top + named])
    body = rows[top + named :]
    while body and set(body[-1]) <= {""}:
        body.pop()
    transposed = zip(*body, strict=True)
    columns = {str(n): from_values([*map(_as_typed, cells)]) for n, cells in enumerate(transposed)}
    table = Table(source.file, "xlsx", columns, counted(len(body), top + named + 1))
    return grid_table(table, head[top] if named and head else None)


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
        warn(f"{source.file}: a cell that is merged over several rows holds for each of them.")


def _as_typed(cell: Any) -> Any:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return int(cell)
    return None if cell == "" else cell


def write_workbook(stream: IO[bytes], file: str, chunks: Iterable[dict[str, Cells]]) -> None:
    """Write one sheet, in which text is never a formula or a link."""
    import xlsxwriter

    columns: dict[str, list[Any]] = {}
    for name, cells in (column for chunk in chunks for column in chunk.items()):
        values = columns.setdefault(name, [])
        if len(columns) > _MOST_COLUMNS or len(values) + len(cells) > _MOST_ROWS:
            raise InputError(f"{file}: the table is too large for a sheet. Write a .csv file.")
        values += cells.to_pylist()
    book = xlsxwriter.Workbook(packed := io.BytesIO(), {"in_memory": True, "use_zip64": True})
    day = book.add_format({"num_format": "yyyy-mm-dd"})
    moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
    sheet = book.add_worksheet()
    sheet.freeze_panes(1, 0)
    for column, (name, values) in enumerate(columns.items()):
        for row, cell in enumerate([name, *values]):
            if isinstance(cell, bool):
                sheet.write_boolean(row, column, cell)
            elif _fits_a_number(cell):
                sheet.write_number(row, column, cell)
            elif _fits_a_date(cell):
                timed = isinstance(cell, datetime.datetime)
                sheet.write_datetime(row, column, cell, moment if timed else day)
                sheet.set_column(column, column, 19)
            elif len(text := text_of(cell).encode(errors="replace").decode()) > _MOST_CHARACTERS:
                place = f"row {row + 1} of column {shown(name)}"
                raise InputError(f"The text in {place} is too long for a sheet. Write a .csv file.")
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
