"""A review beside the user's own labels and other people's answers."""

import shlex
from collections import Counter
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image

import ruleout
from ruleout._cli import main
from ruleout._review.learner import ActiveLearner
from ruleout._review.modes import Doubts, Learn
from ruleout.errors import InputError, RuleOutWarning

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*(too few labels|contradict|its own column|never mention)"
)
ITEMS = pd.DataFrame({"key": ["k0", "k1", "k2", "k3"], "x": [0.5, 2.5, 4.5, 5.5]})
LOG = "key,agent,team,verdict\nk0,p,a,kept\nk1,q,c,bounced\n"
# Each says that row 0 is a, and that row 1 is not c.
LABELS = {
    "--is team --not wrong": {"team": ["a"], "wrong": [None, "c"]},
    "--one-of may": {"may": ["a", "a; b"]},
    "--votes 'v*' --trusted v1 --label-errors 0.1": {"v1": ["a"], "v2": [None, "!c"]},
    "--counts 'n_*' --rejected out": {"n_a": [2], "n_b": [0], "out": [None, "c"]},
    "--suggested suggested --answer answer --by by": {
        "suggested": ["a", "c"],
        "answer": ["yes", "no"],
        "by": ["p", "q"],
    },
    "--labels log.csv --id key --suggested team --answer verdict --by agent --yes kept "
    "--no bounced": {},
    "--is team --not wrong --skip-contradictions": {
        "team": ["a", None, None, "b"],
        "wrong": [None, "c", None, "b"],
    },
}


def statements(y):
    """Each one's item, labeller, and the classes that it rules out."""
    lines = y.statements
    out = [
        "".join(y.classes[mask])
        for mask in lines.listed.toarray() ^ lines.is_candidate_set[:, None]
    ]
    return Counter(zip(lines.item.tolist(), lines.annotator, out, strict=True))


@pytest.mark.parametrize("options", LABELS)
def test_it_goes_on_from_any_labels_and_the_printed_fit_has_both(
    live, printed, truth, monkeypatch, options
):
    monkeypatch.setattr(ruleout, "clean", partial(ruleout.clean, model="linear"))  # It is quick.
    table = ITEMS.assign(**{name: pd.Series(cells) for name, cells in LABELS[options].items()})
    table.drop(columns=[] if "--id" in options else ["key"]).to_csv("data.csv", index=False)
    Path("log.csv").write_text(LOG)
    options += " --classes a,b,c"
    before = printed(f"ruleout fit data.csv {options} -o m")
    review = live(f"data.csv {options} --answers answers.csv --name Ann --port 0")
    expected, given = statements(before.y), review.answer_truly(truth, 1)
    pool, answers = review.session.pool, review.session.file.answers
    learner = ActiveLearner(pool.X, pool.kinds)
    assert Learn(answers, pool, 0).make_plan(learner)
    unchecked = {1} if "--trusted" in options else {0, 1}
    assert {row for row, _ in Doubts(answers, pool, 0).make_plan(learner)} == unchecked
    for question, verdict in given + review.answer_truly(truth):
        row, (asked,) = int(question["place"][4:]) - 2, question["classes"]
        assert [field["name"] for field in question["fields"]] == ["x"]
        assert row != 0
        assert row != 1 or (asked != "c" and question["not"] == ["c"])
        expected[row, "Ann", asked if verdict == "no" else "abc".replace(asked, "")] += 1
    after = printed(review.stop())
    assert (statements(after.y), after.y.label_errors) == (expected, before.y.label_errors)
    assert after.y.statements.trusted.sum() == before.y.statements.trusted.sum()
    assert after.y.classes[(~after.y.mask).nonzero()[1]].tolist() == [*"abcc"][: len(before)]
    pd.testing.assert_frame_equal(after.X, before.X)


