"""Read NumPy's .npy and .npz files."""

import io
import math
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from ruleout._arrays import Array
from ruleout._io.cells import Cells, from_tensor
from ruleout._io.limits import check_columns
from ruleout._io.source import Source, reading
from ruleout._io.table import Table, counted, distinct_names
from ruleout._messages import listed, shown, warn
from ruleout.errors import InputError


def npy_chunks(source: Source, size: int) -> Iterator[Table]:
    """A matrix has a column for each of its own, and images are one column."""
    file, data = source.file, source.read() if source.piped or source.gzipped else source.path
    array = load_array(file, data)
    step = max(1, size // array[:1].nbytes)
    for start in range(0, len(array), step):
        # Mapped anew each time, so that the pages that were read are let go.
        rows = np.array(
            (array if isinstance(data, bytes) else load_array(file, data))[start:][:step]
        )
        if rows.dtype.names:
            yield _table(file, {name: rows[name] for name in rows.dtype.names}, start)
            continue
        check_columns(file, rows.shape[1] if rows.ndim == 2 else 1)
        parts = enumerate(rows.T if rows.ndim == 2 else [rows], 1)
        yield _table(file, {f"column_{n}": part for n, part in parts}, start, named=False)


def read_npz(file: str, archive: zipfile.ZipFile) -> Table:
    """Read each array as a column. One of another length, such as a list of names, is skipped."""
    arrays = {
        name.removesuffix(".npy"): load_array(f"{file} ({name})", archive.read(name))
        for name in archive.namelist()
        if name.endswith(".npy")
    }
    largest = max(arrays, key=lambda name: arrays[name].size)
    n_rows = len(arrays[largest])
    if others := [name for name, array in arrays.items() if len(array) != n_rows]:
        warn(f"{file}: {listed(others)} is skipped, as its length isn't that of {shown(largest)}.")
    return _table(file, {name: array for name, array in arrays.items() if name not in others})


def load_array(file: str, data: bytes | Path) -> Array:
    """The array in a .npy file's bytes, or mapped from its path. Python objects are refused."""
    stream = data.open("rb") if isinstance(data, Path) else io.BytesIO(data)
    with reading(file, "NumPy"), stream:
        first = npy.read_magic(stream) == (1, 0)
        shape, _, kind = (npy.read_array_header_1_0 if first else npy.read_array_header_2_0)(stream)
        if kind.hasobject:
            raise InputError(f"{file} holds pickled Python objects. Save numbers or text instead.")
        if not math.prod(shape) * kind.itemsize:
            raise InputError(f"{file} holds an empty array. Save it again with its rows.")
        if math.prod(shape) * kind.itemsize > stream.seek(0, io.SEEK_END):
            raise ValueError(f"it is too short for its shape {shape}")
        stream.seek(0)
        return np.atleast_1d(np.load(data, "r") if isinstance(data, Path) else np.load(stream))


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
            raise InputError(f"{file} holds text that isn't Unicode. Save or download it again.")
    return from_tensor(array)


def _table(file: str, arrays: dict[str, Array], start: int = 0, named: bool = True) -> Table:
    cells = [array_cells(file, array) for array in arrays.values()]
    columns = dict(zip(distinct_names(file, arrays), cells, strict=True))
    return Table(file, "numpy", columns, counted(len(cells[0]), start + 1), named=named)
