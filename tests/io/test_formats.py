"""One table, written as people write it, reads back the same."""

import csv
import datetime
import gzip
import io
import json

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleout._io.formats import ColumnFormat, parse_columns
from ruleout._io.read import read_table
from ruleout.errors import InputError, RuleOutWarning

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")

NAMES = ["unit price", "share", "day", "note"]
# The first row settles the decimal mark and the order of day and month.
FIRST = (1234.56, 25, datetime.date(2024, 1, 31), "Zoë's café")
NOTES = ["a, b", "a;b", 'say "hi"', "two\nlines", "x|y", "5 € off", "tab\there", "=1+1", "None"]
ROWS = st.lists(
    st.tuples(
        st.none() | st.integers(-(10**8), 10**8).map(lambda cents: cents / 100),
        st.integers(0, 100),
        st.none() | st.dates(datetime.date(1970, 1, 1), datetime.date(2060, 1, 1)),
        st.none() | st.sampled_from(NOTES),
    ),
    min_size=2,
    max_size=12,
).map(lambda rows: [FIRST, *rows])


def european(text):
    return text.translate(str.maketrans(",.", ".,"))


PRICES = [
    repr,
    "{:,.2f}".format,
    "${:,.2f}".format,
    "{:.10e}".format,
    lambda v: f"({-v:,.2f})" if v < 0 else f"{v:,.2f}",
    lambda v: european(f"{v:.2f}"),
    lambda v: european(f"{v:,.2f} €"),
    lambda v: european(f"{v:,.2f}").replace(".", "\xa0"),
    lambda v: f"CHF {v:,.2f}".replace(",", "'"),
]
DAYS = [
    "%Y-%m-%d",
    "%d/%m/%Y",
    "%m/%d/%Y",
    "%d.%m.%Y",
    "%d-%b-%y",
    "%B %d, %Y",
    "%Y-%m-%dT00:00:00Z",
]
GAPS = ["", " ", "NA", "N/A", "NaN", "null", "NULL", "?", "#N/A"]


def assert_reads_as(path, rows):
    table = read_table(path, NAMES)
    assert len(table.columns) == 4
    typed = parse_columns(table, {table.find(name): None for name in NAMES})
    price, share, day, note = (values for values, _ in typed.values())
    prices, shares, days, notes = zip(*rows, strict=True)
    np.testing.assert_array_equal(price, np.array(prices, dtype=float))
    np.testing.assert_allclose(share, np.array(shares) / 100, rtol=1e-12)
    np.testing.assert_array_equal(day, np.array(days, dtype="datetime64[us]"))
    assert note.tolist() == list(notes)


