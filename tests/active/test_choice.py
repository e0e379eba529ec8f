from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import ruleout
from ruleout._active.choice import AUDIT_SHARE, choose_questions, row_lots
from ruleout._labels.evidence import among_candidates
from ruleout.errors import InputError


def model_of(k):
    """A model whose features are its probabilities."""
    return SimpleNamespace(classes_=np.array(list("abcdefg"[:k])), predict_proba=np.asarray)


def test_probability_moves_onto_the_candidates():
    p = np.array([[0.5, 0.3, 0.2], [1, 0, 0], [0.5, 0.3, 0.2]], dtype=np.float32)
    y = ruleout.labels(["a", "a", None], classes=list("abc"))
    assert among_candidates(p, y) == pytest.approx(
        np.array([[0, 0.6, 0.4], [0, 0.5, 0.5], [0.5, 0.3, 0.2]])
    )
    assert p[0, 0] == 0.5


def test_even_chances_are_asked_before_sure_things():
    p = np.tile(0.997 * np.eye(3) + 0.001, (200, 1))
    p[:300:25] = [0.5, 0.5, 0]
    y = ruleout.labels(is_=[None] * 300 + ["a", "b", "c"] * 100)
    questions = choose_questions(model_of(3), p, y, n=12)
    assert sorted(questions["row"]) == list(range(0, 300, 25))
    assert set(questions["suggested"]) == {"a", "b"}
    assert questions["probability"].tolist() == [0.5] * 12


def test_a_class_that_no_answer_has_found_is_looked_for_where_it_is_likeliest():
    p = np.tile([0.5, 0.5, 1e-6], (300, 1))
    p[:, 2] = np.geomspace(1e-7, 1e-3, 300)
    y = ruleout.labels(is_=["a", "b"] * 20 + [None] * 260, classes=list("abc"))
    questions = choose_questions(model_of(3), p, y, n=10)
    rows = questions.loc[questions["suggested"] == "c", "row"]
    assert len(rows) >= 5
    assert rows.min() >= 150


@given(st.integers(1, 40), st.integers(2, 6), st.integers(1, 50), st.integers(0, 99))
def test_every_question_is_news_and_no_row_is_asked_twice(rows, k, n, seed):
    rng = np.random.default_rng(seed)
    p = np.eye(k)[rng.integers(k, size=rows)] if seed % 2 else rng.dirichlet(np.ones(k), rows)
    mask = rng.permuted(np.arange(k) < rng.integers(k, size=(rows, 1)), axis=1)
    model = model_of(k)
    questions = choose_questions(model, p, ruleout.labels(mask, classes=model.classes_), n, seed)
    unsettled = np.flatnonzero(mask.sum(axis=1) < k - 1)
    assert len(questions) == len(set(questions["row"]) & set(unsettled)) == min(n, len(unsettled))
    assert not mask[questions["row"], np.searchsorted(model.classes_, questions["suggested"])].any()


@pytest.mark.parametrize(
    ("y", "n", "message"),
    [(None, 0, "from 1"), (None, 2.5, "whole"), (["a"], 1, "X has 2, y has 1")],
)
def test_bad_input(y, n, message):
    with pytest.raises(InputError, match=message):
        choose_questions(model_of(2), np.eye(2), y, n)


def test_a_row_keeps_its_lot_wherever_it_stands():
    frame = pd.DataFrame({"x": np.arange(5000.0), "photo": [f"old/{i}.png" for i in range(5000)]})
    kinds = {"x": "number", "photo": "image"}
    whole = row_lots(frame, kinds)
    part = frame[["photo", "x"]].iloc[::-7].replace("old/", "../new/", regex=True)
    assert (row_lots(part, kinds) == whole[::-7]).all()
    assert (whole < AUDIT_SHARE).mean() == pytest.approx(0.1, abs=0.015)


def test_rows_that_are_alike_are_reserved_one_by_one():
    assert (row_lots(np.zeros((5000, 2, 2)), {}) < AUDIT_SHARE).mean() == pytest.approx(
        0.1, abs=0.015
    )


def test_a_cluster_far_from_every_label_is_asked_about_however_sure_the_model_is():
    rng = np.random.default_rng(0)
    z = np.column_stack([rng.normal(size=(1000, 2)), np.full(1000, -20.0)])
    z[:30, 0] += 30
    y = ruleout.labels(is_=[None] * 900 + ["a", "b"] * 50, classes=list("abc"))
    questions = choose_questions(model_of(3), special.softmax(z, axis=1), y, n=20)
    assert set(questions.loc[questions["row"] < 30, "suggested"]) == {"a"}
