"""Input past a limit is refused by name, in a process whose memory and time are capped."""

import gzip
import io
import json
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

CAPPED = """
import json, pathlib, resource, sys
from ruleout._cli import main
import ruleout._data.dataset
used = int(pathlib.Path("/proc/self/status").read_text().split("VmData:")[1].split()[0]) * 1024
resource.setrlimit(resource.RLIMIT_DATA, (used + 2**31, used + 2**31))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    print("status", main(["check", path, "--not", "not"]), flush=True)
"""


def far_cell():
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "not", 1
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def zeros_npz():
    with (
        zipfile.ZipFile(
            stream := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=9
        ) as archive,
        archive.open("X.npy", "w") as member,
    ):
        for _ in range(17):
            member.write(bytes(2**24))
    return stream.getvalue()


def repeated_parquet():
    column = pa.DictionaryArray.from_arrays(np.zeros(10_000, np.int32), ["x" * 10**6])
    parquet.write_table(pa.table({"not": column}), stream := io.BytesIO(), store_schema=False)
    return stream.getvalue()


def lines(cells):
    return "\n".join(["a,not", *(f"1,{cell}" for cell in cells)]).encode()


CASES = {
    "more columns than the limit of 50,000": lambda: b"a," * 500_000 + b"not\n1,2\n",
    "larger than the limit of 8 MB": lambda: b"a,not\n1,x\n" + b"x" * 9 * 2**20 + b",y\n",
    "deeper than the limit of 64": lambda: b'{"not": ' + b"[" * 100_000 + b"]" * 100_000 + b"}",
    "limit of 64 levels": lambda: b'{"not": "a", "b": ' + b"[" * 70 + b"]" * 70 + b"}",
    "unpacks to more than 256 MB": lambda: gzip.compress(bytes(2**24)) * 20,
    "the limit for a file of its size": zeros_npz,
    "unpacks to more than": repeated_parquet,
    "spans 1,048,576 rows and 16,384 columns": far_cell,
    "and 5,001 columns": lambda: b"a," * 5000 + b"not" + b"\n" * 10**6 + b"1," * 5000 + b"x",
    "spans 20,000 rows": lambda: "\n".join(json.dumps({at: 1}) for at in range(20_000)).encode(),
    "the limit is 100,000": lambda: lines(f"c{at}" for at in range(100_001)),
    "limit of 300 characters": lambda: lines(["a", "word " * 100]),
    "looks like free text": lambda: lines(f"my order {at} has not come" for at in range(5000)),
}


@pytest.mark.skipif(sys.platform != "linux", reason="the cap on memory is Linux's")
def test_each_limit(tmp_path):
    paths = [tmp_path / str(at) for at in range(len(CASES))]
    for path, make in zip(paths, CASES.values(), strict=True):
        path.write_bytes(make())
    done = subprocess.run([sys.executable, "-c", CAPPED, *paths], capture_output=True, text=True)
    assert done.stdout == "status 2\n" * len(CASES), done.stderr
    for said, message in zip(CASES, done.stderr.splitlines(), strict=True):
        assert said in message
