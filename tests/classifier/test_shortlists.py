"""`predict_sets`, after each way to fit."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import ruleout
from ruleout import RuleOutClassifier
from ruleout.errors import InputError, ModelFileError, RuleOutWarning

TRUTH = np.arange(6000) % 3
X = 1.5 * np.eye(3)[TRUTH] + np.random.default_rng(0).normal(size=(6000, 3))
TRAIN, TEST = slice(3000), slice(3000, None)


@pytest.fixture(scope="module")
def model():
    return RuleOutClassifier("linear").fit(X[TRAIN], ruleout.labels(is_=TRUTH[TRAIN]))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"holdout": 0.3}])
def test_the_coverage_holds_on_new_rows_and_is_saved(options, tmp_path):
    model = RuleOutClassifier("linear", **options).fit(X[TRAIN], ruleout.labels(is_=TRUTH[TRAIN]))
    sets = model.predict_sets(X[TEST], coverage=0.9)
    assert (sets.dtype, sets.shape) == (bool, (3000, 3))
    assert np.mean(model.predict(X[TEST]) == TRUTH[TEST]) < 0.8
    assert sets[np.arange(3000), TRUTH[TEST]].mean() == pytest.approx(0.9, abs=0.04)
    model.save(tmp_path / "m")
    np.testing.assert_array_equal(ruleout.load(tmp_path / "m").predict_sets(X[TEST], 0.9), sets)


def test_labels_strike_classes_out_and_the_prediction_stays(model):
    y = ruleout.simulate(TRUTH[TEST])
    sets, plain = model.predict_sets(X[TEST], labels=y), model.predict_sets(X[TEST])
    predicted = np.eye(3, dtype=bool)[model.predict(X[TEST], labels=y)]
    np.testing.assert_array_equal(sets, (plain & ~y.mask) | predicted)
    assert (predicted & ~plain).any()


def test_too_few_rows_give_every_class_and_say_so():
    model = RuleOutClassifier().fit([[0], [9]], ["large", "small"])
    with pytest.warns(RuleOutWarning, match="too few labelled rows.*Fit with more labels"):
        assert model.predict_sets([[8]]).tolist() == [[True, True]]


@pytest.mark.parametrize("holdout", [0, 0.3])
def test_labels_on_one_kind_of_row_are_told_of(holdout):
    y = ruleout.labels(is_=np.where(X[:600, 0] > 0.5, TRUTH[:600], None))
    model = RuleOutClassifier("linear", holdout=holdout).fit(X[:600], y)
    with pytest.warns(RuleOutWarning, match="holds only for rows like them"):
        model.predict_sets(X[:1], 0.9)


@pytest.mark.parametrize("coverage", [0, 1, 95, "0.9", None, True, float("nan")])
def test_a_coverage_is_a_probability(model, coverage):
    with pytest.raises(InputError, match=r"coverage must be above 0 and below 1, such as 0\.95"):
        model.predict_sets(X[:1], coverage)


@pytest.mark.parametrize("method", ["predict_sets", "familiarity"])
def test_a_model_that_knows_nothing_of_its_held_out_rows_refuses(method):
    old = ruleout.load(Path(__file__).parent / "saved" / "v1" / "kernel.ruleout")
    y = ruleout.labels(is_=TRUTH[:200])
    updated = RuleOutClassifier().partial_fit(X[:100], y[:100])
    assert len(getattr(updated, method)(X[:2])) == 2
    for model in (old, updated.partial_fit(X[100:200], y[100:])):
        with pytest.raises(InputError, match=r"earlier release.*partial_fit\. Fit it anew"):
            getattr(model, method)(X[:2])
    with pytest.raises(NotFittedError):
        getattr(RuleOutClassifier(), method)(X[:2])


@pytest.mark.parametrize(
    ("record", "field", "change"),
    [
        ("calibration", "thresholds", np.flip),
        ("calibration", "coverages", lambda one: one[1:]),
        ("calibration", "coverages", lambda one: one * np.nan),
        ("familiarity", "scores", np.flip),
        ("familiarity", "centres", np.transpose),
        ("familiarity", "radii", np.negative),
        ("familiarity", "axes", np.ravel),
        ("familiarity", "parts", lambda parts: [replace(parts[0], kept=parts[0].kept - 1)]),
    ],
)
def test_unsound_records_are_refused(model, tmp_path, monkeypatch, record, field, change):
    fields = vars(getattr(model.stored_, record))
    monkeypatch.setitem(fields, field, change(fields[field]))
    model.save(tmp_path / "m")
    with pytest.raises(ModelFileError, match="altered"):
        ruleout.load(tmp_path / "m")
