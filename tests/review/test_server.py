import json
import operator
import os
import urllib.request

import pandas as pd
import pytest

import ruleout
from ruleout._review.learner import ActiveLearner, Worker
from ruleout._review.modes import Audit
from ruleout._review.server import listen, lock_answers
from ruleout.errors import InputError, TrainingError


def test_two_reviews_cannot_share_a_file_or_a_port(tmp_path):
    with lock_answers(tmp_path / "a.csv"), listen(0, tmp_path) as first:
        host, port = first.getsockname()
        assert host == "127.0.0.1"
        with pytest.raises(InputError, match="Another review"), lock_answers(tmp_path / "a.csv"):
            pass
        with pytest.raises(InputError, match="is taken"):
            listen(port, tmp_path)
    with lock_answers(tmp_path / "a.csv"):
        pass


def test_a_worker_reports_failures_and_outlives_them():
    worker = Worker(operator.call)
    child = worker(os.getpid)
    with pytest.raises(ZeroDivisionError):
        worker(divmod, 1, 0)
    with pytest.raises(TrainingError, match="process ended"):
        worker(os._exit, 1)
    assert worker(os.getpid) not in (child, os.getpid())
    worker.close()


def test_the_model_of_the_answers_is_audited_on_other_rows(sit, table, truth, tmp_path):
    sit(table, tmp_path / "answers.csv").answer_truly(truth, 60)
    audit = sit(table, tmp_path / "answers.csv", mode="audit")
    assert (audit.state["waiting"], audit.state["question"]) == (True, None)
    learner = ActiveLearner(audit.pool.X, audit.pool.kinds)
    audit.begin(audit.mode.make_plan(learner)).answer_truly(truth)
    assert audit.mode.make_plan(learner) is audit.mode.plan
    assert audit.mode.estimate().rows < 30
    assert audit.mode.estimate().value > 0.7


def test_a_saved_model_is_audited_on_rows_it_has_not_seen(sit, live, table, truth, tmp_path):
    frame = pd.read_csv(table)
    y = ruleout.labels(is_=frame.apply(truth, axis=1))
    model = ruleout.RuleOutClassifier("linear").fit(frame[::2], y[::2])
    sitting = sit(table, tmp_path / "unused.csv")
    audit = Audit(sitting.file.answers, sitting.pool, model=model)
    assert {row for row, _ in audit.plan} == set(range(1, 60, 2))
    model.save(tmp_path / "m.ruleout")
    address = live("data.csv --mode audit --model m.ruleout --answers audit.csv --port 0").address
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    question = json.load(opener.open(address + "state"))["question"]
    row = int(question["place"].split()[1]) - 2
    assert (row % 2, question["classes"]) == (1, model.predict(frame[row : row + 1]).tolist())