def test_the_model_learns_from_the_labels_and_the_answers(sit, table, tmp_path):
    pd.read_csv(table).assign(team=pd.Series(["a", "b"])).to_csv(table, index=False)
    sitting = sit(table, tmp_path / "answers.csv", is_="team").begin([(0, 1), (30, 2)])
    sitting.press("no")
    rows, y, allowed = sitting.mode.make_plan(lambda task, *lesson: lesson)
    learned = {(rows[item], out) for item, _, out in statements(y)}
    assert (learned, {0, 1} & {*rows[allowed]}) == ({(0, "bc"), (1, "ac"), (30, "c")}, set())
    assert sitting.state["done"] == 2


def test_a_teams_files_fit_together(live, table, truth, column):
    commands = {}
    for name, judge in (("Ann", truth), ("Bo", truth), ("Cy", lambda cells: "a")):
        review = live(f"data.csv --classes a,b,c --name {name} --answers {name}.csv --port 0")
        review.answer_truly(judge, 50)
        commands[name] = shlex.split(review.stop())[1:]
        assert column("by", f"{name}.csv") == [name] * 50
    assert len({column("x", f"{name}.csv")[0] for name in commands}) == 3
    assert (
        main([*commands["Ann"], "--labels", "Bo.csv", "--labels", "Cy.csv", "--model", "linear"])
        == 0
    )
    model = ruleout.load("model.ruleout")
    labellers = model.labellers_.set_index("labeller")
    assert (list(model.feature_kinds_), {*labellers.index}) == (["x", "shade"], {*commands})
    assert labellers["error_rate"].idxmax() == "Cy"
    alone = ruleout.read("Ann.csv", suggested="suggested", answer="answer")
    assert list(alone.X) == ["x", "shade"]


def test_only_ones_own_answers_can_be_undone(sit, table, tmp_path, column):
    sit(table, tmp_path / "answers.csv").press("yes")
    assert sit(table, tmp_path / "answers.csv", name="Bo").press("undo").status_code == 409
    sit(table, tmp_path / "answers.csv", name="Bo").press("no")
    assert column("by") == ["", "Bo"]
    assert sit(table, tmp_path / "answers.csv", name="Bo").press("undo").status_code == 200


def test_a_pick_may_change_ones_mind_and_outlasts_a_restart(sit, table, tmp_path, column):
    sitting = sit(table, tmp_path / "answers.csv").begin([(0, 0), (1, 1), (2, 2)])
    assert [sitting.pick(*wrong).status_code for wrong in (["z"], ["a", "last"])] == [400, 409]
    sitting.press("no")
    assert sitting.pick("a", "last").json["question"]["place"] == "row 3"
    sitting.pick("b")
    assert (column("suggested"), column()) == ([*"ab"], ["yes", "yes"])
    y = ruleout.read(table, labels=tmp_path / "answers.csv", classes="a,b,c").y
    assert (y.contradicted.any(), y.mask[0].tolist()) == (False, [False, True, True])
    again = sit(table, tmp_path / "answers.csv").file.answers
    assert (again.given, again.candidates(0)) == (sitting.file.answers.given, {0})
    assert sit(table, tmp_path / "new.csv", mode="propose").pick("a").status_code == 409


def test_answers_find_their_rows_without_an_id(sit, tmp_path):
    data, answers = tmp_path / "data.csv", tmp_path / "out/answers.csv"
    Image.new("L", (4, 4)).save(tmp_path / "a.png")
    rows = ["Да,a.png,1,", "Нет,a.png,2,a", "Нет,a.png,3,", "=1+1,a.png,4,"]
    data.write_text("\n".join(["word,photo,note,team", *rows]), encoding="cp1251")
    options = {"is_": "team", "drop": "note", "encoding": "cp1251", "classes": "a,b,c"}
    sitting = sit(data, answers, **options).begin([(0, 0), (2, 1), (3, 2)])
    sitting.answer_truly(lambda cells: {"Да": "a", "Нет": "b"}.get(cells["word"], "c"))

    def classes():
        y = ruleout.read(data, labels=answers, **options).y
        return "".join(y.classes[(~y.mask).nonzero()[1]])

    assert classes() == "aabc"
    rows = ["=1+1,a.png,new,", "Нет,a.png,new,a", "Нет,a.png,new,"]
    data.write_text("\n".join(["word,photo,note,team", *rows]), encoding="cp1251")
    with pytest.warns(RuleOutWarning, match="row 2: .*data.csv has no such row"):
        assert classes() == "cab"
    with pytest.raises(InputError, match="--drop a column that has changed"):
        ruleout.read(data, labels=answers, **options | {"drop": ()})


