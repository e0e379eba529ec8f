import csv
import errno
import math
import os
import stat

import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruleout._io.cells import as_text, from_values, strings
from ruleout._io.outputs import atomic_write, check_output
from ruleout._io.read import read_table
from ruleout._io.table import Table, counted
from ruleout._io.write import write_table
from ruleout.errors import InputError

FORMULAS = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", " =1"]
CELLS = st.text(st.sampled_from("ab01.,;|=+-@'\" \t\né€😀<>&_x")) | st.sampled_from(
    ["NA", "01", "1.50", "1e5", "nan", "inf", "-0", "3.0", "_x0041_", "<r>a</r>", "9" * 20]
)


def table_of(**columns):
    cells = {name: strings(values) for name, values in columns.items()}
    return Table("in.csv", "csv", cells, counted(len(next(iter(columns.values())))))


@settings(max_examples=100)
@given(
    cells=st.lists(CELLS, min_size=1, max_size=6),
    ending=st.sampled_from(["csv", "tsv", "csv.gz", "xlsx", "parquet", "json", "jsonl.gz"]),
)
def test_what_is_written_reads_back(tmp_path_factory, cells, ending):
    path = tmp_path_factory.getbasetemp() / f"out.{ending}"
    write_table(path, table_of(key=[f"k{at}" for at in range(len(cells))], cell=cells))
    read = as_text(read_table(path, ["key", "cell"]).columns["cell"]).to_pylist()
    # Where cells have types, 3.0 is the number 3.
    assert read == cells or ("sv" not in ending and read == [c.removesuffix(".0") for c in cells])


def test_formulas_stay_text_in_csv(tmp_path):
    table = table_of(**{"=name": [*FORMULAS, "-1.5", "+4", "a=b"]})
    write_table(tmp_path / "safe.csv", table)
    write_table(tmp_path / "raw.csv", table, raw=True)
    safe, raw = (
        [cell for (cell,) in csv.reader((tmp_path / name).read_text().splitlines())]
        for name in ("safe.csv", "raw.csv")
    )
    assert safe == ["'=name", *(f"'{cell}" for cell in FORMULAS), "-1.5", "+4", "a=b"]
    assert raw == ["=name", *FORMULAS, "-1.5", "+4", "a=b"]


def test_formulas_stay_text_in_xlsx(tmp_path):
    write_table(tmp_path / "out.xlsx", table_of(a=FORMULAS))
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"][1:]
    assert [(cell.value, cell.data_type) for cell in cells] == [(text, "s") for text in FORMULAS]


def test_plain_numbers_become_numbers_and_codes_stay_text(tmp_path):
    write_table(tmp_path / "out.parquet", table_of(n=["1", "2.5"], code=["01", "2"]))
    assert pd.read_parquet(tmp_path / "out.parquet").to_dict("list") == {
        "n": [1, 2.5],
        "code": ["01", "2"],
    }


def test_json_has_no_nan_and_no_infinity(tmp_path):
    cells = {"a": from_values([math.nan, -math.inf]), "b": from_values(["NaN", [math.inf, 1]])}
    write_table(tmp_path / "out.jsonl", Table("in.json", "json", cells, counted(2)))
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert lines == ['{"a": null, "b": "NaN"}', '{"a": "-inf", "b": ["inf", 1]}']


def test_a_cell_too_long_for_a_sheet_is_refused_and_not_cut(tmp_path):
    with pytest.raises(InputError, match="row 2 of column 'a'"):
        write_table(tmp_path / "out.xlsx", table_of(a=["x" * 40_000]))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left")])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, fault):
    def fail_halfway():
        with atomic_write(path) as temporary:
            temporary.write_text("half")
            raise fault

    path = tmp_path / "out.csv"
    path.write_text("old")
    with pytest.raises(type(fault)):
        fail_halfway()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.skipif(os.name != "posix", reason="links and modes are POSIX's")
def test_a_link_is_followed_and_a_private_file_stays_private(tmp_path):
    real, link = tmp_path / "real.csv", tmp_path / "link.csv"
    real.touch(0o600)
    link.symlink_to(real)
    write_table(link, table_of(a=["x"]))
    assert link.is_symlink()
    assert (real.read_text(), stat.S_IMODE(real.stat().st_mode)) == ("a\nx\n", 0o600)
    with pytest.raises(InputError, match="would overwrite the input"):
        check_output(link, [real], kind="table")
