import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

from ruleout import load

ANSWERS = ("--suggested", "suggested", "--answer", "answer")


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def fill(path):
    """Answer the open questions from the column of true classes."""
    frame = read(path)
    asked = (frame["suggested"] != "") & (frame["answer"] == "")
    frame.loc[asked, "answer"] = np.where(frame["suggested"] == frame["kind"], "yes", "no")[asked]
    frame.to_csv(path, index=False)
    return frame


def advised(result):
    return shlex.split(result.err.splitlines()[-1])[1:]


def test_questions_are_the_rows_as_typed_and_go_back_into_fit(ruleout, plants):
    result = ruleout("ask", plants.model, plants.test, "-n", 60, "--out", "q.csv")
    asked, given = read("q.csv"), read(plants.test)
    assert list(asked) == [*given, "suggested", "answer", "audit"]
    assert len(asked.merge(given).drop_duplicates(list(given))) == len(asked) == 60
    assert (set(asked["answer"]), set(asked["audit"])) == ({""}, {"false"})
    fill("q.csv")
    fitted = ruleout(*advised(result)[:-1], "new.ruleout", "--model", "linear", "--json").json
    assert (fitted["labels"], list(fitted["features"])) == ({"answer": 60}, ["size", "soil", "age"])
    judged = ruleout("evaluate", plants.model, "q.csv", *ANSWERS, "--json").json
    assert (judged["accuracy"], judged["basis"]) == (None, "bounds")


def test_one_file_carries_every_round(ruleout, plants):
    frame = read(plants.test)[:40]
    frame["not"] = frame["kind"].map({"oak": "pine", "pine": "fern", "fern": "oak"})
    frame.loc[::2, "not"] = ""
    frame.to_csv("0.csv", index=False)
    labels = ("--not", "not")
    for n in (1, 2):
        ruleout("ask", plants.model, f"{n - 1}.csv", *labels, "--all-rows", "-o", f"{n}.csv")
        last, labels = fill(f"{n}.csv"), ("--not", "not", *ANSWERS)
    asked = last[last["suggested"] != ""]
    assert not (asked["suggested"] == asked["not"]).any()
    assert not asked.duplicated(["ruleout_id", "suggested"]).any()
    first = read("1.csv")
    assert len(last.merge(first)) == len(first) == last["ruleout_id"].nunique() == 40
    # Of three classes, only a first no on a row with no label leaves anything to ask.
    assert len(last) - 40 == ((first["not"] == "") & (first["answer"] == "no")).sum() > 0
    refused = ruleout("ask", plants.model, "2.csv", *labels, "-o", "3.csv", status=2)
    assert "nothing to ask" in refused.err


@pytest.mark.parametrize("name", ["q.csv", "q.xlsx"])
def test_new_questions_never_replace_answers(ruleout, plants, tmp_path, name):
    ask = ("ask", plants.model, plants.test, "-n", 5, "-o", name)
    ruleout(*ask)
    ruleout(*ask)
    frame = read(plants.test)[:5].assign(suggested="oak", answer=["", "no", "", "", ""])
    (frame.to_csv if name == "q.csv" else frame.to_excel)(name, index=False)
    before = (tmp_path / name).read_bytes()
    assert "holds answers" in ruleout(*ask, status=2).err
    assert (tmp_path / name).read_bytes() == before


def test_the_advised_fit_spares_the_model_and_says_when_its_labels_are_left(ruleout, plants):
    Path("q.ruleout").touch()
    result = ruleout("ask", plants.model, plants.train, "--not", "not", "-o", "q.csv")
    assert advised(result)[-2:] == ["--out", "q-2.ruleout"]
    assert "600 labelled rows, and q.csv carries 0" in result.err
    whole = ("ask", plants.model, plants.train, "--all-rows", "-o", "q.csv")
    assert "carries 0" in ruleout(*whole).err
    assert "carries" not in ruleout(*whole, "--not", "not").err


def test_an_audit_allows_for_skipped_rows_but_not_for_those_never_reached(ruleout, plants):
    result = ruleout("ask", plants.model, plants.test, "--audit", "-n", 100, "-o", "audit.csv")

    def judged(answers):
        read("audit.csv").assign(answer=answers).to_csv("audit.csv", index=False)
        return ruleout(*advised(result), "--json").json

    begun = judged(["no"] * 8 + ["yes"] * 32 + [""] * 60)
    assert begun["interval"] == pytest.approx(stats.binomtest(32, 40).proportion_ci())
    skips = judged(["skip", ""] + ["no"] * 8 + ["yes"] * 32 + [""] * 58)
    low, high = (stats.binomtest(right, 42).proportion_ci() for right in (32, 34))
    assert (skips["accuracy"], skips["interval"]) == (0.8, pytest.approx([low.low, high.high]))
    ticked = judged(["", "yes", "yes", "yes", "yes"] * 20)
    assert (ticked["accuracy"], ticked["basis"]) == (None, "bounds")
    assert ticked["interval"][0] < 0.8


@pytest.mark.parametrize(("column", "flags"), [("ruleout_id", ()), ("tree", ("--id", "tree"))])
def test_predict_respects_every_line_of_an_item(ruleout, plants, column, flags):
    frame = read(plants.test)[:20].assign(**{column: range(20)})
    pd.concat([frame, frame.assign(no=frame["kind"])]).to_csv("new.csv", index=False)
    ruleout("predict", plants.model, "new.csv", "--not", "no", *flags, "-o", "p.csv")
    assert not read("p.csv").eval("prediction == kind").any()