@pytest.mark.parametrize("options", ["--label-errors 0", "--skip-contradictions"])
def test_the_printed_fit_keeps_corrections(live, printed, options):
    ITEMS[["x"]].assign(wrong=[*"abab"]).to_csv("data.csv", index=False)
    review = live(f"data.csv --not wrong --classes a,b,c {options} --answers a.csv --port 0")
    row = int(review.session.state()["question"]["place"][4:]) - 2
    review.session.pick(review.session.state()["turn"], row % 2, last=False)
    assert printed(review.stop()).y.contradicted.nonzero()[0].tolist() == [row]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--classes a,b --mode doubts", "Name their columns"),
        ("--classes a,b --not-final", "only with --mode doubts"),
        ("--classes a,b --name ' '", "--name is blank"),
        ("--labels answers.csv --id x --is team", "would overwrite the input"),
    ],
)
def test_a_review_that_cannot_start_says_why(live, table, capsys, options, message):
    Path("answers.csv").touch()
    assert main(shlex.split(f"review data.csv --answers answers.csv --port 0 {options}")) == 2
    assert message in capsys.readouterr().err


def test_options_that_name_a_sheets_own_columns_still_count():
    ours = {"suggested": "a", "answer": "ja", "audit": "false", "who": "p", "also_not": "c"}
    options = {"suggested": "suggested", "answer": "answer", "yes": "ja", "by": "who"}
    data = ruleout.read(
        ITEMS,
        labels=ITEMS[1:2].assign(**ours),
        id="key",
        not_="also_not",
        classes="a,b,c",
        **options,
    )
    assert {*statements(data.y)} == {(1, "p", "bc"), (1, "p", "c")}


def test_a_reviews_file_needs_no_options(sit, table, tmp_path, truth):
    files = [tmp_path / "p.csv", tmp_path / "q.csv"]
    for file in files:
        sit(table, file, name=file.stem).answer_truly(truth, 12)
    named = ruleout.read(table, labels=files, suggested="suggested", answer="answer", by="by")
    bare = ruleout.read(table, labels=files)
    assert "24 statements by 2: 'p', 'q'" in str(bare)
    assert (bare.require_labels().mask == named.y.mask).all()


@pytest.mark.parametrize("mode", ["learn", "propose"])
def test_the_printed_fit_leaves_out_a_broken_picture_even_one_never_shown(live, printed, mode):
    names = [f"{row}.png" for row in range(8)]
    for row, name in enumerate(names):
        Image.new("L", (4, 4), 30 * row).save(name)
    pd.DataFrame({"photo": names, "kind": [*"abab", *[""] * 4]}).to_csv("data.csv", index=False)
    Path("1.png").write_bytes(Path("1.png").read_bytes()[:45])
    review = live(f"data.csv --is kind --mode {mode} --answers answers.csv --port 0")
    review.answer_truly(lambda cells: "a", 1)
    data = printed(review.stop())
    assert data.warnings[0].startswith("data.csv, row 3: a picture can't be read")
    assert "1 set aside" in str(data)
    assert [Path(path).name for path in data.X["photo"]] == [names[0], *names[2:]]
    assert data.y.mask[:3].tolist() == [[False, True], [False, True], [True, False]]
    for name in names:
        Path(name).write_bytes(b"")
    with pytest.raises(InputError, match="No picture of data"):
        ruleout.read("data.csv", is_="kind", image="photo", skip_unreadable=True)


def test_predict_says_why_it_sets_no_row_aside(capsys):
    assert main(["predict", "model", "data.csv", "--skip-unreadable", "--out", "out.csv"]) == 2
    assert "predict writes every row" in capsys.readouterr().err
