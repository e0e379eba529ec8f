"""Propensities, times, renames, patterns and columns of predictions."""

import numpy as np
import pandas as pd
import pytest

import ruleout
from ruleout.errors import InputError, RuleOutWarning

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")
LOG = {"suggested": "suggested", "answer": "verdict"}


def log(**columns):
    cells = {
        "size": [0.5, 1.5, 2.5, 3.25],
        "suggested": ["oak", "fern", "moss", "oak"],
        "verdict": ["yes", "no", "no", ""],
    }
    return pd.DataFrame(cells | columns)


@pytest.mark.parametrize(
    "cells", [[1, 0.25, 0.1, None], ["100%", "25%", "10%", ""], ["1", "0,25", "0,1", ""]]
)
def test_propensities_go_with_the_answers_and_are_no_feature(cells):
    data = ruleout.read(log(p=cells), **LOG, propensity="p")
    assert data.y.statements.propensity == pytest.approx([1, 0.25, 0.1])
    assert list(data.X) == ["size"]


@pytest.mark.parametrize("bad", [0, -0.5, 1.01, None])
def test_a_propensity_must_be_a_chance(bad):
    with pytest.raises(InputError, match=r"row 1, column 'p'.*above 0, at most 1"):
        ruleout.read(log(p=[1, bad, 0.5, 0.5]), **LOG, propensity="p")


def test_a_propensity_needs_suggestions():
    with pytest.raises(InputError, match="needs --suggested"):
        ruleout.read(log(p=[1] * 4), is_="suggested", propensity="p")


@pytest.mark.parametrize(
    "cells",
    [
        ["2024-01-14", "2024-01-13", "", "2024-01-15"],
        ["14/01/2024", "13/01/2024", "", "15/01/2024"],
        [1705190400, 1705104000, None, 1705276800],
        [1705190400000, 1705104000000, None, 1705276800000],
        pd.to_datetime(["2024-01-14", "2024-01-13", None, "2024-01-15"]),
    ],
)
def test_an_item_has_its_earliest_time_which_is_no_feature(cells):
    data = ruleout.read(log(day=cells, id=[1, 1, 2, 3]), **LOG, time="day", id="id")
    assert data.times.astype("datetime64[D]").astype(str).tolist() == [
        *("2024-01-13", "NaT", "2024-01-15")
    ]
    assert "day" not in data.schema.kinds
    assert "dated 2024-01-13 to 2024-01-15" in repr(data)
    assert ruleout.read(log(), **LOG).times is None


def test_times_must_be_dates():
    with pytest.raises(InputError, match="'oak' isn't a date"):
        ruleout.read(log(day=["oak"] * 4), **LOG, time="day")


def test_times_and_predictions_may_stand_in_a_log():
    lines = log(id=[3, 2, 1, 1], day=[f"2024-01-0{day}" for day in (1, 2, 3, 4)])
    items = pd.DataFrame({"id": [1, 2, 3, 4], "x": [0.5, 0.25, 0.5, 1]})
    data = ruleout.read(items, labels=lines.drop(columns="size"), id="id", time="day", **LOG)
    assert data.column("suggested").tolist() == ["moss", "fern", "oak", None]
    assert str(data.times[0]).startswith("2024-01-03")


@pytest.mark.parametrize("rename", [{"Fern": "moss"}, "fern=moss", ["fern = moss"]])
def test_renaming_merges_classes_in_every_column(rename):
    frame = log(right=["", "moss", "oak", ""], guess=["OAK", "fern", "", "ivy"])
    data = ruleout.read(frame, **LOG, is_="right", rename=rename)
    assert data.y.classes.tolist() == ["moss", "oak"]
    # The no to "fern" named "moss", so the suggestion was right after all.
    assert not data.y.contradicted.any()
    assert data.y.mask.tolist() == [[True, False], [False, True], [True, False], [False, False]]
    assert data.column("guess").tolist() == ["oak", "moss", None, "ivy"]


