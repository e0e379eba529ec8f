import pytest
import xlsxwriter

import ruleout


@pytest.mark.filterwarnings("ignore:.*too few labels")
def test_a_workbooks_escaped_characters_are_read_as_they_were_typed(tmp_path):
    notes = ["two\r\nlines", "no _x000D_ here"]
    with xlsxwriter.Workbook(tmp_path / "notes.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 0, ["note", *notes])
        sheet.write_column(0, 1, ["not", "a", "b"])
    assert ruleout.read(tmp_path / "notes.xlsx", not_="not").X["note"].tolist() == notes
