"""ods, xls, ARFF, the layouts of JSON, Parquet's rarer types, and folders of pictures."""

import datetime
import io
import json
import math
import re
import struct
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from pyarrow import parquet

import ruleout
from ruleout._cli import main
from ruleout._io.read import TableFile, read_table
from ruleout.errors import InputError, RuleOutWarning

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")

XLS = Path(__file__).with_name("plants.xls").read_bytes()
ARFF = b"""% Simulated plants.
@RELATION\tplants
@ATTRIBUTE\t'leaf size'\tNUMERIC
@attribute sown date "yyyy-MM-dd"
@attribute bed {1, 2}
@attribute not {oak,'red, pine'}
@data
1.5,2024-01-31,1,oak
?,2024-02-01,2,'red, pine'
"""


def cell(text, more=""):
    return (
        f'<table:table-cell office:value-type="string" {more}><text:p>{text}</text:p>'
        "</table:table-cell>"
    )


def row(*cells, times=1):
    return (
        f'<table:table-row table:number-rows-repeated="{times}">{"".join(cells)}</table:table-row>'
    )


def ods(*rows):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml",
            '<office:document-content><office:body><office:spreadsheet><table:table table:name="a">'
            f"{''.join(rows)}</table:table></office:spreadsheet></office:body>"
            "</office:document-content>",
        )
    return stream.getvalue()


BLANKS = '<table:table-cell table:number-columns-repeated="16000"/>'
# A spreadsheet pads its rows and its sheets with blanks.
ODS = ods(
    row(cell("size"), cell("not"), BLANKS),
    row(cell("2"), cell("oak"), BLANKS, times=2),
    row(BLANKS, times=1_000_000),
)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("formats") / "data"

    def saved(data):
        path.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
        return path

    return saved


def columns(path, expect=(), sheet=None):
    (table,) = TableFile(path, expect, sheet, math.inf)
    return {k: v.to_pylist() for k, v in table.columns.items()}


def test_ods(saved):
    assert columns(saved(ODS)) == {"size": ["2", "2"], "not": ["oak", "oak"]}


def test_xls(saved):
    assert columns(saved(XLS), ["not"]) == {
        "size": [1.23456789123, 3, None],
        "sown": [datetime.date(2024, *day) for day in ((1, 31), (2, 1), (2, 2))],
        "wild": [True, False, True],
        "not": ["oak", "érable", "oak"],
    }
    with pytest.raises(InputError, match="Its sheets are 'Notes', 'Plants'"):
        columns(saved(XLS), sheet="Trees")


def test_arff(saved):
    data = ruleout.read(saved(ARFF), not_="not")
    assert data.y.classes.tolist() == ["oak", "red, pine"]
    assert data.schema.kinds == {"leaf size": "number", "sown": "date", "bed": "category"}
    np.testing.assert_array_equal(data.X["leaf size"], [1.5, np.nan])
    with pytest.raises(InputError, match="line 10: this isn't valid ARFF"):
        read_table(saved(ARFF + b"2,2024-01-01,1,50%"))


def test_arff_as_weka_takes_it(saved):
    plain = columns(saved(ARFF))
    head, rows = ARFF.split(b"@data\n")
    assert columns(saved(head + b"@data\n" + re.sub(rb",(?! )", b"\t", rows))) == plain
    with pytest.warns(RuleOutWarning, match="weights, which aren't used"):
        assert columns(saved(head + b"@data\n" + rows.replace(b"\n", b", {0.5}\n"))) == plain
    swapped = ARFF.replace(b"yyyy-MM-dd", b"dd/MM/yy").replace(b"2024-01-31", b"03/01/24")
    found = columns(saved(swapped.replace(b"2024-02-01", b"01/02/24")))
    assert found["sown"] == [datetime.date(2024, 1, 3), datetime.date(2024, 2, 1)]


@pytest.mark.parametrize(
    "declared", ["integer", "INTEGER [0,10]", "real[0.0, 1.0] % a {share}", "numeric% it's so"]
)
def test_arff_types_with_ranges_and_comments(saved, declared):
    text = f"""@relation a
@attribute 'per %' {declared}
@attribute sown date 'dd/MM/yy' % day first
@attribute not{{'5%', oak}} % or {{elm}}
@data
0.45,03/01/24,'5%' % it's a row, {{really}}
"""
    expected = {"per %": [0.45], "sown": [datetime.date(2024, 1, 3)], "not": ["5%"]}
    assert columns(saved(text.encode())) == expected


