"""The limits on what a file may hold. docs/files.md lists them."""

import re
import zipfile
from collections.abc import Iterable, Iterator
from xml.parsers import expat

from ruleout.errors import InputError

MOST_COLUMNS = 50_000
MOST_CELL_BYTES = 8 * 2**20
MOST_NESTING = 64
MOST_CLASSES = 100_000
MOST_NAME_CHARACTERS = 300
LARGEST_NUMBER = 1e30
ALWAYS_UNPACKED_BYTES = 256 * 2**20
MOST_UNPACKING_RATIO = 100
_FILLED_CELL = re.compile(
    rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Za-z]+)(\d{1,12})["'][^<>]*(?<!/)>"""
)
_SHARED_CELL = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,12})<""")
# A merged cell's first row, the row after its last, and its first column, all counted from 0.
Merge = tuple[int, int, int]


def check_columns(file: str, count: int) -> None:
    """Refuse a table that is too wide."""
    if count > MOST_COLUMNS:
        raise InputError(f"{file} has more columns than the limit of {MOST_COLUMNS:,}.")


def check_unpacked(file: str, unpacked: int, packed: int) -> None:
    """Refuse a small file that would fill the memory."""
    most = max(ALWAYS_UNPACKED_BYTES, MOST_UNPACKING_RATIO * packed)
    if unpacked > most:
        raise InputError(
            f"{file} unpacks to more than {most // 2**20:,} MB, the limit for a file of its size. "
            "If it really holds that much, save it as plain CSV."
        )


def check_text(file: str, rows: Iterable[Iterable[object]], size: int) -> None:
    """Refuse a small file whose cells share long texts, of which each would get a copy."""
    texts = (cell for row in rows for cell in row if isinstance(cell, str))
    check_unpacked(file, sum(map(len, texts)), size)


def check_cells(file: str, rows: int, columns: int, size: int) -> None:
    """Refuse a file of `size` bytes whose few cells are spread over a vast, empty table."""
    check_columns(file, columns)
    if 16 * rows * columns > max(ALWAYS_UNPACKED_BYTES, MOST_UNPACKING_RATIO * size):
        raise InputError(
            f"{file} spans {rows:,} rows and {columns:,} columns, past the limit for a file of its "
            "size. Delete the blank lines, or the stray cells that lie far outside the table."
        )


def check_xlsx(file: str, archive: zipfile.ZipFile, size: int) -> None:
    """Refuse an xlsx file before its parser lays out every cell, and copies each shared text."""
    parts = [name for name in archive.namelist() if name.lower().endswith(".xml")]
    shared = b"".join(archive.read(name) for name in parts if "sharedstrings" in name.lower())
    lengths = [len(entry) for entry in re.split(rb"</(?:\w+:)?si>", shared)]
    for name in parts:
        xml, rows, letters = archive.read(name), 0, set()
        for cell in _FILLED_CELL.finditer(xml):
            rows = max(rows, int(cell[2]))
            letters.add(cell[1].upper())
        last = max(letters, key=lambda column: (len(column), column), default=b"")[:8]
        columns = sum((letter - 64) * 26**n for n, letter in enumerate(reversed(last)))
        check_cells(file, rows, columns, size)
        used = (int(cell[1]) for cell in _SHARED_CELL.finditer(xml))
        check_unpacked(file, sum(lengths[index] for index in used if index < len(lengths)), size)


def check_ods(file: str, archive: zipfile.ZipFile, size: int) -> dict[str, list[Merge]]:
    """Refuse an ods file before its parser copies the rows, cells and spaces that repeat.

    All sheets count, as all are laid out. Gives each one's merged cells, which the parser doesn't.
    """
    merges: dict[str, list[Merge]] = {}
    sheet, down, across = "", 1, 1
    top = row = column = height = width = characters = 0
    for tag, attributes, length in _xml_events(archive, "content.xml"):
        if tag == "table:table":
            sheet, top, row = attributes.get("table:name", ""), height, height
        elif tag == "table:table-row":
            down = _repeats(attributes, "table:number-rows-repeated")
            row, column = row + down, 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            if (tall := _repeats(attributes, "table:number-rows-spanned")) > 1:
                merges.setdefault(sheet, []).append((row - top - 1, row - top - 1 + tall, column))
            column += (across := _repeats(attributes, "table:number-columns-repeated"))
            if values := [v for k, v in attributes.items() if re.match("office:|.*formula", k)]:
                height, width, length = row, max(width, column), sum(map(len, values))
                check_cells(file, height, width, size)
        elif tag == "text:s":
            length = _repeats(attributes, "text:c")
        if length and row == height:
            check_unpacked(file, characters := characters + length * down * across, size)
    return merges


def _xml_events(archive: zipfile.ZipFile, name: str) -> Iterator[tuple[str, dict[str, str], int]]:
    """Each opening tag with its attributes, and the length of each text between them."""
    events: list[tuple[str, dict[str, str], int]] = []
    parser = expat.ParserCreate()
    parser.StartElementHandler = lambda tag, attributes: events.append((tag, attributes, 0))
    parser.CharacterDataHandler = lambda text: events.append(("", {}, len(text)))
    with archive.open(name) as stream:
        while block := stream.read(2**16):
            parser.Parse(block)
            yield from events
            events.clear()


def _repeats(attributes: dict[str, str], key: str) -> int:
    return max(1, int(attributes.get(key, 1)))
