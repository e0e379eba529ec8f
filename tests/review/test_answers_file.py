import csv
import errno
import os

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruleout import read
from ruleout._review.answers_file import CsvLog
from ruleout.errors import InputError, RuleOutWarning


def lines(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@given(
    st.lists(st.tuples(*[st.text("a'=+\",;\r\n é\u2028", max_size=6)] * 2), max_size=5),
    st.sampled_from(",;"),
)
def test_any_cells_come_back_and_any_cut_loses_only_the_last_line(tmp_path_factory, rows, mark):
    path = tmp_path_factory.mktemp("log") / "answers.csv"
    log = CsvLog(path, [], mark)
    log.open(["x", "y", "answer"])
    for x, y in rows:
        log.append({"x": x, "y": y, "answer": "no"})
    whole, expected = path.read_bytes(), [{"x": x, "y": y, "answer": "no"} for x, y in rows]
    assert CsvLog(path, ["x"]).lines == expected
    log.append({"x": 'é "\n', "y": "", "answer": "yes"})
    last = path.read_bytes()[len(whole) :]
    for cut in range(len(last) - 2):
        path.write_bytes(whole + last[:cut])
        assert CsvLog(path, []).lines == expected, last[:cut]


@pytest.mark.parametrize("start", [b"", b"\xef\xbb\xbf"])
def test_lines_that_a_spreadsheet_saved_stay_as_they_are(tmp_path, start):
    path = tmp_path / "answers.csv"
    path.write_bytes(saved := start + "x;answer\r\n\r\né;no\r\n".encode())
    log = CsvLog(path, ["x"])
    log.open(["x", "answer"])
    log.append({"x": "b", "answer": "yes"})
    assert log.lines == [{"x": "é", "answer": "no"}]
    assert path.read_bytes() == saved + b'"b";"yes"\r\n'
    log.pop()
    assert path.read_bytes() == saved


def test_an_unfinished_line_is_set_aside(sit, table, tmp_path):
    path = tmp_path / "answers.csv"
    sit(table, path).press("no")
    path.write_bytes(path.read_bytes() + b'"0.15","q","a')
    with pytest.warns(RuleOutWarning, match="unfinished line"):
        sit(table, path).press("yes")
    assert [line["answer"] for line in lines(path)] == ["no", "yes"]
    assert (tmp_path / "answers.csv.cut").read_bytes() == b'"0.15","q","a\n'


def test_a_restart_goes_on_where_it_was_even_in_a_reordered_table(sit, table, truth, tmp_path):
    first = sit(table, tmp_path / "answers.csv")
    first.answer_truly(truth, 25)
    first.press("skip")
    assert sit(table, tmp_path / "answers.csv").state["question"] == first.state["question"]
    header, *rows = table.read_text().splitlines()
    table.write_text("\n".join([header, *rows[::-1]]))
    second = sit(table, tmp_path / "answers.csv")
    assert (second.cells, second.state["counts"]) == (first.cells, first.state["counts"])
    second.press("undo")
    assert len(lines(tmp_path / "answers.csv")) == 25


def test_rows_that_are_alike_may_have_different_classes(sit, tmp_path):
    (tmp_path / "data.csv").write_text("x,y\n" + "1.5,2.5\n" * 6)
    first = sit(tmp_path / "data.csv", tmp_path / "answers.csv")
    for _ in range(6):
        first.press("yes")
    assert len({line["suggested"] for line in lines(tmp_path / "answers.csv")}) > 1
    state = sit(tmp_path / "data.csv", tmp_path / "answers.csv").state
    assert (state["done"], state["question"]) == (6, None)


def test_every_mode_writes_what_fit_reads(sit, table, truth, tmp_path):
    path, classes = tmp_path / "answers.csv", ["a", "b", "c", "Café, bar", "=1+1"]
    (tmp_path / "classes.txt").write_text("\n".join(classes), encoding="utf-8")
    options = {"classes": str(tmp_path / "classes.txt")}
    sit(table, path, mode="propose", **options).answer_truly(truth, 20)
    sit(table, path, **options).answer_truly(truth, 20)
    sit(table, path, mode="audit", **options).audit(lambda row: 0).answer_truly(truth, 5)
    data = read(path, not_="ruled_out", suggested="suggested", answer="answer", **options)
    y = data.y
    assert list(data.X) == ["x", "shade"]
    assert y.source.tolist() == ["drawn"] * 20 + ["answer"] * 20 + ["audit"] * 5
    assert set(y.sizes[:20]) == {2, 3}
    assert not y.excludes(np.array([classes.index(truth(line)) for line in lines(path)])).any()
    assert "'=1+1" in {line["suggested"] for line in lines(path)}


def test_a_tables_own_answer_column_is_kept(sit, tmp_path):
    (tmp_path / "data.csv").write_text("answer,audit\nred,x\nblue,y\n")
    with pytest.warns(RuleOutWarning, match="its own column"):
        sit(tmp_path / "data.csv", tmp_path / "answers.csv").press("yes")
    (line,) = lines(tmp_path / "answers.csv")
    assert (line["answer"] in ("red", "blue"), line["ruleout_answer"]) == (True, "yes")
    options = {"suggested": "suggested", "answer": "ruleout_answer", "classes": "a,b,c"}
    assert read(tmp_path / "answers.csv", **options).y.source == ["answer"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"name,age\nAnn,3\n", "lacks the columns 'x', 'shade'"),
        (b"x,shade\n1,p\n", "holds no answers"),
        (b"\x89PNG\r\n\x1a\n", "isn't UTF-8"),
        (b"x,shade,suggested,answer\n0.05,p\n0.15,q,a,no\n", "near line 2"),
        (b"x,shade,suggested,answer\n0.05,p,z,yes\n", "row 2: 'z' isn't one of the classes"),
        (b"x,shade,suggested,answer\n0.05,p,a,maybe\n", "'maybe' is no answer"),
        (b"x,shade,ruled_out\n0.05,p,a;b\n", "is no list"),
    ],
)
def test_another_file_is_refused_and_left_alone(sit, table, tmp_path, content, message):
    (tmp_path / "answers.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        sit(table, tmp_path / "answers.csv")
    assert (tmp_path / "answers.csv").read_bytes() == content


def test_answers_on_rows_that_are_gone_are_kept(sit, table, tmp_path):
    (tmp_path / "answers.csv").write_text("x,shade,suggested,answer\n0.05,p,a,yes\n99,p,a,no")
    with pytest.warns(RuleOutWarning, match="1 of its answers match no row"):
        sitting = sit(table, tmp_path / "answers.csv")
    assert sitting.press("undo").status_code == 409
    sitting.press("no")
    assert [line["x"] for line in lines(tmp_path / "answers.csv")][:2] == ["0.05", "99"]


def test_a_file_of_the_first_release_gains_columns_and_loses_nothing(sit, tmp_path, column):
    """That release had labels dropped, and so copied them."""
    data, path = tmp_path / "data.csv", tmp_path / "answers.csv"
    data.write_text("x,team\n1.5,a\n2.5,\n3.5,b\n")
    path.write_text("x,team,suggested,answer,audit\n2.5,,a,no,false\n1.5,a,a,yes,false\n")
    before = lines(path)
    sitting = sit(data, path, is_="team", name="Bo")
    assert sitting.pick("c").json["question"] is None
    assert [{name: line[name] for name in before[0]} for line in lines(path)[:2]] == before
    assert [one[:4] for one in column("ruleout_id")[:3]] == ["row3", "row2", "row3"]
    y = read(data, is_="team", labels=path, classes="a,b,c").y
    assert ((~y.mask).nonzero()[1].tolist(), len(y.statements)) == ([0, 2, 1], 2 + len(column()))


def test_an_answer_that_cannot_be_saved_is_not_confirmed(sit, table, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "answers.csv"
    sitting = sit(table, path)
    before = sitting.state, path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", full)
        error = sitting.press("yes").json["error"]
    assert error.startswith(f"That wasn't saved. {path} can't be written: No space left on device.")
    assert (sitting.state, path.read_bytes()) == before
    assert sitting.press("yes").status_code == 200
    path.write_bytes(edited := path.read_bytes() + b"0.05,p,a,yes,\n")
    assert "Another program" in sitting.press("no").json["error"]
    assert path.read_bytes() == edited
