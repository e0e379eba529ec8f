"""Answers in `--mode doubts` are final."""

import shlex
import time
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

import ruleout
from ruleout._cli import main
from ruleout._review.learner import ActiveLearner

pytestmark = pytest.mark.filterwarnings("ignore:.*(contradict|its own column)")
REVIEW = "data.csv --is team --mode doubts --answers checks.csv --port 0"


@pytest.fixture(autouse=True)
def labelled(table, truth, monkeypatch):
    """Rows 3 and 55 have a label that their features speak against."""
    monkeypatch.setattr(ruleout, "clean", partial(ruleout.clean, model="linear"))  # It is quick.
    frame = pd.read_csv(table, dtype=str)
    frame["team"] = frame.apply(truth, axis=1)
    frame.loc[[3, 55], "team"] = ["c", "a"]
    frame.to_csv(table, index=False)
    return frame


def check(review):
    """Confirm the label of row 3, and correct that of row 55. Gives the printed `fit`."""
    while review.session.state()["waiting"]:
        assert review.session.state()["problem"] is None
        time.sleep(0.02)
    review.answer_truly(lambda cells: "c", 3)
    return review.stop()


@pytest.mark.parametrize("options", ["", "--name Ann --label-errors 0 --skip-contradictions"])
def test_clean_keeps_a_confirmed_label_and_takes_a_correction(live, table, column, options):
    before = ruleout.clean(ruleout.read(table, is_="team")).items
    assert before["label"][[3, 55]].tolist() == ["a", "c"]
    _, _, *flags, _ = shlex.split(check(live(f"{REVIEW} {options}", learns=True)))
    assert column("final", "checks.csv") == ["true"] * 3
    assert main(["clean", *flags, "clean.csv", "--model", "linear"]) == 0
    after = pd.read_csv("clean.csv").loc[[3, 55]]
    assert (after["label"].tolist(), after["doubt"].tolist()) == (["c", "c"], [0, 0])


def test_a_new_question_on_a_checked_row_is_not_final(sit, table, tmp_path, column):
    path, model, out = (str(tmp_path / name) for name in ("checks.csv", "m.ruleout", "q.csv"))
    sit(table, path, mode="doubts", is_="team").begin([(3, 2)]).press("no")
    ruleout.RuleOutClassifier("linear").fit(ruleout.read(table, is_="team")).save(model)
    options = ["--suggested", "suggested", "--answer", "answer", "--all-rows", "--out", out]
    assert main(["ask", model, path, *options]) == 0
    assert (column("answer", "q.csv"), column("final", "q.csv")) == (["", "no"], ["false", "true"])


def test_answers_that_are_not_final_are_weighed(live, printed):
    y = printed(check(live(f"{REVIEW} --not-final", learns=True))).y
    assert (len(y.statements), y.statements.trusted.sum()) == (63, 0)


def test_checked_rows_come_back_neither_on_the_page_nor_in_the_report(sit, table, tmp_path):
    def doubted(**options):
        sitting = sit(table, tmp_path / "again.csv", mode="doubts", is_="team", **options)
        plan = sitting.mode.make_plan(ActiveLearner(sitting.pool.X, sitting.pool.kinds))
        data = ruleout.read(table, is_="team", **options)
        with pytest.warns(ruleout.errors.RuleOutWarning, match="trained on"):
            ruleout.evaluate(model, data).to_html(tmp_path / "report.html")
        page = (tmp_path / "report.html").read_text(encoding="utf-8").split('id="doubts"')[1]
        listed = {row for row in range(60) if f"<tr><td>{row + 2}<" in page}
        return [*dict.fromkeys(row for row, _ in plan)], listed

    model = ruleout.RuleOutClassifier("linear").fit(ruleout.read(table, is_="team"))
    asked, listed = doubted()
    assert {*asked[:2]} == {3, 55} <= listed
    first = sit(table, tmp_path / "checks.csv", mode="doubts", is_="team").begin([(3, 2), (55, 0)])
    first.press("yes")
    first.pick("c")
    asked, left = doubted(labels=tmp_path / "checks.csv")
    assert ({*asked}, left) == ({*range(60)} - {3, 55}, listed - {3, 55})


def test_the_reviews_own_model_trusts_final_answers_after_a_restart(sit, table, tmp_path):
    path = tmp_path / "checks.csv"
    sitting = sit(table, path, mode="doubts", is_="team").begin([(3, 2), (4, 0)])
    sitting.press("yes")
    sitting.press("skip")
    Path(table).write_text(Path(table).read_text() + "9.05,p,\n")
    rows, y, _ = sit(table, path, is_="team").mode.make_plan(lambda task, *lesson: lesson)
    assert rows[y.statements.item[y.statements.trusted]].tolist() == [3]


def test_an_older_file_keeps_its_meaning_beside_a_tables_own_final(
    sit, table, labelled, tmp_path, column
):
    labelled.assign(final="true").to_csv(table, index=False)
    path = tmp_path / "answers.csv"
    path.write_text("x,shade,final,suggested,answer,audit\n0.35,q,true,c,yes,false\n")
    assert not ruleout.read(table, is_="team", labels=path).y.statements.trusted.any()
    sit(table, path, mode="doubts", is_="team").begin([(3, 2), (55, 0)]).press("yes")
    assert (column("final"), column("ruleout_final")) == (["true"] * 2, ["", "true"])
    statements = ruleout.read(table, is_="team", labels=path).y.statements
    assert statements.item[statements.trusted].tolist() == [55]
