"""Fitting and cleaning where labels are sometimes wrong."""

import warnings

import numpy as np
import pandas as pd
import pytest

import ruleout
from ruleout import RuleOutClassifier
from ruleout.errors import InputError, RuleOutWarning

pytestmark = pytest.mark.filterwarnings("ignore::ruleout.errors.RuleOutWarning")


def blobs(n, k=4, seed=0, apart=4):
    rng = np.random.default_rng(seed)
    truth = rng.integers(k, size=n)
    return rng.normal(size=(n, k)) + apart * np.eye(k)[truth], truth, rng


def log(truth, rates, rng, k=4):
    """One answer an item, to a suggestion that is mostly right."""
    n = len(truth)
    suggested = np.where(rng.random(n) < 0.5, truth, rng.integers(k, size=n))
    by = rng.integers(len(rates), size=n)
    answer = (suggested == truth) ^ (rng.random(n) < np.take(rates, by))
    return ruleout.labels(suggested=suggested, answer=answer, by=by)


@pytest.mark.parametrize("model", ["linear", "kernel", "mlp", "trees"])
def test_every_family_finds_the_careless_labeller_without_any_overlap(model):
    x, truth, rng = blobs(700)
    fitted = RuleOutClassifier(model, epochs=20 if model == "mlp" else None)
    fitted.fit(x, log(truth, [0.03, 0.03, 0.4], rng))
    assert fitted.labellers_["labeller"][0] == "2"
    assert fitted.labellers_["error_rate"].tolist() == pytest.approx([0.4, 0.03, 0.03], abs=0.07)
    assert np.mean(fitted.predict(x) == truth) > 0.96


def test_streamed_rows_are_weighed_too_and_the_file_keeps_the_labellers(tmp_path):
    x, truth, rng = blobs(12_000)
    y = log(truth, [0.03, 0.03, 0.4], rng)
    RuleOutClassifier("linear", memory=1e-4).fit(x, y).save(tmp_path / "model")
    model = ruleout.load(tmp_path / "model")
    assert "A sample of" in model.summary_[0]
    assert model.labellers_["statements"].sum() == 12_000
    assert model.labellers_["error_rate"][0] == pytest.approx(0.4, abs=0.1)
    assert np.mean(model.partial_fit(x[:50], y[:50]).predict(x) == truth) > 0.98


def test_a_trusted_labeller_outweighs_a_crowd_that_agrees():
    x, truth, _ = blobs(120, k=2)
    y = ruleout.labels(votes=np.c_[truth, 1 - truth, 1 - truth])
    assert np.mean(RuleOutClassifier("linear").fit(x, y).predict(x) == truth) < 0.05
    for how in ({}, {"loss": "log", "epochs": 30}):
        model = RuleOutClassifier("linear", trusted=["0"], **how).fit(x, y)
        assert np.mean(model.predict(x) == truth) > 0.95
    assert model.labellers_.set_index("labeller")["error_rate"]["0"] == 0
    with pytest.raises(InputError, match="names 'O', who made no statement"):
        RuleOutClassifier(trusted="O").fit(x, y)


def test_contradictions_are_weighed_or_refused():
    x, truth, _ = blobs(40)
    y = ruleout.labels(is_=truth, not_=np.where(np.arange(40) == 4, truth, None))
    with warnings.catch_warnings(action="error", category=RuleOutWarning):
        assert "statements seem wrong" in RuleOutClassifier().fit(x, y).summary_[0]
    with pytest.raises(InputError, match=r"Row 4 .* rule out every class"):
        RuleOutClassifier(label_errors=0).fit(x, y)
    with pytest.raises(InputError, match="label-errors must be auto"):
        RuleOutClassifier(label_errors=1.5).fit(x, y)


