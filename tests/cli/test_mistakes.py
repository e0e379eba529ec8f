"""A slip that a new user makes gets a message that names it."""

from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["truth.csv", "truth.XLSX", "truth.jsonl.gz"])
def test_a_model_replaces_no_table(ruleout, plants, name):
    Path(name).write_text("kept")
    said = ruleout("fit", plants.train, "--not", "not", "--out", name, status=2).err
    assert "named like a table" in said
    assert Path(name).read_text() == "kept"


def test_a_model_is_no_table(ruleout, plants):
    assert "is a ruleout model" in ruleout("check", plants.model, "--not", "not", status=2).err
    said = ruleout("predict", plants.model, plants.test, "--out", "old.ruleout", status=2).err
    assert "can't write the format" in said


@pytest.mark.parametrize(
    ("rows", "said"),
    [
        ("1,sand,2\n,,\n3,clay,4\n", "row 3: every cell is empty"),
        (",,\n1,sand,2\n3,clay,4\n,,\n\n", "rows 2, 5: every cell is empty"),
        ('1, "sand",2\n,,\n3,clay,4\n', "row 3: every cell is empty"),
        ("1,sand,2\nNA,,\n\n\n", None),
    ],
)
def test_predict_names_the_empty_rows_that_it_skips(ruleout, plants, rows, said):
    Path("new.csv").write_text(f"size,soil,age\n{rows}")
    found = ruleout("predict", plants.model, "new.csv", "--out", "-")
    assert len(found.out.splitlines()) == 3
    assert said in found.err if said else "warning" not in found.err
