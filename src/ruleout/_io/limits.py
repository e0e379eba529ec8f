"""The limits on what a file may hold. docs/files.md lists them."""

from collections.abc import Iterable

from ruleout.errors import InputError

MOST_COLUMNS = 50_000
MOST_CELL_BYTES = 8 * 2**20
MOST_NESTING = 64
MOST_CLASSES = 100_000
MOST_NAME_CHARACTERS = 300
LARGEST_NUMBER = 1e30
ALWAYS_UNPACKED_BYTES = 256 * 2**20
MOST_UNPACKING_RATIO = 100


def check_columns(file: str, count: int) -> None:
    """Refuse a table that is too wide."""
    if count > MOST_COLUMNS:
        raise InputError(
            f"{file} has more columns than the limit of {MOST_COLUMNS:,}. Check that its rows end "
            "in line breaks; pass a table this wide to RuleOutClassifier as a matrix."
        )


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
            "size. Delete the stray cells that lie far outside the table."
        )