@settings(max_examples=100)
@given(
    rows=ROWS,
    price=st.sampled_from(PRICES),
    day=st.sampled_from(DAYS),
    gap=st.sampled_from(GAPS),
    separator=st.sampled_from(",;\t|"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    heading=st.sampled_from([str, str.upper, str.title, " {} ".format]),
    extras=st.sets(st.sampled_from(["title", "empty rows", "empty columns", "gzip", "no end"])),
)
def test_delimited_text(
    tmp_path_factory, rows, price, day, gap, separator, ending, encoding, quoting, heading, extras
):
    grid = [[heading(name) for name in NAMES]] + [
        [gap if p is None else price(p), f"{s}%", d.strftime(day) if d else gap, n or gap]
        for p, s, d, n in rows
    ]
    if "empty rows" in extras:
        grid = [*grid[:2], [], [""] * 4, *grid[2:], [""] * 4]
    if "empty columns" in extras:
        grid = [row and ["", *row, ""] for row in grid]
    if "title" in extras:
        grid = [["Prices, as of March"], [], *grid]
    lines = []
    for row in grid:
        csv.writer(out := io.StringIO(), delimiter=separator, quoting=quoting).writerow(row)
        lines.append(out.getvalue().removesuffix("\r\n"))
    data = (ending.join(lines) + ending * ("no end" not in extras)).encode(encoding)
    path = tmp_path_factory.getbasetemp() / "table.txt"
    path.write_bytes(gzip.compress(data) if "gzip" in extras else data)
    assert_reads_as(path, rows)


@given(rows=ROWS, format=st.sampled_from(["xlsx", "titled xlsx", "parquet", "json", "jsonl"]))
def test_typed_formats_under_a_misleading_name(tmp_path_factory, rows, format):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    grid = [[p, s / 100, d, n] for p, s, d, n in rows]
    records = [dict(zip(NAMES, row, strict=True)) for row in grid]
    if format == "parquet":
        pd.DataFrame(records).to_parquet(path)
    elif format == "json":
        path.write_text(json.dumps(records, default=str, indent=2))
    elif format == "jsonl":
        filled = [{k: v for k, v in record.items() if v is not None} for record in records]
        path.write_text("\n".join(json.dumps(record, default=str) for record in filled))
    else:
        book = openpyxl.Workbook()
        for row in [["Prices"], []] * (format != "xlsx") + [NAMES, *grid]:
            book.active.append(row)
        for cell in book.active["D"]:
            cell.data_type = "s" if cell.value else cell.data_type
        book.save(path)
    assert_reads_as(path, rows)


@pytest.fixture
def column(tmp_path):
    def read(cells, form=None, separator=","):
        path = tmp_path / "column.csv"
        path.write_text(f"a{separator}b\n" + "".join(f'"{c}"{separator}x\n' for c in cells))
        return parse_columns(read_table(path, ["a"]), {"a": form})["a"]

    return read


@pytest.mark.parametrize(
    ("cells", "meant"),
    [
        (["1,234,567", "12"], [1234567, 12]),
        (["1.234.567", "1.000"], [1234567, 1000]),
        (["12,34,567.5", "−3"], [1234567.5, -3]),
        (["5 kg", "7.5kg", "-"], [5, 7.5, np.nan]),
        (["7%", "12.5 %"], [0.07, 0.125]),
        (["12-", "+4", ".5"], [-12, 4, 0.5]),
    ],
)
def test_numbers(column, cells, meant):
    np.testing.assert_array_equal(column(cells)[0], meant)


@pytest.mark.filterwarnings("error")
def test_numbers_that_only_pass_through_the_counts_of_days_get_no_warning(column):
    assert column(range(30_000, 60_000, 1000))[0][15] == 45_000


def test_postcodes_stay_words(column):
    assert column(["01067", "80331"])[0].tolist() == ["01067", "80331"]


@pytest.mark.parametrize(
    ("cells", "separator", "meant", "said"),
    [
        (["1,234", "2,500"], ",", 1234, "thousands"),
        (["1,234", "2,500"], ";", 1.234, "decimals"),
        (["1.000", "100"], ";", 1000, "thousands"),
        (["1.000", "2.125"], ";", 1, "decimals"),
        (["1.125", "100"], ";", 1.125, "decimals"),
        (["01/02/2024", "03/04/2024"], ",", np.datetime64("2024-01-02"), "month first"),
        (["01.02.2024", "03.04.2024"], ",", np.datetime64("2024-02-01"), "day first"),
        (range(45292, 45302), ",", 45292, "count of days for 2024-01-01"),
    ],
)
def test_a_guess_is_never_silent(column, cells, separator, meant, said):
    with pytest.warns(RuleOutWarning, match=f"row 2, column 'a'.*{said}"):
        assert column(cells, separator=separator)[0][0] == meant


def test_one_new_row_is_read_as_the_training_file_was(column):
    _, number = column(["1,234", "0,5"])
    _, date = column(["31/01/2024", "01/02/2024"])
    assert column(["2,500"], number)[0] == 2.5
    assert column(["03/04/2024"], date)[0] == np.datetime64("2024-04-03")


def test_times_and_zones(column):
    values, _ = column(["2024-03-01T01:30:00+02:00", "Mar 1, 2024 12:05 AM"])
    assert values.astype(str).tolist() == [
        "2024-02-29T23:30:00.000000",
        "2024-03-01T00:05:00.000000",
    ]


def test_a_stray_word_among_numbers_is_a_gap_with_a_warning(column):
    with pytest.warns(RuleOutWarning, match="row 22.*'tbd'"):
        values, _ = column([*range(20), "tbd"])
    np.testing.assert_array_equal(values, [*range(20), np.nan])


def test_words_where_the_model_needs_numbers(column):
    with pytest.raises(InputError, match="row 2, column 'a': 'big' isn't a number"):
        column(["big", "small"], ColumnFormat("number"))


@pytest.mark.parametrize("cell", ["inf", "-Infinity", "1e999"])
def test_infinity_is_refused_by_row(column, cell):
    with pytest.raises(InputError, match="row 4, column 'a': the number is infinite"):
        column(["1", "2.5", cell])


def test_times_of_day_are_hours(tmp_path):
    times = ["0:00", "1:15", "13:30:36", "12:30 AM", "1:45 pm", "NA"]
    (tmp_path / "times.csv").write_text("\n".join(["at,b", *(f"{time},x" for time in times)]))
    table = read_table(tmp_path / "times.csv", ["at"])
    hours, form = parse_columns(table, {"at": None})["at"]
    np.testing.assert_allclose(hours, [0, 1.25, 13.51, 0.5, 13.75, np.nan])
    assert parse_columns(table.take(np.array([1])), {"at": form})["at"][0].tolist() == [1.25]
