"""Whatever a file holds, reading it either works or raises one of our own errors."""

import gzip
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleout._data.dataset import opened
from ruleout._data.option_values import read_classes, read_selection
from ruleout._data.options import ColumnOptions, LabelOptions
from ruleout._io.read import read_table
from ruleout._io.write import write_table
from ruleout.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")

FRAME = pd.DataFrame({"a": [1.5, 2, None], "b": ["x", "y, z", "2024-01-31"], "not": [*"pqp"]})
PIECES = [
    *',;|\t"\n\r []{}\'-=%€\\\0é.', *("not", "a", "1", "0", "1,5", "1e400", "NA", "31/01/2024"),
    *("yes", "total", "sep=", "(kg)", "[1, 2]", "\ufeff", "٣", "99:99"),
]  # fmt: skip
TEXT = st.lists(st.sampled_from(PIECES), max_size=40).map("".join)
SHORT = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | SHORT | st.just("\ud83d"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(SHORT, inner, max_size=2),
    max_leaves=4,
)
RECORDS = st.lists(
    st.fixed_dictionaries(
        {"a": VALUES, "not": st.sampled_from("pq") | VALUES}, optional={"b": VALUES}
    ),
    min_size=1,
    max_size=5,
)
EDITS = st.lists(st.tuples(st.floats(0, 1), st.integers(0, 2), st.binary(max_size=2)), max_size=3)


def saved(save, *arguments, **options):
    save(stream := io.BytesIO(), *arguments, **options)
    return stream.getvalue()


FILES = {
    "csv": FRAME.to_csv().encode(),
    "utf-16": FRAME.to_csv().encode("utf-16"),
    "gzip": gzip.compress(FRAME.to_csv().encode(), mtime=0),
    "json": FRAME.to_json(orient="records").encode(),
    "parquet": FRAME.to_parquet(),
    "xlsx": saved(FRAME.to_excel),
    "npy": saved(np.save, np.array([(1.0, "p"), (2.0, "q")], dtype=[("a", "f4"), ("not", "U1")])),
    "npz": saved(np.savez, X=np.eye(3), **{"not": [0, 1, 2]}),
}


def edited(data, edits):
    for where, cut, added in edits:
        at = int(where * len(data))
        data = data[:at] + added + data[at + cut :]
    return data


@pytest.fixture(scope="module")
def outcome(tmp_path_factory):
    path = tmp_path_factory.mktemp("fuzz") / "data"

    def outcome(data, ending="csv", columns=None):
        path.write_bytes(data)
        try:
            table = read_table(path, ["not"])
            write_table(path.with_name(f"out.{ending}"), table)
            found = opened(
                path, LabelOptions(not_=("not",)), columns or ColumnOptions(), None, None
            )
            X, y = found.X, found.require_labels()
        except InputError as error:
            return len(str(error)) < 3000
        return len(X) == len(y) > 0

    return outcome


@settings(max_examples=100)
@given(st.sampled_from(["", "a,not\n1,p\n2,q\n", "a;not\n"]), TEXT)
def test_any_text(outcome, start, text):
    assert outcome((start + text).encode())


@settings(max_examples=80)
@given(
    st.lists(st.tuples(SHORT, SHORT, SHORT), min_size=1, max_size=6), st.sampled_from([None, "b"])
)
def test_any_cells(outcome, rows, id):
    text = pd.DataFrame(rows, columns=["a", "b", "not"]).to_csv(index=False, escapechar="~")
    assert outcome(text.encode(), "parquet", ColumnOptions(id=id))


@settings(max_examples=80)
@given(RECORDS, st.sampled_from(["csv", "xlsx", "parquet", "json"]))
def test_any_json(outcome, records, ending):
    assert outcome(json.dumps(records).encode(), ending)


@pytest.mark.parametrize("format", FILES)
@given(edits=EDITS)
def test_damaged_files(outcome, format, edits):
    assert outcome(edited(FILES[format], edits))


@given(st.sampled_from(["sheet1.xml", "sharedStrings.xml", "workbook.xml", "styles.xml"]), EDITS)
def test_damaged_parts_of_a_workbook(outcome, part, edits):
    whole = zipfile.ZipFile(io.BytesIO(FILES["xlsx"]))
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name in whole.namelist():
            archive.writestr(name, edited(whole.read(name), edits * name.endswith(part)))
    assert outcome(stream.getvalue())


@settings(max_examples=100)
@given(st.sampled_from(["", "p,q\n0,1\n", ",p,q\np,0,1\n"]), TEXT)
def test_any_classes_or_matrix(tmp_path_factory, start, text):
    path = tmp_path_factory.getbasetemp() / "option.csv"
    path.write_bytes((start + text).encode())
    for read in (
        lambda: read_classes(text),
        lambda: read_classes(str(path)),
        lambda: read_selection(str(path), (), np.array(["p", "q"])),
    ):
        try:
            found = read()
        except InputError:
            continue
        assert len(found) >= 2
