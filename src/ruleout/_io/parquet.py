"""Read a Parquet file, or a folder of them. Columns keep their types."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from ruleout._io.cells import TEXT
from ruleout._io.limits import check_columns, check_unpacked
from ruleout._io.source import Source, reading
from ruleout._io.table import Table, counted, distinct_names
from ruleout._messages import listed
from ruleout.errors import InputError

_ALLOWANCE = 4  # Honest Parquet files pack far better than text does.
_FAILURES = (pa.ArrowException, OSError, ValueError, OverflowError)


class _Part:
    """One file. `keys` has the columns that its folders name, and `size` its bytes in memory."""

    def __init__(self, source: Source, keys: dict[str, str | None]) -> None:
        self.source, self.keys = source, keys
        with reading(source.file, "Parquet", *_FAILURES):
            with self._opened() as reader:
                metadata, self.schema = reader.metadata, reader.schema_arrow
            check_columns(source.file, metadata.num_columns)
            self._rows = metadata.num_rows
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            stored = sum(group.total_byte_size for group in groups)
            self.size = max(stored, 8 * metadata.num_rows * metadata.num_columns)
            check_unpacked(source.file, self.size // _ALLOWANCE, source.size)
            leaves = map(metadata.schema.column, range(metadata.num_columns))
            # Text stays in a dictionary until its size is known.
            self._text = [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]

    def batches(self, size: int) -> Iterator[pa.RecordBatch]:
        """Rows of about `size` bytes."""
        rows, decoded = max(1, min(self._rows, self._rows * size // max(self.size, 1))), 0
        with self._opened(read_dictionary=self._text) as reader:
            # Before version 27, Arrow can't join the nested dictionaries of two row groups.
            groups = range(reader.num_row_groups)
            nested = any(pa.types.is_nested(kind) for kind in self.schema.types)
            spans = [[group] for group in groups] if nested else [list(groups)]
            batches = (reader.iter_batches(rows, span, use_threads=False) for span in spans)
            for batch in chain.from_iterable(batches):
                batch.validate(full=True)
                # What comes as one chunk is held all at once.
                decoded = sum(map(_decoded_size, batch.columns), decoded if size > self.size else 0)
                check_unpacked(self.source.file, decoded // _ALLOWANCE, self.source.size)
                yield batch

    def _opened(self, **options: Any) -> parquet.ParquetFile:
        held = self.source.piped or self.source.gzipped
        return parquet.ParquetFile(
            pa.BufferReader(self.source.read()) if held else self.source.path,
            buffer_size=2**16,
            pre_buffer=False,
            # In nanoseconds, Spark's dates before 1677 and after 2262 would wrap around.
            coerce_int96_timestamp_unit="us",
            **options,
        )


class ParquetTable:
    """Files by their paths within a folder. `size` is about the bytes of their rows in memory."""

    def __init__(self, file: str, sources: Mapping[Path, Source]) -> None:
        self._file = file
        self._parts = [_Part(source, _partition_keys(path)) for path, source in sources.items()]
        self._schema = _common_schema(file, self._parts) if self._parts[1:] else None
        self.size = sum(part.size for part in self._parts)

    def chunks(self, size: int) -> Iterator[Table]:
        """Tables of about `size` bytes each."""
        first, schema = 1, self._schema
        own = self._parts[0].schema.names
        keys = {k: None for part in self._parts for k in part.keys if k not in own}
        names = distinct_names(self._file, [*own, *keys])
        for part in self._parts:
            with reading(part.source.file, "Parquet", *_FAILURES):
                for rows in part.batches(size):
                    cells = [rows[f.name].cast(f.type) for f in schema] if schema else rows.columns
                    cells += [pa.repeat(pa.scalar(part.keys.get(k), TEXT), len(rows)) for k in keys]
                    columns = dict(zip(names, map(_plain, cells), strict=True))
                    yield Table(self._file, "parquet", columns, counted(len(rows), first))
                    first += len(rows)


def _partition_keys(path: Path) -> dict[str, str | None]:
    """Folders like `year=2024` are columns of text."""
    pairs = (map(unquote, name.split("=", 1)) for name in path.parent.parts if "=" in name)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _common_schema(folder: str, parts: list[_Part]) -> pa.Schema:
    for part in parts:
        if differing := sorted({*parts[0].schema.names} ^ {*part.schema.names}):
            raise InputError(
                f"{part.source.file} and {parts[0].source.file} differ in the columns "
                f"{listed(differing)}. Keep only the parts of one table in the folder."
            )
    schemas = [pa.schema((f.name, _plain_type(f.type)) for f in part.schema) for part in parts]
    try:
        return pa.unify_schemas(schemas, promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(
            f"The files in {folder} differ in a column's type. {error}. Save them alike."
        ) from error


def _decoded_size(cells: pa.Array) -> int:
    if pa.types.is_dictionary(cells.type) and cells.type.value_type in (pa.string(), pa.binary()):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    if pa.types.is_struct(cells.type):
        return sum(map(_decoded_size, cells.flatten()))
    if hasattr(cells, "values") and pa.types.is_nested(cells.type):
        return _decoded_size(cells.values)
    return cells.nbytes


def _plain_type(kind: pa.DataType) -> pa.DataType:
    """A type that Arrow's functions all take."""
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return {pa.string(): TEXT, pa.string_view(): TEXT, pa.float16(): pa.float32()}.get(kind, kind)


def _plain(cells: pa.Array) -> pa.Array:
    return cells.cast(TEXT if pa.types.is_null(cells.type) else _plain_type(cells.type))