def test_rules_that_rule_out_teach_no_selection_matrix():
    x, truth, _ = blobs(600)
    fires = (x < -1) & (truth[:, None] != np.arange(4))
    rows, classes = fires.nonzero()
    y = ruleout.labels(not_=classes, by=classes, item=rows, n_items=600)
    model = RuleOutClassifier("linear", holdout=0.3).fit(x, y)
    assert (model.selection_, model.estimate_.value) == ("uniform", None)


def test_a_mask_of_look_alike_shortlists_does_as_well_as_one_of():
    x, truth, rng = blobs(900, k=6)
    left = (
        np.eye(6, dtype=bool)[truth] | np.eye(6, dtype=bool)[(truth + rng.choice([1, -1], 900)) % 6]
    )
    masked, listed = (
        RuleOutClassifier("linear").fit(x, y) for y in (~left, ruleout.labels(one_of=left))
    )
    assert masked.selection_matrix_ is None
    np.testing.assert_array_equal(masked.predict(x), listed.predict(x))


@pytest.mark.parametrize(
    "how",
    [
        {"model": "linear"},
        {"model": "trees"},
        {"model": "mlp", "epochs": 20},
        {"loss": "log", "epochs": 20},
    ],
)
def test_sample_weights_settle_a_dispute(how):
    x, truth, _ = blobs(150, k=2)
    x, y = np.r_[x, x + 0.01], ruleout.labels(is_=np.r_[truth, 1 - truth])
    for weights, expected in (([5, 1], truth), ([0, 1], 1 - truth)):
        model = RuleOutClassifier(**how).fit(x, y, sample_weight=np.repeat(weights, 150))
        assert np.mean(model.predict(x[:150]) == expected) > 0.9


def test_score_weighs_rows():
    model = RuleOutClassifier().fit([[0], [9]], ["large", "small"])
    y = ruleout.labels(is_=["small", "small", "large"])
    assert model.score([[0], [9], [9]], y, sample_weight=[1, 2, 5]) == 6 / 8
    with pytest.raises(InputError, match="sample_weight"):
        model.score([[0], [9], [9]], y, sample_weight=[1, -2, 5])


@pytest.mark.parametrize("memory", [2, 1e-4])
def test_clean_finds_planted_errors(memory):
    x, truth, _ = blobs(400 if memory == 2 else 6000, apart=6)
    labels = np.where(np.arange(len(x)) < 20, (truth + 1) % 4, truth).astype(object)
    labels[-5:] = None
    found = ruleout.clean(x, ruleout.labels(is_=labels), model="linear", memory=memory)
    assert set(found.items["doubt"].nlargest(20).index) == set(range(20))
    assert np.mean(found.items["label"] == truth) > 0.995
    assert found.items["doubt"].isna().tolist() == [False] * (len(x) - 5) + [True] * 5
    np.testing.assert_allclose(found.proba.sum(axis=1), 1, atol=1e-5)
    assert found.labellers["low"][0] < 20 / len(x) < found.labellers["high"][0]


def test_predicting_weighs_contradictions_by_labeller():
    x, truth, rng = blobs(300, k=2, apart=0.5)
    votes = truth[:, None] ^ (rng.random((300, 4)) < [0.02, 0.1, 0.45, 0.45])
    model = RuleOutClassifier("linear").fit(x, ruleout.labels(votes=votes))
    assert model.predict([[0, 0]], ruleout.labels(votes=[[0, -1, 1, 1]])).tolist() == [0]


def test_checks_of_the_wrong_labels_alone_do_not_discredit_the_others():
    x, truth, _ = blobs(200)
    table = pd.DataFrame(x).add_prefix("x").assign(key=range(200), team=truth)
    table.loc[:15, "team"] = (truth[:16] + 1) % 4
    checks = table[["key"]][:16].assign(asked=table["team"], said="no")
    checks = pd.concat([checks, checks.assign(asked=truth[:16], said="yes")])
    how = {"id": "key", "is_": "team", "suggested": "asked", "answer": "said"}
    found = ruleout.clean(ruleout.read(table, labels=checks, **how), model="linear")
    assert np.mean(found.items["label"].to_numpy() == truth) > 0.97
