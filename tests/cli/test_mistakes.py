"""A slip that a new user makes gets a message that names it."""

from pathlib import Path

import numpy as np
import pytest

from ruleout import RuleOutClassifier, labels


@pytest.mark.parametrize("name", ["truth.csv", "truth.XLSX", "truth.jsonl.gz"])
def test_a_model_replaces_no_table(ruleout, plants, name):
    Path(name).write_text("kept")
    said = ruleout("fit", plants.train, "--not", "not", "--out", name, status=2).err
    assert "named like a table" in said
    assert Path(name).read_text() == "kept"


def test_a_model_is_no_table(ruleout, plants):
    assert "is a ruleout model" in ruleout("check", plants.model, "--not", "not", status=2).err
    said = ruleout("predict", plants.model, plants.test, "--out", "old.ruleout", status=2).err
    assert "is named like a model" in said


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


def test_named_columns_that_are_taken_by_position_get_a_note(ruleout):
    X = np.random.default_rng(0).normal(size=(60, 2))
    RuleOutClassifier("linear").fit(X, labels(is_=(X[:, 0] > 0).astype(int))).save("array.ruleout")
    Path("named.csv").write_text("b,a\n1,2\n")
    Path("bare.csv").write_text("1.5,2\n")
    assert (
        "by position: 'b', 'a'" in ruleout("predict", "array.ruleout", "named.csv", "-o", "-").err
    )
    assert "warning" not in ruleout("predict", "array.ruleout", "bare.csv", "-o", "-").err


def test_a_truth_column_without_a_known_class_is_refused(ruleout, plants):
    said = ruleout("evaluate", plants.model, plants.test, "--truth", "soil", status=2).err
    assert "isn't a class" in said


def test_fit_says_why_it_gives_no_accuracy(ruleout):
    Path("tiny.csv").write_text("a,not\n1,cat\n2,dog\n3,fox\n")
    fit = ("fit", "tiny.csv", "--not", "not", "--model", "linear", "--out", "tiny.ruleout")
    assert "no accuracy, since there are too few labelled rows" in ruleout(*fit).out
    assert "no accuracy, since --holdout is 0" in ruleout(*fit, "--holdout", 0).out


def test_fit_gives_each_warning_once(ruleout):
    rows = [f"{at % 3 * 5 + at / 100},{'bca'[at % 3]}" for at in range(90)]
    Path("skewed.csv").write_text(
        "\n".join(["x,not", *rows, *(f"{at / 99},b" for at in range(90))])
    )
    found = ruleout("fit", "skewed.csv", "--not", "not", "--model", "linear", "--out", "m.ruleout")
    assert (found.out + found.err).count("The labels aren't uniform") == 1