def test_a_class_that_only_the_arff_header_names(saved):
    path = saved(ARFF.replace(b"{oak,", b"{oak,elm,"))
    data = ruleout.read(path, not_="not")
    assert data.y.classes.tolist() == ["elm", "oak", "red, pine"]
    assert data.y.mask.tolist() == [[False, True, False], [False, False, True]]
    assert any("never mention 'elm'" in warning for warning in data.warnings)
    assert len(ruleout.read(path, not_="not", classes=["oak", "red, pine"]).y.classes) == 2


def merged_xlsx():
    with xlsxwriter.Workbook(stream := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        sheet.write_column("B2", ["size", *"0123"])
        sheet.write_column("C2", ["not", None, None, None, "fern"])
        sheet.merge_range("C3:C4", "oak")
    return stream.getvalue()


def merged_ods():
    return ods(
        row(cell("size"), cell("not")),
        row(cell("0"), cell("oak", 'table:number-rows-spanned="2"')),
        row(cell("1"), "<table:covered-table-cell/>"),
        row(cell("2")),
        row(cell("3"), cell("fern")),
    )


@pytest.mark.parametrize(
    "make", [merged_xlsx, merged_ods, Path(__file__).with_name("merged.xls").read_bytes]
)
def test_a_merged_cell_holds_for_each_of_its_rows(saved, make):
    with pytest.warns(RuleOutWarning, match="merged over several rows"):
        found = columns(saved(make()), ["not"])
    assert found == {"size": [*"0123"], "not": ["oak", "oak", None, "fern"]}


def far_xls():
    number = struct.pack("<HHHH", 0x203, 14, 3, 0)
    assert XLS.count(number) == 1
    return XLS.replace(number, struct.pack("<HHHH", 0x203, 14, 65535, 1400))


def sparse_arff(attributes, rows):
    return f"@relation a\n{attributes}@data\n".encode() + b"{}\n" * rows


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ods(row(BLANKS, cell("x"), times=10**6)), "spans 1,000,000 rows and 16,001"),
        (lambda: ods(row(cell("x" * 9999), times=10**6)), "unpacks to more than 256 MB"),
        (lambda: ods(row(cell('<text:s text:c="9999999999"/>'))), "unpacks to more than 256 MB"),
        (far_xls, "damaged xls"),
        (
            lambda: sparse_arff("".join(f"@attribute a{n} real\n" for n in range(5000)), 5000),
            "and 5,000 columns",
        ),
        (lambda: sparse_arff(f"@attribute a {{{'x' * 99999}}}\n", 5000), "unpacks to more than"),
        (lambda: b'{"7": {"a": ' + b"[" * 70 + b"]" * 70 + b"}}", "limit of 64 levels"),
        (lambda: b'{"train": [[' + b"[" * 70 + b"]" * 70 + b"]]}", "limit of 64 levels"),
    ],
)
def test_limits(saved, make, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(make()), ["not"])


@settings(max_examples=60)
@given(
    st.sampled_from([XLS, ARFF, ODS]),
    st.lists(st.tuples(st.floats(0, 1), st.binary(min_size=1, max_size=2)), max_size=3),
)
def test_damaged_files(saved, data, edits):
    for where, other in edits:
        at = int(where * len(data))
        data = data[:at] + other + data[at + len(other) :]
    try:
        outcome = len(read_table(saved(data), ["not"]))
    except InputError as error:
        outcome = len(str(error))
    assert 0 < outcome < 3000


@pytest.mark.parametrize("index", [[0, 1, 2], ["x", "y", "z"]])
@pytest.mark.parametrize("expect", [[], ["not"]])
def test_records_under_ids_are_told_from_columns(saved, index, expect):
    plain = {"size": [1, 2, 3], "age": [4, 5, 6], "bed": [*"ppq"], "not": [*"aba"]}
    frame = pd.DataFrame(plain, index)
    ids = {} if index == [0, 1, 2] else {"id": index}
    for orient in ("columns", "split"):
        assert columns(saved(frame.to_json(orient=orient).encode()), expect) == ids | plain
    keyed = columns(saved(frame.to_json(orient="index").encode()), expect)
    assert keyed == {"id": list(map(str, index)), **plain}