def test_a_skipped_row_is_not_asked_again(ruleout, plants):
    frame = read(plants.test)[:4].assign(suggested="oak", answer=["skip", "", "Skip", "yes"])
    frame.to_csv("old.csv", index=False)
    result = ruleout("ask", plants.model, "old.csv", *ANSWERS, "-o", "q.csv")
    assert read("q.csv")["size"].tolist() == [frame["size"][1]]
    assert "--all-rows" in result.err


def test_an_audit_measures_the_model(ruleout, plants):
    frame = read(plants.test)
    frame.loc[::4, "kind"] = "oak"
    frame.to_csv("new.csv", index=False)
    result = ruleout("ask", plants.model, "new.csv", "--audit", "-n", 120, "-o", "audit.csv")
    right = int((fill("audit.csv")["answer"] == "yes").sum())
    judged = ruleout(*advised(result), "--json").json
    assert (judged["accuracy"], judged["basis"], judged["warnings"]) == (right / 120, "truth", [])
    assert judged["interval"] == pytest.approx(stats.binomtest(right, 120).proportion_ci())
    assert 60 < right < 115


def test_an_audit_after_chosen_questions_draws_from_rows_that_none_could_take(ruleout, plants):
    ruleout("ask", plants.model, plants.known, "-n", 500, "-o", "could.csv")
    fill("could.csv")[:200].to_csv("q.csv", index=False)
    ruleout("fit", "q.csv", *ANSWERS, "--drop", "kind", "--model", "linear", "-o", "m.ruleout")
    result = ruleout("ask", "m.ruleout", plants.known, "--audit", "-n", 30, "-o", "audit.csv")
    assert read("audit.csv").merge(read("could.csv"), on=["size", "soil", "age"]).empty
    assert "flatter" not in result.err
    for model, n in (("m.ruleout", 300), (plants.model, 10)):
        assert "flatter" in ruleout("ask", model, plants.known, "--audit", "-n", n, "-o", "-").err


def test_questions_in_another_folder_still_find_their_images(ruleout, tmp_path):
    (tmp_path / "data").mkdir()
    for row in range(12):
        Image.new("L", (8, 8), 200 * (row % 2) + row).save(f"data/{row}.png")
    rows = {"photo": [f"{row}.png" for row in range(12)], "kind": ["dark", "light"] * 6}
    pd.DataFrame(rows).to_csv("data/all.csv", index=False)
    quick = ("--model", "linear", "--encoder", "none")
    ruleout("fit", "data/all.csv", "--is", "kind", *quick, "-o", "m.ruleout")
    result = ruleout("ask", "m.ruleout", "data/all.csv", "-o", "q.csv")
    assert fill("q.csv")["photo"].str.startswith("data/").all()
    ruleout(*advised(result), *quick)
    assert load("q.ruleout").feature_kinds_ == {"photo": "image"}


def test_predict_respects_what_is_ruled_out(ruleout, plants):
    frame = read(plants.test)
    frame.assign(no=frame["kind"].where(frame.index < 100, "")).to_csv("new.csv", index=False)
    ruleout("predict", plants.model, "new.csv", "--proba", "-o", "free.csv")
    ruleout("predict", plants.model, "new.csv", "--proba", "--not", "no", "-o", "bound.csv")
    free, bound = pd.read_csv("free.csv"), pd.read_csv("bound.csv")
    assert (free["prediction"] == free["no"]).sum() > 90
    assert not (bound["prediction"] == bound["no"]).any()
    assert bound[100:].equals(free[100:])
    assert bound.filter(like="p_").sum(axis=1).to_numpy() == pytest.approx(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--classes a,b --answers a.xlsx", "end the name a.xlsx in .csv"),
        ("--answers a.csv", "--classes"),
        ("--classes a,b --answers data.csv", "would overwrite the input"),
        ("--classes a,b --answers a.csv --model m", "--mode audit"),
        ("--classes a,b --answers a.csv --size 1", "--mode propose"),
        ("--classes a,b --answers a.csv --mode propose --size 2 --port 0", "from 1 to 1"),
        ("--classes a,b --answers a.csv --mode audit --port 0", "no model to audit"),
        ("--classes a,b --answers a.csv --port 70000", "Port 70000"),
    ],
)
def test_a_review_that_cannot_start_writes_nothing(ruleout, plants, tmp_path, options, message):
    read(plants.test).to_csv("data.csv", index=False)
    assert message in ruleout("review", "data.csv", *options.split(), status=2).err
    assert [path.name for path in tmp_path.iterdir()] == ["data.csv"]


@pytest.mark.parametrize("all_rows", [[], ["--all-rows"]])
@pytest.mark.parametrize("log", ["review", "other"])
def test_questions_join_the_logs_that_were_given(ruleout, plants, log, all_rows):
    frame = read(plants.test)[:30].assign(key=range(30))
    frame.to_csv("rows.csv", index=False)
    lines = frame[:9].assign(suggested=frame["kind"], answer="yes", audit="false")
    options = ["--labels", "log.csv", *all_rows]
    if log == "other":
        lines = lines[["key", "suggested", "answer"]].set_axis(["key", "team", "verdict"], axis=1)
        options += ["--id", "key", "--suggested", "team", "--answer", "verdict"]
    lines.to_csv("log.csv", index=False)
    result = ruleout("ask", plants.model, "rows.csv", *options, "-n", 5, "-o", "q.csv")
    fill("q.csv")
    checked = ruleout("check", *advised(result)[1:-2], "--json").json
    assert checked["labels"] == {"answer": 14, "none": 16}
    assert list(checked["features"]) == ["size", "soil", "age"]
