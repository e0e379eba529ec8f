"""Read a Parquet file, or a folder of them. Columns keep their types."""

from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from ruleout._io.cells import TEXT, plain_type
from ruleout._io.limits import check_columns, check_unpacked
from ruleout._io.source import Source, reading
from ruleout._io.table import Table, counted, distinct_names
from ruleout._messages import listed
from ruleout.errors import InputError

_ALLOWANCE = 4  # Honest Parquet files pack far better than text does.


class ParquetTable:
    """Files by their paths within a folder. `size` is about the bytes of their rows in memory."""

    def __init__(self, file: str, sources: Mapping[Path, Source]) -> None:
        self._file, self._sources = file, sources
        schemas, self.size = {}, 0
        for source in sources.values():
            with reading(source.file, "Parquet"), _open(source) as reader:
                self.size += _checked_size(source, reader.metadata)
                schemas[source.file] = [(f.name, plain_type(f.type)) for f in reader.schema_arrow]
        self._schema = _common_schema(file, {name: pa.schema(s) for name, s in schemas.items()})

    def chunks(self, size: int) -> Iterator[Table]:
        """Tables of about `size` bytes each. Folders like `year=2024` are columns of text."""
        first, own = 1, self._schema.names
        keys = dict.fromkeys(k for path in self._sources for k in _partition(path) if k not in own)
        names = distinct_names(self._file, [*own, *keys])
        for path, source in self._sources.items():
            values = [pa.scalar(_partition(path).get(key), TEXT) for key in keys]
            with reading(source.file, "Parquet"):
                for rows in _batches(source, size):
                    rows = rows if rows.schema.names == own else rows.select(own)
                    cells = list(map(pc.cast, rows.columns, self._schema.types))
                    cells += [pa.repeat(value, len(rows)) for value in values]
                    columns = dict(zip(names, cells, strict=True))
                    yield Table(self._file, "parquet", columns, counted(len(rows), first))
                    first += len(rows)


def _open(source: Source, **options: Any) -> parquet.ParquetFile:
    return parquet.ParquetFile(
        pa.BufferReader(source.read()) if source.piped or source.gzipped else source.path,
        buffer_size=2**16,
        pre_buffer=False,
        # In nanoseconds, Spark's dates before 1677 and after 2262 would wrap around.
        coerce_int96_timestamp_unit="us",
        **options,
    )


def _checked_size(source: Source, metadata: parquet.FileMetaData) -> int:
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    size = max(sum(g.total_byte_size for g in groups), 8 * metadata.num_rows * metadata.num_columns)
    check_columns(source.file, metadata.num_columns)
    check_unpacked(source.file, size // _ALLOWANCE, source.size)
    return size


def _batches(source: Source, size: int) -> Iterator[pa.RecordBatch]:
    """Rows of about `size` bytes. Text stays in a dictionary until its size is known."""
    with _open(source) as reader:
        metadata, whole = reader.metadata, _checked_size(source, reader.metadata)
    text = [leaf.path for leaf in metadata.schema if leaf.physical_type == "BYTE_ARRAY"]
    rows, decoded = max(1, metadata.num_rows * min(size, whole) // max(whole, 1)), 0
    with _open(source, read_dictionary=text) as reader:
        # Before version 27, Arrow can't join the nested dictionaries of two row groups.
        nested = any(map(pa.types.is_nested, reader.schema_arrow.types))
        groups = list(range(reader.num_row_groups))
        spans = [[group] for group in groups] if nested else [groups]
        batches = (reader.iter_batches(rows, span, use_threads=False) for span in spans)
        for batch in chain.from_iterable(batches):
            batch.validate(full=True)
            # What comes as one chunk is held all at once.
            decoded = sum(map(_decoded_size, batch.columns), decoded if size > whole else 0)
            check_unpacked(source.file, decoded // _ALLOWANCE, source.size)
            yield batch


def _decoded_size(cells: pa.Array) -> int:
    if pa.types.is_dictionary(cells.type) and cells.type.value_type in (pa.string(), pa.binary()):
        return pc.sum(pc.binary_length(cells.dictionary).take(cells.indices)).as_py() or 0
    if pa.types.is_struct(cells.type):
        return sum(map(_decoded_size, cells.flatten()))
    if hasattr(cells, "values") and pa.types.is_nested(cells.type):
        return _decoded_size(cells.values)
    return cells.nbytes


def _partition(path: Path) -> dict[str, str | None]:
    pairs = (map(unquote, name.split("=", 1)) for name in path.parent.parts if "=" in name)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def _common_schema(folder: str, schemas: dict[str, pa.Schema]) -> pa.Schema:
    (first, schema), *others = schemas.items()
    for file, other in others:
        if differing := sorted({*schema.names} ^ {*other.names}):
            raise InputError(f"{file} and {first} differ in the columns {listed(differing)}.")
        try:
            schema = pa.unify_schemas([schema, other], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"The files in {folder} differ in a column's type: {error}") from error
    return pa.schema((f.name, TEXT if f.type == pa.null() else f.type) for f in schema)