def test_repeated_keys_and_null_records(saved):
    text = b'{"r1": {"a": 1}, "r1": {"a": 2}, "r2": null, "r3": {"a": 3}}'
    with pytest.warns(RuleOutWarning, match="repeats the keys 'r1'.* are skipped: 1"):
        assert columns(saved(text), ["a"]) == {"id": ["r1", "r2", "r3"], "a": [2, None, 3]}


@pytest.mark.parametrize("quote", ['"', ""])
def test_rows_with_semicolons_that_end_before_the_header_does(saved, quote):
    rows = "".join(f"{n},{quote}batch:4;form:9;{quote},oak\n" for n in range(3))
    with pytest.warns(RuleOutWarning, match="the rows end before 'ok', so") as caught:
        found = columns(saved(f"n,note,not,ok\n{rows}".encode()))
    assert len(caught) == 1
    assert (found["note"], found["ok"]) == (["batch:4;form:9;"] * 3, [""] * 3)
    with pytest.warns(RuleOutWarning, match="row 5: .* isn't cut"):
        columns(saved(f"n,note,not\n{rows}3,ba".encode()))


def test_named_tables(saved):
    path = saved({"version": 2, "train": [["hi", "a"], ["ho", "b"]], "test": [{"text": "hu"}]})
    assert columns(path, sheet="Train") == {"column_1": ["hi", "ho"], "column_2": ["a", "b"]}
    assert columns(path, sheet="2") == columns(path, ["text"]) == {"text": ["hu"]}
    with pytest.raises(InputError, match="Did you mean 'train'"):
        columns(path, sheet="trian")
    with pytest.raises(InputError, match="no sheets"):
        columns(saved([{"a": 1}]), sheet="train")
    assert columns(saved([["text", "not"], ["hi", "a"]]), ["not"]) == {"text": ["hi"], "not": ["a"]}
    task = {"data": {"text": "hi"}, "notes": [{"by": 1}]}
    assert columns(saved(task)) == {name: [value] for name, value in task.items()}


def test_parquet_types(saved):
    days = [datetime.datetime(9999, 12, 31), datetime.datetime(1500, 1, 2)]
    table = {
        "until": pa.array(days * 2, pa.timestamp("us")),
        "took": pa.array([30 * 3600_000, 1500, None, 0], pa.duration("ms")),
        "shop": [{"town": town} for town in ("Malmo\u0308", "Malmö", "Lund", "Lund")],
    }
    options = {"use_deprecated_int96_timestamps": True, "row_group_size": 3}
    parquet.write_table(pa.table(table), stream := io.BytesIO(), **options)
    X = ruleout.read(saved(stream.getvalue())).X
    assert X["until"].tolist() == days * 2
    np.testing.assert_array_equal(X["took"], [108_000, 1.5, np.nan, 0])
    assert X["shop.town"].tolist() == ["Malmö", "Malmö", "Lund", "Lund"]


def test_a_folder_of_pictures(tmp_path):
    folder = tmp_path / "pictures"
    names = ["dark/1.png", "dark/2.PNG", "light/1.jpg", "light/2.png"]
    for at, name in enumerate([*names, ".cache/1.png", "dark/._1.png"]):
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        Image.new("L", (4, 4), 40 * at).save(folder / name)
    (folder / "notes.txt").touch()
    assert columns(folder) == {"image": names, "folder": ["dark", "dark", "light", "light"]}
    log = pd.DataFrame({"image": names[::-1], "says": [*"bbaa"]})
    for options in ({"is_": "folder"}, {"labels": log, "id": "image", "is_": "says"}):
        data = ruleout.read(folder, **options)
        assert data.X.to_dict("list") == {"image": [str(folder / name) for name in names]}
        assert data.y.mask.tolist() == [[False, True]] * 2 + [[True, False]] * 2
    out = tmp_path / "simulated.csv"
    assert main(["simulate", str(folder), "--truth", "folder", "--out", str(out)]) == 0
    assert ruleout.read(out, not_="not").X.equals(data.X)
    with pytest.raises(InputError, match="Try: --is folder"):
        ruleout.read(folder, is_="kind")
    (folder / "grey").mkdir()
    (folder / "grey" / "1.heic").touch()
    with pytest.warns(
        RuleOutWarning, match=r"skipped: 'grey/1.heic'. That leaves nothing in 'grey'"
    ):
        assert columns(folder)["image"] == names
    (tmp_path / "bare").mkdir()
    with pytest.raises(InputError, match="no picture"):
        ruleout.read(tmp_path / "bare")
