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
