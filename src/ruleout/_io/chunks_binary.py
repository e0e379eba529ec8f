"""Read Parquet files, folders of them, and .npy files, some rows at a time."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from ruleout._arrays import Array
from ruleout._io.binary import (
    NUMPY_FAILURE,
    PARQUET_FAILURES,
    array_table,
    check_npy,
    parquet_table,
    text_leaves,
    unpacked_size,
)
from ruleout._io.source import reading
from ruleout._io.table import Table, counted
from ruleout._messages import listed
from ruleout.errors import InputError


def parquet_size(path: Path) -> int:
    """About how many bytes the rows take in memory."""
    total = 0
    for file in _files(path):
        with reading(str(file), "Parquet", *PARQUET_FAILURES):
            total += unpacked_size(str(file), parquet.read_metadata(file), file.stat().st_size)
    return total


def parquet_chunks(path: Path, size: int) -> Iterator[Table]:
    """A folder's files come in the order of their names. Folders like `year=2024` are columns."""
    files, first = _files(path), 1
    schema = _common_schema(path, files)
    keys = [dict(_partition(file, path)) for file in files]
    extra = [name for name in {k: 0 for own in keys for k in own} if name not in schema.names]
    for file, own in zip(files, keys, strict=True):
        with reading(str(file), "Parquet", *PARQUET_FAILURES):
            about, packed = parquet.read_metadata(file), file.stat().st_size
            each = unpacked_size(str(file), about, packed) / max(about.num_rows, 1)
            reader = parquet.ParquetFile(
                file, read_dictionary=text_leaves(about), buffer_size=2**16, pre_buffer=False
            )
            for batch in reader.iter_batches(max(1, int(size / max(each, 1))), use_threads=False):
                table = pa.Table.from_batches([batch])
                for name in extra:
                    cells = pa.repeat(pa.scalar(own.get(name), pa.string()), len(table))
                    table = table.append_column(name, cells)
                found = parquet_table(str(path), table, packed, schema if files[1:] else None)
                yield replace(found, numbers=counted(len(table), first))
                first += len(table)


def npy_chunks(path: Path, size: int) -> Iterator[Table]:
    """The rows of a .npy file."""
    array = mapped_array(path)
    step = max(1, size // array[:1].nbytes)
    for start in range(0, len(array), step):
        # Mapped anew each time, so that the pages that were read are let go.
        table = array_table(str(path), np.array(mapped_array(path)[start : start + step]))
        yield replace(table, numbers=counted(len(table), start + 1))


def mapped_array(path: Path) -> Array:
    """The array in a .npy file, left on disk."""
    with reading(str(path), "NumPy", NUMPY_FAILURE):
        with path.open("rb") as stream:
            check_npy(str(path), stream, path.stat().st_size)
        return np.atleast_1d(np.load(path, mmap_mode="r", allow_pickle=False))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # Spark and others keep their own records under names that start with _ or a dot.
    files = [
        file
        for file in sorted(path.rglob("*"))
        if file.suffix.lower() in (".parquet", ".pq", ".parq")
        and file.is_file()
        and not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise InputError(f"{path} is a folder with no .parquet file. Name a file in it.")
    return files


def _partition(file: Path, folder: Path) -> Iterator[tuple[str, str | None]]:
    for part in file.relative_to(folder).parts[:-1]:
        name, equals, value = map(unquote, part.partition("="))
        if equals:
            yield name, None if value == "__HIVE_DEFAULT_PARTITION__" else value


def _common_schema(path: Path, files: list[Path]) -> Any:
    schemas = []
    for file in files:
        with reading(str(file), "Parquet", *PARQUET_FAILURES):
            schemas.append(_plain_schema(parquet.read_schema(file)))
        if differing := sorted({*schemas[0].names} ^ {*schemas[-1].names}):
            raise InputError(
                f"{file} and {files[0]} differ in the columns {listed(differing)}. Keep only the "
                "parts of one table in the folder."
            )
    try:
        return pa.unify_schemas(schemas, promote_options="permissive") if files[1:] else schemas[0]
    except pa.ArrowException as error:
        raise InputError(
            f"The files in {path} differ in a column's type. {error}. Save them alike."
        ) from error


def _plain_schema(schema: Any) -> Any:
    """Each file numbers a dictionary's values in its own way, so only their type counts."""
    return pa.schema(
        field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field
        for field in schema
    )
