import queue
import threading
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from ruleout.errors import TrainingError


def test_with_no_model_it_still_settles_every_row_and_asks_nothing_twice(
    sit, table, truth, tmp_path
):
    sitting = sit(table, tmp_path / "answers.csv")
    sitting.answer_truly(truth)
    asked = [answer.question for answer in sitting.file.answers.given]
    assert len(set(asked)) == len(asked) <= 2 * 60
    assert (sitting.state["done"], sitting.state["rows"]) == (60, 60)
    rows = list(dict.fromkeys(question.row for question in asked))
    assert set(rows[-sitting.pool.reserved :]) == set(sitting.pool.order[: sitting.pool.reserved])
    assert sitting.press("yes").status_code == 409


def test_undo_asks_the_same_question_again(sit, table, tmp_path):
    sitting = sit(table, tmp_path / "answers.csv").begin([(3, 0), (4, 1), (5, 2)])
    empty, seen = (tmp_path / "answers.csv").read_bytes(), []
    for key in ("yes", "skip", "no"):
        seen.append(sitting.state["question"])
        sitting.press(key)
    assert [question["place"] for question in seen] == ["row 5", "row 6", "row 7"]
    assert [sitting.press("undo").json["question"] for _ in seen] == seen[::-1]
    assert (sitting.state["can_undo"], sitting.state["done"]) == (False, 0)
    assert (tmp_path / "answers.csv").read_bytes() == empty


def test_answers_go_on_during_training_and_the_question_on_screen_stays(sit, table, tmp_path):
    sitting, calls, replies = sit(table, tmp_path / "answers.csv"), queue.Queue(), queue.Queue()

    def work(task, rows, y, allowed):
        calls.put((y.sizes > 0).sum())
        if isinstance(reply := replies.get(timeout=30), Exception):
            raise reply
        return reply

    thread = threading.Thread(target=sitting.session.train, args=(work,), daemon=True)
    thread.start()
    assert calls.get(timeout=30) == 0
    on_screen = [sitting.press("yes").json for _ in range(3)][-1]
    replies.put(TrainingError("It diverged."))
    assert calls.get(timeout=30) == 3
    assert "It diverged." in sitting.state["problem"]
    on_screen = sitting.press("yes").json
    row = int(sitting.pool.order[20])
    replies.put([(row, 2)])
    assert calls.get(timeout=30) == 4
    assert (sitting.state["turn"], sitting.state["problem"]) == (on_screen["turn"], None)
    question = sitting.press("yes").json["question"]
    assert (question["place"], question["classes"]) == (f"row {row + 2}", ["c"])
    sitting.session.close()
    replies.put([])
    thread.join()


def test_an_audit_gives_the_exact_interval_and_reuses_earlier_answers(sit, table, truth, tmp_path):
    path = tmp_path / "answers.csv"
    first = sit(table, path, mode="audit").audit(lambda row: 0)
    first.answer_truly(truth, 30)
    right = int((first.pool.order[:30] < 20).sum())
    estimate = first.mode.estimate()
    assert (estimate.value, estimate.rows) == (right / 30, 30)
    assert (estimate.low, estimate.high) == pytest.approx(
        stats.binomtest(right, 30).proportion_ci()
    )
    assert sit(table, path, mode="audit").audit(lambda row: 0).mode.estimate() == estimate

    second = sit(table, path, mode="audit").audit(lambda row: 1)
    second.answer_truly(truth)
    assert (second.mode.estimate().value, second.mode.estimate().rows) == (1 / 3, 60)
    assert len(second.file.answers.given) == 30 + 60 - right


def test_skips_widen_an_audits_interval(sit, table, tmp_path):
    sitting = sit(table, tmp_path / "answers.csv", mode="audit").audit(lambda row: 0)
    for key in ["yes"] * 20 + ["skip"] * 10:
        sitting.press(key)
    assert sitting.mode.estimate().low == pytest.approx(stats.binomtest(20, 30).proportion_ci()[0])


def test_an_audit_neither_teaches_nor_asks_about_taught_rows(sit, table, truth, tmp_path):
    path = tmp_path / "answers.csv"
    sit(table, path).answer_truly(truth, 10)
    audit = sit(table, path, mode="audit").audit(lambda row: 0)
    taught = set(audit.file.answers.by_row)
    assert audit.press("undo").status_code == 409
    audit.answer_truly(truth)
    assert audit.mode.estimate().rows == 60 - len(taught)
    learned = sit(table, path).mode.make_plan(lambda task, rows, y, allowed: rows[y.sizes > 0])
    assert set(learned) == taught


def test_an_audit_says_when_it_has_passed_rows_that_taught(sit, table, tmp_path):
    sitting = sit(table, tmp_path / "answers.csv")
    sitting.begin([(int(sitting.pool.order[20]), 0)]).press("yes")
    audit = sit(table, tmp_path / "answers.csv", mode="audit").audit(lambda row: 0)
    statuses = [audit.press("no").json["status"] for _ in range(21)]
    assert ["flatter" in status for status in statuses] == [False] * 20 + [True]


def test_proposals_give_uniform_sets(sit, tmp_path):
    (tmp_path / "data.csv").write_text("x\n" + "".join(f"{i}.5\n" for i in range(400)))
    sitting = sit(tmp_path / "data.csv", tmp_path / "answers.csv", "a,b,c,d,e", "propose", "2")
    sitting.answer_truly(lambda cells: "c")
    left = Counter(map(sitting.file.answers.candidates, range(400)))
    # Ten pairs are proposed equally often: four hold c and are kept, six are ruled out.
    assert sorted(map(len, left)) == [2] * 4 + [3] * 6
    assert all(2 in classes for classes in left)
    assert stats.chisquare(np.array(list(left.values()))).pvalue > 0.01
