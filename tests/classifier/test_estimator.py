"""The scikit-learn face, and bad input."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from torch import nn

import ruleout
from ruleout import RuleOutClassifier
from ruleout.errors import InputError, TrainingError

DO_NOT_APPLY = {
    "check_supervised_y_2d": "an n×1 y is a list of one class a row, and no mistake",
    "check_sample_weight_equivalence_on_dense_data": "repeated rows fall into other folds",
    "check_sample_weight_equivalence_on_sparse_data": "repeated rows fall into other folds",
}


@pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")
@parametrize_with_checks(
    [RuleOutClassifier("linear", selection="uniform")],
    expected_failed_checks=lambda _: DO_NOT_APPLY,
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_score_estimates_accuracy_and_does_not_reward_the_ruled_out_class(blobs):
    x, truth, y = blobs
    fitted = RuleOutClassifier("linear").fit(x, y)
    always_wrong = np.roll(truth, 1)  # The classes take turns.
    hits = np.mean(fitted.predict(x) == always_wrong)
    assert fitted.score(x, always_wrong) == pytest.approx(1 - 2 * hits)
    assert fitted.score(x, ruleout.labels(is_=truth)) == np.mean(fitted.predict(x) == truth)


def test_in_a_pipeline_and_a_search(blobs):
    x, _, y = blobs
    pipeline = make_pipeline(StandardScaler(), RuleOutClassifier("linear", "log", epochs=5))
    grid = {"ruleoutclassifier__learning_rate": [1e-9, 0.05]}
    search = GridSearchCV(clone(pipeline), grid, cv=3).fit(x, y)
    assert search.best_params_ == {"ruleoutclassifier__learning_rate": 0.05}
    assert search.best_score_ > 0.9


def test_one_class_a_row_cross_validates(blobs):
    x, _, y = blobs
    named = y.classes[np.asarray(y).argmax(axis=1)]
    assert cross_val_score(RuleOutClassifier("linear"), x, named, cv=3).min() > 0.9


@pytest.mark.parametrize("model", ["mlp", "trees"])
def test_the_seed_decides(blobs, model):
    x, _, y = blobs
    epochs = 3 if model == "mlp" else None
    first, again, other = (
        RuleOutClassifier(model, random_state=seed, epochs=epochs).fit(x, y).predict_proba(x)
        for seed in (1, 1, 2)
    )
    assert (first == again).all()
    assert (first != other).any()


def test_predict_finds_columns_by_name(table):
    frame, _, y = table
    fitted = RuleOutClassifier("linear", encoder="none").fit(frame, y)
    shuffled = frame.assign(extra=1).iloc[:, ::-1]
    np.testing.assert_array_equal(fitted.predict_proba(shuffled), fitted.predict_proba(frame))
    np.testing.assert_allclose(
        fitted.predict_proba(frame[:1]), fitted.predict_proba(frame)[:1], rtol=1e-4
    )
    unseen = frame.assign(colour="mauve", day=None, note=None)
    assert np.mean(fitted.predict(unseen) == fitted.predict(frame)) > 0.9
    with pytest.raises(InputError, match=r"lacks the column 'colour'.*Did you mean 'color'"):
        fitted.predict(frame.rename(columns={"colour": "color"}))
    with pytest.raises(InputError, match="row 0, column 'a': 'many' isn't a number"):
        fitted.predict(frame.assign(a="many"))


def test_records_are_rows_and_repeated_sentences_are_text(texts):
    rows, _, y = texts
    again = np.arange(300) % 60
    records = [{"text": rows[row]} for row in again]
    fitted = RuleOutClassifier(encoder="none").fit(records, y[again])
    assert fitted.feature_kinds_ == {"text": "text"}
    assert fitted.predict([{"text": "loan rate debt"}]).tolist() == ["loan"]


def test_it_knows_the_rows_that_it_was_trained_on(table):
    frame, _, y = table
    fitted = RuleOutClassifier("linear", encoder="none").fit(frame[:200], y[:200])
    assert fitted.trained_on(frame[190:210]).tolist() == [True] * 10 + [False] * 10


@pytest.mark.parametrize("model", ["auto", "linear", "kernel", "mlp", "trees"])
@pytest.mark.parametrize("rows", [2, 12])
def test_tiny_and_constant_tables(model, rows):
    frame = pd.DataFrame({"same": [1.0] * rows, "empty": np.nan, "kind": "a"})
    fitted = RuleOutClassifier(model).fit(frame, ruleout.labels(["x"] * rows, classes=["x", "y"]))
    assert fitted.predict(frame[:1]).tolist() == ["y"]


def with_cell(x, value):
    x = x.copy()
    x[7, 2] = value
    return x


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y: (x[:-1], y), "X has 299, y has 300"),
        (lambda x, y: (with_cell(x, np.inf), y), "Row 7 of column '2' is inf"),
        (lambda x, y: (with_cell(x, np.nan).reshape(-1, 2, 2), y), "Image 7 .* NaN"),
        (lambda x, y: (x, np.zeros((300, 3), bool)), "no usable label"),
        (lambda x, y: (x, np.ones((300, 3), bool)), "no usable label"),
        (lambda x, y: (x[:, 0], y), "Reshape"),
        (lambda x, y: (pd.DataFrame({"v": list(x)}), y), "Column 'v' of X holds lists"),
        (lambda x, y: (pd.DataFrame(x, columns=list("abca")), y), "several columns named 'a'"),
    ],
)
def test_bad_data(blobs, change, message):
    with pytest.raises(InputError, match=message):
        RuleOutClassifier().fit(*change(blobs[0], blobs[2]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "tree"}, "Did you mean 'trees'"),
        ({"loss": "lw"}, "Did you mean 'l-w'"),
        ({"model": "trees", "loss": "l-w"}, "by likelihood only"),
        ({"model": "trees", "epochs": 3}, "epochs is a setting of networks"),
        ({"model": "cnn"}, "needs images"),
        ({"model": nn.Linear(5, 3)}, "can't take a batch of shape"),
        ({"model": nn.Linear(4, 2)}, "must return logits of shape"),
        ({"selection": np.eye(2)}, "3 classes need"),
        ({"epochs": 0}, "epochs must be a whole number from 1"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"kinds": {"nope": "text"}}, "no column 'nope'"),
        ({"encoder": "some/model"}, "needs a column of text or of images"),
    ],
)
def test_bad_options(blobs, options, message):
    with pytest.raises(InputError, match=message):
        RuleOutClassifier(**options).fit(blobs[0], blobs[2])


@pytest.mark.parametrize("loss", ["auto", "cce"])
def test_divergence_is_named_and_the_old_model_stays(blobs, loss):
    x, _, y = blobs
    fitted = RuleOutClassifier("mlp", loss, epochs=3).fit(x, y)
    before = fitted.predict_proba(x)
    with pytest.raises(TrainingError, match=r"diverged in epoch .* Lower the learning rate"):
        fitted.set_params(learning_rate=1e30).fit(x, y)
    np.testing.assert_array_equal(fitted.predict_proba(x), before)
