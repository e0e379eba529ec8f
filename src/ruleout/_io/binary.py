"""Read Parquet and NumPy files."""

import io
import math
import sys
import zipfile
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib import format as npy
from pyarrow import parquet

from ruleout._arrays import Array
from ruleout._io.cells import TEXT, Cells, strings
from ruleout._io.limits import check_columns, check_unpacked
from ruleout._io.source import damaged, reading
from ruleout._io.table import Table, counted, distinct_names
from ruleout._messages import shown, warn
from ruleout.errors import InputError

# Honest Parquet files pack far better than text does.
_PARQUET_ALLOWANCE = 4
PARQUET_FAILURES = (pa.ArrowException, OSError, ValueError, OverflowError)
NUMPY_FAILURE = Exception  # The header is a Python literal, and fails in many ways.


def read_parquet(file: str, data: bytes) -> Table:
    """Read a Parquet file, whose columns keep their types."""
    with reading(file, "Parquet", *PARQUET_FAILURES):
        about = parquet.read_metadata(pa.BufferReader(data))
        unpacked_size(file, about, len(data))
        reader = parquet.ParquetFile(pa.BufferReader(data), read_dictionary=text_leaves(about))
        return parquet_table(file, reader.read(use_threads=False), len(data))


def text_leaves(about: parquet.FileMetaData) -> list[str]:
    """The columns to read as dictionaries: text stays in one until its size is known."""
    leaves = map(about.schema.column, range(about.num_columns))
    return [leaf.path for leaf in leaves if leaf.physical_type == "BYTE_ARRAY"]


def unpacked_size(file: str, about: parquet.FileMetaData, packed: int) -> int:
    """About how many bytes a Parquet file's rows take, if that is within the limits."""
    check_columns(file, about.num_columns)
    stored = sum(about.row_group(at).total_byte_size for at in range(about.num_row_groups))
    size = max(stored, 8 * about.num_rows * about.num_columns)
    check_unpacked(file, size // _PARQUET_ALLOWANCE, packed)
    return size


def parquet_table(file: str, table: pa.Table, packed: int, like: pa.Schema = None) -> Table:
    """Rows from a Parquet file of `packed` bytes, with the order and types of any schema `like`."""
    table.validate(full=True)
    size = sum(_decoded_size(chunk) for column in table.columns for chunk in column.chunks)
    check_unpacked(file, size // _PARQUET_ALLOWANCE, packed)
    if like is not None:
        fields = [*like, *(field for field in table.schema if field.name not in like.names)]
        table = pa.table({field.name: table[field.name].cast(field.type) for field in fields})
    columns = [_plain(column) for column in table.columns]
    names = distinct_names(file, table.column_names)
    return Table(file, "parquet", dict(zip(names, columns, strict=True)), counted(len(table)))


def _decoded_size(cells: pa.Array) -> int:
    if isinstance(cells, pa.DictionaryArray) and cells.type.value_type in (
        pa.string(),
        pa.binary(),
    ):
        lengths = pc.binary_length(cells.dictionary).take(cells.indices)
        return pc.sum(lengths).as_py() or 0
    return cells.nbytes


def _plain(column: pa.ChunkedArray) -> pa.Array:
    """One array, of a type that Arrow's functions all take."""
    kind = column.type.value_type if pa.types.is_dictionary(column.type) else column.type
    if pa.types.is_string(kind) or pa.types.is_string_view(kind) or pa.types.is_null(kind):
        kind = TEXT
    elif pa.types.is_float16(kind):
        kind = pa.float32()
    return column.cast(kind).combine_chunks()


def read_npy(file: str, data: bytes) -> Table:
    """Read one array: a matrix has a column for each of its own, and images are one column."""
    return array_table(file, load_array(file, data))


def array_table(file: str, array: Array) -> Table:
    """The table of `read_npy`."""
    if array.dtype.names:
        return _table(file, {name: array[name] for name in array.dtype.names})
    parts = [array]
    if array.ndim == 2:
        check_columns(file, array.shape[1])
        parts = list(array.T)
    return _table(file, {f"column_{at}": part for at, part in enumerate(parts, 1)}, named=False)


def read_npz(file: str, archive: zipfile.ZipFile) -> Table:
    """Read each array as a column. One of another length, such as a list of names, is skipped."""
    arrays = {
        name.removesuffix(".npy"): load_array(f"{file} ({name})", archive.read(name))
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    largest = max(arrays, key=lambda name: arrays[name].size)
    n_rows = len(arrays[largest])
    for name in [name for name, array in arrays.items() if len(array) != n_rows]:
        warn(
            f"{file}: the array {shown(name)} is skipped, as the lengths differ: it has "
            f"{len(arrays.pop(name)):,} rows, and {shown(largest)} has {n_rows:,}."
        )
    return _table(file, arrays)


def load_array(file: str, data: bytes) -> Array:
    """The array in the bytes of a .npy file. Python objects are refused, since they run code."""
    with reading(file, "NumPy", NUMPY_FAILURE):
        check_npy(file, io.BytesIO(data), len(data))
        return np.atleast_1d(np.load(io.BytesIO(data), allow_pickle=False))


def check_npy(file: str, stream: IO[bytes], size: int) -> None:
    """Refuse a .npy file of `size` bytes by its header."""
    first = npy.read_magic(stream) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
    if dtype.hasobject:
        raise InputError(
            f"{file} holds pickled Python objects, which could run code if they were loaded. "
            "Save numbers or text: array.astype(float) or array.astype(str)."
        )
    if not math.prod(shape) * dtype.itemsize:
        raise InputError(f"{file} holds an empty array. Save it again with its rows.")
    if math.prod(shape) * dtype.itemsize > size:
        raise ValueError(f"it is too short for its shape {shape}")


def array_cells(file: str, array: Array) -> Cells:
    """An array with a row for each of the table's, as a column."""
    if array.dtype.kind not in "biufSUM":
        raise InputError(f"{file} holds values of type {array.dtype}. Save numbers or text.")
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.dtype.kind == "S":
        array = np.char.decode(array, "utf-8", "replace")
    if array.dtype.kind == "U":
        array = np.ascontiguousarray(array, array.dtype.newbyteorder("="))
        if array.nbytes and array.view(np.uint32).max() > sys.maxunicode:
            raise damaged(file, "NumPy", ValueError("its text isn't Unicode"))
    if array.ndim > 1:
        return array
    if array.dtype.kind == "U":
        return strings(array.tolist())
    if array.dtype.kind == "M":
        return pa.array(array.astype("datetime64[us]"))
    if array.dtype.kind == "f" and array.dtype.itemsize != 4:
        array = array.astype(np.float64)
    return pa.array(array.astype(array.dtype.newbyteorder("=")))


def _table(file: str, arrays: dict[str, Array], named: bool = True) -> Table:
    cells = [array_cells(file, array) for array in arrays.values()]
    columns = dict(zip(distinct_names(file, arrays), cells, strict=True))
    return Table(file, "numpy", columns, counted(len(cells[0])), named=named)