def test_merged_classes_stand_once_in_a_cell_and_add_their_votes():
    frame = pd.DataFrame({"no": ["a;b", "c", "a", "b", "d"]})
    assert ruleout.read(frame, one_of="no", rename="a=b").y.statements.count.tolist() == [1] * 5
    # To be no "a" is not to be no "b".
    assert ruleout.read(frame, not_="no", rename="a=b").y.sizes.tolist() == [0, 1, 0, 0, 1]
    counts = pd.DataFrame({"a": [2], "b": [2], "c": [3]})
    y = ruleout.read(counts, counts="a,b,c", rename="a=b").y
    assert y.statements.count.tolist() == [4, 3]


def test_renames_apply_at_once_and_names_may_hold_the_sign():
    frame = pd.DataFrame({"y": ["<=50K", "a", "b"]})
    data = ruleout.read(frame, is_="y", rename=["<=50K=low", "a=b", "b=a"], classes="a,b,<=50K")
    assert data.y.classes.tolist() == ["b", "a", "low"]
    assert data.column("y").tolist() == ["low", "b", "a"]


def test_bad_renames_are_named():
    with pytest.raises(InputError, match="OLD=NEW"):
        ruleout.read(log(), **LOG, rename="oak")
    with pytest.raises(InputError, match="two names"):
        ruleout.read(log(), **LOG, rename=["oak=a", "oak=b"])
    with pytest.warns(RuleOutWarning, match="no class 'ferm' to --rename.*Did you mean 'fern'"):
        ruleout.read(log(), **LOG, rename="ferm=moss")


def test_any_label_column_may_name_a_class_that_the_model_lacks():
    data = ruleout.read(log(right=["", "ivy", "", ""]), **LOG, is_="right")
    seen = data.as_read_by(None, np.array(["oak", "fern"]), open_ended=True)
    assert seen.y.classes.tolist() == ["oak", "fern", "ivy", "moss"]
    with pytest.raises(InputError, match="isn't a class"):
        _ = data.as_read_by(None, np.array(["oak", "fern"])).y


@pytest.mark.parametrize("memory", [2, 1e-7])
def test_a_pattern_reads_its_files_as_one_table(tmp_path, memory):
    log().to_csv(tmp_path / "month_2.csv", index=False)
    later = log(size=[4.5, 5.5, 6.5, 7.5], right=["", "moss", "", ""]).rename(columns=str.title)
    later.iloc[:, ::-1].to_parquet(tmp_path / "month_10.parquet")
    data = ruleout.read(tmp_path / "month_*", **LOG, is_="right", memory=memory)
    sizes = data.X["size"] if memory == 2 else data.X[np.arange(8)]["size"]
    assert sizes.tolist() == [0.5, 1.5, 2.5, 3.25, 4.5, 5.5, 6.5, 7.5]
    assert data.y.source[5] == "true"
    assert any("month_2.csv lacks 'Right'" in warning for warning in data.warnings)

    log(verdict=["yes", "no", "maybe", ""]).to_csv(tmp_path / "month_3.csv", index=False)
    with pytest.raises(InputError, match=r"row 4 of \S*month_3.csv, column 'verdict'"):
        ruleout.read(tmp_path / "month_*", **LOG, memory=memory)


def test_pictures_are_found_from_each_files_own_folder(tmp_path):
    for month in "ab":
        (tmp_path / month).mkdir()
        (tmp_path / month / "t.csv").write_text(f"image,y\n1.png,{month}\n")
    table = ruleout.read(tmp_path / "*" / "t.csv", is_="y").source.first
    assert (table.folder, table.text("image").to_pylist()) == (tmp_path, ["a/1.png", "b/1.png"])


def test_without_label_errors_a_final_answer_still_overrules():
    frame = pd.DataFrame({"id": [1, 2, 3], "size": [0.5, 1.5, 2.5], "y": ["oak", "fern", "moss"]})
    answers = frame[:1].assign(suggested="fern", answer="yes", audit="false", final="true")
    y = ruleout.read(frame, is_="y", id="id", labels=answers, label_errors=0).y
    assert not y.contradicted.any()
    assert y.classes[~y.mask[0]].tolist() == ["fern"]
